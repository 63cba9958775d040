"""The local phase's probabilities, from any prior."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, permutations
from statistics import fmean
from typing import NamedTuple

from causal_tasks.graphs.graph import Pair
from causal_tasks.names import fold_name
from causal_tasks.priors.prior import Prior

ACTIONS = ("add", "keep", "flip", "remove")
_NEARLY_EQUAL = 0.05 + 1e-9


class Shares(NamedTuple):
    """The probabilities of a --> b, b --> a and no edge."""

    forwards: float
    backwards: float
    none: float

    @classmethod
    def of(cls, forwards: float, backwards: float) -> "Shares":
        """A prior may believe in both directions."""
        total = max(forwards + backwards, 1)
        return cls(forwards / total, backwards / total, max(1 - forwards - backwards, 0))

    @property
    def is_bidirectional(self) -> bool:
        return abs(self.forwards - self.backwards) <= _NEARLY_EQUAL and min(self[:2]) > self.none


class Tables:
    """A prior without opinions says the same of a pair whether or not it has an edge. None stands for unknown."""

    def __init__(self, prior: Prior | None) -> None:
        self._prior = prior
        self._beliefs = {belief[:2]: belief.probability for belief in prior.beliefs} if prior else {}
        self._opinions = {opinion[:2]: opinion for opinion in (prior and prior.opinions) or ()}

    @property
    def has_prior(self) -> bool:
        return self._prior is not None

    def belief(self, cause: str, effect: str) -> float | None:
        """That edge's mean probability over the tables, whatever edge the pair has."""
        own, other = self._opinions.get((cause, effect)), self._opinions.get((effect, cause))
        shares = self._beliefs.get((cause, effect), 0), own.keep if own else None, other.flip if other else None
        known = [share for share in shares if share is not None]
        return fmean(known) if known and self._prior else None

    def assessment(self, a: str, b: str) -> Shares | None:
        forwards, backwards = self._beliefs.get((a, b), 0), self._beliefs.get((b, a), 0)
        is_unknown = self._prior is None or (None in (forwards, backwards) and not (forwards or backwards))
        return None if is_unknown else Shares.of(forwards or 0, backwards or 0)

    def adjustment(self, cause: str, effect: str) -> Shares | None:
        """Of keeping, flipping and removing that edge."""
        opinion = self._opinions.get((cause, effect))
        if opinion is None or opinion.keep is None or opinion.flip is None:
            return self.assessment(cause, effect)
        return Shares.of(opinion.keep, opinion.flip)

    def one_way(self, cause: str, effect: str, has_edge: bool) -> Shares | None:
        """Of that edge and of its absence, whatever runs the other way."""
        opinion, belief = self._opinions.get((cause, effect)), self._beliefs.get((cause, effect), 0)
        if has_edge and opinion and opinion.keep is not None:
            belief = opinion.keep
        return None if self._prior is None or belief is None else Shares.of(belief, 0)

    def reason(self, cause: str, effect: str, has_edge: bool) -> str:
        opinion = self._opinions.get((cause, effect))
        return "" if opinion is None else opinion.reason_with_edge if has_edge else opinion.reason

    def bidirectional(self, nodes: Iterable[str]) -> list[Pair]:
        pairs = combinations(sorted(nodes), 2)
        return [pair for pair in pairs if (shares := self.assessment(*pair)) and shares.is_bidirectional]

    def confounders(self) -> list[tuple[str, str, str, int]]:
        """Each pair's outside confounders, with the number of answers that name them, the most named first."""
        counts: Counter[tuple[str, ...]] = Counter()
        spellings: dict[str, list[str]] = defaultdict(list)
        for opinion in self._opinions.values():
            for name in opinion.confounders:
                counts[*sorted(opinion[:2]), fold_name(name)] += 1
                spellings[fold_name(name)].append(name)
        return [(a, b, spellings[name][0], count) for (a, b, name), count in counts.most_common()]

    def rows(self, nodes: Iterable[str]) -> Iterator[tuple[str, str, dict[str, float]]]:
        for a, b in permutations(nodes, 2):
            if (assessed := self.assessment(a, b)) and (adjusted := self.adjustment(a, b)):
                yield a, b, dict(zip(ACTIONS, (assessed.forwards, *adjusted), strict=True))
