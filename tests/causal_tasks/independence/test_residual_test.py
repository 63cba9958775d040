"""The residual test's shortcuts give what its plain definition gives, and its screen hides no violation."""

import math
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causal_tasks import Dataset, Graph, check, simulate
from causal_tasks.data.loading.user_table import make_user_table
from causal_tasks.data.preprocessing.ranks import rank_to_normal
from causal_tasks.effects.checks.permutation import compare_with_shuffled
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.independence.graph_claims import encoder, products, screening, smoother, violations
from causal_tasks.independence.graph_claims.claims import make_unlagged_claim
from causal_tasks.independence.graph_claims.graph_tests import GraphTester
from causal_tasks.independence.graph_claims.matrices import allocate_aligned, compute_gram
from causal_tasks.independence.graph_claims.products import Residuals, score_products
from causal_tasks.independence.graph_claims.residual_test import ResidualTest
from causal_tasks.independence.graph_claims.screening import Screen
from causal_tasks.independence.graph_claims.variables import Category, Column
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.progress import ignore_progress


def make_dataset(*columns):
    return Dataset(tuple("abcdefgh"[: len(columns)]), np.column_stack(columns))


def make_screen(dataset):
    return Screen(ResidualTest(dataset).encoder)


def load(frame):
    return make_user_table(frame, None, missing="testwise").load_dataset(list(frame))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "length"), [(1, 5), (2, 16), (7, 1030), (13, 2500), (260, 20)])
def test_the_compiled_gram_matrix_of_padded_rows_equals_numpys(count, length, dtype):
    values = np.random.default_rng(0).integers(-9, 10, (count, length))
    features = allocate_aligned(count, length, dtype)
    features[:, :length] = values
    np.testing.assert_array_equal(compute_gram(features), values @ values.T)


@pytest.mark.parametrize("decimals", [0, 9])
def test_a_number_that_is_encoded_on_some_rows_equals_their_plain_encoding(decimals):
    rng = np.random.default_rng(0)
    values = 1e4 + rng.exponential(2, 200).round(decimals)
    is_usable = rng.random(200) < 0.7
    number = Column(np.where(is_usable | (values > 1e4 + 1), values, np.nan), has_levels=False).encode(is_usable)
    kept = values[is_usable]
    standardised = stats.zscore(kept, ddof=1)
    np.testing.assert_allclose(number.values, standardised, atol=1e-10)
    np.testing.assert_allclose(number.knots, np.quantile(standardised, [0.1, 0.3, 0.5, 0.7, 0.9]), atol=1e-10)
    np.testing.assert_array_equal(number.normal_scores, rank_to_normal(kept))
    np.testing.assert_allclose(number.curve, stats.zscore(np.abs(rank_to_normal(kept)), ddof=1), atol=1e-10)
    assert number.tied_share == np.unique(kept, return_counts=True)[1].max() / len(kept)


@pytest.mark.parametrize("has_levels", [False, True])
def test_a_category_has_only_the_levels_of_its_usable_rows(has_levels):
    values = np.array([7.0, 2, 5, 7, 2, 5, 7])
    category = Column(values, has_levels).encode(values != 5)
    assert isinstance(category, Category)
    assert (category.codes.tolist(), category.level_count, category.rarest_count) == ([1, 0, 1, 0, 1], 2, 2)


def test_the_misfit_equals_that_of_plain_partial_correlations():
    dataset = make_dataset(*np.random.default_rng(0).normal(size=(5, 80)).cumsum(axis=0))
    claims = [make_unlagged_claim(x, y, given) for x, y, *given in ("ab", "ecb", "daebc")]
    scores = pd.DataFrame(rank_to_normal(dataset.values), columns=dataset.names)
    squares = []
    for claim in claims:
        precision = np.linalg.inv(scores[[claim.x, claim.y, *dict(claim.given)]].corr())
        squares.append(precision[0, 1] ** 2 / (precision[0, 0] * precision[1, 1]))
    result = compare_with_shuffled(dataset, dataset.names, claims, 1, np.random.default_rng(0), ignore_progress)
    assert result.misfit == pytest.approx(math.sqrt(np.mean(squares)))


