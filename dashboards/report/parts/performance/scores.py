"""These sections tabulate each method's scores on each data set, and the causes of failed trials."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from causal_tasks.errors import count_shown
from causal_tasks.records import PENDING
from dashboards.blocks import Block, ColumnGroup, Strong, Table, Text
from dashboards.report.wording import (
    ABSENT,
    CUT_INTERVALS,
    build_metric_fields,
    format_estimate,
    format_names,
    format_successes,
    keep_first,
    quote,
)
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import ROUNDING_ERROR, list_requested_metrics
from dashboards.statistics.sweep_view import (
    COMPETITOR,
    CONTROL,
    ORACLE,
    Configuration,
    Sweep,
    build_configurations,
    choose_main_metric,
    find_best,
    get_metric_sign,
    group_by_data,
    is_defined,
    is_ranked_by,
    list_names,
)

_METRICS_WITH_TRUTH = ("precision", "recall", "f1")
_METRICS_WITHOUT_TRUTH = ("predicted_edges", "held_out_likelihood", "oct")
_SUMMARY_METRICS = (*_METRICS_WITH_TRUTH, "shd", *_METRICS_WITHOUT_TRUTH)
_STATUSES = ("ok", "failed", "timeout", "blocked", PENDING)
ROLE_TITLES = {COMPETITOR: "", CONTROL: "Controls", ORACLE: "Oracles, which see the true graph"}
_DATASETS_PER_TABLE = 3
_MAX_TABLES = 20
_MAX_ROWS = 120
_MAX_CAUSES = 10
_MAX_CAUSE_LENGTH = 160
# Each of these completes a sentence that starts with the name of a prior from that source.
_SOURCE_DESCRIPTIONS = {
    "simulated_expert": "comes from a simulated expert, whose beliefs are drawn from the true graph",
    "bundled": "ships with causal-sweeps. It is model-labelled, by a model that may have seen these graphs",
    "llm": "comes from an LLM",
    "recorded": "comes from an LLM's recorded answers",
    "file": "comes from a file",
    "folder": "comes from each table's own prior files, model-labelled prior and recorded LLM answers",
}


def report_scores(sweep: Sweep) -> Iterator[Block]:
    """Yield tables with a row for each method and a group of columns for each data set, and say what the priors are."""
    batches = _batch_datasets(sweep)
    shown = keep_first(batches, _MAX_TABLES)
    for number, datasets in enumerate(shown, start=1):
        configurations = [configuration for data in datasets for configuration in sweep.by_data[data]]
        yield _build_table(f"scores-{number}", configurations, _choose_metrics(sweep, configurations))
        if requested := list_requested_metrics(configurations):
            yield _build_table(f"metrics-{number}", configurations, requested)
    if len(batches) > len(shown):
        yield Text("There are more data sets than are shown here. The file summary.csv has them all.")
    if descriptions := _describe_priors(sweep):
        yield Text(" ".join(descriptions))


def report_failures(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of the commonest errors, with the methods and the data sets that had each."""
    by_cause: dict[tuple[str, str], list[Configuration]] = defaultdict(list)
    other_trials = [record for record in sweep.records if record.is_fit or record.is_memorisation]
    for configuration in [*sweep.configurations, *build_configurations(other_trials)]:
        for trial in configuration.trials:
            if error := trial.outcome.error:
                by_cause[trial.outcome.status, error.splitlines()[0][:_MAX_CAUSE_LENGTH]].append(configuration)
    if not by_cause:
        return
    rows = []
    for (status, cause), failed in keep_first(sorted(by_cause.items(), key=lambda item: -len(item[1])), _MAX_CAUSES):
        datasets = format_names(configuration.data for configuration in failed)
        rows.append([format_names(list_names(failed)), datasets, status, cause, str(len(failed))])
    caption = (
        "These are the causes of failure, commonest first. The means leave these trials out, "
        "which may flatter a method that fails on hard cases."
    )
    if len(by_cause) > len(rows):
        caption += f" The column 'error' of results.csv has {len(by_cause) - len(rows):,} more causes."
    yield Table("failures", caption, ["method", "data set", "status", "cause", "trials"], {"": rows}, text_columns=4)


def build_summary_record(configuration: Configuration, metrics: Sequence[str] = _SUMMARY_METRICS) -> dict[str, Any]:
    """Return a configuration as a CSV row. The report's metric and those that the spec asks for join `metrics`."""
    all_metrics = [*metrics, configuration.preferred_metric, *list_requested_metrics([configuration])]
    statuses = configuration.statuses
    return {
        "data": configuration.data,
        "name": configuration.name,
        "role": configuration.role,
        **build_metric_fields(configuration, all_metrics),
        **{status: statuses[status] for status in _STATUSES},
        **({"dropped_after": configuration.dropped_after} if configuration.dropped_after else {}),
        **configuration.settings,
    }


def _batch_datasets(sweep: Sweep) -> list[list[str]]:
    """Return the data sets of each table. Those with a true graph come first, and share no table with the others."""
    with_truth = [data for data in sweep.by_data if sweep.find_truth(data) is not None]
    without_truth = [data for data in sweep.by_data if data not in with_truth]
    batches = []
    for datasets in (with_truth, without_truth):
        # Four data sets make two tables of two, and not one of three and one of one.
        size = 2 if len(datasets) == _DATASETS_PER_TABLE + 1 else _DATASETS_PER_TABLE
        batches += [datasets[start : start + size] for start in range(0, len(datasets), size)]
    return batches


