"""This module computes probabilities under the standard normal distribution."""

import math

import numpy as np
import torch
from torch import Tensor

LOG_SQRT_TWO_PI = math.log(math.tau) / 2
# These finite numbers stand for infinity at the open end of a standardised interval, and for a probability of 0.
OPEN_END = 1e4
_MIN_PROBABILITY = 1e-300


def compute_log_density(noise: Tensor) -> Tensor:
    """Return the standard normal's log-density at each value."""
    return -0.5 * noise * noise - LOG_SQRT_TWO_PI


def compute_log_mass(low: Tensor, high: Tensor) -> Tensor:
    """Return the log of the standard normal's probability between `low` and `high`."""
    # An interval above 0 is mirrored, because the distribution function keeps its digits only in the lower tail.
    is_mirrored = low > 0
    log_cdf_low = torch.special.log_ndtr(torch.where(is_mirrored, -high, low))
    log_cdf_high = torch.special.log_ndtr(torch.where(is_mirrored, -low, high))
    log_ratio = (log_cdf_low - log_cdf_high).clamp(max=-torch.finfo(low.dtype).eps)
    return log_cdf_high + (-log_ratio.expm1()).log()


def compute_cdf(noise: Tensor) -> Tensor:
    """Return the probability below each value, with all its digits in the lower tail."""
    return torch.special.erfc(-noise / math.sqrt(2)) / 2


def find_noise(below: Tensor, above: Tensor) -> Tensor:
    """Return the value that has these probabilities below and above it. The smaller one is used, being more exact."""
    distances = -torch.special.ndtri(torch.minimum(below, above).clamp(_MIN_PROBABILITY, 0.5))
    return torch.where(below < above, -distances, distances)


def draw_truncated(low: Tensor, high: Tensor, rng: np.random.Generator) -> Tensor:
    """Draw from the standard normal, truncated to each interval."""
    # An interval above 0 is mirrored, because the distribution function keeps its digits only in the lower tail.
    sign = torch.where(low > 0, -1.0, 1.0)
    quantiles = compute_cdf(sign * low).lerp(compute_cdf(sign * high), torch.tensor(rng.random(len(low))))
    noise = sign * torch.special.ndtri(quantiles)
    # So far out that the quantiles underflow to 0, the nearer end has all the probability.
    nearer_end = torch.where(low > 0, low, high)
    return torch.where(noise.isfinite(), noise, nearer_end)
