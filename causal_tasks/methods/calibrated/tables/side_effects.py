"""This module handles experiments that do more than set their target, as real ones do.

Each may be a batch of its own, and a drug may block what its target does without changing how much of it there is.
Pooled rows then make everything depend on everything. So edges are scored within batches, and a batch's shifts count
as bounded evidence: one that a variable's parents do not explain speaks for an edge from the batch's target.

A *batch* here holds all the rows that have one set of targets. Shifts are measured in normal scores.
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
from causal_tasks.methods.calibrated.decision import mark_likely_edges
from causal_tasks.methods.calibrated.tables.analysis import TableAnalysis
from causal_tasks.methods.calibrated.tables.fit_checks import MIN_MISFIT_SHARE, MISFIT_LEVEL
from causal_tasks.scores.column_sets import make_mask

SIDE_EFFECTS_NOTE = (
    "The experiments shift more columns than their targets explain, so edges were scored within each experiment. "
    "A shift that a column's parents do not explain counts as evidence for an edge from the experiment's target, "
    "although it may be a side effect."
)

_MIN_BATCH_ROWS = 10
# Experiments have side effects if they shift one in this many of the numeric columns, and at least the second number.
_COLUMNS_PER_SHIFTED_COLUMN = 3
_MIN_SHIFTED_COLUMNS = 2
# An experiment moves its target if it shifts it by this much.
_MIN_TARGET_SHIFT = 0.5
# A large unexplained shift has these probabilities with an edge from the target, and without one.
_LARGE_SHIFT_WITH_EDGE = 0.7
_LARGE_SHIFT_WITHOUT_EDGE = 0.05
# These are standard deviations: the one that a large shift adds, and the floor under that of the usual shifts.
_LARGE_SHIFT_SPREAD = 1.0
_MIN_USUAL_SPREAD = 0.1
# These guard an exponential and a division.
_MAX_LOG_RATIO = 30
_MIN_TOTAL = 1e-12


def find_batches_with_side_effects(analysis: TableAnalysis) -> np.ndarray | None:
    """Return each row's batch if the experiments shift many columns beyond what their parents explain, or else None."""
    dataset = analysis.dataset
    if dataset.design.intervened is None:
        return None
    _, batches = np.unique(dataset.design.intervened, axis=0, return_inverse=True)
    batches = batches.ravel()
    numeric = find_numeric_columns(dataset)
    is_likely = mark_likely_edges(analysis.values.without_prior)

    shifted_columns = 0
    for node in numeric:
        parents = make_mask(np.flatnonzero(is_likely[:, node]).tolist())
        rows, residual = analysis.values.score.compute_residuals(node, parents)
        if _has_batch_shifts(residual, batches[rows]):
            shifted_columns += 1

    are_many_shifted = shifted_columns >= max(len(numeric) / _COLUMNS_PER_SHIFTED_COLUMN, _MIN_SHIFTED_COLUMNS)
    if are_many_shifted and np.median(np.bincount(batches)) >= _MIN_BATCH_ROWS:
        return batches
    return None


def _has_batch_shifts(residual: np.ndarray, batches: np.ndarray) -> bool:
    """Say whether a residual's mean differs between batches, significantly and by more than a little."""
    sizes = np.bincount(batches)
    sums = np.bincount(batches, compute_normal_scores(residual))
    chi_squared = (sums**2 / np.maximum(sizes, 1)).sum()
    degrees_of_freedom = np.count_nonzero(sizes) - 1
    is_significant = chdtrc(max(degrees_of_freedom, 1), chi_squared) < MISFIT_LEVEL
    return bool(is_significant and chi_squared - degrees_of_freedom > MIN_MISFIT_SHARE * len(batches))


def centre_within_batches(dataset: Dataset, batches: np.ndarray) -> Dataset:
    """Return the table with every batch's numbers centred.

    Where an experiment leaves its target's level as it was, that level may not be what the target's effects feel,
    and so it counts as missing.
    """
    design = dataset.design
    grouped = replace(dataset, design=replace(design, groups=batches))
    values = centre_within_groups(grouped, find_discrete_columns(dataset))
    if design.intervened is not None:
        shifts = _BatchShifts(dataset, design.intervened, batches).shifts
        is_unmoved = np.abs(shifts) < _MIN_TARGET_SHIFT
        is_numeric = np.isin(np.arange(len(dataset.names)), find_numeric_columns(dataset))
        has_other_rows = (~design.intervened).sum(axis=0) >= _MIN_BATCH_ROWS
        is_hidden = design.intervened & is_unmoved[batches] & is_numeric & has_other_rows
        if is_hidden.any():
            gaps = is_hidden if design.gaps is None else is_hidden | design.gaps
            design = replace(design, intervened=design.intervened & ~is_hidden, gaps=gaps)
    return replace(dataset, values=values, design=design)


