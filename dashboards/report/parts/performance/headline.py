"""This module draws the figure that opens a report."""

from collections.abc import Sequence
from itertools import islice

from matplotlib.axes import Axes

from causal_tasks.errors import count_shown
from dashboards.blocks import Figure
from dashboards.plots.figures import Plot, count_fitting_panels, wrap_label
from dashboards.report.leaderboards import Leaderboard
from dashboards.report.wording import keep_first
from dashboards.statistics.metric_names import format_metric_name

_MAX_METHODS = 10
_LEADER_COLOUR = "#D55E00"
_OTHER_COLOUR = "#0072B2"
_DROPPED_COLOUR = "#999999"
_LABEL_CHARACTERS = 36
_MAX_EXTRA_LABEL_LINES = 3
# These lengths are in inches.
_PLOT_AREA_WIDTH = 2.9
_CHARACTER_WIDTH = 0.075
_ROW_HEIGHT = 0.24
_EXTRA_LINE_HEIGHT = 0.14
_TITLE_AND_AXIS_HEIGHT = 0.8


def draw_headline_figure(leaderboards: Sequence[Leaderboard]) -> Figure:
    """Draw the best methods' means and intervals, with a panel for each leaderboard."""
    method_count = max(len(leaderboard.scores) for leaderboard in leaderboards)
    rows = max(count_shown(len(leaderboard.scores), _MAX_METHODS) for leaderboard in leaderboards)
    titles = [_format_title(leaderboard) for leaderboard in leaderboards]
    width, height = _compute_panel_size(leaderboards, rows)
    plot = Plot(titles, (width, height), across=min(len(leaderboards), count_fitting_panels(width)))
    for panel, leaderboard in zip(plot.panels, leaderboards, strict=True):
        _draw_leaderboard(panel, leaderboard)
    units = " or the ".join(dict.fromkeys(leaderboard.sampling_unit for leaderboard in leaderboards))
    caption = (
        f"The figure shows each method's mean score, best first, with its 95% interval over the {units}. "
        "Two methods can differ significantly although their intervals overlap, because the tests are paired."
    )
    if any(leaderboard.dropped for leaderboard in leaderboards):
        caption += " A method that the race dropped is grey, and is placed by its gap on the seeds that it ran."
    if method_count > count_shown(method_count, _MAX_METHODS):
        caption += f" Only the best {_MAX_METHODS} methods are drawn."
    return plot.finish("headline", caption)


def _format_title(leaderboard: Leaderboard) -> str:
    if len(leaderboard.datasets) == 1:
        return f"{leaderboard.datasets[0]} ({leaderboard.kind})"
    return f"{len(leaderboard.datasets)} {leaderboard.kind} data sets"


def _compute_panel_size(leaderboards: Sequence[Leaderboard], rows: int) -> tuple[float, float]:
    """Return a width and a height that leave room for the longest name, which may wrap."""
    longest_name = max(len(name) for leaderboard in leaderboards for name in islice(leaderboard.scores, rows))
    extra_lines = min(longest_name // (_LABEL_CHARACTERS + 1), _MAX_EXTRA_LABEL_LINES)
    width = _PLOT_AREA_WIDTH + _CHARACTER_WIDTH * min(longest_name, _LABEL_CHARACTERS)
    height = (_ROW_HEIGHT + _EXTRA_LINE_HEIGHT * extra_lines) * rows + _TITLE_AND_AXIS_HEIGHT
    return width, height


def _draw_leaderboard(panel: Axes, leaderboard: Leaderboard) -> None:
    names = keep_first(leaderboard.scores, _MAX_METHODS)
    for row, name in enumerate(names):
        score = leaderboard.scores[name]
        colour = _LEADER_COLOUR if row == 0 else _OTHER_COLOUR
        if name in leaderboard.dropped:
            colour = _DROPPED_COLOUR
        panel.plot(score.compute_interval(leaderboard.metric), [row, row], color=colour, linewidth=1.4)
        panel.plot(score.mean, row, "D" if row == 0 else "o", color=colour, markersize=5)
    panel.set_yticks(range(len(names)), [wrap_label(name, _LABEL_CHARACTERS) for name in names])
    panel.set(ylim=(len(names) - 0.4, -0.6), xlabel=format_metric_name(leaderboard.metric))
    panel.locator_params(axis="x", nbins=5)
    panel.grid(axis="x", color="#E4E4E4")
