"""This module builds and places the badges that show what the data said about each edge.

Colours, dashes and widths already stand for the truth and for probabilities, so a badge is black and white. Its sign
is drawn with lines, and needs no font.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.graphs.verdicts import CONTRADICTED, SUPPORTED, UNDECIDED, UNTESTED, VERDICT_MEANINGS
from causal_tasks.plotting.shapes import WHITE, Circle, Group, Polyline, Shape, sample_curve

RADIUS = 7.0
_OUTLINE_WIDTH = 0.8
_SIGN_WIDTH = 1.5
_BLACK = "#222222"
# A badge may go at these shares of its edge's length. The best comes first.
_CANDIDATE_SHARES = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.72])
_OBSTACLE_SHARES = np.linspace(0, 1, 41)
# More room than this, between a badge's centre and another badge's centre or an edge, gains nothing.
_ENOUGH_ROOM_FROM_BADGES = 2 * RADIUS + 1
_ENOUGH_ROOM_FROM_EDGES = RADIUS + 3
# A covered badge cannot be read at all, so the room from other badges counts for more than that from edges.
_BADGE_ROOM_WEIGHT = 10


class _BadgeStyle(NamedTuple):
    """A `_BadgeStyle` describes a disc with a sign. Each stroke of the sign lists points relative to the centre."""

    fill: str
    ink: str
    strokes: Sequence[Sequence[tuple[float, float]]]


_TICK = [[(-3.4, 0.2), (-1.1, 2.8), (3.4, -2.6)]]
_CROSS = [[(-2.8, -2.8), (2.8, 2.8)], [(-2.8, 2.8), (2.8, -2.8)]]
_QUESTION_MARK = [
    [(-2.2, -2.2), (-1.2, -3.8), (1.2, -3.8), (2.2, -2.2), (0.0, 0.0), (0.0, 1.0)],
    [(0.0, 3.7), (0.0, 3.9)],
]
_DASH = [[(-3.0, 0.0), (3.0, 0.0)]]
_STYLES = {
    SUPPORTED: _BadgeStyle(WHITE, _BLACK, _TICK),
    CONTRADICTED: _BadgeStyle(_BLACK, WHITE, _CROSS),
    UNDECIDED: _BadgeStyle("#CCCCCC", _BLACK, _QUESTION_MARK),
    UNTESTED: _BadgeStyle(WHITE, "#777777", _DASH),
}


def build_badge(verdict: str, x: float, y: float) -> Group:
    """Return the badge of a verdict, centred on (x, y)."""
    style = _STYLES[verdict]
    shapes: list[Shape] = [Circle(0, 0, RADIUS, style.fill, _BLACK, _OUTLINE_WIDTH)]
    shapes += [Polyline(np.array(stroke), style.ink, _SIGN_WIDTH) for stroke in style.strokes]
    return Group(verdict, shapes, tooltip=f"{verdict}: {VERDICT_MEANINGS[verdict]}", offset=(x, y))


def place_badges(curves: Sequence[np.ndarray], verdicts: Sequence[str]) -> list[tuple[np.ndarray, str]]:
    """Put each badge on its edge, clear of other edges and badges where that is possible.

    Args:
        curves: The start, control point and end of every edge in the picture.
        verdicts: The verdict on each curve. A curve whose verdict is empty gets no badge.

    Returns:
        The centre and the verdict of each badge.
    """
    if not any(verdicts):
        return []
    edge_points = np.array([sample_curve(curve, _OBSTACLE_SHARES) for curve in curves])
    badges: list[tuple[np.ndarray, str]] = []
    for position, verdict in enumerate(verdicts):
        if not verdict:
            continue
        candidates = sample_curve(curves[position], _CANDIDATE_SHARES)
        other_badges = np.array([centre for centre, _ in badges])
        other_edges = np.delete(edge_points, position, axis=0)
        room_from_badges = _measure_room(candidates, other_badges, _ENOUGH_ROOM_FROM_BADGES)
        room_from_edges = _measure_room(candidates, other_edges, _ENOUGH_ROOM_FROM_EDGES)
        best = np.argmax(_BADGE_ROOM_WEIGHT * room_from_badges + room_from_edges)
        badges.append((candidates[best], verdict))
    return badges


def _measure_room(candidates: np.ndarray, obstacles: np.ndarray, enough: float) -> np.ndarray:
    """Return each candidate's distance from the nearest obstacle, up to `enough`."""
    points = obstacles.reshape(-1, 2)
    distances = np.hypot(candidates[:, :1] - points[:, 0], candidates[:, 1:] - points[:, 1])
    return np.asarray(distances.min(axis=1, initial=enough))
