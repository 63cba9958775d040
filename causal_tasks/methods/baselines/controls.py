"""Controls: what a score is worth with no skill, with a known leak, or with the best that independence can tell."""

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ANY_DESIGN, AnyData, Blind
from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.equivalence import cpdag
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.random_dag import random_arrows
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class RandomParameters(AnyData):
    edges: int | None = Field(default=None, ge=0, description="default: as many as there are columns")


def empty(dataset: Dataset, prior: Prior | None, parameters: Blind, context: Context) -> Result:
    """No edges but the required ones."""
    return Result(Graph(dataset.names, prior.constrained("required") if prior else ()))


def random(dataset: Dataset, prior: Prior | None, parameters: RandomParameters, context: Context) -> Result:
    """A random DAG."""
    count = len(dataset.names) if parameters.edges is None else parameters.edges
    rng, constraints = context.stream("random control"), Constraints(prior, dataset.names)
    if not constraints:
        return Result(Graph(dataset.names, random_arrows(dataset.names, count, rng)))
    edges = constraints.required.copy()
    place = np.argsort(constraints.ordered(rng.permutation(len(edges)).tolist()))
    candidates = np.flatnonzero(np.less.outer(place, place) & constraints.allowed & ~edges)
    edges.flat[rng.permutation(candidates)[: max(count - edges.sum(), 0)]] = True
    return Result(Graph(dataset.names, constraints.pairs(edges)))


def true_cpdag(dataset: Dataset, prior: Prior | None, parameters: Blind, context: Context) -> Result:
    """The truth's equivalence class. An oracle: a ceiling for PC and GES, not a competitor."""
    if context.truth is None:
        raise ValueError("An oracle needs the true graph.")
    if not (constraints := Constraints(prior, dataset.names)):
        return Result(cpdag(context.truth))
    for cause, effect in constraints.broken_by(context.truth):
        raise InputError(
            f"The true graph breaks the constraint on {cause!r} --> {effect!r}, so it has no class under it."
        )
    return Result(constraints.class_of(context.truth))


EMPTY = Method(empty, Blind, role="control", handles=(*ANY_DESIGN, "constraints", "cycles", "determined"))
RANDOM = Method(random, RandomParameters, role="control", handles=(*ANY_DESIGN, "constraints", "determined"))
TRUE_CPDAG = Method(true_cpdag, Blind, oracle=True, handles=(*ANY_DESIGN, "constraints", "determined"))
