"""A generalised linear model of the outcome predicts it under any value of the cause."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from causal_tasks.effects.estimators.sample import Sample
from causal_tasks.effects.estimators.terms.selection import ROUNDING_ERROR, project_out

Link = Literal["identity", "logit", "log"]
# An effect term takes a value of the cause for each row, and returns one or more columns.
EffectTerm = Callable[[np.ndarray], np.ndarray]

# A weak prior with this precision keeps each coefficient finite where an arm has no events.
_PRIOR_PRECISION = 0.2
# No row's weight falls below this share of the largest, since weights are divided by.
_MIN_RELATIVE_WEIGHT = 1e-8
# The linear predictor of the log link is capped, so that predictions beyond the data do not overflow.
_MAX_EXPONENT = 30


class Prediction(NamedTuple):
    """A `Prediction` holds each row's mean outcome, and the slope of that mean in the linear predictor."""

    means: np.ndarray
    slopes: np.ndarray


class OutcomeModel:
    """An `OutcomeModel` holds a fit of the outcome, and the weighted least-squares problem at that fit.

    Args:
        sample: The rows. If they have fixed blocks, the link must be the identity.
        covariate_terms: A column for each term that does not depend on the cause.
        effect_terms: The terms that depend on the cause.
        link: The link function. `logit` is for an outcome of two values, and `log` for one that is never negative.

    Attributes:
        residuals: The outcome minus its fitted mean.
        root_weights: The square root of each row's weight in the least-squares problem.
        basis: An orthonormal basis of the model's terms, as `weigh` returns them.
    """

    def __init__(
        self, sample: Sample, covariate_terms: np.ndarray, effect_terms: Sequence[EffectTerm], link: Link = "identity"
    ) -> None:
        self.sample = sample
        self.covariate_terms = covariate_terms
        self.effect_terms = effect_terms
        self.link = link
        self._observed_design = self.make_design(sample.cause)
        if link == "identity":
            self._decompose_design(np.ones(sample.rows))
            outcome = sample.fixed_terms.remove(sample.outcome)
            self._coefficients = self._basis_to_coefficients @ (self.basis.T @ outcome)
            self.residuals = project_out(self.basis, outcome)
        else:
            self._coefficients = self._fit_with_link()
            means, slopes = self.predict(sample.cause)
            self._decompose_design(np.sqrt(np.maximum(slopes, _MIN_RELATIVE_WEIGHT * slopes.max())))
            self.residuals = sample.outcome - means

    @property
    def pearson_residuals(self) -> np.ndarray:
        """These are the residuals as they stand in the least-squares problem."""
        return np.asarray(self.residuals / self.root_weights)

    def make_design(self, cause: np.ndarray) -> np.ndarray:
        """Return a constant and all terms as columns, with the cause at these values."""
        effect_columns = [term(cause) for term in self.effect_terms]
        return np.column_stack([np.ones(len(cause)), self.covariate_terms, *effect_columns])

    def predict(self, cause: np.ndarray) -> Prediction:
        """Predict each row's outcome, with the cause at these values."""
        outcome = self.sample.outcome
        design = self.make_design(cause)
        if self.link == "identity":
            change = (design - self._observed_design) @ self._coefficients
            return Prediction(outcome - self.residuals + change, np.ones(len(cause)))
        predictor = design @ self._coefficients
        if self.link == "log":
            means = outcome.mean() * np.exp(np.minimum(predictor, _MAX_EXPONENT))
            return Prediction(means, slopes=means)
        probabilities = expit(predictor)
        span = np.ptp(outcome)
        return Prediction(outcome.min() + span * probabilities, span * probabilities * (1 - probabilities))

    def weigh(self, columns: np.ndarray) -> np.ndarray:
        """Return columns as they stand in the least-squares problem: without the fixed terms, or else weighted."""
        if self.link == "identity":
            return self.sample.fixed_terms.remove(columns)
        return columns * self.root_weights[:, None]

    def compute_residual_weights(self, gradient: np.ndarray) -> np.ndarray:
        """Return the weight of each row's residual in a quantity that has this gradient in the coefficients."""
        return np.asarray(self.basis @ (self._basis_to_coefficients.T @ gradient) / self.root_weights)

    def _decompose_design(self, root_weights: np.ndarray) -> None:
        """Set the weights, and find the basis of the design under them."""
        self.root_weights = root_weights
        basis, lengths, directions = np.linalg.svd(self.weigh(self._observed_design), full_matrices=False)
        is_kept = lengths > ROUNDING_ERROR * np.linalg.norm(root_weights)
        self.basis = basis[:, is_kept]
        self._basis_to_coefficients = directions[is_kept].T / lengths[is_kept]

    def _fit_with_link(self) -> np.ndarray:
        """Return the coefficients of a logistic or Poisson regression, with the intercept first."""
        outcome = self.sample.outcome
        terms = self._observed_design[:, 1:]
        if self.link == "logit":
            model = LogisticRegression(C=1 / _PRIOR_PRECISION, solver="newton-cholesky", tol=1e-8)
            model.fit(terms, outcome > outcome.min())
        else:
            model = PoissonRegressor(alpha=_PRIOR_PRECISION / len(outcome), solver="newton-cholesky", tol=1e-8)
            model.fit(terms, outcome / outcome.mean())
        return np.r_[model.intercept_, model.coef_.ravel()]
