"""The one type for beliefs about edges."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.names import WILDCARD, NameMatcher

PriorThreshold = Annotated[float, Field(ge=0, le=1, description="the probability from which the prior states an edge")]


class Belief(NamedTuple):
    """The probability that `cause` directly affects `effect`, or None if the source could not say."""

    cause: str
    effect: str
    probability: float | None = 1.0
    constraint: Literal["required", "forbidden"] | None = None


class Opinion(NamedTuple):
    """What an LLM said beyond its belief: the probabilities that it would `keep` or `flip` the edge if it were
    there, its reasons without and with the edge, and common causes outside the data."""

    cause: str
    effect: str
    keep: float | None
    flip: float | None
    reason: str
    reason_with_edge: str
    confounders: Sequence[str]


class Reason(NamedTuple):
    """Why an LLM stated an edge, and the start of its `reasoning` where its provider shows that."""

    cause: str
    effect: str
    reason: str
    reasoning: str = ""


class Disagreement(NamedTuple):
    """An edge of the prior's that was `rejected` or `reversed`, or one `added` to it, with both probabilities."""

    cause: str
    effect: str
    verdict: str
    prior: float
    probability: float


@dataclass(frozen=True)
class Prior:
    """Beliefs about ordered pairs; a pair that is not listed has probability 0. They may form cycles.

    Args:
        beliefs: Each as `(cause, effect[, probability[, constraint]])`, or a mapping of `(cause, effect)` to
            probability. A probability of None means unknown. In a name that no column has, `*` stands for any text.
        origin: Where it comes from.
        opinions: An LLM's answers in full, where it gave probabilities.
        reasons: An LLM's, each as `(cause, effect, reason, reasoning)`, for the edges that it voted for.

    Raises:
        InputError: For a probability outside 0 to 1, or beliefs that contradict each other.

    Example:
        >>> causal_tasks.Prior([("x", "y", 0.9), ("y", "z", 0.2)]).stated(0.5)
        {('x', 'y'): 0.9}
    """

    beliefs: tuple[Belief, ...]
    origin: str = ""
    opinions: tuple[Opinion, ...] | None = None
    reasons: tuple[Reason, ...] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        by_pair: dict[Pair, Belief] = {}
        for belief in _beliefs(self.beliefs):
            cause, effect, probability, constraint = belief
            edge = f"{cause!r} --> {effect!r}"
            if cause == effect and WILDCARD not in cause:
                raise InputError(f"The prior joins {cause!r} to itself. Remove that edge.")
            if probability is not None and not (isinstance(probability, Real | np.bool_) and 0 <= probability <= 1):
                raise InputError(f"A probability must be from 0 to 1, got {probability} for {edge}.")
            if constraint not in (None, "required", "forbidden"):
                raise InputError(f"A constraint must be 'required' or 'forbidden', got {constraint!r} for {edge}.")
            if constraint:
                belief = belief._replace(probability=float(constraint == "required"))
            if by_pair.setdefault((cause, effect), belief) != belief:
                values = " and ".join(
                    str(each.constraint or each.probability) for each in (by_pair[cause, effect], belief)
                )
                raise InputError(f"The prior gives {edge} twice, with different values: {values}. Keep one.")
        object.__setattr__(self, "beliefs", tuple(by_pair[pair] for pair in sorted(by_pair)))
        if self.reasons is not None:
            object.__setattr__(self, "reasons", tuple(Reason(*each) for each in self.reasons))
        if self.opinions is not None:
            opinions = (Opinion(*each) for each in self.opinions)
            object.__setattr__(self, "opinions", tuple(o._replace(confounders=tuple(o.confounders)) for o in opinions))

    def stated(self, threshold: float) -> dict[Pair, float]:
        """The edges held to exist, with their probabilities: those of at least `threshold`, and never of 0."""
        return {(cause, effect): p for cause, effect, p, _ in self.beliefs if p and p >= threshold}

    def constrained(self, constraint: str) -> list[Pair]:
        """The pairs that are `required`, or those that are `forbidden`."""
        return [(belief.cause, belief.effect) for belief in self.beliefs if belief.constraint == constraint]

    @property
    def is_only_constraints(self) -> bool:
        """Whether it has required or forbidden edges and nothing else, and so says nothing of other pairs."""
        return bool(self.beliefs) and all(belief.constraint for belief in self.beliefs)

    def constraints(self) -> "Prior":
        """Its required and forbidden edges alone."""
        return Prior(tuple(belief for belief in self.beliefs if belief.constraint))

    def unknown(self) -> list[Pair]:
        """The pairs that it has no belief about."""
        return [(belief.cause, belief.effect) for belief in self.beliefs if belief.probability is None]

    def forbidding(self, pairs: Collection[Pair]) -> "Prior":
        """This prior, with those pairs forbidden whatever it believed of them."""
        kept = [belief for belief in self.beliefs if belief[:2] not in pairs]
        return replace(self, beliefs=(*kept, *(Belief(*pair, constraint="forbidden") for pair in pairs)))

    def for_columns(self, names: Sequence[str], excluded: Collection[str] = ()) -> "Prior":
        """The same beliefs in the spelling of `names`, with wildcards expanded, less those about `excluded` columns.

        A constraint overrules a probability, and a probability given by name overrules a wildcard's.
        """
        matcher, left_out = NameMatcher(names), NameMatcher(excluded)

        @cache
        def meant(name: str) -> list[str]:
            found = matcher.matching(name)
            return found if found or left_out.matching(name) else [matcher.require(name, "The prior", "the data")]

        def rank(row: Belief) -> int:
            return 3 if row.constraint else sum(matcher.find(end) is not None for end in row[:2])

        rows: dict[Pair, Belief] = {}
        for row in sorted(self.beliefs, key=rank, reverse=True):
            for cause, effect in product(meant(row.cause), meant(row.effect)):
                if cause == effect and rank(row._replace(constraint=None)) < 2:
                    continue
                first = rows.setdefault((cause, effect), row)
                if first[2:] != row[2:] and rank(first) == rank(row):
                    raise InputError(
                        f"The prior's {_drawn(first)} and {_drawn(row)} disagree on {cause!r} --> {effect!r}. Keep one."
                    )

        def respelt(remarks: Any) -> Any:
            return remarks and tuple(
                (*pair, *each[2:]) for each in remarks for pair in product(meant(each.cause), meant(each.effect))
            )

        beliefs = tuple(Belief(*pair, *row[2:]) for pair, row in rows.items())
        return Prior(beliefs, self.origin, respelt(self.opinions), respelt(self.reasons))


def _drawn(row: Belief) -> str:
    return f"{row.cause!r} --> {row.effect!r} ({row.constraint or row.probability})"


def _beliefs(given: Any) -> Iterator[Belief]:
    """Iterating over a mapping would give its pairs alone, and so make each of them certain."""
    for row in given.items() if isinstance(given, Mapping) else given:
        match row:
            case [[cause, effect], Mapping() as attributes]:
                # The edges of a networkx graph.
                if "weight" in attributes and "probability" not in attributes:
                    raise InputError("The prior's edges have a `weight`. Rename it `probability`, or remove it.")
                yield Belief(str(cause), str(effect), attributes.get("probability", 1.0))
            case [[cause, effect], "required" | "forbidden" as constraint]:
                yield Belief(str(cause), str(effect), 1.0, constraint)
            case [[cause, effect], probability]:
                yield Belief(str(cause), str(effect), probability)
            case [cause, effect, *rest] if len(rest) <= 2 and not isinstance(given, Mapping):
                yield Belief(str(cause), str(effect), *rest)
            case _:
                raise InputError(
                    "A prior's rows must be (cause, effect[, probability[, constraint]]), or it must map "
                    f"(cause, effect) to a probability; got {row!r}."
                )
