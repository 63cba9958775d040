"""The way to an LLM, through real LiteLLM and HTTP."""

import asyncio
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from functools import cache
from itertools import pairwise

import pytest

from causal_tasks import InputError
from causal_tasks.llm.chat import Blocked, Request
from causal_tasks.llm.gateway import local, service
from causal_tasks.llm.gateway.account import Account
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.local import open_local_chat, open_workspace_chat
from causal_tasks.llm.settings import Llm
from tests.llm_server import PRICE, LlmServer, Response

SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
KEY = "sk-made-up-0123456789abcdef"


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(service, "_FIRST_BACKOFF_SECONDS", 0.02)


def request(text, **settings):
    return Request(({"role": "user", "content": str(text)},), **settings)


@pytest.fixture
def ask(server, tmp_path):
    """Each call is a new process, as far as the gateway knows."""

    def call(requests, **settings):
        with open_local_chat(Llm(**server.llm(**settings)), tmp_path, "account") as chat:
            return chat([each if isinstance(each, Request) else request(each) for each in requests])

    return call


def test_threads_that_begin_together_share_one_event_loop(server, tmp_path, monkeypatch):
    def slowly(new=asyncio.new_event_loop):
        time.sleep(0.2)
        return new()

    monkeypatch.setattr(local, "_get_event_loop", cache(local._get_event_loop.__wrapped__))
    monkeypatch.setattr(asyncio, "new_event_loop", slowly)
    with (
        open_local_chat(Llm(**server.llm(max_concurrency=1)), tmp_path, "account") as chat,
        ThreadPoolExecutor(2) as pool,
    ):
        asked = [pool.submit(chat, [request(f"{thread} {number}") for number in range(3)]) for thread in range(2)]
        assert [len(each.result(60)) for each in asked] == [3, 3]
    assert local._get_event_loop.cache_info().misses == 1


def spent(folder):
    with ReplyCache(folder) as cache:
        return Account(cache, "account", Llm(model="any")).read_spending()


def test_replies_come_in_order_with_tokens_and_cost_and_are_bought_once(server, ask, tmp_path):
    first, again = (ask(range(6), price=PRICE, temperature=0.3) for _ in range(2))
    assert [reply.text for reply in first] == [reply.text for reply in again] == [f"echo: {n}" for n in range(6)]
    assert (first[0].prompt_tokens, first[0].completion_tokens, first[0].usd) == (10, 5, pytest.approx(0.02))
    assert [{reply.cached for reply in replies} for replies in (first, again)] == [{False}, {True}]
    assert (len(server.seen), server.seen[0].body["temperature"]) == (6, 0.3)
    assert spent(tmp_path) == (6, pytest.approx(0.12))


def test_the_cache_tells_apart_what_shapes_a_reply_and_nothing_else(server, ask):
    ask(["a"])
    ask(["a"], requests_per_minute=6000, max_requests=9, max_concurrency=1, price=PRICE, training_cutoff="2020")
    assert len(server.seen) == 1
    ask([request("a", repeat=1), request("a", schema=SCHEMA)])
    ask(["a"], temperature=0)
    ask(["a"], model="openai/other")
    assert len(server.seen) == 5
    with LlmServer() as elsewhere:
        assert not ask(["a"], api_base=elsewhere.url)[0].cached


def test_identical_requests_in_flight_merge_and_concurrency_holds_across_callers(server, tmp_path):
    server.delay = 0.1
    with (
        open_local_chat(Llm(**server.llm(max_concurrency=3)), tmp_path, "account") as chat,
        ThreadPoolExecutor(8) as pool,
    ):
        replies = list(pool.map(lambda n: chat([request("same"), request(n), request(-n - 1)]), range(8)))
    assert (len(server.seen), server.most_at_once) == (17, 3)
    assert sum(not found[0].cached for found in replies) == 1


def test_retries_count_towards_the_request_rate(server, ask):
    ask(["warm"])
    server.script.extend([Response(status=500), Response(status=429)] * 3)
    start = time.monotonic()
    ask(range(6), requests_per_minute=600)
    assert len(server.seen) == 13
    assert all(seen.time - start > 0.1 * n - 0.3 for n, seen in enumerate(server.seen[1:]))


