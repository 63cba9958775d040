"""The agent's findings, its direct questions, and the weight of their answers."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Dataset, Graph, InputError, Prior, check, discover
from causal_tasks.discovery.context import Context
from causal_tasks.evaluation.controls.columns import add_controls
from causal_tasks.evaluation.controls.scores import score_controls
from causal_tasks.methods.cma.action_tables import ActionTables
from causal_tasks.methods.cma.beliefs import EdgeBeliefs
from causal_tasks.methods.cma.draft import Draft, Move
from causal_tasks.methods.cma.feedback.answers import weigh_answers
from causal_tasks.methods.cma.feedback.findings import UNSUPPORTED_EDGE, VIOLATION, DraftTester
from causal_tasks.methods.cma.feedback.interview import AskedPair
from causal_tasks.methods.cma.parameters import CmaParameters, describe_llm_use
from dashboards.mlflow.ui.iterations import render_iterations_page
from tests.causal_tasks.methods.cma.test_cma import TRUE, edges_at, frame, rows_of
from tests.scripted_llm import agent_script, changes, knowing

# This draft lacks c --> d, and has the false edge e --> a.
FAULTY = [("a", "c"), ("b", "c"), ("e", "a")]


@pytest.fixture
def ask(server, tmp_path):
    """The LLM drafts a graph and never revises it. Only a direct question gets its `answers`."""

    def run(data, draft, answers, **settings):
        drafting = agent_script([changes(*(f"add {a} {b}" for a, b in draft))])
        answering = answers if callable(answers) else knowing(Graph(data.columns, answers))
        server.answer = lambda seen: (answering if "one of these two" in seen.prompt else drafting)(seen.prompt)
        settings = {"fit": "linear", "local_phase": False, "llm": server.llm(), "workspace": tmp_path, **settings}
        return discover(data, "cma", **settings)

    return run


def test_it_mends_two_planted_faults_with_an_llm_that_only_answers(ask, server):
    result = ask(frame(), FAULTY, TRUE, questions=2)
    assert (edges_at(result, 0), result.graph.arrows) == (set(FAULTY), TRUE)
    assert [tuple(row.values()) for row in rows_of(result, "iterations/001/questions.csv")] == [
        ("c", "d", VIOLATION, "c -> d"),
        ("a", "e", UNSUPPORTED_EDGE, "none"),
    ]
    checked = check(frame(), Graph("abcde", FAULTY))
    found = {(row["x"], row["y"]) for row in rows_of(result, "iterations/000/findings.csv")}
    assert found == {
        (row.x, row.y) for tests in (checked.violations, checked.unsupported) for row in tests.itertuples()
    }
    counts = [(step["violated_independences"], step["unsupported_edges"]) for step in result.steps]
    assert (counts[0], counts[-1]) == ((len(checked.violations), 1), (0, 0))

    prompts = [seen.prompt for seen in server.seen]
    for finding in ('"c" and "d" are independent', 'The draft joins "e" and "a", but the data show no dependence'):
        # The finding is in one revision, and in its question in both orders.
        assert sum(finding in prompt for prompt in prompts) == 3
    questions = [prompt for prompt in prompts if "one of these two" in prompt]
    assert not re.search(r"\d", "".join(questions))
    assert set(Counter(questions).values()) == {1}
    assert len(questions) == 2 * result.metrics["questions"]
    assert result.metrics["llm_calls"] == len(prompts) + result.metrics["llm_cache_hits"] == len(result.transcript)
    assert len(prompts) <= describe_llm_use(CmaParameters(questions=2)).max_calls(5)


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("edge", [("x", "y"), ("y", "x")])
def test_the_answer_directs_a_missing_edge_that_the_rows_cannot(ask, edge, robust):
    x, noise = np.random.default_rng(1).normal(size=(2, 600))
    data = frame().assign(x=x, y=(x + noise) / np.sqrt(2))
    result = ask(data, TRUE, [*TRUE, edge], robust=robust, max_iterations=2)
    assert result.graph.arrows == [*TRUE, edge]


@pytest.mark.parametrize("settings", [{"findings": False}, {"decide": "sample"}])
def test_without_findings_the_prompts_are_the_papers(ask, server, settings):
    result = ask(frame()[["a", "e"]], [("e", "a")], [], max_iterations=2, memory=False, **settings)
    _, revision = (seen.prompt for seen in server.seen)
    assert 'these edges:\n"e" -> "a"\n\nWhich edges should be added, removed or reversed?' in revision
    assert not [path for path in result.files if "findings" in path or "questions" in path]
    assert "unsupported_edges" not in result.metrics


def test_an_llm_that_knows_the_rest_cannot_keep_a_decoy_or_drop_a_planted_effect(ask):
    controls = add_controls(Dataset(tuple("abcde"), frame().to_numpy()), decoys=2, planted=3)
    draft = [("c", "a"), ("e", "b"), *controls.decoy_edges]
    result = ask(controls.dataset.to_frame(), draft, [*TRUE, *controls.decoy_edges], questions=45, max_iterations=2)
    scores = score_controls(result.graph, controls).values
    assert (scores["decoys_kept"], scores["planted_found"]) == (0, 1)
    assert controls.remove_from(result.graph).arrows == TRUE


def weigh_last_answer(answers, is_edge_stated, rows=20):
    """Return the weight of "yes" on an open pair, after answers on 18 pairs of which the first 9 are surely joined."""
    names = tuple(f"v{number:02}" for number in range(20))
    pairs = [(0, number) for number in range(1, 20)]
    before, stated = np.zeros((2, 20, 20))
    before[0, 1:] = [0.99] * 9 + [0.01] * 9 + [0.4]
    stated[0, 1:] = [*is_edge_stated, True]
    asked = [
        AskedPair((names[a], names[b]), None, answer) for (a, b), answer in zip(pairs, [*answers, (1, 0)], strict=True)
    ]
    # With 20 rows no pair has any evidence of its own.
    context = Context(Dataset(names, np.random.default_rng(0).normal(size=(rows, 20))), 0)
    return weigh_answers(asked, before, stated, CmaParameters(), context)[0, 19]


def test_an_answer_counts_only_if_the_others_show_knowledge():
    stated = [True, True, False] * 3 + [False, False, True] * 3
    right = [(1, 0)] * 9 + [(0, 0)] * 9
    assert weigh_last_answer(right, stated) > 20
    assert weigh_last_answer([(float(is_stated), 0) for is_stated in stated], stated) < 1.5
    assert weigh_last_answer([(1, 0), (0, 1), (0, 0)] * 6, stated) < 1.5
    # With enough rows, the data contradict the edge.
    assert weigh_last_answer(right, stated, rows=500) == pytest.approx(1, abs=0.1)


def test_without_an_llm_only_confirmed_findings_move_the_beliefs():
    context = Context(Dataset(tuple("abcde"), frame().to_numpy()), 0)
    parameters = CmaParameters(global_phase=False, robust=False)
    prior = Prior([("c", "d", 0.4), ("a", "d", 0.4), ("e", "a", 0.6)])
    beliefs = EdgeBeliefs(ActionTables(prior), prior, parameters, context)
    draft = Draft("abcde", FAULTY, [], ())
    # The missing edge makes `a` and `d` dependent too, but `c` explains that.
    moves = [Move("add", "c", "d"), Move("remove", "e", "a"), Move("add", "a", "d")]
    assert [beliefs.compute_log_odds(move, draft) > 0 for move in moves] == [False, False, False]
    beliefs.record_findings(DraftTester(parameters, context).find(draft.to_graph()))
    assert [beliefs.compute_log_odds(move, draft) > 0 for move in moves] == [True, True, False]


def test_without_an_llm_it_mends_the_faults_and_fits_no_clear_move():
    result = discover(frame(), "cma", FAULTY, global_phase=False, fit="linear")
    assert result.graph.arrows == TRUE
    assert [step["unsupported_edges"] for step in result.steps] == [1, 0, 0]
    reasons = {row["cause"]: row["reason"] for row in rows_of(result, "iterations/001/changes.csv")}
    assert "no fit could outweigh" in reasons["c"]


def test_unusable_answers_end_the_questions_but_not_the_run(ask):
    result = ask(frame(), FAULTY, lambda prompt: "I would rather not say.")
    assert result.graph.arrows == TRUE
    assert result.metrics["questions"] == result.metrics["unanswered_questions"] > 0
    assert "iterations/002/questions.csv" not in result.files
    assert "no usable answer to any of an iteration's direct questions" in result.notes[-1]


def test_a_pair_that_constraints_settle_is_not_asked_about(ask):
    result = ask(frame(), FAULTY, TRUE, prior=[("e", "a", 1, "required")], max_iterations=2)
    assert ("e", "a") in result.graph.arrows
    assert ("a", "e") not in [(row["a"], row["b"]) for row in rows_of(result, "iterations/001/questions.csv")]


def test_in_a_series_the_finding_says_which_came_earlier(ask, server):
    noise = np.random.default_rng(0).normal(size=(3, 400))
    data = pd.DataFrame({"a": noise[0], "b": np.roll(noise[0], 1) + noise[1], "c": noise[2]})
    result = ask(data, [("c", "a")], [("a", "b")], time="rows", max_iterations=2)
    assert result.graph.arrows == [("a", "b")]
    assert any('with "a" coming earlier' in seen.prompt and '"both"' in seen.prompt for seen in server.seen)


def test_a_chain_is_tested_as_shared_noise():
    p, hidden, first, second = np.random.default_rng(0).normal(size=(4, 600))
    dataset = Dataset(("p", "u", "v"), np.column_stack([p, p + hidden + first, hidden + second]))
    tester = DraftTester(CmaParameters(), Context(dataset, 0))
    assert tester.find(Graph("puv", [("p", "u"), ("u", "v", "---")])) == []
    assert [set(finding.pair) for finding in tester.find(Graph("puv", [("p", "u"), ("u", "v")]))] == [{"p", "v"}]


def test_the_page_of_iterations_shows_findings_as_text():
    data = frame().rename(columns={"e": "<b>e"})
    result = discover(data, "cma", [("<b>e", "a"), *TRUE], global_phase=False, fit="linear")
    page = render_iterations_page({**result.files, "iterations/000/graph.svg": b"<svg/>"}, result.steps, 0)
    assert "The draft joins &quot;&lt;b&gt;e&quot; and &quot;a&quot;" in page
    assert "<b>" not in page
    assert "<th>unsupported edges</th>" in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"findings": True, "decide": "sample"}, "need `decide: weigh`"),
        ({"questions": 3, "fit": "none"}, "follow from `findings`"),
        ({"questions": 3}, "needs an LLM"),
    ],
)
def test_what_cannot_work_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        discover(frame(), "cma", TRUE, global_phase=False, **settings)
