"""This module reads a prior as the agent's tables: the probabilities of adding, keeping, flipping and removing edges.

The assessment table covers a pair that has no edge, and the adjustment table covers a pair that has one. An LLM that
was asked for both gives them as the prior's beliefs and opinions. Any other prior says the same of a pair whether or
not it has an edge.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations, permutations
from statistics import fmean
from typing import NamedTuple

from causal_tasks.graphs.graph import Pair
from causal_tasks.names import fold_name
from causal_tasks.priors.prior import Opinion, Prior

ACTIONS = ("add", "keep", "flip", "remove")
# Two directions count as equally likely within five percentage points. The excess allows for rounding.
_MAX_BIDIRECTIONAL_GAP = 0.05 + 1e-9


class PairProbabilities(NamedTuple):
    """These are the probabilities of a --> b, of b --> a and of no edge, for a pair (a, b)."""

    forwards: float
    backwards: float
    none: float

    @classmethod
    def from_directions(cls, forwards: float, backwards: float) -> "PairProbabilities":
        """Give the remainder to no edge. If a prior believes in both directions, scale them to a sum of 1."""
        total = max(forwards + backwards, 1)
        return cls(forwards / total, backwards / total, max(1 - forwards - backwards, 0))

    @property
    def is_bidirectional(self) -> bool:
        """This says whether the two directions are about equally likely, and each is likelier than no edge."""
        is_balanced = abs(self.forwards - self.backwards) <= _MAX_BIDIRECTIONAL_GAP
        return is_balanced and min(self.forwards, self.backwards) > self.none


class SuggestedConfounder(NamedTuple):
    """This is a common cause of a and b outside the data, with the number of the LLM's answers that name it."""

    a: str
    b: str
    name: str
    answers: int


class ActionTables:
    """`ActionTables` look up what a prior says about each pair. A look-up gives None where that is unknown."""

    def __init__(self, prior: Prior | None) -> None:
        self.has_prior = prior is not None
        self._beliefs: dict[Pair, float | None] = {}
        self._opinions: dict[Pair, Opinion] = {}
        if prior is not None:
            self._beliefs = {belief[:2]: belief.probability for belief in prior.beliefs}
            self._opinions = {opinion[:2]: opinion for opinion in prior.opinions or ()}

    def compute_mean_probability(self, cause: str, effect: str) -> float | None:
        """Return the mean of the probabilities of adding this edge, of keeping it, and of flipping its reverse."""
        if not self.has_prior:
            return None
        probabilities = [self._beliefs.get((cause, effect), 0)]
        if opinion := self._opinions.get((cause, effect)):
            probabilities.append(opinion.keep)
        if reverse_opinion := self._opinions.get((effect, cause)):
            probabilities.append(reverse_opinion.flip)
        known_probabilities = [probability for probability in probabilities if probability is not None]
        return fmean(known_probabilities) if known_probabilities else None

    def get_assessment(self, a: str, b: str) -> PairProbabilities | None:
        """Return the probabilities for a pair that has no edge."""
        if not self.has_prior:
            return None
        forwards = self._beliefs.get((a, b), 0)
        backwards = self._beliefs.get((b, a), 0)
        if None in (forwards, backwards) and not (forwards or backwards):
            return None
        return PairProbabilities.from_directions(forwards or 0, backwards or 0)

    def get_adjustment(self, cause: str, effect: str) -> PairProbabilities | None:
        """Return the probabilities of keeping, of flipping and of removing an edge that is there."""
        opinion = self._opinions.get((cause, effect))
        if opinion is None or opinion.keep is None or opinion.flip is None:
            return self.get_assessment(cause, effect)
        return PairProbabilities.from_directions(opinion.keep, opinion.flip)

    def get_one_direction(self, cause: str, effect: str, has_edge: bool) -> PairProbabilities | None:
        """Return P(edge) and P(no edge), ignoring the reverse edge."""
        probability = self._beliefs.get((cause, effect), 0)
        opinion = self._opinions.get((cause, effect))
        if has_edge and opinion and opinion.keep is not None:
            probability = opinion.keep
        if not self.has_prior or probability is None:
            return None
        return PairProbabilities.from_directions(probability, 0)

    def get_reason(self, cause: str, effect: str, has_edge: bool) -> str:
        """Return the reason that the LLM gave for its probabilities, or an empty string."""
        opinion = self._opinions.get((cause, effect))
        if opinion is None:
            return ""
        return opinion.reason_with_edge if has_edge else opinion.reason

    def find_bidirectional_pairs(self, nodes: Iterable[str]) -> list[Pair]:
        """Return the sorted pairs whose assessment makes both directions about equally likely."""
        pairs = []
        for a, b in combinations(sorted(nodes), 2):
            assessment = self.get_assessment(a, b)
            if assessment and assessment.is_bidirectional:
                pairs.append((a, b))
        return pairs

    def list_confounders(self) -> list[SuggestedConfounder]:
        """Return the confounders that the LLM suggested, the most often named first, each as it was first spelt."""
        counts: Counter[tuple[str, str, str]] = Counter()
        spellings: dict[str, str] = {}
        for opinion in self._opinions.values():
            a, b = sorted(opinion[:2])
            for name in opinion.confounders:
                counts[a, b, fold_name(name)] += 1
                spellings.setdefault(fold_name(name), name)
        return [SuggestedConfounder(a, b, spellings[name], count) for (a, b, name), count in counts.most_common()]

    def iterate_rows(self, nodes: Iterable[str]) -> Iterator[tuple[str, str, dict[str, float]]]:
        """Yield each ordered pair that the tables know, with the probability of each of the `ACTIONS` on its edge."""
        for cause, effect in permutations(nodes, 2):
            assessment = self.get_assessment(cause, effect)
            adjustment = self.get_adjustment(cause, effect)
            if assessment and adjustment:
                yield cause, effect, dict(zip(ACTIONS, (assessment.forwards, *adjustment), strict=True))
