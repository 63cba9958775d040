"""This section shows the likelihoods and the counterfactuals of the deep SCMs that were fitted to given graphs."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from causal_tasks.io.cells import parse_name_cell
from dashboards.blocks import Block, Figure, Table, Text
from dashboards.plots.figures import MAX_PANELS, Plot, wrap_label
from dashboards.report.parts.structure.fit_verdicts import report_verdicts
from dashboards.report.wording import (
    build_csv_fields,
    build_metric_fields,
    format_estimate,
    format_p_value,
    format_successes,
    format_three_figures,
    keep_first,
    quote,
)
from dashboards.statistics.anova import Contrast, compare_fits, group_fits_by_data
from dashboards.statistics.summary import Estimate, Summary, estimate_mean
from dashboards.statistics.sweep_view import Sweep

_LIKELIHOODS = ("log_likelihood", "training_log_likelihood")
# These are the columns of a trial's effects.csv, with their titles.
_QUANTITIES = {"observed": "observed", "counterfactual": "counterfactual", "effect": "effect", "cohens_d": "Cohen's d"}
_EFFECTS_CAVEAT = (
    "Intervals are over the seeds, and are given only for simulated data. "
    "Each result is right only if the graph that it assumes is right."
)
# A categorical node is measured by the share of rows at each level, so these quantities of it are bounded.
_SHARE_RANGES = {"observed": (0, 1), "counterfactual": (0, 1), "effect": (-1, 1)}
_MAX_DRAWN_NODES = 30
_LABEL_CHARACTERS = 30
# These lengths of a panel are in inches.
_PANEL_WIDTH = 4.4
_TITLE_AND_AXIS_HEIGHT = 1.2
_BAR_SPACING = 0.25

# This holds fits by their data set, and then by their name.
_Fits = Mapping[str, Mapping[str, Summary]]
# This holds the estimates of one intervention by node, and then by quantity.
_Effects = dict[str, dict[str, Estimate]]


@dataclass(frozen=True)
class _Bounded(Estimate):
    """A `_Bounded` is an estimate of something that is no metric, and so brings its own range."""

    bounds: tuple[float, float]

    def get_range(self, metric: str) -> tuple[float, float]:
        """Return the estimate's own range."""
        return self.bounds


def report_fits(sweep: Sweep) -> Iterator[Block]:
    """Yield the fits' likelihoods and verdicts, and a figure and a table of the effects of their interventions."""
    records = [record for record in sweep.records if record.is_fit]
    if not records:
        return
    by_data = group_fits_by_data(records)
    yield _build_likelihood_table(by_data)
    yield from _report_contrasts(by_data)
    yield from report_verdicts(sweep, by_data)
    if interventions := _collect_interventions(sweep, by_data):
        yield _draw_effect_sizes(interventions)
        yield _build_effects_table(interventions)
        notes = dict.fromkeys(note for record in records for note in record.outcome.notes)
        yield from map(Text, notes)


def _build_likelihood_table(by_data: _Fits) -> Table:
    parts: dict[str, list[list[str]]] = {}
    records = []
    for data, fits in by_data.items():
        for name, fit in fits.items():
            likelihoods = [format_estimate(fit.estimate(metric), metric, ".4f") for metric in _LIKELIHOODS]
            parts.setdefault(f"On the data set {quote(data)}", []).append([name, *likelihoods, format_successes(fit)])
            fields = build_metric_fields(fit, _LIKELIHOODS)
            records.append({"data": data, "fit": name, **fields, "ok": fit.statuses["ok"]})
    caption = (
        "The table gives the log-likelihood of the model fitted to each graph, in nats per row. "
        "Values are means over the seeds, ± their 95% intervals."
    )
    return Table("fits", caption, ["graph", "held out", "in sample", "ok"], parts, records=records)


def _report_contrasts(by_data: _Fits) -> Iterator[Table]:
    parts = {}
    records = []
    for data, fits in by_data.items():
        test = compare_fits(fits)
        if test is None:
            continue
        title = f"On the data set {quote(data)}: F{test.degrees} = {test.f:.4g}, p: {format_p_value(test.p)}"
        parts[title] = [_format_contrast(contrast) for contrast in test.contrasts]
        for contrast in test.contrasts:
            records.append({"data": data, **contrast._asdict(), "anova_f": test.f, "anova_p": test.p})
    if parts:
        caption = (
            "The held-out likelihoods are compared by one-way ANOVA, and pair by pair by Tukey's HSD. "
            "Both tests ignore that the fits share their seeds."
        )
        yield Table("fits-compared", caption, ["fits", "difference", "p"], parts, records=records)


