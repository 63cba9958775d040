"""An image's mechanism: a conditional VAE whose last step, image = mean + spread * noise, can be inverted."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from causal_tasks.dscm.family import Fitted
from causal_tasks.dscm.mechanisms.columns import Mechanism, Parents, log_normal
from causal_tasks.randomness import stream

_WIDTH = 128
# As shares of the pixels' range. Starting wide makes the latents useless at first, so that the decoder learns to
# draw from the parents; otherwise the latents would come to carry the parents' effects, and interventions do nothing.
_FIRST_SPREAD, _LEAST_SPREAD = 1.0, 1 / 255
_ROWS_AT_ONCE = 128


class ImageNetwork(nn.Module):
    """Takes images scaled to [0, 1]."""

    def __init__(self, shape: tuple[int, ...], inputs: int, latents: int) -> None:
        super().__init__()
        halvings = max(1, math.ceil(math.log2(max(shape) / 4)))
        channels = [1, *(min(16 << level, 32) for level in range(halvings))]
        coarse = (channels[-1], *(-(-side >> halvings) for side in shape))
        self.shape, self.latents = shape, latents
        self._padding = (0, (coarse[2] << halvings) - shape[1], 0, (coarse[1] << halvings) - shape[0])
        # On no device, so that building draws nothing from torch's global generator.
        with torch.device("meta"):
            down = [layer for a, b in pairwise(channels) for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.SiLU())]
            up = [each for a, b in pairwise(channels[::-1]) for each in (nn.SiLU(), nn.ConvTranspose2d(a, b, 4, 2, 1))]
            self.features = nn.Sequential(*down, nn.Flatten())
            self.encoder = _perceptron(math.prod(coarse) + inputs, 2 * latents)
            self.decoder = nn.Sequential(_perceptron(latents + inputs, math.prod(coarse)), nn.Unflatten(1, coarse), *up)
            self.narrowing = nn.Parameter(torch.empty(()))

    def first_weights(self, rng: np.random.Generator) -> dict[str, Tensor]:
        weights = {}
        for name, values in self.state_dict().items():
            bound = math.sqrt(3 / math.prod(values.shape[1:])) if values.dim() > 1 else 0
            weights[name] = torch.tensor(rng.uniform(-bound, bound, values.shape), dtype=torch.float32)
        return weights

    def holding(self, weights: Mapping[str, Tensor]) -> "ImageNetwork":
        self.load_state_dict({name: values.float() for name, values in weights.items()}, assign=True)
        return self

    def spread(self) -> Tensor:
        return _LEAST_SPREAD + _FIRST_SPREAD * (-self.narrowing).exp()

    def encode(self, images: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log standard deviation of the latents."""
        features = self.features(nn.functional.pad(2 * images - 1, self._padding)[:, None])
        mean, log_spread = self.encoder(torch.cat([features, inputs], 1)).chunk(2, 1)
        return mean, log_spread.clamp(-8, 2)

    def decode(self, latents: Tensor, inputs: Tensor) -> Tensor:
        drawn = self.decoder(torch.cat([latents, inputs], 1))[:, 0, : self.shape[0], : self.shape[1]]
        return drawn.sigmoid()

    def forward(self, images: Tensor, inputs: Tensor, noise: Tensor) -> Tensor:
        """Each image's evidence lower bound, estimated with that standard normal noise for its latents."""
        mean, log_spread = self.encode(images, inputs)
        pixels = (images - self.decode(mean + log_spread.exp() * noise, inputs)) / self.spread()
        divergence = 0.5 * (mean * mean + (2 * log_spread).exp() - 1) - log_spread
        return (log_normal(pixels) - self.spread().log()).sum((1, 2)) - divergence.sum(1)


def _perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, outputs))


class Images(Mechanism):
    """Its noise is the latents and then the pixels' own, side by side. `log_prob` is a lower bound."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._darkest, self._range = self._arrays["darkest"], self._arrays["range"]
        self.latents = int(self._arrays["latents"])
        network = ImageNetwork(fitted.child.shape, len(self._inputs.centres), self.latents)
        self._network = network.holding(self._weights()).requires_grad_(False)

    def spread(self) -> Tensor:
        return self._network.spread().double() * self._range

    def mean(self, latents: Tensor, parents: Parents) -> Tensor:
        parts = zip(latents.float().split(_ROWS_AT_ONCE), self._chunks(parents, len(latents)), strict=True)
        return self._darkest + self._range * torch.cat([self._network.decode(*part) for part in parts]).double()

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        noise = torch.tensor(stream(0, "lower bound").normal(size=(len(values), self.latents)), dtype=torch.float32)
        parts = zip(self._scaled(values), self._chunks(parents, len(values)), noise.split(_ROWS_AT_ONCE), strict=True)
        bounds = torch.cat([self._network(*part) for part in parts]).double()
        return bounds - math.prod(self.variable.shape) * self._range.log()

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """The latents are their posterior's mean. The pixels' noise then makes up the rest exactly."""
        parts = zip(self._scaled(values), self._chunks(parents, len(values)), strict=True)
        latents = torch.cat([self._network.encode(*part)[0] for part in parts]).double()
        return torch.cat([latents, ((values - self.mean(latents, parents)) / self.spread()).flatten(1)], 1)

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        return torch.tensor(rng.normal(size=(rows, self.latents + math.prod(self.variable.shape))))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        pixels = noise[:, self.latents :].unflatten(1, self.variable.shape)
        return (self.mean(noise[:, : self.latents], parents) + self.spread() * pixels).float()

    def _scaled(self, values: Tensor) -> tuple[Tensor, ...]:
        return ((values - self._darkest) / self._range).float().split(_ROWS_AT_ONCE)

    def _chunks(self, parents: Parents, rows: int) -> tuple[Tensor, ...]:
        return self._inputs(parents, rows).T.float().split(_ROWS_AT_ONCE)
