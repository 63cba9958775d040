"""Scores of families within one step, each with the lagged parents that suit it best."""

import math
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.methods.calibrated.series.stepwise import stepwise
from causal_tasks.priors.constraints import Constraints
from causal_tasks.scores.column_sets import iterate_columns
from causal_tasks.scores.local_score import LocalScore, rank_candidates
from causal_tasks.scores.regression.features import Features
from causal_tasks.scores.usable_rows import fill_gaps

# In nats, since a hinge is one of several.
_HINGE_HANDICAP = 1.5


class Lags(NamedTuple):
    """For one family. By lag and cause: whether it is `chosen`, and the nats that it `gains` the fit, before prices.

    `log_odds` are those that each variable acts with some lag of 1 or more.
    """

    chosen: np.ndarray
    gains: np.ndarray
    log_odds: np.ndarray


class LagScores(LocalScore):
    """BIC of an additive model. Parents within the step are given, and features of the past are chosen stepwise.

    Args:
        windows: Numeric, as `Series.windows` gives them.
        constraints: On the summary graph.
        curved: Whether to offer hinges.
        penalty: A multiple of BIC's penalty.
        most_rows: The evidence counts no more rows than this.
        rng: Fills gaps, for the features' values.
    """

    def __init__(
        self,
        windows: Dataset,
        constraints: Constraints,
        curved: bool,
        penalty: float,
        most_rows: float,
        rng: np.random.Generator,
    ) -> None:
        self.columns = size = len(constraints.names)
        design, self._lags = windows.design, len(windows.names) // size
        self.features = features = Features(windows, curved and design.gaps is None)
        self._straight = np.array([numbers[0] for numbers in features.linear])
        self._owners = np.repeat(np.arange(len(windows.names)), np.diff([*self._straight, len(features.values)]))
        share = 1.0
        if design.gaps is not None:
            fill_gaps(features, design.gaps, rng)
            share = float(1 - design.gaps.mean()) ** 3
        # Without their linear part, a single hinge shows a U shape.
        slopes = features.covariance[self._straight[self._owners], np.arange(len(self._owners))]
        self._is_hinge = np.arange(len(self._owners)) != self._straight[self._owners]
        values = features.values - (slopes * self._is_hinge)[:, None] * features.values[self._straight[self._owners]]
        whole = _correlations(values) if self._is_hinge.any() else features.covariance
        unset = [design.find_usable_rows(windows.rows, (), [node]) for node in range(size)]
        self._covariances = [whole if rows.all() else _correlations(values[:, rows]) for rows in unset]
        self.rows = [max(int(min(share * rows.sum(), most_rows)), 3) for rows in unset]
        self._prices = [penalty * math.log(rows) / 2 for rows in self.rows]
        self._causes, self._is_past = self._owners % size, self._owners >= size
        self._forbidden = constraints.forbidden
        # The prior log odds against a lagged edge, for about one cause of each variable.
        is_expected = constraints.required | np.eye(size, dtype=bool)
        self._entries = np.tile(
            ~is_expected * math.log(max((size - 1) * (self._lags - 1) / 2, 1)), (self._lags, 1)
        ).T.copy()
        self._entries[:, :size] = 0
        self._fits: dict[tuple[int, int], tuple[float, list[list[int]]]] = {}

    def score_family(self, node: int, parents: int) -> float:
        """The family's evidence."""
        return self._fit(node, parents)[0]

    def find_candidates(self, node: int, parents: int, include_weak: bool = False) -> list[int]:
        """The other variables whose present seems to explain what the family leaves, best first."""
        return self._fit(node, parents)[1][include_weak]

    def lags(self, node: int, parents: int) -> Lags:
        """A chosen cause is weighed against the best fit without it, in which another may stand in."""
        best, chosen, gains = self._selected(node, parents)
        costs = self._prices[node] + _HINGE_HANDICAP * self._is_hinge + self._entries[node][self._owners]
        net = np.maximum.reduceat(gains - costs, self._straight).reshape(self._lags, -1)
        log_odds = np.where(self._forbidden[:, node], -np.inf, np.logaddexp.reduce(net[1:]))
        is_chosen = np.isin(np.arange(net.size), self._owners[chosen]).reshape(net.shape)
        for cause in np.flatnonzero(is_chosen[1:].any(axis=0)):
            log_odds[cause] = best - self._selected(node, parents, without=cause)[0]
        return Lags(is_chosen, np.maximum.reduceat(gains, self._straight).reshape(net.shape), log_odds)

    def _fit(self, node: int, parents: int) -> tuple[float, list[list[int]]]:
        if (node, parents) not in self._fits:
            found, _, gains = self._selected(node, parents)
            strengths = (
                2 * np.maximum.reduceat(gains - _HINGE_HANDICAP * self._is_hinge, self._straight)[: self.columns]
            )
            self._fits[node, parents] = found, rank_candidates(strengths, node, parents)
        return self._fits[node, parents]

    def _selected(self, node: int, parents: int, without: int = -1) -> tuple[float, np.ndarray, np.ndarray]:
        given, is_parent = list(iterate_columns(parents)), np.zeros(self.columns, bool)
        is_parent[given] = True
        of_past = ~self._forbidden[self._causes, node] & (self._causes != without)
        handicaps = np.where(
            np.where(self._is_past, of_past, is_parent[self._causes]), _HINGE_HANDICAP * self._is_hinge, np.inf
        )
        found: tuple[float, np.ndarray, np.ndarray] = stepwise(
            self._covariances[node],
            self._straight[node],
            self._straight[given],
            handicaps,
            self._owners,
            self._entries[node],
            self.rows[node],
            self._prices[node],
        )
        return found


def _correlations(values: np.ndarray) -> np.ndarray:
    centred = values - values.sum(axis=1, keepdims=True) / max(values.shape[1], 1)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)
    return np.asarray(centred @ centred.T)
