"""Simulated tables of 1,000 rows have experiments, batches or gaps. Figures are the mean F1 without a prior, over
random graphs of 10 nodes and 15 edges. "Not told" is the same table without the key that describes its design, and with
medians in its gaps. A dash means that the method refuses such a table.

Sachs's real experiments guided the handling of side effects, so expect less on others.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from benchmarks.cases import MECHANISMS, simulate_dataset
from benchmarks.tables import Table
from causal_tasks import Dataset, Graph, InputError, score
from causal_tasks.data.design.rows import Design
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.discover import discover_from_dataset

TITLE = "Experiments, batches and gaps"

_METHODS = ("pc", "gies", "calibrated")
_ROWS = 1000
# The simulator lays out five equal blocks of rows, both for batches and for four experiments with their control.
_BLOCKS = 5
_BLOCK_OF_ROW = np.arange(_ROWS) * _BLOCKS // _ROWS


def _simulate_batches(truth: Graph, seed: int, **settings: object) -> Dataset:
    """Simulate batches and shuffle the rows, so that only the design says which batch a row is in."""
    dataset = simulate_dataset(truth, seed, batch_effects=1, **settings)
    dataset = replace(dataset, design=Design(groups=_BLOCK_OF_ROW))
    return dataset.take(np.random.default_rng(seed).permutation(_ROWS))


def _simulate_side_effects(truth: Graph, seed: int, **settings: object) -> Dataset:
    """Simulate experiments, each of which also shifts every recorded column."""
    dataset = simulate_dataset(truth, seed, intervened=0.8, targets=4, **settings)
    shifts = np.random.default_rng(seed).normal(0, 0.5, (_BLOCKS, len(dataset.names))) * dataset.values.std(axis=0)
    return replace(dataset, values=dataset.values + shifts[_BLOCK_OF_ROW])


_SIMULATORS: dict[str, Callable[..., Dataset]] = {
    "complete, observational": simulate_dataset,
    "half are experiments": partial(simulate_dataset, intervened=0.5),
    "experiments with side effects": _simulate_side_effects,
    "five batches": _simulate_batches,
    "20% of cells missing": partial(simulate_dataset, missing=0.2),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=30)


def run(seeds: int) -> Iterator[Table]:
    """Score each method on each kind of table, with and without its design."""
    logging.disable(logging.WARNING)
    table = Table(
        ["table", "mechanism", *_METHODS, *(f"{method}, not told" for method in _METHODS)],
        caption=f"Each row covers {seeds} graphs.",
    )
    truths = [RandomDag(nodes=10, edges=15).draw(seed) for seed in range(seeds)]
    for (label, simulate), mechanism in product(_SIMULATORS.items(), MECHANISMS):
        datasets = [simulate(truth, seed, mechanism=mechanism, rows=_ROWS) for seed, truth in enumerate(truths)]
        without_design = [replace(dataset, design=Design()) for dataset in datasets]
        told = [_format_mean_f1(method, datasets, truths) for method in _METHODS]
        not_told = [_format_mean_f1(method, without_design, truths) for method in _METHODS]
        table.add_row(label, mechanism, *told, *not_told)
    yield table


def _format_mean_f1(method: str, datasets: list[Dataset], truths: list[Graph]) -> str:
    try:
        graphs = [
            discover_from_dataset(dataset, method, prior=None, seed=0, parameters={}).graph for dataset in datasets
        ]
    except InputError:
        return "–"
    scores = [score(graph, truth).values["f1"] for graph, truth in zip(graphs, truths, strict=True)]
    return f"{np.mean(scores):.2f}"
