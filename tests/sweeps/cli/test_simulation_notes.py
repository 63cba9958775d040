"""Wherever results are shown, they say what was simulated."""

import io
import json

import pandas as pd
import pytest

from causal_tasks import InputError
from causal_tasks.data.simulation.description import list_simulation_notes
from causal_tasks.records import Outcome, TrialRecord
from dashboards.mlflow.runs import TrialSources, build_trial_run
from sweeps.spec.document import load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.specs import spec

DEFAULT = "for 'asia': numeric columns from random linear mechanisms, uniform weights, Gaussian noise."
POINTER = "'mechanism: network'"


def plan_of(*datasets):
    return make_plan(load_spec(spec({"method": "pc"}, datasets=list(datasets), seeds=1)))


def notes_of(*datasets):
    return " ".join(list_simulation_notes(trial.labels for trial in plan_of(*datasets).trials))


def test_commands_and_mlflow_say_that_asia_is_gaussian(tmp_path, cli):
    data = {"graph": "asia", "simulate": {}}
    (tmp_path / "s.yaml").write_text(json.dumps(spec({"method": "pc"}, datasets=[data])))
    plan = plan_of(data)
    record = TrialRecord(plan.trials[0].key, plan.trials[0].labels, Outcome("ok", metrics={"f1": 0.5}))
    with Ledger(Workspace(tmp_path), write=True) as ledger:
        ledger.register(plan.name, plan.spec.text, {}, plan.trials)
        ledger.commit([record])
    for text in (
        cli("plan", tmp_path / "s.yaml", "--workspace", tmp_path)[1],
        cli("status", plan.name, "--workspace", tmp_path)[1],
        cli("simulate", "asia", "--set", "rows=5")[2],
        build_trial_run(record, "pc", TrialSources()).tags["simulated"],
    ):
        assert DEFAULT in text
        assert POINTER in text


def test_only_a_graph_with_published_tables_points_to_them():
    notes = notes_of({"graph": "alzheimers", "simulate": {"mechanism": "gp", "noise": {"kind": "laplace"}}})
    assert notes.endswith("Gaussian-process mechanisms, Laplace noise, Gaussian roots.")
    assert notes_of({"scm": "neuropathic"}) == "Simulated data for 'neuropathic': the equations of a built-in SCM."


def test_erdos_renyi_has_the_key_of_the_default_kind():
    default, named = (
        plan_of({"graph": {"random": {"nodes": 5, "edges": 4, **kind}}, "simulate": {}}).trials[0]
        for kind in ({}, {"kind": "erdos_renyi"})
    )
    assert named.key == default.key
    assert (default.labels.dataset, named.labels.dataset) == ("random_5_4", "erdos_renyi_5_4")


def test_a_setting_must_apply_to_a_cell_of_its_own_entry():
    grid = {"graph": "cancer", "simulate": {"mechanism": ["linear", "mlp"], "layers": [3, 5]}}
    assert len(plan_of(grid).trials) == 3
    with pytest.raises(InputError, match="`layers` has no effect with the mechanism 'linear'"):
        plan_of(grid, {"graph": "cancer", "simulate": {"layers": 3}})


def test_a_network_refuses_the_settings_of_other_mechanisms(tmp_path):
    node = {"type": "gaussian", "intercept": 0, "coefficients": {}, "sd": 1}
    path = tmp_path / "net.json"
    path.write_text(json.dumps({"nodes": {"a": node, "b": node | {"coefficients": {"a": 1}}}}))
    assert "the network's own parameters" in notes_of({"graph": str(path), "simulate": {}})
    for setting in ({"noise": {"sd": 2}}, {"weights": {"kind": "signed"}}, {"roots": "noise"}, {"units": 2}):
        with pytest.raises(InputError, match="no effect with the mechanism 'network'"):
            plan_of({"graph": str(path), "simulate": setting})


def test_an_own_mechanism_is_standardised_afterwards_only_when_asked(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    source = "def wide(graph, rows, rng):\n    return {node: rng.normal(5, 9, rows) for node in graph.nodes}\n"
    (tmp_path / "wide_columns.py").write_text(source)
    for scale, spread in (("raw", 9), ("standardised", 1)):
        _, out, said = cli("simulate", "cancer", "--set", "mechanism=wide_columns:wide", "--set", f"scale={scale}")
        assert pd.read_csv(io.StringIO(out)).std().to_numpy() == pytest.approx(spread, rel=0.1)
        assert ("standardised afterwards" in said) == (scale == "standardised")
