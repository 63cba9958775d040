"""Parents' values as a network's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.structure.variables import Column, Variable


@dataclass(frozen=True)
class Inputs:
    """A categorical parent is one-hot, and an image enters by its scores on `axes`, which go by its position.

    One with a positive `floor` enters by its logarithm, which is continued as a straight line below that floor, so
    that an intervention may set it to 0.
    """

    parents: tuple[Variable, ...]
    floors: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    axes: Mapping[int, np.ndarray]

    @classmethod
    def for_rows(cls, parents: Sequence[Column], rows: np.ndarray, target: np.ndarray | None = None) -> "Inputs":
        """A positive parent enters by its logarithm if that predicts the `target` (rows x any) better."""
        variables = tuple(parent.variable for parent in parents)
        floors: np.ndarray = np.zeros(len(parents))
        values = [torch.tensor(parent.values[rows]) for parent in parents]
        axes = {at: parent.axes for at, parent in enumerate(parents) if parent.variable.shape}

        def whitening(floors: np.ndarray) -> "Inputs":
            raw = _unscaled(variables, floors, axes, values, len(rows)).numpy()
            is_one_hot = np.repeat([bool(v.levels) for v in variables], [v.width for v in variables])
            spreads = raw.std(axis=1)
            return cls(
                variables, floors, raw.mean(axis=1), np.where((is_one_hot == 0) & (spreads > 0), spreads, 1.0), axes
            )

        def misfit(floors: np.ndarray) -> float:
            return least_squares(whitening(floors)(values, len(rows)).numpy(), target)[1] if target is not None else 0

        if any(variable.positive for variable in variables) and target is not None:
            logged = np.array([p.values.min() / 2 if p.variable.positive else 0 for p in parents])
            floors = min(floors, logged, key=misfit)
            for position in np.flatnonzero(logged) if np.count_nonzero(logged) > 1 else ():
                other = floors.copy()
                other[position] = logged[position] - floors[position]
                floors = min(floors, other, key=misfit)
        return whitening(floors)

    @classmethod
    def stored(cls, parents: tuple[Variable, ...], arrays: Mapping[str, np.ndarray]) -> "Inputs":
        axes = {at: arrays[f"axes.{at}"] for at, parent in enumerate(parents) if parent.shape}
        return cls(parents, arrays["floors"], arrays["centres"], arrays["spreads"], axes)

    def arrays(self) -> dict[str, np.ndarray]:
        axes = {f"axes.{at}": each for at, each in self.axes.items()}
        return {"floors": self.floors, "centres": self.centres, "spreads": self.spreads, **axes}

    def names(self) -> list[str]:
        parts = {parent.name: range(parent.width) if parent.shape else parent.levels or [""] for parent in self.parents}
        return [f"{name}={part}" for name, found in parts.items() for part in found]

    def __call__(self, values: Sequence[Tensor], rows: int) -> Tensor:
        """Inputs x rows, in float64."""
        raw = _unscaled(self.parents, self.floors, self.axes, values, rows)
        return (raw - torch.tensor(self.centres)[:, None]) / torch.tensor(self.spreads)[:, None]


def _unscaled(
    parents: Sequence[Variable], floors: np.ndarray, axes: Mapping[int, np.ndarray], values: Sequence[Tensor], rows: int
) -> Tensor:
    features = [torch.empty(0, rows, dtype=torch.float64)]
    for at, (parent, floor, value) in enumerate(zip(parents, floors.tolist(), values, strict=True)):
        if parent.shape:
            value = torch.tensor(axes[at]).double() @ value.flatten(1).double().T
        elif parent.levels:
            value = value == torch.arange(len(parent.levels))[:, None]
        elif floor:
            value = value.clamp(min=floor).log() + (value / floor - 1).clamp(max=0)
        features.append(value.double().reshape(parent.width, rows))
    return torch.cat(features)


def least_squares(inputs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """The slopes on centred `inputs` (inputs x rows), and the mean squared residual."""
    centred = target - target.mean(axis=0)
    slopes = np.linalg.lstsq(inputs.T, centred, rcond=1e-12)[0]
    return slopes, float(np.mean((centred - inputs.T @ slopes) ** 2))
