"""This module turns a model of a cost into a forecast with a range."""

from typing import NamedTuple

import numpy as np

from sweeps.execution.forecast.model import CostModel

# A range is meant to hold the true value this often.
CONFIDENCE = 0.9
# A machine's speed changes with its load, by about this share, which no sample can foresee.
_MACHINE_SD = 0.15


class Amount(NamedTuple):
    """An `Amount` is the likely value of a forecast, with the ends of its range."""

    likely: float
    low: float
    high: float

    @classmethod
    def from_draws(cls, draws: np.ndarray) -> "Amount":
        """Return the median and the central range of equally likely values."""
        tail = (1 - CONFIDENCE) / 2
        return cls(*np.quantile(draws, [0.5, tail, 1 - tail]).tolist())

    def shift(self, value: float) -> "Amount":
        """Return this amount plus a value that is known."""
        return Amount(self.likely + value, self.low + value, self.high + value)


def draw_remaining_time(model: CostModel) -> np.ndarray:
    """Return equally likely values of the time that a model's pending trials will take."""
    model.refit()
    draws = model.draw_remaining()
    return draws * np.random.default_rng(1).lognormal(0, _MACHINE_SD, len(draws))


def estimate_total(model: CostModel) -> Amount:
    """Return the time of all a model's trials, including those that have finished."""
    return Amount.from_draws(draw_remaining_time(model)).shift(float(model.spent.sum()))
