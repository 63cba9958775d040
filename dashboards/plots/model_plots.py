"""Pictures of a fitted model and of its counterfactuals, as PNG."""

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
from matplotlib.ticker import MaxNLocator

from causal_tasks.dscm.cells import numbers_in
from causal_tasks.dscm.structure.variables import Variable

# From Okabe and Ito's colours; the second set is also drawn as an outline.
_FIRST, _SECOND = "#0072B2", "#D55E00"
_PANELS_ACROSS = 4
_IMAGES_SHOWN = 8
Values = Mapping[str, np.ndarray]


def loss_curves(losses: Values, title: str) -> bytes:
    """`losses` has each node's epochs x (training, validation)."""
    figure, panels = _panels(list(losses), title)
    for panel, curve in zip(panels, losses.values(), strict=True):
        panel.plot(curve[:, 0], color=_FIRST, label="training")
        panel.plot(curve[:, 1], color=_SECOND, linestyle="--", label="validation")
        panel.plot(best := int(np.nanargmin(curve[:, 1])), curve[best, 1], "ko", markersize=4, label="kept")
        panel.set(xlabel="epoch", ylabel="nats a row")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _png(figure, panels[0])


def side_by_side(
    stem: str, variables: Sequence[Variable], frames: Mapping[str, pd.DataFrame], title: str
) -> dict[str, bytes]:
    """Pictures of two named sets of rows, by file name: one of all the columns, and one for each image node."""
    sets = {label: {v.name: numbers_in(v, frame[v.name], "") for v in variables} for label, frame in frames.items()}
    columns, names = [variable for variable in variables if not variable.shape], [each.name for each in variables]
    pictures = {f"{stem}.png": distributions(columns, sets, title)} if columns else {}
    for name in (variable.name for variable in variables if variable.shape):
        images = {label: values[name] for label, values in sets.items()}
        drawn = image_rows(images, f"{name}: {title}", with_difference="counterfactual" in sets)
        pictures[f"{stem}-{node_file_name(name, names)}.png"] = drawn
    return pictures


def node_file_name(node: str, nodes: Sequence[str]) -> str:
    """With its number, if that is needed to tell it from another."""
    safe = [re.sub(r"\W+", "_", name)[:80].lower() for name in nodes]
    own = safe[number := nodes.index(node)]
    return own if safe.count(own) == 1 else f"{own}-{number}"


def distributions(variables: Sequence[Variable], sets: Mapping[str, Values], title: str) -> bytes:
    """Each variable in two named sets of rows."""
    figure, panels = _panels([variable.name for variable in variables], title)
    (first_name, first), (second_name, second) = sets.items()
    for panel, variable in zip(panels, variables, strict=True):
        a, b = first[variable.name], second[variable.name]
        if levels := variable.levels:
            edges = np.arange(len(levels) + 1) - 0.5
            labels = [textwrap.shorten(level, 14, placeholder="…") for level in levels]
            panel.set_xticks(range(len(levels)), labels, parse_math=False, rotation=90 if len(levels) > 4 else 0)
        else:
            edges = np.histogram_bin_edges(np.quantile(np.concatenate([a, b]), [0.002, 0.998]), 30)
            panel.xaxis.set_major_locator(MaxNLocator(5))
        panel.stairs(np.histogram(a, edges)[0] / len(a), edges, fill=True, color=_FIRST, alpha=0.4, label=first_name)
        panel.stairs(np.histogram(b, edges)[0] / len(b), edges, color=_SECOND, linewidth=1.8, label=second_name)
        panel.set_ylabel("share of rows")
    return _png(figure, panels[0])


def image_rows(sets: Mapping[str, np.ndarray], title: str, with_difference: bool) -> bytes:
    """The first images of two named sets, on the first set's grey scale."""
    rows = {name: images[:_IMAGES_SHOWN] for name, images in sets.items()}
    first, second = rows.values()
    styles = [{"cmap": "gray", "vmin": first.min(), "vmax": first.max()}] * 2
    if with_difference:
        rows["difference"], reach = second - first, np.abs(second - first).max() or 1
        styles.append({"cmap": "RdBu_r", "vmin": -reach, "vmax": reach})
    figure = Figure((1.3 * len(first) + 1.6, 1.3 * len(rows) + 0.5), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    grid = figure.subplots(len(rows), len(first), squeeze=False)
    for panels, (name, images), style in zip(grid, rows.items(), styles, strict=True):
        for panel, image in zip(panels, images, strict=False):
            shown = panel.imshow(image, **style)
            panel.set(xticks=[], yticks=[])
        panels[0].set_ylabel(name)
        figure.colorbar(shown, ax=panels, aspect=8, pad=0.01)
    return _png(figure)


def _panels(names: Sequence[str], title: str) -> tuple[Figure, list[Axes]]:
    across = min(len(names), _PANELS_ACROSS)
    down = math.ceil(len(names) / across)
    figure = Figure((max(3.1 * across, 5), 2.4 * down + 0.8), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    panels = [figure.add_subplot(down, across, number + 1) for number in range(len(names))]
    for panel, name in zip(panels, names, strict=True):
        panel.set_title(textwrap.fill(name, 30), parse_math=False, fontsize=11)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _png(figure: Figure, labelled: Axes | None = None) -> bytes:
    if labelled:
        figure.legend(*labelled.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format="png", dpi=130)
    return content.getvalue()
