"""This module ranks the methods of a sweep over all its data sets, under each prior."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import rankdata

from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from dashboards.statistics.comparators import find_prior_scores
from dashboards.statistics.summary import Estimate, estimate_mean, is_about_data, is_about_prior
from dashboards.statistics.sweep_view import (
    COMPETITOR,
    Configuration,
    get_metric_sign,
    group_by,
    group_by_data,
    make_unique_names,
    name_group,
)
from dashboards.statistics.tuning.final_test import drop_repeated_defaults

ALL_PRIORS = "all priors"
NO_PRIOR = "no prior"
OWN_PRIOR = "the method's own prior"
# These settings of a `folder` prior differ from table to table, so they must not split its data sets into groups.
_PER_TABLE_SETTINGS = ("prior.path", "prior.run", "llm.model")
_CONTROLS_PREFIX = "table.controls."
# Scores are rounded to this many decimals before they are ranked, so that rounding errors do not break ties.
RANKED_DECIMALS = 12

# `Scores` are by data set, and a `ScoreTable` holds them for each method.
Scores = Mapping[str, float]
ScoreTable = Mapping[str, Scores]
# `_Rows` hold the configurations of each row of a table, by its name.
_Rows = dict[str, list[Configuration]]
_Names = Mapping[Configuration, str]
_GetScores = Callable[[Configuration], Mapping[int, float]]


@dataclass(frozen=True)
class Standing:
    """A `Standing` is one method's row in a ranking.

    Attributes:
        method: The name of its configurations, or one that says which priors the row is a mean over.
        configurations: The configurations that the row stands for.
        scores: Its mean score on each data set.
        over_prior: Its score minus that of the prior alone, on each data set. This is empty if it has no prior.
        mean_rank: Its mean rank over the data sets, or None if it lacks a score on any of them.
    """

    method: str
    configurations: Sequence[Configuration]
    scores: Scores
    over_prior: Scores
    mean_rank: float | None

    @property
    def overall(self) -> Estimate:
        """This is the mean score, with its interval over the data sets."""
        return estimate_mean(list(self.scores.values()))


@dataclass(frozen=True)
class Ranking:
    """A `Ranking` orders the methods under one prior. Methods that take no prior are in every ranking.

    Attributes:
        prior: The name of the prior, or `ALL_PRIORS` or `NO_PRIOR`.
        datasets: The names of the data sets that the ranking covers.
        standings: The methods, best first. Those without a rank come last.
        metric: The metric by which the methods are ranked.
    """

    prior: str
    datasets: Sequence[str]
    standings: Sequence[Standing]
    metric: str


def compute_rankings(configurations: Sequence[Configuration], metric: str = "f1") -> list[Ranking]:
    """Return a ranking for each prior that has at least two data sets and two methods.

    If several priors were run with the same methods, a ranking over all of them comes first. Each data set counts
    once, whatever its number of seeds and priors. Control methods and oracles are left out.
    """
    competitors = select_competitors(configurations, metric)
    prior_names = name_priors(competitors)
    by_prior = group_by(prior_names, lambda configuration: prior_names[configuration])
    priors_alone = group_by(
        (configuration for configuration in competitors if configuration.is_prior_alone),
        lambda configuration: configuration.data,
    )

    def shift(scores: Mapping[int, float], configuration: Configuration) -> Mapping[int, float]:
        amount = configuration.compute_seed_shift(metric)
        return {seed: score + amount for seed, score in scores.items()} if amount else scores

    def get_own_scores(configuration: Configuration) -> Mapping[int, float]:
        return shift(configuration.get_scores_by_seed(metric), configuration)

    def get_prior_scores(configuration: Configuration) -> Mapping[int, float]:
        scores = find_prior_scores(configuration, priors_alone.get(configuration.data, ()), metric)
        if configuration.dropped_after:
            own_seeds = configuration.get_scores_by_seed(metric)
            scores = {seed: score for seed, score in scores.items() if seed in own_seeds}
        return shift(scores, configuration)

    def average(groups: _Rows, get_scores: _GetScores) -> ScoreTable:
        return {name: _average_scores(members, get_scores) for name, members in groups.items()}

    method_names = name_methods(competitors)
    without_prior = group_into_rows([member for member in competitors if not member.has_prior], NO_PRIOR, method_names)
    data_only = average(without_prior, get_own_scores)
    rows = {prior: group_into_rows(group, prior, method_names) for prior, group in by_prior.items()}
    scores = {prior: average(rows[prior], get_own_scores) for prior in rows}
    prior_scores = {prior: average(rows[prior], get_prior_scores) for prior in rows}
    method_sets = {frozenset(method_names[configuration] for configuration in group) for group in by_prior.values()}
    if len(by_prior) > 1 and len(method_sets) == 1:
        pooled_rows = group_into_rows(list(prior_names), ALL_PRIORS, method_names)
        rows = {ALL_PRIORS: pooled_rows} | rows
        scores[ALL_PRIORS] = _pool_priors(pooled_rows, prior_names, get_own_scores)
        prior_scores[ALL_PRIORS] = _pool_priors(pooled_rows, prior_names, get_prior_scores)
    ranked = [
        _rank_methods(prior, scores[prior], prior_scores[prior], data_only, metric, rows[prior] | without_prior)
        for prior in rows
    ]
    if not ranked:
        ranked = [_rank_methods(NO_PRIOR, data_only, prior_scores={}, data_only={}, metric=metric, rows=without_prior)]
    return [ranking for ranking in ranked if len(ranking.datasets) > 1 and len(ranking.standings) > 1]


def group_into_rows(configurations: Sequence[Configuration], prior: str, method_names: _Names) -> _Rows:
    """Return the configurations of each method and its parameters, under the name of their row in a table.

    Args:
        configurations: The configurations that have one prior, or any prior under `ALL_PRIORS`.
        prior: The name of that prior. One such as a `folder` prior stands for several, over which a row is a mean.
        method_names: The result of `name_methods` for the whole sweep.
    """
    pooled = ALL_PRIORS if prior == ALL_PRIORS else f"the priors in '{prior}'"
    by_method = group_by(configurations, lambda configuration: method_names[configuration])
    return {name_group(members, f"{method}, mean over {pooled}"): members for method, members in by_method.items()}


def name_methods(configurations: Sequence[Configuration]) -> _Names:
    """Return a name for each configuration's method and parameters, which is the same under every prior.

    Readers see it only as the start of a pooled row's name, since it may be another configuration's whole name.
    """
    method_settings = [_get_method_settings(configuration) for configuration in configurations]
    return dict(zip(configurations, make_unique_names(method_settings), strict=True))


def _get_method_settings(configuration: Configuration) -> dict[str, Any]:
    settings = configuration.settings
    return {name: value for name, value in settings.items() if not is_about_data(name) and not is_about_prior(name)}


def name_priors(configurations: Sequence[Configuration]) -> _Names:
    """Return the name of the prior, for each configuration that has one."""
    with_prior = [configuration for configuration in configurations if configuration.has_prior]
    names = make_unique_names([_get_shared_prior_settings(configuration) for configuration in with_prior])
    return {
        configuration: name or configuration.settings.get("method.ask.expert", OWN_PRIOR)
        for configuration, name in zip(with_prior, names, strict=True)
    }


def _get_shared_prior_settings(configuration: Configuration) -> dict[str, Any]:
    settings = configuration.settings
    ignored = _PER_TABLE_SETTINGS if settings.get("prior.source") == "folder" else ()
    return {name: value for name, value in settings.items() if is_about_prior(name) and name not in ignored}


def select_competitors(configurations: Sequence[Configuration], metric: str) -> list[Configuration]:
    """Return the configurations that compete on the data sets where anything has a score."""
    configurations = drop_repeated_defaults(configurations)
    if metric not in CONTROL_SIGNS:
        configurations = _drop_controlled_copies(configurations)
    scored_data = {configuration.data for configuration in configurations if configuration.has_metric(metric)}
    return [
        configuration
        for configuration in configurations
        if configuration.role == COMPETITOR and configuration.data in scored_data
    ]


def _drop_controlled_copies(configurations: Sequence[Configuration]) -> Sequence[Configuration]:
    """Keep only the plain version of a table that was also run with control columns, so that it counts once.

    Nothing is dropped if that would leave fewer than two data sets to rank.
    """
    plain_tables = {
        _identify_table(configuration) for configuration in configurations if not _has_controls(configuration)
    }
    kept = [
        configuration
        for configuration in configurations
        if not _has_controls(configuration) or _identify_table(configuration) not in plain_tables
    ]
    return kept if len({configuration.data for configuration in kept}) > 1 else configurations


def _identify_table(configuration: Configuration) -> str:
    """Return a text that is equal for data sets that differ only in their control columns."""
    settings = configuration.settings
    names = sorted(name for name in settings if is_about_data(name) and not name.startswith(_CONTROLS_PREFIX))
    return repr([(name, settings[name]) for name in names])


def _has_controls(configuration: Configuration) -> bool:
    return any(name.startswith(_CONTROLS_PREFIX) for name in configuration.settings)


def _average_scores(configurations: Sequence[Configuration], get_scores: _GetScores) -> Scores:
    """Return a row's mean on each data set, over the seeds and then over its configurations there.

    It has no mean on a data set if any of its configurations there has no score.
    """
    means = {}
    for data, group in group_by_data(configurations).items():
        samples = [get_scores(configuration).values() for configuration in group]
        if all(samples):
            means[data] = fmean(map(fmean, samples))
    return means


def _pool_priors(rows: _Rows, prior_names: _Names, get_scores: _GetScores) -> ScoreTable:
    """Average each data set's scores over the priors that it has, for the rows with a score under all of those."""
    tables: dict[str, dict[str, Scores]] = defaultdict(dict)
    for name, members in rows.items():
        for prior, group in group_by(members, lambda configuration: prior_names[configuration]).items():
            tables[prior][name] = _average_scores(group, get_scores)
    datasets_by_prior = {prior: _list_datasets(table) for prior, table in tables.items()}
    pooled: dict[str, dict[str, float]] = defaultdict(dict)
    for data in dict.fromkeys(data for datasets in datasets_by_prior.values() for data in datasets):
        covering = [table for prior, table in tables.items() if data in datasets_by_prior[prior]]
        for name in rows:
            if all(data in table[name] for table in covering):
                pooled[name][data] = fmean(table[name][data] for table in covering)
    return dict(pooled)


