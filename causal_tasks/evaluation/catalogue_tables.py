"""This module loads the catalogue's real tables, with their graphs, keys and priors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from causal_tasks.data.catalogue.cache import ANSWERS_FILE, TABLE_FILE, TABLE_WITH_ANSWERS, VARIABLES_FILE, fetch_file
from causal_tasks.data.catalogue.entries import Entry, find_entry, list_entries
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.loading.table_files import read_frame
from causal_tasks.data.loading.tables import read_dataset
from causal_tasks.data.loading.variables import Variables, read_variables
from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.priors.files.prior_files import list_bundled_priors, read_bundled_prior
from causal_tasks.priors.files.recordings import read_recording, read_run_ids
from causal_tasks.priors.prior import Prior

MODEL_LABELLED = "model-labelled"
# A file finder takes a set's name and the name of one of its converted files, and returns where that file is.
FileFinder = Callable[[str, str], Path]


@dataclass(frozen=True)
class CatalogueTable:
    """A `CatalogueTable` holds a real table of the catalogue, with what is known about it. `load_table` makes one.

    Args:
        name: The table's name in the catalogue.
        entry: The source, the licence and the published files of the table's set.
        path: The converted CSV file.
        variables_path: The file that describes the variables.
        reference: The reference graph with the variables' descriptions, if there is one.
        answers: The file of an LLM's recorded answers about the table, if there is one.
    """

    name: str
    entry: Entry
    path: Path
    variables_path: Path
    reference: ReferenceGraph | None
    answers: Path | None

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The frame holds the table's rows, including the columns that `keys` names."""
        return read_frame(self.path, self.entry.options.list_non_variables()).reset_index(drop=True)

    @cached_property
    def dataset(self) -> Dataset:
        """The data set holds the rows as a method sees them, read under `keys`."""
        return read_dataset(self.path, self.entry.options, self.variables.types)

    @property
    def keys(self) -> dict[str, Any]:
        """These are the keywords with which `discover`, `check` and `effect` should read `frame`, such as `time`."""
        keys = self.entry.options.model_dump(exclude_defaults=True)
        if self.variables.types:
            keys["types"] = self.variables.types
        return keys

    @cached_property
    def variables(self) -> Variables:
        """The variables give the `domain`, the columns' `descriptions`, and the `types` that would be misread."""
        return read_variables(self.variables_path)

    @property
    def graph(self) -> Graph | None:
        """The reference graph may be cyclic or partial. It is None if nobody knows one."""
        return self.reference.graph if self.reference else None

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """The table's priors, by name, are the `model-labelled` one and each run of an LLM's recorded answers."""
        names = self.dataset.variables
        priors = {}
        if self.name in list_bundled_priors():
            priors[MODEL_LABELLED] = read_bundled_prior(self.name).for_columns(names)
        if self.answers:
            for run in read_run_ids(self.answers):
                priors[run] = read_recording(self.answers, [run]).build_prior(names)
        return priors


def load_table(name: str) -> CatalogueTable:
    """Load a real table of the catalogue. Its first use downloads it, and prints its source and licence on stderr.

    Args:
        name: A name that `causal-sweeps list datasets` shows, or one pair of a collection, such as
            `tuebingen_pairs/p005`.

    Returns:
        An object with the table's `frame`, the `keys` to read it with, its reference `graph` and its `priors` by name.

    Raises:
        InputError: If the name is not a table of the catalogue, or the table cannot be downloaded.

    Example:
        >>> table = causal_tasks.load_table("diabetes")
        >>> prior = table.priors["model-labelled"]
        >>> len(causal_tasks.discover(table.frame, "pc_prior", prior, **table.keys).graph.nodes)
        9
    """
    return open_table(name, fetch_file)


def open_table(name: str, find_file: FileFinder) -> CatalogueTable:
    """Do what `load_table` does, with the converted files wherever `find_file` says that they are."""
    set_name, _, pair = name.partition("/")
    entry = find_entry(set_name)
    if entry.kind == "network":
        raise InputError(
            f"{set_name!r} is a network, and has no real rows. Draw some with `graph: {set_name}` and "
            f"`simulate: {{mechanism: network}}` in a spec, or with `causal-sweeps simulate {set_name} "
            "--set mechanism=network`."
        )
    if entry.kind == "pairs":
        pairs = _load_pair_graphs(set_name)
        if name not in pairs:
            raise InputError(
                f"{set_name!r} holds {len(pairs)} separate tables, and {name!r} is not one. Name one, such as "
                f"{next(iter(pairs))!r}, or give a spec all of them with `tables: {set_name}`."
            )
        path = find_file(set_name, f"{pair}.csv")
        variables_path = find_file(set_name, f"{pair}.yaml")
        return CatalogueTable(name, entry, path, variables_path, reference=pairs[name], answers=None)
    if pair:
        raise InputError(f"{set_name!r} is one table, so {name!r} names nothing.")
    reference = load_graph(entry.graph) if entry.graph else None
    answers = find_file(name, ANSWERS_FILE) if name == TABLE_WITH_ANSWERS else None
    return CatalogueTable(name, entry, find_file(name, TABLE_FILE), find_file(name, VARIABLES_FILE), reference, answers)


def is_catalogue_name(name: str) -> bool:
    """Return whether that is the name of a set, or has the form of a pair's name within a collection."""
    set_name, _, pair = name.partition("/")
    entry = list_entries().get(set_name)
    if entry is None:
        return False
    if not pair:
        return True
    return entry.kind == "pairs" and not Path(pair).suffix


def list_real_tables() -> list[str]:
    """Return the names of the real tables that have a reference graph. Collections of pairs are left out."""
    return [name for name, entry in list_entries().items() if entry.kind == "table" and entry.graph]


def list_pairs(name: str) -> list[str]:
    """Return the names of a collection's pairs. The list is empty for any name that is not a collection's."""
    entry = list_entries().get(name)
    return list(_load_pair_graphs(name)) if entry and entry.kind == "pairs" else []


@cache
def _load_pair_graphs(name: str) -> dict[str, ReferenceGraph]:
    """Split a collection's graph into one graph for each pair, by the pair's name."""
    collection = load_graph(name)
    pairs = {}
    for edge in collection.graph.arrows:
        pair = f"{name}/{edge[0].partition('_')[0]}"
        descriptions = {node: collection.descriptions[node] for node in sorted(edge)}
        pairs[pair] = replace(collection, graph=Graph(edge, [edge]), name=pair, descriptions=descriptions)
    return pairs
