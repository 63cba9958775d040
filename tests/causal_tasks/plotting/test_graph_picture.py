from itertools import combinations
from xml.etree import ElementTree

import pytest

from causal_tasks import Graph, score
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs, load_graph
from causal_tasks.plotting.bitmap import paint_bitmap
from causal_tasks.plotting.comparison import compare_edges
from causal_tasks.plotting.figure import paint_figure
from causal_tasks.plotting.layout import Layout
from causal_tasks.plotting.scene import build_scene
from causal_tasks.plotting.shapes import Text
from causal_tasks.plotting.svg import draw_svg, paint_svg
from tests.examples import graph, random_dag


def verdicts(predicted, truth):
    return {f"{edge.source}{edge.mark}{edge.target}": verdict for edge, verdict in compare_edges(predicted, truth)}


def nodes_of(svg):
    groups = [element for element in ElementTree.fromstring(svg).iter() if element.get("class") == "node"]
    return {group[0].text: group[1].attrib for group in groups}


def test_each_edge_gets_its_verdict():
    assert verdicts(graph("a-->b c-->b c---d a-->e"), graph("a-->b b-->c c-->d d-->e")) == {
        "a-->b": "right",
        "c-->b": "reversed",
        "c---d": "undirected",
        "a-->e": "extra",
        "d-->e": "missing",
    }


def test_verdicts_with_feedback_loops_and_partial_truth():
    assert verdicts(graph("a-->b"), graph("a-->b b-->a")) == {"a-->b": "right", "b-->a": "missing"}
    assert verdicts(graph("a-->b b-->a"), graph("a-->b")) == {"a-->b": "right", "b-->a": "extra"}
    partial = Graph("abc", [], forbidden=[("a", "b")])
    assert verdicts(graph("a-->b b-->c"), partial) == {"a-->b": "extra", "b-->c": "unscored"}


@pytest.mark.parametrize("seed", range(5))
def test_the_picture_counts_as_the_metrics_do(seed):
    predicted, truth = random_dag(seed, 8, 14), random_dag(seed + 9, 8, 14)
    svg, metrics = draw_svg(predicted, truth, ""), score(predicted, truth).values
    drawn = [svg.count(f'class="{verdict}"') for verdict in ("right", "reversed", "extra", "missing")]
    assert drawn == [metrics[name] for name in ("true_positives", "reversed_edges", "extra_edges", "missing_edges")]


def test_without_a_truth_edges_with_no_direction_are_laid_out_in_layers_too():
    places = nodes_of(draw_svg(graph("a-->b b---c c-->d"), None, ""))
    assert float(places["a"]["y"]) < float(places["b"]["y"]) != float(places["c"]["y"]) < float(places["d"]["y"])


def test_an_edge_is_as_wide_as_the_legends_line_for_its_probability_and_keeps_its_status():
    predicted = graph("a-->b c-->b")
    svg = draw_svg(predicted, graph("a-->b b-->c"), "", probabilities={("a", "b"): 1, ("c", "b"): 0.25})
    groups = list(ElementTree.fromstring(svg).iterfind(".//{*}g"))
    legend = next(group for group in groups if group[0].text == "Width shows probability:")
    samples = {label.text: line.get("stroke-width") for line, label in zip(legend[1::2], legend[2::2], strict=True)}
    edges = {group[0].text: group[1].get("stroke-width") for group in groups if "-->" in (group[0].text or "")}
    assert edges == {
        "a --> b: right, probability 1.00": samples["1"],
        "c --> b: reversed, probability 0.25": samples["0.25"],
    }
    assert float(samples["1"]) > 3 * float(samples["0.25"])
    assert "probability" not in draw_svg(predicted, None, "")


def test_nodes_stay_put_whatever_was_predicted():
    truth = random_dag(0)
    assert nodes_of(draw_svg(random_dag(1), truth, "one")) == nodes_of(draw_svg(random_dag(2), truth, "another"))


def test_names_stay_text():
    names = ["<script>alert(1)</script>", 'a & "b"', "β-amyloid", "]]>"]
    svg = draw_svg(Graph(names, [(*names[:2], "o->"), (*names[2:], "<->")]), None, "<b>\x07")
    assert set(nodes_of(svg)) == set(names)
    assert "<script" not in svg


@pytest.mark.parametrize(
    "reference", [*(load_graph(name).graph for name in list_builtin_graphs()), random_dag(0, 63, 138)]
)
def test_no_two_boxes_overlap(reference):
    for a, b in combinations(Layout(reference).boxes.values(), 2):
        assert abs(a.x - b.x) > a.half_width + b.half_width or abs(a.y - b.y) > a.half_height + b.half_height


def test_every_backend_paints_the_whole_scene():
    predicted = Graph(["$a$", "b", "c"], [("$a$", "b", "o->"), ("b", "c", "<->")])
    truth = Graph(predicted.nodes, [("$a$", "b"), ("$a$", "c")])
    scene = build_scene(predicted, truth, evidence={("$a$", "b"): "undecided"}, title="$title$")
    words = [shape.lines[0] for shape in scene.flatten() if isinstance(shape, Text)]
    assert {"$title$", "$a$", "right (1)", "extra (1)", "missing (1)", "undecided (1)"} <= set(words)
    assert [text.text for text in ElementTree.fromstring(paint_svg(scene)).findall(".//{*}text")] == words
    (axes,) = paint_figure(scene).axes
    assert [(text.get_text(), text.get_parse_math()) for text in axes.texts] == [(word, False) for word in words]
    assert len(axes.patches) + len(axes.texts) == len(list(scene.flatten()))
    assert paint_bitmap(scene).size == pytest.approx((scene.width, scene.height), abs=1)