def _list_datasets(table: ScoreTable) -> list[str]:
    return list(dict.fromkeys(data for scores in table.values() for data in scores))


def _rank_methods(
    prior: str,
    table: ScoreTable,
    prior_scores: ScoreTable,
    data_only: ScoreTable,
    metric: str,
    rows: _Rows,
) -> Ranking:
    """Rank the methods of `table`, together with those of `data_only`, on the data sets of `table`."""
    datasets = _list_datasets(table)
    entrants = {}
    for method, scores in {**table, **data_only}.items():
        entrants[method] = {data: scores[data] for data in datasets if data in scores}
    sign = get_metric_sign(metric)
    mean_ranks = _compute_mean_ranks(entrants, datasets, sign)
    standings = []
    for method, scores in entrants.items():
        if scores:
            members = [configuration for configuration in rows[method] if configuration.data in scores]
            over_prior = _subtract_scores(scores, prior_scores.get(method, {}))
            standings.append(Standing(method, members, scores, over_prior, mean_ranks.get(method)))
    standings.sort(key=lambda standing: (standing.mean_rank is None, -sign * standing.overall.mean))
    return Ranking(prior, datasets, standings, metric)


def _compute_mean_ranks(table: ScoreTable, datasets: Sequence[str], sign: int) -> dict[str, float]:
    """Return the mean rank of each method that has a score on every data set. The best rank is 1."""
    complete = [method for method, scores in table.items() if len(scores) == len(datasets)]
    if not complete or not datasets:
        return {}
    # Rows are methods, and columns are data sets.
    matrix = np.array([[table[method][data] for data in datasets] for method in complete])
    ranks = rankdata(-sign * matrix.round(RANKED_DECIMALS), axis=0)
    return dict(zip(complete, ranks.mean(axis=1).tolist(), strict=True))


def _subtract_scores(first: Scores, second: Scores) -> Scores:
    return {data: score - second[data] for data, score in first.items() if data in second}
