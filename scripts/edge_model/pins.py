"""Pin the networks' features and outputs on a few simulations, so that a test sees when either changes.

Run `python -m scripts.edge_model.pins` after training. If the features changed and the weights did not, train first.
"""

import json
from pathlib import Path

from causal_tasks.methods.calibrated.classifier.network import load_network
from causal_tasks.methods.calibrated.classifier.probabilities import estimate_edges
from scripts.edge_model.examples import make_example, measure_simulation

PINS = Path(__file__).parents[2] / "tests" / "causal_tasks" / "methods" / "calibrated" / "edge_model_pins.json"
# Their numbers are beyond those of training.
SIMULATIONS = [
    ("tables", "clean", 9001),
    ("tables", "discrete", 9001),
    ("tables", "loose reference", 9001),
    ("series", "few faults", 9001),
]


def describe_simulation(part: str, kind: str, number: int) -> dict[str, float]:
    """Return the mean of each feature under one simulated prior, and the outputs for the first few pairs."""
    is_series = part == "series"
    measures, witness, edges = measure_simulation(part, kind, number)[1]
    example = make_example(part, kind, measures, witness, edges)
    features = example.data_features | example.prior_features
    figures = {f"feature: {name}": values.mean() for name, values in features.items()}
    joined = 1 - load_network("edges", is_series).predict_states(features)[:, 0]
    found = estimate_edges(measures, witness, is_series, witness.heard & is_series)
    for position, (a, b) in enumerate(measures.pairs[:6].tolist()):
        figures[f"network joins {a} and {b}"] = joined[position]
        figures[f"doubt of {a} and {b}"] = found.doubt[a, b]
        figures[f"probability of {a} to {b}"] = found.edges[a, b]
    return {name: round(float(value), 4) for name, value in figures.items()}


if __name__ == "__main__":
    pins = {f"{part}: {kind}": describe_simulation(part, kind, number) for part, kind, number in SIMULATIONS}
    PINS.write_text(json.dumps(pins, indent=1) + "\n")
