"""How agents' graphs changed from one iteration to the next."""

from collections.abc import Iterator

from matplotlib.ticker import MaxNLocator

from dashboards.blocks import Block
from dashboards.plots.figures import MAX_PANELS, MAX_SERIES, Plot
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.summary import estimate
from dashboards.statistics.sweep_view import Cell, Sweep, grouped

_MOST_SEEDS = 20


def agents(sweep: Sweep) -> Iterator[Block]:
    cells = [
        cell for cell in sweep.cells if cell.labels.role == "agent" and any(each.outcome.steps for each in cell.trials)
    ]
    names = list(dict.fromkeys(cell.name for cell in cells))
    drawn = [cell for cell in cells if cell.name in names[:MAX_SERIES]]
    for metrics, what in ((("f1", "predicted_edges"), "graph"), (("log_likelihood",), "fit")):
        panels = {}
        for data, members in list(grouped(drawn, lambda cell: cell.data).items())[:MAX_PANELS]:
            if metric := next((name for name in metrics if any(_histories(cell, name) for cell in members)), None):
                panels[data] = metric, members
        if not panels:
            continue
        plot = Plot(list(panels))
        for panel, (metric, members) in zip(plot.panels, panels.values(), strict=True):
            for cell in (cell for cell in members if _histories(cell, metric)):
                histories, style = _histories(cell, metric), plot.add_series(cell.name)
                for history in histories[:_MOST_SEEDS]:
                    panel.plot(history, color=style["color"], linewidth=0.5, alpha=0.25)
                steps = range(max(map(len, histories)))
                panel.plot(
                    [estimate([each[min(step, len(each) - 1)] for each in histories]).mean for step in steps], **style
                )
            panel.set(xlabel="iteration", ylabel="gain in log-likelihood" if what == "fit" else metric_name(metric))
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        caption = (
            f"The {what} of each iteration. Thin lines are seeds; in their mean, an agent that has stopped "
            "keeps its last value. One that weighs returns its last iteration, and any other its best fit."
        )
        more = f" Only {MAX_SERIES} of {len(names)} settings are drawn." if len(names) > MAX_SERIES else ""
        yield plot.finish(f"agent-{what}", caption + more)


def _histories(cell: Cell, metric: str) -> list[list[float]]:
    """Of the trials whose every step has it. Likelihoods count from the first, since seeds have other data."""
    steps = [trial.outcome.steps for trial in cell.trials if trial.outcome.steps]
    found = [[step[metric] for step in each] for each in steps if all(metric in step for step in each)]
    return [[value - each[0] for value in each] for each in found] if metric == "log_likelihood" else found
