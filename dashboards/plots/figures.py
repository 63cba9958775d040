"""What a report's plots share: their style, their panels, and becoming vector files."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import figure, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D

from dashboards.blocks import Figure, printable
from dashboards.statistics.summary import Estimate

# Okabe and Ito's colours. Each series also has a marker and dashes of its own.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777"
_MARKERS, _DASHES = "osD^vPX*<>h", ("-", "--", "-.", ":")
MOST_SERIES, MOST_PANELS = len(_COLOURS), 12
_STYLE: Any = {
    # A dollar in a name is a dollar.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "causal-sweeps",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Whatever the user's own Matplotlib settings are."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def label(text: object, width: int = 38) -> str:
    return textwrap.fill(printable(text), width, max_lines=6, placeholder="…")


def panels_across(panels: int) -> int:
    return 2 if panels == 4 else min(panels, 3)


class Plot:
    """Titled panels, and series that look the same in all of them. Those in `order` do so in other plots too."""

    def __init__(
        self,
        titles: Sequence[str],
        size: tuple[float, float] = (3.2, 2.5),
        across: int = 0,
        order: Sequence[str] = (),
        title_width: int = 38,
    ) -> None:
        across = across or panels_across(len(titles))
        down = math.ceil(len(titles) / across)
        self.figure = figure.Figure((max(size[0] * across, 5), size[1] * down + 0.2), layout="constrained")
        self.panels: list[Axes] = [self.figure.add_subplot(down, across, at + 1) for at in range(len(titles))]
        for panel, title in zip(self.panels, titles, strict=True):
            panel.set_title(label(title, title_width))
        self.figure.set_layout_engine("constrained", h_pad=0.08)
        self._order = list(order) if len(order) <= MOST_SERIES else []
        self._series: dict[str, dict[str, Any]] = {}

    def style(self, series: str, **own: Any) -> dict[str, Any]:
        """It joins the legend."""
        at = sum("own" not in each for each in self._series.values())
        at = self._order.index(series) if series in self._order else at
        usual = {"color": _COLOURS[at % len(_COLOURS)], "marker": _MARKERS[at % len(_MARKERS)]}
        usual |= {"linestyle": _DASHES[at % len(_DASHES)]}
        found = self._series.setdefault(series, {**own, "own": True} if "color" in own else usual | own)
        return {"markersize": 4.5, "linewidth": 1.3} | {name: value for name, value in found.items() if name != "own"}

    def finished(self, name: str, caption: str) -> Figure:
        # Likelihoods of different data have nothing in common.
        curves = [panel for panel in self.panels if panel.containers and "likelihood" not in panel.get_ylabel()]
        curves += [panel for panel in self.panels if panel.get_ylabel() == "F1"]
        for measure in {panel.get_ylabel() for panel in curves} - {""}:
            _share_y([panel for panel in curves if panel.get_ylabel() == measure], measure)
        if self._series:
            width, height = self.figure.get_size_inches()
            names = [label(series, 60) for series in self._series]
            longest = max(len(line) for each in names for line in each.splitlines() or [""])
            across = max(min(len(names), int(width / (0.075 * longest + 0.7))), 1)
            handles = [Line2D([], [], **self.style(series)) for series in self._series]
            legend = self.figure.legend(
                handles, ["x"] * len(names), loc="outside lower center", ncols=across, frameon=False, handlelength=3
            )
            # Afterwards, since Matplotlib hides a label that starts with an underscore.
            for text, each in zip(legend.get_texts(), names, strict=True):
                text.set_text(each)
            self.figure.set_size_inches(width, height + 0.2 * math.ceil(len(names) / across))
        return saved(self.figure, name, caption)


def _share_y(panels: Sequence[Axes], measure: str) -> None:
    least, most = min(panel.dataLim.y0 for panel in panels), max(panel.dataLim.y1 for panel in panels)
    is_log = measure.endswith(("seconds", "tests")) and most > 30 * least > 0
    low, high = min(panel.get_ylim()[0] for panel in panels), max(panel.get_ylim()[1] for panel in panels)
    for panel in panels:
        if is_log:
            log_axis(panel, (least, most), "y")
            panel.set_ylim(least / 1.3, most * 1.3)
        else:
            panel.set_ylim(*((max(low, -0.03), min(high, 1.03)) if measure == "F1" else (low, high)))


def draw_estimates(
    panel: Axes, places: Sequence[float], points: Sequence[Estimate], metric: str, style: Mapping[str, Any]
) -> None:
    means = np.array([point.mean for point in points])
    errors = np.abs(np.reshape([point.ends(metric) for point in points], (-1, 2)).T - means)
    panel.errorbar(places, means, errors, elinewidth=0.8, capsize=2, **style)


def file_name(*words: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower())


def log_axis(panel: Axes, values: Sequence[float], which: str = "x") -> None:
    """With plain numbers, since Matplotlib's own labels there are formulae."""
    panel.set(**{f"{which}scale": "log"})
    axis = panel.xaxis if which == "x" else panel.yaxis
    is_narrow = max(values) < 30 * min(values)
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=6))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def colour_bar(colours: ScalarMappable, panels: Sequence[Axes], **options: Any) -> None:
    bar = panels[0].figure.colorbar(colours, ax=panels, **options)
    if bar.solids:
        # Matplotlib would make a bitmap of it.
        bar.solids.set(rasterized=False, edgecolor="face")


def saved(drawn: figure.Figure, name: str, caption: str) -> Figure:
    """Without dates, so that the same results give the same bytes."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    drawn.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    drawn.set_layout_engine("none")
    drawn.savefig(svg, format="svg", metadata={"Date": None})
    return Figure(name, caption, svg.getvalue(), pdf.getvalue(), is_narrow=drawn.get_figwidth() < 7.5)
