"""This module holds the Gibbs sampler that alternates between a graph and the expert's error rates."""

from collections.abc import Iterator

import numpy as np

from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.runtime.progress import track
from causal_tasks.search.exact_averaging import ExactSampler
from causal_tasks.search.order_sampling import OrderSampler

_BURN_IN_STEPS_PER_SEARCH = 3


def draw_graphs(
    sampler: ExactSampler | OrderSampler,
    noise_model: ExpertNoiseModel,
    weights: np.ndarray,
    rng: np.random.Generator,
    *,
    searches: int,
    steps: int,
    work: str,
    penalties: np.ndarray | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Draw in turn a graph given the weights of edges, and new weights given the graph.

    Args:
        sampler: The sampler of graphs, which is advanced in place.
        noise_model: The model of the prior, which draws the weights.
        weights: The log weights of edges to start from.
        rng: The generator of all draws.
        searches: The number of searches for likely families. Each is followed by a few steps of burn-in.
        steps: The number of steps to yield after the burn-in.
        work: The words under which progress is shown.
        penalties: The nats to take off each edge's weight throughout, if any.

    Yields:
        Each step's adjacency matrix and edge probabilities, with causes in rows.
    """

    def penalise(weights: np.ndarray) -> np.ndarray:
        return weights if penalties is None else weights - penalties

    for search in range(1, searches + 1):
        sampler.explore(penalise(weights), rng, f"{work}, search {search} of {searches}")
        for _ in range(_BURN_IN_STEPS_PER_SEARCH):
            graph = sampler.step(penalise(weights), rng)[0]
            weights = noise_model.draw_weights(graph, rng)
    for _ in track(f"{work}, sampling", range(steps)):
        graph, edge_probabilities = sampler.step(penalise(weights), rng)
        weights = noise_model.draw_weights(graph, rng)
        yield graph, edge_probabilities
