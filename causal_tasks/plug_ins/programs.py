"""This module reads the files of a program in another language.

They are read once. That reading is hashed into trials' keys, and each run of the program gets a copy of it.
"""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

from causal_tasks.errors import InputError, quote_names
from causal_tasks.io.text import read_bytes
from causal_tasks.plug_ins.command_line import split_option
from causal_tasks.plug_ins.folders import list_files

# A program's files are held in memory, and are sent along with its trials.
MAX_PROGRAM_BYTES = 200 * 2**20
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_SYSTEM_FOLDERS = ("/bin/", "/usr/", "/opt/", "/nix/", "/snap/")
_DEVICE_FOLDERS = ("/dev/", "/proc/")
_TREE = PurePosixPath("program")


@dataclass(frozen=True)
class Program:
    """A `Program` is the copy of a command's files. Its names are paths within the folder that the copy is written to.

    Attributes:
        hashes: The hash of each file, by its name.
        arguments: For each word of the command, the name of the file or folder that it stands for, or "".
        declared: The names of the files and folders that `files` lists.
        working_folder: The name of the folder that the program starts in.
        contents: The content of each file, by its hash. The ledger leaves this out.
    """

    hashes: Mapping[str, str]
    arguments: Sequence[str]
    declared: Sequence[str]
    working_folder: str
    contents: Mapping[str, bytes] = field(default_factory=dict, repr=False, compare=False)

    def serialise(self) -> dict[str, Any]:
        """Return the fields other than the contents, as values that JSON can hold."""
        return {name: value for name, value in vars(self).items() if name != "contents"}

    def describe_content(self, name: str) -> Any:
        """Return what stands in a key for a file or a folder. It does not depend on where that lies."""
        if name in self.hashes:
            return [PurePosixPath(name).suffix, self.hashes[name]]
        prefix = f"{name}/"
        return {file.removeprefix(prefix): sha256 for file, sha256 in self.hashes.items() if file.startswith(prefix)}

    def load_contents(self, paths: Mapping[str, Path]) -> Self:
        """Return a stored program with its contents, given the place of a copy of each file by its hash.

        Raises:
            InputError: If a file has no copy that is as it was.
        """
        contents = {}
        for name, sha256 in self.hashes.items():
            path = paths.get(sha256)
            content = read_bytes(path) if path and path.is_file() else None
            if content is None or hashlib.sha256(content).hexdigest() != sha256:
                raise InputError(f"There is no copy of the program's file {PurePosixPath(name).name!r} as it was.")
            contents[sha256] = content
        return replace(self, contents=contents)

    def write_copy(self, folder: Path) -> None:
        """Write the files to a folder. All are executable, since archives and jobs do not keep permissions."""
        for name in (self.working_folder, *self.hashes):
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise InputError(f"The program's file {name!r} would lie outside its folder.")
        (folder / self.working_folder).mkdir(parents=True)
        for name, sha256 in self.hashes.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.contents[sha256])
            path.chmod(0o700)


class ProgramFile(NamedTuple):
    """A `ProgramFile` is one file as it was read. Its name is relative to the written path, and may be "."."""

    name: PurePosixPath
    path: Path
    sha256: str
    content: bytes


