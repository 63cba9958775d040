"""This module simulates series to train on, from clean ones to ones with many faults. No real one is among them."""

import numpy as np

from causal_tasks import Dataset, Graph
from causal_tasks.data.design.rows import Design
from causal_tasks.discovery.running import sort_columns_canonically
from scripts.edge_model.draws import Rng, build_graph, choose, draw_dag, draw_names, draw_or_zero, draw_subset
from scripts.edge_model.dynamics import run_process
from scripts.edge_model.faults import MESSY_KINDS, draw_weights, record_values, vary_constant_columns

# Training draws this many series of each kind, most of which mean the same as for tables. A remote reference describes
# a system that works far faster than it is recorded, so that the data show little of it.
SERIES_COUNTS = {
    "clean": 280,
    "sparse": 90,
    "few faults": 200,
    "many faults": 120,
    "loose reference": 160,
    "remote reference": 120,
}
# Each range of the number of nodes has this probability.
_NODE_RANGES = {(2, 4): 0.12, (5, 8): 0.35, (9, 14): 0.455, (15, 24): 0.065, (25, 40): 0.01}
# A process that is finer than its record runs for at most about this many steps.
_MAX_FINE_STEPS = 40_000
# Each fault has this probability in a series with many.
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
_REFERENCE_FAULTS = {"silent edges": 0.4, "omitted edges": 0.4, "disputed directions": 0.1}
_LOOSE_REFERENCE_FAULTS = {"loose": 1, "silent edges": 0.9, "omitted edges": 0.85, "disputed directions": 0.55}


def draw_series(rng: Rng, kind: str) -> tuple[Dataset, Graph, int]:
    """Draw a series of one of the kinds in `SERIES_COUNTS`.

    Returns:
        The series, its reference summary graph, and the `max_lag` to search it with.
    """
    is_messy = kind in MESSY_KINDS
    nodes = int(rng.integers(*choose(rng, _NODE_RANGES), endpoint=True))
    faults = _draw_faults(rng, kind)
    varied_rows = int(np.exp(rng.uniform(4.4, 8.8)))
    very_few_rows = int(rng.integers(20, 80))
    rows = max(choose(rng, {1000: 0.15, varied_rows: 0.81, very_few_rows: 0.04}), nodes + 16)
    max_lag = choose(rng, {3: 0.66, 1: 0.12, 2: 0.12, 5: 0.1})
    weights, reference = _draw_structure(rng, nodes, kind, faults)

    steps_per_row = 1
    if "coarse time" in faults:
        steps_per_row = min(int(rng.choice([2, 3, 5, 10, 20])), max(_MAX_FINE_STEPS // rows, 2))
    longest_lag = _draw_longest_lag(rng, max_lag, is_messy)
    steps = run_process(rng, weights, rows * steps_per_row, longest_lag, faults, is_messy)
    steps_by_row = steps.reshape(rows, steps_per_row, nodes)
    values = steps_by_row.mean(axis=1) if rng.random() < 0.6 else steps_by_row[:, 0]
    values = _record_series(rng, values, faults)
    vary_constant_columns(values)

    names = draw_names(rng, nodes)
    dataset = Dataset(tuple(names), values, design=Design(np.arange(rows)))
    return sort_columns_canonically(dataset), build_graph(names, reference), max_lag


def _draw_faults(rng: Rng, kind: str) -> set[str]:
    if kind == "clean" or (kind == "sparse" and rng.random() < 0.5):
        return draw_subset(rng, {"noise shape": 0.35})
    if kind in ("few faults", "sparse"):
        count = choose(rng, {1: 0.7, 2: 0.3})
        return set(rng.choice(list(_FAULTS), count, replace=False))

    is_remote = kind == "remote reference"
    severity = rng.uniform(0.2, 1.3) if is_remote else rng.uniform(0.5, 1.2)
    data_faults = draw_subset(rng, {name: severity * probability for name, probability in _FAULTS.items()})
    if is_remote:
        return data_faults | {"coarse time", "omitted edges"}
    return data_faults | draw_subset(rng, _REFERENCE_FAULTS if kind == "many faults" else _LOOSE_REFERENCE_FAULTS)


def _draw_structure(rng: Rng, nodes: int, kind: str, faults: set[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights that drive the process, and the reference's adjacency matrix. Both may have cycles."""
    is_messy = kind in MESSY_KINDS
    is_remote = kind == "remote reference"
    dag = draw_dag(rng, nodes, "loose reference" if is_remote else kind)
    weights, reference = draw_weights(rng, dag, faults, is_messy)
    if not is_messy:
        low = rng.uniform(0.1, 0.4)
        high = low + rng.uniform(0.05, 0.5)
        weights = np.sign(weights) * rng.uniform(low, high, weights.shape)
    _add_feedback(rng, weights, reference, faults, is_messy)
    if is_remote:
        reference = _draw_remote_reference(rng, reference)
    return weights, reference


def _add_feedback(rng: Rng, weights: np.ndarray, reference: np.ndarray, faults: set[str], is_messy: bool) -> None:
    """Add edges that run straight back, or that may close longer loops, to both matrices in place."""
    shape = weights.shape
    feedback_per_edge = draw_or_zero(rng, 0.05, 0.6, probability=0.35 if is_messy else 0.65)
    candidates = reference.T if rng.random() < 0.55 else np.triu(~reference, 1).T
    probability = feedback_per_edge * reference.sum() / max(candidates.sum(), 1)
    is_feedback = candidates & (rng.random(shape) < probability)

    feedback_weights = np.zeros(shape)
    if weights.any():
        feedback_weights = rng.choice([-1, 1], shape) * rng.choice(np.abs(weights[weights != 0]), shape)
    # A loose reference states some feedback that the data do not show.
    is_active = rng.random(shape) < (0.5 if "loose" in faults else 1)
    weights += np.where(is_feedback & is_active, feedback_weights, 0)
    reference |= is_feedback


def _draw_remote_reference(rng: Rng, edges: np.ndarray) -> np.ndarray:
    """Return some of these edges, among those of another graph over the same nodes, and often with much feedback."""
    order = rng.permutation(len(edges))
    other_edges = draw_dag(rng, len(edges), "loose reference")[np.ix_(order, order)] & ~edges.T
    kept_share = rng.uniform(0.1, 0.6)
    kept = edges & (rng.random(edges.shape) < kept_share)
    added = other_edges & (rng.random(edges.shape) < 1.2 - kept_share)
    reference = kept | added
    is_two_way = rng.random(edges.shape) < draw_or_zero(rng, 0, 0.7, probability=0.45)
    return np.asarray(reference | (reference.T & is_two_way))


def _draw_longest_lag(rng: Rng, max_lag: int, is_messy: bool) -> int:
    """Draw the longest lag of the process. In a messy series it may be longer than the search allows."""
    if rng.random() < 0.5:
        return int(rng.integers(1, max_lag + 1))
    is_beyond_search = rng.random() < (0.3 if is_messy else 0)
    return max_lag + 2 if is_beyond_search else max_lag


def _record_series(rng: Rng, values: np.ndarray, faults: set[str]) -> np.ndarray:
    """Return the values as a faulty measurement records them. Some columns may come late, or as running totals."""
    values, _ = record_values(rng, values, len(values), faults)
    for column in values.T:
        if "misaligned" in faults and rng.random() < 0.5:
            delay = rng.choice([rng.random(), 1])
            column[1:] = (1 - delay) * column[1:] + delay * column[:-1]
        if "counters" in faults and rng.random() < 0.35:
            origin = rng.choice([column.min(), column.mean()])
            column[:] = np.cumsum(column - origin)
    return values
