"""A categorical node's model: a table over its categorical parents, tilted by its continuous ones."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from causal_tasks.scores.regression.features import Features, members

# Predictions smooth the whole table with this many rows.
_EQUIVALENT_ROWS = 4.0
# The numbers of rows that the prior of one line of a table may be worth.
_STRENGTHS = np.geomspace(0.3, 1000, 7)
_MOST_CORRECTIONS = 60
_MAX_BENDS = 3
# In nats, for choosing a hinge's knot from among five.
_PRICE_OF_KNOT = math.log(5)
_RIDGE, _MOST_STEPS, _LEAST_GAIN = 0.01, 30, 0.5


class CategoricalFamily:
    def __init__(self, features: Features, node: int, parents: int) -> None:
        self._features, self._own, self._levels = features, features.codes[node], features.levels(node)
        self._discrete = sum(1 << parent for parent in members(parents) if parent in features.codes)
        self._numbers = features.straight(parents ^ self._discrete)
        self._hinges = features.bent(parents ^ self._discrete)
        self._lines, rows = _table_lines(features, self._discrete), features.rows
        lines = self._lines.max() + 1
        cells = self._lines[:rows] * self._levels + self._own[:rows]
        self._counts = np.bincount(cells, minlength=lines * self._levels).reshape(lines, self._levels)
        self._per_line = _EQUIVALENT_ROWS / min(math.prod(map(features.levels, members(self._discrete))), 10**100)
        totals = self._counts.sum(axis=0) + 1 / self._levels
        self._shares = totals / totals.sum()

    def evidence(self, price: float, weight: float = 1) -> float:
        """Return the table's log marginal likelihood, plus BIC at `price` nats a parameter for the tilt.

        Each line of the table has a Dirichlet prior that is centred on the node's own shares. Its strength is the
        best of several, so that both a slight effect and a nearly deterministic one can be found. Each row counts as
        `weight` of one, and so does the price. The tilt bends at each hinge that pays its price, which finds U-shapes.
        """
        score = self._table_evidence(weight).max()
        if not self._numbers:
            return float(score)
        cost, fitted = price * (self._levels - 1) * len(self._numbers), slice(self._features.rows)
        # Not even a perfect fit could pay for such a tilt.
        if cost > -(untilted := self._log_likelihoods(False)[fitted].sum()):
            return float(score - weight * cost)
        return float(score + weight * (self._fit_with_bends(price) - cost - untilted))

    def _fit_with_bends(self, price: float) -> float:
        """Return the tilted log likelihood of the fitted rows, less the price of the hinges that it uses."""
        rows = self._features.rows
        own = self._own[:rows], np.arange(rows)
        cost = price * (self._levels - 1) + _PRICE_OF_KNOT
        bends: list[int] = []
        logs = self._predict_logs(True)
        best = logs[own].sum()
        while self._hinges and len(bends) < _MAX_BENDS:
            hinge, gain = self._propose_bend(logs[:, :rows], bends)
            # The score test only approximates the gain.
            if gain < cost / 2:
                break
            bends.append(hinge)
            logs = self._predict_logs(True, bends)
            if (fit := logs[own].sum() - cost * len(bends)) <= best:
                break
            best = fit
        return float(best)

    def _propose_bend(self, logs: np.ndarray, bends: list[int]) -> tuple[int, float]:
        """Return the hinge that seems to explain most of any level's residuals, and its gain in nats."""
        features = self._features
        shares = np.exp(logs)
        residuals = np.equal.outer(np.arange(self._levels), self._own[: features.rows]) - shares
        given = self._numbers + bends
        crossed = features.covariance[np.ix_(given, self._hinges)]
        slopes = np.linalg.solve(features.covariance[np.ix_(given, given)] + 1e-9 * np.eye(len(given)), crossed)
        hinges = features.fitted[self._hinges] - slopes.T @ features.fitted[given]
        gains = ((hinges @ residuals.T) ** 2 / (hinges**2 @ (shares * (1 - shares)).T + 1e-6)).max(axis=1) / 2
        return self._hinges[int(gains.argmax())], float(gains.max())

    def _table_evidence(self, weight: float) -> np.ndarray:
        """Return the Dirichlet-multinomial log likelihood of the counts under each of the prior's strengths."""
        lines, levels = np.nonzero(self._counts)
        prior = _STRENGTHS[:, None] * self._shares[levels]
        totals = self._counts.sum(axis=1)
        of_cells = gammaln(prior + weight * self._counts[lines, levels]) - gammaln(prior)
        of_lines = gammaln(_STRENGTHS[:, None] + weight * totals[totals > 0]) - gammaln(_STRENGTHS[:, None])
        return np.asarray(of_cells.sum(axis=1) - of_lines.sum(axis=1))

    def held_out_log_likelihoods(self) -> np.ndarray:
        return self._log_likelihoods(bool(self._numbers))[self._features.rows :]

    def _log_likelihoods(self, tilted: bool) -> np.ndarray:
        """Of each row."""
        return np.asarray(self._predict_logs(tilted)[self._own, np.arange(len(self._own))])

    def _predict_logs(self, tilted: bool, bends: Sequence[int] = ()) -> np.ndarray:
        """Return log shares, as levels by rows. The tilt is a multinomial logistic regression on top of the table's."""
        features, smoothed = self._features, self._counts + self._per_line / self._levels
        logs = np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T[:, self._lines]
        if tilted:
            # With the indicators it can undo what the table credits to the wrong parent.
            indicators, rows = features.straight(self._discrete), features.rows
            indicators = indicators if len(indicators) * (self._levels - 1) <= _MOST_CORRECTIONS else []
            design = np.vstack([np.ones(len(self._own)), features.values[[*indicators, *self._numbers, *bends]]])
            logs = _log_shares(logs, _logistic_weights(logs[:, :rows], design[:, :rows], self._own[:rows]), design)
        return np.asarray(logs)


