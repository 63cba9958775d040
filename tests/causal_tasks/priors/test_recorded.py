import json

import pytest

from causal_tasks import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.files.recordings import read_recording

RUNS = [
    {
        "id": "chosen",
        "kind": "choice",
        "answers": [
            {"a": "X", "b": "y", "answer": "b->a"},
            {"a": "x", "b": "z", "answer": "both"},
            {"a": "y", "b": "z", "answer": "uncertain"},
        ],
    },
    {"id": "voted", "kind": "votes", "answers": [{"a": "x", "b": "y", "a->b": 0.25, "b->a": 0.5, "none": 0.25}]},
    {"id": "scored", "kind": "score", "answers": [{"cause": "z", "effect": "y", "score": 0.7}]},
]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "answers.json").write_text(json.dumps({"runs": RUNS}))
    return tmp_path / "answers.json"


def beliefs(prior):
    return {cause + effect: probability for cause, effect, probability, _ in prior.beliefs}


def test_a_pair_without_a_clear_answer_is_unknown(path):
    recording = read_recording(path, ["chosen"])
    assert beliefs(recording.build_prior("xyz")) == {"yx": 1, "xz": 1, "zx": 1, "yz": None, "zy": None}
    assert beliefs(recording.build_prior("xy", excluded="z")) == {"yx": 1}


def test_runs_of_any_kind_are_averaged(path):
    prior = read_recording(path, ["chosen", "voted", "scored"]).build_prior("xyz")
    assert beliefs(prior) == {"xy": 0.125, "yx": 0.75, "xz": 1, "zx": 1, "yz": None, "zy": 0.7}


@pytest.mark.parametrize(
    ("runs", "names", "message"),
    [(None, "xyz", "several runs"), (["chose"], "xyz", "Did you mean 'chosen'"), (["chosen"], "xy", "'z'")],
)
def test_a_wrong_run_or_name_is_named(path, runs, names, message):
    with pytest.raises(InputError, match=message):
        read_recording(path, runs).build_prior(names)


def test_every_published_run_fits_its_graph(shared_data):
    paths = sorted(shared_data.glob("*/llm_answers.json"))
    assert len(paths) >= 9
    for path in paths:
        for run in json.loads(path.read_text())["runs"]:
            prior = read_recording(path, [run["id"]]).build_prior(load_graph(path.parent.name).graph.nodes)
            said = {(each["a"], each["b"]) for each in run["answers"] if each.get("answer") == "a->b"}
            assert said <= prior.stated(0).keys() != set()
