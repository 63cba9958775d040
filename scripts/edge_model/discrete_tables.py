"""This module samples tables of categories, of counts, and of categories mixed with numbers.

Each function takes an upper triangular adjacency matrix, with causes in rows.
"""

import numpy as np
from scipy.special import softmax

from causal_tasks.data.dataset import standardise
from scripts.edge_model.draws import Rng, cut_into_classes, draw_mask


def sample_categories(rng: Rng, edges: np.ndarray, rows: int) -> np.ndarray:
    """Sample a categorical network whose effects range from slight to deterministic."""
    values = np.zeros((rows, len(edges)), int)
    level_counts = rng.choice([2, 2, 3, 3, 4, 5], len(edges))
    usual_effect = rng.uniform(0.5, 2)
    for node, levels in enumerate(level_counts):
        parents = np.flatnonzero(edges[:, node])
        logits = np.tile(rng.normal(0, 1, levels), (rows, 1))
        for parent in parents:
            effects = rng.normal(0, usual_effect * rng.lognormal(0, 0.7), (level_counts[parent], levels))
            logits += effects[values[:, parent]]
        if len(parents) > 1 and rng.random() < 0.3:
            combinations = np.unique(values[:, parents], axis=0, return_inverse=True)[1].ravel()
            interactions = rng.normal(0, usual_effect, (combinations.max() + 1, levels))
            logits += interactions[combinations]
        if len(parents) and rng.random() < 0.05:
            # The node becomes almost a function of its parents.
            logits *= 100
        cumulative = softmax(logits, axis=1).cumsum(axis=1)
        drawn = (cumulative < rng.random((rows, 1))).sum(axis=1)
        values[:, node] = np.unique(drawn, return_inverse=True)[1]
    return values.astype(float)


def sample_mixed(rng: Rng, edges: np.ndarray, rows: int) -> tuple[np.ndarray, list[int]]:
    """Sample a linear model in which some nodes are cut into classes, and their effects feel only the class.

    Returns:
        The values, and the positions of the columns that are declared as categorical.
    """
    values = np.zeros((rows, len(edges)))
    categorical = []
    share_cut = rng.uniform(0.2, 0.8)
    usual_weight = rng.uniform(0.4, 1.2)
    for node in range(len(edges)):
        parents = standardise(values[:, edges[:, node]])
        weights = usual_weight * rng.uniform(0.6, 1.4, parents.shape[1]) * rng.choice([-1, 1], parents.shape[1])
        values[:, node] = parents @ weights + rng.normal(size=rows)
        if rng.random() < share_cut:
            values[:, node] = cut_into_classes(rng, values[:, node], classes=rng.choice([2, 2, 3, 4, 5]))
            if rng.random() < 0.6:
                categorical.append(node)
    return values, categorical


def sample_counts(rng: Rng, edges: np.ndarray, rows: int) -> np.ndarray:
    """Sample counts whose rates follow their parents, some with extra spread or extra zeros."""
    values = np.zeros((rows, len(edges)))
    is_additive = rng.random() < 0.6
    for node in range(len(edges)):
        parents = values[:, edges[:, node]]
        if is_additive:
            effects = rng.uniform(0.5, 3, parents.shape[1]) / np.maximum(parents.std(axis=0), 0.5)
            rates = rng.lognormal(0, 0.8) + parents @ effects
        else:
            effects = rng.uniform(0.3, 0.9, parents.shape[1]) * rng.choice([-1, 1], parents.shape[1])
            log_factors = np.clip(standardise(np.log1p(parents)) @ effects, -3, 3)
            rates = rng.lognormal(0.5, 0.8) * np.exp(log_factors)
        if rng.random() < 0.25:
            rates = rates * rng.gamma(3, 1 / 3, rows)
        if rng.random() < (0.15 if parents.size else 0.5):
            is_zero = draw_mask(rng, rows, 0.3, 0.9)
            rates = np.where(is_zero, 0, 3 * rates)
        values[:, node] = rng.poisson(rates)
    return values
