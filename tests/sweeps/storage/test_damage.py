"""Stores that are damaged, moved, full or read-only: each gets advice, and none a traceback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from causal_tasks import InputError
from dashboards.mlflow.store import Tracking
from sweeps import run_sweep
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from tests.cluster.test_connection import can_run
from tests.processes import PROGRAM, ROOT
from tests.specs import SCRIPTED, assert_mirrored_once, mlflow_runs, spec, write_spec


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("workspace_format_5.zip"), tmp_path)
    return tmp_path / "ws"


def overwrite(path, start, length):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * length)


@pytest.mark.parametrize("is_current", [False, True])
def test_a_ledger_that_is_damaged_anywhere_gives_its_results_or_advice(stored, cli, is_current):
    if is_current:
        Ledger(Workspace.from_folder(stored), write=True).__exit__()
    path = stored / "ledger.db"
    whole = path.read_bytes()
    expected = cli("results", "stored", "--workspace", stored)[1]
    refusals = 0
    for start in range(0, len(whole), 4096):
        path.write_bytes(whole)
        overwrite(path, start, 4096)
        status, out, err = cli("results", "stored", "--workspace", stored)
        assert (status, out) == (0, expected) or (status == 2 and "it is damaged" in err and "move it aside" in err)
        refusals += status == 2
    assert refusals > 3


@pytest.mark.parametrize("damage", [(0, 100), (4096, 200_000)])
def test_a_damaged_mlflow_store_is_named_and_the_advice_works(stored, cli, damage):
    overwrite(stored / "mlflow.db", *damage)
    for command, expected in (("sync", 1), ("ui", 2)):
        status, _, err = cli(command, "--workspace", stored)
        assert status == expected
        assert "mlflow.db is damaged" in err
    (stored / "mlflow.db").unlink()
    assert cli("sync", "--tracking", "summaries", "--workspace", stored)[0] == 0
    assert mlflow_runs(stored, "stored/summary")


def test_a_damaged_cache_is_named(stored, cli):
    overwrite(stored / "llm_cache.db", 4096, 20_000)
    status, _, err = cli("cache", "export", stored / "out.jsonl", "--workspace", stored)
    assert status == 2
    assert "llm_cache.db: it is damaged" in err


def test_a_workspace_that_is_renamed_stops_the_run_and_loses_nothing(tmp_path, monkeypatch):
    old, new = tmp_path / "old", tmp_path / "new"
    document = spec({"method": SCRIPTED, "seconds": 0.2}, seeds=8)
    commit = Ledger.commit

    def rename_once_mirrored(ledger, records):
        commit(ledger, records)
        if not new.exists() and list(old.glob("mlartifacts/*/artifacts/*")):
            old.rename(new)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "commit", rename_once_mirrored)
        # The mirror must have started before the trials end.
        Tracking.from_folder(tmp_path).open_client()
        with pytest.raises(InputError, match="was moved or deleted"):
            run_sweep(document, old, cpus=1, progress=False)
    assert_mirrored_once(new, run_sweep(document, new, cpus=1, progress=False))
    assert len(list(new.glob("mlartifacts/*/artifacts/graph.svg"))) == 8


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_is_told_in_a_line():
    with Path("/dev/full").open("w") as full:
        finished = subprocess.run([*PROGRAM, "prompts"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (finished.returncode, len(finished.stderr.splitlines())) == (2, 1)
    assert "No space left" in finished.stderr


def run_with_mounts(mounts, *command, **options):
    prefix = ["unshare", "--mount", "--map-root-user", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    if not can_run(*prefix, "true"):
        pytest.skip("needs permission to make a mount namespace")
    return subprocess.run([*prefix, *map(str, command)], capture_output=True, text=True, timeout=400, **options)


@pytest.mark.slow
@pytest.mark.parametrize("size", ["4k", "1100k", "2m"])
def test_a_workspace_on_a_disk_that_fills_is_told_in_a_line(tmp_path, size):
    (disk := tmp_path / "disk").mkdir()
    command = *PROGRAM, "run", write_spec(tmp_path, spec(seeds=300)), "--cpus", 1, "--workspace", disk / "ws"
    finished = run_with_mounts(f"mount -t tmpfs -o size={size} none {disk}", *command)
    assert finished.returncode == 2, finished.stderr
    assert "free some space" in finished.stderr.splitlines()[-1]
    assert "Traceback" not in finished.stderr


@pytest.mark.slow
def test_compiled_methods_run_with_a_read_only_installation_and_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    mounts = f"mount -t tmpfs -o ro none {home} && mount --bind -o ro {ROOT} {ROOT}"
    script = (
        "import causal_tasks as ct, causal_tasks.methods.calibrated.method;"
        "print(len(ct.discover(ct.simulate('cancer'), 'boss').graph.edges))"
    )
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(scratch)}
    finished = run_with_mounts(mounts, sys.executable, "-c", script, env=environment, cwd=home)
    assert finished.returncode == 0, finished.stderr
    assert int(finished.stdout) > 0
    assert list(scratch.glob("causal-sweeps-numba-*/*/*.nbi"))
