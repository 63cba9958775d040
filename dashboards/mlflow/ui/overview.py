"""This module builds the descriptions and saved views of a sweep's summary experiment and trials experiment."""

from collections.abc import Sequence
from typing import NamedTuple

from causal_tasks.evaluation.metric_ranges import get_metric_range
from causal_tasks.records import METHOD_LABEL_COLUMN, PENDING, TrialRecord
from dashboards.mlflow import summary_runs
from dashboards.mlflow.names import VARIANT_TAG
from dashboards.mlflow.ranking import COMPARABLE_METRICS, DATA_KINDS, Standing, list_headline_metrics
from dashboards.mlflow.runs import compute_digest
from dashboards.mlflow.store import RANKING_VIEW
from dashboards.mlflow.summary_runs import find_commonest_error, format_mean_name
from dashboards.mlflow.ui.pages import (
    SUMMARY_PART,
    TRIALS_PART,
    PageLocation,
    escape_markdown,
    format_configuration_filter,
)
from dashboards.mlflow.ui.views import (
    View,
    build_ranking_tag,
    build_table_view,
    build_view_tag,
    filter_view,
    group_view,
)
from dashboards.mlflow.writers.rows import DESCRIPTION_TAG, MAX_VALUE_LENGTH
from dashboards.report.findings import describe_findings, summarise_caveats
from dashboards.report.leaderboards import Leaderboard, build_leaderboards
from dashboards.report.wording import format_count, format_names
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import find_distinguishing_columns
from dashboards.statistics.sweep_view import Sweep, get_metric_sign

# A tag holds at most 5,000 characters.
_MAX_DESCRIPTION_LENGTH = 4800
_MAX_NAMES_LENGTH = 1000
_RUNS_LOADED_AT_ONCE = 100
_LEADING_COLUMNS = ("dataset", "prior")
_FAILURES_VIEW = "failures"


class _LinkedView(NamedTuple):
    """A `_LinkedView` is a saved view that the menu lists and the description links to."""

    key: str
    title: str
    view: View

    def build_tag(self) -> dict[str, str]:
        return build_view_tag(self.key, self.view, self.title)

    def format_link(self, part: str, place: PageLocation) -> str:
        return f"[{self.title}]({place.format_view_url(part, self.key)})"


def build_summary_tags(
    standings: Sequence[Standing], has_trials: bool, is_running: bool, place: PageLocation
) -> dict[str, str]:
    """Return the summary experiment's tags: a description of what ran and what won, and its saved views.

    Args:
        standings: The sweep's configurations, with the best first.
        has_trials: Whether the trials have runs of their own to link to.
        is_running: Whether the sweep is still running.
        place: Where the experiment is.
    """
    if not standings:
        return {DESCRIPTION_TAG: "The sweep has no results."}
    records = _list_records(standings)
    sweep = Sweep("", records, metric=standings[0].objective or "f1")
    leaderboards = build_leaderboards(sweep)
    metrics = list_headline_metrics(standings)
    ranking = _build_summary_view(standings, metrics)
    views = [_build_means_view(standings, leaderboard) for leaderboard in leaderboards]
    views += [_build_metric_view(standings, metric) for metric in metrics[1:]]
    linked_views = [view for view in views if view]

    # The doubts follow the main finding at once, where a reader who stops early still meets them.
    findings = list(describe_findings(sweep, leaderboards))
    findings.insert(1, summarise_caveats(sweep))
    paragraphs = [_describe_progress(records) if is_running else "", *map(escape_markdown, findings)]
    paragraphs += [_describe_failures(records, has_trials, place), _describe_trials(records)]
    links = [view.format_link(SUMMARY_PART, place) for view in linked_views]
    links.append(f"[Charts and graphs]({place.format_view_url(SUMMARY_PART, RANKING_VIEW, compareRunsMode='CHART')})")
    if has_trials:
        links.append(f"[All trials]({place.format_view_url(TRIALS_PART, RANKING_VIEW)})")

    tags = {DESCRIPTION_TAG: _join_within_limit(paragraphs, ending=" · ".join(links)), **build_ranking_tag(ranking)}
    # Means that were right before the sweep grew must not stay in the menu, so their key falls back to the ranking.
    for kind in DATA_KINDS:
        tags |= build_view_tag(_format_means_key(kind), ranking)
    for view in linked_views:
        tags |= view.build_tag()
    return tags


