"""The contract between the ways of writing: whoever reads MLflow sees the same runs from each."""

import json
import math
import re
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from PIL import Image
from sqlalchemy import event

from benchmarks.tracking.servers import start_ui
from causal_tasks import Graph
from causal_tasks.records import Outcome
from dashboards.mlflow import internals
from dashboards.mlflow.files.packing import pack_outcome, unpack_outcome
from dashboards.mlflow.runs import Run
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.ui.pages import Page
from dashboards.mlflow.writers import client as client_writer
from dashboards.mlflow.writers.http import BULK_PATH
from dashboards.mlflow.writers.rows import DESCRIPTION_TAG, PACKED_TAG_PREFIX
from dashboards.mlflow.writers.selection import open_bulk_writer
from dashboards.mlflow.writers.sql import SqlWriter
from tests.examples import graph
from tests.mlflow_stores import MlflowServer, mirror_runs, postgresql, run_of, use_client_only
from tests.specs import mlflow_runs

slow = pytest.mark.slow
AWKWARD = 'O\'Brien "x" \\N \t\n %s :name ? {} é 🙂 \0 \ud800'
FORMAT_1 = (
    "eAE1jrEOgzAMRP/Fcxi6MvRHEIOTuNQCYmScLoh/rwPtdnd+uvMBL9EVDfpHAKmWZCXoD9gNre7Qg8wQgFRF3bg0xUQR03zbTSVi5IWNyfFSl8"
    "XxD2cqyYuGMUDmHSclWqmYIy0qYo0exjPApLi922SRfIWAPhPBMcrTlQy/KEDXPWH0iz8dOfvIf3Lmkm/tlabVvLI9c34Be0FJVA=="
)
TRUTH = Graph("abc", [("a", "b")], forbidden=[("c", "b")])


def summary_of(mean, status="FINISHED"):
    page = Page("Means.", dataset=(AWKWARD, "0123abcd"))
    if status != "RUNNING":
        page = replace(page, images={0: lambda: Image.new("RGB", (40, 30))}, tables={"trials.json": {"seed": [0, 1]}})
    revision = str(mean) if status == "RUNNING" else f"{mean}final"
    metrics = [("f1", mean, 0)]
    return Run("summary", revision, "pc", status, 1, 3, {"method": "pc"}, metrics, page=lambda _: page, is_summary=True)


def list_examples():
    special = {"nan": math.nan, "up": math.inf, "down": -math.inf, "tiny": 5e-324, "third": 1 / 3, "a@b=(c)": 1}
    trials = [
        run_of(
            "full",
            truth=TRUTH,
            graph=graph("a-->b c-->b"),
            probabilities=[("a", "b", 1 / 3), ("c", "b", 0.9)],
            evidence=[("a", "b", "supported")],
            notes=["=1+1 é"],
        ),
        run_of("special", metrics=special, undefined={"sid": AWKWARD}),
        run_of("steps", metrics={"loss": 0.5}, steps=[{"loss": 2.0, "x": math.nan}, {"loss": 1.0, "x": math.nan}]),
        run_of("failed", status="failed", graph=None, metrics={}, error=AWKWARD, traceback="Traceback\n  line 1"),
        run_of("timeout", status="timeout", graph=None, metrics={}, error="Too slow."),
        replace(
            run_of("awkward", dataset=AWKWARD[:-3]), parameters={"a b/c": AWKWARD, "long": "x" * 9000, "none": None}
        ),
        replace(run_of("repeats"), metrics=[("a", 1, 0), ("a", 1, 0), ("a", 3, 1), ("a", 2, 1)]),
    ]
    return [replace(run, is_one_of_many=True) for run in trials]


