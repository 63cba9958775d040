import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from causal_tasks import InputError, discover, dscm
from sweeps.spec.document import load_spec
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan

TAU = "=β $x$ <b>"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    sex, dose = rng.choice(["F", "M"], 200), rng.normal(size=200)
    frame = pd.DataFrame({"id": [f"{n:04}" for n in range(200)], "sex": sex, "CD4+": dose})
    frame[TAU] = 2 * (sex == "F") + dose + rng.normal(size=200)
    frame.to_csv("t.csv", index=False)
    (tmp_path / "m.yaml").write_text(f'nodes:\n  sex:\n  CD4+:\n  "{TAU}": {{parents: [sex, CD4+]}}\n', "utf-8")
    return frame


def test_fit_and_then_ask(cli, table, tmp_path, caplog):
    status, out, err = cli("fit", "t.csv", "--graph", "m.yaml", "--out", "m.dscm", "--set", "epochs=5", "--plots", "p")
    assert status == 0, err
    assert list(pd.read_csv(io.StringIO(out)).node) == ["CD4+", "sex", f"'{TAU}"]
    status, out, err = cli("counterfactual", "m.dscm", "t.csv", "--do", "sex=F", "--where", "sex=M", "--out", "c")
    assert status == 0, err
    men, effect = table[table.sex == "M"], pd.read_csv(io.StringIO(out)).iloc[-1]
    changed = pd.read_csv("c/counterfactual.csv", dtype={"id": str})
    assert list(changed.id) == list(men.id)
    before, after = men[TAU].to_numpy(), changed[f"'{TAU}"].to_numpy()
    assert np.allclose(after, dscm.load("m.dscm").counterfactual(men, {"sex": "F"})[TAU])
    assert effect.effect == pytest.approx(2, abs=0.4)
    assert (effect.welch_t, effect.welch_p) == pytest.approx(tuple(stats.ttest_ind(after, before, equal_var=False)))
    assert effect.effect_low < 2 < effect.effect_high < effect.effect_low + 1.5
    assert effect.cohens_d == pytest.approx(effect.effect / before.std(ddof=1), rel=0.05)
    for picture in ("p/losses.png", "p/samples.png", "c/effects.png"):
        assert np.ptp(np.asarray(Image.open(tmp_path / picture)))

    _, out, err = cli("counterfactual", "m.dscm", "t.csv", "--do", "CD4++=90", "--extrapolate", "--refits", 2)
    assert pd.read_csv(io.StringIO(out)).effect[0] == pytest.approx(90)
    assert (caplog.text.count("beyond its data"), "no intervals" in err) == (1, False)
    for arguments, message in (
        (["--do", "CD4++=90"], "add `--extrapolate`"),
        (["--do", "dose=1"], "which is unknown"),
        (["--do", "sex+=1"], "needs a number, and a column of numbers"),
        (["--do", "sex=F", "--where", "sex=X"], "No row has sex=X"),
    ):
        status, _, err = cli("counterfactual", "m.dscm", "t.csv", *arguments)
        assert (status, message in err) == (2, True), err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "t.csv"], "would replace an input"),
        (["--out", "t.csv/m"], "Cannot write"),
        (["--out", "m", "--device", "cuda:99"], "is not there"),
        (["--out", "m", "--images", "scan"], "NODE=PATH"),
    ],
)
def test_fit_refuses_before_it_trains(cli, table, arguments, message):
    status, out, err = cli("fit", "t.csv", "--graph", "m.yaml", *arguments)
    assert (status, out, message in err) == (2, "", True), err


def test_a_folder_of_synthetic_pictures(cli, table, tmp_path):
    (tmp_path / "b.csv").write_text(cli("simulate", "synthetic_brains", "--set", "rows=40", "--images", "slices")[1])
    images = "--images", "synthetic_image=slices"
    quick = "--set", "epochs=1", "--set", "image_epochs=1", "--set", "image_batch_size=2"
    assert cli("fit", "b.csv", "--graph", "synthetic_brains", "--out", "m.dscm", *images, *quick)[0] == 0
    assert cli("counterfactual", "m.dscm", "b.csv", *images, "--do", "age=80", "--out", "c")[0] == 0
    assert np.load("c/counterfactual-synthetic_image.npy").shape == (40, 32, 32)
    assert (tmp_path / "c" / "effects-synthetic_image.png").exists()
    assert "holds no images" in cli("counterfactual", "m.dscm", "b.csv", "--do", "age=80")[2]

    data = {"table": "b.csv", "images": {"synthetic_image": "slices"}}
    document = {"name": "b", "datasets": [data], "fits": [{"graph": "synthetic_brains"}]}
    ((content_hash, dataset),) = make_plan(load_spec(document)).tables.items()
    (workspace := Workspace(tmp_path)).save_table(content_hash, dataset)
    assert workspace.read_table(content_hash).content_hash() == content_hash
    Image.new("L", (32, 32)).save("slices/synthetic-000003.png")
    assert content_hash not in make_plan(load_spec(document)).tables


def effect_on_y(cli, frame, graph, *options, table="t.csv"):
    frame.to_csv("t.csv", index=False)
    Path("g.csv").write_text(f"source,target,mark\n{graph}")
    assert cli("fit", "t.csv", "--graph", "g.csv", "--out", "m.dscm", "--set", "form=linear", *options)[0] == 0
    _, out, err = cli("counterfactual", "m.dscm", table, "--do", "x+=1")
    return pd.read_csv(io.StringIO(out)).set_index("node").loc["y"], err


def confounded(seed):
    z, *noise = np.random.default_rng(seed).normal(size=(3, 400))
    return pd.DataFrame({"z": z, "x": z + noise[0], "y": z + noise[1]})


def test_intervals_cover_an_effect_of_nothing_and_are_about_as_wide_as_least_squares(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = pd.DataFrame(
        effect_on_y(cli, confounded(seed), "z,x,\nz,y,\nx,y,\n", "--seed", seed)[0] for seed in range(20)
    )
    assert ((found.effect_low < 0) & (found.effect_high > 0)).sum() >= 17
    # The fit trains on 68% of the 400 rows.
    assert (found.effect_high - found.effect).mean() == pytest.approx(1.96 / (0.68 * 400) ** 0.5, rel=0.15)


def test_other_rows_than_the_fitted_ones_get_no_interval(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    confounded(1).to_csv("other.csv", index=False)
    found, err = effect_on_y(cli, confounded(0), "x,y,\n", table="other.csv")
    assert (np.isnan(found.effect_low), "not the rows that the model was fitted to" in err) == (True, True)


@pytest.mark.parametrize("remedy", [("--undirected", "orient"), ("--set", "undirected=orient")])
def test_an_unknown_direction_is_refused_and_a_guessed_one_is_flagged(cli, tmp_path, monkeypatch, caplog, remedy):
    monkeypatch.chdir(tmp_path)
    found, _ = effect_on_y(cli, confounded(0), "x,y,---\n", *remedy)
    assert (np.isnan(found.effect_low), "rest on guessed directions" in caplog.text) == (True, True)
    status, _, err = cli("fit", "t.csv", "--graph", "g.csv", "--out", "m.dscm")
    assert (status, "'x --- y'" in err, "`--undirected orient`" in err) == (2, True, True)
    found = discover(confounded(0), "pc").graph
    for given in (found, found.edges, [("x", "y", "o->")]):
        with pytest.raises(InputError, match="leaves open what causes what"):
            dscm.fit(confounded(0), given)
    with pytest.warns(UserWarning, match="taken for a chain"):
        assert dscm.fit(confounded(0), [("x", "y", "---")], epochs=1).summary().chain["y"] == "x"
