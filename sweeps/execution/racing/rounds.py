"""This module carries out a race's decisions: it enters each round in the ledger, and says which trials to run."""

from collections.abc import Iterable, Mapping

from causal_tasks.records import TrialRecord
from sweeps.execution.progress import Progress
from sweeps.execution.racing.race import Decisions, Race
from sweeps.execution.tracking.tracker import Tracker
from sweeps.spec.race import RaceSettings
from sweeps.storage.ledger import Ledger
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial


class Rounds:
    """`Rounds` fill a raced sweep, which was registered without trials, with those that the race releases.

    A trial that is never released is no part of the sweep, even if another run has left its result in the ledger.

    Args:
        plan: The plan of the whole sweep.
        settings: The spec's `race`.
        statuses: The status of each trial that need not run again, by key.
        ledger: The workspace's ledger, open for writing.
        tracker: The tracker that copies the sweep to MLflow.
        progress: The progress line, which counts all the plan's trials at first.
    """

    def __init__(
        self,
        plan: Plan,
        settings: RaceSettings,
        statuses: Mapping[str, str],
        ledger: Ledger,
        tracker: Tracker,
        progress: Progress,
    ) -> None:
        self._name = plan.name
        self._positions = {trial.key: position for position, trial in enumerate(plan.trials)}
        self._statuses = statuses
        self._ledger = ledger
        self._tracker = tracker
        self._progress = progress
        self.race = Race(plan.trials, plan.spec.settings.seeds, settings, lambda key: ledger.read_record(key).outcome)

    def start(self) -> list[Trial]:
        """Take the race as far as the stored results allow, and return the trials that must run now."""
        return self._carry_out(self.race.start())

    def advance(self, records: Iterable[TrialRecord]) -> list[Trial]:
        """Take records that have just been committed, and return the trials that can run now."""
        # A blocked trial will run again, so its round is not over.
        ended_keys = [record.key for record in records if record.outcome.status != "blocked"]
        return self._carry_out(self.race.advance(ended_keys))

    def _carry_out(self, decisions: Decisions) -> list[Trial]:
        trials_to_run = []
        while decisions.released or decisions.cancelled:
            released = decisions.released
            self._ledger.add_trials(self._name, released, [self._positions[trial.key] for trial in released])
            marked_labels = decisions.marked_labels
            self._ledger.relabel_trials(self._name, {self._positions[key]: marked_labels[key] for key in marked_labels})
            self._tracker.mark_dropped(marked_labels)
            self._progress.skip([trial for trial in decisions.cancelled if trial.key not in self._statuses])
            stored_keys = [trial.key for trial in released if trial.key in self._statuses]
            self._tracker.add_trials(stored_keys)
            trials_to_run += [trial for trial in released if trial.key not in self._statuses]
            decisions = self.race.advance(stored_keys)
        return trials_to_run
