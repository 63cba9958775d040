"""This backend paints a scene with Matplotlib."""

from typing import Any

from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path

from causal_tasks.plotting.shapes import DEJAVU_SCALE, Circle, Curve, Polygon, Polyline, Rectangle, Scene, Text

PIXELS_PER_INCH = 96
_POINTS_PER_INCH = 72
# Matplotlib paints the artists of one z-order in the order in which they were added, as a scene requires.
_Z_ORDER = 1


def paint_figure(scene: Scene, pixels_per_inch: float = PIXELS_PER_INCH) -> Figure:
    """Return a new figure that a scene fills."""
    figure = Figure((scene.width / pixels_per_inch, scene.height / pixels_per_inch))
    return paint_axes(scene, figure.add_axes((0, 0, 1, 1)))


def paint_axes(scene: Scene, axes: Axes) -> Figure:
    """Paint a scene as large as the axes allow, and return their figure."""
    axes.set(xlim=(0, scene.width), ylim=(scene.height, 0), aspect="equal")
    axes.set_axis_off()
    figure: Figure = axes.figure.figure
    # Matplotlib measures line widths and fonts in points on the page, and not in the units of the axes.
    dots_per_pixel = min(axes.bbox.width / scene.width, axes.bbox.height / scene.height)
    points_per_pixel = dots_per_pixel * _POINTS_PER_INCH / figure.dpi
    for shape in scene.flatten():
        if isinstance(shape, Text):
            _paint_text(axes, shape, points_per_pixel)
        else:
            patch = _create_patch(shape, points_per_pixel)
            patch.set_zorder(_Z_ORDER)
            axes.add_artist(patch)
    return figure


def _paint_text(axes: Axes, text: Text, points_per_pixel: float) -> None:
    axes.text(
        text.x,
        text.y,
        "\n".join(text.lines),
        horizontalalignment="center" if text.is_centred else "left",
        verticalalignment="center",
        fontsize=DEJAVU_SCALE * text.size * points_per_pixel,
        fontweight="bold" if text.is_bold else "normal",
        color="black",
        parse_math=False,
        usetex=False,
        zorder=_Z_ORDER,
    )


def _create_patch(shape: Curve | Polyline | Polygon | Circle | Rectangle, points_per_pixel: float) -> patches.Patch:
    match shape:
        case Curve():
            path = Path(shape.points, [Path.MOVETO, Path.CURVE3, Path.CURVE3])
            # Matplotlib measures dashes in line widths.
            dashes = [length / shape.width for length in shape.dashes]
            linestyle = (0, dashes) if dashes else "solid"
            return patches.PathPatch(path, linestyle=linestyle, **_describe_line(shape, points_per_pixel))
        case Polyline():
            style = _describe_line(shape, points_per_pixel)
            return patches.PathPatch(Path(shape.points), capstyle="round", joinstyle="round", **style)
        case Polygon():
            return patches.Polygon(shape.points, facecolor=shape.fill, linewidth=0)
        case Circle():
            return patches.Circle((shape.x, shape.y), shape.radius, **_describe_area(shape, points_per_pixel))
        case Rectangle():
            return patches.FancyBboxPatch(
                (shape.left, shape.top),
                shape.width,
                shape.height,
                boxstyle=f"round,pad=0,rounding_size={shape.corner_radius}",
                **_describe_area(shape, points_per_pixel),
            )


def _describe_line(shape: Curve | Polyline, points_per_pixel: float) -> dict[str, Any]:
    return {"fill": False, "edgecolor": shape.colour, "linewidth": shape.width * points_per_pixel}


def _describe_area(shape: Circle | Rectangle, points_per_pixel: float) -> dict[str, Any]:
    return {"facecolor": shape.fill, "edgecolor": shape.outline, "linewidth": shape.outline_width * points_per_pixel}
