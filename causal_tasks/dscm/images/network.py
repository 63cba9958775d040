"""An image's mechanism is a conditional VAE whose last step, image = mean + spread * noise, can be inverted."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.mechanisms.base import Mechanism, Parents
from causal_tasks.dscm.mechanisms.normal import compute_log_density
from causal_tasks.randomness import derive_rng

_HIDDEN_SIZE = 128
# An image is halved until no side is longer than this, and its channels double each time up to their limit.
_MAX_COARSE_SIDE = 4
_FIRST_CHANNELS = 16
_MAX_CHANNELS = 32
# The spreads are shares of the pixels' range. Starting wide makes the latents useless at first, so that the decoder
# learns to draw from the parents. Otherwise the latents would carry the parents' effects, and interventions do nothing.
_INITIAL_SPREAD = 1.0
_MIN_SPREAD = 1 / 255
_LATENT_LOG_SPREAD_RANGE = (-8, 2)
_CHUNK_ROWS = 128


class ImageNetwork(nn.Module):
    """An `ImageNetwork` is the VAE of images that are scaled to [0, 1]. It has no weights until `load_weights`.

    The names of its layers, and of the parameter `narrowing`, are stored in saved models.

    Args:
        shape: The height and width of an image.
        inputs: The number of features that the parents give.
        latents: The number of latent variables.
    """

    def __init__(self, shape: tuple[int, ...], inputs: int, latents: int) -> None:
        super().__init__()
        self.shape = shape
        self.latents = latents
        halvings = max(1, math.ceil(math.log2(max(shape) / _MAX_COARSE_SIDE)))
        channels = [1, *(min(_FIRST_CHANNELS * 2**level, _MAX_CHANNELS) for level in range(halvings))]
        reduction = 2**halvings
        height, width = shape
        coarse_shape = (channels[-1], math.ceil(height / reduction), math.ceil(width / reduction))
        coarse_size = math.prod(coarse_shape)
        self._padding = (0, -width % reduction, 0, -height % reduction)
        # The layers are built on no device, so that building draws nothing from torch's global generator.
        with torch.device("meta"):
            downsampling: list[nn.Module] = []
            upsampling: list[nn.Module] = []
            for before, after in pairwise(channels):
                downsampling += [nn.Conv2d(before, after, kernel_size=4, stride=2, padding=1), nn.SiLU()]
            for before, after in pairwise(channels[::-1]):
                upsampling += [nn.SiLU(), nn.ConvTranspose2d(before, after, kernel_size=4, stride=2, padding=1)]
            self.features = nn.Sequential(*downsampling, nn.Flatten())
            self.encoder = _build_perceptron(coarse_size + inputs, 2 * latents)
            self.decoder = nn.Sequential(
                _build_perceptron(latents + inputs, coarse_size), nn.Unflatten(1, coarse_shape), *upsampling
            )
            self.narrowing = nn.Parameter(torch.empty(()))

    def draw_initial_weights(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """Draw uniform starting weights. The biases and `narrowing` start at 0."""
        weights = {}
        for name, values in self.state_dict().items():
            bound = math.sqrt(3 / math.prod(values.shape[1:])) if values.dim() > 1 else 0
            weights[name] = torch.tensor(rng.uniform(-bound, bound, values.shape), dtype=torch.float32)
        return weights

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Give the network these weights, in float32."""
        self.load_state_dict({name: values.float() for name, values in weights.items()}, assign=True)

    def compute_spread(self) -> Tensor:
        """Return the standard deviation of a pixel about its mean. It shrinks as `narrowing` grows."""
        return _MIN_SPREAD + _INITIAL_SPREAD * (-self.narrowing).exp()

    def encode(self, images: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the log standard deviation of the latents' posterior."""
        padded = nn.functional.pad(2 * images - 1, self._padding)
        features = self.features(padded[:, None])
        mean, log_spread = self.encoder(torch.cat([features, inputs], 1)).chunk(2, 1)
        return mean, log_spread.clamp(*_LATENT_LOG_SPREAD_RANGE)

    def decode(self, latents: Tensor, inputs: Tensor) -> Tensor:
        """Return the mean image for these latents and these features of the parents."""
        height, width = self.shape
        padded = self.decoder(torch.cat([latents, inputs], 1))
        return padded[:, 0, :height, :width].sigmoid()

    def forward(self, images: Tensor, inputs: Tensor, noise: Tensor) -> Tensor:
        """Return each image's evidence lower bound, estimated with that standard normal noise for its latents."""
        mean, log_spread = self.encode(images, inputs)
        latents = mean + log_spread.exp() * noise
        pixel_noise = (images - self.decode(latents, inputs)) / self.compute_spread()
        kl_divergence = 0.5 * (mean * mean + (2 * log_spread).exp() - 1) - log_spread
        pixel_log_probs = compute_log_density(pixel_noise) - self.compute_spread().log()
        return pixel_log_probs.sum((1, 2)) - kl_divergence.sum(1)


def _build_perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN_SIZE), nn.SiLU(), nn.Linear(_HIDDEN_SIZE, outputs))


