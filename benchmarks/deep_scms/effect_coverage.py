"""Tables of 400 rows have a known effect of x + 1 on y, with z confounding them. "Covered" is the share of the 95%
intervals of the command `counterfactual` that hold that effect. The intervals take the model's `form` as right, so they
do not allow for its bias.
"""

import argparse
import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import Table
from causal_tasks import dscm
from sweeps.cli import main

TITLE = "Intervals of counterfactual effects"

_ROWS = 400
_POPULATION_ROWS = 10**6
_EDGES = [("z", "x"), ("z", "y"), ("x", "y")]
# Each function gives y from x, z and a standard normal noise.
_WORLDS = {
    "no effect": lambda x, z, noise: z + noise,
    "curved": lambda x, z, noise: 2 * np.tanh(x) + z**2 / 2 + noise,
    "uneven noise": lambda x, z, noise: x + z + noise * np.exp(x / 3),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--runs", type=int, default=30, help="the runs of flows; linear fits get five times as many")


def run(runs: int) -> Iterator[Table]:
    """Measure the coverage of each form of model in each world."""
    table = Table(["world", "form", "runs", "true effect", "mean estimate", "mean half-width", "covered"])
    runs_by_form = {"linear": 5 * runs, "flow": runs}
    for form, world in product(runs_by_form, _WORLDS):
        changes = _draw(world, _POPULATION_ROWS, seed=0, shift=1).y - _draw(world, _POPULATION_ROWS, seed=0).y
        true_effect = changes.mean()
        seeds = range(1, runs_by_form[form] + 1)
        estimates = pd.DataFrame(_estimate_effect(_draw(world, _ROWS, seed), form, seed) for seed in seeds)
        is_covered = (estimates.effect_low <= true_effect) & (true_effect <= estimates.effect_high)
        table.add_row(
            world,
            form,
            len(estimates),
            f"{true_effect:.3f}",
            f"{estimates.effect.mean():.3f}",
            f"{(estimates.effect_high - estimates.effect).mean():.3f}",
            f"{is_covered.mean():.0%}",
        )
    yield table


def _draw(world: str, rows: int, seed: int, shift: float = 0) -> pd.DataFrame:
    z, x_noise, y_noise = np.random.default_rng(seed).normal(size=(3, rows))
    x = z + x_noise + shift
    return pd.DataFrame({"z": z, "x": x, "y": _WORLDS[world](x, z, y_noise)})


def _estimate_effect(frame: pd.DataFrame, form: str, seed: int) -> pd.Series:
    """Fit a model, and return the row for y of what the command prints."""
    output = io.TextIOWrapper(io.BytesIO())
    with tempfile.TemporaryDirectory() as folder:
        table_path = Path(folder, "table.csv")
        model_path = Path(folder, "model.dscm")
        frame.to_csv(table_path, index=False)
        dscm.fit(frame, _EDGES, seed, form=form).save(model_path)
        with redirect_stdout(output), redirect_stderr(io.StringIO()):
            main(["counterfactual", str(model_path), str(table_path), "--do", "x+=1"])
    output.seek(0)
    return pd.read_csv(output).set_index("node").loc["y"]
