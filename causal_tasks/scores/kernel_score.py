"""The marginal likelihood of a Gaussian process on a node's parents (Friedman and Nachman, 2000)."""

import math
from collections.abc import Sequence

import numpy as np

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.independence.kernels.low_rank import gaussian_factor

# The kernel's width for one standardised parent, and the trace error allowed for each row.
_WIDTH, _ERROR = 1.5, 1e-4
# The ratios of the signal's variance to the noise's that are tried.
_RATIOS = np.geomspace(1e-3, 1e4, 57)[:, None]


class KernelFit:
    """The kernel is Gaussian plus linear, held as a low-rank factor as KCI's are. It sees interactions too.

    The likelihood is already marginal, but is maximised over the ratio, so each parent counts as one parameter.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._values = standardised(dataset.values)

    def __call__(self, node: int, parents: Sequence[int]) -> tuple[float, float]:
        target, rows = self._values[:, node], len(self._values)
        total = max(float(target @ target), 1e-9)
        if not parents:
            return -rows / 2 * math.log(total / rows), 0
        points = self._values[:, list(parents)] / math.sqrt(len(parents))
        factor = np.vstack([gaussian_factor(points / _WIDTH, _ERROR * rows).rows, points.T])
        sizes, directions = np.linalg.eigh(factor @ factor.T)
        inflation = 1 + _RATIOS * np.maximum(sizes, 0)
        left = total - (_RATIOS * (directions.T @ (factor @ target)) ** 2 / inflation).sum(axis=1)
        likelihoods = -rows / 2 * np.log(np.maximum(left, 1e-12) / rows) - np.log(inflation).sum(axis=1) / 2
        return float(likelihoods.max()), len(parents)
