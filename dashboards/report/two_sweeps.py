"""This module builds the report that compares two sweeps, called A and B, configuration by configuration."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from causal_tasks.errors import InputError, suggest_name
from dashboards.blocks import Block, Figure, Report, Strong, Table, Text
from dashboards.plots.figures import Plot, use_report_style, wrap_label
from dashboards.report.assembly import list_sweep_warnings
from dashboards.report.wording import (
    CUT_INTERVALS,
    build_csv_fields,
    describe_verdict,
    format_count,
    format_difference,
    format_estimate,
    format_names,
    quote,
)
from dashboards.statistics.differences import (
    SIGNIFICANCE_LEVEL,
    Difference,
    apply_holm_correction,
    compute_paired_difference,
    compute_unpaired_difference,
)
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import find_distinguishing_columns, is_about_data
from dashboards.statistics.sweep_view import Configuration, Sweep, build_configurations, group_by

_MAX_DRAWN_MATCHES = 60
_LABEL_CHARACTERS = 70
# These lengths of the forest plot are in inches.
_PLOT_WIDTH = 8
_AXIS_HEIGHT = 0.8
_ROW_HEIGHT = 0.22


class _Match(NamedTuple):
    """A `_Match` joins a configuration of sweep A to its counterpart in sweep B."""

    a: Configuration
    b: Configuration

    @property
    def data(self) -> str:
        """This is the data set's name, or its name in each sweep if those differ."""
        return " → ".join(dict.fromkeys([self.a.data, self.b.data]))

    @property
    def name(self) -> str:
        """This is the method's name, or its name in each sweep if those differ."""
        return " → ".join(dict.fromkeys([self.a.name, self.b.name]))

    def is_paired(self, metric: str) -> bool:
        """Return whether the two share at least two seeds, or the only seed that one of them has."""
        a_seeds = self.a.get_scores_by_seed(metric).keys()
        b_seeds = self.b.get_scores_by_seed(metric).keys()
        return len(a_seeds & b_seeds) >= min(len(a_seeds), len(b_seeds), 2)

    def compute_difference(self, metric: str) -> Difference | None:
        """Return B's score minus A's."""
        if self.is_paired(metric):
            a_scores = self.a.get_scores_by_seed(metric)
            b_scores = self.b.get_scores_by_seed(metric)
            return compute_paired_difference(b_scores, a_scores, is_one_table=self.a.is_real and self.b.is_real)
        return compute_unpaired_difference(self.b.values(metric), self.a.values(metric))


def build_comparison_report(first: Sweep, second: Sweep, metric: str, draws: bool) -> Report:
    """Return a report whose one section has a table of the differences between two sweeps.

    Args:
        first: Sweep A.
        second: Sweep B. Each difference is B's score minus A's.
        metric: The metric to compare.
        draws: Whether to add a figure of the differences.

    Raises:
        InputError: If a sweep lacks the metric, or if no configuration has a counterpart in the other sweep.
    """
    a_configurations = _list_scored_configurations(first, metric)
    b_configurations = _list_scored_configurations(second, metric)
    matches = _match_configurations(a_configurations, b_configurations)
    if not matches:
        raise InputError(
            f"{first.name!r} and {second.name!r} share no method on any data set, so nothing can be compared."
        )
    differences = apply_holm_correction([match.compute_difference(metric) for match in matches])
    opening = [Text(f"A is the sweep {quote(first.name)}, and B is the sweep {quote(second.name)}.")]
    opening += map(Text, _describe_differences(matches, differences, metric))
    a_unmatched = len(a_configurations) - len(matches)
    b_unmatched = len(b_configurations) - len(matches)
    if a_unmatched or b_unmatched:
        opening.append(
            Text(f"Configurations without a counterpart are left out: {a_unmatched} of A's and {b_unmatched} of B's.")
        )
    opening += list_sweep_warnings(first) + list_sweep_warnings(second)
    blocks: list[Block] = [_build_table(matches, differences, metric)]
    if draws and len(matches) <= _MAX_DRAWN_MATCHES:
        with use_report_style():
            blocks.append(_draw_forest_plot(matches, differences, metric))
    return Report(f"{first.name} against {second.name}", opening, {"Differences": blocks})


def _list_scored_configurations(sweep: Sweep, metric: str) -> list[Configuration]:
    # The discovery trials are named apart from the others, as in the sweep's own report.
    others = build_configurations(record for record in sweep.records if record.is_fit or record.is_memorisation)
    scored = [configuration for configuration in [*sweep.configurations, *others] if configuration.has_metric(metric)]
    if not scored:
        available = {name for record in sweep.records for name in record.outcome.metrics}
        raise InputError(
            f"No trial of {sweep.name!r} has the metric {metric!r}. Choose another with --metric. "
            f"{suggest_name(metric, sorted(available))}"
        )
    return scored


