"""This module computes log-probabilities under the standard normal distribution."""

import math

import torch
from torch import Tensor

LOG_SQRT_TWO_PI = math.log(math.tau) / 2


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
