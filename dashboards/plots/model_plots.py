"""This module draws a fitted model's losses, calibration, samples and counterfactuals as PNG pictures."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causal_tasks.dscm.cells import encode_column
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.dscm.verdict.results import POOR, Verdict

# These are two of Okabe and Ito's colours. The second set also differs in form, by dashes or as an outline.
_FIRST_COLOUR = "#0072B2"
_SECOND_COLOUR = "#D55E00"
_MAX_PANEL_COLUMNS = 4
_MAX_IMAGES = 8
_MAX_FILE_NAME_LENGTH = 80
_MAX_LEVEL_LENGTH = 14
_MAX_UPRIGHT_LEVELS = 4
_HISTOGRAM_BINS = 30
# A histogram spans these quantiles, so that a few outliers do not squeeze the rest into one bin.
_HISTOGRAM_QUANTILES = (0.002, 0.998)
# A 95% interval reaches this many standard errors to each side.
_INTERVAL_ERRORS = 1.96

_ValuesByNode = Mapping[str, np.ndarray]


def plot_loss_curves(losses: _ValuesByNode, title: str) -> bytes:
    """Plot each node's losses, and mark the epoch with the lowest validation loss.

    Args:
        losses: For each node, a row for each epoch, with the training loss and then the validation loss.
        title: The title of the picture.
    """
    figure, panels = _create_panels(list(losses), title)
    for panel, history in zip(panels, losses.values(), strict=True):
        training = history[:, 0]
        validation = history[:, 1]
        best_epoch = int(np.nanargmin(validation))
        panel.plot(training, color=_FIRST_COLOUR, label="training")
        panel.plot(validation, color=_SECOND_COLOUR, linestyle="--", label="validation")
        panel.plot(best_epoch, validation[best_epoch], "ko", markersize=4, label="kept")
        panel.set(xlabel="epoch", ylabel="nats a row")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    _add_legend(figure, panels[0])
    return _encode_png(figure)


def plot_calibration(verdict: Verdict) -> bytes | None:
    """Plot each node's predicted probabilities against their frequencies, or return None if no node has any."""
    nodes = {name: node for name, node in verdict.nodes.items() if node.calibration_curve.size}
    if not nodes:
        return None
    figure, panels = _create_panels(list(nodes), "Calibration on the held-out rows")
    for panel, node in zip(panels, nodes.values(), strict=True):
        predicted, observed, errors = node.calibration_curve.T
        grade = node.checks["calibration"]
        is_ordered = not math.isnan(node.coverage_90)
        panel.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="perfect")
        panel.errorbar(
            predicted,
            observed,
            _INTERVAL_ERRORS * errors,
            color=_SECOND_COLOUR if grade == POOR else _FIRST_COLOUR,
            marker="o",
            markersize=2.5,
            linewidth=1,
            label="observed, with 95% intervals",
        )
        remark = f"calibration: {grade}\nverdict: {node.grade}"
        panel.text(0.04, 0.97, remark, transform=panel.transAxes, verticalalignment="top", fontsize=8)
        panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        panel.set_xlabel("predicted quantile" if is_ordered else "predicted probability of a level")
        panel.set_ylabel("rows below it" if is_ordered else "rows with that level")
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, panels[0])
    return _encode_png(figure)


def plot_side_by_side(
    stem: str, variables: Sequence[Variable], frames: Mapping[str, pd.DataFrame], title: str
) -> dict[str, bytes]:
    """Compare two sets of rows, in one picture of all the plain columns and one for each image node.

    Args:
        stem: The start of the pictures' file names.
        variables: The variables to show.
        frames: The two sets of rows, by name. If one is called `counterfactual`, images also show their difference.
        title: The title of the pictures.

    Returns:
        The pictures, by file name.
    """
    row_sets = {set_name: _read_values(variables, frame) for set_name, frame in frames.items()}
    pictures = {}
    if plain_variables := [variable for variable in variables if not variable.shape]:
        pictures[f"{stem}.png"] = _plot_distributions(plain_variables, row_sets, title)
    nodes = [variable.name for variable in variables]
    image_nodes = [variable.name for variable in variables if variable.shape]
    for node in image_nodes:
        images = {set_name: values[node] for set_name, values in row_sets.items()}
        picture = _plot_images(images, f"{node}: {title}", show_difference="counterfactual" in row_sets)
        pictures[f"{stem}-{format_node_file_name(node, nodes)}.png"] = picture
    return pictures


