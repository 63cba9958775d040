"""A prior turned into instructions for a search over column numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from causal_tasks.graphs.graph import Pair
from causal_tasks.independence.base import Link
from causal_tasks.priors.prior import Prior
from causal_tasks.randomness import shuffled
from causal_tasks.search.skeleton import link

# Cause and effect, as column numbers.
Arrow = tuple[int, int]


@dataclass(frozen=True)
class Knowledge:
    """`required` and `stated` are in the order in which their directions apply, most probable first."""

    required: Sequence[Arrow] = ()
    forbidden: frozenset[Arrow] = frozenset()
    stated: Sequence[Arrow] = ()
    protected: frozenset[Link] = frozenset()
    removed: frozenset[Link] = frozenset()
    # The protected edges with their directions, for a series, in which a pair can have both.
    claimed: frozenset[Arrow] = frozenset()


def constraints_from(prior: Prior | None, names: Sequence[str]) -> Knowledge:
    """Its required and forbidden edges alone."""
    return knowledge_from(prior.constraints(), names, 1, False, 0, 0) if prior else Knowledge()


def knowledge_from(
    prior: Prior, names: Sequence[str], threshold: float, protect: bool, negative_fraction: float, seed: int
) -> Knowledge:
    position = {name: i for i, name in enumerate(names)}

    def arrows(pairs: Iterable[Pair]) -> list[Arrow]:
        return sorted((position[cause], position[effect]) for cause, effect in pairs)

    belief = {(position[cause], position[effect]): p for (cause, effect), p in prior.stated(threshold).items()}
    required, forbidden = arrows(prior.constrained("required")), frozenset(arrows(prior.constrained("forbidden")))
    # Of a pair stated both ways, the likelier direction counts; a tie leaves the direction to the data.
    one_way = [arrow for arrow in belief if belief[arrow] > belief.get((arrow[1], arrow[0]), 0)]
    spoken_of = {link(*arrow) for arrow in [*belief, *arrows(prior.unknown())]}
    outside = [pair for pair in combinations(range(len(names)), 2) if pair not in spoken_of]
    negatives = shuffled(outside, seed, "negative prior") if negative_fraction else []
    return Knowledge(
        required=required,
        forbidden=forbidden,
        claimed=frozenset(belief if protect else required),
        stated=sorted(set(one_way).difference(required), key=lambda arrow: (-belief[arrow], arrow)),
        protected=frozenset(link(*arrow) for arrow in (belief if protect else required)),
        removed=frozenset(negatives[: round(negative_fraction * len(outside))])
        | {(a, b) for a, b in forbidden if a < b and (b, a) in forbidden},
    )
