"""This module draws the faults that tables and series share: in the weights, in the noise, and in the recording.

A *fault* is a named way in which a simulation breaks the assumptions of the scores. The *reference* is the graph that
counts as the truth, which may differ from the graph that made the data.
"""

import numpy as np
from scipy.signal import lfilter

from causal_tasks.data.dataset import standardise
from scripts.edge_model.draws import Rng, choose, cut_into_classes, draw_mask

# These kinds of simulation break many assumptions at once, as real data do.
MESSY_KINDS = ("many faults", "loose reference", "remote reference")


def draw_weights(rng: Rng, edges: np.ndarray, faults: set[str], is_messy: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the upper triangular weights that make the data, and the reference's adjacency matrix."""
    nodes = len(edges)
    signs = np.where(rng.random(edges.shape) < rng.choice([0.5, 0.5, 0.8, 1]), 1, -1)
    sizes = rng.uniform(rng.uniform(0.2, 0.5), rng.uniform(0.7, 1.5), edges.shape)
    if is_messy:
        sizes = rng.lognormal(-0.7, rng.uniform(0.2, 0.8), edges.shape)
    weights = edges * signs * sizes
    reference = edges.copy()
    is_loose = "loose" in faults

    if "silent edges" in faults:
        # Some edges of the reference have almost no effect.
        share_range = (0.25, 0.75) if is_loose else (0.1, 0.45)
        is_silent = draw_mask(rng, edges.shape, *share_range)
        weights *= np.where(is_silent, rng.uniform(0, 0.15, edges.shape), 1)
    if "omitted edges" in faults:
        # Some effects are missing from the reference.
        mean_degree = rng.uniform(0.8, 3.5) if is_loose else rng.uniform(0.3, 2)
        is_omitted = np.triu(~edges, 1) & (rng.random(edges.shape) < mean_degree / nodes)
        strength = rng.uniform(0.5 if is_loose else 0.25, 1)
        weights += is_omitted * signs * sizes * strength
    if "disputed directions" in faults:
        # The data follow a somewhat different order, so some of their edges run against the reference.
        jitter = rng.normal(0, rng.uniform(0.1, 0.35) * nodes, nodes)
        order = np.argsort(np.arange(nodes) + jitter)
        weights = np.triu((weights + weights.T)[np.ix_(order, order)], 1)
        reference = reference[np.ix_(order, order)]
    return weights, reference


def draw_noise(rng: Rng, rows: int, nodes: int, faults: set[str]) -> np.ndarray:
    """Return each node's standardised noise. Without faults it is normal and independent."""
    noise = rng.normal(size=(rows, nodes))
    if "noise shape" in faults:
        noise = _draw_non_normal_noise(rng, rows, nodes)
    if "hidden causes" in faults:
        for _ in range(rng.integers(1, nodes // 3 + 2)):
            children = rng.choice(nodes, min(rng.integers(2, 5), nodes), replace=False)
            loadings = rng.uniform(0.5, 1.3, len(children)) * rng.choice([-1, 1], len(children))
            noise[:, children] += rng.normal(size=(rows, 1)) * loadings
    if "global factor" in faults:
        factor_count = rng.integers(1, 4)
        factors = rng.normal(size=(rows, factor_count))
        loadings = rng.normal(rng.random(), 0.6, (factor_count, nodes))
        noise += factors @ loadings * rng.uniform(0.3, 1)
    if "autocorrelation" in faults:
        persistences = rng.uniform(0.3, 0.97) + rng.choice([0, 0.15]) * rng.normal(size=nodes)
        columns = zip(noise.T, np.clip(persistences, 0, 0.98), strict=True)
        noise = np.column_stack([add_memory(column, persistence) for column, persistence in columns])
    if "dynamics" in faults and rng.random() < 0.5:
        trend = np.linspace(-1, 1, rows)
        season = np.sin(trend * rng.uniform(5, 100))
        random_walk = np.cumsum(rng.normal(size=rows))
        loadings = rng.normal(size=(3, nodes)) * rng.uniform(0, 0.7, (3, 1))
        noise += standardise(np.column_stack([trend, season, random_walk])) @ loadings
    if "batches" in faults and rng.random() < 0.4:
        noise += _draw_batch_shifts(rng, rows, nodes)
    return standardise(noise)


def add_memory(values: np.ndarray, persistence: float) -> np.ndarray:
    """Return the AR(1) process with these innovations, in which each row keeps this share of the one before."""
    return lfilter([1], [1, -persistence], values, axis=0)


def _draw_non_normal_noise(rng: Rng, rows: int, nodes: int) -> np.ndarray:
    """Draw noise in which each node has one of two distributions that are not normal."""
    shape = (rows, nodes)
    by_distribution = np.array(
        [
            rng.standard_t(3, shape),
            rng.exponential(size=shape),
            rng.random(shape),
            rng.laplace(size=shape),
            rng.gumbel(size=shape),
            rng.lognormal(0, 0.7, shape),
        ]
    )
    two_distributions = rng.choice(len(by_distribution), 2)
    distributions = rng.choice(two_distributions, nodes)
    return standardise(by_distribution[distributions, :, np.arange(nodes)].T)


def _draw_batch_shifts(rng: Rng, rows: int, nodes: int) -> np.ndarray:
    """Draw the shift of each cell by its row's batch. The batches come in runs, or shuffled."""
    batch_count = choose(rng, {int(rng.integers(2, 7)): 0.7, int(rng.integers(7, 25)): 0.3})
    batches = rng.choice(batch_count, rows, p=rng.dirichlet(np.full(batch_count, 8)))
    shifts = rng.normal(0, rng.uniform(0.3, 1.5), (batch_count, nodes))
    is_shifted = rng.random(nodes) < rng.choice([0.5, 1, 1])
    if rng.random() < 0.55:
        batches = np.sort(batches)
    return (shifts * is_shifted)[batches]


def record_values(rng: Rng, values: np.ndarray, rows: int, faults: set[str]) -> tuple[np.ndarray, list[int]]:
    """Return `rows` of the values as a faulty measurement records them, and the positions of categorical columns."""
    values = standardise(values)
    nodes = values.shape[1]
    if "selection" in faults:
        selectors = rng.choice(nodes, rng.integers(1, 4))
        priorities = values[:, selectors].sum(axis=1) + rng.normal(0, rng.random(), len(values))
        selected_rows = np.sort(np.argsort(priorities)[-rows:])
        values = standardise(values[selected_rows])
    if "batches" in faults and rng.random() < 0.8:
        values = standardise(values + _draw_batch_shifts(rng, rows, nodes))
    if "measurement error" in faults:
        errors = rng.normal(size=values.shape) * rng.uniform(0.1, 0.8) * rng.uniform(0.5, 1.2, nodes)
        values = standardise(values + errors)
    if "skew" in faults:
        skews = rng.uniform(0.4, 1.3) * rng.uniform(0.5, 1.2, nodes)
        is_skewed = rng.random(nodes) < rng.choice([0.5, 1, 1])
        values = standardise(np.where(is_skewed, np.exp(skews * np.clip(values, -5, 5)), values))
    if "outliers" in faults:
        # Outliers strike single cells, or whole rows.
        shape = (rows, nodes) if rng.random() < 0.6 else (rows, 1)
        is_outlier = draw_mask(rng, shape, 0.005, 0.06)
        values = values + is_outlier * rng.normal(0, rng.uniform(3, 10), values.shape)
    categorical = _coarsen_columns(rng, values) if "coarse" in faults else []
    return values, categorical


def _coarsen_columns(rng: Rng, values: np.ndarray) -> list[int]:
    """Put a floor under some columns or cut them into classes, in place. Return those that become categorical."""
    categorical = []
    is_coarse = rng.random(values.shape[1]) < rng.choice([0.2, 0.5, 1])
    for column in np.flatnonzero(is_coarse):
        form = choose(rng, {"ordinal": 0.6, "binary": 0.12, "floor": 0.15, "categorical": 0.13})
        if form == "floor":
            floor = np.quantile(values[:, column], rng.uniform(0.2, 0.7))
            values[:, column] = np.maximum(values[:, column], floor)
        else:
            classes = 2 if form == "binary" else rng.integers(3, 8)
            values[:, column] = cut_into_classes(rng, values[:, column], classes)
        if form == "categorical":
            categorical.append(column)
    return categorical


def vary_constant_columns(values: np.ndarray) -> None:
    """Change the first value of each constant column, in place."""
    values[0, np.ptp(values, axis=0) == 0] += 1
