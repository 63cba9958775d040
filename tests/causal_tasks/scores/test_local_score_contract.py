"""Every `LocalScore` must pass these tests. A new score needs one line in `CASES`."""

import importlib
import inspect
import math
import pickle
import pkgutil
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest

import causal_tasks.scores
from causal_tasks import Dataset
from causal_tasks.data.design.rows import Design
from causal_tasks.scores.bdeu import BdeuScore
from causal_tasks.scores.bic import BicScore, DegenerateGaussianScore
from causal_tasks.scores.column_sets import iterate_columns, make_mask
from causal_tasks.scores.kernel_score import KernelScore
from causal_tasks.scores.linear_gaussian import score_linear_family, write_linear_candidates
from causal_tasks.scores.linear_score import LinearScore
from causal_tasks.scores.local_score import LocalScore
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.multinomial import MultinomialScore
from causal_tasks.scores.penalised_score import PenalisedScore
from causal_tasks.scores.usable_rows import make_score_on_usable_rows

ROWS = 300
NAMES = "abcde"
# The true graph is a -> c <- b and c -> d, and e is unrelated to the rest.
A, B, C, D, E = range(5)
FAMILIES = [(node, parents) for node in range(5) for parents in range(32) if not parents >> node & 1]


def simulate(seed, categorical=""):
    """Return linear Gaussian data, in which the named columns are cut into three levels before they act."""
    noise = np.random.default_rng(seed).normal(size=(5, ROWS))
    columns = []
    for name, parents, values in zip(NAMES, [[], [], [A, B], [C], []], noise, strict=True):
        for parent in parents:
            values = values + (columns[parent] - columns[parent].mean()) / columns[parent].std()
        if name in categorical:
            values = np.digitize(values, np.quantile(values, [1 / 3, 2 / 3])).astype(float)
        columns.append(values)
    return Dataset(tuple(NAMES), np.column_stack(columns), dict.fromkeys(categorical, ("x", "y", "z")))


def make_score_with_experiments(dataset):
    intervened = np.zeros(dataset.values.shape, bool)
    intervened[:60, D] = True
    values = np.where(intervened, np.random.default_rng(0).normal(size=intervened.shape), dataset.values)
    dataset = replace(dataset, values=values, design=Design(intervened=intervened))
    return make_score_on_usable_rows(dataset, True, 1, 1, np.random.default_rng(0))


def make_score_with_gaps(dataset):
    gaps = np.random.default_rng(0).random(dataset.values.shape) < 0.05
    dataset = replace(dataset, values=np.where(gaps, 0, dataset.values), design=Design(gaps=gaps))
    return make_score_on_usable_rows(dataset, True, 1, 1, np.random.default_rng(0))


class Case(NamedTuple):
    make_score: Callable[[Dataset], LocalScore]
    categorical: str = ""
    is_score_equivalent: bool = False
    is_linear_gaussian: bool = False

    def build(self, seed=0):
        return self.make_score(simulate(seed, self.categorical))


CASES = {
    "bic": Case(BicScore, is_score_equivalent=True, is_linear_gaussian=True),
    "bic at another penalty": Case(
        lambda data: BicScore(data).copy_with_penalty(3), is_score_equivalent=True, is_linear_gaussian=True
    ),
    "degenerate Gaussian": Case(DegenerateGaussianScore, "ac", is_score_equivalent=True),
    "bdeu": Case(lambda data: BdeuScore(data.values), NAMES, is_score_equivalent=True),
    "multinomial": Case(lambda data: MultinomialScore(data.values), NAMES, is_score_equivalent=True),
    "kernel": Case(KernelScore),
    "marginal likelihood": Case(MarginalLikelihoodScore),
    "marginal likelihood with categories": Case(MarginalLikelihoodScore, "ac"),
    "linear": Case(LinearScore, is_score_equivalent=True, is_linear_gaussian=True),
    "tempered linear": Case(
        lambda data: LinearScore(data, penalty=1.5, weight=0.5), is_score_equivalent=True, is_linear_gaussian=True
    ),
    "linear with categories": Case(LinearScore, "ac"),
    "experiments": Case(make_score_with_experiments),
    "gaps": Case(make_score_with_gaps),
    "gaps with categories": Case(make_score_with_gaps, "ac"),
}


