"""This module scores the families within one step of a series, each with the lagged parents that suit it best."""

import math
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.methods.calibrated.series.stepwise import select_features
from causal_tasks.priors.constraints import Constraints
from causal_tasks.scores.column_sets import iterate_columns
from causal_tasks.scores.local_score import LocalScore, rank_candidates
from causal_tasks.scores.regression.features import Features
from causal_tasks.scores.usable_rows import fill_gaps

# A hinge costs this many nats more than a linear feature, since it is picked from several.
_HINGE_HANDICAP = 1.5
# With gaps, the rows count by the chance that this many cells are all present.
_CELLS_PER_FAMILY = 3
_MIN_ROWS = 3
# This guards the division by the norm of a constant feature.
_MIN_NORM = 1e-6


class FamilyLags(NamedTuple):
    """`FamilyLags` describes the lagged parents of one family.

    Attributes:
        is_chosen: A mask of the chosen parents, by lag and then by cause.
        gains: The nats that each gains the fit before its cost, by lag and then by cause.
        log_odds: The log odds that each variable acts with some lag of 1 or more.
    """

    is_chosen: np.ndarray
    gains: np.ndarray
    log_odds: np.ndarray


class _FamilyFit(NamedTuple):
    """A `_FamilyFit` holds a family's evidence, and its candidates for a further parent without and with weak ones."""

    evidence: float
    candidates: list[list[int]]


