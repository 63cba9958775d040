"""A sweep of PC with KCI, on MLP data from two graphs, gets one core and then two. Times are wall seconds of the whole
command, and Ray, the driver and MLflow are held to the same cores. Ray's start and the last trial cannot be shared out.

The trials' own seconds are the same work in both runs, so they show how far the machine's speed drifted.
"""

import argparse
from collections.abc import Iterator

from benchmarks.scale.whole_runs import open_project
from benchmarks.tables import Table
from sweeps import load_results

TITLE = "A sweep on two cores"


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--rows", type=int, default=1000)


def run(seeds: int, rows: int) -> Iterator[Table]:
    """Time the sweep on one core and on two."""
    dataset = {"graph": ["covid_respiratory", "alzheimers"], "simulate": {"mechanism": "mlp", "rows": rows}}
    spec = {"name": "cores", "seeds": seeds, "datasets": [dataset], "methods": [{"method": "pc", "test": "kci"}]}
    table = Table(["cores", "trials", "wall (s)", "the trials' own (s)", "speed-up"])
    wall_seconds = {}
    for cores in (1, 2):
        with open_project(spec) as project:
            wall_seconds[cores] = project.time_command("run", "spec.yaml", "--cpus", str(cores), cores=cores)
            trials = load_results("cores", project.workspace)
        speed_up = wall_seconds[1] / wall_seconds[cores]
        table.add_row(
            cores, len(trials), f"{wall_seconds[cores]:.0f}", f"{trials.seconds.sum():.0f}", f"{speed_up:.2f}x"
        )
    yield table
