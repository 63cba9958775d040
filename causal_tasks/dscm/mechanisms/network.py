"""This module holds the network that turns parents into a mechanism's parameters, and the losses that train it.

Many networks are computed at once, so every tensor has the stack of networks as its first axis. Gradients are written
out, because on tensors this small autograd takes longer than the sums themselves. `grad_x` is the gradient of the
summed loss with respect to `x`.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from causal_tasks.dscm.mechanisms import spline, tails
from causal_tasks.dscm.mechanisms.normal import compute_log_density, compute_log_mass
from causal_tasks.randomness import derive_rng

HIDDEN_SIZES = (10, 16)
# This bounds the log of the scale, so that a parent far outside the data cannot shrink the scale to nothing.
SCALE_LIMIT = 8.0
# The first outputs of a flow's network are a shift and a log-scale.
AFFINE_OUTPUTS = 2
# If the noise's shape depends on the parents, the next ones change its tails, and the rest its spline.
SPLINE_OUTPUTS_START = AFFINE_OUTPUTS + tails.PARAMETER_COUNT
# Far in a tail, rounding can make the log of a gradient so large that the gradient would overflow.
_MAX_LOG_GRADIENT = 20.0
Weights = Mapping[str, Tensor]
_silu_backward = torch.ops.aten.silu_backward.default


def initialise_weights(
    seed: int, node: str, input_names: Sequence[str], inputs: int, outputs: int, has_hidden: bool
) -> dict[str, np.ndarray]:
    """Return starting weights under which the network's outputs are all 0.

    Args:
        seed: The seed of the hidden layers' random weights.
        node: The name of the child.
        input_names: The names of the real inputs. An input's weights follow its name, so that two sets of parents
            start alike.
        inputs: The number of inputs, including the padding.
        outputs: The number of outputs.
        has_hidden: Whether the network has hidden layers beside its linear map.
    """
    weights: dict[str, np.ndarray] = {"direct": np.zeros((outputs, inputs)), "bias": np.zeros((outputs, 1))}
    if has_hidden:
        first_size, second_size = HIDDEN_SIZES
        weights["first"] = np.zeros((first_size, inputs))
        for position, name in enumerate(input_names):
            draws = derive_rng(seed, "weights", node, name).normal(size=first_size)
            weights["first"][:, position] = draws / math.sqrt(len(input_names))
        rng = derive_rng(seed, "weights", node)
        weights["first_bias"] = rng.uniform(-1, 1, (first_size, 1))
        weights["second"] = rng.normal(size=(second_size, first_size)) / math.sqrt(first_size)
        weights["second_bias"] = rng.uniform(-0.5, 0.5, (second_size, 1))
        weights["last"] = np.zeros((outputs, second_size))
    return {name: values.astype(np.float32) for name, values in weights.items()}


class Network:
    """A `Network` is one forward pass of a linear map plus, if the weights have them, two hidden SiLU layers.

    It takes `inputs` of stack x inputs x rows, and gives `outputs` of stack x outputs x rows.
    """

    def __init__(self, weights: Weights, inputs: Tensor) -> None:
        self._weights = weights
        self._inputs = inputs
        self.outputs = weights["bias"].baddbmm(weights["direct"], inputs)
        if "first" in weights:
            self._first_sums = weights["first_bias"].baddbmm(weights["first"], inputs)
            self._first_activations = silu(self._first_sums)
            self._second_sums = weights["second_bias"].baddbmm(weights["second"], self._first_activations)
            self._second_activations = silu(self._second_sums)
            self.outputs = self.outputs.baddbmm(weights["last"], self._second_activations)

    def backpropagate(self, grad_outputs: Tensor) -> dict[str, Tensor]:
        """Return the gradient with respect to each weight, from the gradient with respect to the outputs."""
        inputs = self._inputs.mT
        gradients = {"direct": grad_outputs.bmm(inputs), "bias": grad_outputs.sum(2, keepdim=True)}
        if "first" in self._weights:
            grad_second = _silu_backward(self._weights["last"].mT.bmm(grad_outputs), self._second_sums)
            grad_first = _silu_backward(self._weights["second"].mT.bmm(grad_second), self._first_sums)
            gradients["first"] = grad_first.bmm(inputs)
            gradients["first_bias"] = grad_first.sum(2, keepdim=True)
            gradients["second"] = grad_second.bmm(self._first_activations.mT)
            gradients["second_bias"] = grad_second.sum(2, keepdim=True)
            gradients["last"] = grad_outputs.bmm(self._second_activations.mT)
        return gradients


class FlowParameters:
    """`FlowParameters` hold the shift, the scale, the tails and the spline that the parents give a residual.

    If the weights have `spline_changes`, the network has an output for each of them, which says how much of that
    change a row's spline gets. Otherwise all rows share their tails and their spline. With `copies`, all rows are
    repeated that many times.
    """

    def __init__(self, weights: Weights, inputs: Tensor, copies: int = 1) -> None:
        self._network = Network(weights, inputs)
        self._copies = copies
        outputs = self._network.outputs.repeat(1, 1, copies) if copies > 1 else self._network.outputs
        self.shift = outputs[:, 0]
        self._tanh = (outputs[:, 1] / SCALE_LIMIT).tanh()
        self.log_scale = SCALE_LIMIT * self._tanh
        self.scale = self.log_scale.exp()
        self.spline_parameters = weights["spline"]
        # Every row gets a copy, since torch rounds the odd end of a short tensor differently.
        tail_parameters = weights["tails"].expand(-1, -1, outputs.shape[2]).contiguous()
        self._changes = weights.get("spline_changes")
        if self._changes is not None:
            tail_parameters = tail_parameters + outputs[:, AFFINE_OUTPUTS:SPLINE_OUTPUTS_START]
            self._amounts = outputs[:, SPLINE_OUTPUTS_START:]
            changes = self._changes.bmm(self._amounts).unflatten(1, spline.PARAMETER_SHAPE)
            self.spline_parameters = self.spline_parameters[..., None] + changes
        self.tail_map = tails.TailMap(tail_parameters)

    def standardise(self, residuals: Tensor) -> Tensor:
        """Subtract the shift from the residuals, and divide them by the scale."""
        return (residuals - self.shift) / self.scale

    def shape_noise(self, standardised: Tensor) -> tuple[tails.ForwardPass, spline.ForwardPass]:
        """Pass standardised residuals through the tail map and then the spline, whose outputs are the noise."""
        tail_pass = tails.ForwardPass(self.tail_map, standardised)
        return tail_pass, spline.ForwardPass(self.spline_parameters, tail_pass.outputs)

    def backpropagate(
        self, grad_shift: Tensor, grad_log_scale: Tensor, grad_tails: Tensor, grad_spline: Tensor
    ) -> dict[str, Tensor]:
        """Return the gradient with respect to each weight."""
        grad_unbounded = grad_log_scale * (1 - self._tanh.square())
        grad_outputs = torch.stack([grad_shift, grad_unbounded], 1)
        gradients = {"tails": grad_tails.sum(2, keepdim=True), "spline": grad_spline}
        if self._changes is not None:
            grad_changes = grad_spline.flatten(1, 2)
            grad_outputs = torch.cat([grad_outputs, grad_tails, self._changes.mT.bmm(grad_changes)], 1)
            gradients |= {"spline": grad_spline.sum(3), "spline_changes": grad_changes.bmm(self._amounts.mT)}
        if self._copies > 1:
            grad_outputs = grad_outputs.unflatten(2, (self._copies, -1)).sum(2)
        return self._network.backpropagate(grad_outputs) | gradients


class FlowLoss:
    """`FlowLoss` maps continuous `targets` to noise, by an affine step, a tail map and a spline.

    Its `row_losses` are each row's negative log-likelihood, less a constant.
    """

    def __init__(self, weights: Weights, inputs: Tensor, targets: Tensor) -> None:
        self._parameters = FlowParameters(weights, inputs)
        self._standardised = self._parameters.standardise(targets[:, 0])
        self._tails, self._spline = self._parameters.shape_noise(self._standardised)
        noise = self._spline.outputs
        log_slopes = self._tails.compute_log_slopes() + self._spline.log_slopes
        self.row_losses = (self._parameters.log_scale - log_slopes).addcmul(noise, noise, value=0.5)

    def compute_gradients(self) -> dict[str, Tensor]:
        """Return the gradient of the summed losses with respect to each weight."""
        grad_spline, grad_tail_outputs = self._spline.backpropagate_likelihood()
        grad_tails, grad_standardised = self._tails.backpropagate_likelihood(grad_tail_outputs)
        grad_shift = -grad_standardised / self._parameters.scale
        grad_log_scale = 1 - grad_standardised * self._standardised
        return self._parameters.backpropagate(grad_shift, grad_log_scale, grad_tails, grad_spline)


class IntervalLoss:
    """`IntervalLoss` scores each row by the probability of its interval, whose two ends are the `targets`."""

    def __init__(self, weights: Weights, inputs: Tensor, targets: Tensor) -> None:
        # The lower ends and then the upper ends are computed as one row of twice the length.
        self._parameters = FlowParameters(weights, inputs, copies=2)
        self._standardised = self._parameters.standardise(targets.flatten(1))
        self._tails, self._spline = self._parameters.shape_noise(self._standardised)
        self._noise = self._spline.outputs.unflatten(1, (2, -1))
        self.row_losses = -compute_log_mass(self._noise[:, 0], self._noise[:, 1])

    def compute_gradients(self) -> dict[str, Tensor]:
        """Return the gradient of the summed losses with respect to each weight."""
        # Moving an end changes the loss by the density there over the interval's probability.
        grad_noise = (compute_log_density(self._noise) + self.row_losses[:, None]).clamp(max=_MAX_LOG_GRADIENT).exp()
        grad_noise[:, 1].neg_()
        grad_spline, grad_tail_outputs = self._spline.backpropagate(grad_noise.flatten(1))
        grad_tails, grad_standardised = self._tails.backpropagate(grad_tail_outputs)
        grad_shift = -grad_standardised / self._parameters.scale
        return self._parameters.backpropagate(
            grad_shift, -grad_standardised * self._standardised, grad_tails, grad_spline
        )


class CategoryLoss:
    """`CategoryLoss` is the cross-entropy of one-hot `targets`. Spare classes start with a bias too low to count."""

    def __init__(self, weights: Weights, inputs: Tensor, targets: Tensor) -> None:
        self._network = Network(weights, inputs)
        self._targets = targets
        self._log_probs = self._network.outputs.log_softmax(1)
        self.row_losses = -(self._log_probs * targets).sum(1)

    def compute_gradients(self) -> dict[str, Tensor]:
        """Return the gradient of the summed losses with respect to each weight."""
        return self._network.backpropagate(self._log_probs.exp() - self._targets)
