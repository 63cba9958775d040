"""This module gives a report's plots their style and their panels, and turns them into vector files."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import figure, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.text import Text

from dashboards.blocks import Figure, make_printable
from dashboards.statistics.summary import Estimate

# These are Okabe and Ito's colours, and a grey. Each series also has a marker and dashes of its own.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
_MARKERS = "osD^vPX*<>h"
_DASHES = ("-", "--", "-.", ":")
MAX_SERIES = len(_COLOURS)
MAX_PANELS = 12
_SERIES_DEFAULTS = {"markersize": 4.5, "linewidth": 1.3}
_SETTINGS: Any = {
    # A dollar sign in a name must not start a formula.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "causal-sweeps",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# These lengths are in inches.
PANEL_SIZE = (3.2, 2.5)
_MIN_FIGURE_WIDTH = 5
_MAX_NARROW_WIDTH = 7.5
# Text of the usual size can still be read if a figure of this width shrinks to a window of 800 pixels.
_MAX_FIGURE_WIDTH = 9.9
_FIGURE_PADDING = 0.2
_LEGEND_CHARACTER_WIDTH = 0.075
_LEGEND_HANDLE_WIDTH = 0.7
_LEGEND_ROW_HEIGHT = 0.2
_LEGEND_LABEL_CHARACTERS = 60
# Values whose largest is this many times their smallest span a wide range, which calls for powers of ten.
_WIDE_RANGE_RATIO = 30
# An axis reaches beyond its data by this factor if it is logarithmic, and beyond 0 and 1 by this much if it shows F1.
_LOG_MARGIN = 1.3
_F1_MARGIN = 0.03
_CSS_PIXELS_PER_INCH = 96
_POINTS_PER_INCH = 72
_MIN_READABLE_PIXELS = 9


@contextmanager
def use_report_style() -> Iterator[None]:
    """Draw in the report's style within this block, whatever the user's own Matplotlib settings are."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def wrap_label(text: object, width: int = 38) -> str:
    """Return printable text in at most six lines of `width` characters."""
    return textwrap.fill(make_printable(text), width, max_lines=6, placeholder="…")


def count_panel_columns(panel_count: int) -> int:
    """Return the number of panels in a row. That is at most three, and four panels make a square."""
    return 2 if panel_count == 4 else min(panel_count, 3)


def count_fitting_panels(panel_width: float) -> int:
    """Return how many panels of this width in inches fit in a row that a narrow window can show."""
    return max(int(_MAX_FIGURE_WIDTH / panel_width), 1)


class Plot:
    """A `Plot` is a grid of titled panels, in all of which a series looks the same.

    Args:
        titles: The title of each panel.
        size: The width and height of a panel in inches.
        across: The number of panels in a row. With 0, it follows from the number of panels.
        order: The names of series that keep their look from one plot to the next. It is ignored if there are more of
            them than colours.
        title_width: The number of characters in a line of a title.
    """

    def __init__(
        self,
        titles: Sequence[str],
        size: tuple[float, float] = PANEL_SIZE,
        across: int = 0,
        order: Sequence[str] = (),
        title_width: int = 38,
    ) -> None:
        columns = across or count_panel_columns(len(titles))
        rows = math.ceil(len(titles) / columns)
        panel_width, panel_height = size
        width = max(panel_width * columns, _MIN_FIGURE_WIDTH)
        self.figure = figure.Figure((width, panel_height * rows + _FIGURE_PADDING), layout="constrained")
        self.panels: list[Axes] = []
        for number, title in enumerate(titles, start=1):
            panel = self.figure.add_subplot(rows, columns, number)
            panel.set_title(wrap_label(title, title_width))
            self.panels.append(panel)
        self.figure.set_layout_engine("constrained", h_pad=0.08)
        self._order = list(order) if len(order) <= MAX_SERIES else []
        self._styles: dict[str, dict[str, Any]] = {}
        self._colours_used = 0

    def add_series(self, series: str, **overrides: Any) -> dict[str, Any]:
        """Add a series to the legend, and return the keyword arguments with which to plot it.

        The first call for a series fixes its look. Unless `overrides` has a `color`, the series takes the next colour,
        marker and dashes.
        """
        if series not in self._styles:
            automatic = {} if "color" in overrides else self._take_next_style(series)
            self._styles[series] = _SERIES_DEFAULTS | automatic | overrides
        return dict(self._styles[series])

    def finish(self, name: str, caption: str, annotate: Callable[[], None] | None = None) -> Figure:
        """Give comparable panels one scale, add the legend, and return the plot as a block of a report.

        `annotate` is called once the panels have their final sizes and limits.
        """
        # The likelihoods of different data sets are not comparable.
        comparable = [panel for panel in self.panels if panel.containers and "likelihood" not in panel.get_ylabel()]
        comparable += [panel for panel in self.panels if panel.get_ylabel() == "F1"]
        for measure in {panel.get_ylabel() for panel in comparable} - {""}:
            _share_y_axis([panel for panel in comparable if panel.get_ylabel() == measure], measure)
        if self._styles:
            self._add_legend()
        if annotate:
            self.figure.draw_without_rendering()
            annotate()
        return export_figure(self.figure, name, caption)

    def _take_next_style(self, series: str) -> dict[str, Any]:
        position = self._order.index(series) if series in self._order else self._colours_used
        self._colours_used += 1
        return {
            "color": _COLOURS[position % len(_COLOURS)],
            "marker": _MARKERS[position % len(_MARKERS)],
            "linestyle": _DASHES[position % len(_DASHES)],
        }

    def _add_legend(self) -> None:
        """Add a legend below the panels, with as many columns as fit, and make the figure taller to hold it."""
        width, height = self.figure.get_size_inches()
        names = [wrap_label(series, _LEGEND_LABEL_CHARACTERS) for series in self._styles]
        longest_line = max((len(line) for name in names for line in name.splitlines()), default=0)
        column_width = _LEGEND_CHARACTER_WIDTH * longest_line + _LEGEND_HANDLE_WIDTH
        columns = max(min(len(names), int(width / column_width)), 1)
        handles = [Line2D([], [], **style) for style in self._styles.values()]
        # The names are filled in afterwards, since Matplotlib hides a label that starts with an underscore.
        placeholders = ["x"] * len(names)
        legend = self.figure.legend(
            handles, placeholders, loc="outside lower center", ncols=columns, frameon=False, handlelength=3
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)
        self.figure.set_size_inches(width, height + _LEGEND_ROW_HEIGHT * math.ceil(len(names) / columns))


