"""This module runs the non-linear autoregressive process behind a simulated series."""

import numpy as np
from numba import njit
from scipy.signal import lfilter

from causal_tasks.data.dataset import standardise
from scripts.edge_model.draws import Rng, choose, draw_mask, draw_or_zero
from scripts.edge_model.faults import add_memory, draw_noise

_BURN_IN_STEPS = 150
# The process starts at this step, which is beyond the longest lag that is ever drawn.
_FIRST_STEP = 8
# `_apply_curve` has this many curves, numbered from 1. Number 0 is the straight line.
_CURVE_COUNT = 7
# A process has exploded if a value is this many times what its noise and its own past explain.
_MAX_GROWTH = 15
_SHRINKAGE = 0.85


def run_process(
    rng: Rng, weights: np.ndarray, steps: int, longest_lag: int, faults: set[str], is_messy: bool
) -> np.ndarray:
    """Return the standardised steps of a process with these weights, which have causes in rows.

    Weights above the diagonal may act within a step. All the weights shrink until the process stays bounded.
    """
    nodes = len(weights)
    edges, lags, curves = _draw_lagged_edges(rng, weights, longest_lag, is_messy)
    own_weights = _draw_own_weights(rng, nodes, is_messy)
    noise = _draw_series_noise(rng, steps + _BURN_IN_STEPS, nodes, faults)
    if is_messy:
        has_parents = weights.any(axis=0)
        noise *= np.where(has_parents, np.exp(rng.uniform(-1.4, 0.3)), 1) * rng.lognormal(0, 0.3, nodes)

    spreads = _measure_spreads(own_weights, noise)
    edge_weights = weights[*edges.T]
    exponent = rng.random()
    if is_messy:
        # The weights are then partly per standard deviation of the cause, and not per unit of its noise.
        edge_weights = edge_weights / spreads[edges[:, 0]] ** exponent

    order = np.argsort(edges[:, 1], kind="stable")
    bounds = _MAX_GROWTH * np.abs(noise).max() * spreads
    while True:
        values = _iterate_process(noise, own_weights, edges[order], lags[order], curves[order], edge_weights[order])
        values = values[_BURN_IN_STEPS:]
        with np.errstate(all="ignore"):
            if (np.abs(values).max(axis=0) < bounds).all():
                return standardise(values)
        edge_weights = edge_weights * _SHRINKAGE


