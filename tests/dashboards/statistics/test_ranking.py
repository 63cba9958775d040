import pytest

from dashboards.report.findings import describe_findings
from dashboards.report.leaderboards import build_leaderboards
from dashboards.statistics.ranking import compute_rankings
from tests.reports import sweep_of, trials


def hybrid(data, f1s, prior="p", of_prior=0.5):
    return trials("pc_prior", f1s, prior, data, prior_f1=[of_prior] * len(f1s))


def test_a_data_set_counts_once_whatever_its_seeds_and_controls_are_not_ranked():
    alone = trials("pc", [0.5], data="x"), trials("pc", [0.6], data="y")
    controls = [trials("var_sort", [1], data=data) for data in "xy"]
    (found,) = compute_rankings(sweep_of(hybrid("x", [0.9] * 9), hybrid("y", [0.3]), *alone, *controls).configurations)
    assert [(each.method, each.mean_rank) for each in found.standings] == [("pc_prior p", 1.5), ("pc", 1.5)]
    assert found.standings[0].overall.mean == pytest.approx(0.6)
    assert found.standings[0].over_prior == pytest.approx({"x": 0.4, "y": -0.2})


def test_a_method_that_failed_on_the_hard_data_set_does_not_lead():
    fragile = trials("ges", [1], data="x"), trials("ges", [None], data="y")
    sweep = sweep_of(hybrid("x", [0.9]), hybrid("y", [0.3]), *fragile)
    assert [(each.method, each.mean_rank) for each in compute_rankings(sweep.configurations)[0].standings] == [
        ("pc_prior p", 1),
        ("ges", None),
    ]
    (opening,) = describe_findings(sweep, build_leaderboards(sweep))
    assert opening.startswith("The method 'pc_prior p' has a mean F1 of 0.60 on the 2 simulated data sets")
    assert opening.endswith("leaves out the method 'ges', for lack of a score on some data sets.")


def test_priors_are_pooled_within_each_data_set_first():
    guided = hybrid("x", [0.2]), hybrid("x", [0.4], "q"), hybrid("y", [0.9])
    first, *_ = compute_rankings(sweep_of(*guided, *(trials("pc", [0.1], data=data) for data in "xy")).configurations)
    assert (first.prior, first.standings[0].overall.mean) == ("all priors", pytest.approx(0.6))
