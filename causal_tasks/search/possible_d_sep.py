"""The second stage of FCI, which looks for separating sets beyond a pair's neighbours.

With hidden causes, two nodes that are not adjacent are separated by D-SEP(x, y): the ancestors of either that a path
of colliders joins to x (Spirtes, Glymour and Scheines, 2000). Possible-D-Sep is all that may belong to it.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import networkx as nx

from causal_tasks.graphs.algorithms.fci_rules import ARROW
from causal_tasks.independence.base import Candidates, IndependenceTest, Link, Separation, query
from causal_tasks.search.skeleton import link, separate_among

# Of one size, for one end of a link. All subsets of up to ten nodes stay within it.
_MAX_SUBSETS = 256
_SPARE_ROWS = 4

Marks = Sequence[Mapping[int, int]]


def separate_by_possible_d_sep(
    test: IndependenceTest,
    alpha: float,
    max_depth: int | None,
    marks: Marks,
    links: Collection[Link],
    separations: Mapping[Link, Separation],
) -> tuple[dict[Link, Separation], set[Link]]:
    """Test each link given subsets of Possible-D-Sep, the smallest first.

    Args:
        test: The independence test.
        alpha: A link is separated by a larger p-value.
        max_depth: The largest set to condition on.
        marks: The skeleton with its colliders, where `marks[a][b]` is the end at a of the edge between a and b.
        links: Those that may be removed.
        separations: What the first stage found.

    Returns:
        The separating sets, and the links that stand although some of their subsets were too many to try.
    """
    candidates = _list_candidates(marks, links, separations)
    deepest = min(test.rows - _SPARE_ROWS, len(marks) if max_depth is None else max_depth)
    found: dict[Link, Separation] = {}
    unfinished: set[Link] = set()
    for depth in range(1, deepest + 1):
        candidates = [each for each in candidates if len(each.columns) >= depth and found.keys().isdisjoint(each.pairs)]
        if not candidates:
            break
        # Sizes near that of the whole set have few subsets again, and ancestors that are not needed do no harm.
        affordable = [each for each in candidates if math.comb(len(each.columns), depth) <= _MAX_SUBSETS]
        unfinished.update(*(each.pairs for each in candidates if math.comb(len(each.columns), depth) > _MAX_SUBSETS))
        found |= separate_among(test, alpha, affordable, depth)
    minimal = {pair: _remove_needless(test, alpha, pair, each) for pair, each in found.items()}
    return minimal, unfinished.difference(found)


def _remove_needless(test: IndependenceTest, alpha: float, pair: Link, separation: Separation) -> Separation:
    """Shrink a separating set, so that a collider that it holds by chance can still be recognised."""
    for node in separation.given:
        smaller = query(*pair, set(separation.given) - {node})
        (log_p,) = test.log_p_values([smaller])
        if log_p > math.log(alpha):
            separation = Separation(smaller[2], log_p)
    return separation


def _list_candidates(marks: Marks, links: Iterable[Link], separations: Mapping[Link, Separation]) -> list[Candidates]:
    ancestors = [_find_possible_ancestors(marks, node, separations) for node in range(len(marks))]
    skeleton = nx.Graph((a, b) for a, ends in enumerate(marks) for b in ends)
    # A separating set needs only nodes that lie on a path between the two (Colombo et al., 2012).
    blocks: dict[Link, frozenset[int]] = {}
    for edges in nx.biconnected_component_edges(skeleton):
        nodes = frozenset(node for edge in edges for node in edge)
        blocks |= {link(*edge): nodes for edge in edges}
    candidates = []
    for x, y in sorted(links):
        allowed = ((ancestors[x] | ancestors[y]) & blocks[x, y]) - {x, y}
        from_x = _follow_colliders(marks, x, allowed, ancestors[y])
        from_y = _follow_colliders(marks, y, allowed, ancestors[x])
        # Either end's D-SEP would separate the two, and the first stage has tried every set of its neighbours.
        if from_x.difference(marks[x]) and from_y.difference(marks[y]):
            smaller = from_x if len(from_x) <= len(from_y) else from_y
            candidates.append(Candidates(sorted(smaller), [(x, y)]))
    return candidates


def _find_possible_ancestors(marks: Marks, node: int, separations: Mapping[Link, Separation]) -> set[int]:
    """Return those that may lead to the node. An ancestor is never independent of it, given nothing."""
    found = {node}
    pending = [node]
    for child in pending:
        for parent in marks[child].keys() - found:
            separation = separations.get(link(parent, node))
            if marks[parent][child] != ARROW and (separation is None or separation.given):
                found.add(parent)
                pending.append(parent)
    return found


def _follow_colliders(marks: Marks, start: int, allowed: set[int], other_ancestors: set[int]) -> set[int]:
    """Return the allowed nodes on walks from `start` whose every inner node is a collider or lies in a triangle.

    The first collider is no ancestor of `start`, so it must be one of the `other_ancestors`.
    """
    neighbours = allowed.intersection(marks[start])
    steps = {(start, node) for node in neighbours & other_ancestors}
    pending = list(steps)
    for before, middle in pending:
        for after in allowed.intersection(marks[middle]) - {before}:
            is_collider = marks[middle][before] == marks[middle][after] == ARROW
            if (is_collider or after in marks[before]) and (middle, after) not in steps:
                steps.add((middle, after))
                pending.append((middle, after))
    return neighbours | {node for _, node in steps}
