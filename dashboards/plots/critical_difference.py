"""This module draws the critical-difference diagram of Demšar (2006)."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib import figure, ticker
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from dashboards.blocks import Figure
from dashboards.plots.figures import export_figure, use_report_style, wrap_label
from dashboards.statistics.across_datasets.comparison import Comparison

_LABEL_CHARACTERS = 30
_MAX_TICKS = 11
_BAR_COLOUR = "#0072B2"
_LINE_COLOUR = "#555555"
_POINTS_PER_INCH = 72
# These lengths are in inches. The y axis counts inches too, downwards from the scale of ranks.
_MIN_SCALE_WIDTH = 2.6
_MAX_SCALE_WIDTH = 4.0
_SCALE_WIDTH_PER_METHOD = 0.3
_SCALE_HEIGHT = 0.5
_RULER_HEIGHT = 0.3
_TEXT_LINE_HEIGHT = 0.14
_ROW_GAP = 0.11
_BAR_SPACING = 0.1
_BAR_OVERHANG = 0.03
# A method's line runs this far past the end of the scale, and its mean rank is written on that stretch.
_RANK_WIDTH = 0.44
_MARGIN = 0.08


def draw_critical_difference(comparison: Comparison, name: str, caption: str) -> Figure:
    """Return a diagram of the methods' mean ranks, in which a bar joins each group that is not told apart.

    Args:
        comparison: The result of `compare_methods`.
        name: The name of the figure's files.
        caption: The sentences that explain the figure.
    """
    with use_report_style():
        methods = comparison.paired_methods
        ranks = [comparison.ranks[method].mean_rank for method in methods]
        labels = [wrap_label(method, _LABEL_CHARACTERS) for method in methods]
        last_rank = len(methods) if len(methods) == len(comparison.ranks) else max(math.ceil(ranks[-1]), 2)
        scale_width = min(max(_SCALE_WIDTH_PER_METHOD * len(methods), _MIN_SCALE_WIDTH), _MAX_SCALE_WIDTH)
        ranks_per_inch = (last_rank - 1) / scale_width
        bars = _stack_bars(comparison, _BAR_OVERHANG * ranks_per_inch)
        top = _BAR_SPACING + max((depth for _, _, depth in bars), default=0)

        # The better half is named on the left and the rest on the right, from the outside in, so that no lines cross.
        half = math.ceil(len(methods) / 2)
        left_depths = _stack_labels(labels[:half], top)
        right_depths = _stack_labels(labels[half:][::-1], top)
        depth = max(left_depths[-1], right_depths[-1])
        has_ruler = comparison.can_detect and comparison.critical_difference is not None
        panel = _make_panel(labels[:half], labels[half:], scale_width, depth, has_ruler)
        _draw_scale(panel, last_rank, comparison)

        reach = _RANK_WIDTH * ranks_per_inch
        for label, rank, row in zip(labels[:half], ranks[:half], left_depths, strict=False):
            _draw_method(panel, label, rank, (1 - reach, row), is_left=True)
        for label, rank, row in zip(labels[half:][::-1], ranks[half:][::-1], right_depths, strict=False):
            _draw_method(panel, label, rank, (last_rank + reach, row), is_left=False)
        for start, end, row in bars:
            panel.plot([start, end], [row, row], color=_BAR_COLOUR, linewidth=3, solid_capstyle="butt", clip_on=False)
        return export_figure(panel.figure.figure, name, caption)


def _stack_bars(comparison: Comparison, overhang: float) -> list[tuple[float, float, float]]:
    """Return the two ends and the depth of each group's bar. Bars that lie well apart share a row."""
    bars = []
    row_ends: dict[int, float] = {}
    for group in comparison.find_groups():
        start = comparison.ranks[group[0]].mean_rank - overhang
        end = comparison.ranks[group[-1]].mean_rank + overhang
        row = next((row for row, row_end in row_ends.items() if row_end + 4 * overhang < start), len(row_ends))
        row_ends[row] = end
        bars.append((start, end, (row + 1) * _BAR_SPACING))
    return bars


