"""This is the only module that may import the parts of andrey-core that lie below its public API.

Those parts can change in any release, so this is the one place to check after an upgrade. Other modules import only
`andrey` itself. Importing this module loads andrey.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol
from unittest.mock import patch

import andrey
import numpy as np
from andrey.core import ARROW, TAIL
from andrey.core.knowledge import mpdag, resolve
from andrey.core.orient import to_structure
from andrey.core.score import BICScore
from andrey.core.score_delta import FullScoreDelta
from andrey.lingam import adjacency, pwling
from andrey.search import grasp, hc
from andrey.search._parallel_ges import run_ges
from andrey.search.ges import _reform_cpdag, required_dag
from andrey.temporal import lpcmci
from andrey.temporal.pcmci import INDEP_TESTS, DesignTest
from andrey.temporal.pcmciplus import run_phases

from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, Graph
from causal_tasks.independence.kernels.hsic import compute_hsic, make_column_kernel
from causal_tasks.methods.adapters.andrey import convert_andrey_graph, fix_andrey_settings, make_andrey_knowledge
from causal_tasks.methods.adapters.third_party import silence_output
from causal_tasks.priors.constraints import Constraints
from causal_tasks.scores.local_score import LocalScore

_TEST_NAME = "causal_sweeps"
# The mark of an edge that ends in an arrowhead follows from its other end.
_MARKS_BY_START = {TAIL: DIRECTED, ARROW: BIDIRECTED}


class AndreyScore(Protocol):
    """An `AndreyScore` is a local score as andrey's searches take it. It is a deviance, so lower is better."""

    def score(self, node: int, parents: Sequence[int]) -> float:
        """Return the deviance of a node given its parents."""

    def score_many(self, node: int, parent_sets: Sequence[Sequence[int]]) -> Sequence[float] | np.ndarray:
        """Return the deviance of a node given each of several sets of parents."""


class Deviance:
    """A `Deviance` presents a `LocalScore` as an `AndreyScore`, for which lower is better.

    Args:
        local_score: The score to present.
        rows: The number of rows behind it. Hill climbing divides gains by this before it rounds them to find ties.
    """

    def __init__(self, local_score: LocalScore, rows: int = 1) -> None:
        self._local_score = local_score
        self.n = rows

    def score(self, node: int, parents: Sequence[int]) -> float:
        """Return the deviance of a node given its parents."""
        return -2 * self._local_score(node, parents)

    def score_many(self, node: int, parent_sets: Sequence[Sequence[int]]) -> list[float]:
        """Return the deviance of a node given each of several sets of parents."""
        return [self.score(node, parents) for parents in parent_sets]


def make_andrey_bic(values: np.ndarray, penalty: float) -> AndreyScore:
    """Return andrey's own linear Gaussian BIC of some rows, at a multiple of BIC's penalty.

    Raises:
        ValueError: The columns are linearly dependent.
    """
    return BICScore(values, lambda_value=penalty)


def run_andrey_ges(score: AndreyScore, size: int, knowledge: "andrey.Knowledge | None") -> "andrey.GraphStructure":
    """Run andrey's GES on any score, in this process, and return the equivalence class that it finds.

    Args:
        score: The score to minimise.
        size: The number of columns.
        knowledge: The required and forbidden edges, if there are any. The search starts from the required ones.
    """
    resolved = None if knowledge is None else resolve(knowledge, size, None, method="ges")
    start = _reform_cpdag(required_dag(resolved)) if resolved else np.zeros((size, size), np.int8)
    adjacency = run_ges(start, score, size, None, workers=1, ranks=list(range(size)), constraints=resolved)
    if resolved:
        adjacency = mpdag(adjacency, resolved)
    return to_structure(adjacency, kind="cpdag")


