"""This module computes means and intervals over the seeds of each configuration, and names the configurations."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scipy.special import stdtrit

from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from causal_tasks.evaluation.metric_ranges import get_metric_range
from causal_tasks.records import METHOD_LABEL_COLUMN, SWAPPED_NAMES_COLUMN, TrialRecord

# Scores that differ by less than this are the same score, rounded differently.
ROUNDING_ERROR = 1e-12
# A two-sided 95% interval ends at this quantile.
_UPPER_QUANTILE = 0.975
_ALWAYS_SHOWN = ("dataset", "method", "prior")
# A sweep has at most one of these columns.
_TUNING_COLUMNS = ("tune.trial", "tune.settings")
# These are the columns worth showing of the built-in entries of a spec's `metrics`.
_MAIN_COLUMNS = {"check": ["check_score"], "effects": ["effect_error", "effect_coverage", "effect_identified"]}
# Columns that start with these words describe the method and not the data. They are shown in this order.
_METHOD_PREFIXES = ("method", "memorisation", "fit", "prior", "llm", "tune")
_PRIOR_PREFIXES = ("prior", "llm")


@dataclass(frozen=True)
class Estimate:
    """An `Estimate` is a mean of `count` values, with the half-width of its 95% Student's t interval.

    `half_width` is None if there is no interval, as with a single value.
    """

    mean: float
    count: int
    half_width: float | None

    def get_range(self, metric: str) -> tuple[float, float]:
        """Return the lowest and the highest value that the mean can take, if it is a mean of this metric."""
        return get_metric_range(metric)

    def compute_interval(self, metric: str = "") -> tuple[float, float]:
        """Return the low and high ends of the interval, clipped to the values that the metric allows."""
        minimum, maximum = self.get_range(metric)
        half_width = self.half_width or 0
        low = max(self.mean - half_width, min(minimum, self.mean))
        high = min(self.mean + half_width, max(maximum, self.mean))
        return low, high

    def is_symmetric(self, metric: str, number_format: str) -> bool:
        """Return whether "mean ± half-width" stays within what the metric allows, both exactly and as it is printed."""
        minimum, maximum = self.get_range(metric)
        half_width = self.half_width or 0
        printed_mean = float(format(self.mean, number_format))
        printed_half_width = float(format(half_width, number_format))
        low = min(self.mean - half_width, printed_mean - printed_half_width)
        high = max(self.mean + half_width, printed_mean + printed_half_width)
        return minimum - ROUNDING_ERROR <= low and high <= maximum + ROUNDING_ERROR


@dataclass(frozen=True, eq=False)
class Summary:
    """A `Summary` holds the trials of one configuration, which differ only in their seed.

    An estimate covers the trials that succeeded and define its metric, while `statuses` counts all the trials.
    """

    key: str
    trials: Sequence[TrialRecord]

    @property
    def configuration(self) -> dict[str, Any]:
        """This maps the name of each column that the trials share to its value."""
        return self.trials[0].labels.get_configuration()

    @property
    def dropped_after(self) -> int:
        """A race dropped the configuration after this many seeds. The number is 0 if none did."""
        return self.trials[0].labels.dropped_after

    @property
    def statuses(self) -> Counter[str]:
        """This counts the trials that have each status."""
        return Counter(trial.outcome.status for trial in self.trials)

    @property
    def estimates(self) -> dict[str, Estimate]:
        """This holds the estimate of every metric that any of the trials defines."""
        metrics = dict.fromkeys(metric for trial in self.trials for metric in trial.outcome.metrics)
        return {metric: estimate_mean(self.values(metric)) for metric in metrics}

    def has_metric(self, metric: str) -> bool:
        """Return whether any of the trials defines the metric."""
        return any(metric in trial.outcome.metrics for trial in self.trials)

    def values(self, metric: str) -> list[float]:
        """Return the metric's value in each trial that defines it."""
        return [trial.outcome.metrics[metric] for trial in self.trials if metric in trial.outcome.metrics]

    def estimate(self, metric: str) -> Estimate | None:
        """Return the metric's mean and interval over the seeds, or None if no trial defines it."""
        values = self.values(metric)
        return estimate_mean(values) if values else None


