"""This module exports and imports a cache as a file of JSON lines, so that others can replay a study without a key."""

import json
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from causal_tasks.errors import InputError
from causal_tasks.io.text import read_text
from causal_tasks.llm.chat import Reply
from causal_tasks.llm.gateway.cache import ReplyCache, compute_request_key, remove_request_credentials
from causal_tasks.parameters import Parameters, validate

_FORMAT_KEY = "causal_sweeps_llm_cache"
# Format 2 added a reply's reasoning.
_FORMAT = 2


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
    """Yield a header and then a line for each reply. The header counts them, so that a copy cut short is noticed.

    Args:
        cache: The cache to export.
        keys: The keys of the replies to export. The default is all of them.
    """
    exported = {}
    for stored_key, request, reply in cache.read_entries():
        if keys is None or stored_key in keys:
            # A request from which a credential was removed no longer has the key that it is stored under.
            exported[compute_request_key(request)] = (request, reply)
    yield json.dumps({_FORMAT_KEY: _FORMAT, "replies": len(exported)}) + "\n"
    for key, (request, reply) in exported.items():
        yield json.dumps({"key": key, "request": request, "reply": reply}) + "\n"


def import_file(cache: ReplyCache, path: Path) -> Counter[str]:
    """Add all of a file or none of it, and count its replies as `added`, `present` or `different`.

    A stored reply is never replaced, since stored results rest on it.

    Raises:
        InputError: If the file is not an export, has a newer format, or was cut short or changed.
    """
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    header = _parse_line(lines[0][1]) if lines else None
    entry_lines = lines[1:]
    _check_header(header, len(entry_lines), path)
    counts: Counter[str] = Counter()
    with cache.database:
        for number, line in entry_lines:
            entry = validate(_Entry, _parse_line(line), f"{path}, line {number}")
            if compute_request_key(entry.request) != entry.key:
                raise InputError(f"{path}, line {number}: the request was changed after export. Copy the file again.")
            outcome = _import_entry(cache, entry)
            counts[outcome] += 1
    return counts


def _check_header(header: Any, entry_count: int, path: Path) -> None:
    if not isinstance(header, dict) or _FORMAT_KEY not in header:
        raise InputError(f"{path} is not an exported LLM cache. Make one with `causal-sweeps cache export`.")
    if header[_FORMAT_KEY] not in range(1, _FORMAT + 1):
        raise InputError(f"{path} has format {header[_FORMAT_KEY]!r}, and this release reads {_FORMAT}. Upgrade it.")
    if header.get("replies") != entry_count:
        raise InputError(f"{path} should hold {header.get('replies')} replies, but has {entry_count}. Copy it again.")


def _import_entry(cache: ReplyCache, entry: _Entry) -> str:
    """Store an entry unless its request has a reply, and return `added`, `present` or `different`."""
    request = remove_request_credentials(entry.request)
    reply = Reply(**entry.reply.model_dump())
    stored = cache.get(compute_request_key(request))
    if stored is None:
        cache.add(request, reply)
        return "added"
    return "present" if stored.text == reply.text else "different"


def _parse_line(line: str) -> Any:
    """Return a line's JSON value. For any other line, return a phrase that an error can quote in its place."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return "text that is not JSON"
