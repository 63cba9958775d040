"""This module converts each data set's published files once, and keeps the results in the cache."""

import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import yaml
from filelock import FileLock

from causal_tasks.data.catalogue.downloads import CACHE_VARIABLE, download_files, find_cache_folder
from causal_tasks.data.catalogue.entries import Entry, find_entry
from causal_tasks.data.catalogue.network_conversions import convert_network
from causal_tasks.data.catalogue.recorded_answers import convert_arctic_answers
from causal_tasks.data.catalogue.table_conversions import TABLE_CONVERSIONS, convert_pairs
from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.text import write_bytes
from causal_tasks.runtime.progress import display_progress

# Raise this number when a conversion or the descriptions of a graph change, so that caches are converted again.
CONVERSION_VERSION = 1
TABLE_FILE = "data.csv"
VARIABLES_FILE = "variables.yaml"
NETWORK_FILE = "network.json"
ANSWERS_FILE = "llm_answers.json"
# This table comes with recorded answers.
TABLE_WITH_ANSWERS = "arctic_sea_ice"
# The published file of this table also holds a network.
TABLE_WITH_NETWORK = "sangiovese"
_CHECKSUMS_FILE = "checksums.json"


def fetch(name: str) -> Path:
    """Make sure that the cache holds a data set, downloading and converting it if need be.

    The first use prints the set's source and licence on stderr. Processes that want the same set take turns, and a
    file that was damaged in the cache is made again.

    Args:
        name: The set's name in the catalogue.

    Returns:
        The folder of its converted files.

    Raises:
        InputError: For an unknown name, a file that cannot be downloaded, or a cache that cannot be written.
    """
    entry = find_entry(name)
    folder = _locate_folder(entry)
    if _is_intact(folder):
        return folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with display_progress(f"Fetching {name}"), FileLock(folder / "converting.lock"):
            if not _is_intact(folder):
                sys.stderr.write(f"Fetching {name}. Source: {entry.source}. Licence: {entry.licence}.\n")
                _store(_convert(entry, download_files(entry)), folder)
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache {find_cache_folder()}: {error.strerror}. "
            f"Name another folder in {CACHE_VARIABLE}."
        ) from None
    return folder


def fetch_file(name: str, file_name: str) -> Path:
    """Return the path of one of a set's converted files, fetching the set if need be."""
    return fetch(name) / file_name


def is_cached(name: str) -> bool:
    """Return whether that set has been fetched, and its converted files are whole."""
    return _is_intact(_locate_folder(find_entry(name)))


def _locate_folder(entry: Entry) -> Path:
    """Return the folder of a set's converted files.

    Its name holds a hash of the conversion's version and of the published files' paths and checksums. Releases that
    convert a set differently can therefore share a cache.
    """
    version = _compute_checksum(json.dumps([CONVERSION_VERSION, entry.files]).encode())[:8]
    return find_cache_folder() / "converted" / version / entry.name


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_intact(folder: Path) -> bool:
    """Return whether the folder has its list of checksums, and every listed file matches."""
    try:
        checksums = json.loads((folder / _CHECKSUMS_FILE).read_bytes())
        return all(_compute_checksum((folder / name).read_bytes()) == checksum for name, checksum in checksums.items())
    except (OSError, ValueError):
        return False


def _store(texts: dict[str, str], folder: Path) -> None:
    """Write the files and then their checksums, so that a conversion that was interrupted does not count."""
    for name, text in texts.items():
        write_bytes(folder / name, text.encode())
    checksums = {name: _compute_checksum(text.encode()) for name, text in texts.items()}
    write_bytes(folder / _CHECKSUMS_FILE, json.dumps(checksums).encode())


def _convert(entry: Entry, paths: Sequence[Path]) -> dict[str, str]:
    """Return the text of each converted file, by its name."""
    reference = load_graph(entry.graph) if entry.graph else None
    nodes = list(reference.descriptions) if reference else []
    texts = {}
    if entry.kind == "pairs" and reference:
        for pair, table in convert_pairs(paths, reference.graph.arrows).items():
            # Some pairs count days or years, and without a type a counter would be refused as the rows' ID.
            types = dict.fromkeys(table.columns, "continuous")
            texts[f"{pair}.csv"] = _format_table(table, digits=None)
            texts[f"{pair}.yaml"] = _format_variables(reference, list(table.columns), types)
    if entry.kind == "table":
        conversion = TABLE_CONVERSIONS[entry.name]
        texts[TABLE_FILE] = _format_table(conversion.convert(paths, nodes), conversion.digits)
        texts[VARIABLES_FILE] = _format_variables(reference, nodes, types={})
    if entry.kind == "network" or entry.name == TABLE_WITH_NETWORK:
        texts[NETWORK_FILE] = convert_network(paths[0], nodes).model_dump_json()
    if entry.name == TABLE_WITH_ANSWERS:
        texts[ANSWERS_FILE] = convert_arctic_answers(paths[1:])
    return texts


def _format_variables(reference: ReferenceGraph | None, nodes: Sequence[str], types: dict[str, str]) -> str:
    variables: dict[str, object] = {"types": types}
    if reference:
        variables["domain"] = reference.domain
        variables["descriptions"] = {node: reference.descriptions[node] for node in nodes}
    return yaml.safe_dump(variables, allow_unicode=True)


def _format_table(table: pd.DataFrame, digits: int | None) -> str:
    float_format = f"%.{digits}g" if digits else None
    return str(table.to_csv(index=False, lineterminator="\n", float_format=float_format))
