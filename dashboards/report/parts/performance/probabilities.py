"""How good the edge probabilities are, for the methods that give them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from causal_tasks.evaluation.probabilities import BIN_EDGES, MIN_CONFIDENT_PROBABILITY
from dashboards.blocks import Block, Figure, Table, Text
from dashboards.plots.figures import MAX_PANELS, MAX_SERIES, Plot
from dashboards.report.wording import ABSENT, listed
from dashboards.statistics.ranking import method_names
from dashboards.statistics.sweep_view import Cell, Sweep, grouped

_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "brier": "Brier score"}
_MOST_ROWS, _LEAST_PAIRS = 120, 10
# Confident edges that are true less often than this get a warning.
_OVERCONFIDENT = 0.75


def probabilities(sweep: Sweep) -> Iterator[Block]:
    cells = [cell for cell in sweep.cells if cell.of("brier")]
    if not cells:
        return
    names = method_names(sweep.cells)
    by_prior = grouped(cells, lambda cell: cell.configuration["prior"] or "no prior")
    series = {prior: grouped(found, names.__getitem__) for prior, found in by_prior.items()}
    records = [_record(prior, method, own) for prior, found in series.items() for method, own in found.items()]
    parts: dict[str, list[list[str]]] = {}
    for record in records[:_MOST_ROWS]:
        figures = [f"{record[name]:.3f}" if name in record else ABSENT for name in _METRICS]
        share = f"{record['confident_precision']:.0%}" if "confident_precision" in record else ABSENT
        parts.setdefault(record["prior"], []).append(
            [record["method"], *figures, f"{record['confident_edges']:,}", share]
        )
    caption = (
        "Over ordered pairs, by prior: means over the data sets, each counting once. A lower Brier score is better. "
        f"The last two columns pool the edges with probability {MIN_CONFIDENT_PROBABILITY} or more from all trials."
    )
    header = ["method", *_METRICS.values(), "confident edges", "of them true"]
    yield Table("probabilities", caption, header, parts, 1, (), records)
    priors_alone = {names[cell] for cell in cells if cell.is_prior_alone}
    sure = (each for each in records if each["confident_edges"] >= _LEAST_PAIRS and each["method"] not in priors_alone)
    if wrong := [
        f"{each['method']} ({each['prior']})" for each in sure if each["confident_precision"] < _OVERCONFIDENT
    ]:
        yield Text(f"Fewer than {_OVERCONFIDENT:.0%} of the confident edges are true for {listed(wrong)}.", True)
    yield _reliability(series, list(dict.fromkeys(names[cell] for cell in cells)))


def _bins(cells: Sequence[Cell]) -> np.ndarray:
    """Each bin's pairs, summed probability and true edges."""
    return np.asarray(np.sum([bins for cell in cells for each in cell.trials if (bins := each.outcome.reliability)], 0))


def _record(prior: str, method: str, cells: Sequence[Cell]) -> dict[str, Any]:
    record: dict[str, Any] = {"prior": prior, "method": method}
    for name in _METRICS:
        if by_data := grouped((cell for cell in cells if cell.of(name)), lambda cell: cell.data):
            record[name] = fmean(fmean(cell.mean(name) for cell in own) for own in by_data.values())
    pairs, _, true = _bins(cells)[-1].tolist()
    return record | {"confident_edges": int(pairs)} | ({"confident_precision": true / pairs} if pairs else {})


def _reliability(series: Mapping[str, Mapping[str, Sequence[Cell]]], methods: Sequence[str]) -> Figure:
    plot = Plot(list(series)[:MAX_PANELS], (3.2, 2.9), order=methods)
    for panel, found in zip(plot.panels, series.values(), strict=False):
        for method in (method for method in methods[:MAX_SERIES] if method in found):
            pairs, summed, true = (bins := _bins(found[method]))[bins[:, 0] >= min(_LEAST_PAIRS, bins[:, 0].max())].T
            panel.plot(summed / pairs, true / pairs, **plot.add_series(method))
        panel.plot([0, 1], [0, 1], zorder=0, **plot.add_series("as often as stated", color="#999999", linestyle=":"))
        panel.set(xlabel="probability given", ylabel="share that are true", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    spans = ", ".join(f"{low:g} to {high:g}" for low, high in pairwise((0, *BIN_EDGES, 1)))
    caption = (
        f"Reliability, by prior: ordered pairs from all trials, in bins of probability ({spans}). Below the diagonal "
        f"a method is too sure of its edges. Bins of fewer than {_LEAST_PAIRS} pairs are left out."
    )
    if len(methods) > MAX_SERIES or len(series) > MAX_PANELS:
        caption += f" Only the first {MAX_SERIES} methods and {MAX_PANELS} priors are drawn."
    return plot.finish("reliability", caption)