def _match_configurations(first: Sequence[Configuration], second: Sequence[Configuration]) -> list[_Match]:
    """Match the configurations that agree in every setting that either sweep varies.

    Settings that each sweep holds fixed may differ between the two, and are then what is being compared.
    """
    varied: set[str] = set()
    for configurations in (first, second):
        varied.update(find_distinguishing_columns([configuration.settings for configuration in configurations]))
    # If nothing matches, two sweeps with one prior each are set side by side, and then two with one method each.
    for columns in (varied, varied - {"prior"}, set(filter(is_about_data, varied))):
        a_groups = _group_by_columns(first, columns)
        b_groups = _group_by_columns(second, columns)
        unique_keys = [key for key in a_groups if len(a_groups[key]) == len(b_groups.get(key, ())) == 1]
        if unique_keys:
            return [_Match(a_groups[key][0], b_groups[key][0]) for key in unique_keys]
    return []


def _group_by_columns(
    configurations: Sequence[Configuration], columns: Collection[str]
) -> dict[str, list[Configuration]]:
    ordered = sorted(columns)
    return group_by(configurations, lambda configuration: repr([configuration.settings.get(name) for name in ordered]))


def _describe_differences(
    matches: Sequence[_Match], differences: Sequence[Difference | None], metric: str
) -> Iterator[str]:
    """Yield sentences on the settings that differ between the sweeps, and on how often the scores do."""
    if changes := [change for match in matches for change in _list_changes(match)]:
        yield f"These settings change from A to B: {format_names(changes)}."
    signs = [difference.sign for difference in differences if difference]
    yield (
        f"B's mean {format_metric_name(metric)} is significantly higher than A's in {signs.count(1)} of "
        f"{len(matches)} configurations, and significantly lower in {signs.count(-1)}."
    )
    if constant_count := sum(difference.is_unproven_constant for difference in differences if difference):
        yield (
            f"In {format_count(constant_count, 'other configuration')}, the two differ by the same amount on every "
            "seed. The table says why that does not count as significant."
        )


def _list_changes(match: _Match) -> list[str]:
    """Describe each setting that differs. The parameters of two different methods are not compared."""
    before = match.a.settings
    after = match.b.settings
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    if match.a.method != match.b.method:
        changed = [name for name in changed if not name.startswith("method.")]
    return [f"{name} {before.get(name, 'unset')} → {after.get(name, 'unset')}" for name in changed]


def _build_table(matches: Sequence[_Match], differences: Sequence[Difference | None], metric: str) -> Table:
    parts: dict[str, list[list[str]]] = {}
    records = []
    for match, difference in zip(matches, differences, strict=True):
        a_score = match.a.estimate(metric)
        b_score = match.b.estimate(metric)
        is_paired = match.is_paired(metric)
        change, count, p = format_difference(difference, metric)
        if difference and difference.sign:
            change = Strong(change)
        if not is_paired:
            count += " unpaired"
        scores = [format_estimate(score, metric, ".3f") for score in (a_score, b_score)]
        verdict = describe_verdict(difference, positive="B is higher", negative="B is lower")
        row = [match.name, verdict, *scores, change, count, p]
        parts.setdefault(match.data, []).append(row)
        records.append(
            {"data": match.data, "method": match.name, "paired": is_paired}
            | build_csv_fields("a", a_score, metric)
            | build_csv_fields("b", b_score, metric)
            | build_csv_fields("b_less_a", difference, metric)
        )
    caption = (
        f"The table gives each sweep's mean {format_metric_name(metric)} ± its 95% interval. A difference is paired "
        "over the n seeds that the sweeps share, and an unpaired one has Welch's test. The p-values have Holm's "
        f"correction over the whole table, and a difference is significant if p < {SIGNIFICANCE_LEVEL}. "
        f"{CUT_INTERVALS} An arrow joins the names that a configuration has in A and in B."
    )
    header = ["method", "verdict", "A", "B", "B minus A", "n", "p"]
    return Table("comparison", caption, header, parts, text_columns=2, records=records)


def _draw_forest_plot(matches: Sequence[_Match], differences: Sequence[Difference | None], metric: str) -> Figure:
    plot = Plot([""], (_PLOT_WIDTH, _AXIS_HEIGHT + _ROW_HEIGHT * len(matches)))
    (panel,) = plot.panels
    marker = {"color": "#0072B2", "marker": "o", "linestyle": "none"}
    for row, difference in enumerate(differences):
        if difference is None:
            continue
        if difference.sign:
            style = plot.add_series(f"p < {SIGNIFICANCE_LEVEL}", **marker)
        elif difference.is_unproven_constant:
            style = plot.add_series("the same gap on every seed", **(marker | {"marker": "s"}), markerfacecolor="white")
        else:
            style = plot.add_series("not significant after the correction", **marker, markerfacecolor="white")
        low, high = difference.compute_interval(metric)
        panel.errorbar([difference.mean], [row], xerr=[[difference.mean - low], [high - difference.mean]], **style)
    panel.axvline(0, color="black", linewidth=0.8)
    labels = [wrap_label(f"{match.data}: {match.name}", _LABEL_CHARACTERS) for match in matches]
    panel.set_yticks(range(len(matches)), labels, fontsize=8)
    panel.set(xlabel=f"{format_metric_name(metric)}: B minus A", ylim=(len(matches) - 0.4, -0.6))
    caption = "Each point is B's mean minus A's. The 95% intervals are not corrected for multiple comparisons."
    return plot.finish("comparison", caption)
