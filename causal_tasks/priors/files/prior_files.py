"""This module reads and writes prior files, and finds the model-labelled priors that ship with built-in graphs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED
from causal_tasks.io.cells import Cells, escape_formula, format_csv_rows, is_workbook, read_cells
from causal_tasks.io.edge_rows import read_edge_rows
from causal_tasks.io.numbers import is_missing, parse_number
from causal_tasks.io.text import decode, read_content
from causal_tasks.priors.files.tetrad_knowledge import is_knowledge, parse_knowledge
from causal_tasks.priors.prior import Belief, Disagreement, Prior

_BUNDLED_FOLDER = Path(__file__).with_name("bundled")


def read_prior(path: Path, origin: str = "file") -> Prior:
    """Read a table with the columns `cause,effect[,probability][,constraint]`, or a knowledge file of Tetrad's.

    In a table without probabilities, every edge has probability 1.

    Raises:
        InputError: If the file is not a valid prior. The message says where the fault is.
    """
    content = read_content(path)
    if not is_workbook(content):
        text = decode(content, path)
        if is_knowledge(text):
            try:
                return Prior(tuple(parse_knowledge(text)), origin)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
    return parse_prior_cells(read_cells(path), origin)


def parse_prior_cells(cells: Cells, origin: str = "file") -> Prior:
    """Return the prior in the cells of a table of edges, or raise an `InputError` that says where the fault is."""
    rows = read_edge_rows(cells, ["probability", "constraint", "mark"])
    has_probabilities = any(row["probability"] for _, row in rows)
    if not has_probabilities:
        nodes = {row[end] for _, row in rows for end in ("cause", "effect")}
        _check_no_other_weights(cells, nodes)
    beliefs: list[Belief] = []
    for location, row in rows:
        try:
            # Each row is checked as a prior by itself, so that an error can name its line.
            beliefs += Prior(_parse_row(row, has_probabilities)).beliefs
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
    try:
        return Prior(tuple(beliefs), origin)
    except InputError as error:
        raise InputError(f"{cells.path}: {error}") from None


def _check_no_other_weights(cells: Cells, nodes: Collection[str]) -> None:
    """Refuse a column of numbers under another name, since ignoring confidences would make every edge certain."""
    for position, name in enumerate(cells.header):
        texts = [row[position] for _, row in cells.rows[1:] if row[position] not in nodes]
        is_numeric = bool(texts) and all(_parse_decimal(text) is not None for text in texts)
        if name and name != "lags" and is_numeric:
            raise InputError(f"{cells.path} has numbers in the column {name!r}. Rename it 'probability', or remove it.")


def _parse_decimal(text: str) -> float | None:
    # No probability has thousands, so a comma is a decimal mark.
    return parse_number(text, "," if "," in text else ".")


def _parse_row(row: Mapping[str, str], has_probabilities: bool) -> tuple[Belief, ...]:
    """Return a row's beliefs. An undirected edge, as a result may have, gives each direction half its probability."""
    constraint: Any = row["constraint"].lower() or None
    if has_probabilities and not row["probability"] and not constraint:
        raise InputError("The probability is empty. Give a number from 0 to 1, or `unknown`.")
    belief = Belief(row["cause"], row["effect"], _parse_probability(row["probability"]), constraint)
    if row["mark"] in ("", DIRECTED):
        return (belief,)
    if row["mark"] != UNDIRECTED or belief.constraint:
        raise InputError(f"A prior cannot hold the mark {row['mark']!r} here. List each direction, or neither.")
    # Building a prior checks the whole probability, which must be valid as well as its halves.
    Prior((belief,))
    half = None if belief.probability is None else belief.probability / 2
    return Belief(belief.cause, belief.effect, half), Belief(belief.effect, belief.cause, half)


def _parse_probability(text: str) -> float | None:
    """Return the number in a cell, 1 if the cell is empty, or None if it says that the probability is unknown."""
    if not text:
        return 1.0
    if text.lower() == "unknown" or is_missing(text):
        return None
    probability = _parse_decimal(text)
    if probability is None:
        raise InputError(f"A probability must be a number from 0 to 1 or `unknown`, got {text!r}.")
    return probability


def format_prior_csv(prior: Prior) -> str:
    """Return a prior's beliefs as the text of a CSV file that `read_prior` can read."""
    rows = [
        (escape_formula(cause), escape_formula(effect), "unknown" if probability is None else probability, constraint)
        for cause, effect, probability, constraint in prior.beliefs
    ]
    return format_csv_rows([Belief._fields, *rows])


def format_disagreements_csv(disagreements: Iterable[Sequence[Any]]) -> str:
    """Return rows that have the fields of a `Disagreement` as the text of a CSV file."""
    rows = [(escape_formula(cause), escape_formula(effect), *rest) for cause, effect, *rest in disagreements]
    return format_csv_rows([Disagreement._fields, *rows])


def list_bundled_priors() -> list[str]:
    """Return the names of the built-in graphs and tables that have a model-labelled prior."""
    return sorted(path.stem for path in _BUNDLED_FOLDER.glob("*.csv"))


def find_bundled_prior_file(graph_name: str) -> Path:
    """Return the file of that graph's or table's model-labelled prior, or raise `InputError` if it has none."""
    if graph_name not in list_bundled_priors():
        raise InputError(
            "Only some built-in graphs and tables have a bundled prior. "
            "`causal-sweeps list graphs` and `causal-sweeps list datasets` show which."
        )
    return _BUNDLED_FOLDER / f"{graph_name}.csv"


def read_bundled_prior(graph_name: str) -> Prior:
    """Read that graph's or table's model-labelled prior, or raise `InputError` if it has none."""
    return read_prior(find_bundled_prior_file(graph_name), origin="bundled, model-labelled")
