"""The evidence for each family, a node with a set of parents, computed once for a data set."""

import math
from abc import ABC, abstractmethod

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.scores.linear_gaussian import LinearGaussian
from causal_tasks.scores.regression.categories import CategoricalFamily
from causal_tasks.scores.regression.features import Features, members
from causal_tasks.scores.regression.least_squares import LEAST_VARIANCE
from causal_tasks.scores.regression.mean_models import fit_family
from causal_tasks.scores.regression.single_index import residual_and_slope
from causal_tasks.scores.regression.student_noise import mean_log_density

# A candidate parent is promising, or possible, from this chi-squared; a hinge must do better, being one of several.
PROMISING, POSSIBLE, _HINGE_HANDICAP = 7.0, 3.0, 3.0


class LocalScores(ABC):
    """What a search asks of a score. Sets of parents are bit masks."""

    columns: int

    @abstractmethod
    def of(self, node: int, parents: int) -> float:
        """The family's evidence."""

    @abstractmethod
    def promising(self, node: int, parents: int, faintly: bool = False) -> list[int]:
        """The other columns that seem to explain what these parents leave, best first."""

    def linear_gaussian(self) -> LinearGaussian | None:
        """The same score, if it has that form."""
        return None


def ranked_candidates(strengths: np.ndarray, node: int, parents: int) -> list[list[int]]:
    """From each column's chi-squared, the answers of `promising`: without `faintly`, and with."""
    strengths[[node, *members(parents)]] = 0
    ranked = np.argsort(-strengths, kind="stable")
    return [ranked[strengths[ranked] > least].tolist() for least in (PROMISING, POSSIBLE)]


class FamilyScores(LocalScores):
    """Log marginal likelihoods, up to a constant for each node. They depend on nothing but the family.

    Rows after the first `rows` are held out. Each row counts as `weight` of one, which tempers the evidence.
    """

    def __init__(
        self, dataset: Dataset, flexible: bool = True, penalty: float = 1, rows: int | None = None, weight: float = 1
    ) -> None:
        self.features = features = Features(dataset, flexible, rows)
        self.columns = len(dataset.names)
        self._flexible, self._weight = flexible, weight
        # Fits are made on all rows and then scaled, so a parameter's price is in nats of all rows.
        self._price = penalty * math.log(weight * features.rows) / 2 / weight
        self._starts = [numbers[0] for numbers in features.linear]
        self._handicaps = np.zeros(len(features.values))
        self._handicaps[features.bent((1 << self.columns) - 1)] = _HINGE_HANDICAP
        self._scores: list[dict[int, float]] = [{} for _ in range(self.columns)]
        self._promising: list[dict[int, list[list[int]]]] = [{} for _ in range(self.columns)]

    def of(self, node: int, parents: int) -> float:
        known = self._scores[node]
        if parents not in known:
            if node in self.features.codes:
                known[parents] = CategoricalFamily(self.features, node, parents).evidence(self._price, self._weight)
            else:
                known[parents] = self._numeric_evidence(node, parents)
        return known[parents]

    def residual(self, node: int, parents: int) -> np.ndarray:
        """What these parents leave of a standardised numeric node."""
        return self._fit(node, parents)[1]

    def fitted(self, node: int, parents: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the rows that the family is fitted to, and their `residual`."""
        return np.arange(self.features.rows), self.residual(node, parents)

    def promising(self, node: int, parents: int, faintly: bool = False) -> list[int]:
        """The other columns that seem to explain what these parents leave, best first."""
        known = self._promising[node]
        if parents not in known:
            known[parents] = ranked_candidates(self._strengths(node, parents), node, parents)
        return known[parents][faintly]

    def held_out_log_likelihood(self, node: int, parents: int) -> float:
        """The mean over held-out rows. A continuous node is standardised."""
        features = self.features
        if node in features.codes:
            return float(CategoricalFamily(features, node, parents).held_out_log_likelihoods().mean())
        _, fitted, weights, curve = self._fit(node, parents)
        later, inputs = features.values[:, features.rows :], features.straight(parents) + features.bent(parents)
        errors = residual_and_slope(weights @ later[inputs], later[self._starts[node]].copy(), curve)[0]
        return mean_log_density(fitted, errors)

    def _numeric_evidence(self, node: int, parents: int) -> float:
        return self._fit(node, parents)[0]

    def _strengths(self, node: int, parents: int) -> np.ndarray:
        """Each column's largest chi-squared for a feature's partial correlation with what is left to explain."""
        features = self.features
        if node in features.codes:
            crossed, variance = features.covariance[features.linear[node]], 1.0
        else:
            self._scores[node][parents], residual, _, _ = self._fit(node, parents)
            crossed, variance = (features.fitted @ residual)[None] / features.rows, residual @ residual / features.rows
        given = features.straight(parents)
        shared = features.covariance[given]
        slopes = np.linalg.inv(shared[:, given] + 1e-12 * np.eye(len(given))) @ shared
        unexplained = np.maximum(1 - (slopes * shared).sum(axis=0), 1e-12)
        explained = ((crossed - crossed[:, given] @ slopes) ** 2).max(axis=0) / unexplained
        chi_squared = self._weight * features.rows * explained / max(variance, LEAST_VARIANCE)
        return np.maximum.reduceat(chi_squared - self._handicaps, self._starts)

    def _fit(self, node: int, parents: int) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        features, linear = self.features, self.features.straight(parents)
        used = np.array(linear + features.bent(parents) + features.linear[node])
        freedoms = self._flexible, self._flexible and features.has_density[node]
        fit = fit_family(features.fitted, features.covariance, used, len(linear), self._price, *freedoms)
        return self._weight * fit[0], fit[1], fit[2], fit[3]
