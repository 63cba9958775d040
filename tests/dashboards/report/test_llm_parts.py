"""The parts of a report that name models, and that keep controls with swapped names apart."""

import pytest

from dashboards.plots.figures import use_report_style
from dashboards.report.parts.llms.swapped_names import report_swapped_names
from dashboards.report.parts.performance.trade_offs import report_trade_offs
from dashboards.statistics.ranking import compute_rankings
from tests.reports import sweep_of, trials, words_in


def test_the_cost_plot_names_each_model_once_even_where_the_legend_pools_them():
    groups = [
        trials(
            method,
            [0.5 + number / 20],
            "asked",
            settings={"llm.model": f"openai/m{number}"},
            llm_usd=[1 + number],
            llm_calls=[1],
        )
        for number in range(5)
        for method in ("prior_only", "pc_prior")
    ]
    with use_report_style():
        (figure,) = report_trade_offs(sweep_of(*groups))
    assert sorted(word for word in words_in(figure.svg) if word.startswith("m")) == ["m0", "m1", "m2", "m3", "m4"]


def test_a_control_is_compared_with_its_real_prior_and_its_baseline_and_is_never_ranked():
    groups = []
    for data in "de":
        groups.append(trials("pc", [0.5, 0.6], data=data))
        groups.append(trials("pc_prior", [0.8, 0.9], "asked", data))
        groups.append(trials("pc_prior", [0.1, 0.4], "asked", data, settings={"prior.swap_names": True}))
    sweep = sweep_of(*groups)
    _, table = report_swapped_names(sweep)
    record = table.records[0]
    assert record["method"] == "pc_prior asked (names swapped)"
    assert (record["real_minus_swapped"], record["swapped_minus_data_only"]) == pytest.approx((0.6, -0.3))
    rankings = compute_rankings(sweep.configurations, "f1")
    assert {standing.method for ranking in rankings for standing in ranking.standings} == {"pc", "pc_prior asked"}
