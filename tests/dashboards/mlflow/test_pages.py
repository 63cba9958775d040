"""What a sweep puts on MLflow's pages, read through its client. `test_browser.py` looks at them."""

import base64
import io
import json
import re
import sqlite3
import zlib
from contextlib import closing

import pandas as pd
import pytest
from PIL.ImageColor import getrgb

from causal_tasks.plotting.bitmap import draw_bitmap
from causal_tasks.plotting.scene import EDGE_STYLES
from causal_tasks.records import Labels, Outcome, TrialRecord
from dashboards.mlflow.names import name_configurations
from dashboards.mlflow.ranking import rank_configurations
from dashboards.mlflow.runs import TrialSources, build_trial_run
from dashboards.mlflow.store import VIEW_TAG_PREFIX, Tracking
from dashboards.mlflow.ui.overview import build_summary_tags
from dashboards.mlflow.ui.pages import PageLocation
from dashboards.mlflow.ui.search import rewrite_search
from dashboards.mlflow.writers.rows import DESCRIPTION_TAG
from dashboards.statistics.summary import summarise
from sweeps import run_sweep
from tests.examples import graph
from tests.reports import reported, words_in
from tests.specs import mlflow_runs, spec

LABEL = "[Ours](http://x.example) <b>"
SPEC = spec(
    {"method": "pc"},
    {"method": "pc_prior", "prior": "p", "label": LABEL},
    datasets=[{"graph": {"random": {"nodes": [5, 8], "degree": 2}}, "simulate": {"rows": 100}}],
    priors={"p": {"source": "simulated_expert", "precision": 1, "recall": 1}},
    seeds=3,
)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="module", autouse=True)
def results(ray_cluster, workspace):
    """MLflow gets the trials only once all have ended, as it does when they come fast."""
    run_sweep(SPEC | {"tracking": "summaries"}, workspace, progress=False)
    return run_sweep(SPEC, workspace, progress=False)


def tags_of(workspace, name):
    return Tracking.from_folder(workspace).open_client().get_experiment_by_name(name).tags


def unpacked(view):
    return json.loads(zlib.decompress(base64.b64decode(view.removeprefix("deflate;"))))


def test_a_degree_gives_each_size_its_edges(results):
    sizes = results[["graph.random.nodes", "graph.random.edges", "graph.random.degree"]].drop_duplicates()
    assert sizes.to_numpy().tolist() == [[5, 5, 2], [8, 8, 2]]


def test_the_description_says_what_won_and_a_label_stays_text(workspace):
    text = tags_of(workspace, "test/summary")[DESCRIPTION_TAG]
    assert "&#91;Ours&#93;(http&#58;//x.example) &#60;b&#62;' has the highest mean F1" in text
    assert "12 trials under 3 seeds" in text


def test_the_ranking_shows_only_columns_that_the_summaries_have(workspace, results):
    view = unpacked(json.loads(tags_of(workspace, "test/summary")[f"{VIEW_TAG_PREFIX}ranking"])["state"])
    best = max(mlflow_runs(workspace, "test/summary"), key=lambda run: run.data.metrics["f1"]).data
    assert (view["orderByKey"], view["orderByAsc"]) == ("metrics.`f1`", False)
    for kind, name in (re.fullmatch(r"(\w+)\.`(.+)`", column).groups() for column in view["selectedColumns"]):
        assert name in getattr(best, kind)
    assert best.metrics["Mean F1"] == round(results.groupby(["dataset", "method"]).f1.mean().max(), 3)


def test_a_summary_links_to_exactly_its_own_trials(workspace):
    client, views = Tracking.from_folder(workspace).open_client(), tags_of(workspace, "test")
    for summary in mlflow_runs(workspace, "test/summary"):
        link = re.search(r"experiments/(\d+)/runs\S+ShareKey=(\w+)", summary.data.tags[DESCRIPTION_TAG])
        own = client.search_runs([link[1]], unpacked(views[VIEW_TAG_PREFIX + link[2]])["searchFilter"])
        assert sorted(run.info.run_name for run in own) == [f"{summary.info.run_name} seed {n}" for n in range(3)]
        assert summary.inputs.dataset_inputs[0].dataset.name == summary.data.params["dataset"]


def test_a_description_that_the_user_wrote_stays(workspace):
    client = Tracking.from_folder(workspace).open_client()
    client.set_experiment_tag(client.get_experiment_by_name("test").experiment_id, DESCRIPTION_TAG, "mine")
    run_sweep(SPEC, workspace, progress=False)
    assert tags_of(workspace, "test")[DESCRIPTION_TAG] == "mine"