def _log_shares(offsets: np.ndarray, weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    logits = weights @ design
    logits += offsets
    logits -= logits.max(axis=0)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=0)))


def _logistic_weights(offsets: np.ndarray, design: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Newton's method, with a slight ridge for levels that can be separated. Each level has a row of weights."""
    levels, size = len(offsets), len(design)
    observed, every = np.equal.outer(np.arange(levels), own) * 1.0, np.arange(levels)
    weights, step, best = np.zeros((levels, size)), np.zeros((levels, size)), -np.inf
    for _ in range(_MOST_STEPS):
        logs = _log_shares(offsets, weights + step, design)
        value = np.vdot(observed, logs) - _RIDGE / 2 * np.vdot(weights + step, weights + step)
        if value < best:
            step /= 2
            continue
        weights += step
        best, shares = value, np.exp(logs)
        gradient = (observed - shares) @ design.T - _RIDGE * weights
        spread = (shares[:, None] * design).reshape(levels * size, -1)
        curvature = _RIDGE * np.eye(levels * size) - spread @ spread.T
        blocks = curvature.reshape(levels, size, levels, size)
        blocks[every, :, every] += (spread @ design.T).reshape(levels, size, size)
        step[:] = np.linalg.solve(curvature, gradient.ravel()).reshape(levels, size)
        if np.vdot(gradient, step) < _LEAST_GAIN:
            return weights + step
    return weights


def _table_lines(features: Features, parents: int) -> np.ndarray:
    """A number for each row's combination of levels. They are renumbered so as never to outnumber the rows."""
    lines, count = np.zeros(features.values.shape[1], np.intp), 1
    for parent in members(parents):
        lines, count = lines * features.levels(parent) + features.codes[parent], count * features.levels(parent)
        if count > len(lines):
            distinct, lines = np.unique(lines, return_inverse=True)
            count = len(distinct)
    return lines
