"""The methods ranked over all data sets."""

from collections.abc import Iterator, Sequence
from typing import Any

from dashboards.metric_names import metric_name
from dashboards.ranking import Ranking, Standing, rankings
from dashboards.report.blocks import Block, Fold, Strong, Table
from dashboards.report.sweep import Sweep, sign_of
from dashboards.report.wording import ABSENT, fields, interval
from dashboards.summary import Estimate, estimate

HEADER = ("method", "mean F1", "mean rank", "less its prior", "at worst", "data sets")
_MOST_RANKINGS, _MOST_METHODS, _MOST_ACROSS, _MOST_DATA = 12, 20, 7, 60


def overall(sweep: Sweep) -> Iterator[Block]:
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
