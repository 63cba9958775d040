"""How often the intervals of `counterfactual` hold the true effect of x + 1 on y, with z confounding them."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cases import print_header, print_row
from causal_tasks import dscm
from sweeps.cli import main as command

ROWS, EDGES = 400, [("z", "x"), ("z", "y"), ("x", "y")]
# Each gives y from x, z and a standard normal noise.
WORLDS = {
    "no effect": lambda x, z, noise: z + noise,
    "curved": lambda x, z, noise: 2 * np.tanh(x) + z**2 / 2 + noise,
    "uneven noise": lambda x, z, noise: x + z + noise * np.exp(x / 3),
}


def draw(world: str, rows: int, seed: int, change: float = 0) -> pd.DataFrame:
    z, of_x, of_y = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"z": z, "x": z + of_x + change, "y": WORLDS[world](z + of_x + change, z, of_y)})


def interval(frame: pd.DataFrame, form: str, seed: int) -> pd.Series:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(table := Path(folder, "t.csv"), index=False)
        dscm.fit(frame, EDGES, seed, form=form).save(model := Path(folder, "m.dscm"))
        with (
            contextlib.redirect_stdout(out := io.TextIOWrapper(io.BytesIO())),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            command(["counterfactual", str(model), str(table), "--do", "x+=1"])
    out.seek(0)
    return pd.read_csv(out).set_index("node").loc["y"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30, help="for flows; linear fits get five times as many")
    runs = parser.parse_args().runs
    print_header("world", "form", "runs", "true effect", "mean estimate", "mean half-width", "covered")
    for world, form in [*((world, "linear") for world in WORLDS), *((world, "flow") for world in WORLDS)]:
        true = (draw(world, 10**6, 0, 1).y - draw(world, 10**6, 0).y).mean()
        seeds = range(1, 1 + runs * (5 if form == "linear" else 1))
        found = pd.DataFrame(interval(draw(world, ROWS, seed), form, seed) for seed in seeds)
        covered = ((found.effect_low <= true) & (true <= found.effect_high)).mean()
        figures = true, found.effect.mean(), (found.effect_high - found.effect).mean()
        print_row(world, form, len(found), *(f"{each:.3f}" for each in figures), f"{covered:.0%}")


if __name__ == "__main__":
    main()
