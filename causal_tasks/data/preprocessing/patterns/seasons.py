"""This module finds the periods with which a series repeats."""

import math

import numpy as np
from scipy import fft

from causal_tasks.data.dataset import standardise

_SIGNIFICANCE_LEVEL = 1e-3
_MIN_CYCLES = 3
_OVERSAMPLING = 16
# Residuals are clipped at this many standard deviations, so that outliers do not drown a peak.
_MAX_RESIDUAL = 4
# This many frequencies on either side of a peak may hold some of its power, and are not counted as its neighbours.
_GUARD = 2


def make_season(period: float, steps: np.ndarray) -> np.ndarray:
    """Return the cosine and the sine of that period, as two columns."""
    angles = 2 * np.pi * steps / period
    return np.column_stack([np.cos(angles), np.sin(angles)])


def find_frequency(residuals: np.ndarray, steps: np.ndarray) -> float | None:
    """Return the frequency of the periodogram's peak that stands out most from its neighbours, in any column.

    Args:
        residuals: Rows by columns of what the patterns so far, and the columns' own past, leave unexplained.
        steps: Each row's step in time.

    Returns:
        The frequency in cycles per step, or None if chance could give a peak so high.
    """
    span = int(steps.max()) + 1
    size = fft.next_fast_len(_OVERSAMPLING * span)
    width = min(max(span // 16, 12), 50)
    # This is the tail of an exponential over the mean of 2 x width others, with room for peaks between frequencies.
    tests = 2 * span * residuals.shape[1]
    threshold = 2 * width * ((tests / _SIGNIFICANCE_LEVEL) ** (1 / (2 * width)) - 1)
    scaled = standardise(residuals)
    best_frequency = None
    best_height = 0.0
    for column in scaled.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL).T:
        power = np.abs(fft.rfft(np.bincount(steps, column), size)) ** 2
        heights = power / _average_neighbours(power, width)
        heights[: math.ceil(_MIN_CYCLES * size / span)] = 0
        if heights.max() > max(threshold, best_height):
            start = max(int(heights.argmax()) - _OVERSAMPLING // 2, 1)
            peak = start + int(power[start : start + _OVERSAMPLING].argmax())
            best_frequency = peak / size
            best_height = float(heights.max())
    if best_frequency is None:
        return None
    # Over many cycles a small error in the frequency would leave much of the season in, so it is refined on a grid.
    nearby = best_frequency + np.linspace(-1, 1, 21) / size
    amplitudes = np.abs(np.exp(2j * np.pi * nearby[:, None] * steps) @ scaled)
    return float(nearby[amplitudes.max(axis=1).argmax()])


def _average_neighbours(power: np.ndarray, width: int) -> np.ndarray:
    """Return the mean power of `width` frequencies on either side of each point of an oversampled periodogram."""
    kernel = np.r_[np.ones(width), np.zeros(2 * _GUARD + 1), np.ones(width)] / (2 * width)
    padded = np.pad(power[::_OVERSAMPLING], width + _GUARD, "reflect")
    means = np.convolve(padded, kernel, "valid")
    return np.asarray(np.maximum(np.repeat(means, _OVERSAMPLING)[: len(power)], 1e-12))
