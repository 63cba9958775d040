"""This module pairs the tuned settings in a search's final test with the defaults that they are tested against."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from dashboards.statistics.differences import Difference, compute_paired_difference
from dashboards.statistics.sweep_view import Configuration, group_by, list_names, name_group

_STUDY_COLUMN = "tune.study"
_SETTINGS_COLUMN = "tune.settings"
_DEFAULT = "default"


@dataclass(frozen=True)
class Finalist:
    """A `Finalist` is one setting of one method in a final test, on all its data sets and priors.

    Attributes:
        name: The name of its configurations, or one that says that they are pooled.
        configurations: Its configurations.
        defaults: The finalist with the same method's defaults. It is None for those defaults and for a baseline.
    """

    name: str
    configurations: Sequence[Configuration]
    defaults: "Finalist | None" = None

    @property
    def repeats_defaults(self) -> bool:
        """This is true if the search chose the very settings that the method has without tuning."""
        return self.defaults is not None and self._list_settings() == self.defaults._list_settings()

    def describe_repeat(self) -> str:
        """Return a sentence that says that the search chose the defaults, or "" if it did not."""
        if self.defaults is None or not self.repeats_defaults:
            return ""
        return f"Tuning kept the defaults: '{self.name}' is the same configuration as '{self.defaults.name}'."

    def average_by_seed(self, metric: str) -> dict[int, float]:
        """Return each seed's mean over the configurations, leaving out the seeds under which one lacks the metric.

        A trial that no seed can change has run under the first seed only, and counts under every seed.
        """
        seeds = dict.fromkeys(trial.labels.seed for member in self.configurations for trial in member.trials)
        values: dict[int, list[float]] = defaultdict(list)
        for configuration in self.configurations:
            by_seed = {trial.labels.seed: trial for trial in configuration.trials}
            for seed in seeds:
                metrics = by_seed.get(seed, configuration.trials[0]).outcome.metrics
                if metric in metrics:
                    values[seed].append(metrics[metric])
        return {seed: fmean(scores) for seed, scores in values.items() if len(scores) == len(self.configurations)}

    def compare_with_defaults(self, metric: str) -> Difference | None:
        """Return the score minus that of the defaults, paired by seed, or None if there is nothing to pair."""
        if self.defaults is None:
            return None
        is_real = all(configuration.is_real for configuration in self.configurations)
        return compute_paired_difference(self.average_by_seed(metric), self.defaults.average_by_seed(metric), is_real)

    def _list_settings(self) -> list[Mapping[str, Any]]:
        return [
            {name: value for name, value in configuration.settings.items() if name != _SETTINGS_COLUMN}
            for configuration in self.configurations
        ]


def list_finalists(configurations: Iterable[Configuration]) -> list[Finalist]:
    """Return the baselines, defaults and tuned settings among the configurations. An ordinary sweep has none."""
    tested = (configuration for configuration in configurations if _SETTINGS_COLUMN in configuration.settings)
    groups = group_by(tested, lambda member: (member.settings[_STUDY_COLUMN], member.settings[_SETTINGS_COLUMN]))
    finalists = []
    for (study, label), members in groups.items():
        defaults = None
        if label != _DEFAULT and (default_members := groups.get((study, _DEFAULT))):
            defaults = Finalist(_name_finalist(study, _DEFAULT, default_members), default_members)
        finalists.append(Finalist(_name_finalist(study, label, members), members, defaults))
    return finalists


def drop_repeated_defaults(configurations: Sequence[Configuration]) -> list[Configuration]:
    """Leave out tuned settings that are the defaults again, so that no method is compared with itself."""
    repeats = {
        configuration
        for finalist in list_finalists(configurations)
        if finalist.repeats_defaults
        for configuration in finalist.configurations
    }
    return [configuration for configuration in configurations if configuration not in repeats]


def _name_finalist(study: str, label: str, members: Sequence[Configuration]) -> str:
    return name_group(members, f"{study} {label}, mean over {len(list_names(members))} priors")
