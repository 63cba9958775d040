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
from scripts.edge_model.examples import Example, make_example, measure_simulation
from scripts.edge_model.series import SERIES
from scripts.edge_model.tables import TABLES
from scripts.edge_model.training import SETTINGS, train_network, validate_network

COUNTS = {"tables": TABLES, "series": SERIES}
# One simulation in this many is kept out of training, to score the networks on.
_VALIDATED = 10

Simulation = tuple[str, str, int]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=COUNTS)
    part = parser.parse_args().part
    simulations = list_simulations(part)
    with multiprocessing.get_context("spawn").Pool() as pool:
        examples = pool.starmap(_draw_examples, simulations, chunksize=10)
    replace_weights(part, dict(zip(simulations, examples, strict=True)))


def list_simulations(part: str) -> list[Simulation]:
    """Return the part, kind and number of each simulation."""
    return [(part, kind, number) for kind, count in COUNTS[part].items() for number in range(count)]


def replace_weights(part: str, examples: Mapping[Simulation, Sequence[Example]]) -> None:
    """Train both networks of the `tables` or the `series`. Beside each one's weights, record how they were made."""
    torch.set_num_threads(1)
    training = [each for (_, _, number), found in examples.items() if number % _VALIDATED for each in found]
    validation = [each for (_, _, number), found in examples.items() if not number % _VALIDATED for each in found]
    WEIGHTS_FOLDER.mkdir(exist_ok=True)
    for role, settings in SETTINGS.items():
        network = train_network(role, training)
        path = locate_weights(role, is_series=part == "series")
        np.savez_compressed(path, **network.arrays)
        record = {
            "format": 1,
            "command": f"python -m scripts.edge_model {part}",
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "simulations": COUNTS[part],
            "real_tables": 0,
            "settings": settings._asdict(),
            "training_pairs": sum(len(each.states) for each in training),
            "validation_pairs": sum(len(each.states) for each in validation),
            "validation": validate_network(role, network, validation),
            "libraries": {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "torch")},
        }
        path.with_suffix(".json").write_text(json.dumps(record, indent=2) + "\n")


def _draw_examples(part: str, kind: str, number: int) -> list[Example]:
    return [make_example(part, kind, *measured) for measured in measure_simulation(part, kind, number)]


if __name__ == "__main__":
    main()
