"""This module prints the tables of mean scores that end a run."""

from collections.abc import Sequence

from causal_tasks.errors import quote_names
from causal_tasks.evaluation.metrics import PARTIAL_TRUTH_REASON
from causal_tasks.records import TrialRecord
from dashboards.statistics.contamination import list_contamination_warnings
from dashboards.statistics.summary import Summary, find_distinguishing_columns, list_requested_metrics, summarise
from sweeps.cli.printing.fit_tables import write_fits
from sweeps.cli.printing.llm_tables import write_memorisation, write_watched_edges
from sweeps.cli.printing.output import write, write_table
from sweeps.cli.printing.summary_cells import format_half_width, format_mean, format_ok_count

# A longer table cannot be read at a glance, so rankings follow it.
MAX_READABLE_ROWS = 60
_MAX_RANKINGS = 5
_MAX_ROWS_PER_RANKING = 12
_SCORE_TITLES = {"f1": "mean F1", "held_out_likelihood": "held-out likelihood"}
# The paper on the causal modelling agent reports these metrics.
_AGENT_METRICS = ("nhd", "bhd", "nhd_ratio")


def write_scores(records: Sequence[TrialRecord], max_rows: int | None = None) -> int:
    """Write the tables of memorisation tests, of fits and of discovery trials.

    Args:
        records: The trials of one sweep.
        max_rows: The most configurations of discovery trials to show. By default, all are shown.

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
        return 0
    summaries = summarise(trials)
    shown = summaries[:max_rows]
    _write_means(shown, _choose_label_columns(summaries))
    _write_caveats(shown)
    for warning in list_contamination_warnings(trial.labels for trial in trials):
        write(f"{warning}\n")
    write_watched_edges(trials)
    if len(summaries) > MAX_READABLE_ROWS:
        _write_rankings(trials)
    return len(summaries) - len(shown)


def _choose_label_columns(summaries: Sequence[Summary]) -> list[str]:
    """Return the columns that distinguish the configurations, except those that are blank in all of them."""
    configurations = [summary.configuration for summary in summaries]
    return [
        column
        for column in find_distinguishing_columns(configurations)
        if any(configuration.get(column) != "" for configuration in configurations)
    ]


def _write_means(summaries: Sequence[Summary], label_columns: Sequence[str]) -> None:
    scores = [name for name in _SCORE_TITLES if any(summary.estimate(name) for summary in summaries)]
    extra_metrics = list(list_requested_metrics(summaries))
    if any(summary.trials[0].labels.role == "agent" for summary in summaries):
        extra_metrics = [*_AGENT_METRICS, *extra_metrics]
    header = _shorten_columns(label_columns)
    for name in scores:
        header += [_SCORE_TITLES[name], "95% interval"]
    rows = []
    for summary in summaries:
        labels = [_get_label(summary, column) for column in label_columns]
        rows.append([*labels, *_format_means(summary, scores, extra_metrics)])
    write_table([*header, "edges", *extra_metrics, "ok"], rows)


def _shorten_columns(columns: Sequence[str]) -> list[str]:
    """Return the last part of each dotted name, or the whole name where that part is ambiguous."""
    endings = [column.rpartition(".")[2] for column in columns]
    return [ending if endings.count(ending) == 1 else column for column, ending in zip(columns, endings, strict=True)]


def _get_label(summary: Summary, column: str) -> object:
    value = summary.configuration.get(column)
    if column == "method" and summary.configuration.get("method.oracle"):
        return f"{value} (oracle)"
    return value


def _format_means(summary: Summary, scores: Sequence[str], extra_metrics: Sequence[str]) -> list[str]:
    cells = []
    for name in scores:
        score = summary.estimate(name)
        cells += [format_mean(score, digits=3), format_half_width(score, digits=3)]
    cells.append(format_mean(summary.estimate("predicted_edges"), digits=1))
    cells += [format_mean(summary.estimate(name), digits=3) for name in extra_metrics]
    cells.append(format_ok_count(summary))
    return cells


def _write_caveats(summaries: Sequence[Summary]) -> None:
    if any(summary.statuses["ok"] < summary.statuses.total() for summary in summaries):
        write("Means cover the trials that are ok.\n")
    with_partial_truth = dict.fromkeys(
        summary.configuration["dataset"]
        for summary in summaries
        if PARTIAL_TRUTH_REASON in summary.trials[0].outcome.undefined.values()
    )
    if with_partial_truth:
        write(f"The truth of {quote_names(with_partial_truth)} is partial: only the pairs that it names are scored.\n")


def _write_rankings(trials: Sequence[TrialRecord]) -> None:
    from dashboards.report.parts.performance.overall import (
        CONTROLS_HEADER,
        RANKING_HEADER,
        format_ranking_row,
        list_control_rows,
    )
    from dashboards.statistics.ranking import compute_rankings
    from dashboards.statistics.sweep_view import build_configurations

    cells = build_configurations(trials)
    rows = [
        [ranking.prior, *format_ranking_row(standing, ranking)]
        for ranking in compute_rankings(cells)[:_MAX_RANKINGS]
        for standing in ranking.standings[:_MAX_ROWS_PER_RANKING]
    ]
    if rows:
        write("\nThe best over all data sets, with 95% intervals over them:\n")
        write_table(["prior", *RANKING_HEADER], rows)
    control_rankings = list(list_control_rows(cells).items())[:_MAX_RANKINGS]
    if control_rankings:
        write("\nThe best on the control columns, where fewer decoys kept is better:\n")
        rows = [[prior, *row] for prior, prior_rows in control_rankings for row in prior_rows[:_MAX_ROWS_PER_RANKING]]
        write_table(["prior", *CONTROLS_HEADER], rows)
