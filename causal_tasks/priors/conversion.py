"""This module converts the many forms in which a caller may give a prior into a `Prior`."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from causal_tasks.graphs.algorithms.arrow_weights import compute_arrow_weights
from causal_tasks.graphs.conversion import convert_frame_to_cells, is_matrix, is_networkx, read_graph
from causal_tasks.graphs.files import CELL_SUFFIXES, GRAPH_SUFFIXES
from causal_tasks.graphs.formats import dagitty, tetrad
from causal_tasks.graphs.graph import DIRECTED, Graph
from causal_tasks.io.text import find_format_suffix, read_text
from causal_tasks.priors.combination import combine_priors
from causal_tasks.priors.files.prior_files import parse_prior_cells, read_prior
from causal_tasks.priors.prior import Belief, Prior

# This stands for a `Prior`, rows of beliefs, a mapping of pairs to probabilities, a prior file, or any form of a graph.
PriorLike = Any


def resolve_prior(prior: PriorLike | None, names: Sequence[str], excluded: Collection[str] = ()) -> Prior | None:
    """Return a prior in any form, or a list of several, as one `Prior` over the columns `names`.

    Beliefs about the `excluded` columns are dropped. The result is None if `prior` is None.
    """
    return combine_priors(resolve_prior_sources(prior, names, excluded))


def resolve_prior_sources(
    prior: PriorLike | None, names: Sequence[str], excluded: Collection[str] = ()
) -> dict[str, Prior]:
    """Convert a prior in any form, or each of a list of several, to a `Prior` over the columns `names`.

    Beliefs about the `excluded` columns are dropped.

    Returns:
        The priors, not yet combined, each under the name that an error should call it by.
    """
    if prior is None:
        return {}
    sources = prior if _is_list_of_priors(prior) else [prior]
    priors = {}
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            label = str(source)
        elif len(sources) == 1:
            label = "the prior"
        else:
            label = f"prior {number}"
        written = convert_to_prior(source)
        resolved = written.for_columns(names, excluded)
        # Constraints on excluded columns alone leave an empty prior, which would deny every edge of the others.
        if resolved.beliefs or not written.is_only_constraints:
            priors[label] = resolved
    return priors


def convert_to_prior(source: PriorLike) -> Prior:
    """Convert one prior in any form to a `Prior`.

    Any form of a graph is a prior too. An edge without a direction gets probability 0.5 either way.
    """
    if isinstance(source, Prior):
        return source
    if isinstance(source, str | os.PathLike):
        return _convert_file(Path(source))
    if isinstance(source, pd.DataFrame):
        return _convert_frame(source)
    # A method's result may have edge probabilities, and always has a graph.
    if getattr(source, "probabilities", None) is not None:
        return Prior(source.probabilities)
    if is_networkx(source) and _has_only_directed_edges(source):
        return Prior(source.edges)
    if is_networkx(source) or isinstance(getattr(source, "graph", source), Graph):
        return _convert_graph(read_graph(source))
    if isinstance(source, pd.Series):
        source = source.to_dict()
    return Prior(source)


def _convert_file(path: Path) -> Prior:
    suffix = find_format_suffix(path)
    if suffix == ".txt":
        text = read_text(path)
        is_graph = bool(tetrad.HEADING.search(text) or dagitty.HEADING.search(text))
    else:
        is_graph = suffix in GRAPH_SUFFIXES and suffix not in CELL_SUFFIXES
    if is_graph:
        return _convert_graph(read_graph(path.absolute()))
    return read_prior(path)


def _convert_frame(frame: Any) -> Prior:
    """Convert a data frame that holds a matrix with causes in rows, the edges of a graph, or rows of beliefs."""
    if is_matrix(frame):
        beliefs = [
            Belief(str(cause), str(effect), probability)
            for (cause, effect), probability in frame.stack().items()
            if cause != effect and probability
        ]
        return Prior(tuple(beliefs))
    has_other_marks = "mark" in frame and (frame["mark"] != DIRECTED).any()
    if has_other_marks and "probability" not in frame:
        return _convert_graph(read_graph(frame))
    return parse_prior_cells(convert_frame_to_cells(frame))


def _convert_graph(graph: Graph) -> Prior:
    beliefs = [Belief(cause, effect, weight) for (cause, effect), weight in compute_arrow_weights(graph).items()]
    return Prior(tuple(beliefs)).forbidding(graph.forbidden or ())


def _has_only_directed_edges(networkx_graph: Any) -> bool:
    if not networkx_graph.is_directed():
        return False
    return all(mark in (None, DIRECTED) for *_, mark in networkx_graph.edges(data="mark"))


def _is_list_of_priors(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(_is_whole_prior, value))


def _is_whole_prior(value: Any) -> bool:
    """Return whether an item of a list is a prior by itself, and not one row of a prior."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(row, list | tuple) for row in value)
    if isinstance(value, str):
        return bool(Path(value).suffix)
    return (
        is_networkx(value)
        or hasattr(value, "graph")
        or isinstance(value, Graph | pd.DataFrame | Prior | os.PathLike | Mapping | pd.Series)
    )
