"""This module decides where a graph's nodes and edges go on the page.

A layout depends only on a reference graph, so the pictures of several predictions against one truth line up.
"""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

import numpy as np

from causal_tasks.graphs.algorithms.equivalence import extend_to_dag
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.plotting.shapes import LINE_HEIGHT

# All lengths are in pixels.
_CHARACTER_WIDTH = 7.6
# East Asian characters and capitals are wider than a small letter by these factors.
_WIDE_CHARACTER_FACTOR = 1.8
_CAPITAL_FACTOR = 1.25
_MAX_LINE_CHARACTERS = 20
# A name may break after a space, an underscore, a slash or a hyphen, and within a word of over 24 characters.
_NAME_PIECES = re.compile(r"[^ _/-]{1,24}[ _/-]?|[ _/-]")
_BOX_PADDING_X = 8
_BOX_PADDING_Y = 6
_BOX_GAP = 44
_LAYER_GAP = 50
# A deep graph is widened by this much for each layer, to leave room for the edges that skip layers.
_MIN_WIDTH_PER_LAYER = 85
_SORTING_PASSES = 4
# The side margins are wide, because edges bend out into them.
_MARGINS = np.array([100.0, 25.0])
# An edge tries these sideways distances at its middle, and takes the first of the least obstructed.
_BENDS = (0, 22, -22, 45, -45, 70, -70, 100, -100, 135, -135, 175, -175, 220, -220)
_CURVE_SHARES = np.linspace(0, 1, 121)[:, None]
# An edge keeps these distances from its own two boxes, from other boxes, and from the border of the page.
_END_CLEARANCE = 3
_BOX_CLEARANCE = 7
_BORDER_CLEARANCE = 4
# Leaving the page is this many times worse than passing behind a box.
_OFF_PAGE_PENALTY = 10

_Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    """A `Box` holds a node's centre, half of its size, and its name broken into lines."""

    x: float
    y: float
    half_width: float
    half_height: float
    lines: tuple[str, ...]


