"""Descriptions, a model's handling of users' frames, saving, and Pyro."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine

from causal_tasks import Graph, InputError, discover, dscm
from causal_tasks.dscm.storage.family_store import FamilyStore
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.description_files import read_description
from causal_tasks.io.arrays import pack, unpack

STORED = Path(__file__).with_name("model_format_1.dscm")
NODES = {
    "age": {},
    "sex": {"type": "binary"},
    "stage": {"parents": ["age"]},
    "av45": {"parents": ["age"], "chain": 1},
    "tau": {"parents": ["age", "sex"], "chain": 1},
}


def patients(rows=300):
    rng = np.random.default_rng(0)
    age, sex, hidden = rng.normal(70, 6, rows), rng.choice(["F", "M"], rows), rng.normal(size=rows)
    stage = np.digitize(age + rng.normal(0, 4, rows), [66, 74]) + 1
    av45, tau = age / 60 + 0.1 * hidden, (age - 70) / 3 + 2 * (sex == "F") + hidden + rng.normal(size=rows)
    ids = [f"p{number}" for number in range(rows)]
    return pd.DataFrame({"id": ids, "age": age, "sex": sex, "stage": stage, "av45": av45, "tau": tau}, index=ids)


@pytest.fixture(scope="module")
def model():
    return dscm.fit(patients(), {"nodes": NODES}, epochs=10)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"nodes": NODES}, indent="\t")),
        ("bare.json", json.dumps({name: {"chain": 0} | entry for name, entry in NODES.items()})),
        ("listed.json", json.dumps([{"name": name, **entry} for name, entry in NODES.items()][::-1])),
        (
            "typed.YML",
            "\ufeffnodes:\r\n  age:\r\n  sex: {type: Binary}\r\n  stage: {parents: Age}\r\n"
            "  av45: {parents: [age], chain: p}\r\n  tau: {parents: [sex, age], chain: p}\r\n",
        ),
    ],
)
def test_a_description_may_be_written_in_several_ways(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_description(tmp_path / name) == read_description({"nodes": NODES})


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ([("age", "tau"), ("tau", "age")], "cycle"),
        ([("age", "taw")], "names 'taw', which the table lacks. Did you mean 'tau'"),
        ({"tau": {"parents": ["agee"]}, "age": {}}, "Did you mean 'age'"),
        ({"tau": {"parent": ["age"]}}, "Did you mean 'parents'"),
        ({"tau": {"type": "continous"}}, "Did you mean 'continuous'"),
        ({"stage": {"type": "binary"}}, "has 3 values; a binary node may have 2"),
        ({"sex": {"type": "continuous"}}, "declared continuous but holds"),
        ({"tau": {"positive": True}}, "described as positive but holds -"),
        ({"tau": {"type": "image"}}, "Say where its pictures are"),
        (["sex --- tau"], "'sex' is binary, but a chain joins continuous nodes only"),
        (["age --- tau", "tau --- av45", "age --> av45"], "'age' causes 'av45', yet they are in one chain.*`orient`"),
        (["age --- tau", "age --> av45", "av45 --> tau"], "out of a chain and back into it"),
        ({"tau": {"chain": 1}, "av45": {"chain": 2}}, "alone in the chain"),
        ([("age",)], "An edge must be"),
        ({}, "needs `nodes`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_structure_is_named(structure, message):
    with pytest.raises(InputError, match=message):
        dscm.fit(patients(), structure, exclude="id")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"epoch": 3}, "Did you mean 'epochs'"), ({"epochs": 0}, "whole number"), ({"held_out": 0.001}, "too few")],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        dscm.fit(patients(), {"nodes": NODES}, **settings)


def test_marks_become_arrows_or_chains():
    graph = Graph("abcde", [("a", "b", "o->"), ("b", "c", "---"), ("d", "e", "<->")])
    assert Description.from_graph(graph, "chain").to_graph() == Graph(
        "abcde", [("a", "b"), ("b", "c", "---"), ("d", "e", "---")]
    )
    assert Description.from_graph(graph, "orient").to_graph() == Graph(
        "abcde", [("a", "b"), ("b", "c"), ("d", "e", "---")]
    )


def test_a_discovered_graph_can_be_fitted_whatever_the_order_of_columns():
    frame = patients()[["age", "av45", "tau"]]
    graph = discover(frame, "pc").graph
    first, second = (dscm.fit(each, graph.edges, undirected="chain", epochs=3) for each in (frame, frame.iloc[:, ::-1]))
    assert first.summary().equals(second.summary())
    assert first.graph == graph


def test_types_are_read_off_the_data(model):
    assert dict(model.summary().type) == {"sex": "binary", "stage": "ordinal"} | dict.fromkeys(
        ("age", "av45", "tau"), "continuous"
    )
    declared = dscm.fit(patients()[["stage"]], [], types={"stage": "continuous"}, epochs=1)
    assert declared.variables["stage"].type == "continuous"


def test_a_frame_keeps_its_index_spelling_types_and_other_columns(model):
    frame = patients().rename(columns={"tau": "Tau "}).astype({"sex": "category", "stage": "int8"})
    before = frame.copy()
    found = model.counterfactual(frame, {"AGE": frame.age[::-1] + 8, "sex": "f"})
    assert frame.equals(before)
    assert found.dtypes.equals(frame.dtypes)
    assert found.id.equals(frame.id)
    assert found.age.equals(frame.age + 8)
    assert set(found.sex) == {"F"}
    assert found.stage.mean() > frame.stage.mean()


def test_a_positive_parent_may_be_set_to_zero(model):
    assert np.isfinite(model.counterfactual(patients(), {"age": 0}, extrapolate=True).tau).all()


@pytest.mark.parametrize(
    ("change", "do", "message"),
    [
        ({}, {"agee": 1}, "Did you mean 'age'"),
        ({}, {"sex": "X"}, "has the values 'F', 'M'"),
        ({}, {"stage": 2.5}, "fit it as continuous"),
        ({}, {"age": "old"}, "takes finite numbers"),
        ({}, {"age": [1, 2]}, "2 values for 300 rows"),
        ({}, {"age": 1e300}, "beyond its data"),
        ({}, {"age": np.nan}, "`do` has no value in row p0"),
        ({"av45": -1.0}, {"age": 70}, "takes it to be positive"),
    ],
)
def test_a_bad_query_is_named(model, change, do, message):
    with pytest.raises(InputError, match=message):
        model.counterfactual(patients().assign(**change), do)


def test_a_saved_model_answers_the_same(model, tmp_path):
    model.save(tmp_path / "new" / "m.dscm")
    loaded, frame = dscm.load(tmp_path / "new" / "m.dscm"), patients()
    assert loaded.summary().equals(model.summary())
    assert loaded.counterfactual(frame, {"age": 75}).equals(model.counterfactual(frame, {"age": 75}))
    assert loaded.sample(20).equals(model.sample(20))


def test_format_1_still_opens():
    model = dscm.load(STORED)
    expected = json.loads(STORED.with_suffix(".json").read_text())
    drawn = model.sample(3)
    assert dict(model.log_likelihood(drawn).sum()) == pytest.approx(expected, rel=1e-4)


def test_format_2_gives_the_answers_that_it_gave():
    model = dscm.load(STORED.with_name("model_format_2.dscm"))
    expected = json.loads(STORED.with_name("model_format_2.json").read_text())
    rows = pd.DataFrame(expected.pop("rows"))
    found = {
        "log_likelihood": model.log_likelihood(rows),
        "counterfactual": model.counterfactual(rows, {"x": 1}),
        "sample": model.sample(4),
    }
    for name, frame in found.items():
        pd.testing.assert_frame_equal(frame, pd.DataFrame(expected[name]), rtol=1e-9)


def test_a_store_of_format_1_still_opens(tmp_path):
    shutil.copy(STORED.with_name("families_format_1.db"), tmp_path / "families.db")
    with FamilyStore(tmp_path, write=True) as store:
        fitted = store["tau"]
    assert [parent.name for parent in fitted.parents] == ["age", "sex"]
    assert fitted.losses.shape == (6, 2)
    assert fitted.held_out.mean() == dscm.load(STORED)._fit.mechanisms["tau"].held_out.mean()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_other_files_are_refused_and_never_unpickled(tmp_path):
    sprung, path = tmp_path / "sprung", tmp_path / "m.dscm"
    document, arrays = unpack(STORED.read_bytes())
    np.savez(tmp_path / "objects.npz", x=np.array([Trap(sprung)]))
    for content in (pickle.dumps(Trap(sprung)), (tmp_path / "objects.npz").read_bytes(), STORED.read_bytes()[:900]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a saved model"):
            dscm.load(path)
    with pytest.raises(InputError, match="plain numbers"):
        dscm.with_images(patients(), {"scan": tmp_path / "objects.npz"})
    assert not sprung.exists()
    path.write_bytes(pack(document | {"format": 99}, arrays))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        dscm.load(path)


def test_pyro_scores_rows_as_we_do(model):
    frame = patients()
    data = {name: torch.tensor(frame[name].to_numpy()) for name in ("age", "av45", "tau")}
    data |= {"sex": torch.tensor((frame.sex == "M").to_numpy(int)), "stage": torch.tensor(frame.stage.to_numpy() - 1)}
    trace = poutine.trace(pyro.condition(model.pyro_model, data)).get_trace(len(frame))
    trace.compute_log_prob()
    for name, scores in model.log_likelihood(frame).items():
        assert np.allclose(trace.nodes[name]["log_prob"], scores)


def test_pyro_can_intervene_and_draw_particles(model):
    def drawn(**do):
        with poutine.seed(rng_seed=0):
            return pyro.do(model.pyro_model, {name: torch.tensor(value) for name, value in do.items()})(4000)

    assert drawn(age=80.0)["tau"].mean() == pytest.approx(model.sample(4000, {"age": 80}).tau.mean(), abs=0.15)
    assert drawn(av45=2.0)["tau"].mean() == pytest.approx(float(drawn()["tau"].mean()), abs=0.2)
    assert pyro.infer.Predictive(model.pyro_model, num_samples=7, parallel=True)(5)["tau"].shape == (7, 5)


def test_fitting_needs_only_numpy_pandas_torch_and_pyro():
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys('scipy pydantic yaml networkx PIL matplotlib sklearn ray mlflow'.split()))\n"
        "from causal_tasks import dscm\n"
        "from causal_tasks.data.simulation.builtin_scms import SCMS\n"
        "frame = SCMS['synthetic_brains'].sample(40, 0).to_frame()\n"
        "edges = [('age', 'brain_volume'), ('age', 'synthetic_image')]\n"
        "model = dscm.fit(frame, edges, epochs=1, image_epochs=1, image_batch_size=2)\n"
        "changed = model.counterfactual(frame, do={'age': 70})\n"
        "assert 'pyro' not in sys.modules\n"
        "frame.loc[0, 'brain_volume'] = None\n"
        "assert model.impute(frame).brain_volume.notna().all()\n"
        "print(changed.shape, len(model.pyro_model(2)))\n"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert finished.stdout == "(40, 4) 4\n", finished.stderr
