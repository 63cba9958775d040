"""Settings given on the command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import parse_yaml


def settings_of(assignments: Iterable[str], flag: str = "--set") -> dict[str, Any]:
    """`a.b=1` sets key `b` within `a`; values are read as YAML."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        *outer, last = key.strip().split(".")
        if not equals or not last:
            raise InputError(f"{flag} takes KEY=VALUE, got {assignment!r}.")
        within: Any = settings
        for part in outer:
            within = within.setdefault(part, {})
            if not isinstance(within, dict):
                raise InputError(f"{flag} gives {part!r} both a value and keys within it. Keep one.")
        within[last] = parse_yaml(text, f"{flag} {key}")
    return settings


def image_paths(assignments: Iterable[str]) -> dict[str, Path]:
    paths = {}
    for assignment in assignments:
        name, equals, path = assignment.partition("=")
        if not equals:
            raise InputError(f"--images takes NODE=PATH, got {assignment!r}.")
        paths[name.strip()] = Path(path.strip())
    return paths
