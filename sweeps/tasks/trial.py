"""What all kinds of trial share. A trial is a task whose outcome is a row of the results."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.errors import InputError
from causal_tasks.llm.settings import Model
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.records import Labels, Outcome
from cluster.resources import Resources
from cluster.task import Failure, Services, Task, TaskError
from sweeps.spec.recipes import DataRecipe
from sweeps.tasks.data import DataTask
from sweeps.tasks.prior import PriorTask

_ONE_CPU = Resources()


@dataclass(slots=True, eq=False, kw_only=True)
class Trial(Task):
    """`method` and `parameters` say what it does with `data`. `resources` and `llms` are no part of its key.

    One that needs an LLM's prior is `asking` for it until the driver has stored it, and then has it as `asked`.
    """

    kind: ClassVar[str]
    key: str
    labels: Labels
    data: DataRecipe
    method: str
    parameters: dict[str, Any]
    seed: int
    resources: Resources = _ONE_CPU
    llms: tuple[str, ...] = ()
    asking: PriorTask | None = None
    asked: ElicitedPrior | None = None

    @property
    def needs(self) -> Sequence[Task]:
        return (DataTask(self.data),)

    @property
    def model(self) -> Model | None:
        """The LLM that it asks as it runs, for replaying its replies."""
        return None

    def answered(self, asked: ElicitedPrior) -> Self:
        return replace(self, asking=None, asked=asked)

    def stored(self) -> dict[str, Any]:
        """Its fields that the ledger keeps: JSON, or recipes."""
        return {"method": self.method, "parameters": self.parameters, "seed": self.seed, "data": self.data}

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> Self:
        """From `stored`, with `key` and `labels`. Earlier formats have further fields, which are empty."""
        return cls(**{name: value for name, value in fields.items() if value not in (None, "")})

    def scored(self, outcome: Outcome) -> Outcome:
        """A stored outcome, with the metrics that were registered since."""
        return outcome

    def measures(self) -> Sequence[str]:
        """The labels of the metrics that its spec asks for. An outcome that lacks one is not finished."""
        return ()

    def resumed(self, outcome: Outcome) -> Self:
        """So that it only adds the `measures` that this outcome lacks."""
        return self

    def after_failure(self, failure: Outcome) -> Outcome:
        """What to store if running it fails."""
        return failure

    def warm_up(self) -> tuple[str, ...]:
        """The methods that its worker should load, outside any time limit."""
        return ()

    @abstractmethod
    def outcome(self, services: Services) -> Outcome:
        """Do its work."""

    def run(self, services: Services) -> Outcome:
        if not self.resources.io_bound or self.is_llm_only:
            return self.outcome(services)
        timer = _Timer(services, self.resources.seconds)
        try:
            outcome = self.outcome(replace(services, train=timer.train, report=timer.report, untimed=timer.pause))
        except InputError as error:
            raise TaskError(replace(Failure.from_error(error), cause=str(error))) from error
        seconds = timer.seconds()
        times = {"seconds": seconds, "cpu_seconds": seconds, "shared_work": int(timer.used_shared_work)}
        return replace(outcome, metrics={**outcome.metrics, **times})


class _Timer:
    """The time of a trial that waits is its own computing, and its share of the training that was done for it."""

    def __init__(self, services: Services, limit: float | None) -> None:
        self._services, self._limit = services, limit
        self._start, self._training_seconds, self.used_shared_work = time.thread_time(), 0.0, False

    def seconds(self) -> float:
        taken = self._training_seconds + time.thread_time() - self._start
        if self._limit and taken > self._limit:
            raise TaskError(Failure.timeout(self._limit))
        return taken

    @contextmanager
    def pause(self) -> Iterator[None]:
        paused = time.thread_time()
        try:
            yield
        finally:
            self._start += time.thread_time() - paused

    def train(self, families: Sequence[Family]) -> Sequence[tuple[FittedMechanism, bool]]:
        try:
            answer = self._services.train(families)
        except TaskError as error:
            if error.failure.status == "timeout" and self._limit:
                raise TaskError(Failure.timeout(self._limit)) from None
            raise
        self._training_seconds += sum(fitted.seconds for fitted, was_trained in answer if was_trained)
        self.used_shared_work |= not all(was_trained for _, was_trained in answer)
        self.seconds()
        return answer

    def report(self, step: Any) -> None:
        self._services.report(step)
        self.seconds()
