"""This section plots how the agents' graphs and fits changed from one iteration to the next."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dashboards.blocks import Block
from dashboards.plots.figures import MAX_PANELS, MAX_SERIES, Plot
from dashboards.report.wording import describe_omissions, keep_first
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import Configuration, Sweep, group_by_data, list_names

_MAX_DRAWN_SEEDS = 20
_LIKELIHOOD = "log_likelihood"
# Each subject gets a figure, whose panels show the first of these metrics that they have.
_METRICS_BY_SUBJECT = {"graph": ("f1", "predicted_edges"), "fit": (_LIKELIHOOD,)}


def report_agents(sweep: Sweep) -> Iterator[Block]:
    """Yield a figure of the agents' graphs and one of their fits, by iteration."""
    agents = [
        configuration
        for configuration in sweep.configurations
        if configuration.labels.role == "agent" and any(trial.outcome.steps for trial in configuration.trials)
    ]
    names = list_names(agents)
    shown = keep_first(names, MAX_SERIES)
    by_data = group_by_data(agent for agent in agents if agent.name in shown)
    for subject, candidates in _METRICS_BY_SUBJECT.items():
        metrics = {}
        for data in keep_first(by_data, MAX_PANELS):
            if metric := _choose_metric(by_data[data], candidates):
                metrics[data] = metric
        if not metrics:
            continue
        plot = Plot(list(metrics))
        for panel, (data, metric) in zip(plot.panels, metrics.items(), strict=True):
            for agent in by_data[data]:
                if histories := _list_histories(agent, metric):
                    _draw_histories(panel, histories, plot.add_series(agent.name))
            label = "gain in log-likelihood" if metric == _LIKELIHOOD else format_metric_name(metric)
            panel.set(xlabel="iteration", ylabel=label)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        caption = (
            f"The figure follows the agent's {subject} from one iteration to the next. Thin lines are single seeds. "
            "The thick line is their mean, in which an agent that has stopped keeps its last value. An agent with "
            "'decide: weigh' returns its last iteration, and any other agent returns the one that fits best."
        )
        yield plot.finish(f"agent-{subject}", caption + describe_omissions(len(shown), len(names), "agents"))


def _choose_metric(agents: Sequence[Configuration], candidates: Sequence[str]) -> str | None:
    """Return the first of the candidate metrics of which any of the agents has a history."""
    for metric in candidates:
        if any(_list_histories(agent, metric) for agent in agents):
            return metric
    return None


def _list_histories(agent: Configuration, metric: str) -> list[list[float]]:
    """Return the metric's value at each iteration, for the trials that have it at every iteration.

    Likelihoods are given relative to the first iteration, since each seed has different data.
    """
    histories = []
    for trial in agent.trials:
        steps = trial.outcome.steps
        if not steps or not all(metric in step for step in steps):
            continue
        history = [step[metric] for step in steps]
        if metric == _LIKELIHOOD:
            history = [value - history[0] for value in history]
        histories.append(history)
    return histories


def _draw_histories(panel: Axes, histories: Sequence[list[float]], style: Mapping[str, Any]) -> None:
    """Draw a thin line for each seed, and their mean in the given style."""
    for history in histories[:_MAX_DRAWN_SEEDS]:
        panel.plot(history, color=style["color"], linewidth=0.5, alpha=0.25)
    length = max(map(len, histories))
    padded = [history + [history[-1]] * (length - len(history)) for history in histories]
    panel.plot([fmean(values) for values in zip(*padded, strict=True)], **style)
