"""Which variable to set next."""

import copy
from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph, Pair
from causal_tasks.names import NameMatcher
from causal_tasks.randomness import derive_rng

# An edge, or a direction, is uncertain between this probability and one less it.
_UNSURE = 0.2
_DRAWS, _CANDIDATES, _LISTED = 20, 20, 10


def next_experiments(
    graph: Graph, probabilities: Mapping[Pair, float] | None, among: Collection[str] | None
) -> list[tuple[str, float]]:
    """Variables by the number of uncertain edges that setting each is expected to settle.

    It directs the variable's own edges, and Meek's rules may then direct more: that is averaged over ways to direct
    them all. It also shows whether a doubtful edge out of the variable is there.
    """
    names, position = graph.nodes, {name: at for at, name in enumerate(graph.nodes)}
    chances, settled = np.zeros((len(names), len(names))), np.zeros(len(names))
    for (cause, effect), chance in (probabilities or {}).items():
        chances[position[cause], position[effect]] = chance
    edges = [(position[a], position[b], mark) for a, b, mark in graph.edges]
    arrows = {(a, b) for a, b, mark in edges if mark == DIRECTED}
    known = Orientation(len(names), [(a, b) for a, b, mark in edges if mark in (DIRECTED, UNDIRECTED, OPEN)])
    for a, b in sorted(arrows):
        if (b, a) in arrows:
            if a < b:
                known.remove_undirected(a, b)
        elif chances[b, a] <= _UNSURE * (chances[a, b] + chances[b, a]) and not known.direct(a, b):
            known.remove_undirected(a, b)
    for a, b in combinations(range(len(names)), 2) if probabilities else ():
        if b not in known.undirected[a]:
            settled[[a, b]] += np.abs(chances[[a, b], [b, a]] - 0.5) < 0.5 - _UNSURE
    for a, _, mark in edges:
        settled[a] += mark == PARTLY_DIRECTED
    matcher = NameMatcher(names)
    allowed = (
        position.values()
        if among is None
        else [position[matcher.require(name, "`among`", "the graph")] for name in among]
    )
    candidates = sorted(set(allowed), key=lambda at: (-settled[at] - len(known.undirected[at]), at))[:_CANDIDATES]
    if open_ones := [at for at in candidates if known.undirected[at]]:
        rng = derive_rng(0, "next experiments")
        for truth in (_completed(known, rng) for _ in range(_DRAWS)):
            settled[open_ones] += [_newly_directed(known, truth, at) / _DRAWS for at in open_ones]
    ranked = sorted(candidates, key=lambda at: (-round(float(settled[at]), 6), at))[:_LISTED]
    return [(names[at], round(float(settled[at]), 2)) for at in ranked if settled[at]]


def _completed(known: Orientation, rng: np.random.Generator) -> Orientation:
    """All edges directed, outwards from nodes in a random order."""
    drawn = copy.deepcopy(known)
    for node in rng.permutation(len(known.neighbours)).tolist():
        while drawn.undirected[node]:
            if not drawn.direct(node, other := min(drawn.undirected[node])):
                drawn.direct(other, node)
            if not drawn.undirected[node]:
                drawn.propagate()
    return drawn


def _newly_directed(known: Orientation, truth: Orientation, node: int) -> int:
    after = copy.deepcopy(known)
    for other in sorted(known.undirected[node]):
        after.direct(*((other, node) if other in truth.parents[node] else (node, other)))
    after.propagate()
    return (sum(map(len, known.undirected)) - sum(map(len, after.undirected))) // 2
