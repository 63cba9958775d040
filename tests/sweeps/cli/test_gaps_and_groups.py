"""Tables with gaps and groups, through the commands and sweeps."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from causal_tasks import InputError, dscm
from sweeps import run_sweep
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan

EDGES = ["x --> y", "x --> sign"]


@pytest.fixture(autouse=True)
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g.csv").write_text("source,target\nx,y\nx,sign\n")


def patients(rows, seed=0, visits=1):
    x, noise, blur = np.random.default_rng(seed).normal(size=(3, rows // visits)).repeat(visits, axis=1)
    who = [f"p{number // visits}" for number in range(rows)]
    return pd.DataFrame({"who": who, "x": x, "y": 2 * x + noise, "sign": x + 0.5 * blur})


def fit(cli, frame, *options):
    frame.to_csv("t.csv", index=False)
    status, _, err = cli("fit", "t.csv", "--graph", "g.csv", "--out", "m.dscm", "--set", "form=linear", *options)
    assert status == 0, err


def ask(cli, *options):
    status, out, err = cli("counterfactual", "m.dscm", "t.csv", *options)
    assert status == 0, err
    return pd.read_csv(io.StringIO(out)).set_index("node"), err


def test_effects_are_of_all_rows_although_the_high_ones_have_gaps(cli):
    whole = patients(1500)
    # The complete rows lie low, and would give an effect of about 1.
    frame = whole.assign(y=whole.y.mask(whole.x > 0.5))
    frame.loc[::4, "x"] = -999
    frame.loc[frame.x == -999, "y"] = whole.y
    fit(cli, frame, "--exclude", "who", "--plots", "p")
    effects, err = ask(cli, "--do", "x=0", "--out", "c")
    assert f"{(frame.y.isna() | (frame.x == -999)).sum()} of 1,500 rows have gaps" in err
    assert effects.observed.y == pytest.approx(whole.y.mean(), abs=0.08)
    assert effects.effect_low.y < -2 * whole.x.mean() < effects.effect_high.y < effects.effect_low.y + 0.25
    written = pd.read_csv("c/counterfactual.csv")
    assert np.allclose(written.y, dscm.load("m.dscm").counterfactual(frame, {"x": 0}).y)
    shifted, _ = ask(cli, "--do", "x+=0.5", "--refits", 0)
    assert (shifted.effect.x, shifted.effect.y) == pytest.approx((0.5, 1), rel=0.05)
    assert ask(cli, "--do", "x=0", "--missing", "drop", "--refits", 0)[0].effect.y > 0.8
    assert "no value in line 2" in cli("counterfactual", "m.dscm", "t.csv", "--do", "x=0", "--missing", "error")[2]


def test_one_patients_interval_allows_for_what_is_missing(cli):
    frame = patients(1000)
    frame.loc[0, "x"] = np.nan
    fit(cli, frame, "--exclude", "who")
    lacking, complete = (ask(cli, "--do", "x=0", "--where", f"who={who}")[0].loc["y"] for who in ("p0", "p1"))
    # The prior and the two children give x a precision of 1 + 4 + 4.
    assert lacking.effect == pytest.approx(-2 * (2 * frame.y[0] + 4 * frame.sign[0]) / 9, abs=0.15)
    assert lacking.effect_high - lacking.effect == pytest.approx(1.96 * 2 / 3, rel=0.15)
    assert complete.effect_high - complete.effect < 0.1


@pytest.mark.slow
def test_intervals_are_as_wide_as_the_number_of_patients_calls_for(cli):
    fit(cli, patients(2000, visits=10), "--group", "who")
    effects, _ = ask(cli, "--do", "x+=1", "--refits", 60)
    assert effects.effect_high.y - effects.effect.y == pytest.approx(1.96 / (0.68 * 200) ** 0.5, rel=0.3)
    effects, _ = ask(cli, "--do", "x=0")
    assert effects.effect_high.y - effects.effect.y == pytest.approx(1.96 * 2 / 200**0.5, rel=0.2)


@pytest.mark.slow
def test_intervals_with_gaps_cover_the_true_effect(cli):
    found = []
    for seed in range(20):
        frame = patients(300, seed).drop(columns="who")
        fit(cli, frame.mask(np.random.default_rng(seed + 100).random(frame.shape) < 0.25), "--seed", seed)
        found.append(ask(cli, "--do", "x=1", "--seed", seed)[0].loc["y"])
    found = pd.DataFrame(found)
    assert ((found.effect_low < 2) & (found.effect_high > 2)).sum() >= 17
    assert (found.effect_high - found.effect).mean() == pytest.approx(1.96 * found.effect.std(), rel=0.35)


def sweep(**table):
    frame = patients(400, visits=4)
    frame.loc[::5, "x"] = np.nan
    frame.to_csv("t.csv", index=False)
    fits = [{"edges": EDGES, "form": "linear", "do": "x+=1"}]
    return frame, {"name": "gaps", "datasets": [{"table": "t.csv", "group": "who", **table}], "fits": fits}


def test_a_spec_with_methods_still_has_to_choose_what_gaps_mean():
    _, document = sweep()
    assert len(make_plan(load_spec(document)).trials) == 1
    for refused in (document | {"methods": [{"method": "pc"}]}, sweep(missing="error")[1]):
        with pytest.raises(InputError, match="lacks 80 of its 400 values"):
            make_plan(load_spec(refused))
    document["fits"][0]["held_out"] = 0.01
    with pytest.raises(InputError, match="100 groups are too few"):
        make_plan(load_spec(document))


@pytest.mark.slow
def test_a_sweep_fits_gaps_and_groups_as_python_does(ray_cluster, tmp_path):
    frame, document = sweep()
    (row,) = run_sweep(document, tmp_path, progress=False).to_dict("records")
    alone = dscm.fit(frame, EDGES, group="who", form="linear")
    assert row["log_likelihood"] == pytest.approx(alone.summary().log_likelihood.sum())
    assert (row["effect.x"], row["effect.y"]) == pytest.approx((1, 2), rel=0.1)


@pytest.mark.slow
def test_a_refused_intervention_keeps_its_model(ray_cluster, tmp_path, cli):
    _, document = sweep()
    document["fits"][0] |= {"do": "x=500", "extrapolate": [False, True]}
    refused, answered = run_sweep(document, tmp_path, progress=False).to_dict("records")
    assert (refused["status"], refused["log_likelihood"]) == ("ok", answered["log_likelihood"])
    assert np.isnan(refused["effect.y"])
    assert answered["effect.y"] == pytest.approx(1000, rel=0.1)
    assert "do(x=500) was refused" in cli("show", refused["trial"], "--workspace", tmp_path)[1]
    assert "y,mean" in cli("counterfactual", refused["trial"], "t.csv", "--do", "x=1", "--workspace", tmp_path)[1]
    assert cli("report", "gaps", "--out", "report", "--workspace", tmp_path)[0] == 0
