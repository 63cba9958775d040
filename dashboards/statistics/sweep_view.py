"""This module presents a sweep's trials as named configurations, from which reports are built."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Protocol, TypeVar

from causal_tasks.evaluation.metric_ranges import SIGNS, get_metric_range
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.prior import Prior
from causal_tasks.records import METHOD_LABEL_COLUMN, SWAPPED_NAMES_COLUMN, Labels, TrialRecord
from dashboards.statistics.standings import LeaderboardScores
from dashboards.statistics.summary import (
    Summary,
    find_distinguishing_columns,
    format_short_name,
    is_about_data,
    summarise,
)
from dashboards.statistics.tuning.folds import hide_fold_settings

# These are the values of the column `role` in a report's CSV files. Only competitors are ranked.
COMPETITOR = "method"
CONTROL = "control"
ORACLE = "oracle"

# A dropped configuration is ranked at least this far behind the best survivor, which is more than a rounding error.
_RACE_MARGIN = 1e-6

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


@dataclass(frozen=True, eq=False)
class Configuration(Summary):
    """A `Configuration` is one method with fixed settings on one data set, together with its trials.

    Attributes:
        data: A name for the data set, which no other data set of the sweep has.
        name: A name for the method with its parameters and prior, which is the same on every data set. Every report,
            figure and table calls the configuration by this name.
        preferred_metric: The metric that the report uses, if the trials have it.
        survivors: If a race dropped this configuration, the competitors on its data set that got all their seeds.
    """

    data: str
    name: str
    preferred_metric: str = "f1"
    survivors: Sequence["Configuration"] = ()

    @property
    def labels(self) -> Labels:
        """These are the labels of the first trial. Those of the others differ only in their seed."""
        return self.trials[0].labels

    @property
    def settings(self) -> dict[str, Any]:
        """These are the data set, method, prior and parameters, by the names of their columns."""
        return self.labels.get_configuration()

    @property
    def method(self) -> str:
        """This is the name under which the method is registered."""
        return self.labels.method

    @property
    def baseline(self) -> str:
        """This is the name of the method that does the same without a prior."""
        return self.labels.baseline or self.method

    @property
    def role(self) -> str:
        """This is `ORACLE` if the method sees the truth, and otherwise `CONTROL` or `COMPETITOR`."""
        if self.labels.parameters.get("method.oracle"):
            return ORACLE
        return CONTROL if self.labels.is_control else COMPETITOR

    @property
    def has_prior(self) -> bool:
        """This is true if the method is given a prior, or consults an LLM or an expert."""
        if self.labels.prior:
            return True
        return any(name.startswith(("prior.", "llm.", "method.ask.")) for name in self.labels.parameters)

    @property
    def has_swapped_names(self) -> bool:
        """This is true of a control whose prior has the variables' names swapped."""
        return bool(self.labels.parameters.get(SWAPPED_NAMES_COLUMN))

    @property
    def is_prior_alone(self) -> bool:
        """This is true if the method returns its prior without looking at the data."""
        return self.labels.role == "prior_alone"

    @property
    def is_hybrid(self) -> bool:
        """This is true if the method uses both a prior and the data."""
        return self.has_prior and not self.is_prior_alone

    @property
    def is_real(self) -> bool:
        """This is true if the data are not simulated."""
        return "simulate.rows" not in self.labels.parameters

    @property
    def has_random_graph(self) -> bool:
        """This is true if each seed draws a true graph of its own."""
        return "graph.random.nodes" in self.labels.parameters

    @property
    def is_seed_free(self) -> bool:
        """This is true of a deterministic method on a real table, whose one trial stands for every seed."""
        return self.is_real and len(self.trials) == 1 and "table.held_out" not in self.labels.parameters

    @property
    def trials_with_graphs(self) -> list[TrialRecord]:
        """These are the trials that found a graph."""
        return [trial for trial in self.trials if trial.outcome.graph]

    @property
    def graphs(self) -> list[Graph]:
        """These are the graphs that the trials found."""
        return [trial.outcome.graph for trial in self.trials if trial.outcome.graph]

    def get_scores_by_seed(self, metric: str) -> dict[int, float]:
        """Return the metric's value for the seed of each trial that defines it."""
        return {
            trial.labels.seed: trial.outcome.metrics[metric] for trial in self.trials if metric in trial.outcome.metrics
        }

    def compute_mean(self, metric: str) -> float:
        """Return the metric's mean, or minus infinity if no trial defines it."""
        score = self.estimate(metric)
        return score.mean if score else -math.inf

    def compute_signed_mean(self, metric: str) -> float:
        """Return the mean by which to rank, negated if lower is better. Without any value it is minus infinity."""
        score = self.estimate(metric)
        if score is None:
            return -math.inf
        return get_metric_sign(metric) * (score.mean + self.compute_seed_shift(metric))

    def compute_seed_shift(self, metric: str) -> float:
        """Return what to add to the mean of a dropped configuration in order to rank it. For any other it is 0.

        Its few seeds may have been easy or hard ones. The shifted mean is as far from the survivors' mean as it was on
        the seeds that they have in common. On the race's own metric it stays behind the best survivor.
        """
        if not self.survivors:
            return 0
        own_scores = self.get_scores_by_seed(metric)
        means = []
        shifts = []
        for survivor in self.survivors:
            scores = survivor.get_scores_by_seed(metric)
            if scores and own_scores:
                means.append(fmean(scores.values()))
                common_scores = [scores[seed] for seed in own_scores if seed in scores]
                shifts.append(means[-1] - fmean(common_scores) if common_scores else 0)
        if not shifts:
            return 0
        own_mean = fmean(own_scores.values())
        minimum, maximum = get_metric_range(metric)
        shifted = min(max(own_mean + fmean(shifts), minimum), maximum)
        if metric == self.labels.dropped_on:
            sign = get_metric_sign(metric)
            shifted = sign * min(sign * shifted, max(sign * mean for mean in means) - _RACE_MARGIN)
        return shifted - own_mean


