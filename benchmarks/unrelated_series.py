"""False edges between three unrelated series that share a pattern, and whether a true edge is still found."""

import argparse
import multiprocessing
import re
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.answers import quieten
from benchmarks.cases import print_header, print_row
from benchmarks.worlds.designs import IN_TIME, PATTERNS
from causal_tasks import Graph, check, discover


def measure(name: str, seed: int) -> list[float]:
    """Return the figures of one unrelated table, and of one in which `a` drives `b`."""
    unrelated, related = (PATTERNS[name](np.random.default_rng(seed), effect=size, columns="abc") for size in (0, 0.5))

    def find_pairs(frame: pd.DataFrame, method: str) -> set[frozenset[str]]:
        return {frozenset(edge[:2]) for edge in discover(frame, method, **IN_TIME).graph.edges}

    return [
        len(find_pairs(unrelated, "calibrated")),
        len(find_pairs(unrelated, "pc")),
        not check(unrelated, Graph("abc"), permutations=0, **IN_TIME).consistent,
        frozenset("ab") in find_pairs(related, "calibrated"),
        not check(related, Graph("abc", ["ab"]), permutations=0, **IN_TIME).consistent,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--only", default="", help="a regular expression for the patterns' names")
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    print_header(
        "pattern", "false pairs: `calibrated`", "`pc`", "empty graph rejected", "true edge found", "its graph rejected"
    )
    with multiprocessing.get_context("spawn").Pool(initializer=quieten) as pool:
        for name in (name for name in PATTERNS if re.search(arguments.only, name)):
            means = np.mean(pool.map(partial(measure, name), seeds), axis=0)
            print_row(name, *(f"{each:.2f}" for each in means[:2]), *(f"{each:.0%}" for each in means[2:]))


if __name__ == "__main__":
    main()
