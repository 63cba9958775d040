"""This module keeps the record of every trial. Only the driver writes to it, and readers are always welcome."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.registry import is_fully_scored
from causal_tasks.io.database import Database, StoreKind, open_database
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.prior import Prior
from causal_tasks.records import PENDING, Labels, Outcome, TrialRecord
from dashboards.mlflow.runs import Run, deserialise_run, serialise_run
from sweeps.storage import ledger_schema
from sweeps.storage.ledger_rows import RowReader, list_recipes, serialise_outcome, serialise_task
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial

_STORE_KIND = StoreKind(
    "the ledger",
    "Restore it from a backup. Or move it aside, with any ledger.db-wal, and run your sweeps again: "
    "LLM replies and trained families are in other files, and are used again.",
)
_FROM_SWEEP = "FROM sweep_trials JOIN trials ON sweep_trials.trial = key WHERE sweep = ? ORDER BY position"


class Ledger(AbstractContextManager["Ledger"]):
    """A `Ledger` is the workspace's database of sweeps, trials and outcomes. Use it as a context manager.

    A trial is stored once under its content key, however many sweeps list it. Each sweep has its own labels for it.

    Args:
        workspace: The workspace that holds the ledger.
        write: Whether to open the ledger for writing. The caller should hold the workspace's lock.
    """

    def __init__(self, workspace: Workspace, write: bool = False) -> None:
        self._workspace = workspace
        self._database = open_database(workspace.ledger_path, ledger_schema.MIGRATIONS, write, _STORE_KIND)
        self._parse_json = self._database.parse_json
        self._reader = RowReader(self._read_recipe_json, self._parse_json)

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @property
    def database(self) -> Database:
        """The database is for the modules of this package that move or remove whole rows."""
        return self._database

    def register(self, name: str, spec_text: str, details: Mapping[str, Any], trials: Sequence[Trial]) -> None:
        """Make `trials` the content of the sweep `name`. Trials of its earlier specs stay, to be reused."""
        with self._database as database:
            row = (name, spec_text, time.time(), json.dumps(details))
            database.execute("REPLACE INTO sweeps VALUES (?, ?, ?, ?)", row)
            database.execute("DELETE FROM sweep_trials WHERE sweep = ?", (name,))
            database.execute("DELETE FROM shard_plans WHERE sweep = ?", (name,))
            database.execute("DELETE FROM tuning_runs WHERE sweep = ?", (name,))
            self.add_trials(name, trials)

    def add_trials(self, name: str, trials: Sequence[Trial], positions: Sequence[int] | None = None) -> None:
        """Add trials to a sweep, at these positions or else at its end. One that is stored keeps its outcome."""
        recipes = {recipe.key: recipe for trial in trials for recipe in list_recipes(trial)}
        labels = [json.dumps(vars(trial.labels)) for trial in trials]
        with self._database as database:
            # A recipe is replaced, because the folder of a user's mechanism can change under one key.
            recipe_rows = ((key, recipe.model_dump_json()) for key, recipe in recipes.items())
            database.executemany("REPLACE INTO recipes VALUES (?, ?)", recipe_rows)
            trial_rows = (
                (trial.key, trial.kind, serialise_task(trial), trial_labels)
                for trial, trial_labels in zip(trials, labels, strict=True)
            )
            database.executemany(
                "INSERT INTO trials (key, kind, task, labels) VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET task = excluded.task, labels = excluded.labels "
                "WHERE task != excluded.task OR labels != excluded.labels",
                trial_rows,
            )
            if positions is None:
                query = "SELECT coalesce(max(position) + 1, 0) FROM sweep_trials WHERE sweep = ?"
                (first,) = database.execute(query, (name,)).fetchone()
                positions = range(first, first + len(trials))
            sweep_rows = ((name, positions[number], trial.key, labels[number]) for number, trial in enumerate(trials))
            database.executemany("INSERT INTO sweep_trials VALUES (?, ?, ?, ?)", sweep_rows)

    def relabel_trials(self, name: str, labels: Mapping[int, Labels]) -> None:
        """Give other labels to some of a sweep's trials, which are given by their positions."""
        rows = ((json.dumps(vars(each)), name, position) for position, each in labels.items())
        with self._database as database:
            database.executemany("UPDATE sweep_trials SET labels = ? WHERE sweep = ? AND position = ?", rows)

    def commit(self, records: Iterable[TrialRecord]) -> None:
        """Store the outcomes and the steps of finished trials, in one transaction."""
        with self._database as database:
            for record in records:
                outcome = record.outcome
                database.execute(
                    "UPDATE trials SET status = ?, time_limit = ?, outcome = ?, is_outdated = 0 WHERE key = ?",
                    (outcome.status, outcome.time_limit, serialise_outcome(outcome), record.key),
                )
                database.execute("DELETE FROM steps WHERE trial = ?", (record.key,))
                step_rows = ((record.key, step, json.dumps(metrics)) for step, metrics in enumerate(outcome.steps))
                database.executemany("INSERT INTO steps VALUES (?, ?, ?)", step_rows)

    def save_step(self, trial: str, step: int, metrics: Mapping[str, float]) -> None:
        """Store a step of a running trial. Any later steps are dropped, being from an attempt that was cut short."""
        with self._database as database:
            database.execute("DELETE FROM steps WHERE trial = ? AND step >= ?", (trial, step))
            database.execute("INSERT INTO steps VALUES (?, ?, ?)", (trial, step, json.dumps(metrics)))

    def save_elicited_prior(self, key: str, asked: ElicitedPrior) -> None:
        """Store an LLM's prior and the metrics of asking for it, without the transcript."""
        row = (key, json.dumps(vars(asked.prior)), json.dumps(asked.metrics))
        with self._database as database:
            database.execute("REPLACE INTO asked_priors VALUES (?, ?, ?)", row)

    def save_tuning_run(self, name: str, run: Run) -> None:
        """Store an MLflow run of a sweep's search, so that MLflow can catch up later."""
        with self._database as database:
            database.execute("REPLACE INTO tuning_runs VALUES (?, ?, ?)", (name, run.identity, serialise_run(run)))

    def read_tuning_runs(self, name: str) -> list[Run]:
        """Return the MLflow runs of a sweep's search, in the order in which they were stored."""
        rows = self._database.execute("SELECT content FROM tuning_runs WHERE sweep = ? ORDER BY rowid", (name,))
        return [deserialise_run(content) for (content,) in rows]

    def read_tuning_run(self, name: str, identity: str) -> Run:
        """Return one of the MLflow runs of a sweep's search."""
        query = "SELECT content FROM tuning_runs WHERE sweep = ? AND identity = ?"
        (content,) = self._database.execute(query, (name, identity)).fetchone()
        return deserialise_run(content)

    def read_elicited_prior(self, key: str) -> ElicitedPrior | None:
        """Return an LLM's prior, or None if it is not stored. Its transcript is left in the workspace's files."""
        row = self._database.execute("SELECT prior, metrics FROM asked_priors WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        prior, metrics = row
        return ElicitedPrior(Prior(**self._parse_json(prior)), self._parse_json(metrics))

    def list_transcript_keys(self, name: str) -> set[str]:
        """Return the keys of a sweep's trials and of their LLM priors. Only some of them have a transcript."""
        keys = set()
        for trial in self.read_trials(name):
            keys.add(trial.key)
            keys.update(task.key for task in trial.prior_tasks)
        return keys

    def read_statuses(self, trials: Iterable[Trial]) -> dict[str, str]:
        """Return, by key, the status of each of these trials that need not run again.

        A timeout stands only if the trial's limit has not been raised since. An outcome does not stand if it is
        outdated, or lacks a requested metric.
        """
        query = (
            "SELECT status FROM trials WHERE key = ? AND NOT is_outdated "
            "AND (status IN ('ok', 'failed') OR (status = 'timeout' AND time_limit >= ?))"
        )
        statuses = {}
        for trial in trials:
            row = self._database.execute(query, (trial.key, trial.resources.seconds)).fetchone()
            if row and not self.find_incomplete_outcome(trial):
                statuses[trial.key] = row[0]
        return statuses

    def find_incomplete_outcome(self, trial: Trial) -> Outcome | None:
        """Return a trial's outcome if it is `ok` but lacks one of the requested metrics, and otherwise None."""
        if not trial.requested_metrics:
            return None
        query = "SELECT 1 FROM trials WHERE key = ? AND status = 'ok' AND NOT is_outdated"
        if not self._database.execute(query, (trial.key,)).fetchone():
            return None
        outcome = self.read_record(trial.key).outcome
        return None if set(trial.requested_metrics) <= set(outcome.scored) else outcome

    def predates_marks(self, name: str) -> bool:
        """Return whether a release that put no marks on its MLflow runs has run that sweep."""
        return bool(self._database.execute("SELECT 1 FROM sweeps_before_marks WHERE name = ?", (name,)).fetchone())

    def list_sweep_names(self) -> list[str]:
        """Return the names of all sweeps. The most recently planned comes last."""
        return [name for (name,) in self._database.execute("SELECT name FROM sweeps ORDER BY planned")]

    def read_spec(self, name: str) -> tuple[str, dict[str, Any]]:
        """Return the text of a sweep's latest spec, and the details that the sweep was registered with."""
        self._check_has_sweep(name)
        text, details = self._database.execute("SELECT spec, details FROM sweeps WHERE name = ?", (name,)).fetchone()
        return text, self._parse_json(details)

    def read_trials(self, name: str, known_keys: Container[str] = ()) -> list[Trial]:
        """Return the trials of a sweep's latest spec, in its order, except those with the known keys."""
        self._check_has_sweep(name)
        rows = self._database.execute(f"SELECT key, sweep_trials.labels, kind, task {_FROM_SWEEP}", (name,))
        return [self._reader.parse_trial(key, *fields) for key, *fields in rows if key not in known_keys]

    def read_trial(self, key: str) -> Trial:
        """Return one stored trial, with the labels under which it was last planned."""
        rows = self._database.execute("SELECT key, labels, kind, task FROM trials WHERE key = ?", (key,))
        return self._reader.parse_trial(*rows.fetchone())

    def count_statuses(self, name: str) -> Counter[str]:
        """Return how many of a sweep's trials have each status."""
        return Counter(status for (status,) in self._database.execute(f"SELECT status {_FROM_SWEEP}", (name,)))

    def list_finished_keys(self, name: str) -> list[str]:
        """Return the keys of those of a sweep's trials that have an outcome, in its order."""
        rows = self._database.execute(f"SELECT key, status {_FROM_SWEEP}", (name,))
        return [key for key, status in rows if status != PENDING]

    def read_records(self, name: str) -> list[TrialRecord]:
        """Return the records of the trials of a sweep's latest spec, in its order. Pending trials are included."""
        self._check_has_sweep(name)
        steps_query = "SELECT trial, metrics FROM sweep_trials JOIN steps USING (trial) WHERE sweep = ? ORDER BY step"
        trials_query = f"SELECT key, sweep_trials.labels, status, outcome {_FROM_SWEEP}"
        steps = defaultdict(list)
        records = []
        # Both queries see one snapshot. Otherwise a running sweep could finish a trial after its steps were read.
        with self._database as database:
            database.execute("BEGIN")
            for key, metrics in database.execute(steps_query, (name,)):
                steps[key].append(metrics)
            for key, labels, status, outcome in database.execute(trials_query, (name,)):
                record = self._reader.parse_record(key, labels, status, outcome, steps.get(key, ()))
                records.append(self._complete_scores(record))
        return records

    def read_record(self, key: str, labels: Labels | None = None) -> TrialRecord:
        """Return the record of one stored trial, with these labels, or else those under which it was last planned."""
        rows = self._database.execute("SELECT labels, status, outcome FROM trials WHERE key = ?", (key,))
        stored_labels, status, outcome = rows.fetchone()
        step_rows = self._database.execute("SELECT metrics FROM steps WHERE trial = ? ORDER BY step", (key,))
        steps = [metrics for (metrics,) in step_rows]
        return self._complete_scores(self._reader.parse_record(key, labels or stored_labels, status, outcome, steps))

    def find_trial(self, key_start: str) -> tuple[Trial, TrialRecord]:
        """Return the trial whose key starts this way, and its record. Raise `InputError` unless exactly one does."""
        rows = self._database.execute(
            "SELECT key, labels, kind, task FROM trials WHERE substr(key, 1, ?) = ? LIMIT 2",
            (len(key_start), key_start.lower()),
        ).fetchall()
        if not rows:
            raise InputError(
                f"The workspace {self._workspace.folder} has no trial {key_start!r}. `results` lists them."
            )
        if len(rows) > 1:
            raise InputError(f"Several trials start with {key_start!r}. Give more of the key.")
        trial = self._reader.parse_trial(*rows[0])
        return trial, self.read_record(trial.key)

    def attach_prior(self, trial: Trial) -> Trial | None:
        """Return a trial with the LLMs' priors that it needs, or None if one of them is not stored yet."""
        return trial.attach_priors(self.read_elicited_prior)

    def _complete_scores(self, record: TrialRecord) -> TrialRecord:
        """Compute the metrics that are newer than a record's outcome. They are not written back."""
        if is_fully_scored(record.outcome):
            return record
        trial = self.attach_prior(self.read_trial(record.key))
        if trial is None:
            return record
        return replace(record, outcome=trial.complete_scores(record.outcome))

    def _check_has_sweep(self, name: str) -> None:
        names = self.list_sweep_names()
        if name not in names:
            hint = suggest_name(name, names) if names else "It has none: run one, or name another --workspace."
            raise InputError(f"The workspace {self._workspace.folder} has no sweep {name!r}. {hint}")

    def _read_recipe_json(self, key: str) -> str:
        row = self._database.execute("SELECT content FROM recipes WHERE key = ?", (key,)).fetchone()
        content: Any = row[0] if row else None
        # Parsing reports a missing or broken recipe as damage to the ledger.
        self._parse_json(content)
        return str(content)
