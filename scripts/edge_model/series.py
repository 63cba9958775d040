"""Simulated time series to train on, from clean ones to ones with many faults at once. No real one is among them."""

import numpy as np
from numba import njit
from scipy.signal import lfilter

from causal_tasks import Dataset, Graph
from causal_tasks.data.dataset import standardise
from causal_tasks.data.design.rows import Design
from causal_tasks.discovery.running import in_canonical_order
from scripts.edge_model.tables import Rng, choose, draw_dag, draw_noise, draw_weights, graph_of, recorded

# How many of each kind, as for tables. A remote reference is of a system that works far faster than it is recorded:
# the data show little of it.
SERIES = {
    "clean": 280,
    "sparse": 90,
    "few faults": 200,
    "many faults": 120,
    "loose reference": 160,
    "remote reference": 120,
}
_NODES = {(2, 4): 0.12, (5, 8): 0.35, (9, 14): 0.455, (15, 24): 0.065, (25, 40): 0.01}
_BURN_IN, _CURVES = 150, 7
# Each fault's chance in a series with many.
_FAULTS = {
    "noise shape": 0.7,
    "hidden causes": 0.45,
    "global factor": 0.45,
    "slow drivers": 0.45,
    "autocorrelation": 0.25,
    "seasons": 0.35,
    "regimes": 0.3,
    "bursts": 0.45,
    "coarse time": 0.55,
    "misaligned": 0.15,
    "counters": 0.2,
    "skew": 0.5,
    "coarse": 0.25,
    "measurement error": 0.5,
    "outliers": 0.3,
}
_OF_REFERENCES = {"silent edges": 0.4, "omitted edges": 0.4, "disputed directions": 0.1}
_OF_LOOSE_REFERENCES = {"loose": 1, "silent edges": 0.9, "omitted edges": 0.85, "disputed directions": 0.55}


