"""Methods by data sets, as the papers lay them out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from causal_tasks.records import PENDING
from dashboards.blocks import Block, Strong, Table, Text
from dashboards.report.wording import ABSENT, fields, interval
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.summary import asked_for
from dashboards.statistics.sweep_view import (
    COMPETITOR,
    CONTROL,
    ORACLE,
    Cell,
    Sweep,
    best,
    is_ranked_by,
    main_metric,
    sign_of,
)

_WITH_TRUTH, _WITHOUT = ("precision", "recall", "f1"), ("predicted_edges", "held_out_likelihood", "oct")
_DATA_ACROSS, _MOST_TABLES, _MOST_ROWS, _MOST_CAUSES = 3, 20, 120, 10
_SOURCES = {
    "simulated_expert": "a simulated expert, drawn from the truth",
    "bundled": "model-labelled, by a model that may have seen these graphs",
    "llm": "from an LLM",
    "recorded": "an LLM's recorded answers",
    "file": "from a file",
    "folder": "each table's own prior files, model-labelled prior and recorded LLM answers",
}


def scores(sweep: Sweep) -> Iterator[Block]:
    chunks = []
    for has_truth in (True, False):
        names = [name for name, cells in sweep.by_data.items() if _has_truth(sweep, cells) == has_truth]
        across = 2 if len(names) == _DATA_ACROSS + 1 else _DATA_ACROSS
        chunks += [(has_truth, names[at : at + across]) for at in range(0, len(names), across)]
    for number, (has_truth, names) in enumerate(chunks[:_MOST_TABLES], 1):
        columns = {name: sweep.by_data[name] for name in names}
        defined = [name for name in _WITHOUT if any(cell.of(name) for cells in columns.values() for cell in cells)]
        usual = _WITH_TRUTH if has_truth else defined or _WITHOUT[:1]
        ranked = main_metric([cell for cells in columns.values() for cell in cells])
        shown = (*usual, ranked) if ranked == sweep.metric and ranked not in usual else usual
        yield _table(f"scores-{number}", columns, shown)
        if asked := asked_for([cell for cells in columns.values() for cell in cells]):
            yield _table(f"metrics-{number}", columns, asked)
    if len(chunks) > _MOST_TABLES:
        yield Text("There are more data sets than are shown here. summary.csv has them all.")
    sources = {each["prior"]: each.get("prior.source") for each in (cell.configuration for cell in sweep.cells)}
    if told := [f"{prior} is {_SOURCES[source]}" for prior, source in sources.items() if prior and source in _SOURCES]:
        yield Text(f"Of the priors, {'; '.join(told)}.")


def failures(sweep: Sweep) -> Iterator[Block]:
    broken = [record for record in sweep.records if record.outcome.error]
    causes = Counter(
        (each.labels.method, each.outcome.status, each.outcome.error.splitlines()[0][:160]) for each in broken
    )
    if causes:
        rows = [[*cause, str(count)] for cause, count in causes.most_common(_MOST_CAUSES)]
        caption = (
            "The commonest causes. These trials are in no mean, which may flatter a method that fails on hard cases."
        )
        yield Table("failures", caption, ["method", "status", "cause", "trials"], {"": rows}, labels=3)


def summary_record(cell: Cell, metrics: Sequence[str] = (*_WITH_TRUTH, "shd", *_WITHOUT)) -> dict[str, Any]:
    metrics = [*metrics, cell.measure, *asked_for([cell])]
    counts = {status: cell.statuses[status] for status in ("ok", "failed", "timeout", "blocked", PENDING)}
    estimates = {column: value for name in metrics for column, value in fields(name, cell.of(name)).items()}
    role = {COMPETITOR: "method", CONTROL: "control", ORACLE: "oracle"}[cell.role]
    return {"data": cell.data, "name": cell.name, "role": role, **estimates, **counts, **cell.configuration}


def _has_truth(sweep: Sweep, cells: Sequence[Cell]) -> bool:
    return sweep.truth(cells[0].trials[0].key) is not None


def _table(name: str, columns: Mapping[str, Sequence[Cell]], metrics: Sequence[str]) -> Table:
    cells = [cell for found in columns.values() for cell in found]
    at, methods = {(cell.name, cell.data): cell for cell in cells}, {cell.name: cell.role for cell in cells}
    ranked = main_metric(cells)
    has_leader = ranked in metrics and is_ranked_by(cells, ranked)
    leaders = {data: best(found, ranked) if has_leader else None for data, found in columns.items()}
    caption = "Means over the seeds, ± their 95% t intervals. ok: the trials that succeeded, of those that have ended."
    if any(0 < len(cell.values(metric)) < cell.statuses["ok"] for cell in cells for metric in metrics):
        caption += " A count in brackets: only that many define the metric."
    caption += (
        f" Bold: the {'highest' if sign_of(ranked) > 0 else 'lowest'} {metric_name(ranked)} among the methods."
        if any(leaders.values())
        else ""
    )
    if len(methods) > _MOST_ROWS:
        means = {cell.name: cell.merit(ranked) for cell in sorted(cells, key=lambda cell: cell.merit(ranked))}
        kept = set(sorted(means, key=lambda method: (methods[method] == COMPETITOR, -means[method]))[:_MOST_ROWS])
        caption += f" Only the best {_MOST_ROWS} of {len(methods):,} settings are shown; summary.csv has them all."
        methods = {method: role for method, role in methods.items() if method in kept}
    parts: dict[str, list[list[str]]] = {role: [] for role in (COMPETITOR, CONTROL, ORACLE)}
    for method, role in methods.items():
        figures = (_figures(at.get((method, data)), metrics, ranked, leaders[data]) for data in columns)
        parts[role].append([method, *(figure for each in figures for figure in each)])
    header = ["method", *[*map(metric_name, metrics), "ok"] * len(columns)]
    groups = [("", 1), *((data, len(metrics) + 1) for data in columns)]
    records = [summary_record(cell, metrics) for cell in cells if cell.name in methods]
    return Table(name, caption, header, {role: rows for role, rows in parts.items() if rows}, 1, groups, records)


def _figures(cell: Cell | None, metrics: Sequence[str], ranked: str, leader: Cell | None) -> Iterator[str]:
    if cell is None:
        yield from [ABSENT] * (len(metrics) + 1)
        return
    statuses = cell.statuses
    for metric in metrics:
        found = cell.of(metric)
        text = interval(found, ".1f" if metric == "predicted_edges" else ".2f")
        text += f" ({found.count})" if found and found.count < statuses["ok"] else ""
        leads = (
            metric == ranked
            and leader
            and cell.role == COMPETITOR
            and cell.merit(metric) > leader.merit(metric) - 1e-12
        )
        yield Strong(text) if leads else text
    yield f"{statuses['ok']}/{statuses.total() - statuses[PENDING]}"
