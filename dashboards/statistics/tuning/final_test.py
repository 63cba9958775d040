"""This module pairs the tuned settings in a search's final test with the defaults that they are tested against."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from dashboards.statistics.differences import Difference, compute_paired_difference
from dashboards.statistics.sweep_view import Configuration, group_by, list_names, name_group
from dashboards.statistics.tuning.folds import FOLD_COLUMN, SETTINGS_COLUMN, STUDY_COLUMN, TEST_COLUMN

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

    @property
    def test(self) -> str:
        """This is the kind of the final test. It is empty for a baseline, and if an earlier release ran the test."""
        return str(self.configurations[0].settings.get(TEST_COLUMN, ""))

    @property
    def by_fold(self) -> dict[str, list[Configuration]]:
        """This holds the configurations on each group of data sets that was left out, or all of them under ""."""
        return group_by(self.configurations, lambda member: member.settings.get(FOLD_COLUMN, ""))

    @property
    def units(self) -> str:
        """This names what the finalist's intervals are over. Seeds would hide how much its folds differ."""
        return "folds" if len(self.by_fold) > 1 else "seeds"

    def average_by_unit(self, metric: str) -> dict[int, float]:
        """Return the mean on each fold by its position, or if there are not several folds, on each seed."""
        if self.units == "seeds":
            return self.average_by_seed(metric)
        by_seed = [part.average_by_seed(metric) for part in self.split_by_fold().values()]
        return {position: fmean(scores.values()) for position, scores in enumerate(by_seed) if scores}

    def split_by_fold(self) -> dict[str, "Finalist"]:
        """Return the finalist's part in each fold, with the part of its defaults there."""
        default_parts = self.defaults.split_by_fold() if self.defaults else {}
        return {fold: Finalist(self.name, members, default_parts.get(fold)) for fold, members in self.by_fold.items()}

    def describe_change(self, metric: str) -> str:
        """Return the mean difference from the defaults as the cell of a table."""
        if self.repeats_defaults:
            return "defaults kept"
        change = self.compare_with_defaults(metric)
        return f"{change.mean:+.3f}" if change else "-"

    def describe_repeat(self) -> str:
        """Return a sentence that says that the search chose the defaults, or "" if it did not."""
        if self.defaults is None or not self.repeats_defaults:
            return ""
        where = " in every fold" if self.units == "folds" else ""
        return f"Tuning kept the defaults{where}: '{self.name}' is the same configuration as '{self.defaults.name}'."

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
        """Return the score minus that of the defaults, paired by unit, or None if there is nothing to pair."""
        if self.defaults is None:
            return None
        is_one_table = self.units == "seeds" and all(configuration.is_real for configuration in self.configurations)
        scores = self.average_by_unit(metric)
        return compute_paired_difference(scores, self.defaults.average_by_unit(metric), is_one_table)

    def _list_settings(self) -> list[Mapping[str, Any]]:
        return [
            {name: value for name, value in configuration.settings.items() if name != SETTINGS_COLUMN}
            for configuration in self.configurations
        ]


def list_finalists(configurations: Iterable[Configuration]) -> list[Finalist]:
    """Return the baselines, defaults and tuned settings among the configurations. An ordinary sweep has none."""
    tested = (configuration for configuration in configurations if SETTINGS_COLUMN in configuration.settings)
    groups = group_by(tested, lambda member: (member.settings[STUDY_COLUMN], member.settings[SETTINGS_COLUMN]))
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
