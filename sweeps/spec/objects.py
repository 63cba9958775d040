"""Tables, graphs and priors that a spec written in Python holds in place of files."""

from collections.abc import Mapping
from typing import Any

_KEYS = {"table": "table", "graph": "graph", "path": "prior"}


def without_objects(spec: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """The spec with a name in place of each, such as `<table 1>`, and the objects by name."""
    objects: dict[str, Any] = {}

    def named(value: Any, kind: str) -> str:
        known = (name for name, each in objects.items() if each is value and name.startswith(f"<{kind}"))
        name = next(known, f"<{kind} {1 + sum(name.startswith(f'<{kind}') for name in objects)}>")
        objects[name] = value
        return name

    def plain(value: Any, kind: str | None) -> Any:
        if kind and _is_object(value):
            return named(value, kind)
        if isinstance(value, list | tuple):
            return [plain(each, kind) for each in value]
        if isinstance(value, Mapping):
            return {key: plain(each, kind if key == "value" else _KEYS.get(key)) for key, each in value.items()}
        return value

    replaced = {section: plain(spec[section], None) for section in ("datasets", "priors", "tune") if section in spec}
    return ({**spec, **replaced} if objects else spec), objects


def _is_object(value: Any) -> bool:
    if isinstance(value, Mapping):
        return bool(value) and all(isinstance(key, tuple) for key in value)
    return any(hasattr(value, name) for name in ("columns", "edges", "graph", "beliefs"))
