"""Our fast searches, against the libraries' and against our own plain ones."""

import pickle

import andrey
import flopsearch
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causal_tasks import Dataset, Graph, InputError, discover
from causal_tasks.data.dataset import compute_mean_ranks, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.discovery.services import Services
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag, extend_to_dag
from causal_tasks.independence import fisher_z, make_test
from causal_tasks.methods.adapters.andrey import convert_andrey_graph
from causal_tasks.methods.continuous.dag_gnn import DagGnnParameters
from causal_tasks.methods.registry import find_method
from causal_tasks.scores import kernel_score
from causal_tasks.scores.linear_score import LinearScore
from causal_tasks.search import family_table
from causal_tasks.search.family_table import FamilyTable
from causal_tasks.search.order_search import OrderSearch
from causal_tasks.search.skeleton import find_skeleton
from tests.examples import Oracle, frame_of, graph, random_dag

STRONG = {"kind": "uniform", "low": 0.7, "high": 1.3}


def table(seed, nodes=18, edges=30, **settings):
    return frame_of(random_dag(seed, nodes, edges), seed, **{"scale": "per_node", **settings})


def dataset(frame):
    return Dataset(tuple(frame), frame.to_numpy())


def bic(frame, found, penalty):
    """By least squares, in a member of the class."""
    total = 0
    for node, parents in extend_to_dag(found, list(frame)).items():
        inputs = np.c_[np.ones(len(frame)), frame[list(parents)]]
        variance = (frame[node] - inputs @ np.linalg.lstsq(inputs, frame[node])[0]).var()
        total += len(frame) * np.log(variance) + penalty * len(parents) * np.log(len(frame))
    return total


@pytest.mark.parametrize(("union", "is_collinear"), [(False, False), (False, True), (True, True)])
@pytest.mark.parametrize("seed", range(4))
def test_the_compiled_search_finds_the_separating_sets_that_queries_do(seed, union, is_collinear, monkeypatch):
    values = table(seed, scale=["raw", "per_node"][seed % 2]).to_numpy()
    # With so little noise, the last column is left to rounding in the correlation matrix, given the first two.
    spread = 1e-6 if is_collinear else 1
    values = np.c_[values, values[:, 0] + values[:, 1] + spread * np.random.default_rng(0).normal(size=len(values))]
    compiled = find_skeleton(make_test("fisherz", values), 0.05, union=union)
    monkeypatch.setattr(fisher_z, "MIN_COLUMNS_COMPILED", 100)
    monkeypatch.setattr(fisher_z.FisherZ, "marginal_log_p_values", lambda self, asked: None)
    plain = find_skeleton(make_test("fisherz", values), 0.05, union=union)
    assert compiled.links == plain.links
    assert dict(compiled.separations) == {
        pair: (given, pytest.approx(log_p, abs=1e-6)) for pair, (given, log_p) in plain.separations.items()
    }
    assert max(len(each.given) for each in plain.separations.values()) >= 2


def test_fci_marks_nearly_every_edge_as_andrey_does():
    same = edges = 0
    for frame in (table(seed).iloc[:, 2:] for seed in range(10)):
        peer = convert_andrey_graph(list(frame), andrey.fci(frame.to_numpy()).structure)
        # Where tests contradict each other it can keep a cycle, which ours reopens.
        if peer.has_cycle:
            continue
        theirs = set(peer.edges)
        ours = set(discover(frame, "fci").graph.edges)
        same, edges = same + len(ours & theirs), edges + len(ours | theirs)
    assert same > 0.9 * edges


def test_fci_removes_an_edge_that_no_neighbours_separate():
    """The example of Spirtes, Glymour and Scheines: a and e are separated only with c, which is adjacent to neither."""
    dag = graph("t-->a t-->b f-->b c-->f c-->h h-->d u-->d u-->e b-->e d-->a")
    names = tuple(node for node in dag.nodes if node not in "tu")
    data, found = Dataset(names, np.zeros((2, len(names)))), {}
    for name in ("pc", "fci"):
        method = find_method(name)
        result = run_method(method, None, method.parameters(), Context(data, 0, {"fisherz": Oracle(dag, names)}))
        found[name] = {frozenset(edge[:2]) for edge in result.graph.edges}
    assert found["pc"] - found["fci"] == {frozenset("ae")}


@pytest.mark.parametrize(("name", "penalty"), [("ges", 1), ("boss", 4)])
@pytest.mark.parametrize("seed", range(2))
def test_score_searches_do_as_well_as_causal_learns(name, penalty, seed):
    frame = table(seed, 9, 14)
    ours, theirs = (discover(frame, name, reference=reference).graph for reference in (False, True))
    assert bic(frame, ours, penalty) == pytest.approx(bic(frame, theirs, penalty))
    assert discover(frame, name, score="mixed").graph == ours


def test_flop_scores_as_well_as_its_authors_package():
    for frame in (table(seed) for seed in range(3)):
        names, marks = list(frame), flopsearch.flop(standardise(frame.to_numpy()), 2.0, restarts=0)
        theirs = Graph(
            names, [(names[a], names[b], ["", "-->", "---"][int(marks[a, b])]) for a, b in np.argwhere(marks)]
        )
        assert bic(frame, discover(frame, "flop", restarts=300).graph, 2) <= bic(frame, theirs, 2) + 1e-6


