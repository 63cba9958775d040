"""This module averages over graphs under one score: first from the data alone, and then with each prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.methods.calibrated.sampling import draw_graphs
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.search.order_sampling import OrderSampler

# The data alone get this many searches. A small graph gets more, because there they cost little and each changes more.
_SEARCHES = 2
_SMALL_GRAPH_SEARCHES = 3
_MAX_SMALL_GRAPH = 20


class PosteriorSample(NamedTuple):
    """A `PosteriorSample` holds each edge's probability and the adjacency matrices drawn, with causes in rows."""

    edge_probabilities: np.ndarray
    graphs: list[np.ndarray]


class ScorePosterior:
    """A `ScorePosterior` samples graphs from the data alone, and can go on from there under any prior.

    Args:
        score: The score of the families.
        view: The name of the view of the data that the score takes, for showing progress.
        names: The names of the columns.
        steps: The number of steps of the sampler in each average.
        rng: The generator for the search and the sampler.
        start: Another score's posterior, whose graph the search starts from. By default it starts at random.

    Attributes:
        score: The score of the families.
        without_prior: Each edge's probability from the data alone, with causes in rows.
    """

    def __init__(
        self,
        score: MarginalLikelihoodScore,
        view: str,
        names: Sequence[str],
        steps: int,
        rng: np.random.Generator,
        start: "ScorePosterior | None" = None,
    ) -> None:
        self.score = score
        self._view = view
        self._steps = steps
        if start is None:
            self._sampler = OrderSampler(score, rng.permutation(score.columns).tolist())
        else:
            self._sampler = start._sampler.fork(scores=score)

        no_prior = ExpertNoiseModel(None, names, constraint_weight=0)
        searches = _SMALL_GRAPH_SEARCHES if score.columns <= _MAX_SMALL_GRAPH else _SEARCHES
        weights = no_prior.compute_initial_weights()
        sample = self._average(self._sampler, no_prior, weights, rng, searches, f"Graphs of the {view}")
        self.without_prior = sample.edge_probabilities
        self._last_graph = sample.graphs[-1]

    def sample_with_prior(self, noise_model: ExpertNoiseModel, rng: np.random.Generator) -> PosteriorSample:
        """Sample again under a prior, whose reliability is first judged against a graph from the data alone."""
        sampler = self._sampler.fork(noise_model.constraints.required)
        weights = noise_model.draw_weights(self._last_graph, rng)
        return self._average(
            sampler, noise_model, weights, rng, searches=1, work=f"Graphs of the {self._view} and prior"
        )

    def _average(
        self,
        sampler: OrderSampler,
        noise_model: ExpertNoiseModel,
        weights: np.ndarray,
        rng: np.random.Generator,
        searches: int,
        work: str,
    ) -> PosteriorSample:
        total = np.zeros_like(weights)
        graphs = []
        draws = draw_graphs(sampler, noise_model, weights, rng, searches=searches, steps=self._steps, work=work)
        for graph, edge_probabilities in draws:
            total += edge_probabilities
            graphs.append(graph)
        return PosteriorSample(np.clip(total / self._steps, 0, 1), graphs)
