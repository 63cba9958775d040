"""The badge on an edge that shows what the data said about it.

Colours, dashes and widths are taken by the truth and by probabilities, so a badge is black and white. Its sign is drawn
with lines, and needs no font.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.graphs.verdicts import CONTRADICTED, SUPPORTED, UNDECIDED, UNTESTED

RADIUS = 7.0
SIGN_WIDTH = 1.5
BORDER_COLOUR = "#222222"
LEGEND_TITLE = "The data:"
LEGEND_HEIGHT = 28
LEGEND_MARGIN = 16
_LEGEND_START = 96
_LEGEND_STEP = 135
# Where a badge may go, as shares of its edge's length, the best first.
_PLACES = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.72])
_SAMPLES = np.linspace(0, 1, 41)


class Badge(NamedTuple):
    """A disc with a sign. Each of `lines` is a run of points in pixels from the centre, with y downwards."""

    fill: str
    ink: str
    lines: Sequence[Sequence[tuple[float, float]]]


_TICK = [[(-3.4, 0.2), (-1.1, 2.8), (3.4, -2.6)]]
_CROSS = [[(-2.8, -2.8), (2.8, 2.8)], [(-2.8, 2.8), (2.8, -2.8)]]
_QUESTION_MARK = [
    [(-2.2, -2.2), (-1.2, -3.8), (1.2, -3.8), (2.2, -2.2), (0.0, 0.0), (0.0, 1.0)],
    [(0.0, 3.7), (0.0, 3.9)],
]
_DASH = [[(-3.0, 0.0), (3.0, 0.0)]]
BADGES = {
    SUPPORTED: Badge("#FFFFFF", "#222222", _TICK),
    CONTRADICTED: Badge("#222222", "#FFFFFF", _CROSS),
    UNDECIDED: Badge("#CCCCCC", "#222222", _QUESTION_MARK),
    UNTESTED: Badge("#FFFFFF", "#777777", _DASH),
}


def place_badges(curves: Sequence[np.ndarray], verdicts: Sequence[str]) -> list[tuple[np.ndarray, str]]:
    """Put each badge on its edge, clear of other edges and badges where that is possible.

    Args:
        curves: The start, control point and end of every edge in the picture.
        verdicts: One for each curve. An empty one gets no badge.

    Returns:
        The centre and the verdict of each badge.
    """
    if not any(verdicts):
        return []
    lines = np.array([_find_points(curve, _SAMPLES) for curve in curves])
    placed: list[tuple[np.ndarray, str]] = []
    for at, verdict in enumerate(verdicts):
        if verdict:
            places = _find_points(curves[at], _PLACES)
            from_badges = _measure_room(places, np.array([centre for centre, _ in placed]), 2 * RADIUS + 1)
            from_edges = _measure_room(places, np.delete(lines, at, axis=0), RADIUS + 3)
            # A covered badge cannot be read at all, so the room from other badges counts for more.
            placed.append((places[np.argmax(10 * from_badges + from_edges)], verdict))
    return placed


def lay_out_legend(counts: Mapping[str, int]) -> list[tuple[float, str, str]]:
    """Return the centre's distance from the left, the verdict and the words of each badge in a legend's one row."""
    return [
        (_LEGEND_START + position * _LEGEND_STEP, verdict, f"{verdict} {count}")
        for position, (verdict, count) in enumerate(counts.items())
    ]


def measure_legend(counts: Mapping[str, int]) -> tuple[float, float]:
    """Return the legend's width and height in pixels. A graph without evidence has no legend."""
    if not counts:
        return 0, 0
    return _LEGEND_START + len(counts) * _LEGEND_STEP, LEGEND_HEIGHT


def _find_points(curve: np.ndarray, shares: np.ndarray) -> np.ndarray:
    along = shares[:, None]
    return np.asarray((1 - along) ** 2 * curve[0] + 2 * along * (1 - along) * curve[1] + along**2 * curve[2])


def _measure_room(places: np.ndarray, obstacles: np.ndarray, enough: float) -> np.ndarray:
    """Return each place's distance from the nearest obstacle, up to `enough`."""
    points = obstacles.reshape(-1, 2)
    distances = np.hypot(places[:, :1] - points[:, 0], places[:, 1:] - points[:, 1])
    return np.asarray(distances.min(axis=1, initial=enough))
