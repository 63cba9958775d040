"""This section scores the edge probabilities of the methods that give them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from causal_tasks.evaluation.probabilities import BIN_EDGES, MIN_CONFIDENT_PROBABILITY
from dashboards.blocks import Block, Figure, Table, Text
from dashboards.plots.figures import MAX_PANELS, MAX_SERIES, Plot
from dashboards.report.wording import describe_omissions, describe_prior, format_names, format_number, keep_first, quote
from dashboards.statistics.ranking import NO_PRIOR, group_into_rows, name_methods
from dashboards.statistics.sweep_view import Configuration, Sweep, group_by, group_by_data

_METRIC_TITLES = {"auroc": "AUROC", "auprc": "AUPRC", "brier": "Brier score"}
_MAX_ROWS = 120
# A share of fewer pairs than this is too noisy to plot or to warn of.
_MIN_PAIRS = 10
# A method gets a warning if a smaller share than this of its confident edges are true.
_MIN_CONFIDENT_PRECISION = 0.75
_PANEL_SIZE = (3.2, 2.9)
_AXIS_LIMITS = (-0.03, 1.03)

# This holds configurations by their prior, and then by their method.
_Series = Mapping[str, Mapping[str, Sequence[Configuration]]]


def report_probabilities(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of the probabilities' scores, a warning of overconfident methods, and a reliability plot."""
    configurations = [each for each in sweep.configurations if each.has_metric("brier") and not each.has_swapped_names]
    if not configurations:
        return
    names = name_methods(sweep.configurations)
    series = {}
    records = []
    for prior, group in group_by(configurations, lambda configuration: configuration.labels.prior or NO_PRIOR).items():
        series[prior] = group_into_rows(group, prior, names)
        records += [_build_record(prior, method, members) for method, members in series[prior].items()]
    yield _build_table(records)
    priors_alone = {name for rows in series.values() for name, members in rows.items() if members[0].is_prior_alone}
    overconfident = [
        quote(record["method"])
        for record in records
        if record["method"] not in priors_alone and _is_overconfident(record)
    ]
    if overconfident:
        yield Text(
            f"These methods are overconfident, since fewer than {_MIN_CONFIDENT_PRECISION:.0%} of their confident "
            f"edges are true: {format_names(overconfident)}.",
            is_warning=True,
        )
    yield _draw_reliability(series)


def _sum_bins(configurations: Sequence[Configuration]) -> np.ndarray:
    """Return a row for each bin of probability, with its pairs, their summed probability and its true edges."""
    outcomes = (trial.outcome for configuration in configurations for trial in configuration.trials)
    return np.asarray(np.sum([outcome.reliability for outcome in outcomes if outcome.reliability], axis=0))


def _build_record(prior: str, method: str, configurations: Sequence[Configuration]) -> dict[str, Any]:
    record: dict[str, Any] = {"prior": prior, "method": method}
    for metric in _METRIC_TITLES:
        by_data = group_by_data(configuration for configuration in configurations if configuration.has_metric(metric))
        dataset_means = [fmean(member.compute_mean(metric) for member in group) for group in by_data.values()]
        if dataset_means:
            record[metric] = fmean(dataset_means)
    # The last bin holds the confident edges.
    pair_count, _, true_count = _sum_bins(configurations)[-1].tolist()
    record["confident_edges"] = int(pair_count)
    if pair_count:
        record["confident_precision"] = true_count / pair_count
    return record


def _is_overconfident(record: Mapping[str, Any]) -> bool:
    return bool(record["confident_edges"] >= _MIN_PAIRS and record["confident_precision"] < _MIN_CONFIDENT_PRECISION)


def _build_table(records: Sequence[Mapping[str, Any]]) -> Table:
    parts: dict[str, list[list[str]]] = {}
    for record in keep_first(records, _MAX_ROWS):
        row = [
            record["method"],
            *(format_number(record.get(metric), ".3f") for metric in _METRIC_TITLES),
            f"{record['confident_edges']:,}",
            format_number(record.get("confident_precision"), ".0%"),
        ]
        parts.setdefault(f"With {describe_prior(record['prior'])}", []).append(row)
    caption = (
        "The table scores the probability that a method gives to each ordered pair of variables. Scores are means over "
        "the data sets, each of which counts once. A lower Brier score is better. An edge is confident if its "
        f"probability is {MIN_CONFIDENT_PROBABILITY} or more, and the last two columns pool such edges from all trials."
    )
    header = ["method", *_METRIC_TITLES.values(), "confident edges", "share that are true"]
    return Table("probabilities", caption, header, parts, records=records)


def _draw_reliability(series: _Series) -> Figure:
    """Draw the share of true edges against their mean probability, with a panel for each prior."""
    shown = keep_first(series, MAX_PANELS)
    plot = Plot([f"with {describe_prior(prior)}" for prior in shown], _PANEL_SIZE)
    for panel, by_method in zip(plot.panels, series.values(), strict=False):
        for method in keep_first(by_method, MAX_SERIES):
            bins = _sum_bins(by_method[method])
            # The fullest bin is drawn however few pairs it has.
            is_drawn = bins[:, 0] >= min(_MIN_PAIRS, bins[:, 0].max())
            pair_counts, probability_sums, true_counts = bins[is_drawn].T
            panel.plot(probability_sums / pair_counts, true_counts / pair_counts, **plot.add_series(method))
        panel.plot([0, 1], [0, 1], zorder=0, **plot.add_series("perfect calibration", color="#999999", linestyle=":"))
        panel.set(xlabel="probability given", ylabel="share that are true", xlim=_AXIS_LIMITS, ylim=_AXIS_LIMITS)
    ranges = ", ".join(f"{low:g} to {high:g}" for low, high in pairwise((0, *BIN_EDGES, 1)))
    caption = (
        "The reliability plot shows how often an edge is true, against the probability that it was given. The ordered "
        f"pairs of all trials are pooled in bins of probability ({ranges}). A method below the diagonal is too sure of "
        f"its edges. Bins with fewer than {_MIN_PAIRS} pairs are left out."
    )
    caption += describe_omissions(len(shown), len(series), "priors")
    if any(len(keep_first(by_method, MAX_SERIES)) < len(by_method) for by_method in series.values()):
        caption += f" A panel has only its first {MAX_SERIES} methods."
    return plot.finish("reliability", caption)
