"""Draw simulations, train the networks, and replace the shipped weights and their record. It takes about a CPU hour."""

import argparse
import hashlib
import json
import multiprocessing
from collections.abc import Mapping, Sequence
from importlib.metadata import version

import numpy as np
import torch

from causal_tasks.methods.calibrated.classifier.network import WEIGHTS_FOLDER, locate_weights
from scripts.edge_model.examples import Example, SimulationKey, draw_examples
from scripts.edge_model.series import SERIES_COUNTS
from scripts.edge_model.tables import TABLE_COUNTS
from scripts.edge_model.training import SETTINGS, train_network, validate_network

COUNTS = {"tables": TABLE_COUNTS, "series": SERIES_COUNTS}
# One simulation in this many is kept out of training, to score the networks on.
_VALIDATION_INTERVAL = 10


def main() -> None:
    """Train the networks of the part that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=COUNTS, help="the kind of data whose two networks are trained")
    part = parser.parse_args().part
    simulations = list_simulations(part)
    with multiprocessing.get_context("spawn").Pool() as pool:
        examples = pool.starmap(draw_examples, simulations, chunksize=10)
    replace_weights(part, dict(zip(simulations, examples, strict=True)))


def list_simulations(part: str) -> list[SimulationKey]:
    """Return the key of each simulation of the `tables` or the `series`."""
    return [SimulationKey(part, kind, number) for kind, count in COUNTS[part].items() for number in range(count)]


def replace_weights(part: str, examples: Mapping[SimulationKey, Sequence[Example]]) -> None:
    """Train both networks of the `tables` or the `series`. Beside each one's weights, record how they were made."""
    torch.set_num_threads(1)
    training: list[Example] = []
    validation: list[Example] = []
    for simulation, simulation_examples in examples.items():
        if simulation.number % _VALIDATION_INTERVAL == 0:
            validation += simulation_examples
        else:
            training += simulation_examples

    WEIGHTS_FOLDER.mkdir(exist_ok=True)
    for role, settings in SETTINGS.items():
        classifier = train_network(role, training)
        path = locate_weights(role, is_series=part == "series")
        np.savez_compressed(path, **classifier.arrays)
        record = {
            "format": 1,
            "command": f"python -m scripts.edge_model {part}",
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "simulations": COUNTS[part],
            "real_tables": 0,
            "settings": settings._asdict(),
            "training_pairs": sum(len(example.states) for example in training),
            "validation_pairs": sum(len(example.states) for example in validation),
            "validation": validate_network(role, classifier, validation),
            "libraries": {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "torch")},
        }
        path.with_suffix(".json").write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
