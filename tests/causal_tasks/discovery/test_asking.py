"""`context.ask`, the call by which a user's own method asks an LLM."""

from contextlib import suppress
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from causal_tasks import Graph, InputError, Method, Result, discover
from tests.examples import frame_of, graph
from tests.llm_server import PRICE, Response

FRAME = frame_of(graph("a-->b b-->c"), rows=30)


class Verdict(BaseModel):
    """This docstring is not sent."""

    isCause: bool
    strength: float = Field(le=1, description="from 0 to 1")
    title: Literal[1, 2] = 1


@pytest.fixture
def run(server, tmp_path):
    def call(use, llm=(), **options):
        answers = []

        def method(dataset, prior, settings, context):
            answers.append(use(context))
            return Result(Graph(dataset.names))

        settings = server.llm(price=PRICE, **dict(llm))
        result = discover(FRAME, Method(method, llm_calls=3), llm=settings, workspace=tmp_path, **options)
        return answers[-1], result

    return call


def usage(result):
    names = ("calls", "cache_hits", "prompt_tokens", "completion_tokens", "usd")
    return pytest.approx([result.metrics[f"llm_{name}"] for name in names])


def test_texts_are_answered_in_order_and_cost_the_same_from_the_cache(server, run):
    def use(context):
        return context.ask(context.domain), context.ask(text or name for name, text in context.descriptions.items())

    study = {"domain": "soil", "descriptions": {"a": "rain"}}
    (one, many), first = run(use, **study)
    assert (one, sorted(many)) == ("echo: soil", ["echo: b", "echo: c", "echo: rain"])
    assert usage(first) == [4, 0, 40, 20, 0.08]
    assert [entry["reply"] for entry in first.transcript] == [one, *many]
    answers, second = run(use, seed=1, offline=True, **study)
    assert (answers, usage(second), len(server.seen)) == ((one, many), [4, 4, 40, 20, 0.08], 4)
    run(lambda context: context.ask("soil", repeat=1))
    assert len(server.seen) == 5


def test_a_schema_is_sent_in_strict_form_and_replies_are_checked_against_it(server, run):
    replies = {
        "exact": '{"isCause": true, "strength": 0.5, "title": 2}',
        "loose": "Well: {'ISCAUSE': false, strength: 0.25,}",
        "wrong": '{"isCause": true, "strength": 7}',
    }
    server.answer = lambda seen: replies[seen.prompt.split()[0]]
    answers, result = run(lambda context: context.ask(list(replies), Verdict))
    assert answers == [Verdict(isCause=True, strength=0.5, title=2), Verdict(isCause=False, strength=0.25), None]
    assert [result.metrics[f"llm_{name}"] for name in ("calls", "unusable_replies", "unanswered")] == [4, 2, 1]
    schema = server.seen[0].body["response_format"]["json_schema"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["isCause", "strength", "title"], False)
    assert ("from 0 to 1" in server.seen[0].prompt, "docstring" in server.seen[0].prompt) == (True, False)


def test_a_text_that_was_cut_off_is_asked_for_again_with_more_room(server, run):
    server.script.append(Response("The first", finish_reason="length"))
    server.answer = lambda seen: "<think>Hm.</think> Whole."
    assert run(lambda context: context.ask("Tell.", answer_tokens=20))[0] == "Whole."
    assert [seen.body["max_tokens"] for seen in server.seen] == [20, 40]


def test_a_run_without_answers_gives_no_graph_and_is_asked_again(server, run):
    server.answer = lambda seen: ""
    with pytest.raises(InputError, match="no usable answer to 1 of 1"):
        run(lambda context: context.ask("Tell."))
    server.answer = lambda seen: "Now."
    assert run(lambda context: context.ask("Tell."))[0] == "Now."


def test_a_cap_stops_the_run_even_if_the_method_catches_its_error(server, run):
    def use(context):
        with suppress(Exception):
            context.ask(["a", "b", "c"])

    with pytest.raises(InputError, match="max_requests"):
        run(use, llm={"max_requests": 2})
    assert len(server.seen) == 2


def test_the_calls_of_all_resamples_are_counted(run):
    assert usage(run(lambda context: context.ask("Tell."), bootstrap=3)[1]) == [3, 2, 30, 15, 0.06]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1],), "must be a text"), (("a", {"type": "object"}), "BaseModel"), (({"a": "b"},), "got a mapping")],
)
def test_wrong_arguments_are_refused_before_anything_is_sent(server, run, arguments, message):
    with pytest.raises(InputError, match=message):
        run(lambda context: context.ask(*arguments))
    assert not server.seen


def test_a_missing_declaration_or_llm_is_named():
    def method(dataset, prior, settings, context):
        context.ask("Tell.")

    with pytest.raises(InputError, match=r"Method\(llm_calls="):
        discover(FRAME, Method(method))
    with pytest.raises(InputError, match=r"needs an LLM: give it one with `llm=` or --llm\.$"):
        discover(FRAME, Method(method, llm_calls=lambda variables: variables - 3))
    with pytest.raises(InputError, match="whole number from 1 up"):
        Method(method, llm_calls=True)