def build_trial_tags(standings: Sequence[Standing], linked: Sequence[Standing], place: PageLocation) -> dict[str, str]:
    """Return the trials experiment's tags: a description, rankings of all trials, and views of configurations.

    Args:
        standings: The sweep's configurations, with the best first.
        linked: Those of them that get a view, to which their summaries link.
        place: Where the experiment is.
    """
    if not standings:
        return {DESCRIPTION_TAG: "The sweep has no results."}
    records = _list_records(standings)
    columns = ["seed", "method", *_order_columns(standings)]
    metrics = list_headline_metrics(standings)
    has_failures = any(standing.has_failures for standing in standings)

    def build_view(shown_metrics: Sequence[str], shows_errors: bool) -> View:
        return build_table_view(
            shown_metrics,
            ["error"] if shows_errors else [],
            columns,
            ranked_by=shown_metrics[0],
            is_ascending=get_metric_sign(shown_metrics[0]) < 0,
            has_graphs=True,
        )

    tags = build_ranking_tag(build_view(metrics, has_failures))
    sentences = [
        _describe_trials(records),
        f"[The summary]({place.format_view_url(SUMMARY_PART, RANKING_VIEW)}) has their means and intervals.",
    ]
    if len(records) > _RUNS_LOADED_AT_ONCE:
        sentences.append(
            f"MLflow loads {_RUNS_LOADED_AT_ONCE} runs at a time, "
            "so its own charts and group means here cover only those."
        )
    links = []
    for metric in metrics[1:]:
        view = _LinkedView(metric, _format_ranking_title(metric), build_view([metric], has_failures))
        tags |= view.build_tag()
        links.append(view.format_link(TRIALS_PART, place))
    if has_failures:
        failures = filter_view(build_view(metrics[:1], True), "tags.status != 'ok' and tags.status != 'running'")
        tags |= build_view_tag(_FAILURES_VIEW, failures, "Failed trials")
    paragraphs = [" ".join(sentences), _describe_failures(records, True, place)]
    tags[DESCRIPTION_TAG] = _join_within_limit(paragraphs, ending=" · ".join(links)).rstrip()
    for standing in linked:
        # Each configuration needs a view of its own, because MLflow ignores the view of an address with a filter.
        key = compute_digest(standing.summary.key)
        own_view = build_view([standing.metric], standing.has_failures)
        tags |= build_view_tag(key, filter_view(own_view, format_configuration_filter(key)))
    return tags


def _build_summary_view(standings: Sequence[Standing], metrics: Sequence[str]) -> View:
    """Return a ranking of summaries, with a column and a chart for the mean of each metric."""
    tags = [summary_runs.INTERVAL_TAG]
    if get_metric_range(metrics[0]) == (0, 1):
        tags.append(summary_runs.CHART_TAG)
    if any(standing.summary.statuses["ok"] < len(standing.summary.trials) for standing in standings):
        tags.append(summary_runs.OUTCOMES_TAG)
    if any(standing.summary.dropped_after for standing in standings):
        tags.append(summary_runs.RACE_TAG)
    has_places = standings[0].place is not None
    return build_table_view(
        [format_mean_name(metric) for metric in metrics],
        [*tags, VARIANT_TAG],
        _order_columns(standings),
        ranked_by=summary_runs.PLACE_METRIC if has_places else metrics[0],
        is_ascending=has_places or get_metric_sign(metrics[0]) < 0,
        has_graphs=True,
    )


def _build_metric_view(standings: Sequence[Standing], metric: str) -> _LinkedView:
    """Return the ranking of only those summaries that one of a sweep's several metrics ranks."""
    view = _build_summary_view([standing for standing in standings if standing.metric == metric], [metric])
    search = f"tags.{summary_runs.RANKED_BY_TAG} = '{metric}'"
    return _LinkedView(metric, _format_ranking_title(metric), filter_view(view, search))


