"""This module simulates an LLM that sees nothing but the agent's prompts, and runs the agent and its baseline."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from causal_tasks import Dataset, Prior, Result
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.discovery.services import Services
from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.chat import Reply, Request
from causal_tasks.llm.prompts.questions import Questioner
from causal_tasks.llm.prompts.topic import Briefing, Topic
from causal_tasks.methods.calibrated.method import CALIBRATED
from causal_tasks.methods.cma.method import CMA
from causal_tasks.priors.elicitation.probabilities import aggregate_answers, ask_probabilities

_LISTED_VARIABLE = re.compile(r'(?m)^- ("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True)
class SimulatedLlm:
    """A `SimulatedLlm` is a chat whose views are fixed in advance. It never proposes a revision.

    Attributes:
        draft: The edges of its first hypothesis.
        tables: The edges that get all the points in the questions for the tables. Any other pair gets no edge.
        answers: The edges that it states when it is asked directly, however often and in whichever order.
        agrees_with_findings: Whether it says what the finding suggests, where a question quotes one.
    """

    draft: Collection[Pair]
    tables: Collection[Pair]
    answers: Collection[Pair]
    agrees_with_findings: bool = False

    def __call__(self, requests: Sequence[Request]) -> list[Reply]:
        """Reply to each request."""
        return [Reply(json.dumps(self._reply(request.messages[-1]["content"]))) for request in requests]

    def _reply(self, prompt: str) -> dict[str, Any]:
        if "Write a note" in prompt:
            return {"note": "I have nothing to add."}
        if "Our draft is still empty" in prompt:
            return {"changes": [{"action": "add", "cause": a, "effect": b} for a, b in sorted(self.draft)]}
        if "This is revision" in prompt:
            return {"changes": []}
        a, b = map(json.loads, _LISTED_VARIABLE.findall(prompt))
        if "Share 100 points" in prompt:
            return self._share_points(a, b, has_edge="Our draft has an edge" in prompt)
        return {"answer": self._answer(a, b, prompt)}

    def _share_points(self, a: str, b: str, has_edge: bool) -> dict[str, Any]:
        keys = ("keep", "flip", "remove") if has_edge else ("forwards", "backwards", "none")
        forwards = 100 * ((a, b) in self.tables)
        backwards = 100 * ((b, a) in self.tables)
        points = (forwards, backwards, max(100 - forwards - backwards, 0))
        # Only a question about a series offers "both".
        return dict(zip(keys, points, strict=True)) | {"both": 0}

    def _answer(self, a: str, b: str, prompt: str) -> str:
        if self.agrees_with_findings and "the data show no dependence" in prompt:
            return "none"
        if '"both"' in prompt and (a, b) in self.answers and (b, a) in self.answers:
            return "both"
        for cause, effect in ((a, b), (b, a)):
            if (cause, effect) in self.answers:
                return f"{cause} -> {effect}"
        if self.agrees_with_findings and "The draft implies" in prompt:
            return f"{min(a, b)} -> {max(a, b)}"
        return "none"


def run_calibrated(
    prior: Prior, dataset: Dataset, seed: int, work: dict[str, Any], expert: Prior | None = None, questions: int = 0
) -> Result:
    """Run `calibrated` on a prior. If there is an expert, it is asked up to that many questions."""
    settings = {"ask": {"expert": "simulated", "questions": questions}} if expert else {}
    context = Context(dataset, seed, work, services=Services(expert=expert))
    return run_method(CALIBRATED, prior, CALIBRATED.parameters(**settings), context)


def run_agent(llm: SimulatedLlm, dataset: Dataset, seed: int, work: dict[str, Any], **settings: object) -> Result:
    """Ask the LLM for its tables, and run the agent. Runs that are given the same `work` share it."""
    topic = Topic(variables=dict.fromkeys(dataset.names, ""), is_series=dataset.design.steps is not None)
    context = Context(dataset, seed, work, services=Services(llm, topic))
    return run_method(CMA, _ask_for_tables(llm, topic), CMA.parameters(**settings), context)


def _ask_for_tables(llm: SimulatedLlm, topic: Topic) -> Prior:
    answers = list(ask_probabilities(Questioner(llm), Briefing(topic, repeat=0, anonymise=False), passages={}))
    return aggregate_answers(answers, topic.variables, origin="simulated LLM")
