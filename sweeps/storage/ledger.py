"""The record of every trial. Only the driver writes to it; readers are always welcome."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.registry import is_fully_scored
from causal_tasks.io.database import StoreKind, open_database
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.prior import Prior
from causal_tasks.records import Outcome, TrialRecord
from dashboards.mlflow.runs import Run, deserialise_run, serialise_run
from sweeps.storage import ledger_schema
from sweeps.storage.ledger_rows import RowReader, outcome_json, recipes_of, task_json
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial

_KIND = StoreKind(
    "the ledger",
    "Restore it from a backup. Or move it aside, with any ledger.db-wal, and run your sweeps again: "
    "LLM replies and trained families are in other files, and are used again.",
)
_OF_SWEEP = "FROM sweep_trials JOIN trials ON sweep_trials.trial = key WHERE sweep = ? ORDER BY position"


class Ledger(AbstractContextManager["Ledger"]):
    def __init__(self, workspace: Workspace, write: bool = False) -> None:
        self._workspace = workspace
        self._database = open_database(workspace.ledger_path, ledger_schema.MIGRATIONS, write, _KIND)
        self._parse = self._database.parse_json
        self._reader = RowReader(self._recipe, self._parse)

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def register(self, name: str, spec_text: str, details: Mapping[str, Any], trials: Sequence[Trial]) -> None:
        """Make `trials` the content of the sweep `name`. Trials of its earlier specs stay, to be reused."""
        with self._database as database:
            row = name, spec_text, time.time(), json.dumps(details)
            database.execute("REPLACE INTO sweeps VALUES (?, ?, ?, ?)", row)
            database.execute("DELETE FROM sweep_trials WHERE sweep = ?", (name,))
            database.execute("DELETE FROM tuning_runs WHERE sweep = ?", (name,))
            self.append(name, trials)

    def append(self, name: str, trials: Sequence[Trial]) -> None:
        recipes = {recipe.key: recipe for trial in trials for recipe in recipes_of(trial)}
        labels = [json.dumps(vars(trial.labels)) for trial in trials]
        with self._database as database:
            database.executemany(
                # Only where a user's simulator lies can change under one key.
                "REPLACE INTO recipes VALUES (?, ?)",
                ((key, recipe.model_dump_json()) for key, recipe in recipes.items()),
            )
            database.executemany(
                "INSERT INTO trials (key, kind, task, labels) VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET task = excluded.task, labels = excluded.labels "
                "WHERE task != excluded.task OR labels != excluded.labels",
                ((trial.key, trial.kind, task_json(trial), text) for trial, text in zip(trials, labels, strict=True)),
            )
            (last,) = database.execute("SELECT max(position) FROM sweep_trials WHERE sweep = ?", (name,)).fetchone()
            first = 0 if last is None else last + 1
            database.executemany(
                "INSERT INTO sweep_trials VALUES (?, ?, ?, ?)",
                ((name, first + number, trial.key, labels[number]) for number, trial in enumerate(trials)),
            )

    def commit(self, records: Iterable[TrialRecord]) -> None:
        with self._database as database:
            for key, outcome in ((record.key, record.outcome) for record in records):
                database.execute(
                    "UPDATE trials SET status = ?, time_limit = ?, outcome = ?, is_outdated = 0 WHERE key = ?",
                    (outcome.status, outcome.time_limit, outcome_json(outcome), key),
                )
                database.execute("DELETE FROM steps WHERE trial = ?", (key,))
                database.executemany(
                    "INSERT INTO steps VALUES (?, ?, ?)",
                    ((key, step, json.dumps(metrics)) for step, metrics in enumerate(outcome.steps)),
                )

    def keep_step(self, trial: str, step: int, metrics: Mapping[str, float]) -> None:
        """Of a trial that is still running. Any later ones are from an attempt that was cut short."""
        with self._database as database:
            database.execute("DELETE FROM steps WHERE trial = ? AND step >= ?", (trial, step))
            database.execute("INSERT INTO steps VALUES (?, ?, ?)", (trial, step, json.dumps(metrics)))

    def keep_asked_prior(self, key: str, asked: ElicitedPrior) -> None:
        row = key, json.dumps(vars(asked.prior)), json.dumps(asked.metrics)
        with self._database as database:
            database.execute("REPLACE INTO asked_priors VALUES (?, ?, ?)", row)

    def keep_tuning_run(self, name: str, run: Run) -> None:
        with self._database as database:
            database.execute("REPLACE INTO tuning_runs VALUES (?, ?, ?)", (name, run.identity, serialise_run(run)))

    def tuning_runs(self, name: str) -> list[Run]:
        rows = self._database.execute("SELECT content FROM tuning_runs WHERE sweep = ? ORDER BY rowid", (name,))
        return [deserialise_run(content) for (content,) in rows]

    def asked_prior(self, key: str) -> ElicitedPrior | None:
        """Without its transcript, which is a file in the workspace."""
        row = self._database.execute("SELECT prior, metrics FROM asked_priors WHERE key = ?", (key,)).fetchone()
        return row and ElicitedPrior(Prior(**self._parse(row[0])), self._parse(row[1]))

    def transcript_keys(self, name: str) -> set[str]:
        """Of the sweep's trials and asked priors. Only some have a transcript."""
        return {task.key for trial in self.trials(name) for task in (trial, trial.asking) if task}

    def statuses(self, trials: Iterable[Trial]) -> dict[str, str]:
        """Of those whose outcome stands: not a timeout under a higher limit, nor one that lacks a metric."""
        query = (
            "SELECT status FROM trials WHERE key = ? AND NOT is_outdated "
            "AND (status IN ('ok', 'failed') OR (status = 'timeout' AND time_limit >= ?))"
        )
        rows = ((t, self._database.execute(query, (t.key, t.resources.seconds)).fetchone()) for t in trials)
        return {trial.key: row[0] for trial, row in rows if row and not self.unmeasured(trial)}

    def unmeasured(self, trial: Trial) -> Outcome | None:
        """Its outcome, if that is `ok` but lacks one of its `measures`."""
        if (
            not trial.measures()
            or not self._database.execute(
                "SELECT 1 FROM trials WHERE key = ? AND status = 'ok' AND NOT is_outdated", (trial.key,)
            ).fetchone()
        ):
            return None
        outcome = self.record(trial.key).outcome
        return None if set(trial.measures()) <= set(outcome.scored) else outcome

    def predates_marks(self, name: str) -> bool:
        """Return whether a release that put no marks on its MLflow runs has run that sweep."""
        return bool(self._database.execute("SELECT 1 FROM sweeps_before_marks WHERE name = ?", (name,)).fetchone())

    def sweep_names(self) -> list[str]:
        """The most recently planned comes last."""
        return [name for (name,) in self._database.execute("SELECT name FROM sweeps ORDER BY planned")]

    def spec(self, name: str) -> tuple[str, dict[str, Any]]:
        """Its text, and the details that it was registered with."""
        row = self._database.execute("SELECT spec, details FROM sweeps WHERE name = ?", (self._known(name),)).fetchone()
        return row[0], self._parse(row[1])

    def trials(self, name: str) -> list[Trial]:
        rows = self._database.execute(f"SELECT key, sweep_trials.labels, kind, task {_OF_SWEEP}", (self._known(name),))
        return [self._reader.trial(*row) for row in rows]

    def records(self, name: str) -> list[TrialRecord]:
        """The trials of the sweep's latest spec, in its order, pending ones included."""
        steps, known = defaultdict(list), (self._known(name),)
        # One snapshot, lest a running sweep give a trial its outcome after its steps were read.
        with self._database as database:
            database.execute("BEGIN")
            for key, metrics in database.execute(
                "SELECT trial, metrics FROM sweep_trials JOIN steps USING (trial) WHERE sweep = ? ORDER BY step", known
            ):
                steps[key].append(metrics)
            rows = database.execute(f"SELECT key, sweep_trials.labels, status, outcome {_OF_SWEEP}", known)
            return [
                self._scored(self._reader.record(key, labels, status, outcome, steps.get(key, ())))
                for key, labels, status, outcome in rows
            ]

    def record(self, key: str) -> TrialRecord:
        rows = self._database.execute("SELECT labels, status, outcome FROM trials WHERE key = ?", (key,))
        labels, status, outcome = rows.fetchone()
        steps = self._database.execute("SELECT metrics FROM steps WHERE trial = ? ORDER BY step", (key,))
        return self._scored(self._reader.record(key, labels, status, outcome, [metrics for (metrics,) in steps]))

    def find(self, key_start: str) -> tuple[Trial, TrialRecord]:
        """The trial whose key starts this way."""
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
        return self._reader.trial(*rows[0]), self.record(rows[0][0])

    def answered(self, trial: Trial) -> Trial | None:
        """With the LLM's prior that it needs, or None if that is not stored yet."""
        if trial.asking is None:
            return trial
        return trial.answered(asked) if (asked := self.asked_prior(trial.asking.key)) else None

    def _scored(self, record: TrialRecord) -> TrialRecord:
        """Metrics that are newer than an outcome are computed as it is read."""
        if is_fully_scored(record.outcome):
            return record
        row = self._database.execute("SELECT key, labels, kind, task FROM trials WHERE key = ?", (record.key,))
        trial = self.answered(self._reader.trial(*row.fetchone()))
        return replace(record, outcome=trial.scored(record.outcome)) if trial else record

    def _known(self, name: str) -> str:
        if name not in (names := self.sweep_names()):
            hint = suggest_name(name, names) if names else "It has none: run one, or name another --workspace."
            raise InputError(f"The workspace {self._workspace.folder} has no sweep {name!r}. {hint}")
        return name

    def _recipe(self, key: str) -> str:
        row = self._database.execute("SELECT content FROM recipes WHERE key = ?", (key,)).fetchone()
        self._parse(row and row[0])
        return str(row[0])
