"""The shapes that answers take: their JSON schemas, and reading them as models really write them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from causal_tasks.llm.prompts.reply_json import Unusable

TEXT = {"type": "string"}
_ARROW = re.compile(r"\s*(-+>|=>|→)\s*|\s*(<-+|←)\s*")
_CAUSES = re.compile(r"\s+(?:directly )?causes\s+")
_NOTHING = ("", "none", "null", "[]")
_END_KEYS = (("cause", "effect"), ("source", "target"), ("from", "to"), ("parent", "child"))


def written(value: Any) -> str:
    """Names go into prompts as JSON, so that none can pass for part of the question."""
    return json.dumps(value, ensure_ascii=False)


def short_text(value: Any, most: int = 600) -> str:
    """A model's free text on one line; empty if it gave something else."""
    text = " ".join(value.split()).encode(errors="replace").decode() if isinstance(value, str) else ""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def object_of(**properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_of(items: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def one_of(options: Iterable[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(options)}


def edges_of(name: Mapping[str, Any]) -> dict[str, Any]:
    return list_of(object_of(cause=name, effect=name))


def names_in(value: Any) -> list[str]:
    names = [item.get("name") if isinstance(item, dict) else item for item in _items(value)]
    if not all(isinstance(name, str) for name in names):
        raise Unusable("a list held something other than names")
    return [str(name) for name in names if str(name).strip()]


def edges_in(value: Any) -> list[tuple[str, str]]:
    edges = [edge_in(item) for item in _items(value)]
    if None in edges:
        raise Unusable("an edge was not a cause with an effect")
    return [edge for edge in edges if edge]


def edge_in(item: Any) -> tuple[str, str] | None:
    """From `{"cause": a, "effect": b}`, `[a, b]`, `a -> b`, `b <- a` or `a causes b`."""
    ends: Sequence[Any] = item if isinstance(item, list) else ()
    if isinstance(item, dict):
        named = {str(key).lower(): end for key, end in item.items()}
        ends = next(([named[a], named[b]] for a, b in _END_KEYS if a in named and b in named), ())
    elif isinstance(item, str) and "<->" not in item:
        parts = _ARROW.split(item)
        ends = _CAUSES.split(item) if len(parts) != 4 else parts[::3] if parts[1] else parts[::-3]
    return (ends[0], ends[1]) if len(ends) == 2 and all(isinstance(end, str) for end in ends) else None


def _items(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is None or (isinstance(value, str) and value.strip(" .").lower() in _NOTHING):
        return []
    raise Unusable("it had no list where one was asked for")
