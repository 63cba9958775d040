"""Training an image's mechanism, alone or as one worker of a team that shares each batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.family import Family, Fitted
from causal_tasks.dscm.images.network import ImageNetwork, Images
from causal_tasks.dscm.mechanisms.columns import WEIGHTS
from causal_tasks.dscm.mechanisms.inputs import Inputs
from causal_tasks.dscm.training.stack import divergence
from causal_tasks.io.arrays import pack, unpack
from causal_tasks.randomness import stream

_LONGEST_GRADIENT = 1.0
_WARM_UP_STEPS = 20
# So that a small table gets enough steps, an epoch may pass over it several times.
_LEAST_STEPS = 32
# The learning rate of the pixels' spread, times the number of steps: it narrows over the same share of any run.
_NARROWING = 16.0


@dataclass(frozen=True)
class Team:
    """With a `size` above 1, torch's process group must be set up. Training goes on from `checkpoint`, and hands
    `keep` a new one after each epoch."""

    rank: int = 0
    size: int = 1
    checkpoint: bytes | None = None
    keep: Callable[[bytes], None] | None = None


class _Run:
    def __init__(self, family: Family, device: str, team: Team) -> None:
        self._family, self._team, self._device, settings = family, team, device, family.training
        self.split, pixels = family.split(), family.child.values
        inputs, seen = Inputs.for_rows(family.parents, self.split.training), pixels[self.split.training]
        darkest, span = float(seen.min()), float(np.ptp(seen)) or 1.0
        fixed = {"darkest": darkest, "range": span, "latents": settings.image_latents}
        self.fixed = inputs.arrays() | {name: np.array(value, np.float64) for name, value in fixed.items()}
        self._images = torch.tensor((pixels - darkest) / span, dtype=torch.float32)
        self._inputs = inputs([torch.tensor(parent.values) for parent in family.parents], len(pixels)).T.float()
        network = ImageNetwork(family.child.variable.shape, self._inputs.shape[1], settings.image_latents)
        weights = network.first_weights(stream(family.seed, "weights", family.child.variable.name))
        self._network = network.holding(weights).to(device)
        layers = [values for name, values in network.named_parameters() if name != "narrowing"]
        groups = [{"params": layers}, {"params": [network.narrowing], "weight_decay": 0}]
        self._optimiser = torch.optim.AdamW(groups, fused=True)
        self.losses: list[list[float]] = []
        self.best: dict[str, np.ndarray] = {}
        if team.checkpoint:
            self._restore(team.checkpoint)
        self._shared = torch.nn.parallel.DistributedDataParallel(network) if team.size > 1 else network

    def train_epoch(self) -> float:
        settings, team, epoch = self._family.training, self._team, len(self.losses) - 1
        rng, rows = stream(self._family.seed, "image batches", str(epoch)), self.split.training
        # Every worker draws the whole batch and takes its share, so the team's size changes only the rounding.
        size = -(-min(settings.image_batch_size, len(rows)) // team.size) * team.size
        steps = max(math.ceil(len(rows) / size), _LEAST_STEPS)
        passes = [rng.permutation(rows) for _ in range(math.ceil(steps * size / len(rows)))]
        batches, all_steps = np.resize(passes, (steps, size)), steps * settings.image_epochs
        noises = rng.normal(size=(*batches.shape, settings.image_latents))
        total = torch.zeros((), device=self._device)
        for step, (batch, noise) in enumerate(zip(batches, noises, strict=True), epoch * len(batches)):
            share = (0.5 + 0.5 * math.cos(math.pi * step / all_steps)) * min(1, (step + 1) / _WARM_UP_STEPS)
            rates = settings.image_learning_rate, _NARROWING / all_steps
            for group, rate in zip(self._optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * share
            own = slice(team.rank, None, team.size)
            loss = self._losses(self._shared, batch[own], noise[own]).mean()
            self._optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), _LONGEST_GRADIENT)
            self._optimiser.step()
            total += loss.detach()
        return self._over_team(total) / team.size / len(batches)

    def mean_loss(self, rows: np.ndarray) -> float:
        noise = stream(self._family.seed, "image validation").normal(size=(len(rows), self._network.latents))
        own, total = np.arange(len(rows))[self._team.rank :: self._team.size], torch.zeros((), device=self._device)
        with torch.no_grad():
            for at in range(0, len(own), size := self._family.training.image_batch_size):
                total += self._losses(self._network, rows[own[at : at + size]], noise[own[at : at + size]]).sum()
        return self._over_team(total) / len(rows)

    def record(self, training_loss: float) -> None:
        validation = self.mean_loss(self.split.validation)
        if not self.losses or validation < np.nanmin([loss for _, loss in self.losses]):
            self.best = {WEIGHTS + name: _array(values) for name, values in self._network.state_dict().items()}
        self.losses.append([training_loss, validation])

    def checkpoint(self) -> bytes:
        arrays = {f"now.{name}": _array(values) for name, values in self._network.state_dict().items()}
        for number, state in self._optimiser.state_dict()["state"].items():
            arrays |= {f"{number}.{name}": _array(values) for name, values in state.items()}
        return pack(self.losses, arrays | self.best)

    def _restore(self, checkpoint: bytes) -> None:
        self.losses, arrays = unpack(checkpoint)

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): torch.tensor(a) for name, a in arrays.items() if name.startswith(prefix)}

        self.best = {name: values for name, values in arrays.items() if name.startswith(WEIGHTS)}
        self._network.load_state_dict(under("now."))
        state = {number: under(f"{number}.") for number, _ in enumerate(self._network.parameters())}
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": state})

    def _losses(self, network: torch.nn.Module, rows: np.ndarray, noise: np.ndarray) -> Tensor:
        given = self._images[rows], self._inputs[rows], torch.tensor(noise, dtype=torch.float32)
        return -network(*(each.to(self._device) for each in given))

    def _over_team(self, total: Tensor) -> float:
        if self._team.size > 1:
            torch.distributed.all_reduce(total)
        return float(total)


def train_image(family: Family, device: str, team: Team | None = None) -> Fitted:
    team = team or Team()
    run = _Run(family, device, team)
    if not run.losses:
        run.record(run.mean_loss(run.split.training))
    while len(run.losses) <= family.training.image_epochs and math.isfinite(run.losses[-1][0]):
        run.record(run.train_epoch())
        if team.keep:
            team.keep(run.checkpoint())
    pixels = math.prod(family.child.variable.shape)
    losses = np.array(run.losses) + pixels * np.log(run.fixed["range"])
    fitted = Fitted(family.child.variable, tuple(p.variable for p in family.parents), losses, run.fixed | run.best)
    if problem := divergence(losses, margin=0):
        return replace(fitted, diverged=problem)
    mechanism = Images(fitted)

    def scores(rows: np.ndarray) -> np.ndarray:
        values, *parents = (torch.tensor(column.values[rows]) for column in (family.child, *family.parents))
        return np.asarray(mechanism.log_prob(values, parents).numpy())

    return replace(fitted, held_out=scores(run.split.held_out), in_sample=float(scores(run.split.training).mean()))


def _array(values: Tensor) -> np.ndarray:
    return np.array(values.detach().cpu().numpy())
