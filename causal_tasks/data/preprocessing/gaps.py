"""This module estimates the covariance of a table with gaps, and tests whether the gaps are informative."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from causal_tasks.data.dataset import Dataset, compute_mean_ranks, standardise

_MAX_EM_ROUNDS = 50
_EM_TOLERANCE = 1e-3
# This bounds the memory that the conditional covariances of one batch take.
_MAX_BATCH_CELLS = 2_000_000
# A ridge keeps a singular covariance matrix invertible.
_RIDGE = 1e-9
_SIGNIFICANCE_LEVEL = 0.002
# A score's variance is about the number of gaps behind it, and a smaller one is not trusted.
_MIN_SCORE_VARIANCE = 4


class _Batch(NamedTuple):
    """A `_Batch` holds rows with the same number of gaps, so that their matrices can be inverted together.

    Attributes:
        rows: The positions of the rows, as a single column.
        gap_columns: The positions of the gaps, with a row for each of `rows`.
    """

    rows: np.ndarray
    gap_columns: np.ndarray


def fit_normal_with_gaps(
    values: np.ndarray, gaps: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the normal distribution of greatest likelihood by EM (Dempster, Laird and Rubin, 1977).

    Args:
        values: Rows by columns, each of about unit variance. What stands in a gap is ignored.
        gaps: A mask of the missing cells.
        rng: The generator that draws the values for the gaps.

    Returns:
        The covariance matrix, and the values with each gap drawn given the rest of its row.
    """
    rows, columns = values.shape
    mean = (values * ~gaps).sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    covariance = np.eye(columns)
    batches = _make_batches(gaps)
    for _ in range(_MAX_EM_ROUNDS):
        expected, gap_covariance = _fill_gaps(values, gaps, batches, mean, covariance)
        previous = covariance
        mean = expected.mean(axis=0)
        covariance = ((expected - mean).T @ (expected - mean) + gap_covariance) / rows
        # The change is taken relative to the matrix itself, since scores depend on its smallest directions.
        relative_change = np.linalg.solve(covariance + _RIDGE * np.eye(columns), covariance - previous)
        if np.abs(relative_change).max() < _EM_TOLERANCE:
            break
    drawn, _ = _fill_gaps(values, gaps, batches, mean, covariance, rng)
    return covariance, drawn


def _make_batches(gaps: np.ndarray) -> list[_Batch]:
    gap_counts = gaps.sum(axis=1)
    batches = []
    for count in np.unique(gap_counts[gap_counts > 0]):
        members = np.flatnonzero(gap_counts == count)
        batch_count = math.ceil(len(members) * count**2 / _MAX_BATCH_CELLS)
        for rows in np.array_split(members, batch_count):
            gap_columns = np.nonzero(gaps[rows])[1].reshape(len(rows), count)
            batches.append(_Batch(rows[:, None], gap_columns))
    return batches


def _fill_gaps(
    values: np.ndarray,
    gaps: np.ndarray,
    batches: list[_Batch],
    mean: np.ndarray,
    covariance: np.ndarray,
    rng: np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill each gap with its conditional mean, or with a conditional draw if there is an `rng`.

    Returns:
        The filled values, and the conditional covariance of the gaps, summed over the rows.
    """
    columns = values.shape[1]
    precision = np.linalg.inv(covariance + _RIDGE * np.eye(columns))
    centred = np.where(gaps, 0, values - mean)
    summed_covariance = np.zeros(columns**2)
    weighted = centred @ precision
    for rows, gap_columns in batches:
        # These index each row's block of gaps in a flattened matrix.
        cells = gap_columns[:, :, None] * columns + gap_columns[:, None]
        conditional_covariances = np.linalg.inv(precision.ravel()[cells])
        fills = -conditional_covariances @ weighted[rows, gap_columns][..., None]
        if rng is not None:
            variances, directions = np.linalg.eigh(conditional_covariances)
            noise = np.sqrt(variances.clip(0)) * rng.normal(size=variances.shape)
            fills += directions @ noise[..., None]
        centred[rows, gap_columns] = fills[..., 0]
        summed_covariance += np.bincount(cells.ravel(), conditional_covariances.ravel(), columns**2)
    return centred + mean, summed_covariance.reshape(columns, columns)


def find_informative_gaps(dataset: Dataset) -> np.ndarray:
    """Mark the columns whose gaps depend on the values of another column, so that complete rows are a biased sample.

    Each column's gaps are tested against features of every other column, with a Bonferroni correction.
    """
    gaps = dataset.design.gaps
    if gaps is None:
        return np.zeros(len(dataset.names), bool)
    features = []
    sources = []
    for column, name in enumerate(dataset.names):
        is_present = ~gaps[:, column]
        if is_present.sum() < 2:
            continue
        encoded = _encode_column(dataset.values[is_present, column], is_categorical=name in dataset.levels)
        block = np.zeros((dataset.rows, encoded.shape[1]))
        block[is_present] = standardise(encoded)
        features.append(block)
        sources += [column] * encoded.shape[1]
    if not features:
        return np.zeros(len(dataset.names), bool)
    # Each feature sums to 0 over the rows that have it, so its sum over another column's gaps is a score statistic.
    scores = gaps.T @ np.hstack(features)
    counts = (gaps.T @ (~gaps).astype(float))[:, sources]
    variances = counts * (1 - counts / (~gaps).sum(axis=0)[sources])
    threshold = chdtri(1, _SIGNIFICANCE_LEVEL / len(sources))
    is_significant = (scores**2 > threshold * variances) & (variances > _MIN_SCORE_VARIANCE)
    return np.asarray(is_significant.any(axis=1))


def _encode_column(values: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Return an indicator for each category, or the standardised ranks of numbers and their distance from 0."""
    if is_categorical:
        return np.asarray(values[:, None] == np.unique(values), float)
    ranks = standardise(compute_mean_ranks(values))
    return np.column_stack([ranks, np.abs(ranks)])
