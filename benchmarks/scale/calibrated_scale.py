"""`calibrated` runs on random graphs of growing size, with `scale: per_node` and a simulated expert at precision 0.69
and recall 0.47. F1 and CPU seconds are means over the seeds, and memory is the peak of a new process.

The MLP figures are high partly because the simulator's positive weights make each effect nearly a curve of one weighted
sum, which is among the forms that the method fits.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from statistics import fmean
from typing import NamedTuple

from benchmarks.cases import MECHANISMS, MODERATE_EXPERT, simulate_dataset
from benchmarks.measuring import SPAWN, read_peak_bytes, time_call
from benchmarks.tables import Table
from causal_tasks import score
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.method import compile_kernels
from causal_tasks.methods.discover import discover_from_dataset

TITLE = "`calibrated` from 8 to 200 nodes"


class _Size(NamedTuple):
    nodes: int
    edges: int
    seeds: int


class _Figures(NamedTuple):
    f1: float
    seconds: float
    peak_gb: float


_SIZES = [_Size(8, 12, seeds=10), _Size(20, 40, seeds=5), _Size(63, 138, seeds=3), _Size(200, 440, seeds=1)]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--max-nodes", type=int, default=_SIZES[-1].nodes)


def run(max_nodes: int) -> Iterator[Table]:
    """Measure the method at each size, with and without `robust`."""
    table = Table(
        ["nodes", "edges", "seeds", "mechanism", "F1", "seconds", "peak GB"],
        caption="Each cell has the default / `robust: false`.",
    )
    sizes = [size for size in _SIZES if size.nodes <= max_nodes]
    for size, mechanism in product(sizes, MECHANISMS):
        robust = _measure_in_new_process(size, mechanism, robust=True)
        plain = _measure_in_new_process(size, mechanism, robust=False)
        table.add_row(
            *size,
            mechanism,
            f"{robust.f1:.3f} / {plain.f1:.3f}",
            f"{robust.seconds:.1f} / {plain.seconds:.1f}",
            f"{robust.peak_gb:.2f} / {plain.peak_gb:.2f}",
        )
    yield table


def _measure_in_new_process(size: _Size, mechanism: str, robust: bool) -> _Figures:
    with ProcessPoolExecutor(1, SPAWN) as executor:
        return executor.submit(_measure, size, mechanism, robust).result()


def _measure(size: _Size, mechanism: str, robust: bool) -> _Figures:
    compile_kernels()
    scores = []
    times = []
    for seed in range(size.seeds):
        truth = RandomDag(nodes=size.nodes, edges=size.edges).draw(seed)
        dataset = simulate_dataset(truth, seed, mechanism=mechanism, scale="per_node")
        prior = MODERATE_EXPERT.draw(truth, seed)
        result, seconds = time_call(discover_from_dataset, dataset, "calibrated", prior, seed, {"robust": robust})
        scores.append(score(result.graph, truth).values["f1"])
        times.append(seconds)
    return _Figures(fmean(scores), fmean(times), read_peak_bytes() / 2**30)