def _stack_labels(labels: Sequence[str], top: float) -> list[float]:
    """Return the depth of the middle of each label, followed by the depth at which the last one ends."""
    depths = []
    for label in labels:
        height = _TEXT_LINE_HEIGHT * (label.count("\n") + 1) + _ROW_GAP
        depths.append(top + height / 2)
        top += height
    return [*depths, top]


def _measure_width(labels: Sequence[str]) -> float:
    """Return the width in inches of the longest line, with a tenth more for a viewer whose font is wider."""
    lines = (line for label in labels for line in label.splitlines())
    widths = (text_to_path.get_text_width_height_descent(line, FontProperties(), ismath=False)[0] for line in lines)
    return 1.1 * max(widths, default=0) / _POINTS_PER_INCH


def _make_panel(
    left_labels: Sequence[str], right_labels: Sequence[str], scale_width: float, depth: float, has_ruler: bool
) -> Axes:
    """Return the panel below the scale, in a figure that has just enough room for the labels on both sides."""
    beside_labels = _RANK_WIDTH + 2 * _MARGIN
    left = _measure_width(left_labels) + beside_labels
    width = left + scale_width + _measure_width(right_labels) + beside_labels
    height = _MARGIN + depth + _SCALE_HEIGHT + (_RULER_HEIGHT if has_ruler else 0)
    drawing = figure.Figure((width, height))
    panel = drawing.add_axes((left / width, _MARGIN / height, scale_width / width, depth / height))
    panel.set_ylim(depth, 0)
    return panel


def _draw_scale(panel: Axes, last_rank: int, comparison: Comparison) -> None:
    """Draw the scale of ranks. Its title says if nothing was tested, since a figure may lose its caption."""
    panel.set_xlim(1, last_rank)
    panel.spines[["left", "bottom"]].set_visible(False)
    panel.spines["top"].set_visible(True)
    panel.set_yticks([])
    panel.xaxis.tick_top()
    panel.xaxis.set_label_position("top")
    round_ranks = ticker.MaxNLocator(_MAX_TICKS, integer=True, steps=[1, 2, 5, 10]).tick_values(1, last_rank)
    panel.set_xticks([1, *(rank for rank in round_ranks if 1 < rank <= last_rank)])
    panel.xaxis.set_major_formatter("{x:.0f}")
    title = "mean rank"
    if not comparison.can_detect:
        title += " (too few data to test)" if comparison.test else " (not tested)"
    panel.set_xlabel(title)
    if comparison.can_detect and comparison.critical_difference is not None:
        ends = [1, 1 + comparison.critical_difference]
        panel.plot(ends, [-_SCALE_HEIGHT] * 2, color="black", linewidth=1, marker="|", clip_on=False)
        label = f"critical difference: {comparison.critical_difference:.2f}"
        panel.text(1, -_SCALE_HEIGHT - _MARGIN, label)


def _draw_method(panel: Axes, label: str, rank: float, end: tuple[float, float], is_left: bool) -> None:
    """Draw a line from a method's place on the scale to the point `end`, and write its name and mean rank there."""
    end_rank, depth = end
    panel.plot([rank, rank, end_rank], [0, depth, depth], color=_LINE_COLOUR, linewidth=0.7, clip_on=False)
    outwards = -1 if is_left else 1
    name_side = "right" if is_left else "left"
    rank_side = "left" if is_left else "right"
    placement: dict[str, Any] = {"xy": end, "textcoords": "offset points", "annotation_clip": False}
    panel.annotate(label, xytext=(4 * outwards, 0), ha=name_side, va="center", **placement)
    panel.annotate(f"{rank:.2f}", xytext=(-outwards, 2), ha=rank_side, color=_LINE_COLOUR, **placement)
