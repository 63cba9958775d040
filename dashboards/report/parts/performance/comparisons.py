"""These sections test each hybrid against its two parts, and each method against the best on its data."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dashboards.blocks import Block, ColumnGroup, Fold, Strong, Table, Text
from dashboards.report.wording import ABSENT, build_csv_fields, format_difference, introduce_names, quote
from dashboards.statistics.comparators import compare_configurations, compare_with_prior, find_baseline
from dashboards.statistics.differences import Difference, apply_holm_correction
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import Configuration, Sweep, get_metric_sign, sort_competitors

_BEATS_BOTH = "beats both"
_UNTESTED = "no test"
_MAX_ROWS = 300
_DIFFERENCE_HEADER = ("difference", "n", "p")


class _HybridComparison(NamedTuple):
    """A `_HybridComparison` holds a hybrid's score minus that of its prior alone, and minus that of its baseline."""

    hybrid: Configuration
    baseline: Configuration | None
    over_prior: Difference | None
    over_baseline: Difference | None

    def decide_verdict(self, sign: int) -> str:
        """Say which of its parts the hybrid beats or loses to. `sign` is 1 if higher scores are better, else -1."""
        if not self.over_prior or not self.over_baseline or self.over_prior.p is None or self.over_baseline.p is None:
            return _UNTESTED
        outcomes = {"its prior": sign * self.over_prior.sign, "data-only": sign * self.over_baseline.sign}
        losses = [part for part, outcome in outcomes.items() if outcome < 0]
        wins = [part for part, outcome in outcomes.items() if outcome > 0]
        if losses:
            return "worse than both" if len(losses) == 2 else f"worse than {losses[0]}"
        if wins:
            return _BEATS_BOTH if len(wins) == 2 else f"beats {wins[0]}, not both"
        return "no gain shown"

    def is_ahead_of_both(self, sign: int) -> bool:
        """Return whether both differences could be tested and favour the hybrid, whether significantly or not."""
        return all(
            difference is not None and difference.p is not None and sign * difference.mean > 0
            for difference in (self.over_prior, self.over_baseline)
        )


def report_hybrids(sweep: Sweep) -> Iterator[Block]:
    """Yield a summary and a table of how each hybrid does against its prior alone and its data-only baseline."""
    comparisons = _compare_hybrids(sweep)
    if comparisons:
        yield from _summarise_hybrids(comparisons, sweep.metric)
        yield _build_hybrids_table(comparisons, sweep.metric)


def report_differences_from_best(sweep: Sweep) -> Iterator[Block]:
    """Yield a table of each method's score minus that of the best method on the same data set."""
    parts: dict[str, list[list[str]]] = {}
    records = []
    for data, configurations in sweep.by_data.items():
        ordered = sort_competitors(configurations, sweep.metric)
        if not ordered:
            continue
        best, *others = ordered
        differences = apply_holm_correction(
            [compare_configurations(other, best, sweep.metric) for other in others],
            family_size=math.comb(len(ordered), 2),
        )
        if not any(difference and difference.p is not None for difference in differences):
            continue
        title = f"On the data set {quote(data)}, the best method is {quote(best.name)}"
        for other, difference in zip(others, differences, strict=True):
            names = {"data": data, "method": other.name, "best": best.name}
            records.append(names | build_csv_fields("difference", difference))
            if len(records) <= _MAX_ROWS:
                row = [other.name, _describe_shortfall(difference), *format_difference(difference)]
                parts.setdefault(title, []).append(row)
    if not parts:
        return
    caption = (
        f"Each difference is a method's {format_metric_name(sweep.metric)} minus that of the best method. "
        + _describe_tests("all pairs of methods on that data set, since the best was picked on these same seeds")
        + _describe_omitted_rows(len(records))
    )
    header = ["method", "verdict", *_DIFFERENCE_HEADER]
    table = Table("against-the-best", caption, header, parts, text_columns=2, records=records)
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
    if tested_count := len(comparisons) - verdicts[_UNTESTED]:
        worse_count = sum(count for verdict, count in verdicts.items() if verdict.startswith("worse"))
        ahead_count = sum(case.is_ahead_of_both(sign) for case in comparisons)
        yield Text(
            "A hybrid is a method that uses both a prior and the data. Each is compared with its prior alone, and with "
            f"its data-only baseline. The hybrid is significantly better than both in {verdicts[_BEATS_BOTH]} of "
            f"{tested_count} cases, and significantly worse than at least one in {worse_count}. Its mean is better "
            f"than both in {ahead_count}. A small gain needs more seeds to become significant."
        )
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
    if verdicts[_UNTESTED]:
        yield Text(
            f"{verdicts[_UNTESTED]} of {len(comparisons)} cases could not be tested. A test needs both comparisons, "
            "each over at least two seeds. On a real table, a deterministic method runs with only one seed."
        )


def _build_hybrids_table(comparisons: Sequence[_HybridComparison], metric: str) -> Table:
    parts: dict[str, list[list[str]]] = {}
    records = []
    for case in comparisons:
        hybrid = case.hybrid
        verdict = case.decide_verdict(get_metric_sign(metric))
        baseline_name = case.baseline.name if case.baseline else ""
        records.append(
            {"data": hybrid.data, "hybrid": hybrid.name, "data_only": baseline_name, "verdict": verdict}
            | build_csv_fields("over_prior", case.over_prior)
            | build_csv_fields("over_data_only", case.over_baseline)
        )
        if len(records) <= _MAX_ROWS:
            row = [hybrid.name, Strong(verdict) if verdict == _BEATS_BOTH else verdict, baseline_name or ABSENT]
            row += format_difference(case.over_baseline) + format_difference(case.over_prior)
            parts.setdefault(f"On the data set {quote(hybrid.data)}", []).append(row)
    caption = (
        f"Each difference is a hybrid's {format_metric_name(metric)} minus that of its data-only baseline, or of its "
        "prior alone. The baseline is the method that does the same without a prior, with the same test and the "
        f"nearest settings. {_describe_tests('the whole table')}{_describe_omitted_rows(len(records))}"
    )
    header = ["hybrid", "verdict", "data-only baseline", *_DIFFERENCE_HEADER, *_DIFFERENCE_HEADER]
    groups = [ColumnGroup("", 3), ColumnGroup("against the baseline", 3), ColumnGroup("against the prior alone", 3)]
    return Table("hybrids", caption, header, parts, text_columns=3, column_groups=groups, records=records)


def _describe_shortfall(difference: Difference | None) -> str:
    if difference is None or difference.p is None:
        return _UNTESTED
    return "worse" if difference.sign else "not significant"


def _describe_tests(family: str) -> str:
    """Return the sentences that explain a table's tests. `family` says what the p-values are corrected over."""
    return (
        "Differences are paired over the n seeds where both succeeded, and shown ± their 95% intervals. The p-values "
        "are from a paired t test, or from a sign test if all the differences are equal. "
        f"They have Holm's correction over {family}."
    )


def _describe_omitted_rows(row_count: int) -> str:
    return f" The CSV file has all {row_count:,} rows." if row_count > _MAX_ROWS else ""
