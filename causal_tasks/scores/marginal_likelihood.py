"""This module scores a family by its approximate log marginal likelihood, or evidence, under the best regression."""

import math
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.runtime.compilation import compile_kernel
from causal_tasks.scores.column_sets import make_mask
from causal_tasks.scores.local_score import LocalScore, rank_candidates
from causal_tasks.scores.regression.categories import CategoricalFamily
from causal_tasks.scores.regression.features import Features
from causal_tasks.scores.regression.least_squares import MIN_PARTIAL_VARIANCE, MIN_VARIANCE, add_multiple
from causal_tasks.scores.regression.mean_models import compute_residual, fit_best_mean
from causal_tasks.scores.regression.single_index import is_straight
from causal_tasks.scores.regression.student_noise import compute_mean_log_density

# This is taken from a hinge's chi-squared as a candidate, because each column has several hinges.
_HINGE_HANDICAP = 3.0
# This is added to the parents' variances, so that their covariance matrix can always be inverted.
_JITTER = 1e-12
# A search mostly asks for a family's candidates soon after its score, so this many of the latest fits are kept.
_MAX_KEPT_FITS = 2048
# The covariances of a residual with less variance would lose too many digits if they came from the features' own.
_MIN_VARIANCE_TO_DERIVE = 1e-6


class _NumericFit(NamedTuple):
    """A `_NumericFit` holds the result of `fit_best_mean`, with the score tempered by the rows' weight.

    `used` has the numbers of the parents' features, and last that of the node.
    """

    score: float
    variance: float
    used: np.ndarray
    weights: np.ndarray
    curve: np.ndarray


