"""A sweep is ranked among published scores, and the scores that come with the project are whole."""

from dataclasses import replace
from importlib import import_module

import pandas as pd
import pytest
import yaml

from benchmarks.baselines.leaderboard import build_published
from causal_tasks.errors import InputError
from causal_tasks.methods.registry import BUILTIN_METHODS, find_method
from causal_tasks.records import Outcome, TrialRecord
from dashboards.blocks import Table, Text
from dashboards.report.standings import report_standings
from dashboards.statistics.standings import MAX_SETTINGS, build_boards
from sweeps.execution.options import RunOptions
from sweeps.execution.runner import run_plan
from sweeps.spec.document import load_spec
from sweeps.spec.grid import count_cells
from sweeps.storage.leaderboard import published as published_module
from sweeps.storage.leaderboard.joining import join_scores
from sweeps.storage.leaderboard.published import Published, read_published, write_published
from sweeps.storage.leaderboard.rows import build_score_rows
from sweeps.storage.leaderboard.versions import compute_fingerprint, describe_scoring
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan

GRAPHS = ["asia", "cancer", "earthquake", "survey"]
BASE = {
    "name": "board",
    "seeds": 2,
    "datasets": [{"graph": GRAPHS, "simulate": {"rows": 60}}],
    "priors": {"expert": {"source": "simulated_expert", "precision": 0.7, "recall": 0.7}},
    "tracking": "summaries",
}


def script_rows(methods, give_f1, **keys):
    """Return the rows of a planned sweep whose scores are scripted. A text in place of a score is a status."""
    plan = make_plan(load_spec({**BASE, "methods": methods, **keys}))
    records = []
    for trial in plan.trials:
        f1 = 0 if trial.method == "empty" else give_f1(trial.labels)
        outcome = Outcome(f1) if isinstance(f1, str) else Outcome("ok", metrics={"f1": f1, "shd": 10 - 10 * f1})
        records.append(TrialRecord(trial.key, trial.labels, outcome))
    return build_score_rows(records, plan.trials)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """PC scores 0.4 on the first seed and 0.6 on the second, and GES scores 0.7."""
    methods = [{"method": ["pc", "ges", "empty"]}, {"method": "pc_prior", "prior": "expert"}]
    rows = script_rows(methods, lambda labels: 0.7 if labels.method == "ges" else 0.4 + 0.2 * labels.seed)
    names = ["pc", "ges", "empty", "pc_prior"]
    scores = Published(
        rows,
        suites=dict.fromkeys(rows.datasets, "simulations"),
        methods={name: name for name in names},
        fingerprints={name: compute_fingerprint(name) for name in names},
        scoring=describe_scoring(),
        software={"numpy": "2.0"},
    )
    folder = tmp_path_factory.mktemp("published")
    write_published(scores, folder)
    return read_published(folder)


def rank(published, own, metric="f1", software=None):
    """Return the records of the table by method, and the text around it."""
    blocks = list(report_standings(join_scores(published, own, software), metric, draws=False))
    (table,) = [block for block in blocks if isinstance(block, Table)]
    text = " ".join(block.text for block in blocks if isinstance(block, Text))
    return {record["method"]: record for record in table.records}, text


def tuned_boss(give_f1, penalties=(4, 1), **keys):
    def give(labels):
        return give_f1(labels.parameters["method.penalty"], labels.dataset, labels.seed)

    return script_rows([{"method": "boss", "label": "mine", "penalty": list(penalties)}], give, **keys)


@pytest.mark.parametrize("metric", ["f1", "shd"])
def test_a_method_is_ranked_at_its_first_setting_and_at_the_tuned_one(published, metric):
    records, text = rank(published, tuned_boss(lambda penalty, *_: 0.6 if penalty == 4 else 0.9), metric)
    assert [(name, records[name]["rank"], records[name]["tuned_rank"]) for name in ("ges", "mine", "pc", "empty")] == [
        ("ges", 1, 2),
        ("mine", 2, 1),
        ("pc", 3, 3),
        ("empty", None, None),
    ]
    assert "'mine' ranks 2 of 3 at its defaults, and 1 of 3 when all are tuned" in text
    assert "†" not in text


def test_a_data_set_has_no_say_in_its_own_setting(published):
    def give_f1(penalty, dataset, seed):
        if penalty == 4:
            return 0.5
        return 0 if dataset == "asia" else 0.6

    # Asia would have kept the defaults. The other three choose against it, and each of them is outvoted by Asia.
    records, _ = rank(published, tuned_boss(give_f1))
    assert records["mine"]["tuned_f1"] == pytest.approx((0 + 3 * 0.5) / 4)


