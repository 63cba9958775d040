"""This module formats the numbers and names in a report."""

import math
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from causal_tasks.errors import count_shown
from causal_tasks.records import PENDING
from dashboards.statistics.differences import SIGNIFICANCE_LEVEL, Difference
from dashboards.statistics.estimate_text import format_mean_and_interval
from dashboards.statistics.ranking import ALL_PRIORS, NO_PRIOR, OWN_PRIOR
from dashboards.statistics.summary import Estimate, Summary
from dashboards.statistics.sweep_view import Configuration

ABSENT = "–"
UNTESTED = "no test"
# Shares are rounded to this many decimals in CSV files, which removes the errors of adding them up.
CSV_DECIMALS = 12
_MAX_NAMES = 6
# Smaller amounts are written with an exponent.
_MIN_DECIMAL_AMOUNT = 1e-4
_MIN_SHOWN_P = 0.001
CUT_INTERVALS = "An interval that is cut to the possible values is given by its two ends."

_Item = TypeVar("_Item")


def format_number(value: float | None, number_format: str = ".2f") -> str:
    """Return a number with a true minus sign, or a dash for None."""
    if value is None:
        return ABSENT
    text = f"{value:{number_format}}"
    return text.replace("-", "−", 1) if value < 0 else text


def format_estimate(average: Estimate | None, metric: str, number_format: str = ".2f") -> str:
    """Return a mean or a difference of the metric with any interval, such as "0.82 ± 0.03", or a dash for None."""
    if average is None:
        return ABSENT
    return re.sub("(?<!e)-", "−", format_mean_and_interval(average, metric, number_format))


def format_three_figures(average: Estimate | None, metric: str) -> str:
    """Format an estimate of any size to three significant figures. Its mean and interval get the same decimals."""
    if average is None:
        return ABSENT
    size = max(abs(average.mean), average.half_width or 0)
    if size == 0:
        return format_estimate(average, metric, ".0f")
    if size < _MIN_DECIMAL_AMOUNT:
        return format_estimate(average, metric, ".2e")
    decimals = max(2 - math.floor(math.log10(size)), 0)
    return format_estimate(average, metric, f".{decimals}f")


def format_p_value(p: float | None) -> str:
    """Return a p-value to three decimals, or a dash for None."""
    if p is None:
        return ABSENT
    return f"< {_MIN_SHOWN_P}" if p < _MIN_SHOWN_P else f"{p:.3f}"


def format_gap(difference: Difference | None, metric: str, unit: str = "seed") -> str:
    """Return a difference with its interval, or with the remark that it is the same on every seed or other `unit`."""
    if difference is None or not difference.is_constant:
        return format_estimate(difference, metric, "+.3f")
    gap = format_number(difference.mean, "+.3f") if difference.mean else "0"
    return f"{gap} (on every {unit})"


def format_difference(difference: Difference | None, metric: str) -> list[str]:
    """Return three entries of a table: the difference with its interval, the sample size and the adjusted p-value.

    A constant gap shows a p-value only if it is significant. Any other would reflect only the number of seeds.
    """
    if difference is None:
        return [ABSENT] * 3
    p = None if difference.is_constant and not difference.sign else difference.adjusted_p
    return [format_gap(difference, metric), str(difference.count), format_p_value(p)]


def describe_verdict(difference: Difference | None, positive: str, negative: str) -> str:
    """Return what a difference shows. `positive` and `negative` are the words for a difference of each sign."""
    if difference is None or (difference.p is None and not difference.is_constant):
        return UNTESTED
    if difference.is_constant and difference.mean == 0:
        return "equal on every seed"
    side = positive if difference.mean > 0 else negative
    if difference.sign:
        return side
    if difference.is_constant:
        return f"{side} on every seed, but {describe_doubt(difference)}"
    return describe_doubt(difference) or "not significant"


def describe_doubt(difference: Difference) -> str:
    """Return why a difference that looks certain is not significant, or "" if its figures already show that."""
    if not difference.is_lost_to_correction and not difference.is_unproven_constant:
        return ""
    if difference.p is None:
        return "the seeds only repeat one table"
    if difference.p < SIGNIFICANCE_LEVEL:
        return f"not significant after correcting for {difference.family_size:,} comparisons"
    return f"{difference.count} seeds are too few to test that"


def format_successes(summary: Summary) -> str:
    """Return the number of trials that succeeded and the number that have ended, such as "4/5".

    A configuration that a race dropped is marked.
    """
    statuses = summary.statuses
    counts = f"{statuses['ok']}/{statuses.total() - statuses[PENDING]}"
    return f"{counts} dropped" if summary.dropped_after else counts


def build_csv_fields(name: str, average: Estimate | None, metric: str) -> dict[str, Any]:
    """Return an estimate of the metric as the fields of a CSV row, whose names start with `name`. None gives none."""
    if average is None:
        return {}
    fields: dict[str, Any] = {name: average.mean, f"{name}_trials": average.count}
    # The columns stay filled for a constant gap, whose two ends are the gap itself.
    if average.half_width is not None or (isinstance(average, Difference) and average.is_constant):
        fields[f"{name}_low"], fields[f"{name}_high"] = average.compute_interval(metric)
    if isinstance(average, Difference):
        fields[f"{name}_p"] = average.p
        fields[f"{name}_holm_p"] = average.adjusted_p
    return fields


def build_metric_fields(summary: Summary, metrics: Iterable[str]) -> dict[str, Any]:
    """Return a summary's estimates of several metrics as the fields of a CSV row."""
    fields: dict[str, Any] = {}
    for metric in metrics:
        fields |= build_csv_fields(metric, summary.estimate(metric), metric)
    return fields


def format_count(count: int, noun: str) -> str:
    """Return a count and its noun, such as "1 trial" or "1,200 trials"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def keep_first(items: Iterable[_Item], limit: int) -> list[_Item]:
    """Return the first `limit` items, or all of them if that would leave out only one."""
    listed = list(items)
    return listed[: count_shown(len(listed), limit)]


def format_names(names: Iterable[str]) -> str:
    """Join the first few distinct names, and count the rest. Semicolons part them, since a name may hold a comma."""
    distinct = list(dict.fromkeys(names))
    shown = keep_first(distinct, _MAX_NAMES)
    text = "; ".join(shown)
    if len(distinct) > len(shown):
        text += f" and {len(distinct) - len(shown)} more"
    return text


def quote(name: str) -> str:
    """Put a name in quotation marks, so that it is not read as a word of its sentence."""
    return f"'{name}'"


def introduce_names(noun: str, names: Iterable[str]) -> str:
    """Return a phrase that says what the names are: the noun or its plural, and the first few names in quotes."""
    quoted = [quote(name) for name in dict.fromkeys(names)]
    if len(quoted) == 1:
        return f"the {noun} {quoted[0]}"
    if len(quoted) > count_shown(len(quoted), _MAX_NAMES):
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
