"""Finding the periods with which a series repeats."""

import math

import numpy as np
from scipy import fft

from causal_tasks.data.dataset import standardised

_FALSE_ALARMS = 1e-3
_LEAST_CYCLES = 3
_OVERSAMPLING = 16


def make_season(period: float, steps: np.ndarray) -> np.ndarray:
    """Return the cosine and the sine of that period, as two columns."""
    angles = 2 * np.pi * steps / period
    return np.column_stack([np.cos(angles), np.sin(angles)])


def find_frequency(surprises: np.ndarray, steps: np.ndarray) -> float | None:
    """The line in a periodogram that stands out most from its neighbours, if chance would not give one so high."""
    span = int(steps.max()) + 1
    size, best, least = fft.next_fast_len(_OVERSAMPLING * span), None, 0.0
    width = min(max(span // 16, 12), 50)
    # The tail of an exponential over the mean of 2 x width others, and room for the lines between frequencies.
    needed = 2 * width * ((2 * span * surprises.shape[1] / _FALSE_ALARMS) ** (1 / (2 * width)) - 1)
    for column in standardised(surprises).clip(-4, 4).T:
        power = np.abs(fft.rfft(np.bincount(steps, column), size)) ** 2
        coarse = power[::_OVERSAMPLING]
        # The mean of the neighbours, two frequencies away and more.
        kernel = np.r_[np.ones(width), np.zeros(5), np.ones(width)] / (2 * width)
        around = np.convolve(np.pad(coarse, width + 2, "reflect"), kernel, "valid")
        heights = power / np.maximum(np.repeat(around, _OVERSAMPLING)[: len(power)], 1e-12)
        heights[: math.ceil(_LEAST_CYCLES * size / span)] = 0
        if heights.max() > max(needed, least):
            near = max(int(heights.argmax()) - _OVERSAMPLING // 2, 1)
            best, least = (near + int(power[near : near + _OVERSAMPLING].argmax())) / size, float(heights.max())
    if best is None:
        return None
    # Over many cycles a small error in the frequency would leave much of the season in.
    nearby = best + np.linspace(-1, 1, 21) / size
    return float(
        nearby[np.abs(np.exp(2j * np.pi * nearby[:, None] * steps) @ standardised(surprises)).max(axis=1).argmax()]
    )
