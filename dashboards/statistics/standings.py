"""This module computes the standings of a leaderboard: each method's score at its defaults and tuned, by suite."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from causal_tasks.errors import InputError
from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from causal_tasks.evaluation.metric_ranges import SIGNS
from dashboards.statistics.tuning.selection import choose_setting

RANKED_METRICS = ("f1", "skeleton_f1", "shd")
DEFAULT_SETTING = "default"
# Every method may be tuned over this many settings, including its default.
MAX_SETTINGS = 5
_COMPETITOR = "method"
# Means that agree to this many decimals tie.
_TIE_DECIMALS = 9


@dataclass(frozen=True)
class LeaderboardScores:
    """`LeaderboardScores` hold the published trials and any of a user's, as one table.

    Attributes:
        frame: A row for each trial. Its columns are `suite`, `dataset`, `family`, `has_controls`, `seed`, `prior`,
            `method`, `role`, `setting`, `status`, `is_own`, `is_outdated` and the metrics.
        empty_scores: The scores of the graph without edges, with a row for each data set and a column for each metric.
        warnings: Sentences on what makes the rows less than comparable.
    """

    frame: pd.DataFrame
    empty_scores: pd.DataFrame
    warnings: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Entry:
    """An `Entry` holds the scores of one method under one prior, in one suite.

    Attributes:
        method: The method's name or label.
        is_competitor: Whether it is neither a control nor an oracle.
        is_own: Whether the scores are from the user's sweep.
        is_outdated: Whether they were published under other versions than the present ones.
        default: The mean score at the defaults on each data set that the method has finished.
        tuned: The same under the setting that was chosen on the suite's other data sets. It is None if the method has
            more settings than the budget allows.
        settings: The number of settings that it had to choose from.
        failures: The number of its trials that failed or ran out of time.
        controls: The mean of each score on decoys and planted effects, at the defaults. It is empty without controls.
    """

    method: str
    is_competitor: bool
    is_own: bool
    is_outdated: bool
    default: pd.Series
    tuned: pd.Series | None
    settings: int
    failures: int
    controls: pd.Series


@dataclass(frozen=True, eq=False)
class Board:
    """A `Board` holds the methods that are compared with each other, because they had the same data sets and prior.

    Attributes:
        suite: The name of the group of data sets.
        prior: The name of the prior, or "" for none.
        metric: The metric that the scores are values of.
        families: The family of each data set, by its name. Data sets of one family have the same true graph.
        entries: The ranked methods from best to worst at their defaults, and then the others.
    """

    suite: str
    prior: str
    metric: str
    families: pd.Series
    entries: Sequence[Entry]

    def is_ranked(self, entry: Entry) -> bool:
        """Return whether a method is a competitor that has a score on every data set of the board."""
        return entry.is_competitor and len(entry.default) == len(self.families)

    def compute_mean(self, scores: pd.Series | None) -> float | None:
        """Return the mean of scores by data set, in which each family counts once, or None if there are no scores."""
        if scores is None or scores.empty:
            return None
        return float(scores.groupby(self.families).mean().mean())

    def collect_scores(self, tuned: bool) -> pd.DataFrame:
        """Return the scores of the ranked methods, with a row for each family and a column for each method."""
        ranked = [entry for entry in self.entries if self.is_ranked(entry)]
        scores = {entry.method: entry.tuned if tuned else entry.default for entry in ranked}
        columns = {method: column for method, column in scores.items() if column is not None}
        return pd.DataFrame(columns, index=self.families.index, dtype=float).groupby(self.families).mean()

    def compute_ranks(self, tuned: bool) -> pd.Series:
        """Return the place of each ranked method by its mean score. Methods that tie share the better place."""
        means = self.collect_scores(tuned).mean().round(_TIE_DECIMALS)
        return means.rank(ascending=SIGNS[self.metric] < 0, method="min").astype(int)


def build_boards(scores: LeaderboardScores, metric: str = "f1") -> list[Board]:
    """Return a board for each suite and prior, in the order in which they first appear.

    Raises:
        InputError: If the leaderboard does not keep that metric.
    """
    if metric not in RANKED_METRICS:
        raise InputError(f"The leaderboard ranks by {', '.join(map(repr, RANKED_METRICS))}, and not by {metric!r}.")
    boards = []
    for suite, in_suite in scores.frame.groupby("suite", sort=False):
        with_controls = in_suite[in_suite.has_controls]
        plain = _score_failures_as_empty(in_suite[~in_suite.has_controls], scores.empty_scores[metric].dropna())
        for prior, trials in plain.groupby("prior", sort=False):
            control_trials = with_controls[with_controls.prior == prior]
            boards.append(_build_board(str(suite), str(prior), metric, trials, control_trials))
    return boards


def _score_failures_as_empty(trials: pd.DataFrame, empty_scores: pd.Series) -> pd.DataFrame:
    """Return the trials with a column `score`, without the data sets on which the metric is undefined.

    A trial without a graph scores as the empty graph does, since leaving it out would flatter a method that fails on
    the hard cases. The series `empty_scores` is named after the metric.
    """
    trials = trials[trials.dataset.isin(empty_scores.index)]
    return trials.assign(score=trials[empty_scores.name].fillna(trials.dataset.map(empty_scores)))


def _build_board(suite: str, prior: str, metric: str, trials: pd.DataFrame, control_trials: pd.DataFrame) -> Board:
    families = trials.groupby("dataset", sort=False).family.first()
    entries = [
        _build_entry(method_trials, control_trials[control_trials.method == method], families, SIGNS[metric])
        for method, method_trials in trials.groupby("method", sort=False)
    ]
    unsorted = Board(suite, prior, metric, families, entries)

    def get_place(entry: Entry) -> tuple[bool, bool, float]:
        mean = unsorted.compute_mean(entry.default) or 0
        return not unsorted.is_ranked(entry), not entry.is_competitor, -SIGNS[metric] * mean

    return Board(suite, prior, metric, families, sorted(entries, key=get_place))


def _build_entry(trials: pd.DataFrame, control_trials: pd.DataFrame, families: pd.Series, sign: int) -> Entry:
    is_pending = trials.status == "pending"
    finished = trials[~trials.dataset.isin(trials.dataset[is_pending])]
    means = finished.groupby(["setting", "dataset"], sort=False).score.mean().unstack()
    settings = trials.setting.nunique()
    default = means.loc[DEFAULT_SETTING] if len(means) else pd.Series(dtype=float)
    tuned = None
    if settings <= MAX_SETTINGS:
        tuned = pd.Series(dict(_score_left_out(means.dropna(), families, sign)), dtype=float)
    ended_control_trials = control_trials[control_trials.status == "ok"]
    return Entry(
        method=trials.method.iloc[0],
        is_competitor=trials.role.iloc[0] == _COMPETITOR,
        is_own=bool(trials.is_own.any()),
        is_outdated=bool(trials.is_outdated.any()),
        default=default,
        tuned=tuned,
        settings=settings,
        failures=int(pd.concat([trials.status, control_trials.status]).isin(["failed", "timeout"]).sum()),
        controls=ended_control_trials.groupby("dataset")[list(CONTROL_SIGNS)].mean().mean().dropna(),
    )


def _score_left_out(means: pd.DataFrame, families: pd.Series, sign: int) -> Iterator[tuple[str, float]]:
    """Yield each data set with its score under the setting that the data sets of all other families choose.

    Args:
        means: The mean scores, with a row for each setting and a column for each data set.
        families: The family of each data set.
        sign: 1 if higher scores are better, and -1 if lower ones are.
    """
    if means.empty:
        return
    default_row = list(means.index).index(DEFAULT_SETTING)
    by_family = means.T.groupby(families).mean().T
    for dataset in means.columns:
        others = by_family.drop(columns=families[dataset])
        row = default_row if others.empty else choose_setting(sign * others.to_numpy(), default_row)
        yield dataset, means[dataset].iloc[row]
