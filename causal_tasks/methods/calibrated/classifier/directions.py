"""Which of a graph's arrows neither the prior nor the data favour, so that they are drawn as `---`."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore

# A prior favours a direction if it gives it this much more probability than the other.
_LEAST_PREFERENCE = 0.05
# The data favour a direction only if it has this share of its pair's probability.
_LEAST_SHARE = 0.6
# Curves, the noise's shape or experiments tell a direction if it fits better by this many nats.
_LEAST_ASYMMETRY = 3.0


def find_preferences(witness: Witness) -> np.ndarray:
    """Return a symmetric matrix of the pairs for which the prior favours one direction, or rules one out."""
    is_fixed = witness.constraints.required | witness.constraints.forbidden
    return np.asarray((np.abs(witness.said - witness.said.T) >= _LEAST_PREFERENCE) | is_fixed | is_fixed.T)


def measure_asymmetry(scores: MarginalLikelihoodScore, graph: nx.DiGraph, a: int, b: int) -> float:
    """Return by how many nats a --> b fits better than b --> a, given the other parents of both.

    No conditional independence tells those two apart. So only curves, the noise's shape and experiments count.
    """
    given = sum(1 << parent for parent in {*graph.predecessors(a), *graph.predecessors(b)} - {a, b})
    forwards = scores.score_family(a, given) + scores.score_family(b, given | 1 << a)
    backwards = scores.score_family(b, given) + scores.score_family(a, given | 1 << b)
    return forwards - backwards


def find_asymmetric_arrows(scores: MarginalLikelihoodScore, graph: nx.DiGraph, has_experiments: bool) -> np.ndarray:
    """Return a matrix of the arrows that fit clearly better than their reversals, with causes in rows."""
    is_asymmetric = np.zeros((len(graph), len(graph)), bool)
    for a, b in graph.edges:
        # A table of two categories fits either direction alike, so any difference comes from the score's own prior.
        if has_experiments or not scores.features.codes.keys() >= {a, b}:
            is_asymmetric[a, b] = measure_asymmetry(scores, graph, a, b) >= _LEAST_ASYMMETRY
    return is_asymmetric


def draw_favoured_arrows(
    names: Sequence[str], graph: nx.DiGraph, chances: np.ndarray, is_preferred: np.ndarray, is_asymmetric: np.ndarray
) -> Graph:
    """Return the graph with `---` in place of each arrow that nothing favours.

    The probabilities alone cannot tell, since averaging over equivalent graphs leaves some directions likelier than
    others. So an arrow needs a reason: a preference, a better fit, a collider, or Meek's rules from those.

    Args:
        names: The columns.
        graph: The chosen arrows, between the columns' positions.
        chances: Each edge's probability, with causes in rows.
        is_preferred: The pairs on whose direction the prior, or an expert's answer, has a view.
        is_asymmetric: The arrows that fit clearly better than their reversals.
    """
    is_likelier = chances >= _LEAST_SHARE * (chances + chances.T)
    kept = {(a, b) for a, b in graph.edges if is_preferred[a, b] or graph.has_edge(b, a)}
    likelier = {(a, b) for a, b in graph.edges if is_likelier[a, b]} | kept
    known = Orientation(len(names), graph.edges)
    for a, b in sorted(likelier):
        is_collider = any(
            other != a and (other, b) in likelier and other not in known.neighbours[a] for other in known.neighbours[b]
        )
        if (a, b) in kept or is_asymmetric[a, b] or is_collider:
            known.direct(a, b)
    known.propagate()
    kept |= {(a, b) for a, b in likelier if a in known.parents[b]}
    return Graph(names, [(names[a], names[b], DIRECTED if (a, b) in kept else UNDIRECTED) for a, b in graph.edges])
