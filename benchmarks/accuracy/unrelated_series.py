"""Three unrelated series share a pattern, such as a trend or a season, 40 times for each pattern. The first figures are
the mean number of the three pairs that a method joins falsely, and how often `check` rejects the true, empty graph. For
the last figures one series drives another, and the edge should be found and its graph should pass.
"""

import argparse
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import open_pool
from benchmarks.tables import Table
from benchmarks.worlds.designs import IN_TIME, PATTERNS
from causal_tasks import Graph, check, discover

TITLE = "Unrelated series"

_COLUMNS = ("a", "b", "c")


class _Figures(NamedTuple):
    calibrated_false_pairs: float
    pc_false_pairs: float
    rejects_empty_graph: float
    finds_true_edge: float
    rejects_true_edge: float


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--only", default="", help="a regular expression for the patterns' names")


def run(seeds: int, only: str) -> Iterator[Table]:
    """Count the false and the true findings under each pattern."""
    figures = ["false pairs: `calibrated`", "`pc`", "empty graph rejected", "true edge found", "its graph rejected"]
    table = Table(["pattern", *figures])
    patterns = [name for name in PATTERNS if re.search(only, name)]
    with open_pool() as pool:
        for pattern in patterns:
            means = _Figures(*np.mean(pool.map(partial(_measure, pattern), range(seeds)), axis=0))
            table.add_row(
                pattern,
                f"{means.calibrated_false_pairs:.2f}",
                f"{means.pc_false_pairs:.2f}",
                f"{means.rejects_empty_graph:.0%}",
                f"{means.finds_true_edge:.0%}",
                f"{means.rejects_true_edge:.0%}",
            )
    yield table


def _measure(pattern: str, seed: int) -> _Figures:
    """Return the figures of one unrelated table, and of one in which `a` drives `b`."""
    unrelated = PATTERNS[pattern](np.random.default_rng(seed), effect=0, columns=_COLUMNS)
    related = PATTERNS[pattern](np.random.default_rng(seed), effect=0.5, columns=_COLUMNS)
    return _Figures(
        calibrated_false_pairs=len(_find_pairs(unrelated, "calibrated")),
        pc_false_pairs=len(_find_pairs(unrelated, "pc")),
        rejects_empty_graph=_is_rejected(unrelated, Graph(_COLUMNS)),
        finds_true_edge={"a", "b"} in _find_pairs(related, "calibrated"),
        rejects_true_edge=_is_rejected(related, Graph(_COLUMNS, [("a", "b")])),
    )


def _find_pairs(frame: pd.DataFrame, method: str) -> set[frozenset[str]]:
    return {frozenset((a, b)) for a, b, _ in discover(frame, method, **IN_TIME).graph.edges}


def _is_rejected(frame: pd.DataFrame, graph: Graph) -> bool:
    return not check(frame, graph, permutations=0, **IN_TIME).consistent
