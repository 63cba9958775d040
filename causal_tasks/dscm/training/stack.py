"""This module trains many small networks as one stack, so that torch's cost per call is paid once for all.

No number may depend on which other networks are in the stack. So each has its own row of weights, optimiser state,
gradient clipping and early stopping. Sizes are multiples of `_ALIGNMENT`, because torch computes the odd end of a
tensor by other code, which rounds differently.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.mechanisms.network import CategoryLoss, FlowLoss, IntervalLoss, Weights
from causal_tasks.dscm.settings import Training
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.progress import track

# AdamW's weight decay is this over the number of training rows, so that it acts as a prior, which more rows outweigh.
_DECAY_IN_ROWS = 1000
# No weight can grow beyond one over its decay. So the decay has a limit, and spares the network's linear path.
_MAX_DECAY = 0.7
_DECAYED_WEIGHTS = ("first", "second", "last", "spline_changes")
MAX_GRADIENT_NORM = 5.0
_ALIGNMENT = 32
_ADAM_BETAS = (0.9, 0.999)
_ADAM_EPSILON = 1e-8
# The weights that are validated and kept are a running mean over about this many steps, which takes out their jitter.
_STEPS_AVERAGED = 20
# A gain of fewer nats per row than this is far below the validation loss's error, so it does not prolong training.
_MIN_GAIN = 1e-3
# Sound training never ends this many nats per row above the loss before training.
_DIVERGENCE_MARGIN = 2.0
# These are the columns of an array of losses.
_TRAINING = 0
_VALIDATION = 1

Loss = FlowLoss | IntervalLoss | CategoryLoss


@dataclass(frozen=True)
class Problem:
    """A `Problem` holds one network's starting weights, and its data as matrices of (inputs + targets) x rows."""

    weights: Mapping[str, np.ndarray]
    training: np.ndarray
    validation: np.ndarray

    def describe_shape(self, batch_size: int) -> tuple[object, ...]:
        """Return what problems must have in common to share a stack. Their numbers of rows may differ a little."""
        weight_shapes = tuple(values.shape for values in self.weights.values())
        batches = _count_batches(self.training.shape[1], batch_size)
        return weight_shapes, len(self.training), batches, _align(self.validation.shape[1])


@dataclass(frozen=True)
class Solution:
    """A `Solution` holds the outcome of one network's training.

    Attributes:
        weights: The weights of the epoch with the best validation loss.
        losses: The training and validation loss in two columns, before training and after each epoch.
        diverged: The reason why training failed, or an empty string.
    """

    weights: Mapping[str, np.ndarray]
    losses: np.ndarray
    diverged: str = ""


def compute_decay(rows: np.ndarray | int) -> np.ndarray:
    """Return the weight decay of hidden layers that are trained on that many rows."""
    return np.asarray(np.minimum(_DECAY_IN_ROWS / rows, _MAX_DECAY))


def draw_batches(rows: int, batch_size: int, epoch: int) -> np.ndarray:
    """Return an epoch's row numbers as a matrix of steps x batch. Batches have one size, so some rows come twice."""
    order = derive_rng(0, "batches", str(epoch)).permutation(rows)
    return np.resize(order, _count_batches(rows, batch_size))


def _count_batches(rows: int, batch_size: int) -> tuple[int, int]:
    """Return the number of steps in an epoch, and the number of rows in each."""
    steps = math.ceil(rows / batch_size)
    return steps, _align(math.ceil(rows / steps))


def _count_padding(size: int) -> int:
    """Return what must be added to a size to make it a multiple of `_ALIGNMENT`."""
    return -size % _ALIGNMENT


def _align(size: int) -> int:
    return size + _count_padding(size)


class _Rows(NamedTuple):
    """`_Rows` hold each network's `data`, padded with zeros to one length, and its own number of rows."""

    data: Tensor
    counts: np.ndarray

    @classmethod
    def stack(cls, matrices: Sequence[np.ndarray], length: int, device: str) -> "_Rows":
        """Pad these matrices of (inputs + targets) x rows to that length, and stack them."""
        padded = [np.pad(matrix, ((0, 0), (0, length - matrix.shape[1]))) for matrix in matrices]
        counts = np.array([matrix.shape[1] for matrix in matrices])
        return cls(torch.tensor(np.stack(padded), dtype=torch.float32, device=device), counts)

    def keep(self, mask: np.ndarray) -> "_Rows":
        """Return the rows of the networks for which the mask is true."""
        return _Rows(self.data[torch.tensor(mask)], self.counts[mask])


