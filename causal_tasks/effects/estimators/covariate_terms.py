"""Curves, steps and products of the covariates.

A term is kept if it helps to predict the cause or the outcome. With this double selection (Belloni, Chernozhukov and
Hansen, 2014), what is missed biases an effect only by the product of the two models' errors.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores
from causal_tasks.effects.estimators.sample import Sample
from causal_tasks.effects.estimators.selection import find_threshold, orthonormalise, project_out, select_terms

# Curves that are included without a test cost at most 2.5% of an interval's width.
_ROWS_PER_CURVE = 20
_ROWS_PER_SELECTED = 10
_MAX_CURVES = 100
_MAX_SELECTED = 80
_EVENTS_PER_ROW = 3
_FALSE_ALARMS = 0.1
_ROUNDS = 6
_KNOTS = (0.5, 0.25, 0.75, 0.1, 0.9, 0.375, 0.625, 0.03, 0.97)
_MAX_CANDIDATES = 1200
_MAX_SEARCHED_ROWS = 10_000
_MAX_RICH_PAIRS = 4
_MAX_BUILT_ON = 8
_INDEX_STEPS = 3
_PRICE_OF_INDEX = 4
_PRICE_OF_RULE = 1.7
_CLEAR_GAIN = 50
_TERMS_PER_ROUND = 4
_LENIENT_ROUNDS = 2
_LENIENT_THRESHOLD = 3.0
_ROWS_PER_FURTHER = 12
_MIN_LEAF = 10
# A column that is constant within clusters has only one value for each.
_MIN_CLUSTERS_FOR_CURVES = 100

# Gives the term's values in the `rows` that it is called with.
Candidate = Callable[..., np.ndarray]


def make_curves(column: np.ndarray) -> list[np.ndarray]:
    """Return curves of one standardised column, the most useful first. A column of two values has none."""
    distinct = len(np.unique(column))
    if distinct <= 2:
        return []
    hinges = [np.maximum(column - knot, 0) for knot in dict.fromkeys(np.quantile(column, _KNOTS))]
    curves = [column**2, compute_normal_scores(column), *hinges[:3], column**3, *hinges[3:]]
    return [standardise(curve) for curve in curves if np.ptp(curve)]


def count_information(sample: Sample) -> float:
    """Return the rows that a model can draw on. A rare outcome or a rare level of the cause makes them fewer."""
    rows = sample.rows - sample.fixed_terms.count - sample.inputs.shape[1]
    rarest = [sample.rows - np.unique(column, return_counts=True)[1].max() for column in (sample.cause, sample.outcome)]
    return float(max(min(rows, _EVENTS_PER_ROW * min(rarest)), 0))


class CovariateTerms(NamedTuple):
    """Each is rows by terms.

    Args:
        curves: Those that are included without a test.
        selected: Those that clearly help to predict the cause or the outcome.
        further: Where those matter much, more that only seem to predict the cause. The outcome has no part in
            choosing them, so a needless one costs some precision and makes no bias.
    """

    curves: np.ndarray
    selected: np.ndarray
    further: np.ndarray


def find_covariate_terms(sample: Sample) -> CovariateTerms:
    """Return the terms to adjust for, beside the covariates themselves."""
    inputs = sample.inputs[:, _may_curve(sample)]
    nothing = np.empty((sample.rows, 0))
    if not inputs.size:
        return CovariateTerms(nothing, nothing, nothing)
    information = count_information(sample)
    curves = [make_curves(column) for column in inputs.T]
    each = int(min(information / _ROWS_PER_CURVE, _MAX_CURVES)) // max(sum(map(bool, curves)), 1)
    always = np.column_stack([nothing, *(curve for own in curves for curve in own[:each])])
    search = _Search(sample, inputs, always)
    selected = search.select(int(min(sample.rows / _ROWS_PER_SELECTED, _MAX_SELECTED)))
    further = []
    if selected and search.measure_gain() > _CLEAR_GAIN:
        further = search.select(int(min(information / _ROWS_PER_FURTHER, _MAX_SELECTED)), _LENIENT_THRESHOLD)
    return CovariateTerms(always, np.column_stack([nothing, *selected]), np.column_stack([nothing, *further]))


def _may_curve(sample: Sample) -> np.ndarray:
    clusters = sample.clusters
    may_curve = np.ptp(sample.inputs, axis=0) > 0
    if clusters is not None and clusters.max() < _MIN_CLUSTERS_FOR_CURVES:
        first = np.unique(clusters, return_index=True)[1]
        may_curve &= (sample.inputs != sample.inputs[first][clusters]).any(axis=0)
    return np.asarray(may_curve)


def _multiply(*factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.asarray(math.prod(factor[rows] for factor in factors), float)


def _fit_step(column: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the step in a column, from -1/2 to 1/2, that follows the target most closely."""
    order = np.argsort(column, kind="stable")
    sums = target[order].cumsum()
    return np.asarray((column > column[order[np.abs(sums[-1] - 2 * sums).argmax()]]) - 0.5)


