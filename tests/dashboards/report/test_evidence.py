"""What the data said about each edge, wherever a graph is shown."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from causal_tasks import Graph, Method, Result, read_graph
from causal_tasks.plotting.badges import RADIUS, place_badges
from causal_tasks.priors.conversion import convert_to_prior
from causal_tasks.priors.prior import Belief, Prior
from dashboards.blocks import Figure, Table
from dashboards.mlflow.runs import TrialSources, build_trial_run
from dashboards.mlflow.ui.pages import PageLocation
from dashboards.plots.figures import use_report_style
from dashboards.plots.graph_figures import draw_frequency_matrices, draw_graph_figure
from dashboards.report.parts.structure.graphs import report_graphs
from sweeps.cli.printing.trial_details import describe_trial
from tests.examples import frame_of, graph, random_dag
from tests.reports import sweep_of, trials, words_in

GRAPH = graph("a-->b b-->c c-->d")
EVIDENCE = {("a", "b"): "supported", ("b", "c"): "contradicted", ("c", "d"): "undecided", ("a", "d"): "untested"}
RESULT = Result(GRAPH, dict.fromkeys(GRAPH.arrows, 0.9), evidence=EVIDENCE)
PRIOR = Prior([Belief("a", "b", 0.9), Belief("b", "c", 0.9), Belief("a", "d", 0.9)])
LEGEND = {"supported (1)", "contradicted (1)", "undecided (1)"}
SCRIPTED = Method(lambda *_: RESULT)


def make_records(method="pc_prior", evidence=EVIDENCE, found=GRAPH, seeds=2, probabilities=None, **settings):
    settings = {"simulate.rows": None} | {f"method.{name}": value for name, value in settings.items()}
    stored = {"evidence": [(*pair, verdict) for pair, verdict in evidence.items()], "probabilities": probabilities}
    records = trials(method, [0.5] * seeds, "p", graph=found, settings=settings)
    return [replace(record, outcome=replace(record.outcome, **stored)) for record in records]


def report_blocks(records, prior=PRIOR, truth=None):
    with use_report_style():
        (fold,) = report_graphs(sweep_of(records, truth=truth, prior=lambda key: prior))
    return {block.name: block for block in fold.contents if isinstance(block, Figure | Table)}


@pytest.fixture
def without_figures(monkeypatch):
    """Figures would take most of the time of a test that reads only tables."""
    for module, draw in (
        ("graphs", draw_graph_figure),
        ("graphs", draw_frequency_matrices),
        ("consensus", draw_graph_figure),
    ):
        monkeypatch.setattr(f"dashboards.report.parts.structure.{module}.{draw.__name__}", lambda *_, **__: None)


def test_a_result_has_the_column_and_its_file_reads_back(tmp_path):
    assert RESULT.to_frame().evidence.tolist() == ["supported", "contradicted", "undecided"]
    assert "evidence" not in Result(GRAPH).to_frame()
    RESULT.save(path := tmp_path / "graph.csv")
    assert path.read_text().splitlines()[:2] == ["source,target,mark,probability,evidence", "a,b,-->,0.9,supported"]
    for saved in (path, RESULT.to_frame()):
        assert read_graph(saved) == GRAPH
        assert convert_to_prior(saved).stated(0.5) == RESULT.probabilities


def test_an_undirected_edge_has_its_verdict_whichever_way_it_is_listed():
    result = Result(graph("a---b b-->c"), evidence={("b", "a"): "supported", ("c", "b"): "undecided"})
    assert result.to_frame().evidence.tolist() == ["supported", ""]


def test_pictures_have_a_badge_on_each_edge_and_a_legend():
    svg = RESULT._repr_svg_()
    drawn = ElementTree.fromstring(svg).findall("{*}g[@transform]/{*}g[@transform]")
    assert [badge.get("class") for badge in drawn] == ["supported", "contradicted", "undecided"]
    assert set(words_in(svg)) >= LEGEND
    assert {text.get_text() for text in RESULT.plot().axes[0].texts} >= LEGEND
    assert "The data:" not in words_in(Result(GRAPH)._repr_svg_())


def test_the_badges_of_crossing_edges_do_not_cover_each_other():
    curves = np.array([[(0, 0), (50, 50), (100, 100)], [(0, 100), (50, 50), (100, 0)]])
    (first, _), (second, _) = place_badges(list(curves), ["supported", "undecided"])
    assert np.hypot(*(first - second)) > 2 * RADIUS


def test_discover_prints_the_evidence_and_warns_of_contradicted_edges(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame_of(GRAPH, rows=50).to_csv("t.csv", index=False)
    status, out, err = cli("discover", "t.csv", "--method", f"{__name__}:SCRIPTED", "--out", "found")
    assert status == 0, err
    assert "b,c,-->,0.9,contradicted" in out
    assert "1 supported, 1 contradicted, 1 undecided" in err
    assert "although the data contradict them: 'b --> c'" in err
    assert "a,d,untested,False" in Path("found/evidence.csv").read_text()


@pytest.mark.parametrize("truth", [None, graph("a-->b a-->d c-->d")], ids=["alone", "against a truth"])
def test_mlflow_and_show_have_it_unless_the_trial_was_stored_without(truth, tmp_path):
    (record,) = make_records(seeds=1)
    run = build_trial_run(record, "pc", TrialSources(lambda: truth))
    files = run.files()
    (tmp_path / "edges.csv").write_text(files["edges.csv"])
    assert read_graph(tmp_path / "edges.csv") == GRAPH
    assert files["edges.csv"].splitlines()[2].endswith(",contradicted")
    assert "a,d,untested,False" in files["evidence.csv"]
    assert set(words_in(files["graph.svg"])) >= LEGEND
    assert "1 contradicted" in run.page(PageLocation(str, "1", "2")).description
    assert {"source": "b", "target": "c", "evidence": "contradicted"} in describe_trial(record)["evidence"]
    (earlier,) = make_records(evidence={}, seeds=1)
    assert "evidence" not in json.dumps(
        [build_trial_run(earlier, "pc", TrialSources(lambda: truth)).files(), describe_trial(earlier)]
    )


def test_the_report_parts_what_the_graph_did_from_what_the_data_said():
    blocks = report_blocks(make_records())
    table = blocks["data-1-edges-1"]
    assert table.header == ["source", "mark", "target", "against the prior", "evidence", "stability", "prior"]
    assert [tuple(row.values())[:6] for row in table.records] == [
        ("c", "-->", "d", "added", "undecided", 1),
        ("a", "-->", "b", "kept", "supported", None),
        ("b", "-->", "c", "kept", "contradicted", None),
        ("a", "-->", "d", "dropped", "untested", None),
    ]
    assert "could not remove has no stability" in table.caption
    assert set(words_in(blocks["data-1-graph-1"].svg)) >= LEGEND


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize(
    ("method", "settings", "constraint", "stability"),
    [
        ("pc_prior", {"protect": False}, None, 1),
        ("pc_prior", {"prune_fraction": 0.2}, None, 1),
        ("pc_prior", {"prior_threshold": 0.95}, None, 1),
        ("pc_prior", {"bootstrap": 10, "probabilities": [("a", "b", 1.0)]}, None, None),
        ("prior_average", {"prior_weight": 0.5, "edge_threshold": 0.5}, None, 1),
        ("prior_average", {"prior_weight": 0.8, "edge_threshold": 0.5}, None, None),
        ("boss", {}, "required", None),
    ],
)
def test_only_an_edge_that_could_be_removed_has_a_stability(method, settings, constraint, stability):
    prior = Prior([Belief("a", "b", 0.9, constraint)])
    table = report_blocks(make_records(method, {}, **settings), prior)["data-1-edges-1"]
    assert next(row["stability"] for row in table.records if row["source"] == "a") == stability
    assert "evidence" not in table.header


def test_a_dense_graph_has_a_matrix_of_its_evidence_beside_that_of_the_truth():
    truth = random_dag(0, nodes=12, edges=45)
    found = Graph(truth.nodes, truth.edges[5:])
    evidence = dict.fromkeys(truth.arrows, "supported") | dict.fromkeys(found.arrows[:3], "contradicted")
    blocks = report_blocks(make_records(evidence=evidence, found=found, seeds=1), None, truth)
    assert "missing (5)" in words_in(blocks["data-1-graph-1"].svg)
    assert {"supported (37)", "contradicted (3)"} <= set(words_in(blocks["data-1-graph-1-evidence"].svg))
