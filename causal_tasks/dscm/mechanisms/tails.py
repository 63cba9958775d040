"""This module computes the sinh-arcsinh map (Jones and Pewsey, 2009), which gives noise its skew and its tails.

The map is y = sinh(power * asinh(x) - skew). A spline is the identity far out, so without this step the tails would
always be normal, and one outlier could dominate a likelihood. With both parameters 0 the map is the identity.
"""

from itertools import product

import numpy as np
import torch
from torch import Tensor

# The parameters are the skew and the log of the power, before they are bounded.
PARAMETER_COUNT = 2
_SKEW_LIMIT = 3.0
# So the tails reach from about the square root of normal noise to its square.
_LOG_POWER_LIMIT = 0.8
# Training starts from the best of these parameters, if that gains this many nats in all over normal noise.
_GUESSES = tuple(product((-1.0, -0.5, 0.0, 0.5, 1.0), (-1.0, -0.5, -0.2, 0.0, 0.4)))
_MIN_GUESS_GAIN = 5.0
_MAX_GUESS_ROWS = 2000
# The guesses match these quantiles, which lie one standard deviation from the middle of normal noise.
_QUANTILES = (0.1587, 0.5, 0.8413)


class TailMap:
    """A `TailMap` holds the maps of a stack. Its `parameters` are stack x 2 x rows."""

    def __init__(self, parameters: Tensor) -> None:
        self._skew_share = (parameters[:, 0] / _SKEW_LIMIT).tanh()
        self._power_share = (parameters[:, 1] / _LOG_POWER_LIMIT).tanh()
        self.skew = _SKEW_LIMIT * self._skew_share
        self.log_power = _LOG_POWER_LIMIT * self._power_share
        self.power = self.log_power.exp()

    def invert(self, outputs: Tensor) -> Tensor:
        """Return the values that are mapped to these outputs."""
        return ((outputs.asinh() + self.skew) / self.power).sinh()

    def backpropagate(self, grad_skew: Tensor, grad_log_power: Tensor) -> Tensor:
        """Return the gradient with respect to each row's parameters."""
        grad_raw_skew = grad_skew * (1 - self._skew_share.square())
        return torch.stack([grad_raw_skew, grad_log_power * (1 - self._power_share.square())], 1)


class ForwardPass:
    """A `ForwardPass` holds the maps' `outputs` at `values` (stack x rows)."""

    def __init__(self, tail_map: TailMap, values: Tensor) -> None:
        self._map = tail_map
        self._values = values
        self._root = (self._values.square() + 1).sqrt()
        # Torch's own asinh, sinh and cosh are several times slower than these formulas.
        self._stretched = tail_map.power * (self._values.abs() + self._root).log().copysign(self._values)
        growth = (self._stretched - tail_map.skew).exp()
        decay = growth.reciprocal()
        self._cosh = (growth + decay) / 2
        self.outputs = self._cosh - decay

    def compute_log_slopes(self) -> Tensor:
        """Return the log of the outputs' derivative with respect to the values."""
        return self._map.log_power + (self._cosh / self._root).log()

    def backpropagate(self, grad_outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients with respect to the parameters and the values, for a loss of the outputs alone."""
        grad_angle = grad_outputs * self._cosh
        grad_parameters = self._map.backpropagate(-grad_angle, grad_angle * self._stretched)
        return grad_parameters, grad_angle * self._map.power / self._root

    def backpropagate_likelihood(self, grad_outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the same gradients for a loss of the outputs, less the log-slopes."""
        grad_angle = grad_outputs * self._cosh - self.outputs / self._cosh
        grad_parameters = self._map.backpropagate(-grad_angle, grad_angle * self._stretched - 1)
        return grad_parameters, (grad_angle * self._map.power + self._values / self._root) / self._root


def guess_shape(residuals: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Return a shift, a log-scale and parameters that roughly suit residuals of unit variance.

    A small table gives training too few steps to get from normal noise to a strong skew or to heavy tails.
    """
    sample = torch.tensor(residuals[:_MAX_GUESS_ROWS])
    low, middle, high = np.quantile(sample, _QUANTILES)
    guesses = torch.tensor(_GUESSES, dtype=torch.float64)[..., None]
    tail_map = TailMap(guesses)
    lows, middles, highs = tail_map.invert(torch.tensor([[-1.0, 0.0, 1.0]])).split(1, dim=1)
    scales = (high - low) / (highs - lows)
    shifts = middle - scales * middles
    forward = ForwardPass(tail_map, (sample - shifts) / scales)
    log_probs = forward.compute_log_slopes() - scales.log() - forward.outputs.square() / 2
    gains = (log_probs + sample.square() / 2).sum(1).nan_to_num(nan=0)
    best = int(gains.argmax())
    if gains[best] < _MIN_GUESS_GAIN:
        return 0.0, 0.0, np.zeros((PARAMETER_COUNT, 1))
    return float(shifts[best]), float(scales[best].log()), guesses[best].numpy()
