"""This module formats a configuration's summary statistics as the cells of a table."""

from dashboards.statistics.summary import Estimate, Summary


def format_mean(estimate: Estimate | None, digits: int) -> str:
    """Return the mean, or a dash if there is none."""
    return f"{estimate.mean:.{digits}f}" if estimate else "-"


def format_half_width(estimate: Estimate | None, digits: int) -> str:
    """Return the half-width of the mean's 95% interval, or a dash if there is none."""
    if estimate is None or estimate.half_width is None:
        return "-"
    return f"± {estimate.half_width:.{digits}f}"


def format_ok_count(summary: Summary) -> str:
    """Return how many of the configuration's trials are `ok`, as in `4/5`."""
    return f"{summary.statuses['ok']}/{summary.statuses.total()}"
