"""This module finds the real tables of an archived sweep: in the archive, in the catalogue, or in a reader's folder."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from causal_tasks.data.catalogue.installed_tables import BUILTIN_TABLES
from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError
from causal_tasks.evaluation.catalogue_tables import is_catalogue_name
from causal_tasks.io.text import find_format_suffix, use_encoding
from causal_tasks.plug_ins.folders import list_files
from sweeps.spec.data.catalogue_tables import list_collection
from sweeps.spec.data.datasets import read_data_sources
from sweeps.spec.document import Spec
from sweeps.spec.grid import expand_section
from sweeps.storage.inputs.record import InputFile, SweepInputs
from sweeps.tasks.plan import collect_tables
from sweeps.tasks.plug_ins import hash_path

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".pq")


@dataclass
class FoundTables:
    """`FoundTables` are the tables that a spec's entries gave.

    Attributes:
        by_hash: The parsed tables, by content hash.
        public_hashes: The hashes of those that come from the catalogue or with a library.
        catalogue_errors: Why some of the catalogue's tables could not be had.
    """

    by_hash: dict[str, Dataset] = field(default_factory=dict)
    public_hashes: set[str] = field(default_factory=set)
    catalogue_errors: list[str] = field(default_factory=list)


def read_tables(spec: Spec, inputs: SweepInputs, data_folder: Path | None = None) -> FoundTables:
    """Read each of a portable spec's tables that can be read. This runs none of the author's code.

    Args:
        spec: The portable spec, in its folder.
        inputs: The sweep's inputs.
        data_folder: A folder whose files are each tried in place of a table that the author gave as a DataFrame.
    """
    found = FoundTables()
    for entry in _list_table_entries(spec, inputs, data_folder):
        is_public = _is_public(spec, entry)
        try:
            with use_encoding(spec.settings.encoding):
                tables = collect_tables(read_data_sources(spec, [_as_one_cell(entry)]))
        except InputError as error:
            if is_public:
                found.catalogue_errors.append(str(error))
            continue
        found.by_hash |= tables
        if is_public:
            found.public_hashes.update(tables)
    return found


def copy_supplied_tables(tables: Sequence[InputFile], data_folder: Path, folder: Path) -> list[str]:
    """Copy the reader's tables to where the portable spec names them.

    A table is known by its hash, whatever its name. Failing that, it is known by its name.

    Returns:
        The names of the tables for which only a file with other bytes was found. Its parsed rows may still be the same.
    """
    files = list_files(data_folder) if tables else []
    folders = dict.fromkeys(file.parent for file in files)
    hashes: dict[Path, str] = {}
    other_names = []
    for table in tables:
        name = Path(table.name)
        namesakes = [data_folder / name, data_folder / name.name]
        similar = (path for path in (*files, *folders) if path.name == name.name or path.suffix == name.suffix)
        source = _find_by_hash(table.sha256, [*namesakes, *similar], hashes)
        if source is None:
            # In a collection, every table is called `data`, and only its folder tells which one it is.
            has_namesakes = sum(Path(other.name).name == name.name for other in tables) > 1
            source = next((path for path in namesakes[: 1 if has_namesakes else 2] if path.exists()), None)
            if source is None:
                continue
            other_names.append(table.name)
        copy_table(source, folder / name)
    return other_names


def copy_table(source: Path, target: Path) -> None:
    """Copy a table's file, or a folder of images. A link would not do, since a table may be named after its folder."""
    for file in list_files(source) if source.is_dir() else [source]:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _find_by_hash(sha256: str, paths: Sequence[Path], hashes: dict[Path, str]) -> Path | None:
    for path in paths:
        with suppress(OSError):
            if path not in hashes:
                hashes[path] = hash_path(path)
            if hashes[path] == sha256:
                return path
    return None


def _list_table_entries(spec: Spec, inputs: SweepInputs, data_folder: Path | None) -> Iterator[Mapping[str, Any]]:
    """Yield each cell of the spec's data sets that names real tables, without the keys that leave its rows alone."""
    test_entries = (spec.settings.tune or {}).get("test_datasets", [])
    for cell in expand_section([*spec.settings.datasets, *test_entries]):
        if not isinstance(cell, Mapping) or not cell.keys() & {"table", "tables"}:
            continue
        entry = {key: value for key, value in cell.items() if key not in ("graph", "held_out", "controls")}
        table = entry.get("table")
        if table in inputs.objects:
            files = list_files(data_folder) if data_folder else []
            tables = [str(file) for file in files if find_format_suffix(file) in _TABLE_SUFFIXES]
        elif isinstance(table, list):
            tables = table
        else:
            yield entry
            continue
        yield from ({**entry, "table": member} for member in tables)


def _as_one_cell(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return an entry whose lists are not taken for axes of the grid a second time."""
    return {key: {"value": value} if isinstance(value, list | tuple) else value for key, value in entry.items()}


def _is_public(spec: Spec, entry: Mapping[str, Any]) -> bool:
    if "tables" in entry:
        return bool(list_collection(spec, str(entry["tables"])))
    name = str(entry["table"])
    return (name in BUILTIN_TABLES or is_catalogue_name(name)) and not spec.has_file(name)
