"""This module weights the residuals, to guard an estimate against the curves and modifiers that its model left out.

The weights are a ridge estimate of the effect's Riesz representer (Chernozhukov, Newey and Singh, 2022). For a cause
of two levels that is the inverse of the propensity score, and the corrected estimate is the augmented one (AIPW).

Balance has a cost, which is the factor by which the weights raise the model's own standard error. Exact balance can
cost any amount, as when one unit more of the cause leaves the data.
"""

import math
from collections.abc import Sequence

import numpy as np

from causal_tasks.effects.estimators.contrast import Contrast
from causal_tasks.effects.estimators.outcome_model import EffectTerm
from causal_tasks.effects.estimators.sample import Estimate
from causal_tasks.effects.estimators.terms.selection import TINY, project_out
from causal_tasks.effects.estimators.variance import estimate_variance

_CONSTANT_EFFECT_COST = 1.13
_VARYING_EFFECT_COST = 1.5
_MAX_COST = 3.0
# Costlier weights begin to count once they change the estimate by this squared z score.
_MAX_IGNORED_SQUARED_Z = 3.0
# Weights that remove a smaller share of the imbalance add only noise.
_MIN_REMOVED_SHARE = 0.1
_PENALTIES = np.geomspace(1e-8, 1e5, 400)


def estimate_balanced(contrast: Contrast, omitted_terms: Sequence[EffectTerm], effect_varies: bool) -> Estimate:
    """Correct the model's effect with cheap weights, and move towards costlier ones as far as those disagree.

    Args:
        contrast: The model's effect.
        omitted_terms: Terms that the true outcome may have, each of about unit variance.
        effect_varies: Whether the effect is known not to be constant. Its chosen shape is then in doubt too.
    """
    if not omitted_terms:
        return contrast.estimate(contrast.weights)
    path = _RidgePath(contrast, omitted_terms)
    cheap_weights = path.find_weights(_VARYING_EFFECT_COST if effect_varies else _CONSTANT_EFFECT_COST)
    step = path.find_weights(_MAX_COST) - cheap_weights
    squared_z = _compute_squared_z(contrast, step)
    if squared_z <= _MAX_IGNORED_SQUARED_Z:
        return contrast.estimate(cheap_weights)
    share = 1 - (_MAX_IGNORED_SQUARED_Z / squared_z) ** 2
    # As in a posterior, the variance grows with the share itself and not with its square.
    estimate = contrast.estimate(cheap_weights + math.sqrt(share) * step)
    return estimate._replace(value=contrast.compute_corrected_value(cheap_weights + share * step))


def _compute_squared_z(contrast: Contrast, step: np.ndarray) -> float:
    """Return the squared z score of the change that a step in the weights makes to the estimate."""
    if not step.any():
        return 0.0
    variance, _ = estimate_variance(contrast.model, step)
    if not variance:
        return 0.0
    return float((step @ contrast.model.residuals) ** 2 / variance)


class _RidgePath:
    """A `_RidgePath` holds the balancing weights under every penalty on the omitted terms."""

    def __init__(self, contrast: Contrast, omitted_terms: Sequence[EffectTerm]) -> None:
        model = contrast.model
        self._model_weights = contrast.weights
        self._root_weights = model.root_weights

        def make_terms(cause: np.ndarray) -> np.ndarray:
            return np.column_stack([term(cause) for term in omitted_terms])

        columns = model.weigh(make_terms(model.sample.cause))
        scaled_weights = self._model_weights * self._root_weights
        imbalance = contrast.compute_gradient(make_terms) - scaled_weights @ columns
        self._basis, lengths, directions = np.linalg.svd(project_out(model.basis, columns), full_matrices=False)
        imbalance = directions @ imbalance

        # From here on, each row belongs to one penalty, and the weakest comes first.
        penalties = _PENALTIES[:, None] * (self._root_weights @ self._root_weights)
        self._coordinates = lengths * imbalance / (lengths**2 + penalties)
        self._costs = np.sqrt(1 + (self._coordinates**2).sum(axis=1) / (scaled_weights**2).sum())
        remaining_imbalance = np.linalg.norm(imbalance * penalties / (lengths**2 + penalties), axis=1)
        self._removed_shares = 1 - remaining_imbalance / max(np.linalg.norm(imbalance), TINY)

    def find_weights(self, max_cost: float) -> np.ndarray:
        """Return the best balancing weights whose standard error is at most `max_cost` times the model's own."""
        affordable = np.flatnonzero(self._costs <= max_cost)
        if not len(affordable) or self._removed_shares[affordable[0]] < _MIN_REMOVED_SHARE:
            return self._model_weights
        return np.asarray(self._model_weights + self._basis @ self._coordinates[affordable[0]] / self._root_weights)
