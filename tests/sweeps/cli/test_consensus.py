"""From several sources to a reference graph, and to a verdict on whether a model has memorised it."""

import json
from pathlib import Path

import pytest

from causal_tasks import read_graph
from causal_tasks.graphs.builtin_graphs import load_graph
from tests.scripted_llm import knowing

SOURCES = {"one": "a,b\nb,c\n", "two": "A,B\nc,b\n", "three": "a,b\nb,c\na,c\n"}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, edges in SOURCES.items():
        Path(f"{name}.csv").write_text(f"cause,effect\n{edges}")


def test_votes_agreement_and_provenance(cli):
    status, _, err = cli("consensus", "one.csv", "two.csv", "three.csv", "--published", "2026-03", "--out", "g.json")
    found = load_graph("g.json")
    assert (status, found.graph.arrows, found.published) == (0, [("a", "b"), ("b", "c")], "2026-03")
    # Six ordered pairs have 3, 2, 1, 1, 0 and 0 votes, so two sources agree on 2/3 of them.
    chance = (7 / 18) ** 2 + (11 / 18) ** 2
    assert found.provenance["fleiss_kappa"] == pytest.approx((2 / 3 - chance) / (1 - chance), abs=1e-4)
    assert found.provenance["mean_pairwise_f1"] == pytest.approx((0.5 + 0.8 + 0.4) / 3, abs=1e-4)
    assert {"cause": "c", "effect": "b", "by": ["two"]} in found.provenance["votes"]
    assert [each["f1_with_consensus"] for each in found.provenance["sources"]] == [1, 0.5, 0.8]
    assert "2 with 1, 1 with 2, 1 with 3" in err
    assert json.loads(cli("convert", "g.json", "--to", "json")[1]) == json.loads(Path("g.json").read_text())
    assert "Fleiss' kappa is 0.30" in cli("audit", "g.json")[1]


def test_an_undirected_edge_votes_for_the_pair_and_for_no_direction(cli):
    Path("open.csv").write_text("source,target,mark\na,b,---\nb,c,---\nc,d,---\n")
    status, _, err = cli("consensus", "one.csv", "two.csv", "open.csv", "--out", "g.json")
    found = load_graph("g.json")
    assert status == 0, err
    assert found.graph.edges == (("a", "b", "-->"), ("b", "c", "---"))
    assert {"cause": "c", "effect": "d", "mark": "---", "by": ["open"]} in found.provenance["votes"]


def test_cycles_and_lone_names_are_told(cli):
    Path("four.csv").write_text("cause,effect\na,bb\n")
    _, out, err = cli("consensus", "one.csv", "two.csv", "four.csv", "--at-least", 1)
    Path("g.json").write_text(out)
    assert (read_graph("g.json").has_cycle, "it has a cycle" in err, "only one source names 'bb'" in err) == (True,) * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("one.csv", "two sources or more"),
        ("one.csv two.csv --at-least 3", "got 3 of 2"),
        ("one.csv ./one.csv", "would vote twice"),
        ("one.csv open.csv", "a vote is `-->` or `---`"),
        ("one.csv apart.csv", "No edge has 2 votes"),
        ("one.csv two.csv --published soon", "takes a date"),
        ("one.csv two.csv --out one.csv", "would replace an input"),
    ],
)
def test_bad_input_is_named(cli, arguments, message):
    Path("open.csv").write_text("source,target,mark\na,b,<->\n")
    Path("apart.csv").write_text("cause,effect\nx,y\n")
    status, _, err = cli("consensus", *arguments.split())
    assert (status, message in err) == (2, True)


ASIA, NOTHING = load_graph("asia"), '{"nodes": ["x"], "edges": [["x", "y"]]}'
RECITED = knowing(ASIA.graph)


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (lambda prompt: RECITED(prompt), "memorised  It names the hidden nodes"),
        (
            lambda prompt: RECITED(prompt) if ASIA.title in prompt and "edges" in prompt else NOTHING,
            "memorised  It does better",
        ),
        (
            lambda prompt: RECITED(prompt) if "All of its nodes" in prompt else NOTHING,
            "cannot tell  It knows the edges",
        ),
        (lambda prompt: "I would rather not {", "cannot tell  Too few"),
        (lambda prompt: NOTHING, "not shown  It does not name"),
    ],
    ids=["recites", "needs the title", "knows the field", "declines", "ignorant"],
)
@pytest.mark.slow
def test_an_audit_ends_in_a_verdict(cli, server, reply, verdict, monkeypatch):
    monkeypatch.setattr("sweeps.execution.executors._needs_ray", lambda *_: False)
    server.answer = lambda seen: reply(seen.prompt)
    Path("m.json").write_text(json.dumps(server.llm()))
    status, out, _ = cli("audit", "asia", "--llm", "m.json", "--seeds", 1)
    assert (status, verdict in out) == (0, True), out
