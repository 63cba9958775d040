"""Fit trials, on real Ray and MLflow."""

import json

import numpy as np
import pytest
from scipy import stats

from causal_tasks import InputError, dscm
from causal_tasks.data.simulation.builtin_scms import SCMS
from dashboards.mlflow.store import Tracking
from dashboards.statistics.anova import compute_anova
from sweeps import load_results, run_sweep
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.reports import reported
from tests.specs import mlflow_runs, write_spec

DATA = {"scm": "neuropathic_conditioned", "simulate": {"rows": 400}}
TRUTH = {"graph": "truth", "epochs": 8}
MISSING = {"name": "missing", "edges": ["age --> av45", "age --> tau"], "epochs": 8}
CHAIN = {"name": "chain", "edges": ["age --> av45", "age --> tau", "av45 --- tau"], "epochs": 8}


def spec(*fits, **settings):
    return {"name": "test", "datasets": [DATA], "fits": list(fits), **settings}


def planned(document):
    return make_plan(load_spec(document)).trials


@pytest.mark.slow
def test_a_sweep_of_fits(ray_cluster, tmp_path, cli):
    document = spec(TRUTH, MISSING, CHAIN, seeds=3, methods=[{"method": "pc"}])
    status, out, err = cli("run", write_spec(tmp_path, document), "--workspace", tmp_path)
    assert status == 0, err
    assert "ANOVA: F(2, 6)" in out
    assert "missing - truth" in out
    assert "mean F1" in out
    fits = load_results("test", tmp_path).query("method == 'dscm'").set_index(["fit.graph", "seed"])
    assert (fits.log_likelihood["truth"] > fits.log_likelihood["missing"] + 0.1).all()
    # Each seed has two families that all share, two of tau, and the chain's coupling.
    assert (fits.families_trained.sum(), fits.families_reused.sum()) == (15, 15)

    frame = SCMS[DATA["scm"]].sample(400, 2).to_frame()
    alone, row = dscm.fit(frame, CHAIN["edges"], seed=2, epochs=8), fits.loc["chain", 2]
    assert alone.summary().log_likelihood["tau"] == row["log_likelihood.tau"]
    assert "equals the stored one" in cli("rerun", row.trial, "--workspace", tmp_path)[2]

    client = Tracking.from_folder(tmp_path).open_client()
    (run,) = (run for run in mlflow_runs(tmp_path) if run.data.tags["trial"] == row.trial)
    assert len(client.get_metric_history(run.info.run_id, "validation_loss.tau")) == 9
    logged = dscm.load(client.download_artifacts(run.info.run_id, "model.dscm", str(tmp_path)))
    assert logged.sample(5).equals(alone.sample(5))

    frame.to_csv(tmp_path / "rows.csv", index=False)
    query = "counterfactual", row.trial[:8], tmp_path / "rows.csv", "--do", "av45=2", "--workspace", tmp_path
    assert "tau,mean" in cli(*query)[1]

    more = {"edges": ["age --> av45", "av45 --> tau"], "epochs": 8}
    later = run_sweep(spec(more, TRUTH | {"do": "age+=5"}), tmp_path, progress=False)
    assert list(later.families_trained) == [1, 0]
    assert later["counterfactual_error.tau"][1] < 0.15 * later["effect.tau"][1]
    table = reported(cli, "test", tmp_path / "report", "--workspace", tmp_path)
    assert list(table("fits").log_likelihood) == pytest.approx(list(later.log_likelihood))
    effects = table("counterfactuals").set_index("node")
    assert (effects.effect["age"], effects.effect["tau"]) == pytest.approx((5, later["effect.tau"][1]), rel=0.05)


