"""Verdicts in the command `fit`, and in a sweep's tables, report and MLflow runs."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from causal_tasks import dscm
from causal_tasks.dscm.verdict.results import POOR, NodeVerdict, Verdict
from causal_tasks.io.cells import format_frame_csv
from dashboards.blocks import Table, Text
from dashboards.mlflow.runs import TrialSources, build_trial_run
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.ui.pages import PageLocation
from dashboards.report.parts.structure.fits import report_fits
from sweeps import load_results
from sweeps.cli.printing.fit_tables import write_fits
from tests.reports import reported, sweep_of, trials
from tests.specs import mlflow_runs, write_spec

NODE = "=β $x$ <b>"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    frame = pd.DataFrame({"x": x, NODE: x**2 + noise})
    frame.to_csv("t.csv", index=False)
    (tmp_path / "g.csv").write_text(f"source,target\nx,{NODE}\n", "utf-8")
    return frame


def test_fit_gives_a_verdict_unless_told_not_to(cli, table, tmp_path):
    command = "fit", "t.csv", "--graph", "g.csv", "--out", "m.dscm", "--set", "form=linear"
    status, out, err = cli(*command, "--plots", "p")
    assert status == 0, err
    assert list(pd.read_csv(io.StringIO(out)).verdict) == ["good", "poor"]
    assert str(dscm.load("m.dscm").verdict(table)) in err
    assert np.ptp(np.asarray(Image.open(tmp_path / "p" / "calibration.png")))
    _, out, err = cli(*command, "--no-verdict")
    assert ("verdict" in pd.read_csv(io.StringIO(out)), "Verdict" in err) == (False, False)


def test_fits_that_were_stored_without_a_verdict_are_shown_beside_others(capsys):
    verdict = Verdict(
        {f"{NODE} {number}": NodeVerdict(POOR, ("It is <i>far</i> off.",), "Mend it.") for number in range(99)}
    )
    files = {"verdict.csv": format_frame_csv(verdict.to_frame().reset_index()).encode()}
    files["verdict.txt"] = str(verdict).encode()
    (old,) = trials("dscm", [1], settings={"fit.graph": "old"}, log_likelihood=[-1])
    (new,) = trials("dscm", [1], settings={"fit.graph": "new"}, log_likelihood=[-1])
    outcome = replace(new.outcome, metrics=new.outcome.metrics | verdict.compute_metrics())
    new = replace(new, outcome=replace(outcome, graph=sweep_of().truth("")))

    assert [block.name for block in report_fits(sweep_of([old])) if isinstance(block, Table)] == ["fits"]
    both = sweep_of([old, new], file=lambda key, name: files.get(name) if key == new.key else None)
    words = " ".join(block.text for block in report_fits(both) if isinstance(block, Text))
    assert f"'{NODE} 0' is poor on 1 of 1 seed." in words
    assert "No verdict is stored for 1 other fit." in words

    write_fits([old])
    assert "verdict" not in capsys.readouterr().out
    write_fits([old, new])
    assert "and 93 more" in capsys.readouterr().out

    assert not build_trial_run(old, "old", TrialSources()).tags["verdict"]
    run = build_trial_run(new, "new", TrialSources(saved_files=lambda: files))
    description = run.page(PageLocation(str, "1", "2")).description
    assert (run.tags["verdict"], "<" in description, len(description) < 5000) == ("poor", False, True)


@pytest.mark.slow
def test_a_sweep_shows_its_verdicts_everywhere(ray_cluster, table, tmp_path, cli):
    fits = [{"graph": "g.csv", "name": form, "form": form} for form in ("linear", "flow")]
    fits.append({"graph": "g.csv", "name": "unjudged", "form": "linear", "verdict": False})
    document = {"name": "test", "datasets": [{"table": "t.csv"}], "fits": fits, "seeds": 2}
    workspace = "--workspace", tmp_path
    status, _, err = cli("run", write_spec(tmp_path, document), *workspace)
    assert status == 0, err
    assert f"{NODE} (2/2 seeds)" in cli("status", "test", *workspace)[1]

    results = load_results("test", tmp_path).set_index(["fit.graph", "seed"])
    assert (list(results.nodes_poor["linear"]), list(results.nodes_poor["flow"])) == ([1, 1], [0, 0])
    assert results.nodes_poor["unjudged"].isna().all()
    row = results.loc["linear", 0]
    alone = dscm.fit(table, "g.csv", form="linear").verdict(table)
    assert row[f"gain_over_boosted.{NODE}"] == pytest.approx(alone.nodes[NODE].gain_over_boosted)
    assert json.loads(cli("show", row.trial, *workspace)[1])["verdict"][0] == str(alone).splitlines()[0]

    (run,) = (run for run in mlflow_runs(tmp_path) if run.data.tags["trial"] == row.trial)
    assert (run.data.tags["verdict"], run.data.metrics["nodes_poor"]) == ("poor", 1)
    assert "The mean of its noise depends on 'x'" in run.data.tags["mlflow.note.content"]
    artifacts = Tracking.from_folder(tmp_path).open_client().list_artifacts(run.info.run_id)
    assert {"verdict.csv", "verdict.txt", "calibration.png"} <= {artifact.path for artifact in artifacts}

    verdicts = reported(cli, "test", tmp_path / "report", *workspace)("fit-verdicts")
    assert list(verdicts.seeds_poor) == [0, 2, 0, 0]
    assert verdicts.gain_over_boosted[1] == pytest.approx(results[f"gain_over_boosted.{NODE}"]["linear"].mean())
