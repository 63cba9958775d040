from itertools import pairwise

import networkx as nx
import pytest

from causal_tasks import Graph, InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.files import format_graph_file, read_graph_file
from causal_tasks.graphs.reference import ReferenceGraph
from tests.examples import graph

SUFFIXES = {"matrix": "csv", "json": "json", "graphml": "graphml", "dot": "dot", "tetrad": "txt", "bif": "bif"}
AWKWARD = ["=1+1", "no", "1", "node", "a_b & 5%", "β-amyloid", "<b>", "x:y", "back\\slash", "1. a, (b)"]


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_graph_file(tmp_path / name)


def through(tmp_path, form, original, encoding="utf-8"):
    text = format_graph_file(ReferenceGraph(original), form).replace("\n", "\r\n")
    return read(tmp_path, f"g.{SUFFIXES[form]}", text, encoding)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", SUFFIXES)
def test_awkward_names_and_isolated_nodes_survive(tmp_path, form, encoding):
    original = Graph([*AWKWARD, "alone"], pairwise(AWKWARD))
    loaded = through(tmp_path, form, original, encoding)
    assert (loaded.graph, loaded.network) == (original, None)


@pytest.mark.parametrize("form", [form for form in SUFFIXES if form != "bif"])
def test_every_mark_and_feedback_loops_survive(tmp_path, form):
    for original in (graph("a-->b b-->a b---c c<->d eo->d eo-of"), load_graph("arctic_sea_ice").graph, Graph("ab")):
        assert through(tmp_path, form, original).graph == original


def test_json_keeps_a_partial_truth_and_its_descriptions(tmp_path):
    original = load_graph("sweden_transport")
    loaded = read(tmp_path, "g.json", format_graph_file(original, "json"))
    assert (loaded.graph, loaded.descriptions, loaded.citation) == (
        original.graph,
        original.descriptions,
        original.citation,
    )


def test_networkx_both_ways():
    original = graph("a-->b b-->a b---c c<->d eo->d", isolated="z")
    assert Graph.from_networkx(original.to_networkx()) == original
    assert Graph.from_networkx(nx.path_graph(3)) == Graph("012", [("0", "1", "---"), ("1", "2", "---")])
    assert list(nx.topological_sort(graph("b-->a c-->b").to_networkx())) == list("cba")


OTHER_TOOLS = {
    "weights.csv": "Weights\n;a;b;c\nc;;;\na;0;-0,7;0\nB;0;0;2\n",
    "chain.gv": "// note\nstrict digraph G { rankdir=LR; node [shape=box]; a:n -> b; subgraph s { c -> b [dir=back] }}",
    "numbered.dot": 'digraph { 0 [label=a]; 1 [label="b"]; 2 [label=c]; 0 -> 1 -> {2} [dir=both, arrowtail=none] }',
    "tetrad.txt": (
        "Graph Nodes:\na,b,c\n\nGraph Edges:\n1. a --> b dd nl\n2. c <-- b [c <-- b]:0.9;\n\n"
        "Graph Attributes:\nBIC: -3.2\n"
    ),
    "igraph.graphml": (
        '<?xml version="1.0" encoding="ISO-8859-1"?><graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        '<key id="v" for="node" attr.name="name" attr.type="string"/><graph edgedefault="directed">'
        + "".join(f'<node id="n{i}"><data key="v">{name}</data></node>' for i, name in enumerate("abc"))
        + '<edge source="n0" target="n1"/><edge source="n1" target="n2"/></graph></graphml>'
    ),
    "genie.xdsl": (
        '<?xml version="1.0" encoding="ISO-8859-1"?><smile version="1.0" id="N"><nodes>'
        '<cpt id="a"><state id="t"/><probabilities>1</probabilities></cpt>'
        '<noisymax id="b"><parents>a</parents></noisymax><equation id="c"><parents>\n b </parents></equation></nodes>'
        '<extensions><genie><submodel id="s"><node id="a"><name>Fièvre</name></node></submodel></genie>'
        "</extensions></smile>"
    ),
}


@pytest.mark.parametrize("name", OTHER_TOOLS)
def test_files_as_other_tools_write_them(tmp_path, name):
    assert read(tmp_path, name, OTHER_TOOLS[name], "cp1252").graph == graph("a-->b b-->c")


def test_xdsl_display_names_become_descriptions(tmp_path):
    assert read(tmp_path, "g.xdsl", OTHER_TOOLS["genie.xdsl"], "latin-1").descriptions["a"] == "Fièvre"


