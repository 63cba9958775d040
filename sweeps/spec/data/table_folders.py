"""A collection of real tables: a folder for each, with its reference graph and its priors."""

import glob
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.files import GRAPH_SUFFIXES
from causal_tasks.io.text import find_format_suffix
from sweeps.spec.document import Spec

_CELL_SUFFIXES = (".csv", ".tsv", ".xlsx")
_TABLE_SUFFIXES = (*_CELL_SUFFIXES, ".parquet", ".pq")


@dataclass(frozen=True)
class TableFiles:
    """Paths as a spec would write them."""

    name: str
    table: str
    graph: str
    variables: str | None


def tables_in(spec: Spec, folder: str) -> Iterator[TableFiles]:
    """Each `data*` table that has a `graph` file beside it, in `folder` or in a folder just within it.

    Raises:
        InputError: If there is none, or a table has several graphs.
    """
    graphs = _find_graphs(spec, folder)
    if not any(graphs.values()):
        where = f"in {spec.data_folder / folder}" if spec.data_folder else "here. Name their folder with --data"
        raise InputError(
            f"There is no table with a reference graph {where}. Give each a folder of its own, as NAME/data.csv and "
            "NAME/graph.json; docs/real-data.md has the layout."
        )
    for table, found in graphs.items():
        if len(found) > 1:
            raise InputError(f"{table} has several reference graphs: {quote_names(found)}. Keep one.")
        if found:
            path, variables = spec.path(table), _beside(spec, table, "variables.*", (".yaml", ".yml"))
            name = path.parent.resolve().name + ("" if path.stem == "data" else f"/{path.stem}")
            yield TableFiles(name, table, found[0], variables[0] if variables else None)


def has_tables(spec: Spec, folder: str) -> bool:
    """Return whether `tables_in` would find a table in that folder."""
    return any(_find_graphs(spec, folder).values())


def _find_graphs(spec: Spec, folder: str) -> dict[str, list[str]]:
    """Return the graph files beside each table of a folder."""
    patterns = (PurePath(glob.escape(folder), *within, "data*") for within in ((), ("*",)))
    tables = [path for pattern in patterns for path in _matching(spec, pattern, _TABLE_SUFFIXES)]
    return {table: _beside(spec, table, "graph.*", GRAPH_SUFFIXES) for table in tables}


def priors_beside(spec: Spec, table: str) -> list[str]:
    """The prior files in a table's folder: those with `prior` in their names."""
    return [path for path in _beside(spec, table, "*prior*", _CELL_SUFFIXES) if path != table]


def recordings_beside(spec: Spec, table: str) -> list[str]:
    """The files of recorded LLM answers in a table's folder."""
    return _beside(spec, table, "llm_answers*", (".json",))


def _beside(spec: Spec, table: str, name: str, suffixes: Collection[str]) -> list[str]:
    return _matching(spec, PurePath(glob.escape(str(PurePath(table).parent)), name), suffixes)


def _matching(spec: Spec, pattern: PurePath, suffixes: Collection[str]) -> list[str]:
    # Excel keeps a lock file beside a workbook that is open.
    found = map(PurePath, spec.glob(pattern))
    return [str(path) for path in found if find_format_suffix(path) in suffixes and not path.name.startswith("~$")]
