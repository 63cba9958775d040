"""A column that others determine is refused only by what cannot allow for it."""

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, Method, Result, check, discover, dscm, effect
from causal_tasks.data import checks
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.dscm.fitting import check_fit
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.specs import write_spec

EDGES = [("a", "total"), ("b", "total"), ("total", "y")]


@pytest.fixture
def numbers():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 300))
    return pd.DataFrame({"a": a, "b": b, "total": a + b, "y": 2 * (a + b) + noise})


@pytest.fixture
def categories():
    rng = np.random.default_rng(0)
    city = pd.Series(rng.choice(["Lyon", "Nice", "Rome"], 300))
    rain = rng.choice(["dry", "wet"], 300)
    boots = np.where(rng.random(300) < 0.9, rain, "dry")
    country = city.map({"Lyon": "France", "Nice": "France", "Rome": "Italy"})
    return pd.DataFrame({"city": city, "country": country, "rain": rain, "boots": boots})


@pytest.mark.parametrize(
    ("method", "settings"),
    [("pc", {}), ("fci", {"test": "kci"}), ("ges", {}), ("ges", {"score": "mixed"}), ("direct_lingam", {})],
)
def test_what_needs_a_regular_covariance_refuses_and_names_a_way_out(numbers, method, settings):
    with pytest.raises(InputError, match=r"'total' is a linear function of 'a', 'b'.*`exclude`.*'calibrated'"):
        discover(numbers, method, **settings)
    with pytest.raises(InputError, match="'total' duplicates 'a'"):
        discover(numbers.assign(total=numbers.a), method, **settings)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("pc", {"test": "chisq"}), ("pc", {"test": "mixed"}), ("fci", {"test": "gsq"}), ("ges", {"score": "bdeu"})],
)
def test_tests_and_scores_for_categories_run_with_a_warning(categories, caplog, method, settings):
    joined = {frozenset(edge[:2]) for edge in discover(categories, method, **settings).graph.edges}
    assert joined == {frozenset(("city", "country")), frozenset(("rain", "boots"))}
    assert "'country' is determined by 'city', which can hide edges" in caplog.text


def test_methods_that_ignore_the_values_or_handle_such_columns_get_them(numbers):
    def find_nothing(dataset, prior, parameters, context):
        return Result(Graph(dataset.names))

    for method in ("empty", "random", Method(find_nothing, handles=("determined",))):
        assert "total" in discover(numbers, method).graph.nodes
    assert discover(numbers, "prior_only", EDGES).graph.arrows == EDGES
    with pytest.raises(InputError, match="the method 'find_nothing' cannot allow for"):
        discover(numbers, Method(find_nothing))


def test_a_plan_searches_a_table_once_and_refuses_before_anything_runs(numbers, tmp_path, monkeypatch):
    searched = []
    search = checks.find_determined_columns
    monkeypatch.setattr(checks, "find_determined_columns", lambda dataset: searched.append(1) or search(dataset))
    numbers.to_csv(tmp_path / "t.csv", index=False)
    text = "{datasets: [{table: t.csv}], methods: [{method: pc, test: TEST, alpha: [0.01, 0.05, 0.1]}]}"
    assert len(make_plan(load_spec(write_spec(tmp_path, text.replace("TEST", "mixed")))).trials) == 3
    assert len(searched) == 1
    with pytest.raises(InputError, match="'total' is a linear function of"):
        make_plan(load_spec(write_spec(tmp_path, text.replace("TEST", "fisherz"))))


def test_check_tells_the_true_graph_from_a_wrong_one_and_says_what_it_cannot_see(numbers):
    found = check(numbers, EDGES)
    assert found.consistent
    assert "Other columns determine 'total'" in str(found)
    assert not check(numbers, [("a", "total"), ("b", "total"), ("a", "y")]).consistent


def test_an_effect_is_right_or_refused(numbers):
    found = effect(numbers, "a", "y", EDGES)
    assert found.low < 2 < found.high
    assert effect(numbers, "a", "total", EDGES).estimate == pytest.approx(1)
    with pytest.raises(InputError, match="'total' does not vary given 'a', 'b'"):
        effect(numbers, "total", "y", [*EDGES, ("a", "y"), ("b", "y")])
    with pytest.raises(InputError, match="'total' is a linear function of"):
        effect(numbers, "a", "y", method="pc")


def test_an_effect_under_discovery_says_that_edges_may_be_hidden(categories):
    found = effect(categories, "rain", "boots", method="pc", test="chisq", resamples=10)
    assert "Other columns determine 'country'" in str(found)


def test_a_deep_scm_refuses_numbers_without_noise_but_not_categories(numbers, categories):
    with pytest.raises(InputError, match="which a deep SCM cannot allow for"):
        dscm.fit(numbers, EDGES)
    table = build_dataset(numbers)
    with pytest.raises(InputError, match="which a deep SCM cannot allow for"):
        check_fit(table, Description.from_graph(Graph(table.names, EDGES)), Training())
    check_fit(table, Description.from_graph(Graph(["total", "y"], [("total", "y")])), Training())
    model = dscm.fit(categories, [("city", "country")], form="linear")
    assert -0.4 < model.summary().log_likelihood["country"] <= 0


def test_init_writes_a_spec_that_plans(cli, numbers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers.to_csv("t.csv", index=False)
    status, _, err = cli("init", "t.csv")
    assert status == 0, err
    assert make_plan(load_spec("t.yaml")).trials
