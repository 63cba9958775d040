"""Paired comparisons of the report's measure."""

import math
from collections import Counter
from collections.abc import Iterator

from dashboards.blocks import Block, Fold, Strong, Table, Text
from dashboards.report.wording import ABSENT, difference_cells, fields, listed
from dashboards.statistics.comparators import data_only, difference, over_prior
from dashboards.statistics.differences import Difference, holm
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.sweep_view import COMPETITOR, Cell, Sweep, best, sign_of

_YES, _UNTESTED = "beats both", "no test"
_MOST_ROWS = 300
_METHOD = (
    "Differences in {} are paired by seed, ± their own 95% intervals; n counts the seeds where both succeeded. "
    "p is from a paired t test, or a sign test where all differences are equal, after Holm's correction"
)


def hybrids(sweep: Sweep) -> Iterator[Block]:
    cases = [(cell, data_only(cell, rivals)) for rivals, cell in _hybrids(sweep)]
    if not cases:
        return
    gaps = [
        gap for cell, rival in cases for gap in (over_prior(sweep, cell), difference(cell, rival) if rival else None)
    ]
    sign, method = sign_of(sweep.metric), _METHOD.format(metric_name(sweep.metric))
    adjusted, parts, records, verdicts = holm(gaps), dict[str, list[list[str]]](), [], Counter[str]()
    for (cell, rival), over_own, over_data in zip(cases, adjusted[::2], adjusted[1::2], strict=True):
        verdicts[verdict := _verdict(over_own, over_data, sign)] += 1
        names = {"data": cell.data, "hybrid": cell.name, "data_only": rival.name if rival else "", "verdict": verdict}
        records.append(names | fields("over_prior", over_own) | fields("over_data_only", over_data))
        if len(records) <= _MOST_ROWS:
            words = [cell.name, Strong(verdict) if verdict == _YES else verdict, rival.name if rival else ABSENT]
            parts.setdefault(cell.data, []).append([*words, *difference_cells(over_data), *difference_cells(over_own)])
    worse = sum(count for verdict, count in verdicts.items() if verdict.startswith("worse"))
    leads = [gap is not None and gap.p is not None and sign * gap.mean > 0 for gap in gaps]
    ahead = sum(map(all, zip(leads[::2], leads[1::2], strict=True)))
    if tested := len(cases) - verdicts[_UNTESTED]:
        yield Text(
            f"A hybrid beats both its prior and its own method without the prior in {verdicts[_YES]} of {tested} "
            f"cases, and is worse than one of them in {worse}. Its mean is better than both in {ahead}. Small gains "
            "need more seeds."
        )
    if lacking := {cell.baseline for cell, rival in cases if not rival}:
        yield Text(
            f"The sweep does not run {listed(sorted(lacking))} without a prior at the same test, so what the "
            "prior adds there is unknown. Add an entry without `prior`.",
            is_warning=True,
        )
    if not all(gaps[::2]):
        yield Text(f"Run `prior_only` with each prior, to have its own {metric_name(sweep.metric)}.", is_warning=True)
    if verdicts[_UNTESTED]:
        yield Text(
            f"{verdicts[_UNTESTED]} of {len(cases)} cases have no test. One needs both comparisons, and two seeds or "
            "more that matter: on a real table, a deterministic method runs only once."
        )
    caption = (
        f"{method} over the whole table. The data-only method is the hybrid's own without a prior, at the same test "
        "and the nearest settings; for cma that is calibrated, which checks its tables."
    )
    caption += f" The CSV file has all {len(records):,} rows." if len(records) > _MOST_ROWS else ""
    header = ["hybrid", "verdict", "data-only method", *["difference", "n", "p"] * 2]
    groups = [("", 3), ("less the data-only method", 3), ("less its prior", 3)]
    yield Table("hybrids", caption, header, parts, 3, groups, records)


def against_the_best(sweep: Sweep) -> Iterator[Block]:
    parts, records, metric = dict[str, list[list[str]]](), [], sweep.metric
    for data, cells in sweep.by_data.items():
        if (leader := best(cells, metric)) is None:
            continue
        others = [cell for cell in cells if cell.role == COMPETITOR and cell is not leader and cell.of(metric)]
        others.sort(key=lambda cell: -cell.merit(metric))
        gaps = holm([difference(cell, leader) for cell in others], family=math.comb(len(others) + 1, 2))
        for cell, gap in zip(others, gaps, strict=True) if any(gap and gap.p is not None for gap in gaps) else ():
            records.append({"data": data, "method": cell.name, "best": leader.name} | fields("difference", gap))
            verdict = "worse" if gap and gap.sign else _UNTESTED if not gap or gap.p is None else "not told apart"
            if len(records) <= _MOST_ROWS:
                parts.setdefault(f"{data}: less {leader.name}", []).append([cell.name, verdict, *difference_cells(gap)])
    if parts:
        caption = _METHOD.format(metric_name(metric))
        caption += " for all pairs of methods on that data set, since the best was picked on these same seeds."
        caption += f" The CSV file has all {len(records):,} rows." if len(records) > _MOST_ROWS else ""
        table = Table("against-the-best", caption, ["method", "verdict", "difference", "n", "p"], parts, 2, (), records)
        yield Fold("Each method against the best on its data", [table])


def _hybrids(sweep: Sweep) -> Iterator[tuple[list[Cell], Cell]]:
    for cells in sweep.by_data.values():
        scored = [cell for cell in cells if cell.role == COMPETITOR and cell.of(sweep.metric)]
        rivals = sorted((cell for cell in scored if not cell.has_prior), key=lambda cell: -cell.merit(sweep.metric))
        yield from ((rivals, cell) for cell in scored if cell.is_hybrid)


def _verdict(over_own: Difference | None, over_data: Difference | None, sign: int) -> str:
    if not over_own or not over_data or over_own.p is None or over_data.p is None:
        return _UNTESTED
    signs = {"its prior": sign * over_own.sign, "data-only": sign * over_data.sign}
    if lost := [name for name, each in signs.items() if each < 0]:
        return f"worse than {'both' if len(lost) > 1 else lost[0]}"
    won = [name for name, each in signs.items() if each > 0]
    return _YES if len(won) > 1 else f"beats {won[0]}, not both" if won else "no gain shown"
