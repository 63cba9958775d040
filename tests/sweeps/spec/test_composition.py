"""`extends` and `--set` give one spec that stands alone."""

import shutil
import sys
import zipfile

import pytest

from causal_tasks import InputError
from causal_tasks.io.yaml_files import parse_yaml
from sweeps.jobs.package import INPUTS_FOLDER, JobRequest, load_packed_spec, pack_job
from sweeps.spec.document import PRESETS_FOLDER, list_preset_names, load_spec
from sweeps.tasks.plan import make_plan
from sweeps.tuning.design import TuningDesign
from sweeps.tuning.tuned_spec import format_tuned_spec, save_tuned_spec
from tests.examples import frame_of, graph

BASE = """\
# A comment.
name: base
seeds: 2
datasets:
  - {graph: [asia, cancer], simulate: {rows: 50}}
priors:
  good: {source: simulated_expert, precision: 1, recall: 1}
  v1.5: {source: simulated_expert, accuracy: 0.9}
methods:
  - {method: [pc, fci], alpha: 0.05}
  - {method: pc, label: strict, alpha: 0.001}
limits: {trial_seconds: 5, memory_gb: 2}
"""
WITH_FILES = """\
datasets:
  - {table: t.csv, graph: g.csv, variables: v.yaml}
  - {table: "runs/*.csv", graph: g.csv}
  - {tables: collection}
  - {graph: [g.csv], name: simulated, simulate: {rows: 30}}
priors:
  p: {source: file, path: g.csv}
methods:
  - {method: "inherited_method:MINE"}
  - {method: pc_prior, prior: p}
"""
PLUG_IN = """
from causal_tasks import Graph, Method, Result

MINE = Method(lambda dataset, prior, settings, context: Result(Graph(dataset.names, [])))
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def keys(spec):
    return [trial.key for trial in make_plan(spec).trials]


@pytest.fixture
def base(tmp_path):
    write(tmp_path, {"base.yaml": BASE})
    return tmp_path / "base.yaml"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A chain of three specs in three folders. The last has decoys with the names of the first one's files."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    table = frame_of(graph("a-->b b-->c"), rows=30)
    edges = "cause,effect\na,b\nb,c\n"
    files = {
        "shared/base.yaml": WITH_FILES,
        "shared/t.csv": table.to_csv(index=False),
        "shared/g.csv": edges,
        "shared/v.yaml": "domain: letters",
        "shared/runs/run1.csv": table.head(25).to_csv(index=False),
        "shared/collection/one/data.csv": table.head(20).to_csv(index=False),
        "shared/collection/one/graph.csv": edges,
        "shared/inherited_method.py": PLUG_IN,
        "a/middle.yaml": "extends: ../shared/base.yaml\nseeds: 1",
        "a/b/child.yaml": "extends: ../middle.yaml",
        "a/b/g.csv": "cause,effect\nc,a\n",
        "a/b/inherited_method.py": "raise RuntimeError('the decoy')",
    }
    write(tmp_path / "project", files)
    yield tmp_path / "project"
    sys.modules.pop("inherited_method", None)


def test_a_spec_without_either_keeps_its_own_text(base):
    assert load_spec(base).text == BASE


def test_keys_replace_and_mappings_merge_by_name(base):
    child = "extends: base.yaml\nmethods: [{method: ges}]\nlimits: {memory_gb: 4}\nseeds: null\n"
    write(base.parent, {"child.yaml": child + "priors: {good: {source: bundled}, v1.5: null}"})
    spec = load_spec(base.with_name("child.yaml"))
    assert parse_yaml(spec.text, "") == spec.document
    assert spec.document == {
        "name": "child",
        "datasets": [{"graph": ["asia", "cancer"], "simulate": {"rows": 50}}],
        "priors": {"good": {"source": "bundled"}},
        "methods": [{"method": "ges"}],
        "limits": {"trial_seconds": 5, "memory_gb": 4},
    }


def test_every_preset_can_be_extended_without_a_change():
    for name in list_preset_names():
        assert parse_yaml(load_spec({"extends": name}).text, "") == load_spec(name).document


def test_the_files_of_a_preset_are_found_from_any_folder(tmp_path):
    write(tmp_path, {"child.yaml": "extends: cma-edge-behaviour"})
    spec = load_spec(tmp_path / "child.yaml")
    assert spec.resolve_path("alzheimers-notes") == PRESETS_FOLDER / "alzheimers-notes"
    assert str(PRESETS_FOLDER) not in spec.text


@pytest.mark.parametrize(
    ("old", "new", "child", "message"),
    [
        ("alpha: 0.001", "alpah: 1", "", r"base.yaml, line 11: unknown key 'alpah'"),
        ("seeds: 2", "sedes: 2", "", r"base.yaml, line 3: unknown key 'sedes'"),
        ("seconds: 5", "seconds: 0", "limits: {memory_gb: 1}", r"base.yaml, line 12: 'limits.trial_seconds'"),
        ("", "", "limits: {memory_gb: 0}", r"child.yaml, line 2: 'limits.memory_gb'"),
        ("", "", "method: null", r"child.yaml, line 2: unknown key 'method'"),
        ("name: base", "extends: child.yaml", "", r"base.yaml, line 2: .*child.yaml extends base.yaml extends child"),
        ("name: base", "extends: ./base.yaml", "", r"circle: base.yaml extends base.yaml\."),
        ("name: base", "extends: dmeo", "", r"base.yaml, line 2: 'dmeo' is neither .* Did you mean 'demo'"),
        ("name: base", "extends: gone.yaml", "", r"base.yaml, line 2: Cannot read .*gone.yaml"),
        ("name: base", "extends: [a, b]", "", r"line 2: `extends` takes one spec"),
        ("name: base", "llms: {a: {model: m, api_key: hush}}", "", r"base.yaml, line 2: .*looks like a credential"),
    ],
)
def test_an_error_names_the_file_that_has_the_fault(tmp_path, old, new, child, message):
    write(tmp_path, {"base.yaml": BASE.replace(old, new), "child.yaml": f"extends: base.yaml\n{child}"})
    with pytest.raises(InputError, match=message):
        make_plan(load_spec(tmp_path / "child.yaml"))


def test_inherited_paths_and_plug_ins_stay_those_of_the_base(project):
    child = load_spec(project / "a/b/child.yaml")
    found = keys(child)
    assert found == keys(load_spec(project / "shared/base.yaml"))
    assert len(found) == 8
    assert str(project) not in child.text
    write(project, {"a/b/stored.yaml": child.text})
    for name in ("shared/base.yaml", "a/middle.yaml"):
        (project / name).unlink()
    assert keys(load_spec(project / "a/b/stored.yaml")) == found


def test_two_plug_ins_of_one_name_are_refused(project):
    write(project, {"a/b/child.yaml": "extends: ../middle.yaml\nmetrics: ['inherited_method:score']"})
    with pytest.raises(InputError, match=r"child.yaml, line 1: .*'inherited_method'.* Rename one"):
        load_spec(project / "a/b/child.yaml")


def test_a_job_needs_neither_the_base_nor_the_options(project, tmp_path):
    spec = load_spec(project / "a/b/child.yaml", overrides=["methods.pc_prior.alpha=[0.01, 0.2]", "name=x"])
    pack_job(tmp_path / "job.zip", JobRequest("run", "x"), spec)
    expected = keys(spec)
    shutil.rmtree(project)
    with zipfile.ZipFile(tmp_path / "job.zip") as package:
        package.extractall(tmp_path / "head")
    packed = load_packed_spec(tmp_path / "head" / INPUTS_FOLDER)
    assert (packed.settings.name, packed.text, keys(packed)) == ("x", spec.text, expected)
    assert len(expected) == 12


def test_a_tuned_spec_keeps_what_was_inherited_and_set(project):
    overrides = ["tune={search: {alpha: [0.01, 0.2]}, test_seeds: [0], test_datasets: [{graph: g.csv, simulate: {}}]}"]
    overrides += ["methods.pc_prior.only=[t, simulated]", "limits.trial_seconds=7"]
    design = TuningDesign(load_spec(project / "a/b/child.yaml", overrides=overrides))
    tuned = load_spec(save_tuned_spec(design, format_tuned_spec(design, {"pc_prior": [{"alpha": 0.2}]})))
    trials = make_plan(tuned).trials
    assert [trial.labels.dataset for trial in trials if trial.method == "pc_prior"] == ["t", "simulated"]
    assert (len(trials), tuned.settings.limits.trial_seconds) == (6, 7)


@pytest.mark.parametrize(
    ("overrides", "alphas"),
    [
        (["methods.0.alpha=[0.1,0.2]"], {"pc": [0.1, 0.2, 0.001], "fci": [0.1, 0.2]}),
        (["methods.strict.alpha=1e-2"], {"pc": [0.05, 0.01], "fci": [0.05]}),
        (["methods.pc.alpha=0.3"], {"pc": [0.3, 0.3], "fci": [0.05]}),
        (["methods.fci.alpha=0.3", "methods.1.alpha=0.2"], {"pc": [0.05, 0.2], "fci": [0.3]}),
        (["methods.fci.alpha=0.3", "methods.*.alpha=0.2"], {"pc": [0.2, 0.2], "fci": [0.2]}),
        (["methods=[{method: fci}]", "methods.fci.alpha=0.3"], {"fci": [0.3]}),
    ],
)
def test_set_picks_entries_by_number_name_or_label(base, overrides, alphas):
    spec = load_spec(base, overrides=["seeds=1", "datasets.0.graph=asia", *overrides])
    found = {}
    for trial in make_plan(spec).trials:
        found.setdefault(trial.method, []).append(trial.parameters["alpha"])
    assert found == alphas
    write(base.parent, {"stored.yaml": spec.text})
    assert keys(load_spec(base.with_name("stored.yaml"))) == keys(spec)


def test_set_reaches_any_depth_and_leaves_the_given_mapping_alone():
    document = parse_yaml(BASE, "base")
    overrides = ["name=1.10", "priors.v1.5.accuracy=0.8", "priors.good=null", "datasets.asia.simulate.noise.sd=2"]
    spec = load_spec(document, overrides=[*overrides, "trainers.gpus=0"])
    assert document == parse_yaml(BASE, "base")
    assert (spec.settings.name, spec.settings.trainers.gpus) == ("1.10", 0)
    assert spec.settings.priors == {"v1.5": {"source": "simulated_expert", "accuracy": 0.8}}
    noise = {trial.labels.dataset: trial.labels.parameters["simulate.noise.sd"] for trial in make_plan(spec).trials}
    assert noise == {"asia": 2, "cancer": 1}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sedes=3", "--set sedes: unknown key 'sedes' in the spec. Did you mean 'seeds'"),
        ("sedes=null", "unknown key 'sedes'"),
        ("limts.memory_gb=3", "--set limts.memory_gb: unknown key 'limts'"),
        ("limits.trial_second=3", "--set limits.trial_second: .*Did you mean 'trial_seconds'"),
        ("methods.pc.alpah=0.1", "--set methods.pc.alpah: .*Did you mean 'alpha'"),
        ("methods.pc.alpha=2", "--set methods.pc.alpha: .*less than 1"),
        ("datasets.0.simulate.row=9", "--set datasets.0.simulate.row: .*Did you mean 'rows'"),
        ("methods.pcc.alpha=0.1", "no entry of `methods` is called 'pcc'. Did you mean 'pc'"),
        ("methods.2.alpha=0.1", "has 2 entries"),
        ("fits.0.epochs=1", "has no `fits`"),
        ("priors.god.recall=0.5", "`priors` has no 'god'. Did you mean 'good'"),
        ("priors.god=null", "`priors` has no 'god'"),
        ("seeds.first=1", "'seeds' is a single value"),
        ("seeds", "takes KEY=VALUE"),
        ("seeds=", "the value is missing"),
        ("seeds=[1", "--set seeds.*not valid YAML"),
        ("extends=demo", "only a spec's file"),
    ],
)
def test_a_fault_in_set_is_told_with_its_key(base, assignment, message):
    with pytest.raises(InputError, match=message):
        make_plan(load_spec(base, overrides=[assignment]))


@pytest.mark.parametrize("command", ["run", "plan", "tune", "submit"])
def test_every_command_refuses_a_credential_in_set_without_repeating_it(base, cli, command):
    status, out, said = cli(command, base, "--set", "llms.a={model: m}", "--set", "llms.a.api_key=hush-hush")
    assert (status, "hush" in out + said) == (2, False)
    assert "--set llms.a.api_key: the LLM 'a': `api_key` looks like a credential" in said
