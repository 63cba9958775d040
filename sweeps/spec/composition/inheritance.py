"""This module merges a spec into the spec that it `extends`, which is called its base."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import locate, replace_items, restore_written_text, set_item
from sweeps.spec.checks import locate_errors
from sweeps.spec.composition.relocation import PLUG_INS_KEY, find_plug_in_folders, relocate_paths

EXTENDS_KEY = "extends"


class WrittenSpec(NamedTuple):
    """A `WrittenSpec` is one spec as it was written, before anything is checked or merged.

    Attributes:
        document: Its keys.
        text: Its text.
        path: Its file, or None if it was given as a mapping.
        is_preset: Whether it ships with the package. The files of presets are found from any folder.
    """

    document: Mapping[str, Any]
    text: str
    path: Path | None = None
    is_preset: bool = False

    @property
    def folder(self) -> Path:
        """The spec's paths are relative to this folder."""
        return self.path.absolute().parent if self.path else Path.cwd()


# A reader returns the spec that a file's or a preset's name stands for, given the folder that a path starts from.
SpecReader = Callable[[str, Path], WrittenSpec]


def apply_extends(spec: WrittenSpec, read_spec: SpecReader, descendants: tuple[Path, ...] = ()) -> Mapping[str, Any]:
    """Return a spec's keys together with all that it inherits. Every path in the result is relative to its folder.

    A key of the spec replaces that of its base. If both are mappings, their entries are merged by name instead. Each
    key keeps the file and the line on which it was written.

    Args:
        spec: The spec, which need not extend another.
        read_spec: The function that reads a base.
        descendants: The files that extend this spec, directly or not.

    Raises:
        InputError: If a base cannot be read, or specs extend each other in a circle.
    """
    document = spec.document
    if document.get(EXTENDS_KEY) is None:
        return document
    chain = (*descendants, spec.path) if spec.path else descendants
    with locate_errors(document, EXTENDS_KEY):
        base = read_spec(_parse_base_name(document[EXTENDS_KEY]), spec.folder)
        _check_is_no_circle(base, chain)
    inherited = apply_extends(base, read_spec, chain)
    if not base.is_preset:
        inherited = relocate_paths(inherited, base.folder, spec.folder)

    own = replace_items(document, {key: value for key, value in document.items() if key != EXTENDS_KEY})
    merged = _merge_entries(inherited, own)
    for key, value in own.items():
        if isinstance(value, Mapping) and isinstance(inherited.get(key), Mapping):
            merged[key] = _merge_entries(inherited[key], value)
    if not isinstance(own.get(PLUG_INS_KEY, {}), Mapping):
        return merged
    if folders := find_plug_in_folders(document, inherited, spec.folder, base.folder):
        return set_item(merged, PLUG_INS_KEY, folders, locate(merged, PLUG_INS_KEY))
    merged.pop(PLUG_INS_KEY, None)
    return merged


def _parse_base_name(value: Any) -> str:
    name = restore_written_text(value)
    if not isinstance(name, str | os.PathLike) or not name:
        raise InputError(f"`{EXTENDS_KEY}` takes one spec file or the name of a preset, got {value!r}.")
    return str(name)


def _check_is_no_circle(base: WrittenSpec, chain: tuple[Path, ...]) -> None:
    for position, path in enumerate(chain):
        if base.path and path.samefile(base.path):
            circle = " extends ".join(member.name for member in (*chain[position:], path))
            raise InputError(f"The specs extend each other in a circle: {circle}. Remove one `{EXTENDS_KEY}`.")


def _merge_entries(inherited: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Return the inherited entries in their order, with the spec's own in their place or after them."""
    merged = replace_items(own, {**inherited, **own})
    for key, value in inherited.items():
        if key not in own:
            merged = set_item(merged, key, value, locate(inherited, key))
    return merged
