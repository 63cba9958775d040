import numpy as np
import pandas as pd
import pytest
from causallearn.graph.Dag import Dag
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.PC import pc as peer_pc
from causallearn.utils.DAG2CPDAG import dag2cpdag

from causal_tasks import Graph, InputError, discover
from causal_tasks.names import compute_canonical_order
from tests.examples import frame_of, graph, random_dag, with_oracle


def peer_cpdag(dag):
    nodes = {name: GraphNode(name) for name in dag.nodes}
    converted = Dag(list(nodes.values()))
    for cause, effect in dag.arrows:
        converted.add_directed_edge(nodes[cause], nodes[effect])
    marks, names = dag2cpdag(converted).graph, dag.nodes
    tails = zip(*np.nonzero(marks == -1), strict=True)
    return Graph(names, [(names[i], names[j], "-->" if marks[j, i] == 1 else "---") for i, j in tails])


def adjacent(found):
    return {frozenset(edge[:2]) for edge in found.edges}


@pytest.mark.parametrize("seed", range(40))
def test_with_an_oracle_pc_returns_the_exact_cpdag(seed):
    dag = random_dag(seed, nodes=8, edges=5 + seed % 14)
    result = with_oracle(dag)
    assert result.graph == peer_cpdag(dag)
    assert result.metrics["conflicts"] == result.metrics["cycle_repairs"] == 0


@pytest.mark.parametrize(
    ("test", "nodes", "rows", "seed", "max_depth"),
    [("fisherz", 14, 300, seed, None) for seed in range(8)]
    + [("fisherz", 14, 300, 0, 0), ("fisherz", 14, 300, 0, 1), ("kci", 6, 150, 0, None), ("kci", 6, 210, 1, None)],
)
def test_the_skeleton_equals_causal_learns_stable_pc(test, nodes, rows, seed, max_depth):
    dag = random_dag(seed, nodes, 3 * nodes // 2)
    frame = frame_of(dag, seed, rows=rows, mechanism=["linear", "mlp"][seed % 2], scale="per_node")
    names = frame.columns[compute_canonical_order(frame.columns)]
    peer = peer_pc(frame[names].to_numpy(), 0.05, test, stable=True, show_progress=False, max_k=max_depth)
    expected = {frozenset(names[list(pair)]) for pair in zip(*peer.G.graph.nonzero(), strict=True)}
    assert adjacent(discover(frame, test=test, max_depth=max_depth).graph) == expected


@pytest.mark.parametrize("test", ["fisherz", "kci"])
@pytest.mark.parametrize("seed", range(3))
def test_column_order_and_units_never_change_the_result(test, seed):
    frame = frame_of(random_dag(seed), seed, rows=150, mechanism="mlp")
    prior = random_dag(seed + 1).arrows
    settings = {"test": test, "alpha": 0.2, "prune_fraction": 0.2}
    moved = frame[np.random.default_rng(seed).permutation(frame.columns)] * 1024
    assert discover(moved, **settings) == discover(frame, **settings)
    settings["negative_fraction"] = 0.3
    assert discover(moved, "pc_prior", prior[::-1], **settings) == discover(frame, "pc_prior", prior, **settings)


def test_max_depth_bounds_the_conditioning_sets():
    diamond = graph("a-->b a-->c b-->d c-->d")
    assert frozenset("ad") in adjacent(with_oracle(diamond, max_depth=1).graph)
    assert adjacent(with_oracle(diamond, max_depth=2).graph) == adjacent(diamond)


def test_noisy_tests_never_give_a_cycle():
    results = [discover(frame_of(random_dag(seed, 12, 30), seed, rows=60), alpha=0.3) for seed in range(60)]
    assert not any(result.graph.has_cycle for result in results)
    assert sum(result.metrics["conflicts"] for result in results) > 0


@pytest.mark.parametrize("test", ["fisherz", "kci"])
def test_pruning_drops_the_weakest_edge_or_with_lowest_p_the_strongest(test):
    a, b, c, noise = np.random.default_rng(3).normal(size=(4, 600))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "y": 2 * a + b + 0.5 * c + 0.1 * noise})
    settings = {"test": test, "alpha": 0.01, "prune_fraction": 0.34, "prior": [("a", "y"), ("b", "y"), ("c", "y")]}
    weakest = discover(frame, "pc_prior", **settings)
    assert weakest.graph == graph("a-->y b-->y", isolated="c")
    assert weakest.metrics["pruned_edges"] == 1
    assert discover(frame, "pc_prior", prune="lowest_p", **settings).graph == graph("b-->y c-->y", isolated="a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "pc", "alhpa": 0.1}, "unknown key 'alhpa' in method 'pc'. Did you mean 'alpha'"),
        ({"alpha": 1.5}, "less than 1, got 1.5"),
        ({"method": "pcc"}, "Did you mean 'pc'"),
        ({"method": "pc_prior"}, "needs a prior"),
        ({"method": "pc", "prior": [("a", "b")]}, "takes no prior"),
        ({"method": "pc_prior", "prior": [("a", "zz")]}, "names 'zz', which the data lacks"),
        ({"method": "pc_prior", "prior": ["ab"]}, "rows must be"),
        ({"seed": -1}, "A seed must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        discover(frame_of(graph("a-->b"), rows=20), **arguments)
