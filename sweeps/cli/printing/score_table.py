"""The table of mean scores that ends a run."""

from collections.abc import Sequence

from causal_tasks.errors import quote_names
from causal_tasks.evaluation.metrics import PARTIAL_TRUTH_REASON
from causal_tasks.records import TrialRecord
from dashboards.statistics.contamination import contamination_warnings
from dashboards.statistics.summary import Summary, asked_for, summarise, telling_columns
from sweeps.cli.printing.fit_tables import write_fits
from sweeps.cli.printing.llm_tables import write_memorisation, write_watched
from sweeps.cli.printing.output import mean_and_interval, write, write_table

_SCORES = {"f1": "mean F1", "held_out_likelihood": "held-out likelihood"}
_ROWS_AT_A_GLANCE, _MOST_RANKINGS, _MOST_RANKED = 60, 5, 12


def write_scores(records: Sequence[TrialRecord], most_rows: int | None = None) -> int:
    """Write a row per configuration, and return how many were left out."""
    tests, fits = [each for each in records if each.is_memorisation], [each for each in records if each.is_fit]
    trials = [record for record in records if not record.is_memorisation and not record.is_fit]
    if tests:
        write_memorisation(tests)
        write("\n" if trials or fits else "")
    if fits:
        write_fits(fits)
        write("\n" if trials else "")
    summaries = summarise(trials)
    left_out = _write_means(summaries, most_rows) if trials else 0
    for warning in contamination_warnings(trial.labels for trial in trials):
        write(f"{warning}\n")
    write_watched(trials)
    if len(summaries) > _ROWS_AT_A_GLANCE:
        _write_rankings(trials)
    return left_out


def _write_rankings(trials: Sequence[TrialRecord]) -> None:
    from dashboards.report.parts.performance.overall import CONTROLS_HEADER, HEADER, list_control_rows, ranking_row
    from dashboards.statistics.ranking import rankings
    from dashboards.statistics.sweep_view import cells_of

    cells = cells_of(trials)
    rows = [
        [ranking.prior, *ranking_row(standing, ranking)]
        for ranking in rankings(cells)[:_MOST_RANKINGS]
        for standing in ranking.standings[:_MOST_RANKED]
    ]
    if rows:
        write("\nThe best over all data sets, with 95% intervals over them:\n")
        write_table(["prior", *HEADER], rows)
    on_controls = list(list_control_rows(cells).items())[:_MOST_RANKINGS]
    if on_controls:
        write("\nThe best on the control columns, where fewer decoys kept is better:\n")
        rows = [[prior, *row] for prior, found in on_controls for row in found[:_MOST_RANKED]]
        write_table(["prior", *CONTROLS_HEADER], rows)


def _write_means(summaries: Sequence[Summary], most_rows: int | None) -> int:
    configurations = [summary.configuration for summary in summaries]
    columns = [name for name in telling_columns(configurations) if any(row.get(name) != "" for row in configurations)]
    endings = [name.rpartition(".")[2] for name in columns]
    header = [ending if endings.count(ending) == 1 else name for name, ending in zip(columns, endings, strict=True)]
    shown = summaries[:most_rows]
    # The agent's paper reports these.
    more: Sequence[str] = (
        ("nhd", "bhd", "nhd_ratio") if any(each.trials[0].labels.role == "agent" for each in shown) else ()
    )
    more = (*more, *asked_for(shown))
    scores = [name for name in _SCORES if any(summary.of(name) for summary in shown)]
    rows = [[*(_label(each, name) for name in columns), *_figures(each, scores, more)] for each in shown]
    titles = (title for name in scores for title in (_SCORES[name], "95% interval"))
    write_table([*header, *titles, "edges", *more, "ok"], rows)
    if any(summary.statuses["ok"] < summary.statuses.total() for summary in shown):
        write("Means cover the trials that are ok.\n")
    partial = (
        each.configuration["dataset"]
        for each in shown
        if PARTIAL_TRUTH_REASON in each.trials[0].outcome.undefined.values()
    )
    if names := dict.fromkeys(partial):
        write(f"The truth of {quote_names(names)} is partial: only the pairs that it names are scored.\n")
    return len(summaries) - len(shown)


def _label(summary: Summary, column: str) -> object:
    value = summary.configuration.get(column)
    return f"{value} (oracle)" if column == "method" and summary.configuration.get("method.oracle") else value


def _figures(summary: Summary, scores: Sequence[str], more: Sequence[str]) -> list[str]:
    edges = summary.of("predicted_edges")
    return [
        *(cell for name in scores for cell in mean_and_interval(summary.of(name), 3)),
        f"{edges.mean:.1f}" if edges else "-",
        *(f"{found.mean:.3f}" if found else "-" for found in map(summary.of, more)),
        f"{summary.statuses['ok']}/{summary.statuses.total()}",
    ]
