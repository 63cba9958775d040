"""Nothing relies on a direction that a partly directed graph lacks, even if the graph is no equivalence class."""

import random
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, Method, Result, check, dscm, effect
from causal_tasks.data.dataset import split_rows
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.effects.identification.adjustment import identify
from causal_tasks.evaluation.held_out import HeldOutScorer
from tests.examples import graph

# Meek's rules would direct b --> c. In the rows it is c that causes b.
OPEN = graph("a-->b b---c b-->y c-->y")
CHANCES = {("a", "b"): 1, ("b", "c"): 0.5, ("c", "b"): 0.5, ("b", "y"): 1, ("c", "y"): 1}


@pytest.fixture
def frame():
    a, c, first, second = np.random.default_rng(0).normal(size=(4, 500))
    b = a + c + first
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": b + 2 * c + second})


def test_an_effect_spans_both_directions_even_if_one_makes_a_collider(frame, tmp_path):
    Result(OPEN, CHANCES).save(tmp_path / "graph.csv")
    found = effect(frame, "b", "y", tmp_path / "graph.csv")
    assert set(found.candidates.adjustment) == {("a",), ("a", "c")}
    assert found.low < 1 < 1.8 < found.high
    assert "leaves edges at 'b' undirected" in found.reason


def test_an_equivalence_class_still_rules_out_new_colliders():
    found = identify(graph("a---b b---c b---y"), "b", "y", "abcy")
    assert set(found.adjustments) == {(), ("a",), ("c",), None}


def test_a_hidden_node_beside_an_undirected_edge_is_not_wished_away():
    found = identify(graph("h-->x x-->y h---y"), "x", "y", "xy")
    assert not found.adjustments
    # Only if k causes y does a back-door path need blocking, and only if y causes k is that harmful.
    found = identify(graph("h-->x x-->y h---k k---y"), "x", "y", "xyk")
    assert set(found.adjustments) == {("k",), ()}


@pytest.mark.parametrize("chances", [CHANCES, None], ids=["drawn from probabilities", "found in resamples"])
def test_an_effect_under_a_method_covers_both_directions(frame, chances):
    found = effect(frame, "b", "y", method=Method(lambda *_: Result(OPEN, chances)), resamples=10)
    assert set(found.candidates.adjustment) == {("a",), ("a", "c")}
    assert found.low < 1 < 1.8 < found.high


def test_check_accepts_either_direction_but_not_a_missing_edge(frame):
    assert not check(frame, graph("a-->b b-->c b-->y c-->y")).consistent
    found = check(frame, OPEN)
    assert found.consistent
    assert "only for some directions" in str(found)
    violations = check(frame, graph("a-->b b---c b-->y")).violations
    assert violations[["x", "y"]].values.tolist()[0] == ["c", "y"]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_check_of_a_series_accepts_either_direction_within_a_step(names):
    cause, noise = np.random.default_rng(0).normal(size=(2, 600))
    for step in range(1, len(cause)):
        cause[step] += 0.8 * cause[step - 1]
    frame = pd.DataFrame(dict(zip(names, (cause, cause + noise), strict=True)))
    assert check(frame, graph("a---b"), time="rows", permutations=0).consistent


def test_a_fit_is_refused_with_the_way_to_settle_the_direction(frame):
    for structure in (Result(OPEN), OPEN.edges, Result(OPEN).to_frame()):
        with pytest.raises(InputError, match=r"leaves open what causes what in 'b --- c'.*Write each as `-->`"):
            dscm.fit(frame, structure)


def test_held_out_scores_count_the_edge_and_experiments_aim_at_it(frame):
    held_out = HeldOutScorer(*split_rows(build_dataset(frame), 0.2, 0))
    without = held_out.score_graph(graph("a-->b b-->y c-->y"))["held_out_likelihood"]
    assert held_out.score_graph(OPEN)["held_out_likelihood"] > without + 0.05
    assert {name for name, _ in Result(OPEN, CHANCES).next_experiments()} == {"b", "c"}


def test_no_orientation_adjusts_for_the_outcome_beside_hidden_or_selected_nodes():
    rng = random.Random(0)
    adjusted = 0
    for _ in range(600):
        pairs = [pair for pair in combinations("abcdef", 2) if rng.random() < 0.4]
        graph = Graph("abcdef", [(*pair, rng.choice(["-->", "---"])) for pair in pairs])
        x, y, hidden, selected = rng.sample("abcdef", 4)
        for adjustment in identify(graph, x, y, set("abcdef") - {hidden}, selected=[selected]).adjustments:
            adjusted += bool(adjustment)
            assert {x, y, hidden}.isdisjoint(adjustment or ())
    assert adjusted > 20
