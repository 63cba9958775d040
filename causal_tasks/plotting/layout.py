"""Where a graph's nodes and edges go on a page. It depends on the reference graph alone, so pictures line up."""

import math
import re
import unicodedata
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from causal_tasks.graphs.graph import Graph, Pair

FONT_SIZE = 13
LINE_HEIGHT = 15
_CHARACTER_WIDTH = 7.6
_LINE_CHARACTERS = 20
_PIECES = re.compile(r"[^ _/-]{1,24}[ _/-]?|[ _/-]")
_GAP = 44
_MARGIN = 100
_BENDS = (0, 22, -22, 45, -45, 70, -70, 100, -100, 135, -135, 175, -175, 220, -220)
_ALONG = np.linspace(0, 1, 121)[:, None]


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    half_width: float
    half_height: float
    lines: tuple[str, ...]


class Layout:
    """A DAG in layers from causes down to effects; anything else on an ellipse."""

    def __init__(self, reference: Graph) -> None:
        lines = {node: _wrapped(node) for node in reference.nodes}
        halves = {
            node: (max(map(_width, text)) / 2 + 8, len(text) * LINE_HEIGHT / 2 + 6) for node, text in lines.items()
        }
        is_layered = reference.edges and reference.is_dag
        centres = _in_layers(reference, halves) if is_layered else _on_ellipse(reference.nodes, halves)
        self._index = {node: i for i, node in enumerate(reference.nodes)}
        self._halves = np.array([halves[node] for node in reference.nodes])
        self._centres = np.array([centres[node] for node in reference.nodes], dtype=float)
        self._centres += (_MARGIN, _MARGIN / 4) - (self._centres - self._halves).min(axis=0)
        self.width, self.height = (self._centres + self._halves).max(axis=0) + np.array([_MARGIN, _MARGIN / 4])
        self.boxes = {
            node: Box(x, y, *halves[node], lines[node]) for node, (x, y) in zip(lines, self._centres, strict=True)
        }
        self._bends: dict[Pair, float] = {}

    def curve(self, source: str, target: str, shift: float = 0) -> np.ndarray:
        """Start, control point and end of a quadratic curve between two boxes' borders, bent to miss other boxes.

        `shift` bends it further to its own left, which parts the two edges of a feedback loop.
        """
        pair = min(source, target), max(source, target)
        if pair not in self._bends:
            self._bends[pair] = min(_BENDS, key=lambda bend: self._obstruction(*pair, bend))
        bend = self._bends[pair] * (1 if source == pair[0] else -1) + shift
        points = self._points(source, target, bend)
        inside = self._inside(points, 3)
        first = int(np.argmin(inside[:, self._index[source]]))
        last = len(points) - 1 - int(np.argmin(inside[::-1, self._index[target]]))
        # The control point that takes the shortened curve through its own midpoint.
        middle = (points[(first + last) // 2] + points[(first + last + 1) // 2]) / 2
        return np.array([points[first], 2 * middle - (points[first] + points[last]) / 2, points[last]])

    def _points(self, source: str, target: str, bend: float) -> np.ndarray:
        start, end = self._centres[self._index[source]], self._centres[self._index[target]]
        along = end - start
        across = np.array([along[1], -along[0]]) / np.hypot(*along)
        return start + _ALONG * along + 4 * _ALONG * (1 - _ALONG) * bend * across

    def _inside(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Points by boxes."""
        across = np.abs(points[:, :1] - self._centres[:, 0]) < self._halves[:, 0] + margin
        return across & (np.abs(points[:, 1:] - self._centres[:, 1]) < self._halves[:, 1] + margin)

    def _obstruction(self, source: str, target: str, bend: float) -> int:
        points = self._points(source, target, bend)[::3]
        hits = self._inside(points, 7)
        hits[:, [self._index[source], self._index[target]]] = False
        return int(hits.sum() + 10 * ((points < 4) | (points > (self.width - 4, self.height - 4))).sum())


def _wrapped(name: str) -> tuple[str, ...]:
    lines = [""]
    for piece in _PIECES.findall(name):
        if lines[-1] and len((lines[-1] + piece).rstrip()) > _LINE_CHARACTERS:
            lines.append("")
        lines[-1] += piece
    return tuple(line.strip() for line in lines)


def _width(line: str) -> float:
    units = sum(1.8 if unicodedata.east_asian_width(c) in "WF" else 1.25 if c.isupper() else 1 for c in line)
    return _CHARACTER_WIDTH * units


def _on_ellipse(nodes: tuple[str, ...], halves: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    radii = [(2 * max(half[axis] for half in halves.values()) + _GAP) * max(len(nodes), 6) / 5.5 for axis in (0, 1)]
    radii[1] = max(radii[1], 0.7 * radii[0])
    angles = {node: 2 * math.pi * i / len(nodes) for i, node in enumerate(nodes)}
    return {node: (radii[0] * math.sin(angle), -radii[1] * math.cos(angle)) for node, angle in angles.items()}


def _in_layers(dag: Graph, halves: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    parents = dag.parents()
    children: dict[str, list[str]] = {node: [] for node in dag.nodes}
    for cause, effect in dag.arrows:
        children[cause].append(effect)
    depth: dict[str, int] = {}
    for node in dag.causal_order():
        depth[node] = max((depth[parent] + 1 for parent in parents[node]), default=0)
    # A cause sits just above its nearest effect, which shortens the edges.
    for node in reversed(dag.causal_order()):
        depth[node] = min((depth[child] - 1 for child in children[node]), default=depth[node])
    layers = [[node for node in dag.nodes if depth[node] == level] for level in sorted(set(depth.values()))]
    widest = max(sum(2 * halves[node][0] + _GAP for node in layer) for layer in layers)
    width = max(widest, 85 * len(layers))
    x = dict.fromkeys(dag.nodes, 0.0)
    # Sorting each layer by its neighbours' mean position untangles most crossings.
    for level, layer in [*enumerate(layers)] * 4:
        layer.sort(key=lambda node: fmean([x[other] for other in parents[node] + children[node]] or [x[node]]))
        spare = (width - sum(2 * halves[node][0] for node in layer)) / len(layer)
        # Lone nodes alternate sides, or their edges would all lie on one line.
        edge = spare / 2 - width / 2 + (width / 7 * (-1) ** level if len(layer) == 1 else 0)
        for node in layer:
            x[node] = edge + halves[node][0]
            edge += 2 * halves[node][0] + spare
    row_height = 2 * max(half[1] for half in halves.values()) + _GAP + 6
    return {node: (x[node], level * row_height) for level, layer in enumerate(layers) for node in layer}
