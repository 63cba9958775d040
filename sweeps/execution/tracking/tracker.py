"""This module is the driver's side of tracking. It says what has been stored, and a copier does the rest."""

import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager

from causal_tasks.records import Labels, Step
from dashboards.mlflow.runs import Run
from dashboards.mlflow.store import Tracking
from sweeps.execution.progress import Progress, format_time_left
from sweeps.execution.tracking.copier import Copier
from sweeps.execution.tracking.process import CopierProcess
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace

# A copier's process takes seconds to start, which pays only if its work would keep the interpreter from the driver.
_MAX_TRIALS_IN_THREAD = 5000
_MIN_BACKLOG_SHOWN = 100
_POLL_SECONDS = 0.2
CATCH_UP_ADVICE = "The results are safe, and `causal-sweeps sync` catches it up."


class Tracker(AbstractContextManager["Tracker"]):
    """A `Tracker` has a registered sweep copied to MLflow: what the ledger holds already, and all that is added.

    Args:
        name: The name of the sweep.
        tracking: The spec's level of tracking. Each trial gets a run of its own only if this is "trials".
        workspace: The workspace that holds the sweep.
        ledger: The caller's ledger. The copier reads through a connection of its own.
        trial_count: About how many trials the sweep has.
    """

    def __init__(self, name: str, tracking: str, workspace: Workspace, ledger: Ledger, trial_count: int = 0) -> None:
        self._name = name
        self._workspace = workspace
        self._ledger = ledger
        kind = CopierProcess if trial_count > _MAX_TRIALS_IN_THREAD else Copier
        self._copier = kind(name, workspace, has_trial_runs=tracking == "trials")

    def __exit__(self, *_: object) -> None:
        self._copier.abandon()

    @property
    def note(self) -> str:
        """This text tells the progress line if MLflow is down or far behind, and is empty otherwise."""
        status = self._copier.status
        if status.error:
            return f"MLflow is down ({status.backlog:,} runs wait)"
        return f"{status.backlog:,} to copy to MLflow" if status.backlog >= _MIN_BACKLOG_SHOWN else ""

    @property
    def experiment_ids(self) -> dict[str, str]:
        """These are the ids of the sweep's experiments that have been opened, by name."""
        return dict(self._copier.status.experiment_ids)

    def start(self) -> None:
        """Start to copy, unless that has started already."""
        self._copier.start()

    def add_trials(self, keys: Iterable[str]) -> None:
        """Say that the ledger has the outcomes of the trials with these keys."""
        if listed_keys := list(keys):
            self._copier.send(["trials", listed_keys])

    def mark_dropped(self, labels_by_key: Mapping[str, Labels]) -> None:
        """Say that the ledger has these labels, which mark trials of configurations that a race has dropped."""
        for key, labels in labels_by_key.items():
            self._copier.send(["dropped", key, labels.dropped_after, labels.dropped_on])

    def add_step(self, key: str, step: Step) -> None:
        """Pass on a step of a trial that is still running. The workspace must have the step's files."""
        self._copier.send(["step", key, step.started, step.number, dict(step.metrics), list(step.files)])

    def add_prior(self, key: str) -> None:
        """Say that the ledger has the LLM's prior with this key."""
        self._copier.send(["prior", key])

    def add_tuning_run(self, run: Run) -> None:
        """Store a run of a tuning study in the ledger, and have it copied."""
        self._ledger.save_tuning_run(self._name, run)
        self._copier.send(["tuning", run.identity])

    def close(self) -> None:
        """Say that the sweep has ended, so that its final summaries can be written."""
        self._copier.close()
        self._copier.start()

    def finish(self, progress: Progress) -> str | None:
        """Close the tracker, wait until all that can be is copied, and return a warning if anything is left."""
        started_at = time.monotonic()
        written_before = self._copier.status.written
        self.close()
        while not self._copier.wait(_POLL_SECONDS):
            status = self._copier.status
            note = f"{status.backlog:,} to copy to MLflow"
            written = status.written - written_before
            if status.backlog >= _MIN_BACKLOG_SHOWN and written:
                note += f", {format_time_left(started_at, written, status.backlog)} (Ctrl-C leaves them for `sync`)"
            progress.note(note)
        status = self._copier.status
        if not status.backlog and not status.error:
            return None
        if damage := Tracking.from_folder(self._workspace.folder).describe_damage():
            return damage
        if status.error:
            return f"{self.describe_backlog()} ({status.error}). {CATCH_UP_ADVICE}"
        return f"{status.backlog:,} runs could not be copied to MLflow ({status.refusal}). The results are safe."

    def describe_backlog(self) -> str:
        """Return a clause that says how far MLflow is behind."""
        backlog = self._copier.status.backlog
        return f"MLflow is {backlog:,} runs behind" if backlog else "MLflow is behind"
