"""This module holds the plainest hybrid, as a baseline: the mean of a prior and of PC's bootstrap frequencies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.bootstrap import bootstrap
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.edge_probabilities import build_likeliest_graph, list_edge_probabilities
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import IndependenceTestParameters, tag_test_based
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.graph import Pair
from causal_tasks.methods.constraint_based.pc import PcParameters, pc
from causal_tasks.parameters import Share
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

_DECIMALS = 6


class PriorAverageParameters(IndependenceTestParameters):
    """The average takes the settings of PC's tests, and these for the bootstrap and the mixture."""

    resamples: int = Field(default=50, ge=1, le=100_000, description="of the rows, each with a run of PC")
    prior_weight: Share = Field(default=0.5, description="the prior's share of each probability")
    edge_threshold: float = Field(default=0.5, gt=0, le=1, description="the probability from which a pair is joined")

    def is_random(self) -> bool:
        """Return True, because the seed draws the resamples."""
        return True


def _label_shared_work(parameters: PriorAverageParameters) -> str:
    return f"bootstrap of pc {parameters.test} {parameters.alpha} {parameters.max_depth} {parameters.resamples}"


def _tag(parameters: PriorAverageParameters, dataset: Dataset) -> Tags:
    # From this probability, the prior's share of the average reaches the threshold by itself.
    keeps_prior_from = parameters.edge_threshold / parameters.prior_weight if parameters.prior_weight else None
    return replace(
        tag_test_based(parameters, dataset),
        shared_work=_label_shared_work(parameters),
        is_parallel=True,
        keeps_prior_from=keeps_prior_from,
    )


@dataclass(frozen=True)
class _BootstrapFrequencies:
    """These are PC's edge frequencies. Runs with different priors share them, provided that they have this `seed`."""

    seed: int
    by_edge: Mapping[Pair, float]


def _bootstrap_pc(parameters: PriorAverageParameters, hard_prior: Prior, context: Context) -> _BootstrapFrequencies:
    """Run PC on resamples of the rows, under a prior that has nothing but constraints."""
    settings = PcParameters(test=parameters.test, alpha=parameters.alpha, max_depth=parameters.max_depth)

    def run_pc(resample_context: Context) -> Result:
        return pc(resample_context.dataset, hard_prior, settings, resample_context)

    resampling = tag_test_based(settings, context.dataset).resampling
    result = bootstrap(run_pc, context, parameters.resamples, resampling)
    return _BootstrapFrequencies(context.seed, result.probabilities or {})


def prior_average(dataset: Dataset, prior: Prior, parameters: PriorAverageParameters, context: Context) -> Result:
    """Average each edge's probability in the prior with its frequency over bootstrap runs of PC.

    Where the prior does not know, the frequency stands alone. The DAG joins each pair whose two directions together
    reach `edge_threshold`. Required and forbidden edges are hard, in PC too.

    It makes the assumptions of PC, and gives the prior a fixed weight however well that agrees with the data.
    """
    names = dataset.names
    constraints = Constraints(prior, names)
    work_name = _label_shared_work(parameters) + constraints.compute_label()
    frequencies = context.shared(work_name, partial(_bootstrap_pc, parameters, prior.constraints(), context))

    beliefs = {(belief.cause, belief.effect): belief.probability for belief in prior.beliefs}
    # A prior that has nothing but constraints says nothing of the other pairs.
    unlisted_belief = None if prior.is_only_constraints else 0
    probabilities = np.zeros((len(names), len(names)))
    for cause, effect in permutations(range(len(names)), 2):
        edge = (names[cause], names[effect])
        frequency = frequencies.by_edge.get(edge, 0)
        belief = beliefs.get(edge, unlisted_belief)
        if belief is None:
            probabilities[cause, effect] = frequency
        else:
            probabilities[cause, effect] = frequency + parameters.prior_weight * (belief - frequency)
    probabilities[constraints.forbidden | constraints.required.T] = 0
    probabilities[constraints.required] = 1
    probabilities.round(_DECIMALS, out=probabilities)

    graph = build_likeliest_graph(names, probabilities, constraints, parameters.edge_threshold)
    return Result(graph, list_edge_probabilities(names, probabilities, graph))


PRIOR_AVERAGE = Method(
    prior_average,
    PriorAverageParameters,
    prior="required",
    baseline="pc",
    tags=_tag,
    handles=("group", "intervened", "missing", "constraints", "determined"),
)
