"""This script pins the networks' features and outputs on a few simulations, so that a test sees when either changes.

Run `python -m scripts.edge_model.pins` after training. If the features changed and the weights did not, train first.
"""

import json
from pathlib import Path

import numpy as np

from causal_tasks.methods.calibrated.classifier.network import EDGE_ROLE, load_classifier
from causal_tasks.methods.calibrated.classifier.probabilities import estimate_edges
from scripts.edge_model.examples import make_example, measure_simulation

PINS = Path(__file__).parents[2] / "tests" / "causal_tasks" / "methods" / "calibrated" / "edge_model_pins.json"
# The numbers of these simulations are beyond those that training uses.
SIMULATIONS = [
    ("tables", "clean", 9001),
    ("tables", "discrete", 9001),
    ("tables", "loose reference", 9001),
    ("series", "few faults", 9001),
]
_PINNED_PAIRS = 6


def describe_simulation(part: str, kind: str, number: int) -> dict[str, float]:
    """Return the mean of each feature under one simulated prior, and the outputs for the first few pairs."""
    is_series = part == "series"
    # The first entry has no prior.
    simulation = measure_simulation(part, kind, number)[1]
    example = make_example(part, kind, simulation)
    features = example.data_features | example.prior_features
    figures = {f"feature: {name}": values.mean() for name, values in features.items()}

    measurements, noise_model, _ = simulation
    joined = 1 - load_classifier(EDGE_ROLE, is_series).predict_states(features)[:, 0]
    feedback = noise_model.is_covered if is_series else np.zeros_like(noise_model.is_covered)
    estimates = estimate_edges(measurements, noise_model, is_series=is_series, feedback=feedback)
    for row, (a, b) in enumerate(measurements.pairs[:_PINNED_PAIRS].tolist()):
        figures[f"network joins {a} and {b}"] = joined[row]
        figures[f"doubt of {a} and {b}"] = estimates.caution_weights[a, b]
        figures[f"probability of {a} to {b}"] = estimates.edge_probabilities[a, b]
    return {name: round(float(value), 4) for name, value in figures.items()}


if __name__ == "__main__":
    pins = {f"{part}: {kind}": describe_simulation(part, kind, number) for part, kind, number in SIMULATIONS}
    PINS.write_text(json.dumps(pins, indent=1) + "\n")