def _share_y_axis(panels: Sequence[Axes], measure: str) -> None:
    """Give panels the same limits. Times and numbers of tests get a logarithmic axis if their range is wide."""
    smallest = min(panel.dataLim.y0 for panel in panels)
    largest = max(panel.dataLim.y1 for panel in panels)
    if measure.endswith(("seconds", "tests")) and smallest > 0 and largest > _WIDE_RANGE_RATIO * smallest:
        for panel in panels:
            set_log_axis(panel, (smallest, largest), "y")
            panel.set_ylim(smallest / _LOG_MARGIN, largest * _LOG_MARGIN)
        return
    bottom = min(panel.get_ylim()[0] for panel in panels)
    top = max(panel.get_ylim()[1] for panel in panels)
    if measure == "F1":
        bottom = max(bottom, -_F1_MARGIN)
        top = min(top, 1 + _F1_MARGIN)
    for panel in panels:
        panel.set_ylim(bottom, top)


def draw_estimates(
    panel: Axes, places: Sequence[float], points: Sequence[Estimate], metric: str, style: Mapping[str, Any]
) -> None:
    """Plot the means of `points` at the x values `places`, with their intervals as error bars."""
    means = np.array([point.mean for point in points])
    interval_ends = np.reshape([point.compute_interval(metric) for point in points], (-1, 2))
    errors = np.abs(interval_ends.T - means)
    panel.errorbar(places, means, errors, elinewidth=0.8, capsize=2, **style)


def format_file_name(*words: str) -> str:
    """Join words into a file name of small letters, digits and hyphens."""
    return re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower())


def set_log_axis(panel: Axes, values: Sequence[float], which: str = "x") -> None:
    """Make the `x` or `y` axis logarithmic, with plain numbers as labels, since Matplotlib's own are formulae."""
    panel.set(**{f"{which}scale": "log"})
    axis = panel.xaxis if which == "x" else panel.yaxis
    is_narrow = max(values) < _WIDE_RANGE_RATIO * min(values)
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=6))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def add_colour_bar(colours: ScalarMappable, panels: Sequence[Axes], **options: Any) -> None:
    """Add a colour bar beside the panels. The `options` go to Matplotlib's `colorbar`."""
    bar = panels[0].figure.colorbar(colours, ax=panels, **options)
    if bar.solids:
        # Matplotlib would otherwise embed the bar as a bitmap.
        bar.solids.set(rasterized=False, edgecolor="face")


def export_figure(drawing: figure.Figure, name: str, caption: str) -> Figure:
    """Return a Matplotlib figure as SVG and PDF. They hold no dates, so the same results give the same bytes."""
    pdf = io.BytesIO()
    drawing.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    # The SVG reuses the layout that was computed for the PDF.
    drawing.set_layout_engine("none")
    svg = io.BytesIO()
    drawing.savefig(svg, format="svg", metadata={"Date": None})
    width = math.ceil(drawing.get_figwidth() * _CSS_PIXELS_PER_INCH)
    min_width = math.floor(width * _compute_min_scale(drawing))
    is_narrow = drawing.get_figwidth() < _MAX_NARROW_WIDTH
    return Figure(name, caption, svg.getvalue(), pdf.getvalue(), width, min_width, is_narrow)


def _compute_min_scale(drawing: figure.Figure) -> float:
    """Return the factor by which a figure may shrink on a screen before its smallest text cannot be read."""
    sizes = [float(text.get_fontsize()) for text in drawing.findobj(Text) if text.get_text()]
    smallest_pixels = min(sizes, default=math.inf) * _CSS_PIXELS_PER_INCH / _POINTS_PER_INCH
    return min(_MIN_READABLE_PIXELS / smallest_pixels, 1)
