"""Credentials, prices, prompts that a server cuts, and refusals, through real LiteLLM and a local server."""

import json

import pytest

from causal_tasks import InputError
from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.providers.costs import CostModel
from causal_tasks.llm.providers.library import find_model_entry
from causal_tasks.llm.settings import Llm
from sweeps import run_sweep
from tests.causal_tasks.llm.test_llm_gateway import KEY, spent
from tests.causal_tasks.llm.test_llm_providers import ask, gemini, ollama, openai, raw  # noqa: F401
from tests.llm_server import PRICE
from tests.specs import spec, write_spec

# ruff: noqa: F811


@pytest.mark.parametrize(
    "extra_body",
    [
        {"api_key": "made-up-secret"},
        {"extra_headers": {"Authorization": "Bearer made-up-secret"}},
        {"headers": {"X-Api-Key": "made-up-secret"}},
        {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": "made-up-secret"}}}]},
        {"anything": "sk-made-up-secret-0123456789"},
        {"callback": "https://me:made-up-secret@lab.example"},
    ],
)
@pytest.mark.parametrize("options", [(), ("--llm", "openai/other")])
def test_a_written_credential_is_refused_before_anything_is_stored(tmp_path, cli, extra_body, options):
    path = write_spec(tmp_path, spec(llms={"main": {"model": "openai/m", "extra_body": extra_body}}))
    status, _, err = cli("run", path, "--workspace", tmp_path / "ws", *options)
    assert (status, list(tmp_path.iterdir())) == (2, [path])
    assert "looks like a credential" in err
    assert "made-up-secret" not in err


def test_settings_that_only_sound_like_credentials_are_kept():
    extra_body = {"max_tokens": 5, "prompt_cache_key": "a", "eos_token": "</s>", "pad_token": "x", "thinking": {}}
    assert Llm(model="openai/m", extra_body=extra_body).to_model().extra_body == extra_body


def test_a_named_credential_is_sent_and_stored_nowhere(server, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("GATE", f"Bearer {KEY}")
    server.answer = lambda seen: json.dumps({"roots": [], "effects": [], "echo": seen.body["headers"]})
    llm = server.llm(extra_body={"headers": {"Authorization": "os.environ/GATE"}})
    document = spec({"method": "prior_only", "prior": "p"}, llms={"main": llm}, priors={"p": {"source": "llm"}})
    assert list(run_sweep(document, tmp_path, cpus=1, progress=False).status) == ["ok"]
    assert server.seen[0].body["headers"] == {"Authorization": f"Bearer {KEY}"}
    assert cli("cache", "export", tmp_path / "export.jsonl", "--workspace", tmp_path)[0] == 0
    assert [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []


def test_a_credential_is_no_part_of_a_replys_key(server, ask):
    ask("a", extra_body={"api_key": "os.environ/MY_KEY"})
    assert ask("a")[0].cached
    with pytest.raises(InputError, match="needs the environment variable UNSET_KEY"):
        ask("b", extra_body={"api_key": "os.environ/UNSET_KEY"})


def with_usage(**usage):
    return raw(json.loads(openai().raw) | {"usage": usage})


def test_cache_writes_are_charged_and_reserved(server, ask, tmp_path):
    rates = find_model_entry("openai/gpt-5.6")
    written, output = rates["cache_creation_input_token_cost"], rates["output_cost_per_token"]
    assert written == pytest.approx(1.25 * rates["input_cost_per_token"])
    details = {"cache_write_tokens": 2000}
    server.answer = lambda _: with_usage(prompt_tokens=2000, completion_tokens=1, prompt_tokens_details=details)
    each = 2000 * written + output
    with pytest.raises(Blocked, match="max_usd"):
        ask([f"{n}" * 1950 for n in range(6)], "openai/gpt-5.6", max_tokens=1, max_usd=2.9 * each)
    assert spent(tmp_path) == (2, pytest.approx(2 * each))


@pytest.mark.parametrize(
    ("model", "regional", "variables"),
    [
        ("openai/gpt-5.6", {"api_base": "https://eu.api.openai.com/v1"}, {}),
        ("anthropic/claude-opus-4-6", {"extra_body": {"inference_geo": "us"}}, {}),
        ("vertex_ai/gemini-3.5-flash", {}, {"VERTEXAI_LOCATION": "europe-west4"}),
    ],
)
def test_a_regions_surcharge_is_charged_and_reserved(monkeypatch, model, regional, variables):
    def price(**settings):
        cost_model = CostModel(Llm(model=model, **settings))
        return cost_model.bound_cost(1000, 100), cost_model.compute_cost(1000, 100, None)

    monkeypatch.setenv("VERTEXAI_LOCATION", "global")
    usual = price()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert price(**regional) == pytest.approx([1.1 * cost for cost in usual])


@pytest.mark.parametrize("usage", [(-500, 5, -495), (10, -500, -490), (10, 0, 10)])
def test_impossible_counts_keep_the_whole_reservation(server, ask, tmp_path, usage):
    server.answer = lambda _: openai(usage=usage)
    with pytest.raises(Blocked, match="max_usd"):
        ask(range(10), price=PRICE, max_usd=2.5)
    assert len(server.seen) == 2
    assert spent(tmp_path)[1] > 2


def test_ollama_gets_a_context_that_holds_the_prompt_and_may_not_cut_it(server, ask):
    server.answer = lambda _: ollama()
    ask(["word " * 3000], "ollama_chat/llama3.1")
    body = server.seen[-1].body
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (16384, False, False)


@pytest.mark.parametrize(
    ("model", "extra_body", "response"),
    [
        ("ollama_chat/m", {"num_ctx": 3000}, raw(json.loads(ollama().raw) | {"prompt_eval_count": 3000})),
        ("ollama_chat/m", None, raw({"error": "the input length exceeds the context length"}, 400)),
        ("openai/m", None, openai(usage=(2050, 5, 2055))),
    ],
)
def test_the_answer_to_a_cut_prompt_is_never_kept(server, ask, model, extra_body, response):
    server.answer = lambda _: response
    with pytest.raises(Blocked, match="context"):
        ask(["word " * 4000], model, extra_body=extra_body)
    server.answer = lambda _: ollama("whole") if "ollama" in model else openai("whole", usage=(4096, 5, 4101))
    assert ask(["word " * 4000], model, extra_body=extra_body)[0].text == "whole"


def claude(text="ok"):
    reply = {"id": "1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    return raw(reply | {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 9, "output_tokens": 1}})


def refusal(code, message, **fields):
    return raw({"error": {"code": code, "message": message, **fields}}, code)


@pytest.mark.parametrize(
    ("model", "first", "then"),
    [
        ("anthropic/claude-haiku-4-5", claude(), refusal(400, "You have reached your specified API usage limits.")),
        (
            "anthropic/claude-haiku-4-5",
            claude(),
            refusal(400, "You have reached your specified workspace API usage limits"),
        ),
        ("anthropic/claude-haiku-4-5", claude(), refusal(429, "You have reached your API usage limits: crossed")),
        ("gemini/gemini-2.5-flash", gemini(), refusal(400, "API key expired.", status="INVALID_ARGUMENT")),
        ("openrouter/vendor/model", openai(), refusal(403, "Key limit exceeded")),
    ],
)
def test_a_refusal_of_the_account_stops_the_run_even_after_successes(server, ask, model, first, then):
    server.script.append(first)
    server.answer = lambda _: then
    with pytest.raises(InputError) as raised:
        ask("abcdef", model, max_concurrency=1)
    assert (type(raised.value), len(server.seen)) == (InputError, 2)


def test_one_moderated_prompt_stops_no_other(server, ask):
    flagged = refusal(403, "vendor/model requires moderation", metadata={"reasons": ["x"], "flagged_input": "a"})
    server.script.append(flagged)
    replies = ask("abc", "openrouter/vendor/model")
    assert [reply.finish_reason for reply in replies] == ["content_filter", "stop", "stop"]
