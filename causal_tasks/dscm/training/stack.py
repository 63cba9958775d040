"""Training many small networks as one, so that torch's cost per call is paid once for all.

No number may depend on a network's batch mates. So each has its own row of weights, optimiser state, gradient
clipping and early stopping. Sizes are multiples of `LANES`, because torch computes the odd end of a tensor by
other code, which rounds differently.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from causal_tasks.dscm.mechanisms.network import CategoryLoss, CountLoss, FlowLoss, Weights
from causal_tasks.dscm.settings import Training
from causal_tasks.randomness import stream

LANES = 32
BETAS = (0.9, 0.999)
WEIGHT_DECAY = 0.01
LONGEST_GRADIENT = 5.0
# The weights that are judged and kept are a running mean over about this many steps, which takes out their jitter.
_STEPS_AVERAGED = 20
# Nats a row above the loss before training, which sound training never ends at.
_BLOWN_UP = 2.0

Loss = type[FlowLoss] | type[CountLoss] | type[CategoryLoss]


@dataclass(frozen=True)
class Problem:
    """`training` and `validation` are (inputs + targets) x rows."""

    weights: Mapping[str, np.ndarray]
    training: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class Solution:
    """The weights of the best epoch, and the training and validation loss before training and after each epoch."""

    weights: Mapping[str, np.ndarray]
    losses: np.ndarray
    diverged: str = ""


def batches(rows: int, batch_size: int, epoch: int) -> np.ndarray:
    """Steps x rows. Batches have one size, so some rows come twice."""
    steps = math.ceil(rows / batch_size)
    return np.resize(stream(0, "batches", str(epoch)).permutation(rows), (steps, _in_lanes(math.ceil(rows / steps))))


def _in_lanes(size: int) -> int:
    return -(-size // LANES) * LANES


class _Layout:
    """Where each weight lies in a network's one row."""

    def __init__(self, example: Mapping[str, np.ndarray]) -> None:
        self._shapes = {name: values.shape for name, values in example.items()}
        self._sizes = [size for values in example.values() for size in (values.size, -values.size % LANES)]

    def packed(self, weights: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.concatenate([np.pad(values.ravel(), (0, -values.size % LANES)) for values in weights.values()])

    def unpacked(self, rows: Tensor) -> dict[str, Tensor]:
        pieces = zip(self._shapes.items(), rows.split(self._sizes, 1)[::2], strict=True)
        return {name: piece.unflatten(1, shape) for (name, shape), piece in pieces}


class _Stack:
    """The networks that are still training."""

    def __init__(self, problems: Sequence[Problem], loss: Loss, inputs: int, device: str) -> None:
        def stacked(arrays: Sequence[np.ndarray]) -> Tensor:
            return torch.tensor(np.stack(arrays), dtype=torch.float32, device=device)

        self.layout, self._loss, self._inputs, self._steps = _Layout(problems[0].weights), loss, inputs, 0
        self.weights = stacked([self.layout.packed(problem.weights) for problem in problems])
        self.averaged = self.weights.clone()
        self.training = stacked([problem.training for problem in problems])
        self.validation = stacked([problem.validation for problem in problems])
        self._mean, self._square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)

    def keep(self, wanted: Tensor) -> None:
        for name in ("weights", "averaged", "training", "validation", "_mean", "_square"):
            setattr(self, name, getattr(self, name)[wanted])

    def mean_loss(self, data: Tensor) -> Tensor:
        rows = data.shape[-1]
        return self._losses(self.layout.unpacked(self.averaged), pad(data, (0, -rows % LANES))).rows[:, :rows].mean(1)

    def train_epoch(self, order: np.ndarray, learning_rate: float) -> Tensor:
        total, gradient = self.weights.new_zeros(len(self.weights)), torch.zeros_like(self.weights)
        weights, gradients = self.layout.unpacked(self.weights), self.layout.unpacked(gradient)
        flat, shape = self.training.flatten(0, 1), (*self.training.shape[:2], -1)
        for rows in torch.tensor(order, device=flat.device):
            loss = self._losses(weights, flat.gather(1, rows.expand(len(flat), -1)).view(shape))
            for name, values in loss.gradients().items():
                gradients[name].copy_(values)
            self._adamw_step(gradient / len(rows), learning_rate)
            total += loss.rows.sum(1)
        return total / order.size

    def _losses(self, weights: Weights, data: Tensor) -> FlowLoss | CountLoss | CategoryLoss:
        return self._loss(weights, data[:, : self._inputs], data[:, self._inputs :])

    def _adamw_step(self, gradient: Tensor, learning_rate: float) -> None:
        """torch's optimisers cannot let a network leave, and take longer than the rest of a small step."""
        self._steps += 1
        gradient *= (LONGEST_GRADIENT / gradient.norm(dim=1, keepdim=True)).clamp(max=1)
        self._mean.lerp_(gradient, 1 - BETAS[0])
        self._square.lerp_(gradient * gradient, 1 - BETAS[1])
        root = (self._square / (1 - BETAS[1] ** self._steps)).sqrt_().add_(1e-8)
        self.weights.mul_(1 - learning_rate * WEIGHT_DECAY)
        self.weights.addcdiv_(self._mean, root, value=-learning_rate / (1 - BETAS[0] ** self._steps))
        self.averaged.lerp_(self.weights, 1 / _STEPS_AVERAGED)


@torch.inference_mode()
def solve(problems: Sequence[Problem], loss: Loss, inputs: int, settings: Training, device: str) -> list[Solution]:
    stack, active = _Stack(problems, loss, inputs, device), np.arange(len(problems))
    best, best_epochs, last_epochs = stack.weights.cpu().clone(), np.zeros_like(active), np.zeros_like(active)
    losses = np.full((len(problems), settings.epochs + 1, 2), np.nan)
    for epoch in range(settings.epochs + 1):
        order = batches(stack.training.shape[-1], settings.batch_size, epoch)
        trained = stack.train_epoch(order, settings.learning_rate) if epoch else stack.mean_loss(stack.training)
        now = losses[active, epoch] = torch.stack([trained, stack.mean_loss(stack.validation)], 1).cpu().numpy()
        is_better = now[:, 1] < losses[active, best_epochs[active], 1]
        best[active[is_better]] = stack.averaged.cpu()[is_better]
        best_epochs[active[is_better]] = last_epochs[active] = epoch
        goes_on = np.isfinite(now[:, 0]) & (epoch - best_epochs[active] < (settings.patience or math.inf))
        if not goes_on.all():
            stack.keep(torch.tensor(goes_on, device=device))
            if not (active := active[goes_on]).size:
                break
    weights = stack.layout.unpacked(best)
    curves = [curve[: last + 1] for curve, last in zip(losses, last_epochs, strict=True)]
    return [
        Solution({name: values[number].numpy().copy() for name, values in weights.items()}, curve, divergence(curve))
        for number, curve in enumerate(curves)
    ]


def divergence(losses: np.ndarray, margin: float = _BLOWN_UP) -> str:
    first, last = losses[0, 0], losses[-1, 0]
    if not np.isfinite(last):
        return f"its loss was not finite in epoch {len(losses) - 1}"
    return f"its loss rose by {last - first:.3g} nats a row" if last > first + margin else ""
