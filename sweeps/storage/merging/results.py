"""This module moves trials' outcomes and LLMs' priors from one ledger to another, and notes those that differ."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from causal_tasks.records import PENDING
from sweeps.storage.differences import list_differences
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging.snapshot import Snapshot
from sweeps.storage.workspace import Workspace

_RESULT_COLUMNS = "status, time_limit, outcome, is_outdated"
# An outcome with one of these statuses says nothing about its trial.
_NO_RESULT = (PENDING, "blocked")


class Difference(NamedTuple):
    """A `Difference` says that a source and the target hold different results under one key.

    Attributes:
        subject: What has the key, which is `trial`, `prior` or `LLM reply`.
        key: The content key.
        source: The workspace that was merged.
        explanation: Sentences on what differs. They give the target's value first.
        is_replaced: Whether the source's result has taken the place of the target's.
        is_settled: Whether one of the two is clearly the better, as a success is beside a failure.
    """

    subject: str
    key: str
    source: Workspace
    explanation: str
    is_replaced: bool = False
    is_settled: bool = False


@dataclass
class MergedResults:
    """`MergedResults` count what became of the results of the sources.

    Attributes:
        added_keys: The keys of the outcomes that the target took.
        present: The number of outcomes that it had already.
        left_out: The number that it did not take, because they rest on a prior that differs from its own.
        differences: The keys whose results differ.
    """

    added_keys: set[str] = field(default_factory=set)
    present: int = 0
    left_out: int = 0
    differences: list[Difference] = field(default_factory=list)


class _StoredResult(NamedTuple):
    """A `_StoredResult` holds the columns of the table `trials` that running a trial fills."""

    status: str
    time_limit: float | None
    outcome: str | None
    is_outdated: bool

    @property
    def rank(self) -> tuple[bool, bool, bool, bool]:
        """Of two results of one trial, that with the higher rank is the one to keep."""
        return self.status != PENDING, self.status not in _NO_RESULT, not self.is_outdated, self.status == "ok"


class ResultMerger:
    """A `ResultMerger` gives a target the results of one source. Call it within a transaction of the target's ledger.

    Files are copied before the rows that refer to them are committed, so an interruption leaves no result without them.

    Args:
        workspace: The target, which the caller has locked.
        ledger: The target's ledger, open for writing.
        source: The workspace to take from.
        merged: The counts to add to.
    """

    def __init__(self, workspace: Workspace, ledger: Ledger, source: Snapshot, merged: MergedResults) -> None:
        self._workspace = workspace
        self._ledger = ledger
        self._source = source
        self._merged = merged
        self._different_priors: set[str] = set()

    def add_missing_trials(self) -> None:
        """Add the trials and the recipes that only the source has, without their outcomes."""
        database = self._ledger.database
        read = self._source.ledger.database.execute
        database.executemany("INSERT OR IGNORE INTO recipes VALUES (?, ?)", read("SELECT key, content FROM recipes"))
        trials = read("SELECT key, kind, task, labels FROM trials")
        database.executemany("INSERT OR IGNORE INTO trials (key, kind, task, labels) VALUES (?, ?, ?, ?)", trials)

    def merge(self, keys: Container[str] | None = None) -> None:
        """Merge the priors and the outcomes with these keys, or all of them. The target must have the trials."""
        read = self._source.ledger.database.execute
        for key, prior, metrics in read("SELECT key, prior, metrics FROM asked_priors ORDER BY key"):
            if keys is None or key in keys:
                self._merge_prior(key, prior, metrics)
        for key, *columns in read(f"SELECT key, {_RESULT_COLUMNS} FROM trials WHERE status != ?", (PENDING,)):
            if keys is None or key in keys:
                self._merge_outcome(key, _StoredResult(*columns))

    def _merge_prior(self, key: str, prior: str, metrics: str) -> None:
        ours = self._ledger.read_elicited_prior(key)
        if ours is None:
            self._workspace.copy_files(key, self._source.files)
            self._ledger.database.execute("INSERT INTO asked_priors VALUES (?, ?, ?)", (key, prior, metrics))
            return
        theirs = self._source.ledger.read_elicited_prior(key)
        if theirs and theirs.prior != ours.prior:
            self._different_priors.add(key)
            explanation = "The LLM was asked in both, and its answers differ."
            self._merged.differences.append(Difference("prior", key, self._source.original, explanation))

    def _merge_outcome(self, key: str, theirs: _StoredResult) -> None:
        query = f"SELECT {_RESULT_COLUMNS} FROM trials WHERE key = ?"
        ours = _StoredResult(*self._ledger.database.execute(query, (key,)).fetchone())
        if (ours.status, ours.outcome) == (theirs.status, theirs.outcome):
            self._merged.present += 1
            return
        sentences: list[str] = []
        is_better = theirs.rank > ours.rank
        if ours.status not in _NO_RESULT and theirs.status not in _NO_RESULT:
            our_outcome = self._ledger.read_record(key).outcome
            their_outcome = self._source.ledger.read_record(key).outcome
            sentences = list_differences(our_outcome, their_outcome)
            if theirs.rank == ours.rank and not sentences:
                has_more_metrics = set(their_outcome.scored) > set(our_outcome.scored)
                had_more_time = (theirs.time_limit or 0) > (ours.time_limit or 0)
                is_better = has_more_metrics or had_more_time

        is_taken = is_better and not self._rests_on_different_prior(key)
        if is_taken:
            self._take_outcome(key, theirs)
        elif is_better:
            self._merged.left_out += 1
        elif not sentences:
            self._merged.present += 1
        if sentences:
            difference = Difference(
                "trial",
                key,
                self._source.original,
                " ".join(sentences),
                is_replaced=is_taken,
                is_settled=theirs.rank != ours.rank,
            )
            self._merged.differences.append(difference)

    def _rests_on_different_prior(self, key: str) -> bool:
        if not self._different_priors:
            return False
        return any(task.key in self._different_priors for task in self._source.ledger.read_trial(key).prior_tasks)

    def _take_outcome(self, key: str, result: _StoredResult) -> None:
        database = self._ledger.database
        self._workspace.copy_files(key, self._source.files)
        database.execute(f"UPDATE trials SET ({_RESULT_COLUMNS}) = (?, ?, ?, ?) WHERE key = ?", (*result, key))
        database.execute("DELETE FROM steps WHERE trial = ?", (key,))
        steps = self._source.ledger.database.execute("SELECT trial, step, metrics FROM steps WHERE trial = ?", (key,))
        database.executemany("INSERT INTO steps VALUES (?, ?, ?)", steps)
        self._merged.added_keys.add(key)
