"""What the MLflow run of a configuration's summary holds."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from causal_tasks.evaluation.metric_ranges import limits
from causal_tasks.graphs.graph import Graph
from causal_tasks.records import TrialRecord
from dashboards.mlflow.runs import Run, digest, run_name
from dashboards.mlflow.store import runs_page
from dashboards.mlflow.ui.pages import CONFIGURATION, Page, Place
from dashboards.mlflow.ui.pictures import MOST_NODES, graph_picture
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.summary import Summary, is_about_data, short_name

_HEADLINES = ("f1", "control_f1", "held_out_likelihood", "log_likelihood", "predicted_edges")
_MOST_SEEDS, _BAR_LENGTH = 1000, 10
INTERVAL, CHART = "interval", "chart"


def headline_metric(records: Sequence[TrialRecord]) -> str:
    """What a sweep's runs are ranked by."""
    return next((name for name in _HEADLINES if any(name in each.outcome.metrics for each in records)), _HEADLINES[-1])


def mean_name(metric: str) -> str:
    """Of its rounded mean in a summary run. The capital puts it first in MLflow's lists."""
    return f"Mean {metric_name(metric)}"


def summary_run(
    summary: Summary, columns: Sequence[str], truth: Callable[[str], Graph | None], has_trials: bool, is_full: bool
) -> Run:
    """`truth` takes a trial's key. Only one that `is_full` has a picture, a table and a view, which take time."""
    succeeded, total = summary.statuses["ok"], summary.statuses.total()
    now, headline = time.time(), headline_metric(summary.trials)
    metrics = {mean_name(headline): round(found.mean, 3)} if (found := summary.of(headline)) else {}
    metrics |= {"trials": total, "trials_ok": succeeded, "trials_not_ok": total - succeeded}
    for name, estimate in summary.estimates.items():
        metrics[name] = estimate.mean
        # Seeds that split one real table anew do not show an effect's error.
        if estimate.half_width is not None and (
            "simulate.rows" in summary.configuration or not name.startswith("effect.")
        ):
            metrics[f"{name}_low"], metrics[f"{name}_high"] = estimate.ends(name)
        if estimate.count < succeeded:
            metrics[f"{name}_trials"] = estimate.count
    tags = {"contamination": summary.trials[0].labels.contamination, CHART: _bar(summary, headline)}
    if f"{headline}_low" in metrics:
        tags[INTERVAL] = f"{metrics[f'{headline}_low']:.2f} to {metrics[f'{headline}_high']:.2f}"

    def page(place: Place) -> Page:
        said = f"The mean of {succeeded:,} of {total:,} trials."
        if has_trials:
            own = digest(summary.key)
            query = {"viewStateShareKey": own} if is_full else {"searchFilter": f"tags.{CONFIGURATION} = '{own}'"}
            said += f" [Open its trials]({runs_page('', place.experiment(''), **query)})"
        drawn = [each for each in summary.trials if each.outcome.graph and len(each.outcome.graph.nodes) <= MOST_NODES]
        if not is_full:
            return Page(said)
        drawn.sort(key=lambda trial: trial.outcome.metrics.get(headline, 0))
        images = {}
        if drawn and (median := drawn[(len(drawn) - 1) // 2]).outcome.graph:
            said += f" · Model metrics has the median trial's graph, of seed {median.labels.seed}."
            images[0] = partial(graph_picture, median.outcome.graph, truth(median.key))
        return Page(said, images, {"trials.json": _by_seed(summary, headline)}, _dataset(summary, columns))

    return Run(
        identity=digest(summary.key),
        revision=digest([metrics, has_trials, is_full]),
        name=run_name(summary.configuration, columns),
        status="FINISHED" if succeeded else "FAILED",
        started=now,
        finished=now,
        parameters=summary.configuration,
        metrics=[(name, value, 0) for name, value in metrics.items()],
        tags=tags,
        page=page,
    )


def _bar(summary: Summary, metric: str) -> str:
    """Of a share: solid up to its interval, and shaded across that. MLflow's table has no room for a chart."""
    if limits(metric) != (0, 1) or not (found := summary.of(metric)):
        return ""
    low, high = (round(_BAR_LENGTH * end) for end in found.ends(metric))
    return "█" * low + "▒" * (high - low) or "▏"


def _by_seed(summary: Summary, headline: str) -> dict[str, list[Any]]:
    trials = summary.trials[:_MOST_SEEDS]
    table: dict[str, list[Any]] = {"trial": [each.key for each in trials]}
    table["seed"] = [each.labels.seed for each in trials]
    table["status"] = [each.outcome.status for each in trials]
    shown = [
        name for name in dict.fromkeys((headline, "precision", "recall", "shd", "seconds")) if summary.values(name)
    ]
    return table | {name: [each.outcome.metrics.get(name) for each in trials] for name in shown}


def _dataset(summary: Summary, columns: Sequence[str]) -> tuple[str, str]:
    settings = {name: value for name, value in summary.configuration.items() if is_about_data(name)}
    return short_name(settings, list(filter(is_about_data, columns))), digest(settings)
