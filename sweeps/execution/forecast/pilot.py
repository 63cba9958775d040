"""This module runs a pilot: a small sample of a sweep's trials, whose outcomes the sweep then reuses.

A pilot registers no sweep, writes nothing to MLflow, and calls no LLM. A trial whose prior is neither stored nor cached
is timed with a *stand-in*, the prior that the cached replies alone give, and its outcome is thrown away.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.dry_run import DryRunChat
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.records import Outcome, Step
from cluster.processes.memory import measure_largest_process
from cluster.task import Task
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.forecast.grid import TrialGrid
from sweeps.execution.forecast.model import CostModel
from sweeps.execution.forecast.sampling import PilotSampler
from sweeps.execution.llm_usage import run_from_cache
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.storage.ledger_rows import serialise_outcome
from sweeps.storage.trial_costs import CostLedger, TrialCost
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial

# Starting Ray pays only for a pilot that has this much CPU time still to spend.
_MIN_SECONDS_FOR_RAY = 60
_REPORT_EVERY_SECONDS = 15
_MEASURE_EVERY_SECONDS = 1


@dataclass
class Pilot:
    """A `Pilot` holds what is known about the costs of a sweep's trials.

    Attributes:
        cpu_model: The model of CPU time, which has learnt from all of `costs`.
        costs: The cost of each trial that has been timed, now or earlier, by key.
        new_keys: The keys of those that this pilot ran.
        stand_in_keys: The keys of those that ran with a stand-in for their prior, and so have to run again.
        errors: The error of each trial that failed or timed out in this pilot.
        largest_process_gb: The most memory that a process was seen to hold while fits or agents ran.
        was_interrupted: Whether Ctrl-C cut the pilot short.
    """

    cpu_model: CostModel
    costs: dict[str, TrialCost]
    new_keys: list[str] = field(default_factory=list)
    stand_in_keys: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)
    largest_process_gb: float = 0
    was_interrupted: bool = False


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def make_cpu_model(grid: TrialGrid) -> CostModel:
    """Return a model of the trials' own CPU time."""
    return CostModel(grid, lambda cost: cost.cpu_seconds)


def run_pilot(plan: Plan, workspace: Workspace, cpus: int, report: Callable[[str], None]) -> Pilot:
    """Run a sample of the trials that the ledger lacks, and store their outcomes. Ctrl-C only ends the sample early.

    Args:
        plan: The plan of the sweep.
        workspace: The workspace, which is locked meanwhile.
        cpus: The most cores to use, unless a trial reserves more. A short pilot uses one, and starts no Ray.
        report: A function that shows a line on the pilot's progress.

    Raises:
        InputError: If `cpus` is below 1, the workspace is in use or full, or a trial asks for resources that this
            machine lacks.
    """
    options = RunOptions(cpus=cpus, offline=True)
    with workspace.lock_for_writing(), CostLedger(workspace, write=True) as ledger:
        for table_hash, table in plan.tables.items():
            workspace.save_table(table_hash, table)
        runner = _PilotRunner(plan, workspace, ledger, report)
        needed_cpus = max(1, *(trial.resources.cpus for trial in plan.trials))
        usable_cpus = min(cpus, count_cores())
        try:
            is_complete = runner.run(replace(options, cpus=needed_cpus), may_grow=usable_cpus > needed_cpus)
            if not is_complete:
                runner.run(replace(options, cpus=usable_cpus), may_grow=False)
        except KeyboardInterrupt:
            if not runner.pilot.costs:
                raise
            runner.pilot.was_interrupted = True
    return runner.pilot


@dataclass(frozen=True)
class _FreePrior:
    """A `_FreePrior` is had without asking an LLM. It is only a stand-in if some of its replies are missing."""

    prior: ElicitedPrior
    is_stand_in: bool


