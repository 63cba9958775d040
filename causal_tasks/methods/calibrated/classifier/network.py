"""Small networks that read one pair at a time. `scripts/edge_model` trains them, on simulated data only."""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from causal_tasks.methods.calibrated.classifier.features import Features

WEIGHTS_FOLDER = Path(__file__).with_name("weights")
LAYERS = ("first", "first bias", "second", "second bias", "last", "last bias", "direct")


class Network:
    """The mean of a few networks of one shape.

    Args:
        arrays: `names` of the features; their `ranges`, as rows of lowest, highest, mean and spread; and each of
            `LAYERS`, with the members along the first axis.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays

    def predict_states(self, features: Features) -> np.ndarray:
        """Return each pair's probabilities of no edge, a --> b alone, b --> a alone, and both."""
        outputs = self._run(features)
        log_odds = np.column_stack([np.zeros(len(outputs)), outputs[:, :, 0], outputs[:, :, 1].mean(axis=1)])
        return np.asarray(softmax(log_odds, axis=1))

    def predict_log_odds(self, features: Features) -> np.ndarray:
        """Return one figure for each pair, which does not depend on which of its columns comes first."""
        return np.asarray(self._run(features)[:, :, 1].mean(axis=1))

    def _run(self, features: Features) -> np.ndarray:
        if list(features) != self.arrays["names"].tolist():
            raise RuntimeError("These weights were trained on other features. Run `python -m scripts.edge_model`.")
        inputs = pair_up(standardise(stack_features(features), self.arrays["ranges"]))
        members = zip(*(self.arrays[layer].astype(float) for layer in LAYERS), strict=True)
        outputs = [apply_layers(dict(zip(LAYERS, member, strict=True)), inputs) for member in members]
        return np.asarray(np.mean(outputs, axis=0))


def stack_features(features: Features) -> np.ndarray:
    """Return an array indexed by pair, direction and feature."""
    return np.stack(list(features.values()), axis=-1)


def standardise(stacked: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Scale each feature, after holding it within the range that training met so that nothing is extrapolated."""
    lowest, highest, mean, spread = ranges
    return np.asarray((stacked.clip(lowest, highest) - mean) / spread)


def pair_up(stacked: np.ndarray) -> np.ndarray:
    """Give each direction its own features, and then those of the opposite direction."""
    return np.concatenate([stacked, stacked[:, ::-1]], axis=-1)


def apply_layers(weights: Mapping[str, Any], inputs: Any) -> Any:
    """Return two outputs for each pair and direction. The arrays are NumPy's or, in training, torch's."""
    first = (inputs @ weights["first"] + weights["first bias"]).clip(min=0)
    second = (first @ weights["second"] + weights["second bias"]).clip(min=0)
    return second @ weights["last"] + weights["last bias"] + inputs @ weights["direct"]


def locate_weights(role: str, is_series: bool) -> Path:
    """Return the file of the network for `edges`, or of the one for `doubt`."""
    return WEIGHTS_FOLDER / f"{role}_in_{'series' if is_series else 'tables'}.npz"


@cache
def load_network(role: str, is_series: bool) -> Network:
    """Return the shipped network for `edges` or for `doubt`."""
    with np.load(locate_weights(role, is_series), allow_pickle=False) as file:
        return Network(dict(file))


@cache
def hash_weights() -> str:
    """Return a digest of all shipped weights. It is part of a trial's key, so new weights never reuse old results."""
    digest = hashlib.sha256()
    for path in sorted(WEIGHTS_FOLDER.glob("*.npz")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