def run_hill_climbing(score: LocalScore, rows: int, constraints: Constraints) -> np.ndarray:
    """Return the DAG that Andrey's hill climbing reaches, as a boolean matrix with causes in rows.

    Args:
        score: The score to maximise, which must be the same for equivalent DAGs.
        rows: The number of rows behind the score.
        constraints: The required and forbidden edges. The search starts from the required ones.
    """
    size = score.columns
    # Andrey has effects in rows.
    scanner = hc.MoveScanner(
        FullScoreDelta(Deviance(score, rows)),
        size,
        ranks=np.arange(size),
        forbidden=constraints.forbidden.T,
        required=constraints.required.T,
    )
    child_masks, parents = hc.start_dag(size, constraints)
    while (best := scanner.best(child_masks, parents)) is not None:
        *_, move = best
        hc._apply_move(child_masks, parents, move)
    return _build_edge_matrix(parents)


def run_grasp(score: LocalScore, constraints: Constraints, *, depth: int, seed: int) -> np.ndarray:
    """Return the DAG that Andrey's GRaSP reaches, as a boolean matrix with causes in rows.

    Args:
        score: The score to maximise.
        constraints: The required and forbidden edges. Every order that the search visits agrees with them.
        depth: The most tucks in one chain.
        seed: The seed of the first order, and of the sequence in which tucks are tried.
    """
    size = score.columns
    deviance = Deviance(score)
    is_free = constraints.allowed & ~constraints.required
    trees = [
        grasp._GST(
            node,
            deviance,
            FullScoreDelta(deviance),
            size,
            candidates=np.flatnonzero(is_free[:, node]).tolist(),
            required=np.flatnonzero(constraints.required[:, node]).tolist(),
        )
        for node in range(size)
    ]
    precedence = constraints.find_precedence() if constraints else None
    rng = random.Random(seed)
    order = grasp._Order(size, rng, trees, precedence)
    # This gives every node its parents in the first order.
    grasp._update(size - 1, 0, order, trees)
    has_improved = True
    while has_improved:
        has_improved = grasp._dfs(depth - 1, set(), [], order, trees, rng, before=precedence)
    return _build_edge_matrix(order.parents)


def _build_edge_matrix(parents: Mapping[int, list[int]]) -> np.ndarray:
    edges = np.zeros((len(parents), len(parents)), bool)
    for node, node_parents in parents.items():
        edges[node_parents, node] = True
    return edges


class PcmciPlusLinks(NamedTuple):
    """`PcmciPlusLinks` holds what PCMCI+ found.

    Args:
        is_linked: A boolean array of the links, indexed by the lag, the cause and the effect.
        is_directed: A boolean matrix of the links within one step that have a direction, with causes in rows.
        conflicts: The number of conflicts between directions.
    """

    is_linked: np.ndarray
    is_directed: np.ndarray
    conflicts: int


def run_fci(
    values: np.ndarray, test: Callable[..., float], constraints: Constraints, *, alpha: float, max_depth: int | None
) -> Graph:
    """Run Andrey's FCI with a test of our own.

    Args:
        values: The data, rows by columns.
        test: A function from two columns and a conditioning set to a p-value.
        constraints: The required and forbidden edges, which also name the columns.
        alpha: The p-value above which an edge is removed.
        max_depth: The largest conditioning set to test, or None for no limit.

    Raises:
        ValueError: If no PAG fits both the tests and the constraints.
    """
    from andrey.constraint.fci import fci
    from andrey.core.ci import register_indep_test

    register_indep_test(_TEST_NAME, lambda _: test)
    try:
        with fix_andrey_settings():
            structure = fci(
                values,
                alpha=alpha,
                indep_test=_TEST_NAME,
                # The other choice asks by column numbers of its own.
                possible_dsep="fast",
                max_depth=max_depth,
                constraints=resolve(make_andrey_knowledge(constraints), len(constraints.names), None, method="fci"),
                workers=1,
            )
    finally:
        # The registry would keep the test's data alive, so its class takes its place.
        register_indep_test(_TEST_NAME, type(test))
    return convert_andrey_graph(constraints.names, structure)


