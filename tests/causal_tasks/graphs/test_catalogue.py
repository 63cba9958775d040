"""The catalogue's conversions of the publishers' own files, against tables that were converted independently."""

import json

import pandas as pd
import pytest

from causal_tasks import load_table, read_graph, simulate
from causal_tasks.data.catalogue.entries import list_entries
from causal_tasks.data.catalogue.networks import add_published_network
from causal_tasks.evaluation.catalogue_tables import list_pairs, list_real_tables
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.files.recordings import read_recording, read_run_ids

NETWORKS = [name for name, entry in list_entries().items() if entry.kind == "network"]
SECOND_STOP = "sweden_transport_real5_stop10261"


def load_network(name):
    return add_published_network(load_graph(name), name, {"mechanism": "network"}).network


def test_every_published_set_is_listed_with_its_checksums(shared_data):
    published = json.loads((shared_data.parent / "published" / "files.json").read_text())["sets"]
    checksums = {file["path"]: file["sha256"] for files in published.values() for file in files}
    assert set(list_entries()) == {*published, SECOND_STOP, "diabetes"}
    for entry in list_entries().values():
        assert entry.files.items() <= checksums.items()


@pytest.mark.parametrize("name", list_real_tables())
def test_a_table_equals_its_independent_conversion(name, catalogue, shared_data):
    table = load_table(name)
    folder = shared_data / name.removesuffix("_stop10261")
    expected = pd.read_csv(folder / ("data_stop10261.csv" if name == SECOND_STOP else "data.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(table.path), expected, check_dtype=False, rtol=1e-7, atol=0)
    reference = load_graph(str(folder / "graph.json"))
    assert table.graph == reference.graph
    assert table.entry.options.get_design_columns().to_dict() == reference.design_columns
    assert table.variables.descriptions == reference.descriptions
    assert set(table.dataset.names) == set(reference.graph.nodes)
    assert ("model-labelled" in table.priors) == (folder / "model_prior.csv").exists()


def test_the_recorded_answers_equal_their_independent_conversion(catalogue, shared_data):
    table = load_table("arctic_sea_ice")
    path = shared_data / "arctic_sea_ice" / "llm_answers.json"
    assert table.priors == {
        run: read_recording(path, [run]).build_prior(table.dataset.names) for run in read_run_ids(path)
    }


@pytest.mark.slow
def test_each_pair_holds_the_sampled_rows_under_the_same_names(catalogue, shared_data):
    sampled = pd.read_csv(shared_data / "tuebingen_pairs" / "data.csv")
    names = list_pairs("tuebingen_pairs")
    assert len(names) == 92
    for name in names:
        whole = pd.read_csv(load_table(name).path)
        rows = sampled[list(whole.columns)].dropna()
        assert set(rows.map("{:.8g}".format).itertuples(index=False)) <= set(
            whole.map("{:.8g}".format).itertuples(index=False)
        )
    assert load_table("tuebingen_pairs/p005").graph.arrows == [("p005_b", "p005_a")]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_has_the_edges_of_its_graph_and_the_published_distribution(name, catalogue, shared_data):
    network = load_network(name)
    assert network.to_graph() == read_graph(name)
    folder = shared_data / name.removesuffix("_network")
    if (folder / "network.bif").exists():
        assert network == load_graph(str(folder / "network.bif")).network
    elif folder.exists():
        # Those rows were drawn by another program, which wrote the level "None" as "Nil".
        expected = pd.read_csv(folder / "data.csv", dtype=str, keep_default_na=False).replace("Nil", "None")
        drawn = simulate(name, rows=5000, mechanism="network").astype(str)
        for edge in network.to_graph().arrows:
            shares = [frame.value_counts(list(edge), normalize=True) for frame in (drawn, expected)]
            assert shares[0].sub(shares[1], fill_value=0).abs().max() < 0.06, edge


def test_the_tables_of_sachs_and_sangiovese_have_networks_too(catalogue, shared_data):
    assert load_network("sachs") == load_network("sachs_network")
    expected = load_graph(str(shared_data / "sangiovese" / "parameters.json"))
    drawn = [simulate(graph, rows=200, mechanism="network") for graph in ("sangiovese", expected)]
    pd.testing.assert_frame_equal(*drawn, atol=1e-6)
