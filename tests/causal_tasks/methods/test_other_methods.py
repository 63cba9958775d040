import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.FCI import fci as peer_fci
from causallearn.search.FCMBased.ANM.ANM import ANM
from causallearn.search.ScoreBased.GES import ges as peer_ges
from scipy.optimize import approx_fprime

from causal_tasks import InputError, discover, score
from causal_tasks.data.dataset import standardise
from causal_tasks.discovery.bootstrap import build_consensus_graph, compute_edge_frequencies, draw_resample_rows
from causal_tasks.discovery.results.weight_matrices import threshold_weights
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.graphs.algorithms.fci_rules import convert_endpoint_matrix
from causal_tasks.methods.adapters import third_party
from causal_tasks.methods.continuous import notears
from causal_tasks.methods.functional.anm import compute_residual_log_ps
from causal_tasks.methods.time_series import tcdf
from causal_tasks.names import compute_canonical_order
from causal_tasks.priors.constraints import Constraints
from tests.examples import frame_of, graph, random_dag, with_oracle

STRONG = {"kind": "uniform", "low": 0.7, "high": 1.3}


def test_fci_marks_a_hidden_confounder():
    frame = frame_of(graph("a-->b h-->b h-->c d-->c"), rows=3000, weights=STRONG).drop(columns="h")
    assert discover(frame, "fci", alpha=0.01).graph == graph("ao->b b<->c do->c")


@pytest.mark.parametrize("seed", range(3))
def test_fci_and_ges_equal_the_library_called_directly(seed):
    frame = frame_of(random_dag(seed), seed, rows=300)
    names = list(frame.columns[compute_canonical_order(frame.columns)])
    values = frame[names].to_numpy()
    assert discover(frame, "fci", reference=True).graph == convert_endpoint_matrix(
        names, peer_fci(values, show_progress=False)[0].graph
    )
    theirs = convert_endpoint_matrix(names, peer_ges(values)["G"].graph)
    assert discover(frame, "ges").graph == discover(frame, "ges", reference=True).graph == theirs


def test_fci_honours_max_depth():
    diamond = graph("a-->b a-->c b-->d c-->d")
    assert [len(with_oracle(diamond, "fci", max_depth=depth).graph.edges) for depth in (0, 1, 2)] == [6, 5, 4]


@pytest.mark.parametrize("name", ["ges", "boss", "flop"])
def test_score_searches_find_the_equivalence_class_in_numbers_and_in_categories(name):
    dag = graph("a-->c b-->c a-->d")
    frame = frame_of(dag, rows=2000, weights=STRONG)
    assert discover(frame, name).graph == compute_cpdag(dag)
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 1500)) < 0.5
    c = rng.random(1500) < 0.1 + 0.4 * a + 0.4 * b
    categories = pd.DataFrame({"a": a, "b": b, "c": c, "d": np.where(rng.random(1500) < 0.2 + 0.6 * a, "hi", "lo")})
    assert discover(categories, name, score="bdeu").graph == compute_cpdag(dag)


@pytest.mark.parametrize("name", ["ica_lingam", "direct_lingam"])
def test_lingam_directs_a_chain_that_independence_cannot(name):
    a, noise, more = np.random.default_rng(0).uniform(-1, 1, (3, 2000))
    frame = pd.DataFrame({"a": a, "b": a + noise, "c": a + noise + more})
    assert discover(frame, name).graph == graph("a-->b b-->c")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_anm_agrees_with_causal_learns(seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 200))
    values = standardise(np.column_stack([x, x + np.sin(2 * x) + 0.4 * noise]))
    ours = np.exp([compute_residual_log_ps(values, 0, [1])[0], compute_residual_log_ps(values, 1, [0])[0]])
    assert ours == pytest.approx(ANM().cause_or_effect(values[:, :1], values[:, 1:]), abs=0.05)


def test_anm_directs_a_nonlinear_chain():
    a, noise, more = np.random.default_rng(0).uniform(-1, 1, (3, 500))
    b = 3 * a**3 + noise
    assert discover(pd.DataFrame({"a": a, "b": b, "c": b**2 + more}), "anm").graph == graph("a-->b b-->c")


def test_notears_recovers_a_linear_dag_only_from_raw_variances():
    dag = random_dag(0, 7, 9)
    frame = frame_of(dag, weights=STRONG)
    assert discover(frame, "notears", standardise=False).graph == dag
    assert score(discover(frame, "notears").graph, dag).values["f1"] < 0.8


