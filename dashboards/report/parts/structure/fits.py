"""Deep SCMs of listed graphs: their likelihoods, and their counterfactuals."""

import io
from collections.abc import Iterator, Mapping
from itertools import islice
from statistics import fmean

import pandas as pd

from causal_tasks.io.cells import parse_name_cell
from causal_tasks.records import PENDING
from dashboards.blocks import Block, Table, Text
from dashboards.plots.figures import MAX_PANELS, Plot, wrap_label
from dashboards.report.wording import fields, interval, p_value, three_figures
from dashboards.statistics.anova import fits_anova, fits_by_data
from dashboards.statistics.summary import Estimate, Summary, estimate
from dashboards.statistics.sweep_view import Sweep

_LIKELIHOODS = "log_likelihood", "training_log_likelihood"
_FIGURES = "observed", "counterfactual", "effect", "cohens_d"
_MOST_MEASURES = 30
Effects = dict[str, dict[str, Estimate]]


def fits(sweep: Sweep) -> Iterator[Block]:
    by_data = fits_by_data(record for record in sweep.records if record.is_fit)
    if by_data:
        yield from _likelihoods(by_data)
    named = ((f"{name} on {data}", fit) for data, found in by_data.items() for name, fit in found.items())
    asked = (
        (title, fit.configuration["fit.do"], _effects(sweep, fit))
        for title, fit in named
        if "fit.do" in fit.configuration
    )
    effects = {title if do in title else f"do {do}: {title}": found for title, do, found in asked if found}
    if effects:
        yield from _counterfactuals(effects)
        yield from map(
            Text, dict.fromkeys(note for each in sweep.records if each.is_fit for note in each.outcome.notes)
        )


def _likelihoods(by_data: Mapping[str, Mapping[str, Summary]]) -> Iterator[Table]:
    parts, contrasts, records, tests = dict[str, list[list[str]]](), {}, [], []
    for data, found in by_data.items():
        for name, fit in found.items():
            ended = f"{fit.statuses['ok']}/{fit.statuses.total() - fit.statuses[PENDING]}"
            parts.setdefault(data, []).append([name, *(interval(fit.of(each), ".4f") for each in _LIKELIHOODS), ended])
            figures = {column: value for each in _LIKELIHOODS for column, value in fields(each, fit.of(each)).items()}
            records.append({"data": data, "fit": name, **figures, "ok": fit.statuses["ok"]})
        if test := fits_anova(found):
            tests += [{"data": data, **each._asdict(), "anova_f": test.f, "anova_p": test.p} for each in test.contrasts]
            contrasts[f"{data}: F{test.degrees} = {test.f:.4g}, p: {p_value(test.p)}"] = [
                [f"{b} less {a}", interval(Estimate(gap, 0, high - gap), "+.4f"), p_value(p)]
                for a, b, gap, _, high, p in test.contrasts
            ]
    caption = "Log-likelihoods in nats a row: means over the seeds, ± their 95% intervals."
    yield Table("fits", caption, ["graph", "held out", "in sample", "ok"], parts, 1, (), records)
    if contrasts:
        caption = "ANOVA and Tukey's HSD on the held-out likelihoods. Both ignore that the fits share their seeds."
        yield Table("fits-compared", caption, ["fits", "difference", "p"], contrasts, 1, (), tests)


def _effects(sweep: Sweep, fit: Summary) -> Effects:
    files = (sweep.file(trial.key, "effects.csv") for trial in fit.trials if trial.outcome.status == "ok")
    tables = [pd.read_csv(io.BytesIO(each), converters={"node": parse_name_cell}) for each in files if each]
    groups = pd.concat(tables).groupby(["node", "measure"], sort=False) if tables else ()
    # On a real table the seeds only split the same rows anew, so their spread is not the effect's error.
    has_intervals = "simulate.rows" in fit.configuration
    return {
        node if measure == "mean" else f"{node}, {measure}": {
            name: estimate(values if has_intervals else [fmean(values)])
            for name in _FIGURES
            if (values := rows[name].dropna().tolist())
        }
        for (node, measure), rows in groups
    }


def _counterfactuals(effects: Mapping[str, Effects]) -> Iterator[Block]:
    shown = {title: dict(islice(found.items(), _MOST_MEASURES)) for title, found in islice(effects.items(), MAX_PANELS)}
    plot = Plot(list(shown), (4.4, 1.2 + 0.25 * max(map(len, shown.values()))), across=min(len(shown), 2))
    for panel, found in zip(plot.panels, shown.values(), strict=True):
        sizes = {name: each["cohens_d"] for name, each in found.items() if "cohens_d" in each}
        errors = [size.half_width or 0 for size in sizes.values()]
        panel.barh(range(len(sizes)), [size.mean for size in sizes.values()], 0.6, xerr=errors, color="#56B4E9")
        panel.set_yticks(range(len(sizes)), [wrap_label(name, 30) for name in sizes], fontsize=8)
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set(xlabel="Cohen's d", ylim=(len(sizes) - 0.4, -0.6))
    caveat = "Intervals are over seeds, and for simulated data only. Each answer is only as right as its graph."
    yield plot.finish("counterfactuals", f"How far each intervention moves each node, in standard deviations. {caveat}")
    parts = {
        title: [[name, *(three_figures(each.get(figure)) for figure in _FIGURES)] for name, each in found.items()]
        for title, found in effects.items()
    }
    records = [
        {"fit": title, "node": name}
        | {c: v for figure in _FIGURES for c, v in fields(figure, each.get(figure)).items()}
        for title, found in effects.items()
        for name, each in found.items()
    ]
    header = ["node", "observed", "counterfactual", "effect", "Cohen's d"]
    yield Table("counterfactuals", f"Means over the rows. {caveat}", header, parts, 1, (), records)
