"""The comparison of two mean outcomes under a model, and its standard error."""

import math
from collections.abc import Callable

import numpy as np

from causal_tasks.effects.estimators.outcome_model import OutcomeModel
from causal_tasks.effects.estimators.sample import Estimate, Sample, UnsupportedError
from causal_tasks.effects.estimators.selection import orthonormalise, project_out
from causal_tasks.effects.estimators.variance import estimate_variance


class Contrast:
    """The effect that a model implies, to which any weights on its residuals can add a correction.

    Each of the two means is the observed mean outcome, plus the mean change that the model predicts for that setting.

    Args:
        model: Of the outcome.

    Raises:
        UnsupportedError: If a mean lies where the scale has no value, as a ratio has none for a mean below 0.
    """

    def __init__(self, model: OutcomeModel) -> None:
        self.model = model
        sample = model.sample
        fitted, self._slopes = model.predict(sample.cause)
        predictions = [model.predict(cause) for cause in sample.settings]
        self._setting_slopes = [slopes for _, slopes in predictions]
        self.changes = predictions[1][0] - predictions[0][0]
        outcomes = [sample.outcome + mean - fitted for mean, _ in predictions]
        means = [float(sample.shares @ each) for each in outcomes]
        (baseline, baseline_slope), (compared, compared_slope) = (_rescale(sample, mean) for mean in means)
        self._value = compared - baseline
        self._factors = -baseline_slope, compared_slope
        # Which rows were drawn matters too, if the effect differs between them.
        parts = zip(self._factors, outcomes, means, strict=True)
        self._sampling = sample.shares * sum(factor * (each - mean) for factor, each, mean in parts)
        self.weights = model.find_weights(self.find_gradient(model.make_design))

    def find_gradient(self, make_terms: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the effect's gradient in the coefficients of some terms, whether or not the model has them."""
        sample = self.model.sample
        observed = (sample.shares * self._slopes) @ make_terms(sample.cause)
        parts = zip(self._factors, self._setting_slopes, sample.settings, strict=True)
        changes = (
            factor * ((sample.shares * slopes) @ make_terms(cause) - observed) for factor, slopes, cause in parts
        )
        return np.asarray(sum(changes))

    def correct(self, weights: np.ndarray) -> float:
        """Return the effect with the residuals added under those weights."""
        return self._value + float(weights @ self.model.residuals)

    def estimate(self, weights: np.ndarray) -> Estimate:
        """Return that value with its standard error."""
        model = self.model
        sample = model.sample
        variance, freedom = estimate_variance(model, weights, self._sampling)
        cause = sample.cause if sample.compared is None else (sample.cause == sample.compared[1]) * 1.0
        others = orthonormalise(sample.fixed_terms.remove(model.covariate_terms))
        explained = (sample.shares @ self.changes) * np.linalg.norm(
            project_out(others, sample.fixed_terms.remove(cause))
        )
        robustness = measure_robustness(explained, model.residuals)
        return Estimate(self.correct(weights), math.sqrt(variance), freedom, sample.rows, robustness)


def measure_robustness(explained: float, residuals: np.ndarray) -> float:
    """Return Cinelli and Hazlett's (2020) robustness value, from the length of what the cause explains."""
    ratio = explained**2 / max(residuals @ residuals, 1e-300)
    return float(2 / (1 + math.sqrt(1 + 4 / ratio))) if ratio else 0.0


def _rescale(sample: Sample, mean: float) -> tuple[float, float]:
    """Return a mean on the scale on which means are subtracted, and that function's slope."""
    if sample.scale == "difference":
        return mean, 1.0
    if mean <= 1e-12 * sample.outcome.max() or (sample.scale == "odds_ratio" and mean >= 1 - 1e-12):
        raise UnsupportedError(
            f"One of the two mean outcomes is estimated at {mean:.3g}, which allows no such ratio. "
            "Use the `scale` 'difference'."
        )
    if sample.scale == "ratio":
        return math.log(mean), 1 / mean
    return math.log(mean / (1 - mean)), 1 / (mean * (1 - mean))
