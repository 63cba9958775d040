"""This module runs FLOP on an `OrderSearch`. Its authors' package takes no seed, so its results cannot be repeated."""

import math

import numpy as np

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.score_based.parameters import FlopParameters, tag_score_based
from causal_tasks.methods.score_based.shared_scores import get_shared_table
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.progress import track
from causal_tasks.search.order_moves import MIN_GAIN
from causal_tasks.search.order_search import OrderSearch

# A constraint has this log weight for each row, which is more than any edge can gain or lose.
_CONSTRAINT_WEIGHT = 1e3
# A restart replaces the best graph only if it gains this many nats, so that the first of equivalent graphs stays.
_MIN_RESTART_GAIN = 10 * MIN_GAIN
# This floor keeps the first order's Cholesky factor finite if columns are dependent.
_MIN_PIVOT = 1e-12


def run_flop(dataset: Dataset, prior: Prior | None, parameters: FlopParameters, context: Context) -> Result:
    """Run fast learning of order and parents (Wienöbst, Henckel and Weichwald, 2025), an iterated local search.

    The search moves nodes to their best places until nothing gains. Each restart swaps a few random pairs of nodes in
    the best order so far, and searches again from there.
    """
    constraints = Constraints(prior, dataset.names)
    rng = context.stream("flop")
    weights = _CONSTRAINT_WEIGHT * dataset.rows * (constraints.required.astype(float) - constraints.forbidden)
    order = _choose_first_order(dataset.values)
    if constraints:
        order = constraints.sort_columns(order)
    search = OrderSearch(get_shared_table(parameters, context), weights, np.array(order), constraints.required)

    best_state = search.state
    best_score = -math.inf
    for restart in track("Searching from each start", range(parameters.restarts + 1)):
        search.state = best_state.copy()
        if restart > 0:
            _swap_random_nodes(search, rng)
        gain = math.inf
        while gain > MIN_GAIN:
            gain = search.reinsert(search.order)
        if search.total_score > best_score + _MIN_RESTART_GAIN:
            best_state = search.state
            best_score = search.total_score
    search.state = best_state
    dag = Graph(dataset.names, constraints.name_edges(search.graph))
    return Result(constraints.find_equivalence_class(dag))


def _swap_random_nodes(search: OrderSearch, rng: np.random.Generator) -> None:
    """Swap about log(columns) random pairs of nodes in the search's order."""
    order = search.order
    size = len(order)
    swaps = max(round(math.log(size)), 1)
    for first, second in rng.integers(size, size=(swaps, 2)):
        order[first], order[second] = order[second], order[first]
    search.reorder(order, start=0, stop=size)


def _choose_first_order(values: np.ndarray) -> list[int]:
    """Start with the most correlated pair, and then take each time the column that those before it explain best."""
    unit_columns = standardise(values) / math.sqrt(len(values) - 1)
    correlations = unit_columns.T @ unit_columns
    # Only the upper triangle is read, so that rounding cannot choose between the two ends of the pair.
    order = [int(np.abs(np.triu(correlations, 1)).max(axis=1).argmax())]
    cholesky = np.zeros(correlations.shape)
    residual_variances = correlations.diagonal().copy()
    for step in range(len(correlations) - 1):
        last = order[-1]
        partial_covariances = correlations[last] - cholesky[:step, last] @ cholesky[:step]
        cholesky[step] = partial_covariances / math.sqrt(max(residual_variances[last], _MIN_PIVOT))
        residual_variances -= cholesky[step] ** 2
        residual_variances[last] = np.inf
        order.append(int(residual_variances.argmin()))
    return order


def _load_compiled_code() -> None:
    dataset = Dataset(("a", "b"), np.eye(4, 2))
    run_flop(dataset, None, FlopParameters(restarts=0), Context(dataset, 0))


FLOP = Method(
    run_flop, FlopParameters, tags=tag_score_based, warm_up=_load_compiled_code, handles=("constraints", "determined")
)
