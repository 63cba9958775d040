"""This module writes names beside the points of a panel, and moves them apart where they would cover each other."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from dashboards.plots.figures import wrap_label

_FONT_SIZE = 8
_LINE_CHARACTERS = 24
_COLOUR = "#444444"
# These lengths are in points. The size of a text is estimated, since it is not known until the figure is laid out.
_CHARACTER_WIDTH = 4.9
_LINE_HEIGHT = 10
_GAP = 8
_MARKER_RADIUS = 4
_POINTS_PER_INCH = 72


class PointLabel(NamedTuple):
    """A `PointLabel` holds a name, and the values on the two axes at which it belongs."""

    text: str
    x: float
    y: float


class _Box(NamedTuple):
    """A `_Box` is a rectangle, in points from the lower left corner of a panel."""

    left: float
    bottom: float
    width: float
    height: float

    def overlaps(self, other: "_Box") -> bool:
        """Return whether the two rectangles share any area."""
        is_beside = self.left >= other.left + other.width or other.left >= self.left + self.width
        is_above_or_below = self.bottom >= other.bottom + other.height or other.bottom >= self.bottom + self.height
        return not is_beside and not is_above_or_below


def label_points(panel: Axes, labels: Sequence[PointLabel], points: Sequence[tuple[float, float]]) -> None:
    """Write each label at the nearest free place beside its point, with a line that leads to the point.

    Args:
        panel: The panel, whose points are drawn and whose limits are final.
        labels: The labels to write.
        points: All the panel's points, which no label should cover.
    """
    size = np.array(panel.bbox.size) / panel.figure.dpi * _POINTS_PER_INCH
    to_fractions = panel.transData + panel.transAxes.inverted()
    corners = to_fractions.transform(points) * size - _MARKER_RADIUS
    taken = [_Box(left, bottom, 2 * _MARKER_RADIUS, 2 * _MARKER_RADIUS) for left, bottom in corners]
    for label in sorted(labels, key=lambda label: -label.y):
        text = wrap_label(label.text, _LINE_CHARACTERS)
        x, y = to_fractions.transform((label.x, label.y)) * size
        lines = text.splitlines()
        width = _CHARACTER_WIDTH * max(map(len, lines))
        height = _LINE_HEIGHT * len(lines)
        sides = [_Box(left, y - height / 2, width, height) for left in (x + _GAP, x - _GAP - width)]
        fitting = [side for side in sides if 0 <= side.left <= size[0] - width]
        box = _find_free_box(fitting or sides, taken, panel_height=size[1])
        is_on_right = box.left > x
        taken.append(box)
        panel.annotate(
            text,
            (label.x, label.y),
            xytext=(_GAP if is_on_right else -_GAP, box.bottom + height / 2 - y),
            textcoords="offset points",
            horizontalalignment="left" if is_on_right else "right",
            verticalalignment="center",
            fontsize=_FONT_SIZE,
            color=_COLOUR,
            arrowprops={"arrowstyle": "-", "linewidth": 0.5, "color": _COLOUR, "relpos": (int(not is_on_right), 0.5)},
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5},
            in_layout=False,
        )


def _find_free_box(wanted: Sequence[_Box], taken: Sequence[_Box], panel_height: float) -> _Box:
    """Return the wanted box that is free after the least move down or up, or the first if the panel has no room."""
    for steps in range(int(2 * panel_height / _LINE_HEIGHT)):
        for side, direction in product(wanted, (1, -1)):
            box = side._replace(bottom=side.bottom + direction * steps * _LINE_HEIGHT / 2)
            is_inside = 0 <= box.bottom <= panel_height - box.height
            if is_inside and not any(box.overlaps(other) for other in taken):
                return box
    return wanted[0]
