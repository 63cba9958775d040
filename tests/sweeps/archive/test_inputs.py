"""A sweep's inputs are kept as they were, in a form that gives the same trials in another folder."""

import shutil
import zipfile
from pathlib import Path

import pytest

from causal_tasks.llm.credential_finder import CredentialFinder
from sweeps.spec.document import load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.registration import register_sweep
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.archives import PRIVATE_VALUE, find_members, git, make_table, read_members, write_study
from tests.specs import spec, write_spec

KEY = "sk-made-up-0123456789abcdef"


@pytest.fixture(autouse=True)
def author(tmp_path, monkeypatch):
    folder = write_study(tmp_path / "author")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder.parent))
    return folder


def register(document, data=None):
    """Enter a sweep in the workspace, as a run does before its first trial."""
    plan = make_plan(load_spec(document, data))
    workspace = Workspace.from_folder(None)
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        register_sweep(plan, plan.trials, workspace, ledger)
        return plan, ledger.read_spec(plan.name)[1]


@pytest.mark.parametrize(
    ("datasets", "data"),
    [
        ([{"tables": "{root}/sets"}], None),
        ([{"tables": "../sets"}, {"tables": "."}], None),
        ([{"tables": "real"}], "../sets"),
        ([{"table": "{root}/sets/*/data.csv", "graph": "~/outside/truth.csv"}], None),
        ([{"table": ["{root}/sets/x/data.csv", "../sets/y/data.csv", "data.csv"], "graph": "graph.csv"}], None),
        ([{"table": "../sets/x/rows.csv"}, {"table": "{root}/sets/y/rows.csv"}, {"table": "rows.csv"}], None),
        ([{"table": "x/data.csv", "graph": "{root}/study/chain.csv", "variables": "spec.yaml"}], "../sets"),
    ],
)
def test_the_portable_spec_gives_the_same_trials_elsewhere(author, cli, tmp_path, datasets, data):
    for number, folder in enumerate([author, author.parent / "sets/x", author.parent / "sets/y"]):
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("data.csv", "rows.csv"):
            make_table().iloc[: 50 - number].to_csv(folder / name, index=False)
        shutil.copyfile(author / "chain.csv", folder / "graph.csv")
        (folder / "my_prior.csv").write_text(f"cause,effect,probability\na,b,0.{7 + number}\n")
    Path("spec.yaml").write_text("tiers: [[a]]")
    written = str(datasets).replace("{root}", str(author.parent))
    methods = "[{method: pc}, {method: pc_prior, prior: p}]"
    Path("s.yaml").write_text(f"{{datasets: {written}, priors: {{p: {{source: folder}}}}, methods: {methods}}}")
    if "rows.csv" in written:
        Path("s.yaml").write_text(f"{{datasets: {written}, methods: [{{method: pc}}]}}")
    plan, details = register("s.yaml", data)
    assert cli("export", "s", "--out", tmp_path / "private.zip")[0] == 0
    assert cli("export", "s", "--out", tmp_path / "whole.zip", "--tables")[0] == 0
    assert find_members(tmp_path / "private.zip", PRIVATE_VALUE) == find_members(tmp_path / "whole.zip", tmp_path) == []

    shutil.rmtree(author.parent / "sets")
    shutil.rmtree(author.parent / "outside")
    with zipfile.ZipFile(tmp_path / "whole.zip") as archive:
        archive.extractall(tmp_path / "reader")
    inputs = details["inputs"]
    folder = (tmp_path / "reader/inputs").rename(tmp_path / (inputs["folder_name"] or "elsewhere"))
    again = make_plan(load_spec(folder / inputs["spec_name"]))
    assert again.name == "s"
    assert [(t.key, t.labels.dataset) for t in again.trials] == [(t.key, t.labels.dataset) for t in plan.trials]


def test_the_commit_is_dirty_only_for_changes_and_for_untracked_inputs(author):
    path = write_spec(author, spec())
    assert register(path)[1]["git"] is None
    git(author, "init")
    git(author, "add", "chain.csv")
    git(author, "commit", "-m", "Start")
    assert register(path)[1]["git"]["dirty"]
    git(author, "add", "spec.yaml")
    git(author, "commit", "-m", "Add the spec")
    assert register(path)[1]["git"] == {"commit": git(author, "rev-parse", "HEAD"), "dirty": False}
    Path("chain.csv").write_text("changed")
    assert register(path)[1]["git"]["dirty"]
    assert register("demo")[1]["git"] is None


def test_a_key_in_the_spec_is_taken_out_and_one_in_a_module_is_refused(author, cli):
    methods = [{"method": "study_methods:CORRELATED", "token": ["", "abcdef0123456789"]}]
    path = write_spec(author, spec(*methods))
    path.write_text(f"# {KEY} for https://me:hunter2@example.org\n{path.read_text()}")
    register(path)
    status, _, err = cli("export", "test", "--out", "out.zip")
    assert status == 0
    assert "1 of the trials cannot be verified: their settings held a credential" in err
    for secret in (KEY, "hunter2", "abcdef0123456789"):
        assert find_members("out.zip", secret) == []

    before = Path("out.zip").read_bytes()
    Path("study_tools/__init__.py").write_text('API_KEY = "fedcba9876543210"\n')
    register(path)
    status, _, err = cli("export", "test", "--out", "out.zip")
    assert status == 2
    assert "study_tools/__init__.py seems to hold a key" in err
    assert Path("out.zip").read_bytes() == before
    assert not any(b"fedcba" in file.read_bytes() for file in Path(".causal-sweeps/inputs").iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "pip install sk-learn-compatible-estimators",
        'url = f"https://{user}:{password}@{host}"',
        "git clone ssh://git@example.org/study",
        'key = os.environ["OPENAI_API_KEY"]',
        '{"max_tokens": 4000, "key": "0123456789abcdef0123"}',
        "see http://localhost:8080 or write to a@example.org",
    ],
)
def test_ordinary_text_is_no_credential(text):
    assert not CredentialFinder("").has_credential(text.encode())


def test_the_value_of_a_variable_that_the_spec_names_is_a_credential(monkeypatch):
    monkeypatch.setenv("LAB", "correct-horse-battery")
    assert CredentialFinder("llms: {m: {api_key_env: LAB}}").has_credential(b"x = 'correct-horse-battery'")
    assert not CredentialFinder("").has_credential(b"x = 'correct-horse-battery'")


def test_other_code_is_never_packed_in_place_of_a_lost_copy(cli):
    register("sweep.yaml")
    shutil.rmtree(".causal-sweeps/inputs")
    assert cli("export", "sweep", "--out", "out.zip")[0] == 0
    assert "inputs/study_methods.py" in read_members("out.zip")
    Path("study_methods.py").write_text("")
    status, _, err = cli("export", "sweep", "--out", "other.zip")
    assert (status, Path("other.zip").exists()) == (2, False)
    assert "study_methods.py has changed or gone" in err


def test_an_archive_is_written_whole_and_over_no_other_file(cli, author, monkeypatch):
    register("sweep.yaml")
    assert "not an earlier archive" in cli("export", "sweep", "--out", "data.csv")[2]
    assert "Did you mean 'sweep'" in cli("export", "swep", "--out", "out.zip")[2]
    files = set(author.iterdir())

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "write", fail)
    assert cli("export", "sweep", "--out", "out.zip")[::2] == (
        2,
        "error: Cannot write out.zip: No space left on device.\n",
    )
    assert set(author.iterdir()) == files
