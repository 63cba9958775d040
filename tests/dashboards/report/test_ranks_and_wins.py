"""The report's critical-difference diagram and win rates."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from causal_tasks.records import PENDING, Outcome
from dashboards.blocks import Figure, Strong
from dashboards.plots import critical_difference
from dashboards.report.parts.performance import ranks_and_wins
from dashboards.report.parts.performance.ranks_and_wins import report_comparison, report_ranks_and_wins
from dashboards.statistics.across_datasets.comparison import compare_methods
from dashboards.statistics.across_datasets.score_frames import build_score_frame, find_sources
from dashboards.statistics.sweep_view import Sweep
from tests.examples import graph
from tests.reports import AWKWARD, TRUTH, sweep_of, trials, words_in

REAL = {"simulate.rows": None}


def contest(datasets, settings=(), **f1_by_method):
    return [
        trials(method, [f1], data=data, settings=settings) for data in datasets for method, f1 in f1_by_method.items()
    ]


@pytest.fixture
def report(monkeypatch):
    """Return the section's text, and its other blocks by name. Drawing would take most of the time."""
    monkeypatch.setattr(
        ranks_and_wins, "draw_critical_difference", lambda _, name, caption: Figure(name, caption, b"", b"", 0, 0)
    )

    def build(*groups, truth=None):
        blocks = list(report_ranks_and_wins(sweep_of(*groups, truth=truth)))
        text = " ".join(getattr(block, "text", "") for block in blocks)
        return text, {block.name: block for block in blocks if hasattr(block, "name")}

    return build


def ranks_in(table):
    return {record["method"]: record["mean_rank"] for record in table.records}


def test_real_and_simulated_data_stay_apart_and_controls_are_not_ranked(report):
    oracles = contest("abc", {"method.oracle": True}, ges=1)
    real = contest("xyz", REAL, pc=0.1, boss=0.2)
    _, blocks = report(*contest("abcdef", pc=0.9, boss=0.5, var_sort=1), *oracles, *real)
    assert ranks_in(blocks["win-rates-simulated"]) == {"pc": 1, "boss": 2}
    assert ranks_in(blocks["win-rates-real"]) == {"boss": 1, "pc": 2}
    assert "A bar joins" in blocks["critical-difference-simulated"].caption
    assert "too few real data sets to tell any two methods apart" in blocks["critical-difference-real"].caption
    first, second = blocks["wins-simulated"].parts[""]
    assert (first, second) == (["(1) pc", "–", "6/0/0"], ["(2) boss", "0/0/6*", "–"])
    assert isinstance(first[2], Strong)
    assert blocks["wins-real"].records[0]["verdict"] == "no test"
    assert report(*contest("ab", pc=0.9, boss=0.5), *real[:4]) == report(*contest("abc", pc=0.9)) == ("", {})


def test_many_simulations_of_few_graphs_prove_nothing(report):
    groups = [each for rows in range(1, 9) for each in contest("abc", {"simulate.rows": rows}, pc=0.9, boss=0.5)]
    text, blocks = report(*groups)
    assert "24 simulated data sets" in text
    assert blocks["wins-simulated"].parts[""][0][2] == "3/0/0"
    text, blocks = report(*contest("abcdefgh", pc=0.9, boss=0.5), truth=TRUTH)
    assert "Too few are independent" in text
    assert [(row["wins"], row["p"]) for row in blocks["wins-simulated"].records] == [(8, None), (0, None)]


def test_data_sets_are_related_by_their_table_their_graph_or_their_random_graphs():
    truths = {"copy": None, "original": TRUTH, "other rows": TRUTH, "pair 1": graph("x-->y"), "pair 2": graph("x-->y")}
    groups = contest(truths, REAL, pc=0.5)
    for name, nodes in {"clean": 10, "noisy": 10, "large": 20}.items():
        groups += contest([name], {"graph.random.nodes": nodes}, pc=0.5)
    records = [replace(record, key=record.labels.dataset) for group in groups for record in group]
    sweep = Sweep("s", records, truths.get, tables={"copy": "hash", "original": "hash", "other rows": "other"})
    sources = find_sources(sweep, sweep.configurations)
    assert list(sources.values()) == ["copy", "copy", "copy", "pair 1", "pair 2", "clean", "clean", "large"]


@pytest.mark.parametrize(("metric", "expected"), [("f1", [0.4, 0.55]), ("shd", [0.4, 0.6])])
def test_failing_on_the_hard_seed_does_not_pay(metric, expected):
    steady = trials("pc", [0.6, 0.2], shd=[0.6, 0.2])
    sweep = sweep_of(steady, trials("boss", [0.9, None], shd=[0.6, None]), trials("ges", [None, None], shd=[0, 0]))
    scores = build_score_frame(sweep.configurations, metric).loc["d"]
    assert list(scores[["pc", "boss"]]) == pytest.approx(expected)
    assert np.isnan(scores.ges)


def test_skipping_the_hard_variant_of_a_graph_does_not_pay():
    sweep = sweep_of(*contest(["easy"], pc=0.9, boss=0.8), *contest(["hard"], pc=0.1, ges=0.3))
    scores = build_score_frame(sweep.configurations, "f1", {"easy": "both", "hard": "both"})
    assert scores.loc["both"].to_dict() == pytest.approx({"pc": 0.5, "boss": 0.45, "ges": 0.55})


def test_skipped_pairs_lose_and_unfinished_data_sets_wait(report):
    pending = [replace(record, outcome=Outcome(PENDING)) for record in trials("boss", [0], data="e")]
    groups = [*contest("abcde", pc=0.5), *contest("ab", boss=0.9), *contest("a", ges=1), pending]
    text, blocks = report(*groups)
    assert ranks_in(blocks["win-rates-simulated"]) == {"pc": 1.5, "boss": 1.5}
    assert "leaves out the method 'ges'" in text
    assert "leave out the data set 'e'" in text


def test_the_diagram_shows_names_as_they_are_and_says_when_it_cannot_test():
    diagram, *_ = report_comparison(pd.DataFrame([range(6)] * 3, columns=AWKWARD), 1, "f1")
    assert {*AWKWARD, "6.00", "mean rank (too few data to test)"} <= set(words_in(diagram.svg))


@pytest.mark.parametrize(("count", "test"), [(3, "nemenyi"), pytest.param(30, "wilcoxon", marks=pytest.mark.slow)])
def test_long_names_fit_a_narrow_window_without_overlapping(count, test, monkeypatch):
    names = [f"pc_prior good-expert kci prior_threshold=0.{number}" for number in range(count)]
    scores = pd.DataFrame(np.random.default_rng(0).normal(np.arange(count), 3, (20, count)), columns=names)
    comparison = compare_methods(scores, test=test)
    export = critical_difference.export_figure
    drawings = []
    monkeypatch.setattr(
        critical_difference, "export_figure", lambda *given: drawings.append(given[0]) or export(*given)
    )
    assert critical_difference.draw_critical_difference(comparison, "name", "").min_width < 745
    (panel,) = drawings[0].axes
    boxes = [text.get_window_extent() for text in panel.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(drawings[0].bbox.contains(*corner) for box in boxes for corner in box.corners())
    bars = [line.get_xdata() for line in panel.lines if line.get_linewidth() > 2]
    spans = [[comparison.ranks[group[end]].mean_rank for end in (0, -1)] for group in comparison.find_groups()]
    assert spans
    assert np.array(bars) == pytest.approx(np.array(spans), abs=count / 100)
