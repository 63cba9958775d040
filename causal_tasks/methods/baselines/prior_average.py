"""The plainest hybrid, as a baseline: the mean of the prior and of PC's bootstrap frequencies."""

from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.bootstrap import bootstrap
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.edge_probabilities import likeliest_graph, listed_probabilities
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import TestBased, tag_test_based
from causal_tasks.discovery.tags import Tags
from causal_tasks.methods.constraint_based.pc import PcParameters, pc
from causal_tasks.parameters import Share
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class PriorAverageParameters(TestBased):
    resamples: int = Field(default=50, ge=1, le=100_000, description="of the rows, each with a run of PC")
    prior_weight: Share = Field(default=0.5, description="the prior's share of each probability")
    edge_threshold: float = Field(default=0.5, gt=0, le=1, description="the probability from which a pair is joined")

    def is_random(self) -> bool:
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


class _Frequencies:
    """Shared among priors, under one `seed`."""

    def __init__(self, parameters: PriorAverageParameters, constraints: Prior, context: Context) -> None:
        settings = PcParameters(test=parameters.test, alpha=parameters.alpha, max_depth=parameters.max_depth)
        found = bootstrap(
            lambda each: pc(each.dataset, constraints, settings, each),
            context,
            parameters.resamples,
            tag_test_based(settings, context.dataset).resampling,
        )
        self.seed, self.of = context.seed, found.probabilities or {}


def prior_average(dataset: Dataset, prior: Prior, parameters: PriorAverageParameters, context: Context) -> Result:
    """Average each edge's probability in the prior with its frequency over bootstrap runs of PC.

    Where the prior does not know, the frequency stands alone. Required and forbidden edges are hard.
    """
    names = dataset.names
    constraints = Constraints(prior, names)
    label = _label_shared_work(parameters) + constraints.label()
    frequencies = context.shared(label, partial(_Frequencies, parameters, prior.constraints(), context)).of
    beliefs, chances = {belief[:2]: belief.probability for belief in prior.beliefs}, np.zeros((len(names), len(names)))
    unlisted = None if prior.is_only_constraints else 0
    for (i, a), (j, b) in permutations(enumerate(names), 2):
        frequency, belief = frequencies.get((a, b), 0), beliefs.get((a, b), unlisted)
        chances[i, j] = frequency if belief is None else frequency + parameters.prior_weight * (belief - frequency)
    chances[:] = np.where(constraints.required, 1, chances * ~(constraints.forbidden | constraints.required.T)).round(6)
    graph = likeliest_graph(names, chances, constraints, parameters.edge_threshold)
    return Result(graph, listed_probabilities(names, chances, graph))


PRIOR_AVERAGE = Method(
    prior_average,
    PriorAverageParameters,
    prior="required",
    baseline="pc",
    tags=_tag,
    handles=("group", "intervened", "missing", "constraints", "determined"),
)
