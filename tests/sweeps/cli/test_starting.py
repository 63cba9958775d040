"""`init`, and the schema of specs."""

import json
import re
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml

from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from sweeps.tuning.design import TuningDesign
from tests.processes import ROOT
from tests.reports import AWKWARD
from tests.specs import spec

SCHEMA = (ROOT / "docs" / "spec.schema.json").read_text()
VALIDATOR = jsonschema.Draft7Validator(json.loads(SCHEMA))


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pd.DataFrame(np.random.default_rng(0).normal(size=(150, 3)), columns=["a", "b", "no"])


def test_the_spec_of_an_untidy_table_plans_as_it_is(cli, frame):
    frame.loc[:4, "a"] = np.nan
    untidy = frame.assign(id=[f"p{n}" for n in range(150)], sex=["F", "M"] * 75, **dict.fromkeys(AWKWARD, 1))
    untidy.to_csv("my: table #1.csv", index=False)
    status, out, err = cli("init", "my: table #1.csv", "--out", "specs/first.yaml")
    assert (status, out, "5 rows have gaps" in err) == (0, "specs/first.yaml\n", True)
    plan = make_plan(load_spec("specs/first.yaml"))
    assert [sorted(table.names) for table in plan.tables.values()] == [["a", "b", "no", "sex"]]
    assert {trial.parameters["test"] for trial in plan.trials if trial.method == "pc"} == {"mixed"}
    assert Path("specs/causal-sweeps.schema.json").read_text() == SCHEMA
    VALIDATOR.validate(yaml.safe_load(Path("specs/first.yaml").read_text()))


def test_what_the_comments_offer_works(cli, frame):
    frame.to_csv("t.csv", index=False)
    cli("init", "t.csv")
    for name in ("prior.csv", "truth.csv"):
        Path(name).write_text("cause,effect\na,b\n")
    text = re.sub(r"# (?=graph:|priors:|llms:|tune:|- \{|  \w)", "", Path("t.yaml").read_text())
    Path("t.yaml").write_text(text.replace(", alpha: [0.01, 0.05]", ""))
    design = TuningDesign(load_spec("t.yaml"))
    assert ([each.entry["method"] for each in design.tuned_methods], len(design.baselines)) == (["pc", "pc_prior"], 3)


def test_init_replaces_nothing_and_leaves_no_spec_that_cannot_run(cli, frame):
    frame.to_csv("t.csv", index=False)
    Path("prior.csv").write_text("cause,effect\na,zebra\n")
    status, _, err = cli("init", "t.csv", "--prior", "prior.csv")
    assert (status, "zebra" in err, Path("t.yaml").exists()) == (2, True, False)
    Path("t.yaml").write_text("mine")
    assert (cli("init", "t.csv")[0], Path("t.yaml").read_text()) == (2, "mine")


def test_the_published_schema_is_current(cli):
    jsonschema.Draft7Validator.check_schema(json.loads(SCHEMA))
    assert cli("schema")[1] == SCHEMA, "run `make docs`"


@pytest.mark.parametrize("path", sorted((ROOT / "sweeps" / "presets").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_schema_takes_every_preset(path):
    VALIDATOR.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    "document",
    [
        spec(sedes=3),
        spec({"method": "pcc"}),
        spec({"method": "pc", "alhpa": 0.1}),
        spec({"method": "pc", "alpha": [0.1, 2]}),
        spec({"method": "pc", "test": "kic"}),
        spec({"method": "pc", "resources": {"gpu": 1}}),
        spec(datasets=[{"graph": "asia", "simulate": {"row": 5}}]),
        spec(datasets=[{"table": "t.csv", "missing": "guess"}]),
        spec(priors={"p": {"source": "simulated_expert", "precision": 1}}),
    ],
)
def test_the_schema_finds_mistakes(document):
    assert VALIDATOR.is_valid(spec())
    assert not VALIDATOR.is_valid(document)
