"""KCI's shortcuts give the answers of the full computation, and save the work that they are meant to."""

import math
import pickle

import numpy as np
import pytest
from scipy.special import gammaincc

from causal_tasks.independence.kernels import kci, kci_null, low_rank, pivoted_cholesky, thin_products
from causal_tasks.independence.kernels.byte_cache import RepeatCache
from causal_tasks.independence.kernels.kci import Kci, load_kci_code

FLOOR = math.log(0.05)
SHAPES = {"line": lambda z: z, "step": np.sign, "slow wave": lambda z: np.sin(3 * z), "wave": lambda z: np.sin(7 * z)}


def draw_confounded(rows, depth, shape="line", noise=0.5, leak=0.0, seed=0):
    """Columns 0 and 1 share a function of the other columns, and the share `leak` of 0's noise also enters 1."""
    rng = np.random.default_rng(seed)
    given = rng.normal(size=(rows, depth))
    shared = SHAPES[shape](given.sum(axis=1) / math.sqrt(depth))
    first, second = noise * rng.normal(size=(2, rows))
    values = np.column_stack([shared + first, shared + second + leak * first, given])
    return values, (0, 1, tuple(range(2, 2 + depth)))


def check_every_bound(values, query):
    """Lower the threshold past each bound in turn, as a sweep would, until the full test is reached."""
    exact = Kci(values).log_p_values([query])[0]
    test = Kci(values)
    answer = 0.0
    while answer > exact:
        earlier = answer
        answer = test.log_p_values([query], floor=earlier)[0]
        assert answer < earlier
    assert answer == exact


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("depth", [1, 2, 4])
@pytest.mark.parametrize("leak", [0, 0.5])
def test_no_bound_is_below_the_full_p_value(shape, depth, leak):
    check_every_bound(*draw_confounded(200, depth, shape, noise=0.2, leak=leak))


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("noise", [0.01, 0.1, 0.5])
@pytest.mark.parametrize(("rows", "depth"), [(1000, 3), (2500, 2)])
def test_what_the_rough_regression_misses_does_not_count_as_dependence(shape, noise, rows, depth):
    check_every_bound(*draw_confounded(rows, depth, shape, noise))


@pytest.mark.parametrize(("leak", "full_fits"), [(2, 0), (0, 1)])
def test_only_a_doubtful_test_needs_the_full_regression(monkeypatch, leak, full_fits):
    fits = []
    regression = kci.RidgeRegression
    monkeypatch.setattr(kci, "RidgeRegression", lambda *arguments: fits.append(1) or regression(*arguments))
    values, query = draw_confounded(300, 2, leak=leak)
    assert (Kci(values).log_p_values([query], FLOOR)[0] < FLOOR) == bool(leak)
    assert len(fits) == full_fits


@pytest.mark.parametrize("constant", range(3))
@pytest.mark.parametrize("rows", [3, 80])
def test_the_screen_takes_constant_columns_and_tiny_tables(constant, rows):
    values, query = draw_confounded(rows, 1)
    values[:, constant] = 1
    check_every_bound(values, query)


def test_a_pickle_keeps_the_bounds_and_drops_the_factors():
    values, query = draw_confounded(300, 2, leak=2)
    test = Kci(values)
    bound = test.log_p_values([query], FLOOR)
    pickled = pickle.dumps(test)
    assert len(pickled) < 2 * values.nbytes
    copy = pickle.loads(pickled)
    assert copy.log_p_values([query], FLOOR) == bound
    assert copy.log_p_values([query]) == test.log_p_values([query])


@pytest.mark.parametrize("transform", [np.asarray, np.exp, np.round])
@pytest.mark.parametrize("depth", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_variance_from_components_equals_that_from_every_entry(monkeypatch, transform, depth):
    values, query = draw_confounded(3000, depth, noise=1)
    a, b = Kci(transform(values))._compute_residuals(query)
    expected = kci_null._sum_by_tiles(a.rows, b.rows)
    monkeypatch.delattr(kci_null, "_sum_by_tiles")
    assert kci_null.compute_squared_hadamard_norm(a, b) == pytest.approx(expected, rel=1e-3)


def test_the_variance_from_tiles_equals_that_from_whole_matrices():
    values, query = draw_confounded(700, 1)
    a, b = Kci(values)._compute_residuals(query)
    product = (a.rows.T @ a.rows) * (b.rows.T @ b.rows)
    assert kci_null.compute_squared_hadamard_norm(a, b) == pytest.approx(np.square(product).sum(), rel=1e-5)


def test_the_bound_on_the_shape_is_used_only_where_a_lower_shape_has_the_heavier_tail():
    shapes, growth, excess = np.meshgrid(np.geomspace(0.5, 3000, 40), np.geomspace(1, 1e3, 40), np.geomspace(1, 50, 20))
    ratios = 1 + excess * kci_null._ORDERED_TAILS_FROM / shapes
    greater = shapes * growth
    assert (gammaincc(greater, greater * ratios) <= gammaincc(shapes, shapes * ratios) * (1 + 1e-12)).all()


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "rank"), [(0, 5), (1, 1), (7, 19), (9, 16), (41, 6)])
def test_thin_products_equal_numpys(precision, count, rank):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, 37)).astype(precision)
    basis = rng.normal(size=(rank, 37)).astype(precision)
    weights = rows @ basis.T
    np.testing.assert_allclose(thin_products.multiply_rows(rows, basis), weights, atol=1e-4)
    remainder = thin_products.subtract_combinations(rows, weights, basis)
    np.testing.assert_allclose(remainder, rows - weights @ basis, atol=1e-4)


@pytest.mark.parametrize("is_single_precision", [False, True])
def test_a_factor_centred_in_its_own_memory_equals_a_copied_one(monkeypatch, is_single_precision):
    points = np.random.default_rng(0).normal(size=(301, 2))
    copied = low_rank.factorise_gaussian_kernel(points, 0.01)
    monkeypatch.setattr(low_rank, "MAX_SMALL_FACTOR_VALUES", 0)
    in_place = low_rank.factorise_gaussian_kernel(points, 0.01, is_single_precision=is_single_precision)
    np.testing.assert_allclose(in_place.rows, copied.rows, atol=1e-7)
    assert in_place.rows.base.nbytes <= in_place.nbytes + points.nbytes


def test_a_value_outlives_a_release_only_once_it_has_been_needed_again():
    cache = RepeatCache(capacity=1000)
    made = []
    for keys in ("aab", "a", "ab"):
        for key in keys:
            cache.get(key, lambda key=key: made.append(key) or np.zeros(10))
        cache.release()
    assert made == list("abab")


def test_each_kernel_is_compiled_for_two_precisions_and_one_layout():
    kernels = [thin_products.fill_products, thin_products._subtract_in_place, pivoted_cholesky.centre_rows]
    load_kci_code()
    for depth in (1, 4):
        check_every_bound(*draw_confounded(100, depth, leak=1))
    assert [len(kernel.signatures) for kernel in kernels] == [2, 2, 2]