def format_node_file_name(node: str, nodes: Sequence[str]) -> str:
    """Return a node's name as part of a file name, with its position added if another node would get the same."""
    safe_names = [re.sub(r"\W+", "_", name)[:_MAX_FILE_NAME_LENGTH].lower() for name in nodes]
    position = nodes.index(node)
    safe_name = safe_names[position]
    return safe_name if safe_names.count(safe_name) == 1 else f"{safe_name}-{position}"


def _read_values(variables: Sequence[Variable], frame: pd.DataFrame) -> _ValuesByNode:
    return {variable.name: encode_column(variable, frame[variable.name].dropna(), "") for variable in variables}


def _plot_distributions(variables: Sequence[Variable], row_sets: Mapping[str, _ValuesByNode], title: str) -> bytes:
    """Plot a histogram of each variable in two named sets of rows."""
    figure, panels = _create_panels([variable.name for variable in variables], title)
    first_name, second_name = row_sets
    for panel, variable in zip(panels, variables, strict=True):
        first = row_sets[first_name][variable.name]
        second = row_sets[second_name][variable.name]
        if levels := variable.levels:
            bin_edges = np.arange(len(levels) + 1) - 0.5
            labels = [textwrap.shorten(level, _MAX_LEVEL_LENGTH, placeholder="…") for level in levels]
            rotation = 90 if len(levels) > _MAX_UPRIGHT_LEVELS else 0
            panel.set_xticks(range(len(levels)), labels, parse_math=False, rotation=rotation)
        else:
            span = np.quantile(np.concatenate([first, second]), _HISTOGRAM_QUANTILES)
            bin_edges = np.histogram_bin_edges(span, _HISTOGRAM_BINS)
            panel.xaxis.set_major_locator(MaxNLocator(5))
        first_shares = np.histogram(first, bin_edges)[0] / len(first)
        second_shares = np.histogram(second, bin_edges)[0] / len(second)
        panel.stairs(first_shares, bin_edges, fill=True, color=_FIRST_COLOUR, alpha=0.4, label=first_name)
        panel.stairs(second_shares, bin_edges, color=_SECOND_COLOUR, linewidth=1.8, label=second_name)
        panel.set_ylabel("share of rows")
    _add_legend(figure, panels[0])
    return _encode_png(figure)


def _plot_images(image_sets: Mapping[str, np.ndarray], title: str, show_difference: bool) -> bytes:
    """Show the first images of two named sets, each set in a row, on the grey scale of the first set."""
    rows = {name: images[:_MAX_IMAGES] for name, images in image_sets.items()}
    first, second = rows.values()
    grey_scale = {"cmap": "gray", "vmin": first.min(), "vmax": first.max()}
    scales = [grey_scale, grey_scale]
    if show_difference:
        rows["difference"] = second - first
        largest_difference = np.abs(rows["difference"]).max() or 1
        scales.append({"cmap": "RdBu_r", "vmin": -largest_difference, "vmax": largest_difference})
    figure = Figure((1.3 * len(first) + 1.6, 1.3 * len(rows) + 0.5), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    grid = figure.subplots(len(rows), len(first), squeeze=False)
    for panels, (name, images), scale in zip(grid, rows.items(), scales, strict=True):
        for panel, image in zip(panels, images, strict=False):
            artist = panel.imshow(image, **scale)
            panel.set(xticks=[], yticks=[])
        panels[0].set_ylabel(name)
        figure.colorbar(artist, ax=panels, aspect=8, pad=0.01)
    return _encode_png(figure)


def _create_panels(names: Sequence[str], title: str) -> tuple[Figure, list[Axes]]:
    """Return a titled figure, and its panel for each name."""
    columns = min(len(names), _MAX_PANEL_COLUMNS)
    rows = math.ceil(len(names) / columns)
    figure = Figure((max(3.1 * columns, 5), 2.4 * rows + 0.8), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(names))]
    for panel, name in zip(panels, names, strict=True):
        panel.set_title(textwrap.fill(name, 30), parse_math=False, fontsize=11)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _add_legend(figure: Figure, panel: Axes) -> None:
    """Put the legend of one panel below the whole figure."""
    handles, labels = panel.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)


def _encode_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format="png", dpi=130)
    return content.getvalue()
