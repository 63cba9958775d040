"""Priors as a caller gives them."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from causal_tasks.graphs.algorithms.arrow_weights import arrow_weights
from causal_tasks.graphs.conversion import cells_of, is_matrix, is_networkx, read_graph
from causal_tasks.graphs.files import CELL_SUFFIXES, GRAPH_SUFFIXES
from causal_tasks.graphs.formats import dagitty, tetrad
from causal_tasks.graphs.graph import DIRECTED, Graph
from causal_tasks.io.text import find_format_suffix, read_text
from causal_tasks.priors.combination import combined
from causal_tasks.priors.files.prior_files import prior_in_cells, read_prior
from causal_tasks.priors.prior import Belief, Prior

# A Prior, rows of beliefs, a prior file, or any form of a graph.
PriorLike = Any


def prior_over(given: PriorLike | None, names: Sequence[str], excluded: Collection[str] = ()) -> Prior | None:
    """A `Prior`, a file, rows or a mapping, or a list of several of those, as one prior over these columns."""
    return combined(sources_over(given, names, excluded))


def sources_over(given: PriorLike | None, names: Sequence[str], excluded: Collection[str] = ()) -> dict[str, Prior]:
    """The same before they are combined, by what to call each in an error."""
    if given is None:
        return {}
    several: Any = given
    if not (isinstance(several, list | tuple) and several and all(map(_is_whole_prior, several))):
        several = [given]
    sources = {}
    for number, each in enumerate(several, 1):
        unnamed = "the prior" if len(several) == 1 else f"prior {number}"
        sources[str(each) if isinstance(each, str | os.PathLike) else unnamed] = prior_of(each).for_columns(
            names, excluded
        )
    return sources


def prior_of(given: PriorLike) -> Prior:
    """Any form of a graph is a prior too. An edge without a direction has probability 0.5 either way."""
    source: Any = given
    if isinstance(source, Prior):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        is_graph = find_format_suffix(path) in set(GRAPH_SUFFIXES).difference(CELL_SUFFIXES)
        if find_format_suffix(path) == ".txt":
            is_graph = any(form.HEADING.search(read_text(path)) for form in (tetrad, dagitty))
        return _of_graph(read_graph(path.absolute())) if is_graph else read_prior(path)
    if isinstance(source, pd.DataFrame):
        if is_matrix(source):
            cells = source.stack().items()
            return Prior(tuple(Belief(str(a), str(b), value) for (a, b), value in cells if a != b and value))
        is_marked = "mark" in source and (source["mark"] != DIRECTED).any() and "probability" not in source
        return _of_graph(read_graph(source)) if is_marked else prior_in_cells(cells_of(source))
    if getattr(source, "probabilities", None) is not None:
        return Prior(source.probabilities)
    if (
        is_networkx(source)
        and source.is_directed()
        and all(mark in (None, DIRECTED) for *_, mark in source.edges(data="mark"))
    ):
        return Prior(source.edges)
    if is_networkx(source) or isinstance(getattr(source, "graph", source), Graph):
        return _of_graph(read_graph(source))
    return Prior(source.to_dict() if isinstance(source, pd.Series) else source)


def _of_graph(graph: Graph) -> Prior:
    beliefs = [Belief(*pair, weight) for pair, weight in arrow_weights(graph).items()]
    return Prior(tuple(beliefs)).forbidding(graph.forbidden or ())


def _is_whole_prior(given: Any) -> bool:
    """As against one row of a prior."""
    if isinstance(given, list):
        return bool(given) and all(isinstance(row, list | tuple) for row in given)
    if isinstance(given, str):
        return bool(Path(given).suffix)
    return (
        is_networkx(given)
        or hasattr(given, "graph")
        or isinstance(given, Graph | pd.DataFrame | Prior | os.PathLike | Mapping | pd.Series)
    )