def fit_direct_lingam(values: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Return the weights that DirectLiNGAM finds under the constraints, with causes in rows and effects in columns."""
    precedence = constraints.find_precedence() if constraints else None
    with silence_output(), fix_andrey_settings():
        order = pwling.find_causal_order(values, precedence=precedence)
        weights = adjacency.estimate(values, order, forbidden=constraints.forbidden, required=constraints.required)
    # Andrey has effects in rows.
    return np.asarray(weights.T)


@fix_andrey_settings()
def run_pcmci_plus(windows: Dataset, *, size: int, max_lag: int, alpha: float) -> PcmciPlusLinks:
    """Run Andrey's PCMCI+ on windows of a series, with partial correlations and the majority rule.

    Args:
        windows: A table with a row for each window, and a column for each variable at each lag up to `2 * max_lag`.
        size: The number of variables.
        max_lag: The longest lag of a link.
        alpha: The p-value above which a link is removed.

    Raises:
        InputError: If some columns of the windows are copies of one another.
    """
    outcome = run_phases(_make_window_test(windows, "PCMCI+"), size, max_lag, alpha, "majority", range(size))
    is_directed = (outcome.marks == TAIL) & (outcome.marks.T == ARROW)
    return PcmciPlusLinks(outcome.adjacency, is_directed, len(outcome.conflicts))


class MarkedLink(NamedTuple):
    """A `MarkedLink` is an edge of a PAG over lagged variables. Its source is `lag` steps before its target."""

    source: str
    target: str
    lag: int
    mark: str


@fix_andrey_settings()
def run_lpcmci(
    windows: Dataset, *, size: int, max_lag: int, alpha: float, preliminary_iterations: int
) -> tuple[list[MarkedLink], int]:
    """Run Andrey's LPCMCI on windows of a series, with partial correlations.

    `run_pcmci_plus` explains the arguments and the error.

    Returns:
        The links, and the number of them on which the rules conflict. An end with a conflict becomes a circle, unless
        the order in time makes it an arrowhead.
    """
    outcome = lpcmci.run(
        _make_window_test(windows, "LPCMCI"), size, max_lag, alpha, preliminary_iterations, range(size)
    )
    links = []
    conflicts = 0
    for lag, source, target in np.argwhere(outcome.adjacency).tolist():
        start = outcome.start_marks[lag, source, target]
        end = outcome.end_marks[lag, source, target]
        # A link within one step is listed from both ends, and the listing that points forwards is kept.
        if lag == 0 and (start == ARROW, source) > (end == ARROW, target):
            continue
        conflicts += lpcmci.CONFLICT in (start, end)
        has_arrowhead = lag > 0 or end == ARROW
        mark = _MARKS_BY_START.get(start, PARTLY_DIRECTED) if has_arrowhead else OPEN
        links.append(MarkedLink(windows.names[source], windows.names[target], lag, mark))
    return links, conflicts


def _make_window_test(windows: Dataset, needed_by: str) -> DesignTest:
    """Return Andrey's test of partial correlations, or raise `InputError` if a column is a copy of another."""
    values = np.ascontiguousarray(windows.values)
    partial_correlations = INDEP_TESTS["student_t"](values)
    copies = next(iter(partial_correlations.copies()), None)
    if copies is not None:
        names = quote_names(windows.names[column] for column in copies)
        raise InputError(f"{needed_by} cannot tell {names} apart. Leave one out, or use 'pc'.")
    return DesignTest(partial_correlations, values)


@fix_andrey_settings()
def run_rcd(
    values: np.ndarray,
    *,
    max_explanatory: int,
    correlation_alpha: float,
    independence_alpha: float,
    normality_alpha: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Run Andrey's RCD, and return boolean matrices of its edges, with causes in rows, and of its confounded pairs."""
    # This import loads scikit-learn.
    from andrey.irregular import rcd

    # Andrey's own test keeps a matrix of rows by rows for every column, which is 800 MB each at 10,000 rows. It takes
    # no other test as an argument.
    with silence_output(), patch.multiple(rcd, gamma_gram=make_column_kernel, hsic_gamma_from_grams=compute_hsic):
        fit = rcd.fit_rcd(
            values,
            max_explanatory_num=max_explanatory,
            cor_alpha=correlation_alpha,
            ind_alpha=independence_alpha,
            shapiro_alpha=normality_alpha,
        )
    # Andrey has effects in rows, and NaN for a confounded pair.
    weights = fit.adjacency_matrix_.T
    return np.nan_to_num(weights) != 0, np.isnan(weights)
