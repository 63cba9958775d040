"""This module defines what one run of a method may draw on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

import numpy as np
from pydantic import BaseModel

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.checks import validate_files, validate_metrics
from causal_tasks.discovery.services import Iteration, Services
from causal_tasks.graphs.graph import Graph
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.independence.usable_rows import make_dataset_test
from causal_tasks.randomness import derive_rng

T = TypeVar("T")
AnswerT = TypeVar("AnswerT", bound=BaseModel)
_ANSWER_TOKENS = 512


@dataclass
class Context:
    """A `Context` gives one run of a method its random streams, shared work and services, and collects its steps.

    Attributes:
        dataset: The data of the run.
        seed: The seed from which all of the run's random streams derive.
        work: The values that `shared` has made, by name. Runs on the same data share work by sharing this dictionary.
        truth: The true graph, which only oracle controls are given.
        services: The workers, the LLM, the expert and the trainer of deep SCMs.
        steps: The metrics of each iteration that the method has reported.
        files: The files of those iterations, by relative path.
        used_shared_work: Whether the run has reused a value that an earlier run made.
    """

    dataset: Dataset
    seed: int
    work: dict[str, Any] = field(default_factory=dict)
    truth: Graph | None = None
    services: Services = field(default_factory=Services)
    steps: list[dict[str, float]] = field(default_factory=list, init=False)
    files: dict[str, bytes] = field(default_factory=dict, init=False)
    used_shared_work: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        # Work that was done under another seed must not reach this run.
        for name, value in list(self.work.items()):
            if getattr(value, "seed", None) not in (None, self.seed):
                del self.work[name]
        self._inherited_names = set(self.work)

    def stream(self, purpose: str, *names: str) -> np.random.Generator:
        """Return a random generator that depends only on the run's seed, the purpose and the names."""
        return derive_rng(self.seed, purpose, *names)

    def shared(self, name: str, make: Callable[[], T]) -> T:
        """Return the value of this name, and call `make` for it only if no run on these data has done so yet.

        The value must depend on nothing but the data and its name. One that has an attribute `seed` is shared only
        among runs with that seed.
        """
        if name in self._inherited_names:
            self.used_shared_work = True
        if name not in self.work:
            self.work[name] = make()
        value: T = self.work[name]
        return value

    def test(self, name: str) -> IndependenceTest:
        """Return the conditional independence test of this name, which all runs on these data share."""
        return self.shared(name, lambda: make_dataset_test(name, self.dataset, self.seed))

    @property
    def domain(self) -> str:
        """This is the field that the variables come from, for the prompts of a method that asks an LLM."""
        _, topic = self.services.llm()
        return topic.domain

    @property
    def descriptions(self) -> dict[str, str]:
        """This holds each variable's description, for the prompts of a method that asks an LLM. One may be empty."""
        _, topic = self.services.llm()
        return {name: topic.variables.get(name, "") for name in self.dataset.variables}

    @overload
    def ask(self, prompts: str, schema: None = None, *, repeat: int = ..., answer_tokens: int = ...) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def ask(  # type: ignore[overload-overlap]
        self, prompts: str, schema: type[AnswerT], *, repeat: int = ..., answer_tokens: int = ...
    ) -> AnswerT | None: ...

    @overload
    def ask(
        self, prompts: Iterable[str], schema: None = None, *, repeat: int = ..., answer_tokens: int = ...
    ) -> list[str]: ...

    @overload
    def ask(
        self, prompts: Iterable[str], schema: type[AnswerT], *, repeat: int = ..., answer_tokens: int = ...
    ) -> list[AnswerT | None]: ...

    def ask(
        self,
        prompts: str | Iterable[str],
        schema: type[BaseModel] | None = None,
        *,
        repeat: int = 0,
        answer_tokens: int = _ANSWER_TOKENS,
    ) -> Any:
        """Ask the run's LLM. Replies are cached, and their calls, tokens and cost become metrics of the run.

        The method must declare `Method(llm_calls=...)`. A prompt whose reply is unusable is sent once more.

        Args:
            prompts: One text, or many. Many are sent side by side, within the LLM's rate limits and caps.
            schema: The pydantic class of an answer. Without it, an answer is a text.
            repeat: A number under which the same prompt gets a fresh reply. By default all seeds share their replies.
            answer_tokens: The number of tokens in which an answer fits, not counting the model's reasoning.

        Returns:
            The answer, or a list with the answer to each prompt. Where the replies stayed unusable, the answer is None
            if there is a schema, and otherwise an empty text.

        Raises:
            InputError: If the run has no LLM, an argument is wrong, or the LLM cannot be reached within its caps.
        """
        # Most runs ask nothing, and these modules take time to import.
        from causal_tasks.llm.prompts.own_questions import build_own_questions
        from causal_tasks.llm.prompts.recorded_chat import RecordedChat

        chat, _ = self.services.llm()
        recorded_chat = chat if isinstance(chat, RecordedChat) else RecordedChat(chat)
        questions = build_own_questions(
            [prompts] if isinstance(prompts, str) else prompts, schema, answer_tokens, repeat
        )
        answers = recorded_chat.questioner.ask(questions)
        if schema is None:
            answers = [answer or "" for answer in answers]
        return answers[0] if isinstance(prompts, str) else answers

    def report_step(self, **metrics: float) -> None:
        """Record the metrics of one iteration."""
        self.steps.append({name: float(value) for name, value in validate_metrics(metrics).items()})

    def report_iteration(self, graph: Graph, metrics: Mapping[str, float], files: Mapping[str, bytes]) -> None:
        """Record a step that has a graph. A sweep scores the graph, and shows it while the trial runs."""
        iteration = Iteration(len(self.steps), graph, validate_metrics(metrics), validate_files(files))
        iteration = self.services.on_iteration(iteration)
        self.report_step(**{"predicted_edges": len(graph.edges), **iteration.metrics})
        self.files |= iteration.get_files_by_path()
