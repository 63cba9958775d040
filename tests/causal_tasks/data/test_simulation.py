import numpy as np
import pandas as pd
import pytest

from causal_tasks import Dataset, InputError
from causal_tasks.data.diagnostics import diagnose
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.parameters import validate
from causal_tasks.randomness import derive_rng
from tests.examples import frame_of, graph, random_dag

FORK = graph("a-->c b-->c")


def test_linear_data_have_the_stated_weights_and_noise():
    weights = {"kind": "uniform", "low": 1.499, "high": 1.501}
    frame = frame_of(FORK, rows=50_000, weights=weights, noise={"sd": 0.5})
    slopes, squares, *_ = np.linalg.lstsq(frame[["a", "b"]], frame.c)
    assert slopes == pytest.approx([1.5, 1.5], abs=0.01)
    assert np.sqrt(squares[0] / len(frame)) == pytest.approx(0.5, abs=0.01)
    assert frame[["a", "b"]].std().to_numpy() == pytest.approx([1, 1], abs=0.02)


def test_default_linear_weights_span_zero_to_two():
    frames = (frame_of(graph("a-->b"), seed, rows=2, noise={"sd": 1e-12}) for seed in range(300))
    slopes = np.array([frame.b[0] / frame.a[0] for frame in frames])
    assert 0 < slopes.min() < 0.05
    assert 1.95 < slopes.max() < 2


@pytest.mark.parametrize(("layers", "gain"), [(3, 16), (5, 256)])
def test_an_mlp_of_ones_is_a_scaled_relu(layers, gain):
    ones = {"kind": "uniform", "low": 1 - 1e-12, "high": 1}
    frame = frame_of(FORK, mechanism="mlp", layers=layers, weights=ones, noise={"sd": 1e-12})
    np.testing.assert_allclose(frame.c, gain * np.maximum(frame.a + frame.b, 0), atol=1e-7)


@pytest.mark.parametrize(
    ("settings", "mean", "sd"),
    [({"kind": "uniform"}, 0.5, 12**-0.5), ({"kind": "laplace", "sd": 2}, 0, 2), ({"kind": "xavier"}, 0, 0.5)],
)
def test_distributions_have_their_moments(settings, mean, sd):
    draws = Simulation(weights=settings).weights.draw(derive_rng(0, "test"), 100_000, fans=8)
    assert (draws.mean(), draws.std()) == pytest.approx((mean, sd), abs=0.02)


@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_more_rows_extend_the_same_data(mechanism):
    dag = random_dag(0)
    pd.testing.assert_frame_equal(
        frame_of(dag, 3, mechanism=mechanism, rows=500).head(100), frame_of(dag, 3, mechanism=mechanism, rows=100)
    )


def test_seeds_change_the_values_and_the_column_order():
    first, second = (frame_of(random_dag(0), seed) for seed in (0, 1))
    assert list(first) != list(second)
    assert not np.isclose(first, second[list(first)]).any()


def test_the_numbers_behind_stored_keys_have_not_changed():
    """If this fails, raise SIMULATOR_VERSION."""
    assert frame_of(FORK, 0, mechanism="mlp", rows=50).sum().sum() == pytest.approx(16.70120279854263, rel=1e-12)


def test_per_node_scale_removes_what_variance_gives_away():
    dag = random_dag(0, nodes=30, edges=60)
    raw, scaled = (diagnose(simulate(dag, Simulation(scale=scale), 0), dag) for scale in ("raw", "per_node"))
    assert raw["var_sortability"] > 0.9
    assert scaled["var_sortability"] == 0.5
    assert scaled["condition_number"] < raw["condition_number"]


def test_diagnostics_against_plain_formulas():
    rng = np.random.default_rng(0)
    a = 2 * rng.normal(size=500)
    b = 0.2 * a + rng.normal(size=500)
    c = a + b + 2 * rng.normal(size=500)
    values = np.column_stack([a, b, c])
    found = diagnose(Dataset(("a", "b", "c"), values), graph("a-->b b-->c a-->c"))
    correlation = np.corrcoef(values.T)
    precision = np.linalg.inv(correlation)
    partial = np.abs(precision[2, :2]) / np.sqrt(precision[2, 2] * precision.diagonal()[:2])
    r2 = 1 - 1 / precision.diagonal()
    assert found == pytest.approx(
        {
            "condition_number": np.linalg.cond(correlation),
            # The paths are a-b, b-c, a-c and a-b-c; variance falls along the first only.
            "var_sortability": 3 / 4,
            "r2_sortability": np.mean([r2[0] < r2[1], r2[1] < r2[2], r2[0] < r2[2], r2[0] < r2[2]]),
            "weakest_edge": min(*partial, abs(correlation[0, 1])),
        }
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": {"kind": "uniform", "sd": 1}}, "takes no 'sd'"),
        ({"noise": {"kind": "uniform", "low": 2}}, "low must be below high"),
        ({"noise": {"sdd": 1}}, "Did you mean 'sd'"),
        ({"rows": True}, "expected a number"),
        ({"mechanism": "tree"}, "'network', or `module:name`, got 'tree'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        validate(Simulation, settings, "the simulation")


@pytest.mark.parametrize("text", ["a-->b b-->a", "a---b"])
def test_only_a_dag_can_be_simulated(text):
    with pytest.raises(InputError, match="needs a DAG"):
        frame_of(graph(text))
