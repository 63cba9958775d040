"""A sweep of 6 alphas by 5 prune fractions with KCI on one data set is compared with its costliest trial run alone.
Both are real sweeps on Ray with a new workspace and a new worker, so every cache starts cold. The cost is the workers'
CPU seconds for whole trials, scoring included. A ratio of 1 means that the other 29 trials were free.
"""

from collections.abc import Iterator
from itertools import product

from benchmarks.cases import CASES, describe_dataset
from benchmarks.sweep_results import run_trials
from benchmarks.tables import Table
from cluster.connection import connect

TITLE = "Work that trials share"

ALPHAS = [0.001, 0.005, 0.01, 0.05, 0.1, 0.2]
PRUNE_FRACTIONS = [0, 0.05, 0.1, 0.25, 0.5]


def run() -> Iterator[Table]:
    """Compare the whole sweep with its costliest trial, for each method and case."""
    table = Table(["graph", "mechanism", "method", "costliest trial (s)", "30 trials (s)", "ratio"])
    with connect(cpus=1):
        for method, (graph, mechanism) in product(("pc", "pc_prior"), CASES):
            dataset = describe_dataset(graph, mechanism)
            # Any pruning tests every edge, so one fraction stands for all. If another alpha cost more than the two
            # largest, the true ratio would be lower than the one reported.
            costliest = max(_measure_sweep(dataset, method, [alpha], PRUNE_FRACTIONS[-1:]) for alpha in ALPHAS[-2:])
            whole = _measure_sweep(dataset, method, ALPHAS, PRUNE_FRACTIONS)
            table.add_row(graph, mechanism, method, f"{costliest:.2f}", f"{whole:.2f}", f"{whole / costliest:.2f}")
    yield table


def _measure_sweep(dataset: dict[str, object], method: str, alphas: list[float], fractions: list[float]) -> float:
    """Return the workers' CPU seconds."""
    entry = {"method": method, "test": "kci", "alpha": alphas, "prune_fraction": fractions}
    if method == "pc_prior":
        entry["prior"] = "bundled"
    spec = {
        "name": "shared-work",
        "datasets": [dataset],
        "priors": {"bundled": {"source": "bundled"}},
        "methods": [entry],
    }
    return float(run_trials(spec, progress=False).cpu_seconds.sum())
