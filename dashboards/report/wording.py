"""This module formats the numbers and names in a report."""

import math
from collections.abc import Iterable
from typing import Any

from causal_tasks.records import PENDING
from dashboards.statistics.differences import Difference
from dashboards.statistics.ranking import ALL_PRIORS, NO_PRIOR, OWN_PRIOR
from dashboards.statistics.summary import Estimate, Summary
from dashboards.statistics.sweep_view import Configuration

ABSENT = "–"
# Shares are rounded to this many decimals in CSV files, which removes the errors of adding them up.
CSV_DECIMALS = 12
_MAX_NAMES = 6
# Smaller amounts are written with an exponent.
_MIN_DECIMAL_AMOUNT = 1e-4
_MIN_SHOWN_P = 0.001


def format_number(value: float | None, number_format: str = ".2f") -> str:
    """Return a number with a true minus sign, or a dash for None."""
    if value is None:
        return ABSENT
    text = f"{value:{number_format}}"
    return text.replace("-", "−", 1) if value < 0 else text


def format_estimate(average: Estimate | None, number_format: str = ".2f") -> str:
    """Return a mean with the half-width of any interval, such as "0.82 ± 0.03", or a dash for None."""
    if average is None:
        return ABSENT
    mean = format_number(average.mean, number_format)
    if average.half_width is None:
        return mean
    return f"{mean} ± {average.half_width:{number_format.lstrip('+')}}"


def format_three_figures(average: Estimate | None) -> str:
    """Format an estimate of any size to three significant figures. Its mean and interval get the same decimals."""
    if average is None:
        return ABSENT
    size = max(abs(average.mean), average.half_width or 0)
    if size == 0:
        return format_estimate(average, ".0f")
    if size < _MIN_DECIMAL_AMOUNT:
        return format_estimate(average, ".2e")
    decimals = max(2 - math.floor(math.log10(size)), 0)
    return format_estimate(average, f".{decimals}f")


def format_p_value(p: float | None) -> str:
    """Return a p-value to three decimals, or a dash for None."""
    if p is None:
        return ABSENT
    return f"< {_MIN_SHOWN_P}" if p < _MIN_SHOWN_P else f"{p:.3f}"


def format_difference(difference: Difference | None) -> list[str]:
    """Return three entries of a table: the difference with its interval, the sample size and the adjusted p-value."""
    if difference is None:
        return [ABSENT] * 3
    return [format_estimate(difference, "+.3f"), str(difference.count), format_p_value(difference.adjusted_p)]


def format_successes(summary: Summary) -> str:
    """Return the number of trials that succeeded and the number that have ended, such as "4/5"."""
    statuses = summary.statuses
    return f"{statuses['ok']}/{statuses.total() - statuses[PENDING]}"


def build_csv_fields(name: str, average: Estimate | None) -> dict[str, Any]:
    """Return an estimate as the fields of a CSV row, whose names start with `name`. None gives no fields."""
    if average is None:
        return {}
    fields: dict[str, Any] = {name: average.mean, f"{name}_trials": average.count}
    if average.half_width is not None:
        fields[f"{name}_low"], fields[f"{name}_high"] = average.compute_interval(name)
    if isinstance(average, Difference):
        fields[f"{name}_p"] = average.p
        fields[f"{name}_holm_p"] = average.adjusted_p
    return fields


def build_metric_fields(summary: Summary, metrics: Iterable[str]) -> dict[str, Any]:
    """Return a summary's estimates of several metrics as the fields of a CSV row."""
    fields: dict[str, Any] = {}
    for metric in metrics:
        fields |= build_csv_fields(metric, summary.estimate(metric))
    return fields


def format_count(count: int, noun: str) -> str:
    """Return a count and its noun, such as "1 trial" or "1,200 trials"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_names(names: Iterable[str]) -> str:
    """Join the first few distinct names, and count the rest. Semicolons part them, since a name may hold a comma."""
    distinct = list(dict.fromkeys(names))
    text = "; ".join(distinct[:_MAX_NAMES])
    if len(distinct) > _MAX_NAMES:
        text += f" and {len(distinct) - _MAX_NAMES} more"
    return text


def quote(name: str) -> str:
    """Put a name in quotation marks, so that it is not read as a word of its sentence."""
    return f"'{name}'"


def introduce_names(noun: str, names: Iterable[str]) -> str:
    """Return a phrase that says what the names are: the noun or its plural, and the first few names in quotes."""
    quoted = [quote(name) for name in dict.fromkeys(names)]
    if len(quoted) == 1:
        return f"the {noun} {quoted[0]}"
    if len(quoted) > _MAX_NAMES:
        quoted[_MAX_NAMES:] = [f"{len(quoted) - _MAX_NAMES} more"]
    return f"the {noun}s {', '.join(quoted[:-1])} and {quoted[-1]}"


def describe_prior(prior: str) -> str:
    """Return a phrase that introduces the prior of a ranking. A name such as "all priors" already is one."""
    return prior if prior in (ALL_PRIORS, NO_PRIOR, OWN_PRIOR) else introduce_names("prior", [prior])


def describe_configuration(configuration: Configuration) -> str:
    """Return a phrase that names a configuration's method and data set."""
    return f"the method {quote(configuration.name)} on the data set {quote(configuration.data)}"


def describe_omissions(shown: int, total: int, plural_noun: str) -> str:
    """Return a sentence to append to a figure's caption if it shows only some of the items, and otherwise ""."""
    return f" Only {shown} of the {total} {plural_noun} are drawn." if total > shown else ""