def regress_plainly(numbers, target):
    """Build every feature, and try each penalty with its own hat matrix."""
    rows = len(target)
    straight = stats.zscore(numbers, ddof=1)
    rng = derive_rng(0, "residual test")
    sums = stats.zscore(straight @ rng.normal(size=(straight.shape[1], rows // 8)), ddof=1)
    curved = [np.maximum(sums + rng.normal(0, 0.7, rows // 8), 0)]
    for values in straight.T:
        curved.append(np.maximum(values[:, None] - np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9]), 0))
        curved.append(stats.norm.ppf((stats.rankdata(values) - 0.5) / rows))
    design = np.column_stack([np.ones(rows), straight])
    remover = np.eye(rows) - design @ np.linalg.pinv(design)
    features = remover @ stats.zscore(np.column_stack(curved), ddof=1)
    fits = []
    for penalty in np.geomspace(1e-6, 1e3, 19):
        hat = features @ np.linalg.solve(features.T @ features + penalty * rows * np.eye(features.shape[1]), features.T)
        residuals = (remover - hat) @ target
        spare_freedom = rows - np.linalg.matrix_rank(design) - 1.4 * np.trace(hat)
        fits.append((residuals @ residuals / spare_freedom**2, residuals))
    return min(fits, key=lambda fit: fit[0])[1]


@pytest.mark.parametrize(("block_rows", "is_collinear"), [(2048, False), (64, False), (64, True)])
def test_the_smoother_equals_a_plain_ridge_regression(monkeypatch, block_rows, is_collinear):
    monkeypatch.setattr(smoother, "_BLOCK_ROWS", block_rows)
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 150))
    numbers = np.column_stack([a, b, a - b if is_collinear else c])
    targets = np.array([a + noise, a * b + noise, np.sin(2 * a) + 0.01 * noise])
    fitted = smoother.Smoother(
        [Column(values, has_levels=False).encode(np.ones(150, bool)) for values in numbers.T], 150
    )
    expected = [regress_plainly(numbers, target) for target in targets]
    np.testing.assert_allclose(fitted.compute_residuals(targets), expected, atol=1e-7)


@pytest.mark.parametrize(("first_count", "second_count"), [(1, 1), (2, 3)])
def test_the_serial_score_test_equals_its_definition(monkeypatch, first_count, second_count):
    monkeypatch.setattr(products, "_BLOCK_PRODUCTS", 100)
    walks = np.random.default_rng(0).normal(size=(first_count + second_count, 120)).cumsum(axis=1)
    first, second = np.split(stats.zscore(walks, axis=1), [first_count])
    terms = np.array([x * y for x in first for y in second])
    covariance = terms @ terms.T
    if len(terms) > 1:
        covariance = (covariance + np.kron(first @ first.T, second @ second.T) / 120) / 2
    statistic = terms.sum(axis=1) @ np.linalg.solve(covariance, terms.sum(axis=1)) * 117 / 120
    centred = terms - terms.mean(axis=1, keepdims=True)
    autocovariance = sum((1 - lag / 10) * (centred[:, lag:] * centred[:, :-lag]).sum() for lag in range(1, 10))
    inflation = 1 + 2 * autocovariance / (centred**2).sum()
    log_p, correlation = score_products(Residuals(first), Residuals(second), 3, is_serial=True)
    assert log_p == pytest.approx(stats.chi2.logsf(statistic / inflation, len(terms)))
    bases = [np.linalg.qr(part.T)[0] for part in (first, second)]
    assert abs(correlation) == pytest.approx(np.linalg.norm(bases[0].T @ bases[1], 2))


@pytest.mark.parametrize("target_bytes", [1, 1 << 20])
def test_pairs_that_are_tested_together_get_their_own_results(monkeypatch, target_bytes):
    monkeypatch.setattr(encoder, "_TARGET_BYTES", target_bytes)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 6)).cumsum(axis=1), columns=list("abcdef"))
    frame["a"] = pd.qcut(frame.a, 3, labels=list("pqr"))
    frame.loc[::7, "b"] = np.nan
    test = ResidualTest(load(frame))
    pairs = list(combinations(range(4), 2))
    together = dict(test.test_pairs(pairs, [4, 5]))
    assert {dependence.rows for dependence in together.values()} == {102, 120}
    for pair in pairs:
        ((_, alone),) = test.test_pairs([pair], [4, 5])
        assert together[pair] == pytest.approx(alone)


def test_the_screen_clears_noise_but_not_a_dependence_that_an_interaction_masks():
    a, b, x, noise, *others = np.random.default_rng(0).normal(size=(8, 1000))
    y = a * b + 0.05 * x + 0.2 * noise
    dataset = make_dataset(a, b, x, y, *others)
    masked, *independent = make_screen(dataset).limit_p_values([(2, end) for end in range(3, 8)], [0, 1])
    full = dict(ResidualTest(dataset).test_pairs([(2, 3)], [0, 1]))[2, 3]
    assert stats.pearsonr(x, y).pvalue > 1e-3
    assert masked <= math.exp(full.log_p) < 1e-4
    assert np.median(independent) > 1e-4


@pytest.mark.parametrize("given", [[], [4, 5]])
def test_without_its_margin_the_screen_is_close_to_the_full_test_on_categories_and_gaps(monkeypatch, given):
    monkeypatch.setattr(screening, "_SCORE_FACTOR", 1)
    monkeypatch.setattr(screening, "_SCORE_MARGIN", 0)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 6)) + 0.6 * rng.normal(size=(1500, 1)), columns=list("abcdef"))
    for name, levels in {"a": "pq", "b": "pqr", "c": "pqrs", "e": "pqr"}.items():
        frame[name] = pd.qcut(frame[name], len(levels), labels=list(levels))
    dataset = load(frame.mask(rng.random(frame.shape) < 0.05))
    pairs = list(combinations(range(4), 2))
    full = dict(ResidualTest(dataset).test_pairs(pairs, given))
    limits = np.minimum(make_screen(dataset).limit_p_values(pairs, given), 1)
    expected = np.exp([full[pair].log_p for pair in pairs])
    assert expected.min() < 1e-3
    np.testing.assert_allclose(stats.norm.isf(limits / 2), stats.norm.isf(expected / 2), atol=0.8 if given else 0.01)


