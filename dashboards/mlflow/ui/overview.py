"""This module builds the descriptions and saved views of a sweep's summary experiment and trials experiment."""

from collections.abc import Sequence

from causal_tasks.evaluation.metric_ranges import get_metric_range
from causal_tasks.records import METHOD_LABEL_COLUMN, TrialRecord
from dashboards.mlflow.summary_runs import CHART_TAG, INTERVAL_TAG, choose_headline_metric, format_mean_name
from dashboards.mlflow.ui.pages import DESCRIPTION_TAG, SUMMARY_PART, TRIALS_PART, PageLocation, escape_markdown
from dashboards.mlflow.ui.views import build_configuration_tag, build_ranking_tag, build_table_view
from dashboards.report.findings import describe_findings, summarise_caveats
from dashboards.report.leaderboards import build_leaderboards
from dashboards.report.wording import format_count, format_names
from dashboards.statistics.sweep_view import Sweep

# A tag holds at most 5,000 characters.
_MAX_DESCRIPTION_LENGTH = 4800
_MAX_NAMES_LENGTH = 1000
_RUNS_LOADED_AT_ONCE = 100
_LEADING_COLUMNS = ("method", "dataset", "prior")


def build_summary_tags(
    records: Sequence[TrialRecord], columns: Sequence[str], has_trials: bool, place: PageLocation
) -> dict[str, str]:
    """Return the summary experiment's tags: a description of what ran and what won, and a ranked view.

    Args:
        records: The sweep's trials.
        columns: The settings that differ within the sweep.
        has_trials: Whether the trials have runs of their own to link to.
        place: Where the experiment is.
    """
    sweep = Sweep("", records)
    findings = [*describe_findings(sweep, build_leaderboards(sweep)), summarise_caveats(sweep)]
    paragraphs = [*map(escape_markdown, findings), _describe_trials(records)]
    links = f"See the [charts and graphs]({place.format_ranking_url(SUMMARY_PART, compareRunsMode='CHART')})"
    if has_trials:
        links += f" or [all trials]({place.format_ranking_url(TRIALS_PART)})"
    metric = choose_headline_metric(records)
    tag_columns = [INTERVAL_TAG]
    if get_metric_range(metric) == (0, 1):
        tag_columns.append(CHART_TAG)
    view = build_table_view(_order_columns(columns), format_mean_name(metric), ranked_by=metric, tags=tag_columns)
    return {DESCRIPTION_TAG: _join_within_limit(paragraphs, ending=f"{links}."), **build_ranking_tag(view)}


def build_trial_tags(
    records: Sequence[TrialRecord], columns: Sequence[str], configurations: Sequence[str], place: PageLocation
) -> dict[str, str]:
    """Return the trials experiment's tags: a description, a ranking of all trials, and views of configurations.

    Args:
        records: The sweep's trials.
        columns: The settings that differ within the sweep.
        configurations: The digests of the configurations that get a view, to which their summaries link.
        place: Where the experiment is.
    """
    summary_url = place.format_ranking_url(SUMMARY_PART)
    description = f"{_describe_trials(records)} [The summary]({summary_url}) has their means and intervals."
    if len(records) > _RUNS_LOADED_AT_ONCE:
        description += (
            f" MLflow loads {_RUNS_LOADED_AT_ONCE} runs at a time, "
            "so its own charts and group means here cover only those."
        )
    metric = choose_headline_metric(records)
    view = build_table_view(["seed", *_order_columns(columns)], metric, ranked_by=metric)
    tags = {DESCRIPTION_TAG: description, **build_ranking_tag(view)}
    for configuration in configurations:
        tags |= build_configuration_tag(view, configuration)
    return tags


def _order_columns(columns: Sequence[str]) -> list[str]:
    return [*_LEADING_COLUMNS, *(column for column in columns if column not in _LEADING_COLUMNS)]


def _describe_trials(records: Sequence[TrialRecord]) -> str:
    """Return a sentence that counts the trials and the seeds, and names the methods and the data sets."""
    trial_labels = [record.labels for record in records]
    methods = format_names(labels.parameters.get(METHOD_LABEL_COLUMN, labels.method) for labels in trial_labels)
    datasets = format_names(labels.dataset for labels in trial_labels)
    names = escape_markdown(f"{methods}, on {datasets}"[:_MAX_NAMES_LENGTH])
    seed_count = len({labels.seed for labels in trial_labels})
    return f"The sweep ran {format_count(len(records), 'trial')} under {format_count(seed_count, 'seed')}: {names}."


def _join_within_limit(paragraphs: Sequence[str], ending: str) -> str:
    """Join the paragraphs that are not empty, and cut them short if needed so that `ending` always fits."""
    text = "\n\n".join(filter(None, paragraphs))
    return f"{text[: _MAX_DESCRIPTION_LENGTH - len(ending)]}\n\n{ending}"
