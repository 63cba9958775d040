"""Running a plan: trials go to the cluster, outcomes to the ledger, and from there to MLflow."""

import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causal_tasks.io.workspace_folder import WorkspaceLike
from causal_tasks.records import TrialRecord
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.llm_usage import Meter
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.tracker import CATCH_UP, Tracker
from sweeps.spec.document import SpecLike, load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.registration import register
from sweeps.storage.results import results_frame
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan, make_plan


@dataclass(frozen=True)
class FinishedSweep:
    records: Sequence[TrialRecord]
    experiment_ids: Mapping[str, str]
    spending: Sequence[str]
    mlflow_warning: str | None
    training_warning: str | None


def run_sweep(
    spec: SpecLike,
    workspace: WorkspaceLike = None,
    *,
    address: str | None = None,
    cpus: int | None = None,
    retry_failed: bool = False,
    progress: bool = True,
    offline: bool = False,
    data: str | os.PathLike[str] | None = None,
    llms: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Run or resume a sweep, and return one row per trial. Trials that failed are rows too: check `status`.

    Args:
        spec: A file, a preset's name or a mapping.
        workspace: By default `$CAUSAL_SWEEPS_WORKSPACE`, else `./.causal-sweeps`.
        address: Of a Ray cluster. Without one it uses your Ray connection, or else starts a private one.
        cpus: The most to use. One needs no Ray.
        retry_failed: Run failed and timed-out trials again.
        progress: Show a progress line.
        offline: Use only cached LLM replies.
        data: A second folder to find the spec's files in.
        llms: In place of the spec's own.

    Returns:
        The table of `load_results`.

    Raises:
        InputError: For a fault in the spec or its files, a workspace that is in use or full, or an LLM's refusal.

    Example:
        >>> data = {"graph": "asia", "simulate": {"rows": 200}}
        >>> spec = {"name": "first", "seeds": 2, "datasets": [data], "methods": [{"method": "pc"}]}
        >>> list(sweeps.run_sweep(spec, cpus=1, progress=False).status)
        ['ok', 'ok']
    """
    options = RunOptions(address, cpus, retry_failed, progress, offline)
    finished = run_plan(make_plan(load_spec(spec, data, llms)), Workspace.at(workspace), options)
    for warning in filter(None, (finished.mlflow_warning, finished.training_warning)):
        warnings.warn(warning, stacklevel=2)
    return results_frame(finished.records)


def run_plan(plan: Plan, workspace: Workspace, options: RunOptions) -> FinishedSweep:
    with workspace.writing(), Ledger(workspace, write=True) as ledger, ExitStack() as stack:
        register(plan, plan.trials, workspace, ledger)
        settled = ledger.statuses(plan.trials)
        if options.retry_failed:
            settled = {key: status for key, status in settled.items() if status == "ok"}
        reused = Counter(settled.values())["ok"]
        progress = stack.enter_context(Progress(len(plan.trials), reused, len(settled) - reused, options.progress))
        tracker = stack.enter_context(Tracker(plan.name, plan.spec.settings.tracking, plan.trials, workspace, ledger))
        meter = Meter(plan, workspace)
        tracker.stored(settled)
        tracker.stored_priors()
        with Dispatcher(plan, workspace, ledger, options, tracker, progress) as dispatcher:
            dispatcher.add([trial for trial in plan.trials if trial.key not in settled])
            progress.start_clock()
            for records in dispatcher.batches():
                progress.note(", ".join(filter(None, (meter.so_far(), dispatcher.note))))
                progress.advance(Counter(record.outcome.status for record in records))
        records = ledger.records(plan.name)
        tracker.summaries(records)
        try:
            warning = tracker.finish(progress)
        except KeyboardInterrupt:
            warning = f"MLflow is {tracker.mirror.backlog:,} runs behind. {CATCH_UP}"
    return FinishedSweep(records, tracker.mirror.experiment_ids, meter.report(), warning, dispatcher.warning)
