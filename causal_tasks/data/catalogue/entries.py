"""This module lists the data sets of the catalogue, and where each is published."""

import json
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from causal_tasks.data.loading.tables import TableOptions
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.parameters import Parameters

_INDEX = Path(__file__).with_name("sets.json")


class Entry(Parameters):
    """An `Entry` describes one data set of the catalogue.

    Args:
        name: The name that specs and commands use for the set.
        kind: A real `table`, a `network` with probability tables, or a collection of `pairs` of real columns.
        source: The people or the publication that the set comes from.
        licence: The terms that its publisher states.
        graph: The name of its built-in graph, if its graph is known.
        options: The options for reading its table, such as the column that orders it in time.
        files: The SHA-256 checksum of each published file, by its path below the publishers' address.
    """

    name: str
    kind: Literal["table", "network", "pairs"]
    source: str
    licence: str
    graph: str | None
    options: TableOptions = TableOptions()
    files: dict[str, str] = Field(default_factory=dict)


@cache
def list_entries() -> dict[str, Entry]:
    """Return every entry by its name, in alphabetical order."""
    index = json.loads(_INDEX.read_text(encoding="utf-8"))
    return {name: Entry(name=name, **fields) for name, fields in index.items()}


def find_entry(name: str) -> Entry:
    """Return the entry of that name.

    Raises:
        InputError: If the catalogue has none.
    """
    entries = list_entries()
    if name not in entries:
        raise InputError(f"The catalogue has no data set {name!r}. {suggest_name(name, entries)}")
    return entries[name]
