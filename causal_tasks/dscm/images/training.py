"""This module trains an image's mechanism, alone or as one of several workers that share each batch."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.coverage import measure_coverage
from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.dscm.images.network import ImageMechanism, ImageNetwork
from causal_tasks.dscm.mechanisms.base import WEIGHTS_PREFIX
from causal_tasks.dscm.mechanisms.inputs import Inputs
from causal_tasks.dscm.training.stack import describe_divergence
from causal_tasks.io.arrays import pack, unpack
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.progress import track

_MAX_GRADIENT_NORM = 1.0
_WARM_UP_STEPS = 20
# An epoch may pass over a small table several times, so that the table gets enough steps.
_MIN_STEPS_PER_EPOCH = 32
# This is the learning rate of the pixels' spread times the number of steps, so the spread narrows over the same share
# of any run.
_TOTAL_NARROWING_RATE = 16.0
# In a checkpoint, the names of the current weights begin with this.
_CURRENT_PREFIX = "now."


@dataclass(frozen=True)
class WorkerGroup:
    """This class places one worker among those that train an image together.

    Attributes:
        rank: The worker's number, from 0.
        size: The number of workers. Above 1, torch's process group must be set up.
        checkpoint: The state to resume from, if there is one.
        keep: A function that is handed a new checkpoint after each epoch.
    """

    rank: int = 0
    size: int = 1
    checkpoint: bytes | None = None
    keep: Callable[[bytes], None] | None = None


class _TrainingRun:
    """A `_TrainingRun` holds one worker's data, network and optimiser, the losses so far, and the best weights."""

    def __init__(self, family: Family, device: str, workers: WorkerGroup) -> None:
        self._family = family
        self._workers = workers
        self._device = device
        self.split = family.split()
        self.losses: list[list[float]] = []
        self.best_weights: dict[str, np.ndarray] = {}

        pixels = family.child.values
        inputs = Inputs.fit(family.parents, self.split.training)
        training_pixels = pixels[self.split.training]
        darkest = float(training_pixels.min())
        pixel_range = float(np.ptp(training_pixels)) or 1.0
        constants = {"darkest": darkest, "range": pixel_range, "latents": family.training.image_latents}
        self.fixed_arrays = inputs.to_arrays()
        self.fixed_arrays |= measure_coverage(family, self.fixed_arrays)
        self.fixed_arrays |= {name: np.array(value, np.float64) for name, value in constants.items()}
        self._images = torch.tensor((pixels - darkest) / pixel_range, dtype=torch.float32)
        self._inputs = inputs([torch.tensor(parent.values) for parent in family.parents], len(pixels)).T.float()

        self._network = _build_network(family, self._inputs.shape[1]).to(device)
        self._optimiser = _build_optimiser(self._network)
        if workers.checkpoint:
            self._restore(workers.checkpoint)
        self._training_network: torch.nn.Module = self._network
        if workers.size > 1:
            self._training_network = torch.nn.parallel.DistributedDataParallel(self._network)

    def train_epoch(self) -> float:
        """Train for one more epoch, and return its mean loss."""
        epoch = len(self.losses) - 1
        batches, noises = self._draw_batches(epoch)
        total_steps = len(batches) * self._family.training.image_epochs
        # Every worker draws the whole batch and takes its share, so the number of workers changes only the rounding.
        share = slice(self._workers.rank, None, self._workers.size)
        total_loss = torch.zeros((), device=self._device)
        for step, (batch, noise) in enumerate(zip(batches, noises, strict=True), start=epoch * len(batches)):
            self._set_learning_rates(step, total_steps)
            loss = self._compute_losses(self._training_network, batch[share], noise[share]).mean()
            self._optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
            self._optimiser.step()
            total_loss += loss.detach()
        return self._sum_over_workers(total_loss) / self._workers.size / len(batches)

    def compute_mean_loss(self, rows: np.ndarray) -> float:
        """Return the mean loss of those rows, with the same latent noise in every epoch."""
        noise = derive_rng(self._family.seed, "image validation").normal(size=(len(rows), self._network.latents))
        positions = np.arange(len(rows))[self._workers.rank :: self._workers.size]
        batch_size = self._family.training.image_batch_size
        total_loss = torch.zeros((), device=self._device)
        with torch.no_grad():
            for start in range(0, len(positions), batch_size):
                batch = positions[start : start + batch_size]
                total_loss += self._compute_losses(self._network, rows[batch], noise[batch]).sum()
        return self._sum_over_workers(total_loss) / len(rows)

    def record_epoch(self, training_loss: float) -> None:
        """Record an epoch's losses, and keep its weights if its validation loss is the best so far."""
        validation_loss = self.compute_mean_loss(self.split.validation)
        if not self.losses or validation_loss < np.nanmin([loss for _, loss in self.losses]):
            self.best_weights = _copy_to_arrays(self._network.state_dict(), WEIGHTS_PREFIX)
        self.losses.append([training_loss, validation_loss])

    def make_checkpoint(self) -> bytes:
        """Return the losses, the current weights, the optimiser's state and the best weights as bytes."""
        arrays = _copy_to_arrays(self._network.state_dict(), _CURRENT_PREFIX)
        for number, state in self._optimiser.state_dict()["state"].items():
            arrays |= _copy_to_arrays(state, f"{number}.")
        return pack(self.losses, arrays | self.best_weights)

    def _restore(self, checkpoint: bytes) -> None:
        self.losses, arrays = unpack(checkpoint)
        self.best_weights = {name: values for name, values in arrays.items() if name.startswith(WEIGHTS_PREFIX)}
        self._network.load_state_dict(_select_tensors(arrays, _CURRENT_PREFIX))
        state = {number: _select_tensors(arrays, f"{number}.") for number, _ in enumerate(self._network.parameters())}
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": state})

    def _draw_batches(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Return an epoch's row numbers (steps x batch), and the noise of their latents (steps x batch x latents)."""
        settings = self._family.training
        rows = self.split.training
        rng = derive_rng(self._family.seed, "image batches", str(epoch))
        rows_per_worker = math.ceil(min(settings.image_batch_size, len(rows)) / self._workers.size)
        batch_size = rows_per_worker * self._workers.size
        steps = max(math.ceil(len(rows) / batch_size), _MIN_STEPS_PER_EPOCH)
        passes = [rng.permutation(rows) for _ in range(math.ceil(steps * batch_size / len(rows)))]
        batches = np.resize(passes, (steps, batch_size))
        return batches, rng.normal(size=(steps, batch_size, settings.image_latents))

    def _set_learning_rates(self, step: int, total_steps: int) -> None:
        cosine_decay = 0.5 + 0.5 * math.cos(math.pi * step / total_steps)
        warm_up = min(1, (step + 1) / _WARM_UP_STEPS)
        factor = cosine_decay * warm_up
        layer_group, narrowing_group = self._optimiser.param_groups
        layer_group["lr"] = self._family.training.image_learning_rate * factor
        narrowing_group["lr"] = _TOTAL_NARROWING_RATE / total_steps * factor

    def _compute_losses(self, network: torch.nn.Module, rows: np.ndarray, noise: np.ndarray) -> Tensor:
        images = self._images[rows].to(self._device)
        inputs = self._inputs[rows].to(self._device)
        return -network(images, inputs, torch.tensor(noise, dtype=torch.float32).to(self._device))

    def _sum_over_workers(self, total: Tensor) -> float:
        if self._workers.size > 1:
            torch.distributed.all_reduce(total)
        return float(total)


def train_image(family: Family, device: str, team: WorkerGroup | None = None) -> FittedMechanism:
    """Train the mechanism of an image, and return the weights of the epoch with the best validation loss.

    Args:
        family: The image and its parents.
        device: The device to train on.
        team: This worker's place among the workers, and its checkpoints. By default it trains alone, from the start.
    """
    team = team or WorkerGroup()
    run = _TrainingRun(family, device, team)
    if not run.losses:
        run.record_epoch(run.compute_mean_loss(run.split.training))
    for _ in track("Training on the images", range(len(run.losses), family.training.image_epochs + 1)):
        if not math.isfinite(run.losses[-1][0]):
            break
        run.record_epoch(run.train_epoch())
        if team.keep:
            team.keep(run.make_checkpoint())
    # The network saw pixels that were scaled to [0, 1], so the log-Jacobian of that scaling is added to its losses.
    pixel_count = math.prod(family.child.variable.shape)
    losses = np.array(run.losses) + pixel_count * np.log(run.fixed_arrays["range"])
    parents = tuple(parent.variable for parent in family.parents)
    fitted = FittedMechanism(family.child.variable, parents, losses, run.fixed_arrays | run.best_weights)
    if reason := describe_divergence(losses, margin=0):
        return replace(fitted, diverged=reason)
    mechanism = ImageMechanism(fitted)
    return replace(
        fitted,
        held_out=_score_rows(mechanism, family, run.split.held_out),
        in_sample=float(_score_rows(mechanism, family, run.split.training).mean()),
    )


def _build_network(family: Family, inputs: int) -> ImageNetwork:
    child = family.child.variable
    network = ImageNetwork(child.shape, inputs, family.training.image_latents)
    network.load_weights(network.draw_initial_weights(derive_rng(family.seed, "weights", child.name)))
    return network


def _build_optimiser(network: ImageNetwork) -> torch.optim.AdamW:
    layers = [values for name, values in network.named_parameters() if name != "narrowing"]
    groups = [{"params": layers}, {"params": [network.narrowing], "weight_decay": 0}]
    return torch.optim.AdamW(groups, fused=True)


def _score_rows(mechanism: ImageMechanism, family: Family, rows: np.ndarray) -> np.ndarray:
    images = torch.tensor(family.child.values[rows])
    parents = [torch.tensor(parent.values[rows]) for parent in family.parents]
    return np.asarray(mechanism.log_prob(images, parents).numpy())


def _copy_to_arrays(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, np.ndarray]:
    return {prefix + name: np.array(values.detach().cpu().numpy()) for name, values in tensors.items()}


def _select_tensors(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): torch.tensor(values) for name, values in arrays.items() if name.startswith(prefix)
    }
