"""Our NOTEARS, DAG-GNN and TCDF beside published implementations, on the same data and settings.

NOTEARS and DAG-GNN meet gCastle's, on raw random graphs of 6 nodes. TCDF is in no package: `--tcdf DIR` names a
checkout of github.com/M-Nauta/TCDF. Random starts differ, so only linear NOTEARS can be expected to agree exactly.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.cases import data_for, print_header, print_row, timed
from causal_tasks import Dataset, Graph, discover, score
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.third_party import silence_output

DAG_GNN_EPOCHS = 100


def static_case(seed: int, mechanism: str) -> tuple[Dataset, Graph]:
    truth = RandomDag(nodes=6, edges=7).draw(seed)
    # Under the default MLP weights variances grow so fast that either program can take ten minutes a data set.
    weights = {"weights": {"kind": "uniform", "low": 0.2, "high": 0.6}} if mechanism == "mlp" else {}
    return data_for(truth, seed, mechanism=mechanism, rows=500, **weights), truth


def series_case(seed: int) -> tuple[Dataset, Graph]:
    """Each node follows its own last value, and each parent's one to three rows earlier."""
    truth, rng = RandomDag(nodes=8, edges=8).draw(seed), np.random.default_rng(seed)
    values, at = rng.normal(size=(600, 8)), truth.nodes.index
    effects = [(at(cause), at(effect), rng.integers(1, 4)) for cause, effect in truth.arrows]
    for row in range(3, len(values)):
        values[row] += 0.4 * values[row - 1]
        for cause, effect, lag in effects:
            values[row, effect] += 0.7 * values[row - lag, cause]
    return Dataset(truth.nodes, values), truth


def with_gcastle(name: str, settings: dict[str, object], data: Dataset) -> Graph:
    import castle.algorithms

    learner = getattr(castle.algorithms, name)(**settings)
    learner.learn(data.values - data.values.mean(axis=0))
    arrows = np.argwhere(np.asarray(learner.causal_matrix))
    return Graph(data.names, [(data.names[a], data.names[b]) for a, b in arrows if a != b])


def with_authors_tcdf(checkout: Path, data: Dataset) -> Graph:
    import torch

    sys.path.insert(0, str(checkout))
    from TCDF import findcauses

    # Importing gCastle changes this for the whole process.
    torch.set_default_dtype(torch.float32)
    defaults = {"epochs": 1000, "kernel_size": 4, "layers": 1, "lr": 0.01, "dilation_c": 4, "significance": 0.8}
    with tempfile.NamedTemporaryFile(suffix=".csv") as table:
        frame = data.to_frame()
        (frame - frame.mean()).to_csv(table.name, index=False)
        run = partial(findcauses, cuda=False, log_interval=500, optimizername="Adam", seed=1111, file=table.name)
        edges = [(data.names[cause], name) for name in data.names for cause in run(name, **defaults)[0]]
    return Graph(data.names, [(cause, effect) for cause, effect in edges if cause != effect])


def compare(
    label: str, cases: list[tuple[Dataset, Graph]], settings: dict[str, object], peer: Callable[[Dataset], Graph]
) -> None:
    figures = []
    for data, truth in cases:
        ours, own = timed(discover, data.to_frame(), standardise=False, **settings)
        with silence_output():
            theirs, seconds = timed(peer, data)
        overlaps = [score(*pair).values["f1"] for pair in ((ours.graph, truth), (theirs, truth), (ours.graph, theirs))]
        figures.append([*overlaps, own, seconds])
    print_row(label, len(cases), *(f"{fmean(column):.2f}" for column in zip(*figures, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--tcdf", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    seeds = range(arguments.seeds)
    linear, mlp = ([static_case(seed, mechanism) for seed in seeds] for mechanism in ("linear", "mlp"))
    print_header("method", "data sets", "our F1", "peer's F1", "F1 between them", "ours (s)", "peer (s)")
    compare("notears, linear", linear + mlp, {"method": "notears"}, partial(with_gcastle, "Notears", {}))
    compare("notears, mlp", mlp, {"method": "notears", "model": "mlp"}, partial(with_gcastle, "NotearsNonlinear", {}))
    epochs = {"epochs": DAG_GNN_EPOCHS}
    compare("dag_gnn", linear, {"method": "dag_gnn", **epochs}, partial(with_gcastle, "DAG_GNN", epochs))
    if arguments.tcdf:
        series = [series_case(seed) for seed in seeds]
        compare("tcdf", series, {"method": "tcdf"}, partial(with_authors_tcdf, arguments.tcdf))


if __name__ == "__main__":
    main()
