"""This module formats a configuration's summary statistics as the cells of a table."""

from dashboards.statistics.estimate_text import format_interval
from dashboards.statistics.summary import Estimate, Summary


def format_mean(estimate: Estimate | None, digits: int) -> str:
    """Return the mean, or a dash if there is none."""
    return f"{estimate.mean:.{digits}f}" if estimate else "-"


def format_interval_cell(estimate: Estimate | None, metric: str, digits: int) -> str:
    """Return the 95% interval of a mean of the metric, or a dash if there is none."""
    if estimate is None or estimate.half_width is None:
        return "-"
    return format_interval(estimate, metric, f".{digits}f")


def format_ok_count(summary: Summary) -> str:
    """Return how many of the configuration's trials are `ok`, as in `4/5`, and whether a race dropped it."""
    counts = f"{summary.statuses['ok']}/{summary.statuses.total()}"
    return f"{counts} dropped" if summary.dropped_after else counts
