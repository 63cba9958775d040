"""The scores that GES, BOSS and FLOP choose from. Fits are shared among searches, penalties and constraints."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from causal_tasks.data.dataset import Dataset, correlation_root, standardised
from causal_tasks.discovery.context import Context
from causal_tasks.methods.score_based.parameters import ScoreParameters
from causal_tasks.scores.bdeu import Bdeu
from causal_tasks.scores.kernel_score import KernelFit

# From a node and its sorted parents to the log-likelihood, and the parameters that the penalty is on.
Fit = Callable[[int, Sequence[int]], tuple[float, float]]
_ROUNDING_ERROR = 1e-10


class Fits:
    """Each family's fit, made once."""

    def __init__(self, dataset: Dataset, name: str) -> None:
        self.rows, self.columns, self._known = dataset.rows, len(dataset.names), dict[object, tuple[float, float]]()
        kinds: dict[str, Callable[[Dataset], Fit]] = {"bdeu": _BdeuFit, "kernel": KernelFit}
        self._fit = kinds.get(name, DegenerateGaussianFit)(dataset)
        # The ridge keeps the score finite where a resample has left a column constant.
        self.covariance = None
        if name == "bic":
            self.covariance = np.cov(standardised(dataset.values).T, ddof=0) + 1e-14 * np.eye(self.columns)

    def score(self, node: int, parents: Sequence[int], penalty: float) -> float:
        """In nats; higher is better."""
        if (family := (node, tuple(sorted(parents)))) not in self._known:
            self._known[family] = self._fit(*family)
        likelihood, parameters = self._known[family]
        return likelihood - parameters * self.price(penalty)

    def price(self, penalty: float) -> float:
        return penalty * math.log(self.rows) / 2


def shared_fits(parameters: ScoreParameters, context: Context) -> Fits:
    return context.shared(f"score {parameters.score}", lambda: Fits(context.dataset, parameters.score))


class DegenerateGaussianFit:
    """Andrews, Ramsey and Cooper's (2019): linear Gaussian, with a category as the indicators of its levels."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    @cached_property
    def _blocks(self) -> list[np.ndarray]:
        blocks = [
            column[:, None] == np.unique(column)[1:] if name in self._dataset.levels else column[:, None]
            for name, column in zip(self._dataset.names, self._dataset.values.T, strict=True)
        ]
        root = correlation_root(np.hstack(blocks).astype(np.float64))
        return np.split(root, np.cumsum([block.shape[1] for block in blocks])[:-1], axis=1)

    def __call__(self, node: int, parents: Sequence[int]) -> tuple[float, float]:
        together = np.hstack([self._blocks[column] for column in (*parents, node)])
        own, spreads = self._blocks[node].shape[1], np.abs(np.diagonal(np.linalg.qr(together, mode="r")))
        given = together.shape[1] - own
        if len(spreads) < together.shape[1]:
            return -math.inf, 0
        return -self._dataset.rows * float(np.log(np.maximum(spreads[given:], _ROUNDING_ERROR)).sum()), own * given


class _BdeuFit:
    def __init__(self, dataset: Dataset) -> None:
        self._score = Bdeu(dataset.values)

    def __call__(self, node: int, parents: Sequence[int]) -> tuple[float, float]:
        return self._score(node, parents), 0
