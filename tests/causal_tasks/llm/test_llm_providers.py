"""Each provider's documented replies, from a local server, through real LiteLLM."""

import json
import sqlite3
from contextlib import closing

import pytest

from causal_tasks import InputError, elicit
from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.gateway import cache, service
from causal_tasks.llm.gateway.local import open_local_chat
from causal_tasks.llm.providers.library import load_litellm
from causal_tasks.llm.providers.prices import find_price
from causal_tasks.llm.providers.reply_limits import ReplyLimits
from causal_tasks.llm.settings import Llm
from tests.causal_tasks.llm.test_llm_gateway import KEY, request, spent
from tests.llm_server import PRICE, LlmServer, Response

NO_EDGE = '{"reason": "r", "answer": "none"}'


@pytest.fixture
def ask(server, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "_FIRST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setenv("MY_KEY", KEY)

    def call(texts, model="openai/scripted", **settings):
        llm = Llm(**{"model": model, "api_base": server.url, "api_key_env": "MY_KEY", **settings})
        with open_local_chat(llm, tmp_path, "account") as chat:
            return chat(list(map(request, texts)))

    return call


def raw(body, status=200):
    return Response(raw=json.dumps(body), status=status)


def openai(text="ok", finish="stop", usage=(10, 5, 15), message=(), **fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **dict(message)}, "finish_reason": finish}
    counts = dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), usage, strict=True))
    return raw({"id": "1", "object": "chat.completion", "model": "m", "choices": [choice], "usage": counts, **fields})


def gemini(**usage):
    candidate = {"content": {"role": "model", "parts": [{"text": "ok"}]}, "finishReason": "STOP"}
    counts = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15, **usage}
    return raw({"candidates": [candidate], "usageMetadata": counts})


def gemini_429(quota, limit=10):
    message = f"You exceeded your current quota.\n* Quota exceeded for metric: requests, limit: {limit}"
    details = [{"violations": [{"quotaId": quota}]}, {"@type": "google.rpc.RetryInfo", "retryDelay": "1s"}]
    return raw({"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}, 429)


def ollama(text="ok", reason="stop", **message):
    reply = {"role": "assistant", "content": text, **message}
    return raw({"message": reply, "done": True, "done_reason": reason, "prompt_eval_count": 10, "eval_count": 5})


def test_geminis_rate_limit_is_waited_out(server, ask):
    server.script.extend([gemini_429("GenerateRequestsPerMinutePerProjectPerModel"), gemini()])
    assert ask("a", "gemini/gemini-2.5-flash")[0].text == "ok"
    assert server.seen[1].time - server.seen[0].time >= 1


@pytest.mark.parametrize(("limit", "kind"), [(250, Blocked), (0, InputError)])
def test_geminis_daily_quota_blocks_and_no_quota_stops(server, ask, limit, kind):
    server.answer = lambda _: gemini_429("GenerateRequestsPerDayPerProjectPerModel", limit)
    with pytest.raises(InputError) as raised:
        ask("abc", "gemini/gemini-2.5-flash")
    assert (type(raised.value), len(server.seen)) == (kind, 1)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "vertex_ai/gemini-2.5-pro"},
        {"model": "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"},
        {"model": "bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0"},
        {"model": "azure/ours", "base_model": "gpt-5"},
    ],
    ids=lambda settings: settings["model"],
)
def test_hosted_thinking_models_have_a_price_room_and_time(settings):
    llm, question = Llm(**settings), request("a")
    tokens = ReplyLimits(llm).compute_token_limit(question)
    assert (find_price(llm).output >= 10, tokens > 8192, ReplyLimits(llm).compute_timeout(question, tokens) > 400) == (
        True,
    ) * 3


def test_no_listed_model_is_sent_more_than_its_output_limit():
    limits = {
        name: e.get("max_output_tokens") for name, e in load_litellm().model_cost.items() if e.get("mode") == "chat"
    }
    small = {name: limit for name, limit in limits.items() if limit and limit < 8704}
    sent = {
        name: ReplyLimits(Llm.model_construct(model=name, reasoning_effort="low")).compute_token_limit(request("a"))
        for name in small
    }
    assert (sent, len(small) > 100) == (small, True)


