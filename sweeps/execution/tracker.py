"""This module decides what a sweep hands to its MLflow mirror, and in which order.

The mirror writes on a thread of its own. It is given functions that make runs, and not the runs themselves, so the work
of reading records and drawing graphs stays off the driver's main thread.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from causal_tasks.graphs.graph import Graph
from causal_tasks.records import Labels, Step, TrialRecord
from dashboards.mlflow.mirror import Mirror
from dashboards.mlflow.runs import Run, build_prior_run, build_step_run, build_trial_run, compute_digest
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.summary_runs import build_summary_run, choose_headline_metric
from dashboards.statistics.summary import Summary, find_distinguishing_columns, summarise
from sweeps.execution.progress import Progress, format_time_left
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial

# Above this rate MLflow could never keep up, and would only take the interpreter from the driver, so the mirror pauses.
_MAX_TRIALS_PER_SECOND = 150
_PAUSE_SECONDS = 3
_MIN_BACKLOG_SHOWN = 100
# Only this many summaries get a picture, a table and a view. It is the number of runs that MLflow loads at first.
_MAX_FULL_SUMMARIES = 100
_PRIOR_COLUMN_GROUPS = ("dataset", "prior", "llm")
CATCH_UP_ADVICE = "The results are safe, and `causal-sweeps sync` catches it up."


class Tracker(AbstractContextManager["Tracker"]):
    """A `Tracker` queues a sweep's trials, priors, summaries and tuning runs for its MLflow mirror.

    Args:
        name: The name of the sweep.
        tracking: The spec's level of tracking. Each trial gets a run of its own only if this is "trials".
        trials: The trials that are known so far.
        workspace: The workspace that holds the sweep.
        ledger: The caller's ledger. The mirror's thread reads through a connection of its own.
    """

    def __init__(self, name: str, tracking: str, trials: Sequence[Trial], workspace: Workspace, ledger: Ledger) -> None:
        self.mirror = Mirror(Tracking.from_folder(workspace.folder), name, ledger.predates_marks(name))
        self._name = name
        self._workspace = workspace
        self._ledger = ledger
        self._mirror_ledger = Ledger(workspace)
        self._has_trial_runs = tracking == "trials"
        self._trials: dict[str, Trial] = {}
        # The key of each LLM prior maps to the labels of the first trial that needs it.
        self._prior_labels: dict[str, Labels] = {}
        self._current_second = 0
        self._trials_this_second = 0
        # These trials have yet to be copied, in this order. The mirror's thread takes from them too, under the lock.
        self._queued_keys: OrderedDict[str, None] = OrderedDict()
        self._lock = threading.Lock()
        self._keys_with_steps: set[str] = set()
        self.expect(trials)
        self._columns = find_distinguishing_columns(_list_configurations(trials))

    def __exit__(self, *_: object) -> None:
        self.mirror.abandon()
        self._mirror_ledger.__exit__()

    @property
    def note(self) -> str:
        """This text tells the progress line if MLflow is down or far behind, and is empty otherwise."""
        backlog = self.mirror.backlog
        if self.mirror.error:
            return f"MLflow is down ({backlog:,} runs wait)"
        return f"{backlog:,} to copy to MLflow" if backlog >= _MIN_BACKLOG_SHOWN else ""

    def expect(self, trials: Iterable[Trial]) -> None:
        """Make trials known, so that they can be queued by key later."""
        for trial in trials:
            self._trials[trial.key] = trial
            if prior_task := trial.prior_task:
                self._prior_labels.setdefault(prior_task.key, trial.labels)

    def add_stored_trials(self, keys: Iterable[str]) -> None:
        """Queue the trials with these keys, whose outcomes are in the ledger."""
        if not self._has_trial_runs:
            return
        with self._lock:
            new_keys = dict.fromkeys(key for key in keys if key not in self._queued_keys)
            self._queued_keys |= new_keys
        self.mirror.add_trials(_TrialSlot(self._take_next_key, self._make_trial_run) for _ in new_keys)

    def add_committed_records(self, records: Sequence[TrialRecord]) -> None:
        """Queue trials that have just been committed, and pause the mirror if they come too fast for it."""
        second = int(time.monotonic())
        if second != self._current_second:
            self._current_second = second
            self._trials_this_second = 0
        self._trials_this_second += len(records)
        if self._trials_this_second > _MAX_TRIALS_PER_SECOND:
            self.mirror.pause(_PAUSE_SECONDS)
        self.add_stored_trials(record.key for record in records)

    def add_step(self, key: str, step: Step) -> None:
        """Queue a step of a trial that is still running."""
        if self._has_trial_runs:
            self._keys_with_steps.add(key)
            self.mirror.add_trials([partial(build_step_run, key, self._trials[key].labels, self._columns, step)])

    def add_stored_priors(self) -> None:
        """Queue each LLM prior that the known trials need and the ledger already has."""
        for key in self._prior_labels:
            self.add_prior(key)

    def add_prior(self, key: str) -> None:
        """Queue the LLM prior with this key, if the ledger has it."""
        prior = self._ledger.read_elicited_prior(key)
        if not prior:
            return
        all_columns = self._prior_labels[key].get_columns()
        columns = {name: value for name, value in all_columns.items() if name.partition(".")[0] in _PRIOR_COLUMN_GROUPS}
        read_transcript = partial(self._workspace.read_transcript, key)
        self.mirror.add("priors", [partial(build_prior_run, key, columns, prior, read_transcript)])

    def add_tuning_run(self, run: Run) -> None:
        """Store a run of a tuning study in the ledger, and queue it."""
        self._ledger.save_tuning_run(self._name, run)
        self.mirror.add("tuning", [partial(replace, run)])

    def add_summaries(self, records: Sequence[TrialRecord]) -> None:
        """Queue a summary of each configuration.

        The summaries are copied first, from the best down. The best and worst trial of each come next.
        """
        metric = choose_headline_metric(records)
        has_trials = self._has_trial_runs
        ranked = sorted(summarise(records), key=lambda summary: -fmean(summary.values(metric) or [-math.inf]))
        self.mirror.add_experiment_tags(
            "summary", lambda place: _import_overview().build_summary_tags(records, self._columns, has_trials, place)
        )
        runs = [
            partial(build_summary_run, summary, self._columns, self._get_truth, has_trials, rank < _MAX_FULL_SUMMARIES)
            for rank, summary in enumerate(ranked)
        ]
        self.mirror.add("summary", runs)
        if has_trials:
            linked = [compute_digest(summary.key) for summary in ranked[:_MAX_FULL_SUMMARIES]]
            self.mirror.add_experiment_tags(
                "", lambda place: _import_overview().build_trial_tags(records, self._columns, linked, place)
            )
        self._move_extreme_trials_forward(ranked, metric)

    def finish(self, progress: Progress) -> str | None:
        """Wait until the mirror has copied all that it can, and return a warning if anything is left."""
        mirror = self.mirror
        started_at = time.monotonic()
        written_before = mirror.written
        mirror.close()
        mirror.start()
        while not mirror.wait(0.2):
            note = f"{mirror.backlog:,} to copy to MLflow"
            written = mirror.written - written_before
            if mirror.backlog >= _MIN_BACKLOG_SHOWN and written:
                note += f", {format_time_left(started_at, written, mirror.backlog)} (Ctrl-C leaves them for `sync`)"
            progress.note(note)
        if not mirror.backlog:
            return None
        if damage := mirror.describe_damage():
            return damage
        if mirror.error:
            return f"MLflow is {mirror.backlog:,} runs behind ({mirror.error}). {CATCH_UP_ADVICE}"
        return f"{mirror.backlog:,} runs could not be copied to MLflow ({mirror.refusal}). The results are safe."

    def _move_extreme_trials_forward(self, ranked: Sequence[Summary], metric: str) -> None:
        """Move the best and worst trial of each summary to the front of the queue, in the order of the summaries."""
        with self._lock:
            for summary in reversed(ranked):
                scores = [(record.outcome.metrics.get(metric, -math.inf), record.key) for record in summary.trials]
                ordered_keys = [key for _, key in sorted(scores)]
                queued_extremes = self._queued_keys.keys() & {ordered_keys[0], ordered_keys[-1]}
                # A trial that has reported steps must stay behind those steps.
                for key in queued_extremes - self._keys_with_steps:
                    self._queued_keys.move_to_end(key, last=False)

    def _take_next_key(self) -> str:
        with self._lock:
            key, _ = self._queued_keys.popitem(last=False)
            return key

    def _get_truth(self, key: str) -> Graph | None:
        return self._trials[key].data.compute_truth()

    def _make_trial_run(self, key: str) -> Run:
        """Make the MLflow run of a finished trial. This runs on the mirror's thread."""
        trial = self._trials[key]
        record = replace(self._mirror_ledger.read_record(key), labels=trial.labels)
        read_transcript = partial(self._workspace.read_transcript, key)
        read_files = partial(self._workspace.read_files, key)
        prior_key = trial.prior_task.key if trial.prior_task else ""
        return build_trial_run(record, trial.data.compute_truth, self._columns, read_transcript, prior_key, read_files)


@dataclass(slots=True)
class _TrialSlot:
    """A `_TrialSlot` holds a place in the mirror's queue for whichever trial is next when its turn comes.

    Trials can therefore be reordered after they were queued. A slot keeps its trial if the write is tried again.
    """

    take_key: Callable[[], str]
    make_run: Callable[[str], Run]
    key: str = ""

    def __call__(self) -> Run:
        if not self.key:
            self.key = self.take_key()
        return self.make_run(self.key)


def _import_overview() -> Any:
    """Import the overview module late. Its statistics take a second to load, which the mirror's thread can spare."""
    from dashboards.mlflow.ui import overview

    return overview


def _list_configurations(trials: Iterable[Trial]) -> list[dict[str, object]]:
    """Return the trials' configurations, building each only once for trials that share their parameters."""
    distinct_labels = {}
    for trial in trials:
        labels = trial.labels
        distinct_labels[id(labels.parameters), labels.dataset, labels.method, labels.prior] = labels
    return [labels.get_configuration() for labels in distinct_labels.values()]
