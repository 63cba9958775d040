"""This module tests whether something still depends on a family's parents, so that a model has only what it needs.

A part that the data do not call for would fit their noise, and so add to the error of every counterfactual.
"""

import math
from functools import cached_property

import numpy as np
import torch

from causal_tasks.dscm.mechanisms.compression import Compression
from causal_tasks.dscm.mechanisms.curves import compute_kernels
from causal_tasks.dscm.mechanisms.inputs import SINGULAR_VALUE_CUTOFF

# The kernels of single features share this many centres, within these limits for each feature.
_SINGLE_CENTRES = 64
_MIN_CENTRES = 4
_MAX_CENTRES = 16
_JOINT_CENTRES = 64
# A length scale is this many times the root mean square distance of the rows from their centre.
_LENGTH_SCALE = 1.5
_MIN_EIGENVALUE = 1e-9
# A test looks at no more rows than this. They come in random order.
_MAX_TESTED_ROWS = 4000
# Each test is made on this many of the smoothest directions for each feature, since few find a simple pattern best.
_DIRECTIONS_PER_FEATURE = (1, 3, 10)
_MIN_ROWS_PER_DIRECTION = 8
# A pattern counts as found when a test gives this z. Noise reaches it in about one family of a hundred.
_MIN_Z = 2.7


