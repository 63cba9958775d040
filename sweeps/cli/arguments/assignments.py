"""This module parses the options that take `KEY=VALUE`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import parse_yaml


def parse_settings(assignments: Iterable[str], flag: str = "--set") -> dict[str, Any]:
    """Return the assignments as nested settings. `a.b=1` sets the key `b` within `a`, and values are read as YAML.

    Args:
        assignments: The `KEY=VALUE` texts.
        flag: The option that they came from, which errors name.
    """
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        *outer_keys, last_key = key.strip().split(".")
        if not equals or not last_key:
            raise InputError(f"{flag} takes KEY=VALUE, got {assignment!r}.")
        section: Any = settings
        for outer_key in outer_keys:
            section = section.setdefault(outer_key, {})
            if not isinstance(section, dict):
                raise InputError(f"{flag} gives {outer_key!r} both a value and keys within it. Keep one.")
        section[last_key] = parse_yaml(text, f"{flag} {key}")
    return settings


def parse_image_paths(assignments: Iterable[str]) -> dict[str, Path]:
    """Return the path that `--images NODE=PATH` gives for each node."""
    paths = {}
    for assignment in assignments:
        node, equals, path = assignment.partition("=")
        if not equals:
            raise InputError(f"--images takes NODE=PATH, got {assignment!r}.")
        paths[node.strip()] = Path(path.strip())
    return paths
