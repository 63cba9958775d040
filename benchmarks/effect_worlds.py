"""How often `effect`'s 95% intervals hold the truth on default settings, beside least squares."""

import argparse
import multiprocessing
import re
from functools import partial

import numpy as np
import statsmodels.api as sm

from benchmarks.answers import quieten
from benchmarks.cases import print_header, print_row
from benchmarks.worlds.designs import DESIGNS
from benchmarks.worlds.tables import TABLES
from causal_tasks import effect

WORLDS = TABLES | DESIGNS


def estimate(name: str, seed: int) -> list[float]:
    """Return the default estimate and its interval, and then the interval of least squares on the complete rows."""
    world = WORLDS[name]
    frame = world.draw(np.random.default_rng(seed))
    found = effect(frame, "x", "y", world.graph, **world.keywords)
    ours = [np.nan if value is None else value for value in (found.estimate, found.low, found.high)]
    if name not in TABLES or "scale" in world.keywords:
        return [*ours, np.nan, np.nan]
    fitted = sm.OLS(frame.y, sm.add_constant(frame.drop(columns="y")), missing="drop").fit()
    return [*ours, *fitted.conf_int().loc["x"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", default="", help="a regular expression for the worlds' names")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print_header(
        "world",
        "truth",
        "median",
        "covered",
        "no number",
        "width",
        "to least squares'",
        "least squares cover",
    )
    with multiprocessing.get_context("spawn").Pool(initializer=quieten) as pool:
        for name in (name for name in WORLDS if re.search(arguments.only, name)):
            truth = WORLDS[name].truth
            value, low, high, linear_low, linear_high = np.array(pool.map(partial(estimate, name), seeds)).T
            print_row(
                name,
                f"{truth:.3g}",
                f"{np.nanmedian(value):.3g}",
                f"{np.mean((low <= truth) & (truth <= high)):.1%}",
                f"{np.isnan(value).mean():.0%}",
                f"{np.nanmedian(high - low):.2g}",
                f"{np.nanmean((high - low) / (linear_high - linear_low)):.2f}" if WORLDS[name].is_clean else "",
                "" if np.isnan(linear_low).all() else f"{np.mean((linear_low <= truth) & (truth <= linear_high)):.0%}",
            )


if __name__ == "__main__":
    main()
