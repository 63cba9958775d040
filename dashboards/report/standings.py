"""This module shows the standings on the leaderboard, and says where a user's own methods rank."""

from collections.abc import Iterator, Sequence
from typing import Any

from dashboards.blocks import Block, Fold, Report, Strong, Table, Text
from dashboards.plots.figures import use_report_style
from dashboards.report.parts.performance.ranks_and_wins import report_comparison
from dashboards.report.wording import ABSENT, format_count, format_estimate, format_number, keep_first, quote
from dashboards.statistics.differences import estimate_difference
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.standings import MAX_SETTINGS, RANKED_METRICS, Board, Entry, LeaderboardScores, build_boards
from dashboards.statistics.sweep_view import Sweep, get_metric_sign, group_by

HEADING = "Leaderboard"
_MAX_PLACINGS = 12
_MIN_DIAGRAM_FAMILIES = 3
_SHOWN_CONTROLS = ("decoys_kept", "planted_found")


def report_leaderboard(sweep: Sweep) -> Iterator[Block]:
    """Yield the standings of a sweep that extends the preset `leaderboard`, and nothing for any other sweep."""
    if sweep.leaderboard:
        metric = sweep.metric if sweep.metric in RANKED_METRICS else RANKED_METRICS[0]
        yield from report_standings(sweep.leaderboard, metric, draws=True)


def build_leaderboard_report(scores: LeaderboardScores, metric: str) -> Report:
    """Return a report that holds only the standings by this metric."""
    with use_report_style():
        return Report(HEADING, list(report_standings(scores, metric, draws=True)), {})


def report_standings(scores: LeaderboardScores, metric: str, draws: bool) -> Iterator[Block]:
    """Yield the places of the user's methods, any warnings, and a table for each suite.

    Args:
        scores: The published trials, and any of the user's.
        metric: The metric to rank by.
        draws: Whether to add critical-difference diagrams and win rates.
    """
    boards = build_boards(scores, metric)
    yield from map(Text, describe_placings(boards))
    yield from (Text(warning, is_warning=True) for warning in scores.warnings)
    yield Text(explain_standings(metric))
    for number, suite_boards in enumerate(group_by(boards, lambda board: board.suite).values(), start=1):
        yield build_suite_table(suite_boards, f"leaderboard-{number}")
        if draws:
            yield from _report_comparisons(suite_boards, number)


def describe_placings(boards: Sequence[Board]) -> list[str]:
    """Return a sentence for each of the first few places that the user's own competitors take."""
    sentences = [
        _describe_placing(board, entry)
        for board in boards
        for entry in board.entries
        if entry.is_own and entry.is_competitor
    ]
    shown = keep_first(sentences, _MAX_PLACINGS)
    if len(shown) < len(sentences):
        shown.append(f"The tables give the other {len(sentences) - len(shown)} places of the sweep's methods.")
    return shown


def explain_standings(metric: str) -> str:
    """Return the paragraph that explains the columns of every suite's table."""
    return (
        f"A score is the mean {format_metric_name(metric)} over the data sets, in which those with the same true graph "
        "count as one. A trial that failed or ran out of time scores as the empty graph does. For the tuned score, "
        f"each data set gets the setting that the suite's other data sets chose from at most {MAX_SETTINGS}. The gap "
        "to the best method at its defaults has a paired 95% interval, without correction for the many comparisons. "
        "Decoys and planted effects are measured at the defaults. Controls and oracles have no rank, and nor has a "
        "method that lacks a data set."
    )


def build_suite_table(boards: Sequence[Board], name: str) -> Table:
    """Return the table of one suite, with a part for each of its boards."""
    metric = format_metric_name(boards[0].metric)
    has_controls = any(len(entry.controls) for board in boards for entry in board.entries)
    controls = _SHOWN_CONTROLS if has_controls else ()
    control_names = [format_metric_name(control) for control in controls]
    header = ["method", "rank", metric, "minus best", "tuned rank", f"tuned {metric}", *control_names, "remarks"]
    parts = {}
    records = []
    for board in boards:
        board_records = list(_list_records(board))
        title = f"The {board.suite}, {_describe_prior(board)} ({format_count(len(board.families), 'data set')})"
        parts[title] = [
            _format_row(board, entry, record, controls)
            for entry, record in zip(board.entries, board_records, strict=True)
        ]
        records += board_records
    caption = f"These are the standings on the {boards[0].suite}."
    return Table(name, caption, header, parts, records=records)


