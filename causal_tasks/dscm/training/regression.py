"""This module fits the mean of a continuous node: a line, and a smooth curve too if the data call for one."""

from typing import NamedTuple

import numpy as np

from causal_tasks.dscm.mechanisms.curves import Curve
from causal_tasks.dscm.training.patterns import Basis, finds_changing_scale

# The curve is fitted to no more rows than this. They come in random order, and the network then trains on all.
_MAX_CURVE_ROWS = 20_000
_PENALTY_ITERATIONS = 12
# The search for penalties ends once it moves the fit by less than this many degrees of freedom.
_FREEDOM_TOLERANCE = 0.3
# The penalties stay within these multiples of the number of rows. The line has the least.
_MIN_PENALTY = 1e-12
_MAX_PENALTY = 1e4
_FIRST_PENALTY = 1e-4
_MAX_LEVERAGE = 0.9
# A residual beyond this many typical ones counts only as much as one at that distance (Huber's rule).
_OUTLIER_DISTANCE = 3.5
# This share of the mean absolute residual is added before a logarithm, so that no row gets a vast weight.
_SCALE_FLOOR = 0.1


class Regression(NamedTuple):
    """A `Regression` is a fitted mean.

    Attributes:
        centre: The line's intercept.
        slopes: The line's slope along each feature.
        curve: What is added to the line, if anything.
        residuals: Each row's residual as if the row had been left out, so that the fit cannot flatter itself.
    """

    centre: float
    slopes: np.ndarray
    curve: Curve | None
    residuals: np.ndarray


def fit_mean(basis: Basis, targets: np.ndarray, training_rows: int) -> tuple[Regression, bool]:
    """Fit the mean twice, the second time with less weight on outliers and on rows whose noise is large.

    Args:
        basis: The features of the training rows and then the validation rows, and smooth functions of them.
        targets: The value of each of those rows.
        training_rows: The number of training rows.

    Returns:
        The fit, and whether it leaves a pattern for a network to learn.
    """
    weights = np.ones(len(targets))
    fit = _fit_line(basis, targets, weights)
    if not len(basis.features):
        return fit, False
    ridge = None
    if basis.finds_curve(fit.residuals, _weigh_outliers(fit.residuals)):
        ridge = _Ridge(basis)
        fit = ridge.fit(targets, weights)
    has_changing_scale = finds_changing_scale(basis, fit.residuals)
    scales = weights
    if has_changing_scale:
        ridge = ridge or _Ridge(basis)
        scales = _estimate_scales(ridge, fit.residuals)
    weights = _weigh_outliers(fit.residuals / scales) / scales**2
    weights /= weights.mean()
    line = _fit_line(basis, targets, weights)
    if not (fit.curve or basis.finds_curve(line.residuals, weights)):
        return line, has_changing_scale
    ridge = ridge or _Ridge(basis)
    fit = ridge.fit(targets, weights)
    # Rows of one group resemble each other, so a curve can look good by learning the groups. Validation shows that.
    if ridge.is_worse_than_line(targets, weights, training_rows):
        return line, True
    return fit, finds_changing_scale(basis, fit.residuals) or basis.finds_curve(fit.residuals, weights)


