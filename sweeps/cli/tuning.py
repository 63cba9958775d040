"""This module runs a parameter search and prints its outcome, for `tune` and the jobs on a cluster."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from causal_tasks.llm.chat import Blocked
from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import estimate_mean
from sweeps.cli.command import ExitStatus
from sweeps.cli.printing.failures import MAX_CAUSE_LENGTH, has_failures, write_failures
from sweeps.cli.printing.output import format_command, say, write, write_table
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
    for cause, count in cause_counts.head(_MAX_CAUSES_SHOWN).items():
        write(f"{count} failed: {' '.join(str(cause).split())}\n")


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


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "null" if value is None else str(value)


def _write_test_scores(design: TuningDesign, records: Sequence[TrialRecord]) -> None:
    """Write a row for each setting, over all data sets. Its difference from the defaults is paired by seed."""
    held_out = "data sets" if design.tune.test_datasets else "seeds"
    write(f"\nOn the test {held_out}: means, with 95% intervals over {len(design.test_seeds)} seeds.\n")
    groups: dict[tuple[str, str], list[TrialRecord]] = defaultdict(list)
    for record in records:
        parameters = record.labels.parameters
        groups[parameters["tune.study"], parameters["tune.settings"]].append(record)
    header = ["method", "settings"]
    for objective in design.objectives:
        header += [objective, "change"]
    rows = []
    for (study, label), members in groups.items():
        baseline = () if label == "default" else groups.get((study, "default"), ())
        row = [study, label]
        for objective in design.objectives:
            row += _format_score_and_change(members, baseline, objective)
        scored = sum(all(name in record.outcome.metrics for name in design.objectives) for record in members)
        rows.append([*row, f"{scored}/{len(members)}"])
    write_table([*header, "scored"], rows)


def _format_score_and_change(records: Sequence[TrialRecord], baseline: Sequence[TrialRecord], metric: str) -> list[str]:
    scores = _average_by_seed(records, metric)
    baseline_scores = _average_by_seed(baseline, metric)
    changes = [scores[seed] - baseline_scores[seed] for seed in scores if seed in baseline_scores]
    return [
        _format_interval(list(scores.values()), ".3f") if scores else "-",
        _format_interval(changes, "+.3f") if changes else "",
    ]


def _average_by_seed(records: Sequence[TrialRecord], metric: str) -> Mapping[int, float]:
    """Return each seed's mean over the configurations, leaving out the seeds under which one lacks the metric.

    A trial that no seed can change has run under the first seed only, and counts under every seed.
    """
    by_configuration: dict[str, dict[int, float | None]] = defaultdict(dict)
    for record in records:
        configuration = record.labels.make_configuration_key()
        by_configuration[configuration][record.labels.seed] = record.outcome.metrics.get(metric)
    means = {}
    for seed in dict.fromkeys(record.labels.seed for record in records):
        values = []
        for by_seed in by_configuration.values():
            first_value = next(iter(by_seed.values()))
            values.append(by_seed.get(seed, first_value))
        if None not in values:
            means[seed] = fmean(value for value in values if value is not None)
    return means


def _format_interval(values: Sequence[float], mean_format: str) -> str:
    interval = estimate_mean(values)
    mean = format(interval.mean, mean_format)
    return mean if interval.half_width is None else f"{mean} ± {interval.half_width:.3f}"
