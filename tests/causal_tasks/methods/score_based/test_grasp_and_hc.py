"""GRaSP and hill climbing, against causal-learn, a plain search and known answers."""

import math
import random
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, discover
from causal_tasks.data.dataset import standardise
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.graphs.algorithms.fci_rules import convert_endpoint_matrix
from causal_tasks.methods.adapters.andrey_internals import run_grasp, run_hill_climbing
from causal_tasks.methods.registry import find_method
from causal_tasks.priors.constraints import Constraints
from causal_tasks.scores.bic import BicScore
from causal_tasks.scores.multinomial import MultinomialScore
from tests.examples import frame_of, graph, random_dag


def draw_linear(seed):
    return build_dataset(frame_of(random_dag(seed, 7, 11), seed, rows=300, scale="per_node"))


def draw_chain_of_categories():
    """Return a -> b -> c with three levels each, and an unrelated d."""
    rng = np.random.default_rng(0)
    a, noise_b, noise_c, d = rng.integers(3, size=(4, 1000))
    b = np.where(rng.random(1000) < 0.6, (a + 1) % 3, noise_b)
    c = np.where(rng.random(1000) < 0.6, 2 * b % 3, noise_c)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d}).map("xyz".__getitem__)


def climb_plainly(score):
    """Score every neighbouring DAG in full at each step. The first of several equal moves wins."""

    def total(edges):
        return sum(score(node, [a for a, b in edges if b == node]) for node in range(score.columns))

    edges = frozenset()
    while True:
        neighbours = [edges]
        for a, b in permutations(range(score.columns), 2):
            neighbours += [edges - {(a, b)}, edges - {(a, b)} | {(b, a)}] if (a, b) in edges else [edges | {(a, b)}]
        dags = [other for other in neighbours if nx.is_directed_acyclic_graph(nx.DiGraph(list(other)))]
        best = max(dags, key=lambda other: round(total(other) - total(edges), 6))
        if best == edges:
            return edges
        edges = best


@pytest.mark.parametrize("seed", range(3))
def test_hill_climbing_takes_the_steps_of_a_plain_search(seed):
    dataset = draw_linear(seed)
    score = BicScore(dataset)
    found = run_hill_climbing(score, dataset.rows, Constraints(None, dataset.names))
    assert set(map(tuple, np.argwhere(found).tolist())) == climb_plainly(score)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_grasp_equals_causal_learns_on_the_same_random_numbers(seed, depth):
    from causallearn.search.PermutationBased.GRaSP import grasp

    dataset = draw_linear(seed)
    constraints = Constraints(None, dataset.names)
    edges = run_grasp(BicScore(dataset).copy_with_penalty(4), constraints, depth=depth, seed=seed)
    random.seed(seed)
    theirs = grasp(standardise(dataset.values), depth=depth, verbose=False).graph
    ours = compute_cpdag(Graph(dataset.names, constraints.name_edges(edges)))
    assert ours == convert_endpoint_matrix(dataset.names, theirs)


def test_grasp_starts_from_an_order_that_the_seed_decides():
    frame = draw_linear(0).to_frame()
    assert len({discover(frame, "grasp", seed=seed, depth=1).graph for seed in range(6)}) > 1


def test_the_multinomial_score_is_the_likelihood_of_the_frequencies_less_bics_penalty():
    frame = pd.DataFrame(np.random.default_rng(0).integers([2, 3, 4, 5], size=(40, 4)))
    counts = frame.groupby([0, 1, 2, 3])[3].transform("size")
    parent_counts = frame.groupby([0, 2, 3])[3].transform("size")
    expected = np.log(counts / parent_counts).sum() - (3 - 1) * 2 * 4 * 5 * math.log(40) / 2
    assert MultinomialScore(frame.to_numpy())(1, [0, 2, 3]) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "mark"), [("hc", "---"), ("grasp", "---"), ("gfci", "o-o")])
def test_categorical_and_mixed_tables_need_no_settings(name, mark):
    frame = draw_chain_of_categories()
    assert discover(frame, name).graph == graph(f"a{mark}b b{mark}c", isolated="d")
    frame["e"] = (frame.d == "y") + np.random.default_rng(1).normal(size=len(frame))
    assert discover(frame, name).graph == graph(f"a{mark}b b{mark}c d{mark}e")


@pytest.mark.parametrize(("name", "for_categories"), [("hc", "multinomial"), ("grasp", "bdeu"), ("gfci", "bdeu")])
def test_the_default_score_follows_the_columns_and_a_chosen_one_stays(name, for_categories):
    categories = draw_chain_of_categories()
    mixed = categories.assign(e=np.random.default_rng(1).normal(size=len(categories)))
    datasets = [draw_linear(0), build_dataset(categories), build_dataset(mixed)]
    defaults = find_method(name).parameters()
    assert [defaults.adapt_to(dataset).score for dataset in datasets] == ["bic", for_categories, "mixed"]
    with pytest.raises(InputError, match="holds categories"):
        discover(categories, name, score="bic")


def test_hill_climbing_refuses_a_score_that_differs_between_equivalent_dags():
    with pytest.raises(InputError, match="score"):
        discover(draw_linear(0).to_frame(), "hc", score="kernel")
