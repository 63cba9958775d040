"""Getting trials their outcomes: from the ledger and the LLM cache where they suffice, and else from an executor."""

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
from causal_tasks.llm.gateway.local import offline_miss
from causal_tasks.plug_ins.loading import SLOW_IMPORT_SECONDS
from causal_tasks.records import Outcome, TrialRecord
from cluster.execution.executor import Executor
from cluster.task import Failure, Task
from sweeps.execution.executors import check_room, open_executor
from sweeps.execution.llm_usage import dry_run
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.tracker import Tracker
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial

_logger = logging.getLogger(__name__)


class Dispatcher(AbstractContextManager["Dispatcher"]):
    """Opens an executor when there is first work for it. What comes back goes to `ledger`, and then to `tracker`.

    With `keeps_work`, shared work is kept for the trials that are added later.
    """

    def __init__(
        self,
        plan: Plan,
        workspace: Workspace,
        ledger: Ledger,
        options: RunOptions,
        tracker: Tracker,
        progress: Progress,
        keeps_work: bool = False,
    ) -> None:
        self._plan, self._workspace, self._ledger, self._options = plan, workspace, ledger, options
        self._tracker, self._progress, self._keeps_work = tracker, progress, keeps_work
        self._finished: list[TrialRecord] = []
        # By the key of the task that they wait for.
        self._waiting: dict[str, list[Trial]] = {}
        self._stack = ExitStack()
        self._watch = FolderWatch(workspace.folder)
        self._executor: Executor | None = None

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def workers(self) -> int:
        """0 until it has an executor."""
        return self._executor.workers if self._executor else 0

    @property
    def note(self) -> str:
        executor, notes = self._executor, []
        if executor:
            notes += [f"{executor.training.trained:,} families trained"] * bool(executor.training.trained)
            notes += dict.fromkeys(f"waiting for a node with {resources}" for resources in executor.unplaced)
            if (seconds := executor.starting_seconds) > SLOW_IMPORT_SECONDS:
                notes.append(f"a worker has been importing {executor.settings.startup.subject} for {seconds:.0f} s")
        return ", ".join(filter(None, (*notes, self._tracker.note)))

    @property
    def warning(self) -> str | None:
        if self._executor and self._executor.training.missed_gpus:
            return "Trainers had GPUs reserved, but torch saw none. Install its CUDA build, or set `gpus` to 0."
        return None

    def add(self, trials: Sequence[Trial]) -> None:
        """Have them run, each after the LLM's answers that it needs."""
        stored, tasks = cache(self._ledger.asked_prior), list[Task]()
        for trial in trials:
            if earlier := self._ledger.unmeasured(trial):
                tasks.append(trial.resumed(earlier))
            elif trial.asking is None:
                tasks.append(trial)
            elif asked := stored(trial.asking.key):
                tasks.append(trial.answered(asked))
            else:
                tasks += [trial.asking] * (trial.asking.key not in self._waiting)
                self._waiting.setdefault(trial.asking.key, []).append(trial)
        if any(task.only_asks for task in tasks):
            # For writing, so that a workspace that cannot hold the cache is reported as such, not as a dead actor.
            with ReplyCache(self._workspace.folder, write=not self._options.offline) as replies:
                tasks = [left for task in tasks for left in self._replay(task, replies)]
        if tasks:
            self._executor = self._executor or self._open(trials)
            self._executor.submit(tasks)

    def batches(self) -> Iterator[list[TrialRecord]]:
        """Records as they are committed, in lists that may be empty. More trials may be added between two lists.

        Raises:
            InputError: If the disk is full, the workspace was moved, or a failure ends the run.
        """
        while self._finished or (self._executor and self._executor.unfinished):
            fatal = self._poll(self._executor) if self._executor else None
            finished, self._finished = self._finished, []
            # Their files may have gone to the old path.
            self._watch.check()
            if is_full(self._workspace.folder):
                # The others may have failed for that reason alone.
                self._ledger.commit(record for record in finished if record.outcome.status == "ok")
                self._workspace.check_space()
            self._ledger.commit(finished)
            self._tracker.committed(finished)
            yield finished
            if fatal:
                raise InputError(fatal)

    def _open(self, trials: Sequence[Trial]) -> Executor:
        self._progress.note("starting workers")
        opened = open_executor(self._plan, self._workspace.folder, self._options, self._keeps_work)
        executor = self._stack.enter_context(opened)
        for message in check_room(executor, trials):
            _logger.warning(message)
        # Not before: Ray's start-up changes the environment that MLflow reads on import.
        self._tracker.mirror.start()
        return executor

    def _replay(self, task: Task, replies: ReplyCache) -> Sequence[Task]:
        """Settle it from the cache alone, if that can be done or nothing else is allowed. Returns what is to run."""
        if not task.only_asks:
            return [task]
        chats = [DryRunChat(replies, self._plan.llms[name]) for name in task.llms]
        value, lacking = (
            dry_run(task, chats),
            [name for name, chat in zip(task.llms, chats, strict=True) if chat.misses],
        )
        if lacking and not self._options.offline:
            return [task]
        return self._settle(
            task, Failure(str(offline_miss(self._plan.llms[lacking[-1]])), "blocked") if lacking else value
        )

    def _poll(self, executor: Executor) -> str | None:
        """Returns the cause of a failure that ends the run, if there was one."""
        (finished, steps), fatal = executor.poll(), None
        self._watch.check()
        for task, step in steps:
            self._workspace.keep_files(task.key, step.files)
            self._ledger.keep_step(task.key, step.number, step.metrics)
            self._tracker.step(task.key, step)
        for task, value in finished:
            if isinstance(value, Failure) and value.status == "fatal":
                fatal = value.cause
            elif freed := self._settle(task, value):
                executor.submit(freed)
        return fatal

    def _settle(self, task: Task, value: Any) -> Sequence[Trial]:
        """Store its value, and return the trials that can now run."""
        if getattr(value, "transcript", None):
            self._workspace.keep_transcript(task.key, value.transcript)
            value = replace(value, transcript=())
        if isinstance(value, Failure):
            for trial in [task] if isinstance(task, Trial) else self._waiting.pop(task.key):
                now, limit = time.time(), trial.resources.seconds if value.status == "timeout" else None
                outcome = Outcome(
                    value.status, now, now, error=value.cause, traceback=value.traceback, time_limit=limit
                )
                self._finished.append(TrialRecord(trial.key, trial.labels, trial.after_failure(outcome)))
        elif isinstance(task, Trial):
            self._workspace.keep_files(task.key, value.files)
            self._finished.append(
                TrialRecord(task.key, task.labels, replace(value, files={}) if value.files else value)
            )
        else:
            self._ledger.keep_asked_prior(task.key, value)
            self._tracker.prior(task.key)
            return [trial.answered(value) for trial in self._waiting.pop(task.key)]
        return ()