class _Layout:
    """A `_Layout` knows where each weight lies in the one row that holds a network. Padding follows each weight."""

    def __init__(self, example: Mapping[str, np.ndarray]) -> None:
        self._shapes = {name: values.shape for name, values in example.items()}
        self._sizes = []
        for values in example.values():
            self._sizes += [values.size, _count_padding(values.size)]

    def pack(self, weights: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return one network's weights as a row."""
        return np.concatenate([np.pad(values.ravel(), (0, _count_padding(values.size))) for values in weights.values()])

    def unpack(self, rows: Tensor) -> dict[str, Tensor]:
        """Return each weight of a stack's rows, as a view that shares their memory."""
        pieces = rows.split(self._sizes, 1)[::2]
        return {
            name: piece.unflatten(1, shape) for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)
        }


class _Stack:
    """A `_Stack` holds the weights, the data and the optimiser state of the networks that are still training."""

    def __init__(self, problems: Sequence[Problem], loss_type: type[Loss], batch_size: int, device: str) -> None:
        first = problems[0]
        self.layout = _Layout(first.weights)
        packed = np.stack([self.layout.pack(problem.weights) for problem in problems])
        self.weights = torch.tensor(packed, dtype=torch.float32, device=device)
        self.averaged_weights = self.weights.clone()
        training_length = math.prod(_count_batches(first.training.shape[1], batch_size))
        self.training = _Rows.stack([problem.training for problem in problems], training_length, device)
        validation_length = _align(first.validation.shape[1])
        self.validation = _Rows.stack([problem.validation for problem in problems], validation_length, device)
        self._batch_size = batch_size
        is_decayed = {name: np.full(values.shape, name in _DECAYED_WEIGHTS) for name, values in first.weights.items()}
        decay = compute_decay(self.training.counts)[:, None] * self.layout.pack(is_decayed)
        self._decay = torch.tensor(decay, dtype=torch.float32, device=device)
        self._loss_type = loss_type
        self._inputs = first.weights["direct"].shape[1]
        self._steps = 0
        self._first_moment = torch.zeros_like(self.weights)
        self._second_moment = torch.zeros_like(self.weights)

    def keep(self, mask: np.ndarray) -> None:
        """Drop the networks for which the mask is false."""
        is_kept = torch.tensor(mask)
        self.weights = self.weights[is_kept]
        self.averaged_weights = self.averaged_weights[is_kept]
        self.training = self.training.keep(mask)
        self.validation = self.validation.keep(mask)
        self._decay = self._decay[is_kept]
        self._first_moment = self._first_moment[is_kept]
        self._second_moment = self._second_moment[is_kept]

    def compute_mean_loss(self, rows: _Rows) -> Tensor:
        """Return each network's mean loss on its rows, under its averaged weights."""
        losses = self._compute_loss(self.layout.unpack(self.averaged_weights), rows.data).row_losses
        counts = torch.tensor(rows.counts, device=losses.device)
        is_real = torch.arange(losses.shape[1], device=losses.device) < counts[:, None]
        return torch.where(is_real, losses, 0).sum(1) / counts

    def train_epoch(self, epoch: int, learning_rate: float) -> Tensor:
        """Take a step for each batch of rows, and return each network's mean loss over the steps."""
        total_loss = self.weights.new_zeros(len(self.weights))
        packed_gradient = torch.zeros_like(self.weights)
        weight_views = self.layout.unpack(self.weights)
        gradient_views = self.layout.unpack(packed_gradient)
        kept_shares = 1 - learning_rate * self._decay
        data = self.training.data
        sizes, size_numbers = np.unique(self.training.counts, return_inverse=True)
        batches = np.stack([draw_batches(size, self._batch_size, epoch) for size in sizes.tolist()], axis=1)
        steps, _, rows_per_step = batches.shape
        for rows in torch.tensor(batches[:, size_numbers, None], device=data.device):
            batch = data.gather(2, rows.expand(-1, data.shape[1], -1))
            loss = self._compute_loss(weight_views, batch)
            for name, gradient in loss.compute_gradients().items():
                gradient_views[name].copy_(gradient)
            self.weights.mul_(kept_shares)
            self._take_adam_step(packed_gradient / rows_per_step, learning_rate)
            total_loss += loss.row_losses.sum(1)
        return total_loss / (steps * rows_per_step)

    def _compute_loss(self, weights: Weights, data: Tensor) -> Loss:
        return self._loss_type(weights, data[:, : self._inputs], data[:, self._inputs :])

    def _take_adam_step(self, gradient: Tensor, learning_rate: float) -> None:
        """Clip each network's gradient, take a step of Adam, and update the averaged weights.

        The optimisers of torch cannot let a network leave the stack, and take longer than the rest of a small step.
        """
        beta1, beta2 = _ADAM_BETAS
        self._steps += 1
        gradient *= (MAX_GRADIENT_NORM / gradient.norm(dim=1, keepdim=True)).clamp(max=1)
        self._first_moment.lerp_(gradient, 1 - beta1)
        self._second_moment.lerp_(gradient * gradient, 1 - beta2)
        denominator = (self._second_moment / (1 - beta2**self._steps)).sqrt_().add_(_ADAM_EPSILON)
        self.weights.addcdiv_(self._first_moment, denominator, value=-learning_rate / (1 - beta1**self._steps))
        self.averaged_weights.lerp_(self.weights, 1 / _STEPS_AVERAGED)


