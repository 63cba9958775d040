"""This module prints the tables of mean scores that end a run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from causal_tasks.data.simulation.description import list_simulation_notes
from causal_tasks.errors import count_shown, quote_names
from causal_tasks.evaluation.metrics import PARTIAL_TRUTH_REASON
from causal_tasks.records import Labels, TrialRecord
from dashboards.statistics.contamination import list_contamination_warnings
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import Summary, list_requested_metrics
from dashboards.statistics.sweep_view import (
    ORACLE,
    Configuration,
    build_configurations,
    choose_main_metric,
    group_by_data,
    is_defined,
    is_ranked_by,
    sort_competitors,
)
from sweeps.cli.printing.fit_tables import write_fits
from sweeps.cli.printing.llm_tables import write_memorisation, write_watched_edges
from sweeps.cli.printing.output import write, write_table
from sweeps.cli.printing.summary_cells import format_interval_cell, format_mean, format_ok_count

# A longer table cannot be read at a glance, so only its best rows are shown.
MAX_READABLE_ROWS = 60
# The rankings share this many rows, and so do the data sets of a table that is cut.
_TOP_ROWS = 15
_MAX_RANKINGS = 5
_MAX_UNRANKED_NAMES = 3
_SCORE_TITLES = {"f1": "mean F1", "held_out_likelihood": "held-out likelihood"}
# The paper on the causal modelling agent reports these metrics.
_AGENT_METRICS = ("nhd", "bhd", "nhd_ratio")

_Row = TypeVar("_Row")


def write_scores(records: Sequence[TrialRecord], max_rows: int | None = None, best_first: bool = False) -> int:
    """Write the tables of memorisation tests, of fits and of discovery trials.

    Args:
        records: The trials of one sweep.
        max_rows: The most configurations of discovery trials to show in full. Of more, only the best are shown. By
            default, all are shown.
        best_first: Whether to rank even a short table, which otherwise keeps the order of the spec.

    Returns:
        The number of configurations that were left out.
    """
    memorisation_tests = [record for record in records if record.is_memorisation]
    fits = [record for record in records if record.is_fit]
    trials = [record for record in records if not record.is_memorisation and not record.is_fit]
    if memorisation_tests:
        write_memorisation(memorisation_tests)
        if trials or fits:
            write("\n")
    if fits:
        write_fits(fits)
        if trials:
            write("\n")
    if not trials:
        write_simulation_notes(fit.labels for fit in fits)
        return 0
    configurations = build_configurations(trials)
    is_cut = max_rows is not None and count_shown(len(configurations), max_rows) < len(configurations)
    shown = configurations
    if best_first or is_cut or len(configurations) > MAX_READABLE_ROWS:
        _write_rankings(configurations, shows_all=max_rows is None)
        by_data = [_sort_best_first(group) for group in group_by_data(configurations).values()]
        if max_rows is not None and is_cut:
            by_data = _keep_top_rows(by_data, min(max_rows, _TOP_ROWS))
            if is_ranked_by(configurations, choose_main_metric(configurations)):
                write("The best on each data set:\n")
        shown = [configuration for group in by_data for configuration in group]
    _write_means(shown)
    _write_caveats(shown)
    write_simulation_notes(record.labels for record in [*trials, *fits])
    for warning in list_contamination_warnings(trial.labels for trial in trials):
        write(f"{warning}\n")
    write_watched_edges(configurations)
    return len(configurations) - len(shown)


def write_simulation_notes(trials: Iterable[Labels]) -> None:
    """Write how the data of these trials were simulated, if any were."""
    for note in list_simulation_notes(trials):
        write(f"{note}\n")


def _sort_best_first(configurations: Sequence[Configuration]) -> list[Configuration]:
    """Return one data set's competitors that have a score, best first, and then its other configurations."""
    metric = choose_main_metric(configurations)
    ranked = sort_competitors(configurations, metric) if is_ranked_by(configurations, metric) else []
    return list(dict.fromkeys([*ranked, *configurations]))


