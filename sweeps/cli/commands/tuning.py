"""`tune`, and what `plan` says of a tuning spec."""

import shlex
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from causal_tasks.llm.chat import Blocked
from causal_tasks.records import TrialRecord
from dashboards.statistics.summary import estimate
from sweeps.cli.printing.output import command_line, exit_status, say, write, write_failures, write_table
from sweeps.cli.spec_arguments import spec_from
from sweeps.execution.options import RunOptions
from sweeps.spec.document import Spec
from sweeps.storage.workspace import Workspace
from sweeps.tuning.design import Design
from sweeps.tuning.journal import journal_path
from sweeps.tuning.study import Tuned, run_study
from sweeps.tuning.subject import labelled

_STATES = ("complete", "pruned", "fail")


def tune(arguments: Namespace) -> int:
    options = RunOptions(arguments.address, arguments.cpus, offline=arguments.offline)
    return tune_and_tell(spec_from(arguments), options, arguments.workspace)


def tune_and_tell(spec: Spec, options: RunOptions, named_workspace: str | None) -> int:
    design, workspace = Design(spec), Workspace.at(named_workspace)
    try:
        tuned, notes = run_study(design, workspace, options)
    except Blocked as reason:
        say(f"The search is blocked: {reason}")
        return 1
    _write_searches(design, tuned)
    if notes.test:
        where = "data sets" if design.tune.test_datasets else "seeds"
        write(f"\nOn the test {where}: means, with 95% intervals over {len(design.test_seeds)} seeds.\n")
        _write_test(design, notes.test.records)
        write_failures(notes.test.records)
    for line in ("", *notes.spending, *(f"warning: {warning}" for warning in notes.warnings)):
        say(line)
    if tuned.spec_path:
        say(f"Run the tuned spec: {command_line('run', str(tuned.spec_path), workspace=named_workspace)}")
    say(f"Write a report: {command_line('report', design.plan.name, workspace=named_workspace)}")
    say(f"See the search: {command_line('ui', workspace=named_workspace)}")
    say(f"            or: {shlex.join(['optuna-dashboard', str(journal_path(workspace.folder))])}")
    return int("fail" in set(tuned.trials.state) or exit_status(notes.test.records if notes.test else ()))


def write_design(design: Design) -> None:
    rows = []
    for subject in design.subjects:
        each = len({trial.key for trial in design.trials(subject, subject.defaults(), 0, design.seeds)})
        rows.append([subject.name, ", ".join(subject.space), design.tune.trials, each, design.tune.trials * each])
    write_table(["study", "searches", "Optuna trials", "trials each", "at most"], rows)


def _write_searches(design: Design, tuned: Tuned) -> None:
    counts = tuned.trials.groupby(["study", "state"]).size()
    rows = [[name, *(counts.get((name, state), 0) for state in _STATES)] for name in tuned.winners]
    write_table(["study", "complete", "pruned", "failed"], rows)
    causes = tuned.trials.error[tuned.trials.error != ""].str[:160].value_counts()
    for cause, count in causes.head(5).items():
        write(f"{count} failed: {' '.join(str(cause).split())}\n")
    for subject in design.subjects:
        if chosen := tuned.winners[subject.name]:
            shares = tuned.importances[subject.name]
            rows = [
                [name, *(_shown(each[name]) for each in (subject.defaults(), *chosen))]
                + [f"{found.get(name, 0):.0%}" for found in shares.values()]
                for name in subject.space
            ]
            write("\n")
            write_table(
                [subject.name, "default", *labelled(chosen), *(f"importance for {name}" for name in shares)], rows
            )


def _shown(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else "null" if value is None else str(value)


def _write_test(design: Design, records: Sequence[TrialRecord]) -> None:
    """A row for each setting, over all data sets. Its difference from the defaults is paired by seed."""
    groups: dict[tuple[str, str], list[TrialRecord]] = defaultdict(list)
    for record in records:
        columns = record.labels.parameters
        groups[columns["tune.study"], columns["tune.settings"]].append(record)
    rows = []
    for (study, label), members in groups.items():
        row = [study, label]
        for name in design.objectives:
            own, usual = (_by_seed(found, name) for found in (members, groups.get((study, "default"), ())))
            gains = [own[seed] - usual[seed] for seed in own if seed in usual and label != "default"]
            row += [_interval(list(own.values()), ""), _interval(gains, "+")]
        scored = sum(all(name in each.outcome.metrics for name in design.objectives) for each in members)
        rows.append([*row, f"{scored}/{len(members)}"])
    write_table(
        ["method", "settings", *(text for name in design.objectives for text in (name, "change")), "scored"], rows
    )


def _by_seed(records: Sequence[TrialRecord], metric: str) -> Mapping[int, float]:
    """A trial that no seed can change ran under the first only, and counts under every seed."""
    by_case: dict[str, dict[int, float | None]] = defaultdict(dict)
    for record in records:
        by_case[record.labels.make_configuration_key()][record.labels.seed] = record.outcome.metrics.get(metric)
    seeds = dict.fromkeys(record.labels.seed for record in records)
    values = {seed: [case.get(seed, next(iter(case.values()))) for case in by_case.values()] for seed in seeds}
    return {seed: fmean(each or 0 for each in found) for seed, found in values.items() if None not in found}


def _interval(values: Sequence[float], sign: str) -> str:
    if not values:
        return "" if sign else "-"
    found = estimate(values)
    return f"{found.mean:{sign}.3f}" + ("" if found.half_width is None else f" ± {found.half_width:.3f}")
