"""A configuration has one name everywhere, and a cut list never hides a single item."""

import re

import pytest

from causal_tasks.errors import quote_names
from dashboards.blocks import Table
from dashboards.plots.figures import use_report_style
from dashboards.report.findings import describe_findings, summarise_caveats
from dashboards.report.leaderboards import build_leaderboards
from dashboards.report.parts.performance import overall, scores, swept_settings, trade_offs
from dashboards.report.parts.performance.headline import draw_headline_figure
from dashboards.report.two_sweeps import build_comparison_report
from dashboards.report.wording import format_names, introduce_names
from dashboards.statistics.ranking import compute_rankings
from sweeps.cli.printing.score_table import write_scores
from tests.reports import sweep_of, trials, words_in

F1_BY_PRIOR = {"": 0.5, "good": 0.9, "poor": 0.3}


@pytest.fixture(autouse=True)
def _styled():
    with use_report_style():
        yield


def calibrated(*priors, datasets="xy", **others):
    groups = [
        trials("calibrated", [F1_BY_PRIOR[prior]] * 2, prior, data, **others) for prior in priors for data in datasets
    ]
    return sweep_of(*groups)


@pytest.mark.parametrize("datasets", ["x", "xy"])
def test_a_name_has_the_same_score_in_the_opening_the_tables_and_the_terminal(datasets, capsys):
    sweep = calibrated("", "good", datasets=datasets)
    expected = {"calibrated": 0.5, "calibrated good": 0.9}
    (leaderboard,) = build_leaderboards(sweep)
    assert {name: score.mean for name, score in leaderboard.scores.items()} == expected
    assert "'calibrated good' has the highest mean F1, 0.90" in next(describe_findings(sweep, [leaderboard]))
    blocks = [*overall.report_rankings(sweep), *scores.report_scores(sweep)]
    for table in (each for block in blocks for each in getattr(block, "contents", [block]) if isinstance(each, Table)):
        assert {record.get("name", record["method"]): record["f1"] for record in table.records} == expected
    write_scores(sweep.records)
    printed = re.findall(r"^x +(calibrated(?: good)?) +([\d.]+)", capsys.readouterr().out, re.MULTILINE)
    assert {name: float(mean) for name, mean in printed} == expected


def test_a_mean_over_priors_says_so():
    pooled, good, _ = compute_rankings(calibrated("", "good", "poor").configurations)
    assert {standing.method: standing.overall.mean for standing in pooled.standings} == pytest.approx(
        {"calibrated, mean over all priors": 0.6, "calibrated": 0.5}
    )
    assert [standing.method for standing in good.standings] == ["calibrated good", "calibrated"]


def test_a_series_of_several_configurations_has_none_of_their_names():
    depths = [trials("pc", [0.5], settings={"method.max_depth": depth}, seconds=[1]) for depth in (None, *range(1, 9))]
    sweep = sweep_of(*depths)
    assert "pc" in sweep.methods
    figures = [*swept_settings.report_swept_settings(sweep), *trade_offs.report_trade_offs(sweep)]
    legends = [[words for words in words_in(figure.svg) if words.startswith("pc")] for figure in figures]
    assert legends == [["pc, by max_depth"], ["pc, 9 variants"]]


def test_failures_and_comparisons_name_the_prior():
    failed = sweep_of(trials("calibrated", [0.5]), trials("calibrated", [None], "good"))
    assert next(scores.report_failures(failed)).parts[""][0][0] == "calibrated good"
    report = build_comparison_report(calibrated(""), calibrated("good"), "f1", draws=False)
    assert {row["method"] for row in report.sections["Differences"][0].records} == {"calibrated → calibrated good"}


@pytest.mark.parametrize("join", [format_names, lambda names: introduce_names("method", names), quote_names])
def test_a_list_of_names_hides_none_or_at_least_two(join):
    hidden_counts = set()
    for count in range(1, 16):
        text = join([f"n{number}" for number in range(count)])
        hidden = count - len(re.findall(r"n\d+", text))
        assert text.endswith(f" {hidden} more") == (hidden > 0)
        hidden_counts.add(hidden)
    assert 2 in hidden_counts
    assert 1 not in hidden_counts


def test_a_fifth_caveat_is_given_and_not_counted():
    def summarise(**metrics):
        settings = {"prior.source": "simulated_expert"}
        lists = {name: [value] * 2 for name, value in metrics.items()}
        return summarise_caveats(sweep_of(trials("pc_prior", [0.5, None], "p", settings=settings, **lists)))

    assert summarise(var_sortability=1, r2_sortability=1).endswith("R² gives the causal order away.")
    assert summarise(var_sortability=1, r2_sortability=1, llm_unanswered=1).endswith("2 more caveats under Warnings.")


def test_figures_and_the_terminal_do_not_leave_out_just_one_method(capsys):
    sweep = sweep_of(*(trials(f"m{number}", [number / 20]) for number in range(11)))
    assert set(sweep.methods) <= set(words_in(draw_headline_figure(build_leaderboards(sweep)).svg))
    assert [write_scores(sweep.records, max_rows) for max_rows in (10, 9)] == [0, 2]
