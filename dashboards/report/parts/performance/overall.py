"""The methods ranked over all data sets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from causal_tasks.evaluation.controls.metric_names import CONTROL_F1, CONTROL_SIGNS
from dashboards.blocks import Block, Fold, Strong, Table
from dashboards.report.wording import ABSENT, fields, interval
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.ranking import Ranking, Standing, rankings
from dashboards.statistics.summary import Estimate, estimate
from dashboards.statistics.sweep_view import Cell, Sweep, sign_of

HEADER = ("method", "mean F1", "mean rank", "less its prior", "at worst", "data sets")
CONTROLS_HEADER = ("method", *map(metric_name, CONTROL_SIGNS), "mean rank", "data sets")
_MOST_RANKINGS, _MOST_METHODS, _MOST_ACROSS, _MOST_DATA = 12, 20, 7, 60


def overall(sweep: Sweep) -> Iterator[Block]:
    """Rank the methods by the report's metric, and then by the tables' control columns."""
    yield from _rank_by_metric(sweep)
    yield from _rank_by_controls(sweep)


def list_control_rows(cells: Sequence[Cell]) -> dict[str, list[list[str]]]:
    """Return, for each prior, the methods' cells under `CONTROLS_HEADER`, best first."""
    return {
        ranking.prior: [_format_control_row(ranking, standing, estimates) for standing, estimates in standings]
        for ranking, standings in _rank_on_controls(cells)
    }


def _rank_on_controls(cells: Sequence[Cell]) -> Iterator[tuple[Ranking, list[tuple[Standing, dict[str, Estimate]]]]]:
    """Yield each ranking, with every method's means of the control metrics that are defined."""
    by_metric = {metric: rankings(cells, metric) for metric in CONTROL_SIGNS}
    means: dict[tuple[str, str], dict[str, Estimate]] = defaultdict(dict)
    for metric, found in by_metric.items():
        for ranking in found:
            for standing in ranking.standings:
                means[ranking.prior, standing.method][metric] = standing.overall
    for ranking in by_metric[CONTROL_F1]:
        yield ranking, [(standing, means[ranking.prior, standing.method]) for standing in ranking.standings]


def _format_control_row(ranking: Ranking, standing: Standing, estimates: Mapping[str, Estimate]) -> list[str]:
    return [
        standing.method,
        *(interval(estimates.get(metric), ".2f") for metric in CONTROL_SIGNS),
        ABSENT if standing.mean_rank is None else f"{standing.mean_rank:.1f}",
        f"{len(standing.scores)}/{len(ranking.data)}",
    ]


def _rank_by_controls(sweep: Sweep) -> Iterator[Block]:
    if not (rows := list_control_rows(sweep.cells)):
        return
    records: list[dict[str, Any]] = []
    for ranking, standings in _rank_on_controls(sweep.cells):
        for standing, estimates in standings:
            names = {"prior": ranking.prior, "method": standing.method, "data_sets": len(standing.scores)}
            means = {metric: found.mean for metric, found in estimates.items()}
            records.append(names | {"mean_rank": standing.mean_rank} | means)
    caption = (
        "On the added columns, whose truth is exact, best first by control F1. A decoy is a shuffled column with an "
        "edge that the prior states, so fewer kept is better. A planted effect is real and missing from the prior. "
        "Control F1 counts every other edge at an added column as false. A method without a prior was never told of "
        "the decoys. Intervals are 95% t intervals over the data sets."
    )
    parts = {prior: found[:_MOST_METHODS] for prior, found in list(rows.items())[:_MOST_RANKINGS]}
    if parts != rows:
        caption += " The CSV file has the rows that are not shown."
    yield Table("controls", caption, CONTROLS_HEADER, parts, 1, (), records)


def _rank_by_metric(sweep: Sweep) -> Iterator[Block]:
    if not (every := rankings(sweep.cells, sweep.metric)):
        return
    shown = every[:_MOST_RANKINGS]
    name = metric_name(sweep.metric)
    caption = (
        f"Under each prior, best first. A data set counts once: its {name} is the mean over its seeds, and over its "
        "priors where it has several. Intervals are 95% t intervals over the data sets, and 'at worst' is the data set "
        "where a method does worst beside its prior. A method that lacks a score on some data set has no rank."
    )
    if len(every) > len(shown) or any(len(each.standings) > _MOST_METHODS for each in shown):
        caption += " The CSV file has the rows that are not shown."
    parts = {each.prior: [ranking_row(one, each) for one in each.standings[:_MOST_METHODS]] for each in shown}
    records = [_record(each, standing) for each in every for standing in each.standings]
    yield Table("ranking", caption, [each.replace("F1", name) for each in HEADER], parts, 1, (), records)
    yield Fold(f"{name} on each data set", [_by_data(each, number) for number, each in enumerate(shown, 1)])


def ranking_row(standing: Standing, ranking: Ranking) -> list[str]:
    """The cells under `HEADER`."""
    gaps = list(standing.over_prior.values()) if any(standing.over_prior.values()) else []
    return [
        standing.method,
        interval(standing.overall, ".3f"),
        ABSENT if standing.mean_rank is None else f"{standing.mean_rank:.1f}",
        interval(estimate(gaps) if gaps else None, "+.3f"),
        interval(Estimate(_worst(gaps, ranking), 1, None) if gaps else None, "+.2f"),
        f"{len(standing.scores)}/{len(ranking.data)}",
    ]


def _worst(gaps: Sequence[float], ranking: Ranking) -> float:
    return min(gaps) if sign_of(ranking.metric) > 0 else max(gaps)


def _record(ranking: Ranking, standing: Standing) -> dict[str, Any]:
    gaps = list(standing.over_prior.values())
    figures = fields(ranking.metric, standing.overall) | fields("over_prior", estimate(gaps) if gaps else None)
    figures = {name: value for name, value in figures.items() if not name.endswith("_trials")}
    worst = {"least_over_prior": _worst(gaps, ranking)} if gaps else {}
    names = {"prior": ranking.prior, "method": standing.method, "data_sets": len(standing.scores)}
    return names | {"mean_rank": standing.mean_rank} | figures | worst


def _by_data(ranking: Ranking, number: int) -> Table:
    shown = ranking.standings[:_MOST_ACROSS]
    rows = [[data, *_figures(shown, data, sign_of(ranking.metric))] for data in ranking.data[:_MOST_DATA]]
    records = [
        {"data": data, "method": each.method, ranking.metric: score}
        for each in ranking.standings
        for data, score in each.scores.items()
    ]
    caption = f"Mean {metric_name(ranking.metric)} under {ranking.prior}. Bold: the best in the row."
    if len(shown) < len(ranking.standings) or len(rows) < len(ranking.data):
        caption += " The CSV file has the rest."
    return Table(f"ranking-{number}", caption, ["data", *(each.method for each in shown)], {"": rows}, 1, (), records)


def _figures(standings: Sequence[Standing], data: str, sign: int) -> Iterator[str]:
    scores = [each.scores.get(data) for each in standings]
    leading = max((sign * each for each in scores if each is not None), default=0)
    for each in scores:
        yield ABSENT if each is None else Strong(f"{each:.2f}") if sign * each > leading - 1e-12 else f"{each:.2f}"
