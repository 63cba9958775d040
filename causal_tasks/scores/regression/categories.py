"""This module models a categorical node by a table over its categorical parents, tilted by its numeric ones.

The table has a stratum for each combination of the categorical parents' levels. The tilt is a multinomial logistic
regression that takes the table's log probabilities as offsets. Arrays of probabilities are levels by data rows.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from causal_tasks.scores.column_sets import iterate_columns, make_mask
from causal_tasks.scores.regression.features import Features

# Predictions smooth the whole table with this many rows.
_SMOOTHING_ROWS = 4.0
# A larger number of strata is cut to this, so that it still converts to a float.
_MAX_STRATA = 10**100
# The prior of one stratum may be worth any of these numbers of rows.
_PRIOR_STRENGTHS = np.geomspace(0.3, 1000, 7)
# The tilt uses the categorical parents' indicators only if they add at most this many parameters.
_MAX_INDICATOR_PARAMETERS = 60
_MAX_HINGES = 3
# A hinge costs this many nats more, because its knot is chosen from among five.
_KNOT_PRICE = math.log(5)
# These keep the score test of a hinge finite if features are collinear, or if a level is predicted with certainty.
_JITTER = 1e-9
_MIN_INFORMATION = 1e-6
# A slight L2 penalty keeps the weights finite for levels that can be separated.
_L2_PENALTY = 0.01
# Newton's method stops after this many steps, or once the gradient times the step is below this.
_MAX_NEWTON_STEPS = 30
_MIN_NEWTON_DECREMENT = 0.5


class CategoricalFamily:
    """A `CategoricalFamily` is the model of one categorical node given a bit mask of parents."""

    def __init__(self, features: Features, node: int, parents: int) -> None:
        self._features = features
        self._codes = features.codes[node]
        self._levels = features.count_levels(node)
        categorical_parents = [parent for parent in iterate_columns(parents) if parent in features.codes]
        categorical_mask = make_mask(categorical_parents)
        numeric_mask = parents ^ categorical_mask
        self._indicators = features.list_linear(categorical_mask)
        self._numeric_features = features.list_linear(numeric_mask)
        self._hinges = features.list_hinges(numeric_mask)

        self._strata = _number_strata(features, categorical_parents)
        stratum_count = self._strata.max() + 1
        cells = self._strata[: features.rows] * self._levels + self._codes[: features.rows]
        self._counts = np.bincount(cells, minlength=stratum_count * self._levels).reshape(stratum_count, self._levels)
        possible_strata = math.prod(map(features.count_levels, categorical_parents))
        self._stratum_smoothing = _SMOOTHING_ROWS / min(possible_strata, _MAX_STRATA)
        level_totals = self._counts.sum(axis=0) + 1 / self._levels
        self._level_shares = level_totals / level_totals.sum()

    def compute_evidence(self, price: float, weight: float = 1) -> float:
        """Return the table's log marginal likelihood, plus the BIC of the tilt.

        Each stratum has a Dirichlet prior that is centred on the node's overall shares. Its strength is the best of
        several, so that both a slight effect and a nearly deterministic one can be found. The tilt bends at each hinge
        that pays its price, which finds U-shapes.

        Args:
            price: The cost of one parameter of the tilt, in nats.
            weight: The share of a row that each row counts as. It scales the price too.
        """
        table_evidence = self._compute_table_evidence(weight).max()
        if not self._numeric_features:
            return float(table_evidence)
        cost = price * (self._levels - 1) * len(self._numeric_features)
        untilted = self._compute_log_likelihoods(tilted=False)[: self._features.rows].sum()
        if cost > -untilted:
            # Not even a perfect fit could pay for such a tilt.
            return float(table_evidence - weight * cost)
        return float(table_evidence + weight * (self._fit_tilt_with_hinges(price) - cost - untilted))

    def compute_held_out_log_likelihoods(self) -> np.ndarray:
        """Return the log-likelihood of each held-out row. The tilt has no hinges here."""
        return self._compute_log_likelihoods(tilted=bool(self._numeric_features))[self._features.rows :]

    def _compute_table_evidence(self, weight: float) -> np.ndarray:
        """Return the Dirichlet-multinomial log-likelihood of the counts under each of the prior's strengths."""
        strata, levels = np.nonzero(self._counts)
        strengths = _PRIOR_STRENGTHS[:, None]
        cell_priors = strengths * self._level_shares[levels]
        totals = self._counts.sum(axis=1)
        cell_terms = gammaln(cell_priors + weight * self._counts[strata, levels]) - gammaln(cell_priors)
        stratum_terms = gammaln(strengths + weight * totals[totals > 0]) - gammaln(strengths)
        return np.asarray(cell_terms.sum(axis=1) - stratum_terms.sum(axis=1))

    def _fit_tilt_with_hinges(self, price: float) -> float:
        """Return the tilted log-likelihood of the fitted rows, less the price of the hinges that it uses."""
        rows = self._features.rows
        observed_cells = (self._codes[:rows], np.arange(rows))
        hinge_cost = price * (self._levels - 1) + _KNOT_PRICE
        chosen_hinges: list[int] = []
        log_probabilities = self._predict_log_probabilities(tilted=True)
        best_score = log_probabilities[observed_cells].sum()
        while self._hinges and len(chosen_hinges) < _MAX_HINGES:
            hinge, gain = self._propose_hinge(log_probabilities[:, :rows], chosen_hinges)
            # The score test only approximates the gain, so half the cost earns a trial.
            if gain < hinge_cost / 2:
                break
            chosen_hinges.append(hinge)
            log_probabilities = self._predict_log_probabilities(tilted=True, hinges=chosen_hinges)
            score = log_probabilities[observed_cells].sum() - hinge_cost * len(chosen_hinges)
            if score <= best_score:
                break
            best_score = score
        return float(best_score)

    def _propose_hinge(self, log_probabilities: np.ndarray, chosen_hinges: list[int]) -> tuple[int, float]:
        """Return the hinge that seems to explain most of any level's residuals, and its gain in nats."""
        features = self._features
        probabilities = np.exp(log_probabilities)
        residuals = np.equal.outer(np.arange(self._levels), self._codes[: features.rows]) - probabilities
        inputs = self._numeric_features + chosen_hinges
        input_covariance = features.covariance[np.ix_(inputs, inputs)] + _JITTER * np.eye(len(inputs))
        slopes = np.linalg.solve(input_covariance, features.covariance[np.ix_(inputs, self._hinges)])
        partial_hinges = features.fitted[self._hinges] - slopes.T @ features.fitted[inputs]
        gradients = partial_hinges @ residuals.T
        information = partial_hinges**2 @ (probabilities * (1 - probabilities)).T + _MIN_INFORMATION
        gains = (gradients**2 / information).max(axis=1) / 2
        return self._hinges[int(gains.argmax())], float(gains.max())

    def _compute_log_likelihoods(self, tilted: bool) -> np.ndarray:
        """Return the log-likelihood of each data row, fitted or held out."""
        log_probabilities = self._predict_log_probabilities(tilted)
        return np.asarray(log_probabilities[self._codes, np.arange(len(self._codes))])

    def _predict_log_probabilities(self, tilted: bool, hinges: Sequence[int] = ()) -> np.ndarray:
        """Return the log probability of each level in each data row, by the table alone or with the tilt."""
        smoothed = self._counts + self._stratum_smoothing / self._levels
        offsets = np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T[:, self._strata]
        if not tilted:
            return np.asarray(offsets)
        inputs = [*self._numeric_features, *hinges]
        if len(self._indicators) * (self._levels - 1) <= _MAX_INDICATOR_PARAMETERS:
            # With the indicators, the tilt can undo what the table credits to the wrong parent.
            inputs = self._indicators + inputs
        regressors = np.vstack([np.ones(len(self._codes)), self._features.values[inputs]])
        rows = self._features.rows
        weights = _fit_logistic_weights(offsets[:, :rows], regressors[:, :rows], self._codes[:rows])
        return _compute_log_softmax(offsets, weights, regressors)


