"""This module extends the marginal likelihood scores to tables with experiments or gaps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.rows import Design
from causal_tasks.data.preprocessing.gaps import fit_normal_with_gaps
from causal_tasks.scores.column_sets import iterate_columns, make_mask
from causal_tasks.scores.linear_score import LinearScore
from causal_tasks.scores.local_score import LocalScore
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.regression.features import Features

# A family with fewer usable rows is not fitted at all.
_MIN_ROWS = 8
# Curves are fitted only to a family with this many complete rows.
_MIN_ROWS_FOR_CURVES = 30
# A parent costs this many nats if its node is set in nearly every row, so that the node gets none.
_PRICE_FOR_SET_NODE = 1e3
# A further parent of a category costs this many nats if too few rows are complete to judge it.
_PRICE_WITHOUT_ROWS = 8
# An edge's evidence rests on the rows that have both its ends, and mostly another parent too.
_CELLS_FOR_AN_EDGE = 3
# This floor lets a constant feature be standardised.
_MIN_FEATURE_VARIANCE = 1e-12


def make_score_on_usable_rows(
    dataset: Dataset, flexible: bool, penalty: float, weight: float, rng: np.random.Generator
) -> MarginalLikelihoodScore:
    """Return the marginal likelihood score that suits the design of a table.

    Each node is scored on the rows in which no experiment set it, and each family on those that are complete for it.

    Args:
        dataset: The data.
        flexible: Whether means may be curved, and whether the noise may have a fitted density.
        penalty: A multiple of BIC's penalty.
        weight: The share of a row that each row counts as.
        rng: The generator that draws values for the gaps.
    """
    design = dataset.design
    if design.intervened is not None:
        observational = replace(dataset, design=replace(design, intervened=None))

        def make_score(rows: np.ndarray) -> MarginalLikelihoodScore:
            return make_score_on_usable_rows(observational.take(rows), flexible, penalty, weight, rng)

        return _InterventionalScore(dataset, make_score)
    if design.gaps is not None and design.gaps.any():
        return _IncompleteDataScore(dataset, design.gaps, flexible, penalty, weight, rng)
    if flexible:
        return MarginalLikelihoodScore(dataset, flexible=True, penalty=penalty, weight=weight)
    return LinearScore(dataset, penalty, weight)


def fill_gaps(features: Features, gaps: np.ndarray, rng: np.random.Generator) -> None:
    """Give features the covariance of greatest likelihood, and fill their gaps with draws from that distribution.

    Args:
        features: The features to change in place, which must have no hinges.
        gaps: The missing cells of the data, as rows by columns.
        rng: The generator for the draws.
    """
    feature_counts = [len(column_features) for column_features in features.linear]
    missing = np.repeat(gaps, feature_counts, axis=1)
    covariance, filled = fit_normal_with_gaps(features.values.T, missing, rng)
    deviations = np.sqrt(np.maximum(covariance.diagonal(), _MIN_FEATURE_VARIANCE))
    features.covariance = covariance / np.outer(deviations, deviations)
    features.values = np.ascontiguousarray(((filled - filled.mean(axis=0)) / deviations).T)
    features.fitted = features.values


class _InterventionalScore(MarginalLikelihoodScore):
    """This score leaves out, for each node, the rows in which an experiment set it. It holds no rows out.

    An experiment says nothing about the mechanism that it overrides (Cooper and Yoo, 1999).

    Args:
        dataset: The data.
        make_score: A function that returns the score on the rows that a boolean array marks.
    """

    def __init__(self, dataset: Dataset, make_score: Callable[[np.ndarray], MarginalLikelihoodScore]) -> None:
        self.columns = len(dataset.names)
        self._all_rows_score = make_score(np.ones(dataset.rows, bool))
        self.features = self._all_rows_score.features
        self._usable_rows = [dataset.design.find_usable_rows(dataset.rows, (), [node]) for node in range(self.columns)]
        self._node_scores: list[MarginalLikelihoodScore | None] = []
        for rows in self._usable_rows:
            if rows.all():
                self._node_scores.append(self._all_rows_score)
            elif rows.sum() >= _MIN_ROWS:
                self._node_scores.append(make_score(rows))
            else:
                # A node that is set in nearly every row has no parents to find.
                self._node_scores.append(None)

    def score_family(self, node: int, parents: int) -> float:
        """Return the family's score on the rows in which its node was not set."""
        node_score = self._node_scores[node]
        if node_score is None:
            return -_PRICE_FOR_SET_NODE * parents.bit_count()
        return node_score.score_family(node, parents)

    def find_candidates(self, node: int, parents: int, include_weak: bool = False) -> list[int]:
        """Return the family's candidates on the rows in which its node was not set."""
        node_score = self._node_scores[node]
        if node_score is None:
            return []
        return node_score.find_candidates(node, parents, include_weak)

    def compute_residuals(self, node: int, parents: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions, in the whole table, of the rows that a family is fitted to, and their residuals."""
        node_score = self._node_scores[node]
        if node_score is None:
            return self._all_rows_score.compute_residuals(node, 0)
        rows, residual = node_score.compute_residuals(node, parents)
        return np.flatnonzero(self._usable_rows[node])[rows], residual


class _IncompleteDataScore(MarginalLikelihoodScore):
    """This score serves a table with gaps. It holds no rows out.

    Scores of different rows cannot be compared, so a family's score is built from comparisons on the same rows. The
    linear part comes from the covariance of greatest likelihood, which incomplete rows inform too. The non-linear part
    is what curves, the noise's shape and categories add. It is summed parent by parent, and each step uses the rows
    that are complete for it.
    """

    def __init__(
        self,
        dataset: Dataset,
        gaps: np.ndarray,
        flexible: bool,
        penalty: float,
        weight: float,
        rng: np.random.Generator,
    ) -> None:
        weight = min(weight, float(1 - gaps.mean()) ** _CELLS_FOR_AN_EDGE)
        self._linear_score = LinearScore(dataset, penalty, weight)
        self.columns = self._linear_score.columns
        self.features = self._linear_score.features
        fill_gaps(self.features, gaps, rng)
        self._dataset = replace(dataset, design=Design())
        self._gaps = gaps
        self._flexible = flexible
        self._penalty = penalty
        self._effective_rows = weight * dataset.rows
        self._nonlinear_parts: dict[tuple[int, int], float] = {}

    def score_family(self, node: int, parents: int) -> float:
        """Return the sum of the family's linear and non-linear parts. A categorical node has no linear part."""
        if node in self.features.codes:
            return self._get_nonlinear_part(node, parents)
        linear_part = self._linear_score.score_family(node, parents)
        if not self._flexible:
            return linear_part
        return linear_part + self._get_nonlinear_part(node, parents)

    def find_candidates(self, node: int, parents: int, include_weak: bool = False) -> list[int]:
        """Return the candidates that the covariance of greatest likelihood suggests."""
        return self._linear_score.find_candidates(node, parents, include_weak)

    def compute_residuals(self, node: int, parents: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the family's complete rows and their residuals. If those are few, use all rows with gaps filled."""
        rows, family = self._select_complete_rows(node, parents)
        if family.rows < _MIN_ROWS_FOR_CURVES:
            return self._linear_score.compute_residuals(node, parents)
        all_parents = make_mask(range(1, len(family.names)))
        _, residual = MarginalLikelihoodScore(family, self._flexible).compute_residuals(0, all_parents)
        return rows, residual

    def _select_complete_rows(self, node: int, parents: int) -> tuple[np.ndarray, Dataset]:
        """Return the positions of the rows that are complete for a family, and its data there, with the node first."""
        columns = [node, *iterate_columns(parents)]
        rows = np.flatnonzero(~self._gaps[:, columns].any(axis=1))
        return rows, self._dataset.select(columns).take(rows)

    def _get_nonlinear_part(self, node: int, parents: int) -> float:
        if (node, parents) not in self._nonlinear_parts:
            self._nonlinear_parts[node, parents] = self._compute_nonlinear_part(node, parents)
        return self._nonlinear_parts[node, parents]

    def _compute_nonlinear_part(self, node: int, parents: int) -> float:
        """Return the non-linear part without the weakest parent, plus what that parent adds to it.

        The weakest parent comes last, so that one which adds nothing is judged by a plain nested test.
        """
        is_categorical = node in self.features.codes
        if is_categorical and not parents:
            return 0.0
        _, family = self._select_complete_rows(node, parents)
        part_without_weakest = 0.0
        weakest_column = None
        if parents:
            smaller_sets = [parents ^ (1 << parent) for parent in iterate_columns(parents)]
            weakest = int(np.argmax([self._linear_score.score_family(node, smaller) for smaller in smaller_sets]))
            part_without_weakest = self._get_nonlinear_part(node, smaller_sets[weakest])
            weakest_column = weakest + 1

        if is_categorical and family.rows < _MIN_ROWS:
            return part_without_weakest - _PRICE_WITHOUT_ROWS
        if not is_categorical and family.rows < _MIN_ROWS_FOR_CURVES:
            return part_without_weakest
        weight = min(self._effective_rows / family.rows, 1)
        full_score = MarginalLikelihoodScore(family, self._flexible, self._penalty, weight=weight)
        part = part_without_weakest + _compute_gain(full_score, weakest_column)
        if not is_categorical:
            part -= _compute_gain(LinearScore(family, self._penalty, weight), weakest_column)
        return part


def _compute_gain(score: LocalScore, parent: int | None) -> float:
    """Return what one parent adds to the score of column 0 given all other columns. For None, return the score."""
    all_parents = make_mask(range(1, score.columns))
    total = score.score_family(0, all_parents)
    if parent is None:
        return total
    return total - score.score_family(0, all_parents ^ (1 << parent))
