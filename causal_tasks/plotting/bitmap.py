"""This backend paints a scene as a bitmap with Pillow, for places that take no SVG, such as MLflow's image grids.

Matplotlib would take several times as long, and has settings that all threads share.
"""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from causal_tasks.graphs.edge_probabilities import list_edge_probabilities
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.plotting.scene import build_scene
from causal_tasks.plotting.shapes import (
    DEJAVU_SCALE,
    WHITE,
    Circle,
    Curve,
    Polygon,
    Polyline,
    Rectangle,
    Scene,
    Shape,
    Text,
    sample_curve,
)

# Pillow draws jagged lines, so the picture is drawn this many times larger and then shrunk.
_OVERSAMPLING = 2


def draw_bitmap(graph: Graph, truth: Graph | None, probabilities: Mapping[Pair, float] | None = None) -> Image.Image:
    """Return a bitmap of a graph. Any truth gives the edges their colours, and any probabilities their widths."""
    return paint_bitmap(build_scene(graph, truth, probabilities=list_edge_probabilities(graph, probabilities)))


def paint_bitmap(scene: Scene) -> Image.Image:
    """Return a scene as an RGB image, with one pixel for each of the scene's."""
    image = Image.new("RGB", (_enlarge(scene.width), _enlarge(scene.height)), WHITE)
    pen = ImageDraw.Draw(image)
    for shape in scene.flatten():
        _paint_shape(pen, shape)
    return image.reduce(_OVERSAMPLING)


def _paint_shape(pen: ImageDraw.ImageDraw, shape: Shape) -> None:
    match shape:
        case Curve():
            for dash in _split_into_dashes(shape):
                pen.line(_enlarge_points(dash), shape.colour, _enlarge(shape.width))
        case Polyline():
            pen.line(_enlarge_points(shape.points), shape.colour, _enlarge(shape.width), joint="curve")
            # Pillow has no round caps, so each end gets a dot.
            for end in shape.points[[0, -1]]:
                pen.ellipse(_find_bounds(end, shape.width / 2), shape.colour)
        case Polygon():
            pen.polygon(_enlarge_points(shape.points), shape.fill)
        case Circle():
            bounds = _find_bounds(np.array([shape.x, shape.y]), shape.radius)
            pen.ellipse(bounds, shape.fill, shape.outline, _enlarge(shape.outline_width))
        case Rectangle():
            corners = np.array([(shape.left, shape.top), (shape.left + shape.width, shape.top + shape.height)])
            radius = _enlarge(shape.corner_radius)
            outline_width = _enlarge(shape.outline_width)
            pen.rounded_rectangle(_enlarge_points(corners), radius, shape.fill, shape.outline, outline_width)
        case Text():
            font = _load_font(shape.size, is_bold=shape.is_bold)
            anchor = "mm" if shape.is_centred else "lm"
            for line, y in shape.locate_lines():
                pen.text((_enlarge(shape.x), _enlarge(y)), line, "black", font, anchor)


def _split_into_dashes(curve: Curve) -> list[np.ndarray]:
    """Return the points of each dash of a curve, since Pillow draws neither curves nor dashes."""
    # The curve is no longer than this, so its points lie about a pixel apart or closer.
    max_length = int(np.abs(np.diff(curve.points, axis=0)).sum())
    points = sample_curve(curve.points, np.linspace(0, 1, max_length + 2))
    if not curve.dashes:
        return [points]
    step_lengths = np.hypot(*np.diff(points, axis=0).T)
    distances = np.concatenate([[0], step_lengths.cumsum()])
    pattern_ends = np.cumsum(curve.dashes)
    # The even pieces of the pattern are dashes, and the odd ones are gaps.
    pieces = np.searchsorted(pattern_ends, distances % pattern_ends[-1], side="right")
    starts = [0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist()]
    ends = [*starts[1:], len(points)]
    return [points[start : end + 1] for start, end in zip(starts, ends, strict=True) if pieces[start] % 2 == 0]


def _find_bounds(centre: np.ndarray, radius: float) -> list[float]:
    return _enlarge_points(np.array([centre - radius, centre + radius]))


def _enlarge(length: float) -> int:
    return round(_OVERSAMPLING * length)


def _enlarge_points(points: np.ndarray) -> list[float]:
    return list((_OVERSAMPLING * points).ravel().tolist())


@cache
def _load_font(size: float, is_bold: bool) -> ImageFont.FreeTypeFont:
    """Load Matplotlib's font without importing Matplotlib, which would write to the home folder."""
    name = "DejaVuSans-Bold" if is_bold else "DejaVuSans"
    path = distribution("matplotlib").locate_file(f"matplotlib/mpl-data/fonts/ttf/{name}.ttf")
    return ImageFont.truetype(str(path), DEJAVU_SCALE * size * _OVERSAMPLING)
