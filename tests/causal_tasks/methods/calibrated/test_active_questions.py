import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from causal_tasks import InputError, Prior, discover, elicit, simulate
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.questions.choice import choose_by_expected_gain
from causal_tasks.methods.calibrated.questions.evidence import apply_likelihood_ratios, compute_likelihood_ratios
from causal_tasks.priors.simulated_expert import SimulatedExpert
from tests.examples import graph
from tests.scripted_llm import knowing

# The data settle the collider, and leave the directions of the chain open.
TRUTH = graph("a-->c b-->c p-->q q-->r r-->s")
STRONG = {"weights": {"kind": "uniform", "low": 0.8, "high": 1.2}, "scale": "per_node"}
FRAME = simulate(TRUTH, **STRONG)


def asked(result):
    return pd.read_csv(io.BytesIO(result.files["questions.csv"]))


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("chain", ["p-->q q-->r r-->s", "s-->r r-->q q-->p"])
def test_a_few_questions_settle_what_the_data_leave_open(chain, robust):
    said = graph(f"a-->c b-->c {chain}")
    result = discover(FRAME, "calibrated", robust=robust, ask={"expert": said, "questions": 3})
    assert (result.graph, result.metrics["questions"]) == (said, 3)
    assert set(asked(result).query("question < 3").cause) <= set("pqrs")
    assert [step["questions"] for step in result.steps] == [0, 1, 2, 3]


def test_one_answer_settles_other_edges_too():
    before = discover(FRAME, "calibrated")
    after = discover(
        FRAME,
        "calibrated",
        ask={"expert": [("*", "*", None), ("p", "q", 1)], "questions": 21, "choose": "random", "batch": 21},
    )
    assert after.metrics["unanswered_questions"] == 20
    assert after.probabilities["q", "r"] > before.probabilities["q", "r"] + 0.1


def test_it_stops_when_nothing_is_left_and_never_asks_what_is_settled():
    known = [("p", "q", 1, "required"), ("q", "r", 0, "forbidden"), ("r", "q", 0, "forbidden")]
    for choose in ("gain", "random"):
        result = discover(
            FRAME, "calibrated", known, ask={"expert": graph("q-->p r-->q"), "questions": 99, "choose": choose}
        )
        pairs = set(asked(result).cause + asked(result).effect)
        assert (pairs.isdisjoint({"pq", "qr"}), ("p", "q") in result.graph.arrows) == (True, True)
        assert (
            (len(pairs) == 2 * 19) == (choose == "random") != any("nothing was left" in note for note in result.notes)
        )
    assert (
        discover(FRAME, "calibrated", ask={"expert": TRUTH, "questions": 0}).probabilities
        == discover(FRAME, "calibrated").probabilities
    )


def test_the_next_question_is_not_one_that_the_last_will_answer():
    chances, graphs = np.zeros((6, 6)), np.zeros((100, 6, 6), bool)
    chances[0, 1] = chances[2, 3] = 0.5
    chances[4, 5] = 0.2
    graphs[:50, 0, 1] = graphs[:50, 2, 3] = graphs[::5, 4, 5] = True
    candidates = np.array([(4, 5), (0, 1), (2, 3), (0, 5)])
    assert choose_by_expected_gain(chances, graphs, candidates, 2) == [(0, 1), (4, 5)]
    assert choose_by_expected_gain(chances, None, candidates, 9) == [(0, 1), (2, 3), (4, 5)]


def test_an_expert_who_contradicts_sure_edges_counts_for_less():
    chances = np.diag(np.full(11, 0.98), 1)
    chances[0, 1] = chances[1, 0] = 0.5
    good, bad = (
        {(0, 1): (1, 0), **{(at, at + 1): answers[at % len(answers)] for at in range(1, 11)}}
        for answers in ([(1, 0)], [(1, 0), (0, 1)])
    )
    trusted, doubted = (
        apply_likelihood_ratios(chances, compute_likelihood_ratios(each, chances, False))[0, 1] for each in (good, bad)
    )
    assert (trusted > 0.98, 0.5 <= doubted < 0.65) == (True, True)
    assert apply_likelihood_ratios(np.array([[0, 0.5], [0.25, 0]]), np.array([[1, 4], [1, 1]]))[0, 1] == pytest.approx(
        2 / 2.5
    )