def test_data_sets_with_one_graph_count_as_one_and_have_no_say_in_each_others_setting(published):
    twins = {key for key, facts in published.rows.datasets.items() if facts.name != "survey"}
    datasets = {
        key: replace(facts, family="one graph") if key in twins else facts
        for key, facts in published.rows.datasets.items()
    }
    related = replace(published, rows=replace(published.rows, datasets=datasets))
    own = tuned_boss(lambda penalty, dataset, seed: 0.2 if dataset == "survey" else 0.6 if penalty == 4 else 1)
    records, _ = rank(related, own)
    assert (records["mine"]["f1"], records["mine"]["tuned_f1"]) == pytest.approx((0.4, 0.4))


def test_more_settings_than_the_budget_get_no_tuned_rank(published):
    records, text = rank(published, tuned_boss(lambda *_: 0.9, penalties=range(1, MAX_SETTINGS + 2)))
    assert (records["mine"]["rank"], records["mine"]["tuned_rank"]) == (1, None)
    assert "no tuned rank" in text


@pytest.mark.parametrize(("metric", "expected"), [("f1", 0.5), ("shd", 5)])
@pytest.mark.parametrize("status", ["failed", "timeout"])
def test_a_trial_without_a_graph_scores_as_the_empty_graph(published, status, metric, expected):
    records, _ = rank(published, tuned_boss(lambda penalty, dataset, seed: status if seed else 1), metric)
    assert (records["mine"][metric], records["mine"]["failures"]) == (expected, 8)


@pytest.mark.parametrize("status", ["pending", "blocked"])
def test_an_unfinished_method_has_no_rank(published, status):
    own = tuned_boss(lambda penalty, dataset, seed: status if (dataset, seed) == ("asia", 1) else 1)
    records, text = rank(published, own)
    assert (records["mine"]["rank"], records["ges"]["rank"]) == (None, 1)
    assert "finished 3 of 4 data sets" in text
    assert rank(published, tuned_boss(lambda *_: status))[0]["mine"]["f1"] is None


def test_easier_data_under_the_same_names_are_left_out(published):
    own = tuned_boss(lambda *_: 1, datasets=[{"graph": GRAPHS, "simulate": {"rows": 5000}}])
    records, text = rank(published, own)
    assert "mine" not in records
    assert "no scores for the data sets 'asia'" in text


def test_only_common_seeds_are_compared(published):
    records, text = rank(published, tuned_boss(lambda penalty, dataset, seed: 0.55 if seed == 1 else 1, seeds=[1, 7]))
    assert (records["pc"]["f1"], records["mine"]["f1"], records["mine"]["rank"]) == pytest.approx((0.6, 0.55, 3))
    assert "limited to the seeds" in text
    records, text = rank(published, tuned_boss(lambda *_: 1, seeds=[7]))
    assert "mine" not in records
    assert "none of the leaderboard's seeds" in text


def test_a_sweeps_own_run_of_a_method_replaces_ours(published):
    records, _ = rank(published, script_rows([{"method": "pc"}], lambda labels: 0.8))
    assert (records["pc"]["f1"], records["pc"]["is_own"], records["pc"]["rank"]) == (pytest.approx(0.8), True, 1)


def list_outdated(published, own):
    records, text = rank(published, own)
    return [name for name, record in records.items() if record["is_outdated"]], text


def test_a_new_version_of_a_method_flags_its_scores_alone(published, monkeypatch):
    module = import_module("causal_tasks.methods.score_based.ges")
    monkeypatch.setattr(module, "GES", replace(module.GES, version=module.GES.version + 1))
    outdated, text = list_outdated(published, None)
    assert outdated == ["ges"]
    assert "another version of the method 'ges'" in text


def test_other_metrics_simulators_priors_and_libraries_are_flagged(published):
    own = tuned_boss(lambda *_: 1)
    everything = ["ges", "pc", "empty", "pc_prior"]
    assert list_outdated(replace(published, scoring="graph 0"), own)[0] == everything
    redrawn = {key: replace(facts, version="99") for key, facts in own.datasets.items()}
    assert list_outdated(published, replace(own, datasets=redrawn))[0] == everything
    perfect = {"expert": {"source": "simulated_expert", "precision": 1, "recall": 1}}
    hybrid = script_rows([{"method": "calibrated", "prior": "expert"}], lambda labels: 1, priors=perfect)
    assert list_outdated(published, hybrid)[0] == ["pc_prior"]
    assert "numpy 2.0 against the sweep's 2.9" in rank(published, own, software={"numpy": "2.9"})[1]
    assert "numpy" not in rank(published, own, software={"numpy": "2.0"})[1]


