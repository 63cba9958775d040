"""This module draws in the long tails of features, so that a few outlying rows cannot sway a curve or a network."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_NAME = "compression"
# A feature is compressed if a row lies this many mean absolute deviations from its median. Normal rows stay within 7.
_LONG_TAIL = 8.0
# The compression is about linear within this many of those deviations, and a logarithm beyond.
_LINEAR_PART = 2.0
_MIN_VALUES = 3


class Compression(NamedTuple):
    """A `Compression` maps each long-tailed feature by asinh, and then standardises it again.

    Attributes:
        table: A row for each such feature, with its position, median and width, and then the mean and the standard
            deviation of its mapped values.
    """

    table: np.ndarray = np.empty((0, 5))

    @classmethod
    def fit(cls, features: np.ndarray) -> "Compression":
        """Find the long-tailed features in a matrix of features x rows."""
        rows = []
        for position, values in enumerate(features):
            median = np.median(values)
            deviations = np.abs(values - median)
            if deviations.max() > _LONG_TAIL * deviations.mean() and len(np.unique(values)) >= _MIN_VALUES:
                width = _LINEAR_PART * deviations.mean()
                mapped = np.arcsinh((values - median) / width)
                rows.append([position, median, width, mapped.mean(), mapped.std()])
        return cls(np.reshape(rows, (-1, 5)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Compression":
        """Return the compression among a mechanism's arrays. Without one, no feature is changed."""
        return cls(arrays[_NAME]) if _NAME in arrays else cls()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that are stored with a mechanism."""
        return {_NAME: self.table} if len(self.table) else {}

    def __call__(self, features: Tensor) -> Tensor:
        """Return a matrix of features x rows with its long tails drawn in."""
        compressed = list(features)
        for position, median, width, mean, spread in self.table.tolist():
            compressed[int(position)] = (((features[int(position)] - median) / width).asinh() - mean) / spread
        return torch.stack(compressed) if len(self.table) else features
