"""Programs in sweeps: their keys, their limits, and how their files travel."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from causal_tasks import InputError
from causal_tasks.records import Outcome, TrialRecord
from dashboards.statistics.comparators import find_baseline
from dashboards.statistics.sweep_view import Sweep, make_unique_names
from sweeps import load_results, run_sweep
from sweeps.execution.options import RunOptions
from sweeps.execution.runner import run_plan
from sweeps.jobs.package import INPUTS_FOLDER, JobRequest, load_packed_spec, pack_job
from sweeps.spec.document import load_spec
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.programs import LIBRARY, SEARCH, is_alive, shell, write_search
from tests.specs import mlflow_runs, spec, write_spec


def plan(folder, *methods, **settings):
    return make_plan(load_spec(write_spec(folder, spec(*methods, **settings))))


def keys(planned):
    return [trial.key for trial in planned.trials]


def test_only_the_programs_parameters_are_axes(tmp_path):
    entry = write_search(tmp_path, threshold=[0.2, 0.4], files=["lib", "search.pl"], handles=["time", "categories"])
    trials = plan(tmp_path, entry).trials
    assert [trial.labels.parameters["method.threshold"] for trial in trials] == [0.2, 0.4]
    assert {trial.labels.parameters["method.label"] for trial in trials} == {"search.pl"}
    text = write_spec(tmp_path, spec(entry | {"run": "RUN"})).read_text()
    as_list = write_spec(tmp_path, text.replace("RUN", "[perl, search.pl, {table}, {graph}, {threshold}]"))
    assert keys(make_plan(load_spec(as_list))) == [trial.key for trial in trials]


def test_keys_follow_the_content_of_files_and_not_their_paths(tmp_path):
    entry = write_search(tmp_path)
    first = keys(plan(tmp_path, entry))
    moved = tmp_path / "other place"
    for written in ("other place/", f"{moved}/"):
        elsewhere = write_search(moved, written) | {"run": ["perl", f"{written}search.pl", *entry["run"].split()[2:]]}
        assert keys(plan(tmp_path, elsewhere)) == first
    (tmp_path / "renamed.pl").write_text(SEARCH)
    assert keys(plan(tmp_path, entry | {"run": entry["run"].replace("search", "renamed")})) == first

    changed = keys(plan(tmp_path, entry | {"threshold": 0.5})) + keys(plan(tmp_path, entry | {"bootstrap": 2}))
    for name in ("search.pl", "lib/correlation.pl", "lib/new.pl"):
        with (tmp_path / name).open("a") as file:
            file.write("1;")
        changed += keys(plan(tmp_path, entry))
    assert len({*first, *changed}) == 6


def test_a_file_that_an_option_or_a_parameter_names_is_part_of_the_key(tmp_path):
    entry = {"method": "command", "run": "tool --script=a.txt {config} {table} {graph}", "config": "b.txt"}
    found = set()
    for contents in ("11", "21", "12"):
        (tmp_path / "a.txt").write_text(contents[0])
        (tmp_path / "b.txt").write_text(contents[1])
        found.update(keys(plan(tmp_path, entry)))
    assert len(found) == 3


def test_a_real_table_runs_under_each_seed_only_if_the_program_gets_it(tmp_path):
    pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"]).to_csv(
        tmp_path / "t.csv", index=False
    )
    for arguments, count in (((), 1), (("{seed}",), 3)):
        entry = {"method": "command", "run": shell("true", *arguments)}
        assert len(plan(tmp_path, entry, datasets=[{"table": "t.csv"}], seeds=3).trials) == count


def test_the_true_graph_cannot_be_among_its_files(tmp_path):
    entry = write_search(tmp_path)
    (tmp_path / "lib" / "truth.csv").write_text("cause,effect\na,b\n")
    with pytest.raises(InputError, match=r"'truth\.csv', which is the true graph"):
        plan(tmp_path, entry, datasets=[{"graph": "lib/truth.csv", "simulate": {}}])


def test_commands_are_named_apart_and_one_is_no_baseline_for_another(tmp_path):
    def entry(program, **keys):
        return {"method": "command", "run": f"{program} {{table}} {{graph}} {{prior}}", **keys}

    priors = {"told": {"source": "simulated_expert", "precision": 1, "recall": 1}}
    entries = [entry("tool -a", prior="told"), entry("tool -b"), entry("other"), entry("tool -a")]
    trials = plan(tmp_path, *entries, priors=priors).trials
    assert len(set(make_unique_names([trial.labels.get_configuration() for trial in trials]))) == 4
    records = [TrialRecord(trial.key, trial.labels, Outcome("ok", metrics={"f1": 1})) for trial in trials]
    hybrid, *others, itself = Sweep("test", records).configurations
    assert find_baseline(hybrid, others) is None
    assert find_baseline(hybrid, [*others, itself]) is itself


def test_it_may_reserve_a_gpu(tmp_path):
    (trial,) = plan(tmp_path, write_search(tmp_path, resources={"gpus": 1})).trials
    assert trial.resources.gpus == 1


def test_a_spec_that_extends_another_and_a_job_have_the_same_program(tmp_path):
    base = tmp_path / "base"
    expected = plan(base, write_search(base))
    (tmp_path / "child").mkdir()
    child = load_spec(write_spec(tmp_path / "child", {"extends": "../base/spec.yaml"}))
    pack_job(tmp_path / "job.zip", JobRequest("run", "test"), child)
    shutil.unpack_archive(tmp_path / "job.zip", tmp_path / "head")
    shutil.rmtree(base)
    on_head = make_plan(load_packed_spec(tmp_path / "head" / INPUTS_FOLDER))
    assert keys(on_head) == keys(expected)
    assert on_head.trials[0].program == expected.trials[0].program


@pytest.mark.slow
def test_an_archive_carries_the_program_and_no_secret(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("LAB_PASS", "only-the-spec-names-this")
    folder = tmp_path / "study"
    folder.mkdir()
    rows = np.random.default_rng(0).normal(size=(40, 3)).cumsum(axis=1)
    pd.DataFrame(rows, columns=list("abc")).to_csv(folder / "t.csv", index=False)
    entry = write_search(tmp_path / "code", f"{tmp_path}/code/")
    (tmp_path / "code" / "search.pl").write_text(f"{SEARCH}\nopen my $trace, '>', $ENV{{TRACE}};")
    llms = {"unused": {"model": "openai/none", "api_key_env": "LAB_PASS"}}
    document = spec(entry, datasets=[{"table": "t.csv"}], llms=llms)
    workspace = ("--workspace", tmp_path / "ws")
    (key,) = run_sweep(write_spec(folder, document), workspace[1], cpus=1, progress=False).trial
    assert "key: REMOVED_CREDENTIAL" in json.loads(cli("show", key, *workspace)[1])["stderr"]
    shutil.rmtree(tmp_path / "code")

    archive = tmp_path / "study.zip"
    assert cli("export", "test", "--out", archive, *workspace)[0] == 0
    with zipfile.ZipFile(archive) as members:
        assert members.read("inputs/lib/correlation.pl").decode() == LIBRARY
        everything = b"".join(map(members.read, members.namelist())).decode()
    assert (str(tmp_path) in everything, repr(float(rows[0, 0])) in everything) == (False, False)

    trace = tmp_path / "trace"
    monkeypatch.setenv("TRACE", str(trace))
    assert cli("report", archive, "--out", tmp_path / "report")[0] == 0
    warning = cli("verify", archive, "--dry-run")[2]
    assert "It runs: perl search.pl {table} {graph} {threshold}" in warning
    assert "Its files: lib/correlation.pl, search.pl" in warning
    assert not trace.exists()
    status, out, err = cli("verify", archive, "--data", folder)
    assert (status, out.strip(), trace.exists()) == (0, "Ran 1 of 1 trial again: no result differs.", True), err


@pytest.mark.slow
def test_its_parameters_are_tuned_and_the_search_is_verified(tmp_path, cli):
    tune = {
        "objective": "skeleton_f1",
        "search": {"threshold": {"low": 0.1, "high": 0.9}},
        "trials": 4,
        "test_seeds": 2,
    }
    path = write_spec(tmp_path, spec(write_search(tmp_path), tune=tune, tracking="summaries"))
    workspace = ("--workspace", tmp_path / "ws")
    status, _, err = cli("tune", path, "--cpus", "1", *workspace)
    assert status == 0, err
    assert load_results("test", workspace[1])["method.threshold"].nunique() == 4
    assert make_plan(load_spec(tmp_path / "test-tuned.yaml")).trials[0].program.declared
    assert cli("export", "test", "--out", tmp_path / "search.zip", *workspace)[0] == 0
    status, out, err = cli("verify", tmp_path / "search.zip", "--sample", "2")
    assert (status, "no result differs" in out) == (0, True), err


# This test comes last, because the sweeps above would use its Ray, which has an environment of its own.
@pytest.mark.slow
def test_workers_run_what_was_planned_and_all_is_recorded(tmp_path, ray_cluster, cli):
    entry = write_search(tmp_path, threshold=[0.1, 0.9])
    hanging = shell(f"echo half way >&2; sleep 600 & echo $! > {tmp_path}/pid; wait")
    greedy = shell("perl -e 'vec($x, 2**28, 8) = 1; sleep 60' & wait")
    planned = plan(
        tmp_path,
        entry,
        {"method": "command", "run": hanging, "label": "hanging", "resources": {"seconds": 2}},
        {"method": "command", "run": greedy, "label": "greedy", "resources": {"memory_gb": 0.1}},
        {"method": "command", "run": "no-such-program {table} {graph}"},
    )
    (tmp_path / "search.pl").write_text("die")
    shutil.rmtree(tmp_path / "lib")
    workspace = tmp_path / "ws"
    run_plan(planned, Workspace.from_folder(workspace), RunOptions(progress=False))

    results = load_results("test", workspace)
    assert list(results.status) == ["ok", "ok", "timeout", "failed", "blocked"]
    assert "ran out of its 0.1 GB" in results.error[3]
    assert not is_alive((tmp_path / "pid").read_text())
    done = results[:2]
    assert done.predicted_edges[0] > done.predicted_edges[1]
    assert ((done.program_cpu_seconds > 0) & (done.program_cpu_seconds < done.cpu_seconds)).all()
    shown = [json.loads(cli("show", key, "--workspace", workspace)[1]) for key in results.trial[1:3]]
    assert shown[0]["stderr"][0].startswith("first row: ")
    assert "half way" in shown[1]["traceback"]
    (run,) = (run for run in mlflow_runs(workspace) if run.data.tags["trial"] == results.trial[0])
    assert "program_seconds" in run.data.metrics
    assert list(workspace.glob(f"mlartifacts/**/{run.info.run_id}/**/stderr.txt"))
    assert "equals the stored one" in cli("rerun", results.trial[0], "--workspace", workspace)[2]