class Layout:
    """A `Layout` places a DAG in layers, from causes down to effects, and any other graph on an ellipse.

    Attributes:
        width: The width of the page.
        height: The height of the page.
        boxes: The box of each node, by name.
    """

    def __init__(self, reference: Graph) -> None:
        nodes = reference.nodes
        lines = {node: _wrap_name(node) for node in nodes}
        half_sizes = {node: _measure_half_size(lines[node]) for node in nodes}
        if reference.edges and reference.is_dag:
            centres = _place_in_layers(reference, half_sizes)
        else:
            centres = _place_on_ellipse(nodes, half_sizes)
        self._index = {node: position for position, node in enumerate(nodes)}
        self._half_sizes = np.array([half_sizes[node] for node in nodes])
        self._centres = np.array([centres[node] for node in nodes], dtype=float)
        self._centres += _MARGINS - (self._centres - self._half_sizes).min(axis=0)
        self.width, self.height = ((self._centres + self._half_sizes).max(axis=0) + _MARGINS).tolist()
        self.boxes = {
            node: Box(x, y, *half_sizes[node], lines[node])
            for node, (x, y) in zip(nodes, self._centres.tolist(), strict=True)
        }
        self._bends: dict[Pair, float] = {}

    def route_edge(self, source: str, target: str, extra_bend: float = 0) -> np.ndarray:
        """Return a quadratic curve between the borders of two boxes, bent to miss the other boxes.

        Args:
            source: The node at which the curve starts.
            target: The node at which it ends.
            extra_bend: A further bend to the curve's own left, which parts the two edges of a feedback loop.

        Returns:
            A 3 x 2 array, whose rows are the start, the control point and the end.
        """
        points = self._sample_route(source, target, self._choose_bend(source, target) + extra_bend)
        is_inside = self._find_points_in_boxes(points, _END_CLEARANCE)
        first = int(np.argmin(is_inside[:, self._index[source]]))
        last = len(points) - 1 - int(np.argmin(is_inside[::-1, self._index[target]]))
        # This control point takes the shortened curve through its own midpoint.
        middle = (points[(first + last) // 2] + points[(first + last + 1) // 2]) / 2
        control = 2 * middle - (points[first] + points[last]) / 2
        return np.array([points[first], control, points[last]])

    def _choose_bend(self, source: str, target: str) -> float:
        """Return the least obstructed bend. Both directions of a pair follow the same route."""
        if source > target:
            return -self._choose_bend(target, source)
        if (source, target) not in self._bends:
            self._bends[source, target] = min(_BENDS, key=lambda bend: self._measure_obstruction(source, target, bend))
        return self._bends[source, target]

    def _sample_route(self, source: str, target: str, bend: float) -> np.ndarray:
        """Return points on the parabola between two centres whose middle lies `bend` pixels to the left."""
        start = self._centres[self._index[source]]
        along = self._centres[self._index[target]] - start
        across = np.array([along[1], -along[0]]) / np.hypot(*along)
        return start + _CURVE_SHARES * along + 4 * _CURVE_SHARES * (1 - _CURVE_SHARES) * bend * across

    def _find_points_in_boxes(self, points: np.ndarray, clearance: float) -> np.ndarray:
        """Return whether each point (row) is within `clearance` of each box (column)."""
        is_within_x = np.abs(points[:, :1] - self._centres[:, 0]) < self._half_sizes[:, 0] + clearance
        is_within_y = np.abs(points[:, 1:] - self._centres[:, 1]) < self._half_sizes[:, 1] + clearance
        return is_within_x & is_within_y

    def _measure_obstruction(self, source: str, target: str, bend: float) -> int:
        """Count the points of a route that touch other boxes or leave the page. Every third point is enough."""
        points = self._sample_route(source, target, bend)[::3]
        is_hidden = self._find_points_in_boxes(points, _BOX_CLEARANCE)
        is_hidden[:, [self._index[source], self._index[target]]] = False
        far_corner = (self.width - _BORDER_CLEARANCE, self.height - _BORDER_CLEARANCE)
        is_off_page = (points < _BORDER_CLEARANCE) | (points > far_corner)
        return int(is_hidden.sum() + _OFF_PAGE_PENALTY * is_off_page.sum())


def choose_layout(graph: Graph, truth: Graph | None = None) -> Layout:
    """Return the layout of the truth if there is one, and otherwise that of the graph itself.

    A graph that is not a DAG is laid out as a DAG with its skeleton that reverses as few of its arrows as it can.
    """
    if truth is not None and truth.is_dag:
        return _create_layout(truth)
    reference = graph if truth is None else truth
    parents = extend_to_dag(reference, reference.nodes)
    arrows = [(parent, child) for child in parents for parent in parents[child]]
    return _create_layout(Graph(reference.nodes, arrows))


def measure_text_width(line: str) -> float:
    """Estimate the width of a line of text in pixels, without loading a font."""
    return _CHARACTER_WIDTH * sum(map(_measure_character, line))


@lru_cache(maxsize=64)
def _create_layout(reference: Graph) -> Layout:
    """Lay out a graph. The trials of a sweep share a truth, and so reuse its layout and its routes."""
    return Layout(reference)


def _measure_character(character: str) -> float:
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return _WIDE_CHARACTER_FACTOR
    return _CAPITAL_FACTOR if character.isupper() else 1


def _wrap_name(name: str) -> tuple[str, ...]:
    lines = [""]
    for piece in _NAME_PIECES.findall(name):
        if lines[-1] and len((lines[-1] + piece).rstrip()) > _MAX_LINE_CHARACTERS:
            lines.append("")
        lines[-1] += piece
    return tuple(line.strip() for line in lines)


def _measure_half_size(lines: Sequence[str]) -> _Point:
    half_width = max(map(measure_text_width, lines)) / 2 + _BOX_PADDING_X
    half_height = len(lines) * LINE_HEIGHT / 2 + _BOX_PADDING_Y
    return half_width, half_height


def _place_on_ellipse(nodes: Sequence[str], half_sizes: Mapping[str, _Point]) -> dict[str, _Point]:
    """Return centres that run clockwise from the top of an ellipse."""
    widest = 2 * max(half_width for half_width, _ in half_sizes.values())
    tallest = 2 * max(half_height for _, half_height in half_sizes.values())
    # Dividing by a little less than 2 pi gives each box, and at least six of them, its own share of the rim.
    places = max(len(nodes), 6)
    radius_x = (widest + _BOX_GAP) * places / 5.5
    radius_y = (tallest + _BOX_GAP) * places / 5.5
    # A flatter ellipse would crowd its edges together.
    radius_y = max(radius_y, 0.7 * radius_x)
    angles = {node: 2 * math.pi * position / len(nodes) for position, node in enumerate(nodes)}
    return {node: (radius_x * math.sin(angle), -radius_y * math.cos(angle)) for node, angle in angles.items()}


def _place_in_layers(dag: Graph, half_sizes: Mapping[str, _Point]) -> dict[str, _Point]:
    """Return centres in rows, with every cause above its effects."""
    parents = dag.parents()
    children: dict[str, list[str]] = {node: [] for node in dag.nodes}
    for cause, effect in dag.arrows:
        children[cause].append(effect)
    layers = _assign_layers(dag, parents, children)
    box_widths = {node: 2 * half_sizes[node][0] for node in dag.nodes}
    widest_layer = max(sum(box_widths[node] + _BOX_GAP for node in layer) for layer in layers)
    width = max(widest_layer, _MIN_WIDTH_PER_LAYER * len(layers))
    x = dict.fromkeys(dag.nodes, 0.0)

    def average_neighbours(node: str) -> float:
        neighbours = parents[node] + children[node]
        return fmean([x[neighbour] for neighbour in neighbours]) if neighbours else x[node]

    # Sorting each layer by its neighbours' mean position untangles most crossings.
    for _ in range(_SORTING_PASSES):
        for level, layer in enumerate(layers):
            layer.sort(key=average_neighbours)
            gap = (width - sum(box_widths[node] for node in layer)) / len(layer)
            left = gap / 2 - width / 2
            if len(layer) == 1:
                # Lone nodes alternate sides, or their edges would all lie on one line.
                left += width / 7 * (-1) ** level
            for node in layer:
                x[node] = left + box_widths[node] / 2
                left += box_widths[node] + gap
    row_height = 2 * max(half_height for _, half_height in half_sizes.values()) + _LAYER_GAP
    return {node: (x[node], level * row_height) for level, layer in enumerate(layers) for node in layer}


def _assign_layers(dag: Graph, parents: Mapping[str, list[str]], children: Mapping[str, list[str]]) -> list[list[str]]:
    """Return the nodes of each layer, from the top down."""
    order = dag.causal_order()
    depths: dict[str, int] = {}
    for node in order:
        depths[node] = max((depths[parent] + 1 for parent in parents[node]), default=0)
    # A cause sits just above its nearest effect, which shortens the edges.
    for node in reversed(order):
        depths[node] = min((depths[child] - 1 for child in children[node]), default=depths[node])
    layers: dict[int, list[str]] = {depth: [] for depth in sorted(set(depths.values()))}
    for node in dag.nodes:
        layers[depths[node]].append(node)
    return list(layers.values())
