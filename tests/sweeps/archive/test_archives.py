"""A study is exported, its author's folder is removed, and a reader verifies it in another folder."""

import json
import shutil
import tempfile
import zipfile
from collections import Counter
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from causal_tasks.records import Labels, Outcome, TrialRecord
from sweeps import load_results, run_sweep
from sweeps.archive.export import export_sweep
from sweeps.archive.sampling import sample_records
from sweeps.storage.reporting import write_report
from sweeps.storage.workspace import Workspace
from tests.archives import (
    PRIVATE_VALUE,
    find_members,
    follow_report,
    git,
    make_table,
    read_members,
    tamper,
    without_mlflow,
    write_study,
)
from tests.specs import assert_same_results

TOKEN = "ghp_madeUp0123456789abcdefghij"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    author = tmp_path_factory.mktemp("author")
    shared = tmp_path_factory.mktemp("shared")
    folder = write_study(author)
    git(folder, "init")
    git(folder, "remote", "add", "origin", f"https://me:{TOKEN}@example.org/study.git")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
    commit = git(folder, "rev-parse", "HEAD")
    workspace = Workspace(folder / ".causal-sweeps")
    with without_mlflow(), chdir(folder):
        results = run_sweep("sweep.yaml", cpus=1, progress=False)
        # What is shared must be what ran.
        Path("study_tools/strength.py").write_text("EDITED_LATER = 1\n")
        (author / "outside" / "prior.csv").unlink()
        export_sweep("sweep", workspace, shared / "private.zip")
        export_sweep("sweep", workspace, shared / "whole.zip", with_tables=True)
        write_report("sweep", workspace, shared / "report", with_inputs=True)
    (shared / "tables").mkdir()
    shutil.copy(folder / "data.csv", shared / "tables")
    shutil.rmtree(author)
    return SimpleNamespace(
        author=author,
        commit=commit,
        results=results,
        private=shared / "private.zip",
        whole=shared / "whole.zip",
        report=shared / "report",
        tables=shared / "tables",
    )


@pytest.fixture(autouse=True)
def _on_another_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_archive_has_the_inputs_as_they_ran_and_nothing_private(study):
    members = read_members(study.private)
    assert {name.removeprefix("inputs/") for name in members if name.startswith("inputs/")} == {
        "spec.yaml",
        "chain.csv",
        "truth.csv",
        "prior.csv",
        "study_methods.py",
        "study_simulator.py",
        "study_tools/__init__.py",
        "study_tools/strength.py",
        "study_tools/scale.json",
    }
    manifest = json.loads(members["archive.json"])
    assert (manifest["causal_sweeps_archive"], manifest["git"]) == (1, {"commit": study.commit, "dirty": False})
    assert "numpy" in manifest["software"]
    for text in (PRIVATE_VALUE, TOKEN, study.author, Path.home(), "EDITED_LATER"):
        assert find_members(study.private, text) == [], text
    assert {"inputs/data.csv", "ledger/trials.jsonl"} < set(find_members(study.whole, PRIVATE_VALUE))
    assert find_members(study.whole, study.author) == []