def add_shift_evidence(edge_probabilities: np.ndarray, dataset: Dataset, batches: np.ndarray) -> np.ndarray:
    """Update edge probabilities from within the batches by the shifts between them. Causes are in rows."""
    intervened = dataset.design.intervened
    if intervened is None:
        return edge_probabilities
    batch_shifts = _BatchShifts(dataset, intervened, batches)
    targets = batch_shifts.targets
    is_likely = mark_likely_edges(edge_probabilities)
    numeric = find_numeric_columns(dataset)
    usual_spreads = batch_shifts.estimate_usual_spreads(numeric, is_likely)

    likelihood_ratios = np.ones_like(edge_probabilities)
    for cause in np.flatnonzero(targets.any(axis=0)):
        for effect in numeric:
            is_informative = targets[:, cause] & ~targets[:, effect]
            if not is_informative.any():
                continue
            is_other_parent = is_likely[:, effect].copy()
            is_other_parent[cause] = False
            ratios = _weigh_shifts(batch_shifts.compute_unexplained(effect, is_other_parent), usual_spreads)
            # A batch's evidence is shared among its targets, and a target's batches are averaged.
            log_ratios = np.log(ratios[is_informative]) / targets[is_informative].sum(axis=1)
            likelihood_ratios[cause, effect] = np.exp(np.mean(log_ratios))

    with_edge = edge_probabilities * likelihood_ratios
    without_edge = np.maximum(1 - edge_probabilities - edge_probabilities.T, 0)
    total = np.maximum(without_edge + with_edge + with_edge.T, _MIN_TOTAL)
    return np.asarray((with_edge / total).round(6))


def _weigh_shifts(shifts: np.ndarray, usual_spreads: np.ndarray) -> np.ndarray:
    """Return the likelihood ratio for an edge that each batch's unexplained shift gives."""
    log_density_if_large = norm.logpdf(shifts, 0, np.hypot(usual_spreads, _LARGE_SHIFT_SPREAD))
    log_density_if_usual = norm.logpdf(shifts, 0, usual_spreads)
    large_to_usual = np.exp((log_density_if_large - log_density_if_usual).clip(max=_MAX_LOG_RATIO))
    with_edge = 1 + _LARGE_SHIFT_WITH_EDGE * (large_to_usual - 1)
    without_edge = 1 + _LARGE_SHIFT_WITHOUT_EDGE * (large_to_usual - 1)
    return np.asarray(with_edge / without_edge)


class _BatchShifts:
    """`_BatchShifts` measures how far each batch moves each column. Its arrays have batches in rows.

    Attributes:
        targets: A mask of the columns that each batch sets.
        shifts: Each batch's means, less those of the rows without an experiment or else of the median batch.
    """

    def __init__(self, dataset: Dataset, intervened: np.ndarray, batches: np.ndarray) -> None:
        values = rank_dataset(dataset).values
        self._intervened = intervened
        self._sizes = np.bincount(batches)
        _, first_rows = np.unique(batches, return_index=True)
        self.targets = intervened[first_rows]

        sums = np.array([np.bincount(batches, column) for column in values.T]).T
        means = sums / self._sizes[:, None]
        is_observational = ~intervened.any(axis=1)
        baseline = values[is_observational].mean(axis=0) if is_observational.any() else np.median(means, axis=0)
        self.shifts = means - baseline
        self._centred = values - means[batches]

    def compute_unexplained(self, node: int, is_parent: np.ndarray) -> np.ndarray:
        """Return each batch's shift of a node, less what its parents' shifts predict by their slopes within batches."""
        is_unset = ~self._intervened[:, node]
        slopes = np.linalg.lstsq(self._centred[is_unset][:, is_parent], self._centred[is_unset, node])[0]
        return np.asarray(self.shifts[:, node] - self.shifts[:, is_parent] @ slopes)

    def estimate_usual_spreads(self, nodes: list[int], is_edge: np.ndarray) -> np.ndarray:
        """Return the standard deviation of a usual unexplained shift in each batch, with its sampling error."""
        is_experiment = self.targets.any(axis=1)
        unexplained = [
            self.compute_unexplained(node, is_edge[:, node])[is_experiment & ~self.targets[:, node]] for node in nodes
        ]
        # The scaled median absolute shift ignores the few large ones.
        spread = np.median(np.abs(np.concatenate(unexplained))) / norm.ppf(0.75)
        return np.asarray(np.sqrt(max(spread, _MIN_USUAL_SPREAD) ** 2 + 2 / self._sizes))
