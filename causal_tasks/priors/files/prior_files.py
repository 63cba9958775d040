"""Prior files, and the model-labelled priors shipped with built-in graphs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED
from causal_tasks.io.cells import Cells, as_text_cell, csv_text, is_workbook, read_cells
from causal_tasks.io.edge_rows import edge_rows
from causal_tasks.io.numbers import is_missing, parse_number
from causal_tasks.io.text import decode, read_content
from causal_tasks.priors.files.tetrad_knowledge import is_knowledge, parse_knowledge
from causal_tasks.priors.prior import Belief, Disagreement, Prior

_BUNDLED = Path(__file__).with_name("bundled")


def read_prior(path: Path, origin: str = "file") -> Prior:
    """Read `cause,effect[,probability][,constraint]`, or Tetrad's knowledge. An edge's default probability is 1."""
    if not is_workbook(content := read_content(path)) and is_knowledge(text := decode(content, path)):
        try:
            return Prior(tuple(parse_knowledge(text)), origin)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return prior_in_cells(read_cells(path), origin)


def prior_in_cells(cells: Cells, origin: str = "file") -> Prior:
    rows = edge_rows(cells, ["probability", "constraint", "mark"])
    has_probabilities = any(row["probability"] for _, row in rows)
    if not has_probabilities:
        _check_no_other_weights(cells, {row[end] for _, row in rows for end in ("cause", "effect")})
    beliefs: list[Belief] = []
    for place, row in rows:
        try:
            beliefs += Prior(_read_beliefs(row, has_probabilities)).beliefs
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    try:
        return Prior(tuple(beliefs), origin)
    except InputError as error:
        raise InputError(f"{cells.path}: {error}") from None


def _check_no_other_weights(cells: Cells, nodes: Collection[str]) -> None:
    """Ignoring a column of confidences would make every edge certain."""
    for position, name in enumerate(cells.header):
        texts = [row[position] for _, row in cells.rows[1:] if row[position] not in nodes]
        if name and name != "lags" and texts and all(_number(text) is not None for text in texts):
            raise InputError(f"{cells.path} has numbers in the column {name!r}. Rename it 'probability', or remove it.")


def _number(text: str) -> float | None:
    # No probability has thousands, so a comma is a decimal mark.
    return parse_number(text, "," if "," in text else ".")


def _read_beliefs(row: Mapping[str, str], has_probabilities: bool) -> tuple[Belief, ...]:
    """An edge without a direction, as a method's result may have, gives each direction half of its probability."""
    belief = _belief(row, has_probabilities)
    if row["mark"] in ("", DIRECTED):
        return (belief,)
    if row["mark"] != UNDIRECTED or belief.constraint:
        raise InputError(f"A prior cannot hold the mark {row['mark']!r} here. List each direction, or neither.")
    # The whole probability must be valid, and not only its halves.
    Prior((belief,))
    half = None if belief.probability is None else belief.probability / 2
    return Belief(belief.cause, belief.effect, half), Belief(belief.effect, belief.cause, half)


def _belief(row: Mapping[str, str], has_probabilities: bool) -> Belief:
    text, constraint = row["probability"], row["constraint"].lower() or None
    probability: float | None
    if not text:
        if has_probabilities and not constraint:
            raise InputError("The probability is empty. Give a number from 0 to 1, or `unknown`.")
        probability = 1.0
    elif text.lower() == "unknown" or is_missing(text):
        probability = None
    elif (probability := _number(text)) is None:
        raise InputError(f"A probability must be a number from 0 to 1 or `unknown`, got {text!r}.")
    return Belief(row["cause"], row["effect"], probability, constraint)  # type: ignore[arg-type]


def prior_csv(prior: Prior) -> str:
    """As `read_prior` reads it."""
    rows = (
        (as_text_cell(cause), as_text_cell(effect), "unknown" if probability is None else probability, constraint)
        for cause, effect, probability, constraint in prior.beliefs
    )
    return csv_text([Belief._fields, *rows])


def disagreements_csv(disagreements: Iterable[Sequence[Any]]) -> str:
    rows = ((as_text_cell(cause), as_text_cell(effect), *rest) for cause, effect, *rest in disagreements)
    return csv_text([Disagreement._fields, *rows])


def bundled_names() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.csv"))


def bundled_path(graph_name: str) -> Path:
    """Return the file of that graph's or table's model-labelled prior, or raise `InputError` if it has none."""
    if graph_name not in bundled_names():
        raise InputError(
            "Only some built-in graphs and tables have a bundled prior. "
            "`causal-sweeps list graphs` and `causal-sweeps list datasets` show which."
        )
    return _BUNDLED / f"{graph_name}.csv"


def bundled_prior(graph_name: str) -> Prior:
    return read_prior(bundled_path(graph_name), origin="bundled, model-labelled")