def write_history(folder, name):
    """Write runs, and then change them in every way that a sweep can. Meanwhile the user writes notes."""
    examples = list_examples()
    first = [*examples, run_of("outdated"), summary_of(0.25, "RUNNING")]
    (experiment,) = mirror_runs(folder, first, name=name).experiment_ids.values()
    client = Tracking.from_folder(folder).open_client()
    for run in client.search_runs([experiment]):
        if run.data.tags.get("trial") in ("outdated", None):
            client.set_tag(run.info.run_id, DESCRIPTION_TAG, "my note")
    second = [*examples, run_of("outdated", dataset="new"), summary_of(0.5, "RUNNING"), summary_of(0.75)]
    second[1] = replace(second[1], name="renamed")
    status = mirror_runs(folder, second, name=name)
    assert (status.backlog, status.refusal) == (0, None)
    return {run.data.tags["causal_sweeps.content"]: describe(client, run) for run in client.search_runs([experiment])}


def describe(client, run):
    """All that the client tells of a run, but for what follows from its id and from who wrote it."""
    info = run.info

    def without_ids(text):
        return re.sub(r"experiments/\d+", "", text.replace(info.run_id, ""))

    own_tags = (PACKED_TAG_PREFIX, "mlflow.causal_sweeps.mark", "mlflow.causal_sweeps.described")
    with tempfile.TemporaryDirectory() as folder:
        client.download_artifacts(info.run_id, "", folder)
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        files = {re.sub(r"\+[-0-9a-f]{36}", "", path.name): path.read_bytes() for path in paths}
    if info.run_name == "renamed":
        # A picture that is drawn on demand follows its run's name.
        del files["graph.svg"]
    return {
        "info": (info.run_name, info.status, info.start_time, info.end_time, info.user_id, info.lifecycle_stage),
        "params": run.data.params,
        "tags": {name: without_ids(text) for name, text in run.data.tags.items() if not name.startswith(own_tags)},
        "latest": {name: repr(value) for name, value in run.data.metrics.items()},
        "history": {
            name: sorted((m.step, m.timestamp, repr(m.value)) for m in client.get_metric_history(info.run_id, name))
            for name in run.data.metrics
        },
        "inputs": [
            (each.dataset.to_dictionary(), [tag.value for tag in each.tags]) for each in run.inputs.dataset_inputs
        ],
        "listed": [(each.path, each.is_dir) for each in client.list_artifacts(info.run_id)],
        "files": files,
    }


@pytest.fixture(scope="module")
def expected(tmp_path_factory, _mlflow_schema_built_once):
    with pytest.MonkeyPatch.context() as patch:
        use_client_only(patch)
        return write_history(tmp_path_factory.mktemp("client"), "client")


@pytest.fixture(scope="module")
def start(tmp_path_factory, _mlflow_schema_built_once):
    """A function that returns the address of a kind of store, which it starts the first time."""
    addresses = {}

    def start_store(kind):
        folder = tmp_path_factory.mktemp("store")
        if kind == "postgresql":
            return stack.enter_context(postgresql())
        Tracking(folder, None).open_client()
        store = find("postgresql") if kind == "our server on postgresql" else None
        return stack.enter_context(MlflowServer(folder, store, is_ours=kind != "plain server")).url

    def find(kind):
        if kind not in addresses:
            addresses[kind] = start_store(kind)
        return addresses[kind]

    with ExitStack() as stack:
        yield find


OTHER_STORES = ("postgresql", "our server", "our server on postgresql")


@pytest.mark.parametrize("kind", ["embedded", *(pytest.param(kind, marks=slow) for kind in OTHER_STORES)])
def test_a_bulk_writer_gives_the_runs_that_the_client_gives(kind, expected, start, tmp_path, monkeypatch):
    if kind != "embedded":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", start(kind))
    monkeypatch.setattr(client_writer.ClientWriter, "create_run", lambda *_: pytest.fail("The client was used."))
    found = write_history(tmp_path, kind)
    assert len(expected) == 9
    assert found == expected
    assert expected["summary/0.75final"]["tags"][DESCRIPTION_TAG] == "my note"
    assert sorted(expected[run_of("full").content]["files"]) == [
        "edges.csv",
        "evidence.csv",
        "graph.svg",
        "notes.txt",
        "probabilities.csv",
    ]
    # Only the two runs that are not of a large sweep have files on disk, unless a server keeps them.
    assert len(list(tmp_path.glob("mlartifacts/*/artifacts/graph.svg"))) == (0 if "server" in kind else 2)