def test_other_metrics_and_other_ways_to_tune_are_refused(published):
    with pytest.raises(InputError, match="not by 'recall'"):
        build_boards(join_scores(published), "recall")
    with pytest.raises(InputError, match="neither `race` nor `tune`"):
        load_spec({"name": "mine", "extends": "leaderboard", "race": {}})


def test_the_preset_has_every_method_with_its_default_first_and_within_the_budget():
    seen = set()
    for entry in load_spec("leaderboard").settings.methods:
        names = entry["method"] if isinstance(entry["method"], list) else [entry["method"]]
        seen.update(names)
        axes = {key: value for key, value in entry.items() if key not in ("method", "prior", "only")}
        assert count_cells([axes]) <= MAX_SETTINGS
        for name in names:
            defaults = find_method(name).parameters()
            for key, values in axes.items():
                assert not isinstance(values, list) or values[0] == getattr(defaults, key), (name, key)
    assert BUILTIN_METHODS.keys() - seen == {"command"}


def test_the_published_scores_cover_the_preset():
    shipped = read_published()
    preset = load_spec("leaderboard").settings
    assert set(shipped.methods.values()) == BUILTIN_METHODS.keys() - {"command"}
    assert tuple(shipped.rows.seeds) == preset.seeds
    assert set(shipped.rows.frame.data) == shipped.suites.keys() == shipped.rows.datasets.keys()
    assert "pending" not in set(shipped.rows.frame.status)
    assert not (shipped.rows.frame.f1.isna() & (shipped.rows.frame.status == "ok")).any()


@pytest.mark.slow
def test_a_rerun_of_a_method_on_the_preset_gives_its_published_scores(catalogue, cli, tmp_path):
    methods = [{"method": "pcmci_plus", "label": "mine", "alpha": 0.01}, {"method": "ges", "label": "mine too"}]
    datasets = [entry for entry in load_spec("leaderboard").settings.datasets if "gaussian" in entry.get("name", "")]
    spec = {"name": "mine", "extends": "leaderboard", "methods": methods}
    plan = make_plan(load_spec({**spec, "datasets": [*datasets, {"table": ["auto_mpg", "dairy_prices"]}]}))
    own = build_score_rows(run_plan(plan, Workspace(tmp_path), RunOptions(cpus=1)).records, plan.trials)
    scores = join_scores(read_published(), own).frame
    scores = scores[(scores.setting == "default") & ~scores.has_controls]
    for ours, theirs, count in (("mine", "pcmci_plus", 1), ("mine too", "ges", 10)):
        pairs = scores[scores.method == ours].merge(scores[scores.method == theirs], on=["data", "seed"])
        assert len(pairs) == count
        assert pairs.is_outdated_y.all() or list(pairs.f1_x) == list(pairs.f1_y)


@pytest.mark.slow
def test_run_report_and_leaderboard_show_where_a_method_ranks(cli, tmp_path, monkeypatch):
    base = {**BASE, "leaderboard": True, "methods": [{"method": ["pc", "ges", "empty"]}]}
    (tmp_path / "board.yaml").write_text(yaml.safe_dump(base))
    plan = make_plan(load_spec(base))
    ours = Workspace(tmp_path / "ours")
    monkeypatch.setattr(published_module, "PUBLISHED_FOLDER", tmp_path / "published")
    write_published(build_published(plan, run_plan(plan, ours, RunOptions(cpus=1)).records, ours))

    label = "<b>mine_1</b>"
    mine = {"extends": "board.yaml", "methods": [{"method": "pc", "label": label}]}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(mine))
    status, _, messages = cli("run", str(tmp_path / "mine.yaml"), "--cpus", "1")
    assert status == 0
    assert f"On the linear simulations, without a prior, '{label}' ranks" in messages
    assert "yours" in cli("leaderboard", "mine", "--out", str(tmp_path / "standings"))[1]
    assert "yours" not in cli("leaderboard")[1]
    assert cli("report", "mine", "--out", str(tmp_path / "report"))[0] == 0
    for folder in ("standings", "report"):
        standings = pd.read_csv(tmp_path / folder / "tables" / "leaderboard-1.csv", index_col="method")
        assert standings.loc[label, ["rank", "f1"]].equals(standings.loc["pc", ["rank", "f1"]].rename(label))
        assert label not in (tmp_path / folder / "report.html").read_text()
