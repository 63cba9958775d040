import json
from collections import Counter
from itertools import combinations, count, pairwise

import pytest

from causal_tasks import Graph, InputError, elicit
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.llm.chat import Blocked, Reply
from causal_tasks.llm.prompts.topic import Topic, draw_code_names
from causal_tasks.llm.settings import Model
from causal_tasks.priors.elicitation.recipe import Elicitation
from causal_tasks.priors.elicitation.strategy import Strategy
from tests.examples import graph, random_dag
from tests.scripted_llm import ScriptedChat, knowing

STRATEGIES = ["pairwise", "bfs", "triplet"]
CHAIN = graph("a-->b b-->c", isolated="d")


def ask(answer, names=CHAIN.nodes, domain="", threads=1, **strategy):
    chat = ScriptedChat(answer)
    topic = Topic(variables=names if isinstance(names, dict) else dict.fromkeys(names, ""), domain=domain)
    return Elicitation(model=Model(model="m"), topic=topic, strategy=Strategy(**strategy)).run(chat, threads), chat


@pytest.mark.parametrize(("strategy", "calls"), [("pairwise", 56), ("bfs", 9), ("triplet", 56)])
@pytest.mark.parametrize("seed", range(3))
def test_true_answers_give_the_true_graph(strategy, calls, seed):
    dag = random_dag(seed)
    asked, _ = ask(knowing(dag), dag.nodes, strategy=strategy)
    assert {belief[:3] for belief in asked.prior.beliefs} == {(*edge, 1) for edge in dag.arrows}
    assert (asked.metrics["llm_calls"], asked.metrics["llm_unusable_replies"], len(asked.transcript)) == (
        calls,
        0,
        calls,
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_awkward_names_stay_names(strategy):
    names = ["a -> b", 'say "no"', "β-amyloid", "1", "none", "{x}"]
    dag = Graph(names, list(pairwise(names)))
    assert set(ask(knowing(dag), names, strategy=strategy)[0].prior.stated(1)) == set(dag.arrows)


def test_a_model_that_always_takes_the_first_option_says_nothing_of_direction():
    asked, _ = ask(lambda prompt: json.dumps({"answer": prompt.split('answers:\n"')[1][:6]}), strategy="pairwise")
    assert Counter(belief.probability for belief in asked.prior.beliefs) == {0.5: 12}


def test_repeats_give_probabilities_and_their_own_prompt_order():
    calls = count()
    asked, chat = ask(lambda prompt: knowing(CHAIN if next(calls) < 15 else graph("a-->b", "cd"))(prompt), repeats=4)
    assert asked.prior.stated(0) == {("a", "b"): 1, ("b", "c"): 0.75}
    assert [request.repeat for request in chat.requests[::5]] == [0, 1, 2, 3]
    assert len(set(chat.prompts[::5])) > 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_neither_column_order_nor_threads_change_what_is_asked(strategy):
    first, _ = ask(knowing(CHAIN), "abcd", strategy=strategy, repeats=3)
    assert ask(knowing(CHAIN), "dbca", threads=3, strategy=strategy, repeats=3)[0] == first


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_anonymised_names_are_hidden_and_mapped_back(strategy):
    dag = Graph(["smoking", "tar", "cancer"], [("smoking", "tar"), ("tar", "cancer")])
    codes = draw_code_names(dag.nodes, 0)
    coded = Graph(codes.values(), [(codes[a], codes[b]) for a, b in dag.arrows])
    described = {"smoking": "packs a day", "tar": "", "cancer": ""}
    asked, chat = ask(knowing(coded), described, "lungs", strategy=strategy, anonymise=True)
    assert set(asked.prior.stated(1)) == set(dag.arrows)
    assert not any("smoking" in prompt or "cancer" in prompt for prompt in chat.prompts)
    assert all("lungs" in prompt for prompt in chat.prompts)
    assert any("packs a day" in prompt for prompt in chat.prompts)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "reply", ["", "I cannot say.", Reply('{"reason": "Well', "length"), '{"answer": 3, "edges": 3}']
)
def test_a_reply_that_stays_unusable_is_unknown_and_most_being_so_is_a_failure(strategy, reply):
    spoilt = []

    def answer(prompt):
        spoilt.extend([prompt] if not spoilt and "caused by none" not in prompt else [])
        return reply if spoilt and prompt.startswith(spoilt[0]) else knowing(CHAIN)(prompt)

    asked, _ = ask(answer, strategy=strategy)
    assert (asked.metrics["llm_unusable_replies"], asked.metrics["llm_unanswered"]) == (2, 1)
    # The other strategies ask about each pair more than once.
    assert len(asked.prior.unknown()) == asked.metrics["prior_unknown_pairs"] == 3 * (strategy == "bfs")
    with pytest.raises(Blocked, match="no usable answer"):
        ask(lambda _: reply, strategy=strategy)


def test_a_cut_off_reply_is_asked_for_again_with_more_room():
    asked, chat = ask(lambda prompt: knowing(CHAIN)(prompt) if "cut off" in prompt else Reply("{", "length"))
    assert set(asked.prior.stated(1)) == set(CHAIN.arrows)
    assert chat.requests[1].room == 2 * chat.requests[0].room
    assert (asked.metrics["llm_cut_off_replies"], asked.metrics["llm_unanswered"]) == (5, 0)


def test_bfs_refuses_cycles_and_counts_invented_names():
    asked, _ = ask(lambda _: '{"roots": ["A"], "effects": ["a", "B ", "c", "d", "the moon"]}')
    stated = Graph(CHAIN.nodes, asked.prior.stated(1))
    assert (len(stated.edges), stated.is_dag, stated.parents()["a"]) == (6, True, CHAIN.parents()["a"])
    assert (asked.metrics["llm_invented_names"], asked.metrics["llm_refused_cycles"]) == (4, 10)


def test_thinned_triplets_still_give_each_pair_its_votes():
    dag = load_graph("child").graph
    asked, chat = ask(knowing(dag), dag.nodes, strategy="triplet", votes_per_pair=2)
    triples = [
        request.schema["properties"]["edges"]["items"]["properties"]["cause"]["enum"] for request in chat.requests
    ]
    votes = Counter(frozenset(pair) for triple in triples for pair in combinations(triple, 2))
    assert (len(votes), min(votes.values())) == (190, 2)
    assert len(triples) < 190
    assert set(asked.prior.stated(1)) == set(dag.arrows)


def test_elicit_asks_over_http_and_then_works_offline(server, tmp_path):
    server.answer = lambda seen: knowing(CHAIN)(seen.prompt)
    settings = {"descriptions": {"A": "the first"}, "workspace": tmp_path, "strategy": "pairwise"}
    prior = elicit("abcd", server.llm(), **settings)
    assert set(prior.stated(1)) == set(CHAIN.arrows)
    assert elicit("abcd", server.llm(), offline=True, **settings) == prior
    assert len(server.seen) == 12


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        ("a", {}, "two or more"),
        ("ab", {"stratgy": "bfs"}, "Did you mean 'strategy'"),
        ("ab", {"descriptions": {"z": "text"}}, "'z'"),
        (range(200), {"strategy": "triplet"}, "1,313,400 questions"),
    ],
)
def test_bad_questions_are_refused_before_any_is_sent(server, tmp_path, names, settings, message):
    with pytest.raises(InputError, match=message):
        elicit(names, server.llm(), workspace=tmp_path, **settings)
    assert not server.seen