@dataclass
class ProgramReader:
    """A `ProgramReader` reads each file once, so that all of a sweep's trials agree on it.

    Attributes:
        files: The files that each written path stands for.
        roots: For each program, the written folder within which its files must keep their places.
        checked: The written paths that the caller has checked and recorded.
    """

    files: dict[str, list[ProgramFile]] = field(default_factory=dict)
    roots: set[Path] = field(default_factory=set)
    checked: set[str] = field(default_factory=set)

    def read(self, words: Sequence[str], declared: Sequence[str], find: Callable[[str], Path]) -> Program:
        """Return the program of a command.

        Args:
            words: The command's words with its parameters filled in. One that is known only later is empty.
            declared: The files and folders that the user lists besides those that the command names.
            find: A function that returns the place of a written path.

        Raises:
            InputError: If a file is missing, or the files are too large or have no folder in common.
        """
        declared_paths = {_normalise(path): path for path in declared}
        named = [self._find_named(word, not position, declared_paths, find) for position, word in enumerate(words)]
        written_paths = list(dict.fromkeys(filter(None, (*named, *declared))))
        for written in written_paths:
            if written not in self.files:
                self.files[written] = _read_files(written, find(written))

        # The first of the paths is the script, if the command names one.
        script_folder = _normalise(written_paths[0]).parent if written_paths else Path()
        root = _find_common_folder([script_folder, *(path.parent for path in declared_paths)])
        self.roots.add(root)
        names = {written: _name_copy(written, root, number) for number, written in enumerate(written_paths)}
        files = {str(names[written] / file.name): file for written in written_paths for file in self.files[written]}
        return Program(
            hashes={name: file.sha256 for name, file in files.items()},
            arguments=[str(names[written]) if written else "" for written in named],
            declared=[str(names[written]) for written in declared],
            working_folder=str(_TREE / script_folder.relative_to(root)),
            contents={file.sha256: file.content for file in files.values()},
        )

    def _find_named(self, word: str, is_first: bool, declared: Mapping[Path, str], find: Callable[[str], Path]) -> str:
        """Return the written path of the user's file that a word names, or "" if it names none."""
        _, text = split_option(word)
        # A tilde that no folder follows is no path, and neither is the name of a device.
        is_stray_tilde = text.startswith("~") and os.path.expanduser(text) == text  # noqa: PTH111
        if not text or is_stray_tilde or text.startswith(_DEVICE_FOLDERS):
            return ""
        if _normalise(text) in declared:
            return declared[_normalise(text)]
        if text in self.files and self.files[text][0].name == PurePosixPath():
            return text
        # A word may be too long for a path.
        with suppress(OSError):
            if find(text).is_file():
                return "" if _is_installed(text, find(text), is_first) else text
        if is_first and "/" in text and not _normalise(text).is_absolute():
            raise InputError(f"The program {text!r} is not a file. It was looked for at {find(text)}.")
        return ""


def _normalise(written: str) -> Path:
    return Path(os.path.normpath(os.path.expanduser(written)))  # noqa: PTH111


def _is_installed(written: str, path: Path, is_first: bool) -> bool:
    """Return whether a file is an interpreter or a tool, which works only where it is and differs between machines."""
    if path.parent.name != "bin":
        return False
    if any((path.parent.parent / marker).exists() for marker in _ENVIRONMENT_MARKERS):
        return True
    if not is_first or not _normalise(written).is_absolute():
        return False
    if written.startswith(_SYSTEM_FOLDERS):
        return True
    # A script in any other `bin` is likely to be the user's own, and to be edited.
    with path.open("rb") as file:
        return file.read(2) != b"#!"


def _read_files(written: str, path: Path) -> list[ProgramFile]:
    """Read a file, or all the files of a folder."""
    if _normalise(written).name in ("", ".."):
        raise InputError(f"`files` names {written!r}, which may hold data and results. List the program's own files.")
    if not path.exists():
        raise InputError(f"`files` names {written!r}, but there is nothing at {path}.")
    paths = list_files(path) if path.is_dir() else [path]
    if not paths:
        raise InputError(f"`files` names the folder {written!r}, which has no files.")
    if sum(file.stat().st_size for file in paths) > MAX_PROGRAM_BYTES:
        raise InputError(
            f"{written!r} is over {MAX_PROGRAM_BYTES // 2**20} MB, which is too large to copy for each run. "
            "Install it on every machine, and let a small script open it by its absolute path."
        )
    files = []
    for file in paths:
        content = read_bytes(file)
        name = PurePosixPath(file.relative_to(path))
        files.append(ProgramFile(name, file.absolute(), hashlib.sha256(content).hexdigest(), content))
    return files


def _is_within(path: Path, folder: Path) -> bool:
    is_same_kind = path.is_absolute() == folder.is_absolute()
    return is_same_kind and path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts


def _find_common_folder(folders: Sequence[Path]) -> Path:
    """Return the deepest written folder that holds all of these. It moves as a whole into an archive."""
    for candidate in (folders[0], *folders[0].parents):
        if all(_is_within(folder, candidate) for folder in folders):
            return candidate
    raise InputError(
        f"The program's files lie in {quote_names(dict.fromkeys(folders))}, and would not keep their places in a copy. "
        "Put them, or links to them, under one folder, or name the others in the command."
    )


def _name_copy(written: str, root: Path, number: int) -> PurePosixPath:
    """Return the name of a path's copy. A file that the command names may lie anywhere, as its word is replaced."""
    path = _normalise(written)
    if _is_within(path, root):
        return _TREE / path.relative_to(root)
    return PurePosixPath(f"argument-{number}", path.name)