class SearchStep(Protocol):
    """A `SearchStep` is what a report reads of one Optuna trial of a search, or of a whole study."""

    @property
    def name(self) -> str:
        """This is the study's name, followed by " #" and the trial's number, or by " study"."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        """These include the trial's number, as `tune.trial`."""

    @property
    def metrics(self) -> Sequence[tuple[str, float, int]]:
        """These are the logged values, as (name, value, step)."""

    @property
    def tags(self) -> Mapping[str, str]:
        """These include the `state` of a trial."""

    @property
    def files(self) -> Callable[[], Mapping[str, str | bytes]]:
        """This function returns a study's files by their names."""


@dataclass(frozen=True)
class Sweep:
    """A `Sweep` holds everything that a report needs to know about one sweep or search.

    Attributes:
        name: The name of the sweep.
        records: Its trials. For a search, these are the trials of the final test.
        truth: A function from a trial's key to its true graph, if that is known.
        file: A function from a trial's key and a file's name to that file's content, if the trial wrote it.
        spec_text: The spec as it was run.
        details: What the sweep was registered with, such as the versions of software and the hashes of input files.
        tables: The content hash of each real data set.
        tuning_runs: The Optuna trials and studies of a search.
        is_search: Whether the sweep is a search for the best settings.
        is_running: Whether trials are still being run.
        constraints: A function from a trial's key to the hard constraints of its prior.
        prior: A function from a trial's key to its prior.
        metric: The metric by which the report ranks and compares the methods.
        leaderboard: The sweep's scores beside the published ones, if it extends the preset `leaderboard`.
    """

    name: str
    records: Sequence[TrialRecord]
    truth: Callable[[str], Graph | None] = lambda key: None
    file: Callable[[str, str], bytes | None] = lambda key, name: None
    spec_text: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, str] = field(default_factory=dict)
    tuning_runs: Sequence[SearchStep] = ()
    is_search: bool = False
    is_running: bool = False
    constraints: Callable[[str], Prior | None] = lambda key: None
    prior: Callable[[str], Prior | None] = lambda key: None
    metric: str = "f1"
    leaderboard: LeaderboardScores | None = None

    @cached_property
    def configurations(self) -> list[Configuration]:
        """These are the configurations of the discovery trials, without fits and memorisation tests."""
        discovery_trials = (record for record in self.records if not record.is_fit and not record.is_memorisation)
        return build_configurations(discovery_trials, self.metric)

    @cached_property
    def competitors(self) -> list[Configuration]:
        """These are the configurations that are neither controls nor oracles."""
        return [configuration for configuration in self.configurations if configuration.role == COMPETITOR]

    @cached_property
    def methods(self) -> list[str]:
        """These are the distinct names of the configurations."""
        return list_names(self.configurations)

    @cached_property
    def by_data(self) -> dict[str, list[Configuration]]:
        """This holds the configurations on each data set."""
        return group_by_data(self.configurations)

    def find_truth(self, data: str) -> Graph | None:
        """Return the true graph of the first trial on a data set, if that is known."""
        return self.truth(self.by_data[data][0].trials[0].key)


