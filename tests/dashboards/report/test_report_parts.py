import pytest
from scipy import stats

from causal_tasks import Graph
from causal_tasks.graphs.random_dag import draw_random_arrows
from causal_tasks.randomness import derive_rng
from dashboards.blocks import Strong
from dashboards.plots.figures import use_report_style
from dashboards.plots.graph_figures import draw_graph_figure
from dashboards.report.parts import caveats
from dashboards.report.parts.performance import comparisons, scores, swept_settings, trade_offs
from dashboards.report.parts.structure.consensus import compute_consensus
from dashboards.statistics.anova import compare_fits, group_fits_by_data
from tests.reports import TRUTH, sweep_of, trials, words_in

LOW, MIDDLE, HIGH = [0.2, 0.25, 0.22, 0.3, 0.21], [0.5, 0.52, 0.49, 0.55, 0.5], [0.8, 0.85, 0.83, 0.82, 0.81]
NODES = "log_likelihood", "log_likelihood.a"
NEAR_MIDDLE = [0.52, 0.5, 0.5, 0.53, 0.52]


@pytest.fixture(autouse=True)
def _styled():
    with use_report_style():
        yield


def test_failures_are_counted_and_controls_and_oracles_never_lead():
    oracle = trials("true_cpdag", [1, 1], settings={"method.oracle": True})
    sweep = sweep_of(trials("pc", [0.4, 0.6, None]), trials("ges", [0.1, 0.1]), trials("var_sort", [0.9, 0.9]), oracle)
    (table,) = scores.report_scores(sweep)
    assert table.parts[""][0] == ["pc", *["0.50 (0.00 to 1.00)"] * 3, "2/3"]
    assert [table.parts[role][0][0] for role in ("Controls", "Oracles, which see the true graph")] == [
        "var_sort",
        "true_cpdag",
    ]
    assert [row[0] for rows in table.parts.values() for row in rows if isinstance(row[3], Strong)] == ["pc"]
    assert next(scores.report_failures(sweep)).parts[""] == [["pc", "d", "failed", "<i>broke</i>", "1"]]


@pytest.mark.parametrize(
    ("hybrid", "prior", "verdict"),
    [
        (HIGH, LOW, "beats both"),
        (HIGH, HIGH, "beats data-only, not both"),
        (NEAR_MIDDLE, LOW, "beats its prior, not both"),
        (NEAR_MIDDLE, MIDDLE, "no gain shown"),
        (LOW, LOW, "worse than data-only"),
        (LOW, HIGH, "worse than both"),
        (HIGH[:1], LOW, "no test"),
    ],
)
def test_a_hybrid_must_beat_both_of_its_parts(hybrid, prior, verdict):
    *_, table = comparisons.report_hybrids(
        sweep_of(trials("pc", MIDDLE), trials("pc_prior", hybrid, "p", prior_f1=prior))
    )
    assert [row["verdict"] for row in table.records] == [verdict]


def test_a_lead_too_small_to_show_is_counted_apart():
    ahead, behind = trials("pc_prior", NEAR_MIDDLE, "a", prior_f1=LOW), trials("pc_prior", HIGH, "b", prior_f1=[1] * 5)
    summary = next(comparisons.report_hybrids(sweep_of(trials("pc", MIDDLE), ahead, behind))).text
    assert (
        "in 0 of 2 cases, and significantly worse than at least one in 1. Its mean is better than both in 1." in summary
    )


def test_a_hybrid_meets_its_own_method_at_the_nearest_settings_and_never_another():
    tests = [{"method.test": test} for test in ("fisherz", "kci")]
    alone = trials("pc", MIDDLE, settings=tests[0]), trials("pc", LOW, settings=tests[1]), trials("ges", HIGH)
    joined = (trials(name, HIGH, "p", settings=tests[1], prior_f1=LOW) for name in ("pc_prior", "cma"))
    _, warning, _, table = comparisons.report_hybrids(sweep_of(*alone, *joined))
    assert [(row["data_only"], row["verdict"]) for row in table.records] == [("pc kci", "beats both"), ("", "no test")]
    assert "does not run the method 'calibrated' without a prior" in warning.text


