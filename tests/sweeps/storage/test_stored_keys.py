"""A workspace with one trial of each kind, as the release with ledger format 3 wrote it.

Never regenerate it, or change a key here: they stand for what users have on their disks, and have paid for.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import yaml

from causal_tasks import dscm
from causal_tasks.evaluation import registry
from causal_tasks.evaluation.metrics import Scores
from sweeps import load_results, run_sweep
from tests.specs import write_spec

KEYS = {
    "pc on a table": "5591c005c57cfef9",
    "pc on a simulation": "27a4407990d9bd52",
    "a prior from a file": "d6f1ba97e9735f0f",
    "a simulated expert": "c73167a9752f19ab",
    "an asked prior": "e51d5e8e2d0bd1ba",
    "an agent": "4f67a97bd7901312",
    "a memorisation test": "9d95f587fb507aff",
    "a fit": "51f3eb34e809532b",
}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("workspace_format_3.zip"), tmp_path)
    return tmp_path / "ws"


def keys_in(path, table):
    with closing(sqlite3.connect(path)) as database:
        return {key for (key,) in database.execute(f"SELECT key FROM {table}")}


def test_it_opens_whole(stored):
    found, expected = (
        load_results("stored", stored),
        pd.DataFrame(json.loads((stored.parent / "results.json").read_text())),
    )
    assert set(KEYS.values()) < set(found.trial)
    assert list(found.trial) == list(expected.trial)
    numbers = expected.select_dtypes("number").columns
    pd.testing.assert_frame_equal(found[numbers].astype(float), expected[numbers].astype(float))
    assert len(dscm.load(stored / "trials" / KEYS["a fit"] / "model.dscm").graph.edges) == 3


def test_its_trials_run_again_to_the_same_graphs(stored, cli):
    for row in load_results("stored", stored).query("method != 'cma'").itertuples():
        out = cli("rerun", row.trial, "--workspace", stored)[1]
        again, before = json.loads(out), json.loads(cli("show", row.trial, "--workspace", stored)[1])
        if row.method != "calibrated":
            assert (again["metrics"]["f1"], again.get("edges")) == (row.f1, before.get("edges"))
        else:
            # The stored graph has an arrow even where nothing favours one.
            assert {frozenset(edge[:2]) for edge in again["edges"]} == {frozenset(edge[:2]) for edge in before["edges"]}
            assert [p for *_, p in again["probabilities"]] == pytest.approx(
                [p for *_, p in before["probabilities"]], abs=1e-5
            )


def test_its_spec_has_the_same_keys_and_finds_its_replies(stored, tmp_path):
    (fresh := tmp_path / "fresh").mkdir()
    for name in ("llm_cache.db", "families.db"):
        shutil.copy(stored / name, fresh)
    before = load_results("stored", stored)
    document = yaml.safe_load((tmp_path / "spec.yaml").read_text())
    for entry in (entry for entry in document["methods"] if entry["method"] == "cma"):
        # The default then, which is the paper's rule.
        entry["decide"] = "sample"
    found = run_sweep(write_spec(tmp_path, document), fresh, cpus=1, offline=True, progress=False)
    # The default of `calibrated` is another method now, whose results must not be taken from the old one's.
    # The agent and deep SCMs have new versions too.
    same = ~before.method.isin(["calibrated", "cma", "dscm"])
    assert list(found.trial == before.trial) == list(same)
    # The agent's stored replies are all unusable, which is no longer a result.
    answered = before.method != "cma"
    assert list(found.status) == ["ok" if each else "blocked" for each in answered]
    assert list(found.f1[same & answered]) == list(before.f1[same & answered])
    assert keys_in(fresh / "ledger.db", "asked_priors") == {"fc27733cb9b99edf"}
    assert keys_in(fresh / "ledger.db", "recipes") == keys_in(stored / "ledger.db", "recipes")
    assert found.families_trained.sum() > 0
    assert keys_in(fresh / "families.db", "families") > keys_in(stored / "families.db", "families")


@pytest.mark.parametrize(
    "change", ["", "metrics = json_set(metrics, '$.llm_unanswered', 4)", "prior = '{\"beliefs\": []}'"]
)
def test_a_stored_prior_that_its_replies_do_not_give_is_made_again(stored, tmp_path, change):
    with closing(sqlite3.connect(stored / "ledger.db")) as database, database:
        database.execute(f"UPDATE asked_priors SET {change or 'key = key'}")
    document = yaml.safe_load((tmp_path / "spec.yaml").read_text()) | {
        "methods": [{"method": "pc_prior", "prior": "asked"}]
    }
    before = load_results("stored", stored).query("prior == 'asked'")
    found = run_sweep(write_spec(tmp_path, document), stored, cpus=1, offline=True, progress=False)[:2]
    assert (list(found.trial), list(found.f1)) == (list(before.trial), list(before.f1))
    assert (list(found.seconds) != list(before.seconds)) == bool(change)


def test_a_new_metric_is_computed_from_stored_graphs(stored, monkeypatch):
    def surplus(prediction, truth):
        return Scores({"surplus": len(prediction.graph.edges) - len(truth.edges)})

    monkeypatch.setitem(registry.METRICS, "surplus 1", surplus)
    found = load_results("stored", stored).query("method not in ('M1', 'dscm')")
    assert list(found.surplus) == list(found.predicted_edges - 3)
    # The prior gives 0.9 to one true edge and 0.6 to one false, and leaves out two true ones, of six pairs.
    assert list(found.query("method == 'prior_only'").brier) == pytest.approx([(0.1**2 + 0.6**2 + 2) / 6] * 2)
