import json
import random
from itertools import combinations, permutations, product

import networkx as nx
import pytest

from causal_tasks import Graph, InputError
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag, is_cpdag
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs, load_graph
from causal_tasks.graphs.random_dag import RandomDag
from tests.examples import graph, random_dag


def test_equal_graphs_compare_equal_however_they_are_listed():
    first = Graph("abc", [("a", "b"), ("c", "b", "---")])
    assert first == Graph("cba", [("b", "c", "---"), ("a", "b", "-->"), ("a", "b")])
    assert first.edges == (("a", "b", "-->"), ("b", "c", "---"))


@pytest.mark.parametrize(
    ("nodes", "edges", "forbidden", "message"),
    [
        ("aab", [], None, "must differ"),
        ("ab", [("a", "z")], None, "'z', which is not a node"),
        ("ab", [("a", "a")], None, "to itself"),
        ("ab", [("a", "b", "=>")], None, "mark must be"),
        ("ab", [("a", "b"), ("a", "b", "---")], None, "joined by both"),
        ("ab", [("a", "b")], [("a", "b")], "both present and forbidden"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, edges, forbidden, message):
    with pytest.raises(InputError, match=message):
        Graph(nodes, edges, forbidden)


def test_a_feedback_loop_is_a_cycle_and_is_named():
    loop = graph("a-->b b-->a")
    assert loop.has_cycle
    with pytest.raises(InputError, match="a --> b --> a"):
        loop.causal_order()


def colliders(dag):
    adjacent = {frozenset(pair) for pair in dag.arrows}
    return {
        (a, child, b)
        for child, parents in dag.parents().items()
        for a, b in permutations(parents, 2)
        if frozenset((a, b)) not in adjacent
    }


def equivalent_dags(dag):
    """By brute force: every order of the nodes that gives the same colliders."""
    candidates = {
        Graph(dag.nodes, [sorted(pair, key=order.index) for pair in dag.arrows]) for order in permutations(dag.nodes)
    }
    return [other for other in candidates if colliders(other) == colliders(dag)]


def shared_directions(dags):
    always = set.intersection(*(set(dag.arrows) for dag in dags))
    return Graph(dags[0].nodes, [(*pair, "-->" if pair in always else "---") for pair in dags[0].arrows])


@pytest.mark.parametrize("seed", range(25))
def test_cpdag_directs_exactly_what_all_equivalent_dags_share(seed):
    dag = random_dag(seed, nodes=5, edges=3 + seed % 6)
    assert compute_cpdag(dag) == shared_directions(equivalent_dags(dag))
    assert is_cpdag(compute_cpdag(dag))


def test_meek_rules_are_complete_under_background_knowledge():
    for seed in range(150):
        dag = random_dag(seed, nodes=5, edges=5 + seed % 4)
        known = dag.arrows[seed % 3 :: 3]
        at = dag.nodes.index
        orientation = Orientation(5, [(at(a), at(b)) for a, b in dag.arrows])
        for a, b in compute_cpdag(dag).arrows + known:
            orientation.direct(at(a), at(b))
        orientation.propagate()
        agreeing = [other for other in equivalent_dags(dag) if set(known) <= set(other.arrows)]
        assert orientation.to_graph(dag.nodes) == shared_directions(agreeing)


@pytest.mark.parametrize("text", ["a-->b b---c", "a---b b---c c---d d---a", "a-->b", "a<->b"])
def test_a_mere_pdag_is_not_a_cpdag(text):
    assert not is_cpdag(graph(text))


def test_of_all_graphs_on_four_nodes_only_the_185_equivalence_classes_are_cpdags():
    choices = [[(), ((a, b),), ((b, a),), ((a, b, "---"),)] for a, b in combinations("abcd", 2)]
    graphs = [Graph("abcd", [edge for edges in chosen for edge in edges]) for chosen in product(*choices)]
    classes = {shared_directions(equivalent_dags(each)) for each in graphs if each.is_dag}
    assert len(classes) == 185
    assert set(filter(is_cpdag, graphs)) == classes


@pytest.mark.parametrize("seed", range(10))
def test_an_orientation_knows_each_directed_path_whatever_the_order_of_its_arrows(seed):
    dag = random_dag(seed, nodes=12, edges=22)
    arrows = [(dag.nodes.index(a), dag.nodes.index(b)) for a, b in dag.arrows]
    random.Random(seed).shuffle(arrows)
    orientation = Orientation(12, arrows)
    so_far = nx.empty_graph(12, nx.DiGraph)
    for arrow in arrows:
        assert orientation.direct(*arrow)
        so_far.add_edge(*arrow)
        for start, end in permutations(range(12), 2):
            assert orientation.has_directed_path(start, end) == nx.has_path(so_far, start, end)


def test_random_dags_have_the_size_asked_for_and_hide_their_order():
    dag = RandomDag(nodes=63, edges=138).draw(1)
    assert (len(dag.nodes), len(dag.edges), dag.is_dag) == (63, 138, True)
    assert 40 < sum(cause < effect for cause, effect in dag.arrows) < 98
    assert dag != RandomDag(nodes=63, edges=138).draw(2)
    assert set(RandomDag(nodes=63, edges=50).draw(1).edges) < set(dag.edges)


# The others come from BIF files, which give neither a date nor descriptions.
DESCRIBED = sorted(set(list_builtin_graphs()) - {"andes", "hailfinder", "hepar2", "survey", "win95pts"})


def test_builtin_graphs_have_their_published_sizes_and_credits():
    loaded = {name: load_graph(name) for name in list_builtin_graphs()}
    sizes = {name: (len(each.graph.nodes), len(each.graph.edges)) for name, each in loaded.items()}
    published = {
        **{"alzheimers": (11, 19), "covid_respiratory": (11, 20), "sweden_transport": (11, 10)},
        **{"arctic_sea_ice": (12, 48), "sangiovese": (15, 55), "sachs": (11, 17), "asia": (8, 8), "cancer": (5, 4)},
        **{"earthquake": (5, 4), "child": (20, 25), "insurance": (27, 52), "alarm": (37, 46)},
        **{"child_pneumonia": (62, 171), "hepar2": (70, 123), "win95pts": (76, 112), "andes": (223, 338)},
    }
    assert sizes.items() >= published.items()
    assert [name for name, each in loaded.items() if each.graph.has_cycle] == ["arctic_sea_ice", "irma_yeast"]
    assert all(each.citation and each.title and each.domain for each in loaded.values())
    assert all(loaded[name].published and all(loaded[name].descriptions.values()) for name in DESCRIBED)


@pytest.mark.parametrize("name", DESCRIBED)
def test_builtin_graphs_equal_their_sources(name, shared_data):
    path = shared_data / name.removesuffix("_network") / "graph.json"
    builtin, source = load_graph(name), load_graph(str(path))
    assert builtin.graph.arrows == sorted(map(tuple, json.loads(path.read_text())["edges"]))
    assert (builtin.graph, builtin.descriptions, builtin.published) == (
        source.graph,
        source.descriptions,
        source.published,
    )


def test_a_misspelt_graph_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'alzheimers'"):
        load_graph("alzheimer")