class MarginalLikelihoodScore(LocalScore):
    """This score is a family's approximate log marginal likelihood, up to a constant for each node.

    A numeric node takes the best of the forms in `regression.mean_models`, and a categorical node takes the model in
    `regression.categories`. Each family is scored once.

    Args:
        dataset: The data.
        flexible: Whether means may be curved, and whether the noise may have a fitted density.
        penalty: A multiple of BIC's penalty.
        rows: The number of rows to fit, by default all. The later ones are held out.
        weight: The share of a row that each row counts as. A weight below 1 tempers the evidence.

    Attributes:
        features: The columns as regressors.
    """

    def __init__(
        self, dataset: Dataset, flexible: bool = True, penalty: float = 1, rows: int | None = None, weight: float = 1
    ) -> None:
        self.features = Features(dataset, with_hinges=flexible, rows=rows)
        self.columns = len(dataset.names)
        self._flexible = flexible
        self._weight = weight
        # Fits are made on all rows and then scaled, so a parameter's price is in nats of all rows.
        self._price = penalty * math.log(weight * self.features.rows) / 2 / weight
        self._first_features = np.array([column_features[0] for column_features in self.features.linear])
        self._handicaps = np.zeros(len(self.features.values))
        self._handicaps[self.features.list_hinges(make_mask(range(self.columns)))] = _HINGE_HANDICAP
        self._scores: list[dict[int, float]] = [{} for _ in range(self.columns)]
        self._candidates: list[dict[int, list[list[int]]]] = [{} for _ in range(self.columns)]
        self._latest_fits: OrderedDict[tuple[int, int], _NumericFit] = OrderedDict()

    def score_family(self, node: int, parents: int) -> float:
        """Return the family's log marginal likelihood."""
        scores = self._scores[node]
        if parents not in scores:
            if node in self.features.codes:
                family = CategoricalFamily(self.features, node, parents)
                scores[parents] = family.compute_evidence(self._price, self._weight)
            else:
                scores[parents] = self._score_numeric_family(node, parents)
        return scores[parents]

    def find_candidates(self, node: int, parents: int, include_weak: bool = False) -> list[int]:
        """Return the columns that correlate with what the parents leave unexplained, best first."""
        candidates = self._candidates[node]
        if parents not in candidates:
            candidates[parents] = rank_candidates(self._compute_strengths(node, parents), node, parents)
        strong, strong_and_weak = candidates[parents]
        return strong_and_weak if include_weak else strong

    def compute_residuals(self, node: int, parents: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the rows that a numeric family is fitted to, and the standardised node's residual."""
        return np.arange(self.features.rows), self._compute_residual(self._fit_numeric_family(node, parents))

    def compute_held_out_log_likelihood(self, node: int, parents: int) -> float:
        """Return the family's mean log-likelihood over the held-out rows. A numeric node is standardised."""
        features = self.features
        if node in features.codes:
            return float(CategoricalFamily(features, node, parents).compute_held_out_log_likelihoods().mean())
        fit = self._fit_numeric_family(node, parents)
        held_out = np.ascontiguousarray(features.values[fit.used, features.rows :])
        errors = compute_residual(held_out, np.arange(len(held_out)), fit.weights, fit.curve)
        return compute_mean_log_density(self._compute_residual(fit), errors)

    def _score_numeric_family(self, node: int, parents: int) -> float:
        return self._fit_numeric_family(node, parents).score

    def _compute_strengths(self, node: int, parents: int) -> np.ndarray:
        """Return each column's largest chi-squared for a feature's partial correlation with what is left to explain."""
        features = self.features
        # `covariances` has a row for each target, which is an indicator or the residual, and a column for each feature.
        if node in features.codes:
            covariances = features.covariance[features.linear[node]]
            variance = 1.0
        else:
            fit = self._fit_numeric_family(node, parents)
            self._scores[node][parents] = fit.score
            covariances = self._compute_residual_covariances(fit)[None]
            variance = fit.variance
        inputs = np.array(features.list_linear(parents), np.intp)
        explained = _compute_explained_variances(features.covariance, inputs, covariances)
        chi_squared = self._weight * features.rows * explained / max(variance, MIN_VARIANCE)
        return np.maximum.reduceat(chi_squared - self._handicaps, self._first_features)

    def _compute_residual_covariances(self, fit: _NumericFit) -> np.ndarray:
        """Return the covariance of a fit's residual with every feature.

        Without a curve the residual is a weighted sum of features, so the data rows need not be read.
        """
        if not is_straight(fit.curve) or fit.variance < _MIN_VARIANCE_TO_DERIVE:
            return self.features.compute_covariances(self._compute_residual(fit))
        covariance = self.features.covariance
        positions = np.flatnonzero(fit.weights)
        return np.asarray(covariance[fit.used[-1]] - fit.weights[positions] @ covariance[fit.used[positions]])

    def _compute_residual(self, fit: _NumericFit) -> np.ndarray:
        residual: np.ndarray = compute_residual(self.features.fitted, fit.used, fit.weights, fit.curve)
        return residual

    def _fit_numeric_family(self, node: int, parents: int) -> _NumericFit:
        if (node, parents) in self._latest_fits:
            return self._latest_fits[node, parents]
        features = self.features
        linear = features.list_linear(parents)
        used = np.array(linear + features.list_hinges(parents) + features.linear[node])
        fits_density = self._flexible and features.has_density[node]
        log_evidence, variance, weights, curve = fit_best_mean(
            features.fitted, features.covariance, used, len(linear), self._price, self._flexible, fits_density
        )
        fit = _NumericFit(self._weight * log_evidence, variance, used, weights, curve)
        self._latest_fits[node, parents] = fit
        if len(self._latest_fits) > _MAX_KEPT_FITS:
            self._latest_fits.popitem(last=False)
        return fit


@compile_kernel
def _compute_explained_variances(covariance: np.ndarray, inputs: np.ndarray, with_targets: np.ndarray) -> np.ndarray:
    """Return the most variance that each feature explains of any target, beyond what the inputs explain.

    Args:
        covariance: The covariance matrix of all features, which have variance 1.
        inputs: The numbers of the features to condition on.
        with_targets: The covariances of each target, in rows, with all features.
    """
    size = len(covariance)
    variances = np.ones(size)
    remaining = with_targets.copy()
    # Row k holds each feature's covariance with the k-th input, given those before it.
    partials = np.empty((len(inputs), size))
    input_variances = np.empty(len(inputs))
    for step in range(len(inputs)):
        pivot = inputs[step]
        partial = partials[step]
        for feature in range(size):
            partial[feature] = covariance[pivot, feature]
        for earlier in range(step):
            add_multiple(partial, -partials[earlier, pivot] / input_variances[earlier], partials[earlier])
        input_variances[step] = partial[pivot] + _JITTER
        precision = 1 / input_variances[step]
        for feature in range(size):
            variances[feature] -= precision * partial[feature] ** 2
        for target in range(len(remaining)):
            add_multiple(remaining[target], -precision * remaining[target, pivot], partial)
    explained = np.zeros(size)
    for target in range(len(remaining)):
        for feature in range(size):
            part = remaining[target, feature] ** 2 / max(variances[feature], MIN_PARTIAL_VARIANCE)
            explained[feature] = max(explained[feature], part)
    return explained
