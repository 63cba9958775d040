"""One sweep against another."""

from collections.abc import Sequence
from functools import partial

from causal_tasks.errors import InputError, suggest_name
from dashboards.blocks import Block, Figure, Report, Strong, Table, Text
from dashboards.plots.figures import Plot, use_report_style, wrap_label
from dashboards.report.assembly import opening
from dashboards.report.wording import difference_cells, fields, interval, listed
from dashboards.statistics.differences import Difference, holm, paired, unpaired
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.summary import is_about_data, telling_columns
from dashboards.statistics.sweep_view import Cell, Sweep, cells_of, grouped

_MOST_DRAWN = 60


def comparison(first: Sweep, second: Sweep, metric: str, draws: bool) -> Report:
    """Its first section has the table."""
    sides = [cells_of(sweep.records) for sweep in (first, second)]
    for sweep, cells in zip((first, second), sides, strict=True):
        if not any(cell.of(metric) for cell in cells):
            known = {name for record in sweep.records for name in record.outcome.metrics}
            raise InputError(
                f"No trial of {sweep.name!r} has {metric!r}; name a --metric. {suggest_name(metric, sorted(known))}"
            )
    a, b = ([cell for cell in cells if cell.of(metric)] for cells in sides)
    if not (pairs := matched(a, b)):
        raise InputError(
            f"{first.name!r} and {second.name!r} share no method on any data set, so nothing can be compared."
        )
    gaps = holm([_difference(new, old, metric) for old, new in pairs])
    parts, records = dict[str, list[list[str]]](), []
    for (old, new), gap in zip(pairs, gaps, strict=True):
        name, is_paired = max(old.name, new.name, key=len), _shares_seeds(old, new, metric)
        name = name if old.method == new.method else f"{old.name} → {new.name}"
        data, (change, count, p) = max(old.data, new.data, key=len), difference_cells(gap)
        figures = [interval(cell.of(metric), ".3f") for cell in (old, new)]
        row = [name, *figures, Strong(change) if gap and gap.sign else change, count + " unpaired" * (not is_paired), p]
        parts.setdefault(data, []).append(row)
        names = {"data": data, "method": name, "paired": is_paired}
        records.append(names | fields("a", old.of(metric)) | fields("b", new.of(metric)) | fields("b_less_a", gap))
    signs = [gap.sign for gap in gaps if gap]
    notes: list[Block] = [Text(f"A is {first.name}, and B is {second.name}.")]
    if changes := [change for old, new in pairs for change in _changes(old, new)]:
        notes.append(Text(f"From A to B: {listed(changes)}."))
    notes.append(
        Text(f"B is higher in {signs.count(1)} and lower in {signs.count(-1)} of {len(pairs)} configurations.")
    )
    if len(a) + len(b) > 2 * len(pairs):
        notes.append(Text(f"{len(a) - len(pairs)} more of A's, and {len(b) - len(pairs)} of B's, have no counterpart."))
    notes += [
        block for sweep in (first, second) for block in opening(sweep) if isinstance(block, Text) and block.is_warning
    ]
    caption = (
        f"Mean {metric_name(metric)} ± its 95% interval. Differences are paired over the n shared seeds, or else by "
        "Welch's test. p is after Holm's correction over the table, and higher or lower means p < 0.05."
    )
    blocks: list[Block] = [
        Table("comparison", caption, ["method", "A", "B", "B less A", "n", "p"], parts, 1, (), records)
    ]
    if draws and len(pairs) <= _MOST_DRAWN:
        blocks.append(_forest([f"{each['data']}: {each['method']}" for each in records], gaps, metric))
    return Report(f"{first.name} against {second.name}", notes, {"Differences": blocks})


def matched(first: Sequence[Cell], second: Sequence[Cell]) -> list[tuple[Cell, Cell]]:
    """Alike in all that either sweep varies. What each holds fixed may differ, and is then what is compared."""
    columns = {name for cells in (first, second) for name in telling_columns([cell.configuration for cell in cells])}
    # Failing that, two sweeps of one prior each, or of one method each, are set side by side.
    for names in (columns, columns - {"prior"}, set(filter(is_about_data, columns))):
        a, b = (grouped(cells, partial(_key, names=names)) for cells in (first, second))
        if pairs := [(a[key][0], b[key][0]) for key in a if len(a[key]) == len(b.get(key, ())) == 1]:
            return pairs
    return []


def _key(cell: Cell, names: set[str]) -> str:
    return repr([cell.configuration.get(name) for name in sorted(names)])


def _shares_seeds(old: Cell, new: Cell, metric: str) -> bool:
    own, other = old.by_seed(metric), new.by_seed(metric)
    return len(own.keys() & other.keys()) >= min(len(own), len(other), 2)


def _difference(new: Cell, old: Cell, metric: str) -> Difference | None:
    if _shares_seeds(old, new, metric):
        return paired(new.by_seed(metric), old.by_seed(metric))
    return unpaired(new.values(metric), old.values(metric))


def _changes(old: Cell, new: Cell) -> list[str]:
    before, after = old.configuration, new.configuration
    names = [name for name in before | after if before.get(name) != after.get(name)]
    names = [name for name in names if old.method == new.method or not name.startswith("method.")]
    return [f"{name} {before.get(name, 'unset')} → {after.get(name, 'unset')}" for name in names]


def _forest(names: Sequence[str], gaps: Sequence[Difference | None], metric: str) -> Figure:
    with use_report_style():
        plot = Plot([""], (8, 0.8 + 0.22 * len(names)))
        (panel,) = plot.panels
        for row, gap in ((row, gap) for row, gap in enumerate(gaps) if gap):
            look = {"color": "#0072B2", "marker": "o", "linestyle": "none"}
            style = (
                plot.add_series("p < 0.05", **look)
                if gap.sign
                else plot.add_series("others", **look, markerfacecolor="white")
            )
            panel.errorbar([gap.mean], [row], xerr=[gap.half_width or 0], **style)
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set_yticks(range(len(names)), [wrap_label(name, 70) for name in names], fontsize=8)
        panel.set(xlabel=f"{metric_name(metric)}: B less A", ylim=(len(names) - 0.4, -0.6))
        return plot.finish("comparison", "The differences, with 95% intervals that are not corrected.")
