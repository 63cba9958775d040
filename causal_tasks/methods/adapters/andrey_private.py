"""This module makes the calls that reach below the public API of the andrey package.

Any release of that package may break them, so check them whenever its version changes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from andrey.core import ARROW, TAIL
from andrey.lingam import adjacency, pwling
from andrey.temporal.pcmci import INDEP_TESTS, DesignTest
from andrey.temporal.pcmciplus import run_phases

from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.andrey import fix_andrey_settings, graph_of, knowledge_of
from causal_tasks.methods.adapters.third_party import quietly
from causal_tasks.priors.constraints import Constraints

_TEST_NAME = "causal_sweeps"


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
    from andrey.core.knowledge import resolve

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
                constraints=resolve(knowledge_of(constraints), len(constraints.names), None, method="fci"),
                workers=1,
            )
    finally:
        # The registry would keep the test's data alive, so its class takes its place.
        register_indep_test(_TEST_NAME, type(test))
    return graph_of(constraints.names, structure)


def fit_direct_lingam(values: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Return the weights that DirectLiNGAM finds under the constraints, with causes in rows and effects in columns."""
    precedence = constraints.find_precedence() if constraints else None
    with quietly(), fix_andrey_settings():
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
        names = quoted(window_names[column] for column in copies)
        raise InputError(f"PCMCI+ cannot tell {names} apart. Leave one out, or use 'pc'.")
    test = DesignTest(partial_correlations, windows)
    outcome = run_phases(test, size, max_lag, alpha, "majority", range(size))
    is_directed = (outcome.marks == TAIL) & (outcome.marks.T == ARROW)
    return PcmciPlusLinks(outcome.adjacency, is_directed, len(outcome.conflicts))
