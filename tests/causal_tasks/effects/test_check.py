"""Whether a graph fits a table."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causal_tasks import Dataset, Graph, InputError, check, simulate
from causal_tasks.graphs.algorithms.dag_to_pag import compute_pag
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.independence.graph_claims.residual_test import ResidualTest
from causal_tasks.runtime import progress
from tests.examples import graph, random_dag

STRONG = {"weights": {"kind": "uniform", "low": 0.6, "high": 1.2}}
DAG = graph("a-->c b-->c c-->d d-->e b-->f e-->g")


def pairs(table):
    return ["".join(sorted(pair)) for pair in zip(table.x, table.y, strict=True)]


@pytest.mark.parametrize("settings", [{}, {"mechanism": "mlp"}, {"varying_noise": 1, "scale": "per_node"}])
def test_the_true_graph_raises_few_alarms(settings):
    dags = [random_dag(seed, 6, 7) for seed in range(20)]
    verdicts = [check(simulate(dag, seed, rows=400, **settings), dag, permutations=0) for seed, dag in enumerate(dags)]
    assert sum(not each.consistent for each in verdicts) <= 2


def test_a_missing_edge_is_named_alone_with_its_partial_correlation():
    frame = simulate(DAG, **STRONG)
    found = check(frame, [edge for edge in DAG.arrows if edge != ("c", "d")])
    precision = np.linalg.inv(frame[["c", "d", *found.violations.given[0]]].cov())
    assert (found.consistent, pairs(found.violations), found.independences) == (False, ["cd"], 16)
    assert found.violations.effect_size[0] == pytest.approx(
        -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]), abs=0.02
    )
    assert "'c' and 'd' are dependent given 'a', 'b'" in str(found)


def test_the_score_falls_for_missing_and_needless_edges_and_only_the_truth_beats_chance():
    frame = simulate(DAG, **STRONG)
    true, needless = check(frame, DAG), check(frame, [*DAG.arrows, ("a", "g")])
    shuffled = check(frame, DAG.on_nodes(DAG.nodes, dict(zip("abcdefg", "dgafbce", strict=True))))
    assert (true.score, len(true.unsupported), true.permutation_p_value < 0.02) == (1, 0, True)
    assert (needless.consistent, pairs(needless.unsupported), needless.score) == (True, ["ag"], pytest.approx(20 / 21))
    assert shuffled.score < 0.8 and shuffled.permutation_p_value > 0.05  # noqa: PT018


def test_a_complete_graph_says_that_it_cannot_be_tested():
    found = check(simulate(graph("a-->b b-->c")), graph("a-->b b-->c a-->c"))
    assert (found.independences, found.permutation_p_value, "cannot contradict" in str(found)) == (0, None, True)


def test_classes_pags_and_hidden_nodes():
    dag = graph("a-->b h-->b h-->c d-->c c-->e e-->f")
    frame = simulate(dag, hidden=["h"], **STRONG)
    assert check(simulate(DAG, **STRONG), compute_cpdag(DAG)).consistent
    assert check(frame, compute_pag(dag, ("h",))).consistent
    assert (check(frame, dag).consistent, "'h', taken as hidden" in check(frame, dag).notes[0]) == (True, True)
    assert not check(frame, graph("a-->b b-->c d-->c c-->e e-->f")).consistent
    with pytest.raises(InputError, match="names 'wieght', which the table lacks. Did you mean 'weight'"):  # noqa: RUF043
        check(frame.rename(columns={"a": "weight"}), [("wieght", "b"), ("b", "c")])


def test_curves_and_categories():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=800), rng.choice(["p", "q", "r"], 800)
    frame = pd.DataFrame(
        {"x": x, "y": x**2 + rng.normal(size=800), "k": kind, "z": (kind == "q") + rng.normal(size=800)}
    )
    assert sorted(pairs(check(frame, Graph("xykz")).violations)) == ["kz", "xy"]
    assert check(frame, [("x", "y"), ("k", "z")]).consistent


@pytest.mark.parametrize("levels", [2, 4])
def test_p_values_hold_their_level_for_rare_categories(levels):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(150):
        given = rng.integers(3, size=400)
        ends = [(rng.random(400) < 0.04 + 0.1 * given) * rng.integers(1, levels, 400) for _ in range(2)]
        data = Dataset(tuple("xyz"), np.column_stack([*ends, given]), dict.fromkeys("xyz", tuple("0123")))
        ((_, dependence),) = ResidualTest(data).test_pairs([(0, 1)], [2])
        p_values.append(np.exp(dependence.log_p))
    assert stats.binomtest(int(np.sum(np.array(p_values) < 0.05)), 150, 0.05, "greater").pvalue > 0.05


def test_designs():
    frame = simulate(DAG, intervened=0.5, missing=0.1, batch_effects=1, rows=1500, **STRONG).assign(
        site=np.arange(1500) // 300
    )
    keys = {"intervened": "intervened", "missing": "testwise"}
    assert check(frame, DAG, group="site", **keys).consistent
    assert not check(frame, DAG, exclude="site", **keys).consistent


def test_a_series_with_feedback():
    truth = graph("a-->b b-->a b-->c c-->d")
    frame = simulate(truth, 1, max_lag=2)
    found = check(frame, Graph("abcd", truth.arrows[:-1]), time="time", max_lag=2)
    assert check(frame, truth, time="time", max_lag=2).consistent
    assert (pairs(found.violations)[0], "lag" in found.violations) == ("cd", True)
    assert "autocorrelated" in str(check(frame, truth, exclude="time"))


def test_a_long_check_shows_its_progress_and_a_short_one_does_not(cli, tmp_path, monkeypatch, caplog):
    frame = simulate(DAG, rows=100)
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    pd.DataFrame(DAG.arrows, columns=["source", "target"]).to_csv(edges := tmp_path / "graph.csv", index=False)
    command = ("check", table, "--graph", edges, "--set", "permutations=2")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1000)
    status, answer, messages = cli(*command)
    assert (status, messages) == (0, "")

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    _, same_answer, messages = cli(*command)
    assert same_answer == answer
    assert messages.startswith("Testing independences: ")
    caplog.clear()
    with caplog.at_level("INFO", progress.__name__):
        check(frame, DAG, permutations=2)
    assert caplog.messages[0].startswith("Testing independences: ")
