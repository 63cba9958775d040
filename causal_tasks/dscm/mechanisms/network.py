"""The hypernetwork that turns parents into a mechanism's parameters. Every tensor has the stack as its first axis.

Gradients are written out, because on tensors this small autograd takes longer than the sums themselves.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from causal_tasks.dscm.mechanisms import spline
from causal_tasks.randomness import stream

HIDDEN = (10, 16)
# Bounds the log of the scale, so that a parent far outside the data cannot shrink it to nothing.
SCALE_LIMIT = 8.0
HALF_LOG_TAU = math.log(math.tau) / 2
Weights = Mapping[str, Tensor]
_silu_backward = torch.ops.aten.silu_backward.default


def first_weights(
    seed: int, node: str, input_names: Sequence[str], inputs: int, outputs: int, has_hidden: bool
) -> dict[str, np.ndarray]:
    """The network starts at zero. An input's weights follow its name, so that two sets of parents start alike."""
    weights: dict[str, np.ndarray] = {"direct": np.zeros((outputs, inputs)), "bias": np.zeros((outputs, 1))}
    if has_hidden:
        rng, (narrow, wide) = stream(seed, "weights", node), HIDDEN
        first = np.zeros((narrow, inputs))
        for position, name in enumerate(input_names):
            first[:, position] = stream(seed, "weights", node, name).normal(size=narrow) / math.sqrt(len(input_names))
        weights |= {
            "first": first,
            "first_bias": rng.uniform(-1, 1, (narrow, 1)),
            "second": rng.normal(size=(wide, narrow)) / math.sqrt(narrow),
            "second_bias": rng.uniform(-0.5, 0.5, (wide, 1)),
            "last": np.zeros((outputs, wide)),
        }
    return {name: values.astype(np.float32) for name, values in weights.items()}


class Network:
    """From `inputs`, stack x inputs x rows, to `outputs`, stack x outputs x rows."""

    def __init__(self, weights: Weights, inputs: Tensor) -> None:
        self._weights, self._inputs = weights, inputs
        self.outputs = weights["bias"].baddbmm(weights["direct"], inputs)
        if "first" in weights:
            self._first = weights["first_bias"].baddbmm(weights["first"], inputs)
            self._narrow = silu(self._first)
            self._second = weights["second_bias"].baddbmm(weights["second"], self._narrow)
            self._wide = silu(self._second)
            self.outputs = self.outputs.baddbmm(weights["last"], self._wide)

    def gradients(self, by_outputs: Tensor) -> dict[str, Tensor]:
        inputs = self._inputs.mT
        found = {"direct": by_outputs.bmm(inputs), "bias": by_outputs.sum(2, keepdim=True)}
        if "first" in self._weights:
            by_second = _silu_backward(self._weights["last"].mT.bmm(by_outputs), self._second)
            by_first = _silu_backward(self._weights["second"].mT.bmm(by_second), self._first)
            found |= {
                "first": by_first.bmm(inputs),
                "first_bias": by_first.sum(2, keepdim=True),
                "second": by_second.bmm(self._narrow.mT),
                "second_bias": by_second.sum(2, keepdim=True),
                "last": by_outputs.bmm(self._wide.mT),
            }
        return found


class Affine:
    """The shift and scale that parents give a residual."""

    def __init__(self, weights: Weights, inputs: Tensor) -> None:
        self.network = Network(weights, inputs)
        self.shift, unbounded = self.network.outputs.unbind(1)
        self.squashed = (unbounded / SCALE_LIMIT).tanh()
        self.log_scale = SCALE_LIMIT * self.squashed
        self.scale = self.log_scale.exp()


class FlowLoss:
    """Takes `targets` to noise, by an affine step and then a spline. `rows` has each row's loss, less a constant."""

    def __init__(self, weights: Weights, inputs: Tensor, targets: Tensor) -> None:
        self._affine = Affine(weights, inputs)
        self._standard = (targets[:, 0] - self._affine.shift) / self._affine.scale
        self._spline = spline.Forward(weights["spline"], self._standard)
        self.noise, self.log_slopes = self._spline.images, self._spline.log_slopes - self._affine.log_scale
        self.rows = (-self.log_slopes).addcmul(self.noise, self.noise, value=0.5)

    def gradients(self) -> dict[str, Tensor]:
        """Of the sum over the rows."""
        by_spline, by_standard = self._spline.loss_gradients()
        by_unbounded = (1 - by_standard * self._standard) * (1 - self._affine.squashed.square())
        by_outputs = torch.stack([-by_standard / self._affine.scale, by_unbounded], 1)
        return self._affine.network.gradients(by_outputs) | {"spline": by_spline}


class CountLoss:
    """`targets` are the lower and the upper end of each row's interval, whose probability is the row's likelihood."""

    def __init__(self, weights: Weights, inputs: Tensor, targets: Tensor) -> None:
        self._affine = Affine(weights, inputs)
        self._ends = [(end - self._affine.shift) / self._affine.scale for end in targets.unbind(1)]
        self._splines = [spline.Forward(weights["spline"], end) for end in self._ends]
        self.rows = -log_normal_between(*(each.images for each in self._splines))

    def gradients(self) -> dict[str, Tensor]:
        (by_lower, by_low_end), (by_upper, by_high_end) = (
            each.image_gradients(sign * (log_normal(each.images) + self.rows).exp())
            for sign, each in zip((1, -1), self._splines, strict=True)
        )
        by_log_scale = -(by_low_end * self._ends[0] + by_high_end * self._ends[1])
        by_shift = -(by_low_end + by_high_end) / self._affine.scale
        by_outputs = torch.stack([by_shift, by_log_scale * (1 - self._affine.squashed.square())], 1)
        return self._affine.network.gradients(by_outputs) | {"spline": by_lower + by_upper}


class CategoryLoss:
    """`targets` are one-hot. Spare classes start with a bias so low that they never count."""

    def __init__(self, weights: Weights, inputs: Tensor, targets: Tensor) -> None:
        self._network, self._targets = Network(weights, inputs), targets
        self._log_shares = self._network.outputs.log_softmax(1)
        self.rows = -(self._log_shares * targets).sum(1)

    def gradients(self) -> dict[str, Tensor]:
        return self._network.gradients(self._log_shares.exp() - self._targets)


def from_noise(weights: Weights, inputs: Tensor, noise: Tensor) -> Tensor:
    affine = Affine(weights, inputs)
    return affine.shift + spline.inverse(weights["spline"], noise) * affine.scale


def log_normal(noise: Tensor) -> Tensor:
    return -0.5 * noise * noise - HALF_LOG_TAU


def log_normal_between(low: Tensor, high: Tensor) -> Tensor:
    """The log of the standard normal's probability between them. The lower tail keeps its digits."""
    is_above = low > 0
    smaller, larger = (torch.special.log_ndtr(torch.where(is_above, -a, b)) for a, b in ((high, low), (low, high)))
    return larger + (-(smaller - larger).clamp(max=-torch.finfo(low.dtype).eps).expm1()).log()
