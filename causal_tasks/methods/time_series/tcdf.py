"""The Temporal Causal Discovery Framework (Nauta, Bucur and Seifert, 2019)."""

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import rows_before
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ScaleSensitive
from causal_tasks.discovery.tags import Tags
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.runtime.torch_runs import one_thread, trainable

_LEARNING_RATE = 0.01
# Targets are trained side by side, as many as keep a layer's activations to this many values.
_VALUES_AT_ONCE = 2_000_000


class TcdfParameters(ScaleSensitive):
    kernel_size: int = Field(default=4, ge=2, le=100, description="rows that a layer sees, and its dilation factor")
    hidden_layers: int = Field(default=0, ge=0, le=5, description="each multiplies the longest lag by kernel_size")
    epochs: int = Field(default=1000, ge=2, description="training steps")
    significance: float = Field(default=0.8, ge=0, le=1, description="larger keeps more edges")

    def check_data(self, dataset: Dataset) -> None:
        super().check_data(dataset)
        if dataset.design.steps is not None and not rows_before(dataset.design)[1:].all():
            raise InputError("This method needs one series without gaps in time. Use 'calibrated' or 'pcmci_plus'.")


class _Networks:
    """One attention-weighted, depthwise, causal convolutional network per target."""

    def __init__(self, targets: int, series: int, parameters: TcdfParameters, rng: np.random.Generator) -> None:
        def uniform(fan_in: int, *shape: int) -> torch.Tensor:
            return trainable(rng.uniform(-1, 1, shape) / np.sqrt(fan_in))

        self._size, layers = parameters.kernel_size, parameters.hidden_layers + 1
        self.attention = trainable(np.ones((targets, series, 1)))
        self._filters = trainable(rng.normal(0, 0.1, (layers, targets * series, 1, self._size)))
        self._biases = uniform(self._size, layers, targets * series)
        self._slopes = trainable(np.full((layers, targets * series), 0.25))
        self._mixing = trainable(rng.normal(0, 0.01, (targets, series, series)))
        self._mixing_biases = uniform(series, targets, series, 1)
        self._output, self._offsets = uniform(series, targets, 1, series), uniform(series, targets, 1, 1)
        self.parameters = [value for value in vars(self).values() if isinstance(value, torch.Tensor)]

    def losses(self, inputs: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """Each target's mean squared error, for inputs of targets by series by time."""
        hidden = (inputs * self.attention.softmax(dim=1)).reshape(1, -1, inputs.shape[2])
        last = len(self._filters) - 1
        for layer, (filters, biases, slopes) in enumerate(zip(self._filters, self._biases, self._slopes, strict=True)):
            dilation = self._size**layer
            padded = functional.pad(hidden, ((self._size - 1) * dilation, 0))
            filtered = functional.conv1d(padded, filters, biases, dilation=dilation, groups=len(filters))
            hidden = filtered + hidden if layer else filtered
            if layer == 0 or layer < last:
                hidden = functional.prelu(hidden, slopes)
        hidden = hidden.reshape(inputs.shape)
        if last:
            hidden = self._mixing @ hidden + self._mixing_biases
        return ((self._output @ hidden + self._offsets)[:, 0] - wanted).square().mean(dim=1)


@one_thread()
def tcdf(dataset: Dataset, prior: None, parameters: TcdfParameters, context: Context) -> Result:
    """Predicts each time series from all, and keeps the inputs it attends to and needs. Rows are in time order."""
    series, names = torch.tensor(parameters.values(dataset).T, dtype=torch.float32), dataset.names
    at_once = max(_VALUES_AT_ONCE // series.numel(), 1)
    edges = []
    for start in range(0, len(names), at_once):
        targets = list(range(len(names))[start : start + at_once])
        causes = _find_causes(series, targets, parameters, context.stream("tcdf", str(start)))
        edges += [(names[cause], names[target]) for cause, target in causes if cause != target]
    return Result(Graph(names, edges))


def _find_causes(
    series: torch.Tensor, targets: list[int], parameters: TcdfParameters, rng: np.random.Generator
) -> list[tuple[int, int]]:
    # A target sees the present of the other series, but only its own past.
    wanted, inputs = series[targets], series.repeat(len(targets), 1, 1)
    inputs[range(len(targets)), targets] = functional.pad(wanted, (1, -1))
    networks = _Networks(len(targets), len(series), parameters, rng)
    optimiser = torch.optim.Adam(networks.parameters, _LEARNING_RATE)
    untrained = networks.losses(inputs, wanted).detach()
    for _ in range(parameters.epochs):
        optimiser.zero_grad()
        networks.losses(inputs, wanted).sum().backward()
        optimiser.step()
    candidates = [_attended(scores) for scores in networks.attention.detach().numpy()[:, :, 0]]
    causes = []
    with torch.no_grad():
        gain, order = untrained - networks.losses(inputs, wanted), rng.permutation(series.shape[1])
        # A candidate is a cause if shuffling it in time undoes enough of what training gained.
        for cause in sorted(set().union(*candidates)):
            shuffled = inputs.clone()
            shuffled[:, cause] = inputs[:, cause, order]
            matters = untrained - networks.losses(shuffled, wanted) <= parameters.significance * gain
            causes += [(cause, target) for i, target in enumerate(targets) if cause in candidates[i] and matters[i]]
    return causes


def _attended(scores: np.ndarray) -> set[int]:
    """Scores start at 1. Of up to five, take those that rose; of more, those above the widest gap in the top half."""
    if len(scores) <= 5:
        return set(np.flatnonzero(scores > 1).tolist())
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    cuts = [rank for rank in range(1, len(scores) // 2) if ranked[rank] >= 1]
    return set(order[: 1 + max(cuts, key=lambda rank: ranked[rank] - ranked[rank + 1], default=0)].tolist())


def _tag(parameters: TcdfParameters, dataset: Dataset) -> Tags:
    return Tags(resampling="blocks")


TCDF = Method(tcdf, TcdfParameters, tags=_tag, handles=("time",))