@pytest.mark.slow
def test_a_fit_that_diverges_or_runs_long_fails_alone(ray_cluster, tmp_path):
    endless = TRUTH | {"epochs": 100_000, "patience": 0}
    document = spec(TRUTH, TRUTH | {"learning_rate": 50}, endless, limits={"trial_seconds": 1.5}, tracking="summaries")
    results = run_sweep(document, tmp_path, progress=False)
    assert list(results.status) == ["ok", "failed", "timeout"]
    assert "diverged" in results.error[1]
    assert "limit of 1.5 s" in results.error[2]


@pytest.mark.parametrize(
    ("trainers", "message"),
    [({"gpus": 64}, "asks for 64 GPUs, but Ray has"), ({"gpus": 0, "image_workers": 3}, "the run has 2 CPUs")],
)
def test_an_impossible_request_is_refused(ray_cluster, tmp_path, trainers, message):
    with pytest.raises(InputError, match=message):
        run_sweep(spec(TRUTH, trainers=trainers), tmp_path, progress=False)


def test_a_cluster_needs_a_place_for_checkpoints(ray_cluster, tmp_path, monkeypatch):
    # As if another process had started this Ray.
    monkeypatch.setattr("ray._private.node.Node.is_head", lambda node: False)
    with pytest.raises(InputError, match="needs `storage`"):
        run_sweep(spec(TRUTH, trainers={"image_workers": 2}), tmp_path, address="auto", progress=False)


def test_graphs_come_from_files_lists_and_descriptions(tmp_path):
    (tmp_path / "one.csv").write_text("cause,effect\nage,tau\n")
    (tmp_path / "two.json").write_text(json.dumps({"nodes": {"age": {}, "tau": {"parents": ["age"]}}}))
    fits = [{"graph": ["one.csv", "two.json"]}, {"edges": ["age -> tau"]}, {"edges": [["age", "av45"]]}]
    fits += [{"nodes": {"age": None, "av45": {}, "tau": {"parents": ["age", "av45"]}}}]
    trials = planned(write_spec(tmp_path, spec(*fits)))
    assert [trial.labels.parameters["fit.graph"] for trial in trials] == ["one", "two", "edges", "edges (2)", "nodes"]
    assert [len(trial.parameters["nodes"]) for trial in trials] == [3, 2, 3, 3, 3]
    assert len({trial.key for trial in trials}) == 5


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ({"graph": "truth", "epoch": 3}, r"line \d+: unknown key 'epoch' in a fit. Did you mean 'epochs'"),
        ({"graph": "truth", "epochs": 0}, r"line \d+: 'epochs' must be"),
        ({"epochs": 3}, "exactly one of"),
        ({"edges": 3}, "'edges' in a fit"),
        ({"edges": ["age --> moca"]}, "names 'moca', which the table lacks"),
        ({"graph": "truth", "do": "agee=3"}, "Did you mean 'age'"),
        ({"graph": "truth", "do": "age=old"}, "takes finite numbers"),
        ({"graph": "truth", "only": "asia"}, "not one of the spec's data sets"),
    ],
)
def test_a_bad_fit_is_refused_at_planning(tmp_path, fit, message):
    with pytest.raises(InputError, match=message):
        planned(write_spec(tmp_path, spec(fit)))


def test_anova_and_tukey_agree_with_scipy():
    rng = np.random.default_rng(0)
    groups = {"z": rng.normal(0, 1, 9), "a": rng.normal(1, 1, 12), "m": rng.normal(0.2, 1, 7)}
    found, tukey = compute_anova(groups), stats.tukey_hsd(*groups.values())
    assert (found.f, found.p) == pytest.approx(tuple(stats.f_oneway(*groups.values())))
    for contrast, (i, j) in zip(found.contrasts, [(1, 0), (2, 0), (2, 1)], strict=True):
        assert (contrast.second, contrast.first) == (list(groups)[i], list(groups)[j])
        assert (contrast.difference, contrast.p) == pytest.approx((tukey.statistic[i, j], tukey.pvalue[i, j]))
    assert compute_anova({"a": [1, 1], "b": [2, 2], "c": [3]}) is None
