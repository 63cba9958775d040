"""Catching MLflow up from the ledger alone, without the spec or its files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from causal_tasks.errors import InputError
from causal_tasks.records import PENDING
from sweeps.execution.progress import Progress
from sweeps.execution.tracker import Tracker
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace


def catch_up(name: str | None, workspace: Workspace, tracking: str | None) -> Iterator[tuple[str, str | None]]:
    """Each sweep of that name, or all, with a warning if MLflow is still behind. `tracking` overrules a sweep's own."""
    if not workspace.ledger_path.exists():
        raise InputError(f"The workspace {workspace.folder} has no sweeps. Run one, or name another --workspace.")
    with workspace.writing(), Ledger(workspace) as ledger:
        if name is not None:
            ledger.spec(name)
        for each in ledger.sweep_names():
            if name in (None, each, each.partition("/")[0]):
                yield each, _copy(each, workspace, ledger, tracking)


def _copy(name: str, workspace: Workspace, ledger: Ledger, tracking: str | None) -> str | None:
    _, details = ledger.spec(name)
    records = ledger.records(name)
    tracking = tracking or details["tracking"]
    finished = [record.key for record in records if record.outcome.status != PENDING]
    with (
        Tracker(name, tracking, ledger.trials(name), workspace, ledger) as tracker,
        Progress(len(finished), len(finished), 0) as progress,
    ):
        tracker.stored(finished)
        tracker.stored_priors()
        tracker.mirror.add("tuning", (partial(replace, run) for run in ledger.tuning_runs(name)))
        if not any("tune.trial" in record.labels.parameters for record in records):
            tracker.summaries(records)
        return tracker.finish(progress)
