"""This module decides what the MLflow run of a configuration's summary holds."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from causal_tasks.errors import shorten_text
from causal_tasks.evaluation.metric_ranges import get_metric_range
from causal_tasks.graphs.graph import Graph
from causal_tasks.plotting.bitmap import draw_bitmap
from causal_tasks.plotting.svg import draw_svg
from causal_tasks.records import PENDING, TrialRecord
from dashboards.mlflow.names import VARIANT_TAG
from dashboards.mlflow.ranking import Standing
from dashboards.mlflow.runs import RUNNING, Run, compute_digest
from dashboards.mlflow.store import RANKING_VIEW
from dashboards.mlflow.ui.pages import (
    MAX_IMAGE_NODES,
    TRIALS_PART,
    Page,
    PageLocation,
    escape_markdown,
    format_configuration_filter,
)
from dashboards.mlflow.writers.rows import RunStatus
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import Summary, is_about_data

INTERVAL_TAG = "interval"
CHART_TAG = "chart"
OUTCOMES_TAG = "outcomes"
RACE_TAG = "race"
RANKED_BY_TAG = "ranked_by"
DATA_KIND_TAG = "data_kind"
PLACE_METRIC = "Place"
# Only this many summaries get a picture, a table and a view. It is the number of runs that MLflow loads at first.
MAX_FULL_SUMMARIES = 100
_TABLE_METRICS = ("precision", "recall", "shd", "seconds")
_MAX_TABLE_ROWS = 1000
_BAR_CHARACTERS = 10
_MAX_ERROR_LENGTH = 200
_MEDIAN_GRAPH_FILE = "median_graph.svg"


def format_mean_name(metric: str) -> str:
    """Return the name of a metric's rounded mean in a summary run. The capital puts it first in MLflow's lists."""
    return f"Mean {format_metric_name(metric)}"


def find_commonest_error(trials: Iterable[TrialRecord]) -> str:
    """Return the start of the error that most of the trials without a result ended with, or "" if there are none."""
    errors = Counter(trial.outcome.error for trial in trials if trial.outcome.status not in ("ok", PENDING))
    return shorten_text(errors.most_common(1)[0][0], _MAX_ERROR_LENGTH) if errors else ""


def build_provisional_summary_run(standing: Standing, has_trials: bool) -> Run:
    """Return the run that holds a configuration's means and intervals so far, while its sweep runs.

    Args:
        standing: The configuration.
        has_trials: Whether the trials have runs of their own to link to.
    """
    summary = standing.summary
    metrics = _collect_metrics(standing)
    tags = {
        VARIANT_TAG: standing.name.method,
        OUTCOMES_TAG: _describe_outcomes(summary),
        RANKED_BY_TAG: standing.metric,
        DATA_KIND_TAG: standing.data_kind,
        CHART_TAG: _format_bar(summary, standing.metric),
        "contamination": summary.trials[0].labels.contamination,
    }
    if summary.dropped_after:
        tags[RACE_TAG] = f"dropped after {summary.dropped_after:,} seeds"
    if f"{standing.metric}_low" in metrics:
        low = metrics[f"{standing.metric}_low"]
        high = metrics[f"{standing.metric}_high"]
        tags[INTERVAL_TAG] = f"{low:.2f} to {high:.2f}"
    outcomes = [trial.outcome for trial in summary.trials if trial.outcome.status != PENDING]
    now = time.time()
    return Run(
        identity=compute_digest(summary.key),
        revision=compute_digest([metrics, tags]),
        name=standing.name.text,
        status=RUNNING,
        started=min((outcome.started for outcome in outcomes), default=now),
        finished=max((outcome.finished for outcome in outcomes), default=now),
        parameters=summary.configuration,
        metrics=[(name, value, 0) for name, value in metrics.items()],
        tags=tags,
        page=partial(_build_plain_page, standing, has_trials, has_view=False),
        is_summary=True,
    )


def build_final_summary_run(
    standing: Standing, truth: Callable[[str], Graph | None], has_trials: bool, is_full: bool
) -> Run:
    """Return the run that holds a configuration's means and intervals, once its sweep has stopped.

    Args:
        standing: The configuration.
        truth: A function that returns the true graph, if there is one, for a trial's key.
        has_trials: Whether the trials have runs of their own to link to.
        is_full: Whether the run gets a picture, a table and a saved view of its trials, all of which take time.
    """
    run = build_provisional_summary_run(standing, has_trials)
    revision = run.revision + compute_digest([has_trials, is_full])
    run = replace(run, revision=revision, status=_choose_final_status(standing))
    if not is_full:
        return run
    median = _find_median_trial(standing.summary, standing.metric)
    return replace(
        run,
        page=partial(_build_full_page, standing, median, truth, has_trials),
        files=partial(_draw_median_graph, median, truth),
    )


def _choose_final_status(standing: Standing) -> RunStatus:
    if not standing.has_started:
        return "SCHEDULED"
    return "FINISHED" if standing.summary.statuses["ok"] else "FAILED"


def _build_plain_page(standing: Standing, has_trials: bool, location: PageLocation, has_view: bool) -> Page:
    statuses = standing.summary.statuses
    description = f"This run averages {statuses['ok']:,} of the configuration's {statuses.total():,} trials."
    if standing.summary.dropped_after:
        description += " The race then dropped it, so its means cover fewer seeds than those of the survivors."
    if has_trials:
        description += f" [Open its trials]({_format_trials_url(standing.summary, location, has_view)})."
    if error := find_commonest_error(standing.summary.trials):
        description += f"\n\n**Not all of them succeeded.** The commonest cause is: {escape_markdown(error)}"
    data_settings = {name: value for name, value in standing.summary.configuration.items() if is_about_data(name)}
    return Page(description, dataset=(standing.name.data, compute_digest(data_settings)))


def _build_full_page(
    standing: Standing,
    median: TrialRecord | None,
    truth: Callable[[str], Graph | None],
    has_trials: bool,
    location: PageLocation,
) -> Page:
    page = _build_plain_page(standing, has_trials, location, has_view=True)
    page = replace(page, tables={"trials.json": _tabulate_trials(standing.summary, standing.metric)})
    if median is None or median.outcome.graph is None:
        return page
    link = location.format_file_link("the graph of the median trial", _MEDIAN_GRAPH_FILE)
    picture = location.format_picture("The median trial's graph", _MEDIAN_GRAPH_FILE)
    description = f"{page.description}\n\nThis is {link}, with seed {median.labels.seed}.\n\n{picture}"
    draw = partial(draw_bitmap, median.outcome.graph, truth(median.key), median.outcome.index_probabilities())
    return replace(page, description=description, images={0: draw})


def _draw_median_graph(median: TrialRecord | None, truth: Callable[[str], Graph | None]) -> dict[str, str]:
    if median is None or median.outcome.graph is None:
        return {}
    probabilities = median.outcome.index_probabilities()
    return {_MEDIAN_GRAPH_FILE: draw_svg(median.outcome.graph, truth(median.key), "", probabilities=probabilities)}


def _describe_outcomes(summary: Summary) -> str:
    """Return the number of trials with each status, and the commonest error, as in `2 ok, 1 failed: ValueError`."""
    statuses = summary.statuses
    in_order = sorted(statuses, key=lambda status: (status != "ok", status != PENDING, status))
    counts = ", ".join(f"{statuses[status]:,} {status}" for status in in_order)
    error = find_commonest_error(summary.trials)
    return f"{counts}: {error}" if error else counts


def _collect_metrics(standing: Standing) -> dict[str, float]:
    """Return the counts of trials, and each metric's mean and the ends of its interval."""
    summary = standing.summary
    statuses = summary.statuses
    succeeded = statuses["ok"]
    estimates = summary.estimates
    metrics: dict[str, float] = {}
    if standing.metric in estimates:
        metrics[format_mean_name(standing.metric)] = round(estimates[standing.metric].mean, 3)
    if standing.place is not None:
        metrics[PLACE_METRIC] = standing.place
    metrics["trials"] = statuses.total()
    metrics["trials_ok"] = succeeded
    metrics["trials_not_ok"] = statuses.total() - succeeded - statuses[PENDING]
    metrics["trials_pending"] = statuses[PENDING]
    is_simulated = standing.data_kind == "simulated"
    for name, estimate in estimates.items():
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
    if has_view:
        return location.format_view_url(TRIALS_PART, configuration)
    return location.format_view_url(TRIALS_PART, RANKING_VIEW, searchFilter=format_configuration_filter(configuration))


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