def _keep_top_rows(groups: Sequence[Sequence[_Row]], limit: int) -> list[list[_Row]]:
    """Return the first rows of each group, `limit` in all. If there are more groups than that, the last get none."""
    rows_each = max(limit // len(groups), 1)
    return [list(group[:rows_each]) for group in groups[:limit]]


def _write_means(configurations: Sequence[Configuration]) -> None:
    scores = [name for name in _SCORE_TITLES if is_defined(name, configurations)]
    extra_metrics = list(list_requested_metrics(configurations))
    if any(configuration.labels.role == "agent" for configuration in configurations):
        extra_metrics = [*_AGENT_METRICS, *extra_metrics]
    header = ["dataset", "method"]
    for name in scores:
        header += [_SCORE_TITLES[name], "95% interval"]
    rows = []
    for configuration in configurations:
        name = f"{configuration.name} (oracle)" if configuration.role == ORACLE else configuration.name
        rows.append([configuration.data, name, *_format_means(configuration, scores, extra_metrics)])
    write_table([*header, "edges", *extra_metrics, "ok"], rows)


def _format_means(summary: Summary, scores: Sequence[str], extra_metrics: Sequence[str]) -> list[str]:
    cells = []
    for name in scores:
        score = summary.estimate(name)
        cells += [format_mean(score, digits=3), format_interval_cell(score, name, digits=3)]
    cells.append(format_mean(summary.estimate("predicted_edges"), digits=1))
    cells += [format_mean(summary.estimate(name), digits=3) for name in extra_metrics]
    cells.append(format_ok_count(summary))
    return cells


def _write_caveats(summaries: Sequence[Summary]) -> None:
    if any(summary.statuses["ok"] < summary.statuses.total() for summary in summaries):
        write("Means cover the trials that are ok.\n")
    if any(summary.dropped_after for summary in summaries):
        write("A mean that the race dropped covers only its first seeds, and is ranked by its gaps on those.\n")
    with_partial_truth = dict.fromkeys(
        summary.configuration["dataset"]
        for summary in summaries
        if PARTIAL_TRUTH_REASON in summary.trials[0].outcome.undefined.values()
    )
    if with_partial_truth:
        write(f"The truth of {quote_names(with_partial_truth)} is partial: only the pairs that it names are scored.\n")


def _write_rankings(configurations: Sequence[Configuration], shows_all: bool) -> None:
    """Write the rankings over all data sets, by the main metric and on any control columns."""
    from dashboards.report.parts.performance.overall import (
        CONTROLS_HEADER,
        RANKING_HEADER,
        format_ranking_row,
        list_control_rows,
    )
    from dashboards.statistics.ranking import compute_rankings

    metric = choose_main_metric(configurations)
    rankings = compute_rankings(configurations, metric) if is_ranked_by(configurations, metric) else []
    # Means over different data sets cannot be compared, so only the methods that have them all are listed.
    rows_by_prior = {}
    unranked: set[str] = set()
    for ranking in rankings:
        ranked = [standing for standing in ranking.standings if standing.mean_rank is not None]
        unranked.update(standing.method for standing in ranking.standings if standing.mean_rank is None)
        if ranked:
            rows_by_prior[ranking.prior] = [format_ranking_row(standing, ranking) for standing in ranked]
    if rows_by_prior:
        write("The best over all data sets, with 95% intervals over them:\n")
        header = [title.replace("F1", format_metric_name(metric)) for title in RANKING_HEADER]
        _write_rows_by_prior(header, rows_by_prior, shows_all)
    if unranked:
        write(f"Not ranked over all data sets, for lack of a score on some: {_list_briefly(sorted(unranked))}.\n")
    if rankings:
        write("\n")
    if control_rows := list_control_rows(configurations):
        write("The best on the control columns, where fewer decoys kept is better:\n")
        _write_rows_by_prior(CONTROLS_HEADER, control_rows, shows_all)
        write("\n")


def _write_rows_by_prior(header: Sequence[str], rows_by_prior: Mapping[str, list[list[str]]], shows_all: bool) -> None:
    groups = [[[prior, *row] for row in rows] for prior, rows in rows_by_prior.items()]
    if not shows_all:
        groups = _keep_top_rows(groups[:_MAX_RANKINGS], _TOP_ROWS)
    write_table(["prior", *header], [row for group in groups for row in group])


def _list_briefly(names: Sequence[str]) -> str:
    shown = count_shown(len(names), _MAX_UNRANKED_NAMES)
    listing = quote_names(names[:shown])
    return f"{listing} and {len(names) - shown:,} more" if len(names) > shown else listing
