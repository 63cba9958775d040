"""This module decides what a sweep hands to its MLflow mirror, and when. It knows the sweep from the ledger alone."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from types import ModuleType
from typing import Any

from causal_tasks.records import PENDING, Step
from dashboards.mlflow.mirror import Mirror, MirrorStatus
from dashboards.mlflow.ranking import Standing, rank_configurations
from dashboards.mlflow.runs import Run, TrialSources, build_prior_run, build_step_run, build_trial_run, compute_digest
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.summary_runs import MAX_FULL_SUMMARIES, build_final_summary_run, build_provisional_summary_run
from dashboards.mlflow.ui import side_experiments
from dashboards.mlflow.ui.pages import PRIORS_PART, SUMMARY_PART, TRIALS_PART, TUNING_PART, PageLocation
from sweeps.execution.tracking.sweep_state import SweepState
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace

# A message is its kind followed by its arguments, as values that JSON can hold.
Message = Sequence[Any]

# In a sweep with more trials than this, their files are drawn when they are opened.
MAX_TRIALS_DRAWN_AT_ONCE = 500
# Between two refreshes of the summaries, the trials get several times as long as a refresh took, within these bounds.
_MIN_REFRESH_PAUSE_SECONDS = 10
_MAX_REFRESH_PAUSE_SECONDS = 30
_PAUSE_PER_REFRESH_SECOND = 8
_PRIOR_COLUMN_GROUPS = ("dataset", "prior", "llm")


class Copier:
    """A `Copier` makes MLflow show a sweep as the ledger has it, and follows the ledger while the sweep runs.

    Its public methods return at once. All its work is done on its mirror's thread.

    Args:
        name: The name of the sweep.
        workspace: The workspace that holds the sweep.
        has_trial_runs: Whether each trial gets a run of its own.
    """

    def __init__(self, name: str, workspace: Workspace, has_trial_runs: bool) -> None:
        self._name = name
        self._workspace = workspace
        self._has_trial_runs = has_trial_runs
        self._ledger = Ledger(workspace)
        self._sweep = SweepState(name, self._ledger)
        tracking = Tracking.from_folder(workspace.folder)
        self._mirror = Mirror(tracking, name, self._ledger.predates_marks(name), refill=self._refill)
        self._inbox: deque[Message] = deque([["start"]])
        self._is_closed = False
        self._has_ended = False
        self._has_search_tags = False
        self._queued_prior_keys: set[str] = set()
        self._keys_with_steps: set[str] = set()
        self._standings: dict[str, Standing] = {}
        self._full_summary_keys: set[str] = set()
        self._refresh_due = 0.0
        # This is when the refresh began whose runs are still being written, if there is one.
        self._refresh_started: float | None = None

    @property
    def status(self) -> MirrorStatus:
        """The status says how far the copying has come."""
        return self._mirror.status

    def start(self) -> None:
        """Start to copy, unless that has started already."""
        self._mirror.start()

    def send(self, message: Message) -> None:
        """Take the news that the ledger has trials' outcomes, a step, a race's mark, a prior or a search's run."""
        self._inbox.append(message)

    def close(self) -> None:
        """Say that the sweep has ended."""
        if not self._is_closed:
            self._is_closed = True
            self._inbox.append(["end"])
            self._mirror.close()

    def wait(self, seconds: float) -> bool:
        """Wait for at most that long, and return whether the copying has finished or given up."""
        return self._mirror.wait(seconds)

    def abandon(self) -> None:
        """Stop copying. The next copier catches up with whatever is left."""
        self._mirror.abandon()
        self._ledger.__exit__()

    def _refill(self) -> None:
        handlers: dict[str, Any] = {
            "start": self._start,
            "trials": self._add_trials,
            "step": self._add_step,
            "dropped": self._sweep.mark_dropped,
            "prior": self._add_prior,
            "tuning": self._add_tuning_run,
            "end": self._end,
        }
        # Messages that arrive meanwhile wait for the next call, so that a fast sweep cannot keep the mirror here.
        for _ in range(len(self._inbox)):
            kind, *arguments = self._inbox[0]
            handlers[kind](*arguments)
            self._inbox.popleft()
        if not self._has_ended and not self._sweep.is_search:
            self._refresh_if_due()

    def _start(self) -> None:
        """Queue what the ledger holds already."""
        self._read_new_trials()
        if not self._sweep.is_search:
            # A search that is resumed lists its earlier trials again one by one, so it is tidied only at its end.
            self._delete_outdated_runs()
        self._add_trials(self._ledger.list_finished_keys(self._name))
        for run in self._ledger.read_tuning_runs(self._name):
            self._add_tuning_run(run.identity)
        self._refresh_due = time.monotonic() + _MIN_REFRESH_PAUSE_SECONDS

    def _end(self) -> None:
        """Queue the final summaries, then the best and the worst trial of the best ones, ahead of the other trials."""
        self._has_ended = True
        self._read_new_trials()
        self._delete_outdated_runs()
        if self._sweep.is_search:
            # Each configuration that a search adds can change the names of the others.
            self._queue_trials(self._sweep.list_finished_keys())
            self._queue_search_tags()
            return
        standings = self._rank()
        best = standings[:MAX_FULL_SUMMARIES]
        self._full_summary_keys = {standing.summary.key for standing in best}
        self._queue_summaries(standings)
        if self._has_trial_runs:
            # A trial that has reported steps must stay behind those steps.
            keys = [
                key for standing in best for key in standing.find_extreme_keys() if key not in self._keys_with_steps
            ]
            self._mirror.add(TRIALS_PART, [partial(self._build_trial_run, key) for key in keys])

    def _read_new_trials(self) -> None:
        self._sweep.read_new_trials()
        for key in self._sweep.prior_labels.keys() - self._queued_prior_keys:
            self._queue_prior(key)

    def _delete_outdated_runs(self) -> None:
        """Queue the deletion of the runs of whatever is no longer part of the sweep."""
        sweep = self._sweep
        self._mirror.keep_only(SUMMARY_PART, self._list_summary_identities)
        self._mirror.keep_only(TRIALS_PART, sweep.trials.keys)
        self._mirror.keep_only(PRIORS_PART, sweep.prior_labels.keys)
        self._mirror.keep_only(TUNING_PART, lambda: {run.identity for run in self._ledger.read_tuning_runs(self._name)})

    def _list_summary_identities(self) -> set[str]:
        return set() if self._sweep.is_search else set(map(compute_digest, self._sweep.list_configuration_keys()))

    def _add_trials(self, keys: Sequence[str]) -> None:
        if any(key not in self._sweep.trials for key in keys):
            self._read_new_trials()
        for key in keys:
            if self._sweep.read_outcome(key):
                self._queue_trials([key])

    def _queue_trials(self, keys: Iterable[str]) -> None:
        if self._has_trial_runs:
            self._mirror.add_trials(partial(self._build_trial_run, key) for key in keys)

    def _add_step(self, key: str, started: float, number: int, metrics: Mapping[str, float], paths: list[str]) -> None:
        if not self._has_trial_runs:
            return
        if key not in self._sweep.trials:
            self._read_new_trials()
        record = self._sweep.get_record(key)
        if record.outcome.status != PENDING and record.outcome.finished >= started:
            # The copier started late, and has already found this attempt's outcome in the ledger.
            return

        def build_run() -> Run:
            folder = self._workspace.get_files_folder(key)
            step = Step(started, number, metrics, {path: (folder / path).read_bytes() for path in paths})
            return build_step_run(key, record.labels, self._sweep.name_trial(key).text, step)

        self._keys_with_steps.add(key)
        self._mirror.add_trials([build_run])

    def _add_prior(self, key: str) -> None:
        if key not in self._sweep.prior_labels:
            self._read_new_trials()
        if key not in self._queued_prior_keys:
            self._queue_prior(key)

    def _queue_prior(self, key: str) -> None:
        """Queue the LLM's prior with this key, if the ledger has it."""
        prior = self._ledger.read_elicited_prior(key)
        if not prior:
            return
        all_columns = self._sweep.prior_labels[key].get_columns()
        columns = {name: value for name, value in all_columns.items() if name.partition(".")[0] in _PRIOR_COLUMN_GROUPS}
        read_transcript = partial(self._workspace.read_transcript, key)
        self._mirror.add(PRIORS_PART, [partial(build_prior_run, key, columns, prior, read_transcript)])
        if not self._queued_prior_keys:
            self._mirror.add_experiment_tags(PRIORS_PART, side_experiments.build_prior_tags)
        self._queued_prior_keys.add(key)

    def _add_tuning_run(self, identity: str) -> None:
        self._mirror.add(TUNING_PART, [partial(self._ledger.read_tuning_run, self._name, identity)])
        if not self._has_search_tags:
            self._queue_search_tags()

    def _queue_search_tags(self) -> None:
        """Queue the descriptions and the rankings of a search's experiments, once it has an Optuna trial."""
        objectives = self._ledger.read_spec(self._name)[1].get("objectives")
        runs = self._ledger.read_tuning_runs(self._name)
        if not objectives or not runs:
            return
        self._has_search_tags = True
        build_tags = partial(side_experiments.build_tuning_tags, self._name, runs, objectives)
        self._mirror.add_experiment_tags(TUNING_PART, build_tags)
        if self._has_trial_runs:
            self._mirror.add_experiment_tags(TRIALS_PART, partial(side_experiments.build_search_trial_tags, objectives))

    def _refresh_if_due(self) -> None:
        """Queue the summaries that have changed, if the last refresh is over and has been for long enough."""
        now = time.monotonic()
        if self._refresh_started is not None:
            if self._mirror.has_priority_work:
                return
            pause = _PAUSE_PER_REFRESH_SECOND * (now - self._refresh_started)
            self._refresh_due = now + min(max(pause, _MIN_REFRESH_PAUSE_SECONDS), _MAX_REFRESH_PAUSE_SECONDS)
            self._refresh_started = None
        if now < self._refresh_due:
            return
        changed_keys = self._sweep.take_changed_configurations()
        if not changed_keys:
            return
        self._refresh_started = now
        earlier_standings = self._standings
        standings = self._rank()
        for key, earlier in earlier_standings.items():
            present = self._standings[key]
            if (present.metric, present.place) != (earlier.metric, earlier.place):
                changed_keys.add(key)
        self._queue_summaries(each for each in standings if each.summary.key in changed_keys and each.has_started)

    def _rank(self) -> list[Standing]:
        standings = rank_configurations(
            self._sweep.summarise(), self._sweep.name_configurations(), self._sweep.objective
        )
        self._standings = {standing.summary.key: standing for standing in standings}
        return standings

    def _queue_summaries(self, standings: Iterable[Standing]) -> None:
        self._mirror.add_experiment_tags(SUMMARY_PART, self._build_summary_tags)
        self._mirror.add(SUMMARY_PART, [partial(self._build_summary_run, each.summary.key) for each in standings])
        if self._has_trial_runs:
            self._mirror.add_experiment_tags(TRIALS_PART, self._build_trial_tags)

    def _build_summary_tags(self, location: PageLocation) -> dict[str, str]:
        standings = list(self._standings.values())
        is_running = not self._has_ended
        return dict(_import_overview().build_summary_tags(standings, self._has_trial_runs, is_running, location))

    def _build_trial_tags(self, location: PageLocation) -> dict[str, str]:
        standings = list(self._standings.values())
        linked = [standing for standing in standings if standing.summary.key in self._full_summary_keys]
        return dict(_import_overview().build_trial_tags(standings, linked, location))

    def _build_summary_run(self, key: str) -> Run:
        standing = self._standings[key]
        if not self._has_ended:
            return build_provisional_summary_run(standing, self._has_trial_runs)
        is_full = key in self._full_summary_keys
        return build_final_summary_run(standing, self._sweep.compute_truth, self._has_trial_runs, is_full)

    def _build_trial_run(self, key: str) -> Run:
        sources = TrialSources(
            truth=partial(self._sweep.compute_truth, key),
            transcript=cache(partial(self._workspace.read_transcript, key)),
            saved_files=cache(partial(self._workspace.read_files, key)),
            asked_priors=[task.key for task in self._sweep.trials[key].prior_tasks],
        )
        is_one_of_many = len(self._sweep.trials) > MAX_TRIALS_DRAWN_AT_ONCE
        return build_trial_run(self._sweep.get_record(key), self._sweep.name_trial(key).text, sources, is_one_of_many)


def _import_overview() -> ModuleType:
    """Import the overview module late. Its statistics take a second to load, which the mirror's thread can spare."""
    from dashboards.mlflow.ui import overview

    return overview
