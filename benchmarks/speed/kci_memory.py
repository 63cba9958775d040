"""PC runs with KCI on 10,000 rows of seed 0, beside causal-learn. Each run has a process of its own, and is stopped if
it passes 2 GB. Time depends strongly on how many large conditioning sets a data set needs, so other seeds can take much
longer.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.queues import SimpleQueue

import numpy as np
import psutil

from benchmarks.cases import CASES, simulate_dataset
from benchmarks.measuring import SPAWN, read_peak_bytes, time_call
from benchmarks.speed.causal_learn_pc import ALPHA
from benchmarks.tables import Table
from causal_tasks import Dataset, discover

TITLE = "PC with KCI, 10,000 rows"
PEERS = ("causal-learn",)

_MAX_BYTES = 2 * 10**9
_POLL_SECONDS = 0.05
# A program runs PC on a data set, and returns the outcome in a few words.
_Program = Callable[[Dataset], str]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--rows", type=int, default=10_000)


def run(rows: int) -> Iterator[Table]:
    """Measure the time and the peak memory of both programs on each case."""
    table = Table(["graph", "mechanism", "program", "seconds", "peak GB", "outcome"])
    for graph, mechanism in CASES:
        dataset = simulate_dataset(graph, 0, mechanism=mechanism, rows=rows)
        for name, program in (("ours", _run_ours), ("causal-learn", _run_peer)):
            table.add_row(graph, mechanism, name, *_measure_in_child(program, dataset))
    yield table


def _run_ours(dataset: Dataset) -> str:
    metrics = discover(dataset.to_frame(), "pc", test="kci", alpha=ALPHA).metrics
    return f"{metrics['tests']} tests, {metrics['approximate_tests']} approximated"


def _run_peer(dataset: Dataset) -> str:
    from causallearn.search.ConstraintBased.PC import pc

    pc(np.array(dataset.values), ALPHA, "kci", stable=True, show_progress=False)
    return "finished"


def _measure_in_child(program: _Program, dataset: Dataset) -> tuple[str, str, str]:
    """Return the program's CPU seconds, peak GB and outcome."""
    answers = SPAWN.SimpleQueue()
    child = SPAWN.Process(target=_measure, args=(program, dataset, answers))
    child.start()
    monitor = psutil.Process(child.pid)
    while child.is_alive():
        with suppress(psutil.NoSuchProcess):
            if monitor.memory_info().rss > _MAX_BYTES:
                times = monitor.cpu_times()
                child.kill()
                return f"{times.user + times.system:.0f}", f"over {_MAX_BYTES / 1e9:.0f}", "stopped at the limit"
        child.join(_POLL_SECONDS)
    if answers.empty():
        return "-", "-", "crashed"
    return answers.get()


def _measure(program: _Program, dataset: Dataset, answers: SimpleQueue) -> None:
    outcome, seconds = time_call(program, dataset)
    answers.put((f"{seconds:.0f}", f"{read_peak_bytes() / 1e9:.2f}", outcome))