@pytest.mark.parametrize(("control", "warns"), [(HIGH, True), (NEAR_MIDDLE, True), (LOW, False)])
def test_var_sort_matching_the_best_is_a_warning(control, warns):
    found = [
        block.text for block in caveats.report_caveats(sweep_of(trials("pc", MIDDLE), trials("var_sort", control)))
    ]
    assert ["sorts the columns by their variance" in text for text in found] == [True] * warns


@pytest.mark.parametrize(("f1s", "warns"), [(HIGH, True), (HIGH[:1], False)])
def test_seeds_on_one_real_table_are_a_warning(f1s, warns):
    found = caveats.report_caveats(sweep_of(trials("boss", f1s, settings={"simulate.rows": None})))
    assert ["all draw on one table" in block.text for block in found] == [True] * warns


def test_fits_that_differ_only_in_their_question_are_compared_once():
    def fit(graph, values, do=None):
        return trials("dscm", values, settings={"fit.graph": graph, "fit.do": do}, **dict.fromkeys(NODES, values))

    records = sweep_of(fit("one", HIGH, "a=1"), fit("one", HIGH, "a=2"), fit("two", LOW)).records
    (found,) = group_fits_by_data(records).values()
    assert compare_fits(found).f == pytest.approx(stats.f_oneway(HIGH, LOW).statistic)


def test_each_axis_gets_a_curve_and_two_a_heat_map():
    cells = [(alpha, fraction) for alpha in (0.01, 0.05) for fraction in (0, 0.2)]
    groups = (trials("pc", [a + f] * 2, settings={"method.alpha": a, "method.prune_fraction": f}) for a, f in cells)
    figures = {figure.name: figure for figure in swept_settings.report_swept_settings(sweep_of(*groups))}
    assert list(figures) == ["by-method-alpha", "by-method-prune-fraction", "map-1"]
    assert {"0.21", "0.25"} <= set(words_in(figures["map-1"].svg))


def test_f1_is_drawn_against_prior_time_and_cost():
    def hybrid(name, quality):
        costs = {"seconds": [1, 2], "llm_calls": [3, 3], "llm_usd": [quality] * 2}
        return trials("pc_prior", HIGH[:2], name, prior_f1=[quality] * 2, **costs)

    figures = list(trade_offs.report_trade_offs(sweep_of(hybrid("good", 0.9), hybrid("bad", 0.1))))
    assert [figure.name for figure in figures] == ["f1-by-prior", "f1-by-time", "f1-by-llm-cost"]
    assert "US dollars" in words_in(figures[2].svg)


def test_in_the_consensus_each_method_counts_once_whatever_its_seeds():
    many = trials("pc", [0] * 9, graph=Graph("abc", [("a", "b"), ("a", "c")]))
    others = [Graph("abc", [("a", "b", "---"), ("b", "c")]), Graph("abc", [("a", "b"), ("c", "b")])]
    sweep = sweep_of(many, *(trials(f"m{at}", [0], graph=graph) for at, graph in enumerate(others)), truth=None)
    graph, shares = compute_consensus(sweep.configurations)
    assert graph == Graph("abc", [("a", "b"), ("b", "c", "---")])
    assert (shares["a", "b"], shares["a", "c"]) == pytest.approx((5 / 6, 1 / 3))


def test_graphs_are_judged_against_the_truth_and_large_ones_name_every_node():
    small = draw_graph_figure(Graph("abc", [("b", "a"), ("a", "c")]), TRUTH, "small", "")
    assert {"reversed (1)", "extra (1)", "missing (1)"} <= set(words_in(small.svg))
    names = [f"v{number}" for number in range(63)]
    truth = Graph(names, draw_random_arrows(names, 138, derive_rng(0, "graph")))
    words = words_in(draw_graph_figure(Graph(truth.nodes, truth.edges[8:]), truth, "large", "").svg)
    assert {"right (130)", "missing (8)"} <= set(words)
    assert all(words.count(node) == 2 for node in truth.nodes)
