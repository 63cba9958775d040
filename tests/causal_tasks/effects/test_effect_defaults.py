"""The default estimate is right, or there is none. Each world has a known answer."""

import doubleml
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmarks.worlds.designs import DESIGNS
from benchmarks.worlds.tables import CLEAN, TABLES
from causal_tasks import InputError, effect

WORLDS = TABLES | DESIGNS
TRIANGLE = [("z", "x"), ("z", "y"), ("x", "y")]
EDGE = [("x", "y")]


def ask(name, seed=0, **keywords):
    world = WORLDS[name]
    return effect(world.draw(np.random.default_rng(seed)), "x", "y", world.graph, **world.keywords, **keywords)


def is_near(found, truth):
    return abs(found.estimate - truth) < 3.5 * found.standard_error


@pytest.mark.parametrize(
    ("name", "widest"),
    [
        ("confounded by a square", 0.2),
        ("... by a step", 0.2),
        ("... by a triple product", 0.2),
        ("... by a curve of a sum", 0.2),
        ("... by a product, with two levels", 0.5),
        ("effect +3 or -1, by a rarely treated half", 0.8),
        ("slope is steep where the cause varies most", 0.4),
        ("U-shaped", 0.5),
        ("logarithm of a dose", 0.15),
    ],
)
def test_the_default_is_right_where_least_squares_is_not(name, widest):
    found = ask(name)
    truth = WORLDS[name].truth
    assert is_near(found, truth)
    assert found.high - found.low < widest
    linear = ask(name, estimator="linear")
    assert abs(linear.estimate - truth) > 2 * abs(found.estimate - truth)
    assert "Use the estimator 'doubly_robust'" in str(linear)


@pytest.mark.parametrize(
    "name",
    [
        "an event, and no effect",
        "a count",
        "... in a curved confounder",
        "the outcome decides the gaps",
        "a modifier decides the gaps",
        "partly randomised",
        "partly set to one value",
        "a switch: weekends",
        "a switch: staggered",
        "growth by ratios",
        "three small shifts",
        "panel with a shift for each unit",
        "panel of 200 units, summed",
    ],
)
def test_the_default_is_right_and_informative(name):
    found = ask(name)
    assert is_near(found, WORLDS[name].truth)
    assert found.standard_error < 0.2 * max(WORLDS[name].truth, 0.5)


@pytest.mark.parametrize("name", CLEAN)
def test_on_linear_data_it_is_nearly_as_precise_as_least_squares(name):
    ratios = []
    for seed in range(5):
        frame = CLEAN[name].draw(np.random.default_rng(seed))
        found = effect(frame, "x", "y", CLEAN[name].graph)
        low, high = sm.OLS(frame.y, sm.add_constant(frame.drop(columns="y"))).fit().conf_int().loc["x"]
        ratios.append((found.high - found.low) / (high - low))
    assert 0.9 < np.median(ratios) < 1.3


@pytest.mark.parametrize("name", ["a rare event, and few treated", "8 sites randomised"])
def test_intervals_cover_where_few_rows_carry_them(name):
    found = [ask(name, seed) for seed in range(60)]
    assert sum(each.low <= WORLDS[name].truth <= each.high for each in found) >= 53


def test_only_a_curved_effect_is_called_curved():
    assert "The effect is curved" in str(ask("U-shaped"))
    assert "differs between rows" in str(ask("effect grows with the confounder"))
    assert not ask("linear").notes


def test_a_curve_is_not_followed_far_beyond_the_data():
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    curved = pd.DataFrame({"x": x, "y": rng.normal(np.sin(4 * x), 0.1)})
    found = effect(curved, "x", "y", EDGE)
    assert found.estimate is None
    assert "smaller units" in found.reason
    assert is_near(effect(curved.assign(x=100 * x), "x", "y", EDGE), np.mean(np.sin(4 * x + 0.04) - np.sin(4 * x)))
    assert is_near(effect(curved.assign(y=rng.normal(3 * x)), "x", "y", EDGE), 3)


def test_the_order_of_rows_and_columns_does_not_matter():
    world = WORLDS["... by a product"]
    frame = world.draw(np.random.default_rng(0))
    first, second = (effect(each, "x", "y", world.graph) for each in (frame, frame.iloc[::-1, ::-1]))
    assert first.estimate == pytest.approx(second.estimate, abs=1e-6)


