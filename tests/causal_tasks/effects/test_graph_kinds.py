"""MAGs, PAGs and selection, from a file to an answer."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from causal_tasks import Dataset, Graph, InputError, check, discover, effect, read_graph, simulate
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.graphs.algorithms.dag_to_pag import compute_pag
from causal_tasks.graphs.files import format_graph_file
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.methods.registry import find_method
from tests.examples import Oracle, graph


def make_table():
    """A hidden cause joins x and y, and the effect of x is 0.5."""
    u, i, x, y = np.random.default_rng(0).normal(size=(4, 1000))
    return pd.DataFrame({"i": i, "x": x + u + i, "y": y + 0.5 * (x + u + i) + 2 * u})


def save(tmp_path, text):
    path = tmp_path / "graph.dagitty"
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("text", "kind"),
    [("a-->b", "dag"), ("a---b", "pdag"), ("a<->b", "mixed"), ("a-->b b-->a", "cyclic"), ("ao->b", "pag")],
)
def test_the_marks_show_most_kinds(text, kind):
    assert graph(text).kind == kind


@pytest.mark.parametrize("kind", ["mag", "pag"])
@pytest.mark.parametrize(
    ("form", "suffix"),
    [
        ("matrix", "csv"),
        ("tetrad", "txt"),
        *((each, each) for each in ("csv", "json", "graphml", "dot", "gml", "dagitty")),
    ],
)
def test_every_format_keeps_the_kind(tmp_path, kind, form, suffix):
    original = Graph("abc", [("a", "b"), ("b", "c", "<->")], kind=kind)
    path = tmp_path / f"graph.{suffix}"
    path.write_text(format_graph_file(ReferenceGraph(original), form))
    for copy in map(read_graph, (path, original.to_frame(), original.to_networkx())):
        assert (copy, copy.kind) == (original, kind)


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="'mag' or 'pag'"):
        Graph("ab", kind="tree")


@pytest.mark.parametrize("kind", ["mag", "pag"])
def test_an_arrow_of_an_ancestral_graph_may_hide_a_common_cause(tmp_path, kind):
    assert effect(make_table(), "x", "y", save(tmp_path, f"{kind} {{ x -> y }}")).estimate is None
    assert effect(make_table(), "x", "y", save(tmp_path, f"{kind} {{ x <-> y }}")).estimate == 0
    assert effect(make_table(), "x", "y", save(tmp_path, f"{kind} {{ i -> x -> y }}")).estimate > 0


def test_selection_on_a_collider_is_allowed_for(tmp_path):
    a, b, x, y, s = np.random.default_rng(0).normal(size=(5, 4000))
    frame = pd.DataFrame({"a": a, "b": b, "x": x + 2 * a, "y": y + 2 * b})[a + b + s / 3 > 0.5]
    selected = save(tmp_path, "dag { s [selected] a -> s b -> s a -> x b -> y x -> y }")
    found = effect(frame, "x", "y", selected)
    assert found.low < 0 < found.high
    assert effect(frame, "x", "y", selected, exclude=["a", "b"]).estimate is None
    assert check(frame, selected).consistent
    assert not check(frame, graph("a-->x b-->y x-->y")).consistent
    assert "chosen by 's'" in effect(frame, "x", "y", save(tmp_path, "dag { s [selected] x -> y -> s }")).reason


def test_a_result_of_fci_is_a_pag_even_without_circles():
    found = discover(make_table()[["x", "y"]], "fci", [("x", "y", None, "required")])
    assert (found.graph.edges, found.graph.kind) == (graph("x-->y").edges, "pag")
    assert effect(make_table(), "x", "y", found).estimate is None


def test_fci_separates_a_pair_beyond_two_colliders():
    dag = graph("t-->a t-->b v-->b v-->g g-->e f-->g c-->f c-->h h-->i w-->i w-->d i-->a u-->d u-->e b-->e d-->a")
    names = tuple(node for node in dag.nodes if node not in "tuvw")
    method = find_method("fci")
    context = Context(Dataset(names, np.zeros((2, len(names)))), 0, {"fisherz": Oracle(dag, names)})
    assert run_method(method, None, method.parameters(), context).graph == compute_pag(dag, tuple("tuvw"))


def test_fci_gives_ancestral_graphs():
    for seed in range(60):
        found = discover(simulate("child", seed, rows=500, hidden=2), "fci").graph
        arrows = nx.DiGraph(found.arrows)
        arrows.add_nodes_from(found.nodes)
        heads = [(b, a) for a, b, mark in found.edges if mark.endswith(">")]
        heads += [(a, b) for a, b, mark in found.edges if mark == "<->"]
        assert not any(nx.has_path(arrows, head, other) for head, other in heads)


def test_fci_joins_a_pair_that_is_forbidden_both_ways_by_a_hidden_cause():
    prior = [("x", "y", None, "forbidden"), ("y", "x", None, "forbidden")]
    assert discover(make_table()[["x", "y"]], "fci", prior).graph == graph("x<->y")