@pytest.mark.parametrize(("make_loss", "units"), [(notears._make_linear_loss, 1), (notears._make_mlp_loss, 10)])
def test_notears_gradients_equal_finite_differences(make_loss, units):
    rng = np.random.default_rng(0)
    loss, shape = make_loss(rng.normal(size=(30, 4)), 2), (4, 2, units)
    point = rng.normal(size=8 * units + (42 if units > 1 else 0))

    def at(point):
        return loss(point[: 8 * units].reshape(shape), point[8 * units :])

    _, to_first, to_others = at(point)
    expected = approx_fprime(point, lambda point: at(point)[0])
    np.testing.assert_allclose(np.concatenate([to_first.ravel(), to_others]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("notears", {"lags": 2}),
        pytest.param("dag_gnn", {"lags": 2, "epochs": 100}, marks=pytest.mark.slow),
        ("tcdf", {}),
    ],
)
def test_time_series_methods_find_a_feedback_loop(name, settings):
    series = np.random.default_rng(0).normal(size=(400, 3))
    for row in range(2, 400):
        series[row, :2] += 0.8 * series[row - 1, 1], -0.8 * series[row - 2, 0]
    assert discover(pd.DataFrame(series, columns=list("abc")), name, **settings).graph == graph("a-->b b-->a", "c")


def test_a_deeper_tcdf_sees_longer_lags():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    frame = pd.DataFrame({"a": a, "b": np.roll(a, 8) + 0.3 * b, "c": c})
    assert ("a", "b") in discover(frame, "tcdf", hidden_layers=1, epochs=400).graph.arrows


@pytest.mark.parametrize(
    ("scores", "attended"),
    [([1.2, 0.4, 3], {0, 2}), ([5, 2, 1.9, 1.1, 0.9, 0.8, 0, 0], {0, 1, 2}), ([5, 0.9, 0.1, 0, 0, 0], {0})],
)
def test_tcdfs_attention_threshold(scores, attended):
    assert tcdf._select_candidates(np.array(scores)) == attended


def test_thresholding_drops_the_weakest_edge_of_a_cycle():
    result = threshold_weights(Constraints(None, "abc"), np.array([[9, 1.0, 0.1], [0, 0, -0.8], [0.5, 0, 0]]), 0.3)
    assert (result.graph, result.metrics) == (graph("a-->b b-->c"), {"cycle_repairs": 1})


def test_var_sort_wins_on_raw_data_and_loses_on_scaled():
    dag = random_dag(1, 12, 20)
    raw, scaled = (frame_of(dag, weights=STRONG, scale=scale) for scale in ("raw", "per_node"))
    assert score(discover(raw, "var_sort").graph, dag).values["f1"] > 0.85
    assert score(discover(scaled, "var_sort").graph, dag).values["f1"] < 0.6


def test_the_blind_controls():
    frame = frame_of(random_dag(0), rows=20)
    drawn = {discover(frame, "random", seed=seed, edges=5).graph for seed in range(4)}
    assert [(len(found.edges), found.is_dag) for found in drawn] == [(5, True)] * 4
    assert discover(frame, "empty").graph.edges == ()


def test_consensus_and_frequencies():
    graphs = [graph(text, "abcd") for text in ("a-->b c-->d b-->c", "a-->b d-->c", "a---b", "a-->b")]
    assert build_consensus_graph(graphs) == graph("a-->b c---d")
    assert compute_edge_frequencies(graphs) == {
        **{("a", "b"): 0.875, ("b", "a"): 0.125},
        **{("b", "c"): 0.25, ("c", "d"): 0.25, ("d", "c"): 0.25},
    }


def test_a_consensus_of_dags_has_no_cycle():
    found = build_consensus_graph([graph(text) for text in ("a-->b b-->c", "b-->c c-->a", "c-->a a-->b")])
    assert (len(found.edges), found.has_cycle) == (3, False)


@pytest.mark.parametrize("test", ["fisherz", "kci"])
def test_bootstrap_tells_firm_edges_from_absent_ones(test):
    dag = graph("a-->c b-->c c-->d")
    result = discover(frame_of(dag, rows=500, weights=STRONG), test=test, alpha=0.01, bootstrap=12)
    assert result.graph == dag
    assert all(share > 0.6 if pair in dag.arrows else share < 0.35 for pair, share in result.probabilities.items())


def test_resampling_suits_the_method():
    rows, half, blocks = (draw_resample_rows(400, way, np.random.default_rng(0)) for way in ("rows", "half", "blocks"))
    assert (len(rows), len(half), len(set(half)), len(blocks)) == (400, 200, 200, 400)
    assert 230 < len(set(rows)) < 275
    assert (np.diff(blocks) == 1).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "settings"), [("ica_lingam", {}), ("direct_lingam", {"reference": True}), ("var_lingam", {"time": "rows"})]
)
def test_a_method_that_needs_lingam_is_refused_without_it(name, settings, monkeypatch):
    monkeypatch.setattr(third_party, "HAS_LINGAM", False)
    frame = pd.DataFrame(np.random.default_rng(0).uniform(size=(100, 2)), columns=["a", "b"])
    with pytest.raises(InputError, match=r"needs the lingam package.*3\.11 or 3\.12"):
        discover(frame, name, **settings)
    assert discover(frame, "direct_lingam").graph.nodes == ("a", "b")
