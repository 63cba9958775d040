"""GFCI and CD-NOD, against known answers."""

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Dataset, Graph, InputError, discover
from causal_tasks.data.design.rows import Design
from causal_tasks.discovery.context import Context
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.methods.constraint_based.cdnod import CdnodParameters, cdnod
from causal_tasks.methods.score_based.gfci import read_separations
from tests.examples import Oracle, as_networkx, graph, random_dag

ROWS = 600


def draw_confounded():
    """Return a -> b <- hidden -> c <- d."""
    a, b, c, d, hidden = np.random.default_rng(0).normal(size=(5, 3000))
    return pd.DataFrame({"a": a, "b": a + hidden + b, "c": d + hidden + c, "d": d})


def draw_chain(shift=0, spread=1):
    """Return a -> b -> c, where the noise of a has this mean and this standard deviation in each row."""
    a, b, c = np.random.default_rng(1).normal(size=(3, ROWS))
    a = shift + spread * a
    return pd.DataFrame({"a": a, "b": a + b, "c": a + b + c})


def test_gfci_finds_a_hidden_cause_and_drops_the_edge_that_ges_adds_for_it():
    frame = draw_confounded()
    assert len(discover(frame, "ges").graph.edges) == 4
    found = discover(frame, "gfci").graph
    assert found == graph("ao->b b<->c do->c")
    assert found.kind == "pag"


def test_gfci_lets_a_hidden_cause_join_a_pair_that_is_forbidden_both_ways():
    forbidden = {("b", "c"): "forbidden", ("c", "b"): "forbidden"}
    assert ("b", "c", "<->") in discover(draw_confounded(), "gfci", forbidden).graph.edges


def test_gfci_tests_only_the_edges_of_ges():
    result = discover(draw_confounded(), "gfci", penalty=1000)
    assert not result.graph.edges
    assert result.metrics["tests"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_sets_read_from_a_class_separate_every_pair_that_it_does_not_join(seed):
    dag = random_dag(seed)
    separations = read_separations(compute_cpdag(dag), dag.nodes)
    assert len(separations) == 8 * 7 // 2 - len(dag.edges)
    oracle = Oracle(dag, dag.nodes)
    assert all(oracle.p_value(a, b, separation.given) == 1 for (a, b), separation in separations.items())


@pytest.mark.parametrize("seed", range(10))
def test_cdnod_with_perfect_tests_finds_all_that_a_known_root_identifies(seed):
    dag = random_dag(seed)
    root = max((node for node, parents in dag.parents().items() if not parents), key=as_networkx(dag).out_degree)
    names = tuple(node for node in dag.nodes if node != root)
    dataset = Dataset(names, np.zeros((2, len(names))), design=Design(groups=np.arange(2)))
    context = Context(dataset, 0, {"kci with contexts": Oracle(dag, [*names, root])})
    result = cdnod(dataset, None, CdnodParameters(), context)

    # Two further causes of the root direct all of its edges, and tell nothing else.
    expected = compute_cpdag(Graph([*dag.nodes, "p", "q"], [*dag.arrows, ("p", root), ("q", root)]))
    assert set(result.graph.edges) == {edge for edge in expected.edges if root not in edge[:2]}
    assert result.metrics["changing_mechanisms"] == as_networkx(dag).out_degree(root)


def test_cdnod_directs_a_chain_from_the_variable_that_changes():
    # The shift is not monotone in the group's number.
    groups = np.arange(ROWS) % 3
    result = discover(draw_chain(shift=2 * (groups == 1)).assign(site=groups), "cdnod", group="site", test="mixed")
    assert result.graph == graph("a-->b b-->c")
    assert result.files["changing_mechanisms.csv"].decode().split() == ["variable,context", "a,group"]
    assert result.metrics["changing_mechanisms"] == 1
    assert "The mechanisms of these variables change with the group: 'a'." in result.notes


def test_cdnod_directs_nothing_where_nothing_changes():
    result = discover(draw_chain().assign(site=np.arange(ROWS) % 3), "cdnod", group="site", alpha=0.01)
    assert result.graph == graph("a---b b---c")
    assert result.metrics["changing_mechanisms"] == 0


def test_cdnod_sees_a_change_of_variance_by_default_whatever_the_groups_are_called():
    groups = np.arange(ROWS) % 3
    frame = draw_chain(spread=1 + 2 * (groups == 1))
    first, second = (
        discover(frame.assign(site=np.array(labels)[groups]), "cdnod", group="site", alpha=0.01)
        for labels in (["p", "q", "r"], ["r", "p", "q"])
    )
    assert first.graph == graph("a-->b b-->c")
    assert first == second


def test_cdnod_does_not_join_two_variables_that_only_drift_together():
    drift = 2 * np.sin(np.linspace(0, 2 * np.pi, ROWS))
    a, b, c = np.random.default_rng(0).normal(size=(3, ROWS))
    frame = pd.DataFrame({"a": a + drift, "b": b + drift, "c": c})
    assert discover(frame, "pc", alpha=0.01).graph == graph("a---b", isolated="c")
    result = discover(frame, "cdnod", time="rows", alpha=0.01)
    assert not result.graph.edges
    assert result.files["changing_mechanisms.csv"].decode().split()[1:] == ["a,time", "b,time"]


def test_cdnod_takes_experiments_as_contexts():
    is_set = np.arange(ROWS) % 2 == 1
    frame = draw_chain(shift=2 * is_set).assign(target=np.where(is_set, "a", ""))
    result = discover(frame, "cdnod", intervened="target", test="fisherz")
    assert result.graph == graph("a-->b b-->c")
    assert result.files["changing_mechanisms.csv"].decode().split()[1:] == ["a,experiment"]


def test_cdnod_tells_group_from_time_in_a_panel():
    groups, steps = np.divmod(np.arange(ROWS), ROWS // 3)
    frame = draw_chain(shift=2 * (groups == 1)).assign(site=groups, day=steps)
    frame["c"] += steps / 50
    result = discover(frame, "cdnod", group="site", time="day", test="mixed", alpha=0.01)
    assert result.graph == graph("a-->b b-->c")
    assert result.files["changing_mechanisms.csv"].decode().split()[1:] == ["a,group", "c,time"]


def test_cdnod_refuses_a_table_without_contexts_and_a_test_that_would_misread_them():
    with pytest.raises(InputError, match="needs rows from several contexts"):
        discover(draw_chain(), "cdnod")
    with pytest.raises(InputError, match="would take the group for a quantity"):
        discover(draw_chain().assign(site=np.arange(ROWS) % 3), "cdnod", group="site", test="fisherz")
    with pytest.raises(InputError, match="cannot take time as a context"):
        discover(draw_chain() > 0, "cdnod", time="rows", test="chisq")
