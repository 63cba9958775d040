"""This module finds dependence between rows, counts what such rows are worth, and regresses the dependence out."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.special import chdtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.tree import DecisionTreeRegressor

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores, find_numeric_columns, rank_dataset
from causal_tasks.data.preprocessing.row_order import has_serial_dependence

_MIN_ROWS = 30
_MIN_BATCH_ROWS = 10
_MAX_BATCHES = 30
# With fewer rows for each column, all columns share one coefficient on their own previous value.
_ROWS_PER_LAG = 8
# The raw scale must lower the log determinant by this much to be preferred to normal scores.
_RAW_SCALE_MARGIN = 0.05
_MIN_VARIANCE = 1e-8

_CLUSTER_COUNTS = (2, 3, 4, 6, 9)
# The search over those counts stops once this many have failed to improve the BIC.
_MAX_FAILED_COUNTS = 2
_MAX_CLUSTERED_ROWS = 1000
_MIN_CLUSTERED_COLUMNS = 4
_CLUSTERED_ROWS_PER_COLUMN = 20
# Clusters must gain this many nats a row.
_MIN_CLUSTER_GAIN = 0.05
# The clusters' shapes may differ by this much, in Box's M a cell.
_MAX_SHAPE_DIFFERENCE = 0.03
_MAX_CLUSTER_SHARE = 0.8
# If clusters explain more of a column's variance, that column is itself the clusters, and a variable like any other.
_MAX_EXPLAINED_SHARE = 0.9

_TRIMMED_TAIL = 1e-3
_TRIMMING_ROUNDS = 4
_TRIMMED_ROWS_PER_COLUMN = 5


@dataclass(frozen=True)
class RowStructure:
    """A `RowStructure` says how the rows of a table depend on each other, and holds the table adjusted for that.

    Attributes:
        adjusted: The table with each numeric column as normal scores, and with batches, clusters and the previous row
            regressed out.
        effective_rows: The number of independent rows that the table was worth before the adjustment.
        is_autocorrelated: Whether the previous row was regressed out.
        batches: The number of runs of rows with their own means. It is 1 if none were found.
        clusters: The number of groups of rows, in any order, with their own means. It is 1 if none were found.
        outliers: The number of rows that `adjusted` leaves out.
    """

    adjusted: Dataset
    effective_rows: float
    is_autocorrelated: bool = False
    batches: int = 1
    clusters: int = 1
    outliers: int = 0


def find_row_structure(dataset: Dataset, seed: int) -> RowStructure:
    """Find how rows depend on each other, and adjust for it.

    A linear filter over rows keeps a linear model's graph, so adjusting where there was no need only costs rows.

    Args:
        dataset: The rows, in the order that `settle_row_order` gives them.
        seed: The seed of the search for clusters.
    """
    numeric = find_numeric_columns(dataset)
    rows = dataset.rows
    if not numeric:
        return RowStructure(dataset, rows)
    if dataset.design.get_arrays():
        # Experiments look like batches and outliers, and the placeholders in gaps can look like anything.
        return RowStructure(rank_dataset(dataset), rows)
    values = np.array(dataset.values)
    raw = standardise(values[:, numeric])
    ranked = compute_normal_scores(values[:, numeric])
    values[:, numeric] = ranked
    if rows < _MIN_ROWS:
        return RowStructure(Dataset(dataset.names, values, dataset.levels), rows)

    has_lags = False
    batches = np.zeros(rows, int)
    clusters = np.zeros(rows, int)
    is_serial = has_serial_dependence(ranked, batches)
    if is_serial:
        batches, has_lags = fit_serial_model(ranked)
    elif len(numeric) == len(dataset.names):
        clusters = _find_clusters(ranked, seed)
    if is_serial or clusters.any():
        groups = batches if is_serial else clusters
        values[:, numeric] = _adjust_on_better_scale(ranked, raw, groups, has_lags)

    values = values[_find_typical_rows(values[:, numeric])]
    values[:, numeric] = compute_normal_scores(values[:, numeric])
    return RowStructure(
        adjusted=Dataset(dataset.names, values, dataset.levels),
        effective_rows=count_effective_rows(ranked) if is_serial else rows,
        is_autocorrelated=has_lags,
        batches=int(batches.max()) + 1,
        clusters=int(clusters.max()) + 1,
        outliers=rows - len(values),
    )


def _adjust_on_better_scale(ranked: np.ndarray, raw: np.ndarray, groups: np.ndarray, has_lags: bool) -> np.ndarray:
    """Return the normal scores of the residuals, of either the ranked or the raw values.

    Shifts may add to the values or to their normal scores. The right scale leaves the columns more correlated.
    """
    from_ranked = compute_normal_scores(_compute_residuals(ranked, groups, has_lags))
    from_raw = compute_normal_scores(_compute_residuals(raw, groups, has_lags))
    if _compute_log_determinant(from_raw) < _compute_log_determinant(from_ranked) - _RAW_SCALE_MARGIN:
        return from_raw
    return from_ranked


def count_effective_rows(values: np.ndarray) -> float:
    """Return how many independent rows would give a correlation of two such columns as precisely (Bartlett, 1935).

    That is n / (1 + 2 * sum of r(k)²), where r(k) is the columns' mean autocorrelation at lag k. The sum stops where
    the autocorrelations have faded into their sampling noise.
    """
    rows, columns = values.shape
    power = np.abs(fft.rfft(standardise(values), 2 * rows, axis=0)) ** 2
    autocorrelations = fft.irfft(power.mean(axis=1))[1 : rows // 2] / (rows - 1)
    beyond_noise = np.maximum(autocorrelations**2 - 2 / (rows * columns), 0)
    faded_lags = np.flatnonzero(np.convolve(beyond_noise, np.ones(3), "same") == 0)
    if len(faded_lags):
        beyond_noise = beyond_noise[: faded_lags[0]]
    return float(rows / (1 + 2 * beyond_noise.sum()))


def _compute_whitener(values: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that makes centred columns uncorrelated, with variance 1."""
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    return np.asarray(directions / np.sqrt(np.maximum(variances, _MIN_VARIANCE)) @ directions.T)


