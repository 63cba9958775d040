"""Dependence between rows: finding it, counting it, and regressing it out."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.special import chdtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.tree import DecisionTreeRegressor

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.data.preprocessing.ranks import normal_scores, numeric_columns, ranked_dataset
from causal_tasks.data.preprocessing.row_order import has_serial_dependence

_LEAST_ROWS, _LEAST_BATCH, _MOST_BATCHES = 30, 10, 30
_ROWS_PER_LAG = 8
_CLUSTERS, _MOST_CLUSTERED, _ROWS_PER_COLUMN = (2, 3, 4, 6, 9), 1000, 20
# What clusters must gain, in nats a row, and how far their shapes may differ, in Box's M a cell.
_LEAST_GAIN, _MOST_UNLIKE = 0.05, 0.03
# The share of its variance from which one column is itself the clusters, and so a variable like any other.
_OWN_CLUSTERS = 0.9
_TRIMMED_TAIL, _TRIMMINGS = 1e-3, 4


@dataclass(frozen=True)
class RowStructure:
    """`adjusted` has each numeric column as normal scores, with batches and the row before regressed out.

    `effective_rows` is what the rows were worth before that. `batches` are runs of rows, and `clusters` are groups in
    any order; either is 1 where none were found. `outliers` counts the rows that `adjusted` leaves out.
    """

    adjusted: Dataset
    effective_rows: float
    is_autocorrelated: bool = False
    batches: int = 1
    clusters: int = 1
    outliers: int = 0


def row_structure(dataset: Dataset, seed: int) -> RowStructure:
    """Find how rows depend on each other, and adjust for it.

    A linear filter over rows keeps a linear model's graph, so adjusting where there was no need only costs rows.

    Args:
        dataset: The rows, in the order that `settle_row_order` gives them.
        seed: Starts the search for clusters.
    """
    numeric, rows = numeric_columns(dataset), dataset.rows
    values = np.array(dataset.values)
    if not numeric:
        return RowStructure(dataset, rows)
    if dataset.design.arrays():
        # Experiments look like batches and outliers, and the stand-ins for gaps like anything.
        return RowStructure(ranked_dataset(dataset), rows)
    raw, ranked = standardised(values[:, numeric]), normal_scores(values[:, numeric])
    values[:, numeric] = ranked
    if rows < _LEAST_ROWS:
        return RowStructure(Dataset(dataset.names, values, dataset.levels), rows)
    is_serial = has_serial_dependence(ranked, np.zeros(rows, int))
    has_lags, batches, clusters = False, np.zeros(rows, int), np.zeros(rows, int)
    if is_serial:
        batches, has_lags = fit_serial_model(ranked)
    elif len(numeric) == len(dataset.names):
        clusters = _clusters(ranked, seed)
    if is_serial or clusters.any():
        # Shifts may add to the values or to their normal scores. The right scale leaves the columns more alike.
        candidates = [normal_scores(_residuals(each, batches + clusters, has_lags)) for each in (ranked, raw)]
        values[:, numeric] = min(candidates, key=lambda each: _log_volume(each) - 0.05 * (each is candidates[0]))
    kept = _typical_rows(values[:, numeric])
    values = values[kept]
    values[:, numeric] = normal_scores(values[:, numeric])
    effective = effective_rows(ranked) if is_serial else rows
    found = has_lags, int(batches.max()) + 1, int(clusters.max()) + 1, rows - len(values)
    return RowStructure(Dataset(dataset.names, values, dataset.levels), effective, *found)


def effective_rows(values: np.ndarray) -> float:
    """How many independent rows would give a correlation of two such columns as precisely (Bartlett, 1935)."""
    rows = len(values)
    power = np.abs(fft.rfft(standardised(values), 2 * rows, axis=0)) ** 2
    autocorrelations = fft.irfft(power.mean(axis=1))[1 : rows // 2] / (rows - 1)
    beyond_noise = np.maximum(autocorrelations**2 - 2 / (rows * values.shape[1]), 0)
    faint = np.flatnonzero(np.convolve(beyond_noise, np.ones(3), "same") == 0)
    return float(rows / (1 + 2 * beyond_noise[: faint[0] if len(faint) else None].sum()))


def _whitener(values: np.ndarray) -> np.ndarray:
    """The symmetric matrix that makes these centred columns uncorrelated, with variance 1."""
    sizes, directions = np.linalg.eigh(values.T @ values / len(values))
    return np.asarray(directions / np.sqrt(np.maximum(sizes, 1e-8)) @ directions.T)


def _log_volume(values: np.ndarray) -> float:
    return float(np.linalg.slogdet(values.T @ values / len(values) + 1e-8 * np.eye(values.shape[1]))[1])


def fit_serial_model(ranked: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return each row's batch, and whether the row before matters too. Of the three ways, the best BIC wins."""
    rows, columns = ranked.shape
    position, price = np.arange(rows)[:, None], columns * math.log(rows)
    # A tree over the rows' positions is binary segmentation. Differences show the spread within a batch.
    tree = DecisionTreeRegressor(
        min_samples_leaf=_LEAST_BATCH,
        max_leaf_nodes=max(min(_MOST_BATCHES, rows // (3 * _LEAST_BATCH)), 2),
        min_impurity_decrease=(price + 3 * math.log(rows)) / (rows * columns),
        random_state=0,
    ).fit(position, ranked @ _whitener(np.diff(ranked, axis=0) / math.sqrt(2)))
    batches = np.unique(tree.apply(position), return_inverse=True)[1]

    def cost(model: tuple[np.ndarray, bool]) -> float:
        groups, has_lags = model
        parameters = groups.max() + has_lags * min(columns, 3)
        lost = groups.max() + has_lags * (columns if rows >= _ROWS_PER_LAG * columns else 1)
        return float(rows * _log_volume(_residuals(ranked, *model)) + price * parameters + columns * lost)

    return min([(batches, False), (0 * batches, True), (batches, True)], key=cost)


def _residuals(values: np.ndarray, groups: np.ndarray, has_lags: bool) -> np.ndarray:
    members = np.equal.outer(groups, np.arange(groups.max() + 1)) * 1.0

    def centred(columns: np.ndarray) -> np.ndarray:
        return np.asarray(columns - (members.T @ columns / np.maximum(members.sum(axis=0), 1)[:, None])[groups])

    now = centred(values)
    if not has_lags:
        return now
    before = centred(np.vstack([values[:1], values[:-1]]))
    if len(values) >= _ROWS_PER_LAG * values.shape[1]:
        return np.asarray(now - before @ np.linalg.lstsq(before, now)[0])
    return np.asarray(now - before * (before * now).sum() / max((before**2).sum(), 1e-12))


def _clusters(ranked: np.ndarray, seed: int) -> np.ndarray:
    """Each row's cluster, where the rows fall into shifted copies of one cloud that no one column tells apart."""
    rows, columns = ranked.shape
    none, sample = np.zeros(rows, int), ranked[:: math.ceil(rows / _MOST_CLUSTERED)]
    if columns < 4 or len(sample) < _ROWS_PER_COLUMN * columns:
        return none
    whitener = _whitener(sample)
    white = sample @ whitener
    best, least, misses = None, len(white) * columns * (1 + math.log(2 * math.pi)), 0
    least += columns * (columns + 3) / 2 * math.log(len(white))
    for count in _CLUSTERS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            mixture = GaussianMixture(count, covariance_type="tied", max_iter=40, random_state=seed % 2**32).fit(white)
        if (found := mixture.bic(white)) < least:
            best, least = mixture, found
        elif (misses := misses + 1) == 2:
            break
    if best is None:
        return none
    clusters = np.unique(best.predict(ranked @ whitener), return_inverse=True)[1]
    return clusters if _are_shifted_copies(ranked, clusters) else none


def _are_shifted_copies(ranked: np.ndarray, clusters: np.ndarray) -> bool:
    """A mixture also fits curves and uneven noise, but with pieces that touch or that differ in shape."""
    (rows, columns), sizes = ranked.shape, np.bincount(clusters)
    within = _residuals(ranked, clusters, has_lags=False)
    gain = (_log_volume(ranked) - _log_volume(within)) / 2 + sizes @ np.log(sizes / rows) / rows
    white = within @ _whitener(within)
    # Box's M, less what it would be by chance.
    unlike = sum(
        -size * _log_volume(white[clusters == at]) - columns * (columns + 1) / 2
        for at, size in enumerate(sizes)
        if size > 3 * columns
    )
    is_one_column = within.var(axis=0).min() < 1 - _OWN_CLUSTERS
    return bool(
        gain > _LEAST_GAIN and unlike < _MOST_UNLIKE * ranked.size and sizes.max() < 0.8 * rows and not is_one_column
    )


def _typical_rows(values: np.ndarray) -> np.ndarray:
    """Which rows are within the Mahalanobis distance that all but one in a thousand normal rows would be."""
    rows, columns = values.shape
    kept = np.ones(rows, bool)
    for _ in range(_TRIMMINGS if rows >= 5 * columns else 0):
        centred = values - values[kept].mean(axis=0)
        distances = ((centred @ _whitener(centred[kept])) ** 2).sum(axis=1)
        scale = max(np.median(distances) / chdtri(columns, 0.5), 1)
        narrower = distances <= scale * chdtri(columns, _TRIMMED_TAIL)
        # A column whose rare values are its only variation has no outliers.
        if (values[narrower].std(axis=0) < 0.5).any():
            break
        kept = narrower
    return kept
