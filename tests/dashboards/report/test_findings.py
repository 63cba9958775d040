"""The report's opening, its tables of edges, and its choice of measure."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from causal_tasks.priors.prior import Belief, Prior, Reason
from causal_tasks.priors.reasons import REASONS_FILE, format_reasons_csv
from dashboards.plots.figures import use_report_style
from dashboards.report.findings import describe_findings, summarise_caveats
from dashboards.report.leaderboards import build_leaderboards
from dashboards.report.parts.performance import comparisons, swept_settings
from dashboards.report.parts.performance.headline import draw_headline_figure
from dashboards.report.parts.structure.edges import report_edges
from dashboards.statistics.summary import estimate_mean
from tests.examples import graph
from tests.reports import sweep_of, trials, words_in

LOW, HIGH = np.array([0.2, 0.25, 0.22, 0.3, 0.21]), np.array([0.8, 0.85, 0.83, 0.82, 0.81])
REAL = {"simulate.rows": None}


@pytest.fixture(autouse=True)
def _styled():
    with use_report_style():
        yield


def opening(*groups, **others):
    sweep = sweep_of(*groups, **others)
    return list(describe_findings(sweep, build_leaderboards(sweep)))


def test_it_says_what_won_by_how_much_and_how_sure_that_is():
    reach = np.ptp(stats.ttest_rel(HIGH, LOW).confidence_interval()) / 2
    assert opening(trials("pc", LOW), trials("ges", HIGH)) == [
        "This sweep compares 2 methods on the simulated data set 'd'. The method 'ges' has the highest mean F1, 0.82. "
        f"It leads the runner-up, 'pc', by 0.586 ± {reach:.3f} (95% interval over 5 seeds), "
        "which is statistically significant."
    ]
    assert "is not statistically significant" in opening(trials("pc", HIGH[::-1] - 0.001), trials("ges", HIGH))[0]
    assert "has no interval" in opening(trials("pc", LOW[:1]), trials("ges", HIGH[:1]))[0]


def test_a_prior_is_not_credited_with_what_its_method_does_alone():
    hybrid = list(trials("calibrated", HIGH + 0.003, "p", prior_f1=LOW))
    (without,) = opening(hybrid, trials("pc", LOW))
    assert without.endswith("It was not run without the prior, so what the prior adds is unknown.")
    (beside,) = opening(hybrid, trials("pc", LOW), trials("calibrated", HIGH))
    assert "+0.003 (on every seed) from that of the method 'calibrated' without the prior, and by +0.589" in beside


def test_real_and_simulated_data_are_never_pooled():
    real = [trials(name, f1s, data="r", settings=REAL) for name, f1s in (("pc", HIGH), ("ges", LOW))]
    found = build_leaderboards(sweep_of(trials("pc", LOW), trials("ges", HIGH), *real))
    assert [(each.datasets, each.kind, next(iter(each.scores))) for each in found] == [
        (["d"], "simulated", "ges"),
        (["r"], "real", "pc"),
    ]
    assert {"d (simulated)", "r (real)"} <= set(words_in(draw_headline_figure(found).svg))


def test_it_says_what_to_distrust():
    expert = {"prior.source": "simulated_expert"}
    assert summarise_caveats(sweep_of(trials("pc_prior", [0.5, None, None], "p", settings=expert))) == (
        "Read these results with care. The means leave out 2 trials that failed or ran out of time. "
        "The simulated expert's prior is derived from the true graph. All the data are simulated."
    )
    assert summarise_caveats(sweep_of(trials("pc", [0.5], settings=REAL))) == ""


def test_with_a_measure_that_is_better_when_lower_the_lowest_wins():
    alone, hybrid = trials("pc", HIGH, shd=10 * HIGH), trials("pc_prior", LOW, "p", shd=10 * LOW)
    sweep = sweep_of(alone, hybrid, trials("prior_only", HIGH, "p", shd=20 * HIGH), metric="shd")
    assert "'pc_prior p' has the lowest mean SHD, 2.36." in next(describe_findings(sweep, build_leaderboards(sweep)))
    assert [row["verdict"] for row in list(comparisons.report_hybrids(sweep))[-1].records] == ["beats both"]


def test_no_interval_passes_what_its_metric_can_be():
    found = estimate_mean([1, 1, 0.9])
    assert found.compute_interval("f1") == (pytest.approx(found.mean - found.half_width), 1)
    assert found.compute_interval("log_likelihood")[1] > 1
    assert estimate_mean([0, 0, 1]).compute_interval("shd")[0] == 0


def test_edges_come_with_their_probability_reason_and_any_dispute_with_the_prior():
    (record,) = trials("calibrated", [0.5], "p", graph=graph("a-->b c-->b c-->d"))
    chances = [("a", "b", 0.9), ("c", "b", 0.7), ("c", "d", 0.6), ("a", "d", 0.1)]
    record = replace(record, outcome=replace(record.outcome, probabilities=chances))
    prior = Prior([Belief("a", "b", 0.8), Belief("b", "c", 0.9), Belief("a", "d", 0.7)])
    files = {REASONS_FILE: format_reasons_csv([Reason("b", "c", "=b comes first")])}
    sweep = sweep_of([record], truth=None, prior=lambda key: prior, file=lambda key, name: files.get(name))
    (table,) = report_edges(sweep, sweep.configurations[0], record, "edges")
    assert [tuple(row.values()) for row in table.records] == [
        ("a", "-->", "b", "kept", "", 0.9, 0.8),
        ("c", "-->", "b", "reversed", "=b comes first", 0.7, 0.9),
        ("c", "-->", "d", "added", "", 0.6, 0),
        ("a", "-->", "d", "dropped", "", 0.1, 0.7),
    ]


def test_the_size_of_a_random_graph_is_an_axis():
    def sized(nodes):
        size = {"graph.random.nodes": nodes, "graph.random.edges": nodes, "graph.random.degree": 2}
        return trials("pc", HIGH / nodes, data=f"random_{nodes}_{nodes}", settings=size)

    (figure,) = swept_settings.report_swept_settings(sweep_of(*map(sized, (10, 100, 1000))))
    assert figure.name == "by-graph-random-nodes"
    assert {"10", "100", "1000"} <= set(words_in(figure.svg))
