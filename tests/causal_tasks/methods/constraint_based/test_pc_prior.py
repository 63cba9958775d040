from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest

from causal_tasks import Prior, discover
from tests.examples import frame_of, graph, random_dag, with_oracle

CHAIN = graph("a-->b b-->c")
COLLIDER = graph("a-->b c-->b")


def guided(truth, *beliefs, **parameters):
    return with_oracle(truth, "pc_prior", Prior(beliefs), **parameters)


def test_an_empty_prior_changes_nothing():
    frame = frame_of(random_dag(0), rows=200)
    assert replace(discover(frame, "pc_prior", []), evidence={}) == discover(frame, "pc")


def test_a_stated_direction_propagates():
    assert guided(CHAIN, ("a", "b")).graph == CHAIN


def test_prior_edges_survive_unless_protect_is_off():
    truth = graph("a-->b", isolated="c")
    assert guided(truth, ("c", "a"), ("a", "b")).graph == graph("c-->a a-->b")
    assert guided(truth, ("c", "a"), ("a", "b"), protect=False).graph == truth
    assert guided(truth, ("c", "a", 1, "required"), ("a", "b"), protect=False).graph == graph("c-->a a-->b")


def test_the_threshold_decides_what_is_stated():
    assert guided(CHAIN, ("a", "b", 0.5)).graph == CHAIN
    assert guided(CHAIN, ("a", "b", 0.5), prior_threshold=0.6).graph == graph("a---b b---c")


def test_orient_says_whether_prior_or_collider_wins():
    by_prior, by_data = (guided(COLLIDER, ("b", "a"), orient=orient) for orient in ("prior", "data"))
    assert by_prior.graph == graph("b-->a b---c")
    assert by_data.graph == COLLIDER
    assert by_prior.metrics["conflicts"] == by_data.metrics["conflicts"] == 1
    assert ("b", "a") in guided(COLLIDER, ("b", "a", 1, "required"), orient="data").graph.arrows


def test_a_cycle_is_repaired_by_reversing_its_least_probable_edge():
    result = guided(CHAIN, ("a", "b", 0.9), ("b", "c", 0.6), ("c", "a", 0.8))
    assert result.graph == graph("c-->a a-->b c-->b")
    assert result.metrics["cycle_repairs"] == 1


def test_a_two_way_prior_takes_the_likelier_direction_or_leaves_it_to_the_data():
    assert guided(graph("a-->b"), ("a", "b", 0.6), ("b", "a", 0.7)).graph == graph("b-->a")
    assert guided(COLLIDER, ("a", "b"), ("b", "a")).graph == COLLIDER
    assert guided(graph("", isolated="ab"), ("a", "b"), ("b", "a")).graph == graph("a---b")


def test_a_forbidden_edge_is_directed():
    assert guided(graph("a-->b"), ("a", "b", 0, "forbidden")).graph == graph("b-->a")
    both_ways = [("a", "b", 0, "forbidden"), ("b", "a", 0, "forbidden")]
    assert guided(graph("a-->b"), *both_ways).graph.edges == ()


@pytest.mark.parametrize(
    ("truth", "expected"),
    [(CHAIN, "a---b b---c"), (COLLIDER, "a-->b c-->b"), (graph("a-->b b-->c a-->c"), "a---b b---c")],
)
def test_removing_a_pair_invents_no_collider_and_loses_none(truth, expected):
    assert guided(truth, ("a", "c", 0, "forbidden"), ("c", "a", 0, "forbidden")).graph == graph(expected)


def test_a_triple_whose_ends_cannot_be_separated_passes_no_direction_on():
    removed = [("a", "c", 0, "forbidden"), ("c", "a", 0, "forbidden")]
    assert guided(graph("a-->b b-->c a-->c"), ("a", "b"), *removed).graph == graph("a-->b b---c")


def test_negative_fraction_removes_that_share_of_the_other_pairs_nested_and_by_seed():
    complete = graph(" ".join(f"{a}-->{b}" for a, b in combinations("abcde", 2)))

    def pairs(fraction, seed=0):
        found = guided(complete, ("a", "b"), ("c", "d", None), negative_fraction=fraction, seed=seed).graph
        return {frozenset(edge[:2]) for edge in found.edges}

    assert [len(pairs(fraction)) for fraction in (0, 0.25, 0.5, 1)] == [10, 8, 6, 2]
    assert pairs(1) == {frozenset("ab"), frozenset("cd")}
    assert pairs(0.5) < pairs(0.25)
    assert pairs(0.5) != pairs(0.5, seed=1)


def test_required_edges_are_never_pruned():
    assert guided(CHAIN, ("a", "c", 1, "required"), prune_fraction=1).graph == graph("a-->c", isolated="b")


@pytest.mark.parametrize("seed", range(40))
def test_any_prior_gives_an_acyclic_graph_that_keeps_its_promises(seed):
    rng = np.random.default_rng(seed)
    frame = frame_of(random_dag(seed), seed, rows=100)
    pairs = [pair for pair in permutations(sorted(frame), 2) if rng.random() < 0.5]
    forbidden, stated = pairs[::3], [pair for i, pair in enumerate(pairs) if i % 3]
    prior = [(*pair, 0, "forbidden") for pair in forbidden] + [(*pair, rng.uniform(0.5, 1)) for pair in stated]
    found = discover(frame, "pc_prior", prior, seed, orient=["prior", "data"][seed % 2], negative_fraction=0.3).graph
    possible = {*found.arrows, *(pair for a, b, mark in found.edges if mark == "---" for pair in [(a, b), (b, a)])}
    assert not found.has_cycle
    assert possible.isdisjoint(forbidden)
    assert all(possible & {(a, b), (b, a)} for a, b in stated if (b, a) not in forbidden)


def test_prior_only_is_the_prior_as_stated_with_its_probabilities():
    frame = frame_of(CHAIN, rows=20).assign(kind=["x", "y"] * 10)
    result = discover(frame, "prior_only", [("A ", "b", 0.9), ("b", "a", 0.5), ("b", "c", 0.49), ("c", "a", None)])
    assert result.graph.edges == (("a", "b", "-->"), ("b", "a", "-->"))
    assert result.probabilities == {("a", "b"): 0.9, ("b", "a"): 0.5}
