"""This module defines the settings that say how an LLM is asked for a prior."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.templates import STRATEGY_PROMPTS
from causal_tasks.parameters import Parameters
from causal_tasks.priors.prior import Prior

MAX_QUESTIONS = 200_000


class Strategy(Parameters):
    """A `Strategy` says which questions an LLM is asked, and how often.

    Attributes:
        strategy: The kind of questions. Each kind has a module of the same name in this package.
        repeats: The number of times that all the questions are asked, each time with the names shuffled anew.
        first_repeat: The number of the first repeat. Other numbers get fresh replies.
        anonymise: Whether the model sees meaningless codes in place of the variables' names.
        votes_per_pair: The number of triples that each pair must be in, for `triplet`. None means all triples.
    """

    strategy: Literal["pairwise", "bfs", "triplet", "probabilities", "logprobs"] = "bfs"
    repeats: int = Field(default=1, ge=1, le=1000)
    first_repeat: int = Field(default=0, ge=0)
    anonymise: bool = False
    votes_per_pair: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check_votes_per_pair(self) -> Self:
        if self.votes_per_pair is not None and self.strategy != "triplet":
            raise ValueError("`votes_per_pair` is for the strategy 'triplet'")
        return self

    @property
    def prompts(self) -> tuple[str, ...]:
        """These are the names of the templates that the strategy uses."""
        return STRATEGY_PROMPTS[self.strategy]

    def check_retrieval(self) -> None:
        """Raise `InputError` unless this strategy can quote retrieved passages."""
        if self.strategy != "probabilities" or self.anonymise:
            raise InputError("`retrieval` is for the strategy 'probabilities', with the variables' own names.")

    def find_settled_edges(self, known: Prior | None, is_series: bool) -> tuple[Pair, ...] | None:
        """Return the edges that the constraints of `known` decide, as far as that spares this strategy a question.

        A required edge also rules out its reverse, unless the variables are time series. The result is None if no
        question is spared.
        """
        if known is None:
            return None
        edges = {(belief.cause, belief.effect) for belief in known.beliefs if belief.constraint}
        if not is_series:
            edges.update((effect, cause) for cause, effect in known.constrained("required"))
        if self.strategy != "bfs":
            # The other strategies ask about both directions at once.
            edges = {(cause, effect) for cause, effect in edges if (effect, cause) in edges}
        return tuple(sorted(edges)) or None

    def check_size(self, variables: int) -> None:
        """Raise `InputError` if so many variables would take more than `MAX_QUESTIONS` questions."""
        count = self.repeats * self._count_questions_per_repeat(variables)
        if count > MAX_QUESTIONS:
            raise InputError(
                f"{self.strategy!r} on {variables} variables takes {count:,} questions; "
                f"the limit is {MAX_QUESTIONS:,}. Use 'bfs', fewer repeats, or `votes_per_pair`."
            )

    def _count_questions_per_repeat(self, variables: int) -> int:
        """Return the number of questions without retries. With `votes_per_pair` the number is an estimate."""
        pairs = math.comb(variables, 2)
        if self.strategy == "bfs":
            return variables + 1
        if self.strategy in ("pairwise", "logprobs"):
            return 2 * pairs
        if self.strategy == "probabilities":
            return 4 * pairs
        triples = math.comb(variables, 3)
        if self.votes_per_pair is None:
            return triples
        return min(triples, pairs * self.votes_per_pair // 2)
