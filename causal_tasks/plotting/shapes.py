"""This module defines the plain shapes that a picture is made of.

Lengths are in pixels, with x to the right and y downwards. Colours are written as `#RRGGBB`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

WHITE = "#FFFFFF"
FONT_SIZE = 13
LINE_HEIGHT = 15
# Room for text is measured for Helvetica. Backends that use the wider DejaVu Sans shrink it by this factor.
DEJAVU_SCALE = 0.95


class Curve(NamedTuple):
    """A `Curve` is a quadratic Bézier curve.

    Attributes:
        points: A 3 x 2 array, whose rows are the start, the control point and the end.
        colour: The colour of the line.
        width: The width of the line.
        dashes: The lengths of dashes and gaps in turn. A solid line has none.
    """

    points: np.ndarray
    colour: str
    width: float
    dashes: tuple[float, ...] = ()


class Polyline(NamedTuple):
    """A `Polyline` joins the rows of `points` with straight lines, and has round ends."""

    points: np.ndarray
    colour: str
    width: float


class Polygon(NamedTuple):
    """A `Polygon` fills the area within the rows of `points`, and has no outline."""

    points: np.ndarray
    fill: str


class Circle(NamedTuple):
    """A `Circle` is a filled disc with an outline, centred on (x, y)."""

    x: float
    y: float
    radius: float
    fill: str
    outline: str
    outline_width: float = 1.0


class Rectangle(NamedTuple):
    """A `Rectangle` is a filled box with an outline and rounded corners."""

    left: float
    top: float
    width: float
    height: float
    corner_radius: float
    fill: str
    outline: str
    outline_width: float = 1.0


class Text(NamedTuple):
    """A `Text` holds black lines of literal text, which no backend may read as markup or mathematics.

    The lines are centred vertically on `y`. They start at `x`, or are centred on it if `is_centred` is set.
    """

    x: float
    y: float
    lines: tuple[str, ...]
    is_centred: bool = False
    size: float = FONT_SIZE
    is_bold: bool = False

    def locate_lines(self) -> list[tuple[str, float]]:
        """Return each line with the y of its middle."""
        first_y = self.y - (len(self.lines) - 1) * LINE_HEIGHT / 2
        return [(line, first_y + row * LINE_HEIGHT) for row, line in enumerate(self.lines)]


Shape = Curve | Polyline | Polygon | Circle | Rectangle | Text


class Group(NamedTuple):
    """A `Group` holds the shapes of one thing, such as a node, an edge or a badge.

    Attributes:
        name: The kind of thing, which becomes its class in an SVG.
        members: Shapes and further groups, from back to front.
        tooltip: The text to show under the pointer, in backends that can.
        offset: The position of the members' origin, if it differs from that of the enclosing group.
    """

    name: str
    members: Sequence["Shape | Group"]
    tooltip: str = ""
    offset: tuple[float, float] | None = None


class Scene(NamedTuple):
    """A `Scene` is a whole picture. It has a white background, and lists its members from back to front."""

    width: float
    height: float
    members: Sequence[Shape | Group]

    def flatten(self) -> Iterator[Shape]:
        """Yield every shape from back to front, without groups and in the coordinates of the whole picture."""
        return _flatten(self.members, 0, 0)


def sample_curve(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return a row of x and y for each of `shares`, which run from 0 to 1 along a quadratic Bézier curve."""
    start, control, end = points
    along = shares[:, None]
    return np.asarray((1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end)


def _flatten(members: Sequence[Shape | Group], right: float, down: float) -> Iterator[Shape]:
    for member in members:
        if isinstance(member, Group):
            x, y = member.offset or (0, 0)
            yield from _flatten(member.members, right + x, down + y)
        elif isinstance(member, Rectangle):
            yield member._replace(left=member.left + right, top=member.top + down)
        elif isinstance(member, Circle | Text):
            yield member._replace(x=member.x + right, y=member.y + down)
        else:
            yield member._replace(points=member.points + np.array([right, down]))
