"""The agent's default way to decide, with its chains, confounders and images."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, Prior, discover, dscm, score, simulate
from causal_tasks.data.images import make_image_column
from causal_tasks.dscm.images.components import compute_principal_axes
from causal_tasks.dscm.structure.description import Description
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.cma.draft import Draft, Move
from causal_tasks.methods.cma.parameters import CmaParameters
from tests.causal_tasks.methods.cma.test_cma import TRUE, frame, rows_of
from tests.scripted_llm import agent_script, changes

ALONE = {"global_phase": False, "fit": "linear"}


@pytest.fixture
def ask(server, tmp_path):
    def run(script, data, **settings):
        server.answer = lambda seen: script(seen.prompt)
        return discover(data, "cma", llm=server.llm(), workspace=tmp_path, **{"fit": "linear", **settings})

    return run


def confounded(rows=1000):
    p, q, hidden, first, second, y = np.random.default_rng(0).normal(size=(6, rows))
    data = pd.DataFrame({"p": p, "q": q, "u": p + hidden + 0.5 * first, "v": q + hidden + 0.5 * second})
    return data.assign(y=data.u + y)


@pytest.mark.parametrize("robust", [True, False])
def test_it_mends_a_prior_and_honours_constraints(robust):
    prior = [("c", "a", 0.5), ("a", "c", 0.2), ("b", "c", 0.9), ("c", "d", 0.9), ("e", "b", 0.5), ("a", "e", 0.3)]
    result = discover(frame(), "cma", prior, robust=robust, **ALONE)
    assert (result.graph.arrows, result.model.graph) == (TRUE, result.graph)
    held = discover(frame(), "cma", [("e", "a", 1, "required"), ("c", "d", 0, "forbidden")], robust=robust, **ALONE)
    assert (("e", "a") in held.graph.arrows, ("c", "d") in held.graph.arrows) == (True, False)


def test_it_beats_its_prior_where_sampling_falls_below_it():
    scores = []
    for seed in range(4):
        truth = RandomDag(nodes=7, edges=9).draw(seed)
        data = simulate(truth, seed, rows=500, scale="per_node", measurement_error=0.2)
        prior = {(a, b): 0.15 for a in truth.nodes for b in truth.nodes if a != b} | dict.fromkeys(
            truth.arrows[2:], 0.7
        )
        apart = [(a, b) for a, b in combinations(truth.causal_order(), 2) if (a, b) not in truth.arrows]
        prior |= dict.fromkeys(apart[:2], 0.7)
        graphs = [discover(data, "prior_only", prior).graph]
        graphs += [discover(data, "cma", prior, seed, decide=how, **ALONE).graph for how in ("sample", "weigh")]
        scores.append([score(graph, truth).values["f1"] for graph in graphs])
    alone, sampled, weighed = np.mean(scores, axis=0)
    assert sampled + 0.1 < alone < weighed


def test_the_papers_settings_keep_their_meaning():
    assert (CmaParameters(verify=True).decide, CmaParameters(decide="sample").chains) == ("sample", "none")
    with pytest.raises(InputError, match="takes no `verify`"):
        discover(frame(), "cma", TRUE, decide="weigh", verify=True, **ALONE)


def test_the_global_phase_is_weighed_and_its_reasons_are_kept(ask):
    revisions = [changes("add a c", "add c d"), changes("add b c", "add e a", "remove c d")]
    result = ask(agent_script(revisions), frame(), local_phase=False, memory=False)
    assert result.graph.arrows == TRUE
    outcomes = {row["cause"]: row["outcome"] for row in rows_of(result, "iterations/001/changes.csv")}
    assert outcomes == {"b": "made", **dict.fromkeys("ce", "refused: the tables and the rows outweigh it")}
    assert list(result.to_frame().reason) == ["Because of a.", "Because of b.", "Because of c."]
    assert [row["in_graph"] for row in rows_of(result, "reasons.csv")] == ["True"] * 3 + ["False"]


@pytest.mark.parametrize("fit", ["linear", "dscm"])
def test_suggested_confounders_are_tested_and_the_true_one_is_modelled(ask, fit):
    stated = {("p", "u"), ("q", "v"), ("u", "y"), ("u", "v")}
    script = agent_script(
        shares=lambda a, b, _: (80 * ((a, b) in stated), 80 * ((b, a) in stated)), confounders=["diet"]
    )
    result = ask(script, data := confounded(), global_phase=False, fit=fit, training={"epochs": 20})
    assert result.graph == Graph(data.columns, [("p", "u"), ("q", "v"), ("u", "y"), ("u", "v", "<->")])
    verdicts = {row["a"] + row["b"]: row["verdict"] for row in rows_of(result, "confounders.csv")}
    assert [verdicts[pair] for pair in ("uv", "uy", "pq")] == [
        "supported",
        "a direct edge fits better",
        "no dependence is left",
    ]
    assert (result.metrics["confounded_pairs"], result.metrics["suggested_confounders"]) == (1, 10)
    # The chain is in the draft from the first iteration on, and costs no fit.
    assert all("u,v,<->" in result.files[f"iterations/{n:03}/edges.csv"].decode() for n in range(len(result.steps)))
    assert result.model.counterfactual(data, {"u": 0}).v.equals(data.v)
    assert result.model.sample(3000).corr().u.v == pytest.approx(data.corr().u.v, abs=0.07)


def test_the_llm_decides_between_cause_and_association_where_the_rows_cannot(ask, server):
    revisions = [changes(), changes("associate u v"), changes(), changes("add u v")]
    script = agent_script(revisions, lambda *_: (42, 42))
    result = ask(script, confounded()[["u", "v"]], max_iterations=4)
    marks = [[row["mark"] for row in rows_of(result, f"iterations/{n:03}/edges.csv")] for n in range(4)]
    assert marks[1:3] == [["<->"], ["<->"]]
    assert "<->" not in marks[3]
    prompts = "".join(seen.prompt for seen in server.seen)
    assert f'causal ("add") or associative: {json.dumps([["u", "v"]])}' in prompts
    assert "that came or went whether it is causal or associative" in prompts
    assert "are associated, with neither causing the other" in prompts


def test_a_draft_allows_exactly_the_moves_that_keep_it_a_chain_graph():
    rng, draft, tried = np.random.default_rng(0), Draft("abcdef", [], [], ()), set()

    def is_sound(edges):
        try:
            return bool(Description.from_graph(Graph("abcdef", edges)))
        except InputError:
            return False

    for _ in range(150):
        a, b = map(str, rng.choice(list("abcdef"), 2, replace=False))
        if (pair := (min(a, b), max(a, b))) in draft.chains:
            draft.dissociate(pair, "")
            continue
        rest = [edge for edge in draft.to_graph().edges if {a, b} != set(edge[:2])]
        if rng.random() < 0.2:
            change = draft.associate(pair, "<->", {node: draft.parents[node] - {a, b} for node in pair}, "")
            assert is_sound([*rest, (*pair, "<->")]) == (not change.obstacle)
        else:
            change = draft.attempt("", draft.find_move_to(a, b, (a, b)) or Move("remove", a, b), "")
            assert change.move.action == "remove" or is_sound([*rest, (a, b)]) == (not change.obstacle)
        tried.add((change.move.action, bool(change.obstacle)))
    assert {("associate", True), ("associate", False), ("add", True)} <= tried


def test_stated_feedback_is_kept_on_autocorrelated_rows_only():
    rng, values = np.random.default_rng(0), np.zeros((400, 3))
    for row in range(1, 400):
        values[row] = values[row - 1] @ [[0.6, 0.3, 0], [0.3, 0.6, 0], [0, 0, 0.8]] + rng.normal(size=3)
    data, prior = pd.DataFrame(values, columns=list("abc")), [("a", "b"), ("b", "a")]
    result = discover(data, "cma", prior, chains="none", **ALONE)
    assert (result.graph.arrows, len(result.model.graph.edges), "The model lacks them" in result.notes[-1]) == (
        prior,
        1,
        True,
    )
    assert not discover(data.sample(frac=1, random_state=0), "cma", prior, **ALONE).graph.has_cycle


def pictured(rows=400):
    """The size is seen only in the image."""
    rng = np.random.default_rng(0)
    age, other, own, noise = rng.normal(size=(4, rows))
    size, pattern = age + own, rng.normal(size=(8, 8))
    pixels = (size[:, None, None] * pattern + 0.1 * rng.normal(size=(rows, 8, 8))).astype(np.float32)
    data = pd.DataFrame({"age": age, "other": other, "score": 2 * size + 0.3 * noise})
    return data.assign(scan=make_image_column(pixels, data.index))


def test_principal_axes_are_those_of_a_singular_value_decomposition():
    pixels = np.stack(pictured().scan)
    expected = np.linalg.svd((pixels - pixels.mean(axis=0)).reshape(400, -1), full_matrices=False)[2][:8]
    assert np.abs((compute_principal_axes(pixels) * expected).sum(axis=1)) == pytest.approx(np.ones(8), abs=1e-3)
    assert not compute_principal_axes(np.ones((20, 8, 8))).any()


def test_an_image_can_be_a_parent_and_the_data_choose_its_edges(tmp_path):
    data, prior = (
        pictured(),
        [("age", "scan", 0.9), ("other", "scan", 0.6), ("age", "score", 0.6), ("scan", "score", 0.3)],
    )
    result = discover(data, "cma", prior, training={"image_epochs": 4}, **ALONE)
    assert result.graph.arrows == [("age", "scan"), ("scan", "score")]
    result.model.save(tmp_path / "m.dscm")
    model = dscm.load(tmp_path / "m.dscm")
    assert model.log_likelihood(data).score.mean() == pytest.approx(-0.5 * np.log(2 * np.pi * np.e * 0.09), abs=0.08)
    changed = model.counterfactual(data, {"age": data.age + 1})
    assert (changed.score - data.score).mean() > 0.3
    assert model.counterfactual(data, {"other": 0}).score.equals(data.score)
    assert len(model.sample(5)) == 5
    with pytest.raises(InputError, match="has no Pyro model"):
        model.pyro_model()


def test_unknown_pairs_are_left_to_the_rows():
    prior = Prior([("*", "*", None), ("a", "c", 0.9)])
    assert discover(frame(), "cma", prior, robust=False, **ALONE).graph.arrows == TRUE
