"""This section plots how much each further question to an expert improved the graph."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from dashboards.blocks import Block
from dashboards.plots.figures import MAX_PANELS, MAX_SERIES, Plot
from dashboards.report.wording import describe_omissions, keep_first
from dashboards.statistics.sweep_view import Configuration, Sweep, group_by_data, list_names


def report_questions(sweep: Sweep) -> Iterator[Block]:
    """Yield a figure of the mean F1 against the number of questions asked."""
    askers = [configuration for configuration in sweep.configurations if _list_curves(configuration)]
    if not askers:
        return
    names = list_names(askers)
    shown = keep_first(names, MAX_SERIES)
    by_data = group_by_data(configuration for configuration in askers if configuration.name in shown)
    plot = Plot(keep_first(by_data, MAX_PANELS))
    for panel, configurations in zip(plot.panels, by_data.values(), strict=False):
        for configuration in configurations:
            curves = _list_curves(configuration)
            all_counts = np.unique(np.concatenate([counts for counts, _ in curves]))
            mean_f1 = np.mean([np.interp(all_counts, counts, f1) for counts, f1 in curves], axis=0)
            panel.plot(all_counts, mean_f1, **plot.add_series(configuration.name))
        panel.set(xlabel="questions", ylabel="F1")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = (
        "The curves show the mean F1 against the number of pairs of variables that the expert was asked about. "
        "A trial that had nothing left to ask keeps its last value."
    )
    yield plot.finish("questions", caption + describe_omissions(len(shown), len(names), "methods"))


def _list_curves(configuration: Configuration) -> list[np.ndarray]:
    """Return an array for each trial that asked questions. Its rows are the number asked and the F1 at each step."""
    curves = []
    for trial in configuration.trials:
        steps = trial.outcome.steps
        if steps and all("questions" in step and "f1" in step for step in steps):
            curves.append(np.array([(step["questions"], step["f1"]) for step in steps]).T)
    return curves
