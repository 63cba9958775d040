"""This module decides what the MLflow run of a configuration's summary holds."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from causal_tasks.evaluation.metric_ranges import get_metric_range
from causal_tasks.graphs.graph import Graph
from causal_tasks.plotting.bitmap import draw_bitmap
from causal_tasks.records import TrialRecord
from dashboards.mlflow.runs import Run, compute_digest, format_run_name
from dashboards.mlflow.store import format_runs_url
from dashboards.mlflow.ui.pages import MAX_IMAGE_NODES, TRIALS_PART, Page, PageLocation, format_configuration_filter
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import Summary, format_short_name, is_about_data

INTERVAL_TAG = "interval"
CHART_TAG = "chart"
# A sweep is ranked by the first of these metrics that it has.
_HEADLINE_METRICS = ("f1", "control_f1", "held_out_likelihood", "log_likelihood", "predicted_edges")
_TABLE_METRICS = ("precision", "recall", "shd", "seconds")
_MAX_TABLE_ROWS = 1000
_BAR_CHARACTERS = 10


def choose_headline_metric(records: Sequence[TrialRecord]) -> str:
    """Return the metric by which a sweep's runs are ranked."""
    for metric in _HEADLINE_METRICS:
        if any(metric in record.outcome.metrics for record in records):
            return metric
    return _HEADLINE_METRICS[-1]


def format_mean_name(metric: str) -> str:
    """Return the name of a metric's rounded mean in a summary run. The capital puts it first in MLflow's lists."""
    return f"Mean {format_metric_name(metric)}"


def build_summary_run(
    summary: Summary, columns: Sequence[str], truth: Callable[[str], Graph | None], has_trials: bool, is_full: bool
) -> Run:
    """Return the run that holds a configuration's means and intervals.

    Args:
        summary: The configuration's trials and estimates.
        columns: The settings that differ within the sweep, which name the run.
        truth: A function that returns the true graph, if there is one, for a trial's key.
        has_trials: Whether the trials have runs of their own to link to.
        is_full: Whether the run gets a picture, a table and a saved view of its trials, all of which take time.
    """
    headline = choose_headline_metric(summary.trials)
    metrics = _collect_metrics(summary, headline)
    tags = {"contamination": summary.trials[0].labels.contamination, CHART_TAG: _format_bar(summary, headline)}
    if f"{headline}_low" in metrics:
        low = metrics[f"{headline}_low"]
        high = metrics[f"{headline}_high"]
        tags[INTERVAL_TAG] = f"{low:.2f} to {high:.2f}"

    def build_page(location: PageLocation) -> Page:
        succeeded = summary.statuses["ok"]
        total = summary.statuses.total()
        description = f"This run averages {succeeded:,} of the configuration's {total:,} trials."
        if has_trials:
            description += f" [Open its trials]({_format_trials_url(summary, location, has_view=is_full)})."
        if not is_full:
            return Page(description)
        images = {}
        median = _find_median_trial(summary, headline)
        if median is not None and median.outcome.graph is not None:
            description += (
                f" The Model metrics tab shows the graph of the median trial, with seed {median.labels.seed}."
            )
            images[0] = partial(draw_bitmap, median.outcome.graph, truth(median.key))
        tables = {"trials.json": _tabulate_trials(summary, headline)}
        return Page(description, images, tables, _identify_dataset(summary, columns))

    now = time.time()
    return Run(
        identity=compute_digest(summary.key),
        revision=compute_digest([metrics, has_trials, is_full]),
        name=format_run_name(summary.configuration, columns),
        status="FINISHED" if summary.statuses["ok"] else "FAILED",
        started=now,
        finished=now,
        parameters=summary.configuration,
        metrics=[(name, value, 0) for name, value in metrics.items()],
        tags=tags,
        page=build_page,
    )


def _collect_metrics(summary: Summary, headline: str) -> dict[str, float]:
    """Return the counts of trials, and each metric's mean and the ends of its interval."""
    succeeded = summary.statuses["ok"]
    total = summary.statuses.total()
    metrics: dict[str, float] = {}
    if headline_estimate := summary.estimate(headline):
        metrics[format_mean_name(headline)] = round(headline_estimate.mean, 3)
    metrics |= {"trials": total, "trials_ok": succeeded, "trials_not_ok": total - succeeded}
    is_simulated = "simulate.rows" in summary.configuration
    for name, estimate in summary.estimates.items():
        metrics[name] = estimate.mean
        # Seeds that only split one real table anew do not show an effect's error.
        is_interval_meaningful = is_simulated or not name.startswith("effect.")
        if estimate.half_width is not None and is_interval_meaningful:
            metrics[f"{name}_low"], metrics[f"{name}_high"] = estimate.compute_interval(name)
        if estimate.count < succeeded:
            metrics[f"{name}_trials"] = estimate.count
    return metrics


def _format_bar(summary: Summary, metric: str) -> str:
    """Return a bar of characters for a metric between 0 and 1, since MLflow's table has no room for a chart.

    The bar is solid up to the interval, and shaded across it. Any other metric gets "".
    """
    estimate = summary.estimate(metric)
    if get_metric_range(metric) != (0, 1) or not estimate:
        return ""
    low, high = (round(_BAR_CHARACTERS * end) for end in estimate.compute_interval(metric))
    bar = "█" * low + "▒" * (high - low)
    return bar or "▏"


def _format_trials_url(summary: Summary, location: PageLocation, has_view: bool) -> str:
    """Return the address of a configuration's trials, through their saved view or else through a filter."""
    configuration = compute_digest(summary.key)
    experiment_id = location.find_experiment_id(TRIALS_PART)
    if has_view:
        return format_runs_url("", experiment_id, viewStateShareKey=configuration)
    return format_runs_url("", experiment_id, searchFilter=format_configuration_filter(configuration))


def _find_median_trial(summary: Summary, metric: str) -> TrialRecord | None:
    """Return the median, by a metric, of the trials whose graphs are small enough to draw."""
    trials = [
        trial for trial in summary.trials if trial.outcome.graph and len(trial.outcome.graph.nodes) <= MAX_IMAGE_NODES
    ]
    trials.sort(key=lambda trial: trial.outcome.metrics.get(metric, 0))
    return trials[(len(trials) - 1) // 2] if trials else None


def _tabulate_trials(summary: Summary, headline: str) -> dict[str, list[Any]]:
    """Return the columns of a table with a row for each trial."""
    trials = summary.trials[:_MAX_TABLE_ROWS]
    table: dict[str, list[Any]] = {
        "trial": [trial.key for trial in trials],
        "seed": [trial.labels.seed for trial in trials],
        "status": [trial.outcome.status for trial in trials],
    }
    for metric in (headline, *_TABLE_METRICS):
        if summary.values(metric):
            table[metric] = [trial.outcome.metrics.get(metric) for trial in trials]
    return table


def _identify_dataset(summary: Summary, columns: Sequence[str]) -> tuple[str, str]:
    """Return the name and the digest of a configuration's data set."""
    settings = {name: value for name, value in summary.configuration.items() if is_about_data(name)}
    data_columns = [column for column in columns if is_about_data(column)]
    return format_short_name(settings, data_columns), compute_digest(settings)
