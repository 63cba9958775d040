"""This module turns a prior's probabilities into instructions for PC, over column numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from causal_tasks.independence.base import Link
from causal_tasks.priors.constraints import Arrow
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import shuffle_by_seed
from causal_tasks.search.skeleton import make_link


@dataclass(frozen=True)
class SoftPriorEdges:
    """`SoftPriorEdges` holds what a prior's probabilities add to PC. Required and forbidden edges are `Constraints`.

    Args:
        stated: The directions that the prior states, in the order in which they apply: the most probable first.
        protected: The edges that no test may remove. They keep their directions, since in a series a pair can have
            both.
        removed: The pairs that are removed without a test.
    """

    stated: Sequence[Arrow] = ()
    protected: frozenset[Arrow] = frozenset()
    removed: frozenset[Link] = frozenset()


def select_soft_edges(
    prior: Prior, names: Sequence[str], *, threshold: float, protect: bool, negative_fraction: float, seed: int
) -> SoftPriorEdges:
    """Return the edges that the prior states, protects and removes, apart from its constraints.

    Args:
        prior: The prior, in the spelling of `names`.
        names: The names of the columns.
        threshold: The probability from which an edge counts as stated.
        protect: Whether the stated edges are protected from the tests, or only give directions.
        negative_fraction: The share to remove of the pairs that the prior neither states nor calls unknown.
        seed: The seed that draws those pairs. With one seed, a larger share includes a smaller one.
    """
    positions = {name: position for position, name in enumerate(names)}
    probabilities = {
        (positions[cause], positions[effect]): probability
        for (cause, effect), probability in prior.stated(threshold).items()
    }
    required = {(positions[cause], positions[effect]) for cause, effect in prior.constrained("required")}
    soft_arrows = frozenset(probabilities.keys() - required)

    # Of a pair that is stated both ways, the likelier direction counts. A tie leaves the direction to the data.
    stated = [(a, b) for a, b in soft_arrows if probabilities[a, b] > probabilities.get((b, a), 0)]
    stated.sort(key=lambda arrow: (-probabilities[arrow], arrow))

    removed: frozenset[Link] = frozenset()
    if negative_fraction:
        mentioned = {make_link(*arrow) for arrow in probabilities}
        mentioned |= {make_link(positions[cause], positions[effect]) for cause, effect in prior.unknown()}
        unmentioned = [pair for pair in combinations(range(len(names)), 2) if pair not in mentioned]
        count = round(negative_fraction * len(unmentioned))
        removed = frozenset(shuffle_by_seed(unmentioned, seed, "negative prior")[:count])
    return SoftPriorEdges(stated, protected=soft_arrows if protect else frozenset(), removed=removed)
