"""This module turns the values of a node's parents into a network's inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.structure.variables import Column, Variable

# Least squares treats singular values below this share of the largest as 0.
SINGULAR_VALUE_CUTOFF = 1e-12
# A parent enters by its logarithm only if that gains this many nats in all, since it changes every extrapolation.
_MIN_LOG_GAIN = 3.0
# Beyond the data, a function goes on with the slope that it has over this last share of the range.
_EDGE_SHARE = 0.25


@dataclass(frozen=True)
class Inputs:
    """`Inputs` maps the values of parents to standardised features.

    A categorical parent is one-hot, and an image enters by its scores on its principal axes.

    Attributes:
        parents: The parents, in order.
        floors: A number for each parent. A parent whose floor is positive enters by its logarithm, which is continued
            as a straight line below the floor, so that an intervention may set the parent to 0.
        centres: The mean of each feature.
        spreads: The standard deviation of each feature, or 1 for a one-hot or constant feature.
        axes: The principal axes of each image, by its position among the parents.
        ranges: The lowest and the highest fitted value of each feature, as a matrix of features x 2.
    """

    parents: tuple[Variable, ...]
    floors: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    axes: Mapping[int, np.ndarray]
    ranges: np.ndarray

    @classmethod
    def fit(cls, parents: Sequence[Column], rows: np.ndarray, target: np.ndarray | None = None) -> "Inputs":
        """Fit the features to some rows.

        Args:
            parents: The parents' whole columns.
            rows: The numbers of the rows to fit to.
            target: The child's values in those rows, with the rows as the first axis. If it is given, a positive
                parent enters by its logarithm where that predicts the target better.
        """
        variables = tuple(parent.variable for parent in parents)
        values = [torch.tensor(parent.values[rows]) for parent in parents]
        axes = {position: parent.axes for position, parent in enumerate(parents) if parent.variable.shape}
        is_categorical = np.array([bool(variable.levels) for variable in variables], dtype=bool)
        is_one_hot = np.repeat(is_categorical, [variable.width for variable in variables])

        def standardise(floors: np.ndarray) -> "Inputs":
            features = _compute_raw_features(variables, floors, axes, values, len(rows)).numpy()
            deviations = features.std(axis=1)
            spreads = np.where(~is_one_hot & (deviations > 0), deviations, 1.0)
            centres = features.mean(axis=1)
            extremes = np.column_stack([features.min(axis=1), features.max(axis=1)])
            extremes[is_one_hot] = [0, 1]
            return cls(variables, floors, centres, spreads, axes, (extremes - centres[:, None]) / spreads[:, None])

        if target is None or not any(variable.positive for variable in variables):
            return standardise(np.zeros(len(parents)))

        def compute_error(floors: np.ndarray) -> float:
            features = standardise(floors)(values, len(rows)).numpy()
            _, mean_squared_error = fit_least_squares(features, target)
            return mean_squared_error * math.exp(2 * _MIN_LOG_GAIN * np.count_nonzero(floors) / len(rows))

        return standardise(_choose_floors(parents, compute_error))

    @classmethod
    def from_arrays(cls, parents: tuple[Variable, ...], arrays: Mapping[str, np.ndarray]) -> "Inputs":
        """Rebuild the inputs from the arrays that `to_arrays` gave."""
        axes = {position: arrays[f"axes.{position}"] for position, parent in enumerate(parents) if parent.shape}
        return cls(parents, arrays["floors"], arrays["centres"], arrays["spreads"], axes, arrays["ranges"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that are stored with a mechanism."""
        axes = {f"axes.{position}": image_axes for position, image_axes in self.axes.items()}
        return {"floors": self.floors, "centres": self.centres, "spreads": self.spreads, "ranges": self.ranges, **axes}

    def list_names(self) -> list[str]:
        """Return a name for each feature. The names seed the features' starting weights."""
        names = []
        for parent in self.parents:
            if parent.shape:
                names += [f"{parent.name}={component}" for component in range(parent.width)]
            elif parent.levels:
                names += [f"{parent.name}={level}" for level in parent.levels]
            else:
                names.append(f"{parent.name}=")
        return names

    def __call__(self, values: Sequence[Tensor], rows: int) -> Tensor:
        """Return the features of these parents' values, as a float64 matrix of features x rows."""
        features = _compute_raw_features(self.parents, self.floors, self.axes, values, rows)
        return (features - torch.tensor(self.centres)[:, None]) / torch.tensor(self.spreads)[:, None]

    def clamp(self, features: Tensor) -> Tensor:
        """Return the features, each moved into the range that it had in the fitted rows."""
        return features.clamp(*torch.tensor(self.ranges).split(1, dim=1))

    def measure_excess(self, features: Tensor) -> Tensor:
        """Return how far each feature lies beyond its fitted range in each row, as a multiple of that range."""
        lengths = torch.tensor(np.diff(self.ranges)).clamp(min=SINGULAR_VALUE_CUTOFF)
        return (features - self.clamp(features)).abs() / lengths

    def continue_straight(self, function: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        """Return what a function gains beyond the fitted ranges, if it goes on as it does at their edge.

        The function takes features, and the last axis of its result is the rows. Within the ranges the gain is 0.
        """
        inside = self.clamp(features)
        is_outside = (features != inside).any(0)
        if not is_outside.any():
            return features.new_zeros(())
        edge = inside[:, is_outside]
        multiples = self.measure_excess(features[:, is_outside]).amax(0) / _EDGE_SHARE
        further_in = edge - (features[:, is_outside] - edge) / multiples
        gains = (function(edge) - function(further_in)) * multiples
        all_gains = gains.new_zeros(*gains.shape[:-1], features.shape[1])
        all_gains[..., is_outside] = gains
        return all_gains


def fit_least_squares(inputs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the slopes of the target on centred `inputs` (features x rows), and the mean squared residual."""
    centred = target - target.mean(axis=0)
    slopes = np.linalg.lstsq(inputs.T, centred, rcond=SINGULAR_VALUE_CUTOFF)[0]
    return slopes, float(np.mean((centred - inputs.T @ slopes) ** 2))


def _choose_floors(parents: Sequence[Column], compute_error: Callable[[np.ndarray], float]) -> np.ndarray:
    """Choose which positive parents enter by their logarithm: first none or all, and then each in turn."""
    all_logged = np.array([np.nanmin(parent.values) / 2 if parent.variable.positive else 0 for parent in parents])
    none_logged: np.ndarray = np.zeros(len(parents))
    floors = min(none_logged, all_logged, key=compute_error)
    positive_positions = np.flatnonzero(all_logged)
    if len(positive_positions) > 1:
        for position in positive_positions:
            toggled = floors.copy()
            toggled[position] = 0 if floors[position] else all_logged[position]
            floors = min(floors, toggled, key=compute_error)
    return floors


def _compute_raw_features(
    parents: Sequence[Variable], floors: np.ndarray, axes: Mapping[int, np.ndarray], values: Sequence[Tensor], rows: int
) -> Tensor:
    blocks = [torch.empty(0, rows, dtype=torch.float64)]
    for position, (parent, floor, value) in enumerate(zip(parents, floors.tolist(), values, strict=True)):
        if parent.shape:
            block = torch.tensor(axes[position]).double() @ value.flatten(1).double().T
        elif parent.levels:
            block = value == torch.arange(len(parent.levels))[:, None]
        elif floor:
            block = value.clamp(min=floor).log() + (value / floor - 1).clamp(max=0)
        else:
            block = value
        blocks.append(block.double().reshape(parent.width, rows))
    return torch.cat(blocks)
