"""This module runs LPCMCI through the andrey package. It is given our windows, so it takes gaps and several series."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Self

from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import count_preceding_rows, resolve_max_lag
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import Alpha
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import (
    BIDIRECTED,
    DIRECTED,
    OPEN,
    PAG,
    PARTLY_DIRECTED,
    Graph,
    LaggedEdge,
    Pair,
)
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.methods.adapters.andrey_internals import MarkedLink, run_lpcmci
from causal_tasks.methods.time_series.parameters import SeriesOnlyParameters, build_varying_windows

LINKS_FILE = "lagged_pag.csv"


class LpcmciParameters(SeriesOnlyParameters):
    """LPCMCI takes the settings for series, and these two, whose defaults are its authors'."""

    alpha: Alpha = 0.05
    preliminary_iterations: int = Field(
        default=1, ge=0, le=100, description="the searches that only find parents for later tests to condition on"
    )

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the parameters with the default `max_lag` fixed, so that it does not grow to reach a long lag.

        The number of LPCMCI's tests can grow exponentially with the lags.
        """
        # `check_data` refuses a table that has no default, because it is no series or is too short.
        with suppress(InputError):
            return self.model_copy(update={"max_lag": resolve_max_lag(dataset, self.max_lag)})
        return self

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` unless the data are a numeric series that is long enough for its columns and lags."""
        super().check_data(dataset)
        # Only a few rows of a simulation are drawn for this check, so its length is checked when it runs.
        if isinstance(dataset, LoadedTable):
            max_lag = resolve_max_lag(dataset, self.max_lag)
            windows = int((count_preceding_rows(dataset.design) >= 2 * max_lag).sum())
            _check_enough_windows(windows, len(dataset.names), max_lag)


def lpcmci(dataset: Dataset, prior: None, parameters: LpcmciParameters, context: Context) -> Result:
    """Run LPCMCI, which finds lagged and same-step edges in a time series that may have hidden confounders.

    Like FCI it removes edges by tests and marks the ends of the others. It does both in turn, so that each partial
    correlation can be conditioned on the parents found so far, which keeps its power under autocorrelation.

    It assumes a stationary series with linear effects and no cycles within a step (Gerhardus and Runge, 2020).
    """
    series = parameters.share_series(context)
    size = len(dataset.names)
    # The windows reach twice as far back as the links, as in the authors' code.
    reach = 2 * series.max_lag
    _check_enough_windows(len(series.find_ends(reach)), size, series.max_lag)
    links, conflicts = run_lpcmci(
        build_varying_windows(series, reach, "LPCMCI"),
        size=size,
        max_lag=series.max_lag,
        alpha=parameters.alpha,
        preliminary_iterations=parameters.preliminary_iterations,
    )
    graph, lags = summarise_links(dataset.names, links)
    files = {LINKS_FILE: _format_links_csv(links).encode()}
    return Result(graph, metrics={"conflicts": conflicts}, lags=lags, files=files)


def summarise_links(names: Sequence[str], links: Sequence[MarkedLink]) -> tuple[Graph, list[LaggedEdge]]:
    """Return the summary graph of a PAG over lagged variables, and the lags at which its edges may be effects.

    A pair takes the first of these marks that it has at any lag: `-->`, `o->`, `o-o` and `<->`. It can have `-->` both
    ways, while `o->` both ways becomes `o-o`. A variable's links to its own past are only among the lags.
    """
    marks: dict[Pair, set[str]] = defaultdict(set)
    for source, target, _, mark in links:
        if source != target:
            marks[source, target].add(mark)
    edges = []
    for a, b in {(min(pair), max(pair)) for pair in marks}:
        edges += _summarise_pair(a, b, marks[a, b], marks[b, a])

    directions = {(name, name) for name in names}
    directions |= {(source, target) for source, target, mark in edges if mark != BIDIRECTED}
    directions |= {(target, source) for source, target, mark in edges if mark == OPEN}
    lags = {LaggedEdge(source, target, lag) for source, target, lag, mark in links if mark != BIDIRECTED}
    lags |= {LaggedEdge(target, source, lag) for source, target, lag, mark in links if mark == OPEN}
    return Graph(names, edges, kind=PAG), sorted(edge for edge in lags if edge[:2] in directions)


def _summarise_pair(a: str, b: str, forward: set[str], backward: set[str]) -> list[tuple[str, str, str]]:
    """Return the summary's edges between two variables, given the marks of their links from each end."""
    ways = [(a, b, forward), (b, a, backward)]
    if certain := [(source, target, DIRECTED) for source, target, marks in ways if DIRECTED in marks]:
        return certain
    possible = [(source, target, PARTLY_DIRECTED) for source, target, marks in ways if PARTLY_DIRECTED in marks]
    if len(possible) == 1:
        return possible
    return [(a, b, BIDIRECTED if forward | backward == {BIDIRECTED} else OPEN)]


def _check_enough_windows(windows: int, size: int, max_lag: int) -> None:
    """Raise `InputError` unless a test given all other lagged variables keeps a degree of freedom."""
    needed = size * (max_lag + 1) + 1
    if windows < needed:
        raise InputError(
            f"Only {windows} rows have the {2 * max_lag} before them that LPCMCI needs, and {size} columns need "
            f"{needed} such rows. Lower `max_lag`, or leave columns out."
        )


def _format_links_csv(links: Iterable[MarkedLink]) -> str:
    rows = [(escape_formula(source), escape_formula(target), lag, mark) for source, target, lag, mark in sorted(links)]
    return format_csv_rows([MarkedLink._fields, *rows])


LPCMCI = Method(lpcmci, LpcmciParameters, handles=("time",))
