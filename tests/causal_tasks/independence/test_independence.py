import math
from itertools import combinations

import numpy as np
import pytest
from causallearn.utils.cit import CIT
from scipy import special

from causal_tasks import InputError
from causal_tasks.independence import make_test
from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.kernels import low_rank
from causal_tasks.independence.kernels.byte_cache import ByteCache
from tests.examples import frame_of, random_dag


def queries(columns, depth, count, seed=0):
    every = [
        (x, y, given)
        for x, y in combinations(range(columns), 2)
        for given in combinations([i for i in range(columns) if i not in (x, y)], depth)
    ]
    return [every[i] for i in np.random.default_rng(seed).permutation(len(every))[:count]]


def values_of(seed=0, edges=6, **settings):
    return frame_of(random_dag(seed, nodes=7, edges=edges), seed, **settings).to_numpy()


@pytest.mark.parametrize("depth", range(5))
def test_fisher_z_equals_causal_learns(depth):
    values = values_of(rows=200)
    asked, peer = queries(7, depth, 60), CIT(values, "fisherz")
    ours = np.exp(make_test("fisherz", values).log_p_values(asked))
    np.testing.assert_allclose(ours, [peer(*each) for each in asked], atol=1e-10)


def test_fisher_z_stays_right_where_the_correlation_matrix_is_singular_to_rounding():
    z, noise, other = np.random.default_rng(0).normal(size=(3, 300))
    tame = np.column_stack([noise, 0.1 * noise + other, z])
    wild = tame + np.outer(z, [1e9, 1e9, 0])
    expected = make_test("fisherz", tame).p_value(0, 1, [2])
    assert 1e-4 < expected < 0.9
    assert make_test("fisherz", wild).p_value(0, 1, [2]) == pytest.approx(expected, rel=1e-4)


# The rows cover causal-learn's three kernel widths.
@pytest.mark.parametrize(
    ("rows", "mechanism", "count"),
    [
        (150, "linear", 12),
        (150, "mlp", 12),
        pytest.param(350, "linear", 8, marks=pytest.mark.slow),
        pytest.param(350, "mlp", 8, marks=pytest.mark.slow),
        (1200, "mlp", 1),
    ],
)
def test_kci_p_values_equal_causal_learns(rows, mechanism, count):
    values = values_of(seed=rows, rows=rows, mechanism=mechanism)
    ours, peer = make_test("kci", values), CIT(values, "kci")
    for depth in range(4 if count > 1 else 3):
        telling = [each for each in queries(7, depth, 4 * count + 8) if ours.p_value(*each) > 1e-3][:count]
        assert telling
        for x, y, given in telling:
            assert ours.p_value(y, x, given[::-1]) == pytest.approx(peer(x, y, given), abs=1e-3)


@pytest.mark.parametrize("kind", ["near_deterministic", "heavy_tailed", "few_values"])
def test_kci_equals_causal_learns_on_awkward_data(kind):
    rng = np.random.default_rng(1)
    z = rng.normal(size=(250, 1))
    values = {
        "near_deterministic": z + 1e-3 * rng.normal(size=(250, 4)),
        "heavy_tailed": np.exp(2 * (z + rng.normal(size=(250, 4)))),
        "few_values": np.round(z / 2 + rng.normal(size=(250, 4))).clip(-1, 1),
    }[kind]
    ours, peer = make_test("kci", values), CIT(values, "kci")
    for each in queries(4, 0, 2) + queries(4, 1, 5) + queries(4, 2, 4):
        assert ours.p_value(*each) == pytest.approx(peer(*each), abs=1e-3)


def test_kci_finds_dependence_that_has_no_correlation():
    x = np.linspace(-2, 2, 300)
    values = np.column_stack([x, x**2 + np.random.default_rng(0).normal(0, 0.3, 300)])
    assert make_test("fisherz", values).p_value(0, 1) > 0.2
    assert make_test("kci", values).p_value(0, 1) < 1e-10