def _choose_metrics(sweep: Sweep, configurations: Sequence[Configuration]) -> list[str]:
    """Return the usual metrics for the configurations' kind of data, and the report's own metric if they have it."""
    if sweep.find_truth(configurations[0].data) is not None:
        metrics = list(_METRICS_WITH_TRUTH)
    else:
        defined = [metric for metric in _METRICS_WITHOUT_TRUTH if is_defined(metric, configurations)]
        metrics = defined or ["predicted_edges"]
    if choose_main_metric(configurations) == sweep.metric and sweep.metric not in metrics:
        metrics.append(sweep.metric)
    return metrics


def _describe_priors(sweep: Sweep) -> list[str]:
    sentences = []
    for prior, labels in {each.labels.prior: each.labels for each in sweep.configurations if each.labels.prior}.items():
        sources = labels.prior_sources
        subject = "The prior" if len(sources) == 1 else "A part of the prior"
        described = [source for source in dict.fromkeys(sources) if source in _SOURCE_DESCRIPTIONS]
        sentences += [f"{subject} {quote(prior)} {_SOURCE_DESCRIPTIONS[source]}." for source in described]
    return sentences


def _build_table(name: str, configurations: Sequence[Configuration], metrics: Sequence[str]) -> Table:
    by_data = group_by_data(configurations)
    main_metric = choose_main_metric(configurations)
    leaders: set[Configuration] = set()
    if main_metric in metrics and is_ranked_by(configurations, main_metric):
        leaders = {leader for group in by_data.values() for leader in _find_leaders(group, main_metric)}
    caption = _write_caption(configurations, metrics, bold_metric=main_metric if leaders else None)
    roles = {configuration.name: configuration.role for configuration in configurations}
    if len(roles) > count_shown(len(roles), _MAX_ROWS):
        caption += f" Only the best {_MAX_ROWS} of the {len(roles):,} methods are shown, and summary.csv has them all."
        kept = _select_best_methods(configurations, main_metric)
        roles = {method: role for method, role in roles.items() if method in kept}
    by_method_and_data = {(configuration.name, configuration.data): configuration for configuration in configurations}
    rows_by_role: dict[str, list[list[str]]] = {role: [] for role in ROLE_TITLES}
    for method, role in roles.items():
        row = [method]
        for data in by_data:
            configuration = by_method_and_data.get((method, data))
            row += _format_entries(configuration, metrics, main_metric if configuration in leaders else None)
        rows_by_role[role].append(row)
    dataset_header = [*map(format_metric_name, metrics), "ok"]
    return Table(
        name,
        caption,
        header=["method", *dataset_header * len(by_data)],
        parts={ROLE_TITLES[role]: rows for role, rows in rows_by_role.items() if rows},
        column_groups=[ColumnGroup("", 1), *(ColumnGroup(data, len(dataset_header)) for data in by_data)],
        records=[build_summary_record(shown, metrics) for shown in configurations if shown.name in roles],
    )


def _find_leaders(configurations: Sequence[Configuration], metric: str) -> list[Configuration]:
    """Return the best competitor, and any that tie with it."""
    best = find_best(configurations, metric)
    if best is None:
        return []
    threshold = best.compute_signed_mean(metric) - ROUNDING_ERROR
    return [
        configuration
        for configuration in configurations
        if configuration.role == COMPETITOR and configuration.compute_signed_mean(metric) > threshold
    ]


def _select_best_methods(configurations: Sequence[Configuration], metric: str) -> set[str]:
    """Return the names that fit in a table: controls and oracles first, and then competitors by their best mean."""
    ascending = sorted(configurations, key=lambda configuration: configuration.compute_signed_mean(metric))
    # A method's later configurations replace its earlier ones, which leaves its best.
    best = {configuration.name: configuration for configuration in ascending}
    names = sorted(best, key=lambda name: (best[name].role == COMPETITOR, -best[name].compute_signed_mean(metric)))
    return set(names[:_MAX_ROWS])


def _write_caption(configurations: Sequence[Configuration], metrics: Sequence[str], bold_metric: str | None) -> str:
    caption = (
        f"The table gives means over the seeds, ± their 95% t intervals. {CUT_INTERVALS} "
        "The column 'ok' counts the trials that succeeded, out of those that have ended."
    )
    if any(_is_partly_defined(configuration, metric) for configuration in configurations for metric in metrics):
        caption += " A count in brackets means that only that many trials define the metric."
    if any(configuration.dropped_after for configuration in configurations):
        caption += " A method that the race dropped has only its first seeds, which may have been easy or hard ones."
    if bold_metric:
        extreme = "highest" if get_metric_sign(bold_metric) > 0 else "lowest"
        caption += f" The {extreme} {format_metric_name(bold_metric)} among the methods is in bold."
    return caption


def _is_partly_defined(configuration: Configuration, metric: str) -> bool:
    """Return whether some of the successful trials define the metric, but not all."""
    return 0 < len(configuration.values(metric)) < configuration.statuses["ok"]


def _format_entries(configuration: Configuration | None, metrics: Sequence[str], bold_metric: str | None) -> list[str]:
    """Return an entry for each metric, and one that counts the successful trials."""
    if configuration is None:
        return [ABSENT] * (len(metrics) + 1)
    entries = []
    for metric in metrics:
        text = format_estimate(configuration.estimate(metric), metric, ".1f" if metric == "predicted_edges" else ".2f")
        if _is_partly_defined(configuration, metric):
            text += f" ({len(configuration.values(metric))})"
        entries.append(Strong(text) if metric == bold_metric else text)
    return [*entries, format_successes(configuration)]
