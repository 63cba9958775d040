"""This module fits the networks to examples, and scores them on others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from causal_tasks.methods.calibrated.classifier.features import EdgeFeatures
from causal_tasks.methods.calibrated.classifier.network import (
    EDGE_ROLE,
    LAYERS,
    MISFIT_ROLE,
    EdgeClassifier,
    apply_layers,
    prepare_inputs,
    stack_features,
)
from scripts.edge_model.examples import Example
from scripts.edge_model.faults import MESSY_KINDS

_BATCH_SIZE = 512
_PEAK_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 0.1
# A layer's first weights have this standard deviation, divided by the root of its number of inputs.
_INITIAL_SCALE = 0.6
# Each feature is clipped at this quantile and its opposite. The offset keeps a constant feature's spread above 0.
_TAIL_QUANTILE = 1e-3
_SPREAD_OFFSET = 0.02

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Settings(NamedTuple):
    """`Settings` says how a classifier is trained.

    Attributes:
        members: The number of networks to average.
        width: The number of units in the first hidden layer. The second has half as many.
        epochs: The number of passes over the pairs.
        noise: The standard deviation of the noise on the inputs, which keeps a network from learning tables by heart.
    """

    members: int
    width: int
    epochs: int
    noise: float


SETTINGS = {
    EDGE_ROLE: Settings(members=3, width=40, epochs=20, noise=0.1),
    MISFIT_ROLE: Settings(members=3, width=24, epochs=6, noise=0.25),
}


def train_network(role: str, examples: Sequence[Example]) -> EdgeClassifier:
    """Fit the classifier for `EDGE_ROLE` or `MISFIT_ROLE`."""
    features, labels, weights = _gather_pairs(role, examples)
    stacked = stack_features(features)
    ranges = _measure_ranges(stacked)
    inputs = torch.from_numpy(prepare_inputs(stacked, ranges)).float()
    loss = _compute_state_losses if role == EDGE_ROLE else _compute_misfit_losses
    settings = SETTINGS[role]
    members = [
        _train_member(inputs, torch.from_numpy(labels), torch.from_numpy(weights).float(), loss, settings, seed)
        for seed in range(settings.members)
    ]
    layers = {layer: np.stack([member[layer] for member in members]) for layer in LAYERS}
    return EdgeClassifier({"names": np.array(list(features)), "ranges": ranges, **layers})


def validate_network(role: str, classifier: EdgeClassifier, examples: Sequence[Example]) -> dict[str, float]:
    """Return the cross-entropy for each pair, and the area under the ROC curve for a joined or a messy pair."""
    features, labels, weights = _gather_pairs(role, examples)
    if role == EDGE_ROLE:
        probabilities = classifier.predict_states(features)
    else:
        misfit = expit(classifier.predict_log_odds(features))
        probabilities = np.column_stack([1 - misfit, misfit])
    losses = -np.log(probabilities[np.arange(len(labels)), labels])
    return {
        "cross_entropy": round(float(np.average(losses, weights=weights)), 4),
        "auroc": round(float(roc_auc_score(labels > 0, 1 - probabilities[:, 0], sample_weight=weights)), 4),
    }


def _gather_pairs(role: str, examples: Sequence[Example]) -> tuple[EdgeFeatures, np.ndarray, np.ndarray]:
    """Return the features, labels and weights of all pairs. A large table weighs little more than a small one."""
    if role == EDGE_ROLE:
        by_example = [example.data_features | example.prior_features for example in examples]
        labels = [example.states for example in examples]
    else:
        by_example = [example.data_features for example in examples]
        labels = [np.full(len(example.states), int(example.kind in MESSY_KINDS)) for example in examples]
    all_features = {name: np.concatenate([features[name] for features in by_example]) for name in by_example[0]}
    weights = np.concatenate([np.full(len(example.states), 1 / example.columns) for example in examples])
    return all_features, np.concatenate(labels), weights / weights.mean()


def _measure_ranges(stacked: np.ndarray) -> np.ndarray:
    """Return the rows of lowest, highest, mean and spread by which each feature is clipped and scaled."""
    by_edge = stacked.reshape(-1, stacked.shape[-1])
    lowest, highest = np.quantile(by_edge, [_TAIL_QUANTILE, 1 - _TAIL_QUANTILE], axis=0)
    return np.array([lowest, highest, by_edge.mean(axis=0), by_edge.std(axis=0) + _SPREAD_OFFSET], np.float32)


def _compute_state_losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    log_odds = torch.column_stack([torch.zeros(len(outputs)), outputs[:, :, 0], outputs[:, :, 1].mean(dim=1)])
    return cross_entropy(log_odds, labels, reduction="none")


def _compute_misfit_losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return binary_cross_entropy_with_logits(outputs[:, :, 1].mean(dim=1), labels.float(), reduction="none")


def _train_member(
    inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor, loss: Loss, settings: Settings, seed: int
) -> dict[str, np.ndarray]:
    """Train one network of the average, and return its layers."""
    torch.manual_seed(seed)
    input_size = inputs.shape[-1]
    layers = _draw_layers(input_size, settings.width)
    batches = [batch for _ in range(settings.epochs) for batch in torch.randperm(len(inputs)).split(_BATCH_SIZE)]
    optimiser = torch.optim.AdamW(layers.values(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_LEARNING_RATE, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        noisy_inputs = inputs[batch] + settings.noise * torch.randn(len(batch), 1, input_size)
        losses = loss(apply_layers(layers, noisy_inputs), labels[batch])
        (losses * weights[batch]).mean().backward()
        optimiser.step()
        schedule.step()
    return {name: values.detach().numpy() for name, values in layers.items()}


def _draw_layers(input_size: int, width: int) -> dict[str, torch.Tensor]:
    shapes = {
        "first": (input_size, width),
        "second": (width, width // 2),
        "last": (width // 2, 2),
        "direct": (input_size, 2),
    }
    layers = {name: torch.randn(shape) * _INITIAL_SCALE / shape[0] ** 0.5 for name, shape in shapes.items()}
    layers |= {f"{name} bias": torch.zeros(shapes[name][1]) for name in ("first", "second", "last")}
    return {name: values.requires_grad_() for name, values in layers.items()}
