"""This module gets each trial its outcome, from the ledger and the LLM cache if they suffice, or from an executor."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cache
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import is_full
from causal_tasks.io.workspace_folder import FolderWatch
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.dry_run import DryRunChat
from causal_tasks.llm.gateway.local import build_offline_error
from causal_tasks.plug_ins.loading import SLOW_IMPORT_SECONDS
from causal_tasks.records import Outcome, Step, TrialRecord
from cluster.execution.executor import Executor
from cluster.task import Failure, Task
from sweeps.execution.executors import check_resources, open_executor
from sweeps.execution.forecast.schedule import Schedule
from sweeps.execution.llm_usage import run_from_cache
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.tracking.tracker import Tracker
from sweeps.storage.ledger import Ledger
from sweeps.storage.trial_costs import TrialCost
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial

_logger = logging.getLogger(__name__)


class Dispatcher(AbstractContextManager["Dispatcher"]):
    """A `Dispatcher` runs trials, and commits their outcomes to the ledger before it hands them to the tracker.

    A trial that needs an LLM's prior is held back until that prior has been stored. The executor is opened only when
    there is work for it, so a sweep that is already finished starts no Ray.

    Trials start in the order that `order_trials` describes. If the progress line has a schedule, the dispatcher tells
    it what each trial took, and reorders the queue as it learns. Otherwise lengths are guessed from the data's size.

    Args:
        plan: The plan that the trials belong to.
        workspace: The workspace, which receives the trials' files and transcripts.
        ledger: The workspace's ledger, open for writing.
        options: The options of this run.
        tracker: The tracker that copies outcomes to MLflow, or None to leave MLflow alone.
        progress: The progress line.
        keeps_work: Whether shared work is kept for the trials that are added later.
    """

    def __init__(
        self,
        plan: Plan,
        workspace: Workspace,
        ledger: Ledger,
        options: RunOptions,
        tracker: Tracker | None,
        progress: Progress,
        keeps_work: bool = False,
    ) -> None:
        self._plan = plan
        self._workspace = workspace
        self._ledger = ledger
        self._options = options
        self._tracker = tracker
        self._progress = progress
        self._keeps_work = keeps_work
        self._uncommitted: list[TrialRecord] = []
        # The key of each prior that is being asked for maps to the trials that need it.
        self._trials_awaiting_prior: dict[str, list[Trial]] = {}
        # A trial may need several priors. It is taken out once it has them all, or one of them has failed.
        self._waiting_trials: set[Trial] = set()
        self._stack = ExitStack()
        self._folder_watch = FolderWatch(workspace.folder)
        self._executor: Executor | None = None

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def workers(self) -> int:
        """This many trials of one CPU can run at once. The number is 0 until the executor is open."""
        return self._executor.workers if self._executor else 0

    @property
    def note(self) -> str:
        """This text tells the progress line what else is happening."""
        notes = _describe_activity(self._executor) if self._executor else []
        if self._tracker and (tracker_note := self._tracker.note):
            notes.append(tracker_note)
        return ", ".join(notes)

    @property
    def warning(self) -> str | None:
        """This warning is for the end of a run whose trainers did not use their GPUs. Other runs have none."""
        if self._executor and self._executor.training.missed_gpus:
            return "Trainers had GPUs reserved, but torch saw none. Install its CUDA build, or set `gpus` to 0."
        return None

    def add(self, trials: Sequence[Trial]) -> None:
        """Have the trials run, each after the LLM's prior that it needs. Give them in the order of their plan."""
        tasks = self._make_tasks(trials)
        if any(task.is_llm_only for task in tasks):
            # The cache is opened for writing, so that a workspace which cannot hold it is reported as such, and not
            # later as a dead actor.
            with ReplyCache(self._workspace.folder, write=not self._options.offline) as replies:
                tasks = [remaining for task in tasks for remaining in self._answer_from_cache(task, replies)]
        if tasks:
            if self._executor is None:
                self._executor = self._open_executor(trials)
            self._submit(self._executor, tasks)

    def iterate_records(self) -> Iterator[list[TrialRecord]]:
        """Yield records as they are committed, in lists that may be empty. Trials may be added between two lists.

        Raises:
            InputError: If the disk is full, the workspace was moved, or a failure ends the run.
        """
        while self._uncommitted or (self._executor and self._executor.unfinished):
            fatal_cause = self._poll(self._executor) if self._executor else None
            records = self._uncommitted
            self._uncommitted = []
            # If the workspace was moved, the trials' files may have gone to the old path.
            self._folder_watch.check()
            if is_full(self._workspace.folder):
                # Only successes are kept, since the other trials may have failed for lack of space alone.
                self._ledger.commit(record for record in records if record.outcome.status == "ok")
                self._workspace.check_space()
            self._ledger.commit(records)
            if self._tracker:
                self._tracker.add_trials(record.key for record in records)
            yield records
            if fatal_cause:
                raise InputError(fatal_cause)

    def _make_tasks(self, trials: Sequence[Trial]) -> list[Task]:
        """Return the trials that can run now, and one task for each prior that the others are waiting for."""
        read_prior = cache(self._ledger.read_elicited_prior)
        tasks: list[Task] = []
        for trial in trials:
            if earlier_outcome := self._ledger.find_incomplete_outcome(trial):
                tasks.append(trial.resume_from(earlier_outcome))
            elif ready_trial := trial.attach_priors(read_prior):
                tasks.append(ready_trial)
            else:
                self._waiting_trials.add(trial)
                for prior_task in (task for task in trial.prior_tasks if not read_prior(task.key)):
                    if prior_task.key not in self._trials_awaiting_prior:
                        tasks.append(prior_task)
                    self._trials_awaiting_prior.setdefault(prior_task.key, []).append(trial)
        return tasks

    def _open_executor(self, trials: Sequence[Trial]) -> Executor:
        self._progress.note("starting workers")
        executor = self._stack.enter_context(
            open_executor(self._plan, self._workspace.folder, self._options, self._keeps_work)
        )
        for message in check_resources(executor, trials):
            _logger.warning(message)
        # The tracker must not start earlier, because Ray's start changes the environment that MLflow reads on import.
        if self._tracker:
            self._tracker.start()
        return executor

    def _submit(self, executor: Executor, tasks: Sequence[Task]) -> None:
        """Queue the priors, and then the trials in the order in which they should start."""
        trials = [task for task in tasks if isinstance(task, Trial)]
        schedule = self._progress.schedule
        if trials and schedule and schedule.covers(trials):
            trials = schedule.start(trials, executor.workers)
        elif len(trials) > 1:
            trials = Schedule(trials, self._plan.tables).start(trials, executor.workers)
        priors = [task for task in tasks if not isinstance(task, Trial)]
        executor.submit([*priors, *trials])

    def _answer_from_cache(self, task: Task, replies: ReplyCache) -> Sequence[Task]:
        """Settle a task from cached replies if possible, and return the tasks that then have to run.

        Offline, a task whose replies are not all in the cache is blocked.
        """
        if not task.is_llm_only:
            return [task]
        chats = [DryRunChat(replies, self._plan.llms[name]) for name in task.llms]
        value = run_from_cache(task, chats)
        llms_with_misses = [name for name, chat in zip(task.llms, chats, strict=True) if chat.misses]
        if not llms_with_misses:
            return self._settle(task, value)
        if not self._options.offline:
            return [task]
        error = build_offline_error(self._plan.llms[llms_with_misses[-1]])
        return self._settle(task, Failure(str(error), "blocked"))

    def _poll(self, executor: Executor) -> str | None:
        """Take the executor's steps and results, and return the cause of any failure that ends the run."""
        finished, steps = executor.poll()
        self._folder_watch.check()
        for task, step in steps:
            self._keep_step(task, step)
        fatal_cause = None
        ready_trials: list[Trial] = []
        for task, value in finished:
            if isinstance(value, Failure) and value.status == "fatal":
                fatal_cause = value.cause
            else:
                ready_trials += self._settle(task, value)
        if ready_trials:
            self._submit(executor, ready_trials)
        schedule = self._progress.schedule
        if schedule and (keys := schedule.update(executor.workers, executor.running_seconds)):
            executor.reorder(keys)
        return fatal_cause

    def _settle(self, task: Task, value: Any) -> Sequence[Trial]:
        """Store a task's value or failure, and return the trials that can now run."""
        if isinstance(value, Failure):
            # A prior's failure is the failure of every trial that needs the prior.
            failed_trials = [task] if isinstance(task, Trial) else self._take_trials_awaiting(task.key)
            self._waiting_trials.difference_update(failed_trials)
            for trial in failed_trials:
                self._keep_outcome(trial, _make_failure_outcome(trial, value))
            return ()
        if isinstance(task, Trial):
            self._keep_outcome(task, value)
            return ()
        if value.transcript:
            self._workspace.save_transcript(task.key, value.transcript)
            value = replace(value, transcript=())
        self._ledger.save_elicited_prior(task.key, value)
        if self._tracker:
            self._tracker.add_prior(task.key)
        read_prior = cache(self._ledger.read_elicited_prior)
        ready_trials = []
        for trial in self._take_trials_awaiting(task.key):
            if ready_trial := trial.attach_priors(read_prior):
                self._waiting_trials.discard(trial)
                ready_trials.append(ready_trial)
        return ready_trials

    def _take_trials_awaiting(self, prior_key: str) -> list[Trial]:
        """Return the trials that have waited for a prior, without those for which another prior has failed."""
        return [trial for trial in self._trials_awaiting_prior.pop(prior_key) if trial in self._waiting_trials]

    def _keep_step(self, task: Task, step: Step) -> None:
        """Store a step of a trial that is still running."""
        self._workspace.save_files(task.key, step.files)
        self._ledger.save_step(task.key, step.number, step.metrics)
        if self._tracker:
            self._tracker.add_step(task.key, step)

    def _keep_outcome(self, trial: Trial, outcome: Outcome) -> None:
        """Store a trial's transcript and files, and hold its outcome for the next commit."""
        if outcome.transcript:
            self._workspace.save_transcript(trial.key, outcome.transcript)
            outcome = replace(outcome, transcript=())
        if outcome.files:
            self._workspace.save_files(trial.key, outcome.files)
            outcome = replace(outcome, files={})
        self._uncommitted.append(TrialRecord(trial.key, trial.labels, outcome))
        if self._progress.schedule:
            self._progress.schedule.record(trial.key, TrialCost.from_outcome(trial, outcome))


def _make_failure_outcome(trial: Trial, failure: Failure) -> Outcome:
    now = time.time()
    time_limit = trial.resources.seconds if failure.status == "timeout" else None
    status: Any = failure.status
    # An I/O-bound trial mostly waited, which is no cost of its own.
    started = now if trial.resources.io_bound else now - failure.seconds
    outcome = Outcome(status, started, now, error=failure.cause, traceback=failure.traceback, time_limit=time_limit)
    return trial.handle_failure(outcome)


def _describe_activity(executor: Executor) -> list[str]:
    """Return phrases on the executor's training, on work that waits for a node, on compiling and on slow imports."""
    notes = []
    if executor.training.trained:
        notes.append(f"{executor.training.trained:,} families trained")
    notes.extend(dict.fromkeys(f"waiting for a node with {resources}" for resources in executor.unplaced))
    seconds = executor.starting_seconds
    if executor.is_compiling:
        notes.append("compiling code for its first use (once for each node)")
    elif seconds > SLOW_IMPORT_SECONDS:
        notes.append(f"a worker has been importing {executor.settings.startup.subject} for {seconds:.0f} s")
    return notes
