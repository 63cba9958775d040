"""What a sweep hands to its MLflow mirror."""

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
from dashboards.mlflow.runs import Run, digest, prior_run, running_run, trial_run
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.summary_runs import headline_metric, summary_run
from dashboards.statistics.summary import summarise, telling_columns
from sweeps.execution.progress import Progress, time_left
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial

# Trials a second. Above this MLflow could never keep up, and would only take the interpreter from the driver.
_FLOOD = 150
_BACKLOG_SHOWN = 100
# As many as MLflow loads at first.
_FULL_SUMMARIES = 100
CATCH_UP = "The results are safe, and `causal-sweeps sync` catches it up."


class Tracker(AbstractContextManager["Tracker"]):
    """`tracking` is the spec's. `ledger` is the caller's; the mirror's thread reads through one of its own."""

    def __init__(self, name: str, tracking: str, trials: Sequence[Trial], workspace: Workspace, ledger: Ledger) -> None:
        self.mirror = Mirror(Tracking.of(workspace.folder), name, ledger.predates_marks(name))
        self._name = name
        self._workspace, self._ledger, self._mirrors_ledger = workspace, ledger, Ledger(workspace)
        self._has_trial_runs = tracking == "trials"
        self._trials: dict[str, Trial] = {}
        self._askers: dict[str, Labels] = {}
        self._second, self._arrivals = 0, 0
        self._waiting, self._stepped, self._lock = OrderedDict[str, None](), set[str](), threading.Lock()
        self.expect(trials)
        self._columns = telling_columns(_configurations(trials))

    def __exit__(self, *_: object) -> None:
        self.mirror.abandon()
        self._mirrors_ledger.__exit__()

    @property
    def note(self) -> str:
        backlog = self.mirror.backlog
        if self.mirror.error:
            return f"MLflow is down ({backlog:,} runs wait)"
        return f"{backlog:,} to copy to MLflow" if backlog >= _BACKLOG_SHOWN else ""

    def expect(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self._trials[trial.key] = trial
            if asked := trial.asking:
                self._askers.setdefault(asked.key, trial.labels)

    def stored(self, keys: Iterable[str]) -> None:
        """Those trials have their outcomes in the ledger."""
        if self._has_trial_runs:
            with self._lock:
                self._waiting |= (new := dict.fromkeys(key for key in keys if key not in self._waiting))
            self.mirror.add_trials(_Turn(self._next_key, self._trial_run) for _ in new)

    def committed(self, records: Sequence[TrialRecord]) -> None:
        second = int(time.monotonic())
        self._second, self._arrivals = second, len(records) + self._arrivals * (second == self._second)
        if self._arrivals > _FLOOD:
            self.mirror.make_way(3)
        self.stored(record.key for record in records)

    def step(self, key: str, step: Step) -> None:
        if self._has_trial_runs:
            self._stepped.add(key)
            self.mirror.add_trials([partial(running_run, key, self._trials[key].labels, self._columns, step)])

    def stored_priors(self) -> None:
        for key in self._askers:
            self.prior(key)

    def prior(self, key: str) -> None:
        if asked := self._ledger.asked_prior(key):
            columns = self._askers[key].columns().items()
            shown = {name: value for name, value in columns if name.partition(".")[0] in ("dataset", "prior", "llm")}
            self.mirror.add("priors", [partial(prior_run, key, shown, asked, partial(self._workspace.transcript, key))])

    def tuning(self, run: Run) -> None:
        self._ledger.keep_tuning_run(self._name, run)
        self.mirror.add("tuning", [partial(replace, run)])

    def summaries(self, records: Sequence[TrialRecord]) -> None:
        """They go first, the best of them ahead, and then each one's best and worst trial."""
        metric, has_trials = headline_metric(records), self._has_trial_runs
        ranked = sorted(summarise(records), key=lambda each: -fmean(each.values(metric) or [-math.inf]))
        self.mirror.describe(
            "summary", lambda place: _overview().summary_tags(records, self._columns, has_trials, place)
        )
        runs = (partial(summary_run, each, self._columns, self._truth, has_trials) for each in ranked)
        self.mirror.add("summary", (partial(run, at < _FULL_SUMMARIES) for at, run in enumerate(runs)))
        if has_trials:
            linked = [digest(each.key) for each in ranked[:_FULL_SUMMARIES]]
            self.mirror.describe("", lambda place: _overview().trial_tags(records, self._columns, linked, place))
        with self._lock:
            for summary in reversed(ranked):
                scored = sorted((each.outcome.metrics.get(metric, -math.inf), each.key) for each in summary.trials)
                # One that has steps must stay behind them.
                for key in (self._waiting.keys() & {scored[0][1], scored[-1][1]}) - self._stepped:
                    self._waiting.move_to_end(key, last=False)

    def finish(self, progress: Progress) -> str | None:
        """Wait until MLflow has it all, or return a warning."""
        mirror, started, before = self.mirror, time.monotonic(), self.mirror.written
        mirror.close()
        mirror.start()
        while not mirror.wait(0.2):
            note, written = f"{mirror.backlog:,} to copy to MLflow", mirror.written - before
            if mirror.backlog >= _BACKLOG_SHOWN and written:
                note += f", {time_left(started, written, mirror.backlog)} (Ctrl-C leaves them for `sync`)"
            progress.note(note)
        if mirror.backlog and (damage := mirror.describe_damage()):
            return damage
        if mirror.backlog and not mirror.error:
            return f"{mirror.backlog:,} runs could not be copied to MLflow ({mirror.refusal}). The results are safe."
        return f"MLflow is {mirror.backlog:,} runs behind ({mirror.error}). {CATCH_UP}" if mirror.backlog else None

    def _next_key(self) -> str:
        with self._lock:
            return self._waiting.popitem(last=False)[0]

    def _truth(self, key: str) -> Graph | None:
        return self._trials[key].data.truth()

    def _trial_run(self, key: str) -> Run:
        trial = self._trials[key]
        record = replace(self._mirrors_ledger.record(key), labels=trial.labels)
        transcript, files = partial(self._workspace.transcript, key), partial(self._workspace.files, key)
        asked_key = trial.asking.key if trial.asking else ""
        return trial_run(record, trial.data.truth, self._columns, transcript, asked_key, files)


@dataclass(slots=True)
class _Turn:
    """A place in the mirror's queue. Which trial takes it is settled when it comes, and holds if it is tried again."""

    choose: Callable[[], str]
    make: Callable[[str], Run]
    key: str = ""

    def __call__(self) -> Run:
        self.key = self.key or self.choose()
        return self.make(self.key)


def _overview() -> Any:
    """Its statistics take a second to load, which the mirror's thread can spare."""
    from dashboards.mlflow.ui import overview

    return overview


def _configurations(trials: Iterable[Trial]) -> list[dict[str, object]]:
    labels = {(id(each.parameters), each.dataset, each.method, each.prior): each for each in (t.labels for t in trials)}
    return [each.configuration() for each in labels.values()]
