"""This module runs a tuning spec: first the search, and then the final test of its winners."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from optuna.trial import TrialState

from causal_tasks.errors import quote_names
from causal_tasks.io.workspace_folder import WorkspaceLike
from dashboards.statistics.sweep_view import group_by
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.llm_usage import SpendingMeter
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.runner import FinishedSweep, run_plan
from sweeps.execution.tracking.tracker import Tracker
from sweeps.spec.document import SpecLike, load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.registration import register_sweep
from sweeps.storage.results import build_results_frame
from sweeps.storage.workspace import Workspace
from sweeps.tuning.design import TuningDesign
from sweeps.tuning.driver import SearchDriver
from sweeps.tuning.journal import open_journal
from sweeps.tuning.search import ERROR_ATTRIBUTE, SEEDS_ATTRIBUTE, Search
from sweeps.tuning.selection import Choice, make_choice
from sweeps.tuning.tracking import build_study_run
from sweeps.tuning.tuned_spec import format_tuned_spec, save_tuned_spec


@dataclass(frozen=True)
class TuningResult:
    """This class holds what a search found, and how its winners did in the final test.

    Attributes:
        winners: The chosen settings of each tuned method, by its name. They may be its defaults.
        importances: The importance of each parameter as a share, by method, then objective, then parameter.
        trials: A table with a row for each Optuna trial.
        held_out: A table with a row for each trial of the final test.
        spec_path: The file of the tuned spec, or None if none was saved.
        tests: What each tuned method's final test held out, or `not independent` if its rows are no held-out scores.
    """

    winners: Mapping[str, Sequence[Mapping[str, Any]]]
    importances: Mapping[str, Mapping[str, Mapping[str, float]]]
    trials: pd.DataFrame
    held_out: pd.DataFrame
    spec_path: Path | None
    tests: Mapping[str, str]


@dataclass
class StudyNotes:
    """`StudyNotes` hold what the command line tells the user besides the result.

    Attributes:
        warnings: The warnings about the search and the test.
        spending: One line for each LLM, on what it has cost.
        test: The sweep of the final test, or None if there was no winner to test.
    """

    warnings: list[str] = field(default_factory=list)
    spending: Sequence[str] = ()
    test: FinishedSweep | None = None


class _SearchResults(NamedTuple):
    """`_SearchResults` hold what is known before the final test. `spec_text` is empty if no method has a winner."""

    choices: dict[str, Choice]
    trials: pd.DataFrame
    spec_text: str
    mlflow_warning: str | None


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
) -> TuningResult:
    """Run or resume the search that a spec's `tune` describes, and then test its winners beside the defaults.

    Args:
        spec: The spec, as a file, the name of a preset or a mapping.
        workspace: The folder for the results. The default is `$CAUSAL_SWEEPS_WORKSPACE`, else `./.causal-sweeps`.
        address: The address of a Ray cluster. Without one, the search uses your Ray connection or starts a private Ray.
        cpus: The most CPUs to use. With one CPU, most searches need no Ray.
        progress: Whether to show a progress line.
        offline: Whether to use only cached LLM replies.
        data: A second folder in which to look for the spec's files.
        llms: The LLMs to use in place of the spec's own.

    Returns:
        An object with six attributes. `winners` has each tuned method's chosen settings, which are its defaults unless
        others beat them beyond selection noise. `importances` has the share of each parameter, by method and objective.
        The table `trials` has a row for each Optuna trial, and the table `held_out` has one for each trial of the final
        test. `tests` says what each method's test held out. Where it says `not independent`, a warning gives the
        reason, and the method's rows in `held_out` are optimistic. `spec_path` is the file of the tuned spec.

    Raises:
        InputError: If the spec or its files have a fault, the workspace is in use or full, or an LLM's prior cannot be
            had.

    Example:
        >>> search = {"trials": 4, "test_seeds": 2, "search": {"alpha": {"low": 0.01, "high": 0.2}}}
        >>> list(sweeps.tune(spec | {"tune": search}, cpus=1, progress=False).winners)
        ['pc']
    """
    options = RunOptions(address=address, cpus=cpus, progress=progress, offline=offline)
    design = TuningDesign(load_spec(spec, data, llms))
    result, notes = run_study(design, Workspace.from_folder(workspace), options)
    for warning in notes.warnings:
        warnings.warn(warning, stacklevel=2)
    return result


def run_study(design: TuningDesign, workspace: Workspace, options: RunOptions) -> tuple[TuningResult, StudyNotes]:
    """Run or resume the searches, save the winners as a spec, and run the final test."""
    notes = StudyNotes()
    meter = SpendingMeter(design.plan, workspace)
    leakage_warning = describe_leakage(design)
    results = _run_searches(design, workspace, options, leakage_warning)
    mlflow_warning = results.mlflow_warning
    winners = {name: choice.winners for name, choice in results.choices.items()}
    spec_path = None
    if results.spec_text:
        try:
            spec_path = save_tuned_spec(design, results.spec_text)
        except OSError as error:
            notes.warnings.append(f"Cannot save the tuned spec ({error.strerror}). Here it is:\n{results.spec_text}")
        fold_winners = {name: choice.fold_winners for name, choice in results.choices.items() if choice.fold_winners}
        notes.test = run_plan(design.plan_test(winners, fold_winners), workspace, options)
        mlflow_warning = mlflow_warning or notes.test.mlflow_warning
    notes.warnings += [warning for warning in (mlflow_warning, leakage_warning) if warning]
    notes.spending = meter.report()
    held_out = build_results_frame(notes.test.records if notes.test else ())
    importances = {name: choice.importances for name, choice in results.choices.items()}
    tests = {method.name: method.test for method in design.tuned_methods}
    return TuningResult(winners, importances, results.trials, held_out, spec_path, tests), notes


def _run_searches(
    design: TuningDesign, workspace: Workspace, options: RunOptions, leakage_warning: str | None
) -> _SearchResults:
    """Run each tuned method's search with the workspace locked, pick the winners, and copy it all to MLflow."""
    plan = design.plan
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger, ExitStack() as stack:
        storage = open_journal(workspace.folder)
        searched = {method.name: list(method.space) for method in design.tuned_methods}
        details = {"objectives": dict(design.objectives), "searched": searched, "budget": design.tune.trials}
        register_sweep(plan, [], workspace, ledger, leakage=leakage_warning, **details)
        trial_count = design.tune.trials * len(plan.trials)
        tracker = stack.enter_context(Tracker(plan.name, plan.spec.settings.tracking, workspace, ledger, trial_count))
        searches = [Search(design, method, storage) for method in design.tuned_methods]
        progress = stack.enter_context(_make_progress(searches, shown=options.progress))
        with Dispatcher(plan, workspace, ledger, options, tracker, progress, keeps_work=True) as dispatcher:
            SearchDriver(searches, ledger, tracker).run(dispatcher, progress)
        tracker.start()

        choices = {
            search.method.name: make_choice(search, lambda key: ledger.read_record(key).outcome) for search in searches
        }
        winners = {name: choice.winners for name, choice in choices.items()}
        spec_text = format_tuned_spec(design, winners) if any(winners.values()) else ""
        for search in searches:
            tracker.add_tuning_run(build_study_run(search, choices[search.method.name], spec_text))
        mlflow_warning = tracker.finish(progress)
    return _SearchResults(choices, _tabulate_optuna_trials(searches), spec_text, mlflow_warning)


