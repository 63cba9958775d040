"""This module proposes curves, steps and products of the covariates, among which `covariate_terms` selects."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores
from causal_tasks.effects.estimators.terms.selection import TINY, orthonormalise, project_out

# Hinges bend at these quantiles. The most useful come first.
_KNOT_QUANTILES = (0.5, 0.25, 0.75, 0.1, 0.9, 0.375, 0.625, 0.03, 0.97)
# This many of a column's curves are proposed early, and enter its products with another column.
_MAIN_CURVES = 3
_MAX_SMOOTH_CANDIDATES = 1200
_MAX_PLAIN_PAIRS = _MAX_SMOOTH_CANDIDATES // 3
# The most promising pairs of columns get curves and steps, and not only their product.
_MAX_RICH_PAIRS = 4
# New candidates are built on this many of the terms that are already selected.
_MAX_PARENT_TERMS = 8
_INDEX_STEPS = 3
_INDEX_KNOT_QUANTILES = _KNOT_QUANTILES[:5]
_MIN_LEAF_ROWS = 10

# A candidate term is the product of these columns. It is multiplied out only in the rows that are needed.
Candidate = tuple[np.ndarray, ...]


def evaluate_candidate(candidate: Candidate, rows: np.ndarray) -> np.ndarray:
    """Return a candidate's values in the rows at these positions."""
    return np.asarray(math.prod(factor[rows] for factor in candidate), float)


def make_curves(column: np.ndarray) -> list[np.ndarray]:
    """Return standardised curves of a standardised column, the most useful first. A column of two values has none."""
    if len(np.unique(column)) <= 2:
        return []
    knots = dict.fromkeys(np.quantile(column, _KNOT_QUANTILES))
    hinges = [np.maximum(column - knot, 0) for knot in knots]
    curves = [column**2, compute_normal_scores(column), *hinges[:3], column**3, *hinges[3:]]
    return [standardise(curve) for curve in curves if np.ptp(curve)]


class Proposals(NamedTuple):
    """`Proposals` holds the candidates of one round, by kind.

    Args:
        index_curves: Curves of weighted sums of the covariates.
        rules: The indicators of the nodes of small trees.
        smooth: Curves and products of the covariates and of the selected terms.
    """

    index_curves: list[Candidate]
    rules: list[Candidate]
    smooth: list[Candidate]


