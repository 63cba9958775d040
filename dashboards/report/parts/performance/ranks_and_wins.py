"""This section has the critical-difference diagram and the win rates, for real and for simulated data."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import pandas as pd

from causal_tasks.records import PENDING
from dashboards.blocks import Block, Strong, Table, Text
from dashboards.plots.critical_difference import draw_critical_difference
from dashboards.report.wording import ABSENT, describe_omissions, format_p_value, introduce_names, keep_first
from dashboards.statistics.across_datasets.comparison import Comparison, PairResult, PairTest, compare_methods
from dashboards.statistics.across_datasets.score_frames import build_score_frame, find_sources
from dashboards.statistics.differences import SIGNIFICANCE_LEVEL
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.ranking import select_competitors
from dashboards.statistics.sweep_view import Configuration, Sweep, get_metric_sign, group_by

_MIN_DATASETS = 3
# A method with a score on a smaller share of the data sets would be ranked mostly for its absence.
_MIN_SCORED_SHARE = 0.5
# More columns than this would shrink the table until it cannot be read on a page.
_MAX_OPPONENTS = 8
_TEST_NAMES = {
    "wilcoxon": "Wilcoxon's signed-rank test with Holm's correction for all pairs",
    "nemenyi": "Nemenyi's test",
}
_VERDICTS = {1: "better", 0: "not told apart", -1: "worse"}


def report_ranks_and_wins(sweep: Sweep) -> Iterator[Block]:
    """Yield the diagram and the win rates for the simulated and for the real data, if there are enough data sets."""
    competitors = select_competitors(sweep.configurations, sweep.metric)
    for is_real, configurations in sorted(group_by(competitors, lambda member: member.is_real).items()):
        yield from _report_kind(sweep, configurations, "real" if is_real else "simulated")


def report_comparison(
    scores: pd.DataFrame,
    sign: int,
    metric: str,
    *,
    name: str = "all",
    subject: str = "data sets",
    test: PairTest | None = "wilcoxon",
) -> list[Block]:
    """Return a critical-difference diagram, a table of mean ranks and win rates, and a table of pairwise wins.

    Args:
        scores: A row for each data set and a column for each method, as for `compare_methods`.
        sign: 1 if higher scores are better, and -1 if lower ones are.
        metric: The metric, which the captions name.
        name: The end of the blocks' names, which are `critical-difference-NAME`, `win-rates-NAME` and `wins-NAME`.
        subject: What the rows are, in the plural, such as "real tables".
        test: The test of the pairs, as for `compare_methods`.

    Raises:
        InputError: If `compare_methods` refuses the scores.
    """
    comparison = compare_methods(scores, sign, test)
    basis = f"{format_metric_name(metric)} on {comparison.dataset_count:,} {subject}"
    caption = f"The methods are ranked by {basis}. The best rank is 1, and tied methods share their ranks. "
    if any(rank.scored_count < comparison.dataset_count for rank in comparison.ranks.values()):
        caption += "A method ranks last wherever it has no score. "
    caption += _describe_tests(comparison, subject)
    caption += describe_omissions(len(comparison.paired_methods), len(comparison.ranks), "methods")
    return [
        draw_critical_difference(comparison, f"critical-difference-{name}", caption),
        _build_win_rate_table(comparison, f"win-rates-{name}", basis),
        _build_pair_table(comparison, f"wins-{name}", basis),
    ]


def _report_kind(sweep: Sweep, configurations: Sequence[Configuration], kind: str) -> Iterator[Block]:
    unfinished = dict.fromkeys(member.data for member in configurations if member.statuses[PENDING])
    finished = [member for member in configurations if member.data not in unfinished]
    sources = find_sources(sweep, finished)
    if len(sources) < _MIN_DATASETS:
        return
    source_count = len(set(sources.values()))
    is_testable = source_count >= _MIN_DATASETS
    scores = build_score_frame(finished, sweep.metric, sources if is_testable else None)
    is_ranked = scores.notna().mean() >= _MIN_SCORED_SHARE
    if is_ranked.sum() < 2 or len(scores) < _MIN_DATASETS:
        return

    origin = "table or graph" if kind == "real" else "graph"
    subject = f"{kind} data sets"
    sentences = [f"There are {len(sources):,} {subject}."]
    if not is_testable:
        sentences.append(f"Too few are independent for any test, because some come from the same {origin}.")
    elif source_count < len(sources):
        subject = f"groups of {subject}"
        sentences.append(
            f"Those that come from the same {origin} are not independent, so their scores are averaged, which leaves "
            f"{source_count:,} groups."
        )
    if source_count < len(sources) and any(member.has_random_graph for member in finished):
        sentences.append("Random graphs with the same settings count as one graph.")
    if any(len(member.values(sweep.metric)) < len(member.trials) for member in finished):
        sentences.append("A trial without a score counts as the worst trial on its data set.")
    if not is_ranked.all():
        left_out = introduce_names("method", scores.columns[~is_ranked])
        sentences.append(f"A rank needs a score on at least half of them, which leaves out {left_out}.")
    if unfinished:
        sentences.append(f"Unfinished trials leave out {introduce_names('data set', unfinished)}.")
    yield Text(" ".join(sentences))
    test: PairTest | None = "wilcoxon" if is_testable else None
    sign = get_metric_sign(sweep.metric)
    yield from report_comparison(scores.loc[:, is_ranked], sign, sweep.metric, name=kind, subject=subject, test=test)


def _describe_tests(comparison: Comparison, subject: str) -> str:
    """Return the sentences that say what the bars mean, or why there are none."""
    if comparison.test is None:
        return "Nothing is tested, so no bars are drawn, and the order may be due to chance."
    test = _TEST_NAMES[comparison.test]
    friedman = ""
    if comparison.friedman_p is not None:
        p_text = format_p_value(comparison.friedman_p)
        finding = "finds that" if comparison.friedman_p < SIGNIFICANCE_LEVEL else "does not show that"
        relation = "" if p_text.startswith("<") else "= "
        friedman = f"Friedman's test {finding} the methods differ (p {relation}{p_text}). "
    if not comparison.can_detect:
        return (
            f"{friedman}There are too few {subject} to tell any two methods apart, however much they differ, so no "
            f"bars are drawn. For {len(comparison.ranks):,} methods, {test} needs at least "
            f"{comparison.required_datasets}."
        )
    text = (
        f"{friedman}A bar joins methods that are not told apart at the {SIGNIFICANCE_LEVEL:.0%} level by {test}. "
        "That does not show them to be equal."
    )
    joined = {pair for group in comparison.find_groups() for pair in combinations(group, 2)}
    all_pairs = combinations(comparison.paired_methods, 2)
    if unjoined_count := sum(pair not in joined and not comparison.pairs[pair].verdict for pair in all_pairs):
        pair_count = math.comb(len(comparison.paired_methods), 2)
        text += (
            f" A bar can join only neighbours, so it misses {unjoined_count:,} of the {pair_count:,} pairs although "
            "the test does not tell them apart. The table of wins gives each pair's verdict."
        )
    return text


def _build_win_rate_table(comparison: Comparison, name: str, basis: str) -> Table:
    header = ["method", "mean rank", "win rate", "wins", "ties", "losses", "scored on"]
    caption = (
        f"Each method meets every other by {basis}. Its win rate is the share of those meetings that it wins, and a "
        "tie counts as half a win. A method without a score loses to any that has one."
    )
    if comparison.can_detect:
        header += ["beats", "beaten by"]
        caption += " The last two columns count the methods that are significantly worse, and significantly better."
    methods = comparison.paired_methods
    if len(methods) < len(comparison.ranks):
        caption += f" Only the best {len(methods)} methods are shown and tested. The CSV file has the ranks of all."
    rows = []
    for method in methods:
        mean_rank, tally, scored_count = comparison.ranks[method]
        row = [method, f"{mean_rank:.2f}", f"{tally.win_rate:.0%}", *map(str, tally)]
        row.append(f"{scored_count}/{comparison.dataset_count}")
        if comparison.can_detect:
            verdicts = [comparison.pairs[method, other].verdict for other in methods if other != method]
            row += [str(verdicts.count(1)), str(verdicts.count(-1))]
        rows.append(row)
    records = [
        {"method": method, "mean_rank": mean_rank, "win_rate": tally.win_rate, **tally._asdict(), "scored_on": count}
        for method, (mean_rank, tally, count) in comparison.ranks.items()
    ]
    return Table(name, caption, header, {"": rows}, records=records)


def _build_pair_table(comparison: Comparison, name: str, basis: str) -> Table:
    """Return a table with a row for each method, and a numbered column for each of the best."""
    methods = comparison.paired_methods
    opponents = keep_first(methods, _MAX_OPPONENTS)
    rows = []
    records = []
    for number, method in enumerate(methods, start=1):
        entries = [_format_pair(comparison.pairs.get((method, opponent))) for opponent in opponents]
        rows.append([f"({number}) {method}", *entries])
        for opponent in methods:
            if result := comparison.pairs.get((method, opponent)):
                record = {"method": method, "opponent": opponent, **result.tally._asdict()}
                record |= {"win_rate": result.tally.win_rate, "p": result.p, "holm_p": result.adjusted_p}
                record["verdict"] = _VERDICTS[result.verdict] if comparison.can_detect else "no test"
                records.append(record)
    caption = f"Each entry gives the wins, ties and losses of the row's method against the column's, by {basis}."
    if comparison.test and comparison.can_detect:
        caption += (
            f" It is in bold if the row's method is significantly better by {_TEST_NAMES[comparison.test]}, and has an "
            "asterisk if it is significantly worse."
        )
    if len(opponents) < len(methods):
        caption += f" Only the best {len(opponents)} methods have a column. The CSV file has the other pairs too."
    header = ["method", *(f"({number})" for number in range(1, len(opponents) + 1))]
    return Table(name, caption, header, {"": rows}, records=records)


def _format_pair(result: PairResult | None) -> str:
    if result is None:
        return ABSENT
    text = "/".join(map(str, result.tally))
    if result.verdict > 0:
        return Strong(text)
    return f"{text}*" if result.verdict < 0 else text
