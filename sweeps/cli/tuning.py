"""This module runs a parameter search and prints its outcome, for `tune` and the jobs on a cluster."""

import shlex
from collections.abc import Sequence

from causal_tasks.errors import count_shown
from causal_tasks.llm.chat import Blocked
from causal_tasks.records import TrialRecord
from dashboards.statistics.estimate_text import format_mean_and_interval
from dashboards.statistics.summary import estimate_mean
from dashboards.statistics.sweep_view import build_configurations, group_by
from dashboards.statistics.tuning import folds
from dashboards.statistics.tuning.final_test import Finalist, list_finalists
from sweeps.cli.command import ExitStatus
from sweeps.cli.printing.failures import MAX_CAUSE_LENGTH, has_failures, write_failures
from sweeps.cli.printing.output import format_command, say, write, write_table
from sweeps.cli.skipped_pairs import write_skipped_pairs
from sweeps.execution.options import RunOptions
from sweeps.spec.document import Spec
from sweeps.storage.workspace import Workspace
from sweeps.tuning.design import TuningDesign
from sweeps.tuning.journal import get_journal_path
from sweeps.tuning.study import TuningResult, run_study
from sweeps.tuning.tuned_method import label_winners

_OPTUNA_STATES = ("complete", "pruned", "fail")
_MAX_CAUSES_SHOWN = 5


def tune_and_print(spec: Spec, options: RunOptions, named_workspace: str | None) -> int:
    """Run a search, print the best settings and the commands to try next, and return the exit status.

    Args:
        spec: A spec with a `tune` section.
        options: Where the search runs, and what it may use.
        named_workspace: The workspace as the user wrote it, which the printed commands repeat, or None for the default.
    """
    design = TuningDesign(spec)
    workspace = Workspace.from_folder(named_workspace)
    try:
        tuned, notes = run_study(design, workspace, options)
    except Blocked as reason:
        say(f"The search is blocked: {reason}")
        return ExitStatus.FAILED
    _write_trial_counts(tuned)
    _write_best_settings(design, tuned)
    test_records: Sequence[TrialRecord] = ()
    if notes.test:
        test_records = notes.test.records
        _write_test_scores(design, test_records)
        write_failures(test_records)
    write_skipped_pairs(design.plan.skipped)
    say("")
    for line in notes.spending:
        say(line)
    for warning in notes.warnings:
        say(f"warning: {warning}")
    if tuned.spec_path:
        say(f"Run the tuned spec: {format_command('run', str(tuned.spec_path), workspace=named_workspace)}")
    say(f"Write a report: {format_command('report', design.plan.name, workspace=named_workspace)}")
    say(f"See the search: {format_command('ui', workspace=named_workspace)}")
    say(f"            or: {shlex.join(['optuna-dashboard', str(get_journal_path(workspace.folder))])}")
    if "fail" in set(tuned.trials.state) or has_failures(test_records):
        return ExitStatus.FAILED
    return ExitStatus.OK


def _write_trial_counts(tuned: TuningResult) -> None:
    """Write how many Optuna trials of each study ended in each state, and the commonest errors."""
    counts = tuned.trials.groupby(["study", "state"]).size()
    rows = [[study, *(counts.get((study, state), 0) for state in _OPTUNA_STATES)] for study in tuned.winners]
    write_table(["study", "complete", "pruned", "failed"], rows)
    errors = tuned.trials.error[tuned.trials.error != ""]
    cause_counts = errors.str[:MAX_CAUSE_LENGTH].value_counts()
    shown = count_shown(len(cause_counts), _MAX_CAUSES_SHOWN)
    for cause, count in cause_counts.head(shown).items():
        write(f"{count} failed: {' '.join(str(cause).split())}\n")
    if len(cause_counts) > shown:
        write(f"and {len(cause_counts) - shown} more causes\n")


