"""This module reads what stored trials have cost, and stores a pilot's trials outside any sweep."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from causal_tasks.records import PENDING, Outcome
from sweeps.storage.ledger import Ledger
from sweeps.storage.ledger_rows import list_recipes, serialise_task
from sweeps.tasks.trial import Trial

_METRICS = ("cpu_seconds", "peak_memory_gb", "shared_work", "families_trained")
_PATHS = ", ".join(f"'$.{path}'" for path in ("started", "finished", *(f"metrics.{name}" for name in _METRICS)))
# SQLite reads these few figures many times faster than Python could rebuild the whole outcome.
_COST_QUERY = (
    f"SELECT status, time_limit, length(outcome), json_extract(outcome, {_PATHS}) "
    "FROM trials WHERE key = ? AND json_valid(outcome)"
)


class TrialCost(NamedTuple):
    """A `TrialCost` says what one finished trial took.

    Attributes:
        status: The trial's status.
        started: The time at which it started, in seconds since the epoch.
        cpu_seconds: Its CPU time. For a trial that failed or timed out, this is the time for which it ran.
        held_seconds: Its wall time, times the cores that it reserved. For a trial that reserves none, this is its CPU
            time.
        used_shared_work: Whether it reused the work of an earlier trial.
        peak_memory_gb: Its peak memory, if that was measured.
        families_trained: The number of families of deep SCMs that were trained for it.
        stored_bytes: The size of its outcome in the ledger, if that was read.
    """

    status: str
    started: float
    cpu_seconds: float
    held_seconds: float
    used_shared_work: bool = False
    peak_memory_gb: float | None = None
    families_trained: float = 0
    stored_bytes: int | None = None

    @classmethod
    def from_outcome(cls, trial: Trial, outcome: Outcome, stored_bytes: int | None = None) -> "TrialCost":
        """Return the cost of a trial that had this outcome."""
        metrics = outcome.metrics
        wall_seconds = max(outcome.finished - outcome.started, outcome.time_limit or 0)
        reserved_seconds = wall_seconds * max(trial.resources.cpus, 1)
        cpu_seconds = metrics.get("cpu_seconds", 0 if trial.is_llm_only else reserved_seconds)
        return cls(
            status=outcome.status,
            started=outcome.started,
            cpu_seconds=cpu_seconds,
            held_seconds=cpu_seconds if trial.resources.io_bound else reserved_seconds,
            used_shared_work=bool(metrics.get("shared_work")),
            peak_memory_gb=metrics.get("peak_memory_gb"),
            families_trained=metrics.get("families_trained", 0),
            stored_bytes=stored_bytes,
        )


class CostLedger(Ledger):
    """A `CostLedger` is the workspace's ledger, with what a forecast needs of it."""

    def __enter__(self) -> Self:
        return self

    def read_costs(self, trials: Iterable[Trial]) -> dict[str, TrialCost]:
        """Return, by key, the cost of each of these trials that has an outcome."""
        costs = {}
        for trial in trials:
            if row := self._database.execute(_COST_QUERY, (trial.key,)).fetchone():
                status, time_limit, size, figures = row
                started, finished, *values = json.loads(figures)
                metrics = {name: value for name, value in zip(_METRICS, values, strict=True) if value is not None}
                outcome = Outcome(status, started or 0, finished or 0, metrics, time_limit=time_limit)
                costs[trial.key] = TrialCost.from_outcome(trial, outcome, size)
        return costs

    def list_unclaimed_keys(self) -> set[str]:
        """Return the keys of the finished trials that no sweep lists, such as those of earlier pilots."""
        query = "SELECT key FROM trials WHERE status != ? EXCEPT SELECT trial FROM sweep_trials"
        return {key for (key,) in self._database.execute(query, (PENDING,))}

    def store_unclaimed(self, trials: Sequence[Trial]) -> None:
        """Make room for the outcomes of these trials, without changing any sweep or any trial that is stored."""
        recipes = {recipe.key: recipe for trial in trials for recipe in list_recipes(trial)}
        recipe_rows = ((key, recipe.model_dump_json()) for key, recipe in recipes.items())
        trial_rows = ((each.key, each.kind, serialise_task(each), json.dumps(vars(each.labels))) for each in trials)
        with self._database as database:
            database.executemany("INSERT OR IGNORE INTO recipes VALUES (?, ?)", recipe_rows)
            database.executemany(
                "INSERT OR IGNORE INTO trials (key, kind, task, labels) VALUES (?, ?, ?, ?)", trial_rows
            )
