"""This module holds the second stage of FCI, which looks for separating sets beyond a pair's neighbours.

With hidden causes, two nodes that are not adjacent are separated by D-SEP(x, y): the ancestors of either that a path
of colliders joins to x (Spirtes, Glymour and Scheines, 2000). Possible-D-Sep is all that may belong to it.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import networkx as nx

from causal_tasks.graphs.algorithms.fci_rules import ARROW
from causal_tasks.independence.base import Candidates, IndependenceTest, Link, Separation, make_query
from causal_tasks.search.skeleton import make_link, separate_among

# A link is tested given at most this many subsets of one size. All subsets of up to ten nodes stay within the limit.
_MAX_SUBSETS = 256
# A test needs this many more rows than it has columns to condition on.
_SPARE_ROWS = 4

# `marks[a][b]` is the end at a of the edge between a and b.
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
        alpha: The p-value above which a link is separated.
        max_depth: The largest conditioning set to test, or None for no limit.
        marks: The skeleton with its colliders, where `marks[a][b]` is the end at a of the edge between a and b.
        links: The links that may be removed.
        separations: The separating sets that the first stage found.

    Returns:
        The separating sets, and the links that stand although some of their subsets were too many to try.
    """
    pending = _list_candidates(marks, links, separations)
    depth_limit = min(test.rows - _SPARE_ROWS, len(marks) if max_depth is None else max_depth)
    new_separations: dict[Link, Separation] = {}
    unfinished: set[Link] = set()
    for depth in range(1, depth_limit + 1):
        pending = [
            candidates
            for candidates in pending
            if len(candidates.columns) >= depth and new_separations.keys().isdisjoint(candidates.pairs)
        ]
        if not pending:
            break
        # A link that is skipped here stays pending. Sizes near that of the whole set have few subsets again, and
        # ancestors that are not needed do no harm.
        affordable = []
        for candidates in pending:
            if math.comb(len(candidates.columns), depth) <= _MAX_SUBSETS:
                affordable.append(candidates)
            else:
                unfinished.update(candidates.pairs)
        new_separations |= separate_among(test, alpha, affordable, depth)
    shrunk = {pair: _shrink(test, alpha, pair, separation) for pair, separation in new_separations.items()}
    return shrunk, unfinished.difference(new_separations)


def _shrink(test: IndependenceTest, alpha: float, pair: Link, separation: Separation) -> Separation:
    """Drop the needless nodes of a separating set, so that a collider that it holds by chance is still recognised."""
    for node in separation.given:
        x, y, conditions = make_query(*pair, set(separation.given) - {node})
        (log_p,) = test.log_p_values([(x, y, conditions)])
        if log_p > math.log(alpha):
            separation = Separation(conditions, log_p)
    return separation


def _list_candidates(marks: Marks, links: Iterable[Link], separations: Mapping[Link, Separation]) -> list[Candidates]:
    """Return the smaller Possible-D-Sep of each link that the first stage may have left in error."""
    ancestors = [_find_possible_ancestors(marks, node, separations) for node in range(len(marks))]
    components = _find_biconnected_components(marks)
    candidates = []
    for x, y in sorted(links):
        # A separating set needs only nodes that lie on a path between the two (Colombo et al., 2012).
        allowed = ((ancestors[x] | ancestors[y]) & components[x, y]) - {x, y}
        from_x = _follow_colliders(marks, x, allowed, ancestors[y])
        from_y = _follow_colliders(marks, y, allowed, ancestors[x])
        # Either end's D-SEP would separate the two, and the first stage has tried every set of its neighbours.
        if from_x.difference(marks[x]) and from_y.difference(marks[y]):
            smaller = min(from_x, from_y, key=len)
            candidates.append(Candidates(sorted(smaller), [(x, y)]))
    return candidates


def _find_biconnected_components(marks: Marks) -> dict[Link, frozenset[int]]:
    """Return the nodes of each link's biconnected component, which are those on some path between its ends."""
    skeleton = nx.Graph((a, b) for a, ends in enumerate(marks) for b in ends)
    components = {}
    for edges in nx.biconnected_component_edges(skeleton):
        nodes = frozenset(node for edge in edges for node in edge)
        for a, b in edges:
            components[make_link(a, b)] = nodes
    return components


def _find_possible_ancestors(marks: Marks, node: int, separations: Mapping[Link, Separation]) -> set[int]:
    """Return a node and all the nodes that may lead to it. An ancestor is never marginally independent of it."""
    ancestors = {node}
    pending = [node]
    for child in pending:
        for parent in marks[child].keys() - ancestors:
            separation = separations.get(make_link(parent, node))
            is_marginally_independent = separation is not None and not separation.given
            if marks[parent][child] != ARROW and not is_marginally_independent:
                ancestors.add(parent)
                pending.append(parent)
    return ancestors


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
            is_triangle = after in marks[before]
            if (is_collider or is_triangle) and (middle, after) not in steps:
                steps.add((middle, after))
                pending.append((middle, after))
    return neighbours | {node for _, node in steps}