@torch.inference_mode()
def solve(problems: Sequence[Problem], loss_type: type[Loss], settings: Training, device: str) -> list[Solution]:
    """Train networks of one shape together. Each leaves the stack when it stops improving or its loss is not finite.

    Args:
        problems: Each network's starting weights and data.
        loss_type: The loss that all of them minimise.
        settings: The training settings.
        device: The device to train on.
    """
    stack = _Stack(problems, loss_type, settings.batch_size, device)
    # `active` holds the numbers of the problems that are still in the stack.
    active = np.arange(len(problems))
    best_weights = stack.weights.cpu().clone()
    best_epochs = np.zeros_like(active)
    gain_epochs = np.zeros_like(active)
    last_epochs = np.zeros_like(active)
    losses = np.full((len(problems), settings.epochs + 1, 2), np.nan)
    patience = settings.patience or math.inf
    for epoch in track("Training, which may stop early", range(settings.epochs + 1)):
        if epoch == 0:
            training_loss = stack.compute_mean_loss(stack.training)
        else:
            training_loss = stack.train_epoch(epoch, settings.learning_rate)
        validation_loss = stack.compute_mean_loss(stack.validation)
        epoch_losses = torch.stack([training_loss, validation_loss], 1).cpu().numpy()
        losses[active, epoch] = epoch_losses
        last_epochs[active] = epoch

        is_better = epoch_losses[:, _VALIDATION] < losses[active, best_epochs[active], _VALIDATION]
        best_weights[active[is_better]] = stack.averaged_weights.cpu()[is_better]
        best_epochs[active[is_better]] = epoch
        has_gained = epoch_losses[:, _VALIDATION] < losses[active, gain_epochs[active], _VALIDATION] - _MIN_GAIN
        gain_epochs[active[has_gained]] = epoch

        continues = np.isfinite(epoch_losses[:, _TRAINING]) & (epoch - gain_epochs[active] < patience)
        if not continues.any():
            break
        if not continues.all():
            stack.keep(continues)
            active = active[continues]
    stacked_weights = stack.layout.unpack(best_weights)
    solutions = []
    for number, last_epoch in enumerate(last_epochs):
        weights = {name: values[number].numpy().copy() for name, values in stacked_weights.items()}
        curve = losses[number, : last_epoch + 1]
        solutions.append(Solution(weights, curve, describe_divergence(curve)))
    return solutions


def describe_divergence(losses: np.ndarray, margin: float = _DIVERGENCE_MARGIN) -> str:
    """Return why training diverged, or an empty string if the training loss is finite and rose by at most `margin`."""
    first_loss = losses[0, _TRAINING]
    last_loss = losses[-1, _TRAINING]
    if not np.isfinite(last_loss):
        return f"its loss was not finite in epoch {len(losses) - 1}"
    if last_loss > first_loss + margin:
        return f"its loss rose by {last_loss - first_loss:.3g} nats a row"
    return ""
