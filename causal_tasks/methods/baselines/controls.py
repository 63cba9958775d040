"""This module holds the controls, which show the scores of no skill and of the best that independence can tell."""

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ANY_DESIGN, AnyDataParameters, DataFreeParameters
from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.random_dag import draw_random_arrows
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class RandomParameters(AnyDataParameters):
    """The random control takes the number of edges to draw."""

    edges: int | None = Field(default=None, ge=0, description="default: as many as there are columns")


def empty(dataset: Dataset, prior: Prior | None, parameters: DataFreeParameters, context: Context) -> Result:
    """Return the graph that has no edges but the required ones, as a control."""
    return Result(Graph(dataset.names, prior.constrained("required") if prior else ()))


def random(dataset: Dataset, prior: Prior | None, parameters: RandomParameters, context: Context) -> Result:
    """Draw a random DAG without looking at the data, as a control.

    Under constraints, the required edges count towards `edges`. The others are drawn among the allowed edges that run
    along a random order.
    """
    edge_count = len(dataset.names) if parameters.edges is None else parameters.edges
    rng = context.stream("random control")
    constraints = Constraints(prior, dataset.names)
    if not constraints:
        return Result(Graph(dataset.names, draw_random_arrows(dataset.names, edge_count, rng)))
    edges = constraints.required.copy()
    order = constraints.sort_columns(rng.permutation(len(edges)).tolist())
    ranks = np.argsort(order)
    candidates = np.flatnonzero(np.less.outer(ranks, ranks) & constraints.allowed & ~edges)
    extra_count = max(edge_count - edges.sum(), 0)
    edges.flat[rng.permutation(candidates)[:extra_count]] = True
    return Result(Graph(dataset.names, constraints.name_edges(edges)))


def true_cpdag(dataset: Dataset, prior: Prior | None, parameters: DataFreeParameters, context: Context) -> Result:
    """Return the true graph's equivalence class. This oracle is a ceiling for PC and GES, and not a competitor.

    It needs a whole true DAG that obeys the constraints. The directions that those decide are added to the class.
    """
    if context.truth is None:
        raise ValueError("An oracle needs the true graph.")
    constraints = Constraints(prior, dataset.names)
    if not constraints:
        return Result(compute_cpdag(context.truth))
    if violations := constraints.find_violations(context.truth):
        cause, effect = violations[0]
        raise InputError(
            f"The true graph breaks the constraint on {cause!r} --> {effect!r}, so no equivalence class fits both. "
            "Remove that constraint, or leave this method out."
        )
    return Result(constraints.find_equivalence_class(context.truth))


EMPTY = Method(empty, DataFreeParameters, role="control", handles=(*ANY_DESIGN, "constraints", "cycles", "determined"))
RANDOM = Method(random, RandomParameters, role="control", handles=(*ANY_DESIGN, "constraints", "determined"))
TRUE_CPDAG = Method(true_cpdag, DataFreeParameters, oracle=True, handles=(*ANY_DESIGN, "constraints", "determined"))
