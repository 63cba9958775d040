"""This module builds the JSON schemas of answers, and reads answers in the forms in which models really write them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from causal_tasks.llm.prompts.reply_json import UnusableReply

TEXT_SCHEMA = {"type": "string"}
# The first group is an arrow to the right, and the second an arrow to the left.
_ARROW = re.compile(r"\s*(-+>|=>|→)\s*|\s*(<-+|←)\s*")
_CAUSES = re.compile(r"\s+(?:directly )?causes\s+")
_WORDS_FOR_EMPTY_LIST = ("", "none", "null", "[]")
_KEYS_FOR_EDGE_ENDS = (("cause", "effect"), ("source", "target"), ("from", "to"), ("parent", "child"))


def format_as_json(value: Any) -> str:
    """Return a value as JSON. Names go into prompts in this form, so that none can pass for part of the question."""
    return json.dumps(value, ensure_ascii=False)


def shorten_text(value: Any, max_length: int = 600) -> str:
    """Return a model's free text on one line and within `max_length`, or an empty string if it is not text."""
    if not isinstance(value, str):
        return ""
    text = " ".join(value.split()).encode(errors="replace").decode()
    if len(text) <= max_length:
        return text
    return f"{text[: max_length - 1]}…"


def build_object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """Return the schema of an object that has all of these properties and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def build_list_schema(item_schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the schema of a list whose items follow `item_schema`."""
    return {"type": "array", "items": item_schema}


def build_enum_schema(options: Iterable[str]) -> dict[str, Any]:
    """Return the schema of a string that is one of the options."""
    return {"type": "string", "enum": list(options)}


def build_edges_schema(name_schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the schema of a list of edges, each with a `cause` and an `effect` that follow `name_schema`."""
    return build_list_schema(build_object_schema(cause=name_schema, effect=name_schema))


def parse_name_list(value: Any) -> list[str]:
    """Return the names in a list of strings, or of objects with a `name`. Blank names are dropped.

    Raises:
        Unusable: If the value is no such list.
    """
    names = []
    for item in _parse_list(value):
        name = item.get("name") if isinstance(item, dict) else item
        if not isinstance(name, str):
            raise UnusableReply("a list held something other than names")
        if name.strip():
            names.append(name)
    return names


def parse_edge_list(value: Any) -> list[tuple[str, str]]:
    """Return the cause and the effect of each edge in a list.

    Raises:
        Unusable: If the value is no list of edges.
    """
    edges = []
    for item in _parse_list(value):
        edge = parse_edge(item)
        if edge is None:
            raise UnusableReply("an edge was not a cause with an effect")
        edges.append(edge)
    return edges


def parse_edge(item: Any) -> tuple[str, str] | None:
    """Return the cause and the effect of one edge, or None if the item is no edge.

    The forms read are `{"cause": a, "effect": b}`, `[a, b]`, `a -> b`, `b <- a` and `a causes b`.
    """
    ends: Sequence[Any] = ()
    if isinstance(item, list):
        ends = item
    elif isinstance(item, dict):
        ends = _find_ends_in_object(item)
    elif isinstance(item, str) and "<->" not in item:
        ends = _find_ends_in_text(item)
    if len(ends) == 2 and all(isinstance(end, str) for end in ends):
        return ends[0], ends[1]
    return None


def _find_ends_in_object(item: Mapping[Any, Any]) -> list[Any]:
    values = {str(key).lower(): value for key, value in item.items()}
    for cause_key, effect_key in _KEYS_FOR_EDGE_ENDS:
        if cause_key in values and effect_key in values:
            return [values[cause_key], values[effect_key]]
    return []


def _find_ends_in_text(text: str) -> list[str]:
    # Splitting at exactly one arrow gives the two ends and the pattern's two groups.
    match _ARROW.split(text):
        case [left, arrow_to_right, _, right]:
            return [left, right] if arrow_to_right else [right, left]
        case _:
            return _CAUSES.split(text)


def _parse_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is None or (isinstance(value, str) and value.strip(" .").lower() in _WORDS_FOR_EMPTY_LIST):
        return []
    raise UnusableReply("it had no list where one was asked for")