def _write_best_settings(design: TuningDesign, tuned: TuningResult) -> None:
    """Write a table for each study, with each parameter's default, best values and importance."""
    for subject in design.tuned_methods:
        best_settings = tuned.winners[subject.name]
        if not best_settings:
            continue
        importances = tuned.importances[subject.name]
        rows = []
        for parameter in subject.space:
            values = [_format_value(settings[parameter]) for settings in (subject.find_defaults(), *best_settings)]
            shares = [f"{by_parameter.get(parameter, 0):.0%}" for by_parameter in importances.values()]
            rows.append([parameter, *values, *shares])
        importance_titles = [f"importance for {objective}" for objective in importances]
        write("\n")
        write_table([subject.name, "default", *label_winners(best_settings), *importance_titles], rows)
        if best_settings == [subject.find_defaults()] and len(design.objectives) == 1:
            write("The defaults are kept, because no setting beat them beyond selection noise.\n")
            if len(design.seeds) == 1:
                write("One seed cannot show that noise, so raise `seeds`.\n")


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "null" if value is None else str(value)


def _write_test_scores(design: TuningDesign, records: Sequence[TrialRecord]) -> None:
    """Write a row for each setting, over all data sets. Its difference from the defaults is paired by unit."""
    write(f"\n{_format_test_heading(design)}\n")
    header = ["method"]
    for objective in design.objectives:
        header += [objective, "change"]
    finalists = list_finalists(build_configurations(records))
    rows = []
    for finalist in finalists:
        row = [finalist.name]
        for objective in design.objectives:
            row += [_format_score(finalist, objective), _format_change(finalist, objective)]
        trials = [trial for configuration in finalist.configurations for trial in configuration.trials]
        scored = sum(all(name in trial.outcome.metrics for name in design.objectives) for trial in trials)
        rows.append([*row, f"{scored}/{len(trials)}"])
    write_table([*header, "scored"], rows)
    if len({frozenset(member.data for member in finalist.configurations) for finalist in finalists}) > 1:
        write("The methods met different data sets, so compare only the rows of one method.\n")
    for finalist in finalists:
        if finalist.repeats_defaults:
            write(f"{finalist.describe_repeat()}\n")
    if design.leaves_out:
        _write_folds(finalists, next(iter(design.objectives)))


def _format_test_heading(design: TuningDesign) -> str:
    """Return the lines that say what the final test held out, and what its intervals are over."""
    by_test = group_by(design.tuned_methods, lambda method: method.test)
    lines = []
    for test, methods in by_test.items():
        owners = f"{', '.join(method.name for method in methods)}: " if len(by_test) > 1 else ""
        units = "the folds" if test == folds.LEFT_OUT else f"{len(design.test_seeds)} seeds"
        lines += [f"{owners}{folds.describe_test(test)}", f"These are means, with 95% intervals over {units}."]
    return "\n".join(lines)


def _write_folds(finalists: Sequence[Finalist], metric: str) -> None:
    """Write what each tuned setting changes on each group of data sets that was left out."""
    rows = []
    for finalist in finalists:
        if finalist.test != folds.LEFT_OUT or finalist.defaults is None or finalist.repeats_defaults:
            continue
        for fold, part in finalist.split_by_fold().items():
            rows.append([finalist.name, fold, part.describe_change(metric)])
    if rows:
        write("\n")
        write_table(["method", "left out", f"change in {metric}"], rows)


def _format_score(finalist: Finalist, metric: str) -> str:
    scores = list(finalist.average_by_unit(metric).values())
    return format_mean_and_interval(estimate_mean(scores), metric, ".3f") if scores else "-"


def _format_change(finalist: Finalist, metric: str) -> str:
    change = finalist.compare_with_defaults(metric)
    if change is None or finalist.repeats_defaults:
        return ""
    text = format_mean_and_interval(change, metric, "+.3f")
    return f"{text} (on every {finalist.units.removesuffix('s')})" if change.is_constant else text
