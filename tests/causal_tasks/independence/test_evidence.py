"""What the data alone say about a pair: the tests' levels and power, and the verdicts that hybrids carry."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import chi2_contingency, rankdata

from causal_tasks import Dataset, Method, Result, discover
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.preprocessing.row_order import settle_row_order
from causal_tasks.independence.pair_evidence.bases import make_column_basis
from causal_tasks.independence.pair_evidence.conditional import Side, compute_dependence
from causal_tasks.independence.pair_evidence.marginal import compute_shift_p_value
from causal_tasks.independence.pair_evidence.pairs import PairTests
from tests.examples import graph

ROWS = 600
COLUMNS = {
    "normal": lambda rng: rng.normal(size=ROWS),
    "heavy tails": lambda rng: rng.standard_t(1, ROWS),
    "many zeros": lambda rng: rng.poisson(3, ROWS) * (rng.random(ROWS) < 0.2),
    "autocorrelated": lambda rng: lfilter([1], [1, -0.95], rng.normal(size=ROWS)),
    "random walk": lambda rng: rng.normal(size=ROWS).cumsum(),
}


def verdict(*columns):
    return PairTests(Dataset(tuple("abcd"[: len(columns)]), np.column_stack(columns) * 1.0)).test(0, 1).verdict


def chain(rows=1000):
    a, first, second, unrelated = np.random.default_rng(0).normal(size=(4, rows))
    return pd.DataFrame({"a": a, "b": a + first, "c": a + first + second, "d": unrelated})


@pytest.mark.parametrize("kind", COLUMNS)
def test_independent_columns_are_contradicted_and_hardly_ever_supported(kind):
    rng = np.random.default_rng(0)
    verdicts = [verdict(COLUMNS[kind](rng), COLUMNS[kind](rng)) for _ in range(60)]
    assert verdicts.count("contradicted") >= 51
    assert verdicts.count("supported") <= 2


@pytest.mark.parametrize("shape", [lambda x: x, np.abs, lambda x: np.cos(2 * x), np.sign], ids=["x", "abs", "cos", "±"])
def test_any_shape_of_effect_is_supported(shape):
    cause, noise = np.random.default_rng(0).normal(size=(2, 300))
    assert verdict(cause, shape(cause) / shape(cause).std() + noise) == "supported"


def test_a_dependence_that_only_shows_beside_a_third_column_is_not_contradicted():
    a, c, first, second = np.random.default_rng(0).normal(size=(4, ROWS))
    assert verdict(a, a * c + 0.3 * first, c) != "contradicted"
    # The direct effect and the one through the mediator cancel.
    mediator = a + first
    assert verdict(a, a - mediator + 0.5 * second, mediator) != "contradicted"


def test_few_rows_decide_nothing():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    assert (verdict(a, b), verdict(a[:20], b[:20])) == ("undecided", "untested")


def test_the_shift_test_ranks_a_correlation_among_those_of_all_shifts():
    first, second = np.random.default_rng(0).normal(size=(2, 200, 1))
    squares = np.array([(first * np.roll(second, shift)).mean() ** 2 for shift in range(200)])
    assert compute_shift_p_value([(first, second)]) == np.mean(squares >= squares[0])


def test_the_size_of_a_linear_dependence_is_the_partial_correlation():
    values = chain(20_000).to_numpy()
    precision = np.linalg.inv(np.cov(values[:, :3].T))
    expected = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    found = compute_dependence(Side(values[:, [0]], 1), Side(values[:, [1]], 1), values[:, [2]])
    assert found.size == pytest.approx(expected, abs=1e-3)
    assert found.bound == pytest.approx(expected + 1.645 / np.sqrt(20_000), abs=1e-3)


def test_two_categorical_columns_get_about_pearsons_p_value():
    codes = np.random.default_rng(3).integers(3, size=(5000, 2))
    table = Dataset(("a", "b"), codes * 1.0, {"a": "xyz", "b": "xyz"})
    sides = [Side(make_column_basis(table, column), 2) for column in (0, 1)]
    expected = chi2_contingency(pd.crosstab(*codes.T)).pvalue
    assert compute_dependence(*sides, np.zeros((5000, 0))).p_value == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("method", ["pc_prior", "prior_average", "calibrated", "prior_only"])
def test_every_hybrid_says_what_the_data_say_whatever_it_kept(method):
    result = discover(chain(), method, [("a", "b"), ("b", "c"), ("a", "c"), ("d", "c")])
    assert result.evidence == {
        ("a", "b"): "supported",
        ("b", "c"): "supported",
        ("a", "c"): "contradicted",
        ("d", "c"): "contradicted",
    }
    assert list(result.to_frame().evidence) == [result.evidence[edge[:2]] for edge in result.graph.edges]


def test_a_required_edge_gets_evidence_and_a_method_without_a_prior_none():
    assert discover(chain(), "pc", [("d", "a", 1, "required")]).evidence["d", "a"] == "contradicted"
    assert discover(chain(), "pc").evidence == {}


def test_the_evidence_allows_for_groups_whichever_method_ran():
    frame = chain().assign(site=np.random.default_rng(1).integers(4, size=1000))
    frame[["a", "d"]] += 3 * frame[["site"]].to_numpy()
    assert discover(frame.drop(columns="site"), "prior_only", [("a", "d")]).evidence["a", "d"] == "supported"
    for method in ("prior_only", "pc_prior", "calibrated"):
        assert discover(frame, method, [("a", "d")], group="site").evidence["a", "d"] == "contradicted"


def test_a_series_is_judged_at_its_lags():
    a, noise, d = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(3, 800)))
    frame = pd.DataFrame({"a": a, "b": 0.6 * np.roll(a, 2) + noise, "d": d})
    evidence = discover(frame, "pc_prior", [("a", "b"), ("d", "b")], time="rows").evidence
    assert (evidence["a", "b"], evidence["d", "b"]) == ("supported", "contradicted")


def test_a_method_may_give_its_own_evidence():
    def run(dataset, prior, parameters, context):
        return Result(graph("a-->b", "cd"), evidence={("a", "b"): "undecided"})

    assert discover(chain(), Method(run, prior="optional")).evidence == {("a", "b"): "undecided"}


@pytest.mark.parametrize("keys", [["c"], ["band", "a"]], ids=str)
def test_sorted_and_shuffled_rows_settle_into_one_order(keys):
    frame = chain().assign(band=lambda rows: np.sign(rows.c))
    settled = settle_row_order(build_dataset(frame.sort_values(keys)))
    assert (settled.is_serial, settled.sorted_by[0] in {*keys, "c"}) == (False, True)
    assert np.array_equal(settled.dataset.values, settle_row_order(build_dataset(frame)).dataset.values)


def test_an_expanded_table_of_counts_is_no_series():
    codes = np.random.default_rng(0).integers(3, size=(900, 5)).cumsum(axis=1) % 4
    frame = pd.DataFrame(codes, columns=[*"abcde"])
    assert not settle_row_order(build_dataset(frame.sort_values([*"abcde"]))).is_serial


def test_rows_in_time_keep_their_order_even_beside_a_sorted_column():
    values = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(500, 3)), axis=0)
    table = build_dataset(pd.DataFrame(values, columns=[*"abc"]).assign(age=np.arange(500) ** 1.5))
    settled = settle_row_order(table)
    assert settled.is_serial
    assert np.array_equal(settled.dataset.values, table.values)


@pytest.mark.parametrize("seed", range(6))
def test_the_shift_test_counts_ranks_as_scipy_does_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.choice([-1.0, 1.0], size=(2, 50, 2))
    squares = np.array([(first.T @ np.roll(second, -shift, axis=0)) ** 2 for shift in range(50)])
    statistics = np.array([squares[:, 0, 0], squares.sum(axis=(1, 2))])
    best_ranks = rankdata(-statistics, "max", axis=1).min(axis=0)
    assert compute_shift_p_value([(first, second)]) == np.mean(best_ranks <= best_ranks[0])


def test_an_exclusive_or_shows_beside_a_constant_column_and_only_for_its_own_pairs():
    rng = np.random.default_rng(1)
    first, second, unrelated = rng.integers(2, size=(3, ROWS))
    values = np.column_stack([np.zeros(ROWS), unrelated, first, second, first ^ second])
    tests = PairTests(Dataset(tuple("abcde"), values))
    assert tests.test(2, 4).masked_p < 1e-20
    assert tests.test(1, 4).masked_p > 0.01
