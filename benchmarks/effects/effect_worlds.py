"""`effect` runs with its default settings on 100 tables from each of 87 simulated worlds, most of 1,000 rows or 400
steps. The main figure is how often its 95% interval holds the true effect, beside that of least squares on the complete
rows. A run without a number counts as a miss. With 100 runs, a share is uncertain by about 5 points.

Widths are compared only where least squares is the best estimator. Our estimator was developed on these worlds, with
other seeds.
"""

import argparse
import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import statsmodels.api as sm

from benchmarks.measuring import open_pool
from benchmarks.tables import Table
from benchmarks.worlds.designs import DESIGNS, Design
from benchmarks.worlds.tables import TABLES, World
from causal_tasks import effect

TITLE = "The default estimator"

_WORLDS: dict[str, World | Design] = {**TABLES, **DESIGNS}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", default="", help="a regular expression for the worlds' names")


def run(seeds: int, first_seed: int, only: str) -> Iterator[Table]:
    """Measure the coverage and the width of the intervals in each world."""
    table = Table(
        ["world", "truth", "median", "covered", "no number", "width", "width / least squares'", "least squares cover"]
    )
    names = [name for name in _WORLDS if re.search(only, name)]
    with open_pool() as pool:
        for name in names:
            estimates = pool.map(partial(_estimate, name), range(first_seed, first_seed + seeds))
            table.add_row(name, *_summarise(_WORLDS[name], np.array(estimates)))
    yield table


def _estimate(name: str, seed: int) -> list[float]:
    """Return the default estimate and its interval, and then the interval of least squares. NaN stands for none."""
    world = _WORLDS[name]
    frame = world.draw(np.random.default_rng(seed))
    result = effect(frame, "x", "y", world.graph, **world.keywords)
    ours = [np.nan if value is None else value for value in (result.estimate, result.low, result.high)]
    if name not in TABLES or "scale" in world.keywords:
        return [*ours, np.nan, np.nan]
    regression = sm.OLS(frame.y, sm.add_constant(frame.drop(columns="y")), missing="drop").fit()
    return [*ours, *regression.conf_int().loc["x"]]


def _summarise(world: World | Design, estimates: np.ndarray) -> list[str]:
    """Return the cells of a world's row, from an array that has `_estimate`'s figures for each seed."""
    values, low, high, linear_low, linear_high = estimates.T
    truth = world.truth
    width_ratio = ""
    if world.is_clean:
        width_ratio = f"{np.nanmean((high - low) / (linear_high - linear_low)):.2f}"
    linear_coverage = ""
    if not np.isnan(linear_low).all():
        linear_coverage = f"{np.mean((linear_low <= truth) & (truth <= linear_high)):.0%}"
    return [
        f"{truth:.3g}",
        f"{np.nanmedian(values):.3g}",
        f"{np.mean((low <= truth) & (truth <= high)):.1%}",
        f"{np.isnan(values).mean():.0%}",
        f"{np.nanmedian(high - low):.2g}",
        width_ratio,
        linear_coverage,
    ]
