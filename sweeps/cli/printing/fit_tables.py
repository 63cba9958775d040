"""This module prints the tables that compare fits of deep SCMs."""

from collections.abc import Sequence

from causal_tasks.records import TrialRecord
from dashboards.statistics.anova import Anova, compare_fits, group_fits_by_data
from dashboards.statistics.summary import Summary
from sweeps.cli.printing.output import write, write_table
from sweeps.cli.printing.summary_cells import format_interval_cell, format_mean, format_ok_count

_MIN_P_SHOWN = 0.001


def write_fits(records: Sequence[TrialRecord]) -> None:
    """Write, for each data set, the mean likelihoods of its fits and the tests of whether they differ."""
    for position, (dataset, fits) in enumerate(group_fits_by_data(records).items()):
        if position > 0:
            write("\n")
        rows = [[name, *_format_likelihoods(summary)] for name, summary in fits.items()]
        write_table([f"fits to {dataset}", "held-out log-likelihood", "95% interval", "in sample", "ok"], rows)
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