@pytest.mark.parametrize("seed", range(2))
def test_direct_lingam_equals_the_lingam_packages(seed):
    frame = table(seed, 7, 9, noise={"kind": "uniform", "low": -1, "high": 1})
    assert discover(frame, "direct_lingam").graph == discover(frame, "direct_lingam", reference=True).graph


@pytest.mark.parametrize("name", ["ges", "boss", "flop"])
def test_scores_for_mixed_columns_and_for_interactions(name):
    a, b, noise, more = np.random.default_rng(0).normal(size=(4, 400))
    levels = np.digitize(a, [-0.5, 0.5])
    mixed = pd.DataFrame({"a": np.array(["x", "y", "z"])[levels], "b": b, "c": 2.0 * (levels == 1) + b + noise})
    assert discover(mixed, name).graph == graph("a-->c b-->c")
    curved = pd.DataFrame({"a": a, "b": b, "c": a**2 + a * b + np.cos(2 * b) + 0.3 * noise, "d": more})
    assert discover(curved, name, score="kernel").graph == graph("a-->c b-->c", "d")
    with pytest.raises(InputError, match="`score: mixed`"):
        discover(mixed, name, score="bic")


def test_the_reference_code_is_not_given_a_default_score_that_it_lacks():
    mixed = pd.DataFrame({"a": ["x", "y", "z"] * 20, "b": np.random.default_rng(0).normal(size=60)})
    with pytest.raises(InputError, match="holds categories"):
        discover(mixed, "ges", reference=True)


def test_the_kernel_score_is_a_gaussian_processs_likelihood(monkeypatch):
    monkeypatch.setattr(kernel_score, "_VARIANCE_RATIOS", np.array([[3.0]]))
    monkeypatch.setattr(kernel_score, "_TRACE_ERROR", 1e-10)
    values = standardise(table(0, 3, 3, rows=80, mechanism="mlp").to_numpy())
    points, target, centre = values[:, 1:] / np.sqrt(2), values[:, 0], np.eye(80) - 1 / 80
    gaussian = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 2 / 1.5**2)
    shape = np.eye(80) + 3 * (centre @ gaussian @ centre + points @ points.T)
    expected = stats.multivariate_normal(cov=shape * (target @ np.linalg.solve(shape, target)) / 80).logpdf(target)
    found = kernel_score.KernelScore(Dataset(("a", "b", "c"), values)).copy_with_penalty(0)(0, [2, 1])
    assert found - 40 * (1 + np.log(2 * np.pi)) == pytest.approx(expected)


def test_searches_share_fits_and_find_what_they_would_alone():
    data, work = dataset(table(0, 6, 7, rows=200)), {}
    for name, penalty, seed in [("boss", 1, 0), ("flop", 1, 1), ("ges", 3, 0), ("boss", 3, 2)]:
        method, context = find_method(name), Context(data, seed, pickle.loads(pickle.dumps(work)))
        settings = method.parameters(score="mixed", penalty=penalty)
        assert run_method(method, None, settings, context) == run_method(method, None, settings, Context(data, seed))
        assert context.used_shared_work == bool(work)
        work = context.work


def test_the_family_table_scores_as_python_does_however_often_it_grows(monkeypatch):
    scores, found = LinearScore(dataset(table(1)), 1.5, 0.4), []
    for is_compiled in (True, False):
        if not is_compiled:
            monkeypatch.setattr(scores, "get_linear_gaussian", lambda: None)
            monkeypatch.setattr(family_table, "_FIRST_CAPACITY", 1)
            monkeypatch.setattr(family_table, "_LIST_ENTRIES_PER_FAMILY", 0)
        search = OrderSearch(FamilyTable(scores), np.full((18, 18), -2.0), np.arange(18), np.zeros((18, 18), bool))
        search.climb(np.random.default_rng(0), np.arange(18))
        search.score_neighbours()
        found.append((search.graph.tolist(), len(search.list_visited_families()), round(search.total_score, 6)))
    assert found[0] == found[1]
    masks = [sum(1 << parent for parent in np.flatnonzero(column).tolist()) for column in search.graph.T]
    assert search.total_score == pytest.approx(sum(map(scores.score_family, range(18), masks)) - 2 * search.graph.sum())


def test_calibrated_recovers_a_wide_graph():
    dag = random_dag(0, 60, 70)
    found = discover(frame_of(dag, scale="per_node", weights=STRONG), "calibrated", score="linear").graph
    assert len(set(compute_cpdag(found).edges) ^ set(compute_cpdag(dag).edges)) <= 14


def test_mean_ranks_equal_scipys():
    values = np.random.default_rng(0).normal(size=(50, 3)).round(2)
    values[:, 1], values[:, 2] = values[:, 1].round(), np.arange(50) * 7 % 50
    assert (compute_mean_ranks(values) == stats.rankdata(values, axis=0)).all()
    assert (compute_mean_ranks(values[:, 1]) == stats.rankdata(values[:, 1])).all()


def test_dag_gnn_stops_rounds_early_and_tells_its_progress():
    data, method, shares = dataset(frame_of(graph("a-->b"), rows=100, weights=STRONG)), find_method("dag_gnn"), []
    services = Services(progress=lambda work, share: shares.append(share))
    settings = DagGnnParameters(standardise=False, epochs=10**6, patience=5)
    assert run_method(method, None, settings, Context(data, 0, services=services)).graph == graph("a-->b")
    assert shares[0] == 0 < 0.7 < shares[-1] <= 1
