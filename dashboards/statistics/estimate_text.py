"""This module writes estimates as text, in the same way for reports and for the terminal."""

from dashboards.statistics.summary import Estimate


def format_interval(estimate: Estimate, metric: str, number_format: str) -> str:
    """Return an estimate's interval as "± 0.03", or as "0.91 to 1.00" if it is cut to the values that are possible.

    Args:
        estimate: A mean of the metric, or a difference between two such means. It must have an interval.
        metric: The metric, which decides the values that are possible.
        number_format: The format of the mean, such as "+.3f".
    """
    if estimate.is_symmetric(metric, number_format):
        return f"± {estimate.half_width:{number_format.lstrip('+')}}"
    low, high = estimate.compute_interval(metric)
    return f"{low:{number_format}} to {high:{number_format}}"


def format_mean_and_interval(estimate: Estimate, metric: str, number_format: str) -> str:
    """Return a mean with any interval, such as "0.82 ± 0.03" or "0.97 (0.91 to 1.00)"."""
    mean = format(estimate.mean, number_format)
    if estimate.half_width is None:
        return mean
    interval = format_interval(estimate, metric, number_format)
    return f"{mean} {interval}" if estimate.is_symmetric(metric, number_format) else f"{mean} ({interval})"
