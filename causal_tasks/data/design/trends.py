"""Finding the trends and seasons of a time series."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from causal_tasks.data.dataset import standardised

# A random walk's t statistic for a trend passes this about once in a thousand.
_TREND_T = 4.5
_FALSE_ALARMS = 1e-3
_MOST_PERIODS, _LEAST_CYCLES, _LEAST_ROWS = 8, 3, 40
_OWN_LAGS, _OVERSAMPLING, _MOST_SPAN = 2, 16, 20


@dataclass(frozen=True)
class Patterns:
    """Whether some column has a linear trend, and the periods, in steps, with which some column repeats."""

    has_trend: bool = False
    periods: tuple[float, ...] = ()

    def removed_from(self, values: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Every column loses the same terms, which keeps a linear model's graph. Means stay."""
        angles = 2 * np.pi * steps[:, None] / np.array(self.periods)
        terms = np.column_stack([np.ones(len(steps)), np.cos(angles), np.sin(angles), standardised(steps * 1.0)])
        terms = terms if self.has_trend else terms[:, :-1]
        return np.asarray(values - terms @ np.linalg.lstsq(terms, values, rcond=1e-4)[0] + values.mean(axis=0))


def find_patterns(values: np.ndarray, steps: np.ndarray, follows: np.ndarray) -> Patterns:
    """Those that each column's own past does not explain.

    Args:
        values: Rows by numeric columns.
        steps: Each row's step in time.
        follows: How many rows precede each row without a gap.
    """
    ends, steps = np.flatnonzero(follows >= _OWN_LAGS), steps - steps.min()
    if len(ends) < _LEAST_ROWS or not values.size:
        return Patterns()
    values = standardised(values)
    found = Patterns(any(_has_trend(column, steps, ends) for column in values.T))
    while len(found.periods) < _MOST_PERIODS and steps.max() < _MOST_SPAN * len(steps):
        left = found.removed_from(values, steps)
        surprises = np.array([_residual(column[ends], _past(column, ends)) for column in left.T]).T
        if (frequency := _strongest_frequency(surprises, steps[ends])) is None:
            break
        found = Patterns(found.has_trend, (*found.periods, 1 / frequency))
    return found


def _past(column: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(ends)), *(column[ends - lag] for lag in range(1, _OWN_LAGS + 1))])


def _residual(target: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return np.asarray(target - inputs @ np.linalg.lstsq(inputs, target)[0])


def _has_trend(column: np.ndarray, steps: np.ndarray, ends: np.ndarray) -> bool:
    own, time = standardised(_residual(np.column_stack([column[ends], steps[ends]]), _past(column, ends))).T
    share = float(np.mean(own * time) ** 2)
    return share * len(ends) > _TREND_T**2 * (1 - share)


def _strongest_frequency(surprises: np.ndarray, steps: np.ndarray) -> float | None:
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