class _Ridge:
    """A `_Ridge` regresses on a line and a basis. Each term's penalty maximises the marginal likelihood."""

    def __init__(self, basis: Basis) -> None:
        self._basis = basis
        line = _make_line_design(basis)
        self._line_size = len(line)
        blocks = range(0, line.shape[1], _MAX_CURVE_ROWS)
        functions = np.hstack([basis.evaluate(slice(start, start + _MAX_CURVE_ROWS)) for start in blocks])
        self._design = np.vstack([line, functions])
        self._penalties = np.empty(0)

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> Regression:
        """Choose the penalties by MacKay's updates, and return the fit."""
        centre = targets.mean()
        self._choose_penalties((targets - centre)[:_MAX_CURVE_ROWS], weights[:_MAX_CURVE_ROWS])
        coefficients, residuals = _solve(self._design, targets - centre, weights, self._penalties)
        curve = Curve(self._basis.centres, self._basis.rates, self._basis.to_kernels @ coefficients[self._line_size :])
        return Regression(centre + coefficients[0], coefficients[1 : self._line_size], curve, residuals)

    def is_worse_than_line(self, targets: np.ndarray, weights: np.ndarray, training_rows: int) -> bool:
        """Return whether, when fitted to the training rows, the curve predicts the others worse than the line."""
        errors = []
        centred = targets - targets.mean()
        fitted = slice(min(training_rows, _MAX_CURVE_ROWS))
        for size in (self._line_size, len(self._design)):
            design = self._design[:size]
            coefficients, _ = _solve(design[:, fitted], centred[fitted], weights[fitted], self._penalties[:size])
            residuals = centred[training_rows:] - coefficients @ design[:, training_rows:]
            errors.append(weights[training_rows:] * residuals**2)
        losses = errors[1] - errors[0]
        return bool(losses.mean() > losses.std() / np.sqrt(len(losses)))

    def _choose_penalties(self, targets: np.ndarray, weights: np.ndarray) -> None:
        rows = len(targets)
        design = self._design[:, :rows]
        gram = (design * weights) @ design.T
        moments = design @ (weights * targets)
        terms = self._basis.terms
        penalties = np.full(len(design), _MIN_PENALTY * rows)
        smooth = slice(self._line_size, None)
        penalties[smooth] = _FIRST_PENALTY * rows
        freedoms = np.zeros(len(design))
        for _ in range(_PENALTY_ITERATIONS):
            inverse = np.linalg.inv(gram + np.diag(penalties))
            coefficients = inverse @ moments
            earlier_freedoms = freedoms
            freedoms = np.clip(1 - penalties * inverse.diagonal(), 0, 1)
            if np.abs(freedoms - earlier_freedoms).sum() < _FREEDOM_TOLERANCE:
                break
            variance = weights @ (targets - coefficients @ design) ** 2 / max(rows - freedoms.sum(), 1)
            squares = np.bincount(terms, coefficients[smooth] ** 2) + np.finfo(float).tiny
            updated = np.minimum(variance * np.bincount(terms, freedoms[smooth]), _MAX_PENALTY * rows * squares)
            penalties[smooth] = np.maximum(updated / squares, _MIN_PENALTY * rows)[terms]
        self._penalties = penalties


def _make_line_design(basis: Basis) -> np.ndarray:
    return np.vstack([np.ones(basis.features.shape[1]), basis.features])


def _fit_line(basis: Basis, targets: np.ndarray, weights: np.ndarray) -> Regression:
    design = _make_line_design(basis)
    centre = targets.mean()
    coefficients, residuals = _solve(design, targets - centre, weights, np.zeros(len(design)))
    return Regression(centre + coefficients[0], coefficients[1:], None, residuals)


def _solve(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of a weighted ridge regression, and its leave-one-out residuals."""
    weighted = design * weights
    if penalties.any():
        projection = np.linalg.inv(weighted @ design.T + np.diag(penalties)) @ weighted
    else:
        # The Gram matrix of nearly collinear parents would lose half of the digits.
        projection = np.linalg.pinv((design * np.sqrt(weights)).T, rcond=_MIN_PENALTY) * np.sqrt(weights)
    coefficients = projection @ targets
    leverages = np.minimum(np.einsum("ij,ij->j", projection, design), _MAX_LEVERAGE)
    return coefficients, (targets - coefficients @ design) / (1 - leverages)


def _weigh_outliers(residuals: np.ndarray) -> np.ndarray:
    distances = np.abs(residuals - np.median(residuals))
    limit = _OUTLIER_DISTANCE * np.median(distances)
    return np.asarray(limit / np.maximum(distances, limit)) if limit else np.ones(len(residuals))


def _estimate_scales(ridge: _Ridge, residuals: np.ndarray) -> np.ndarray:
    """Return a smooth estimate of the size of each row's noise."""
    sizes = np.abs(residuals)
    log_sizes = np.log(sizes + _SCALE_FLOOR * sizes.mean() + np.finfo(float).tiny)
    estimates = log_sizes - ridge.fit(log_sizes, np.ones(len(sizes))).residuals
    return np.asarray(np.exp(np.clip(estimates, *np.quantile(estimates, [0.02, 1])) - estimates.mean()))
