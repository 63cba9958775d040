"""A graph against the truth as a bitmap, which is all that MLflow's image grids take."""

from collections import Counter
from functools import cache
from importlib.metadata import distribution
from itertools import accumulate

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from causal_tasks.graphs.graph import Graph
from causal_tasks.plotting.layout import FONT_SIZE
from causal_tasks.plotting.svg import STYLES, drawn_edges, judge_edges, layout_for

MOST_NODES = 40
# Pillow draws jagged lines, so it draws this much larger and then shrinks.
_SCALE = 2
_HEADER_HEIGHT, _LEGEND_STEP = 34, 125


def graph_picture(graph: Graph, truth: Graph | None) -> Image.Image:
    """As `graph_svg` draws it. Matplotlib would take several times as long, and has settings that all threads share."""
    layout, judged = layout_for(graph, truth), judge_edges(graph, truth)
    counts = Counter(verdict for _, verdict in judged if truth)
    top = np.array([0, _HEADER_HEIGHT * bool(counts)])
    size = max(layout.width, _LEGEND_STEP * len(counts) + 20), layout.height + top[1]
    image = Image.new("RGB", (int(_SCALE * size[0]), int(_SCALE * size[1])), "white")
    pen = ImageDraw.Draw(image)

    def at(*points: np.ndarray | tuple[float, float]) -> list[float]:
        return list((_SCALE * (np.array(points) + top)).ravel())

    for position, verdict in enumerate(verdict for verdict in STYLES if counts[verdict]):
        left = 16 + position * _LEGEND_STEP
        _stroke(pen, np.array([[left, 18], [left + 15, 18], [left + 30, 18]]), verdict)
        pen.text((_SCALE * (left + 36), _SCALE * 18), f"{verdict} {counts[verdict]}", "black", _font(), "lm")
    for (_, verdict), shape in list(zip(judged, drawn_edges(layout, [edge for edge, _ in judged]), strict=True))[::-1]:
        _stroke(pen, shape.curve + top, verdict)
        for corners in shape.arrowheads:
            pen.polygon(at(*corners), STYLES[verdict][0])
        for centre in shape.circles:
            pen.ellipse(at(centre - 4, centre + 4), "white", STYLES[verdict][0], _SCALE)
    for box in layout.boxes.values():
        centre, half = np.array([box.x, box.y]), np.array([box.half_width, box.half_height])
        pen.rounded_rectangle(at(centre - half, centre + half), 6 * _SCALE, "#F4F6F8", "#55606B", _SCALE)
        x, y = at(centre)
        pen.multiline_text((x, y), "\n".join(box.lines), "black", _font(), "mm", align="center")
    return image.reduce(_SCALE)


def _stroke(pen: ImageDraw.ImageDraw, curve: np.ndarray, verdict: str) -> None:
    colour, width, dashes = STYLES[verdict]
    steps = np.linspace(0, 1, int(np.abs(np.diff(curve, axis=0)).sum()) + 2)[:, None]
    points = (1 - steps) ** 2 * curve[0] + 2 * steps * (1 - steps) * curve[1] + steps**2 * curve[2]
    along, ends = np.r_[0, np.hypot(*np.diff(points, axis=0).T).cumsum()], list(accumulate(map(float, dashes.split())))
    pieces = np.searchsorted(ends, along % ends[-1], "right") if ends else np.zeros(len(points), int)
    for run in np.split(np.arange(len(points)), np.flatnonzero(np.diff(pieces)) + 1):
        if not pieces[run[0]] % 2:
            pen.line(list((_SCALE * points[run[0] : run[-1] + 2]).ravel()), colour, round(_SCALE * width))


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, found without importing it, which would write to the home folder."""
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), 0.9 * FONT_SIZE * _SCALE)
