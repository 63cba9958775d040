"""This section ranks the methods over all data sets, by the report's metric and by the tables' control columns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from causal_tasks.evaluation.controls.metric_names import CONTROL_F1, CONTROL_SIGNS
from dashboards.blocks import Block, Fold, Strong, Table
from dashboards.report.wording import (
    ABSENT,
    CUT_INTERVALS,
    build_csv_fields,
    describe_prior,
    format_estimate,
    format_gap,
    format_number,
    keep_first,
)
from dashboards.statistics.differences import estimate_difference
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.ranking import Ranking, Standing, compute_rankings
from dashboards.statistics.summary import ROUNDING_ERROR, Estimate
from dashboards.statistics.sweep_view import Configuration, Sweep, get_metric_sign

RANKING_HEADER = ("method", "mean F1", "mean rank", "minus prior", "at worst", "data sets")
CONTROLS_HEADER = ("method", *map(format_metric_name, CONTROL_SIGNS), "mean rank", "data sets")
_MAX_RANKINGS = 12
_MAX_METHOD_ROWS = 20
_MAX_DATASET_ROWS = 60
_SEE_CSV = " The CSV file also has the results that are not shown."


class _ControlStanding(NamedTuple):
    """A `_ControlStanding` is a method's place in a ranking by control F1, with its mean of each control metric."""

    ranking: Ranking
    standing: Standing
    means: Mapping[str, Estimate]


