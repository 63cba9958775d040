"""Verdicts on models that are known to be right or wrong."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from causal_tasks import InputError, dscm
from causal_tasks.data.simulation.builtin_scms import SCMS
from tests.test_docs import blocks

MECHANISMS = {
    "line": lambda x, rng: x + rng.normal(size=len(x)),
    "curve": lambda x, rng: x**2 + rng.normal(size=len(x)),
    "uneven": lambda x, rng: x + np.exp(0.5 * x) * rng.normal(size=len(x)),
    "count": lambda x, rng: rng.poisson(np.exp(1.5 + np.sin(2 * x))),
    "label": lambda x, rng: np.where(x + rng.logistic(size=len(x)) > 0, "yes", "no"),
    "curved label": lambda x, rng: np.where(2 * x**2 - 2 + rng.logistic(size=len(x)) > 0, "yes", "no"),
}


def draw(rows, seed, *children):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x} | {name: MECHANISMS[name](x, rng) for name in children})


def judge(frame, edges=None, seed=0, **settings):
    edges = edges or [("x", child) for child in frame.columns[1:]]
    return dscm.fit(frame, edges, seed, **settings).verdict(frame)


def test_a_linear_model_is_poor_on_curves_and_uneven_noise_and_good_on_lines():
    frame = draw(2000, 0, *MECHANISMS)
    model = dscm.fit(frame, [("x", child) for child in MECHANISMS], form="linear")
    verdict = model.verdict(frame)
    table = verdict.to_frame()
    assert set(table.index[table.verdict == "good"]) == {"x", "line", "label"}
    assert set(table.index[table.verdict == "poor"]) == {"curve", "uneven", "count", "curved label"}
    assert table.log_likelihood.to_dict() == pytest.approx(model.summary().log_likelihood.to_dict())
    # A line leaves a variance of 3 where the truth has 1.
    assert table.gain_over_boosted["curve"] == pytest.approx(-np.log(3) / 2, abs=0.15)
    assert "The mean of its noise depends on 'x'" in table.findings["curve"]
    assert "The spread of its noise depends on 'x'" in table.findings["uneven"]
    words = str(verdict)
    assert words.startswith("Verdict on the nodes, from the held-out rows: 4 poor, 3 good.")
    assert words.count("What to do: Set 'form' to 'flow'") == 1
    assert "does not show that the graph is right" in words


def test_one_epoch_is_too_few_and_the_advice_says_so():
    frame = draw(2000, 0, "uneven", "curved label")
    for node in list(judge(frame, epochs=1).nodes.values())[1:]:
        assert (node.grade, node.advice.startswith("Raise 'epochs' from 1,")) == ("poor", True)
    assert {node.grade for node in judge(frame).nodes.values()} == {"good"}


def test_the_model_and_the_baselines_use_the_same_measure_for_every_type():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1500))
    # A density in place of a probability, or a cell of another width, would shift a gain by whole nats.
    frame = pd.DataFrame(
        {
            "x": x,
            "percentage": 100 / (1 + np.exp(-2 * x - noise)),
            "zero-inflated": 1000 * np.exp(x + noise) * (rng.random(1500) < 0.5),
            "piled": np.where(rng.random(1500) < 0.3, 0.001, (x + noise) / 100),
            "hundreds": 100 * rng.poisson(np.exp(2 + 0.5 * x)),
            "listed": np.exp(np.digitize(x + noise, np.sort(rng.normal(size=20))) / 4),
        }
    )
    figures = judge(frame, epochs=20).to_frame()
    assert figures.gain_over_linear.abs().max() < 0.1
    assert "poor" not in set(figures.verdict)


def test_heavy_tails_show_in_the_calibration():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "y": rng.standard_t(2.5, 4000)})
    node = judge(frame, form="linear").nodes["y"]
    assert (node.checks["calibration"], node.checks["independence"]) == ("poor", "good")
    assert "Its 50% intervals hold" in " ".join(node.findings)


def test_what_parents_do_only_together_is_noticed():
    x, w, noise = np.random.default_rng(0).normal(size=(3, 2000))
    frame = pd.DataFrame({"x": x, "w": w, "y": np.sign(x * w) + noise})
    node = judge(frame, [("x", "y"), ("w", "y")], form="linear").nodes["y"]
    assert "depends on its parents together" in node.findings[-1]


@pytest.mark.parametrize("rows", [25, 100])
def test_few_rows_are_never_called_good(rows):
    for node in judge(draw(rows, 0, "line", "label"), form="linear").nodes.values():
        assert node.grade == "undecided"
        assert f"Its {rows // 5} held-out rows are too few to tell" in node.findings[0]


def test_a_rare_outcome_needs_more_rows():
    frame = draw(1500, 0)
    frame["y"] = np.where(np.random.default_rng(1).random(1500) < 0.01, "ill", "well")
    grades = judge(frame, form="linear").to_frame().verdict
    assert grades.to_dict() == {"x": "good", "y": "undecided"}


def test_a_later_member_of_a_chain_is_judged_given_the_earlier_one():
    x, shared, *noise = np.random.default_rng(0).normal(size=(4, 2000))
    edges = [("x", "a"), ("x", "b"), ("a", "b", "<->")]
    frame = pd.DataFrame({"x": x, "a": x + shared + 0.5 * noise[0], "b": x + shared + 0.5 * noise[1]})
    model = dscm.fit(frame, edges, form="linear")
    node = model.verdict(frame).nodes["b"]
    assert node.log_likelihood == pytest.approx(model.summary().log_likelihood["b"])
    assert (node.grade, node.gain_over_linear) == ("good", pytest.approx(0, abs=0.02))
    frame["b"] = x + shared**2 + 0.5 * noise[1]
    assert judge(frame, edges, form="linear").nodes["b"].checks["independence"] == "poor"


def test_an_image_and_an_exact_function_are_not_judged():
    frame = SCMS["synthetic_brains"].sample(60, 0).to_frame()[["age", "synthetic_image"]]
    frame["power"] = (frame.age / 60) ** 9
    frame["score"] = np.random.default_rng(0).normal(size=60)
    edges = [("age", "synthetic_image"), ("age", "power"), ("synthetic_image", "score")]
    nodes = judge(frame, edges, form="linear", image_epochs=1, image_batch_size=2).nodes
    assert (nodes["synthetic_image"].grade, nodes["power"].grade) == ("not judged", "not judged")
    assert "only a lower bound" in nodes["synthetic_image"].findings[0]
    assert np.isfinite(nodes["score"].gain_over_boosted)


def test_only_the_fitted_table_is_accepted(tmp_path):
    frame = draw(200, 0, "line")
    dscm.fit(frame, [("x", "line")], form="linear").save(tmp_path / "m.dscm")
    model = dscm.load(tmp_path / "m.dscm")
    reordered = frame[["line", "x"]].assign(notes="text").set_axis(range(500, 700))
    assert model.verdict(reordered).to_frame().equals(model.verdict(frame).to_frame())
    other_training_rows = frame.copy()
    other_training_rows.loc[model._fit.split.training, "line"] += 1
    for other in (draw(200, 1, "line"), frame[:150], frame[::-1], frame[:3], other_training_rows):
        with pytest.raises(InputError, match="not the rows that the model was fitted to"):
            model.verdict(other)


@pytest.mark.parametrize(("missing", "rows"), [("drop", 36), ("impute", 40)])
def test_a_table_that_the_fit_changed_is_recognised(missing, rows):
    frame = draw(200, 0, "line")
    frame.loc[::10, "line"] = np.nan
    assert judge(frame, form="linear", missing=missing).nodes["line"].rows == rows


def test_a_node_is_judged_on_the_rows_that_are_complete_for_it():
    frame = draw(2000, 0, "line", "curve", "label")
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.2)
    model = dscm.fit(frame, [("x", child) for child in frame.columns[1:]], form="linear", missing="testwise")
    figures = model.verdict(frame).to_frame()
    held_out = frame.iloc[model._fit.split.held_out]
    assert figures.held_out_rows["curve"] == len(held_out[["x", "curve"]].dropna())
    assert figures.log_likelihood["curve"] == pytest.approx(model._fit.mechanisms["curve"].held_out.mean())
    assert list(figures.index[figures.verdict == "poor"]) == ["curve"]


def judge_groups(group_count, visits, seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(group_count), visits)
    x, shared = rng.normal(size=(2, group_count))[:, groups]
    frame = pd.DataFrame({"person": groups, "x": x, "y": x + shared + 0.3 * rng.normal(size=len(x))})
    return judge(frame.sample(frac=1, random_state=0), [("x", "y")], seed, form="linear", group="person").nodes["y"]


def test_many_rows_from_few_groups_are_too_few():
    node = judge_groups(100, 20, seed=0)
    assert node.grade == "undecided"
    assert "400 held-out rows, from 20 groups, are too few to tell" in node.findings[0]
    # Trees that memorised the groups would be far worse than the line on new ones.
    assert node.gain_over_boosted < 0.3
    assert judge_groups(1500, 2, seed=0).grade == "good"


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SCMS["neuropathic_conditioned"].sample(100, 0).to_frame().to_csv("patients.csv", index=False)
    names = {}
    exec(blocks("docs/reference/fit-verdicts.md", "python")[0], names)
    assert "'tau' is undecided." in capsys.readouterr().out
    assert list(names["figures"].index) == ["age", "av45", "tau"]


@pytest.mark.slow
def test_a_negligible_misfit_on_very_many_rows_is_no_failure():
    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    frame = pd.DataFrame({"x": x, "slight": x + 0.05 * x**2 + noise, "real": x + 0.25 * x**2 + noise})
    nodes = judge(frame, form="linear").nodes
    slight = nodes["slight"]
    # The misfit is plain to see, and is excused for its size alone.
    assert slight.noise_dependence > 5 / np.sqrt(slight.rows)
    assert (slight.grade, nodes["real"].grade) == ("good", "poor")


@pytest.mark.slow
def test_false_alarms_are_rare_and_wrong_models_are_caught():
    right, wrong = Counter(), Counter()
    for seed in range(10):
        frame = draw(2000, seed, "curve", "uneven", "label")
        right.update(judge(frame, seed=seed).to_frame().verdict)
        for name, settings, nodes in (
            ("linear", {"form": "linear"}, ("curve", "uneven")),
            ("one epoch", {"epochs": 1}, ("uneven", "label")),
        ):
            grades = judge(frame, seed=seed, **settings).to_frame().verdict
            wrong.update((name, node) for node in nodes if grades[node] == "poor")
    assert right["poor"] <= 1
    assert right["good"] >= 36
    assert (len(wrong), min(wrong.values()) >= 9) == (4, True)