def build_configurations(records: Iterable[TrialRecord], preferred_metric: str = "f1") -> list[Configuration]:
    """Group trials into configurations, and name their data sets and methods."""
    summaries = summarise(records)
    data_settings = []
    method_settings = []
    for settings in hide_fold_settings([summary.configuration for summary in summaries]):
        data_settings.append({name: value for name, value in settings.items() if is_about_data(name)})
        method_settings.append({name: value for name, value in settings.items() if not is_about_data(name)})
    data_names = make_unique_names(data_settings)
    method_names = make_unique_names(method_settings)
    return link_survivors(
        [
            Configuration(summary.key, summary.trials, data, name, preferred_metric)
            for summary, data, name in zip(summaries, data_names, method_names, strict=True)
        ]
    )


def link_survivors(configurations: Sequence[Configuration]) -> list[Configuration]:
    """Return the configurations, having given each that a race dropped the survivors on its data set."""
    survivors = group_by_data(each for each in configurations if each.role == COMPETITOR and not each.dropped_after)
    return [
        replace(each, survivors=survivors.get(each.data, ())) if each.dropped_after else each for each in configurations
    ]


def make_unique_names(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return a short name for each row of settings. Two rows have the same name only if they are equal."""
    keys = [json.dumps(row, sort_keys=True) for row in rows]
    distinct_rows = dict(zip(keys, rows, strict=True))
    by_label = group_by(distinct_rows.values(), lambda row: row.get(METHOD_LABEL_COLUMN))
    columns_by_label = {label: _find_naming_columns(group) for label, group in by_label.items()}
    names = {}
    uses: Counter[str] = Counter()
    for key, row in distinct_rows.items():
        name = format_short_name(row, columns_by_label[row.get(METHOD_LABEL_COLUMN)])
        uses[name] += 1
        names[key] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    return [names[key] for key in keys]


def _find_naming_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the columns that name rows which share a label, or have none. A label is followed only by what varies."""
    columns = find_distinguishing_columns(rows)
    if METHOD_LABEL_COLUMN in rows[0] and len({row.get("prior") for row in rows}) == 1:
        columns.remove("prior")
    return columns


def group_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Return the items that have each key, in the order in which they come."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def group_by_data(configurations: Iterable[Configuration]) -> dict[str, list[Configuration]]:
    """Return the configurations on each data set."""
    return group_by(configurations, lambda configuration: configuration.data)


def list_names(configurations: Iterable[Configuration]) -> list[str]:
    """Return the distinct names of the configurations, in the order in which they come."""
    return list(dict.fromkeys(configuration.name for configuration in configurations))


def name_group(configurations: Iterable[Configuration], pooled_name: str) -> str:
    """Return the name of a row or a series: the one name that its configurations share, or else `pooled_name`.

    `pooled_name` must say what is pooled, after a comma, so that nobody takes it for a single configuration's name.
    """
    names = list_names(configurations)
    return names[0] if len(names) == 1 else pooled_name


def is_defined(metric: str, configurations: Iterable[Configuration]) -> bool:
    """Return whether any of the configurations has a value of the metric."""
    return any(configuration.has_metric(metric) for configuration in configurations)


def sort_competitors(configurations: Iterable[Configuration], metric: str) -> list[Configuration]:
    """Return the competitors that have a value of the metric, best first. Equal ones keep their order."""
    scored = [
        configuration
        for configuration in configurations
        if configuration.role == COMPETITOR and configuration.has_metric(metric)
    ]
    return sorted(scored, key=lambda configuration: -configuration.compute_signed_mean(metric))


def find_best(configurations: Iterable[Configuration], metric: str = "f1") -> Configuration | None:
    """Return the competitor with the best mean of the metric, or None if no competitor has a value of it."""
    ordered = sort_competitors(configurations, metric)
    return ordered[0] if ordered else None


def choose_main_metric(configurations: Sequence[Configuration]) -> str:
    """Return the first metric that is defined: the report's own, F1, the held-out likelihood or the number of edges."""
    candidates = ["f1", "held_out_likelihood"]
    if configurations:
        candidates.insert(0, configurations[0].preferred_metric)
    return next((metric for metric in candidates if is_defined(metric, configurations)), "predicted_edges")


def is_ranked_by(configurations: Sequence[Configuration], metric: str) -> bool:
    """Return whether the metric says which configuration is better.

    The number of edges is shown if there is nothing else, but it ranks methods only if the user asked for it.
    """
    return metric != "predicted_edges" or configurations[0].preferred_metric == metric


def get_metric_sign(metric: str) -> int:
    """Return 1 if higher values are better, and -1 if lower ones are. A user's own metric gets 1."""
    return SIGNS.get(metric, 1)