class Basis:
    """A `Basis` holds smooth functions of the features: a term for each numeric feature, and one for all together.

    With independent standard normal weights, the functions of a term approximate a Gaussian process.

    Attributes:
        features: The standardised features of the rows, as a matrix of features x rows.
        compression: What draws in the long tails of the features.
        compressed: The features after that, which the kernels take.
        centres: The kernels' centres, as `Curve` takes them.
        rates: The kernels' rates, as `Curve` takes them.
        to_kernels: The matrix of kernels x functions that turns the functions' weights into the kernels'.
        terms: The number of the term that each function belongs to.
    """

    def __init__(self, features: np.ndarray) -> None:
        self.features = features
        self.compression = Compression.fit(features)
        self.compressed = self.compression(torch.tensor(features)).numpy()
        sample = self.compressed[:, :_MAX_TESTED_ROWS]
        subsets = [[position] for position, values in enumerate(sample) if len(np.unique(values)) > 2]
        each_count = int(np.clip(_SINGLE_CENTRES // max(len(subsets), 1), _MIN_CENTRES, _MAX_CENTRES))
        counts = [each_count] * len(subsets)
        if len(features) > 1:
            subsets.append(list(range(len(features))))
            counts.append(_JOINT_CENTRES)
        terms = [_build_term(sample, subset, count) for subset, count in zip(subsets, counts, strict=True)]
        no_kernels = np.empty((0, len(features)))
        self.centres = np.vstack([no_kernels, *(centres for centres, _, _ in terms)])
        self.rates = np.vstack([no_kernels, *(rates for _, rates, _ in terms)])
        roots = [root for _, _, root in terms]
        self.to_kernels = torch.block_diag(torch.empty(0, 0).double(), *map(torch.tensor, roots)).numpy()
        self.terms = np.repeat(np.arange(len(roots)), [root.shape[1] for root in roots]).astype(int)

    def evaluate(self, rows: slice = slice(None)) -> np.ndarray:
        """Return the functions' values in these rows, as a matrix of functions x rows."""
        kernels = compute_kernels(self.centres, self.rates, torch.tensor(self.compressed[:, rows]))
        return np.asarray(self.to_kernels.T @ kernels.numpy())

    def finds_curve(self, residuals: np.ndarray, weights: np.ndarray) -> bool:
        """Return whether the weighted residuals of a line still have a mean that depends on the features."""
        _, curved = self._directions
        scores = (residuals * weights)[:_MAX_TESTED_ROWS]
        return self._test(curved, scores, first=0)

    def remove_trends(self, columns: np.ndarray) -> np.ndarray:
        """Return the first rows of a matrix of rows x columns, less a rough fit of each column to the features."""
        straight, curved = self._directions
        tested = columns[:_MAX_TESTED_ROWS]
        count = min(_DIRECTIONS_PER_FEATURE[-1] * len(self.features), len(tested) // (4 * _MIN_ROWS_PER_DIRECTION))
        directions = np.vstack([straight, curved[:count]])
        centred = tested - tested.mean(axis=0)
        return np.asarray(centred - directions.T @ (directions @ centred))

    def finds_dependence(self, values: np.ndarray) -> bool:
        """Return whether the mean of these values depends on the features."""
        straight, curved = self._directions
        tested = values[:_MAX_TESTED_ROWS]
        return self._test(np.vstack([straight, curved]), tested - tested.mean(), first=len(straight))

    @cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        """These orthonormal directions span the features, and then the smooth functions, the smoothest first."""
        sample = self.features[:, :_MAX_TESTED_ROWS]
        straight = _orthonormalise(sample - sample.mean(axis=1, keepdims=True))
        functions = self.evaluate(slice(_MAX_TESTED_ROWS))
        functions = functions - functions.mean(axis=1, keepdims=True)
        return straight, _orthonormalise(functions - functions @ straight.T @ straight)

    def _test(self, directions: np.ndarray, scores: np.ndarray, first: int) -> bool:
        """Run score tests on ever more of the directions. They allow for scores whose spread differs by row."""
        limit = min(len(directions), len(scores) // _MIN_ROWS_PER_DIRECTION)
        wanted = [first, *(first + each * len(self.features) for each in _DIRECTIONS_PER_FEATURE)]
        sizes = sorted({min(size, limit) for size in wanted} - {0})
        products = directions[: max(sizes, default=0)] * scores
        sums = products.sum(axis=1)
        covariance = products @ products.T
        for size in sizes:
            statistic = sums[:size] @ np.linalg.lstsq(covariance[:size, :size], sums[:size])[0]
            if _convert_to_z(statistic, size) > _MIN_Z:
                return True
        return False


def compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the standard normal quantile of each value's rank, so that no outlier can sway a test."""
    ranks = values.argsort(kind="stable").argsort()
    return torch.special.ndtri(torch.tensor((ranks + 0.5) / len(values))).numpy()


def finds_changing_scale(basis: Basis, residuals: np.ndarray) -> bool:
    """Return whether the spread of the residuals depends on the features."""
    # The order among the smallest residuals says little about the spread, so it is ignored.
    return basis.finds_dependence(compute_normal_scores(np.abs(residuals - np.median(residuals))).clip(min=-0.5))


def finds_changing_shape(basis: Basis, noise: np.ndarray) -> bool:
    """Return whether the skew or the tails of a flow's noise depend on the features."""
    scores = compute_normal_scores(noise)
    # These are smooth waves like the third and fourth Hermite polynomials, but bounded.
    waves = np.cos(np.pi * np.array([[3], [4]]) * (noise.argsort().argsort() + 0.5) / len(noise))
    location_and_scale = np.column_stack([np.ones(len(noise)), scores, scores**2])
    shapes = waves.T - location_and_scale @ np.linalg.lstsq(location_and_scale, waves.T)[0]
    return any(basis.finds_dependence(shape) for shape in shapes.T)


def _build_term(sample: np.ndarray, subset: list[int], count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centres and the rates of one term's kernels, and the inverse square root of their Gram matrix."""
    if len(subset) == 1:
        values = sample[subset[0]]
        # Quantiles put centres where the rows are, and even steps put some in the tails.
        spaced = np.linspace(values.min(), values.max(), count)
        chosen = np.zeros((count, len(sample)))
        chosen[:, subset[0]] = (3 * np.quantile(values, np.linspace(0, 1, count)) + spaced) / 4
    else:
        chosen = _spread_out(sample, count)
    rates = np.zeros_like(chosen)
    radius = math.sqrt(sample[subset].var(axis=1).sum()) or 1.0
    rates[:, subset] = 1 / (_LENGTH_SCALE * radius)
    eigenvalues, eigenvectors = np.linalg.eigh(compute_kernels(chosen, rates, torch.tensor(chosen.T)).numpy())
    is_kept = eigenvalues > _MIN_EIGENVALUE * eigenvalues[-1]
    return chosen, rates, eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])


def _spread_out(sample: np.ndarray, count: int) -> np.ndarray:
    """Return centres that cover the rows evenly. They are rounded, so that a saved model holds no row."""
    candidates = sample[:, : 8 * count].T
    distances = np.full(len(candidates), np.inf)
    chosen = []
    for _ in range(min(count, len(candidates))):
        chosen.append(candidates[distances.argmax()])
        distances = np.minimum(distances, ((candidates - chosen[-1]) ** 2).sum(axis=1))
    return np.unique(np.round(np.array(chosen) * 4) / 4, axis=0)


def _orthonormalise(vectors: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span these, in order of the variance along them."""
    eigenvalues, eigenvectors = np.linalg.eigh(vectors @ vectors.T)
    is_kept = eigenvalues > SINGULAR_VALUE_CUTOFF * vectors.shape[1]
    return np.asarray((eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T[::-1] @ vectors)


def _convert_to_z(statistic: float, freedom: int) -> float:
    """Return the normal deviate of a chi-squared statistic, by the approximation of Wilson and Hilferty."""
    variance = 2 / (9 * freedom)
    return float((np.cbrt(statistic / freedom) - 1 + variance) / math.sqrt(variance))