class _PilotRunner:
    """A `_PilotRunner` runs the rounds that the sampler chooses, and tells the model what they took."""

    def __init__(self, plan: Plan, workspace: Workspace, ledger: CostLedger, report: Callable[[str], None]) -> None:
        self._plan = plan
        self._workspace = workspace
        self._ledger = ledger
        self._report = report
        self._reported_at = time.monotonic()
        self._measured_at = 0.0
        self._find_free_prior = cache(self._make_free_prior)
        self._prior_tasks = {task.key: task for trial in plan.trials for task in trial.prior_tasks}

        statuses = ledger.read_statuses(plan.trials)
        # A trial that lacks only a requested metric has had nearly all of its time.
        finished = (trial for trial in plan.trials if trial.key in statuses or ledger.find_incomplete_outcome(trial))
        costs = ledger.read_costs(finished)
        self._grid = TrialGrid(plan.trials, plan.tables)
        self.pilot = Pilot(make_cpu_model(self._grid), costs)
        self.pilot.cpu_model.load(costs)
        spent_before = sum(costs[key].cpu_seconds for key in costs.keys() & ledger.list_unclaimed_keys())
        can_run = np.array([not trial.llms for trial in plan.trials])
        self._sampler = PilotSampler(self.pilot.cpu_model, can_run, spent_before)

    def run(self, options: RunOptions, may_grow: bool) -> bool:
        """Run rounds, and return whether the pilot is complete. With `may_grow`, stop once more cores would pay."""
        progress = Progress(0, 0, 0, shown=False)
        with _PilotDispatcher(self._plan, self._workspace, self._ledger, options, progress, self._record) as dispatcher:
            while len(numbers := self._sampler.choose_round()):
                trials = [self._prepare(self._plan.trials[number]) for number in numbers]
                self._ledger.store_unclaimed([trial for trial in trials if trial.key not in self.pilot.stand_in_keys])
                dispatcher.add(trials)
                self._sampler.workers = dispatcher.workers
                has_io_bound_trials = any(trial.resources.io_bound for trial in trials)
                for _ in dispatcher.iterate_records():
                    self._watch(has_io_bound_trials)
                if may_grow and self._sampler.budget_left > _MIN_SECONDS_FOR_RAY:
                    return False
        return True

    def _prepare(self, trial: Trial) -> Trial:
        """Return the trial, with a stand-in for its prior if that would have to be asked for."""
        if not any(self._find_free_prior(task.key).is_stand_in for task in trial.prior_tasks):
            return trial
        self.pilot.stand_in_keys.add(trial.key)
        return trial.attach_priors(lambda key: self._find_free_prior(key).prior) or trial

    def _make_free_prior(self, prior_key: str) -> _FreePrior:
        """Return the stored prior, or else the one that the cached replies alone give."""
        if stored_prior := self._ledger.read_elicited_prior(prior_key):
            return _FreePrior(stored_prior, is_stand_in=False)
        task = self._prior_tasks[prior_key]
        with ReplyCache(self._workspace.folder) as replies:
            chats = [DryRunChat(replies, self._plan.llms[name]) for name in task.llms]
            prior: ElicitedPrior = run_from_cache(task, chats)
        return _FreePrior(prior, is_stand_in=any(chat.misses for chat in chats))

    def _record(self, trial: Trial, outcome: Outcome) -> bool:
        """Learn from a trial that has ended, and return whether its outcome is to be stored."""
        if outcome.status == "blocked":
            return False
        pilot = self.pilot
        cost = TrialCost.from_outcome(trial, outcome, len(serialise_outcome(outcome)))
        pilot.costs[trial.key] = cost
        pilot.new_keys.append(trial.key)
        pilot.cpu_model.record(self._grid.find([trial.key])[0], cost)
        if outcome.status != "ok":
            pilot.errors.append(f"{trial.method} on {trial.labels.dataset}: {outcome.error}")
        return trial.key not in pilot.stand_in_keys

    def _watch(self, has_io_bound_trials: bool) -> None:
        """Show the progress now and then, and measure the memory of trials that cannot measure their own."""
        now = time.monotonic()
        if has_io_bound_trials and now - self._measured_at > _MEASURE_EVERY_SECONDS:
            self._measured_at = now
            self.pilot.largest_process_gb = max(self.pilot.largest_process_gb, measure_largest_process())
        if now - self._reported_at > _REPORT_EVERY_SECONDS:
            self._reported_at = now
            self._report(
                f"Pilot: {len(self.pilot.new_keys):,} trials have taken {self._sampler.spent:,.0f} s of CPU time. "
                "Ctrl-C gives the forecast so far."
            )


class _PilotDispatcher(Dispatcher):
    """A `_PilotDispatcher` leaves MLflow alone, and stores only the outcomes for which `record` returns True."""

    def __init__(
        self,
        plan: Plan,
        workspace: Workspace,
        ledger: CostLedger,
        options: RunOptions,
        progress: Progress,
        record: Callable[[Trial, Outcome], bool],
    ) -> None:
        super().__init__(plan, workspace, ledger, options, None, progress)
        self._record = record

    def _keep_outcome(self, trial: Trial, outcome: Outcome) -> None:
        if self._record(trial, outcome):
            super()._keep_outcome(trial, outcome)

    def _keep_step(self, task: Task, step: Step) -> None:
        """Drop the step. A pilot has no live view, and a stored outcome brings its steps and files along."""
