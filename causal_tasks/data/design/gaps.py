"""Covariances from a table with gaps."""

import numpy as np

_MOST_ROUNDS, _CLOSE_ENOUGH = 50, 1e-3
_CELLS_AT_ONCE = 2_000_000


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