def test_a_reader_verifies_every_trial_and_keeps_no_trace(study, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mine.db")
    monkeypatch.setenv("CAUSAL_SWEEPS_WORKSPACE", str(tmp_path / "mine"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    status, out, err = cli("verify", study.whole)
    assert Counter(study.results.status) == {"ok": 7, "failed": 4}
    assert (status, out) == (0, "Ran 11 of 11 trials again: no result differs.\n")
    assert err.index("will run the author's code") < err.index("study_tools/strength.py") < err.index("11/11 trials")
    assert "study_methods:CORRELATED, study_methods:count_edges, study_simulator:chain" in err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_tables_come_from_the_reader_and_are_checked(study, cli, tmp_path):
    status, out, _ = cli("verify", study.private)
    assert status == 0
    assert "NOT CHECKED: 5 trials: their table is missing. Name a folder that has 'data.csv' with --data." in out
    assert "Ran 6 of 11 trials again: no result differs." in out

    shutil.copy(study.tables / "data.csv", "renamed.csv")
    assert cli("verify", study.private, "--data", ".")[:2] == (0, "Ran 11 of 11 trials again: no result differs.\n")
    Path("renamed.csv").unlink()
    make_table().to_csv("data.csv", index=False, lineterminator="\r\n")
    assert cli("verify", study.private, "--data", ".", "--sample", 1)[:2] == (
        0,
        "Ran 1 of 11 trials again: no result differs.\n",
    )
    make_table().iloc[1:].to_csv("data.csv", index=False)
    status, out, _ = cli("verify", study.private, "--data", ".", "--sample", 1)
    assert status == 1
    assert "The hash of 'data.csv' is not that of the author's table." in out


def _raise_f1(text):
    rows = [json.loads(line) for line in text.splitlines()]
    next(row for row in rows if row["status"] == "ok")["outcome"]["metrics"]["f1"] = 0.999
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def test_a_forged_result_or_label_shows_even_if_the_hashes_are_right(study, cli):
    tamper(study.whole, "a.zip", "ledger/trials.jsonl", _raise_f1)
    tamper("a.zip", "b.zip", "ledger/sweep_trials.jsonl", lambda text: text.replace('old": 0.3', 'old": 0.4', 1))
    status, out, _ = cli("verify", "b.zip")
    assert status == 1
    assert "The metric f1 is 0.999 in one" in out
    assert "The spec gives this trial another 'method.threshold'" in out
    assert out.endswith("Ran 11 of 11 trials again: there are differences in 1 trial.\n")


@pytest.mark.slow
def test_forged_code_shows_even_if_the_hashes_are_right(study, cli):
    forged = tamper(study.whole, "a.zip", "inputs/study_tools/strength.py", lambda text: text.replace(" * ", " - "))
    status, out, _ = cli("verify", forged)
    assert status == 1
    assert (out.count("no trial with this key"), out.count("Only one of the graphs has")) == (8, 4)


def test_nothing_checked_is_no_success_and_versions_are_listed(study, cli):
    def unfinish(text):
        rows = (json.loads(line) | {"status": "pending", "outcome": None} for line in text.splitlines())
        return "".join(f"{json.dumps(row)}\n" for row in rows)

    tamper(study.private, "a.zip", "ledger/trials.jsonl", unfinish)
    tamper("a.zip", "b.zip", "archive.json", lambda text: text.replace('"numpy": "', '"numpy": "0.'), False)
    status, out, err = cli("verify", "b.zip")
    assert status == 2
    assert "Nothing was verified" in err
    assert "NOT CHECKED: 11 trials: they have no result" in out
    assert [line.split()[0] for line in out.splitlines()[2:-2]] == ["numpy"]

    tamper("a.zip", "c.zip", "inputs/chain.csv", lambda text: f"{text}\n", covers_tracks=False)
    status, out, _ = cli("verify", "c.zip")
    assert (status, out.splitlines()[0]) == (1, "DIFFERS: inputs/chain.csv was changed after the export.")
    assert cli("report", "c.zip")[0] == 2


@pytest.mark.slow
def test_the_report_is_rebuilt_without_running_any_code(study, cli, tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    tamper(study.private, "a.zip", "inputs/study_simulator.py", lambda text: trap + text)
    tamper("a.zip", "b.zip", "inputs/study_methods.py", lambda text: trap + text)
    assert cli("verify", "b.zip", "--dry-run")[0] == 0
    assert cli("report", "b.zip")[0] == 0
    # A report is for publishing, so by default it only names the author's code and files.
    assert [path.name for path in Path("b-report/repeat").rglob("*.*")] == ["spec.yaml"]
    assert "prior.csv" in Path("b-report/report.html").read_text().partition("That also needs")[2]
    assert cli("report", "b.zip", "--with-inputs")[:2] == (0, "b-report/report.html\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zip", "b-report", "b.zip"]
    for name in ("tables/software.csv", "repeat/study/spec.yaml", "repeat/study/prior.csv"):
        assert Path("b-report", name).read_bytes() == (study.report / name).read_bytes()
    rebuilt, original = (pd.read_csv(folder / "summary.csv") for folder in (Path("b-report"), study.report))
    pd.testing.assert_frame_equal(rebuilt.select_dtypes("number"), original.select_dtypes("number"))
    assert study.commit in Path("b-report/report.html").read_text()


@pytest.mark.slow
def test_a_copy_of_the_report_repeats_the_sweep(study, cli, tmp_path, monkeypatch):
    files = [path for path in (study.report / "repeat").rglob("*") if path.is_file()]
    assert not any(PRIVATE_VALUE in path.read_text() for path in files)
    with without_mlflow():
        monkeypatch.setattr("sweeps.cli.running._describe_mlflow", lambda *_: "")
        workspace = follow_report(cli, study.report, tmp_path / "copy", monkeypatch, study.tables)
    again = load_results("sweep", workspace)
    assert_same_results(
        again.drop(columns=["table.graph", "prior.path"]), study.results.drop(columns=["table.graph", "prior.path"])
    )


@pytest.mark.parametrize("command", ["verify", "report"])
def test_a_bad_file_gets_a_clear_error(study, cli, tmp_path, command):
    content = study.private.read_bytes()
    Path("cut.zip").write_bytes(content[: len(content) // 2])
    Path("flipped.zip").write_bytes(content[:200] + bytes(20) + content[220:])
    Path("text.zip").write_text("seeds: 3")
    zipfile.ZipFile("foreign.zip", "w").close()
    tamper(study.private, "later.zip", "archive.json", lambda text: text.replace('archive": 1', 'archive": 2'), False)
    tamper(study.private, "escape.zip", "../../escaped", lambda _: "out")
    tamper(study.private, "absolute.zip", str(tmp_path / "escaped"), lambda _: "out")
    tamper(study.private, "rows.zip", "ledger/trials.jsonl", lambda text: text.replace('"task"', '"tusk"'))
    tamper(study.private, "key.zip", "ledger/trials.jsonl", lambda text: text.replace('"key": "', '"key": "../'))
    tamper(study.private, "name.zip", "ledger/sweeps.jsonl", lambda text: text.replace('"chain.csv"', '"../x.csv"'))
    messages = {"cut": "cut short", "text": "not an archive", "foreign": "not an archive", "later": "Upgrade"}
    for name in [*messages, "flipped", "escape", "absolute", "rows", "key", "name"]:
        status, out, err = cli(command, f"{name}.zip")
        assert (status, out, err.count("\n")) == (2, "", 1), name
        assert messages.get(name, "damaged") in err, name
    assert "Cannot read absent.zip" in cli(command, "absent.zip")[2]
    assert {path.suffix for path in tmp_path.iterdir()} == {".zip"}


def test_a_sample_is_spread_over_configurations_methods_and_data_sets():
    cells = [("many", alpha) for alpha in range(10)] + [("one", 0)]
    records = [
        TrialRecord(f"{data}{method}{alpha}-{seed}", Labels(data, seed, method, "", {"alpha": alpha}), Outcome("ok"))
        for data in "xy"
        for method, alpha in cells
        for seed in range(5)
    ]
    for seed in range(5):
        two = [record.labels for record in sample_records(records, 2, seed)]
        assert ({labels.method for labels in two}, {labels.dataset for labels in two}) == ({"many", "one"}, {"x", "y"})
        counts = Counter(record.labels.make_configuration_key() for record in sample_records(records, 50, seed))
        assert (len(counts), counts.total(), set(counts.values())) == (22, 50, {2, 3})
    assert sample_records(records, 9, 0) != sample_records(records, 9, 1)
    assert sample_records(records, 500) == records
