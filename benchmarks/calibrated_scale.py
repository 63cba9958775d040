"""`calibrated` beside `robust: false` on random graphs, with a simulated expert at precision 0.69 and recall 0.47."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

from benchmarks.cases import data_for, print_header, print_row, timed
from causal_tasks import score
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.method import compile_kernels
from causal_tasks.methods.discover import discover_in
from causal_tasks.priors.simulated_expert import SimulatedExpert

# Nodes, edges and seeds.
SIZES = [(8, 12, 10), (20, 40, 5), (63, 138, 3), (200, 440, 1)]
EXPERT = SimulatedExpert(precision=0.69, recall=0.47)


def measure(graphs: RandomDag, mechanism: str, seeds: int, robust: bool) -> tuple[float, float, float]:
    """Mean F1 and CPU seconds, and the process's peak memory in GB."""
    compile_kernels()
    rows = []
    for seed in range(seeds):
        dag = graphs.draw(seed)
        data = data_for(dag, seed, mechanism=mechanism, scale="per_node")
        result, seconds = timed(discover_in, data, "calibrated", EXPERT.draw(dag, seed), seed, {"robust": robust})
        rows.append((score(result.graph, dag).values["f1"], seconds))
    f1, seconds = np.mean(rows, axis=0)
    return f1, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    print("Each cell has the default, then `robust: false`.")
    print_header("nodes", "edges", "mechanism", "seeds", "F1", "seconds", "peak GB")
    for (nodes, edges, seeds), mechanism in product(SIZES, ("linear", "mlp")):
        graphs, both = RandomDag(nodes=nodes, edges=edges), []
        for robust in (True, False):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                both.append(fresh.submit(measure, graphs, mechanism, seeds, robust).result())
        cells = (f"{a:.{digits}f} / {b:.{digits}f}" for a, b, digits in zip(*both, (3, 1, 2), strict=True))
        print_row(nodes, edges, mechanism, seeds, *cells)


if __name__ == "__main__":
    main()
