import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from causal_tasks import InputError
from sweeps import load_results
from sweeps.storage import ledger_schema
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from tests.reports import reported

FORMAT_1 = Path(__file__).with_name("workspace_format_1")


@pytest.fixture
def stored(tmp_path):
    """A workspace as format 1 wrote it. Never regenerate it: it stands for what users have on their disks."""
    shutil.copytree(FORMAT_1 / "tables", tmp_path / "tables")
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript((FORMAT_1 / "ledger.sql").read_text())
    return tmp_path


def test_a_format_1_workspace_opens_whole_and_its_trials_run_again(stored, cli):
    results = load_results("stored", stored)
    assert list(results.method) == ["pc", "pc_prior", "prior_only"] * 2
    assert results.f1.notna().all()
    for key in results.trial:
        assert cli("rerun", key, "--workspace", stored)[2] == "The graph equals the stored one.\n"
    table = reported(cli, "stored", stored / "report", "--workspace", stored)
    assert table("scores-1").f1_trials.sum() == 6


def test_a_reader_migrates_a_copy_and_a_writer_the_file(stored, monkeypatch):
    def version():
        with closing(sqlite3.connect(stored / "ledger.db")) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    monkeypatch.setattr(ledger_schema, "MIGRATIONS", (*ledger_schema.MIGRATIONS, "CREATE TABLE later (x);"))
    assert (len(load_results("stored", stored)), version()) == (6, 1)
    with Ledger(Workspace.from_folder(stored), write=True) as ledger:
        assert (len(ledger.read_records("stored")), version()) == (6, len(ledger_schema.MIGRATIONS))


def test_a_newer_or_damaged_ledger_is_refused_untouched(stored):
    with closing(sqlite3.connect(stored / "ledger.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        load_results("stored", stored)
    (stored / "ledger.db").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="Cannot open the ledger"):
        Ledger(Workspace.from_folder(stored), write=True)
    assert (stored / "ledger.db").read_bytes() == b"not a database" * 100


def test_reading_creates_nothing(tmp_path, cli):
    assert cli("plan", "demo", "--workspace", tmp_path / "new")[0] == 0
    assert cli("status", "--workspace", tmp_path / "new")[0] == 0
    assert cli("results", "demo", "--workspace", tmp_path / "new")[0] == 2
    assert not list(tmp_path.iterdir())


def test_a_second_driver_is_refused_while_readers_are_welcome(stored, cli):
    with Workspace.from_folder(stored).lock_for_writing():
        status, _, message = cli("run", "demo", "--workspace", stored)
        assert (status, "Another sweep is running" in message) == (2, True)
        assert "running" in cli("status", "--workspace", stored)[1]
    assert "finished" in cli("status", "--workspace", stored)[1]