@slow
def test_a_plain_server_gets_the_same_runs_through_the_client(expected, start, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", start("plain server"))
    assert open_bulk_writer(Tracking.from_folder(tmp_path).open_client()) is None
    found = write_history(tmp_path, "plain")
    assert {key: run["latest"].keys() for key, run in found.items()} == {
        key: run["latest"].keys() for key, run in expected.items()
    }
    assert {key: run["files"] for key, run in found.items()} == {key: run["files"] for key, run in expected.items()}


def test_the_installed_schema_is_known_and_another_is_not(tmp_path):
    client = Tracking.from_folder(tmp_path).open_client()
    assert isinstance(open_bulk_writer(client), SqlWriter)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'later'")
    assert open_bulk_writer(client) is None


def test_sorting_by_a_metric_takes_work_in_proportion_to_the_runs(tmp_path):
    client = Tracking.from_folder(tmp_path).open_client()
    statements = []
    # This connection stands for a server that was started before the first run was written.
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as server:
        server.execute("SELECT * FROM runs")
        mirror_runs(tmp_path, [replace(run_of(f"t{number}"), is_one_of_many=True) for number in range(400)])
        engine = internals.get_client_store(client).engine
        event.listen(engine, "before_cursor_execute", lambda _, __, *query: statements.append(query[:2]))
        client.search_runs(["1"], "tags.status = 'ok'", max_results=5, order_by=["metrics.f1 DESC"])
        thousands_of_steps = []
        server.set_progress_handler(lambda: thousands_of_steps.append(1), 1000)
        assert len(server.execute(*next(each for each in statements if "DISTINCT" in each[0])).fetchall()) == 6
    # Comparing every run with every other takes more than 400 * 400 steps.
    assert len(thousands_of_steps) < 100


def test_one_faulty_run_among_many_holds_up_no_other_and_a_failing_writer_leaves_all_to_the_client(
    tmp_path, monkeypatch
):
    runs = [replace(run_of(f"t{number}"), is_one_of_many=True) for number in range(40)]
    runs[21] = replace(runs[21], metrics=[("f1", "no number", 0)])
    status = mirror_runs(tmp_path, runs)
    assert (status.written, status.backlog, "no number" in status.refusal) == (39, 1, True)
    monkeypatch.setattr(SqlWriter, "apply", lambda *_: 1 / 0)
    assert mirror_runs(tmp_path, [run_of("t21"), run_of("t40")]).backlog == 0
    assert [run.info.status for run in mlflow_runs(tmp_path)] == ["FINISHED"] * 41


def test_drawn_files_lie_beside_the_users_own_and_follow_a_moved_workspace(tmp_path):
    (old := tmp_path / "old").mkdir()
    mirror_runs(old, [replace(run_of("trial"), is_one_of_many=True)])
    new = old.rename(tmp_path / "new")
    client = Tracking.from_folder(new).open_client()
    run_id = mlflow_runs(new)[0].info.run_id
    picture = download_artifacts(run_id=run_id, artifact_path="graph.svg", tracking_uri=client.tracking_uri)
    assert Path(picture).read_text().startswith("<svg")
    assert not (new / "mlartifacts" / run_id).exists()
    client.log_text(run_id, "mine", "notes/mine.txt")
    folder = Path(client.download_artifacts(run_id, ""))
    assert sorted(path.name for path in folder.rglob("*.*")) == ["edges.csv", "graph.svg", "mine.txt"]
    with pytest.raises(Exception, match="missing"):
        client.download_artifacts(run_id, "missing.svg")


def test_an_outcome_spans_tags_up_to_a_limit_and_the_first_format_still_opens():
    def outcome_of(nodes):
        names = [f"x{number}" for number in range(nodes)]
        pairs = [(a, b) for a in names for b in names]
        return Outcome("ok", graph=Graph(names), probabilities=[[a, b, 1 / (3 + n)] for n, (a, b) in enumerate(pairs)])

    tags = pack_outcome(outcome_of(30), TRUTH)
    outcome, truth = unpack_outcome(tags)
    assert (len(tags) > 1, outcome.probabilities, truth) == (True, outcome_of(30).probabilities, TRUTH)
    assert pack_outcome(outcome_of(100), None) == {}
    assert unpack_outcome({f"{PACKED_TAG_PREFIX}0": FORMAT_1})[0].graph == graph("a-->b")


def post(address, action, body, **headers):
    with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): each for name, each in headers.items()
        }
        connection.request("POST", f"{BULK_PATH}/{action}", json.dumps(body), headers)
        return connection.getresponse().status


