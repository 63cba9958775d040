"""Stepwise regression on a covariance matrix, compiled."""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_kernel
from causal_tasks.scores.regression.least_squares import compute_evidence

# The search looks this many nats past a loss for a gain.
_LENIENCE = 1.5
_MOST_FEATURES = 40
_LEAST_VARIANCE = 1e-9


@compile_kernel
def stepwise(
    covariance: np.ndarray,
    target: int,
    given: np.ndarray,
    handicaps: np.ndarray,
    owners: np.ndarray,
    entries: np.ndarray,
    rows: int,
    price: float,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Forward and then backward selection. A feature costs `price` and its handicap, and its owner's entry once.

    Returns:
        The evidence, the chosen features, and the nats that each feature gains, or would gain, given the rest.
    """
    chosen, uses = _forwards(covariance, target, given, handicaps, owners, entries, rows, price)
    count = len(chosen)
    held = _held(covariance, chosen, target, rows)
    while count > len(given):
        kept = chosen[:count]
        nets = held - price - handicaps[kept] - entries[owners[kept]] * (uses[owners[kept]] == 1)
        worst = len(given) + np.argmin(nets[len(given) :])
        if nets[worst] >= 0:
            break
        uses[owners[chosen[worst]]] -= 1
        count -= 1
        chosen[worst] = chosen[count]
        held = _held(covariance, chosen[:count], target, rows)
    left, crossed, basis = np.diag(covariance).copy(), covariance[target].copy(), np.empty((count, len(covariance)))
    for at in range(count):
        _project_out(covariance, basis, at, chosen[at], target, left, crossed)
    gains = np.empty(len(covariance))
    for feature in range(len(covariance)):
        gains[feature] = _gain(crossed[feature], left[feature], left[target], rows)
    gains[chosen[:count]] = held
    costs = handicaps[chosen[:count]].sum() + entries[uses > 0].sum()
    return (
        compute_evidence(max(left[target], _LEAST_VARIANCE), float(count), rows, price) - costs,
        chosen[:count],
        gains,
    )


@compile_kernel
def _forwards(
    covariance: np.ndarray,
    target: int,
    given: np.ndarray,
    handicaps: np.ndarray,
    owners: np.ndarray,
    entries: np.ndarray,
    rows: int,
    price: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The given features and then the chosen ones, and how many of them each owner has."""
    most = len(given) + min(_MOST_FEATURES, rows // 4)
    chosen, basis = np.empty(most, np.int64), np.empty((most, len(covariance)))
    left, crossed, uses = np.diag(covariance).copy(), covariance[target].copy(), np.zeros(len(entries))
    nets = np.full(len(covariance), -np.inf)
    for count in range(most):
        if count < len(given):
            chosen[count] = given[count]
        else:
            for feature in np.flatnonzero(handicaps < np.inf):
                cost = price + handicaps[feature] + entries[owners[feature]] * (uses[owners[feature]] == 0)
                nets[feature] = _gain(crossed[feature], left[feature], left[target], rows) - cost
            nets[chosen[:count]] = -np.inf
            if nets.max() < -_LENIENCE:
                return chosen[:count], uses
            chosen[count] = np.argmax(nets)
        uses[owners[chosen[count]]] += 1
        _project_out(covariance, basis, count, chosen[count], target, left, crossed)
    return chosen, uses


@compile_kernel
def _held(covariance: np.ndarray, chosen: np.ndarray, target: int, rows: int) -> np.ndarray:
    """What each chosen feature gains, given the others."""
    used, held = np.append(chosen, target), np.empty(len(chosen))
    precision = np.linalg.inv(covariance[used][:, used] + _LEAST_VARIANCE * np.eye(len(used)))
    for at in range(len(chosen)):
        held[at] = _gain(precision[at, -1], precision[at, at], precision[-1, -1], rows)
    return held


@compile_kernel
def _gain(crossed: float, first: float, second: float, rows: int) -> float:
    """The log-likelihood that a correlation is worth."""
    if min(first, second) < 10 * _LEAST_VARIANCE:
        return 0.0
    return -0.5 * rows * math.log(max(1 - crossed**2 / (first * second), _LEAST_VARIANCE))


@compile_kernel
def _project_out(
    covariance: np.ndarray, basis: np.ndarray, at: int, feature: int, target: int, left: np.ndarray, crossed: np.ndarray
) -> None:
    """One more row of a Cholesky factor. It updates every feature's variance, and its covariance with the target."""
    basis[at] = covariance[feature]
    for earlier in range(at):
        for other in range(len(covariance)):
            basis[at, other] -= basis[earlier, feature] * basis[earlier, other]
    basis[at] *= left[feature] ** -0.5 if left[feature] > _LEAST_VARIANCE else 0.0
    for other in range(len(covariance)):
        left[other] -= basis[at, other] ** 2
        crossed[other] -= basis[at, other] * basis[at, target]
