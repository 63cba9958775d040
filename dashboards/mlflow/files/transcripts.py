"""This module formats the exchanges with an LLM for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any


def format_transcript(entries: Sequence[Mapping[str, Any]]) -> str:
    """Return each exchange's prompt, any reasoning and its reply, under numbered headings."""
    return "\n".join(_format_exchange(number, entry) for number, entry in enumerate(entries, start=1))


def _format_exchange(number: int, entry: Mapping[str, Any]) -> str:
    notes = [f"{entry['prompt_tokens']} + {entry['completion_tokens']} tokens"]
    if entry["cached"]:
        notes.append("from the cache")
    if entry["unusable"]:
        notes.append(f"unusable: {entry['unusable']}")
    lines = [f"PROMPT {number} (repeat {entry['repeat']})", _indent(entry["prompt"])]
    if entry.get("reasoning"):
        lines += [f"REASONING {number}", _indent(str(entry["reasoning"]))]
    lines += [f"REPLY {number} ({', '.join(notes)})", _indent(entry["reply"])]
    return "\n".join(lines) + "\n"


def _indent(text: str) -> str:
    """Indent every line, so that no reply can pass for a heading."""
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())
