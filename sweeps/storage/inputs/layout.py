"""This module gives each file of a spec a place within one folder, and rewrites the spec to name those places.

A file within the spec's folder or the data folder keeps its path. A file that the spec names by an absolute path, or
through `..` or `~`, moves into the folder.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import format_yaml, parse_yaml, restore_written_text
from causal_tasks.llm.providers.endpoints import find_endpoint
from causal_tasks.names import derive_name_from_path
from causal_tasks.plug_ins.command_line import is_program_entry, map_program_paths
from sweeps.spec.data.catalogue_tables import REAL_TABLES
from sweeps.spec.document import CATALOGUE_PREFIX, Spec

_TABLE_KEYS = ("table", "images")
_PATH_KEYS = (*_TABLE_KEYS, "tables", "graph", "variables", "path", "prompt", "folder")
# The other keys of a method, a mechanism and an LLM are the user's own, and a path among them is part of a trial's key.
_METHOD_PATH_KEYS = ("prompt", "folder")
_PATH_KEYS_BY_SECTION = {"methods": _METHOD_PATH_KEYS, "search": _METHOD_PATH_KEYS, "options": (), "llms": ()}
_PROGRAM_KEY = "program"
_OUTSIDE_FOLDER = "input-files"


class _WrittenPath(NamedTuple):
    """A `_WrittenPath` is a value of the spec that may name a file, a folder or a pattern, with its key."""

    key: str
    path: Path


class Layout:
    """A `Layout` places the files of a spec that has been planned.

    Attributes:
        files: The present place of each file or folder, by its portable path.
        moved: The portable path of each outside folder, by the path under which the spec reaches it.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        found = {
            Path(name).expanduser(): path.absolute()
            for name, path in spec.files.items()
            if not name.startswith(CATALOGUE_PREFIX) and (path.exists() or name in spec.programs.files)
        }
        self._written = [path for path in _list_written_paths(spec.document) if _names_any(path, found)]
        self.files = {written: path for written, path in found.items() if not _is_outside(written)}
        self.moved: dict[Path, Path] = {}
        for base in self._list_outside_folders(found):
            members = {written.relative_to(base): path for written, path in found.items() if _is_within(written, base)}
            if members:
                self.moved[base] = self._choose_folder(base, members)
                self.files |= {self.moved[base] / name: path for name, path in members.items()}

    def is_table(self, name: Path) -> bool:
        """Return whether the file with that portable path holds a table, or the images of one."""
        for key, written in self._written:
            moved = self._move(written)
            if key in _TABLE_KEYS and (name == moved or _matches(name, moved)):
                return True
            if key == "tables" and name.name.startswith("data"):
                return True
        return False

    def find_folder_name(self) -> str | None:
        """Return the name of the spec's folder if a file is named after it, as `data.csv` is, and otherwise None."""
        return next(_list_folder_names(self.files), None)

    def format_spec(self) -> str:
        """Return the portable spec. It is the spec's own text, with its comments, unless something has to change."""
        spec = self._spec
        document = _pin_embedders(_map_paths(spec.document, self._rewrite_path))
        document["name"] = spec.settings.name
        # The modules lie beside the portable spec, whichever folders they came from.
        document.pop("plug_ins", None)
        if spec.settings.llms:
            document["llms"] = {name: _pin_endpoint(entry) for name, entry in spec.settings.llms.items()}
        if spec.settings.trainers.storage:
            document["trainers"] = {key: value for key, value in document["trainers"].items() if key != "storage"}
        for section, key in ((document, "datasets"), (document.get("tune") or {}, "test_datasets")):
            if key in section:
                section[key] = [self._name_table(entry) for entry in section[key]]
        text = format_yaml(document)
        # A spec from Python may be too long to parse.
        with suppress(InputError):
            if text == format_yaml(parse_yaml(spec.text, "the spec")):
                return spec.text
        return text

    def _list_outside_folders(self, found: Mapping[Path, Path]) -> list[Path]:
        """Return the folders that hold what the spec names outside its own. None of them is within another."""
        # A program's files move together, since they may open each other by relative paths.
        bases = set(filter(_is_outside, self._spec.programs.roots))
        for _, written in self._written:
            if _is_outside(written):
                parts = written.parts if written.name == ".." else written.parts[:-1]
                bases.add(Path(*takewhile(lambda part: "*" not in part, parts)))
        bases |= {path.parent for path in found if _is_outside(path) and not _is_within_any(path, bases)}
        return sorted(base for base in bases if not _is_within_any(base, bases - {base}))

    def _choose_folder(self, base: Path, members: Mapping[Path, Path]) -> Path:
        """Return the shortest path for an outside folder at which its files keep their names and meet no others."""
        real_folder = (self._spec.folder / base).resolve()
        needed_name = next(_list_folder_names(members), None)
        name = needed_name or real_folder.name or "_"
        candidates = []
        if real_folder == self._spec.folder.resolve():
            candidates.append(Path())
        if not self._searches_folders():
            candidates += [Path(name)] if needed_name or Path() in members else [Path(), Path(name)]
        for folder in candidates:
            if not any(self._is_taken(folder / member, path) for member, path in members.items()):
                return folder
        numbered = (Path(_OUTSIDE_FOLDER, str(number), name) for number in count(1))
        return next(folder for folder in numbered if folder not in self.moved.values())

    def _searches_folders(self) -> bool:
        """Return whether the spec takes whatever it finds in some folder, and so might take a file that moved there."""
        priors = self._spec.settings.priors.values()
        if any("folder" in str(entry.get("source")) for entry in priors if isinstance(entry, Mapping)):
            return True
        return any(key == "tables" or "*" in str(path) or path == Path() for key, path in self._written)

    def _is_taken(self, name: Path, path: Path) -> bool:
        """Return whether a portable path is that of another file, or lies above or within one."""
        if name in self.files:
            return self.files[name].resolve() != path.resolve()
        return any(name.is_relative_to(other) or other.is_relative_to(name) for other in self.files)

    def _move(self, written: Path) -> Path:
        for base, folder in self.moved.items():
            if _is_within(written, base):
                return folder / written.relative_to(base)
        return written

    def _rewrite_path(self, key: str, value: Any) -> Any:
        if key == "tables" and value == REAL_TABLES and self._spec.data_folder is not None:
            has_folder = any(name.parts[:1] == (REAL_TABLES,) for name in self.files)
            return value if has_folder else "."
        written = _to_path(value)
        moved = self._move(written)
        is_moved = moved != written and (key, written) in self._written
        return moved.as_posix() if is_moved else value

    def _name_table(self, entry: Any) -> Any:
        """Write out the name that its folder gives a table, since the reader's `--data` folder has another."""
        if not isinstance(entry, Mapping) or "name" in entry:
            return entry
        table = _to_path(entry.get("table"))
        name = next(_list_folder_names({table: self.files[table]}), None) if table in self.files else None
        return {**entry, "name": name} if name else entry


