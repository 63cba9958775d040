"""Fitting the networks to examples, and scoring them on others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from causal_tasks.methods.calibrated.classifier.features import Features
from causal_tasks.methods.calibrated.classifier.network import (
    LAYERS,
    Network,
    apply_layers,
    pair_up,
    stack_features,
    standardise,
)
from scripts.edge_model.examples import Example

# The kinds of simulation that break many assumptions at once, as real tables do.
DOUBTFUL_KINDS = ("many faults", "loose reference", "remote reference")
_BATCH = 512
_RATE = 6e-3
_DECAY = 0.1
_TAIL = 1e-3

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Settings(NamedTuple):
    """How a network is trained. `noise` is added to its inputs, so that it cannot learn single tables by heart."""

    members: int
    width: int
    epochs: int
    noise: float


SETTINGS = {"edges": Settings(3, 40, 20, 0.1), "doubt": Settings(3, 24, 6, 0.25)}


def train_network(role: str, examples: Sequence[Example]) -> Network:
    """Fit the network for `edges` or for `doubt`."""
    features, labels, weights = _gather(role, examples)
    stacked = stack_features(features)
    flat = stacked.reshape(-1, len(features))
    bounds = np.quantile(flat, [_TAIL, 1 - _TAIL], axis=0)
    ranges = np.array([*bounds, flat.mean(axis=0), flat.std(axis=0) + 0.02], np.float32)
    inputs = torch.from_numpy(pair_up(standardise(stacked, ranges))).float()
    loss = _score_states if role == "edges" else _score_doubt
    settings = SETTINGS[role]
    members = [
        _train_member(inputs, torch.from_numpy(labels), torch.from_numpy(weights).float(), loss, settings, seed)
        for seed in range(settings.members)
    ]
    layers = {layer: np.stack([member[layer] for member in members]) for layer in LAYERS}
    return Network({"names": np.array(list(features)), "ranges": ranges, **layers})


def validate_network(role: str, network: Network, examples: Sequence[Example]) -> dict[str, float]:
    """Return the cross-entropy for each pair, and the area under the ROC curve for a joined or a doubtful pair."""
    features, labels, weights = _gather(role, examples)
    if role == "edges":
        probabilities = network.predict_states(features)
    else:
        doubt = expit(network.predict_log_odds(features))
        probabilities = np.column_stack([1 - doubt, doubt])
    losses = -np.log(probabilities[np.arange(len(labels)), labels])
    return {
        "cross_entropy": round(float(np.average(losses, weights=weights)), 4),
        "auroc": round(float(roc_auc_score(labels > 0, 1 - probabilities[:, 0], sample_weight=weights)), 4),
    }


def _gather(role: str, examples: Sequence[Example]) -> tuple[Features, np.ndarray, np.ndarray]:
    """Return the features, labels and weights of all pairs. A large table weighs little more than a small one."""
    if role == "edges":
        tables = [example.data_features | example.prior_features for example in examples]
        labels = [example.states for example in examples]
    else:
        tables = [example.data_features for example in examples]
        labels = [np.full(len(example.states), int(example.kind in DOUBTFUL_KINDS)) for example in examples]
    features = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    weights = np.concatenate([np.full(len(example.states), 1 / example.columns) for example in examples])
    return features, np.concatenate(labels), weights / weights.mean()


def _score_states(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    log_odds = torch.column_stack([torch.zeros(len(outputs)), outputs[:, :, 0], outputs[:, :, 1].mean(dim=1)])
    return cross_entropy(log_odds, labels, reduction="none")


def _score_doubt(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return binary_cross_entropy_with_logits(outputs[:, :, 1].mean(dim=1), labels.float(), reduction="none")


def _train_member(
    inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor, loss: Loss, settings: Settings, seed: int
) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    layers = _draw_layers(inputs.shape[-1], settings.width)
    batches = [batch for _ in range(settings.epochs) for batch in torch.randperm(len(inputs)).split(_BATCH)]
    optimiser = torch.optim.AdamW(layers.values(), weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        noisy = inputs[batch] + settings.noise * torch.randn(len(batch), 1, inputs.shape[-1])
        (loss(apply_layers(layers, noisy), labels[batch]) * weights[batch]).mean().backward()
        optimiser.step()
        schedule.step()
    return {name: values.detach().numpy() for name, values in layers.items()}


def _draw_layers(inputs: int, width: int) -> dict[str, torch.Tensor]:
    shapes = {"first": (inputs, width), "second": (width, width // 2), "last": (width // 2, 2), "direct": (inputs, 2)}
    layers = {name: torch.randn(shape) * 0.6 / shape[0] ** 0.5 for name, shape in shapes.items()}
    layers |= {f"{name} bias": torch.zeros(shapes[name][1]) for name in ("first", "second", "last")}
    return {name: values.requires_grad_() for name, values in layers.items()}