class ImageMechanism(Mechanism):
    """An `ImageMechanism` evaluates a trained VAE. A row of its noise holds the latents and then the pixels' noise."""

    def __init__(self, fitted: FittedMechanism) -> None:
        super().__init__(fitted)
        self._darkest = self._arrays["darkest"]
        self._range = self._arrays["range"]
        self.latents = int(self._arrays["latents"])
        self._network = ImageNetwork(fitted.child.shape, len(self._inputs.centres), self.latents)
        self._network.load_weights(self._weights)
        self._network.requires_grad_(False)

    @property
    def spread(self) -> Tensor:
        """This is the standard deviation of a pixel about its mean, in the images' own units."""
        return self._network.compute_spread().double() * self._range

    def compute_mean(self, latents: Tensor, parents: Parents) -> Tensor:
        """Return the mean image for these latents and parents, in the images' own units."""
        chunks = zip(latents.float().split(_CHUNK_ROWS), self._split_inputs(parents, len(latents)), strict=True)
        scaled = torch.cat([self._network.decode(*chunk) for chunk in chunks])
        return self._darkest + self._range * scaled.double()

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return an estimate of each image's evidence lower bound. It is the same at every call."""
        noise = torch.tensor(derive_rng(0, "lower bound").normal(size=(len(values), self.latents)), dtype=torch.float32)
        input_chunks = self._split_inputs(parents, len(values))
        chunks = zip(self._scale_and_split(values), input_chunks, noise.split(_CHUNK_ROWS), strict=True)
        bounds = torch.cat([self._network(*chunk) for chunk in chunks]).double()
        return bounds - math.prod(self.variable.shape) * self._range.log()

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Return the latents' posterior mean, and the pixels' noise that makes up the rest of each image exactly."""
        chunks = zip(self._scale_and_split(values), self._split_inputs(parents, len(values)), strict=True)
        latents = torch.cat([self._network.encode(*chunk)[0] for chunk in chunks]).double()
        pixel_noise = (values - self.compute_mean(latents, parents)) / self.spread
        return torch.cat([latents, pixel_noise.flatten(1)], 1)

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        """Draw standard normal latents and pixel noise."""
        return torch.tensor(rng.normal(size=(rows, self.latents + math.prod(self.variable.shape))))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Return the images that this noise and these parents give, in float32."""
        latents = noise[:, : self.latents]
        pixel_noise = noise[:, self.latents :].unflatten(1, self.variable.shape)
        return (self.compute_mean(latents, parents) + self.spread * pixel_noise).float()

    def _scale_and_split(self, images: Tensor) -> tuple[Tensor, ...]:
        return ((images - self._darkest) / self._range).float().split(_CHUNK_ROWS)

    def _split_inputs(self, parents: Parents, rows: int) -> tuple[Tensor, ...]:
        return self._inputs(parents, rows).T.float().split(_CHUNK_ROWS)