def _format_contrast(contrast: Contrast) -> list[str]:
    difference = Estimate(contrast.difference, count=0, half_width=contrast.high - contrast.difference)
    return [
        f"{contrast.second} minus {contrast.first}",
        format_estimate(difference, "log_likelihood", "+.4f"),
        format_p_value(contrast.p),
    ]


def _collect_interventions(sweep: Sweep, by_data: _Fits) -> dict[str, _Effects]:
    """Return the effects of each fit that has an intervention, under a title that names both."""
    interventions = {}
    for data, fits in by_data.items():
        for name, fit in fits.items():
            if "fit.do" not in fit.configuration:
                continue
            intervention = fit.configuration["fit.do"]
            if effects := _read_effects(sweep, fit):
                title = f"{name} on {data}"
                if intervention not in title:
                    title = f"do {intervention}: {title}"
                interventions[title] = effects
    return interventions


def _read_effects(sweep: Sweep, fit: Summary) -> _Effects:
    """Return the effects on each node, averaged over the fit's successful trials."""
    files = (sweep.file(trial.key, "effects.csv") for trial in fit.trials if trial.outcome.status == "ok")
    tables = [pd.read_csv(io.BytesIO(content), converters={"node": parse_name_cell}) for content in files if content]
    if not tables:
        return {}
    # On a real table the seeds only split the same rows anew, so their spread is not the effect's error.
    has_intervals = "simulate.rows" in fit.configuration
    effects = {}
    for (node, measure), rows in pd.concat(tables).groupby(["node", "measure"], sort=False):
        estimates = {}
        for quantity in _QUANTITIES:
            if values := rows[quantity].dropna().tolist():
                average = estimate_mean(values if has_intervals else [fmean(values)])
                if measure.startswith("share of") and quantity in _SHARE_RANGES:
                    average = _Bounded(average.mean, average.count, average.half_width, _SHARE_RANGES[quantity])
                estimates[quantity] = average
        effects[node if measure == "mean" else f"{node}, {measure}"] = estimates
    return effects


def _draw_effect_sizes(interventions: Mapping[str, _Effects]) -> Figure:
    shown = {}
    for title, effects in keep_first(interventions.items(), MAX_PANELS):
        shown[title] = dict(keep_first(effects.items(), _MAX_DRAWN_NODES))
    height = _TITLE_AND_AXIS_HEIGHT + _BAR_SPACING * max(map(len, shown.values()))
    plot = Plot(list(shown), (_PANEL_WIDTH, height), across=min(len(shown), 2))
    for panel, effects in zip(plot.panels, shown.values(), strict=True):
        sizes = {node: estimates["cohens_d"] for node, estimates in effects.items() if "cohens_d" in estimates}
        means = [size.mean for size in sizes.values()]
        errors = [size.half_width or 0 for size in sizes.values()]
        panel.barh(range(len(sizes)), means, height=0.6, xerr=errors, color="#56B4E9")
        panel.set_yticks(range(len(sizes)), [wrap_label(node, _LABEL_CHARACTERS) for node in sizes], fontsize=8)
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set(xlabel="Cohen's d", ylim=(len(sizes) - 0.4, -0.6))
    caption = f"The bars show how far each intervention moves each node, in standard deviations. {_EFFECTS_CAVEAT}"
    return plot.finish("counterfactuals", caption)


def _build_effects_table(interventions: Mapping[str, _Effects]) -> Table:
    parts: dict[str, list[list[str]]] = {}
    records = []
    for title, effects in interventions.items():
        for node, estimates in effects.items():
            row = [node]
            record: dict[str, Any] = {"fit": title, "node": node}
            for quantity in _QUANTITIES:
                row.append(format_three_figures(estimates.get(quantity), quantity))
                record |= build_csv_fields(quantity, estimates.get(quantity), quantity)
            parts.setdefault(title, []).append(row)
            records.append(record)
    caption = (
        f"The table gives each node's mean over the rows, as observed and under the intervention. {_EFFECTS_CAVEAT}"
    )
    return Table("counterfactuals", caption, ["node", *_QUANTITIES.values()], parts, records=records)
