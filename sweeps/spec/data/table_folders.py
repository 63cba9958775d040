"""This module finds a user's collection of real tables. Each has a folder, with its reference graph and its priors."""

import glob
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.files import GRAPH_SUFFIXES
from causal_tasks.io.text import find_format_suffix
from sweeps.spec.document import Spec

_SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
_TABLE_SUFFIXES = (*_SPREADSHEET_SUFFIXES, ".parquet", ".pq")
# Excel keeps a lock file with this prefix beside a workbook that is open.
_EXCEL_LOCK_PREFIX = "~$"


@dataclass(frozen=True)
class TableFiles:
    """`TableFiles` hold the name of one table and the paths of its files, as a spec's entry would write them."""

    name: str
    table: str
    graph: str
    variables: str | None


def find_tables(spec: Spec, folder: str) -> Iterator[TableFiles]:
    """Yield each `data*` table that has a `graph` file beside it, in `folder` or in a folder just within it.

    Raises:
        InputError: If there is no such table, or a table has several graphs.
    """
    graphs_by_table = _find_graphs(spec, folder)
    if not any(graphs_by_table.values()):
        where = f"in {spec.data_folder / folder}" if spec.data_folder else "here. Name their folder with --data"
        raise InputError(
            f"There is no table with a reference graph {where}. Give each a folder of its own, as NAME/data.csv and "
            "NAME/graph.json; docs/guides/own-table.md has the layout."
        )
    for table, graphs in graphs_by_table.items():
        if not graphs:
            continue
        if len(graphs) > 1:
            raise InputError(f"{table} has several reference graphs: {quote_names(graphs)}. Keep one.")
        path = spec.resolve_path(table)
        name = path.parent.resolve().name
        if path.stem != "data":
            name += f"/{path.stem}"
        variables_files = _find_siblings(spec, table, "variables.*", (".yaml", ".yml"))
        yield TableFiles(name, table, graphs[0], variables_files[0] if variables_files else None)


def has_tables(spec: Spec, folder: str) -> bool:
    """Return whether `find_tables` would find a table in that folder."""
    return any(_find_graphs(spec, folder).values())


def find_prior_files(spec: Spec, table: str) -> list[str]:
    """Return the prior files in a table's folder, which are those with `prior` in their names."""
    return [path for path in _find_siblings(spec, table, "*prior*", _SPREADSHEET_SUFFIXES) if path != table]


def find_recordings(spec: Spec, table: str) -> list[str]:
    """Return the files of recorded LLM answers in a table's folder."""
    return _find_siblings(spec, table, "llm_answers*", (".json",))


def _find_graphs(spec: Spec, folder: str) -> dict[str, list[str]]:
    """Return the graph files beside each table of a folder."""
    root = PurePath(glob.escape(folder))
    tables = _find_matches(spec, root / "data*", _TABLE_SUFFIXES)
    tables += _find_matches(spec, root / "*" / "data*", _TABLE_SUFFIXES)
    return {table: _find_siblings(spec, table, "graph.*", GRAPH_SUFFIXES) for table in tables}


def _find_siblings(spec: Spec, table: str, pattern: str, suffixes: Collection[str]) -> list[str]:
    folder = glob.escape(str(PurePath(table).parent))
    return _find_matches(spec, PurePath(folder, pattern), suffixes)


def _find_matches(spec: Spec, pattern: PurePath, suffixes: Collection[str]) -> list[str]:
    paths = [PurePath(match) for match in spec.glob(pattern)]
    return [
        str(path)
        for path in paths
        if find_format_suffix(path) in suffixes and not path.name.startswith(_EXCEL_LOCK_PREFIX)
    ]