@pytest.mark.parametrize(
    ("settings", "budget"),
    [
        ({"reasoning_effort": "max"}, 16384),
        ({"extra_body": {"thinking": {"type": "enabled", "budget_tokens": 40000}}}, 40000),
    ],
)
def test_claude_has_room_to_answer_after_its_whole_thinking_budget(server, ask, settings, budget):
    usage = {"input_tokens": 10, "output_tokens": 5}
    content = [{"type": "text", "text": "ok"}]
    reply = {"id": "1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    server.script.append(raw(reply | {"content": content, "usage": usage}))
    ask("a", "anthropic/claude-sonnet-4-5", **settings)
    body = server.seen[0].body
    assert (body["thinking"]["budget_tokens"], body["max_tokens"] >= budget + 512) == (budget, True)


def test_an_azure_deployment_takes_reasoning_effort(server, ask):
    ask("a", "azure/ours", reasoning_effort="low")
    body = server.seen[0].body
    assert (body["reasoning_effort"], body["max_completion_tokens"], "max_tokens" in body) == ("low", 8704, False)


@pytest.mark.parametrize(
    ("model", "cut_off"),
    [
        ("hosted_vllm/qwen", lambda n: openai(None, "length", message={"reasoning_content": "Hmm"})),
        ("hosted_vllm/qwen", lambda n: openai("<think>Hmm", "length")),
        ("hosted_vllm/qwen", lambda n: openai("Okay, so", "length", (10, n, n + 10))),
        ("azure/ours", lambda n: openai("", "length")),
        ("ollama_chat/qwen3", lambda n: ollama("", "length", thinking="Hmm")),
    ],
)
def test_a_model_that_turns_out_to_think_gets_room_from_then_on(server, ask, model, cut_off):
    def answer(seen):
        if "messages" not in (body := seen.body):
            return Response(status=404)
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or body["options"]["num_predict"]
        return cut_off(limit) if limit < 20_000 else (ollama if "ollama" in model else openai)()

    server.answer = answer
    assert [reply.text for reply in ask("abcd", model)] == ["ok"] * 4
    assert len([seen for seen in server.seen if "messages" in seen.body]) == 2 + 4


def test_room_to_think_shrinks_to_a_servers_context(server, ask):
    def answer(seen):
        if (limit := seen.body["max_tokens"]) > 4000:
            return Response("This model's maximum context length is 4096 tokens.", 400)
        return openai() if limit > 2000 else openai("<think>Hmm", "length")

    server.answer = answer
    assert [reply.text for reply in ask("ab", "hosted_vllm/qwen")] == ["ok"] * 2


def test_deepseeks_overload_is_retried_and_not_cached(server, ask):
    server.script.append(openai("", "insufficient_system_resource"))
    assert [ask("a", "deepseek/deepseek-chat")[0].text for _ in range(2)] == ["echo: a"] * 2
    assert len(server.seen) == 2


def test_a_prior_that_is_mostly_unanswered_fails_and_only_its_gaps_are_asked_again(server, tmp_path):
    def prior(**options):
        return elicit("abc", server.llm(), strategy="pairwise", workspace=tmp_path, **options)

    server.answer = lambda seen: NO_EDGE if '- "c"' not in seen.prompt else ""
    for asked in (2 + 8, 2 + 16):
        with pytest.raises(Blocked, match="no usable answer to 4 of 6 questions, most often because it was empty"):
            prior()
        assert len(server.seen) == asked
    server.answer = lambda seen: NO_EDGE
    assert not prior().unknown()
    assert (prior(), len(server.seen)) == (prior(offline=True), 2 + 16 + 4)


@pytest.mark.parametrize("asked_for", [{"service_tier": "priority"}, None])
def test_priority_service_is_charged_its_price_and_max_usd_holds(server, ask, tmp_path, asked_for):
    server.answer = lambda seen: openai(usage=(60, 512, 572), service_tier="priority")
    with pytest.raises(Blocked, match="max_usd"):
        ask(range(20), "openai/gpt-4o", max_usd=0.034, extra_body=asked_for)
    assert spent(tmp_path) == (3, pytest.approx(3 * (60 * 4.25 + 512 * 17) / 1e6))


FLEX = [{"service_tier": "flex"}, {"extra_body": {"service_tier": "flex"}}]


@pytest.mark.parametrize("flex", FLEX)
def test_the_flex_tier_reaches_the_provider_and_costs_half(server, ask, flex):
    server.answer = lambda seen: openai(usage=(1000, 100, 1100), service_tier=seen.body.get("service_tier", "default"))
    (standard,) = ask("a", "openai/gpt-5")
    (cheap,) = ask("b", "openai/gpt-5", **flex)
    assert [seen.body.get("service_tier") for seen in server.seen] == [None, "flex"]
    assert (standard.usd, cheap.usd) == pytest.approx((0.00225, 0.001125))
    assert find_price(Llm(model="openai/gpt-5", **flex)).output == pytest.approx(5)
    assert ReplyLimits(Llm(model="openai/gpt-5", **flex)).compute_timeout(request("a"), 1) == 900

    server.answer = lambda seen: openai(usage=(1000, 100, 1100), service_tier="default")
    assert ask("c", "openai/gpt-5", **flex)[0].usd == standard.usd


def test_a_reply_that_was_bought_in_one_tier_serves_them_all(server, ask):
    tiers = [{}, *FLEX, {"extra_body": {"service_tier": "priority"}}]
    for text, tier in zip("abcd", tiers, strict=True):
        ask(text, "openai/gpt-5", **tier)
    assert all(reply.cached for tier in tiers for reply in ask("abcd", "openai/gpt-5", **tier))
    assert not ask("c", "openai/gpt-5", extra_body={"service_tier": "flex", "seed": 1})[0].cached
    assert Llm(model="m", service_tier="flex").to_model() == Llm(model="m").to_model()


def test_a_tier_without_a_listed_price_cannot_be_capped(ask):
    with pytest.raises(InputError, match="not known"):
        ask("a", "openai/gpt-4o", max_usd=1, extra_body={"service_tier": "platinum"})


def test_thinking_that_shows_only_in_the_total_is_charged_and_reserved(server, ask, tmp_path):
    server.answer = lambda seen: openai(usage=(10, 5, 2010))
    with pytest.raises(Blocked, match="max_usd"):
        ask(range(20), price=PRICE, max_usd=15)
    requests, usd = spent(tmp_path)
    assert (usd, usd <= 15, requests) == (pytest.approx(4.01 * len(server.seen)), True, len(server.seen))


@pytest.mark.parametrize("extra_body", [{"options": {"num_ctx": 16384}}, {"num_ctx": 16384}])
def test_ollamas_options_join_the_other_settings(server, ask, extra_body):
    server.script.append(ollama())
    ask("a", "ollama_chat/llama3.1", temperature=0, extra_body=extra_body | {"think": False})
    body = server.seen[0].body
    assert (body["options"], body["think"]) == ({"num_ctx": 16384, "temperature": 0, "num_predict": 512}, False)


@pytest.mark.parametrize(
    ("model", "variable"), [("o3", "OPENAI_BASE_URL"), ("claude-sonnet-4-5", "ANTHROPIC_API_BASE")]
)
def test_an_unprefixed_models_endpoint_is_in_its_key(monkeypatch, model, variable):
    monkeypatch.setenv(variable, "http://127.0.0.1:1/v1/")
    assert cache.describe_request(Llm(model=model), request("a"))["api_base"] == "http://127.0.0.1:1/v1"


def test_a_reply_stored_without_its_endpoint_goes_to_the_first_that_asks(server, ask, tmp_path, monkeypatch):
    asked = {"model": "o3", "messages": [{"role": "user", "content": "a"}], "schema": None, "room": 512, "repeat": 0}
    with closing(sqlite3.connect(tmp_path / "llm_cache.db")) as old, old:
        old.executescript(f"{cache.MIGRATIONS[0]} PRAGMA user_version = 1;")
        old.execute(
            "INSERT INTO replies VALUES (?, ?, ?)",
            (cache.compute_request_key(asked), json.dumps(asked), '{"text": "paid"}'),
        )
    assert ask("a", "o3")[0].text == "echo: a"
    with LlmServer() as first, LlmServer() as second:
        for endpoint, expected in ((first, "paid"), (second, "echo: a"), (first, "paid")):
            monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
            assert ask("a", "o3", api_base=None)[0].text == expected
