"""This module writes and unpacks the zip file of an archive. Nothing in the file is run or unpickled here.

An archive holds these files:

- `archive.json`, the manifest, with the format and the hash of every other file.
- `ledger/TABLE.jsonl`, the sweep's rows of each of the ledger's tables.
- `inputs/`, the portable spec with its modules and files, and on request its tables.
- `llm-replies.jsonl`, the replies of its LLMs.
- `trials/KEY/`, the files that its trials wrote.
- `tables/HASH.npz`, on request, the parsed rows of each table that has no file.
"""

import hashlib
import json
import shutil
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import is_write_failure
from causal_tasks.runtime.progress import track
from sweeps.storage.inputs.record import check_relative_name
from sweeps.tasks.plug_ins import hash_path

FORMAT = 1
INPUTS_FOLDER = "inputs"
_MANIFEST_FILE = "archive.json"
_FORMAT_KEY = "causal_sweeps_archive"
_MAX_MANIFEST_BYTES = 2**28
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)
# The content of a member is at hand, or in a file that may be too large to hold in memory.
Content = bytes | Path


class Manifest(BaseModel):
    """A `Manifest` says what an archive holds.

    Attributes:
        name: The name of the sweep.
        ledger_format: The format of the ledger that the rows come from.
        software: The versions of the software that the sweep ran with.
        git: The `commit` of the spec's folder when the sweep ran, and whether it was `dirty`.
        has_tables: Whether the user's tables are included.
        unverifiable: For each trial that the archive cannot repeat, the reason why, by the trial's key.
        sha256: The hash of every other file, by its name.
    """

    name: str
    ledger_format: int
    software: dict[str, str] = {}
    git: dict[str, Any] | None = None
    has_tables: bool = False
    unverifiable: dict[str, str] = {}
    sha256: dict[str, str] = {}


@dataclass(frozen=True)
class UnpackedArchive:
    """An `UnpackedArchive` is an archive whose files lie in a temporary folder.

    Attributes:
        path: The archive's own file.
        manifest: Its manifest.
        folder: The folder of its files. The parent folder is temporary too, and free for other uses.
        changes: A sentence for each file that was changed, added or removed after the export.
    """

    path: Path
    manifest: Manifest
    folder: Path
    changes: list[str]


def write_archive(path: Path, manifest: Manifest, members: Mapping[str, Content]) -> None:
    """Write an archive, whole or not at all. The manifest gains the members' hashes.

    Raises:
        InputError: If the file cannot be written.
    """
    hashes = {
        name: hash_path(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
        for name, content in members.items()
    }
    fields = {_FORMAT_KEY: FORMAT, **manifest.model_dump(), "sha256": hashes}
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(partial, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr(_MANIFEST_FILE, json.dumps(fields, indent=1))
            for name, content in track("Writing the archive", members.items()):
                if isinstance(content, Path):
                    archive.write(content, name)
                else:
                    archive.writestr(name, content)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if partial.exists():
            partial.unlink()


def read_manifest(path: Path) -> Manifest:
    """Return an archive's manifest.

    Raises:
        InputError: If the file is no archive, is damaged, or is from a later release.
    """
    with _open_zip(path) as archive:
        return _parse_manifest(archive, path)


@contextmanager
def unpack_archive(path: Path) -> Iterator[UnpackedArchive]:
    """Unpack an archive into a temporary folder, which is removed when the block ends.

    Raises:
        InputError: If the file is no archive, is damaged, is from a later release, or names a file outside itself.
    """
    with tempfile.TemporaryDirectory(prefix="causal-sweeps-", ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary, "archive")
        folder.mkdir()
        with _open_zip(path) as archive:
            manifest = _parse_manifest(archive, path)
            hashes = _extract(archive, folder)
        yield UnpackedArchive(path, manifest, folder, _list_changes(manifest.sha256, hashes))


def describe_damage(path: Path, reason: object) -> InputError:
    """Return the error for an archive whose content cannot be read."""
    first_line = str(reason).partition("\n")[0].rstrip(".")
    return InputError(f"The archive {path} is damaged ({first_line}). Copy it again, or ask for a new export.")


@contextmanager
def _open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with file:
        if not zipfile.is_zipfile(file):
            file.seek(0)
            if file.read(2) == b"PK":
                raise InputError(f"The archive {path} was cut short. Copy it again.")
            raise _describe_foreign_file(path)
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except (*_ZIP_ERRORS, OSError) as error:
            if isinstance(error, OSError) and is_write_failure(error):
                raise
            raise describe_damage(path, error) from None


def _describe_foreign_file(path: Path) -> InputError:
    return InputError(f"{path} is not an archive of a sweep. `causal-sweeps export` makes one.")


def _parse_manifest(archive: zipfile.ZipFile, path: Path) -> Manifest:
    if _MANIFEST_FILE not in archive.namelist() or archive.getinfo(_MANIFEST_FILE).file_size > _MAX_MANIFEST_BYTES:
        raise _describe_foreign_file(path)
    fields = json.loads(archive.read(_MANIFEST_FILE))
    if not isinstance(fields, dict) or not isinstance(fields.get(_FORMAT_KEY), int):
        raise _describe_foreign_file(path)
    if fields[_FORMAT_KEY] > FORMAT:
        raise InputError(
            f"{path} has format {fields[_FORMAT_KEY]}, and this release reads up to {FORMAT}. Upgrade causal-sweeps."
        )
    try:
        return Manifest.model_validate(fields)
    except ValidationError:
        raise describe_damage(path, f"{_MANIFEST_FILE} cannot be read") from None


def _extract(archive: zipfile.ZipFile, folder: Path) -> dict[str, str]:
    """Write each member as a plain file, never as a link, and return the hashes by name."""
    members = [member for member in archive.infolist() if not member.is_dir() and member.filename != _MANIFEST_FILE]
    size = sum(member.file_size for member in members)
    if size > shutil.disk_usage(folder).free:
        raise InputError(f"The archive needs {size / 1e9:,.1f} GB, which {folder.parents[1]} lacks. Set TMPDIR.")
    hashes = {}
    for member in members:
        path = folder / check_relative_name(member.filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        # A second member of the same name is an error, since zip programs disagree on which one counts.
        with archive.open(member) as source, path.open("xb") as target:
            shutil.copyfileobj(source, target)
        hashes[member.filename] = hash_path(path)
    return hashes


def _list_changes(expected: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    changes = []
    for name in sorted(expected.keys() | found.keys()):
        if name not in found:
            changes.append(f"{name} was removed after the export.")
        elif name not in expected:
            changes.append(f"{name} was added after the export.")
        elif expected[name] != found[name]:
            changes.append(f"{name} was changed after the export.")
    return changes