def draw_series(rng: Rng, kind: str) -> tuple[Dataset, Graph, int]:
    """A series of one of the kinds in `SERIES`, its reference summary graph, and the `max_lag` to search it with."""
    nodes, faults = int(rng.integers(*choose(rng, _NODES), endpoint=True)), _faults(rng, kind)
    rows = choose(rng, {1000: 0.15, int(np.exp(rng.uniform(4.4, 8.8))): 0.81, int(rng.integers(20, 80)): 0.04})
    rows, is_messy = max(rows, nodes + 16), kind == "many faults" or "reference" in kind
    max_lag = choose(rng, {3: 0.66, 1: 0.12, 2: 0.12, 5: 0.1})
    weights, reference = draw_weights(rng, draw_dag(rng, nodes, kind.replace("remote", "loose")), faults, is_messy)
    if not is_messy:
        low = rng.uniform(0.1, 0.4)
        weights = np.sign(weights) * rng.uniform(low, low + rng.uniform(0.05, 0.5), weights.shape)
    # Feedback, straight back or round a longer loop. A loose reference states some that the data do not show.
    share = rng.uniform(0.05, 0.6) * (rng.random() < (0.35 if is_messy else 0.65))
    backwards = (reference if rng.random() < 0.55 else np.triu(~reference, 1)).T.astype(bool)
    backwards &= rng.random(weights.shape) < share * reference.sum() / max(backwards.sum(), 1)
    returns = (
        rng.choice([-1, 1], weights.shape) * rng.choice(np.abs(weights[weights != 0]), weights.shape)
        if weights.any()
        else 0
    )
    weights += backwards * returns * (rng.random(weights.shape) < (0.5 if "loose" in faults else 1))
    reference |= backwards
    if kind == "remote reference":
        reference = _remote(rng, reference)
    finer = int(rng.choice([2, 3, 5, 10, 20])) if "coarse time" in faults else 1
    finer = min(finer, max(40_000 // rows, 2))
    longest = int(rng.integers(1, max_lag + 1)) if rng.random() < 0.5 else max_lag + 2 * (rng.random() < 0.3 * is_messy)
    values = _run(rng, weights, rows * finer, longest, faults, is_messy).reshape(rows, finer, nodes)
    values = _as_recorded(rng, values.mean(axis=1) if rng.random() < 0.6 else values[:, 0], faults)
    values[0, np.ptp(values, axis=0) == 0] += 1
    names = [f"v{number}" for number in rng.choice(10**6, nodes, replace=False)]
    dataset = Dataset(tuple(names), values, design=Design(np.arange(rows)))
    return in_canonical_order(dataset), graph_of(names, reference), max_lag


def _faults(rng: Rng, kind: str) -> set[str]:
    if kind == "clean" or (kind == "sparse" and rng.random() < 0.5):
        return {"noise shape"} if rng.random() < 0.35 else set()
    if kind in ("few faults", "sparse"):
        return set(rng.choice(list(_FAULTS), choose(rng, {1: 0.7, 2: 0.3}), replace=False))
    if kind == "remote reference":
        share = rng.uniform(0.2, 1.3)
        return {
            "coarse time",
            "omitted edges",
            *(name for name, chance in _FAULTS.items() if rng.random() < share * chance),
        }
    share, of_reference = rng.uniform(0.5, 1.2), _OF_REFERENCES if kind == "many faults" else _OF_LOOSE_REFERENCES
    chances = {name: share * chance for name, chance in _FAULTS.items()} | of_reference
    return {name for name, chance in chances.items() if rng.random() < chance}


def _remote(rng: Rng, edges: np.ndarray) -> np.ndarray:
    """Some of these edges, among those of another graph over the same nodes, and often with much feedback."""
    order = rng.permutation(len(edges))
    other = draw_dag(rng, len(edges), "loose reference")[np.ix_(order, order)] & ~edges.T
    kept = rng.uniform(0.1, 0.6)
    reference = edges & (rng.random(edges.shape) < kept) | other & (rng.random(edges.shape) < 1.2 - kept)
    return np.asarray(reference | reference.T & (rng.random(edges.shape) < rng.uniform(0, 0.7) * (rng.random() < 0.45)))


def _run(rng: Rng, weights: np.ndarray, rows: int, longest: int, faults: set[str], is_messy: bool) -> np.ndarray:
    """Weights above the diagonal may act within a step. They all shrink until the process stays bounded."""
    nodes, edges = len(weights), np.argwhere(weights)
    within = choose(rng, {0: 0.3, rng.uniform(0.1, 0.5): 0.5, rng.uniform(0.5, 1): 0.2 + 0.5 * is_messy})
    edges = np.vstack([edges, edges[rng.random(len(edges)) < rng.choice([0, 0, 0.4])]])
    is_within = (rng.random(len(edges)) < within) & (edges[:, 0] < edges[:, 1])
    lags = np.where(is_within, 0, rng.integers(1, longest + 1, len(edges)))
    curved = rng.uniform(0.3, 1.2) * (rng.random() < 0.45)
    forms = rng.choice(rng.integers(1, _CURVES + 1, rng.integers(1, 4)), len(edges)) * (rng.random(len(edges)) < curved)
    highest = choose(rng, {rng.uniform(0.3, 0.95): 0.82, 0.995: 0.1 + 0.2 * is_messy, 0: 0.08})
    own = np.array([rng.uniform(highest * rng.random(), highest, nodes), np.zeros(nodes)])
    if rng.random() < 0.25:
        own[1] = rng.uniform(-0.3, 1 - own[0]) * 0.8
    noise, sizes = _noise(rng, rows + _BURN_IN, nodes, faults), weights[*edges.T]
    if is_messy:
        noise *= np.where(weights.any(axis=0), np.exp(rng.uniform(-1.4, 0.3)), 1) * rng.lognormal(0, 0.3, nodes)
    by_effect, usual = np.argsort(edges[:, 1], kind="stable"), _spreads(own, noise)
    # In a messy series weights are per standard deviation of the cause, and not per unit of its noise.
    sizes = sizes / usual[edges[:, 0]] ** (rng.random() * is_messy)
    while True:
        values = _iterate(noise, own, *(each[by_effect] for each in (edges, lags, forms, sizes)))[_BURN_IN:]
        with np.errstate(all="ignore"):
            if (np.abs(values).max(axis=0) < 15 * np.abs(noise).max() * usual).all():
                return standardise(values)
        sizes = sizes * 0.85


def _spreads(own: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """How far each node's own past widens its noise."""
    return (
        np.array(
            [lfilter([1], [1, *-past], each).std() / each.std() for past, each in zip(own.T, noise.T, strict=True)]
        )
        + 0.3
    )


def _noise(rng: Rng, rows: int, nodes: int, faults: set[str]) -> np.ndarray:
    noise, time = draw_noise(rng, rows, nodes, faults), np.arange(rows)[:, None]

    def slow(columns: int, carried: float) -> np.ndarray:
        return standardise(lfilter([1], [1, -carried], rng.normal(size=(rows, columns)), axis=0))

    def spread_over_nodes(drivers: np.ndarray) -> np.ndarray:
        loadings = rng.normal(rng.random(), 0.7, (drivers.shape[1], nodes)) * (
            rng.random(nodes) < rng.uniform(0.4, 1.2)
        )
        return np.asarray(drivers @ loadings * rng.uniform(0.2, 1))

    if "bursts" in faults:
        noise *= np.exp(rng.uniform(0.3, 1) * slow(rng.choice([1, nodes]), rng.uniform(0, 0.98)))
    if "slow drivers" in faults:
        noise += spread_over_nodes(slow(rng.integers(1, 3), rng.uniform(0.5, 0.99)))
    if "seasons" in faults:
        phases = 2 * np.pi * time / np.exp(rng.uniform(1.5, np.log(rows / 2))) + rng.uniform(0, 7, 2)
        shapes = np.exp(rng.uniform(0.1, 3) * np.sin(phases)) * (1 + rng.uniform(0, 0.5) * slow(1, 0.99))
        noise += spread_over_nodes(
            standardise(np.hstack([shapes, time ** rng.uniform(0.5, 2)])[:, : rng.integers(2, 4)])
        )
    if "regimes" in faults:
        regimes = np.cumsum(rng.random(rows) < rng.uniform(1, 8) / rows)
        noise = noise * rng.lognormal(0, 0.4, (regimes[-1] + 1, nodes))[regimes]
        noise += spread_over_nodes(rng.normal(size=(regimes[-1] + 1, 2))[regimes])
    return standardise(noise)


def _as_recorded(rng: Rng, values: np.ndarray, faults: set[str]) -> np.ndarray:
    values = recorded(rng, values, len(values), faults)[0]
    for at in range(values.shape[1]):
        if "misaligned" in faults and rng.random() < 0.5:
            late = rng.choice([rng.random(), 1])
            values[1:, at] = (1 - late) * values[1:, at] + late * values[:-1, at]
        if "counters" in faults and rng.random() < 0.35:
            values[:, at] = np.cumsum(values[:, at] - rng.choice([values[:, at].min(), values[:, at].mean()]))
    return values


@njit(cache=True)
def _iterate(
    noise: np.ndarray, own: np.ndarray, edges: np.ndarray, lags: np.ndarray, forms: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The edges are sorted by their effects."""
    values = noise.copy()
    for step in range(8, len(values)):
        at = 0
        for node in range(values.shape[1]):
            values[step, node] += own[0, node] * values[step - 1, node] + own[1, node] * values[step - 2, node]
            while at < len(edges) and edges[at, 1] == node:
                values[step, node] += sizes[at] * _curve(forms[at], values[step - lags[at], edges[at, 0]])
                at += 1
    return values


@njit(cache=True)
def _curve(form: int, x: float) -> float:
    if form == 0:
        return x
    if form == 1:
        return 2 * np.tanh(x)
    if form == 2:
        return 1.5 * max(x, 0)
    if form == 3:
        return 1.3 * abs(x)
    if form == 4:
        return 1.7 * np.sin(x)
    if form == 5:
        return 0.6 * min(x * x, 16) - 1
    return x * (1 - 3 * np.exp(-x * x / 2)) if form == 6 else 1.7 * np.cos(x)
