"""What each further question to an expert gained."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from dashboards.blocks import Block
from dashboards.plots.figures import MAX_PANELS, MAX_SERIES, Plot
from dashboards.statistics.sweep_view import Cell, Sweep, grouped


def questions(sweep: Sweep) -> Iterator[Block]:
    cells = [cell for cell in sweep.cells if _curves(cell)]
    names = list(dict.fromkeys(cell.name for cell in cells))
    drawn = grouped((cell for cell in cells if cell.name in names[:MAX_SERIES]), lambda cell: cell.data)
    if not drawn:
        return
    plot = Plot(list(drawn)[:MAX_PANELS])
    for panel, members in zip(plot.panels, drawn.values(), strict=False):
        for cell in members:
            curves = _curves(cell)
            asked = np.unique(np.concatenate([each[0] for each in curves]))
            panel.plot(
                asked, np.mean([np.interp(asked, *each) for each in curves], axis=0), **plot.add_series(cell.name)
            )
        panel.set(xlabel="questions", ylabel="F1")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = "Mean F1 by the pairs asked about. A trial that had nothing left to ask keeps its last value."
    more = f" Only {MAX_SERIES} of {len(names)} settings are drawn." if len(names) > MAX_SERIES else ""
    yield plot.finish("questions", caption + more)


def _curves(cell: Cell) -> list[np.ndarray]:
    """Each trial's questions and F1, as two rows."""
    steps = (trial.outcome.steps for trial in cell.trials if trial.outcome.steps)
    whole = (each for each in steps if all({"questions", "f1"} <= step.keys() for step in each))
    return [np.array([(step["questions"], step["f1"]) for step in each]).T for each in whole]