def test_tokens_per_minute_hold_even_over_a_restart(server, ask, monkeypatch):
    for module in ("rate_limiter", "account"):
        monkeypatch.setattr(f"causal_tasks.llm.gateway.{module}.WINDOW_SECONDS", 1.5)
    ask(["warm"], model="openai/other")
    server.answer = lambda _: Response("x", usage=(60, 400))
    time.sleep(1.5)
    start = time.monotonic()
    for batch in ("ab", "c"):
        ask(batch, tokens_per_minute=1200)
    assert server.seen[3].time - start > 1.5
    with pytest.raises(Blocked, match="more than its tokens_per_minute"):
        ask("d", tokens_per_minute=100)


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_retry_after_holds_back_every_caller(server, ask, form):
    ask(["warm"])
    headers = {
        "seconds": {"Retry-After": "1"},
        "milliseconds": {"retry-after-ms": "1000"},
        "date": {"Retry-After": formatdate(time.time() + 3, usegmt=True)},
    }
    server.script.append(Response(status=429, headers=headers[form]))
    ask(range(4))
    refused, *later = server.seen[1:]
    assert len(later) == 4
    assert min(seen.time for seen in later) - refused.time >= 1


def test_backoff_grows(server, ask, monkeypatch):
    monkeypatch.setattr(service, "_FIRST_BACKOFF_SECONDS", 0.1)
    server.script.extend([Response(status=503)] * 4)
    ask("a")
    gaps = [b.time - a.time for a, b in pairwise(server.seen)]
    assert all(gap >= 0.05 * 2**n for n, gap in enumerate(gaps))


@pytest.mark.parametrize(
    ("response", "may_be_billed"),
    [
        (Response(status=500), False),
        (Response(status=502, raw="<html>Bad gateway</html>"), False),
        (Response(status=429), False),
        (Response(delay=30), True),
        (Response(status=None), True),
        (Response(raw='{"choices": [{"mess'), True),
        (Response(raw='{"choices": []}'), True),
        (Response(raw="<html>Hello</html>"), True),
    ],
    ids=["500", "502", "429", "stall", "hang-up", "half a body", "no choices", "html"],
)
def test_a_fault_costs_one_request_and_its_reservation_only_if_it_may_be_billed(
    server, ask, tmp_path, response, may_be_billed
):
    ask(["warm"], price=PRICE)
    server.script.append(response)
    assert ask("a", price=PRICE, timeout_seconds=2)[0].text == "echo: a"
    assert len(server.seen) == 3
    assert spent(tmp_path) == (3, pytest.approx(0.04 + may_be_billed * (65 * 0.001 + 512 * 0.002)))


@pytest.mark.parametrize(
    "response",
    [
        Response(f"Incorrect API key provided: {KEY}", 401),
        Response("The model does not exist", 404),
        Response("You exceeded your current quota", 429),
        Response("Unsupported value: temperature", 400),
    ],
    ids=lambda response: str(response.status),
)
def test_a_bad_key_model_or_setting_is_tried_once(server, ask, monkeypatch, response):
    monkeypatch.setenv("MY_KEY", KEY)
    server.answer = lambda _: response
    with pytest.raises(InputError, match=response.text[:20]) as raised:
        ask(range(200), api_key_env="MY_KEY")
    assert not isinstance(raised.value, Blocked)
    assert KEY not in str(raised.value)
    assert [seen.key for seen in server.seen] == [KEY]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key_env": "UNSET_KEY"}, "UNSET_KEY"),
        ({"model": "llama"}, "openai/llama"),
        ({"max_usd": 1}, "price of 'openai/scripted' is not known"),
        ({"model": "openai/o3", "temperature": 0.6}, "temperature"),
    ],
)
def test_what_cannot_work_sends_nothing(server, ask, settings, message):
    with pytest.raises(InputError, match=message):
        ask("a", **settings)
    assert not server.seen


