import json

import numpy as np
import pandas as pd
import pytest

from causal_tasks import InputError, discover, score
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import resolve_simulation
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.files import format_graph_file, read_graph_file

BIF = """
network "lawn" { property author = nobody; }
/* a comment */
variable rain { type discrete [ 2 ] { <5, >=5 }; property position = (1, 2); }
variable tap { type discrete [ 3 ] { off, on/low, "on high" }; }
variable wet { type discrete [ 2 ] { yes, no }; }
probability ( rain ) { table 0.8, 0.2; }
probability ( tap ) { table 0.5 0.5 0; }  // no commas
probability ( wet | rain, tap ) {
  (>=5, off) 0.7, 0.3;
  (<5, off) 0.1, 0.9;
  (<5, on/low) 0.4, 0.6;
  default 1, 0;
}
"""


def reference(tmp_path, text, name="lawn.bif"):
    (tmp_path / name).write_text(text)
    return read_graph_file(tmp_path / name)


def sample(source, rows, seed=0, **settings):
    return simulate(
        source.graph, resolve_simulation(source, {"rows": rows, **settings}), seed, source.network
    ).to_frame()


def test_samples_follow_the_tables(tmp_path):
    frame = sample(reference(tmp_path, BIF), 100_000)
    wet = (frame.wet == "yes").groupby([frame.rain, frame.tap], observed=True).mean()
    expected = {("<5", "off"): 0.1, ("<5", "on/low"): 0.4, (">=5", "off"): 0.7, (">=5", "on/low"): 1}
    assert wet.to_dict() == pytest.approx(expected, abs=0.015)
    assert (frame.rain == "<5").mean() == pytest.approx(0.8, abs=0.005)


def test_a_flat_table_and_a_written_file_mean_the_same(tmp_path):
    original = reference(tmp_path, BIF)
    flat = BIF[: BIF.index("(>=5, off)")] + "table .1 .4 1 .7 1 1  .9 .6 0 .3 0 0; }"
    assert reference(tmp_path, flat).network == original.network
    assert reference(tmp_path, format_graph_file(original, "bif")).network == original.network


def test_a_networks_structure_can_take_another_mechanism_but_a_bare_graph_has_no_network(tmp_path):
    assert (sample(reference(tmp_path, BIF), 20, mechanism="linear").dtypes == "float64").all()
    with pytest.raises(InputError, match="needs a BIF file"):
        sample(load_graph("asia"), 20, mechanism="network")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.8, 0.2", "0.8, 0.8", "'rain' needs 2 probabilities that sum to 1"),
        ("0.8, 0.2", "0.8, x", "valid number"),
        ("default 1, 0;", "", "'wet' has no probabilities for"),
        ("(<5, off)", "(<6, off)", "cannot take"),
        ("| rain, tap", "| rain, tip", "'tip', which is not a node"),
        ("( rain ) { table 0.8, 0.2; }", "( rain | wet ) { default 0.8, 0.2; }", "cycle"),
        ("probability ( rain ) { table 0.8, 0.2; }", "", "'rain' needs both"),
    ],
)
def test_a_faulty_network_is_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        reference(tmp_path, BIF.replace(old, new))


def test_a_conditional_gaussian_network(tmp_path):
    lines = {
        "b": {"intercept": 5, "coefficients": {"x": -1}, "sd": 0.1},
        "a": {"intercept": 0, "coefficients": {"x": 2}, "sd": 1},
    }
    nodes = {
        "y": {"type": "conditional_gaussian", "given": "kind", "levels": lines},
        "kind": {"type": "discrete", "probabilities": {"a": 0.25, "b": 0.75}},
        "x": {"type": "gaussian", "intercept": 1, "coefficients": {}, "sd": 2},
    }
    frame = sample(reference(tmp_path, json.dumps({"nodes": nodes}), "n.json"), 40_000)
    for kind, rows in frame.groupby("kind", observed=True):
        slope, intercept = np.polyfit(rows.x, rows.y, 1)
        expected = lines[kind]["coefficients"]["x"], lines[kind]["intercept"], lines[kind]["sd"]
        assert (slope, intercept, (rows.y - slope * rows.x).std()) == pytest.approx(expected, abs=0.04)
    del nodes["y"]["levels"]["a"]
    with pytest.raises(InputError, match="'y' lacks"):
        reference(tmp_path, json.dumps({"nodes": nodes}), "n.json")


@pytest.mark.parametrize("name", ["asia", "cancer", "earthquake", "child", "insurance", "alarm", "sachs"])
def test_published_networks_have_the_builtin_structure(shared_data, name):
    loaded = read_graph_file(shared_data / name / "network.bif")
    assert (loaded.name, loaded.graph) == (name, load_graph(name).graph)


def test_asia_has_its_textbook_marginals(shared_data):
    shares = (sample(read_graph_file(shared_data / "asia" / "network.bif"), 200_000) == "yes").mean()
    assert shares[["lung", "either", "xray", "dysp"]].tolist() == pytest.approx(
        [0.055, 0.0648, 0.1103, 0.436], abs=0.003
    )


def test_pc_recovers_most_of_alarm(shared_data):
    alarm = read_graph_file(shared_data / "alarm" / "network.bif")
    assert score(discover(sample(alarm, 5000), test="chisq").graph, alarm.graph).values["skeleton_f1"] > 0.9


def test_sangiovese_samples_resemble_the_rows_it_was_fitted_to(shared_data):
    network = read_graph_file(shared_data / "sangiovese" / "parameters.json")
    real = pd.read_csv(shared_data / "sangiovese" / "data.csv").drop(columns="Treatment")
    drawn = sample(network, 20_000)[list(real)]
    assert network.graph == load_graph("sangiovese").graph
    np.testing.assert_allclose(drawn.std(), real.std(), rtol=0.1)
    assert np.abs(drawn.corr() - real.corr()).to_numpy().mean() < 0.04