def _build_means_view(standings: Sequence[Standing], leaderboard: Leaderboard) -> _LinkedView | None:
    """Return the view of each variant's mean over a leaderboard's data sets, or None if MLflow would get it wrong.

    MLflow averages the runs that it has loaded. Its means are those of the report only if it loads them all at once,
    and if every variant has a score on each of the report's data sets and on no other. After a race they are
    not, since the report shifts the means of dropped configurations.
    """
    metric = leaderboard.metric
    if metric not in COMPARABLE_METRICS or len(leaderboard.datasets) < 2:
        return None
    scored = [each for each in standings if each.data_kind == leaderboard.kind and each.summary.has_metric(metric)]
    if any(standing.summary.dropped_after for standing in scored):
        return None
    variants = list(dict.fromkeys(standing.name.method for standing in scored))
    expected_names = sorted((variant, data) for variant in variants for data in leaderboard.datasets)
    if len(scored) > _RUNS_LOADED_AT_ONCE or sorted(standing.name for standing in scored) != expected_names:
        return None
    table = build_table_view([format_mean_name(metric)], [], [], ranked_by=metric, is_ascending=False)
    search = f"tags.{summary_runs.DATA_KIND_TAG} = '{leaderboard.kind}' and metrics.{metric} >= 0"
    title = f"{format_mean_name(metric)} by method, on {leaderboard.kind} data"
    grouped = group_view(filter_view(table, search), VARIANT_TAG, variants)
    view = _LinkedView(_format_means_key(leaderboard.kind), title, grouped)
    return view if all(len(text) <= MAX_VALUE_LENGTH for text in view.build_tag().values()) else None


def _format_means_key(kind: str) -> str:
    return f"means-{kind}"


def _format_ranking_title(metric: str) -> str:
    return f"Ranking by {format_metric_name(metric)}"


def _list_records(standings: Sequence[Standing]) -> list[TrialRecord]:
    """Return the sweep's trials, with the configurations in the order of the spec."""
    in_order = sorted(standings, key=lambda standing: standing.position)
    return [trial for standing in in_order for trial in standing.summary.trials]


def _order_columns(standings: Sequence[Standing]) -> list[str]:
    """Return the settings that differ within the sweep, with the main ones first. A run's name gives its method."""
    in_order = sorted(standings, key=lambda standing: standing.position)
    columns = find_distinguishing_columns([standing.summary.configuration for standing in in_order])
    return [*_LEADING_COLUMNS, *(column for column in columns if column not in (*_LEADING_COLUMNS, "method"))]


def _describe_progress(records: Sequence[TrialRecord]) -> str:
    ended_count = sum(record.outcome.status != PENDING for record in records)
    return (
        f"**The sweep is not finished.** {ended_count:,} of {len(records):,} trials have ended. "
        "The table follows the sweep, but this text changes only when you reload the page."
    )


def _describe_failures(records: Sequence[TrialRecord], has_trials: bool, place: PageLocation) -> str:
    """Return sentences that count the trials that ended without a result and give the commonest cause, or ""."""
    count = sum(record.outcome.status not in ("ok", PENDING) for record in records)
    if not count:
        return ""
    subject = format_count(count, "trial")
    if has_trials:
        subject = f"[{subject}]({place.format_view_url(TRIALS_PART, _FAILURES_VIEW)})"
    return f"**{subject} did not succeed.** The commonest cause is: {escape_markdown(find_commonest_error(records))}"


def _describe_trials(records: Sequence[TrialRecord]) -> str:
    """Return a sentence that counts the trials and the seeds, and names the methods and the data sets."""
    trial_labels = [record.labels for record in records]
    methods = format_names(labels.parameters.get(METHOD_LABEL_COLUMN, labels.method) for labels in trial_labels)
    datasets = format_names(labels.dataset for labels in trial_labels)
    names = escape_markdown(f"{methods}, on {datasets}"[:_MAX_NAMES_LENGTH])
    seed_count = len({labels.seed for labels in trial_labels})
    return f"The sweep has {format_count(len(records), 'trial')} under {format_count(seed_count, 'seed')}: {names}."


def _join_within_limit(paragraphs: Sequence[str], ending: str) -> str:
    """Join the paragraphs that are not empty, and cut them short if needed so that `ending` always fits."""
    text = "\n\n".join(filter(None, paragraphs))
    return f"{text[: _MAX_DESCRIPTION_LENGTH - len(ending)]}\n\n{ending}"
