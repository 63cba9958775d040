"""Every command that reads a workspace, on a workspace of each released format.

Never regenerate the archives: they stand for what users have on their disks. That of format 3 has the LLM cache,
families and models in format 1. That of format 5 has the cache and models in format 2, an MLflow store that lacks its
files, and made-up credentials in `extra_body`.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from dashboards.mlflow.store import Tracking
from sweeps import load_results, run_sweep
from tests.specs import mlflow_runs

CREDENTIAL = b"not-a-real-key"


def unpack(number, folder, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"workspace_format_{number}.zip"), folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CAUSAL_SWEEPS_WORKSPACE", str(folder / "ws"))
    spec = folder / "spec.yaml"
    spec.write_text(spec.read_text().replace("Bearer not-a-real-key-0002", "os.environ/HEADER"))
    spec.write_text(spec.read_text().replace("not-a-real-key-0001", "os.environ/MY_KEY"))
    return folder / "ws"


def read_version(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.slow
@pytest.mark.parametrize("number", [3, 5])
def test_every_reading_command_works_and_changes_no_store(number, tmp_path, monkeypatch, cli):
    workspace = unpack(number, tmp_path, monkeypatch)
    stores = [workspace / name for name in ("ledger.db", "llm_cache.db", "families.db")]
    before = [path.read_bytes() for path in stores]
    expected = pd.DataFrame(json.loads(Path("results.json").read_text()))
    assert read_version(stores[0]) == number
    fit = expected.trial[expected.method == "dscm"].iloc[0]
    asked = expected.trial[expected.prior == "asked"].iloc[0]
    commands = [
        ("sync", "--tracking", "trials"),
        ("plan", "spec.yaml"),
        ("status",),
        ("status", "stored"),
        ("show", asked, "--transcript"),
        ("rerun", asked),
        ("rerun", expected.trial[expected.method == "M1"].iloc[0]),
        ("report", "stored", "--out", "report"),
        ("compare", "stored", "stored"),
        ("cache", "export", "all.jsonl"),
        ("cache", "export", "own.jsonl", "--sweep", "stored"),
        ("counterfactual", workspace / "trials" / fit / "model.dscm", "table.csv", "--do", "age+=1"),
        ("results", "stored", "--format", "json"),
    ]
    for command in commands:
        status, out, err = cli(*command)
        assert status == 0, f"{command}: {err}"
        assert CREDENTIAL.decode() not in out + err
    found = pd.DataFrame(json.loads(out))
    pd.testing.assert_frame_equal(found[["trial", "status", "f1"]], expected[["trial", "status", "f1"]])
    assert [path.read_bytes() for path in stores] == before
    runs = mlflow_runs(workspace, "stored")
    assert sorted(run.data.tags["trial"] for run in runs) == sorted(expected.trial)
    client = Tracking.from_folder(workspace).open_client()
    assert all(client.list_artifacts(run.info.run_id) for run in runs)
    written = [*Path("report").rglob("*.*"), Path("all.jsonl"), Path("own.jsonl")]
    assert [path for path in written if CREDENTIAL in path.read_bytes()] == []
    own, every = (set(Path(name).read_text().splitlines()[1:]) for name in ("own.jsonl", "all.jsonl"))
    # An agent that was blocked has replies but no transcript.
    assert own <= every
    assert len(every - own) == (2 if "blocked" in set(expected.status) else 0)


def test_sync_and_plan_read_an_old_workspace_from_their_threads(tmp_path, monkeypatch, cli):
    workspace = unpack(3, tmp_path, monkeypatch)
    assert cli("sync", "--tracking", "trials")[0] == 0
    assert len(mlflow_runs(workspace, "stored")) == len(load_results("stored"))
    assert cli("plan", "spec.yaml")[0] == 0


def test_stored_credentials_are_erased_and_their_replies_are_still_found(tmp_path, monkeypatch, cli):
    workspace = unpack(5, tmp_path, monkeypatch)
    before = load_results("stored").query("prior == 'asked' or method == 'M1'")
    spec = Path("spec.yaml")
    kept = [line for line in spec.read_text().splitlines(True) if "cma" not in line]
    spec.write_text("".join(kept[:-2]) + "tracking: summaries\n")
    after = run_sweep(spec, cpus=1, offline=True, progress=False).query("prior == 'asked' or method == 'M1'")
    assert list(after.status) == ["ok", "ok"]
    assert list(after.f1) == list(before.f1)
    stores = [*workspace.glob("ledger.db*"), *workspace.glob("llm_cache.db*")]
    assert [path.name for path in stores if CREDENTIAL in path.read_bytes()] == []
    assert json.loads(cli("show", before.trial.iloc[0], "--transcript")[1])["transcript"]

    assert cli("cache", "import", "export.jsonl", "--workspace", "other")[0] == 0
    assert all(CREDENTIAL not in path.read_bytes() for path in Path("other").iterdir())
    assert set(run_sweep(spec, "other", cpus=1, offline=True, progress=False).status) == {"ok"}
