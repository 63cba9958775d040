"""The manual's examples are run, so that they stay true."""

import doctest
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from causal_tasks.dscm.structure.description_files import read_description
from scripts import api_page
from tests.processes import ROOT
from tests.specs import write_spec

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


SCHEMA = json.loads((ROOT / "docs" / "spec.schema.json").read_text())
SPECS = [text for page in PAGES for text in blocks(page, "yaml") if re.search("methods:|memorisation:|fits:", text)]


@pytest.mark.parametrize("text", [text for text in SPECS if "patients.csv" not in text], ids=len)
def test_example_specs_plan_in_a_new_workspace(tmp_path, text, cli):
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "one.txt").write_text("A finding.")
    (tmp_path / "prior.csv").write_text(blocks("docs/tutorial.md", "csv")[0])
    (tmp_path / "patients.variables.yaml").write_text("tiers: [[age, sex]]")
    (tmp_path / "my_parts.py").write_text(blocks("docs/notebooks.md", "python")[-1])
    status, out, err = cli("plan", write_spec(tmp_path, text), "--workspace", tmp_path / "new")
    assert status == 0, err
    assert re.search(r"[1-9]\d* to run|Optuna trials", out)


@pytest.mark.slow
def test_the_tutorial_runs(ray_cluster, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"as `(\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        command, _, target = line.partition(" > ")
        status, out, err = cli(*shlex.split(command)[1:])
        assert status == 0, f"{line}\n{err}"
        Path(target or "last.txt").write_text(out)
    assert "BMI,progression,-->" in cli("convert", "patients-report/tables/data-1-consensus.csv", "--to", "csv")[1]
    assert "edge_threshold" in Path("hybrid-report/tables/tuned-settings.csv").read_text()
    assert Path("hybrid-report/figures/tuning-history.svg").exists()
    assert Path("final-report/figures/data-1-graph-1.svg").exists()


@pytest.mark.slow
def test_the_python_example_runs(tmp_path, cli):
    (tmp_path / "my_table.csv").write_text(cli("simulate", "alzheimers", "--set", "rows=100")[1])
    (tmp_path / "thresholds.yaml").write_text(
        "{datasets: [{graph: asia, simulate: {}}], methods: [{method: own:CORRELATED}]}"
    )
    (tmp_path / "own.py").write_text(blocks("docs/methods.md", "python")[0])
    script = blocks("docs/running.md", "python")[0]
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert "age --> tau" in finished.stdout, finished.stderr
    assert re.search(r"asia +own:CORRELATED +0\.\d", finished.stdout)


def test_the_dscm_example_runs(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "patients.csv").write_text(cli("simulate", "neuropathic_conditioned", "--set", "rows=200")[1])
    names = {}
    exec(blocks("docs/dscm.md", "python")[0], names)
    assert names["older"].tau.mean() > names["frame"].tau.mean()
    (tmp_path / "model.yaml").write_text(blocks("docs/dscm.md", "yaml")[0])
    assert read_description("model.yaml")[0].graph().edges


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        text = (page.parent / target if target else page).read_text(encoding="utf-8")
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings


def test_the_api_page_is_current_and_every_name_has_an_example():
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == (page := api_page.page()), "Run `make docs`."
    assert all(">>> " in section for section in page.split("\n### ")[1:])


@pytest.mark.slow
def test_the_api_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testfile(str(ROOT / "docs" / "api.md"), module_relative=False)
    assert (failed, tried > 20) == (0, True)
