"""Running a tuning spec: the search, then its winners beside the defaults on what it has not seen."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from optuna.trial import TrialState

from causal_tasks.io.workspace_folder import WorkspaceLike
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.llm_usage import SpendingMeter
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.runner import FinishedSweep, run_plan
from sweeps.execution.tracker import Tracker
from sweeps.spec.document import SpecLike, load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.registration import register
from sweeps.storage.results import results_frame
from sweeps.storage.workspace import Workspace
from sweeps.tuning import choice
from sweeps.tuning.design import Design
from sweeps.tuning.driver import Driver
from sweeps.tuning.journal import open_journal
from sweeps.tuning.search import ERROR, SEEDS, Search
from sweeps.tuning.tracking import study_run
from sweeps.tuning.tuned_spec import save_beside_spec, tuned_spec_text


@dataclass(frozen=True)
class Tuned:
    """`winners` has each searched method's best settings, and `importances` its shares by objective and parameter.

    `trials` has a row for each Optuna trial, and `held_out` one for each trial of the final test.
    """

    winners: Mapping[str, Sequence[Mapping[str, Any]]]
    importances: Mapping[str, Mapping[str, Mapping[str, float]]]
    trials: pd.DataFrame
    held_out: pd.DataFrame
    spec_path: Path | None


@dataclass
class Notes:
    """What the command line tells besides."""

    warnings: list[str] = field(default_factory=list)
    spending: Sequence[str] = ()
    test: FinishedSweep | None = None


def tune(
    spec: SpecLike,
    workspace: WorkspaceLike = None,
    *,
    address: str | None = None,
    cpus: int | None = None,
    progress: bool = True,
    offline: bool = False,
    data: str | os.PathLike[str] | None = None,
    llms: Mapping[str, Any] | None = None,
) -> Tuned:
    """Run or resume the search that a spec's `tune` describes. The arguments are those of `run_sweep`.

    Returns:
        `winners`, `importances`, a table of Optuna's `trials`, the results of the `held_out` test, and `spec_path`.

    Raises:
        InputError: As `run_sweep` does, and if an LLM's prior cannot be had.

    Example:
        >>> search = {"trials": 4, "test_seeds": 2, "search": {"alpha": {"low": 0.01, "high": 0.2}}}
        >>> list(sweeps.tune(spec | {"tune": search}, cpus=1, progress=False).winners)
        ['pc']
    """
    options = RunOptions(address, cpus, False, progress, offline)
    tuned, notes = run_study(Design(load_spec(spec, data, llms)), Workspace.at(workspace), options)
    for warning in notes.warnings:
        warnings.warn(warning, stacklevel=2)
    return tuned


def run_study(design: Design, workspace: Workspace, options: RunOptions) -> tuple[Tuned, Notes]:
    notes, meter = Notes(), SpendingMeter(design.plan, workspace)
    with workspace.writing(), Ledger(workspace, write=True) as ledger, ExitStack() as stack:
        plan, storage = design.plan, open_journal(workspace.folder)
        searched, leakage = {subject.name: list(subject.space) for subject in design.subjects}, _leakage_warning(design)
        register(plan, [], workspace, ledger, objectives=dict(design.objectives), searched=searched, leakage=leakage)
        tracker = stack.enter_context(Tracker(plan.name, plan.spec.settings.tracking, plan.trials, workspace, ledger))
        searches = [Search(design, subject, storage) for subject in design.subjects]
        progress = stack.enter_context(_progress(searches, options.progress))
        tracker.add_stored_priors()
        with Dispatcher(plan, workspace, ledger, options, tracker, progress, keeps_work=True) as dispatcher:
            Driver(searches, ledger, tracker).run(dispatcher, progress)
        tracker.mirror.start()
        chosen = {each.subject.name: choice.winners(each, lambda key: ledger.record(key).outcome) for each in searches}
        shares = {search.subject.name: choice.importances(search) for search in searches}
        winners = {name: [trial.params for trial in found] for name, found in chosen.items()}
        text = tuned_spec_text(design, winners) if any(winners.values()) else ""
        for search in searches:
            tracker.add_tuning_run(study_run(search, chosen[search.subject.name], shares[search.subject.name], text))
        mlflow_warning = tracker.finish(progress)
    path = None
    if text:
        try:
            path = save_beside_spec(design, text)
        except OSError as error:
            notes.warnings.append(f"Cannot save the tuned spec ({error.strerror}). Here it is:\n{text}")
        notes.test = run_plan(design.test_plan(winners), workspace, options)
        mlflow_warning = mlflow_warning or notes.test.mlflow_warning
    notes.warnings += filter(None, [mlflow_warning, leakage])
    notes.spending = meter.report()
    held_out = results_frame(notes.test.records if notes.test else ())
    return Tuned(winners, shares, _trials_frame(searches), held_out, path), notes


def _progress(searches: Sequence[Search], shown: bool) -> Progress:
    ended = sum(len(search.finished()) for search in searches)
    failed = sum(len(search.finished(TrialState.FAIL)) for search in searches)
    return Progress(ended + sum(search.to_begin for search in searches), ended - failed, failed, shown, "Optuna trials")


def _leakage_warning(design: Design) -> str | None:
    searched = {source.recipe.table for source in design.sources} - {None}
    names = dict.fromkeys(source.name for source in design.test_sources if source.recipe.table in searched)
    if not names:
        return None
    return (
        f"The search saw the rows of {', '.join(map(repr, names))}, so the tuned scores there are too kind. "
        "For a fair test, name other data under `test_datasets`."
    )


def _trials_frame(searches: Sequence[Search]) -> pd.DataFrame:
    rows = [
        {"study": search.subject.name, "number": trial.number, "state": trial.state.name.lower(), **trial.params}
        | dict(zip(search.design.objectives, trial.values if trial.state == TrialState.COMPLETE else (), strict=False))
        | {"seeds": trial.user_attrs.get(SEEDS, 0), "error": trial.user_attrs.get(ERROR, "")}
        for search in searches
        for trial in search.finished()
    ]
    return pd.DataFrame(rows)
