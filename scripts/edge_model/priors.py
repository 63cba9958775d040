"""This module simulates priors to train on: lists of edges, and graded beliefs such as LLMs give."""

import numpy as np
from scipy.special import expit

from causal_tasks import Graph, InputError, Prior
from causal_tasks.priors.constraints import find_reachable
from causal_tasks.priors.prior import Belief
from causal_tasks.priors.simulated_expert import SimulatedExpert
from scripts.edge_model.draws import Rng, build_adjacency, choose, draw_mask

# A list of edges has its precision and its recall in each pair of ranges with this probability.
_QUALITY_RANGES = {
    ((0.65, 0.95), (0.65, 0.95)): 0.42,
    ((0.97, 1), (0.9, 1)): 0.07,
    ((0.85, 1), (0.15, 0.6)): 0.1,
    ((0.45, 0.8), (0.4, 0.7)): 0.16,
    ((0.3, 0.6), (0.6, 1)): 0.04,
    ((0.15, 0.45), (0.15, 0.45)): 0.21,
}


def draw_prior(rng: Rng, truth: Graph) -> Prior:
    """Draw a prior of any quality about a graph. Sometimes it calls some of the pairs unknown."""
    names = truth.nodes
    edges = build_adjacency(truth, names)
    is_graded = rng.random() < 0.36 or not edges.any()
    probabilities = _draw_graded_beliefs(rng, edges) if is_graded else _draw_edge_list(rng, truth)
    if rng.random() < 0.06:
        is_unknown = np.triu(draw_mask(rng, edges.shape, 0.05, 0.7), 1)
        probabilities[is_unknown | is_unknown.T] = np.nan
    np.fill_diagonal(probabilities, 0)

    beliefs = []
    for cause, effect in np.argwhere(probabilities):
        probability = probabilities[cause, effect]
        beliefs.append(Belief(names[cause], names[effect], None if np.isnan(probability) else probability))
    return Prior(tuple(beliefs))


def _draw_edge_list(rng: Rng, truth: Graph) -> np.ndarray:
    """Return a matrix of the edges that a simulated expert lists, all with one probability."""
    precision_range, recall_range = choose(rng, _QUALITY_RANGES)
    precision = rng.uniform(*precision_range)
    recall = rng.uniform(*recall_range)
    errors = choose(rng, {"llm_like": 0.65, "uniform": 0.35})
    stated = np.zeros((len(truth.nodes), len(truth.nodes)))
    try:
        prior = SimulatedExpert(precision=precision, recall=recall, errors=errors).draw(truth, rng.integers(2**62))
    except InputError:
        # No such expert can be drawn for this graph, so the list is random.
        return (rng.random(stated.shape) < 0.3).astype(float)
    for cause, effect in prior.stated(0.5):
        stated[truth.nodes.index(cause), truth.nodes.index(effect)] = 1

    if rng.random() < 0.025:
        # The list is about the wrong columns.
        order = rng.permutation(len(stated))
        return stated[np.ix_(order, order)]
    if rng.random() < 0.1:
        # Some edges are stated backwards, instead of forwards or as well.
        reversed_edges = stated * draw_mask(rng, stated.shape, 0.05, 0.35)
        stated += reversed_edges.T
        if rng.random() < 0.6:
            stated -= reversed_edges
    confidence = choose(rng, {1.0: 0.92, rng.uniform(0.6, 0.95): 0.08})
    return np.minimum(stated, 1) * confidence


def _draw_graded_beliefs(rng: Rng, edges: np.ndarray) -> np.ndarray:
    """Return a probability for each edge, as a share of a few votes or as a miscalibrated statement."""
    log_odds = _draw_calibrated_log_odds(rng, edges)
    if rng.random() < 0.15:
        votes = rng.integers(1, 6)
        return rng.binomial(votes, expit(1.5 * log_odds + rng.uniform(0, 2))) / votes

    # The expert is too sure or too timid, and too free or too sparing with edges.
    log_odds = log_odds * np.exp(rng.normal(-0.15, 0.3)) + rng.normal(0.15, 0.5)
    bound = rng.uniform(2, 5)
    if rng.random() < 0.7:
        log_odds = bound * np.tanh(log_odds / bound)
    probabilities = expit(log_odds).round(2)

    # The least likely edges go unmentioned.
    cutoff = rng.choice([0.05, 0.05, 0.1, 0])
    if rng.random() < 0.8:
        cutoff += expit(-bound)
    return np.where(probabilities < cutoff, 0, probabilities)


def _draw_calibrated_log_odds(rng: Rng, edges: np.ndarray) -> np.ndarray:
    """Return the log odds of an expert who gets a noisy signal of each edge, and who knows how good that signal is.

    Paths, reversed edges and siblings look partly like edges.
    """
    nodes = len(edges)
    is_off_diagonal = ~np.eye(nodes, dtype=bool)
    has_path = find_reachable(edges) & is_off_diagonal
    are_siblings = edges.T @ edges
    clarity = choose(rng, {rng.uniform(0.5, 1.8): 0.22, rng.uniform(1.8, 4): 0.48, rng.uniform(4, 8): 0.3})
    resemblances = [
        edges.astype(float),
        has_path * rng.uniform(0.1, 0.55),
        edges.T * rng.uniform(0, 0.6),
        are_siblings * rng.uniform(0, 0.3),
    ]
    pair_noise = rng.normal(size=(nodes, nodes))
    edge_noise = rng.normal(size=(nodes, nodes))
    cause_noise = rng.normal(size=(nodes, 1))
    noise = 0.75 * edge_noise + 0.35 * (pair_noise + pair_noise.T) + 0.3 * cause_noise
    signal = clarity * np.maximum.reduce(resemblances) + noise

    # The signal is taken to be normal, with the mean `clarity` on an edge and `baseline` elsewhere.
    is_absent = is_off_diagonal & ~edges
    baseline = signal[is_absent].mean() if is_absent.any() else 0
    variance = max(signal[is_absent].var(), 1) if is_absent.any() else 1
    log_likelihood_ratios = (clarity - baseline) / variance * (signal - (clarity + baseline) / 2)
    return log_likelihood_ratios + np.log((edges.sum() + 1) / (is_absent.sum() + 1))
