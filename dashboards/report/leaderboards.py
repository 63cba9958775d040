"""This module finds which method leads on each kind of data, and by how much."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dashboards.report.wording import keep_first
from dashboards.statistics.comparators import compare_configurations
from dashboards.statistics.differences import Difference, apply_holm_correction, compute_paired_difference
from dashboards.statistics.ranking import NO_PRIOR, Ranking, compute_rankings
from dashboards.statistics.summary import Estimate, estimate_mean
from dashboards.statistics.sweep_view import (
    Configuration,
    Sweep,
    choose_main_metric,
    group_by,
    is_ranked_by,
    list_names,
    sort_competitors,
)
from dashboards.statistics.tuning.final_test import drop_repeated_defaults

_MAX_LEADERBOARDS = 3


class Leaderboard(NamedTuple):
    """A `Leaderboard` orders the methods that ran on the same real, or the same simulated, data sets.

    Attributes:
        kind: "real" or "simulated".
        datasets: The names of the data sets.
        priors: The names of the priors that the methods were given. `ALL_PRIORS` stands for a mean over priors.
        metric: The metric by which the methods are ordered.
        scores: Each method's mean score by its name, best first.
        lead: The best method's score minus the runner-up's, if there is a runner-up to compare it with.
        leaders: The configurations of the best method.
        unranked: The names of the methods that are left out, because they lack a score on some data set.
        dropped: The names of the methods that a race dropped, if there is one data set. Their scores are shifted as
            for ranking.
    """

    kind: str
    datasets: Sequence[str]
    priors: Sequence[str]
    metric: str
    scores: dict[str, Estimate]
    lead: Difference | None
    leaders: Sequence[Configuration]
    unranked: Sequence[str] = ()
    dropped: Sequence[str] = ()

    @property
    def sampling_unit(self) -> str:
        """This names what the intervals are over: the data sets, or the seeds if there is only one data set."""
        return "seeds" if len(self.datasets) == 1 else "data sets"


def build_leaderboards(sweep: Sweep) -> list[Leaderboard]:
    """Return a leaderboard for the simulated data and one for the real data, which are never pooled.

    Data sets that are scored by different metrics get separate leaderboards. Those with the report's own metric come
    first.
    """
    metrics = {data: choose_main_metric(configurations) for data, configurations in sweep.by_data.items()}

    def get_group(configuration: Configuration) -> tuple[bool, bool, str]:
        metric = metrics[configuration.data]
        return metric != sweep.metric, configuration.is_real, metric

    competitors = drop_repeated_defaults(sweep.competitors)
    leaderboards = []
    for (_, is_real, metric), configurations in sorted(group_by(competitors, get_group).items()):
        if not is_ranked_by(configurations, metric):
            continue
        if leaderboard := _build_leaderboard(configurations, metric, kind="real" if is_real else "simulated"):
            leaderboards.append(leaderboard)
    return keep_first(leaderboards, _MAX_LEADERBOARDS)


def _build_leaderboard(configurations: Sequence[Configuration], metric: str, kind: str) -> Leaderboard | None:
    scored = sort_competitors(configurations, metric)
    if not scored:
        return None
    if len({configuration.data for configuration in scored}) == 1:
        return _build_for_one_dataset(scored, metric, kind)
    ranked = compute_rankings(configurations, metric)
    if ranked and any(standing.mean_rank is not None for standing in ranked[0].standings):
        return _build_from_ranking(ranked[0], kind)
    if len(list_names(scored)) == 1:
        return _build_for_one_method(scored, metric, kind)
    return None


def _build_for_one_dataset(scored: Sequence[Configuration], metric: str, kind: str) -> Leaderboard:
    scores = {}
    for configuration in scored:
        score = estimate_mean(configuration.values(metric))
        scores[configuration.name] = replace(score, mean=score.mean + configuration.compute_seed_shift(metric))
    dropped = [configuration.name for configuration in scored if configuration.dropped_after]
    lead = None
    if len(scored) > 1:
        lead = _correct_lead(compare_configurations(scored[0], scored[1], metric), len(scores))
    return Leaderboard(kind, [scored[0].data], _list_priors(scored), metric, scores, lead, scored[:1], dropped=dropped)


def _build_from_ranking(ranking: Ranking, kind: str) -> Leaderboard:
    """Return the leaderboard of the methods that have a score on all the ranking's data sets."""
    standings = [standing for standing in ranking.standings if standing.mean_rank is not None]
    scores = {standing.method: standing.overall for standing in standings}
    lead = None
    if len(standings) > 1:
        best = dict(enumerate(standings[0].scores[data] for data in ranking.datasets))
        runner_up = dict(enumerate(standings[1].scores[data] for data in ranking.datasets))
        lead = _correct_lead(compute_paired_difference(best, runner_up), len(scores))
    priors = [] if ranking.prior == NO_PRIOR else [ranking.prior]
    leaders = standings[0].configurations
    unranked = [standing.method for standing in ranking.standings if standing.mean_rank is None]
    return Leaderboard(kind, ranking.datasets, priors, ranking.metric, scores, lead, leaders, unranked)


def _build_for_one_method(scored: Sequence[Configuration], metric: str, kind: str) -> Leaderboard:
    datasets = [configuration.data for configuration in scored]
    scores = {scored[0].name: estimate_mean([configuration.compute_mean(metric) for configuration in scored])}
    return Leaderboard(kind, datasets, _list_priors(scored), metric, scores, lead=None, leaders=scored)


def _list_priors(configurations: Sequence[Configuration]) -> list[str]:
    return sorted({configuration.labels.prior for configuration in configurations} - {""})


def _correct_lead(lead: Difference | None, method_count: int) -> Difference | None:
    """Correct the lead's p-value for all pairs of methods, since the leader was picked on these same data."""
    return apply_holm_correction([lead], family_size=math.comb(method_count, 2))[0]