def _make_progress(searches: Sequence[Search], shown: bool) -> Progress:
    finished = sum(len(search.list_finished()) for search in searches)
    failed = sum(len(search.list_finished(TrialState.FAIL)) for search in searches)
    remaining = sum(search.remaining_count for search in searches)
    return Progress(finished + remaining, finished - failed, failed, shown, "Optuna trials")


def describe_leakage(design: TuningDesign) -> str | None:
    """Return a warning if the final test of any method is not independent of its search."""
    by_leak = group_by((method for method in design.tuned_methods if method.leak), lambda method: method.leak)
    if not by_leak:
        return None
    sentences = [
        f"The tuned scores of {quote_names([method.name for method in methods])} are optimistic, because {leak}."
        for leak, methods in by_leak.items()
    ]
    if design.tune.test_datasets:
        advice = "give `test_datasets` only other graphs and tables"
    elif design.tune.hold_out == "seeds" and len(design.groups) > 1:
        advice = "remove `hold_out`, so that each data set is left out in turn"
    else:
        advice = "search on a second graph or table as well, or name one under `test_datasets`"
    return f"{' '.join(sentences)} They show how well the settings fit those data. For an independent test, {advice}."


def _tabulate_optuna_trials(searches: Sequence[Search]) -> pd.DataFrame:
    rows = []
    for search in searches:
        for trial in search.list_finished():
            row = {"study": search.method.name, "number": trial.number, "state": trial.state.name.lower()}
            row |= trial.params
            if trial.state == TrialState.COMPLETE:
                row.update(zip(search.design.objectives, trial.values, strict=True))
            row["seeds"] = trial.user_attrs.get(SEEDS_ATTRIBUTE, 0)
            row["error"] = trial.user_attrs.get(ERROR_ATTRIBUTE, "")
            rows.append(row)
    return pd.DataFrame(rows)
