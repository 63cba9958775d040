"""The peer for DSCM training: one Pyro model for each node, trained by SVI.

It has our architecture, first weights, least-squares line, batches and choice of epoch, with Pyro's own layers,
spline and optimiser, and without our running mean of the weights. Pyro's argument checks are off, which favours it.
"""

import copy
import math

import numpy as np
import pyro
import torch
from pyro import distributions
from pyro.distributions import transforms
from pyro.infer import SVI, Trace_ELBO
from pyro.nn import DenseNN
from torch import Tensor, nn

from causal_tasks.dscm.family import Family
from causal_tasks.dscm.mechanisms import network, spline
from causal_tasks.dscm.mechanisms.inputs import Inputs
from causal_tasks.dscm.training import stack
from causal_tasks.dscm.training.families import prepare_problem


class Node(nn.Module):
    def __init__(self, inputs: int, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.hidden = DenseNN(inputs, list(network.HIDDEN_SIZES), [2], nonlinearity=nn.SiLU())
        self.direct = nn.Linear(inputs, 2, bias=False)
        self.spline = transforms.Spline(1, spline.BINS, spline.BOUND, order="quadratic")
        with torch.no_grad():
            for values in self.parameters():
                values.zero_()
            self.spline.unnormalized_derivatives.fill_(math.log(math.e - 1))
            for layer, name in zip(self.hidden.layers, ("first", "second"), strict=False):
                layer.weight.copy_(torch.tensor(weights[name][:, : layer.in_features]))
                layer.bias.copy_(torch.tensor(weights[f"{name}_bias"][:, 0]))

    def distribution(self, inputs: Tensor) -> distributions.Distribution:
        shift, scale = (self.hidden(inputs) + self.direct(inputs)).split(1, -1)
        affine = transforms.AffineTransform(shift, (network.SCALE_LIMIT * (scale / network.SCALE_LIMIT).tanh()).exp())
        base = distributions.Normal(torch.zeros_like(shift), 1.0)
        return distributions.TransformedDistribution(base, [self.spline.inv, affine]).to_event(1)

    def model(self, inputs: Tensor, values: Tensor) -> None:
        pyro.module("node", self)
        with pyro.plate("rows", len(values)), pyro.poutine.scale(scale=1 / len(values)):
            pyro.sample("value", self.distribution(inputs), obs=values)

    def mean_log_prob(self, inputs: Tensor, values: Tensor) -> float:
        with torch.no_grad():
            return float(self.distribution(inputs).log_prob(values).mean())


def held_out_likelihood(family: Family, epochs: int) -> float:
    """Of a continuous family, after that many epochs."""
    pyro.enable_validation(False)
    pyro.clear_param_store()
    settings, split, values = family.training, family.split(), family.child.values
    fixed, problem = prepare_problem(family)
    inputs = Inputs.from_arrays(tuple(parent.variable for parent in family.parents), fixed)
    features = inputs([torch.tensor(parent.values) for parent in family.parents], len(values)).numpy()
    logs = np.log(values) if fixed["is_logged"] else np.zeros(len(values))
    residuals = ((logs if fixed["is_logged"] else values) - fixed["centre"] - fixed["slopes"] @ features) / fixed[
        "spread"
    ]
    x = torch.tensor(features.T if len(features) else np.zeros((len(values), 1)), dtype=torch.float32)
    y = torch.tensor(residuals[:, None], dtype=torch.float32)
    node = Node(x.shape[1], dict(problem.weights))
    options = {"lr": settings.learning_rate, "weight_decay": stack.WEIGHT_DECAY}
    optimiser = pyro.optim.AdamW(options, {"clip_norm": stack.MAX_GRADIENT_NORM})
    svi = SVI(node.model, lambda *_: None, optimiser, Trace_ELBO())
    best, best_state = -math.inf, None
    for epoch in range(epochs + 1):
        for batch in stack.draw_batches(len(split.training), settings.batch_size, epoch) if epoch else ():
            svi.step(x[split.training[batch]], y[split.training[batch]])
        if (score := node.mean_log_prob(x[split.validation], y[split.validation])) > best:
            best, best_state = score, copy.deepcopy(node.state_dict())
    node.load_state_dict(best_state)
    jacobian = math.log(fixed["spread"]) + logs[split.held_out].mean()
    return node.mean_log_prob(x[split.held_out], y[split.held_out]) - jacobian
