"""This module runs the small networks that classify one pair at a time.

Tables and series each have two. The edge network gives the probabilities of a pair's four states. The misfit network
says how much a pair's data resemble simulations that break many assumptions at once. `scripts/edge_model` trains them,
on simulated data only.
"""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from causal_tasks.methods.calibrated.classifier.features import EdgeFeatures

WEIGHTS_FOLDER = Path(__file__).with_name("weights")
# These are the two roles that a network may have, as the names of the weight files spell them.
EDGE_ROLE = "edges"
MISFIT_ROLE = "doubt"
LAYERS = ("first", "first bias", "second", "second bias", "last", "last bias", "direct")


class EdgeClassifier:
    """An `EdgeClassifier` averages the outputs of a few networks of one shape.

    Each network gives two outputs for each direction of a pair. The first is about that direction alone. The second
    is about the pair as a whole, and is averaged over both directions.

    Args:
        arrays: The contents of a weight file. It holds the features' `names`; their `ranges`, as rows of lowest,
            highest, mean and spread; and each of `LAYERS`, with the networks along the first axis.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays

    def predict_states(self, features: EdgeFeatures) -> np.ndarray:
        """Return each pair's probabilities of no edge, a --> b alone, b --> a alone, and both."""
        outputs = self._compute_outputs(features)
        log_odds = np.column_stack([np.zeros(len(outputs)), outputs[:, :, 0], outputs[:, :, 1].mean(axis=1)])
        return np.asarray(softmax(log_odds, axis=1))

    def predict_log_odds(self, features: EdgeFeatures) -> np.ndarray:
        """Return one figure for each pair, which does not depend on which of its columns comes first."""
        return np.asarray(self._compute_outputs(features)[:, :, 1].mean(axis=1))

    def _compute_outputs(self, features: EdgeFeatures) -> np.ndarray:
        """Return the networks' mean outputs, indexed by pair, direction and output."""
        if list(features) != self.arrays["names"].tolist():
            raise RuntimeError("These weights were trained on other features. Run `python -m scripts.edge_model`.")
        inputs = prepare_inputs(stack_features(features), self.arrays["ranges"])
        outputs = []
        for member in range(len(self.arrays["first"])):
            weights = {layer: self.arrays[layer][member].astype(float) for layer in LAYERS}
            outputs.append(apply_layers(weights, inputs))
        return np.asarray(np.mean(outputs, axis=0))


def stack_features(features: EdgeFeatures) -> np.ndarray:
    """Return the features as one array, indexed by pair, direction and feature."""
    return np.stack(list(features.values()), axis=-1)


def prepare_inputs(stacked: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return each direction's standardised features, followed by those of the opposite direction.

    Each feature is first clipped to the range that training met, so that nothing is extrapolated.
    """
    lowest, highest, mean, spread = ranges
    scaled = (stacked.clip(lowest, highest) - mean) / spread
    return np.concatenate([scaled, scaled[:, ::-1]], axis=-1)


def apply_layers(weights: Mapping[str, Any], inputs: Any) -> Any:
    """Return two outputs for each pair and direction, from two ReLU layers and a linear path that skips them.

    The arrays are NumPy's or, in training, torch's.
    """
    first = (inputs @ weights["first"] + weights["first bias"]).clip(min=0)
    second = (first @ weights["second"] + weights["second bias"]).clip(min=0)
    return second @ weights["last"] + weights["last bias"] + inputs @ weights["direct"]


def locate_weights(role: str, is_series: bool) -> Path:
    """Return the weight file for `EDGE_ROLE` or `MISFIT_ROLE`."""
    part = "series" if is_series else "tables"
    return WEIGHTS_FOLDER / f"{role}_in_{part}.npz"


@cache
def load_classifier(role: str, is_series: bool) -> EdgeClassifier:
    """Return the shipped classifier for `EDGE_ROLE` or `MISFIT_ROLE`."""
    with np.load(locate_weights(role, is_series), allow_pickle=False) as file:
        return EdgeClassifier(dict(file))


@cache
def hash_weights() -> str:
    """Return a digest of all shipped weights. It is part of a trial's key, so new weights never reuse old results."""
    digest = hashlib.sha256()
    for path in sorted(WEIGHTS_FOLDER.glob("*.npz")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
