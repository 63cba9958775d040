"""This module directs the edges of PC's skeleton from constraints, experiments, a prior and colliders."""

from collections.abc import Mapping, Sequence

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.base import Link, Separation
from causal_tasks.priors.constraints import Arrow, Constraints

# Log p-values are rounded before they are ranked, so that the last digits of a sum do not decide between two that tie.
RANKING_DECIMALS = 9


def direct_edges(
    orientation: Orientation,
    separations: Mapping[Link, Separation],
    constraints: Constraints,
    *,
    experimental: Sequence[Arrow],
    stated: Sequence[Arrow],
    prior_first: bool,
) -> dict[str, int]:
    """Direct a skeleton in place, from each source of directions in turn. An earlier direction always stays.

    The constraints come first, then the experiments, then the prior and the colliders, and last Meek's rules.

    Args:
        orientation: The skeleton to direct.
        separations: The separating sets of the pairs that are not adjacent.
        constraints: The required and forbidden edges.
        experimental: The directions that experiments show, the clearest first.
        stated: The directions that the prior states, the most probable first.
        prior_first: Whether the prior comes before the colliders.

    Returns:
        The numbers of directions that were refused: `conflicts`, where the edge already pointed the other way, and
        `cycle_repairs`, where it would have closed a cycle. Such an edge ends up reversed, or is removed if its
        reverse is forbidden.
    """
    orienter = EdgeOrienter(orientation)
    orienter.apply_constraints(constraints)
    orienter.apply_arrows(experimental)
    if prior_first:
        orienter.apply_arrows(stated)
        orienter.apply_colliders(separations)
    else:
        orienter.apply_colliders(separations)
        orienter.apply_arrows(stated)
    unseparated = [(a, b) for a, _, b in orientation.find_unshielded_triples() if (a, b) not in separations]
    orientation.propagate(unseparated)
    return {"conflicts": orienter.conflicts, "cycle_repairs": len(orienter.cycle_closers)}


class EdgeOrienter:
    """An `EdgeOrienter` adds directions to an orientation, and records those that it must refuse.

    Attributes:
        conflicts: The number of times that an edge already pointed the other way.
        cycle_closers: The directions that would have closed a cycle.
    """

    def __init__(self, orientation: Orientation) -> None:
        self._orientation = orientation
        self.conflicts = 0
        self.cycle_closers: set[Arrow] = set()

    def apply_constraints(self, constraints: Constraints) -> None:
        """Direct the required edges, and then those that are forbidden in one direction.

        An edge is removed if its only allowed direction would close a cycle.
        """
        reverses_of_forbidden = [(effect, cause) for cause, effect in constraints.forbidden_arrows]
        for cause, effect in [*constraints.required_arrows, *reverses_of_forbidden]:
            if effect not in self._orientation.neighbours[cause]:
                continue
            is_directed = self._check_direction(cause, effect) and self._orientation.direct(cause, effect)
            if not is_directed and constraints.forbidden[effect, cause]:
                self._orientation.remove_undirected(cause, effect)

    def apply_arrows(self, arrows: Sequence[Arrow]) -> None:
        """Direct those of the arrows whose ends are adjacent, in the order given."""
        for cause, effect in arrows:
            if effect in self._orientation.neighbours[cause] and self._check_direction(cause, effect):
                self._orientation.direct(cause, effect)

    def apply_colliders(self, separations: Mapping[Link, Separation]) -> None:
        """Direct each unshielded triple whose middle is not in the separating set of its ends, as a collider.

        The separation with the largest p-value goes first. A triple whose ends have no separating set stays as it is.
        """
        colliders = []
        for a, middle, b in self._orientation.find_unshielded_triples():
            separation = separations.get((a, b))
            if separation and middle not in separation.given:
                colliders.append((-round(separation.log_p, RANKING_DECIMALS), a, middle, b))
        for _, a, middle, b in sorted(colliders):
            if self._check_direction(a, middle) and self._check_direction(b, middle):
                self._orientation.direct(a, middle)
                self._orientation.direct(b, middle)

    def _check_direction(self, cause: int, effect: int) -> bool:
        """Return whether the edge can point this way, and record the reason if it cannot."""
        if effect in self._orientation.parents[cause]:
            self.conflicts += 1
            return False
        if self._orientation.has_directed_path(effect, cause):
            self.cycle_closers.add((cause, effect))
            return False
        return True
