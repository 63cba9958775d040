import pytest

from causal_tasks import Graph, InputError
from causal_tasks.graphs.files import read_graph_file
from causal_tasks.graphs.formats.spreadsheet import format_edge_list_csv
from tests.examples import graph


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_graph_file(tmp_path / name)


def test_an_edge_list_keeps_awkward_names_and_every_mark(tmp_path):
    names = ["=1+1", "'@x", "no", "1", "NA", 'a,"b"', "β-amyloid", "<b>"]
    original = Graph(names, zip(names, names[1:], ["-->", "---", "<->", "o->", "o-o", "-->", "-->"], strict=False))
    text = format_edge_list_csv(original)
    assert "\n=" not in text
    assert ",=" not in text
    assert read(tmp_path, "edges.csv", text).graph == original


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("cause,effect\na,b\nb,c\n", "utf-8-sig"),
        ("My graph\r\n\r\n From ; To \r\na;b\r\n;\r\nb ; c\r\n", "utf-16"),
        ("\tsource\ttarget\tweight\n0\ta\tb\t0.5\n1\tb\tc\t2\n", "utf-8"),
    ],
)
def test_edge_lists_as_people_save_them(tmp_path, text, encoding):
    assert read(tmp_path, "edges.csv", text, encoding).graph == graph("a-->b b-->c")


def test_json_may_name_nodes_by_number_and_in_another_case(tmp_path):
    loaded = read(tmp_path, "g.json", '{"nodes": [1.10, "Age", "x"], "edges": [[1.10, " age"]]}')
    assert loaded.graph == Graph(["1.10", "Age", "x"], [("1.10", "Age")])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.json", '{"edges":\n[["a" "b"]]}', "line 2: not valid JSON"),
        ("g.json", "[]", "A graph needs"),
        ("g.json", '{"edges": [["a"]]}', r"must be \[cause, effect\]"),
        ("g.json", '{"nodes": ["a"], "edges": [["a", "b"]]}', "'b', which is not a node"),
        ("g.json", "[" * 100_000, "nested too deeply"),
        ("g.csv", "a,b\nb,c\n", "needs a header row"),
        ("g.csv", "source,target,mark\na,b,-->\nb,c,??\n", "line 3: a mark must be"),
        ("g.csv", "source,target\na,b\nc,\n", "line 3: an edge needs both"),
        ("g.png", "", "must end in"),
    ],
    ids=range(9),
)
def test_a_bad_graph_file_names_its_fault(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


def test_truth_takes_the_tables_spelling_and_refuses_strangers(tmp_path):
    listed = read(tmp_path, "g.json", '{"nodes": ["a", "b", "c"], "edges": [["a", "b"], ["b", "c"]]}')
    assert listed.align_to_variables(["A", "B"], "the table", excluded=["C"]) == graph("A-->B")
    with pytest.raises(InputError, match="names 'c', which the table lacks"):
        listed.align_to_variables(["a", "b"], "the table")
    with pytest.raises(InputError, match="lacks 'd' of the table"):
        listed.align_to_variables(["a", "b", "c", "d"], "the table")
    bare = read(tmp_path, "g.csv", "cause,effect\na,b\n")
    assert bare.align_to_variables(["a", "b", "d"], "the table") == graph("a-->b", isolated="d")
