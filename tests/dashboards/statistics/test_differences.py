import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from causal_tasks import InputError
from dashboards.report.two_sweeps import build_comparison_report
from dashboards.statistics.differences import (
    Difference,
    apply_holm_correction,
    compute_paired_difference,
    compute_unpaired_difference,
)
from tests.reports import sweep_of, trials

A, B = [0.5, 0.7, 0.6, 0.9, 0.4], [0.45, 0.6, 0.58, 0.7, 0.35]


def test_pairs_are_made_by_seed_and_not_by_position():
    found = compute_paired_difference({9: 0.0, **dict(enumerate(A))}, dict(reversed(list(enumerate(B)))))
    expected = stats.ttest_rel(A, B)
    assert (found.count, found.p) == (5, pytest.approx(expected.pvalue))
    assert found.mean + found.half_width == pytest.approx(expected.confidence_interval().high)


def test_equal_differences_get_a_sign_test_and_rounding_is_no_difference():
    seeds = range(6)
    assert compute_paired_difference(dict.fromkeys(seeds, 0.9), dict.fromkeys(seeds, 0.8)).p == 2 / 2**6
    assert compute_paired_difference(dict.fromkeys(seeds, 0.1 + 0.2), dict.fromkeys(seeds, 0.3)).p == 1
    assert (compute_paired_difference({0: 1}, {0: 0}).p, compute_paired_difference({0: 1}, {1: 0})) == (None, None)


def test_holms_steps():
    given = [Difference(1, 5, 0, 0.04), None, Difference(1, 5, 0, 0.01), Difference(1, 1, None)]
    given += [Difference(-1, 5, 0, 0.015)]
    found = apply_holm_correction(given)
    assert [each and each.adjusted_p for each in found] == pytest.approx([0.04, None, 0.03, None, 0.03])
    assert [each and each.sign for each in found] == [1, None, 1, 0, -1]
    assert apply_holm_correction(given, family_size=10)[2].adjusted_p == pytest.approx(0.1)


def test_holms_correction_agrees_with_statsmodels():
    p_values = (np.random.default_rng(0).random(30) ** 4).round(3).tolist()
    found = apply_holm_correction([Difference(1, 5, 0, p) for p in p_values], family_size=40)
    expected = multipletests(p_values + [1] * 10, method="holm")[1][:30]
    assert [each.adjusted_p for each in found] == pytest.approx(expected)


def test_few_tables_of_equal_methods_show_any_difference():
    rng = np.random.default_rng(0)
    tables = [
        apply_holm_correction(
            [compute_paired_difference(*(dict(enumerate(x)) for x in rng.normal(size=(2, 6)))) for _ in range(5)]
        )
        for _ in range(80)
    ]
    assert sum(any(each.sign for each in table) for table in tables) <= 8
    assert sum(any(each.p < 0.05 for each in table) for table in tables) > 8


def compared(first, second):
    report = build_comparison_report(sweep_of(*first, name="one"), sweep_of(*second, name="two"), "f1", draws=False)
    return " ".join(text.text for text in report.opening), report.sections["Differences"][0].records


def test_sweeps_are_matched_by_what_they_vary_and_differ_in_what_they_fix():
    first = [trials("pc", B, settings={"method.alpha": alpha}) for alpha in (0.01, 0.05)]
    second = [trials("pc", A, settings={"method.alpha": alpha, "simulate.rows": 500}) for alpha in (0.05, 0.1)]
    notes, (row,) = compared(first, second)
    assert "simulate.rows 100 → 500" in notes
    assert "left out: 1 of A's and 1 of B's" in notes
    assert (row["method"], row["b_less_a_p"]) == ("pc alpha=0.05", pytest.approx(stats.ttest_rel(A, B).pvalue))


def test_sweeps_without_shared_seeds_get_welchs_test():
    _, (row,) = compared([trials("pc", B)], [trials("ges", A, first_seed=10)])
    assert (row["method"], row["paired"]) == ("pc → ges", False)
    assert (
        row["b_less_a_p"]
        == compute_unpaired_difference(A, B).p
        == pytest.approx(stats.ttest_ind(A, B, equal_var=False).pvalue)
    )


def test_sweeps_with_nothing_in_common_are_refused():
    with pytest.raises(InputError, match="share no method on any data set"):
        compared([trials("pc", A)], [trials("pc", A, data="other")])
