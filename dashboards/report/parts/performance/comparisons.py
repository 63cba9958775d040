"""These sections test each hybrid against its two parts, and each method against the best on its data."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from causal_tasks.errors import count_shown
from dashboards.blocks import Block, ColumnGroup, Fold, Strong, Table, Text
from dashboards.report.wording import (
    ABSENT,
    CUT_INTERVALS,
    UNTESTED,
    build_csv_fields,
    describe_doubt,
    describe_verdict,
    format_difference,
    format_names,
    introduce_names,
    keep_first,
    quote,
)
from dashboards.statistics.comparators import compare_configurations, compare_with_prior, find_baseline
from dashboards.statistics.differences import Difference, apply_holm_correction
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import Configuration, Sweep, get_metric_sign, group_by_data, sort_competitors
from dashboards.statistics.tuning.final_test import drop_repeated_defaults

_BEATS_BOTH = "beats both"
_MAX_ROWS = 300
# These refer from a verdict, and from the p-value behind it, to its reason in the caption.
_CORRECTED_MARK = "†"
_CONSTANT_MARK = "‡"
_DIFFERENCE_HEADER = ("difference", "n", "p")


class _HybridComparison(NamedTuple):
    """A `_HybridComparison` holds a hybrid's score minus that of its prior alone, and minus that of its baseline."""

    hybrid: Configuration
    baseline: Configuration | None
    over_prior: Difference | None
    over_baseline: Difference | None

    def decide_verdict(self, sign: int) -> str:
        """Say which of its parts the hybrid beats or loses to. `sign` is 1 if higher scores are better, else -1."""
        if not all(map(_is_comparable, (self.over_prior, self.over_baseline))):
            return UNTESTED
        differences = self._get_differences()
        losses = [part for part, difference in differences.items() if sign * difference.sign < 0]
        wins = [part for part, difference in differences.items() if sign * difference.sign > 0]
        if losses:
            return "worse than both" if len(losses) == 2 else f"worse than {losses[0]}"
        if any(difference.is_unproven_constant for difference in differences.values()):
            return f"beats {wins[0]}" if wins else UNTESTED
        if wins:
            return _BEATS_BOTH if len(wins) == 2 else f"beats {wins[0]}, not both"
        return "no gain shown"

    def explain_verdict(self, sign: int) -> str:
        """Say why the verdict does not count a difference that looks certain, or return "" if there is none."""
        remarks = []
        for part, difference in self._get_differences().items():
            if doubt := describe_doubt(difference):
                side = "ahead of" if sign * difference.mean > 0 else "behind"
                extent = " on every seed" if difference.is_constant else ""
                remarks.append(f"{side} {part}{extent}, but {doubt}")
        return "; ".join(remarks)

    def _get_differences(self) -> dict[str, Difference]:
        differences = {"its prior": self.over_prior, "data-only": self.over_baseline}
        return {part: difference for part, difference in differences.items() if difference}

    def is_ahead_of_both(self, sign: int) -> bool:
        """Return whether both differences could be tested and favour the hybrid, whether significantly or not."""
        if self.decide_verdict(sign) == UNTESTED:
            return False
        return all(sign * difference.mean > 0 for difference in self._get_differences().values())


def report_hybrids(sweep: Sweep) -> Iterator[Block]:
    """Yield a summary and a table of how each hybrid does against its prior alone and its data-only baseline."""
    comparisons = _compare_hybrids(sweep)
    if comparisons:
        yield from _summarise_hybrids(comparisons, sweep.metric)
        yield _build_hybrids_table(comparisons, sweep.metric)