@pytest.mark.parametrize("keys", [{"time": "rows"}, {"group": "site"}])
def test_series_and_groups_take_answers(keys):
    data = (
        FRAME[:60]
        .assign(weak=FRAME.a[60:120].to_numpy() + 0.25 * FRAME.s[:60], kind=np.where(FRAME.b[:60] > 0, "x", "y"))
        .drop(columns="b")
    )
    data = data.assign(site=np.arange(60) % 2) if "group" in keys else data
    expert = [("*", "*", None), ("s", "weak", 1), ("weak", "s", 0)]
    before, after = (
        discover(data, "calibrated", **keys, **ask)
        for ask in ({}, {"ask": {"expert": expert, "questions": 99, "batch": 99}})
    )
    assert after.probabilities["s", "weak"] > before.probabilities["s", "weak"] + 0.1


def test_an_llm_is_asked_only_those_pairs_and_shares_its_replies_with_a_pairwise_prior(server, tmp_path):
    server.answer = lambda seen: knowing(TRUTH)(seen.prompt)
    given = {"llm": server.llm(), "workspace": tmp_path}
    result = discover(FRAME, "calibrated", ask={"expert": "llm", "questions": 3}, **given)
    assert (result.graph, len(server.seen), result.metrics["llm_calls"], len(result.transcript)) == (TRUTH, 6, 6, 6)
    assert "So." in set(result.to_frame().reason)
    elicit(FRAME.columns, strategy="pairwise", **given)
    assert len(server.seen) == 42


def test_the_user_can_stop_and_resume_and_the_answers_are_a_prior(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)

    def run(typed, *more):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return cli("discover", "t.csv", "--method", "calibrated", "--ask", "expert=me", "--ask", "questions=3", *more)

    status, _, err = run("1\nwhat\n?\nq\n")
    assert (status, err.count("How are"), "Questions asked: 2. Unanswered: 1." in err) == (0, 3, True)
    _, resumed, err = run("1\n1\n1\n")
    assert (err.count("How are"), resumed) == (1, run("1\n?\n1\n", "--ask", "answers=whole.csv")[1])
    assert Path("whole.csv").read_text() == Path("answers.csv").read_text()
    assert len(cli("discover", "t.csv", "--method", "prior_only", "--prior", "answers.csv")[1].splitlines()) == 3
    Path("mine.csv").write_text("cause,effect\na,c\n")
    assert "not a file of answers" in run("1\n", "--ask", "answers=mine.csv")[2]
    assert Path("mine.csv").read_text() == "cause,effect\na,c\n"


def test_a_simulated_expert_is_right_as_often_as_it_is_told():
    truth = RandomDag(nodes=60, edges=400).draw(0)
    said = set(SimulatedExpert(accuracy=0.9).draw(truth, 0).stated(0.5))
    assert len({frozenset(pair) for pair in said ^ set(truth.arrows)}) / 1770 == pytest.approx(0.1, abs=0.02)
    assert len(said & set(truth.arrows)) / 400 == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ask": {"expert": "llm"}}, "needs a model"),
        ({"ask": {"expert": "mine"}}, "no file 'mine'"),
        ({"ask": {"questions": 3}}, "needs 'ask.expert'"),
        ({"ask": {"expert": Prior([("a", "z")])}}, "names 'z'"),
        ({"ask": {"expert": "me"}, "bootstrap": 5}, "takes no `bootstrap`"),
    ],
)
def test_what_cannot_work_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        discover(FRAME, "calibrated", **settings)
