"""One run on two cores against one, in wall seconds: through `discover`, and as a trial on Ray.

Each figure is of the second such run, so that the processes have started. The results must be equal.
"""

import argparse
import tempfile
import time

from benchmarks.cases import data_for, print_header, print_row
from causal_tasks import discover
from causal_tasks.graphs.random_dag import RandomDag
from cluster.connection import connect
from sweeps import run_sweep

GRAPH = {"nodes": 63, "edges": 138}
SIMULATION = {"mechanism": "mlp", "scale": "per_node"}
RUNS = [
    {"method": "pc", "test": "kci"},
    {"method": "fci", "bootstrap": 200},
    {"method": "calibrated", "score": "linear", "restarts": 16},
]


def here(entry: dict, cpus: int, rows: int) -> tuple[object, float]:
    frame = data_for(RandomDag(**GRAPH).draw(0), 0, rows=rows, **SIMULATION).to_frame()
    discover(frame.iloc[:200, :16], **entry, cpus=cpus)
    start = time.perf_counter()
    return discover(frame, **entry, cpus=cpus), time.perf_counter() - start


def on_ray(entry: dict, cpus: int, rows: int) -> tuple[object, float]:
    for graph, count in (({"nodes": 16, "edges": 16}, 200), (GRAPH, rows)):
        datasets = [{"graph": {"random": graph}, "simulate": {**SIMULATION, "rows": count}}]
        spec = {"name": "one", "datasets": datasets, "methods": [{**entry, "resources": {"cpus": cpus}}]}
        with tempfile.TemporaryDirectory() as folder:
            row = run_sweep({**spec, "tracking": "summaries"}, folder, progress=False).iloc[0]
    return row.drop(["seconds", "cpu_seconds"]).dropna().to_dict(), row.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--only-ray", action="store_true")
    arguments = parser.parse_args()

    def compare(place: str, run: object) -> None:
        for entry in RUNS:
            (first, one), (second, two) = (run(entry, cpus, arguments.rows) for cpus in (1, 2))
            name = ", ".join(f"{key}: {value}" for key, value in entry.items())
            print_row(f"`{name}`", place, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}x", first == second)

    print_header("run", "through", "one core (s)", "two cores (s)", "speed-up", "same result")
    if not arguments.only_ray:
        compare("`discover`", here)
    with connect(cpus=2):
        compare("Ray", on_ray)


if __name__ == "__main__":
    main()
