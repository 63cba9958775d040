"""This module puts a sweep's configurations in the order in which MLflow lists them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from causal_tasks.records import PENDING
from dashboards.mlflow.names import ConfigurationName
from dashboards.statistics.summary import Summary
from dashboards.statistics.sweep_view import Configuration, group_by, link_survivors

# A data set's configurations are ranked by the first of these metrics that any of them has.
_HEADLINE_METRICS = ("f1", "control_f1", "held_out_likelihood", "log_likelihood", "predicted_edges")
# These metrics mean the same on every data set. The others can be compared only on one.
COMPARABLE_METRICS = ("f1", "control_f1")
# As in the report, scores on these two kinds of data are never averaged together.
DATA_KINDS = ("simulated", "real")


@dataclass(frozen=True)
class Standing:
    """A `Standing` is a configuration's row in the ranking.

    Attributes:
        summary: The configuration's trials.
        name: Its name.
        metric: The metric by which the configurations on its data set are ranked.
        position: Its index among the configurations of the spec.
        place: Its row, counted from 1, if no single metric gives the order. MLflow can sort by only one column.
        objective: The objective of the search, if the sweep is its final test.
    """

    summary: Summary
    name: ConfigurationName
    metric: str
    position: int
    place: int | None = None
    objective: str = ""

    @property
    def has_started(self) -> bool:
        """This is true if any of the trials has ended."""
        return any(trial.outcome.status != PENDING for trial in self.summary.trials)

    @property
    def has_failures(self) -> bool:
        """This is true if any of the trials has ended without a result."""
        return any(trial.outcome.status not in ("ok", PENDING) for trial in self.summary.trials)

    @property
    def data_kind(self) -> str:
        """This is one of `DATA_KINDS`."""
        return "simulated" if "simulate.rows" in self.summary.trials[0].labels.parameters else "real"

    def find_extreme_keys(self) -> list[str]:
        """Return the keys of the best and the worst of the trials that have ended."""
        ended = [trial for trial in self.summary.trials if trial.outcome.status != PENDING]
        ended.sort(key=lambda trial: trial.outcome.metrics.get(self.metric, -math.inf))
        return list(dict.fromkeys(trial.key for trial in ended[-1:] + ended[:1]))


def rank_configurations(
    summaries: Sequence[Summary], names: Mapping[str, ConfigurationName], objective: str = ""
) -> list[Standing]:
    """Return the standing of each configuration, with the best first.

    Those with a true graph come first. Those that are ranked by a likelihood follow, one data set after another.

    Args:
        summaries: The configurations.
        names: Their names, by their keys.
        objective: The metric to rank by before all others, if the sweep is the final test of a search for it.
    """
    metrics = _list_metrics(objective)
    leading_metric = _choose_metric(summaries, metrics) or metrics[0]
    positions = {summary.key: position for position, summary in enumerate(summaries)}
    standings = []
    for group in group_by(summaries, lambda summary: _identify_group(summary, names)).values():
        metric = _choose_metric(group, metrics) or leading_metric
        standings += [Standing(each, names[each.key], metric, positions[each.key], None, objective) for each in group]
    configurations = _link_configurations(summaries, names)
    standings.sort(key=lambda standing: _get_sort_key(standing, configurations[standing.position]))
    is_one_scale = len({(standing.metric, _get_scope(standing)) for standing in standings}) <= 1
    if is_one_scale and not any(summary.dropped_after for summary in summaries):
        return standings
    return [replace(standing, place=place) for place, standing in enumerate(standings, start=1)]


def list_headline_metrics(standings: Sequence[Standing]) -> list[str]:
    """Return the metrics by which a sweep's configurations are ranked, with the leading one first."""
    used = {standing.metric for standing in standings}
    objective = standings[0].objective if standings else ""
    return [metric for metric in _list_metrics(objective) if metric in used]


def _list_metrics(objective: str) -> list[str]:
    """Return the metrics that can rank configurations, in the order in which they are preferred."""
    return list(dict.fromkeys(filter(None, (objective, *_HEADLINE_METRICS))))


def _identify_group(summary: Summary, names: Mapping[str, ConfigurationName]) -> tuple[str, bool, bool]:
    trial = summary.trials[0]
    return names[summary.key].data, trial.is_fit, trial.is_memorisation


def _choose_metric(summaries: Sequence[Summary], metrics: Sequence[str]) -> str | None:
    return next((metric for metric in metrics if any(each.has_metric(metric) for each in summaries)), None)


def _link_configurations(summaries: Sequence[Summary], names: Mapping[str, ConfigurationName]) -> list[Configuration]:
    """Return the configurations as a report has them, so that both rank alike those that a race dropped."""
    return link_survivors(
        [Configuration(each.key, each.trials, names[each.key].data, names[each.key].method) for each in summaries]
    )


def _get_sort_key(standing: Standing, configuration: Configuration) -> tuple[bool, int, str, float]:
    score = configuration.compute_signed_mean(standing.metric)
    return score == -math.inf, _list_metrics(standing.objective).index(standing.metric), _get_scope(standing), -score


def _get_scope(standing: Standing) -> str:
    """Return the data set on which a configuration's score can be compared with others, or "" for all of them."""
    return "" if standing.metric in COMPARABLE_METRICS else standing.name.data
