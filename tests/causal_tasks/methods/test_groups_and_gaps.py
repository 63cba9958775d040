"""Sites or batches, and `missing: testwise`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from causal_tasks import InputError, discover, score
from causal_tasks.data.design.columns import DesignColumns
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.preprocessing.gaps import fit_normal_with_gaps
from causal_tasks.independence import make_test
from causal_tasks.independence.usable_rows import make_dataset_test
from tests.examples import frame_of, graph, random_dag

DAG = graph("a-->c b-->c", isolated="de")
STRONG = {"weights": {"kind": "uniform", "low": 0.7, "high": 1.2}, "noise": {"kind": "laplace"}}


def skeleton(result):
    return {"".join(sorted(edge[:2])) for edge in result.graph.edges}


def in_sites(frame, sites=6):
    rng = np.random.default_rng(0)
    site = rng.integers(sites, size=len(frame))
    return (frame + 2 * rng.normal(size=(sites, frame.shape[1]))[site]).assign(site=[f"s{each}" for each in site])


@pytest.mark.parametrize(
    ("method", "settings"),
    [("pc", {"alpha": 0.005, "test": test}) for test in ("fisherz", "mixed", "kci")]
    + [("fci", {"alpha": 0.005}), ("ges", {}), ("direct_lingam", {}), ("calibrated", {})],
)
def test_sites_confound_nothing(method, settings):
    frame = in_sites(frame_of(DAG, rows=500, **STRONG))
    assert skeleton(discover(frame, method, group="site", **settings)) == {"ac", "bc"}
    assert method == "calibrated" or len(discover(frame, method, exclude="site", **settings).graph.edges) > 3


def test_batches_that_scale_their_values():
    frame = in_sites(frame_of(DAG, **STRONG) / 2)
    frame[list("abcde")] = np.exp(frame[list("abcde")])
    assert skeleton(discover(frame, "calibrated", group="site")) == {"ac", "bc"}


@pytest.mark.parametrize(("method", "settings"), [("pc", {"test": "chisq", "alpha": 0.005}), ("calibrated", {})])
def test_categories_are_compared_within_sites(method, settings):
    frame = in_sites(frame_of(DAG, rows=3000, **STRONG), 3)
    frame[list("abde")], frame["c"] = frame[list("abde")] > frame[list("abde")].median(), frame.c > frame.c.median()
    assert skeleton(discover(frame, method, group="site", **settings)) == {"ac", "bc"}
    assert discover(frame, method, group="site", **settings).graph.nodes == DAG.nodes
    with pytest.raises(InputError, match="allows for `group` by centring numbers"):
        discover(frame, "ges", group="site", score="bdeu")


@pytest.mark.parametrize("name", ["fisherz", "mixed"])
def test_many_small_groups_use_up_their_degrees_of_freedom(name):
    rng, site = np.random.default_rng(1), np.arange(240) // 3
    frame = pd.DataFrame(rng.normal(size=(240, 2)) + 3 * rng.normal(size=(80, 1))[site], columns=["x", "y"])
    frame["y"] += 0.15 * frame.x
    data = build_dataset(frame.assign(site=site), design_columns=DesignColumns(group="site"))
    expected = sm.OLS(frame.y, np.column_stack([frame.x, np.eye(80)[site]])).fit().pvalues.iloc[0]
    assert make_dataset_test(name, data, 0).p_value(0, 1) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(height=frame.site.str[1].astype(float) * 1.5), "'height' is constant within each"),
        (lambda frame: frame.assign(site=range(len(frame))), "100 groups in 100 rows"),
        (lambda frame: frame.assign(site=frame.site.mask(frame.index == 7)), "'site' is empty in row 7"),
    ],
)
def test_groups_that_cannot_be_used(change, message):
    with pytest.raises(InputError, match=message):
        discover(change(in_sites(frame_of(DAG, rows=100))), group="site")


@pytest.mark.parametrize("name", ["fisherz", "kci", "mixed"])
def test_each_test_uses_the_rows_that_are_complete_for_it(name):
    frame = frame_of(DAG, rows=200, missing=0.2)
    test = make_dataset_test(name, build_dataset(frame, missing="testwise"), 0)
    for columns in ([0, 1], [1, 4, 2], [0, 3, 1, 4]):
        ordered = sorted(columns)
        x, y, *given = map(ordered.index, columns)
        expected = make_test(name, frame.iloc[:, ordered].dropna()).p_value(x, y, given)
        assert test.p_value(*columns[:2], columns[2:]) == pytest.approx(expected)


def test_em_gives_andersons_estimate_where_one_column_has_gaps():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 400))
    values, is_lost = np.column_stack([x, 0.8 * x + 0.6 * noise]), x > 0.5
    slope, intercept = np.polyfit(*values[~is_lost].T, 1)
    variance = np.var(values[~is_lost, 1] - slope * x[~is_lost] - intercept) + slope**2 * x.var()
    covariance, drawn = fit_normal_with_gaps(values, np.column_stack([0 * is_lost, is_lost]) > 0, rng)
    assert covariance.ravel() == pytest.approx([x.var(), slope * x.var(), slope * x.var(), variance], abs=0.005)
    assert np.cov(drawn.T).ravel() == pytest.approx(covariance.ravel(), abs=0.1)


@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_a_table_with_hardly_a_complete_row_gives_nearly_the_whole_tables_graph(mechanism):
    dag = random_dag(1, 8, 9)
    whole, holed = (frame_of(dag, mechanism=mechanism, scale="per_node", missing=share) for share in (0, 0.25))
    f1 = [score(discover(each, "calibrated", missing="testwise").graph, dag).values["f1"] for each in (whole, holed)]
    assert len(holed.dropna()) < 130
    assert f1[1] > max(f1[0] - 0.15, 0.7)


@pytest.mark.parametrize(("method", "settings"), [("pc", {"test": "gsq", "alpha": 0.005}), ("calibrated", {})])
def test_a_gap_is_no_category(method, settings):
    frame = (frame_of(DAG, 1, rows=1500, **STRONG) > 0).astype(str)
    # Filled with the commonest level, gaps in the same rows would join d and e.
    frame.loc[:500, ["d", "e"]] = None
    frame.loc[400:800, "c"] = None
    assert skeleton(discover(frame, method, missing="testwise", **settings)) == {"ac", "bc"}


def test_tests_without_rows_are_refused_or_flagged():
    frame = frame_of(graph("a-->b b-->c"), rows=300, **STRONG)
    for at, name in enumerate("abc"):
        frame.loc[frame.index % 3 == at, name] = None
    result = discover(frame, "pc", missing="testwise")
    assert (len(result.graph.edges), "3 tests had too few complete rows" in result.notes[0]) == (3, True)
    with pytest.raises(InputError, match="'ges' needs complete rows"):
        discover(frame, "ges", missing="testwise")
    frame.loc[frame.a.notna(), "b"] = None
    with pytest.raises(InputError, match="shares only 0 rows"):
        discover(frame, missing="testwise")


def test_gaps_do_not_hide_a_determined_column():
    frame = frame_of(DAG, missing=0.1)
    with pytest.raises(InputError, match="'total' is a linear function of"):
        discover(frame.assign(total=frame.d + frame.e), "pc", missing="testwise")
