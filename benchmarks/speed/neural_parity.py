"""Our NOTEARS, DAG-GNN and TCDF run beside published implementations, on the same small, unstandardised data sets and
with the same settings. Figures are means. Random starts differ, so only linear NOTEARS can be expected to agree
exactly.

NOTEARS and DAG-GNN meet gCastle's on random graphs of 6 nodes, and DAG-GNN runs 100 epochs a round on both sides. TCDF
is in no package, so it is compared only when `--tcdf DIR` names a checkout of `github.com/M-Nauta/TCDF`. `lags` and
TCDF's hidden layers have no peer here.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.cases import simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks import Dataset, Graph, discover, score
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.third_party import silence_output

TITLE = "NOTEARS, DAG-GNN and TCDF"
PEERS = ("gcastle", "torch")

_DAG_GNN_EPOCHS = 100
# Under the default MLP weights, variances grow so fast that either program can take ten minutes a data set.
_SMALL_WEIGHTS = {"kind": "uniform", "low": 0.2, "high": 0.6}
_MAX_LAG = 3
_TCDF_DEFAULTS = {
    "epochs": 1000,
    "kernel_size": 4,
    "layers": 1,
    "lr": 0.01,
    "dilation_c": 4,
    "significance": 0.8,
    "cuda": False,
    "log_interval": 500,
    "optimizername": "Adam",
    "seed": 1111,
}
_Case = tuple[Dataset, Graph]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--tcdf", type=Path, metavar="DIR", help="a checkout of the TCDF authors' code")


def run(seeds: int, tcdf: Path | None) -> Iterator[Table]:
    """Compare each of our methods with its peer."""
    logging.disable(logging.INFO)
    table = Table(["method", "data sets", "our F1", "peer's F1", "F1 between them", "ours (s)", "peer (s)"])
    linear = [_draw_table(seed, mechanism="linear") for seed in range(seeds)]
    mlp = [_draw_table(seed, mechanism="mlp", weights=_SMALL_WEIGHTS) for seed in range(seeds)]

    peer = partial(_run_gcastle, "Notears")
    table.add_row("notears, linear", *_compare(linear + mlp, peer, method="notears"))
    peer = partial(_run_gcastle, "NotearsNonlinear")
    table.add_row("notears, mlp", *_compare(mlp, peer, method="notears", model="mlp"))
    peer = partial(_run_gcastle, "DAG_GNN", epochs=_DAG_GNN_EPOCHS)
    table.add_row("dag_gnn", *_compare(linear, peer, method="dag_gnn", epochs=_DAG_GNN_EPOCHS))
    if tcdf:
        series = [_draw_series(seed) for seed in range(seeds)]
        table.add_row("tcdf", *_compare(series, partial(_run_authors_tcdf, tcdf), method="tcdf"))
    yield table


def _draw_table(seed: int, **settings: object) -> _Case:
    truth = RandomDag(nodes=6, edges=7).draw(seed)
    return simulate_dataset(truth, seed, rows=500, **settings), truth


def _draw_series(seed: int) -> _Case:
    """Draw a series in which each node follows its own last value, and each parent's of one to three rows earlier."""
    truth = RandomDag(nodes=8, edges=8).draw(seed)
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(600, len(truth.nodes)))
    links = [
        (truth.nodes.index(cause), truth.nodes.index(effect), rng.integers(1, _MAX_LAG + 1))
        for cause, effect in truth.arrows
    ]
    for row in range(_MAX_LAG, len(values)):
        values[row] += 0.4 * values[row - 1]
        for cause, effect, lag in links:
            values[row, effect] += 0.7 * values[row - lag, cause]
    return Dataset(truth.nodes, values), truth


def _run_gcastle(algorithm: str, dataset: Dataset, **settings: object) -> Graph:
    import castle.algorithms

    learner = getattr(castle.algorithms, algorithm)(**settings)
    learner.learn(dataset.values - dataset.values.mean(axis=0))
    arrows = np.argwhere(np.asarray(learner.causal_matrix))
    return Graph(dataset.names, [(dataset.names[a], dataset.names[b]) for a, b in arrows if a != b])


def _run_authors_tcdf(checkout: Path, dataset: Dataset) -> Graph:
    import torch

    sys.path.insert(0, str(checkout))
    from TCDF import findcauses

    # Importing gCastle changes the default type for the whole process.
    torch.set_default_dtype(torch.float32)
    frame = dataset.to_frame()
    edges = []
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        (frame - frame.mean()).to_csv(file.name, index=False)
        for effect in dataset.names:
            causes, *_ = findcauses(effect, file=file.name, **_TCDF_DEFAULTS)
            edges += [(dataset.names[cause], effect) for cause in causes if dataset.names[cause] != effect]
    return Graph(dataset.names, edges)


def _compare(cases: list[_Case], run_peer: Callable[[Dataset], Graph], **settings: Any) -> list[object]:
    """Return the cells of one row, after its label."""
    rows = []
    for dataset, truth in cases:
        result, our_seconds = time_call(discover, dataset.to_frame(), standardise=False, **settings)
        with silence_output():
            peer_graph, peer_seconds = time_call(run_peer, dataset)
        our_f1 = score(result.graph, truth).values["f1"]
        peer_f1 = score(peer_graph, truth).values["f1"]
        agreement = score(result.graph, peer_graph).values["f1"]
        rows.append([our_f1, peer_f1, agreement, our_seconds, peer_seconds])
    return [len(cases), *(f"{fmean(column):.2f}" for column in zip(*rows, strict=True))]
