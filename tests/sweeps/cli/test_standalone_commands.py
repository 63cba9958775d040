import json
import subprocess
import sys

import pytest

from causal_tasks import discover, score
from causal_tasks.graphs.builtin_graphs import load_graph
from tests.examples import frame_of


def test_simulate_discover_and_score_chain_through_files(tmp_path, cli):
    settings = ["--set", "mechanism=mlp", "--set", "rows=300", "--set", "noise.sd=5e-1", "--seed", 4]
    (tmp_path / "t.csv").write_text(cli("simulate", "alzheimers", *settings)[1])
    status, edges, messages = cli("discover", tmp_path / "t.csv", "--method", "pc", "--set", "alpha=1e-2")
    (tmp_path / "g.csv").write_text(edges)
    truth = load_graph("alzheimers").graph
    expected = discover(frame_of(truth, 4, mechanism="mlp", rows=300, noise={"sd": 0.5}), alpha=0.01).graph
    assert (status, messages) == (0, "")
    assert edges.splitlines() == ["source,target,mark", *sorted(map(",".join, expected.edges))]
    scores = json.loads(cli("score", tmp_path / "g.csv", "--truth", "alzheimers")[1])
    assert scores == {**score(expected, truth).values, "undefined": score(expected, truth).undefined}


def test_discover_prints_probabilities_where_the_method_has_them(tmp_path, cli):
    frame_of(load_graph("cancer").graph, rows=30).to_csv(tmp_path / "t.csv")
    (tmp_path / "p.csv").write_text("cause,effect,probability\nsmoker,cancer,0.8\nXray,Cancer,0.9\n")
    arguments = ["--method", "prior_only", "--prior", tmp_path / "p.csv", "--exclude", "xray"]
    assert (
        cli("discover", tmp_path / "t.csv", *arguments)[1]
        == "source,target,mark,probability,evidence\nSmoker,Cancer,-->,0.8,undecided\n"
    )


def test_discover_advises_options_that_it_has(tmp_path, cli):
    frame_of(load_graph("cancer").graph, rows=30).assign(plot=list("abc") * 10).to_csv(tmp_path / "t.csv")
    status, _, message = cli("discover", tmp_path / "t.csv", "--set", "test=fisherz")
    assert (status, "`--exclude`" in message, "`--set test=mixed`" in message) == (2, True, True)
    assert cli("discover", tmp_path / "t.csv", "--set", "test=mixed")[0] == 0


def test_score_takes_a_partial_truth_as_complete_on_request(tmp_path, cli):
    (tmp_path / "g.csv").write_text("source,target\ndwell_time,arrival_delay\norigin_delay,dwell_time\n")
    arguments = ["score", tmp_path / "g.csv", "--truth", "sweden_transport"]
    assert [json.loads(cli(*arguments, *more)[1])["precision"] for more in ([], ["--complete"])] == [1, 0.5]


def test_an_empty_graph_can_be_scored(tmp_path, cli):
    (tmp_path / "g.csv").write_text("source,target,mark\n")
    assert json.loads(cli("score", tmp_path / "g.csv", "--truth", "asia")[1])["shd"] == 8


@pytest.mark.parametrize(
    ("what", "expected"), [("graphs", "Sachs et al."), ("methods", "negative_fraction"), ("presets", "demo")]
)
def test_list(cli, what, expected):
    assert expected in cli("list", what)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run nothing.yaml", "Cannot read nothing.yaml"),
        ("run dmeo", "Did you mean 'demo'"),
        ("run demo --cpus 0", "1 or more"),
        ("discover nothing.csv", "Cannot read"),
        ("discover nothing.csv --set alpha", "KEY=VALUE"),
        ("simulate asia --set rowz=5", "Did you mean 'rows'"),
        ("simulate arctic_sea_ice", "needs a DAG"),
        ("score asia --truth cancer", "which the truth lacks"),
        ("show abc", "has no trial 'abc'"),
        ("status nothing", "has no sweep 'nothing'"),
        ("ui", "has no MLflow runs"),
        ("launch", "invalid choice"),
    ],
)
def test_bad_input_exits_2_in_a_line_or_two(cli, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, data, message = cli(*arguments.split())
    assert (status, data) == (2, "")
    assert cause in message
    assert len(message.splitlines()) <= 2


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "sweeps", *map(str, arguments)]
    return {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }


def test_heavy_libraries_load_only_when_needed(tmp_path):
    assert imported_by("--help") & {"argparse", "numpy", "pydantic", "ray", "mlflow"} == {"argparse"}
    assert imported_by("plan", "demo", "--workspace", tmp_path) & {"numpy", "ray", "mlflow"} == {"numpy"}


def test_convert_and_discover_write_other_formats(tmp_path, cli):
    (tmp_path / "asia.dot").write_text(cli("convert", "asia", "--to", "dot")[1])
    (tmp_path / "t.csv").write_text(cli("simulate", tmp_path / "asia.dot")[1])
    (tmp_path / "g.graphml").write_text(cli("discover", tmp_path / "t.csv", "--format", "graphml")[1])
    expected = discover(frame_of(load_graph("asia").graph)).graph
    assert load_graph(str(tmp_path / "g.graphml")).graph == expected
    assert "forbidden" in cli("convert", "sweden_transport", "--to", "dot")[2]