def _compute_log_determinant(values: np.ndarray) -> float:
    """Return the log determinant of the covariance matrix of centred columns."""
    covariance = values.T @ values / len(values) + _MIN_VARIANCE * np.eye(values.shape[1])
    return float(np.linalg.slogdet(covariance)[1])


def fit_serial_model(ranked: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return each row's batch, and whether the previous row matters too.

    Three models compete by their BIC: batches alone, the previous row alone, and both.

    Args:
        ranked: The normal scores of the numeric columns, with the rows in their serial order.
    """
    rows, columns = ranked.shape
    positions = np.arange(rows)[:, None]
    penalty = columns * math.log(rows)
    # A tree over the rows' positions is binary segmentation. Differences show the spread within a batch.
    whitened = ranked @ _compute_whitener(np.diff(ranked, axis=0) / math.sqrt(2))
    tree = DecisionTreeRegressor(
        min_samples_leaf=_MIN_BATCH_ROWS,
        max_leaf_nodes=max(min(_MAX_BATCHES, rows // (3 * _MIN_BATCH_ROWS)), 2),
        min_impurity_decrease=(penalty + 3 * math.log(rows)) / (rows * columns),
        random_state=0,
    ).fit(positions, whitened)
    batches = np.unique(tree.apply(positions), return_inverse=True)[1]

    def compute_bic(model: tuple[np.ndarray, bool]) -> float:
        groups, has_lags = model
        penalised_terms = groups.max()
        fitted_terms = groups.max()
        if has_lags:
            penalised_terms += min(columns, 3)
            fitted_terms += columns if rows >= _ROWS_PER_LAG * columns else 1
        misfit = rows * _compute_log_determinant(_compute_residuals(ranked, groups, has_lags))
        return float(misfit + penalty * penalised_terms + columns * fitted_terms)

    one_batch = np.zeros_like(batches)
    return min([(batches, False), (one_batch, True), (batches, True)], key=compute_bic)


def _compute_residuals(values: np.ndarray, groups: np.ndarray, has_lags: bool) -> np.ndarray:
    """Return the values without their groups' means, and with the previous row regressed out if `has_lags`."""
    membership = np.equal.outer(groups, np.arange(groups.max() + 1)).astype(float)
    sizes = np.maximum(membership.sum(axis=0), 1)[:, None]

    def centre(columns: np.ndarray) -> np.ndarray:
        group_means = membership.T @ columns / sizes
        return np.asarray(columns - group_means[groups])

    current = centre(values)
    if not has_lags:
        return current
    previous = centre(np.vstack([values[:1], values[:-1]]))
    if len(values) >= _ROWS_PER_LAG * values.shape[1]:
        return np.asarray(current - previous @ np.linalg.lstsq(previous, current)[0])
    return np.asarray(current - previous * (previous * current).sum() / max((previous**2).sum(), 1e-12))


def _find_clusters(ranked: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's cluster, if the rows fall into shifted copies of one cloud that no one column separates.

    The clusters come from the Gaussian mixture with the best BIC. Where there are none, every row gets 0.
    """
    rows, columns = ranked.shape
    one_cluster = np.zeros(rows, int)
    sample = ranked[:: math.ceil(rows / _MAX_CLUSTERED_ROWS)]
    if columns < _MIN_CLUSTERED_COLUMNS or len(sample) < _CLUSTERED_ROWS_PER_COLUMN * columns:
        return one_cluster
    whitener = _compute_whitener(sample)
    whitened = sample @ whitener

    # The BIC to beat is that of a single normal distribution.
    best_bic = len(whitened) * columns * (1 + math.log(2 * math.pi))
    best_bic += columns * (columns + 3) / 2 * math.log(len(whitened))
    best_mixture = None
    failures = 0
    for count in _CLUSTER_COUNTS:
        mixture = GaussianMixture(count, covariance_type="tied", max_iter=40, random_state=seed % 2**32)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(whitened)
        bic = mixture.bic(whitened)
        if bic < best_bic:
            best_mixture = mixture
            best_bic = bic
        else:
            failures += 1
            if failures == _MAX_FAILED_COUNTS:
                break
    if best_mixture is None:
        return one_cluster
    clusters = np.unique(best_mixture.predict(ranked @ whitener), return_inverse=True)[1]
    return clusters if _are_shifted_copies(ranked, clusters) else one_cluster


def _are_shifted_copies(ranked: np.ndarray, clusters: np.ndarray) -> bool:
    """Return whether the clusters lie apart and have the same shape.

    A mixture also fits curves and uneven noise, but with pieces that touch or that differ in shape.
    """
    rows, columns = ranked.shape
    sizes = np.bincount(clusters)
    within = _compute_residuals(ranked, clusters, has_lags=False)
    fit_gain = (_compute_log_determinant(ranked) - _compute_log_determinant(within)) / 2
    label_entropy = -(sizes @ np.log(sizes / rows) / rows)
    whitened = within @ _compute_whitener(within)
    # This is Box's M, less what it would be by chance.
    shape_difference = sum(
        -size * _compute_log_determinant(whitened[clusters == cluster]) - columns * (columns + 1) / 2
        for cluster, size in enumerate(sizes)
        if size > 3 * columns
    )
    is_one_column = within.var(axis=0).min() < 1 - _MAX_EXPLAINED_SHARE
    return bool(
        fit_gain - label_entropy > _MIN_CLUSTER_GAIN
        and shape_difference < _MAX_SHAPE_DIFFERENCE * ranked.size
        and sizes.max() < _MAX_CLUSTER_SHARE * rows
        and not is_one_column
    )


def _find_typical_rows(values: np.ndarray) -> np.ndarray:
    """Mark the rows within the Mahalanobis distance that all but one in a thousand normal rows would be."""
    rows, columns = values.shape
    is_kept = np.ones(rows, bool)
    if rows < _TRIMMED_ROWS_PER_COLUMN * columns:
        return is_kept
    for _ in range(_TRIMMING_ROUNDS):
        centred = values - values[is_kept].mean(axis=0)
        squared_distances = ((centred @ _compute_whitener(centred[is_kept])) ** 2).sum(axis=1)
        scale = max(np.median(squared_distances) / chdtri(columns, 0.5), 1)
        is_near = squared_distances <= scale * chdtri(columns, _TRIMMED_TAIL)
        # A column whose rare values are its only variation has no outliers.
        if (values[is_near].std(axis=0) < 0.5).any():
            break
        is_kept = is_near
    return is_kept
