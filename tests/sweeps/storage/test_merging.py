"""Merging and forgetting. Outcomes are written straight to the ledgers, so that each test can choose them."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from causal_tasks.graphs.graph import Graph
from causal_tasks.llm.chat import Reply
from causal_tasks.llm.gateway import cache as cache_module
from causal_tasks.llm.gateway.account import Account
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.settings import Llm
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.records import Outcome, TrialRecord
from sweeps import load_results, run_sweep
from sweeps.spec.document import load_spec
from sweeps.storage.differences import list_differences
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging import merge as merge_module
from sweeps.storage.merging.merge import merge_workspaces
from sweeps.storage.merging.shard_plans import save_shard_plan
from sweeps.storage.registration import register_sweep
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.specs import assert_mirrored_once, hill_spec, mlflow_runs, spec

OK = Outcome("ok", 1, 2, {"f1": 0.5, "seconds": 1.0})
FAILED = Outcome("failed", 1, 2, error="It broke.")
BLOCKED = Outcome("blocked", 1, 2, error="The cap is reached.")
LLM = Llm(model="openai/scripted")
GRID = spec({"method": "pc", "alpha": [0.01, 0.05]}, {"method": "var_sort"}, seeds=2)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_mlflow(monkeypatch):
    monkeypatch.setattr("sweeps.execution.tracking.sync.sync_mlflow", lambda *_: [])
    monkeypatch.setattr("sweeps.storage.forgetting.withdraw_report", lambda *_: True)


def store(folder, document=None, outcome=OK):
    """Give every trial of a spec that outcome and a file, and return the trials."""
    workspace = Workspace.from_folder(folder)
    plan = make_plan(load_spec(document or spec()))
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        register_sweep(plan, plan.trials, workspace, ledger)
        ledger.commit(TrialRecord(trial.key, trial.labels, outcome) for trial in plan.trials)
    for trial in plan.trials:
        workspace.save_files(trial.key, {"origin.txt": str(folder).encode()})
    return plan.trials


def merge(*sources, into="all"):
    return merge_workspaces([Workspace.from_folder(source) for source in sources], Workspace.from_folder(into))


def read_files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


def spend(folder, question, answer="yes"):
    with ReplyCache(Path(folder), write=True) as cache:
        Account(cache, "test/main", LLM).reserve(tokens=1, usd=0.25)
        with cache.database:
            cache.add({"question": question}, Reply(answer))


def read_spending(folder):
    with ReplyCache(Path(folder)) as cache:
        return Account(cache, "test/main", LLM).read_spending()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"metrics": {"f1": 0.5, "seconds": 9, "cpu_seconds": 9, "peak_memory_gb": 1, "llm_cache_hits": 3}}, None),
        ({"finished": 9, "software": {"numpy": "9"}, "disagreements": [["a", "b"]]}, None),
        ({"metrics": {"f1": 0.5, "sid": 3}, "scored": ("graph 1", "prior 1", "sid 1")}, None),
        ({"metrics": {"f1": 0.5000000000000001}}, "f1 is 0.5 in one and 0.5000000000000001 in the other"),
        ({"metrics": {}}, "f1 is 0.5 in one and missing"),
        ({"graph": Graph("ab", [("b", "a")])}, "a --> b, b --> a"),
        ({"probabilities": [("a", "b", 0.8)]}, "a --> b is 0.9 in one and 0.8"),
        ({"steps": [{"loss": 2.0}]}, "step 0"),
        ({"status": "failed"}, "ok in one and failed"),
    ],
)
def test_only_results_count_as_differences(change, words):
    graph = Graph("ab", [("a", "b")])
    first = replace(OK, graph=graph, probabilities=[("a", "b", 0.9)], steps=[{"loss": 1.0}], disagreements=[("a", "b")])
    found = list_differences(first, replace(first, **change))
    assert [words in sentence for sentence in found] == ([True] if words else [])


@pytest.mark.parametrize(
    ("ours", "theirs", "kept", "is_named", "status"),
    [
        (OK, replace(OK, metrics={"f1": 0.5, "seconds": 7.0}), "all", False, 0),
        (OK, replace(OK, metrics={"f1": 0.6}), "all", True, 1),
        (OK, replace(OK, metrics={"f1": 0.5, "sid": 1}, scored=(*OK.scored, "sid 1")), "other", False, 0),
        (Outcome("pending"), OK, "other", False, 0),
        (BLOCKED, OK, "other", False, 0),
        (OK, BLOCKED, "all", False, 0),
        (BLOCKED, FAILED, "other", False, 1),
        (FAILED, OK, "other", True, 0),
        (OK, FAILED, "all", True, 0),
        (Outcome("timeout", 1, 2, time_limit=1), Outcome("timeout", 3, 4, time_limit=5), "other", False, 1),
    ],
)
def test_the_better_result_is_kept_and_a_difference_is_named(ours, theirs, kept, is_named, status, cli, no_mlflow):
    (trial,) = store("all", outcome=ours)
    store("other", outcome=theirs)
    found_status, out, _ = cli("merge", "other", "--workspace", "all")
    assert (found_status, trial.key in out) == (status, is_named)
    with Ledger(Workspace(Path("all"))) as ledger:
        found = ledger.read_record(trial.key).outcome
    expected = ours if kept == "all" else theirs
    assert (found.status, found.finished, found.metrics) == (expected.status, expected.finished, expected.metrics)
    assert Workspace(Path("all")).read_files(trial.key) == {"origin.txt": kept.encode()}


def test_a_result_that_rests_on_another_prior_is_left_out_and_replies_that_differ_are_named():
    asking = {"llms": {"main": {"model": LLM.model}}, "priors": {"p": {"source": "llm"}}}
    for folder, seeds, probability in (("all", 1, 1.0), ("other", 2, 0.0)):
        trials = store(folder, spec({"method": "prior_only", "prior": "p"}, seeds=seeds, **asking))
        with Ledger(Workspace(Path(folder)), write=True) as ledger:
            prior = Prior((Belief("Smoker", "Cancer", probability),))
            ledger.save_elicited_prior(trials[0].prior_tasks[0].key, ElicitedPrior(prior, {}))
        spend(folder, "Why?", answer=folder)
    report = merge("other")
    assert [difference.subject for difference in report.results.differences] == ["LLM reply", "prior"]
    assert (report.results.left_out, list(load_results("test", "all").seed)) == (1, [0])
    with ReplyCache(Path("all")) as cache:
        assert cache.find({"question": "Why?"}).text == "all"


@pytest.mark.parametrize("is_old", [False, True])
def test_spending_counts_once_however_caches_are_copied_and_merged(is_old):
    Path("all").mkdir()
    if is_old:
        with closing(sqlite3.connect("all/llm_cache.db")) as old:
            rows = "INSERT INTO accounts VALUES ('test/main', 1, 0.25);"
            old.executescript(f"{cache_module.MIGRATIONS[0]} {rows} PRAGMA user_version = 1;")
    else:
        spend("all", "first")
    for copy in ("a", "b"):
        shutil.copytree("all", copy)
        spend(copy, f"only in {copy}")
    merge("a", into="b")
    spend("a", "later")
    for _ in range(2):
        merge("a", "b")
        assert read_spending("all") == (4, 1.0)


def test_sources_are_only_read_and_a_second_merge_changes_nothing():
    store("a", spec(seeds=2))
    store("b", spec(seeds=[1, 2]))
    spend("a", "Why?")
    # A killed driver leaves results in the log, which a reader would move into the database.
    with Ledger(Workspace(Path("b")), write=True) as ledger:
        ledger.commit([replace(ledger.read_records("test")[1], outcome=FAILED)])
        shutil.copytree("b", "killed")
    before = read_files("a") | read_files("killed")
    assert merge("a", "killed").sweeps.renamed == {"test-2": "test"}
    assert list(load_results("test", "all").seed) == [0, 1]
    assert list(load_results("test-2", "all").status) == ["ok", "failed"]
    dumps = dump("all/ledger.db"), dump("all/llm_cache.db")
    merge("killed", "a")
    assert (dump("all/ledger.db"), dump("all/llm_cache.db")) == dumps
    assert read_files("a") | read_files("killed") == before


@pytest.mark.parametrize("sources", [("small", "large"), ("large", "small")])
def test_a_sweep_that_holds_the_other_is_the_one_kept(sources):
    store("small", spec(seeds=[1]))
    store("large", spec(seeds=[2, 1, 0]))
    assert not merge(*sources).sweeps.renamed
    assert list(load_results("test", "all").seed) == [2, 1, 0]


def test_the_spec_that_was_planned_last_in_a_workspace_or_its_shards_is_the_sweeps():
    def store_shard(name, seeds):
        trials = store(f"all/shards/{name}", spec(seeds=seeds))
        with Ledger(Workspace(Path("all/shards", name)), write=True) as ledger:
            text, details = ledger.read_spec("test")
            ledger.register("test", text, details | {"shard": [1, 1]}, trials)
            save_shard_plan(ledger, "test", trials, [1] * len(trials))

    store_shard("old", [7])
    store("all", spec(seeds=[0, 1]))
    assert "earlier spec" in merge("all/shards/old").sweeps.notes[0]
    assert list(load_results("test", "all").seed) == [0, 1]
    store_shard("new", [2])
    assert not merge("all/shards/new", "all/shards/old").sweeps.renamed
    assert list(load_results("test", "all").seed) == [2]


def edit(query):
    with closing(sqlite3.connect("bad/ledger.db")) as database, database:
        database.execute(query)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda: shutil.rmtree("bad"), "no folder"),
        (lambda: Path("bad/ledger.db").unlink(), "not a workspace"),
        (lambda: Path("bad/ledger.db").write_bytes(Path("bad/ledger.db").read_bytes()[:9000]), "damaged"),
        (lambda: Path("bad/llm_cache.db").write_text("Not a database. " * 9), "damaged"),
        (lambda: edit("UPDATE trials SET outcome = '{'"), "damaged"),
        (lambda: edit("UPDATE trials SET key = '../..'"), "damaged"),
        (lambda: edit("INSERT INTO shard_plans VALUES ('test', x'00', x'00', x'00')"), "damaged"),
        (lambda: edit("PRAGMA user_version = 99"), "Upgrade"),
    ],
)
def test_one_bad_source_stops_the_merge_before_it_starts(spoil, words, cli, tmp_path):
    store("good")
    store("bad")
    spoil()
    status, _, err = cli("merge", "good", "bad", "--workspace", "all")
    assert (status, words in err, str(tmp_path / "bad") in err, Path("all").exists()) == (2, True, True, False)


def test_a_running_source_and_the_target_itself_are_refused(cli):
    store("a")
    with Workspace(Path("a")).lock_for_writing():
        assert "still running" in cli("merge", "a")[2]
    Path("link").symlink_to("a")
    assert "into itself" in cli("merge", "link", "--workspace", "a")[2]
    assert "no shards" in cli("merge", "--workspace", "a")[2]


def test_an_interrupted_merge_leaves_whole_sources_and_is_finished_by_the_next(monkeypatch):
    store("a", spec(name="a"))
    store("b", spec(name="b", seeds=[1]))
    merge_sweeps = merge_module.merge_sweeps

    def interrupt(workspace, ledger, source, merged):
        merge_sweeps(workspace, ledger, source, merged)
        if source.original.folder.name == "b":
            raise KeyboardInterrupt

    monkeypatch.setattr(merge_module, "merge_sweeps", interrupt)
    with pytest.raises(KeyboardInterrupt):
        merge("a", "b")
    monkeypatch.setattr(merge_module, "merge_sweeps", merge_sweeps)
    merge("a", into="only-a")
    assert dump("all/ledger.db") == dump("only-a/ledger.db")
    merge("a", "b")
    assert list(load_results("b", "all").status) == ["ok"]


@pytest.mark.parametrize("name", ["3", "5"])
def test_a_released_format_is_merged_whole_and_stays_as_it_is(name):
    shutil.unpack_archive(Path(__file__).with_name(f"workspace_format_{name}.zip"))
    before = read_files("ws")
    merge("ws")
    assert read_files("ws") == before
    columns = ["trial", "status", "f1"]
    expected = pd.DataFrame(json.loads(Path("results.json").read_text()))
    pd.testing.assert_frame_equal(load_results("stored", "all")[columns], expected[columns])
    merged = {path.relative_to("all"): content for path, content in read_files("all").items()}
    finished = {*expected.trial}
    for path, content in before.items():
        if path.parts[1] in ("tables", "transcripts") or (path.parts[1] == "trials" and path.parts[2] in finished):
            assert merged[path.relative_to("ws")] == content
    assert dump("all/families.db") == dump("ws/families.db")
    assert not any(b"not-a-real-key" in content for content in merged.values())
    with ReplyCache(Path("all")) as ours, ReplyCache(Path("ws")) as theirs:
        assert list(ours.read_entries()) == list(theirs.read_entries()) != []


@pytest.mark.slow
def test_a_search_is_merged_with_its_test_and_cannot_be_forgotten(cli):
    Path("spec.yaml").write_text(json.dumps(hill_spec(trials=2)))
    assert cli("tune", "spec.yaml", "--cpus", 1, "--workspace", "a")[0] == 0
    store("b", spec(name="other"))
    Path("b/optuna.log").write_text("{}\n")
    (note,) = merge("a", "b").sweeps.notes
    assert f"Optuna studies of {Path('b').absolute()} stay there" in note
    assert Path("all/optuna.log").read_bytes() == Path("a/optuna.log").read_bytes()
    with Ledger(Workspace(Path("all"))) as ours, Ledger(Workspace(Path("a"))) as theirs:
        assert (
            [run.content for run in ours.read_tuning_runs("test")]
            == [run.content for run in theirs.read_tuning_runs("test")]
            != []
        )
    pd.testing.assert_frame_equal(load_results("test/held-out", "all"), load_results("test/held-out", "a"))
    assert "is a search" in cli("forget", "test", "--all", "--workspace", "all")[2]


@pytest.mark.parametrize(
    ("conditions", "left"),
    [(["method=pc"], 2), (["method.alpha=5e-2"], 4), (["seed=1", "method=pc"], 4), (["method.alpha="], 4)],
)
def test_forget_removes_what_meets_every_condition(conditions, left, cli, no_mlflow):
    store(".causal-sweeps", GRID)
    options = [word for condition in conditions for word in ("--where", condition)]
    assert f"would remove {6 - left} of the 6" in cli("forget", "test", *options, "--dry-run")[2]
    assert cli("forget", "test", *options)[0] == 0
    assert len(load_results("test")) == len(list(Path(".causal-sweeps/trials").iterdir())) == left


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--all"),
        (["--all", "--where", "seed=0"], "--all"),
        (["--where", "method"], "KEY=VALUE"),
        (["--where", "methd=pc"], "Did you mean 'method'"),
        (["--where", "method=p"], "Did you mean 'pc'"),
        (["--where", "status=failed"], "Choose from 'ok'"),
        (["--where", "trial="], "no trial has"),
        (["--where", "seed=0", "--where", "seed=1"], "all the conditions at once"),
    ],
)
def test_forget_removes_nothing_on_bad_input(options, words, cli):
    store(".causal-sweeps", GRID)
    status, _, err = cli("forget", "test", *options)
    assert (status, words in err, len(load_results("test"))) == (2, True, 6)


def test_a_forgotten_result_stays_in_another_sweep_but_is_not_reused(cli, no_mlflow):
    (trial,) = store(".causal-sweeps", spec(name="other"))
    store(".causal-sweeps")
    assert "'other' shares 1" in cli("forget", "test", "--where", f"trial={trial.key[:6]}")[2]
    assert (len(load_results("test")), list(load_results("other").f1)) == (0, [0.5])
    with Ledger(Workspace.from_folder(None)) as ledger:
        assert not ledger.read_statuses([trial])


@pytest.mark.slow
def test_forgotten_results_leave_mlflow_and_are_computed_anew(cli):
    workspace = Path(".causal-sweeps")
    first = run_sweep(GRID, cpus=1, progress=False)
    assert cli("report", "test")[0] == 0
    assert cli("forget", "test", "--where", "method.alpha=0.01")[0] == 0
    assert_mirrored_once(workspace, first[first["method.alpha"] != 0.01])
    assert (len(mlflow_runs(workspace, "test/summary")), mlflow_runs(workspace, "test/report")) == (2, [])
    second = run_sweep(GRID, cpus=1, progress=False)
    assert list(second.seconds != first.seconds) == list(first["method.alpha"] == 0.01)
    assert_mirrored_once(workspace, second)
    assert cli("forget", "test", "--all")[0] == 0
    assert mlflow_runs(workspace) == mlflow_runs(workspace, "test/summary") == []
