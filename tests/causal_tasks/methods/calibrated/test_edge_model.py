"""The shipped weights: where they came from, what they read, and that new ones never reuse old results."""

import hashlib
import json
import shutil

import pytest

from causal_tasks.methods.calibrated.classifier import network
from scripts.edge_model.__main__ import COUNTS
from scripts.edge_model.examples import make_example, measure_simulation
from scripts.edge_model.pins import PINS, SIMULATIONS, describe_simulation
from scripts.edge_model.training import SETTINGS, train_network, validate_network
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.specs import write_spec


@pytest.mark.parametrize(("part", "kind", "number"), SIMULATIONS)
def test_features_and_outputs_are_those_that_the_weights_were_made_for(part, kind, number):
    """If this fails, train again, pin again, and raise the version of `calibrated`."""
    pinned = json.loads(PINS.read_text())[f"{part}: {kind}"]
    assert describe_simulation(part, kind, number) == pytest.approx(pinned, abs=2e-3)


@pytest.mark.parametrize("part", COUNTS)
@pytest.mark.parametrize("role", SETTINGS)
def test_each_file_of_weights_has_the_record_of_its_training(part, role):
    path = network.locate_weights(role, is_series=part == "series")
    record = json.loads(path.with_suffix(".json").read_text())
    assert record["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert (record["simulations"], record["settings"]) == (COUNTS[part], SETTINGS[role]._asdict())
    assert record["validation"]["auroc"] > 0.85


def test_other_weights_give_other_keys_to_the_trials_that_use_them(tmp_path, monkeypatch):
    text = """
    datasets: [{graph: asia, simulate: {rows: 100}}]
    priors: {expert: {source: simulated_expert, precision: 0.8, recall: 0.8}}
    methods:
      - {method: calibrated}
      - {method: cma, prior: expert, global_phase: false}
      - {method: calibrated, robust: false}
      - {method: pc}
    """

    def plan_keys():
        network.hash_weights.cache_clear()
        return [trial.key for trial in make_plan(load_spec(write_spec(tmp_path, text))).trials]

    before = plan_keys()
    folder = shutil.copytree(network.WEIGHTS_FOLDER, tmp_path / "weights")
    shutil.copy(folder / "doubt_in_series.npz", folder / "doubt_in_tables.npz")
    with monkeypatch.context() as patch:
        patch.setattr(network, "WEIGHTS_FOLDER", folder)
        after = plan_keys()
    assert plan_keys() == before
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, False, True, True]


@pytest.mark.slow
def test_training_learns_what_holds_on_other_simulations():
    def draw(numbers):
        measured = (each for number in numbers for each in measure_simulation("tables", "clean", number))
        return [make_example("tables", "clean", each) for each in measured]

    assert validate_network("edges", train_network("edges", draw(range(8))), draw(range(8, 11)))["auroc"] > 0.9