def _draw_lagged_edges(
    rng: Rng, weights: np.ndarray, longest_lag: int, is_messy: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the edges as rows of cause and effect, with the lag and the curve of each. An edge may come twice."""
    mostly_within_weight = 0.7 if is_messy else 0.2
    within_share = choose(rng, {0: 0.3, rng.uniform(0.1, 0.5): 0.5, rng.uniform(0.5, 1): mostly_within_weight})
    edges = np.argwhere(weights)
    is_repeated = rng.random(len(edges)) < rng.choice([0, 0, 0.4])
    edges = np.vstack([edges, edges[is_repeated]])

    is_within_step = (rng.random(len(edges)) < within_share) & (edges[:, 0] < edges[:, 1])
    lags = np.where(is_within_step, 0, rng.integers(1, longest_lag + 1, len(edges)))

    curved_share = draw_or_zero(rng, 0.3, 1.2, probability=0.45)
    available_curves = rng.integers(1, _CURVE_COUNT + 1, rng.integers(1, 4))
    curves = rng.choice(available_curves, len(edges))
    is_curved = rng.random(len(edges)) < curved_share
    return edges, lags, np.where(is_curved, curves, 0)


def _draw_own_weights(rng: Rng, nodes: int, is_messy: bool) -> np.ndarray:
    """Return the weights of each node's own past, with a row for lag 1 and a row for lag 2."""
    near_unit_root_weight = 0.3 if is_messy else 0.1
    highest = choose(rng, {rng.uniform(0.3, 0.95): 0.82, 0.995: near_unit_root_weight, 0: 0.08})
    first = rng.uniform(highest * rng.random(), highest, nodes)
    second = rng.uniform(-0.3, 1 - first) * 0.8 if rng.random() < 0.25 else np.zeros(nodes)
    return np.array([first, second])


def _measure_spreads(own_weights: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the factor by which each node's own past widens its noise, with a margin."""
    factors = [
        lfilter([1], [1, *-weights], column).std() / column.std()
        for weights, column in zip(own_weights.T, noise.T, strict=True)
    ]
    return np.array(factors) + 0.3


def _draw_series_noise(rng: Rng, steps: int, nodes: int, faults: set[str]) -> np.ndarray:
    """Return standardised noise with the faults of a table, and with those that only a series has."""
    noise = draw_noise(rng, steps, nodes, faults)
    if "bursts" in faults:
        strength = rng.uniform(0.3, 1)
        volatility = _draw_slow_drivers(rng, steps, count=rng.choice([1, nodes]), persistence=rng.uniform(0, 0.98))
        noise *= np.exp(strength * volatility)
    if "slow drivers" in faults:
        drivers = _draw_slow_drivers(rng, steps, count=rng.integers(1, 3), persistence=rng.uniform(0.5, 0.99))
        noise += _spread_over_nodes(rng, drivers, nodes)
    if "seasons" in faults:
        noise += _spread_over_nodes(rng, _draw_seasons(rng, steps), nodes)
    if "regimes" in faults:
        is_switch = rng.random(steps) < rng.uniform(1, 8) / steps
        regimes = np.cumsum(is_switch)
        regime_count = regimes[-1] + 1
        noise = noise * rng.lognormal(0, 0.4, (regime_count, nodes))[regimes]
        noise += _spread_over_nodes(rng, rng.normal(size=(regime_count, 2))[regimes], nodes)
    return standardise(noise)


def _draw_slow_drivers(rng: Rng, steps: int, count: int, persistence: float) -> np.ndarray:
    return standardise(add_memory(rng.normal(size=(steps, count)), persistence))


def _draw_seasons(rng: Rng, steps: int) -> np.ndarray:
    """Draw two seasonal drivers with one period and a drifting amplitude, and sometimes a trend beside them."""
    time = np.arange(steps)[:, None]
    period = np.exp(rng.uniform(1.5, np.log(steps / 2)))
    phases = 2 * np.pi * time / period + rng.uniform(0, 7, 2)
    waves = np.exp(rng.uniform(0.1, 3) * np.sin(phases))
    amplitudes = 1 + rng.uniform(0, 0.5) * _draw_slow_drivers(rng, steps, count=1, persistence=0.99)
    trend = time ** rng.uniform(0.5, 2)
    drivers = np.hstack([waves * amplitudes, trend])
    return standardise(drivers[:, : rng.integers(2, 4)])


def _spread_over_nodes(rng: Rng, drivers: np.ndarray, nodes: int) -> np.ndarray:
    """Return the effect of some hidden drivers on a random subset of the nodes."""
    loadings = rng.normal(rng.random(), 0.7, (drivers.shape[1], nodes))
    is_affected = draw_mask(rng, nodes, 0.4, 1.2)
    return np.asarray(drivers @ (loadings * is_affected) * rng.uniform(0.2, 1))


@njit(cache=True)
def _iterate_process(
    noise: np.ndarray,
    own_weights: np.ndarray,
    edges: np.ndarray,
    lags: np.ndarray,
    curves: np.ndarray,
    edge_weights: np.ndarray,
) -> np.ndarray:
    """Add each node's own past and its causes to the noise, step by step. The edges must be sorted by their effects."""
    values = noise.copy()
    for step in range(_FIRST_STEP, len(values)):
        edge = 0
        for node in range(values.shape[1]):
            own_past = own_weights[0, node] * values[step - 1, node] + own_weights[1, node] * values[step - 2, node]
            values[step, node] += own_past
            while edge < len(edges) and edges[edge, 1] == node:
                cause = values[step - lags[edge], edges[edge, 0]]
                values[step, node] += edge_weights[edge] * _apply_curve(curves[edge], cause)
                edge += 1
    return values


@njit(cache=True)
def _apply_curve(curve: int, x: float) -> float:
    if curve == 0:
        return x
    if curve == 1:
        return 2 * np.tanh(x)
    if curve == 2:
        return 1.5 * max(x, 0)
    if curve == 3:
        return 1.3 * abs(x)
    if curve == 4:
        return 1.7 * np.sin(x)
    if curve == 5:
        return 0.6 * min(x * x, 16) - 1
    if curve == 6:
        return x * (1 - 3 * np.exp(-x * x / 2))
    return 1.7 * np.cos(x)
