"""This module defines `Prior`, the one type for beliefs about edges."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.names import WILDCARD, NameMatcher

PriorThreshold = Annotated[float, Field(ge=0, le=1, description="the probability from which the prior states an edge")]
# A probability ranks by how many of its two ends are exact names, and a constraint ranks above all of those.
_CONSTRAINT_RANK = 3


class Belief(NamedTuple):
    """A `Belief` gives the probability that `cause` directly affects `effect`, or None if the source could not say."""

    cause: str
    effect: str
    probability: float | None = 1.0
    constraint: Literal["required", "forbidden"] | None = None


class Opinion(NamedTuple):
    """An `Opinion` holds what an LLM said about an ordered pair, beyond its belief in the edge.

    Attributes:
        cause: The first variable of the pair.
        effect: The second variable of the pair.
        keep: The probability that the model would keep the edge if it were there.
        flip: The probability that the model would reverse the edge if it were there.
        reason: The model's reason when it was asked about the pair without an edge.
        reason_with_edge: The model's reason when it was asked about the pair with the edge.
        confounders: The common causes outside the data that the model named.
    """

    cause: str
    effect: str
    keep: float | None
    flip: float | None
    reason: str
    reason_with_edge: str
    confounders: Sequence[str]


class Reason(NamedTuple):
    """A `Reason` says why an LLM stated an edge, with the start of its `reasoning` if the provider shows that."""

    cause: str
    effect: str
    reason: str
    reasoning: str = ""


class Disagreement(NamedTuple):
    """A `Disagreement` records an edge on which a method's result differs from its prior.

    Attributes:
        cause: The edge's cause.
        effect: The edge's effect.
        verdict: Either `rejected` or `reversed` for an edge of the prior's, or `added` for one that it lacks.
        prior: The edge's probability in the prior.
        probability: The edge's probability in the result.
    """

    cause: str
    effect: str
    verdict: str
    prior: float
    probability: float


_Remark = TypeVar("_Remark", Opinion, Reason)


@dataclass(frozen=True)
class Prior:
    """A `Prior` holds beliefs about ordered pairs of variables.

    A pair that is not listed has probability 0. The edges may form cycles.

    Args:
        beliefs: Rows of the form `(cause, effect[, probability[, constraint]])`, or a mapping of `(cause, effect)` to
            probability. A probability of None means unknown. In a name that no column has, `*` stands for any text.
        origin: A short description of where the prior comes from.
        opinions: An LLM's answers in full, if it was asked for probabilities.
        reasons: An LLM's reasons for the edges that it voted for, each as `(cause, effect, reason, reasoning)`.
        is_asked: Whether the beliefs are an LLM's answers. Combining them with other priors adds those to them.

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
    is_asked: Annotated[bool, Field(exclude=True)] = field(default=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "beliefs", _normalise_beliefs(self.beliefs))
        if self.reasons is not None:
            object.__setattr__(self, "reasons", tuple(Reason(*row) for row in self.reasons))
        if self.opinions is not None:
            opinions = [Opinion(*row) for row in self.opinions]
            opinions = [opinion._replace(confounders=tuple(opinion.confounders)) for opinion in opinions]
            object.__setattr__(self, "opinions", tuple(opinions))

    def stated(self, threshold: float) -> dict[Pair, float]:
        """Return the edges whose probability is at least `threshold` and above 0, with their probabilities."""
        return {
            (cause, effect): probability
            for cause, effect, probability, _ in self.beliefs
            if probability and probability >= threshold
        }

    def constrained(self, constraint: str) -> list[Pair]:
        """Return the pairs that have that constraint, which is `required` or `forbidden`."""
        return [(belief.cause, belief.effect) for belief in self.beliefs if belief.constraint == constraint]

    @property
    def is_only_constraints(self) -> bool:
        """This is true if the prior has only required or forbidden edges, and so says nothing of other pairs."""
        return bool(self.beliefs) and all(belief.constraint for belief in self.beliefs)

    def constraints(self) -> "Prior":
        """Return a prior that has only the required and forbidden edges of this one."""
        return Prior(tuple(belief for belief in self.beliefs if belief.constraint))

    def unknown(self) -> list[Pair]:
        """Return the pairs whose probability is unknown."""
        return [(belief.cause, belief.effect) for belief in self.beliefs if belief.probability is None]

    def forbidding(self, pairs: Collection[Pair]) -> "Prior":
        """Return a copy in which those pairs are forbidden, whatever this prior believes of them."""
        kept = [belief for belief in self.beliefs if (belief.cause, belief.effect) not in pairs]
        forbidden = [Belief(cause, effect, constraint="forbidden") for cause, effect in pairs]
        return replace(self, beliefs=(*kept, *forbidden))

    def for_columns(self, names: Sequence[str], excluded: Collection[str] = ()) -> "Prior":
        """Return the same beliefs in the spelling of a table's columns, with wildcards expanded.

        A constraint overrules a probability, and a probability given by name overrules a wildcard's.

        Args:
            names: The names of the columns.
            excluded: The columns that were left out of the data. Beliefs about them are dropped.

        Raises:
            InputError: If the prior names an unknown column, or two beliefs of equal precedence disagree.
        """
        columns = NameMatcher(names)
        excluded_columns = NameMatcher(excluded)

        @cache
        def find_columns(pattern: str) -> list[str]:
            return match_columns(pattern, columns, excluded_columns, source="The prior")

        return Prior(
            _expand_beliefs(self.beliefs, columns, find_columns),
            origin=self.origin,
            opinions=_expand_remarks(self.opinions, find_columns),
            reasons=_expand_remarks(self.reasons, find_columns),
            is_asked=self.is_asked,
        )


