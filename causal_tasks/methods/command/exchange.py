"""This module writes the files that a program reads, and reads the graph that it writes."""

import re
from pathlib import Path

from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.files import read_graph_file
from causal_tasks.graphs.formats import dagitty, tetrad
from causal_tasks.graphs.graph import Graph
from causal_tasks.io.cells import format_csv_rows
from causal_tasks.names import NameMatcher
from causal_tasks.priors.prior import Belief, Prior

_MAX_GRAPH_BYTES = 100 * 2**20
# A file's start tells its format, if the command gives it no ending. Anything else is a table of edges.
_STARTS_BY_SUFFIX = {
    ".json": re.compile(r"\A\s*\{"),
    ".graphml": re.compile(r"\A\s*<[?!g]"),
    ".gml": re.compile(r"(?m)^graph\s*\["),
    ".dot": re.compile(r"(?mi)^\s*(strict\s+)?(di)?graph\b[^,\n]*\s*\{"),
    ".dagitty": dagitty.HEADING,
    ".txt": tetrad.HEADING,
}


def write_table(dataset: Dataset, path: Path) -> None:
    """Write the data as CSV, with every digit of each number, categories by name, and gaps empty."""
    dataset.to_frame().to_csv(path, index=False, lineterminator="\n", encoding="utf-8")


def write_columns(dataset: Dataset, path: Path) -> None:
    """Write the name and the type of each column of the table, since categories may look like numbers."""
    types = ["categorical" if name in dataset.levels else "continuous" for name in dataset.names]
    types += [key for key in dataset.design.keys if key != "missing"]
    names = dataset.take(slice(0, 1)).to_frame().columns  # type: ignore[arg-type]
    path.write_text(format_csv_rows([("name", "type"), *zip(names, types, strict=True)]), encoding="utf-8")


def write_prior(prior: Prior | None, dataset: Dataset, path: Path) -> None:
    """Write the prior's edges in the order of the columns, so that their order gives nothing away."""
    position = dataset.names.index
    beliefs = sorted(prior.beliefs if prior else (), key=lambda edge: (position(edge.cause), position(edge.effect)))
    path.write_text(format_csv_rows([Belief._fields, *beliefs]), encoding="utf-8")


def read_program_graph(path: Path, dataset: Dataset, detects_format: bool) -> Graph:
    """Return the graph in a program's file, over all the data's columns.

    Args:
        path: The file that the program was told to write.
        dataset: The data that it was given.
        detects_format: Whether the content decides the format. Otherwise the file's ending does.

    Raises:
        InputError: If there is no such file, or it is not a graph of these columns.
    """
    if not path.is_file():
        others = sorted(other.name for other in path.parent.glob("*"))
        hint = f"It wrote {quote_names(others)} there instead." if others else "It must write to the path in {graph}."
        raise InputError(f"The program ended without writing its graph. {hint}")
    if path.stat().st_size > _MAX_GRAPH_BYTES:
        raise InputError(f"The program's graph file is over {_MAX_GRAPH_BYTES // 2**20} MB. Is it a graph?")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if not text.strip():
        raise InputError("The program's graph file is empty. For a graph without edges, write the line `cause,effect`.")
    if detects_format:
        suffix = next((suffix for suffix, start in _STARTS_BY_SUFFIX.items() if start.search(text)), path.suffix)
        path = path.rename(path.with_suffix(suffix))
    try:
        graph = read_graph_file(path).graph
    except InputError as error:
        message = str(error).replace(f"{path.parent}/", "")
        raise InputError(f"The program's graph cannot be read: {message}") from None
    matcher = NameMatcher(dataset.names)
    names = {node: matcher.require(node, "The program's graph", "the table") for node in graph.nodes}
    return graph.as_complete().on_nodes(dataset.names, names)
