"""This module defines what all kinds of trial share."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.errors import InputError
from causal_tasks.llm.settings import Model
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.records import Labels, Outcome, Step
from causal_tasks.runtime.loading import count_imports, read_thread_cpu_seconds
from cluster.processes.memory import MemoryMeter
from cluster.resources import Resources
from cluster.task import Failure, Services, Task, TaskError
from sweeps.spec.recipes import DataRecipe
from sweeps.tasks.data import DataTask, TrialData
from sweeps.tasks.prior import PriorTask

_ONE_CPU = Resources()


@dataclass(slots=True, eq=False, kw_only=True)
class Trial(Task):
    """A `Trial` is a task whose outcome is a row of the results. A subclass must define `compute_outcome`.

    Attributes:
        kind: The name under which the ledger stores trials of this class.
        key: A hash of all that determines the outcome. `resources` and `llms` are no part of it.
        labels: The columns that identify the trial in the results.
        data: The recipe of the trial's data.
        method: The name of what the trial does with its data.
        parameters: The parameters of that method, as values that JSON can hold.
        seed: The seed of the trial's random streams.
        resources: What the trial reserves, and its limits.
        llms: The names of the LLMs that the trial asks as it runs.
        prior_tasks: The tasks that ask LLMs for the trial's prior, until the driver has stored their answers. An
            ensemble may have several.
        elicited_priors: The LLMs' priors by the keys of those tasks, once the driver has stored them all.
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
    prior_tasks: tuple[PriorTask, ...] = ()
    elicited_priors: Mapping[str, ElicitedPrior] | None = None

    @property
    def needs(self) -> Sequence[Task]:
        """A trial needs its data to be made first."""
        return (DataTask(self.data),)

    @property
    def model(self) -> Model | None:
        """The trial asks this LLM as it runs. Running a stored trial again replays that LLM's replies."""
        return None

    @property
    def runs_own_method(self) -> bool:
        """This says whether the method is the user's code, and not a built-in one."""
        return False

    @property
    def requested_metrics(self) -> Sequence[str]:
        """These are the labels of the metrics that the spec asks for. An outcome that lacks one is not finished."""
        return ()

    def serialise(self) -> dict[str, Any]:
        """Return the fields that the ledger stores. Each is a recipe, or a value that JSON can hold."""
        return {"method": self.method, "parameters": self.parameters, "seed": self.seed, "data": self.data}

    @classmethod
    def deserialise(cls, fields: Mapping[str, Any]) -> Self:
        """Rebuild a trial from the fields that `serialise` returned, together with `key` and `labels`."""
        return cls(**fields)

    def attach_priors(self, find_prior: Callable[[str], ElicitedPrior | None]) -> Self | None:
        """Return the trial with the LLMs' priors that it waits for, or None if `find_prior` lacks one of their keys."""
        if not self.prior_tasks:
            return self
        found = {task.key: prior for task in self.prior_tasks if (prior := find_prior(task.key))}
        if len(found) < len(self.prior_tasks):
            return None
        return replace(self, prior_tasks=(), elicited_priors=found)

    def resume_from(self, outcome: Outcome) -> Self:
        """Return a copy that only adds the requested metrics that this earlier outcome lacks."""
        return self

    def complete_scores(self, outcome: Outcome) -> Outcome:
        """Return a stored outcome with the metrics that have been registered since it was stored."""
        return outcome

    def handle_failure(self, failure: Outcome) -> Outcome:
        """Return the outcome to store when running the trial has failed."""
        return failure

    def list_methods_to_load(self) -> tuple[str, ...]:
        """Return the methods that the trial's worker should load first, outside any time limit."""
        return ()

    @abstractmethod
    def compute_outcome(self, services: Services) -> Outcome:
        """Do the trial's work, and return what it gave."""

    def run(self, services: Services) -> Outcome:
        """Return the trial's outcome. A trial that computes without holding a worker keeps its own time and limit."""
        if self.is_llm_only:
            return self.compute_outcome(services)
        if not self.resources.io_bound:
            return self._run_and_measure_memory(services)
        timer = _WorkTimer(services, self.resources.seconds)
        timed_services = replace(services, train=timer.train, report=timer.report, untimed=timer.pause)
        try:
            with count_imports():
                outcome = self.compute_outcome(timed_services)
        except InputError as error:
            raise TaskError(replace(Failure.from_error(error), cause=str(error))) from error
        seconds = timer.check_time()
        times = {"seconds": seconds, "cpu_seconds": seconds, "shared_work": int(timer.used_shared_work)}
        return replace(outcome, metrics={**outcome.metrics, **times})

    def _run_and_measure_memory(self, services: Services) -> Outcome:
        """Return the outcome with its peak memory. Only a trial that has a process to itself can be measured."""
        data: TrialData = services.get_value(self.needs[0])
        input_bytes = sum(array.nbytes for array in (data.dataset.values, *data.dataset.images.values()))
        with MemoryMeter(input_bytes) as meter, count_imports():
            outcome = self.compute_outcome(replace(services, untimed=meter.load_code))
        # Shared work can move to another process, whose size is another.
        size_before_sharing = services.shared.setdefault(f"size of process {os.getpid()}", meter.start_bytes)
        if outcome.metrics.get("shared_work"):
            # The trial needs the memory of the work that it reuses.
            meter.start_bytes = min(meter.start_bytes, size_before_sharing)
        return self.add_peak_memory(outcome, meter.peak_gb)

    def add_peak_memory(self, outcome: Outcome, peak_gb: float) -> Outcome:
        """Return the outcome with the memory that computing it took."""
        return replace(outcome, metrics={**outcome.metrics, "peak_memory_gb": peak_gb})


def collect_prior_keys(trials: Iterable[Trial]) -> set[str]:
    """Return the keys of the LLMs' priors that these trials need."""
    return {task.key for trial in trials for task in trial.prior_tasks}


class _WorkTimer:
    """A `_WorkTimer` times an I/O-bound trial. It counts the trial's own computing and the training done for it."""

    def __init__(self, services: Services, limit: float | None) -> None:
        self.used_shared_work = False
        self._services = services
        self._limit = limit
        self._start = read_thread_cpu_seconds()
        self._training_seconds = 0.0

    def check_time(self) -> float:
        """Return the seconds counted so far. Raise `TaskError` if they exceed the limit."""
        seconds = self._training_seconds + read_thread_cpu_seconds() - self._start
        if self._limit and seconds > self._limit:
            raise TaskError(Failure.timeout(self._limit))
        return seconds

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Leave the time of the block out of the count."""
        paused = read_thread_cpu_seconds()
        try:
            yield
        finally:
            self._start += read_thread_cpu_seconds() - paused

    def train(self, families: Sequence[Family]) -> Sequence[tuple[FittedMechanism, bool]]:
        """Have these families trained, and count the time of those that were not reused."""
        try:
            results = self._services.train(families)
        except TaskError as error:
            if error.failure.status == "timeout" and self._limit:
                raise TaskError(Failure.timeout(self._limit)) from None
            raise
        self._training_seconds += sum(fitted.seconds for fitted, was_trained in results if was_trained)
        if not all(was_trained for _, was_trained in results):
            self.used_shared_work = True
        self.check_time()
        return results

    def report(self, step: Step) -> None:
        """Pass a step on, and then check the time."""
        self._services.report(step)
        self.check_time()
