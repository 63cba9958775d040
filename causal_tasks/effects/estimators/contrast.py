"""A contrast compares the two mean outcomes that a model predicts under two interventions."""

import math

import numpy as np

from causal_tasks.effects.estimators.outcome_model import EffectTerm, OutcomeModel
from causal_tasks.effects.estimators.sample import Estimate, Sample, UnsupportedError
from causal_tasks.effects.estimators.terms.selection import TINY, orthonormalise, project_out
from causal_tasks.effects.estimators.variance import estimate_variance

# A mean this close to 0, or for odds to 1, is taken to lie there.
_BOUNDARY_TOLERANCE = 1e-12


class Contrast:
    """A `Contrast` is the effect that a model implies. Any weights on the model's residuals can add a correction.

    Each of the two means is the observed mean outcome, plus the mean change that the model predicts for that
    intervention.

    Args:
        model: The fitted model of the outcome.

    Attributes:
        row_effects: The difference between the two predictions in each row.
        weights: The weight of each row's residual in the model's own estimate.

    Raises:
        UnsupportedError: If a mean lies where the scale has no value, as a ratio has none for a mean below 0.
    """

    def __init__(self, model: OutcomeModel) -> None:
        self.model = model
        sample = model.sample
        observed = model.predict(sample.cause)
        baseline, treated = (model.predict(cause) for cause in sample.interventions)
        self._observed_slopes = observed.slopes
        self._intervention_slopes = (baseline.slopes, treated.slopes)
        self.row_effects = treated.means - baseline.means

        baseline_outcomes = sample.outcome + baseline.means - observed.means
        treated_outcomes = sample.outcome + treated.means - observed.means
        baseline_mean = float(sample.row_shares @ baseline_outcomes)
        treated_mean = float(sample.row_shares @ treated_outcomes)
        baseline_value, baseline_derivative = _rescale_mean(sample, baseline_mean)
        treated_value, treated_derivative = _rescale_mean(sample, treated_mean)
        self._value = treated_value - baseline_value
        # These are the effect's derivatives in the two means, for the delta method.
        self._derivatives = (-baseline_derivative, treated_derivative)

        # Which rows were drawn matters too, if the effect differs between them.
        baseline_influence = baseline_derivative * (baseline_outcomes - baseline_mean)
        treated_influence = treated_derivative * (treated_outcomes - treated_mean)
        self._sampling_influence = sample.row_shares * (treated_influence - baseline_influence)
        self.weights = model.compute_residual_weights(self.compute_gradient(model.make_design))

    def compute_gradient(self, make_terms: EffectTerm) -> np.ndarray:
        """Return the effect's gradient in the coefficients of some terms, whether or not the model has them."""
        sample = self.model.sample
        observed = (sample.row_shares * self._observed_slopes) @ make_terms(sample.cause)
        gradient = np.zeros_like(observed)
        for derivative, slopes, cause in zip(
            self._derivatives, self._intervention_slopes, sample.interventions, strict=True
        ):
            gradient += derivative * ((sample.row_shares * slopes) @ make_terms(cause) - observed)
        return np.asarray(gradient)

    def compute_corrected_value(self, weights: np.ndarray) -> float:
        """Return the model's effect plus the weighted sum of its residuals."""
        return self._value + float(weights @ self.model.residuals)

    def estimate(self, weights: np.ndarray) -> Estimate:
        """Return the effect, corrected under these weights, with its standard error."""
        variance, degrees_of_freedom = estimate_variance(self.model, weights, self._sampling_influence)
        return Estimate(
            value=self.compute_corrected_value(weights),
            standard_error=math.sqrt(variance),
            degrees_of_freedom=degrees_of_freedom,
            rows=self.model.sample.rows,
            robustness=self._measure_robustness(),
        )

    def _measure_robustness(self) -> float:
        """Return Cinelli and Hazlett's (2020) robustness value."""
        model = self.model
        sample = model.sample
        covariate_basis = orthonormalise(sample.fixed_terms.remove(model.covariate_terms))
        treatment_residuals = project_out(covariate_basis, sample.fixed_terms.remove(sample.treatment))
        explained_length = (sample.row_shares @ self.row_effects) * np.linalg.norm(treatment_residuals)
        # This is Cohen's partial f squared.
        f_squared = explained_length**2 / max(model.residuals @ model.residuals, TINY)
        if not f_squared:
            return 0.0
        return float(2 / (1 + math.sqrt(1 + 4 / f_squared)))


def _rescale_mean(sample: Sample, mean: float) -> tuple[float, float]:
    """Return a mean on the scale on which means are subtracted, and the derivative of that transformation."""
    if sample.scale == "difference":
        return mean, 1.0
    is_too_low = mean <= _BOUNDARY_TOLERANCE * sample.outcome.max()
    is_too_high = sample.scale == "odds_ratio" and mean >= 1 - _BOUNDARY_TOLERANCE
    if is_too_low or is_too_high:
        raise UnsupportedError(
            f"One of the two mean outcomes is estimated at {mean:.3g}, which allows no such ratio. "
            "Use the `scale` 'difference'."
        )
    if sample.scale == "ratio":
        return math.log(mean), 1 / mean
    return math.log(mean / (1 - mean)), 1 / (mean * (1 - mean))