@slow
def test_the_bulk_route_has_the_servers_guards_and_takes_only_valid_changes_to_one_experiment(start):
    address = start("our server")
    client = MlflowClient(address)
    own, other = client.create_experiment("guarded"), client.create_experiment("other")
    others_run = client.create_run(other).info.run_id
    run = {"run_id": "a" * 32, "name": "n", "status": "FINISHED", "start_time": 1, "end_time": 2, "dataset": None}
    run |= {"parameters": {}, "metrics": [], "tags": {}}

    def apply(changes, experiment=own, **headers):
        return post(address, "apply", {"experiment_id": experiment, "changes": changes}, **headers)

    assert apply({"runs": [run]}, Host="evil.example") == 403
    assert apply({"runs": [run]}, Origin="http://evil.example") == 403
    assert post(address, "read", {"experiment_id": own}, Origin="http://evil.example") == 403
    assert apply({"runs": [run]}, Content_Type="text/plain") == 400
    assert apply({"runs": [run]}, experiment="999") == 404
    faults = [{"run_id": "../../x"}, {"run_id": others_run}, {"tags": {"../a": ""}}, {"status": "DONE"}]
    assert [apply({"runs": [run, run | {"run_id": "b" * 32} | fault]}) for fault in faults] == [400] * 4
    assert apply({"deleted": [others_run]}) == 400
    assert (client.search_runs([own]), client.get_run(others_run).info.lifecycle_stage) == ([], "active")
    assert (apply({"runs": [run]}), len(client.search_runs([own]))) == (200, 1)


@slow
def test_a_plain_server_on_the_embedded_store_draws_through_the_plug_in(tmp_path):
    mirror_runs(tmp_path, [replace(run_of("trial"), is_one_of_many=True)])
    run_id = mlflow_runs(tmp_path)[0].info.run_id
    with MlflowServer(tmp_path) as server, closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("GET", f"/get-artifact?path=graph.svg&run_uuid={run_id}")
        assert connection.getresponse().read().startswith(b"<svg")
        connection.request("GET", f"/ajax-api/2.0/mlflow/artifacts/list?run_uuid={run_id}")
        assert [each["path"] for each in json.load(connection.getresponse())["files"]] == ["edges.csv", "graph.svg"]


@slow
def test_runs_that_a_workspace_sent_to_its_own_ui_keep_their_files_without_it(tmp_path, monkeypatch):
    Tracking.from_folder(tmp_path).open_client()
    with start_ui(tmp_path) as address, monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", address)
        mirror_runs(tmp_path, [run_of("drawn"), replace(run_of("stored"), pack=dict)])
    assert mirror_runs(tmp_path, [run_of("later")]).refusal is None
    client = Tracking.from_folder(tmp_path).open_client()
    assert [len(client.list_artifacts(run.info.run_id)) for run in mlflow_runs(tmp_path)] == [2, 2, 2]
