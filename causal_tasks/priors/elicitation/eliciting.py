"""A prior from an LLM."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from causal_tasks.data.loading.variables import Variables
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.io.workspace_folder import WorkspaceLike, workspace_folder
from causal_tasks.llm.chat import Chat
from causal_tasks.llm.gateway.local import chat_here
from causal_tasks.llm.prompts.questions import Questioner, answered
from causal_tasks.llm.prompts.templates import OF_STRATEGY, templates_in
from causal_tasks.llm.prompts.topic import Briefing, Topic, topic_of
from causal_tasks.llm.retrieval import Evidence, Retrieval, RetrievalSettings
from causal_tasks.llm.settings import Llm, Model
from causal_tasks.names import tidy
from causal_tasks.parameters import Parameters, validate
from causal_tasks.priors.combination import combined
from causal_tasks.priors.conversion import PriorLike, prior_over
from causal_tasks.priors.elicitation.bfs import bfs
from causal_tasks.priors.elicitation.pairwise import pairwise
from causal_tasks.priors.elicitation.probabilities import Answer, prior_from_answers, probabilities
from causal_tasks.priors.elicitation.triplet import triplet
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.votes import Vote, prior_from_votes

# Part of every asked prior's key: raise it whenever prompts change, or the same replies give another prior.
ELICITATION_VERSION = 1
MAX_QUESTIONS = 200_000


class Strategy(Parameters):
    strategy: Literal["pairwise", "bfs", "triplet", "probabilities"] = "bfs"
    repeats: int = Field(default=1, ge=1, le=1000)
    first_repeat: int = Field(default=0, ge=0)
    anonymise: bool = False
    votes_per_pair: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _only_triplets_are_thinned(self) -> Self:
        if self.votes_per_pair is not None and self.strategy != "triplet":
            raise ValueError("`votes_per_pair` is for the strategy 'triplet'")
        return self

    @property
    def prompts(self) -> tuple[str, ...]:
        """The names of their templates."""
        return OF_STRATEGY[self.strategy]

    def check_retrieval(self) -> None:
        if self.strategy != "probabilities" or self.anonymise:
            raise InputError("`retrieval` is for the strategy 'probabilities', with the variables' own names.")

    def settled(self, known: Prior | None, is_series: bool) -> tuple[Pair, ...] | None:
        """The edges that constraints decide, as far as that spares this strategy a question."""
        if known is None:
            return None
        edges = {belief[:2] for belief in known.beliefs if belief.constraint}
        edges |= set() if is_series else {(b, a) for a, b in known.constrained("required")}
        return tuple(sorted((a, b) for a, b in edges if self.strategy == "bfs" or (b, a) in edges)) or None

    def check_size(self, variables: int) -> None:
        pairs, triples = math.comb(variables, 2), math.comb(variables, 3)
        thinned = triples if self.votes_per_pair is None else min(triples, pairs * self.votes_per_pair // 2)
        counts = {"pairwise": 2 * pairs, "bfs": variables + 1, "triplet": thinned, "probabilities": 4 * pairs}
        count = self.repeats * counts[self.strategy]
        if count > MAX_QUESTIONS:
            raise InputError(
                f"{self.strategy!r} on {variables} variables takes {count:,} questions; "
                f"the limit is {MAX_QUESTIONS:,}. Use 'bfs', fewer repeats, or `votes_per_pair`."
            )


@dataclass(frozen=True)
class Elicited:
    prior: Prior
    metrics: Mapping[str, float]
    transcript: Sequence[Mapping[str, Any]] = ()


class Elicitation(Parameters):
    """All that determines an LLM's prior, but for its replies."""

    model: Model
    topic: Topic
    strategy: Strategy
    retrieval: Retrieval | None = None
    settled: tuple[Pair, ...] | None = None
    version: int = ELICITATION_VERSION

    def run(self, chat: Chat, embedder: Chat | None = None, threads: int = 1) -> Elicited:
        """Repeats go side by side on `threads`; the result does not depend on how many.

        Raises:
            Blocked: If most questions get no usable answer.
        """
        return answered(partial(self._run, chat, embedder, threads))

    def _run(self, chat: Chat, embedder: Chat | None, threads: int, attempts: int) -> tuple[Elicited, Questioner]:
        first, reading = self.strategy.first_repeat, Questioner(embedder or chat)
        evidence = self.retrieval.evidence(reading.embedded, self.topic) if self.retrieval else {}
        questioners = {repeat: Questioner(chat, attempts) for repeat in range(first, first + self.strategy.repeats)}
        has_tables = self.strategy.strategy == "probabilities"
        ask: Callable[[int, Questioner], list[Any]] = partial(self._answers, evidence) if has_tables else self._votes
        if min(threads, len(questioners)) == 1:
            ballots = list(map(ask, questioners, questioners.values()))
        else:
            with ThreadPoolExecutor(threads) as executor:
                ballots = list(executor.map(ask, questioners, questioners.values()))
        origin, votes = f"{self.model.model}, {self.strategy.strategy}", [vote for each in ballots for vote in each]
        prior = (prior_from_answers if has_tables else prior_from_votes)(votes, self.topic.variables, origin)
        whole = Questioner.joined(chat, questioners.values())
        metrics = {"llm_invented_names": 0, **whole.metrics(), "prior_unknown_pairs": len(prior.unknown())}
        metrics |= {"embedding_tokens": reading.counts["llm_prompt_tokens"]} if self.retrieval else {}
        return Elicited(prior, metrics, [*reading.transcript, *whole.transcript]), whole

    def _briefing(self, repeat: int) -> Briefing:
        return Briefing(self.topic, repeat, self.strategy.anonymise, self.settled or ())

    def _answers(self, evidence: Evidence, repeat: int, questioner: Questioner) -> list[Answer]:
        return list(probabilities(questioner, self._briefing(repeat), evidence))

    def _votes(self, repeat: int, questioner: Questioner) -> list[Vote]:
        briefing = self._briefing(repeat)
        votes: Iterator[Vote]
        if self.strategy.strategy == "triplet":
            votes = triplet(questioner, briefing, self.strategy.votes_per_pair)
        else:
            votes = (bfs if self.strategy.strategy == "bfs" else pairwise)(questioner, briefing)
        return [Vote((briefing.true_names[a], briefing.true_names[b]), share, why) for (a, b), share, why in votes]


