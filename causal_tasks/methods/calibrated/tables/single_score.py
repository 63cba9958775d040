"""This module is the path of `robust: false`, which averages over graphs under one score that is taken to be right."""

import networkx as nx
import numpy as np

from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.methods.calibrated.sampling import draw_graphs
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.search.exact_averaging import ExactSampler
from causal_tasks.search.order_sampling import OrderSampler

# Up to this many columns, each step sums exactly over all graphs.
_MAX_EXACT_COLUMNS = 12
_SEARCHES = 6


def sample_edge_probabilities(
    score: MarginalLikelihoodScore, noise_model: ExpertNoiseModel, samples: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each edge's posterior probability, with causes in rows, as a mean over `samples` Gibbs steps."""
    sampler = _build_sampler(score, noise_model.constraints.required, rng)
    # The first search ignores the prior's beliefs, so that a confident prior cannot lead it straight to its own graph.
    weights = noise_model.compute_initial_weights()
    total = np.zeros((score.columns, score.columns))
    draws = draw_graphs(sampler, noise_model, weights, rng, searches=_SEARCHES, steps=samples, work="Graphs")
    for _, edge_probabilities in draws:
        total += edge_probabilities
    return np.clip(total / samples, 0, 1).round(6)


def _build_sampler(
    score: MarginalLikelihoodScore, required: np.ndarray, rng: np.random.Generator
) -> ExactSampler | OrderSampler:
    """Return the exact sampler for few columns, or one that starts from a random order that `required` allows."""
    if score.columns <= _MAX_EXACT_COLUMNS:
        return ExactSampler(score)
    priorities = rng.permutation(score.columns)
    order = nx.lexicographical_topological_sort(nx.DiGraph(required), key=priorities.__getitem__)
    return OrderSampler(score, list(order))
