"""A folder of tables with reference graphs, as the preset `real` sweeps it."""

import json
import shutil
import zipfile

import pytest

from causal_tasks import InputError
from sweeps import load_results
from sweeps.jobs.package import INPUTS_FOLDER, JobRequest, load_packed_spec, pack_job
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of, graph
from tests.reports import reported
from tests.specs import mlflow_runs, spec, write_spec

DAG = graph("a-->c b-->c c-->d d-->e")


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "my [tables]"
    for name, strengths in {"series": {"autocorrelation": 0.8}, "β plots": {}, "no graph": {}}.items():
        (root / name).mkdir(parents=True)
        frame_of(DAG, rows=200, **strengths).to_csv(root / name / "data.csv", index=False)
    frame_of(DAG, 1, rows=99).assign(day="2020-01-01").to_csv(root / "series" / "data_2.csv", index=False, sep=";")
    (root / "series" / "graph.json").write_text(json.dumps({"nodes": DAG.nodes, "edges": DAG.arrows}))
    (root / "series" / "prior.csv").write_text("cause,effect\na,c\nb,c\nc,d\na,e\n")
    (root / "β plots" / "graph.csv").write_text("cause,effect\n" + "".join(f"{a},{b}\n" for a, b in DAG.arrows))
    for name in ("prior.csv", "model_prior.csv"):
        (root / "β plots" / name).write_text(f"cause,effect\na,c\n{'d,e' if name == 'prior.csv' else 'e,d'}\n")
    return root


def test_each_table_with_a_graph_meets_the_priors_beside_it_here_and_in_a_job(folder, tmp_path):
    loaded = load_spec("real", folder)
    trials = make_plan(loaded).trials
    own = {(each.labels.dataset, each.labels.parameters["prior.path"]) for each in trials if each.labels.prior == "own"}
    assert own == {
        ("series", "prior.csv"),
        ("series/data_2", "prior.csv"),
        ("β plots", "prior.csv"),
        ("β plots", "model_prior.csv"),
    }
    pack_job(tmp_path / "job.zip", JobRequest("run", "real"), loaded)
    shutil.rmtree(folder)
    with zipfile.ZipFile(tmp_path / "job.zip") as packed:
        packed.extractall(tmp_path / "head")
    assert [each.key for each in make_plan(load_packed_spec(tmp_path / "head" / INPUTS_FOLDER)).trials] == [
        t.key for t in trials
    ]


def test_other_files_beside_the_spec_do_not_hide_the_data_folder(folder, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "data.md").touch()
    loaded = load_spec(write_spec(tmp_path, spec(datasets=[{"tables": "."}])), folder)
    assert {each.labels.dataset for each in make_plan(loaded).trials} == {"series", "series/data_2", "β plots"}


def test_a_folder_that_cannot_be_swept_says_why(folder):
    with pytest.raises(InputError, match="Name their folder with --data"):
        make_plan(load_spec(spec(datasets=[{"tables": "no such folder"}])))
    with pytest.raises(InputError, match=r"no table with a reference graph in .*no graph"):
        make_plan(load_spec("real", folder / "no graph"))
    shutil.copy(folder / "β plots" / "graph.csv", folder / "series")
    with pytest.raises(InputError, match="several reference graphs"):
        make_plan(load_spec("real", folder))


@pytest.mark.slow
def test_a_sweep_ranks_the_methods_over_the_tables_and_keeps_their_notes(folder, tmp_path, cli):
    methods = {"method": "pc"}, {"method": ["prior_only", "calibrated"], "prior": "own"}
    document = spec(*methods, datasets=[{"tables": "."}], priors={"own": {"source": "folder"}})
    (path := folder / "spec.yaml").write_text(json.dumps(document))
    assert cli("run", path, "--cpus", 1, "--workspace", tmp_path / "w")[0] == 0
    results = load_results("test", tmp_path / "w")
    table = reported(cli, "test", tmp_path / "report", "--workspace", tmp_path / "w")
    expected = results.groupby(["method", "dataset"]).f1.mean().groupby("method").mean()
    pooled = {method: f"{method}, mean over the priors in 'own'" for method in ("calibrated", "prior_only")}
    expected = expected.rename(pooled)
    assert table("ranking").set_index("method").f1.to_dict() == pytest.approx(expected.to_dict())
    assert set(table("probabilities").method) == set(pooled.values())
    assert (tmp_path / "report" / "figures" / "reliability.svg").exists()
    trial = results.query("method == 'calibrated' and dataset == 'series'").iloc[0]
    assert "The rows are autocorrelated" in cli("show", trial.trial, "--workspace", tmp_path / "w")[1]
    (run,) = [run for run in mlflow_runs(tmp_path / "w") if run.data.tags["trial"] == trial.trial]
    assert run.data.metrics["auroc"] == trial.auroc
