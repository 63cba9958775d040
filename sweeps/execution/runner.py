"""This module runs a sweep from start to finish, or resumes one that was interrupted."""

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
from sweeps.execution.forecast.schedule import Schedule
from sweeps.execution.llm_usage import SpendingMeter
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.racing.rounds import Rounds
from sweeps.execution.shards.folders import take_earlier_replies
from sweeps.execution.tracking.tracker import CATCH_UP_ADVICE, Tracker
from sweeps.spec.document import SpecLike, load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.registration import register_sweep
from sweeps.storage.results import build_results_frame
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan, make_plan


@dataclass(frozen=True)
class FinishedSweep:
    """A `FinishedSweep` holds the records of a run, and what there is to tell the user about it.

    Attributes:
        records: The record of each trial, including those of earlier runs.
        experiment_ids: The ids of the sweep's MLflow experiments, by name.
        spending: One line for each LLM, on what it has cost.
        mlflow_warning: A warning if MLflow does not have every run.
        training_warning: A warning if the trainers did not use the GPUs that they reserved.
        race_warning: A warning if a race had no scores to go by.
    """

    records: Sequence[TrialRecord]
    experiment_ids: Mapping[str, str]
    spending: Sequence[str]
    mlflow_warning: str | None
    training_warning: str | None
    race_warning: str | None = None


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
        spec: The spec, as a file, the name of a preset or a mapping.
        workspace: The folder for the results. The default is `$CAUSAL_SWEEPS_WORKSPACE`, else `./.causal-sweeps`.
        address: The address of a Ray cluster. Without one, the sweep uses your Ray connection or starts a private Ray.
        cpus: The most CPUs to use. With one CPU, most sweeps need no Ray.
        retry_failed: Whether to run failed and timed-out trials again.
        progress: Whether to show a progress line.
        offline: Whether to use only cached LLM replies.
        data: A second folder in which to look for the spec's files.
        llms: The LLMs to use in place of the spec's own.

    Returns:
        The same table that `load_results` returns.

    Raises:
        InputError: If the spec or its files have a fault, the workspace is in use or full, or an LLM refuses the run.

    Example:
        >>> data = {"graph": "asia", "simulate": {"rows": 200}}
        >>> spec = {"name": "first", "seeds": 2, "datasets": [data], "methods": [{"method": "pc"}]}
        >>> list(sweeps.run_sweep(spec, cpus=1, progress=False).status)
        ['ok', 'ok']
    """
    options = RunOptions(address=address, cpus=cpus, retry_failed=retry_failed, progress=progress, offline=offline)
    plan = make_plan(load_spec(spec, data, llms))
    finished = run_plan(plan, Workspace.from_folder(workspace), options)
    for warning in (finished.mlflow_warning, finished.training_warning, finished.race_warning):
        if warning:
            warnings.warn(warning, stacklevel=2)
    return build_results_frame(finished.records)


def run_plan(plan: Plan, workspace: Workspace, options: RunOptions) -> FinishedSweep:
    """Run the trials of a plan that have no outcome yet, and copy the whole sweep to MLflow.

    The workspace is locked for writing throughout. An interrupt during the last copying to MLflow only ends the
    copying, with a warning.
    """
    if plan.llms:
        # Shards that were never merged may have paid for some of the questions already.
        take_earlier_replies(workspace, workspace)
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger, ExitStack() as stack:
        race = plan.spec.settings.race
        register_sweep(plan, [] if race else plan.trials, workspace, ledger)
        statuses = ledger.read_statuses(plan.trials)
        if options.retry_failed:
            statuses = {key: status for key, status in statuses.items() if status == "ok"}
        reused = Counter(statuses.values())["ok"]
        failed = len(statuses) - reused
        schedule = Schedule.load(plan, plan.trials, statuses, workspace)
        progress = Progress(len(plan.trials), reused, failed, shown=options.progress, schedule=schedule)
        stack.enter_context(progress)
        tracking = plan.spec.settings.tracking
        tracker = stack.enter_context(Tracker(plan.name, tracking, workspace, ledger, len(plan.trials)))
        meter = SpendingMeter(plan, workspace)
        rounds = Rounds(plan, race, statuses, ledger, tracker, progress) if race else None

        with Dispatcher(plan, workspace, ledger, options, tracker, progress) as dispatcher:
            dispatcher.add(rounds.start() if rounds else [trial for trial in plan.trials if trial.key not in statuses])
            progress.start_clock()
            for new_records in dispatcher.iterate_records():
                notes = (meter.format_note(), dispatcher.note)
                progress.note(", ".join(note for note in notes if note))
                progress.advance(Counter(record.outcome.status for record in new_records))
                if rounds and (next_trials := rounds.advance(new_records)):
                    dispatcher.add(next_trials)

        tracker.close()
        records = ledger.read_records(plan.name)
        try:
            mlflow_warning = tracker.finish(progress)
        except KeyboardInterrupt:
            mlflow_warning = f"{tracker.describe_backlog()}. {CATCH_UP_ADVICE}"
    return FinishedSweep(
        records=records,
        experiment_ids=tracker.experiment_ids,
        spending=meter.report(),
        mlflow_warning=mlflow_warning,
        training_warning=dispatcher.warning,
        race_warning=rounds.race.warning if rounds else None,
    )
