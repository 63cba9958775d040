"""Priors from token log-probabilities, through real LiteLLM and HTTP."""

import re

import pytest

from causal_tasks import InputError, elicit
from tests.llm_server import Response


def letters(*tokens, text=None, **options):
    return Response(text or "".join(next(iter(token)) for token in tokens), tokens=list(tokens), **options)


def first_cause(seen):
    return re.search(r'A\. "(\w+)"', seen.prompt)[1]


@pytest.fixture
def ask(server, tmp_path):
    return lambda **options: elicit("xy", server.llm(), strategy="logprobs", workspace=tmp_path, **options)


def test_letters_are_renormalised_averaged_over_both_orders_and_replayed(server, ask):
    forwards = letters({"A": 0.5, " A": 0.14, "B": 0.08, "C": 0.08, "The": 0.2})
    backwards = letters({"B": 0.6, "A": 0.4})
    server.answer = lambda seen: forwards if first_cause(seen) == "x" else backwards
    prior = ask()
    assert prior.stated(0) == pytest.approx({("x", "y"): (0.8 + 0.6) / 2, ("y", "x"): (0.1 + 0.4) / 2})
    assert [(seen.body["logprobs"], seen.body["top_logprobs"]) for seen in server.seen] == [(True, 20)] * 2
    assert ask(offline=True) == prior


@pytest.mark.parametrize(
    "reply",
    [
        letters({"Answer": 0.9, "A": 0.1}, {":": 1}, {" **": 1}, {"C": 0.5, "A": 0.5}, {"**": 1}),
        letters({"<think>": 1}, {"B": 1}, {" or C": 1}, {"</think>": 1}, {"C": 0.5, "A": 0.5}),
        letters({"C": 1}, {" then": 1}, {"C": 0.5, "A": 0.5}, text="C"),
        letters({"C": 0.5, "A": 0.5}, {". Neither": 1}, finish_reason="length", usage=(10, 16)),
    ],
    ids=["a label", "reasoning in the text", "reasoning in the tokens", "cut off after the letter"],
)
def test_the_letter_is_read_where_the_answer_is_given(server, ask, reply):
    server.answer = lambda seen: reply
    assert ask().stated(0) == pytest.approx({("x", "y"): 0.25, ("y", "x"): 0.25})
    assert len(server.seen) == 2


def test_feedback_in_a_series_counts_for_both_directions(server, ask):
    server.answer = lambda seen: letters({"D": 0.6, "C": 0.4})
    assert ask(series=True).stated(0) == pytest.approx({("x", "y"): 0.6, ("y", "x"): 0.6})


def test_a_model_that_gives_no_letter_gives_no_prior(server, ask):
    server.answer = lambda seen: letters({"Sorry": 0.99, "A": 0.01})
    with pytest.raises(InputError, match="did not start with one of the letters"):
        ask()


@pytest.mark.parametrize("reply", [Response("A"), Response("logprobs is not supported with this model", 400)])
def test_a_provider_without_log_probabilities_is_told_apart_at_once_and_nothing_is_cached(server, ask, reply):
    server.answer = lambda seen: reply
    with pytest.raises(InputError, match=r"gives no log-probabilities.*`strategy: pairwise`"):
        ask()
    assert len(server.seen) == 1
    server.answer = lambda seen: letters({"C": 1})
    assert ask().beliefs == ()
