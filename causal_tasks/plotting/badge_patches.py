"""The badges of evidence on matplotlib axes whose units are a layout's pixels."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from causal_tasks.plotting.badges import (
    BADGES,
    BORDER_COLOUR,
    LEGEND_MARGIN,
    LEGEND_TITLE,
    RADIUS,
    SIGN_WIDTH,
    lay_out_legend,
)
from causal_tasks.plotting.layout import FONT_SIZE


def draw_badges(axes: Axes, placed: Sequence[tuple[np.ndarray, str]], points: float) -> None:
    """Draw each badge at its centre. `points` is the size of one of the layout's pixels on the page."""
    for centre, verdict in placed:
        badge = BADGES[verdict]
        disc = Circle(tuple(centre), RADIUS, facecolor=badge.fill, edgecolor=BORDER_COLOUR, linewidth=0.8 * points)
        disc.set_zorder(3)
        axes.add_artist(disc)
        for line in badge.lines:
            x, y = (centre + np.array(line)).T
            axes.add_artist(
                Line2D(x, y, color=badge.ink, linewidth=SIGN_WIDTH * points, solid_capstyle="round", zorder=3)
            )


def draw_legend(axes: Axes, counts: Mapping[str, int], left: float, y: float, points: float) -> None:
    """Draw one row that names each badge, with its number of edges."""
    size = 0.95 * FONT_SIZE * points
    axes.text(left + LEGEND_MARGIN, y, LEGEND_TITLE, va="center", fontsize=size)
    for x, verdict, text in lay_out_legend(counts):
        draw_badges(axes, [(np.array([left + x, y]), verdict)], points)
        axes.text(left + x + RADIUS + 5, y, text, va="center", fontsize=size)
