"""Simulated tables with experiments, batches and gaps: directed F1 over random graphs of 10 nodes and 15 edges."""

import argparse
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.cases import data_for, print_header, print_row
from causal_tasks import Dataset, Graph, InputError, score
from causal_tasks.data.design.rows import Design
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.discover import discover_in

METHODS = ("pc", "gies", "calibrated")
ROWS, BATCHES = 1000, 5


def ignored(dataset: Dataset) -> Dataset:
    """Gaps then hold the median."""
    return replace(dataset, design=Design())


def in_batches(truth: Graph, seed: int, **settings: object) -> Dataset:
    """Shuffled, so that only `group` tells the batches."""
    dataset = data_for(truth, seed, batch_effects=1, **settings)
    dataset = replace(dataset, design=Design(groups=np.arange(ROWS) * BATCHES // ROWS))
    return dataset.take(np.random.default_rng(seed).permutation(ROWS))


def with_side_effects(truth: Graph, seed: int, **settings: object) -> Dataset:
    """Each experiment also shifts every recorded column."""
    dataset = data_for(truth, seed, intervened=0.8, targets=4, **settings)
    shifts = np.random.default_rng(seed).normal(0, 0.5, (BATCHES, len(dataset.names))) * dataset.values.std(axis=0)
    return replace(dataset, values=dataset.values + shifts[np.arange(ROWS) * BATCHES // ROWS])


WORLDS: dict[str, Callable[..., Dataset]] = {
    "complete, observational": data_for,
    "half are experiments": partial(data_for, intervened=0.5),
    "experiments with side effects": with_side_effects,
    "five batches": in_batches,
    "20% of cells missing": partial(data_for, missing=0.2),
}


def mean_f1(method: str, cases: list[tuple[Dataset, Graph]]) -> str:
    try:
        scores = [score(discover_in(data, method, None, 0, {}).graph, truth).values["f1"] for data, truth in cases]
    except InputError:
        return "–"
    return f"{np.mean(scores):.2f}"


def main() -> None:
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    truths = [RandomDag(nodes=10, edges=15).draw(seed) for seed in range(parser.parse_args().seeds)]
    print_header("table", "mechanism", *METHODS, *(f"{method}, not told" for method in METHODS))
    for world, make in WORLDS.items():
        for mechanism in ("linear", "mlp"):
            cases = [(make(truth, seed, mechanism=mechanism, rows=ROWS), truth) for seed, truth in enumerate(truths)]
            blind = [(ignored(data), truth) for data, truth in cases]
            print_row(world, mechanism, *(mean_f1(method, each) for each in (cases, blind) for method in METHODS))


if __name__ == "__main__":
    main()
