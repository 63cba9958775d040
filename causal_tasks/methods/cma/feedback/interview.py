"""This module asks the LLM about single pairs: first those with a finding, and then the most uncertain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.discovery.context import Context
from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.questions import Questioner
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.methods.calibrated.questions.choice import choose_by_expected_gain
from causal_tasks.methods.calibrated.questions.evidence import Answer
from causal_tasks.methods.calibrated.questions.experts import LlmExpert
from causal_tasks.methods.calibrated.questions.questioning import find_open_pairs
from causal_tasks.methods.cma.feedback.findings import Finding
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior, Reason


class EdgePosterior(NamedTuple):
    """This holds each edge's probability, and any adjacency matrices that were drawn. Causes are in rows."""

    edge_probabilities: np.ndarray
    graphs: np.ndarray | None


class AskedPair(NamedTuple):
    """An `AskedPair` holds a pair that the LLM was asked about, the finding that it was shown, and its answer."""

    pair: Pair
    finding: Finding | None
    answer: Answer

    def describe_answer(self) -> str:
        """Return the answer in a few words."""
        a, b = self.pair
        if self.answer is None:
            return "no usable answer"
        words = {(1.0, 0.0): f"{a} -> {b}", (0.0, 1.0): f"{b} -> {a}", (1.0, 1.0): "both", (0.0, 0.0): "none"}
        forwards, backwards = self.answer
        return words.get(
            self.answer, f"the two orders disagree: {forwards:.0%} for {a} -> {b}, {backwards:.0%} for {b} -> {a}"
        )


class Interview:
    """An `Interview` puts direct questions to the LLM. No pair is asked about twice, since its errors would repeat.

    Args:
        prior: The prior, whose constraints need no asking.
        batch_size: The most pairs to ask about in one iteration.
        context: The run's data, seed and LLM.
        attempts: The number of attempts at each question.

    Attributes:
        questioner: The record of these questions. It is kept apart from the global phase's, because the agent can do
            without these answers.
        reasons: The LLM's reason for each edge that it stated in the latest batch.
        has_given_up: Whether a whole batch went unanswered, after which nothing more is asked.
    """

    def __init__(self, prior: Prior | None, batch_size: int, context: Context, attempts: int) -> None:
        chat, topic = context.services.llm()
        self.questioner = Questioner(chat, attempts)
        self._briefing = Briefing(topic, repeat=context.seed, anonymise=False)
        self._batch_size = batch_size
        self._names = context.dataset.names
        self._is_series = context.dataset.design.steps is not None
        # The images come after the columns, and no question is about one.
        open_pairs = find_open_pairs(Constraints(prior, context.dataset.variables), self._is_series).tolist()
        self._unasked = {self._name_pair(a, b): (a, b) for a, b in open_pairs if b < len(self._names)}
        self._answers: list[Answer] = []
        self.reasons: list[Reason] = []
        self.has_given_up = False

    def ask(self, findings: Sequence[Finding], posterior: EdgePosterior) -> list[AskedPair]:
        """Ask about one batch of new pairs, and return them with their answers.

        Args:
            findings: The findings against the draft, the most telling first.
            posterior: What is known of the edges so far, by which the rest of the batch is chosen.
        """
        chosen = {} if self.has_given_up else self._choose_pairs(findings, posterior)
        sentences = {frozenset(pair): finding.describe() for pair, finding in chosen.items() if finding}
        expert = LlmExpert(self.questioner, self._briefing)
        answers = expert.ask(list(chosen), sentences)
        self.reasons = expert.reasons
        self._answers += answers.values()
        if answers and all(answer is None for answer in answers.values()):
            self.has_given_up = True
        return [AskedPair(pair, finding, answers[pair]) for pair, finding in chosen.items()]

    def get_metrics(self) -> dict[str, float]:
        """Return the numbers of pairs that were asked about, and that got no usable answer."""
        return {"questions": len(self._answers), "unanswered_questions": self._answers.count(None)}

    def _choose_pairs(self, findings: Sequence[Finding], posterior: EdgePosterior) -> dict[Pair, Finding | None]:
        """Take a batch from the pairs that are still unasked, and return each with its finding if it has one."""
        chosen: dict[Pair, Finding | None] = {}
        for finding in findings:
            pair = (min(finding.pair), max(finding.pair))
            if pair in self._unasked and len(chosen) < self._batch_size:
                del self._unasked[pair]
                chosen[pair] = finding
        room = self._batch_size - len(chosen)
        if room and self._unasked:
            candidates = np.array(list(self._unasked.values()))
            for a, b in choose_by_expected_gain(*posterior, candidates, room, self._is_series):
                pair = self._name_pair(a, b)
                del self._unasked[pair]
                chosen[pair] = None
        return chosen

    def _name_pair(self, a: int, b: int) -> Pair:
        first, second = sorted((self._names[a], self._names[b]))
        return first, second