def _compute_log_softmax(offsets: np.ndarray, weights: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the log probabilities of a multinomial logistic regression with offsets."""
    logits = weights @ regressors
    logits += offsets
    logits -= logits.max(axis=0)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=0)))


def _fit_logistic_weights(offsets: np.ndarray, regressors: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Fit a multinomial logistic regression by Newton's method, and return a row of weights for each level."""
    levels = len(offsets)
    observed = np.equal.outer(np.arange(levels), codes).astype(float)
    weights = np.zeros((levels, len(regressors)))
    step = np.zeros_like(weights)
    best_objective = -np.inf
    for _ in range(_MAX_NEWTON_STEPS):
        trial = weights + step
        log_probabilities = _compute_log_softmax(offsets, trial, regressors)
        objective = np.vdot(observed, log_probabilities) - _L2_PENALTY / 2 * np.vdot(trial, trial)
        if objective < best_objective:
            step /= 2
            continue
        weights += step
        best_objective = objective
        probabilities = np.exp(log_probabilities)
        gradient = (observed - probabilities) @ regressors.T - _L2_PENALTY * weights
        curvature = _compute_curvature(probabilities, regressors)
        step[:] = np.linalg.solve(curvature, gradient.ravel()).reshape(weights.shape)
        if np.vdot(gradient, step) < _MIN_NEWTON_DECREMENT:
            return weights + step
    return weights


def _compute_curvature(probabilities: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return minus the Hessian of the penalised log-likelihood, with the weights in order of level."""
    levels = len(probabilities)
    size = len(regressors)
    weighted = (probabilities[:, None] * regressors).reshape(levels * size, -1)
    curvature = _L2_PENALTY * np.eye(levels * size) - weighted @ weighted.T
    blocks = curvature.reshape(levels, size, levels, size)
    diagonal = np.arange(levels)
    blocks[diagonal, :, diagonal] += (weighted @ regressors.T).reshape(levels, size, size)
    return np.asarray(curvature)


def _number_strata(features: Features, parents: Sequence[int]) -> np.ndarray:
    """Return a number for each data row's combination of levels. The numbers stay below the number of rows."""
    strata = np.zeros(features.values.shape[1], np.intp)
    stratum_count = 1
    for parent in parents:
        strata = strata * features.count_levels(parent) + features.codes[parent]
        stratum_count *= features.count_levels(parent)
        if stratum_count > len(strata):
            distinct, strata = np.unique(strata, return_inverse=True)
            stratum_count = len(distinct)
    return strata
