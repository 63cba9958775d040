"""Reading and writing graph files, in the format that a suffix or a name calls for."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.formats import dagitty, spreadsheet, tetrad
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.cells import read_cells
from causal_tasks.io.text import find_format_suffix, read_text
from causal_tasks.names import name_of_file

# As "module.function", since some need libraries that are slow to load.
_PARSERS = {
    ".json": "json_graph.parse",
    ".graphml": "xml_formats.parse_graphml",
    ".xdsl": "xml_formats.parse_xdsl",
    ".dot": "dot.parse",
    ".gv": "dot.parse",
    ".bif": "bif.parse",
    ".gml": "gml.parse",
    ".dagitty": "dagitty.parse",
    ".dag": "dagitty.parse",
}
_WRITERS = {
    "csv": "spreadsheet.write_edge_list",
    "matrix": "spreadsheet.write_matrix",
    "json": "json_graph.write",
    "graphml": "xml_formats.write_graphml",
    "dot": "dot.write",
    "tetrad": "tetrad.write",
    "bif": "bif.write",
    "gml": "gml.write",
    "dagitty": "dagitty.write",
}
FORMATS_BY_SUFFIX = {f".{form}": form for form in _WRITERS if form not in ("matrix", "tetrad")}
FORMATS_BY_SUFFIX |= {".gv": "dot", ".dag": "dagitty", ".txt": "tetrad"}
CELL_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
GRAPH_SUFFIXES = (*_PARSERS, *CELL_SUFFIXES)


def read_graph(path: Path) -> ReferenceGraph:
    try:
        reference = _parse(path)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a graph.") from None
    except InputError as error:
        separator = ", " if str(error).startswith("line ") else ": "
        raise InputError(str(error) if str(path) in str(error) else f"{path}{separator}{error}") from None
    return replace(reference, name=reference.name or name_of_file(path))


def graph_text(reference: ReferenceGraph, form: str) -> str:
    return str(_function(_WRITERS[form])(reference))


def _parse(path: Path) -> ReferenceGraph:
    suffix = find_format_suffix(path)
    if suffix in _PARSERS:
        parsed: ReferenceGraph = _function(_PARSERS[suffix])(read_text(path))
        return parsed
    if suffix not in ("", *CELL_SUFFIXES):
        raise InputError(f"a graph file must end in one of {quoted(GRAPH_SUFFIXES)}.")
    if suffix == ".txt" and tetrad.HEADING.search(text := read_text(path)):
        return tetrad.parse(text)
    if suffix == ".txt" and dagitty.HEADING.match(text):
        return dagitty.parse(text)
    return spreadsheet.parse(read_cells(path))


def _function(name: str) -> Callable[[Any], Any]:
    module, _, function = name.partition(".")
    found: Callable[[Any], Any] = getattr(import_module(f"causal_tasks.graphs.formats.{module}"), function)
    return found