def report_rankings(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of the methods' ranking under each prior, and tables of their scores on each data set."""
    all_rankings = compute_rankings(sweep.configurations, sweep.metric)
    if not all_rankings:
        return
    shown = keep_first(all_rankings, _MAX_RANKINGS)
    metric = format_metric_name(sweep.metric)
    caption = (
        f"The methods are ranked under each prior, best first. Each data set counts once, with its mean {metric} over "
        "its seeds, and over its priors if it has several. Intervals are 95% t intervals over the data sets. The "
        f"column 'minus prior' is the method's {metric} minus that of the prior alone, and 'at worst' is that "
        "difference on the least favourable data set. A method that lacks a score on some data set has no rank. "
        f"{CUT_INTERVALS}"
    )
    parts = {}
    for ranking in shown:
        rows = [format_ranking_row(standing, ranking) for standing in keep_first(ranking.standings, _MAX_METHOD_ROWS)]
        parts[f"With {_describe_priors(ranking)}"] = rows
    records = [_build_ranking_record(ranking, standing) for ranking in all_rankings for standing in ranking.standings]
    if sum(map(len, parts.values())) < len(records):
        caption += _SEE_CSV
    header = [title.replace("F1", metric) for title in RANKING_HEADER]
    yield Table("ranking", caption, header, parts, records=records)
    tables = [_build_dataset_table(ranking, f"ranking-{number}") for number, ranking in enumerate(shown, start=1)]
    yield Fold(f"Mean {metric} on each data set", tables)


def report_control_rankings(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of the methods' ranking on the control columns that were added to real tables."""
    by_prior = _rank_on_controls(sweep.configurations)
    if not by_prior:
        return
    records = []
    for entries in by_prior.values():
        for entry in entries:
            means = {metric: average.mean for metric, average in entry.means.items()}
            records.append(_build_standing_fields(entry.ranking, entry.standing) | means)
    parts = {}
    for entries in keep_first(by_prior.values(), _MAX_RANKINGS):
        title = f"With {_describe_priors(entries[0].ranking)}"
        parts[title] = list(map(_format_control_row, keep_first(entries, _MAX_METHOD_ROWS)))
    caption = (
        "The methods are ranked by control F1, best first, on columns that were added to the tables and whose true "
        "edges are known exactly. A decoy is a shuffled column with an edge that the prior states, so it is better to "
        "keep fewer. A planted effect is real, but missing from the prior. Control F1 counts every other edge at an "
        "added column as false. A method without a prior was never told of the decoys. Intervals are 95% t intervals "
        "over the data sets."
    )
    if sum(map(len, parts.values())) < len(records):
        caption += _SEE_CSV
    yield Table("controls", caption, CONTROLS_HEADER, parts, records=records)


def format_ranking_row(standing: Standing, ranking: Ranking) -> list[str]:
    """Return a method's row under `RANKING_HEADER`."""
    gains = list(standing.over_prior.values())
    # The gains are all zero for the prior alone, and are then not shown.
    if any(gains):
        mean_gain = format_gap(estimate_difference(gains), ranking.metric, "data set")
        worst_gain = format_number(_find_worst_gain(gains, ranking.metric), "+.2f")
    else:
        mean_gain = ABSENT
        worst_gain = ABSENT
    return [
        standing.method,
        format_estimate(standing.overall, ranking.metric, ".3f"),
        format_number(standing.mean_rank, ".1f"),
        mean_gain,
        worst_gain,
        _format_coverage(standing, ranking),
    ]


def list_control_rows(configurations: Sequence[Configuration]) -> dict[str, list[list[str]]]:
    """Return, for each prior, the methods' rows under `CONTROLS_HEADER`, best first."""
    by_prior = _rank_on_controls(configurations)
    return {prior: list(map(_format_control_row, entries)) for prior, entries in by_prior.items()}


def _rank_on_controls(configurations: Sequence[Configuration]) -> dict[str, list[_ControlStanding]]:
    """Return, for each prior, the methods in order of their control F1."""
    rankings_by_metric = {metric: compute_rankings(configurations, metric) for metric in CONTROL_SIGNS}
    means: dict[tuple[str, str], dict[str, Estimate]] = defaultdict(dict)
    for metric in CONTROL_SIGNS:
        for ranking in rankings_by_metric[metric]:
            for standing in ranking.standings:
                means[ranking.prior, standing.method][metric] = standing.overall
    by_prior = {}
    for ranking in rankings_by_metric[CONTROL_F1]:
        by_prior[ranking.prior] = [
            _ControlStanding(ranking, standing, means[ranking.prior, standing.method]) for standing in ranking.standings
        ]
    return by_prior


def _format_control_row(entry: _ControlStanding) -> list[str]:
    return [
        entry.standing.method,
        *(format_estimate(entry.means.get(metric), metric) for metric in CONTROL_SIGNS),
        format_number(entry.standing.mean_rank, ".1f"),
        _format_coverage(entry.standing, entry.ranking),
    ]


def _describe_priors(ranking: Ranking) -> str:
    """Return a phrase for a ranking's prior, which does not claim it for the rows that ran without one."""
    has_prior = {standing.configurations[0].has_prior for standing in ranking.standings}
    phrase = describe_prior(ranking.prior)
    return f"{phrase}, or with none" if len(has_prior) > 1 else phrase


def _format_coverage(standing: Standing, ranking: Ranking) -> str:
    return f"{len(standing.scores)}/{len(ranking.datasets)}"


def _find_worst_gain(gains: Sequence[float], metric: str) -> float:
    return min(gains) if get_metric_sign(metric) > 0 else max(gains)


def _build_standing_fields(ranking: Ranking, standing: Standing) -> dict[str, Any]:
    return {
        "prior": ranking.prior,
        "method": standing.method,
        "data_sets": len(standing.scores),
        "mean_rank": standing.mean_rank,
    }


def _build_ranking_record(ranking: Ranking, standing: Standing) -> dict[str, Any]:
    record = _build_standing_fields(ranking, standing)
    record |= build_csv_fields(ranking.metric, standing.overall, ranking.metric)
    if gains := list(standing.over_prior.values()):
        record |= build_csv_fields("over_prior", estimate_difference(gains), ranking.metric)
        record["least_over_prior"] = _find_worst_gain(gains, ranking.metric)
    # These estimates are over data sets, so they have no counts of trials. A ranking tests nothing.
    return {name: value for name, value in record.items() if not name.endswith(("_trials", "_p"))}


def _build_dataset_table(ranking: Ranking, name: str) -> Table:
    """Return a table with a row for each data set and a column for each method of the ranking."""
    standings = keep_first(ranking.standings, _MAX_METHOD_ROWS)
    sign = get_metric_sign(ranking.metric)
    rows = []
    for data in keep_first(ranking.datasets, _MAX_DATASET_ROWS):
        rows.append([data, *_format_scores([standing.scores.get(data) for standing in standings], sign)])
    records = [
        {"data": data, "method": standing.method, ranking.metric: score}
        for standing in ranking.standings
        for data, score in standing.scores.items()
    ]
    caption = (
        f"The table gives each method's mean {format_metric_name(ranking.metric)} with "
        f"{_describe_priors(ranking)}. The best in each row is in bold."
    )
    if len(standings) < len(ranking.standings) or len(rows) < len(ranking.datasets):
        caption += _SEE_CSV
    header = ["data set", *(standing.method for standing in standings)]
    return Table(name, caption, header, {"": rows}, records=records)


def _format_scores(scores: Sequence[float | None], sign: int) -> Iterator[str]:
    """Yield each score as text, with the best in bold. `sign` is 1 if higher scores are better, else -1."""
    best = max((sign * score for score in scores if score is not None), default=0)
    for score in scores:
        if score is None:
            yield ABSENT
        elif sign * score > best - ROUNDING_ERROR:
            yield Strong(format_number(score))
        else:
            yield format_number(score)
