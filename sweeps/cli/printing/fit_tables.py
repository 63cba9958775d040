"""What commands print about fit trials."""

from collections.abc import Sequence

from causal_tasks.records import TrialRecord
from dashboards.statistics.anova import Anova, fits_anova, fits_by_data
from dashboards.statistics.summary import Summary
from sweeps.cli.printing.output import mean_and_interval, write, write_table


def write_fits(records: Sequence[TrialRecord]) -> None:
    """For each data set, its fits' mean likelihoods and whether they differ."""
    for position, (data, fits) in enumerate(fits_by_data(records).items()):
        write("\n" if position else "")
        rows = [[name, *_figures(summary)] for name, summary in fits.items()]
        write_table([f"fits to {data}", "held-out log-likelihood", "95% interval", "in sample", "ok"], rows)
        if found := fits_anova(fits):
            _write_tests(found)


def _figures(summary: Summary) -> list[str]:
    held_out, in_sample = (summary.of(name) for name in ("log_likelihood", "training_log_likelihood"))
    return [
        *mean_and_interval(held_out, 4),
        f"{in_sample.mean:.4f}" if in_sample else "-",
        f"{summary.statuses['ok']}/{summary.statuses.total()}",
    ]


def _write_tests(found: Anova) -> None:
    write(f"ANOVA: F{found.degrees} = {found.f:.4g}, p {_p(found.p)}\n")
    rows = [
        (f"{each.second} - {each.first}", f"{each.difference:+.4f}", f"{each.low:+.4f} to {each.high:+.4f}", _p(each.p))
        for each in found.contrasts
    ]
    write_table(["Tukey's HSD", "difference", "95% interval", "p"], rows)


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"= {value:.3f}"