def elicit(
    names: Iterable[object],
    llm: str | Mapping[str, Any],
    *,
    domain: str | None = None,
    descriptions: Mapping[str, str] | None = None,
    workspace: WorkspaceLike = None,
    offline: bool = False,
    known: PriorLike | None = None,
    series: bool = False,
    prompt: str | os.PathLike[str] | None = None,
    **strategy: Any,
) -> Prior:
    """Ask an LLM for a prior over `names`, such as a table's columns. Replies are cached in the workspace.

    Args:
        names: The variables.
        llm: A model's name, or its settings as in a spec's `llms`.
        domain: The field that the variables come from.
        descriptions: By variable.
        workspace: Where the cache is.
        offline: Use only cached replies.
        known: A prior whose required and forbidden edges need no asking. The result is combined with it.
        series: Whether the variables are time series, between which there can be feedback.
        prompt: A file of templates, in place of the default prompts.
        **strategy: `strategy`, `repeats`, `anonymise` and the rest, as for a spec's `llm` prior.

    Returns:
        A prior in which a pair that the model gave no usable answer on is unknown. Its `reasons` are the model's.

    Raises:
        InputError: For wrong settings, a refusal, an outage, a cap that is reached, a miss when offline, or
            if most questions get no usable answer.

    Example:
        >>> prior = causal_tasks.elicit(frame.columns, "openai/gpt-4o", strategy="pairwise")  # doctest: +SKIP
    """
    settings = validate(Llm, {"model": llm} if isinstance(llm, str) else llm, "the LLM")
    described = {str(name): text for name, text in (descriptions or {}).items()}
    variables = validate(Variables, {"domain": domain, "descriptions": described}, "the variables")
    topic = topic_of([tidy(name) for name in names], variables, is_series=series)
    given = prior_over(known, list(topic.variables))
    asking = validate(Strategy, strategy, "the prior")
    topic = topic.worded(templates_in(prompt, asking.prompts), asking.prompts)
    asked = elicit_here(settings, topic, asking, workspace, offline, known=given)
    return combined({"the LLM": asked.prior, "`known`": given}) or asked.prior


def elicit_here(
    llm: Llm,
    topic: Topic,
    strategy: Strategy,
    workspace: WorkspaceLike,
    offline: bool,
    retrieval: RetrievalSettings | None = None,
    known: Prior | None = None,
) -> Elicited:
    strategy.check_size(len(topic.variables))
    folder, documents = workspace_folder(workspace), None
    if retrieval:
        strategy.check_retrieval()
        documents = retrieval.read(Path(retrieval.folder).expanduser())
    with ExitStack() as stack:
        chats = [
            stack.enter_context(chat_here(each, folder, offline))
            for each in (llm, retrieval and retrieval.embedder)
            if each
        ]
        settled = strategy.settled(known, topic.is_series)
        asking = Elicitation(model=llm.identity(), topic=topic, strategy=strategy, retrieval=documents, settled=settled)
        return asking.run(chats[0], chats[-1])
