"""Mean ranks, wins and rank tests over several data sets."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causal_tasks.errors import InputError
from dashboards.statistics.across_datasets import comparison as comparison_module
from dashboards.statistics.across_datasets.comparison import compare_methods
from dashboards.statistics.across_datasets.rank_tests import compute_critical_difference, compute_signed_rank_p


def ladder(datasets, means=(0.9, 0.6, 0.3), noise=0.01):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(means, noise, (datasets, len(means))), columns=list("abcdef")[: len(means)])


@pytest.mark.parametrize("sign", [1, -1])
def test_ties_share_ranks_and_a_missing_score_comes_last(sign):
    scores = pd.DataFrame({"a": [0.3, 0.9, None, None], "b": [0.1 + 0.2, 0.5, 0.1, None], "c": [0.1, None, None, None]})
    comparison = compare_methods(sign * scores, sign)
    assert list(comparison.ranks.items()) == [
        ("b", (4.5 / 3, (4, 1, 1), 3)),
        ("a", (5 / 3, (3, 2, 1), 2)),
        ("c", (8.5 / 3, (0, 1, 5), 1)),
    ]
    assert [comparison.pairs[pair].tally for pair in [("a", "b"), ("a", "c"), ("c", "a")]] == [
        (1, 1, 1),
        (2, 1, 0),
        (0, 1, 2),
    ]
    assert comparison.ranks["b"].tally.win_rate == 0.75


@pytest.mark.parametrize("gaps", [[1] * 5, [1, 1, -1, 2, 2, 3, 0, -4, np.inf], [1, -1], [-3, -2, -2, -1, 0, 0]])
def test_the_signed_rank_test_agrees_with_trying_every_sign(gaps):
    nonzero = np.array([gap for gap in gaps if gap])
    ranks = stats.rankdata(abs(nonzero))
    sums = np.array(list(product([1, -1], repeat=len(ranks)))) @ ranks
    assert compute_signed_rank_p(np.array(gaps)) == pytest.approx(np.mean(abs(sums) >= abs(np.sign(nonzero) @ ranks)))


@pytest.mark.parametrize("datasets", [20, 150])
def test_p_values_agree_with_scipy(datasets):
    scores = ladder(datasets, (0.58, 0.5, 0.42), noise=0.1)
    comparison = compare_methods(scores)
    assert comparison.friedman_p == pytest.approx(stats.friedmanchisquare(*scores.T.to_numpy()).pvalue)
    p = stats.wilcoxon(scores.a, scores.c).pvalue
    assert comparison.pairs["a", "c"][1:] == pytest.approx((1, p, 3 * p))
    assert comparison.pairs["c", "a"].verdict == -1


def test_the_critical_difference_is_that_of_demsars_example():
    assert compute_critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)


@pytest.mark.parametrize(("test", "required"), [("wilcoxon", 7), ("nemenyi", 3)])
def test_a_clean_sweep_is_significant_from_the_required_number_of_data_sets(test, required):
    enough = compare_methods(ladder(required), test=test)
    assert (enough.required_datasets, enough.can_detect) == (required, True)
    assert enough.critical_difference is None or enough.critical_difference < 2
    assert compare_methods(ladder(max(required, 4)), test=test).pairs["a", "c"].verdict == 1
    too_few = compare_methods(ladder(required - 1), test=test)
    assert (too_few.can_detect, too_few.pairs["a", "c"].verdict, too_few.find_groups()) == (False, 0, [])


def test_groups_join_only_methods_that_are_not_told_apart():
    assert compare_methods(ladder(15, (0.9, 0.9, 0.6, 0.3, 0.3))).find_groups() in (
        [list(best), list(worst)] for best in ("ab", "ba") for worst in ("de", "ed")
    )
    assert compare_methods(ladder(15)).find_groups() == []
    assert compare_methods(ladder(8), test="nemenyi").find_groups() == [["a", "b"], ["b", "c"]]
    assert compare_methods(ladder(15, (0.5, 0.5, 0.5), noise=0)).find_groups() == [["a", "b", "c"]]


def test_the_correction_covers_the_pairs_that_are_not_shown(monkeypatch):
    monkeypatch.setattr(comparison_module, "MAX_PAIRED_METHODS", 2)
    comparison = compare_methods(ladder(10, (0.9, 0.7, 0.5, 0.3)))
    assert (comparison.paired_methods, len(comparison.ranks)) == (["a", "b"], 4)
    assert comparison.pairs["a", "b"].adjusted_p == pytest.approx(6 * 2 / 2**10)


@pytest.mark.parametrize(
    ("scores", "options", "words"),
    [
        (ladder(3)[["a"]], {}, "at least two methods"),
        (ladder(3)[["a", "a"]], {}, "Several columns are called 'a'"),
        (ladder(3), {"sign": 0}, "sign must be"),
        (ladder(3), {"test": "t"}, "'wilcoxon', 'nemenyi'"),
    ],
)
def test_bad_input_is_refused(scores, options, words):
    with pytest.raises(InputError, match=words):
        compare_methods(scores, **options)
