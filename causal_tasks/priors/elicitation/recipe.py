"""This module defines `Elicitation`, the recipe for one prior from an LLM, and runs it on a chat."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.chat import Chat
from causal_tasks.llm.prompts.questions import Questioner, run_until_answered
from causal_tasks.llm.prompts.topic import Briefing, Topic
from causal_tasks.llm.retrieval import PassagesByPair, Retrieval
from causal_tasks.llm.settings import Model
from causal_tasks.parameters import Parameters
from causal_tasks.priors.elicitation.bfs import ask_breadth_first
from causal_tasks.priors.elicitation.logprobs import ask_for_letters
from causal_tasks.priors.elicitation.pairwise import ask_pairwise
from causal_tasks.priors.elicitation.probabilities import aggregate_answers, ask_probabilities
from causal_tasks.priors.elicitation.strategy import Strategy
from causal_tasks.priors.elicitation.triplet import ask_triplets
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.votes import Vote, aggregate_votes

T = TypeVar("T")
# This is part of every elicited prior's key. Raise it whenever prompts change, or the same replies give another prior.
ELICITATION_VERSION = 1


@dataclass(frozen=True)
class ElicitedPrior:
    """This record holds a prior from an LLM, with the metrics and the transcript of the questions behind it."""

    prior: Prior
    metrics: Mapping[str, float]
    transcript: Sequence[Mapping[str, Any]] = ()


class Elicitation(Parameters):
    """An `Elicitation` holds all that determines an LLM's prior, apart from the replies.

    Attributes:
        model: The model to ask.
        topic: The variables, and what the model is told about them.
        strategy: The kind and the number of the questions.
        retrieval: The documents from which questions quote passages.
        settled: The edges that constraints decide, which need no question.
        version: The version of the prompts, and of the way in which replies are read.
    """

    model: Model
    topic: Topic
    strategy: Strategy
    retrieval: Retrieval | None = None
    settled: tuple[Pair, ...] | None = None
    version: int = ELICITATION_VERSION

    def run(self, chat: Chat, embedder: Chat | None = None, threads: int = 1) -> ElicitedPrior:
        """Ask the questions, and return the prior that the answers give.

        Args:
            chat: A chat that reaches the model.
            embedder: A chat that reaches the embedding model, for retrieval. The default is `chat`.
            threads: The number of repeats to run side by side. The result does not depend on it.

        Raises:
            Blocked: If most questions get no usable answer.
        """
        return run_until_answered(partial(self._run_with_attempts, chat, embedder or chat, threads))

    def _run_with_attempts(
        self, chat: Chat, embedder: Chat, threads: int, attempts: int
    ) -> tuple[ElicitedPrior, Questioner]:
        """Return the prior, and a questioner that holds the records of all repeats."""
        embedding_record = Questioner(embedder)
        passages: PassagesByPair = {}
        if self.retrieval:
            passages = self.retrieval.find_passages(embedding_record.request_embeddings, self.topic)

        first_repeat = self.strategy.first_repeat
        repeats = range(first_repeat, first_repeat + self.strategy.repeats)
        questioners = {repeat: Questioner(chat, attempts) for repeat in repeats}
        origin = f"{self.model.model}, {self.strategy.strategy}"
        if self.strategy.strategy == "probabilities":
            answers = self._run_repeats(partial(ask_probabilities, passages=passages), questioners, threads)
            prior = aggregate_answers(answers, self.topic.variables, origin)
        else:
            votes = self._run_repeats(self._ask_for_votes, questioners, threads)
            prior = aggregate_votes(votes, self.topic.variables, origin)

        merged = Questioner.merge(chat, questioners.values())
        metrics = {"llm_invented_names": 0, **merged.get_metrics(), "prior_unknown_pairs": len(prior.unknown())}
        if self.retrieval:
            metrics["embedding_tokens"] = embedding_record.counts["llm_prompt_tokens"]
        return ElicitedPrior(prior, metrics, [*embedding_record.transcript, *merged.transcript]), merged

    def _run_repeats(
        self, ask: Callable[[Questioner, Briefing], Iterator[T]], questioners: Mapping[int, Questioner], threads: int
    ) -> list[T]:
        """Run `ask` once for each repeat, with that repeat's questioner, and join the results in order."""

        def run_repeat(repeat: int) -> list[T]:
            briefing = Briefing(self.topic, repeat, anonymise=self.strategy.anonymise, settled=self.settled or ())
            return list(ask(questioners[repeat], briefing))

        if min(threads, len(questioners)) == 1:
            results = [run_repeat(repeat) for repeat in questioners]
        else:
            with ThreadPoolExecutor(threads) as executor:
                results = list(executor.map(run_repeat, questioners))
        return list(chain.from_iterable(results))

    def _ask_for_votes(self, questioner: Questioner, briefing: Briefing) -> Iterator[Vote]:
        """Yield the votes of one repeat, under the variables' true names."""
        if self.strategy.strategy == "triplet":
            votes = ask_triplets(questioner, briefing, self.strategy.votes_per_pair)
        elif self.strategy.strategy == "bfs":
            votes = ask_breadth_first(questioner, briefing)
        elif self.strategy.strategy == "logprobs":
            votes = ask_for_letters(questioner, briefing)
        else:
            votes = ask_pairwise(questioner, briefing)
        for (cause, effect), share, explanation in votes:
            yield Vote((briefing.true_names[cause], briefing.true_names[effect]), share, explanation)
