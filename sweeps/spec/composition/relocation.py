"""This module lets a spec find the files and plug-ins that lie beside its base, which may be in another folder."""

import glob
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs
from causal_tasks.io.yaml_files import locate, replace_items, restore_written_text
from causal_tasks.plug_ins.command_line import FILES_KEY, is_program_entry, map_program_paths
from sweeps.spec.files import has_module
from sweeps.spec.grid import is_literal

PLUG_INS_KEY = "plug_ins"
# A route is a chain of keys from the top of a spec, in which a star stands for any key. It passes through lists.
_DATA_SECTIONS = ("datasets", "tune.test_datasets")
_PATH_ROUTES = (
    *(f"{data}.{key}" for data in _DATA_SECTIONS for key in ("table", "tables", "graph", "variables", "images.*")),
    "priors.*.path",
    "priors.*.prompt",
    "priors.*.retrieval.folder",
    "methods.prompt",
    "methods.retrieval.folder",
    "fits.graph",
    "memorisation.graph",
    "trainers.storage",
    f"{PLUG_INS_KEY}.*",
)
_PLUG_IN_ROUTES = ("methods.method", "metrics", *(f"{data}.simulate.mechanism" for data in _DATA_SECTIONS))


def relocate_paths(document: Mapping[str, Any], old_folder: Path, new_folder: Path) -> Mapping[str, Any]:
    """Return a spec in which the paths that lead to something from `old_folder` lead there from `new_folder`.

    Any other path stays as it is. It may be the name of a built-in, or lie in the folder that `--data` names.
    """
    prefix = _find_relative_path(old_folder, new_folder)
    if prefix == ".":
        return document
    for route in _PATH_ROUTES:
        keys = route.split(".")
        document = _replace_values(document, keys, partial(_relocate_path, keys[-1], old_folder, prefix))
    if "methods" in document:
        methods = _relocate_programs(document["methods"], old_folder, prefix)
        document = replace_items(document, {**document, "methods": methods})
    return document


def _relocate_programs(entries: Any, old_folder: Path, prefix: str) -> Any:
    """Return entries of `methods` in which the paths of each program's files lead there from the new folder."""
    if isinstance(entries, list | tuple):
        return [_relocate_programs(entry, old_folder, prefix) for entry in entries]
    if not is_program_entry(entries):
        return entries
    declared: Any = entries.get(FILES_KEY) or ()
    declared = declared["value"] if is_literal(declared) else declared
    declared_paths = {Path(str(path)) for path in (declared if isinstance(declared, list | tuple) else [declared])}

    def relocate(text: str) -> str:
        # A word that happens to be the name of a folder stays as it is, unless `files` lists that folder.
        return str(_relocate_path("folder" if Path(text) in declared_paths else "path", old_folder, prefix, text))

    return map_program_paths(entries, lambda text: text if "*" in text else relocate(text))


def _find_relative_path(folder: Path, start: Path) -> str:
    """Return the way from one folder to another. Links are followed first, because `..` follows them too."""
    return os.path.relpath(folder.resolve(), start.resolve())


def _relocate_path(key: str, old_folder: Path, prefix: str, value: Any) -> Any:
    path = restore_written_text(value)
    if not isinstance(path, str) or not path or path.startswith("~") or not _is_path(key, path, old_folder):
        return value
    return path if Path(path).is_absolute() else Path(os.path.normpath(Path(prefix, path))).as_posix()


def _is_path(key: str, text: str, folder: Path) -> bool:
    """Return whether a spec in that folder means a file or folder of its own by this value of a key."""
    if key == "storage":
        # This folder is written to, so it need not exist yet.
        return "://" not in text
    if key == "graph" and text in (*list_builtin_graphs(), *SCMS, "truth"):
        return False
    if key == "prompt" and text == "default":
        return False
    # The star is the only wildcard.
    pattern = glob.escape(text).replace("[*]", "*")
    matches = [folder / match for match in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207
    if key in ("table", "path"):
        # A folder does not hide the catalogue's table of the same name.
        return any(match.is_file() for match in matches)
    return bool(matches)


def _replace_values(value: Any, keys: list[str], replace: Callable[[Any], Any]) -> Any:
    """Return a copy of part of a spec in which `replace` is applied to each value that `keys` lead to."""
    if isinstance(value, list | tuple):
        return [_replace_values(item, keys, replace) for item in value]
    if is_literal(value):
        return replace_items(value, {"value": _replace_values(value["value"], keys, replace)})
    if not isinstance(value, Mapping):
        return value if keys else replace(value)
    items = dict(value)
    for key, item in value.items():
        if keys and keys[0] in (key, "*"):
            items[key] = _replace_values(item, keys[1:], replace)
    return replace_items(value, items)


def find_plug_in_folders(
    own: Mapping[str, Any], inherited: Mapping[str, Any], folder: Path, base_folder: Path
) -> dict[str, Any]:
    """Return the value of `plug_ins` for a spec that extends another: the folder of each module that is not beside it.

    Args:
        own: The keys that the spec itself gives.
        inherited: The keys of its base, with their paths relative to `folder`.
        folder: The folder of the spec.
        base_folder: The folder of its base.

    Raises:
        InputError: If the spec and its base use two different modules of one name.
    """
    own_modules = set(_iterate_modules(own))
    inherited_modules = set(_iterate_modules({key: value for key, value in inherited.items() if key not in own}))
    if isinstance(own.get("tune"), Mapping) and "test_datasets" not in own["tune"]:
        inherited_modules.update(_iterate_modules({"tune": inherited.get("tune")}))
    folders = dict(own.get(PLUG_INS_KEY, {}))
    inherited_folders = inherited.get(PLUG_INS_KEY)
    if not isinstance(inherited_folders, Mapping):
        inherited_folders = {}
    for module in sorted((own_modules | inherited_modules) - folders.keys()):
        path = str(inherited_folders.get(module) or _find_relative_path(base_folder, folder))
        module_folder = folder / Path(path).expanduser()
        if not has_module(module_folder, module) or module_folder.samefile(folder):
            continue
        if module not in own_modules or not has_module(folder, module):
            folders[module] = path
        elif module in inherited_modules:
            raise InputError(
                f"{locate(own, 'extends')}the spec uses the module {module!r} beside it, and its base uses the one in "
                f"{path}. Rename one."
            )
    return folders


def _iterate_modules(document: Mapping[str, Any]) -> Iterator[str]:
    """Yield the top-level module of each plug-in that a spec names."""
    values: list[Any] = []
    for route in _PLUG_IN_ROUTES:
        _replace_values(document, route.split("."), values.append)
    for value in values:
        if isinstance(value, str) and ":" in value:
            yield value.partition(":")[0].partition(".")[0]
