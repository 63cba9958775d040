"""What makes a trial run again, and what tells two rows apart."""

import sys

import pytest

from causal_tasks.methods.registry import compute_method_version
from causal_tasks.plug_ins.loading import forget_sources
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of, graph
from tests.specs import spec, write_spec

METHOD = """
from causal_tasks import Graph, Method, Result
{}
def run(dataset, prior, parameters, context):
    {}
    return Result(Graph(dataset.names))
IT = Method(run)
"""


def planned(folder, document):
    return make_plan(load_spec(write_spec(folder, document))).trials


@pytest.mark.parametrize(
    ("at_the_top", "within", "edited"),
    [
        ("import near", "", "near.py"),
        ("import near", "", "far.py"),
        ("from . import sibling", "", "mine/sibling.py"),
        ("", "from .deep.leaf import X", "mine/deep/leaf.py"),
        ("", "import space.part", "space/part.py"),
        ("import importlib", "importlib.import_module('far')", "far.py"),
        ("", "", "mine/__init__.py"),
    ],
)
def test_editing_what_a_method_imports_changes_its_version(tmp_path, monkeypatch, at_the_top, within, edited):
    names = "far", "unused", "mine/__init__", "mine/sibling", "mine/unused", "mine/deep/__init__", "mine/deep/leaf"
    files = dict.fromkeys((*names, "space/part"), "X = 1\n") | {"near": "from far import X\n"}
    for name, text in (files | {"mine/method": METHOD.format(at_the_top, within)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    forget_sources()
    before = compute_method_version("mine.method:IT")
    for name in ("unused.py", "mine/unused.py"):
        (tmp_path / name).write_text("X = 2\n")
    # As each loading of a spec does.
    forget_sources()
    unchanged = compute_method_version("mine.method:IT")
    (tmp_path / edited).write_text("X = 22\n")
    forget_sources()
    changed = compute_method_version("mine.method:IT")
    for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "near", "far")]:
        del sys.modules[name]
    assert before == unchanged != changed


def test_no_name_is_part_of_the_keys_of_equal_work(tmp_path):
    def keys(first, second):
        priors = {name: {"source": "simulated_expert", "precision": 1, "recall": 0.5} for name in (first, second)}
        fits = [{"graph": "truth", "name": name} for name in priors]
        tests = [{"graph": "asia", "test": "M1", "llm": name} for name in priors]
        llms = {name: {"model": "openai/x"} for name in priors}
        method = {"method": "pc_prior", "prior": list(priors)}
        return [t.key for t in planned(tmp_path, spec(method, priors=priors, fits=fits, memorisation=tests, llms=llms))]

    assert len(set(keys("a", "b"))) == 6
    assert keys("a", "b") == keys("a", "renamed") == keys("b", "a")


def test_a_column_says_which_file_each_row_rests_on(tmp_path):
    for seed, folder in enumerate(("one", "two")):
        (tmp_path / folder).mkdir()
        frame_of(graph("a-->b"), seed, rows=30).to_csv(tmp_path / folder / "d.csv", index=False)
        (tmp_path / f"{folder}.yaml").write_text(f"domain: {folder}")

    def labels(column, method=None, **others):
        found = planned(tmp_path, spec(method or {"method": "pc"}, **others))
        return [(trial.labels.dataset, trial.labels.parameters.get(column)) for trial in found]

    described = [{"table": "one/d.csv", "variables": ["one.yaml", "two.yaml"]}]
    assert labels("table.variables", datasets=described) == [("d", "one.yaml"), ("d", "two.yaml")]
    tables = [{"table": ["one/d.csv", "two/d.csv"]}]
    assert labels("table.path", datasets=tables) == [("d", "one/d.csv"), ("d (2)", "two/d.csv")]
    (tmp_path / "p.csv").write_text("cause,effect\na,b\n")
    priors, method = {"p": {"source": "file", "path": "p.csv", "only": "d (2)"}}, {"method": "pc_prior", "prior": "p"}
    assert labels("table.variables", method, datasets=described, priors=priors) == [("d", "two.yaml")]
