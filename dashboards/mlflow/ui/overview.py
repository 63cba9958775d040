"""The description and saved view of a sweep's two experiments."""

from collections.abc import Sequence

from causal_tasks.evaluation.metric_ranges import limits
from causal_tasks.records import LABEL, TrialRecord
from dashboards.mlflow.summary_runs import CHART, INTERVAL, headline_metric, mean_name
from dashboards.mlflow.ui.pages import DESCRIPTION, Place, as_text
from dashboards.mlflow.ui.views import configuration_tag, ranking_tag, table_view
from dashboards.report.findings import answers, contests, distrust
from dashboards.report.wording import counted, listed
from dashboards.statistics.sweep_view import Sweep

_LONGEST = 4800
_LOADED = 100


def summary_tags(
    records: Sequence[TrialRecord], columns: Sequence[str], has_trials: bool, place: Place
) -> dict[str, str]:
    """What was run and what won, and a view ranked by the headline metric."""
    sweep, metric = Sweep("", records), headline_metric(records)
    links = [f"[Charts and graphs]({place.ranking('summary', compareRunsMode='CHART')})"]
    links += [f"[all trials]({place.ranking('')})"] if has_trials else []
    paragraphs = [
        *map(as_text, answers(sweep, contests(sweep))),
        as_text(distrust(sweep)),
        _what_ran(records),
        " · ".join(links),
    ]
    tags = [INTERVAL, *[CHART] * (limits(metric) == (0, 1))]
    view = table_view(_method_first(columns), mean_name(metric), metric, tags)
    return {DESCRIPTION: _within_limit(paragraphs), **ranking_tag(view)}


def trial_tags(
    records: Sequence[TrialRecord], columns: Sequence[str], configurations: Sequence[str], place: Place
) -> dict[str, str]:
    """A ranking of all trials, and one for each of those configurations, which its summary links to."""
    metric, summary = headline_metric(records), place.ranking("summary")
    text = f"{_what_ran(records)} [The summary]({summary}) has their means and intervals."
    if len(records) > _LOADED:
        text += f" MLflow loads {_LOADED} runs at a time, so its own charts and group means here cover only those."
    view = table_view(["seed", *_method_first(columns)], metric, metric)
    tags = {DESCRIPTION: text, **ranking_tag(view)}
    for configuration in configurations:
        tags |= configuration_tag(view, configuration)
    return tags


def _method_first(columns: Sequence[str]) -> list[str]:
    return ["method", "dataset", "prior", *(name for name in columns if name not in ("method", "dataset", "prior"))]


def _what_ran(records: Sequence[TrialRecord]) -> str:
    labels = [record.labels for record in records]
    methods = dict.fromkeys(each.parameters.get(LABEL, each.method) for each in labels)
    ran = f"{listed(methods)}, on {listed(each.dataset for each in labels)}"
    seeds = len({each.seed for each in labels})
    return f"{counted(len(labels), 'trial')} under {counted(seeds, 'seed')}: {as_text(ran[:1000])}."


def _within_limit(paragraphs: Sequence[str]) -> str:
    """A tag holds 5,000 characters. The links come last, and always stay."""
    return "\n\n".join([*filter(None, paragraphs[:-1])])[: _LONGEST - len(paragraphs[-1])] + f"\n\n{paragraphs[-1]}"
