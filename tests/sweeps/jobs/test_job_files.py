"""What `submit` sends and `job fetch` brings back. `make test-cluster` runs real jobs."""

import io
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from causal_tasks import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from sweeps import load_results
from sweeps.jobs import snapshot
from sweeps.jobs.package import INPUTS_FOLDER, JobRequest, load_packed_spec, pack_job, read_request
from sweeps.spec.document import load_spec
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of
from tests.processes import free_port
from tests.specs import spec, write_spec
from tests.sweeps.storage.test_ledger import stored  # noqa: F401

PLUG_IN = """
from causal_tasks import Graph, Method, Result

def run(dataset, prior, settings, context):
    from packed_helpers import edges
    return Result(Graph(dataset.names, edges.NONE))

MINE = Method(run)
"""


def test_a_packed_plans_the_same_trials_anywhere_and_holds_nothing_else(tmp_path, monkeypatch):
    own, data, project = tmp_path / "own", tmp_path / "own" / "second folder", tmp_path / "own" / "project"
    for folder in (data / "β study", project / "packed_helpers"):
        folder.mkdir(parents=True)
    frame_of(load_graph("cancer").graph, rows=40).to_csv(data / "β study" / "data.csv", index=False)
    (own / "g.csv").write_text("cause,effect\nSmoker,Cancer\n")
    files = {"packed_method.py": PLUG_IN, "packed_helpers/edges.py": "NONE = ()", "secret.py": "", ".gitignore": "*"}
    for name, text in files.items():
        (project / name).write_text(text)
    document = spec(
        {"method": "packed_method:MINE"},
        {"method": "prior_only", "prior": "p"},
        datasets=[{"table": "β study/data.csv", "graph": "cancer"}, {"graph": "../g.csv", "simulate": {}}],
        priors={"p": {"source": "file", "path": str(own / "g.csv")}},
    )
    del document["name"]
    monkeypatch.setattr(sys, "path", list(sys.path))
    loaded = load_spec(write_spec(project, document).rename(project / "named.yaml"), data)
    pack_job(tmp_path / "package.zip", order := JobRequest("run", "named", options={"cpus": 2}), loaded)
    expected = [(trial.key, trial.labels) for trial in make_plan(loaded).trials]
    shutil.rmtree(own)
    del sys.modules["packed_method"]
    with zipfile.ZipFile(tmp_path / "package.zip") as package:
        package.extractall(tmp_path / "head")
        assert not [name for name in package.namelist() if "secret" in name or "gitignore" in name]
    plan = make_plan(load_packed_spec(tmp_path / "head" / INPUTS_FOLDER))
    assert (plan.name, [(trial.key, trial.labels) for trial in plan.trials]) == ("named", expected)
    assert plan.trials[0].labels.dataset == "β study"
    assert (tmp_path / "head" / INPUTS_FOLDER / "packed_helpers" / "edges.py").exists()
    assert read_request(tmp_path / "head") == order


def received(workspace):
    with tempfile.NamedTemporaryFile() as file:
        snapshot.write(Workspace(workspace), [], Path(file.name))
        return io.BytesIO(file.read())


def test_a_snapshot_is_a_workspace_that_replaces_only_an_earlier_snapshot(stored, tmp_path_factory):  # noqa: F811
    copy = Workspace(tmp_path_factory.mktemp("copy"))
    (copy.folder / "notes.txt").write_text("mine")
    for _ in range(2):
        snapshot.unpack(received(stored), copy)
        assert load_results("stored", copy.folder).equals(load_results("stored", stored))
    assert ((copy.folder / "notes.txt").read_text(), len(list(copy.folder.glob("tables/*.npz")))) == ("mine", 1)
    with pytest.raises(InputError, match="did not arrive whole"):
        snapshot.unpack(io.BytesIO(received(stored).read()[:-50]), copy)
    with closing(sqlite3.connect(copy.ledger_path)) as database, database:
        database.execute("UPDATE sweeps SET planned = 0")
    for folder in (copy.folder, stored):
        with pytest.raises(InputError, match="holds results of its own"):
            snapshot.unpack(received(stored), Workspace(folder))


def test_wrong_addresses_are_told_apart(cli, monkeypatch):
    monkeypatch.delenv("RAY_API_SERVER_ADDRESS", raising=False)
    url = f"http://127.0.0.1:{free_port()}"
    for arguments, message in {
        ("submit", "demo"): "Name Ray's dashboard with --address",
        ("submit", "demo", "--address", "127.0.0.1:6379"): "must be the URL of Ray's dashboard",
        ("job", "list", "--address", url): f"No Ray Jobs server answers at {url}",
    }.items():
        status, _, said = cli(*arguments)
        assert (status, message in said, len(said.splitlines())) == (2, True, 1)
