"""The BDeu score of a discrete column given its parents, with an equivalent sample size of 1."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln


class Bdeu:
    """From three columns up it equals causal-learn's, whose prior makes an edge certain if there are two."""

    def __init__(self, values: np.ndarray) -> None:
        self._codes = [np.unique(column, return_inverse=True)[1] for column in values.T]
        self._levels = [int(codes.max()) + 1 for codes in self._codes]
        self._others = values.shape[1] - 1
        self._edge_chance = 1 / max(self._others, 2)

    def __call__(self, child: int, parents: Sequence[int]) -> float:
        strata = np.zeros_like(self._codes[child])
        for parent in parents:
            strata = np.unique(strata * self._levels[parent] + self._codes[parent], return_inverse=True)[1]
        levels, weight = self._levels[child], 1 / math.prod(self._levels[parent] for parent in parents)
        in_strata, in_cells = (
            np.bincount(strata),
            np.unique(strata * levels + self._codes[child], return_counts=True)[1],
        )
        likelihood = (gammaln(weight) - gammaln(in_strata + weight)).sum()
        likelihood += (gammaln(in_cells + weight / levels) - gammaln(weight / levels)).sum()
        absent = self._others - len(parents)
        return float(likelihood) + len(parents) * math.log(self._edge_chance) + absent * math.log1p(-self._edge_chance)
