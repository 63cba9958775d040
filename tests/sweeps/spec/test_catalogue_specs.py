"""The catalogue's names in specs, jobs and commands."""

import os
import zipfile
from pathlib import Path

import pytest

from causal_tasks import InputError
from causal_tasks.evaluation.catalogue_tables import list_real_tables
from sweeps.jobs.package import INPUTS_FOLDER, JobRequest, load_packed_spec, pack_job
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of, graph
from tests.specs import spec, write_spec


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan_table(**entry):
    plan = make_plan(load_spec(spec({"method": "empty"}, datasets=[entry])))
    (table,) = plan.tables.values()
    return table, plan.trials[0].data.compute_truth()


def test_a_table_comes_with_its_graph_and_keys_unless_the_spec_overrules_them(catalogue):
    table, truth = plan_table(table="lake_washington")
    assert (table.design.keys, len(truth.edges)) == (["time", "missing"], 4)
    table, truth = plan_table(table="lake_washington", time=None, missing="drop", graph=None)
    assert (table.design.keys, len(table.names), truth) == ([], 4, None)
    table, truth = plan_table(table="sachs_interventions", group="condition", exclude=["intervened"])
    assert (table.design.keys, len(truth.nodes)) == (["group"], 11)
    table, truth = plan_table(table="sachs_interventions", exclude="Raf")
    assert (table.design.keys, len(truth.nodes)) == (["intervened"], 10)
    table, truth = plan_table(table="tuebingen_pairs/p042")
    assert set(table.names) == set(truth.nodes) == {"p042_a", "p042_b"}


def test_a_file_of_the_same_name_wins(cli):
    frame_of(graph("a-->b"), rows=50).to_csv("sachs", index=False)
    table, truth = plan_table(table="sachs")
    assert (sorted(table.names), truth) == (["a", "b"], None)
    assert "a,b" in cli("discover", "sachs")[1]


def test_trials_keep_the_keys_that_they_had_on_files(catalogue, shared_data):
    def list_keys(table, answers, network, **keys):
        document = spec(
            {"method": "pc"},
            {"method": "prior_only", "prior": "gpt"},
            datasets=[{"table": table, **keys}, {"graph": network, "simulate": {"mechanism": "network"}}],
            priors={
                "gpt": {"source": "recorded", "path": answers, "run": "gpt-4_pairwise_1", "only": "arctic_sea_ice"}
            },
        )
        document["methods"][0]["test"] = "mixed"
        return [trial.key for trial in make_plan(load_spec(document, shared_data)).trials]

    on_files = "arctic_sea_ice/data.csv", "arctic_sea_ice/llm_answers.json", "asia/network.bif"
    assert list_keys("arctic_sea_ice", "arctic_sea_ice", "asia") == list_keys(*on_files, graph="arctic_sea_ice")


def test_a_job_carries_what_it_needs_of_the_catalogue(catalogue, tmp_path, monkeypatch):
    document = spec(
        {"method": "prior_only", "prior": "own"},
        {"method": "empty"},
        datasets=[{"table": ["arctic_sea_ice", "auto_mpg"]}, {"graph": "asia", "simulate": {"mechanism": "network"}}],
        priors={"own": {"source": "folder"}},
    )
    loaded = load_spec(write_spec(tmp_path, document))
    trials = make_plan(loaded).trials
    assert [trial.labels.dataset for trial in trials if trial.prior] == [*["arctic_sea_ice"] * 3, "auto_mpg"]
    pack_job(tmp_path / "job.zip", JobRequest("run", "test"), loaded)
    with zipfile.ZipFile(tmp_path / "job.zip") as packed:
        packed.extractall(tmp_path / "head")
    monkeypatch.setenv("CAUSAL_SWEEPS_CACHE", str(tmp_path / "empty"))
    on_head = make_plan(load_packed_spec(tmp_path / "head" / INPUTS_FOLDER)).trials
    assert [trial.key for trial in on_head] == [trial.key for trial in trials]
    assert not (tmp_path / "empty").exists()


@pytest.mark.slow
def test_the_preset_real_has_every_table_plain_and_with_controls(catalogue):
    trials = make_plan(load_spec("real")).trials
    variants = {(trial.labels.dataset, trial.data.controls is None) for trial in trials}
    assert variants == {(name, is_plain) for name in list_real_tables() for is_plain in (True, False)}
    assert len(make_plan(load_spec(spec(datasets=[{"tables": "tuebingen_pairs"}]))).tables) == 92


@pytest.mark.slow
def test_commands_take_a_name_with_its_keys_and_its_prior(catalogue, cli):
    status, out, _ = cli("discover", "dairy_prices", "--method", "prior_only", "--prior", "bundled")
    assert (status, "milk,butter" in out) == (0, True)
    assert "cannot use `--time`" in cli("discover", "dairy_prices", "--method", "ges")[2]
    assert cli("discover", "dairy_prices", "--method", "ges", "--exclude", "date")[0] == 0
    assert cli("check", "auto_mpg", "--graph", "auto_mpg", "--set", "permutations=0")[0] == 0
    assert cli("effect", "auto_mpg", "--graph", "auto_mpg", "--of", "Weight", "--on", "Mpg")[0] == 0
    assert cli("init", "dairy_prices")[0] == 0
    trials = make_plan(load_spec("dairy_prices.yaml")).trials
    assert {trial.labels.parameters["table.time"] for trial in trials} == {"date"}
    assert any(trial.prior for trial in trials)


def test_what_needs_no_download_works_without_a_network(cli):
    make_plan(load_spec("demo"))
    assert not list(Path(os.environ["CAUSAL_SWEEPS_CACHE"]).glob("published"))
    assert "progression" in cli("discover", "diabetes", "--method", "pc_prior", "--prior", "bundled")[1]
    assert cli("init", "diabetes")[0] == 0
    assert any(trial.prior for trial in make_plan(load_spec("diabetes.yaml")).trials)


def test_only_the_arctic_table_has_recorded_answers():
    document = spec(priors={"gpt": {"source": "recorded", "path": "diabetes"}})
    with pytest.raises(InputError, match="only for 'arctic_sea_ice'"):
        make_plan(load_spec(document))