@pytest.mark.parametrize(
    "chance",
    [lambda z: z > 65, lambda z: 0.5 * (z > 40), lambda z: np.where(z > 72, 1, 0.4)],
    ids=["a rule", "none of the young", "all of the old"],
)
def test_without_overlap_there_is_no_number(chance):
    rng = np.random.default_rng(0)
    z = rng.uniform(20, 80, 1000)
    x = rng.random(1000) < chance(z)
    found = effect(pd.DataFrame({"z": z, "x": x, "y": rng.normal(x * z / 10)}), "x", "y", TRIANGLE)
    assert found.estimate is None
    assert "no overlap: where 'z' is" in found.reason


def test_where_restores_overlap_and_a_level_that_fades_out_has_it():
    rng = np.random.default_rng(0)
    z = rng.uniform(20, 80, 1000)
    x = rng.random(1000) < 0.5 * (z > 40)
    frame = pd.DataFrame({"z": z, "x": x, "y": rng.normal(x * z / 10)})
    assert is_near(effect(frame, "x", "y", TRIANGLE, where="z > 40"), 6)
    assert all(ask("linear, two levels, strong confounding", seed).estimate for seed in range(10))


def test_a_cause_that_is_a_curve_of_its_confounder_has_no_number():
    rng = np.random.default_rng(0)
    z = rng.normal(size=1000)
    frame = pd.DataFrame({"z": z, "x": np.sin(2 * z), "y": rng.normal(np.abs(z))})
    assert "no overlap" in effect(frame, "x", "y", TRIANGLE).reason


def test_clustered_errors_agree_with_statsmodels():
    frame = WORLDS["40 sites randomised"].draw(np.random.default_rng(0))
    means = smf.ols("y ~ x", frame.groupby("site").mean()).fit(cov_type="HC2")
    for keywords in ({"group": "site"}, {"cluster": "site"}):
        found = effect(frame.sample(frac=1, random_state=0), "x", "y", EDGE, **keywords)
        assert (found.estimate, found.standard_error) == pytest.approx((means.params.x, means.bse.x))
    frame = WORLDS["slopes differ by site"].draw(np.random.default_rng(0))
    within = smf.ols("y ~ x + C(site)", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.site})
    found = effect(frame, "x", "y", [*EDGE, ("site", "x"), ("site", "y")], group="site", estimator="linear")
    assert found.estimate == pytest.approx(within.params.x)
    assert found.standard_error == pytest.approx(within.bse.x, rel=0.03)


def test_ratios_agree_with_the_table_of_counts():
    counts = np.array([[300, 700], [150, 850]])
    frame = pd.DataFrame({"x": np.repeat([1, 1, 0, 0], counts.ravel()), "y": np.repeat([1, 0, 1, 0], counts.ravel())})
    table = sm.stats.Table2x2(counts)
    expected = {
        "ratio": (table.riskratio, table.log_riskratio_se),
        "odds_ratio": (table.oddsratio, table.log_oddsratio_se),
    }
    for scale, (ratio, error) in expected.items():
        found = effect(frame, "x", "y", EDGE, scale=scale)
        assert (found.estimate, found.standard_error) == pytest.approx((ratio, error), rel=0.005)
        assert found.low * found.high == pytest.approx(found.estimate**2)
    assert effect(frame, "y", "x", EDGE, scale="ratio").estimate == 1


def test_it_agrees_with_doubleml():
    world = WORLDS["effect grows with the confounder"]
    frame = world.draw(np.random.default_rng(0))
    peer = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData(frame, "y", "x"), LinearRegression(), LogisticRegression(), draw_sample_splitting=False
    )
    folds = np.arange(len(frame)) % 5
    peer.set_sample_splitting([(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]).fit()
    found = effect(frame, "x", "y", world.graph)
    assert found.estimate == pytest.approx(peer.coef[0], abs=peer.se[0] / 2)
    assert 0.9 < found.standard_error / peer.se[0] < 1.4


def make_arms(labels):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(labels), size=1500)
    return pd.DataFrame({"x": np.array(labels)[codes], "y": rng.normal(codes, 0.1)})


@pytest.mark.parametrize(
    "labels", [["untreated", "treated"], ["placebo", "drug"], ["non-smoker", "smoker"], ["no", "yes"], ["9", "10"]]
)
def test_the_baseline_is_the_level_that_says_so(labels):
    assert effect(make_arms(labels), "x", "y", EDGE).estimate == pytest.approx(1, abs=0.03)
    assert effect(make_arms(labels), "x", "y", EDGE, reference=labels[1]).estimate == pytest.approx(-1, abs=0.03)