def test_the_best_and_worst_trials_are_copied_first(workspace, results):
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database:
        rows = database.execute("SELECT value FROM tags WHERE key = 'trial' ORDER BY rowid LIMIT 8")
        first = results[results.trial.isin([key for (key,) in rows])]
    extremes = [each.groupby(["dataset", "method"]).f1.agg(["min", "max"]) for each in (first, results)]
    pd.testing.assert_frame_equal(*extremes)


def test_a_label_names_its_method_all_through_a_report_by_another_measure(workspace, cli, tmp_path):
    table = reported(cli, "test", tmp_path, "--workspace", workspace, "--metric", "shd")
    assert list(table("ranking").method) == [LABEL, "pc"]
    assert table("ranking").shd.is_monotonic_increasing
    for figure in tmp_path.glob("figures/*.svg"):
        assert not [words for words in words_in(figure.read_bytes()) if "pc_prior" in words], figure.name
    status, _, message = cli("report", "test", "--workspace", workspace, "--metric", "shdd")
    assert (status, "Did you mean 'shd'" in message) == (2, True)


def rank(scores, metric="f1"):
    """The standings of one trial for each (method, data set), which has failed if its score is None."""
    records = []
    for (method, data), score in scores.items():
        outcome = Outcome("failed") if score is None else Outcome("ok", metrics={metric: score})
        records.append(TrialRecord(method + data, Labels(data, 0, method, "", {"simulate.rows": 9}), outcome))
    summaries = summarise(records)
    return rank_configurations(summaries, name_configurations({each.key: each.trials[0] for each in summaries}))


@pytest.mark.parametrize(
    ("datasets", "lacks_one", "is_offered"), [(50, False, True), (51, False, False), (3, True, False)]
)
def test_means_by_method_are_offered_only_if_mlflow_would_get_them_right(datasets, lacks_one, is_offered):
    scores = {(method, f"d{number}"): number / 100 for method in ("pc", "ges") for number in range(datasets)}
    if lacks_one:
        scores["ges", "d0"] = None
    tags = build_summary_tags(rank(scores), False, False, PageLocation(lambda part: "1", "1"))
    assert ("Mean F1 by method" in tags[DESCRIPTION_TAG]) == is_offered
    # A view that an earlier and smaller sweep saved must be replaced, by one that the menu does not list.
    assert tags[f"{VIEW_TAG_PREFIX}means-simulated"].startswith("{") == is_offered


def test_likelihoods_are_ranked_within_each_data_set():
    standings = rank({("pc", "a"): 1, ("ges", "a"): 3, ("pc", "b"): 4, ("ges", "b"): 2}, "held_out_likelihood")
    assert [(each.place, *each.name) for each in standings] == [
        (1, "ges", "a"),
        (2, "pc", "a"),
        (3, "pc", "b"),
        (4, "ges", "b"),
    ]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("8 ours", 3),
        ("ours 8", 3),
        ("ours and attributes.start_time >= 1", 6),
        ("params.method = 'pc'", 6),
        ("it's", 0),
    ],
)
def test_a_search_finds_words_in_any_order_beside_the_pages_own_conditions(workspace, search, expected):
    client = Tracking.from_folder(workspace).open_client()
    assert (
        len(client.search_runs([client.get_experiment_by_name("test").experiment_id], rewrite_search(search)))
        == expected
    )


def test_a_whole_name_does_not_find_a_longer_one():
    assert rewrite_search("calibrated · asia") == "attributes.run_name ILIKE '%calibrated · asia%'"


def test_a_trials_edges_have_their_verdicts_and_the_missing_ones():
    found, truth = graph("a-->b c-->b a-->d"), graph("a-->b b-->c c-->d")
    record = TrialRecord("key", Labels("d", 0, "pc", "", {}), Outcome("ok", graph=found))
    edges = pd.read_csv(io.StringIO(build_trial_run(record, "pc", TrialSources(lambda: truth)).files()["edges.csv"]))
    verdicts = dict(zip(edges.source + edges.target, edges.verdict, strict=True))
    assert verdicts == {"ab": "right", "cb": "reversed", "ad": "extra", "cd": "missing"}


def test_the_bitmap_has_the_colours_of_its_verdicts_and_no_others():
    colours = {colour for _, colour in draw_bitmap(graph("a-->b c-->b"), graph("a-->b b-->c")).getcolors(2**24)}
    assert [getrgb(EDGE_STYLES[verdict].colour) in colours for verdict in ("right", "reversed", "extra")] == [
        True,
        True,
        False,
    ]
