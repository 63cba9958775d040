"""Family scores on a table with experiments or gaps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.rows import Design
from causal_tasks.data.preprocessing.gaps import normal_fit
from causal_tasks.scores.linear_scores import LinearScores
from causal_tasks.scores.marginal_likelihood import FamilyScores
from causal_tasks.scores.regression.features import Features, members

_LEAST_ROWS = 8
# Curves are fitted only to a family with this many complete rows.
_LEAST_ROWS_FOR_CURVES = 30


def scores_on_usable_rows(
    dataset: Dataset, flexible: bool, penalty: float, weight: float, rng: np.random.Generator
) -> FamilyScores:
    """Each node is scored on the rows in which it was not set, and each family on those that are complete for it."""
    design = dataset.design
    if design.intervened is not None:
        observed = replace(dataset, design=replace(design, intervened=None))
        return _WhereNotSet(
            dataset, lambda rows: scores_on_usable_rows(observed.take(rows), flexible, penalty, weight, rng)
        )
    if design.gaps is not None and design.gaps.any():
        return _WithGaps(dataset, design.gaps, flexible, penalty, weight, rng)
    return FamilyScores(dataset, True, penalty, weight=weight) if flexible else LinearScores(dataset, penalty, weight)


class _WhereNotSet(FamilyScores):
    """An experiment says nothing of the mechanism that it overrides (Cooper and Yoo, 1999)."""

    def __init__(self, dataset: Dataset, scores_on: Callable[[np.ndarray], FamilyScores]) -> None:
        self.columns, whole = len(dataset.names), scores_on(np.ones(dataset.rows, bool))
        self.features, self._whole = whole.features, whole
        self._rows = [dataset.design.usable(dataset.rows, (), [node]) for node in range(self.columns)]
        # A node that is set in nearly every row has no parents to find.
        self._own = [
            whole if rows.all() else scores_on(rows) if rows.sum() >= _LEAST_ROWS else None for rows in self._rows
        ]

    def of(self, node: int, parents: int) -> float:
        return own.of(node, parents) if (own := self._own[node]) else -1e3 * parents.bit_count()

    def promising(self, node: int, parents: int, faintly: bool = False) -> list[int]:
        return own.promising(node, parents, faintly) if (own := self._own[node]) else []

    def fitted(self, node: int, parents: int) -> tuple[np.ndarray, np.ndarray]:
        if (own := self._own[node]) is None:
            return self._whole.fitted(node, 0)
        rows, residual = own.fitted(node, parents)
        return np.flatnonzero(self._rows[node])[rows], residual


class _WithGaps(FamilyScores):
    """Scores of different rows cannot be compared, so a family's is built from comparisons on the same rows.

    The linear part comes from the covariance of greatest likelihood, which incomplete rows inform too. What curves,
    the noise's shape and categories add is summed parent by parent, each step on the rows complete for it.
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
        # An edge's evidence rests on the rows that have both its ends, and mostly another parent.
        weight = min(weight, float(1 - gaps.mean()) ** 3)
        self._linear = LinearScores(dataset, penalty, weight)
        self._dataset, self._gaps, self._flexible = replace(dataset, design=Design()), gaps, flexible
        self.columns, self.features = self._linear.columns, self._linear.features
        self._penalty, self._worth, self._added = penalty, weight * dataset.rows, dict[tuple[int, int], float]()
        fill_gaps(self.features, gaps, rng)

    def of(self, node: int, parents: int) -> float:
        straight = 0 if node in self.features.codes else self._linear.of(node, parents)
        return straight + self._beyond_linear(node, parents)

    def promising(self, node: int, parents: int, faintly: bool = False) -> list[int]:
        return self._linear.promising(node, parents, faintly)

    def fitted(self, node: int, parents: int) -> tuple[np.ndarray, np.ndarray]:
        rows, family = self._family(node, parents)
        if family.rows < _LEAST_ROWS_FOR_CURVES:
            return self._linear.fitted(node, parents)
        return rows, FamilyScores(family, self._flexible).residual(0, (2 << parents.bit_count()) - 2)

    def _family(self, node: int, parents: int) -> tuple[np.ndarray, Dataset]:
        """The rows that are complete for it, and their data, with the node first."""
        rows = np.flatnonzero(~self._gaps[:, (columns := [node, *members(parents)])].any(axis=1))
        return rows, self._dataset.select(columns).take(rows)

    def _beyond_linear(self, node: int, parents: int) -> float:
        is_categorical = node in self.features.codes
        if not (self._flexible or is_categorical):
            return 0.0
        if (node, parents) not in self._added:
            self._added[node, parents] = self._last_step(node, parents, is_categorical)
        return self._added[node, parents]

    def _last_step(self, node: int, parents: int, is_categorical: bool) -> float:
        """The weakest parent comes last, so that one which adds nothing is judged by a plain nested test."""
        if not parents and is_categorical:
            return 0.0
        family, others = self._family(node, parents)[1], list(members(parents))
        fewer = [self._linear.of(node, parents ^ 1 << parent) for parent in others]
        weakest = int(np.argmax(fewer)) if others else 0
        before = self._beyond_linear(node, parents ^ 1 << others[weakest]) if others else 0.0
        if family.rows < (_LEAST_ROWS if is_categorical else _LEAST_ROWS_FOR_CURVES):
            return before - _LEAST_ROWS * is_categorical
        weight, every = min(self._worth / family.rows, 1), (2 << len(others)) - 2
        scores = [FamilyScores(family, self._flexible, self._penalty, weight=weight)]
        scores += [] if is_categorical else [LinearScores(family, self._penalty, weight)]
        steps = [each.of(0, every) - (each.of(0, every ^ 2 << weakest) if others else 0) for each in scores]
        return before + steps[0] - sum(steps[1:])


def fill_gaps(features: Features, gaps: np.ndarray, rng: np.random.Generator) -> None:
    """Give features without hinges the covariance of greatest likelihood, and draws from it in their gaps."""
    missing = np.repeat(gaps, [len(numbers) for numbers in features.linear], axis=1)
    covariance, drawn = normal_fit(features.values.T, missing, rng)
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-12))
    features.covariance = covariance / np.outer(spreads, spreads)
    features.values = features.fitted = np.ascontiguousarray(((drawn - drawn.mean(axis=0)) / spreads).T)
