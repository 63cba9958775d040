"""This module evaluates the curved part of a mechanism's mean: a weighted sum of Matérn kernels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_PREFIX = "curve."
# Rows are evaluated in blocks of this size, so that their kernels stay in the processor's cache.
_BLOCK_ROWS = 2048


class Curve(NamedTuple):
    """A `Curve` is a sum of kernels, each of which looks at some of the features.

    Attributes:
        centres: Each kernel's centre, as a matrix of kernels x features.
        rates: One over each kernel's length scale along each feature, or 0 along one that it ignores.
        weights: Each kernel's weight in the sum.
    """

    centres: np.ndarray
    rates: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Curve | None":
        """Return the curve among a mechanism's arrays, or None if the mechanism has none."""
        if _PREFIX + "weights" not in arrays:
            return None
        return cls(*(arrays[_PREFIX + name] for name in cls._fields))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that are stored with a mechanism."""
        return {_PREFIX + name: values for name, values in self._asdict().items()}

    def __call__(self, features: Tensor) -> Tensor:
        """Return the curve's value in each row of a matrix of features x rows."""
        weights = torch.tensor(self.weights)
        blocks = features.split(_BLOCK_ROWS, dim=1)
        return torch.cat([weights @ compute_kernels(self.centres, self.rates, block) for block in blocks])


def compute_kernels(centres: np.ndarray, rates: np.ndarray, features: Tensor) -> Tensor:
    """Return the Matérn 5/2 kernel between each centre and each row, as a matrix of kernels x rows."""
    squared_rates = torch.tensor(rates**2)
    weighted_centres = torch.tensor(rates**2 * centres)
    offsets = torch.tensor(((rates * centres) ** 2).sum(axis=1, keepdims=True))
    squares = offsets.addmm(squared_rates, features.square()).addmm(weighted_centres, features, alpha=-2)
    # The floor keeps the gradient finite at a centre.
    distances = squares.clamp(min=1e-30).sqrt()
    return (1 + distances + squares / 3) * (-distances).exp()