def report_differences_from_best(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of each method's score minus that of the best method on the same data set."""
    sides = ("better", "worse") if get_metric_sign(sweep.metric) > 0 else ("worse", "better")
    titled_rows = []
    records = []
    for data, configurations in group_by_data(drop_repeated_defaults(sweep.configurations)).items():
        ordered = sort_competitors(configurations, sweep.metric)
        if not ordered:
            continue
        best, *others = ordered
        differences = apply_holm_correction(
            [compare_configurations(other, best, sweep.metric) for other in others],
            family_size=math.comb(len(ordered), 2),
        )
        if not any(map(_is_comparable, differences)):
            continue
        title = f"On the data set {quote(data)}, the best method is {quote(best.name)}"
        for other, difference in zip(others, differences, strict=True):
            names = {"data": data, "method": other.name, "best": best.name}
            records.append(names | build_csv_fields("difference", difference, sweep.metric))
            verdict = describe_verdict(difference, *sides)
            titled_rows.append((title, [other.name, verdict, *format_difference(difference, sweep.metric)]))
    if not titled_rows:
        return
    caption = (
        f"Each difference is a method's {format_metric_name(sweep.metric)} minus that of the best method. "
        + _describe_tests("all pairs of methods on that data set, since the best was picked on these same seeds")
        + _describe_omitted_rows(len(records))
    )
    header = ["method", "verdict", *_DIFFERENCE_HEADER]
    table = Table("against-the-best", caption, header, _group_rows(titled_rows), text_columns=2, records=records)
    yield Fold("Each method against the best on its data set", [table])


def _compare_hybrids(sweep: Sweep) -> list[_HybridComparison]:
    """Compare every hybrid with its two parts, and correct all the p-values together."""
    pairs = []
    differences = []
    for configurations in sweep.by_data.values():
        ordered = sort_competitors(configurations, sweep.metric)
        candidates = [configuration for configuration in ordered if not configuration.has_prior]
        scored = set(ordered)
        for hybrid in configurations:
            if hybrid not in scored or not hybrid.is_hybrid:
                continue
            baseline = find_baseline(hybrid, candidates)
            pairs.append((hybrid, baseline))
            differences.append(compare_with_prior(sweep, hybrid, sweep.metric))
            differences.append(compare_configurations(hybrid, baseline, sweep.metric) if baseline else None)
    adjusted = apply_holm_correction(differences)
    return [
        _HybridComparison(hybrid, baseline, over_prior, over_baseline)
        for (hybrid, baseline), over_prior, over_baseline in zip(pairs, adjusted[::2], adjusted[1::2], strict=True)
    ]


def _summarise_hybrids(comparisons: Sequence[_HybridComparison], metric: str) -> Iterator[Text]:
    """Yield counts of the verdicts, and say what the sweep lacks for the comparisons that could not be made."""
    sign = get_metric_sign(metric)
    verdicts = Counter(case.decide_verdict(sign) for case in comparisons)
    if tested_count := len(comparisons) - verdicts[UNTESTED]:
        worse_count = sum(count for verdict, count in verdicts.items() if verdict.startswith("worse"))
        ahead_count = sum(case.is_ahead_of_both(sign) for case in comparisons)
        yield Text(
            "A hybrid is a method that uses both a prior and the data. Each is compared with its prior alone, and with "
            f"its data-only baseline. The hybrid is significantly better than both in {verdicts[_BEATS_BOTH]} of "
            f"{tested_count} cases, and significantly worse than at least one in {worse_count}. Its mean is better "
            f"than both in {ahead_count}. A small gain needs more seeds to become significant."
        )
    if notes := _explain_marks(comparisons):
        yield Text(f"Marks in the table say why a clear gap does not count.{notes}")
    if missing := {case.hybrid.baseline for case in comparisons if case.baseline is None}:
        yield Text(
            f"The sweep does not run {introduce_names('method', sorted(missing))} without a prior and with the same "
            "test, so what the prior adds there is unknown. Add an entry without 'prior' to the spec's methods.",
            is_warning=True,
        )
    if any(case.over_prior is None for case in comparisons):
        yield Text(
            f"The {format_metric_name(metric)} of some priors alone is unknown. "
            "To measure it, run the method 'prior_only' with each prior.",
            is_warning=True,
        )
    if verdicts[UNTESTED]:
        yield Text(
            f"{verdicts[UNTESTED]} of {len(comparisons)} cases could not be tested. A test needs both comparisons, "
            "each over at least two seeds, and over more if the gap is the same on all of them. "
            "On a real table, a deterministic method runs with only one seed."
        )


def _build_hybrids_table(comparisons: Sequence[_HybridComparison], metric: str) -> Table:
    titled_rows = []
    records = []
    for case in comparisons:
        hybrid = case.hybrid
        verdict = case.decide_verdict(get_metric_sign(metric))
        remark = case.explain_verdict(get_metric_sign(metric))
        baseline_name = case.baseline.name if case.baseline else ""
        records.append(
            {"data": hybrid.data, "hybrid": hybrid.name, "data_only": baseline_name, "verdict": verdict}
            | build_csv_fields("over_prior", case.over_prior, metric)
            | build_csv_fields("over_data_only", case.over_baseline, metric)
            | {"remark": remark}
        )
        both = (case.over_baseline, case.over_prior)
        entry = _add_marks(verdict, both)
        row = [hybrid.name, Strong(entry) if verdict == _BEATS_BOTH else entry, baseline_name or ABSENT]
        for difference in both:
            gap, count, p = format_difference(difference, metric)
            row += [gap, count, _add_marks(p, [difference])]
        titled_rows.append((f"On the data set {quote(hybrid.data)}", row))
    caption = (
        f"Each difference is a hybrid's {format_metric_name(metric)} minus that of its data-only baseline, or of its "
        "prior alone. The baseline is the method that does the same without a prior, with the same test and the "
        f"nearest settings. {_describe_tests('the whole table')}{_describe_omitted_rows(len(records))}"
    )
    caption += _explain_marks(comparisons)
    header = ["hybrid", "verdict", "data-only baseline", *_DIFFERENCE_HEADER, *_DIFFERENCE_HEADER]
    groups = [ColumnGroup("", 3), ColumnGroup("against the baseline", 3), ColumnGroup("against the prior alone", 3)]
    parts = _group_rows(titled_rows)
    return Table("hybrids", caption, header, parts, text_columns=3, column_groups=groups, records=records)


def _add_marks(text: str, differences: Sequence[Difference | None]) -> str:
    """Append a mark for each reason why one of the differences looks certain and yet is not significant."""
    marks = ""
    if any(difference and difference.is_lost_to_correction for difference in differences):
        marks += _CORRECTED_MARK
    if any(difference and difference.is_unproven_constant for difference in differences):
        marks += _CONSTANT_MARK
    return text + marks


def _explain_marks(comparisons: Sequence[_HybridComparison]) -> str:
    """Return the sentences to append to a caption for the marks that its table has."""
    differences = [side for case in comparisons for side in (case.over_baseline, case.over_prior) if side]
    sentences = ""
    if corrected := [difference for difference in differences if difference.is_lost_to_correction]:
        sentences += f" {_CORRECTED_MARK} The interval excludes zero, but the gap is {describe_doubt(corrected[0])}."
    if doubts := [describe_doubt(difference) for difference in differences if difference.is_unproven_constant]:
        sentences += f" {_CONSTANT_MARK} The gap is the same on every seed, but {format_names(doubts)}."
    return sentences


def _is_comparable(difference: Difference | None) -> bool:
    """Return whether a difference rests on several seeds."""
    return difference is not None and difference.count > 1


def _describe_tests(family: str) -> str:
    """Return the sentences that explain a table's tests. `family` says what the p-values are corrected over."""
    return (
        "Differences are paired over the n seeds where both succeeded, and shown ± their 95% intervals. "
        f"{CUT_INTERVALS} The p-values are from a paired t test, or from a sign test if the gap is the same on every "
        f"seed. They have Holm's correction over {family}. The intervals have no such correction."
    )


def _group_rows(titled_rows: Sequence[tuple[str, list[str]]]) -> dict[str, list[list[str]]]:
    """Return the rows that fit in a table, under their subheadings."""
    parts: dict[str, list[list[str]]] = {}
    for title, row in keep_first(titled_rows, _MAX_ROWS):
        parts.setdefault(title, []).append(row)
    return parts


def _describe_omitted_rows(row_count: int) -> str:
    return f" The CSV file has all {row_count:,} rows." if row_count > count_shown(row_count, _MAX_ROWS) else ""
