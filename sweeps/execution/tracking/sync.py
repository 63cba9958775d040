"""This module brings MLflow up to date from the ledger alone, without the spec or its files."""

from collections.abc import Iterator

from causal_tasks.errors import InputError
from sweeps.execution.progress import Progress
from sweeps.execution.tracking.tracker import Tracker
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace


def sync_mlflow(name: str | None, workspace: Workspace, tracking: str | None) -> Iterator[tuple[str, str | None]]:
    """Copy sweeps to MLflow, and yield the name of each with a warning if MLflow is still behind.

    Args:
        name: The sweep to copy, with all its parts, or None for every sweep.
        workspace: The workspace that holds the sweeps.
        tracking: The level of tracking to use in place of each sweep's own.

    Raises:
        InputError: If the workspace has no sweeps, or none of that name.
    """
    if not workspace.ledger_path.exists():
        raise InputError(f"The workspace {workspace.folder} has no sweeps. Run one, or name another --workspace.")
    with workspace.lock_for_writing(), Ledger(workspace) as ledger:
        if name is not None:
            # Reading the spec raises the error for an unknown name.
            ledger.read_spec(name)
        for sweep_name in ledger.list_sweep_names():
            whole_sweep = sweep_name.partition("/")[0]
            if name is None or name in (sweep_name, whole_sweep):
                yield sweep_name, _copy_sweep(sweep_name, workspace, ledger, tracking)


def _copy_sweep(name: str, workspace: Workspace, ledger: Ledger, tracking: str | None) -> str | None:
    """Copy one sweep to MLflow, and return a warning if MLflow is still behind."""
    _, details = ledger.read_spec(name)
    trial_count = len(ledger.list_finished_keys(name))
    with (
        Tracker(name, tracking or details["tracking"], workspace, ledger, trial_count) as tracker,
        Progress(total=trial_count, reused=trial_count, failed=0) as progress,
    ):
        return tracker.finish(progress)