class LagScore(LocalScore):
    """A `LagScore` is the BIC of an additive model of a variable, given its parents within the step.

    Features of the past are chosen stepwise. Each column of the windows is one variable at one lag, with the present
    first. A column *owns* one linear feature, which is followed by its hinges.

    Args:
        windows: The numeric windows, as `Series.windows` gives them.
        constraints: The constraints on the summary graph.
        curved: Whether to offer hinges. There are none if the windows have gaps.
        penalty: A multiple of BIC's penalty.
        max_rows: The most rows that the evidence counts.
        rng: The generator that draws values for the gaps.

    Attributes:
        columns: The number of variables.
        window_length: The number of steps in a window, with the present.
        rows: The number of rows that each variable's evidence counts.
    """

    def __init__(
        self,
        windows: Dataset,
        constraints: Constraints,
        curved: bool,
        penalty: float,
        max_rows: float,
        rng: np.random.Generator,
    ) -> None:
        design = windows.design
        self.columns = len(constraints.names)
        self.window_length = len(windows.names) // self.columns
        self._features = Features(windows, with_hinges=curved and design.gaps is None)
        row_weight = 1.0
        if design.gaps is not None:
            fill_gaps(self._features, design.gaps, rng)
            row_weight = float(1 - design.gaps.mean()) ** _CELLS_PER_FAMILY

        feature_count = len(self._features.values)
        self._linear_features = np.array([features[0] for features in self._features.linear])
        features_per_column = np.diff([*self._linear_features, feature_count])
        self._owners = np.repeat(np.arange(len(windows.names)), features_per_column)
        self._variables = self._owners % self.columns
        self._is_past = self._owners >= self.columns
        self._is_hinge = np.arange(feature_count) != self._linear_features[self._owners]
        self._handicaps = _HINGE_HANDICAP * self._is_hinge

        unset_rows = [design.find_usable_rows(windows.rows, complete=(), unset=[node]) for node in range(self.columns)]
        self._covariances = self._compute_covariances(unset_rows)
        self.rows = [max(int(min(row_weight * is_unset.sum(), max_rows)), _MIN_ROWS) for is_unset in unset_rows]
        self._prices = [penalty * math.log(rows) / 2 for rows in self.rows]
        self._forbidden = constraints.forbidden
        self._entry_costs = _compute_entry_costs(constraints.required, self.window_length)
        self._fits: dict[tuple[int, int], _FamilyFit] = {}

    @property
    def standardised_windows(self) -> np.ndarray:
        """These are the windows as they are scored: standardised, and with any gaps filled."""
        return np.asarray(self._features.values[self._linear_features].T)

    def score_family(self, node: int, parents: int) -> float:
        """Return the evidence for a family within one step, with its best lagged parents."""
        return self._fit_family(node, parents).evidence

    def find_candidates(self, node: int, parents: int, include_weak: bool = False) -> list[int]:
        """Return the other variables whose present seems to explain what the family leaves, best first."""
        strong, strong_and_weak = self._fit_family(node, parents).candidates
        return strong_and_weak if include_weak else strong

    def weigh_lags(self, node: int, parents: int) -> FamilyLags:
        """Return the evidence on each lagged parent of a family.

        A chosen cause is weighed against the best fit without it, in which another may stand in.
        """
        evidence, chosen_features, gains = self._select_features(node, parents)
        costs = self._prices[node] + self._handicaps + self._entry_costs[node][self._owners]
        net_gains = self._take_best_by_column(gains - costs)
        log_odds = np.where(self._forbidden[:, node], -np.inf, np.logaddexp.reduce(net_gains[1:]))
        is_chosen = np.isin(np.arange(net_gains.size), self._owners[chosen_features]).reshape(net_gains.shape)
        for cause in np.flatnonzero(is_chosen[1:].any(axis=0)):
            evidence_without, _, _ = self._select_features(node, parents, excluded_cause=cause)
            log_odds[cause] = evidence - evidence_without
        return FamilyLags(is_chosen, self._take_best_by_column(gains), log_odds)

    def _compute_covariances(self, unset_rows: list[np.ndarray]) -> list[np.ndarray]:
        """Return the features' correlation matrix for each variable, on the rows in which no experiment set it."""
        features = self._features
        owners_linear = self._linear_features[self._owners]
        # Each hinge loses its linear part, so that a single one can show a U shape.
        slopes = features.covariance[owners_linear, np.arange(len(owners_linear))] * self._is_hinge
        values = features.values - slopes[:, None] * features.values[owners_linear]
        on_all_rows = _compute_correlations(values) if self._is_hinge.any() else features.covariance
        return [
            on_all_rows if is_unset.all() else _compute_correlations(values[:, is_unset]) for is_unset in unset_rows
        ]

    def _take_best_by_column(self, figures: np.ndarray) -> np.ndarray:
        """Return the largest figure among each column's features, by lag and then by variable."""
        return np.maximum.reduceat(figures, self._linear_features).reshape(self.window_length, self.columns)

    def _fit_family(self, node: int, parents: int) -> _FamilyFit:
        if (node, parents) not in self._fits:
            evidence, _, gains = self._select_features(node, parents)
            chi_squared = 2 * self._take_best_by_column(gains - self._handicaps)[0]
            self._fits[node, parents] = _FamilyFit(evidence, rank_candidates(chi_squared, node, parents))
        return self._fits[node, parents]

    def _select_features(
        self, node: int, parents: int, excluded_cause: int = -1
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Choose among the parents' hinges and the features of the past, leaving out the past of `excluded_cause`."""
        parent_list = list(iterate_columns(parents))
        is_parent = np.zeros(self.columns, bool)
        is_parent[parent_list] = True
        may_act_with_lag = ~self._forbidden[self._variables, node] & (self._variables != excluded_cause)
        is_offered = np.where(self._is_past, may_act_with_lag, is_parent[self._variables])
        selection: tuple[float, np.ndarray, np.ndarray] = select_features(
            self._covariances[node],
            self._linear_features[node],
            self._linear_features[parent_list],
            np.where(is_offered, self._handicaps, np.inf),
            self._owners,
            self._entry_costs[node],
            self.rows[node],
            self._prices[node],
        )
        return selection


def _compute_entry_costs(required: np.ndarray, window_length: int) -> np.ndarray:
    """Return the prior log odds against each column of the windows as a parent, with a row for each effect.

    They expect about one lagged cause of each variable. The present, a variable's own past and required edges are free.
    """
    variables = len(required)
    is_expected = required | np.eye(variables, dtype=bool)
    log_odds_against = math.log(max((variables - 1) * (window_length - 1) / 2, 1))
    costs_by_cause = np.where(is_expected, 0.0, log_odds_against)
    entry_costs = np.tile(costs_by_cause, (window_length, 1)).T.copy()
    entry_costs[:, :variables] = 0
    return entry_costs


def _compute_correlations(values: np.ndarray) -> np.ndarray:
    """Return the correlations between the rows of an array, which may be constant or empty."""
    centred = values - values.sum(axis=1, keepdims=True) / max(values.shape[1], 1)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), _MIN_NORM)
    return np.asarray(centred @ centred.T)