class CandidateProposer:
    """A `CandidateProposer` proposes terms that may explain some targets.

    Args:
        covariates: A standardised column for each covariate.
        searched_rows: The positions of the rows to which trees are fitted.

    Attributes:
        curves: The curves of each covariate.
        linear_basis: An orthonormal basis of the covariates.
    """

    def __init__(self, covariates: np.ndarray, searched_rows: np.ndarray) -> None:
        self._covariates = covariates
        self._searched_rows = searched_rows
        self.curves = [make_curves(column) for column in covariates.T]
        self.linear_basis = orthonormalise(covariates)

    def propose(self, targets: np.ndarray, residuals: np.ndarray, selected: Sequence[np.ndarray]) -> Proposals:
        """Return the candidates for one round.

        Args:
            targets: The columns to explain.
            residuals: The part of each target that the model does not explain yet.
            selected: The terms that earlier rounds selected.
        """
        parent_terms = selected[:_MAX_PARENT_TERMS]
        return Proposals(
            index_curves=[(curve,) for index in self._find_indexes(targets) for curve in make_curves(index)],
            rules=list(self._propose_rules(targets, residuals, parent_terms)),
            smooth=list(islice(self._propose_smooth(targets, parent_terms), _MAX_SMOOTH_CANDIDATES)),
        )

    def _propose_rules(
        self, targets: np.ndarray, residuals: np.ndarray, parent_terms: Sequence[np.ndarray]
    ) -> Iterator[Candidate]:
        """Yield the nodes of small trees, which place steps exactly (Friedman and Popescu, 2008)."""
        features = np.column_stack([self._covariates, *parent_terms])
        for target in np.column_stack([targets, residuals]).T:
            tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=_MIN_LEAF_ROWS, random_state=0)
            tree.fit(features[self._searched_rows], standardise(target[self._searched_rows]))
            nodes = tree.decision_path(features).toarray().T.astype(bool)
            # The first node is the root, which holds every row.
            yield from ((is_member,) for is_member in nodes[1:])

    def _propose_smooth(self, targets: np.ndarray, parent_terms: Sequence[np.ndarray]) -> Iterator[Candidate]:
        """Yield curves and products. Those that are most often needed come first."""
        columns = list(self._covariates.T)
        for term in parent_terms:
            yield from ((curve,) for curve in make_curves(term))
        for curves in self.curves:
            yield from ((curve,) for curve in curves[:_MAIN_CURVES])
        pairs = self._rank_pairs(targets)
        for a, b in pairs[:_MAX_PLAIN_PAIRS]:
            yield columns[a], columns[b]
        for a, b in pairs[:_MAX_RICH_PAIRS]:
            yield from self._propose_for_pair(a, b, targets)
        yield from product(parent_terms, columns)
        for curves in self.curves:
            yield from ((curve,) for curve in curves[_MAIN_CURVES:])
        yield from combinations(columns, 3)
        yield from combinations(parent_terms, 2)

    def _propose_for_pair(self, a: int, b: int, targets: np.ndarray) -> Iterator[Candidate]:
        """Yield curves of two covariates' sum, difference and product, and products of their steps and curves."""
        first = self._covariates[:, a]
        second = self._covariates[:, b]
        for combined in (first + second, first - second, first * second):
            yield from ((curve,) for curve in make_curves(standardise(combined)))
        for target in project_out(self.linear_basis, targets).T:
            # Trees cannot find two steps that matter only together, so each is placed in turn, given the other.
            second_step = (second > np.median(second)) - 0.5
            for _ in range(2):
                first_step = _fit_step(first, target * second_step)
                second_step = _fit_step(second, target * first_step)
            yield first_step, second_step
        yield from product([first, *self.curves[a][:_MAIN_CURVES]], [second, *self.curves[b][:_MAIN_CURVES]])

    def _rank_pairs(self, targets: np.ndarray) -> list[tuple[int, int]]:
        """Return all pairs of covariates. Those whose bounded products explain most of the residuals come first."""
        bounded = standardise(np.tanh(2 * self._covariates))
        features = (bounded, standardise(bounded**2))
        residuals = standardise(project_out(self.linear_basis, targets))
        count = bounded.shape[1]
        strengths = np.zeros((count, count))
        for residual in residuals.T:
            for first, second in product(features, repeat=2):
                strengths += ((first * residual[:, None]).T @ second) ** 2
        return sorted(combinations(range(count), 2), key=lambda pair: -strengths[pair])

    def _find_indexes(self, targets: np.ndarray) -> list[np.ndarray]:
        """Return the weighted sums of covariates along which each target rises most, and bends most (Li, 1992)."""
        basis = self.linear_basis
        if basis.shape[1] < 2:
            return []
        rising = (basis @ (basis.T @ targets)).T
        bending = []
        for residual in project_out(basis, targets).T:
            curvatures, directions = np.linalg.eigh((basis * residual[:, None]).T @ basis)
            bending.append(basis @ directions[:, np.abs(curvatures).argmax()])
        starts = [*zip(rising, targets.T, strict=True), *zip(bending, targets.T, strict=True)]
        return [self._refine_index(standardise(index), target) for index, target in starts]

    def _refine_index(self, index: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Turn an index towards the one whose curve fits the target best, by Gauss-Newton steps."""
        for _ in range(_INDEX_STEPS):
            knots = np.quantile(index, _INDEX_KNOT_QUANTILES)
            spline = np.column_stack([np.ones(len(index)), index, np.maximum(index[:, None] - knots, 0)])
            coefficients = np.linalg.lstsq(spline, target)[0]
            slopes = coefficients[1] + (index[:, None] > knots) @ coefficients[2:]
            unit_index = index[:, None] / max(np.linalg.norm(index), TINY)
            other_directions = project_out(unit_index, self.linear_basis)
            jacobian = np.column_stack([spline, other_directions * slopes[:, None]])
            step = np.linalg.lstsq(jacobian, target, rcond=1e-8)[0]
            index = standardise(index + other_directions @ step[spline.shape[1] :])
        return index


def _fit_step(column: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the step in a column, from -1/2 to 1/2, that follows the target most closely."""
    order = np.argsort(column, kind="stable")
    running_sums = target[order].cumsum()
    best_split = np.abs(running_sums[-1] - 2 * running_sums).argmax()
    return np.asarray((column > column[order[best_split]]) - 0.5)