def estimate_mean(values: Sequence[float]) -> Estimate:
    """Return the mean of one or more values, with its 95% Student's t interval if there are at least two."""
    count = len(values)
    mean = statistics.fmean(values)
    if count < 2:
        return Estimate(mean, count, half_width=None)
    standard_deviation = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (count - 1))
    critical_value = float(stdtrit(count - 1, _UPPER_QUANTILE))
    return Estimate(mean, count, half_width=critical_value * standard_deviation / math.sqrt(count))


def summarise(records: Iterable[TrialRecord]) -> list[Summary]:
    """Group trials by their configuration, in the order in which each first appears."""
    by_configuration: dict[str, list[TrialRecord]] = defaultdict(list)
    for record in records:
        by_configuration[record.labels.make_configuration_key()].append(record)
    return [Summary(key, trials) for key, trials in by_configuration.items()]


def list_requested_metrics(summaries: Sequence[Summary]) -> list[str]:
    """Return the metrics of the spec's `controls` and the main columns of its `metrics`, where a trial has them.

    A user's metric that gives several columns has no main one.
    """
    metrics = list(CONTROL_SIGNS)
    for summary in summaries:
        for versioned_entry in summary.trials[0].outcome.scored:
            entry = versioned_entry.partition(" ")[0]
            # A user's metric is entered as `module:function`, and its column is named after the function.
            metrics += _MAIN_COLUMNS.get(entry, entry.split(":")[1:])
    return [metric for metric in dict.fromkeys(metrics) if any(summary.has_metric(metric) for summary in summaries)]


def is_about_data(column: str) -> bool:
    """Return whether a column describes the data set, and not the method or its prior."""
    return _get_prefix(column) not in _METHOD_PREFIXES


def is_about_prior(column: str) -> bool:
    """Return whether a column describes the prior or the LLM behind it."""
    return _get_prefix(column) in _PRIOR_PREFIXES


def find_distinguishing_columns(configurations: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the data set, method and prior, and only those other columns that are needed to tell the rows apart.

    The columns about the data come first.
    """

    def count_distinct(names: Sequence[str]) -> int:
        return len({tuple(repr(row.get(name)) for name in names) for row in configurations})

    available = dict.fromkeys(name for row in configurations for name in row)
    columns = list(_ALWAYS_SHOWN)
    columns += [name for name in (*_TUNING_COLUMNS, METHOD_LABEL_COLUMN, SWAPPED_NAMES_COLUMN) if name in available]
    distinct_count = count_distinct(columns)
    for name in available:
        if distinct_count == len(configurations):
            break
        if count_distinct([name]) == 1:
            continue
        count_with_name = count_distinct([*columns, name])
        if count_with_name > distinct_count:
            columns.append(name)
            distinct_count = count_with_name
    data_columns = [name for name in columns if is_about_data(name)]
    method_columns = [name for name in columns if not is_about_data(name)]
    method_columns.sort(key=lambda name: _METHOD_PREFIXES.index(_get_prefix(name)))
    return data_columns + method_columns


def format_short_name(configuration: Mapping[str, Any], columns: Sequence[str]) -> str:
    """Return the values of some columns as one name, such as `alzheimers mlp pc kci alpha=0.05`.

    A method's label takes the place of its name.
    """
    words = []
    for column in columns:
        value = configuration.get(column)
        if column == "method":
            value = configuration.get(METHOD_LABEL_COLUMN, value)
        if column == METHOD_LABEL_COLUMN or value in (None, ""):
            continue
        if column == SWAPPED_NAMES_COLUMN:
            value = "(names swapped)"
        words.append(value if isinstance(value, str) else f"{column.rpartition('.')[2]}={value}")
    return " ".join(words)


def _get_prefix(column: str) -> str:
    return column.partition(".")[0]
