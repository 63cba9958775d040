"""PC runs with Fisher's z test on random graphs of 63 nodes and 138 edges, with 1,000 rows, beside Andrey's PC.

Both programs run whole, in one warm process and in turns, and each draw counts the median of each side's runs. Our time
is that of `discover` on a DataFrame, checks of the table included, while Andrey gets the standardised array. Times are
means over the draws, and speed-ups are geometric means.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import product
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

import andrey
from threadpoolctl import threadpool_limits

from benchmarks.cases import MECHANISMS, simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks import Dataset, Graph, discover
from causal_tasks.data.dataset import standardise
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.andrey import convert_andrey_graph, fix_andrey_settings

TITLE = "PC with Fisher's z"
PEERS = ("andrey-core",)


class _Draw(NamedTuple):
    our_seconds: float
    peer_seconds: float
    has_same_skeleton: bool


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=5, help="the timed runs of each program on each draw")


def run(seeds: int, repeats: int) -> Iterator[Table]:
    """Time both programs under each mechanism and scaling."""
    table = Table(["mechanism", "scale", "ours (s)", "Andrey (s)", "speed-up", "least", "same skeleton"])
    all_draws = []
    for mechanism, scale in product(MECHANISMS, ("raw", "per_node")):
        draws = []
        for seed in range(seeds):
            truth = RandomDag(nodes=63, edges=138).draw(seed)
            draws.append(_time_both(simulate_dataset(truth, seed, mechanism=mechanism, scale=scale), repeats))
        table.add_row(mechanism, scale, *_summarise(draws))
        all_draws += draws
    table.add_row("all", "all", *_summarise(all_draws))
    yield table


def _time_both(dataset: Dataset, repeats: int) -> _Draw:
    """Run each program once for its graph, which also loads its code, and then time it."""
    frame = dataset.to_frame()
    values = standardise(dataset.values)
    our_seconds = []
    peer_seconds = []
    with threadpool_limits(1), fix_andrey_settings():
        our_graph = discover(frame, "pc").graph
        peer_graph = convert_andrey_graph(dataset.names, andrey.pc(values).structure)
        for _ in range(repeats):
            our_seconds.append(time_call(discover, frame, "pc")[1])
            peer_seconds.append(time_call(andrey.pc, values)[1])
    return _Draw(median(our_seconds), median(peer_seconds), _list_links(our_graph) == _list_links(peer_graph))


def _list_links(graph: Graph) -> set[frozenset[str]]:
    return {frozenset(edge[:2]) for edge in graph.edges}


def _summarise(draws: Sequence[_Draw]) -> list[str]:
    """Return the cells of a row, from the mean times to the count of equal skeletons."""
    speed_ups = [draw.peer_seconds / draw.our_seconds for draw in draws]
    return [
        f"{fmean(draw.our_seconds for draw in draws):.4f}",
        f"{fmean(draw.peer_seconds for draw in draws):.4f}",
        f"{geometric_mean(speed_ups):.1f}x",
        f"{min(speed_ups):.1f}x",
        f"{sum(draw.has_same_skeleton for draw in draws)}/{len(draws)}",
    ]
