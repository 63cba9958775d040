"""Shards run as a user runs them, and are merged."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.llm.gateway.account import Account
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.settings import Llm
from sweeps import load_results, run_sweep
from sweeps.execution.shards.folders import choose_workspace
from sweeps.execution.shards.runner import check_can_shard
from sweeps.execution.shards.shares import Shard
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from tests.llm_server import PRICE
from tests.processes import ROOT
from tests.scripted_llm import knowing
from tests.specs import SCRIPTED, assert_same_results, mlflow_runs, spec, write_spec

MAIN = Path(".causal-sweeps")
# A pairwise prior on five variables takes this many requests, and each costs two cents.
REQUESTS = 20


@pytest.fixture(autouse=True)
def _set_up(server, tmp_path, monkeypatch):
    server.answer = lambda seen: knowing(load_graph("cancer").graph)(seen.prompt)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_mlflow(monkeypatch):
    monkeypatch.setattr("sweeps.execution.tracking.sync.sync_mlflow", lambda *_: [])
    monkeypatch.setattr("sweeps.storage.forgetting.withdraw_report", lambda *_: True)


def run_shards(cli, count, *options):
    return [cli("run", "spec.yaml", "--cpus", 1, "--shard", f"{k}/{count}", *options) for k in range(1, count + 1)]


def write_asking_spec(server, repeats=(1,), **llm):
    priors = {"asked": {"source": "llm", "strategy": "pairwise", "repeats": list(repeats)}}
    llms = {"main": server.llm(price=PRICE, **llm)}
    method = {"method": "prior_only", "prior": "asked"}
    write_spec(Path(), spec(method, seeds=4, llms=llms, priors=priors, tracking="summaries"))


def read_spending(folder=MAIN):
    with ReplyCache(folder) as cache:
        requests, usd = Account(cache, "test/main", Llm(model="openai/scripted")).read_spending()
    return requests, round(usd, 6)


def test_merged_shards_equal_one_run(cli, no_mlflow):
    write_spec(Path(), spec({"method": "pc", "alpha": [0.01, 0.2]}, {"method": "random"}, seeds=3))
    for shard, folder in (("1/1", "whole"), ("2/2", "second"), ("1/2", "first")):
        assert cli("run", "spec.yaml", "--cpus", 1, "--shard", shard, "--workspace", folder)[0] == 0
    assert cli("merge", "second", "first")[0] == 0
    assert 0 < len(load_results("test", "first")) == 9 - len(load_results("test", "second")) < 9
    assert list(load_results("test").trial) == list(load_results("test", "whole").trial)
    assert_same_results(load_results("test"), load_results("test", "whole"))


@pytest.mark.slow
def test_shards_reuse_a_pilot_keep_to_themselves_and_follow_forget(cli, tmp_path, monkeypatch):
    log = tmp_path / "log"
    method = {"method": SCRIPTED, "log": str(log), "act": "raise", "on_seed": 4}
    run_sweep(spec(method, seeds=2), cpus=1, progress=False)
    write_spec(tmp_path, spec(method, seeds=6))
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/shared.db")
        runs = run_shards(cli, 2)
    assert not list(tmp_path.glob("shared.db*")) + list(MAIN.glob("shards/*/mlflow*"))
    assert sorted(log.read_text().splitlines()) == [f"raise {seed}" for seed in range(6)]
    shares = [load_results("test", MAIN / "shards" / f"test-{number}-of-2") for number in (1, 2)]
    assert sorted(seed for share in shares for seed in share.seed) == list(range(6))
    assert [status for status, _, _ in runs] == [int(4 in set(share.seed)) for share in shares]
    assert all("3/3 trials" in err for _, _, err in runs)

    status, _, err = cli("merge", MAIN / "shards" / "test-1-of-2")
    assert (status, "missing or unfinished: 2/2." in err) == (1, True)
    assert "stopped" in cli("status")[1]
    assert cli("merge")[0] == 1
    merged = load_results("test")
    assert list(merged.seed) == list(range(6))
    assert sorted(run.data.tags["trial"] for run in mlflow_runs(MAIN)) == sorted(merged.trial)
    with Ledger(Workspace(MAIN)) as ledger:
        assert [len(record.outcome.steps) for record in ledger.read_records("test")] == [3, 3, 3, 3, 0, 3]

    # What is forgotten does not come back from a shard, and is computed anew there.
    assert cli("forget", "test", "--where", "seed=5")[0] == 0
    cli("merge")
    assert 5 not in set(load_results("test").seed)
    log.write_text("")
    run_shards(cli, 2)
    cli("merge")
    assert log.read_text() == "raise 5\n"
    assert_same_results(load_results("test"), merged)


def test_a_named_workspace_is_the_shards_own_unless_it_holds_other_work(tmp_path):
    def choose(folder, number, is_named=True):
        chosen = choose_workspace("test", Shard(number, 2), Workspace(tmp_path / folder), is_named)
        return chosen.folder.relative_to(tmp_path).as_posix()

    assert [choose("new", 2), choose("new", 1), choose("new", 2)] == ["new", "new/shards/test-1-of-2", "new"]
    assert choose("default", 1, is_named=False) == "default/shards/test-1-of-2"
    for folder in ("pilot", "new"):
        (tmp_path / folder).mkdir(exist_ok=True)
        with Ledger(Workspace(tmp_path / folder), write=True) as ledger:
            ledger.register("test", "", {}, [])
        assert choose(folder, 2) == f"{folder}/shards/test-2-of-2"


def test_a_shard_without_trials_succeeds(cli):
    write_spec(Path(), spec())
    status, _, err = cli("run", "spec.yaml", "--shard", "3/3", "--workspace", "own")
    assert (status, "fills only 1 of the shards" in err, len(load_results("test", "own"))) == (0, True, 0)


@pytest.mark.parametrize("options", [["--shard", "0/2"], ["--spread-priors"], ["--priors-only", "--shard", "1/2"]])
def test_bad_options_make_no_workspace(cli, options):
    write_spec(Path(), spec())
    assert (cli("run", "spec.yaml", *options)[0], MAIN.exists()) == (2, False)


def test_a_race_is_refused():
    with pytest.raises(InputError, match="`race` cannot run in shards"):
        check_can_shard(SimpleNamespace(settings=SimpleNamespace(race={"metric": "f1"})))


@pytest.mark.slow
def test_shards_fit_a_cap_that_just_fits_one_run_and_spending_is_summed_once(cli, server, no_mlflow):
    # The first prior's questions are the first half of the second's.
    write_asking_spec(server, repeats=(1, 2), max_requests=2 * REQUESTS)
    assert [status for status, _, _ in run_shards(cli, 3)] == [0, 0, 0]
    assert len(server.seen) == 2 * REQUESTS
    for _ in range(2):
        assert cli("merge")[0] == 0
        assert read_spending() == (2 * REQUESTS, 0.8)
    merged = load_results("test")
    assert '"reply"' in cli("show", merged.trial[0], "--transcript")[1]
    assert_same_results(merged, run_sweep("spec.yaml", "one", cpus=1, progress=False))


@pytest.mark.slow
def test_a_cap_holds_over_a_pilot_and_arrays_that_were_never_merged(cli, server, no_mlflow):
    write_asking_spec(server, max_requests=5)
    assert cli("run", "spec.yaml", "--priors-only")[0] == 1
    write_asking_spec(server, max_requests=12)
    assert [status for status, _, _ in run_shards(cli, 2)] == [1, 0]
    run_shards(cli, 3)
    assert (cli("run", "spec.yaml", "--cpus", 1)[0], len(server.seen)) == (1, 12)
    write_asking_spec(server, max_requests=REQUESTS)
    run_shards(cli, 1)
    assert (cli("merge")[0], len(server.seen), read_spending()) == (0, REQUESTS, (REQUESTS, 0.4))

    assert cli("forget", "test", "--all")[0] == 0
    assert "4 done" in run_shards(cli, 1)[0][2]
    assert len(server.seen) == REQUESTS


@pytest.mark.slow
def test_priors_that_were_asked_first_are_spread_and_never_asked_by_a_shard(cli, server, no_mlflow):
    write_asking_spec(server)
    refusals = run_shards(cli, 2, "--spread-priors")
    assert [(status, "--priors-only" in err) for status, _, err in refusals] == [(2, True)] * 2
    assert not server.seen
    assert cli("run", "spec.yaml", "--priors-only")[0] == 0
    runs = run_shards(cli, 2, "--spread-priors")
    assert [(status, "2 done" in err) for status, _, err in runs] == [(0, True)] * 2
    assert (cli("merge")[0], len(server.seen), read_spending()) == (0, REQUESTS, (REQUESTS, 0.4))
    assert list(load_results("test").f1) == [1] * 4


@pytest.mark.slow
def test_the_array_script_runs_its_tasks_at_once_in_one_folder(cli, tmp_path, no_mlflow):
    write_spec(tmp_path, spec(seeds=3, tracking="summaries"))
    program = tmp_path / "causal-sweeps"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m sweeps "$@"\n')
    program.chmod(0o755)
    array = {"SLURM_ARRAY_TASK_MIN": "0", "SLURM_ARRAY_TASK_MAX": "2", "SLURM_ARRAY_TASK_COUNT": "3"}

    def start(task, **variables):
        environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "PYTHONPATH": str(ROOT), **array, **variables}
        command = ["bash", ROOT / "cluster" / "templates" / "slurm-array.sbatch", "spec.yaml"]
        return subprocess.Popen(command, env=environment | {"SLURM_ARRAY_TASK_ID": str(task)})

    assert start(1).wait(60) == 2
    array |= {"SLURM_ARRAY_TASK_MIN": "1", "SLURM_ARRAY_TASK_MAX": "3"}
    assert start(3, SLURM_ARRAY_TASK_COUNT="2").wait(60) == 2
    tasks = [start(1), start(2), start(3, SLURM_ARRAY_TASK_COUNT="1", SLURM_ARRAY_TASK_MIN="3", SHARDS="3")]
    assert [task.wait(100) for task in tasks] == [0, 0, 0]
    assert cli("merge")[0] == 0
    assert list(load_results("test").seed) == [0, 1, 2]
