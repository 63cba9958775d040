"""A cohort table as a new user has it, through `discover`, `effect` and `init`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causal_tasks
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    age = rng.integers(25, 75, 800)
    sex = rng.choice(["F", "M"], 800)
    bmi = rng.normal(22 + age / 10 + 2 * (sex == "M"), 2)
    columns = {
        "participant_number": rng.permutation(5000)[:800] + 30_000,
        "wave": 1,
        "seen": rng.choice(pd.date_range("2020-01-01", periods=90).astype(str), 800),
        "age": age,
        "sex": sex,
        "bmi": bmi,
        "risk": rng.normal((bmi - 28) ** 2 / 4),
    }
    frame = pd.DataFrame(columns)
    frame.to_csv("cohort.csv", index=False)
    return frame


def test_discover_needs_no_options(cohort, cli):
    status, out, err = cli("discover", "cohort.csv")
    assert status == 0, err
    pairs = {frozenset(line.split(",")[:2]) for line in out.splitlines()[1:]}
    assert pairs == {frozenset(("bmi", other)) for other in ("age", "sex", "risk")}
    assert "probability" in out
    for name in ("participant_number", "wave", "seen"):
        assert f"Column {name!r}" in err


def test_tiers_are_offered_and_kept(cohort, cli):
    assert "--tier age,sex --tier '*'" in cli("init", "cohort.csv")[2]
    assert 'tiers: [[age, sex], ["*"]]' in Path("cohort.yaml").read_text()
    tiers = "--tier", "age,sex", "--tier", "*"
    out = cli("discover", "cohort.csv", *tiers)[1]
    assert "age,bmi,-->" in out
    assert "sex,bmi,-->" in out
    assert cli("init", "cohort.csv", "--out", "tiered.yaml", *tiers)[0] == 0
    trial = make_plan(load_spec(Path("tiered.yaml"))).trials[0]
    assert set(trial.prior.fixed.constrained("forbidden")) == {(a, b) for a in ("bmi", "risk") for b in ("age", "sex")}


def test_pc_picks_the_test_for_text_unless_one_is_named(cohort):
    assert causal_tasks.discover(cohort, "pc") == causal_tasks.discover(cohort, "pc", test="mixed")
    with pytest.raises(causal_tasks.InputError, match="holds categories"):
        causal_tasks.discover(cohort, "pc", test="fisherz")
    table = {"table": "cohort.csv", "exclude": {"value": ["participant_number", "wave", "seen"]}}
    (trial,) = make_plan(load_spec({"name": "test", "datasets": [table], "methods": [{"method": "pc"}]})).trials
    assert trial.parameters["test"] == "mixed"


def test_a_setting_of_pc_chooses_pc(cohort, caplog):
    assert causal_tasks.discover(cohort, alpha=0.01) == causal_tasks.discover(cohort, "pc", alpha=0.01)
    assert "Running 'pc', since it takes 'alpha'" in caplog.text


def test_whole_numbers_that_are_measured_stay(cohort):
    income = np.random.default_rng(0).choice(10**6, 800, replace=False)
    assert "income" in causal_tasks.discover(cohort.assign(income=np.sort(income)), "pc").graph.nodes


def test_effect_takes_subgroups_and_levels(cohort, cli):
    Path("graph.csv").write_text("cause,effect\nage,bmi\nsex,bmi\nbmi,risk\n")
    question = "effect", "cohort.csv", "--graph", "graph.csv", "--of", "sex", "--on", "bmi", "--reference", "M"
    status, out, err = cli(*question, "--where", "age>=40", "--by", "age", "--cluster", "seen", "--format", "json")
    assert status == 0, err
    found = json.loads(out)
    assert found["low"] < -2 < found["high"] < found["low"] + 5 * found["standard_error"]
    assert sum(each["rows"] for each in found["contrasts"]) == found["rows"] == (cohort.age >= 40).sum()
    assert "subgroup '40 to" in cli(*question, "--where", "age>=40", "--by", "age")[1]


@pytest.mark.parametrize("seed", range(3))
def test_a_u_shaped_risk_of_an_event_is_found(seed):
    rng = np.random.default_rng(seed)
    age, bmi, other = rng.normal(size=(3, 1000))
    has_died = rng.logistic(age + bmi**2 - 1.5) > 0
    found = causal_tasks.discover(pd.DataFrame({"age": age, "bmi": bmi, "other": other, "death": has_died}))
    assert {frozenset(edge[:2]) for edge in found.graph.edges} == {
        frozenset((each, "death")) for each in ("age", "bmi")
    }
