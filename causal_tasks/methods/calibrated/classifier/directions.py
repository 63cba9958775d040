"""This module finds the arrows that neither the prior nor the data favour, so that they are drawn as `---`."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.scores.column_sets import make_mask
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore

# A prior favours a direction if it gives it this much more probability than the other.
_MIN_PREFERENCE = 0.05
# The data favour a direction only if it has this share of its pair's probability.
_MIN_DIRECTION_SHARE = 0.6
# Curves, the noise's shape or experiments tell a direction if it fits better by this many nats.
_MIN_ASYMMETRY = 3.0


def mark_prior_preferences(noise_model: ExpertNoiseModel) -> np.ndarray:
    """Return a symmetric mask of the pairs for which the prior favours one direction, or rules one out."""
    stated_edges = noise_model.stated_edges
    is_favoured = np.abs(stated_edges - stated_edges.T) >= _MIN_PREFERENCE
    is_constrained = noise_model.constraints.required | noise_model.constraints.forbidden
    return np.asarray(is_favoured | is_constrained | is_constrained.T)


def measure_asymmetry(score: MarginalLikelihoodScore, graph: nx.DiGraph, a: int, b: int) -> float:
    """Return by how many nats a --> b fits better than b --> a, given the other parents of both.

    No conditional independence tells those two apart. So only curves, the noise's shape and experiments count.
    """
    other_parents = make_mask({*graph.predecessors(a), *graph.predecessors(b)} - {a, b})
    forwards = score.score_family(a, other_parents) + score.score_family(b, other_parents | 1 << a)
    backwards = score.score_family(b, other_parents) + score.score_family(a, other_parents | 1 << b)
    return forwards - backwards


def mark_asymmetric_arrows(score: MarginalLikelihoodScore, graph: nx.DiGraph, has_experiments: bool) -> np.ndarray:
    """Return a mask of the arrows that fit clearly better than their reversals, with causes in rows."""
    is_asymmetric = np.zeros((len(graph), len(graph)), bool)
    for a, b in graph.edges:
        # A table of two categories fits either direction alike, so any difference comes from the score's own prior.
        are_both_categorical = a in score.features.codes and b in score.features.codes
        if has_experiments or not are_both_categorical:
            is_asymmetric[a, b] = measure_asymmetry(score, graph, a, b) >= _MIN_ASYMMETRY
    return is_asymmetric


def keep_favoured_arrows(
    names: Sequence[str],
    graph: nx.DiGraph,
    edge_probabilities: np.ndarray,
    is_preferred: np.ndarray,
    is_asymmetric: np.ndarray,
) -> Graph:
    """Return the graph with `---` in place of each arrow that nothing favours.

    The probabilities alone cannot tell, since averaging over equivalent graphs leaves some directions likelier than
    others. So an arrow needs a reason: a preference, a better fit, a collider, or Meek's rules from those.

    Args:
        names: The names of the columns.
        graph: The chosen arrows, between the columns' positions.
        edge_probabilities: The probability of each edge, with causes in rows.
        is_preferred: A mask of the pairs on whose direction the prior, or an expert's answer, has a view.
        is_asymmetric: A mask of the arrows that fit clearly better than their reversals.
    """
    is_likelier = edge_probabilities >= _MIN_DIRECTION_SHARE * (edge_probabilities + edge_probabilities.T)
    settled = {(a, b) for a, b in graph.edges if is_preferred[a, b] or graph.has_edge(b, a)}
    candidates = {(a, b) for a, b in graph.edges if is_likelier[a, b]} | settled

    orientation = Orientation(len(names), graph.edges)
    for a, b in sorted(candidates):
        unshielded = (other for other in orientation.neighbours[b] if other not in orientation.neighbours[a])
        is_in_collider = any(other != a and (other, b) in candidates for other in unshielded)
        if (a, b) in settled or is_asymmetric[a, b] or is_in_collider:
            orientation.direct(a, b)
    orientation.propagate()

    arrows = settled | {(a, b) for a, b in candidates if a in orientation.parents[b]}
    return Graph(names, [(names[a], names[b], DIRECTED if (a, b) in arrows else UNDIRECTED) for a, b in graph.edges])
