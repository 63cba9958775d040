"""This module releases a sweep's trials in rounds, and drops the configurations that lose on their data set.

A round is judged only when all its trials have ended, and only on those trials. So the outcome depends on neither the
order nor the speed of the work, and a resumed race takes the same decisions again from the stored results.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import nan

import numpy as np

from causal_tasks.records import Labels, Outcome
from dashboards.statistics.summary import is_about_data
from dashboards.statistics.sweep_view import group_by
from sweeps.execution.racing.elimination import find_losers, list_round_sizes
from sweeps.spec.race import RaceSettings
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.trial import Trial


@dataclass
class Decisions:
    """`Decisions` say what follows from the trials that have ended.

    Attributes:
        released: The trials that should now run, unless they have a result already.
        cancelled: The later trials of the configurations that were dropped.
        marked_labels: The labels of those configurations' other trials, which say that they were dropped, by key.
    """

    released: list[Trial] = field(default_factory=list)
    cancelled: list[Trial] = field(default_factory=list)
    marked_labels: dict[str, Labels] = field(default_factory=dict)


class Race:
    """A `Race` holds a heat for each data set of a sweep.

    Args:
        trials: All the sweep's trials.
        seeds: The spec's seeds, in the order in which they are used.
        settings: The spec's `race`.
        read_outcome: A function that returns the outcome of a trial that has ended, given its key.
    """

    def __init__(
        self,
        trials: Sequence[Trial],
        seeds: Sequence[int],
        settings: RaceSettings,
        read_outcome: Callable[[str], Outcome],
    ) -> None:
        self._settings = settings
        self._read_outcome = read_outcome
        self._other_trials = [trial for trial in trials if not isinstance(trial, DiscoveryTrial)]
        racing_trials = (trial for trial in trials if isinstance(trial, DiscoveryTrial))
        configurations = group_by(racing_trials, lambda trial: trial.labels.make_configuration_key()).values()
        groups = group_by(configurations, _identify_data).values()
        self._heats = [_Heat(group, seeds, settings) for group in groups]
        self._heats_by_awaited_key: dict[str, _Heat] = {}
        self._has_any_score = False

    @property
    def warning(self) -> str | None:
        """This warning is for the end of a race in which no trial had the metric. Other races have none."""
        if self._has_any_score or not any(heat.has_been_judged for heat in self._heats):
            return None
        return f"No trial has the metric {self._settings.metric!r}, so the race dropped nothing."

    def start(self) -> Decisions:
        """Release the first round of every heat, and all the trials that do not race."""
        decisions = Decisions(released=list(self._other_trials))
        for heat in self._heats:
            self._start_round(heat, decisions)
        return decisions

    def advance(self, ended_keys: Iterable[str]) -> Decisions:
        """Take the keys of released trials that have ended for good, and judge each round that is then complete."""
        decisions = Decisions()
        for key in ended_keys:
            heat = self._heats_by_awaited_key.pop(key, None)
            if heat is None:
                continue
            heat.awaited_count -= 1
            heat.scores[key] = self._settings.sign * self._read_outcome(key).metrics.get(self._settings.metric, nan)
            self._has_any_score |= not np.isnan(heat.scores[key])
            if not heat.awaited_count:
                heat.drop_losers(decisions)
                self._start_round(heat, decisions)
        return decisions

    def _start_round(self, heat: "_Heat", decisions: Decisions) -> None:
        trials = heat.release_round()
        # The remaining configurations may have no trial under this round's seeds.
        while not trials and not heat.is_in_last_round:
            trials = heat.release_round()
        decisions.released += trials
        if not heat.is_in_last_round:
            heat.awaited_count = len(trials)
            self._heats_by_awaited_key.update(dict.fromkeys((trial.key for trial in trials), heat))


class _Heat:
    """A `_Heat` races the configurations on one data set, each of which is given as its trials."""

    def __init__(self, configurations: Sequence[Sequence[Trial]], seeds: Sequence[int], settings: RaceSettings) -> None:
        self._remaining = [{trial.seed: trial for trial in trials} for trials in configurations]
        used_seeds = set().union(*self._remaining)
        self._seeds = [seed for seed in seeds if seed in used_seeds]
        self._settings = settings
        self._round_sizes = iter(list_round_sizes(settings.min_seeds, len(self._seeds)))
        self._released_count = 0
        self.scores: dict[str, float] = {}
        self.awaited_count = 0
        self.has_been_judged = False

    @property
    def is_in_last_round(self) -> bool:
        """This is true once every seed has been released."""
        return self._released_count == len(self._seeds)

    def release_round(self) -> list[Trial]:
        """Return the trials of the next round, seed by seed. A configuration without a rival gets all its seeds."""
        first = self._released_count
        self._released_count = next(self._round_sizes) if len(self._remaining) > 1 else len(self._seeds)
        seeds = self._seeds[first : self._released_count]
        return [trials[seed] for seed in seeds for trials in self._remaining if seed in trials]

    def drop_losers(self, decisions: Decisions) -> None:
        """Compare the configurations on the seeds so far, and add those that are dropped to `decisions`."""
        self.has_been_judged = True
        entrants = [trials for trials in self._remaining if any(trial.key in self.scores for trial in trials.values())]
        scores = np.array([self._list_scores(trials) for trials in entrants])
        may_lead = np.array([_may_lead(next(iter(trials.values())).labels) for trials in entrants])
        is_loser = find_losers(scores, may_lead, len(self._seeds), self._settings.error_rate)
        loser_ids = set()
        for trials in compress(entrants, is_loser):
            loser_ids.add(id(trials))
            self._drop(list(trials.values()), decisions)
        self._remaining = [trials for trials in self._remaining if id(trials) not in loser_ids]

    def _drop(self, trials: Sequence[Trial], decisions: Decisions) -> None:
        """Cancel a configuration's later trials, and mark its others. One that has none to cancel loses nothing."""
        ended = [trial for trial in trials if trial.key in self.scores]
        if len(ended) == len(trials):
            return
        decisions.cancelled += [trial for trial in trials if trial.key not in self.scores]
        for trial in ended:
            labels = replace(trial.labels, dropped_after=len(ended), dropped_on=self._settings.metric)
            decisions.marked_labels[trial.key] = labels

    def _list_scores(self, trials: Mapping[int, Trial]) -> list[float]:
        """Return a configuration's score under each seed so far. One that no seed can change has a single trial."""
        first, *others = trials.values()
        if not others and first.data.seed is None:
            return [self.scores[first.key]] * self._released_count
        seeds = self._seeds[: self._released_count]
        return [self.scores[trials[seed].key] if seed in trials else nan for seed in seeds]


def _identify_data(trials: Sequence[Trial]) -> str:
    settings = trials[0].labels.get_configuration()
    return repr(sorted((name, repr(value)) for name, value in settings.items() if is_about_data(name)))


def _may_lead(labels: Labels) -> bool:
    """Return whether a configuration competes. Being worse than an oracle or a control is no reason to be dropped."""
    return not labels.parameters.get("method.oracle") and not labels.is_control
