"""A cache as a file of JSON lines, so that others can replay a study without a key."""

import json
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from causal_tasks.errors import InputError
from causal_tasks.io.text import read_text
from causal_tasks.llm.chat import Reply
from causal_tasks.llm.gateway.cache import ReplyCache, key_of, remove_credentials_from
from causal_tasks.parameters import Parameters, validate

# 2 added a reply's reasoning.
_FORMAT_KEY, _FORMAT = "causal_sweeps_llm_cache", 2


class _Reply(Parameters):
    text: str
    finish_reason: str
    prompt_tokens: int = Field(ge=0)
    completion_tokens: int = Field(ge=0)
    usd: float | None = Field(ge=0)
    reasoning: str = ""


class _Entry(Parameters):
    key: str
    request: dict[str, Any]
    reply: _Reply


def export_lines(cache: ReplyCache, keys: Container[str] | None = None) -> Iterator[str]:
    """A header that counts the entries, so that a copy cut short is noticed, then an entry a line."""
    # A request from which a credential was removed no longer has the key that it is stored under.
    entries = {
        key_of(request): (request, reply) for key, request, reply in cache.entries() if keys is None or key in keys
    }
    yield json.dumps({_FORMAT_KEY: _FORMAT, "replies": len(entries)}) + "\n"
    for key, (request, reply) in entries.items():
        yield json.dumps({"key": key, "request": request, "reply": reply}) + "\n"


def import_file(cache: ReplyCache, path: Path) -> Counter[str]:
    """Add all of a file or none of it, and count its replies as `added`, `present` or `different`.

    A stored reply is never replaced, since stored results rest on it.
    """
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    header = _parsed(lines[0][1]) if lines else None
    if not isinstance(header, dict) or _FORMAT_KEY not in header:
        raise InputError(f"{path} is not an exported LLM cache. Make one with `causal-sweeps cache export`.")
    if header[_FORMAT_KEY] not in range(1, _FORMAT + 1):
        raise InputError(f"{path} has format {header[_FORMAT_KEY]!r}, and this release reads {_FORMAT}. Upgrade it.")
    if header.get("replies") != len(lines) - 1:
        raise InputError(
            f"{path} should hold {header.get('replies')} replies, but has {len(lines) - 1}. Copy it again."
        )
    counts: Counter[str] = Counter()
    with cache.database:
        for number, line in lines[1:]:
            entry = validate(_Entry, _parsed(line), f"{path}, line {number}")
            if key_of(entry.request) != entry.key:
                raise InputError(f"{path}, line {number}: the request was changed after export. Copy the file again.")
            request = remove_credentials_from(entry.request)
            reply = Reply(**entry.reply.model_dump())
            stored = cache.get(key_of(request))
            if stored is None:
                cache.add(request, reply)
            counts["added" if stored is None else "present" if stored.text == reply.text else "different"] += 1
    return counts


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return "text that is not JSON"
