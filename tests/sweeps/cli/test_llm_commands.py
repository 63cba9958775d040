"""LLM specs, the cache's files and `discover`, none of which needs Ray."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from causal_tasks import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.llm.chat import Request
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.local import open_workspace_chat
from causal_tasks.llm.settings import Model
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.llm_server import PRICE
from tests.scripted_llm import knowing
from tests.specs import spec, write_spec

STORED = Path(__file__).with_name("llm_cache_format_1")
LLM = {"model": "openai/local", "api_base": "http://localhost:8080/v1"}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def asking(llm=LLM, **prior):
    priors = {"asked": {"source": "llm", **prior}}
    return spec({"method": "prior_only", "prior": "asked"}, llms={"main": llm}, priors=priors)


def keys(document):
    return [trial.key for trial in make_plan(load_spec(document)).trials]


def test_limits_and_caps_are_no_part_of_a_trials_key_but_settings_are():
    assert keys(asking()) == keys(asking(LLM | {"max_usd": 3, "price": PRICE, "requests_per_minute": 5}))
    others = [asking(LLM | {"temperature": 0}), asking(repeats=2), asking(anonymise=True), asking(descriptions=False)]
    assert len({keys(document)[0] for document in (asking(), *others)}) == 5


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (asking(LLM | {"max_usd": 1}), "line 1\\d: `max_usd` cannot hold"),
        (asking(LLM | {"temperature": [0, 1]}), "no grid axes"),
        (asking(LLM | {"max_tokenz": 5}), "Did you mean 'max_tokens'"),
        ({**asking(), "priors": {"asked": {"source": "llm", "llm": "mian"}}}, "Did you mean 'main'"),
        ({**asking(), "llms": {}}, "needs an LLM"),
        ({**asking(), "datasets": [{"graph": {"random": {"nodes": 5, "edges": 4}}, "simulate": {}}]}, "mean nothing"),
        ({"llms": {"main": LLM}, "memorisation": [{"graph": "asia", "test": "M1", "context": 25}]}, "context"),
    ],
)
def test_bad_specs_name_the_cause(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        keys(write_spec(tmp_path, document))


def test_a_wrong_name_is_never_the_right_one():
    tests = [{"graph": "asia", "test": "M1", "control": ["none", "wrong_name"]}]
    trials = make_plan(load_spec({"name": "t", "seeds": 20, "llms": {"m": LLM}, "memorisation": tests})).trials
    right, wrong = ({trial.parameters["title"] for trial in half} for half in (trials[:20], trials[20:]))
    assert (right, right & wrong) == ({load_graph("asia").title}, set())


def test_plan_warns_of_a_cap_that_is_too_low(cli, tmp_path):
    status, out, err = cli("plan", write_spec(tmp_path, asking(LLM | {"max_usd": 1, "price": PRICE})))
    assert (status, "$" in out, "likely to reach max_usd" in err) == (0, True, True)
    assert not (tmp_path / ".causal-sweeps").exists()


def test_a_preset_without_its_files_says_where_they_are_published(cli, tmp_path, monkeypatch):
    # A failed download leaves a folder behind, and other tests need the shared cache to be empty.
    monkeypatch.setenv("CAUSAL_SWEEPS_CACHE", str(tmp_path / "cache"))
    status, _, err = cli("plan", "arctic-recorded")
    assert (status, "fetch arctic_sea_ice" in err, "big-data-lab-umbc" in err) == (2, True, True)


def test_discover_asks_for_its_prior_and_then_works_offline(server, cli):
    cancer = load_graph("cancer").graph
    server.answer = lambda seen: knowing(cancer)(seen.prompt)
    Path("t.csv").write_text(cli("simulate", "cancer")[1])
    Path("llm.yaml").write_text(json.dumps(server.llm()))
    Path("v.yaml").write_text("domain: chest clinic\ndescriptions: {smoker: packs a day}")
    command = ["discover", "t.csv", "--llm", "llm.yaml", "--variables", "v.yaml", "--ask", "strategy=triplet"]
    assert cli(*command, "--method", "pc")[0] == cli(*command, "--method", "pc_prior", "--offline")[0] == 2
    assert not server.seen
    status, out, _ = cli(*command, "--method", "prior_only")
    assert (status, {tuple(line.split(",")[:2]) for line in out.splitlines()[1:]}) == (0, set(cancer.arrows))
    assert cli(*command, "--method", "prior_only", "--offline")[1] == out
    assert len(server.seen) == 10
    assert any("chest clinic" in seen.prompt and "packs a day" in seen.prompt for seen in server.seen)


def test_an_audit_without_a_model_gives_statistics_and_one_with_a_model_needs_a_date(server, cli):
    Path("g.csv").write_text("cause,effect\na,c\nb,c\n")
    status, out, _ = cli("audit", "g.csv")
    assert (status, out.splitlines()[1].split()) == (0, ["g", "unknown", "3", "2", "1", "0", "0", "2", "1"])
    Path("llm.yaml").write_text(json.dumps(server.llm()))
    assert "--published" in cli("audit", "g.csv", "--llm", "llm.yaml")[2]


def stored_reply(folder):
    with open_workspace_chat(Model(**LLM, temperature=0.5), Path(folder).absolute(), offline=True) as chat:
        (reply,) = chat([Request(({"role": "user", "content": "Does β cause γ?"},), {"type": "object"}, 64, 1)])
    return reply.text, reply.usd


def test_a_cache_and_an_export_of_format_1_still_answer(cli):
    with closing(sqlite3.connect("llm_cache.db")) as database:
        database.executescript((STORED / "llm_cache.sql").read_text(encoding="utf-8"))
    assert cli("cache", "import", STORED / "export.jsonl", "--workspace", "new")[0] == 0
    assert stored_reply(".") == stored_reply("new") == ("Yes: β → γ.", 0.25)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.rsplit("\n", 2)[0], "should hold 2 replies"),
        (lambda text: text[:-30], "line 3"),
        (lambda text: text.replace("second", "other"), "was changed"),
        (lambda text: text.replace('cache": 1', 'cache": 3'), "Upgrade"),
        (lambda text: "a,b\n", "not an exported"),
    ],
)
def test_a_spoilt_export_adds_nothing(cli, tmp_path, spoil, message):
    Path("spoilt.jsonl").write_text(spoil((STORED / "export.jsonl").read_text()))
    status, _, err = cli("cache", "import", "spoilt.jsonl", "--workspace", ".")
    assert (status, message in err) == (2, True)
    with ReplyCache(tmp_path) as cache:
        assert not list(cache.read_entries())


def test_neither_import_nor_export_overwrites(cli):
    Path("other.jsonl").write_text((STORED / "export.jsonl").read_text().replace("Yes", "No"))
    cli("cache", "import", STORED / "export.jsonl")
    assert "already had other replies" in cli("cache", "import", "other.jsonl")[2]
    assert stored_reply(".causal-sweeps")[0].startswith("Yes")
    assert cli("cache", "export", "other.jsonl")[0] == 2
    assert "No:" in Path("other.jsonl").read_text()
