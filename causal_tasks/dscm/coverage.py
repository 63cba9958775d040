"""This module records where a mechanism's parents had data, and measures how far new rows lie beyond that."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.dscm.mechanisms.inputs import Inputs

_PREFIX = "coverage."
# Parents that are exactly collinear count as having this spread across their line.
_MIN_SPREAD = 1e-9
_MAX_PIXELS = 64


class Distances(NamedTuple):
    """`Distances` say how far each row lies from the rows that a mechanism was fitted to.

    Attributes:
        beyond_range: How far each parent lies beyond its range, in multiples of that range, as parents x rows.
        off_pattern: The row's Mahalanobis distance from the parents' centre, as a multiple of the largest fitted one.
        uncertainty: The standard error of a line's prediction in the row, in standard deviations of the child.
    """

    beyond_range: np.ndarray
    off_pattern: np.ndarray
    uncertainty: np.ndarray


class Coverage(NamedTuple):
    """A `Coverage` describes the parents' values in the rows that a mechanism was fitted to.

    Attributes:
        limits: The lowest and the highest value of each parent, as parents x 2. They are infinite unless it is a
            number.
        centre: The mean of each feature.
        whitening: The matrix that gives the centred features unit covariance.
        furthest: The largest length of a fitted row after whitening.
        error_rate: The standard error of a line's prediction for each unit of that length, in standard deviations of
            the child.
    """

    limits: np.ndarray
    centre: np.ndarray
    whitening: np.ndarray
    furthest: np.ndarray
    error_rate: np.ndarray

    @classmethod
    def read(cls, fitted: FittedMechanism) -> "Coverage | None":
        """Return a mechanism's coverage, or None if it has no parents or is of format 1 or 2."""
        if _PREFIX + "limits" not in fitted.arrays:
            return None
        return cls(*(fitted.arrays[_PREFIX + name] for name in cls._fields))

    def measure(self, fitted: FittedMechanism, parents: Sequence[Tensor]) -> Distances:
        """Return how far these values of the mechanism's parents lie from its data."""
        rows = len(parents[0])
        inputs = Inputs.from_arrays(fitted.parents, fitted.arrays)
        features = inputs(parents, rows)
        beyond_range = np.zeros((len(parents), rows))
        for position, (parent, (lowest, highest)) in enumerate(zip(fitted.parents, self.limits, strict=True)):
            if parent.is_number:
                values = parents[position].numpy()
                excess = np.abs(values - values.clip(lowest, highest))
                beyond_range[position] = excess / max(highest - lowest, _MIN_SPREAD)
        # Unlike a sum of squares, this does not overflow on an absurd value.
        lengths = np.hypot.reduce(self.whitening @ (features.numpy() - self.centre[:, None]), axis=0, initial=0)
        return Distances(beyond_range, lengths / self.furthest, lengths * self.error_rate)


def measure_coverage(family: Family, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays that record a family's coverage, given the arrays of its mechanism's inputs."""
    if not family.parents:
        return {}
    split = family.split()
    rows = np.concatenate([split.training, split.validation])
    inputs = Inputs.from_arrays(tuple(parent.variable for parent in family.parents), arrays)
    features = inputs([torch.tensor(parent.values[rows]) for parent in family.parents], len(rows)).numpy()
    centre = features.mean(axis=1)
    centred = features - centre[:, None]
    axes, singular_values, _ = np.linalg.svd(np.transpose(np.linalg.qr(centred.T, mode="r")))
    spreads = np.pad(singular_values, (0, len(axes) - len(singular_values))) / np.sqrt(len(rows))
    whitening = axes.T / np.maximum(spreads, _MIN_SPREAD)[:, None]
    whitened = whitening @ centred
    limits = [
        (parent.values[rows].min(), parent.values[rows].max()) if parent.variable.is_number else (-np.inf, np.inf)
        for parent in family.parents
    ]
    coverage = Coverage(
        limits=np.array(limits),
        centre=centre,
        whitening=whitening,
        furthest=np.array(max(np.linalg.norm(whitened, axis=0).max(), 1.0)),
        error_rate=np.array(_estimate_noise_share(family, rows, whitened) / np.sqrt(len(rows))),
    )
    return {_PREFIX + name: values for name, values in coverage._asdict().items()}


def _estimate_noise_share(family: Family, rows: np.ndarray, whitened: np.ndarray) -> float:
    """Return the spread that a line leaves, as a share of the child's own. For a category it is taken as 1."""
    if family.child.variable.levels:
        return 1.0
    pixels = family.child.values.reshape(len(family.child.values), -1)
    # A number is one pixel. An image is judged by the few that vary most.
    chosen = pixels[rows[:_MAX_PIXELS]].var(axis=0).argsort()[-_MAX_PIXELS:]
    child = pixels[np.ix_(rows, chosen)]
    child = child - child.mean(axis=0)
    residuals = child - whitened.T @ (whitened @ child) / len(rows)
    # Even a child without noise says nothing about a direction in which its parents never varied.
    return max(float(residuals.std() / (child.std() or 1.0)), 1e3 * _MIN_SPREAD)
