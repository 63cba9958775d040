"""F1 against the prior's quality, against time, and against what the LLM cost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes

from dashboards.blocks import Block, Figure
from dashboards.plots.figures import MAX_PANELS, MAX_SERIES, Plot, draw_estimates, format_file_name, set_log_axis
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.summary import short_name, telling_columns
from dashboards.statistics.sweep_view import COMPETITOR, Cell, Sweep, best, grouped

_GREY = "#777777"
# An amount, and whether it is too low because others did part of the work.
Cost = tuple[float, bool]


def trade_offs(sweep: Sweep) -> Iterator[Block]:
    scored = grouped(
        (cell for cell in sweep.cells if cell.role == COMPETITOR and cell.of(sweep.metric)), lambda cell: cell.data
    )
    scored = dict(list(scored.items())[:MAX_PANELS])
    measure = metric_name(sweep.metric)
    yield from _prior_quality(scored) if sweep.metric == "f1" else ()
    if any(len(cells) > 1 for cells in scored.values()):
        caption = (
            f"{measure} against the time of a trial, among those that no shared work had helped. "
            "Where all were helped the marker is hollow, and the method alone would take longer."
        )
        yield from _against(sweep, scored, _seconds, "seconds", "time", caption)
    is_priced = all(cell.of("llm_usd") for cell in sweep.cells if cell.of("llm_calls"))
    caption = (
        f"{measure} against the cost of the LLM's replies that one trial rests on. "
        "Seeds that share a prior pay for it once."
    )
    cost = _mean_of("llm_usd") if is_priced else _mean_of("llm_prompt_tokens", "llm_completion_tokens")
    yield from _against(sweep, scored, cost, "US dollars" if is_priced else "tokens", "llm-cost", caption)


def _seconds(cell: Cell) -> Cost:
    metrics = (trial.outcome.metrics for trial in cell.trials)
    own = [each["seconds"] for each in metrics if "seconds" in each and not each.get("shared_work")]
    return (fmean(own), False) if own else (cell.mean("seconds"), True)


def _mean_of(*metrics: str) -> Callable[[Cell], Cost]:
    return lambda cell: (sum(map(cell.mean, metrics)), False)


def _against(
    sweep: Sweep,
    scored: Mapping[str, Sequence[Cell]],
    cost_of: Callable[[Cell], Cost],
    unit: str,
    name: str,
    caption: str,
) -> Iterator[Figure]:
    found = {data: {cell: cost for cell in cells if (cost := cost_of(cell))[0] > 0} for data, cells in scored.items()}
    if not (panels := {data: costs for data, costs in found.items() if costs}):
        return
    is_few = len(sweep.methods) <= MAX_SERIES
    plot = Plot(list(panels), order=sweep.methods)
    for panel, costs in zip(plot.panels, panels.values(), strict=True):
        groups = grouped(
            costs, lambda cell: (cell.name if is_few else short_name(cell.configuration, ["method"]), cost_of(cell)[1])
        )
        for (series, was_helped), cells in groups.items():
            style = plot.add_series(series, linestyle="none") | ({"markerfacecolor": "white"} if was_helped else {})
            _draw(panel, [costs[cell][0] for cell in cells], cells, style)
        if max(amounts := [amount for amount, _ in costs.values()]) > 10 * min(amounts):
            set_log_axis(panel, amounts)
        panel.set(xlabel=unit, ylabel=metric_name(sweep.metric))
    yield plot.finish(format_file_name(sweep.metric, "by", name), caption)


def _prior_quality(scored: Mapping[str, Sequence[Cell]]) -> Iterator[Figure]:
    found = {data: [cell for cell in cells if cell.is_hybrid and cell.of("prior_f1")] for data, cells in scored.items()}
    panels = {data: cells for data, cells in found.items() if len({cell.mean("prior_f1") for cell in cells}) > 1}
    if not panels:
        return
    columns = telling_columns([cell.configuration for cells in panels.values() for cell in cells])
    own = [name for name in columns if name.partition(".")[0] == "method"]
    is_few = len({short_name(cell.configuration, own) for cells in panels.values() for cell in cells}) <= MAX_SERIES
    plot = Plot(list(panels))
    for panel, (data, hybrids) in zip(plot.panels, panels.items(), strict=True):
        for name, cells in grouped(
            hybrids, lambda cell: short_name(cell.configuration, own if is_few else ["method"])
        ).items():
            cells.sort(key=lambda cell: cell.mean("prior_f1"))
            style = plot.add_series(name) if is_few else plot.add_series(name, linestyle="none")
            _draw(panel, [cell.mean("prior_f1") for cell in cells], cells, style)
        panel.plot([0, 1], [0, 1], **plot.add_series("the prior alone", color=_GREY, linestyle=":"))
        if alone := best(cell for cell in scored[data] if not cell.has_prior):
            panel.axhline(
                alone.mean("f1"), **plot.add_series("the best method without one", color=_GREY, linestyle="--")
            )
        panel.set(xlabel="the prior's own F1", ylabel="F1", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    caption = (
        "F1 against the quality of the prior. Above both grey lines, a hybrid does better than either of its parts."
    )
    yield plot.finish("f1-by-prior", caption)


def _draw(panel: Axes, places: Sequence[float], cells: Sequence[Cell], style: Mapping[str, Any]) -> None:
    draw_estimates(
        panel, places, [found for cell in cells if (found := cell.of(cell.measure))], cells[0].measure, style
    )