def test_dot_edge_defaults_apply_to_what_follows(tmp_path):
    assert read(tmp_path, "g.dot", "digraph { a -> b; edge [dir=none]; b -> c }").graph == graph("a-->b b---c")
    assert read(tmp_path, "g.dot", "graph { a -- b }").graph == graph("a---b")


FAULTS = {
    "codes for edge ends": ("g.csv", ",a,b\na,0,-1\nb,1,0\n"),
    "one row for each column": ("g.csv", ",a,b,c\na,0,1,0\nb,0,0,1\n"),
    "line 3: expected a number": ("g.csv", ",a,b\na,0,1\nb,maybe,0\n"),
    "not valid DOT": ("g.dot", "digraph { a -> }"),
    "not valid XML": ("g.graphml", "<graphml>"),
    "not GraphML": ("g.graphml", "<html/>"),
    "entity definitions": ("g.xdsl", '<!DOCTYPE x [<!ENTITY a "b">]><smile/>'),
    "not XDSL": ("g.xdsl", "<smile/>"),
    "expected an edge": ("g.txt", "Graph Nodes:\na;b\nGraph Edges:\n1. a => b\n"),
    "names 'z'": ("g.txt", "Graph Nodes:\na;b\nGraph Edges:\n1. a --> z\n"),
    "not closed": ("g.bif", "variable a { type discrete [ 2 ] { x, y };"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_file_is_named_with_its_fault_and_nothing_is_printed(tmp_path, message, capsys):
    with pytest.raises(InputError, match=rf"{FAULTS[message][0]}.*{message}"):
        read(tmp_path, *FAULTS[message])
    assert capsys.readouterr() == ("", "")


def test_a_format_that_cannot_hold_a_graph_says_so():
    with pytest.raises(InputError, match="DAGs only"):
        format_graph_file(ReferenceGraph(graph("a---b")), "bif")
    with pytest.raises(InputError, match="cannot hold the name"):
        format_graph_file(ReferenceGraph(Graph(["a;b"])), "tetrad")


def written(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_graph_file(tmp_path / name)


def test_tetrads_latent_nodes_are_read_and_left_out_where_the_data_lack_them(tmp_path):
    edges = "1. A --> M\n2. L --> B\n3. L --> C\n4. M --> B\n"
    found = written(tmp_path, "g.txt", text := f"Graph Nodes:\nA;B;C;(L);(M)\n\nGraph Edges:\n{edges}")
    assert (found.graph, format_graph_file(found, "tetrad")) == (graph("A-->M L-->B L-->C M-->B"), text)
    assert found.align_to_variables(["A", "B", "C"], "the table") == graph("A-->B B<->C")
    assert found.align_to_variables(["A", "B", "C", "L"], "the table") == graph("A-->B L-->B L-->C")


def test_html_labels_give_their_text(tmp_path):
    table = '<<table><tr><td port="p">Blood</td></tr><tr><td>fat &amp; sugar</td></tr></table>>'
    text = f"digraph {{ a [label=<<b>Age</b>>]; b [label={table}]; a -> b:p; b -> <X<sub>1</sub><br/>y> }}"
    assert written(tmp_path, "g.dot", text).graph.arrows == [
        ("Age", "Blood fat & sugar"),
        ("Blood fat & sugar", "X1 y"),
    ]


@pytest.mark.parametrize(
    ("column", "present", "absent"),
    [
        ("weight", "-0.5", "0"),
        ("Probability", "1", "0.0"),
        ("is_edge", "TRUE", "FALSE"),
        ("constraint", "", "forbidden"),
    ],
)
def test_a_row_without_weight_is_no_edge(tmp_path, column, present, absent):
    text = f"source,target,{column}\na,b,{present}\na,c,{absent}\n"
    assert written(tmp_path, "g.csv", text).graph == graph("a-->b", isolated="c")


def test_zeros_that_may_be_weights_are_told_of(tmp_path, caplog):
    assert len(written(tmp_path, "g.csv", "source,target,lag,votes\na,b,0,3\na,c,1,0\n").graph.edges) == 2
    assert ("'votes'" in caplog.text, "'lag'" in caplog.text) == (True, False)


def test_graphml_edges_without_weight_are_none(tmp_path):
    nx.write_graphml(nx.DiGraph([("a", "b", {"weight": 2.0}), ("a", "c", {"weight": 0.0})]), tmp_path / "g.graphml")
    assert read_graph_file(tmp_path / "g.graphml").graph == graph("a-->b", isolated="c")
