"""Experiments that do more than set their target, as real ones do.

Each may be a batch of its own, and a drug may block what its target does without changing how much of it there is.
Pooled rows then make everything depend on everything. So edges are scored within batches, and a batch's shifts count
as bounded evidence: one that a variable's parents do not explain speaks for an edge from the batch's target.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc
from scipy.stats import norm

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import centre_within_groups
from causal_tasks.data.preprocessing.ranks import (
    compute_normal_scores,
    find_discrete_columns,
    find_numeric_columns,
    rank_dataset,
)
from causal_tasks.methods.calibrated.tables.data_posteriors import Posteriors

SIDE_EFFECTS = (
    "The experiments shift more than their targets explain, so edges are scored within each experiment. "
    "A shift that is left speaks for an edge from the target, but may be a side effect."
)
_LEAST_BATCH = 10
_FALSE_ALARMS, _LEAST_SHARE = 1e-3, 0.02
# The chance of a large unexplained shift with an edge from the target, and without one. Sizes are in normal scores.
_WITH_EDGE, _WITHOUT_EDGE = 0.7, 0.05
_LARGE_SHIFT, _LEAST_USUAL_SHIFT, _MOVED = 1.0, 0.1, 0.5


def batches_with_side_effects(posteriors: Posteriors) -> np.ndarray | None:
    """Each row's batch, one for each set of targets, if they shift a third of the columns without a cause."""
    dataset, chances = posteriors.dataset, posteriors.values.alone
    if dataset.design.intervened is None or not (numeric := find_numeric_columns(dataset)):
        return None
    batches = np.unique(dataset.design.intervened, axis=0, return_inverse=True)[1].ravel()
    likely, shifted = (chances + chances.T >= 0.5) & (chances > chances.T), 0
    for node in numeric:
        rows, residual = posteriors.values.scores.compute_residuals(
            node, sum(1 << at for at in np.flatnonzero(likely[:, node]).tolist())
        )
        sizes, sums = np.bincount(batches[rows]), np.bincount(batches[rows], compute_normal_scores(residual))
        statistic, freedom = (sums**2 / np.maximum(sizes, 1)).sum(), np.count_nonzero(sizes) - 1
        shifted += chdtrc(max(freedom, 1), statistic) < _FALSE_ALARMS and statistic - freedom > _LEAST_SHARE * len(rows)
    return batches if 3 * shifted >= max(len(numeric), 4) and np.median(np.bincount(batches)) >= _LEAST_BATCH else None


def within_batches(dataset: Dataset, batches: np.ndarray) -> Dataset:
    """With every batch's numbers centred.

    Where an experiment leaves its target's level as it was, that level may not be what the target's effects feel,
    and so it counts as missing.
    """
    design, numeric = dataset.design, find_numeric_columns(dataset)
    kept = find_discrete_columns(dataset)
    values = centre_within_groups(replace(dataset, design=replace(design, groups=batches)), kept)
    if design.intervened is not None:
        is_unmoved = np.abs(_shifts(rank_dataset(dataset).values, design.intervened, batches)[0]) < _MOVED
        hidden = design.intervened & is_unmoved[batches] & np.isin(np.arange(len(dataset.names)), numeric)
        hidden &= (~design.intervened).sum(axis=0) >= _LEAST_BATCH
        if hidden.any():
            gaps = hidden if design.gaps is None else hidden | design.gaps
            design = replace(design, intervened=design.intervened & ~hidden, gaps=gaps)
    return replace(dataset, values=values, design=design)


def _shifts(values: np.ndarray, intervened: np.ndarray, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each batch's means less those without an experiment, or the usual batch's; and the centred values."""
    means = np.array([np.bincount(batches, column) for column in values.T]).T / np.bincount(batches)[:, None]
    is_plain = ~intervened.any(axis=1)
    return means - (values[is_plain].mean(axis=0) if is_plain.any() else np.median(means, axis=0)), values - means[
        batches
    ]


def with_shifts(chances: np.ndarray, dataset: Dataset, batches: np.ndarray) -> np.ndarray:
    """Edge probabilities from within the batches, updated by the shifts between them. Causes are in rows."""
    if (intervened := dataset.design.intervened) is None:
        return chances
    sizes, targets = np.bincount(batches), intervened[np.unique(batches, return_index=True)[1]]
    (means, centred), is_plain = _shifts(rank_dataset(dataset).values, intervened, batches), ~targets.any(axis=1)
    likely = (chances + chances.T >= 0.5) & (chances > chances.T)

    def unexplained(node: int, is_parent: np.ndarray) -> np.ndarray:
        rows = ~intervened[:, node]
        return np.asarray(
            means[:, node] - means[:, is_parent] @ np.linalg.lstsq(centred[rows][:, is_parent], centred[rows, node])[0]
        )

    numeric, factors = find_numeric_columns(dataset), np.ones_like(chances)
    left = np.concatenate([unexplained(node, likely[:, node])[~targets[:, node] & ~is_plain] for node in numeric])
    usual = np.sqrt(max(np.median(np.abs(left)) / norm.ppf(0.75), _LEAST_USUAL_SHIFT) ** 2 + 2 / sizes)
    for cause in np.flatnonzero(targets.any(axis=0)):
        for effect in (node for node in numeric if node != cause):
            shifts = unexplained(effect, likely[:, effect] & (np.arange(len(chances)) != cause))
            large = np.exp(
                (norm.logpdf(shifts, 0, np.hypot(usual, _LARGE_SHIFT)) - norm.logpdf(shifts, 0, usual)).clip(max=30)
            )
            ratios = (1 + _WITH_EDGE * (large - 1)) / (1 + _WITHOUT_EDGE * (large - 1))
            own = targets[:, cause] & ~targets[:, effect]
            # A batch's evidence is shared among its targets, and a target's batches are averaged.
            factors[cause, effect] = np.exp(np.mean(np.log(ratios[own]) / targets[own].sum(axis=1))) if own.any() else 1
    weights, none = chances * factors, np.maximum(1 - chances - chances.T, 0)
    return np.asarray((weights / np.maximum(none + weights + weights.T, 1e-12)).round(6))