def test_an_ordered_categorical_keeps_its_order_as_cause_and_as_outcome():
    frame = make_arms(["mild", "grave"])
    frame["x"] = pd.Categorical(frame.x, ["mild", "grave"], ordered=True)
    assert effect(frame, "x", "y", EDGE).estimate == pytest.approx(1, abs=0.03)
    assert effect(frame.assign(y=frame.y.round()), "y", "x", [("y", "x")]).estimate == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("labels", "reference"), [(["placebo", "low", "high"], "placebo"), ([0, 5, 20], 0)])
def test_each_level_is_compared_with_the_reference(labels, reference):
    found = effect(make_arms(labels), "x", "y", EDGE, reference=reference)
    assert found.estimate is None
    assert dict(zip(found.contrasts.level, found.contrasts.estimate.round(1), strict=True)) == {
        str(labels[1]): 1,
        str(labels[2]): 2,
    }
    assert f"level '{labels[2]}': " in str(found)


def make_cohort():
    """The effect is 2 in women and 0 in men. `m` is on the way, and `s` follows the outcome."""
    rng = np.random.default_rng(0)
    is_woman = rng.random(2000) < 0.5
    x = rng.random(2000) < expit(is_woman - 0.5)
    y = rng.normal(2 * x * is_woman + is_woman)
    return pd.DataFrame({"sex": np.where(is_woman, "F", "M"), "x": x, "y": y, "s": rng.normal(y) > 0})


COHORT = [("sex", "x"), ("sex", "y"), ("x", "y"), ("y", "s")]


def test_every_way_to_ask_for_a_subgroup_agrees():
    frame = make_cohort()
    women = frame[frame.sex == "F"]
    by_sex = effect(frame, "x", "y", COHORT, by="sex")
    assert is_near(by_sex, 1)
    assert list(by_sex.contrasts.subgroup) == ["F", "M"]
    assert list(by_sex.contrasts.estimate) == pytest.approx([2, 0], abs=0.2)
    for found in (
        effect(frame, "x", "y", COHORT, where={"sex": "F"}),
        effect(frame, "x", "y", COHORT, where="sex != 'M'", exclude="sex"),
        effect(women, "x", "y", COHORT),
        effect(women, "x", "y", COHORT, exclude="sex"),
    ):
        assert (found.estimate, found.rows) == (pytest.approx(by_sex.contrasts.estimate[0]), len(women))
    assert effect(frame, "x", "y", COHORT, exclude="sex").estimate is None


def test_rows_that_the_outcome_chose_give_no_number():
    frame = make_cohort()
    assert "chosen by 's'" in effect(frame, "x", "y", COHORT, where={"s": True}).reason
    assert effect(frame[frame.s], "x", "y", COHORT).estimate is None
    assert effect(frame, "x", "y", COHORT, by="s").contrasts.estimate.isna().all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"where": "__import__('os').getcwd()"}, "needs a column, a comparison and a value"),
        ({"where": {"sex": "W"}}, "asks for 'W' in 'sex', which holds"),
        ({"where": "sex > 3"}, "compares a column of numbers"),
        ({"where": "y > 0"}, "cannot name the outcome"),
        ({"by": "sexx"}, "Did you mean 'sex'"),
        ({"reference": "maybe"}, "the levels of 'x' are"),
        ({"scale": "ratio"}, "never negative"),
        ({"scale": "odds_ratio"}, "from 0 to 1"),
        ({"cluster": "sex"}, "needs at least 4"),
    ],
)
def test_a_setting_that_does_not_suit_the_table_says_why(keywords, message):
    with pytest.raises(InputError, match=message):
        effect(make_cohort(), "x", "y", COHORT, **keywords)


def test_a_column_outside_the_graph_may_decide_the_gaps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    y = rng.normal(x)
    symptom = rng.normal(y, 0.3)
    frame = pd.DataFrame({"x": x, "y": np.where(rng.random(1500) < expit(2 * symptom), np.nan, y), "symptom": symptom})
    assert is_near(effect(frame.assign(id=range(1500)), "x", "y", EDGE, missing="testwise"), 1)
    assert effect(frame, "x", "y", EDGE, missing="drop").high < 0.9


def test_a_switch_that_is_thrown_once_has_a_narrow_interval_if_nothing_lags():
    x = np.arange(400) >= 200
    frame = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(3 * x)})
    found = effect(frame, "x", "y", EDGE, time="rows", lag=0)
    assert 2.5 < found.low < 3 < found.high < 3.5
