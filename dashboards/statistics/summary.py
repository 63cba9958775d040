"""Means and intervals over the seeds of each configuration."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scipy.special import stdtrit

from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from causal_tasks.evaluation.metric_ranges import get_metric_range
from causal_tasks.records import METHOD_LABEL_COLUMN, TrialRecord

_ALWAYS_SHOWN = ("dataset", "method", "prior")
# A sweep has at most one of these.
_TUNING = ("tune.trial", "tune.settings")
_CHIEF_COLUMNS = {"check": ["check_score"], "effects": ["effect_error", "effect_coverage", "effect_identified"]}
_ABOUT_METHODS = ("method", "memorisation", "fit", "prior", "llm", "tune")


@dataclass(frozen=True)
class Estimate:
    """A mean over `count` trials, with the half-width of its 95% Student's t interval if there are two or more."""

    mean: float
    count: int
    half_width: float | None

    def ends(self, metric: str = "") -> tuple[float, float]:
        """Of the interval, held within what that metric can be."""
        (least, most), reach = get_metric_range(metric), self.half_width or 0
        return max(self.mean - reach, min(least, self.mean)), min(self.mean + reach, max(most, self.mean))


@dataclass(frozen=True, eq=False)
class Summary:
    """One configuration. Estimates cover the trials that succeeded and define the metric; `statuses` counts all."""

    key: str
    trials: Sequence[TrialRecord]

    @property
    def configuration(self) -> dict[str, Any]:
        return self.trials[0].labels.configuration()

    @property
    def statuses(self) -> Counter[str]:
        return Counter(trial.outcome.status for trial in self.trials)

    def values(self, metric: str) -> list[float]:
        return [trial.outcome.metrics[metric] for trial in self.trials if metric in trial.outcome.metrics]

    def of(self, metric: str) -> Estimate | None:
        return estimate(values) if (values := self.values(metric)) else None

    @property
    def estimates(self) -> dict[str, Estimate]:
        names = dict.fromkeys(name for trial in self.trials for name in trial.outcome.metrics)
        return {name: found for name in names if (found := self.of(name))}


def estimate(values: Sequence[float]) -> Estimate:
    count, mean = len(values), statistics.fmean(values)
    if count < 2:
        return Estimate(mean, count, None)
    spread = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (count - 1))
    return Estimate(mean, count, float(stdtrit(count - 1, 0.975)) * spread / math.sqrt(count))


def summarise(records: Iterable[TrialRecord]) -> list[Summary]:
    by_configuration: dict[str, list[TrialRecord]] = defaultdict(list)
    for record in records:
        by_configuration[record.labels.make_configuration_key()].append(record)
    return [Summary(key, trials) for key, trials in by_configuration.items()]


def asked_for(summaries: Sequence[Summary]) -> list[str]:
    """Return the scores on the spec's `controls`, and the chief columns of its `metrics`.

    A metric of the user's that gives several columns has no chief one.
    """
    entries = (label.partition(" ")[0] for each in summaries for label in each.trials[0].outcome.scored)
    names = (name for entry in entries for name in _CHIEF_COLUMNS.get(entry, entry.split(":")[1:]))
    return [name for name in dict.fromkeys([*CONTROL_SIGNS, *names]) if any(each.of(name) for each in summaries)]


def is_about_data(column: str) -> bool:
    return column.partition(".")[0] not in _ABOUT_METHODS


def telling_columns(configurations: Sequence[Mapping[str, Any]]) -> list[str]:
    """The data set, method and prior, and then only the parameters needed to tell configurations apart."""

    def distinct(names: Sequence[str]) -> int:
        return len({tuple(repr(row.get(name)) for name in names) for row in configurations})

    columns = [*_ALWAYS_SHOWN, *{name for row in configurations for name in row if name in _TUNING}]
    columns += [METHOD_LABEL_COLUMN] * any(METHOD_LABEL_COLUMN in row for row in configurations)
    told = distinct(columns)
    for name in dict.fromkeys(name for row in configurations for name in row):
        if told < len(configurations) and distinct([name]) > 1 and (more := distinct([*columns, name])) > told:
            columns, told = [*columns, name], more
    about_data = list(filter(is_about_data, columns))
    return about_data + sorted(
        set(columns) - set(about_data), key=lambda name: (_ABOUT_METHODS.index(name.split(".")[0]), columns.index(name))
    )


def short_name(configuration: Mapping[str, Any], columns: Sequence[str]) -> str:
    """A one-line name, such as `alzheimers mlp pc kci alpha=0.05`. A label stands in for its method."""
    named = (
        {**configuration, "method": configuration[METHOD_LABEL_COLUMN]}
        if METHOD_LABEL_COLUMN in configuration
        else configuration
    )
    values = [(name, named.get(name)) for name in columns if name != METHOD_LABEL_COLUMN]
    return " ".join(
        value if isinstance(value, str) else f"{name.rpartition('.')[2]}={value}"
        for name, value in values
        if value not in (None, "")
    )
