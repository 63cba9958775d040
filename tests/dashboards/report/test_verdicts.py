"""Verdicts agree with the figures beside them or say why not, and intervals stay within what is possible."""

import re

import numpy as np
import pytest
from scipy import stats

from dashboards.report.findings import describe_findings
from dashboards.report.leaderboards import build_leaderboards
from dashboards.report.parts.performance import comparisons
from dashboards.report.two_sweeps import build_comparison_report
from dashboards.report.wording import format_estimate
from dashboards.statistics.differences import estimate_difference
from dashboards.statistics.summary import Estimate
from sweeps.cli.printing.score_table import write_scores
from tests.reports import sweep_of, trials

BASE = np.array([0.5, 0.52, 0.49, 0.55, 0.5])
# These gaps have p = 0.03 on their own.
SMALL_GAPS = np.array([0.02, 0.005, 0.02, 0.001, 0.019])
REAL = {"simulate.rows": None}


def describe(sweep):
    return " ".join(describe_findings(sweep, build_leaderboards(sweep)))


def tabulate_against_the_best(sweep):
    (fold,) = comparisons.report_differences_from_best(sweep)
    (rows,) = fold.contents[0].parts.values()
    return rows


def compare(first, second):
    (table,) = build_comparison_report(sweep_of(first), sweep_of(second), "f1", draws=False).sections["Differences"]
    return table


@pytest.mark.parametrize(
    ("seeds", "settings", "verdict", "p", "ending"),
    [
        (5, {}, "worse on every seed, but 5 seeds are too few to test that", "–", "So few seeds cannot"),
        (10, {}, "worse", f"{2 / 2**10:.3f}", "which is statistically significant"),
        (10, REAL, "worse on every seed, but the seeds only repeat one table", "–", "The seeds change nothing"),
    ],
)
def test_a_constant_gap_is_called_that_and_counts_only_with_enough_samples(seeds, settings, verdict, p, ending):
    sweep = sweep_of(trials("ges", [1] * seeds, settings=settings), trials("pc", [2 / 3] * seeds, settings=settings))
    assert tabulate_against_the_best(sweep) == [["pc", verdict, "−0.333 (on every seed)", str(seeds), p]]
    assert re.search(f"by 0.333 on each of the {seeds} seeds[.,] {ending}", describe(sweep))
    (row,) = compare(*(list(each.trials) for each in sweep.configurations)).parts["d"]
    assert (row[1], row[-1]) == (verdict.replace("worse", "B is lower"), p)


def test_equal_methods_tie():
    sweep = sweep_of(trials("ges", BASE), trials("pc", BASE))
    assert describe(sweep).endswith("It ties with 'pc' on each of the 5 seeds.")
    assert tabulate_against_the_best(sweep) == [["pc", "equal on every seed", "0 (on every seed)", "5", "–"]]


def test_an_interval_that_excludes_zero_is_overruled_only_with_the_reason():
    assert 0.05 / 2 < stats.ttest_1samp(SMALL_GAPS, 0).pvalue < 0.05
    hybrid = trials("pc_prior", BASE + SMALL_GAPS, "p", prior_f1=BASE[::-1] + 0.01)
    sweep = sweep_of(hybrid, trials("pc", BASE), trials("ges", BASE / 2))
    reason = "not significant after correcting for {} comparisons"
    assert f"That interval excludes zero, but the gap is {reason.format(3)}." in describe(sweep)
    assert tabulate_against_the_best(sweep)[0][:2] == ["pc", reason.format(3)]
    *_, table = comparisons.report_hybrids(sweep)
    assert next(iter(table.parts.values()))[0][1] == "no gain shown†"
    assert f"† The interval excludes zero, but the gap is {reason.format(2)}." in table.caption
    assert table.records[0]["remark"] == f"ahead of data-only, but {reason.format(2)}"


def test_a_hybrid_with_a_constant_gain_is_not_said_to_show_none():
    sweep = sweep_of(trials("pc_prior", BASE + 0.3, "p", prior_f1=BASE), trials("pc", BASE))
    *_, table = comparisons.report_hybrids(sweep)
    assert next(iter(table.parts.values()))[0][1] == "no test‡"
    assert "‡ The gap is the same on every seed, but 5 seeds are too few to test that." in table.caption


@pytest.mark.parametrize(
    ("estimate", "metric", "text"),
    [
        (Estimate(0.375, 2, 2.041), "f1", "0.38 (0.00 to 1.00)"),
        (Estimate(0.5, 5, 0.1), "f1", "0.50 ± 0.10"),
        # Rounded to 0.99 ± 0.02, this interval would seem to pass 1.
        (Estimate(0.985 + 1e-14, 5, 0.015 + 1e-14), "f1", "0.99 (0.97 to 1.00)"),
        (Estimate(1, 2, 3), "shd", "1.00 (0.00 to 4.00)"),
        (Estimate(-1, 2, 3), "log_likelihood", "−1.00 ± 3.00"),
        (estimate_difference([0.2, 0.6]), "f1", "0.40 (−1.00 to 1.00)"),
        (estimate_difference([0.2, 0.6]), "shd", "0.40 ± 2.54"),
    ],
)
def test_an_interval_is_cut_to_the_range_of_its_metric_or_of_a_difference(estimate, metric, text):
    assert format_estimate(estimate, metric) == text


def test_wide_intervals_are_cut_in_the_opening_the_csv_and_the_terminal(capsys):
    high, low = list(trials("ges", [0.4, 0.9])), list(trials("pc", [0.3, 0.1]))
    assert "by 0.450 (95% interval over 2 seeds: −1.000 to 1.000)" in describe(sweep_of(high, low))
    (record,) = compare(low, high).records
    assert [record[name] for name in ("a_low", "b_high", "b_less_a_low", "b_less_a_high")] == [0, 1, -1, 1]
    write_scores(high)
    assert re.search(r"0.650 +0.000 to 1.000", capsys.readouterr().out)


def search(tuned_alpha, tuned_f1s, *others):
    def finalist(label, alpha, f1s):
        return trials("pc", f1s, settings={"tune.study": "pc", "tune.settings": label, "method.alpha": alpha})

    return sweep_of(finalist("default", 0.05, BASE), finalist("tuned", tuned_alpha, tuned_f1s), *others)


def test_a_search_that_kept_the_defaults_says_so_and_compares_them_with_the_next_method():
    sweep = search(0.05, BASE, trials("ges", BASE / 2))
    assert describe(sweep).startswith("Tuning kept the defaults: 'pc tuned' is the same configuration as 'pc default'.")
    assert "It leads the runner-up, 'ges'," in describe(sweep)
    assert [row[0] for row in tabulate_against_the_best(sweep)] == ["ges"]


def test_a_search_says_what_other_settings_gained():
    assert "other settings, but 'pc tuned' has the same F1 as 'pc default'" in describe(search(0.01, BASE))
    reach = np.ptp(stats.ttest_1samp(SMALL_GAPS, 0).confidence_interval()) / 2
    gain = f"the F1 of 'pc tuned' differs from that of 'pc default' by +0.013 ± {reach:.3f}"
    assert gain in describe(search(0.01, BASE + SMALL_GAPS))