def _describe_prior(board: Board) -> str:
    return f"with the prior {quote(board.prior)}" if board.prior else "without a prior"


def _describe_placing(board: Board, entry: Entry) -> str:
    opening = f"On the {board.suite}, {_describe_prior(board)}, {quote(entry.method)}"
    if not board.is_ranked(entry):
        return (
            f"{opening} has no rank, because it has finished {len(entry.default)} of {len(board.families)} data sets."
        )
    ranks = board.compute_ranks(tuned=False)
    sentence = f"{opening} ranks {ranks[entry.method]} of {len(ranks)} at its defaults"
    if entry.tuned is None:
        return f"{sentence}. It has no tuned rank, because its {entry.settings} settings are more than {MAX_SETTINGS}."
    tuned_ranks = board.compute_ranks(tuned=True)
    return f"{sentence}, and {tuned_ranks[entry.method]} of {len(tuned_ranks)} when all are tuned."


def _list_records(board: Board) -> Iterator[dict[str, Any]]:
    """Yield the exact figures of each entry, which the table's CSV file holds."""
    ranks = board.compute_ranks(tuned=False)
    tuned_ranks = board.compute_ranks(tuned=True)
    for entry in board.entries:
        yield {
            "suite": board.suite,
            "prior": board.prior,
            "method": entry.method,
            "rank": ranks.get(entry.method),
            board.metric: board.compute_mean(entry.default),
            "tuned_rank": tuned_ranks.get(entry.method),
            f"tuned_{board.metric}": board.compute_mean(entry.tuned),
            **entry.controls,
            "datasets": len(entry.default),
            "settings": entry.settings,
            "failures": entry.failures,
            "is_own": entry.is_own,
            "is_outdated": entry.is_outdated,
        }


def _format_row(board: Board, entry: Entry, record: dict[str, Any], controls: Sequence[str]) -> list[str]:
    name = f"{entry.method} †" if entry.is_outdated else entry.method
    return [
        Strong(name) if entry.is_own else name,
        format_number(record["rank"], "d"),
        format_number(record[board.metric], ".3f"),
        _format_gap_to_best(board, entry),
        format_number(record["tuned_rank"], "d"),
        format_number(record[f"tuned_{board.metric}"], ".3f"),
        *(format_number(record.get(control)) for control in controls),
        "; ".join(_list_remarks(board, entry)),
    ]


def _format_gap_to_best(board: Board, entry: Entry) -> str:
    best = board.entries[0]
    if entry is best or not board.is_ranked(entry):
        return ABSENT
    # Data sets with the same true graph are not independent, so they count once.
    gaps = (entry.default - best.default).groupby(board.families).mean()
    return format_estimate(estimate_difference(list(gaps)), board.metric, "+.2f")


def _list_remarks(board: Board, entry: Entry) -> Iterator[str]:
    if entry.is_own:
        yield "yours"
    if not entry.is_competitor:
        yield "control"
    if len(entry.default) < len(board.families):
        yield f"only {format_count(len(entry.default), 'data set')}"
    if entry.failures:
        yield f"{format_count(entry.failures, 'trial')} without a graph"
    if entry.tuned is None:
        yield f"{entry.settings} settings"


def _report_comparisons(boards: Sequence[Board], suite_number: int) -> Iterator[Block]:
    """Yield a fold with the diagram and the win rates of each board that has enough methods and data sets."""
    for number, board in enumerate(boards, start=1):
        scores = board.collect_scores(tuned=False)
        if scores.shape[1] < 2 or len(scores) < _MIN_DIAGRAM_FAMILIES:
            continue
        blocks = report_comparison(
            scores,
            get_metric_sign(board.metric),
            board.metric,
            name=f"leaderboard-{suite_number}-{number}",
            subject="data sets with distinct graphs",
        )
        yield Fold(f"Ranks and wins at the defaults on the {board.suite}, {_describe_prior(board)}", blocks)
