"""What a notebook uses: other forms of graphs and priors, pictures, and the example itself."""

import sys
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, Method, Result, discover, read_graph, read_table, score, simulate
from causal_tasks.data.simulation import from_graph
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.discovery import shared_parameters
from causal_tasks.graphs.algorithms.dag_to_pag import compute_pag
from causal_tasks.graphs.conversion import read_reference_graph
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.constraint_based import reference_fci
from causal_tasks.priors.constraints import Constraints
from tests.examples import Oracle, graph, random_dag
from tests.processes import ROOT

CHAIN = graph("a-->b b-->c")
FORMS = {
    "graph": CHAIN,
    "result": Result(CHAIN),
    "networkx": nx.DiGraph(CHAIN.arrows),
    "edge list": CHAIN.to_frame(),
    "matrix": nx.to_pandas_adjacency(nx.DiGraph(CHAIN.arrows)),
    "pairs": {("a", "b"): 0.9, ("b", "c"): 1, ("a", "c"): 0.1},
    "rows": CHAIN.arrows,
}


@pytest.mark.parametrize("form", [*FORMS, "g.json", "g.csv", "g.gml", "g.dagitty", "g.txt"])
def test_every_form_is_a_graph_and_a_prior(form, tmp_path):
    if (given := FORMS.get(form)) is None:
        CHAIN.save(given := tmp_path / form)
    assert read_graph(given) == discover(simulate(CHAIN), "prior_only", given).graph == CHAIN
    assert score(given, CHAIN).values["f1"] == score(CHAIN, given).values["f1"] == 1


@pytest.mark.parametrize("suffix", ["gml", "dagitty"])
def test_marks_and_awkward_names_survive(suffix, tmp_path):
    names = ['say "no"', "a -> b", "β=1", "x [latent]", "back\\slash", "1.5", "alone"]
    drawn = Graph(
        names, [(a, b, mark) for a, b, mark in zip(names, names[1:], ("-->", "---", "<->", "o->", "o-o"), strict=False)]
    )
    drawn.save(tmp_path / f"g.{suffix}")
    assert read_graph(tmp_path / f"g.{suffix}") == drawn


def test_dagittys_own_text(tmp_path):
    (path := tmp_path / "model.txt").write_text(
        'dag {\nbb="0,0,1,1"\nU [latent,pos="0.2,0.5"]\nX [exposure,pos="1,2"]\n"Y 1" [outcome]\n'
        'U -> { X Z } ; Z <- W -> X -> "Y 1" [pos="0.1,0.2"]\nX <-> "Y 1"\n}\n'
    )
    found, cause = read_reference_graph(path), "cause of X and Y 1"
    assert found.latent == ("U", cause)
    assert set(found.graph.arrows) == {
        *map(tuple, ("UX", "UZ", "WZ", "WX")),
        ("X", "Y 1"),
        (cause, "X"),
        (cause, "Y 1"),
    }
    path.write_text("dag { a -> }")
    with pytest.raises(InputError, match="not finished"):
        read_graph(path)


def test_a_result_draws_its_probabilities_and_names_stay_text(tmp_path):
    names = ["<b>&", "$x_$", "c"]
    result = Result(Graph(names, [names[:2], names[1:]]), {tuple(names[:2]): 1.0, tuple(names[1:]): 0.25})
    picture = ElementTree.fromstring(result._repr_svg_())
    (body,) = picture.findall("{*}g[@class='graph']")
    assert sorted(float(each.get("stroke-width")) for each in body.iter() if each.get("stroke-width")) == [1.1, 3.5]
    assert {each.text for each in body.findall(".//{*}text")} == set(names)
    assert {text.get_text() for text in result.plot().axes[0].texts} > set(names)
    assert result.to_frame().probability.tolist() == [0.25, 1]
    for name, start in (
        ("g.png", b"\x89PNG"),
        ("g.pdf", b"%PDF"),
        ("g.svg", b"<svg"),
        ("g.csv", b"source,target,mark,prob"),
    ):
        result.save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(InputError, match="saved as one of"):
        result.save(tmp_path / "g.doc")


def test_discover_takes_a_method():
    own = Method(lambda dataset, prior, settings, context: Result(Graph(dataset.names, [("a", "c")])))
    assert discover(simulate(CHAIN), own).graph.arrows == [("a", "c")]


@pytest.mark.parametrize("method", ["direct_lingam", "ica_lingam", "var_sort", "notears"])
def test_linear_methods_keep_their_coefficients_in_the_datas_units(method):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 2000))
    result = discover(
        pd.DataFrame({"a": a, "b": 20 * a + 10 * b}), method, **{"standardise": False} if method == "notears" else {}
    )
    assert result.coefficients == {("a", "b"): pytest.approx(20, abs=0.6)}
    assert result.to_frame().coefficient[0] == result.coefficients["a", "b"]


def test_a_table_is_read_as_the_commands_read_it(tmp_path):
    (tmp_path / "t.csv").write_text("Dose;Größe\n1,5;2\n2,5;NA\n", encoding="cp1252")
    pd.testing.assert_frame_equal(
        read_table(tmp_path / "t.csv"), pd.DataFrame({"Dose": [1.5, 2.5], "Größe": [2, np.nan]})
    )


def test_random_graphs_by_degree_and_with_hubs():
    def largest_degree(kind):
        dag = RandomDag(nodes=200, degree=4, kind=kind).draw(0)
        assert (len(dag.edges), dag.is_dag) == (400, True)
        return max(degree for _, degree in dag.to_networkx().degree)

    assert largest_degree("scale_free") > 2 * largest_degree("uniform")
    assert len(RandomDag(nodes=6, edges=15, kind="scale_free").draw(0).edges) == 15


@pytest.mark.parametrize("seed", range(25))
def test_the_pag_of_a_dag_is_what_andreys_fci_finds_from_its_independences(seed):
    dag, settings = random_dag(seed, 8, 9 + seed % 4), shared_parameters.IndependenceTestParameters()
    data = from_graph.simulate(dag, Simulation(hidden=2, rows=20), seed)
    oracle = reference_fci._Adapter(data.values, Oracle(dag, data.names), settings)
    found = reference_fci._run_andrey_fci(data, oracle, settings, Constraints(None, data.names))
    assert compute_pag(dag, Simulation(hidden=2).find_hidden_nodes(dag, seed)) == found


def test_a_pag_is_scored_by_its_ends():
    scores = score(graph("ao->b b-->c"), graph("ao->b b<->c")).values
    assert (scores["endpoint_f1"], scores["skeleton_f1"]) == (0.75, 1)


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(ROOT / "docs" / "example.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert sum("image/svg+xml" in each for each in shown) >= 2
    assert all(any(words in each["text/plain"] for each in shown) for words in ("is consistent with", "95% interval"))
