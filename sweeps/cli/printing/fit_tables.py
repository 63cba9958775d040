"""This module prints the tables that compare fits of deep SCMs."""

from collections.abc import Mapping, Sequence

from causal_tasks.dscm.verdict.results import GRADES, POOR_METRIC_PREFIX, name_count_metric, summarise_grades
from causal_tasks.errors import count_shown
from causal_tasks.records import TrialRecord
from dashboards.statistics.anova import Anova, compare_fits, group_fits_by_data
from dashboards.statistics.summary import Summary
from sweeps.cli.printing.output import write, write_table
from sweeps.cli.printing.summary_cells import format_interval_cell, format_mean, format_ok_count

_MIN_P_SHOWN = 0.001
_MAX_POOR_NODES_NAMED = 6


def write_fits(records: Sequence[TrialRecord]) -> None:
    """Write, for each data set, its fits' mean likelihoods and verdicts, and the tests of whether they differ."""
    for position, (dataset, fits) in enumerate(group_fits_by_data(records).items()):
        if position > 0:
            write("\n")
        rows = [[name, *_format_likelihoods(summary)] for name, summary in fits.items()]
        write_table([f"fits to {dataset}", "held-out log-likelihood", "95% interval", "in sample", "ok"], rows)
        _write_verdicts(fits)
        if anova := compare_fits(fits):
            _write_anova(anova)


def _format_likelihoods(summary: Summary) -> list[str]:
    held_out = summary.estimate("log_likelihood")
    in_sample = summary.estimate("training_log_likelihood")
    return [
        format_mean(held_out, digits=4),
        format_interval_cell(held_out, "log_likelihood", digits=4),
        format_mean(in_sample, digits=4),
        format_ok_count(summary),
    ]


def _write_verdicts(fits: Mapping[str, Summary]) -> None:
    """Write how many nodes of each fit got each grade, and which were poor. Fits without a verdict are left out."""
    rows = []
    for name, summary in fits.items():
        estimates = {metric: summary.estimate(metric) for metric in map(name_count_metric, GRADES)}
        if counts := summarise_grades({metric: estimate.mean for metric, estimate in estimates.items() if estimate}):
            rows.append([name, counts, _list_poor_nodes(summary)])
    if rows:
        write_table(["verdict on", "nodes, on average", "poor nodes"], rows)


def _list_poor_nodes(summary: Summary) -> str:
    """Return the nodes that were most often poor, each with the number of seeds."""
    metrics = {metric for trial in summary.trials for metric in trial.outcome.metrics}
    flags = {metric: summary.values(metric) for metric in sorted(metrics) if metric.startswith(POOR_METRIC_PREFIX)}
    entries = [
        f"{metric.removeprefix(POOR_METRIC_PREFIX)} ({sum(values):g}/{len(values)} seeds)"
        for metric, values in sorted(flags.items(), key=lambda item: -sum(item[1]))
        if any(values)
    ]
    shown = count_shown(len(entries), _MAX_POOR_NODES_NAMED)
    rest = f" and {len(entries) - shown} more" if len(entries) > shown else ""
    return ", ".join(entries[:shown]) + rest or "none"


def _write_anova(anova: Anova) -> None:
    write(f"ANOVA: F{anova.degrees} = {anova.f:.4g}, p {_format_p_value(anova.p)}\n")
    rows = [
        (
            f"{contrast.second} - {contrast.first}",
            f"{contrast.difference:+.4f}",
            f"{contrast.low:+.4f} to {contrast.high:+.4f}",
            _format_p_value(contrast.p),
        )
        for contrast in anova.contrasts
    ]
    write_table(["Tukey's HSD", "difference", "95% interval", "p"], rows)


def _format_p_value(p_value: float) -> str:
    return f"< {_MIN_P_SHOWN}" if p_value < _MIN_P_SHOWN else f"= {p_value:.3f}"
