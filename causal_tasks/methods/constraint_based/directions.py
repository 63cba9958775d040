"""Directing PC's skeleton from constraints, a prior and colliders."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.base import Link, Separation
from causal_tasks.methods.constraint_based.knowledge import Arrow, Knowledge


def direct_edges(
    orientation: Orientation,
    separations: Mapping[Link, Separation],
    knowledge: Knowledge,
    prior_first: bool,
    shown: Sequence[Arrow] = (),
) -> Counter[str]:
    """Apply hard constraints, directions `shown` by experiments, the prior and colliders in either order, and Meek.

    An earlier direction always stays. The counts returned are of later ones refused: `conflicts`, where the edge
    already pointed the other way, and `cycle_repairs`, where it would have closed a cycle. Such an edge ends up
    reversed, or removed if its reverse is forbidden.
    """
    refused: Counter[str] = Counter(conflicts=0, cycle_repairs=0)
    repaired: set[tuple[int, int]] = set()

    def can_direct(cause: int, effect: int) -> bool:
        if effect in orientation.parents[cause]:
            refused["conflicts"] += 1
        elif orientation.leads_to(effect, cause):
            repaired.add((cause, effect))
        else:
            return True
        return False

    def follow_arrows(arrows: Sequence[Arrow]) -> None:
        for cause, effect in arrows:
            if effect in orientation.neighbours[cause] and can_direct(cause, effect):
                orientation.direct(cause, effect)

    def follow_colliders() -> None:
        # A triple whose ends have no separating set stays as it is. The clearest separation goes first; the
        # rounding keeps the last digits of a sum from deciding between two that tie.
        colliders = [
            (-round(separations[a, b].log_p, 9), a, middle, b)
            for a, middle, b in orientation.unshielded_triples()
            if (a, b) in separations and middle not in separations[a, b].given
        ]
        for _, a, middle, b in sorted(colliders):
            if can_direct(a, middle) and can_direct(b, middle):
                orientation.direct(a, middle)
                orientation.direct(b, middle)

    follow_constraints(orientation, knowledge, can_direct)
    follow_arrows(shown)
    follow_prior = partial(follow_arrows, knowledge.stated)
    for follow in (follow_prior, follow_colliders) if prior_first else (follow_colliders, follow_prior):
        follow()
    orientation.propagate([(a, b) for a, _, b in orientation.unshielded_triples() if (a, b) not in separations])
    refused["cycle_repairs"] = len(repaired)
    return refused


def follow_constraints(
    orientation: Orientation, knowledge: Knowledge, can_direct: Callable[[int, int], bool] | None = None
) -> None:
    """Direct the required edges, and those forbidden one way. One that could only close a cycle is removed."""
    only_way = [(effect, cause) for cause, effect in sorted(knowledge.forbidden)]
    for cause, effect in [*knowledge.required, *only_way]:
        if effect not in orientation.neighbours[cause]:
            continue
        is_directed = (can_direct is None or can_direct(cause, effect)) and orientation.direct(cause, effect)
        if not is_directed and (effect, cause) in knowledge.forbidden:
            orientation.remove_undirected(cause, effect)
