"""Every shell and Python example in the manual is run, on files like those that it speaks of."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causal_tasks
from sweeps.cli.parser import build_parser
from tests.scripted_llm import knowing
from tests.specs import spec, write_spec
from tests.test_docs import PAGES, blocks, save_files

# The tutorial and the API page have tests of their own.
OWN_PAGES = [page for page in PAGES if page.name not in ("tutorial.md", "api.md")]
NEEDS_A_CLUSTER = re.compile(r"\b(submit|job)\b|--address|fetched/")
# `ui` never ends, and these presets take minutes. Other tests run them in part.
TAKES_TOO_LONG = re.compile(r"\bui\b|\b(run|report) (demo|real|networks)\b")
NEEDS_THE_CATALOGUE = re.compile(r"auto_mpg|load_table\(\"dairy")


def list_commands(page):
    """Return its command lines without their comments, optional parts and program."""
    lines = "".join(blocks(page, "sh")).splitlines()
    cleaned = (re.sub(r"\s+#.*| \[--[^]]*]", "", line) for line in lines)
    return [line.partition("causal-sweeps ")[2] for line in cleaned if "causal-sweeps " in line]


def split(command):
    words, _, target = command.partition(" > ")
    return shlex.split(words), target


@pytest.mark.parametrize("page", OWN_PAGES, ids=lambda page: page.name)
def test_every_command_has_options_that_exist(page):
    assert all(build_parser().parse_args(split(command)[0]).handler for command in list_commands(page))


@pytest.fixture
def study(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("builtins.input", lambda: "q")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    edges = [("x", "y"), ("dose", "outcome"), ("age", "tau"), ("age", "av45"), ("age", "dose")]
    truth = causal_tasks.read_graph(edges)
    server.answer = lambda seen: knowing(truth)(seen.prompt)
    frame = causal_tasks.simulate(truth, rows=150)
    for name in ("my_table", "table", "t"):
        frame.to_csv(f"{name}.csv", index=False)
    rng = np.random.default_rng(0)
    others = {name: rng.normal(size=150) for name in ("bmi", "bp_low")} | {"sex": rng.choice(["F", "M"], 150)}
    frame.assign(**others).to_csv("patients.csv", index=False)
    frame.assign(date=pd.date_range("2020-01-01", periods=150)).to_csv("prices.csv", index=False)
    frame.assign(target=np.tile(["", "", "x"], 50), plate=np.repeat(["a", "b"], 75)).to_csv("cells.csv", index=False)
    for name in ("graph", "prior", "first", "second", "third"):
        truth.save(f"{name}.csv")
    Path("v.yaml").write_text("domain: medicine")
    Path("models.yaml").write_text("model: openai/scripted")
    Path("variables.yaml").write_text(blocks("docs/reference/priors.md", "yaml")[0])
    Path("model.yaml").write_text(re.sub(r".*type: image.*\n", "", blocks("docs/reference/deep-scms.md", "yaml")[0]))
    small = spec({"method": ["pc", "boss"]}, seeds=2, tracking="summaries")
    write_spec(tmp_path, small | {"name": "thresholds"}).rename("thresholds.yaml")
    asked = {"llms": {"main": server.llm()}, "priors": {"p": {"source": "llm"}}, "datasets": [{"table": "t.csv"}]}
    write_spec(tmp_path, small | asked | {"name": "NAME", "methods": [{"method": "pc_prior", "prior": "p"}]}).rename(
        "SPEC"
    )
    for name in ("before", "after"):
        write_spec(tmp_path, small | {"name": name}).rename(f"{name}.yaml")
    return {
        "llms.md": ["SPEC"],
        "mlflow.md": ["thresholds.yaml"],
        "paper.md": ["thresholds.yaml"],
        "sharing.md": ["thresholds.yaml"],
        "reports.md": ["thresholds.yaml", "before.yaml", "after.yaml"],
    }


def has_examples(page):
    commands = (each for each in list_commands(page) if not NEEDS_A_CLUSTER.search(each))
    return any(not TAKES_TOO_LONG.search(each) for each in commands) or blocks(page, "python")


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_examples, OWN_PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, study, cli, request, ray_cluster):
    if NEEDS_THE_CATALOGUE.search("".join(blocks(page, "sh") + blocks(page, "python"))):
        request.getfixturevalue("catalogue")
    save_files(page, Path.cwd())
    for earlier in study.get(page.name, ()):
        assert cli("run", earlier)[0] == 0
    for command in list_commands(page):
        if NEEDS_A_CLUSTER.search(command) or TAKES_TOO_LONG.search(command):
            continue
        # Fewer images, since the example trains for minutes on two cores.
        words, target = split(command.replace("rows=2000", "rows=60"))
        status, out, err = cli(*words)
        assert status == 0, f"{command}\n{err}"
        Path(target or "last.txt").write_text(out)
    pd.read_csv("patients.csv").drop(columns="sex").to_csv("patients.csv", index=False)
    names = {}
    for script in blocks(page, "python"):
        exec(script, names)
