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

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = "docs/getting-started/tutorial.md"
OWN_METHOD = "docs/guides/own-method.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def save_files(page, folder):
    """Write the files that a page tells its reader to save."""
    text = (ROOT / page).read_text(encoding="utf-8")
    for name, content in re.findall(r"as\s`(\S+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(content)


SCHEMA = json.loads((ROOT / "docs" / "spec.schema.json").read_text())
SPECS = [text for page in PAGES for text in blocks(page, "yaml") if re.search("methods:|memorisation:|fits:", text)]


NEEDS_THE_CATALOGUE = "extends: leaderboard"


@pytest.mark.parametrize(
    "text",
    [pytest.param(text, marks=pytest.mark.slow) if NEEDS_THE_CATALOGUE in text else text for text in SPECS],
    ids=len,
)
def test_example_specs_plan_in_a_new_workspace(tmp_path, text, cli, request):
    if NEEDS_THE_CATALOGUE in text:
        request.getfixturevalue("catalogue")
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "one.txt").write_text("A finding.")
    (tmp_path / "patients.variables.yaml").write_text("tiers: [[age, sex]]")
    save_files(TUTORIAL, tmp_path)
    save_files(OWN_METHOD, tmp_path)
    status, out, err = cli("plan", write_spec(tmp_path, text), "--workspace", tmp_path / "new")
    assert status == 0, err
    assert re.search(r"[1-9]\d* to run|Optuna trials", out)


@pytest.mark.slow
def test_the_tutorial_runs(ray_cluster, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_files(TUTORIAL, tmp_path)
    for line in "".join(blocks(TUTORIAL, "sh")).splitlines():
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
    (tmp_path / "own.py").write_text(blocks(OWN_METHOD, "python")[0])
    script = "".join(blocks("docs/reference/python.md", "python"))
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert "age --> tau" in finished.stdout, finished.stderr
    assert re.search(r"asia +own:CORRELATED +0\.\d", finished.stdout)


def test_the_dscm_example_runs(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "patients.csv").write_text(cli("simulate", "neuropathic_conditioned", "--set", "rows=200")[1])
    names = {}
    exec(blocks("docs/reference/deep-scms.md", "python")[0], names)
    assert names["older"].tau.mean() > names["frame"].tau.mean()
    (tmp_path / "model.yaml").write_text(blocks("docs/reference/deep-scms.md", "yaml")[0])
    assert read_description("model.yaml")[0].to_graph().edges


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize(
    ("link", "extra_page", "complaint"),
    [
        ("index.md#title", False, None),
        ("index.md#nowhere", False, "#nowhere"),
        ("nowhere.md", False, "nowhere.md"),
        ("index.md", True, "extra.md"),
    ],
)
def test_the_site_refuses_broken_links_and_unlisted_pages(tmp_path, link, extra_page, complaint):
    settings = yaml.safe_load((ROOT / "mkdocs.yml").read_text()) | {"nav": ["index.md"], "theme": "mkdocs"}
    (tmp_path / "mkdocs.yml").write_text(yaml.safe_dump(settings))
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "index.md").write_text(f"# Title\n\n[A link]({link})")
    if extra_page:
        (tmp_path / "docs" / "extra.md").touch()
    command = [sys.executable, "-m", "mkdocs", "build", "--strict"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (finished.returncode != 0) == bool(complaint), finished.stderr
    assert not complaint or complaint in finished.stderr


def test_the_api_page_is_current_and_every_name_has_an_example():
    page = api_page.format_page()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == page, "Run `make docs`."
    assert all(">>> " in section for section in page.split("\n### ")[1:])


@pytest.mark.slow
def test_the_api_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testfile(str(ROOT / "docs" / "api.md"), module_relative=False)
    assert (failed, tried > 20) == (0, True)
