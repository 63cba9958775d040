"""FLOP on our search over orders. Its authors' package takes no seed, so that its results cannot be repeated."""

import math

import numpy as np

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.score_based.parameters import FlopParameters, tag_score_based
from causal_tasks.methods.score_based.ranked_scores import shared_table
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.search.order_search import LEAST_GAIN, OrderSearch

# A constraint's log weight for each row, which is more than any evidence.
_CERTAINTY = 1e3


def flop(dataset: Dataset, prior: Prior | None, parameters: FlopParameters, context: Context) -> Result:
    """Fast learning of order and parents (Wienöbst, Henckel and Weichwald, 2025): an iterated local search."""
    constraints, rng, size = Constraints(prior, dataset.names), context.stream("flop"), len(dataset.names)
    weights = _CERTAINTY * dataset.rows * (constraints.required * 1.0 - constraints.forbidden)
    order = np.array(constraints.ordered(_first_order(dataset.values)) if constraints else _first_order(dataset.values))
    search = OrderSearch(shared_table(parameters, context), weights, order, constraints.required)
    best, most = search.state, -math.inf
    for restart in range(parameters.restarts + 1):
        search.state = best.copy()
        if restart:
            order = search.order
            for places in rng.integers(size, size=(max(round(math.log(size)), 1), 2)):
                order[places] = order[places[::-1]]
            search.reorder(order, 0, size)
        while search.move(search.order) > LEAST_GAIN:
            pass
        if search.total > most + 10 * LEAST_GAIN:
            best, most = search.state, search.total
    search.state = best
    return Result(constraints.class_of(Graph(dataset.names, constraints.pairs(search.graph))))


def _first_order(values: np.ndarray) -> list[int]:
    """The most correlated pair, and then each time the column that those before explain best."""
    unit = standardised(values) / math.sqrt(len(values) - 1)
    left = unit.T @ unit
    # Both ends have that correlation, and rounding must not choose between them.
    order = [int(np.abs(np.triu(left, 1)).max(axis=1).argmax())]
    factor, variances = np.zeros(left.shape), left.diagonal().copy()
    for at in range(len(left) - 1):
        last = order[-1]
        factor[at] = (left[last] - factor[:at, last] @ factor[:at]) / math.sqrt(max(variances[last], 1e-12))
        variances -= factor[at] ** 2
        variances[last] = np.inf
        order.append(int(variances.argmin()))
    return order


def _compile() -> None:
    dataset = Dataset(("a", "b"), np.eye(4, 2))
    flop(dataset, None, FlopParameters(restarts=0), Context(dataset, 0))


FLOP = Method(flop, FlopParameters, tags=tag_score_based, warm_up=_compile, handles=("constraints", "determined"))
