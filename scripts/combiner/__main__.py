"""Draws the examples, trains the networks and replaces the shipped weights. It takes one or two CPU hours."""

import argparse
import multiprocessing

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from causal_tasks.discovery.robust.combiner import WEIGHTS
from causal_tasks.discovery.temporal.decision import SERIES_WEIGHTS
from scripts.combiner.examples import Example, examples_of_series, examples_of_table
from scripts.combiner.series import SERIES
from scripts.combiner.tables import TABLES
from scripts.combiner.training import NETWORKS, ranges_of, stacks_of, stored_form, train

_PARTS = {"tables": (TABLES, examples_of_table, WEIGHTS), "series": (SERIES, examples_of_series, SERIES_WEIGHTS)}


def _examples_of(part: str, kind: str, number: int) -> list[Example]:
    with threadpool_limits(1):
        return _PARTS[part][1](kind, number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=_PARTS)
    counts, _, path = _PARTS[part := parser.parse_args().part]
    torch.set_num_threads(1)
    tables = [(part, kind, number) for kind, count in counts.items() for number in range(count)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        examples = [example for found in pool.starmap(_examples_of, tables, 10) for example in found]
    ranges = ranges_of(examples)
    stacks = stacks_of(examples, ranges)
    np.savez_compressed(path, **stored_form(ranges, [train(stacks, seed) for seed in range(NETWORKS)]))


if __name__ == "__main__":
    main()
