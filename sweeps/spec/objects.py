"""A spec that is written in Python may hold tables, graphs and priors in place of files. This module takes them out."""

from collections.abc import Mapping
from typing import Any

_SECTIONS = ("datasets", "priors", "tune")
# Each of these keys may hold an object of the kind that it maps to.
_KINDS_BY_KEY = {"table": "table", "graph": "graph", "path": "prior"}


def extract_objects(spec: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """Return the spec with a name such as `<table 1>` in place of each object, and the objects by those names."""
    objects: dict[str, Any] = {}
    sections = {name: _replace_objects(spec[name], None, objects) for name in _SECTIONS if name in spec}
    if not objects:
        return spec, objects
    return {**spec, **sections}, objects


def _replace_objects(value: Any, kind: str | None, objects: dict[str, Any]) -> Any:
    """Return a value with names in place of its objects. `kind` is what the value may be, if it may be an object."""
    if kind and _is_object(value):
        return _add_object(value, kind, objects)
    if isinstance(value, list | tuple):
        return [_replace_objects(item, kind, objects) for item in value]
    if isinstance(value, Mapping):
        replaced = {}
        for key, item in value.items():
            item_kind = kind if key == "value" else _KINDS_BY_KEY.get(key)
            replaced[key] = _replace_objects(item, item_kind, objects)
        return replaced
    return value


def _add_object(value: Any, kind: str, objects: dict[str, Any]) -> str:
    """Add an object unless it is there already, and return its name."""
    names = [name for name in objects if name.startswith(f"<{kind}")]
    for name in names:
        if objects[name] is value:
            return name
    name = f"<{kind} {len(names) + 1}>"
    objects[name] = value
    return name


def _is_object(value: Any) -> bool:
    if isinstance(value, Mapping):
        # A mapping whose keys are pairs of variables holds edges, and not settings.
        return bool(value) and all(isinstance(key, tuple) for key in value)
    return any(hasattr(value, name) for name in ("columns", "edges", "graph", "beliefs"))
