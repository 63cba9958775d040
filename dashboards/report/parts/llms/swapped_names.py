"""This section compares each hybrid with its control, whose prior has the variables' names swapped."""

from collections.abc import Iterator, Sequence
from typing import Any

from causal_tasks.records import METHOD_LABEL_COLUMN, SWAPPED_NAMES_COLUMN
from dashboards.blocks import Block, ColumnGroup, Table, Text
from dashboards.report.wording import build_csv_fields, format_difference, keep_first
from dashboards.statistics.comparators import compare_configurations, find_baseline
from dashboards.statistics.differences import Difference, apply_holm_correction
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import Configuration, Sweep, sort_competitors

_MAX_ROWS = 300
_DIFFERENCE_HEADER = ("difference", "n", "p")
_EXPLANATION = (
    "A name that ends in '(names swapped)' is a control, and is never ranked. Its prior holds the same beliefs as the "
    "real one, but each seed deals the variables' names to other columns, so the beliefs are about the wrong "
    "variables. If a method does better with the real prior, its gain comes from knowledge of the variables. If it "
    "does as well with the swapped prior as with none, the data can overrule a wrong prior."
)


def report_swapped_names(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of what each method gains from the real names, and of what the wrong names cost it."""
    metric = sweep.metric
    controls = [each for each in sweep.configurations if each.has_swapped_names and each.has_metric(metric)]
    if not controls:
        return
    differences = [each for control in controls for each in _compare(control, sweep.by_data[control.data], metric)]
    adjusted = apply_holm_correction(differences)
    rows = []
    records = []
    for control, gain, harm in zip(controls, adjusted[::2], adjusted[1::2], strict=True):
        rows.append([control.data, control.name, *format_difference(gain, metric), *format_difference(harm, metric)])
        records.append(
            {"data": control.data, "method": control.name}
            | build_csv_fields("real_minus_swapped", gain, metric)
            | build_csv_fields("swapped_minus_data_only", harm, metric)
        )
    caption = (
        f"The differences in {format_metric_name(metric)} are paired by seed, and the p-values have Holm's correction. "
        "A dash means that the sweep lacks the same method with the real prior, or its data-only baseline."
    )
    yield Text(_EXPLANATION)
    yield Table(
        "swapped-names",
        caption,
        ["data set", "control", *_DIFFERENCE_HEADER, *_DIFFERENCE_HEADER],
        {"": keep_first(rows, _MAX_ROWS)},
        text_columns=2,
        records=records,
        column_groups=[
            ColumnGroup("", 2),
            ColumnGroup("real minus swapped", 3),
            ColumnGroup("swapped minus data-only", 3),
        ],
    )


def _compare(control: Configuration, others: Sequence[Configuration], metric: str) -> list[Difference | None]:
    """Return the real prior's score minus the control's, and the control's score minus that of its baseline."""
    competitors = sort_competitors(others, metric)
    settings = _select_shared_settings(control)
    real = next((other for other in competitors if _select_shared_settings(other) == settings), None)
    baseline = find_baseline(control, [other for other in competitors if not other.has_prior])
    return [
        compare_configurations(real, control, metric) if real else None,
        compare_configurations(control, baseline, metric) if baseline else None,
    ]


def _select_shared_settings(configuration: Configuration) -> dict[str, Any]:
    """Return the settings that a control has in common with the configuration that it is a control for."""
    ignored = ("prior", SWAPPED_NAMES_COLUMN, METHOD_LABEL_COLUMN)
    return {name: value for name, value in configuration.settings.items() if name not in ignored}
