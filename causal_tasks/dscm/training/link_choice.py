"""This module chooses the scale on which a bounded number is modelled."""

import math

import numpy as np
import torch

from causal_tasks.dscm.mechanisms.links import Link
from causal_tasks.dscm.structure.support import Support
from causal_tasks.dscm.training.patterns import Basis

# The plain link bends only this close to a bound, as a share of the standard deviation.
_PLAIN_SOFTNESS = 0.02
# A softer link suits values that would have crossed the bound, had they not been cut off.
_MIDDLE_SOFTNESS = 0.5
# A logarithm turns straight at this multiple of the largest value.
_KNEE = 2.0
# Another link replaces the plain one only if it gains this many nats in all, since it changes every extrapolation.
_MIN_GAIN = 5.0
# A spline can give noise any shape, so normality counts only for this share of a link's score. Without
# parents it is all that tells links apart.
_NORMALITY_SHARE = 0.1


def make_plain_link(support: Support, values: np.ndarray) -> Link:
    """Return the link that keeps values within their bounds, and all but leaves these ones as they are."""
    if support.step or support.atoms:
        return Link()
    nearest_gap = min(values.min() - support.lower, support.upper - values.max())
    spread = values.std() or min(nearest_gap, 1.0)
    # The map differs from the identity by exp(-gap / softness), which is below rounding for these values.
    return Link(support.lower, support.upper, min(_PLAIN_SOFTNESS * spread, nearest_gap / 40))


def list_links(support: Support, values: np.ndarray) -> list[Link]:
    """Return the links that suit a support, the plain one first."""
    plain = make_plain_link(support, values)
    if support.step:
        # The intervals at the bounds are open, so only a count's long tail calls for a link.
        return [plain, _make_pure_link(-support.step, math.inf, values)] if support.lower >= 0 else [plain]
    if math.isinf(plain.lower) and math.isinf(plain.upper):
        return [plain]
    middle = plain._replace(softness=_MIDDLE_SOFTNESS * values.std() or 1.0)
    return [plain, middle, _make_pure_link(plain.lower, plain.upper, values)]


def _make_pure_link(lower: float, upper: float, values: np.ndarray) -> Link:
    """Return the logarithm of the distance from one bound, or the logit between two."""
    if math.isfinite(upper - lower):
        return Link(lower, upper, math.inf)
    largest_gap = values.max() - lower if math.isfinite(lower) else upper - values.min()
    return Link(lower, upper, math.inf, _KNEE * largest_gap)


def choose_link(links: list[Link], values: np.ndarray, basis: Basis) -> Link:
    """Return the link under which the values are closest to a smooth function of the parents plus noise."""
    if len(links) == 1:
        return links[0]
    mapped, log_slopes = zip(*(link.apply(torch.tensor(values)) for link in links), strict=True)
    residuals = basis.remove_trends(torch.stack(mapped, 1).numpy())
    rows = len(residuals)
    log_spreads = np.log(residuals.std(axis=0) + np.finfo(float).tiny)
    share = _NORMALITY_SHARE if len(basis.features) else 1
    entropies = share * log_spreads + (1 - share) * _estimate_entropies(residuals)
    scores = torch.stack(log_slopes, 1).numpy()[:rows].sum(axis=0) - rows * entropies
    scores[0] += _MIN_GAIN
    return links[int(scores.argmax())]


def _estimate_entropies(columns: np.ndarray) -> np.ndarray:
    """Return each column's entropy up to a constant, from the spacings of its sorted values (Vasicek, 1976)."""
    ordered = np.sort(columns, axis=0)
    positions = np.arange(len(ordered))
    window = round(math.sqrt(len(ordered)))
    spacings = ordered[np.minimum(positions + window, len(ordered) - 1)] - ordered[np.maximum(positions - window, 0)]
    return np.asarray(np.log(spacings + np.finfo(float).tiny).mean(axis=0))
