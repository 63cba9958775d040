"""A transcript for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any


def transcript_text(entries: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(_exchange(number, entry) for number, entry in enumerate(entries, 1))


def _exchange(number: int, entry: Mapping[str, Any]) -> str:
    notes = [f"{entry['prompt_tokens']} + {entry['completion_tokens']} tokens"]
    notes += ["from the cache"] if entry["cached"] else []
    notes += [f"unusable: {entry['unusable']}"] if entry["unusable"] else []
    prompt, reply = (_indented(entry[part]) for part in ("prompt", "reply"))
    prompt += f"\nREASONING {number}\n{_indented(str(entry['reasoning']))}" if entry.get("reasoning") else ""
    return f"PROMPT {number} (repeat {entry['repeat']})\n{prompt}\nREPLY {number} ({', '.join(notes)})\n{reply}\n"


def _indented(text: str) -> str:
    """So that no reply can pass for a heading."""
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())
