"""This module computes the gamma distribution's upper tail on a log scale."""

import math

from scipy.special import gammaincc

# A smaller probability is close to underflow.
_MIN_DIRECT_TAIL = 1e-250
# That far out, x exceeds the shape by enough that this many terms settle the continued fraction.
_FRACTION_TERMS = 30


def compute_log_gamma_tail(shape: float, x: float) -> float:
    """Return log P(X > x) for X ~ Gamma(shape, 1). It is finite however small the probability is."""
    tail = float(gammaincc(shape, x))
    if tail > _MIN_DIRECT_TAIL:
        return math.log(tail)
    # This is Legendre's continued fraction.
    fraction = 0.0
    for term in range(_FRACTION_TERMS, 0, -1):
        fraction = term * (term - shape) / (x + 2 * term + 1 - shape - fraction)
    return shape * math.log(x) - x - math.lgamma(shape) - math.log(x + 1 - shape - fraction)