def _pin_embedders(value: Any) -> Any:
    """Return part of a spec with the endpoint of each of its embedders written out."""
    if isinstance(value, list):
        return [_pin_embedders(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    entry = {key: _pin_embedders(item) for key, item in value.items()}
    if "embedder" in entry and "folder" in entry:
        entry["embedder"] = _pin_endpoint(entry["embedder"])
    return entry


def _pin_endpoint(entry: Any) -> Any:
    """Return an LLM's settings with the endpoint that the environment gives it, which is part of every reply's key."""
    if isinstance(entry, list):
        return [_pin_endpoint(item) for item in entry]
    settings = entry if isinstance(entry, Mapping) else {"model": entry}
    endpoint = None if settings.get("api_base") else find_endpoint(str(settings.get("model")))
    return {**settings, "api_base": endpoint} if endpoint else entry


def _map_paths(value: Any, change: Callable[[str, Any], Any], key: str = "", keys: tuple[str, ...] = _PATH_KEYS) -> Any:
    """Return a copy of part of a spec, in which each value that may be a path has been passed through `change`."""
    if isinstance(value, list | tuple):
        return [_map_paths(item, change, key, keys) for item in value]
    if not isinstance(value, Mapping):
        return change(key, value) if key in keys and value is not None else value
    if is_program_entry(value):
        return map_program_paths(value, lambda text: change(_PROGRAM_KEY, text) or text)
    copy = {}
    for name, item in value.items():
        is_inherited = name == "value" or key == "images"
        item_key = key if is_inherited else str(name).rpartition(".")[2]
        # The keys of `priors` are the user's names for them.
        item_keys = keys if key == "priors" else _PATH_KEYS_BY_SECTION.get(item_key, keys)
        copy[name] = _map_paths(item, change, "" if key == "priors" else item_key, item_keys)
    return copy


def _list_written_paths(document: Mapping[str, Any]) -> list[_WrittenPath]:
    paths = []
    _map_paths(document, lambda key, value: paths.append(_WrittenPath(key, _to_path(value))))
    return list(dict.fromkeys(paths))


def _names_any(written: _WrittenPath, files: Collection[Path]) -> bool:
    """Return whether a value of the spec stands for any of the files that were read."""
    if written.key == "tables":
        return written.path == Path(REAL_TABLES) or any(file.is_relative_to(written.path) for file in files)
    if "*" in str(written.path) and written.key in ("table", "graph"):
        return any(_matches(file, written.path) for file in files)
    return written.path in files


def _list_folder_names(files: Mapping[Path, Path]) -> Iterator[str]:
    """Yield a folder's name for each file at its top whose data set or graph is named after it."""
    for name, path in files.items():
        derived_name = derive_name_from_path(path)
        if len(name.parts) == 1 and path.is_file() and derived_name == path.resolve().parent.name:
            yield derived_name


def _to_path(value: Any) -> Path:
    path = Path(str(restore_written_text(value)))
    try:
        return path.expanduser()
    except RuntimeError:
        return path


def _matches(name: PurePath, pattern: PurePath) -> bool:
    """Return whether a path fits a pattern, in which the star is the only wildcard."""
    expression = ".*".join(map(re.escape, pattern.as_posix().split("*")))
    return re.fullmatch(expression, name.as_posix()) is not None


def _is_outside(path: PurePath) -> bool:
    return path.is_absolute() or ".." in path.parts


def _is_within(path: PurePath, folder: PurePath) -> bool:
    return path.is_relative_to(folder) and not _is_outside(path.relative_to(folder))


def _is_within_any(path: PurePath, folders: Iterable[PurePath]) -> bool:
    return any(_is_within(path, folder) for folder in folders)
