"""Weights on the residuals that guard an estimate against the curves and modifiers that its model left out.

They are a ridge estimate of the effect's Riesz representer (Chernozhukov, Newey and Singh, 2022). For a cause of two
levels that is the inverse of the propensity score, and the corrected estimate is the augmented one (AIPW).
"""

import math
from collections.abc import Sequence

import numpy as np

from causal_tasks.effects.estimators.contrast import Contrast
from causal_tasks.effects.estimators.outcome_model import EffectTerm
from causal_tasks.effects.estimators.sample import Estimate
from causal_tasks.effects.estimators.selection import project_out
from causal_tasks.effects.estimators.variance import estimate_variance

# Multiples of the model's own standard error. Exact balance can cost any amount, as when one unit more leaves the data.
_USUAL_COST = 1.13
_COST_IF_SHAPED = 1.5
_MAX_COST = 3.0
# The squared z score from which the dearer weights begin to count.
_DISAGREEMENT = 3.0
# Weights that remove less of the imbalance than this add only noise.
_MIN_USE = 0.1
_PENALTIES = np.geomspace(1e-8, 1e5, 400)


def estimate_balanced(contrast: Contrast, omitted: Sequence[EffectTerm], is_shaped: bool) -> Estimate:
    """Correct the model's effect with cheap weights, or with dearer ones as far as those disagree.

    Args:
        contrast: The model's effect.
        omitted: Terms that the true outcome may have, each of about unit variance.
        is_shaped: Whether the effect is known not to be constant. Its chosen shape is then in doubt too.
    """
    if not omitted:
        return contrast.estimate(contrast.weights)
    path = _RidgePath(contrast, omitted)
    cheap = path.find_weights(_COST_IF_SHAPED if is_shaped else _USUAL_COST)
    step = path.find_weights(_MAX_COST) - cheap
    variance = estimate_variance(contrast.model, step)[0] if step.any() else 0
    squared_z = (step @ contrast.model.residuals) ** 2 / variance if variance else 0
    if squared_z <= _DISAGREEMENT:
        return contrast.estimate(cheap)
    share = 1 - (_DISAGREEMENT / squared_z) ** 2
    # As in a posterior, the variance grows with the share itself and not with its square.
    found = contrast.estimate(cheap + math.sqrt(share) * step)
    return found._replace(value=contrast.correct(cheap + share * step))


class _RidgePath:
    """The weights under every penalty on the omitted terms."""

    def __init__(self, contrast: Contrast, omitted: Sequence[EffectTerm]) -> None:
        model = contrast.model
        self._own = contrast.weights
        self._roots = model.roots

        def make_terms(cause: np.ndarray) -> np.ndarray:
            return np.column_stack([term(cause) for term in omitted])

        columns = model.weigh(make_terms(model.sample.cause))
        imbalance = contrast.find_gradient(make_terms) - (self._own * self._roots) @ columns
        self._basis, lengths, directions = np.linalg.svd(project_out(model.basis, columns), full_matrices=False)
        penalties = _PENALTIES[:, None] * (self._roots @ self._roots)
        imbalance = directions @ imbalance
        self._coordinates = lengths * imbalance / (lengths**2 + penalties)
        self._costs = np.sqrt(1 + (self._coordinates**2).sum(axis=1) / ((self._own * self._roots) ** 2).sum())
        left = np.linalg.norm(imbalance * penalties / (lengths**2 + penalties), axis=1)
        self._uses = 1 - left / max(np.linalg.norm(imbalance), 1e-300)

    def find_weights(self, cost: float) -> np.ndarray:
        """Return the best balancing weights whose standard error is at most that multiple of the model's own."""
        affordable = np.flatnonzero(self._costs <= cost)
        if not len(affordable) or self._uses[affordable[0]] < _MIN_USE:
            return self._own
        return np.asarray(self._own + self._basis @ self._coordinates[affordable[0]] / self._roots)
