"""This module reads and writes graph files, in the format that a suffix or a name calls for."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.formats import dagitty, spreadsheet, tetrad
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.cells import read_cells
from causal_tasks.io.text import find_format_suffix, read_text
from causal_tasks.names import derive_name_from_path

# Parsers and writers are named as "module.function", since some need libraries that are slow to load.
_PARSERS = {
    ".json": "json_graph.parse",
    ".graphml": "exchange_formats.parse_graphml",
    ".xdsl": "exchange_formats.parse_xdsl",
    ".dot": "dot.parse",
    ".gv": "dot.parse",
    ".bif": "bif.parse",
    ".gml": "exchange_formats.parse_gml",
    ".dagitty": "dagitty.parse",
    ".dag": "dagitty.parse",
}
_WRITERS = {
    "csv": "spreadsheet.write_edge_list",
    "matrix": "spreadsheet.write_matrix",
    "json": "json_graph.write",
    "graphml": "exchange_formats.write_graphml",
    "dot": "dot.write",
    "tetrad": "tetrad.write",
    "bif": "bif.write",
    "gml": "exchange_formats.write_gml",
    "dagitty": "dagitty.write",
}
FORMATS_BY_SUFFIX = {f".{form}": form for form in _WRITERS if form not in ("matrix", "tetrad")}
FORMATS_BY_SUFFIX |= {".gv": "dot", ".dag": "dagitty", ".txt": "tetrad"}
CELL_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
GRAPH_SUFFIXES = (*_PARSERS, *CELL_SUFFIXES)


def read_graph_file(path: Path) -> ReferenceGraph:
    """Read a graph file in the format of its suffix. A graph that has no name of its own is named after the file.

    Raises:
        InputError: If the file is not a valid graph. The message names the file.
    """
    try:
        reference = _parse_file(path)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a graph.") from None
    except InputError as error:
        raise InputError(_add_path(str(error), path)) from None
    return replace(reference, name=reference.name or derive_name_from_path(path))


def format_graph_file(reference: ReferenceGraph, form: str) -> str:
    """Return the text of a graph file in the named format, such as `csv` or `dot`."""
    write = _import_format_function(_WRITERS[form])
    return str(write(reference))


def _add_path(message: str, path: Path) -> str:
    """Put the path before a parser's message, unless the message has it already."""
    if str(path) in message:
        return message
    separator = ", " if message.startswith("line ") else ": "
    return f"{path}{separator}{message}"


def _parse_file(path: Path) -> ReferenceGraph:
    suffix = find_format_suffix(path)
    if suffix in _PARSERS:
        parse = _import_format_function(_PARSERS[suffix])
        reference: ReferenceGraph = parse(read_text(path))
        return reference
    if suffix not in ("", *CELL_SUFFIXES):
        raise InputError(f"a graph file must end in one of {quote_names(GRAPH_SUFFIXES)}.")
    if suffix == ".txt":
        text = read_text(path)
        if tetrad.HEADING.search(text):
            return tetrad.parse(text)
        if dagitty.HEADING.match(text):
            return dagitty.parse(text)
    return spreadsheet.parse(read_cells(path))


def _import_format_function(name: str) -> Callable[[Any], Any]:
    module_name, _, function_name = name.partition(".")
    module = import_module(f"causal_tasks.graphs.formats.{module_name}")
    function: Callable[[Any], Any] = getattr(module, function_name)
    return function