def match_columns(pattern: str, columns: NameMatcher, excluded_columns: NameMatcher, source: str) -> list[str]:
    """Return the columns that a name or pattern means. There are none if it means only excluded columns.

    Raises:
        InputError: If the pattern matches no column at all. The message says that `source` names it.
    """
    matches = columns.find_all(pattern)
    if matches or excluded_columns.find_all(pattern):
        return matches
    return [columns.require(pattern, source, "the data")]


def _expand_beliefs(
    beliefs: Iterable[Belief], columns: NameMatcher, find_columns: Callable[[str], list[str]]
) -> tuple[Belief, ...]:
    """Return a belief for each pair of columns that the beliefs cover, from the one that ranks highest."""

    def count_exact_ends(belief: Belief) -> int:
        return sum(columns.find(end) is not None for end in (belief.cause, belief.effect))

    def rank(belief: Belief) -> int:
        return _CONSTRAINT_RANK if belief.constraint else count_exact_ends(belief)

    winners: dict[Pair, Belief] = {}
    for belief in sorted(beliefs, key=rank, reverse=True):
        for cause, effect in product(find_columns(belief.cause), find_columns(belief.effect)):
            # A wildcard does not join a column to itself. Two exact names for one column are refused later.
            if cause == effect and count_exact_ends(belief) < 2:
                continue
            winner = winners.setdefault((cause, effect), belief)
            disagrees = (winner.probability, winner.constraint) != (belief.probability, belief.constraint)
            if disagrees and rank(winner) == rank(belief):
                raise InputError(
                    f"The prior's {_format_belief(winner)} and {_format_belief(belief)} disagree on "
                    f"{cause!r} --> {effect!r}. Keep one."
                )
    return tuple(
        Belief(cause, effect, winner.probability, winner.constraint) for (cause, effect), winner in winners.items()
    )


def _expand_remarks(
    remarks: tuple[_Remark, ...] | None, find_columns: Callable[[str], list[str]]
) -> tuple[_Remark, ...] | None:
    """Return a copy of each opinion or reason for each pair of columns that it covers."""
    if remarks is None:
        return None
    expanded = []
    for remark in remarks:
        for cause, effect in product(find_columns(remark.cause), find_columns(remark.effect)):
            expanded.append(remark._replace(cause=cause, effect=effect))
    return tuple(expanded)


def _format_belief(belief: Belief) -> str:
    return f"{belief.cause!r} --> {belief.effect!r} ({belief.constraint or belief.probability})"


def _normalise_beliefs(rows: Any) -> tuple[Belief, ...]:
    """Return one checked belief for each pair, in sorted order. A constraint gets the probability 1 or 0."""
    beliefs: dict[Pair, Belief] = {}
    for belief in _parse_beliefs(rows):
        _check_belief(belief)
        if belief.constraint:
            belief = belief._replace(probability=1.0 if belief.constraint == "required" else 0.0)
        first = beliefs.setdefault((belief.cause, belief.effect), belief)
        if first != belief:
            raise InputError(
                f"The prior gives {belief.cause!r} --> {belief.effect!r} twice, with different values: "
                f"{first.constraint or first.probability!s} and {belief.constraint or belief.probability!s}. Keep one."
            )
    return tuple(beliefs[pair] for pair in sorted(beliefs))


def _check_belief(belief: Belief) -> None:
    cause, effect, probability, constraint = belief
    edge = f"{cause!r} --> {effect!r}"
    if cause == effect and WILDCARD not in cause:
        raise InputError(f"The prior joins {cause!r} to itself. Remove that edge.")
    if probability is not None and not (isinstance(probability, Real | np.bool_) and 0 <= probability <= 1):
        raise InputError(f"A probability must be from 0 to 1, got {probability} for {edge}.")
    if constraint not in (None, "required", "forbidden"):
        raise InputError(f"A constraint must be 'required' or 'forbidden', got {constraint!r} for {edge}.")


def _parse_beliefs(rows: Any) -> Iterator[Belief]:
    """Yield the beliefs in a sequence of rows, or in a mapping whose keys are pairs."""
    is_mapping = isinstance(rows, Mapping)
    # Iterating over a mapping would give its pairs alone, and so make each of them certain.
    for row in rows.items() if is_mapping else rows:
        match row:
            case [[cause, effect], Mapping() as attributes]:
                # The edges of a networkx graph have this form.
                if "weight" in attributes and "probability" not in attributes:
                    raise InputError("The prior's edges have a `weight`. Rename it `probability`, or remove it.")
                yield Belief(str(cause), str(effect), attributes.get("probability", 1.0))
            case [[cause, effect], "required" | "forbidden" as constraint]:
                yield Belief(str(cause), str(effect), 1.0, constraint)
            case [[cause, effect], probability]:
                yield Belief(str(cause), str(effect), probability)
            case [cause, effect, *rest] if len(rest) <= 2 and not is_mapping:
                yield Belief(str(cause), str(effect), *rest)
            case _:
                raise InputError(
                    "A prior's rows must be (cause, effect[, probability[, constraint]]), or it must map "
                    f"(cause, effect) to a probability; got {row!r}."
                )