def test_the_shortcut_below_a_floor_is_a_true_upper_bound():
    values = values_of(edges=10, rows=300, mechanism="mlp")
    asked, floor = queries(7, 2, 120), math.log(0.05)
    quick = np.array(make_test("kci", values).log_p_values(asked, floor))
    exact = np.array(make_test("kci", values).log_p_values(asked))
    assert (quick > exact).sum() > 20
    assert (quick >= exact).all()
    np.testing.assert_array_equal(quick[exact > floor], exact[exact > floor])
    np.testing.assert_array_equal(quick > floor, exact > floor)


def test_no_gamma_null_has_a_heavier_tail_than_shape_one_half():
    shapes, ratios = np.meshgrid(np.geomspace(0.5, 1e4, 200), np.geomspace(2, 500, 200))
    assert (special.gammaincc(shapes, shapes * ratios) <= special.gammaincc(0.5, 0.5 * ratios) * (1 + 1e-12)).all()


def test_kci_does_not_depend_on_what_was_asked_before():
    values, asked = values_of(rows=200), queries(7, 2, 30)
    assert make_test("kci", values).log_p_values(asked) == make_test("kci", values).log_p_values(asked[::-1])[::-1]


@pytest.mark.parametrize("name", ["fisherz", "kci"])
def test_log_p_values_rank_edges_whose_p_values_underflow(name):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    test = make_test(name, np.column_stack([x, x + 0.01 * noise, x + 0.2 * noise]))
    assert test.p_value(0, 1) == test.p_value(0, 2) == 0
    assert -math.inf < test.log_p_value(0, 1) < test.log_p_value(0, 2)


@pytest.mark.parametrize(("shape", "x"), [(1, 800), (3, 5000), (40, 900), (2000, 4400), (2000, 2100)])
def test_log_gamma_tail_equals_the_poisson_sum(shape, x):
    k = np.arange(shape)
    assert compute_log_gamma_tail(shape, x) == pytest.approx(
        special.logsumexp(k * np.log(x) - x - special.gammaln(k + 1))
    )


@pytest.mark.parametrize("allowed", [1.0, 1e-7])
def test_a_factor_reproduces_the_centred_kernel_within_its_error(allowed):
    points = np.random.default_rng(0).normal(size=(300, 2))
    centring = np.eye(300) - 1 / 300
    kernel = centring @ np.exp(-0.5 * ((points[:, None] - points) ** 2).sum(axis=2)) @ centring
    factor = low_rank.factorise_gaussian_kernel(points, allowed)
    remainder = np.linalg.eigvalsh(kernel - factor.rows.T @ factor.rows)
    assert remainder.min() > -1e-10
    assert remainder.sum() <= factor.error <= allowed
    assert len(factor.rows) < 200


def test_tests_cut_short_by_the_memory_bound_are_reported(monkeypatch):
    monkeypatch.setattr(low_rank, "MAX_FACTOR_VALUES", 300 * 40)
    test = make_test("kci", values_of(rows=300))
    test.p_value(0, 1)
    test.p_value(0, 1, [2, 3, 4])
    assert test.approximated == {(0, 1, (2, 3, 4))}


def test_the_cache_drops_the_least_recently_used_to_stay_in_its_bytes():
    cache, made = ByteCache(capacity=160), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key) or np.zeros(10))
    cache.get("too large", lambda: np.zeros(100))
    assert (made, cache.nbytes) == (list("abcb"), 160)


@pytest.mark.parametrize("name", ["fisherz", "kci"])
def test_a_constant_column_is_independent_of_everything(name):
    values = values_of(rows=100)
    values[:, 1] = 3
    assert make_test(name, values).p_value(0, 1) == make_test(name, values).p_value(0, 1, [3]) == 1


def test_bad_arrays_and_columns_are_refused():
    with pytest.raises(InputError, match="Did you mean 'fisherz'"):
        make_test("fisher", np.eye(5))
    with pytest.raises(InputError, match="Column 0 holds missing"):
        make_test("kci", np.full((9, 2), np.nan))
    for columns in [(0, 0, []), (0, 1, [1]), (0, 5, []), (0, -1, [])]:
        with pytest.raises(InputError, match="different column numbers"):
            make_test("kci", np.eye(5)).p_value(*columns)
