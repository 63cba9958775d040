import pytest

from causal_tasks import InputError
from sweeps.spec.document import list_preset_names, load_spec
from sweeps.spec.grid import expand
from sweeps.tasks.plan import make_plan
from tests.specs import write_spec

GOOD = """\
name: test
seeds: 2
datasets:
  - graph: alzheimers
    simulate:
      rows: 50
priors:
  mine: {source: bundled}
methods:
  - {method: pc, alpha: 0.05}
  - {method: pc_prior, prior: mine}
"""


def plan_of(tmp_path, text):
    return make_plan(load_spec(write_spec(tmp_path, text)))


def test_every_list_is_an_axis_unless_it_is_a_value():
    assert expand({"a": [1, 2], "b": [{"c": [3, 4]}, {"value": [5, 6]}]}) == [
        {"a": a, "b": b} for a in (1, 2) for b in ({"c": 3}, {"c": 4}, [5, 6])
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds:", "seed:", "line 2: unknown key 'seed' in the spec. Did you mean 'seeds'"),
        ("rows:", "row:", "line 6: unknown key 'row'.*Did you mean 'rows'"),
        ("simulate:", "simulated:", "line 5: unknown key 'simulated'.*Did you mean 'simulate'"),
        ("graph:", "grpah:", "line 4: unknown key 'grpah'.*Did you mean 'graph'"),
        ("alpha:", "aplha:", "line 10: unknown key 'aplha' in method 'pc'. Did you mean 'alpha'"),
        ("{method: pc,", "{methd: pc,", "line 10: unknown key 'methd'.*Did you mean 'method'"),
        ("{source:", "{sorce:", "line 8: unknown key 'sorce'.*Did you mean 'source'"),
        ("0.05", "[0.05, 5]", "line 10: 'alpha' in method 'pc': expected less than 1, got 5"),
        ("0.05", "[]", "line 10: an empty list"),
        ("0.05", "0,05", "line 10: .*decimal point"),
        ("method: pc,", "method: PC,", "line 10: Unknown method 'PC'. Did you mean 'pc'"),
        ("prior: mine", "prior: mien", "line 11: `priors` has no 'mien'. Did you mean 'mine'"),
        (", prior: mine", "", "line 11: The method 'pc_prior' needs a prior"),
        ("bundled", "bundle", "line 8: .*Did you mean 'bundled'"),
        ("bundled", "bundled, only: alzheimer", "line 8: .*Did you mean 'alzheimers'"),
        ("bundled", "file, path: nowhere.csv", "line 8: Cannot read .*nowhere.csv"),
        ("alzheimers", "asia", "line 8: the prior 'mine' does not fit the data set 'asia'"),
        ("alzheimers", "arctic_sea_ice", "line 4: arctic_sea_ice: Simulation needs a DAG"),
        ("alzheimers", "{random: {nodes: 3, edges: 4}}", "line 4: .*at most 3 edges"),
        ("rows: 50", "rows: 9", "line 4: alzheimers: 9 rows are too few"),
        ("seeds: 2", "seeds: 0", "line 2: 'seeds' in the spec: expected a count"),
        ("seeds: 2", "seeds: [1, -1]", "line 2: .*whole numbers"),
        ("seeds: 2", "seeds: 2\nseeds: 3", "line 3: 'seeds' is already set on line 2"),
        ("seeds: 2", "race: {min_seeds: 1}", "line 2: 'race.min_seeds' in the spec: expected greater than or equal"),
        ("seeds: 2", "race: {error_rate: 1}", "line 2: 'race.error_rate' in the spec: expected less than 1"),
        ("seeds: 2", "race: {metrc: shd}", "line 2: unknown key 'metrc' in the spec. Did you mean 'metric'"),
        ("name: test", "name: a/b", "line 1: .*without '/'"),
        ("      rows", "\trows", "line 6: not valid YAML.*tabs"),
        ("{method: pc, alpha: 0.05}", "pc", "line 9: each of `methods` must be like"),
        ("seeds: 2", "seeds: 1000000", "2,000,000 trials"),
        pytest.param("0.05", "[" * 5000 + "]" * 5000, "nested deeper", id="deep"),
        pytest.param("0.05", "&a [*a]", "expands past", id="endless"),
    ],
)
def test_a_fault_in_a_spec_is_told_with_its_line(tmp_path, old, new, message):
    assert old in GOOD
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path, GOOD.replace(old, new))


def test_aliases_that_multiply_are_refused(tmp_path):
    levels = "".join(f"k{i + 1}: &k{i + 1} [{', '.join([f'*k{i}'] * 10)}]\n" for i in range(12))
    with pytest.raises(InputError, match="expands past"):
        plan_of(tmp_path, "k0: &k0 [1]\n" + levels)


def test_yaml_means_what_people_mean(tmp_path):
    text = GOOD.replace("0.05", "1e-3").replace("mine", "no").replace("name: test", "name:\xa01.10")
    text = text.replace("- {method: pc,", "- &pc {method: pc,").replace(
        "{method: pc_prior", "{<<: *pc, protect: no, method: pc_prior"
    )
    plan = plan_of(tmp_path, text)
    hybrid = plan.trials[1]
    assert (plan.name, hybrid.labels.prior, hybrid.parameters["alpha"], hybrid.parameters["protect"]) == (
        "1.10",
        "no",
        0.001,
        False,
    )


def test_a_python_tag_is_never_run(tmp_path):
    with pytest.raises(InputError, match="'name'"):
        plan_of(tmp_path, GOOD.replace("test", f"!!python/object/apply:os.mkdir ['{tmp_path}/made']"))
    assert not (tmp_path / "made").exists()


# These convert many sets of the catalogue.
LARGE_PRESETS = ("leaderboard", "networks", "real")


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.slow) if name in LARGE_PRESETS else name for name in list_preset_names()],
)
def test_every_preset_plans(name, request):
    if name in LARGE_PRESETS or "table: arctic_sea_ice" in load_spec(name).text:
        request.getfixturevalue("catalogue")
    plan = make_plan(load_spec(name))
    assert plan.name == name
    assert len({trial.key for trial in plan.trials}) == len(plan.trials) > 0