class _Search:
    """Proposes terms in rounds. Each round builds on the terms and residuals of the one before, as MARS does."""

    def __init__(self, sample: Sample, inputs: np.ndarray, always: np.ndarray) -> None:
        self._sample = sample
        self._inputs = inputs
        self._curves = [make_curves(column) for column in inputs.T]
        self._linear = orthonormalise(inputs)
        self._known = np.column_stack([sample.inputs, always])
        self._selected: list[np.ndarray] = []
        self._rows = np.arange(0, sample.rows, math.ceil(sample.rows / _MAX_SEARCHED_ROWS))
        self._cause = sample.fixed_terms.remove(sample.encode(sample.cause))
        self._outcome = sample.fixed_terms.remove(sample.outcome)

    def select(self, most: int, lenient_threshold: float | None = None) -> list[np.ndarray]:
        """Add up to so many terms and return them. Under a lenient threshold only the cause is explained."""
        sample = self._sample
        rows = self._rows
        start = len(self._selected)
        for _ in range(_ROUNDS if lenient_threshold is None else _LENIENT_ROUNDS):
            known = sample.fixed_terms.remove(np.column_stack([self._known, *self._selected]))
            basis = orthonormalise(known)
            targets = self._find_targets(basis) if lenient_threshold is None else self._cause
            residuals = project_out(basis, targets)
            indexed = self._propose_indexed(targets)
            rules = list(self._propose_rules(targets, residuals))
            proposed = [*indexed, *rules, *islice(self._propose_smooth(targets), _MAX_CANDIDATES)]
            thresholds = np.full(len(proposed), lenient_threshold or find_threshold(len(proposed), _FALSE_ALARMS))
            # Indexes and trees were fitted to their targets, and so explain some of the noise.
            thresholds[: len(indexed)] += _PRICE_OF_INDEX * self._linear.shape[1]
            if lenient_threshold is None:
                thresholds[len(indexed) :][: len(rules)] += _PRICE_OF_RULE * math.log(sample.inputs.size)
                thresholds *= 1 + sample.serial_lags / 2
            room = min(most - len(self._selected) + start, _TERMS_PER_ROUND if lenient_threshold is None else most // 2)
            if not proposed or room <= 0:
                break
            searched = orthonormalise(np.column_stack([np.ones(len(rows)), known[rows]]))
            chosen = select_terms(searched, residuals[rows], self._evaluate(proposed), thresholds, room)
            if not chosen:
                break
            self._selected += [standardise(proposed[position](rows=np.arange(sample.rows))) for position in chosen]
        return self._selected[start:]

    def measure_gain(self) -> float:
        """Return twice the log-likelihood that the selected terms add to the model of the cause."""
        models = (self._known, np.column_stack([self._known, *self._selected]))
        before, after = (
            project_out(orthonormalise(self._sample.fixed_terms.remove(each)), self._cause) for each in models
        )
        return float(self._sample.rows * np.log((before**2).sum() / max((after**2).sum(), 1e-300)))

    def _find_targets(self, basis: np.ndarray) -> np.ndarray:
        """The outcome is explained beside the cause, whose own effect would otherwise count as noise."""
        slopes = np.linalg.lstsq(project_out(basis, self._cause), self._outcome)[0]
        return np.column_stack([self._cause, self._outcome - self._cause @ slopes])

    def _evaluate(self, proposed: list[Candidate]) -> np.ndarray:
        values = standardise(np.column_stack([candidate(rows=self._rows) for candidate in proposed]))
        if self._sample.fixed and len(self._rows) == self._sample.rows:
            return self._sample.fixed_terms.remove(values)
        return values

    def _propose_rules(self, targets: np.ndarray, residuals: np.ndarray) -> Iterator[Candidate]:
        """Yield the nodes of small trees, which place steps exactly (Friedman and Popescu, 2008)."""
        features = np.column_stack([self._inputs, *self._selected[:_MAX_BUILT_ON]])
        for target in np.column_stack([targets, residuals]).T:
            tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=_MIN_LEAF, random_state=0)
            tree.fit(features[self._rows], standardise(target[self._rows]))
            for members in tree.decision_path(features).toarray().T[1:].astype(bool):
                yield partial(_multiply, members)

    def _propose_indexed(self, targets: np.ndarray) -> list[Candidate]:
        return [partial(_multiply, curve) for index in self._find_indexes(targets) for curve in make_curves(index)]

    def _propose_smooth(self, targets: np.ndarray) -> Iterator[Candidate]:
        """Yield curves and products, those that are most often needed first."""
        columns = list(self._inputs.T)
        built_on = self._selected[:_MAX_BUILT_ON]
        for curves in (*map(make_curves, built_on), *(own[:3] for own in self._curves)):
            yield from (partial(_multiply, curve) for curve in curves)
        pairs = self._rank_pairs(targets)
        yield from (partial(_multiply, columns[a], columns[b]) for a, b in pairs[: _MAX_CANDIDATES // 3])
        for a, b in pairs[:_MAX_RICH_PAIRS]:
            yield from self._propose_for_pair(a, b, targets)
        yield from (partial(_multiply, term, column) for term in built_on for column in columns)
        yield from (partial(_multiply, curve) for own in self._curves for curve in own[3:])
        yield from (partial(_multiply, *three) for three in combinations(columns, 3))
        yield from (partial(_multiply, *two) for two in combinations(built_on, 2))

    def _propose_for_pair(self, a: int, b: int, targets: np.ndarray) -> Iterator[Candidate]:
        first = self._inputs[:, a]
        second = self._inputs[:, b]
        for combined in (first + second, first - second, first * second):
            yield from (partial(_multiply, curve) for curve in make_curves(standardise(combined)))
        for target in project_out(self._linear, targets).T:
            # Trees cannot find two steps that matter only together, so each is placed in turn, given the other.
            other = (second > np.median(second)) - 0.5
            for _ in range(2):
                one = _fit_step(first, target * other)
                other = _fit_step(second, target * one)
            yield partial(_multiply, one, other)
        own = ([column, *self._curves[at][:3]] for column, at in ((first, a), (second, b)))
        yield from (partial(_multiply, *two) for two in product(*own))

    def _rank_pairs(self, targets: np.ndarray) -> list[tuple[int, int]]:
        """Return the pairs of columns, by how much their bounded products explain of what lines leave."""
        bounded = standardise(np.tanh(2 * self._inputs))
        residuals = standardise(project_out(self._linear, targets))
        features = bounded, standardise(bounded**2)
        sizes = sum(
            ((one * each[:, None]).T @ other) ** 2 for each in residuals.T for one, other in product(features, repeat=2)
        )
        return sorted(combinations(range(bounded.shape[1]), 2), key=lambda pair: -np.asarray(sizes)[pair])

    def _find_indexes(self, targets: np.ndarray) -> list[np.ndarray]:
        """Return the sums of columns along which each target rises most, and bends most (Li, 1992)."""
        linear = self._linear
        if linear.shape[1] < 2:
            return []
        indexes = list((linear @ (linear.T @ targets)).T)
        for residual in project_out(linear, targets).T:
            bends, directions = np.linalg.eigh((linear * residual[:, None]).T @ linear)
            indexes.append(linear @ directions[:, np.abs(bends).argmax()])
        return [
            self._refine(standardise(index), target) for index, target in zip(indexes, [*targets.T] * 2, strict=True)
        ]

    def _refine(self, index: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Turn an index towards the one whose curve fits best, by steps of Gauss and Newton."""
        for _ in range(_INDEX_STEPS):
            knots = np.quantile(index, _KNOTS[:5])
            curves = np.column_stack([np.ones(len(index)), index, np.maximum(index[:, None] - knots, 0)])
            coefficients = np.linalg.lstsq(curves, target)[0]
            slopes = coefficients[1] + (index[:, None] > knots) @ coefficients[2:]
            across = project_out(index[:, None] / max(np.linalg.norm(index), 1e-300), self._linear)
            step = np.linalg.lstsq(np.column_stack([curves, across * slopes[:, None]]), target, rcond=1e-8)[0]
            index = standardise(index + across @ step[curves.shape[1] :])
        return index
