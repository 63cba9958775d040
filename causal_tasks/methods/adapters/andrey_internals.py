"""This is the only module that may import the parts of andrey-core that lie below its public API.

Those parts can change in any release, so this is the one place to check after an upgrade. Other modules import only
`andrey` itself. Importing this module loads andrey.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import andrey
import numpy as np
from andrey.core import ARROW, TAIL
from andrey.core.knowledge import mpdag, resolve
from andrey.core.orient import to_structure
from andrey.core.score import BICScore
from andrey.lingam import adjacency, pwling
from andrey.search._parallel_ges import run_ges
from andrey.search.ges import _reform_cpdag, required_dag
from andrey.temporal.pcmci import INDEP_TESTS, DesignTest
from andrey.temporal.pcmciplus import run_phases

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.andrey import convert_andrey_graph, fix_andrey_settings, make_andrey_knowledge
from causal_tasks.methods.adapters.third_party import silence_output
from causal_tasks.priors.constraints import Constraints

_TEST_NAME = "causal_sweeps"


class AndreyScore(Protocol):
    """An `AndreyScore` is a local score as andrey's GES takes it. It is a deviance, so lower is better."""

    def score(self, node: int, parents: Sequence[int]) -> float:
        """Return the deviance of a node given its parents."""

    def score_many(self, node: int, parent_sets: Sequence[Sequence[int]]) -> Sequence[float] | np.ndarray:
        """Return the deviance of a node given each of several sets of parents."""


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
def run_pcmci_plus(
    windows: np.ndarray, window_names: Sequence[str], *, size: int, max_lag: int, alpha: float
) -> PcmciPlusLinks:
    """Run Andrey's PCMCI+ on windows of a series, with partial correlations and the majority rule.

    Args:
        windows: An array with a row for each window, and a column for each variable at each lag up to `2 * max_lag`.
        window_names: The names of those columns.
        size: The number of variables.
        max_lag: The longest lag of a link.
        alpha: The p-value above which a link is removed.

    Raises:
        InputError: If some columns of the windows are copies of one another.
    """
    partial_correlations = INDEP_TESTS["student_t"](windows)
    copies = next(iter(partial_correlations.copies()), None)
    if copies is not None:
        names = quote_names(window_names[column] for column in copies)
        raise InputError(f"PCMCI+ cannot tell {names} apart. Leave one out, or use 'pc'.")
    test = DesignTest(partial_correlations, windows)
    outcome = run_phases(test, size, max_lag, alpha, "majority", range(size))
    is_directed = (outcome.marks == TAIL) & (outcome.marks.T == ARROW)
    return PcmciPlusLinks(outcome.adjacency, is_directed, len(outcome.conflicts))