def for_cases(condition=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if condition(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen.keys())


def test_every_score_in_the_package_has_a_case():
    implementations = set()
    for module in pkgutil.walk_packages(causal_tasks.scores.__path__, "causal_tasks.scores."):
        for _, member in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(member, LocalScore) and not inspect.isabstract(member):
                implementations.add(member)
    assert implementations == {type(case.build()) for case in CASES.values()}


@for_cases()
def test_answers_are_finite_and_do_not_depend_on_the_order_of_calls(case):
    forwards = case.build()
    scores = {family: forwards.score_family(*family) for family in FAMILIES}
    candidates = {family: list(forwards.find_candidates(*family)) for family in FAMILIES}
    assert forwards.columns == len(NAMES)
    assert np.isfinite(list(scores.values())).all()
    backwards = case.build()
    for score in (backwards, forwards):
        assert {family: score.find_candidates(*family) for family in reversed(FAMILIES)} == candidates
        assert {family: score.score_family(*family) for family in reversed(FAMILIES)} == scores


@for_cases()
def test_parents_may_be_listed_in_any_order_and_a_score_can_be_pickled(case):
    score = case.build()
    copied = pickle.loads(pickle.dumps(score))
    assert copied(C, [B, A]) == score(C, np.array([A, B])) == score.score_family(C, 0b11)


@for_cases()
def test_the_true_parents_score_best_on_average(case):
    alternatives = [[], [A], [B], [A, B, E]]
    margins = []
    for seed in range(5):
        score = case.build(seed)
        margins.append([score(C, [A, B]) - score(C, parents) for parents in alternatives])
    assert (np.mean(margins, axis=0) > 0).all()


@for_cases()
def test_candidates_are_other_columns_with_the_strong_ones_first(case):
    score = case.build()
    for node, parents in FAMILIES:
        strong = score.find_candidates(node, parents)
        candidates = score.find_candidates(node, parents, include_weak=True)
        assert candidates[: len(strong)] == strong
        assert len(set(candidates)) == len(candidates)
        assert set(candidates) <= set(range(score.columns)) - {node, *iterate_columns(parents)}
    assert B in score.find_candidates(C, make_mask([A]))
    assert score.find_candidates(D, 0)[0] == C


@for_cases()
def test_the_linear_gaussian_form_agrees_with_the_score(case):
    score = case.build()
    linear = score.get_linear_gaussian()
    assert (linear is not None) == case.is_linear_gaussian
    if linear is None:
        return
    # These are the types that a search uses, so nothing more is compiled.
    linear = linear._replace(rows=float(linear.rows), weight=float(linear.weight))
    scratch = np.zeros((score.columns + 3, score.columns + 1))
    candidates = np.zeros(score.columns, np.int32)
    for node, mask in FAMILIES:
        parents = np.array(list(iterate_columns(mask)), np.int32)
        constant = score_linear_family(linear, scratch, node, parents[:0]) - score.score_family(node, 0)
        compiled = score_linear_family(linear, scratch, node, parents)
        assert compiled - constant == pytest.approx(score.score_family(node, mask), abs=1e-8)
        strong_count, count = write_linear_candidates(linear, scratch, node, parents, candidates)
        assert candidates[:strong_count].tolist() == score.find_candidates(node, mask)
        assert candidates[:count].tolist() == score.find_candidates(node, mask, include_weak=True)


@for_cases(lambda case: case.is_score_equivalent)
def test_reversing_a_covered_edge_keeps_the_total(case):
    """Such reversals join all the DAGs of an equivalence class."""
    score = case.build()
    for x, y in combinations(range(score.columns), 2):
        others = [column for column in range(score.columns) if column not in (x, y)]
        for shared in (others[:size] for size in range(len(others) + 1)):
            forwards = score(x, shared) + score(y, [*shared, x])
            backwards = score(y, shared) + score(x, [*shared, y])
            assert forwards == pytest.approx(backwards, abs=1e-8)


@pytest.mark.parametrize("penalty", [1, 2.5])
@pytest.mark.parametrize(("score_class", "categorical"), [(BicScore, ""), (DegenerateGaussianScore, "ac")])
def test_bic_agrees_with_least_squares(score_class, categorical, penalty):
    dataset = simulate(0, categorical)
    score = score_class(dataset).copy_with_penalty(penalty)

    def embed(column):
        values = dataset.values[:, [column]]
        # The score drops the first level, and any other choice must give the same gains.
        return (values == [0, 1]).astype(float) if NAMES[column] in categorical else values

    def compute_bic(node, parents):
        inputs = np.hstack([np.ones((ROWS, 1)), *map(embed, iterate_columns(parents))])
        weights = np.linalg.lstsq(inputs, embed(node))[0]
        residuals = embed(node) - inputs @ weights
        log_determinant = np.linalg.slogdet(residuals.T @ residuals / ROWS)[1]
        return -ROWS / 2 * log_determinant - penalty * weights.size * math.log(ROWS) / 2

    for node, parents in FAMILIES:
        gain = score.score_family(node, parents) - score.score_family(node, 0)
        assert gain == pytest.approx(compute_bic(node, parents) - compute_bic(node, 0), abs=1e-8)


@pytest.mark.parametrize("parents", [[], [A], [A, B], [A, B, D, E]])
def test_bdeu_agrees_with_predicting_each_row_from_those_before_it(parents):
    values = simulate(0, NAMES).values
    stratum_prior = 1 / 3 ** len(parents)
    strata = Counter()
    cells = Counter()
    # Each of the four other columns is a parent with probability 1/4.
    expected = len(parents) * math.log(1 / 4) + (4 - len(parents)) * math.log(3 / 4)
    for row in values:
        stratum = tuple(row[parents])
        expected += math.log((cells[stratum, row[C]] + stratum_prior / 3) / (strata[stratum] + stratum_prior))
        strata[stratum] += 1
        cells[stratum, row[C]] += 1
    assert BdeuScore(values)(C, parents) == pytest.approx(expected)


@for_cases(lambda case: isinstance(case.build(), PenalisedScore))
def test_penalties_share_their_fits_and_leave_each_other_alone(case, monkeypatch):
    original = case.build()
    expected = case.build()(C, [A, B])
    stricter = original.copy_with_penalty(5)
    assert stricter(C, [A, B]) <= expected
    monkeypatch.setattr(type(original), "fit_family", lambda *arguments: pytest.fail("The family was fitted again."))
    assert original(C, [A, B]) == expected
