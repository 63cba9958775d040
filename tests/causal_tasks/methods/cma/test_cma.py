"""The agent as its paper has it, in this process. Its LLM is scripted, and reached over HTTP."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, discover
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.methods.cma.action_tables import ActionTables
from causal_tasks.methods.cma.draft import Draft, Move
from causal_tasks.priors.prior import Belief, Prior
from tests.scripted_llm import agent_script, changes

TRUE = [("a", "c"), ("b", "c"), ("c", "d")]
ALONE = {"global_phase": False}


def frame(rows=600):
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, rows))
    return pd.DataFrame({"a": a, "b": b, "c": a + b + c, "d": a + b + c + d, "e": e})


def rows_of(result, path):
    return list(csv.DictReader(io.StringIO(result.files[path].decode())))


def edges_at(result, number):
    return {(row["source"], row["target"]) for row in rows_of(result, f"iterations/{number:03}/edges.csv")}


@pytest.fixture
def ask(server, tmp_path):
    def run(script, data=None, **settings):
        server.answer = lambda seen: script(seen.prompt)
        settings = {"fit": "linear", "decide": "sample", "llm": server.llm(), "workspace": tmp_path, **settings}
        return discover(frame() if data is None else data, "cma", **settings)

    return run


def test_the_loop_survives_cycles_invented_nodes_and_broken_json(ask, server):
    revisions = [
        changes("add a c", "add c d", "add d a", "add ghost a", "add e e", "add c a"),
        '{"changes": [{"action": "add", "cause": "b", "eff',
        f"Sure!\n```json\n{changes('add B c', 'add d e')}\n```",
        changes("remove a c", "reverse c d", "remove a e"),
    ]
    result = ask(agent_script(revisions), local_phase=False, patience=2)
    assert edges_at(result, 0) == edges_at(result, 1) == {("a", "c"), ("c", "d")}
    assert edges_at(result, 3) == {("b", "c"), ("d", "c"), ("d", "e")}
    outcomes = [(row["cause"], row["outcome"], row["reason"]) for row in rows_of(result, "iterations/000/changes.csv")]
    assert outcomes[:3] == [
        ("a", "made", "Because of a."),
        ("c", "made", "Because of c."),
        ("d", "refused: it would close a cycle", "Because of d."),
    ]
    counts = [result.metrics[name] for name in ("llm_invented_names", "llm_unusable_replies", "llm_unanswered")]
    assert counts == [1, 2, 1]
    # The best iteration is returned, and two without gain end the run.
    assert (result.metrics["best_iteration"], result.metrics["iterations"]) == (2, 5)
    assert set(result.graph.arrows) == {*TRUE, ("d", "e")}
    likelihoods = [step["log_likelihood"] for step in result.steps]
    assert result.metrics["log_likelihood"] == max(likelihoods)
    assert max(likelihoods) == pytest.approx(result.model.summary().log_likelihood.sum(), rel=1e-12)
    assert [step["families_trained"] for step in result.steps] == [5, 5, 7, 9, 9]
    assert result.steps[-1]["llm_calls"] == len(server.seen) == len(result.transcript)
    moved = result.model.counterfactual(frame(), {"a": frame().a + 1}) - frame()
    assert moved.d.mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("memory", [True, False])
def test_memory_reaches_the_next_prompt_and_no_other(ask, server, memory):
    revisions = [changes("add a c"), changes("add b c"), changes("remove a c")]
    result = ask(agent_script(revisions), local_phase=False, max_iterations=4, memory=memory)
    amending = [seen.prompt for seen in server.seen if "Write a note" not in seen.prompt]
    notes = [result.files.get(f"iterations/{number:03}/memory.txt", b"").decode().strip() for number in range(4)]
    assert [re.findall(r"NOTE \d+", prompt) for prompt in amending] == [[], [], *([n] * memory for n in notes[1:3])]
    assert len(server.seen) == 4 + 3 * memory
    if memory:
        first, second, _ = (seen.prompt for seen in server.seen if "Write a note" in seen.prompt)
        assert 'Edges that came:\n"b" -> "c"' in first
        assert 'Edges that went:\n"a" -> "c"' in second
        assert "unseen rows better" in first
        assert "unseen rows worse" in second
        assert f"{result.steps[2]['log_likelihood']:.3f}" in second


def test_per_node_asks_once_for_each(ask, server):
    def script(prompt):
        node = json.loads(re.search(r'direct causes of (".")', prompt)[1])
        return changes(*(f"add {a} {b}" for a, b in TRUE if b == node))

    assert ask(script, local_phase=False, per_node=True, max_iterations=1).graph.arrows == TRUE
    assert len(server.seen) == 5


def test_the_tables_amend_the_global_phase_and_flag_pairs(ask, server):
    def shares(a, b, prompt):
        if {a, b} == {"a", "b"}:
            return (44, 40) if a == "a" else (40, 44)
        if {a, b} == {"d", "e"} and '"keep"' in prompt:
            return 100, 0
        return 100 * ((a, b) in TRUE), 100 * ((b, a) in TRUE)

    script = agent_script([changes("add c a", "add a e", "add e d")], shares, confounders=["=Diet", "C", "none"])
    result = ask(script, fit="none", decide="threshold", max_iterations=3, memory=False)
    assert edges_at(result, 0) == {("c", "a"), ("a", "e"), ("e", "d")}
    # An edge that the LLM would keep but never add shows that both tables are used.
    assert set(result.graph.arrows) - {("a", "b"), ("b", "a")} == {*TRUE, ("e", "d")}
    assert result.bidirectional == [("a", "b")]
    assert {name for _, _, name in result.confounders} == {"=Diet"}
    assert rows_of(result, "confounders.csv")[0]["confounder"] == "'=Diet"
    assert "The tables give this 100%. It is known." in result.files["iterations/001/changes.csv"].decode()
    assert (len(server.seen), result.metrics["llm_calls"], result.model) == (43, 43, None)
    assert (
        ask(script, fit="none", decide="threshold", max_iterations=3, memory=False, offline=True).graph == result.graph
    )


@pytest.mark.parametrize(
    "reply", ['{"forwards": "x", "backwards": 1, "none": 1}', '{"forwards": 0, "backwards": 0, "none": 0}']
)
def test_a_pair_without_a_usable_answer_is_left_as_it_is(ask, reply):
    script = agent_script([changes("add a c")])

    def answer(prompt):
        return reply if "100 points" in prompt and '- "b"' not in prompt else script(prompt)

    result = ask(answer, frame()[["a", "b", "c"]], fit="none")
    assert (result.graph.arrows, result.metrics["prior_unknown_pairs"]) == ([("a", "c")], 2)


def test_sampling_follows_the_probabilities():
    prior, data = [("a", "b", 0.6), ("b", "a", 0.1)], frame(30)[["a", "b"]]
    result = discover(data, "cma", prior, decide="sample", fit="none", max_iterations=600, patience=600, **ALONE)
    drawn = pd.Series([str(edges_at(result, number)) for number in range(600)]).value_counts(normalize=True)
    assert drawn.to_dict() == pytest.approx({"{('a', 'b')}": 0.6, "{('b', 'a')}": 0.1, "set()": 0.3}, abs=0.05)


@pytest.mark.parametrize(
    ("forwards", "backwards", "flagged"), [(0.4, 0.35, True), (0.4, 0.34, False), (0.33, 0.33, False), (1, 1, True)]
)
def test_a_pair_is_bidirectional_within_five_points_and_above_none(forwards, backwards, flagged):
    prior = Prior((Belief("a", "b", forwards), Belief("b", "a", backwards)))
    assert bool(ActionTables(prior).find_bidirectional_pairs("ab")) == flagged


def test_a_draft_allows_exactly_the_moves_that_keep_it_a_dag():
    rng, draft = np.random.default_rng(0), Draft("abcdef", [], [], ())
    for _ in range(60):
        arrows, legal = set(draft.to_graph().arrows), set(draft.iterate_moves())
        for a, b in arrows:
            assert Move("remove", a, b) in legal
            assert (Move("reverse", a, b) in legal) == Graph("abcdef", arrows - {(a, b)} | {(b, a)}).is_dag
        for a, b in ((a, b) for a in "abcdef" for b in "abcdef" if a != b and not draft.find_edge(a, b)):
            assert (Move("add", a, b) in legal) == Graph("abcdef", {*arrows, (a, b)}).is_dag
        assert not draft.attempt("", sorted(legal)[rng.integers(len(legal))], "").obstacle


def test_verification_mends_a_wrong_prior_and_honours_constraints():
    prior = [("c", "a"), ("b", "c"), ("c", "d")]
    result = discover(frame(), "cma", prior, verify=True, fit="linear", **ALONE)
    assert (edges_at(result, 0), result.graph.arrows) == (set(prior), TRUE)
    scores = [step["cross_validated_log_likelihood"] for step in result.steps]
    assert scores == sorted(scores)
    assert scores[1] > scores[0] + 0.05
    prior = [("e", "a", 1, "required"), ("c", "d", 0, "forbidden")]
    arrows = discover(frame(), "cma", prior, verify=True, fit="linear", **ALONE).graph.arrows
    assert ("e", "a") in arrows
    assert ("c", "d") not in arrows


def test_a_small_gain_suffices_only_for_a_move_that_the_llm_favours(ask):
    weak = frame(2000)[["a", "e"]].assign(e=lambda rows: rows.e + 0.09 * rows.a)
    settings = {"verify": True, "local_phase": False, "memory": False, "margin": 5}
    favoured = ask(agent_script([changes(), changes("add a e")]), weak, **settings)
    assert favoured.graph.arrows == [("a", "e")]
    assert not ask(agent_script(), weak, domain="another", **settings).graph.edges
    refused = ask(agent_script([changes("add a c"), changes("remove a c")]), frame()[["a", "c"]], **settings)
    assert (
        rows_of(refused, "iterations/001/changes.csv")[0]["outcome"] == "refused: the held-out rows do not bear it out"
    )


def test_a_flagged_pair_becomes_a_chain_only_if_the_fit_gains():
    p, q, hidden, first, second, y = np.random.default_rng(0).normal(size=(6, 1000))
    data = pd.DataFrame({"p": p, "q": q, "u": 2 * p + hidden + 0.5 * first, "v": 2 * q + hidden + 0.5 * second})
    data["y"] = data.u + 0.3 * y
    both_ways = [("u", "v"), ("v", "u"), ("u", "y"), ("y", "u")]
    settings = {"decide": "threshold", "fit": "linear", "chains": "auto", "max_iterations": 1, **ALONE}
    graphs = [discover(data, "cma", [("p", "u"), ("q", "v"), *both_ways[:2]], **settings)]
    assert ("u", "v", "---") in graphs[0].graph.edges
    assert graphs[0].model.counterfactual(data, {"u": 0}).v.equals(data.v)
    direct = (
        discover(data[["p", "u", "y"]], "cma", [("p", "u"), *both_ways[2:]], seed, **settings) for seed in range(6)
    )
    assert all(result.graph.is_dag for result in direct)


def test_an_image_is_a_node_that_causes_nothing():
    data, image = SCMS["synthetic_brains"].sample(60, 0).to_frame(), "synthetic_image"
    prior = [("age", "brain_volume"), ("brain_volume", image), (image, "age")]
    quick = {"epochs": 2, "image_epochs": 1, "image_batch_size": 2}
    result = discover(data, "cma", prior, verify=True, max_iterations=2, training=quick, **ALONE)
    assert [edge for edge in result.graph.arrows if image in edge] == [("brain_volume", image)]
    assert "refused: an image can cause nothing" in result.files["iterations/000/changes.csv"].decode()
    assert not np.array_equal(result.model.counterfactual(data, {"brain_volume": 900})[image][0], data[image][0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs an LLM"),
        ({"verify": True, "fit": "none"}, "`fit` cannot be 'none'"),
        ({"local_phase": False, **ALONE}, "nothing would propose an edge"),
        ({"training": {"epoch": 3}}, "Did you mean 'epochs'"),
        ({"watch": ["z"]}, "`watch` names 'z'"),
        ({"retrieval": {"folder": ".", "embedder": "x"}, **ALONE}, "cannot go with a `prior`"),
        ({"training": {"learning_rate": 99, "epochs": 9}, **ALONE}, "diverged in every iteration"),
    ],
)
def test_what_cannot_work_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        discover(frame(), "cma", TRUE, **settings)
