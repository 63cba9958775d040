"""What a table with gaps shows: its covariance, and whether the gaps are informative."""

import numpy as np
from scipy.special import chdtri

from causal_tasks.data.dataset import Dataset, mean_ranks, standardised

_MOST_ROUNDS, _CLOSE_ENOUGH = 50, 1e-3
_CELLS_AT_ONCE = 2_000_000
_FALSE_ALARMS = 0.002
_MIN_GAPS = 4


def normal_fit(values: np.ndarray, gaps: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The normal distribution of greatest likelihood, by EM (Dempster, Laird and Rubin, 1977).

    Args:
        values: Rows by columns, each of about unit variance. What stands in a gap is ignored.
        gaps: Which cells are missing.
        rng: Draws the values for the gaps.

    Returns:
        The covariance matrix, and the values with each gap drawn given the rest of its row.
    """
    rows, columns = values.shape
    mean = (values * ~gaps).sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    covariance, counts, batches = np.eye(columns), gaps.sum(axis=1), []
    for count in np.unique(counts[counts > 0]):
        members = np.flatnonzero(counts == count)
        for part in np.array_split(members, -(-len(members) * count**2 // _CELLS_AT_ONCE)):
            batches.append((part[:, None], np.nonzero(gaps[part])[1].reshape(len(part), count)))

    def filled(is_drawn: bool) -> tuple[np.ndarray, np.ndarray]:
        """With the summed covariance of what was filled in."""
        precision = np.linalg.inv(covariance + 1e-9 * np.eye(columns))
        centred, doubt = np.where(gaps, 0, values - mean), np.zeros(columns**2)
        pulls = centred @ precision
        for members, missing in batches:
            cells = missing[:, :, None] * columns + missing[:, None]
            spreads = np.linalg.inv(precision.ravel()[cells])
            found = -spreads @ pulls[members, missing][..., None]
            if is_drawn:
                sizes, directions = np.linalg.eigh(spreads)
                found += directions @ (np.sqrt(sizes.clip(0)) * rng.normal(size=sizes.shape))[..., None]
            centred[members, missing] = found[..., 0]
            doubt += np.bincount(cells.ravel(), spreads.ravel(), columns**2)
        return centred + mean, doubt.reshape(columns, columns)

    for _ in range(_MOST_ROUNDS):
        (expected, doubt), before = filled(False), covariance
        mean = expected.mean(axis=0)
        covariance = ((expected - mean).T @ (expected - mean) + doubt) / rows
        # Relative to the matrix itself, since scores depend on its smallest directions.
        if np.abs(np.linalg.solve(covariance + 1e-9 * np.eye(columns), covariance - before)).max() < _CLOSE_ENOUGH:
            break
    return covariance, filled(True)[0]


def find_informative_gaps(dataset: Dataset) -> np.ndarray:
    """Mark the columns whose gaps depend on the values of another column, so that complete rows are a biased sample."""
    gaps = dataset.design.gaps
    if gaps is None:
        return np.zeros(len(dataset.names), bool)
    features = []
    sources = []
    for at, name in enumerate(dataset.names):
        present = dataset.values[~gaps[:, at], at]
        if len(present) < 2:
            continue
        if name in dataset.levels:
            described = (present[:, None] == np.unique(present)).astype(float)
        else:
            ranks = standardised(mean_ranks(present))
            described = np.column_stack([ranks, np.abs(ranks)])
        features.append(np.zeros((dataset.rows, described.shape[1])))
        features[-1][~gaps[:, at]] = standardised(described)
        sources += [at] * described.shape[1]
    if not features:
        return np.zeros(len(dataset.names), bool)
    # Each feature sums to 0 over the rows that have it, so its sum over another column's gaps is a score statistic.
    sums = gaps.T @ np.hstack(features)
    counts = (gaps.T @ (~gaps).astype(float))[:, sources]
    variances = counts * (1 - counts / (~gaps).sum(axis=0)[sources])
    needed = chdtri(1, _FALSE_ALARMS / len(sources))
    return np.asarray(((sums**2 > needed * variances) & (variances > _MIN_GAPS)).any(axis=1))
