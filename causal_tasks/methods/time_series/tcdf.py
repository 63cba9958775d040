"""This module holds the Temporal Causal Discovery Framework (TCDF)."""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import count_preceding_rows
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_fits import SharedFitParameters
from causal_tasks.discovery.shared_parameters import ScalingParameters
from causal_tasks.discovery.tags import Tags
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.runtime.torch_runs import make_trainable, use_one_thread

_LEARNING_RATE = 0.01
_INITIAL_FILTER_SPREAD = 0.1
_INITIAL_MIXING_SPREAD = 0.01
_INITIAL_PRELU_SLOPE = 0.25
# Targets are trained side by side, as many as keep a layer's activations to this many values.
_MAX_ACTIVATIONS = 2_000_000
# With no more series than this, the attention scores are too few to look for a gap in.
_FEW_SERIES = 5


class TcdfParameters(ScalingParameters, SharedFitParameters):
    """TCDF takes `standardise`, the shape and training of its networks, and the strictness of its check."""

    cut_parameter: ClassVar[str] = "significance"

    kernel_size: int = Field(default=4, ge=2, le=100, description="rows that a layer sees, and its dilation factor")
    hidden_layers: int = Field(default=0, ge=0, le=5, description="each multiplies the longest lag by kernel_size")
    epochs: int = Field(default=1000, ge=2, description="training steps")
    significance: float = Field(default=0.8, ge=0, le=1, description="larger keeps more edges")

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` unless the data are numbers that form one unbroken series."""
        super().check_data(dataset)
        if dataset.design.steps is not None and not count_preceding_rows(dataset.design)[1:].all():
            raise InputError("This method needs one series without gaps in time. Use 'calibrated' or 'pcmci_plus'.")


@use_one_thread()
def tcdf(dataset: Dataset, prior: None, parameters: TcdfParameters, context: Context) -> Result:
    """Run TCDF, which predicts each time series from all and keeps the inputs that it attends to and needs.

    A convolutional network with an attention score for each input predicts each series. An input with a high score is
    a cause if shuffling it in time undoes enough of what training gained. The result is a summary graph.

    It assumes that the rows are one unbroken series in time order (Nauta, Bucur and Seifert, 2019). It tends to name
    causes even for a series that is white noise.
    """
    names = dataset.names
    candidates = parameters.share_fit(context, lambda: _find_candidates(dataset, parameters, context))
    edges = [
        (names[cause], names[target])
        for cause, target, gain, permuted_gain in candidates
        if cause != target and permuted_gain <= parameters.significance * gain
    ]
    return Result(Graph(names, edges))


class _Candidate(NamedTuple):
    """A `_Candidate` is a possible cause, with the fall in its target's loss before and after it is shuffled."""

    cause: int
    target: int
    gain: np.float32
    permuted_gain: np.float32


def _find_candidates(dataset: Dataset, parameters: TcdfParameters, context: Context) -> list[_Candidate]:
    """Return the possible causes of every series."""
    names = dataset.names
    series = torch.tensor(parameters.scale_values(dataset).T, dtype=torch.float32)
    targets_at_once = max(_MAX_ACTIVATIONS // series.numel(), 1)
    candidates = []
    for start in range(0, len(names), targets_at_once):
        targets = list(range(start, min(start + targets_at_once, len(names))))
        candidates += _train_and_shuffle(series, targets, parameters, context.stream("tcdf", str(start)))
    return candidates


class _Networks:
    """`_Networks` holds an attention-weighted, depthwise, causal convolutional network for each target.

    Args:
        targets: The number of series to predict.
        series: The number of input series.
        parameters: The settings that give the networks' shape.
        rng: The source of the starting weights.
    """

    def __init__(self, targets: int, series: int, parameters: TcdfParameters, rng: np.random.Generator) -> None:
        def draw_uniform(shape: tuple[int, ...], fan_in: int) -> torch.Tensor:
            return make_trainable(rng.uniform(-1, 1, shape) / np.sqrt(fan_in))

        layers = parameters.hidden_layers + 1
        channels = targets * series
        self._kernel_size = parameters.kernel_size
        self.attention = make_trainable(np.ones((targets, series, 1)))
        self._filters = make_trainable(rng.normal(0, _INITIAL_FILTER_SPREAD, (layers, channels, 1, self._kernel_size)))
        self._biases = draw_uniform((layers, channels), fan_in=self._kernel_size)
        self._slopes = make_trainable(np.full((layers, channels), _INITIAL_PRELU_SLOPE))
        self._mixing_weights = make_trainable(rng.normal(0, _INITIAL_MIXING_SPREAD, (targets, series, series)))
        self._mixing_biases = draw_uniform((targets, series, 1), fan_in=series)
        self._output_weights = draw_uniform((targets, 1, series), fan_in=series)
        self._output_biases = draw_uniform((targets, 1, 1), fan_in=series)
        self.parameters = [value for value in vars(self).values() if isinstance(value, torch.Tensor)]

    def compute_losses(self, inputs: torch.Tensor, observed: torch.Tensor) -> torch.Tensor:
        """Return each target's mean squared error.

        Args:
            inputs: The networks' inputs, indexed by the target, the series and the time.
            observed: The values to predict, indexed by the target and the time.
        """
        hidden = (inputs * self.attention.softmax(dim=1)).reshape(1, -1, inputs.shape[2])
        last_layer = len(self._filters) - 1
        for layer, (filters, biases, slopes) in enumerate(zip(self._filters, self._biases, self._slopes, strict=True)):
            dilation = self._kernel_size**layer
            # Padding on the left alone keeps the future out of sight.
            padded = functional.pad(hidden, ((self._kernel_size - 1) * dilation, 0))
            filtered = functional.conv1d(padded, filters, biases, dilation=dilation, groups=len(filters))
            hidden = filtered if layer == 0 else filtered + hidden
            if layer == 0 or layer < last_layer:
                hidden = functional.prelu(hidden, slopes)
        hidden = hidden.reshape(inputs.shape)
        if last_layer > 0:
            hidden = self._mixing_weights @ hidden + self._mixing_biases
        predictions = (self._output_weights @ hidden + self._output_biases)[:, 0]
        return (predictions - observed).square().mean(dim=1)


def _train_and_shuffle(
    series: torch.Tensor, targets: list[int], parameters: TcdfParameters, rng: np.random.Generator
) -> list[_Candidate]:
    """Train a network for each of the targets, and return the inputs that it attends to."""
    observed = series[targets]
    # A target sees the present of the other series, but only its own past.
    inputs = series.repeat(len(targets), 1, 1)
    inputs[range(len(targets)), targets] = functional.pad(observed, (1, -1))

    networks = _Networks(len(targets), len(series), parameters, rng)
    optimiser = torch.optim.Adam(networks.parameters, _LEARNING_RATE)
    untrained_losses = networks.compute_losses(inputs, observed).detach()
    for _ in range(parameters.epochs):
        optimiser.zero_grad()
        networks.compute_losses(inputs, observed).sum().backward()
        optimiser.step()

    candidates = [_select_candidates(scores) for scores in networks.attention.detach().numpy()[:, :, 0]]
    time_order = rng.permutation(series.shape[1])
    measured = []
    with torch.no_grad():
        gains = untrained_losses - networks.compute_losses(inputs, observed)
        for cause in sorted(set().union(*candidates)):
            permuted_inputs = inputs.clone()
            permuted_inputs[:, cause] = inputs[:, cause, time_order]
            permuted_gains = untrained_losses - networks.compute_losses(permuted_inputs, observed)
            for position, target in enumerate(targets):
                if cause in candidates[position]:
                    gain = gains.numpy()[position]
                    measured.append(_Candidate(cause, target, gain, permuted_gains.numpy()[position]))
    return measured


def _select_candidates(scores: np.ndarray) -> set[int]:
    """Return the inputs whose attention scores, which all start at 1, make them possible causes.

    Among few inputs, these are the ones whose scores rose. Among more, they are those above the widest gap in the top
    half of the scores.
    """
    if len(scores) <= _FEW_SERIES:
        return set(np.flatnonzero(scores > 1).tolist())
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    cuts = [rank for rank in range(1, len(scores) // 2) if ranked[rank] >= 1]
    last_rank = max(cuts, key=lambda rank: ranked[rank] - ranked[rank + 1], default=0)
    return set(order[: last_rank + 1].tolist())


def _tag(parameters: TcdfParameters, dataset: Dataset) -> Tags:
    return parameters.make_tags(resampling="blocks")


TCDF = Method(tcdf, TcdfParameters, tags=_tag, handles=("time",))