FAULTS = ["mostly tied", "rare level", "constant", "step", "no noise", "collinear", "few rows"]


@pytest.mark.parametrize("fault", ["none", "binary", *FAULTS])
def test_the_screen_does_not_judge_where_its_margin_may_fail(fault):
    a, b, x, y = np.random.default_rng(1).normal(size=(4, 60 if fault == "few rows" else 400))
    x = {
        "binary": x > 0,
        "mostly tied": np.maximum(x, 1),
        "rare level": x > 2,
        "constant": 0 * x,
        "step": a + 0.05 * x > 0,
        "no noise": a**2,
    }.get(fault, x)
    b = a + 1e-3 * b if fault == "collinear" else b
    (limit,) = make_screen(make_dataset(a, b, x, y)).limit_p_values([(2, 3)], [0, 1])
    assert (limit > 0) == (fault not in FAULTS)


def test_single_precision_suffices_for_an_end_that_a_line_almost_determines():
    *conditions, noise, y = np.random.default_rng(0).normal(size=(7, 1000))
    dataset = make_dataset(*conditions, sum(conditions) + 0.01 * noise, y + 0.15 * noise)
    (limit,) = make_screen(dataset).limit_p_values([(5, 6)], range(5))
    full = dict(ResidualTest(dataset).test_pairs([(5, 6)], range(5)))[5, 6]
    assert 0 < limit < math.exp(full.log_p) < 1e-3


def assert_screen_changes_nothing(monkeypatch, frame, graph):
    monkeypatch.setattr(violations, "_MIN_SCREENED_CLAIMS", 0)
    screened = check(frame, graph, permutations=0, missing="testwise")
    monkeypatch.setattr(violations, "_MIN_SCREENED_CLAIMS", math.inf)
    full = check(frame, graph, permutations=0, missing="testwise")
    assert len(full.violations)
    pd.testing.assert_frame_equal(screened.violations, full.violations, atol=0, rtol=1e-6)
    assert (screened.independences, screened.score, screened.notes) == (full.independences, full.score, full.notes)


def cut_into_levels(frame):
    return frame.assign(**{name: pd.qcut(frame[name], 3, labels=list("pqr")) for name in frame.columns[::3]})


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_screened_check_reports_what_a_full_one_does(monkeypatch, is_mixed):
    truth = RandomDag(nodes=7, edges=8).draw(0)
    frame = cut_into_levels(simulate(truth, rows=600, missing=0.03)) if is_mixed else simulate(truth, rows=400)
    assert_screen_changes_nothing(monkeypatch, frame, Graph(truth.nodes, sorted(truth.arrows)[2:]))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"mechanism": "mlp"}, {"missing": 0.05}])
def test_the_screen_keeps_every_violation_among_categories(monkeypatch, settings):
    truth = RandomDag(nodes=16, edges=20).draw(2)
    frame = cut_into_levels(simulate(truth, 2, **settings))
    assert_screen_changes_nothing(monkeypatch, frame, Graph(truth.nodes, sorted(truth.arrows)[::2]))


@pytest.mark.slow
@pytest.mark.parametrize("mark", ["-->", "---"])
@pytest.mark.parametrize(
    "settings",
    [{"weights": {"kind": "uniform", "low": 0.1, "high": 0.25}}, {"mechanism": "mlp"}, {"varying_noise": 1}],
)
def test_the_screen_keeps_every_violation_of_a_larger_graph(monkeypatch, settings, mark):
    truth = RandomDag(nodes=16, edges=20).draw(1)
    arrows = sorted(truth.arrows)[::2]
    edges = [(*arrow, mark) for arrow in arrows[:4]] + arrows[4:]
    assert_screen_changes_nothing(monkeypatch, simulate(truth, 1, **settings), Graph(truth.nodes, edges))


@pytest.mark.slow
def test_few_independences_of_a_large_true_graph_need_the_full_test():
    truth = RandomDag(nodes=30, edges=30).draw(0)
    frame = simulate(truth)
    tester = GraphTester(Dataset(tuple(frame), frame.to_numpy()))
    shares = {}
    tests = tester.test(truth, 0.05, progress=lambda work, share: shares.setdefault(work, []).append(share))
    assert tests.tested_independences == 405
    assert len(shares["Testing independences"]) < 60
    for reported in shares.values():
        assert reported == sorted(reported)
        assert reported[-1] == 1


@pytest.mark.slow
def test_the_full_test_does_not_hold_the_features_of_all_rows():
    rows = 100_000
    test = ResidualTest(make_dataset(*np.random.default_rng(0).normal(size=(4, rows))))
    tracemalloc.start()
    try:
        list(test.test_pairs([(0, 1)], [2, 3]))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # The 135 features would take over 1,000 bytes for each row.
    assert peak_bytes < 400 * rows