def test_an_outage_is_met_by_few_requests_and_blocks_the_rest(server, ask):
    server.answer = lambda _: Response(status=500)
    with pytest.raises(Blocked, match="failed 3 times"):
        ask(range(100), max_attempts=3, max_concurrency=2)
    assert len(server.seen) <= 6


def test_a_server_that_is_not_there_spends_nothing(ask, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Blocked, match="Run again when it is back"):
            ask(range(20), api_base=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", price=PRICE)
    assert spent(tmp_path) == (0, pytest.approx(0))


def test_one_request_that_always_fails_does_not_stop_the_others(server, ask):
    server.answer = lambda seen: Response(status=500) if seen.prompt == "3" else "fine"
    with pytest.raises(Blocked):
        ask(range(30), max_attempts=5, max_concurrency=2)
    assert all(reply.cached for reply in ask(set(range(30)) - {3}))


def test_max_requests_is_hard_counts_retries_and_survives_restarts(server, ask):
    server.script.append(Response(status=500))
    for _ in range(2):
        with pytest.raises(Blocked, match=r"max_requests \(5\)"):
            ask(range(9), max_requests=5)
        assert len(server.seen) == 5
    ask(range(9), max_requests=10)
    assert len(server.seen) == 10


def test_max_usd_is_never_passed_even_when_every_reply_is_as_long_as_allowed(server, ask, tmp_path):
    server.delay, server.answer = 0.05, lambda seen: Response("x", usage=(60, seen.body["max_tokens"]))
    with pytest.raises(Blocked, match="max_usd"):
        ask(range(40), max_usd=5, price=PRICE, max_concurrency=20)
    assert spent(tmp_path) == (4, pytest.approx(4 * 1.084))


def test_reservations_under_way_delay_a_request_but_do_not_refuse_it(server, ask):
    server.delay = 0.02
    assert len(ask(range(20), max_usd=2.6, price=PRICE)) == 20


def test_a_reply_without_usage_is_charged_its_worst_case(server, ask, tmp_path):
    server.script.append(Response(None, usage=None, finish_reason="length"))
    (reply,) = ask("a", price=PRICE, max_tokens=512)
    assert (reply.text, reply.finish_reason, spent(tmp_path)[1]) == ("", "length", pytest.approx(1.089))


def test_a_listed_model_has_its_price(ask):
    assert ask("a", model="openai/gpt-4o", max_usd=1)[0].usd == pytest.approx((10 * 2.5 + 5 * 10) / 1e6)


def test_a_provider_without_schemas_is_asked_without_from_then_on(server, ask):
    server.answer = lambda seen: Response("response_format is unknown", 400) if "response_format" in seen.body else "ok"
    assert {reply.text for reply in ask([request(n, schema=SCHEMA) for n in range(5)])} == {"ok"}
    assert ["response_format" in seen.body for seen in server.seen] == [True] + [False] * 5


def test_the_key_is_stored_nowhere_even_if_a_reply_repeats_it(server, ask, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.answer = lambda seen: f"your key is {seen.key}"
    assert ask("a")[0].text == "your key is [key]"
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize("settings", [{"api_key_env": KEY}, {"api_base": f"http://u:{KEY}@h/v1"}, {"api_key": KEY}])
def test_a_key_in_the_settings_is_refused_and_not_repeated(cli, tmp_path, settings):
    (tmp_path / "llm.json").write_text(json.dumps({"model": "openai/x", **settings}))
    status, out, err = cli("audit", "asia", "--llm", tmp_path / "llm.json", "--offline", "--workspace", tmp_path)
    assert (status, "api_key_env" in err, KEY in out + err) == (2, True, False)


def test_offline_replays_and_blocks_on_a_miss(server, ask, tmp_path):
    ask("a")
    with open_workspace_chat(Llm(**server.llm()), tmp_path, offline=True) as chat:
        assert chat([request("a")])[0].text == "echo: a"
        with pytest.raises(Blocked, match="--offline"):
            chat([request("b")])
    assert len(server.seen) == 1
