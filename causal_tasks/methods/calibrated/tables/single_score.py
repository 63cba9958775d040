"""Edge probabilities under one score that is taken to be right."""

import networkx as nx
import numpy as np

from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.search.exact_averaging import ExactSampler
from causal_tasks.search.order_sampling import OrderSampler

_MOST_EXACT = 12
_SEARCHES, _STEPS_AFTER_A_SEARCH = 6, 3


def edge_probabilities(
    scores: MarginalLikelihoodScore, witness: Witness, samples: int, rng: np.random.Generator
) -> np.ndarray:
    """Gibbs sampling: a graph given the witness's rates, then its rates given the graph. Causes are in rows."""
    graphs: ExactSampler | OrderSampler
    if scores.columns <= _MOST_EXACT:
        graphs = ExactSampler(scores)
    else:
        ranks = rng.permutation(scores.columns)
        order = nx.lexicographical_topological_sort(nx.DiGraph(witness.constraints.required), key=ranks.__getitem__)
        graphs = OrderSampler(scores, list(order))
    # The data speak first, so that a confident witness cannot talk the search into its own graph.
    weights, total = witness.sceptical_weights(), np.zeros((scores.columns, scores.columns))
    for _ in range(_SEARCHES):
        graphs.explore(weights, rng)
        for _ in range(_STEPS_AFTER_A_SEARCH):
            weights = witness.draw_weights(graphs.step(weights, rng)[0], rng)
    for _ in range(samples):
        graph, chances = graphs.step(weights, rng)
        weights = witness.draw_weights(graph, rng)
        total += chances
    return np.clip(total / samples, 0, 1).round(6)
