"""These tests take workspaces of earlier releases to ledger format 9.

The release with format 5 wrote the archive, from made-up tables. It has a trial for each part whose version was then
a phrase in the key. Never regenerate it.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from causal_tasks import dscm
from sweeps import load_results, run_sweep
from sweeps.spec.document import load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("workspace_format_5_parts.zip"), tmp_path)
    return tmp_path / "ws"


# These methods have new mechanisms, so their stored results must not stand in for new ones.
RUN_AGAIN = ("dscm", "cma")


@pytest.mark.parametrize("name", ["tests", "counts"])
def test_stored_trials_keep_their_files_and_are_reused_unless_their_method_changed(stored, name):
    before = load_results(name, stored)
    after = run_sweep(stored.parent / f"{name}.yaml", stored, cpus=1, offline=True, progress=False)
    pd.testing.assert_frame_equal(after[["method", "status"]], before[["method", "status"]])
    # An equal time shows that a trial did not run again.
    assert list(after.seconds == before.seconds) == list(~before.method.isin(RUN_AGAIN))
    assert list(after.trial) != list(before.trial)
    for key in (*before.trial[before.method == "dscm"], *after.trial[after.method == "dscm"]):
        assert dscm.load(stored / "trials" / key / "model.dscm").graph.arrows == [("x", "visits")]


def test_stored_trials_get_the_tags_that_a_new_plan_gives_them(stored):
    planned = make_plan(load_spec(stored.parent / "counts.yaml")).trials
    with Ledger(Workspace(stored)) as ledger:
        migrated = [record.labels for record in ledger.read_records("counts")]
    for labels, trial in zip(migrated, planned, strict=True):
        # The agent has gained parameters since.
        new_parameters = {name: trial.labels.parameters[name] for name in labels.parameters}
        is_agent = labels.method == "cma"
        assert labels == (replace(trial.labels, parameters=new_parameters) if is_agent else trial.labels)
    assert {labels.role for labels in migrated} == {"competitor", "prior_alone", "agent"}


def test_stored_parameters_are_valid_today(stored, cli):
    for row in load_results("counts", stored).query("method in ('pc', 'pc_prior')").itertuples():
        assert cli("rerun", row.trial, "--workspace", stored)[0] == 0


def test_probabilities_that_were_never_valid_are_dropped(stored):
    key = load_results("counts", stored).query("method == 'prior_only'").trial.iloc[0]
    probabilities = json.dumps([["x", "visits", 0.9], ["x", "x", 0.5], ["visits", "x", 7], ["x", "other", 0.5]])
    with closing(sqlite3.connect(stored / "ledger.db")) as database, database:
        update = "UPDATE trials SET outcome = json_set(outcome, '$.probabilities', json(?)) WHERE key = ?"
        database.execute(update, (probabilities, key))
    with Ledger(Workspace(stored)) as ledger:
        assert ledger.read_record(key).outcome.probabilities == [["x", "visits", 0.9]]


@pytest.mark.parametrize(
    ("method", "earlier"),
    [("ges", {"reference": True}), ("calibrated", {"robust": False}), ("dag_gnn", {"patience": 0}), ("pc", {})],
)
def test_a_trial_from_before_a_parameter_existed_keeps_its_behaviour(stored, method, earlier):
    with closing(sqlite3.connect(stored / "ledger.db")) as database, database:
        database.execute(
            "UPDATE trials SET task = json_set(task, '$.method', ?, '$.parameters', json('{}'))", (method,)
        )
    with Ledger(Workspace(stored)) as ledger:
        assert ledger.read_trials("tests")[0].parameters == earlier
