"""A generalised linear model of the outcome, which can predict it under any value of the cause."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from causal_tasks.effects.estimators.sample import Sample

Link = Literal["identity", "logit", "log"]
# Gives columns for all rows, under the given values of the cause.
EffectTerm = Callable[[np.ndarray], np.ndarray]

_ROUNDING = 1e-10
# The precision of a weak prior on each coefficient, which keeps it finite where an arm has no events.
_PRIOR_PRECISION = 0.2
_MIN_SLOPE = 1e-8
_MAX_EXPONENT = 30


class OutcomeModel:
    """The fit, and the geometry of its least-squares problem.

    Columns in that problem are weighted by `roots` and have lost the sample's fixed terms. `basis` spans them.

    Args:
        sample: The rows. With fixed terms, the link must be the identity.
        covariate_terms: Rows by terms that do not depend on the cause.
        effect_terms: Those that do.
        link: `logit` is for an outcome of two values, and `log` for one that is never negative.
    """

    def __init__(
        self, sample: Sample, covariate_terms: np.ndarray, effect_terms: Sequence[EffectTerm], link: Link = "identity"
    ) -> None:
        self.sample = sample
        self.covariate_terms = covariate_terms
        self.effect_terms = effect_terms
        self.link = link
        design = self.make_design(sample.cause)
        self._observed = design
        if link == "identity":
            self._decompose(design, np.ones(sample.rows))
            outcome = sample.fixed_terms.remove(sample.outcome)
            self._coefficients = self._inverse @ (self.basis.T @ outcome)
            self.residuals = outcome - self.basis @ (self.basis.T @ outcome)
        else:
            self._coefficients = self._fit_link(design)
            fitted, slopes = self.predict(sample.cause)
            self._decompose(design, np.sqrt(np.maximum(slopes, _MIN_SLOPE * slopes.max())))
            self.residuals = sample.outcome - fitted

    def make_design(self, cause: np.ndarray) -> np.ndarray:
        """Return all terms, with the cause at those values."""
        effects = (term(cause) for term in self.effect_terms)
        return np.column_stack([np.ones(len(cause)), self.covariate_terms, *effects])

    def predict(self, cause: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's mean outcome under those values, and its slope in the linear predictor."""
        outcome = self.sample.outcome
        design = self.make_design(cause)
        if self.link == "identity":
            change = (design - self._observed) @ self._coefficients
            return outcome - self.residuals + change, np.ones(len(cause))
        predictor = design @ self._coefficients
        if self.link == "log":
            mean = outcome.mean() * np.exp(np.minimum(predictor, _MAX_EXPONENT))
            return mean, mean
        chance = expit(predictor)
        return outcome.min() + np.ptp(outcome) * chance, np.ptp(outcome) * chance * (1 - chance)

    def weigh(self, columns: np.ndarray) -> np.ndarray:
        """Return columns as they stand in the least-squares problem."""
        return self.sample.fixed_terms.remove(columns) if self.link == "identity" else columns * self.roots[:, None]

    def find_weights(self, gradient: np.ndarray) -> np.ndarray:
        """Return the weight of each row's residual in a quantity with that gradient in the coefficients."""
        return np.asarray(self.basis @ (self._inverse.T @ gradient) / self.roots)

    def _decompose(self, design: np.ndarray, roots: np.ndarray) -> None:
        self.roots = roots
        basis, lengths, directions = np.linalg.svd(self.weigh(design), full_matrices=False)
        kept = lengths > _ROUNDING * np.linalg.norm(roots)
        self.basis = basis[:, kept]
        self._inverse = directions[kept].T / lengths[kept]

    def _fit_link(self, design: np.ndarray) -> np.ndarray:
        outcome = self.sample.outcome
        if self.link == "logit":
            model = LogisticRegression(C=1 / _PRIOR_PRECISION, solver="newton-cholesky", tol=1e-8)
            model.fit(design[:, 1:], outcome > outcome.min())
        else:
            model = PoissonRegressor(alpha=_PRIOR_PRECISION / len(outcome), solver="newton-cholesky", tol=1e-8)
            model.fit(design[:, 1:], outcome / outcome.mean())
        return np.r_[model.intercept_, model.coef_.ravel()]
