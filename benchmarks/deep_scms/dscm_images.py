"""A deep SCM is fitted to 2,000 **synthetic** brains, and its counterfactual images are compared with the true ones.
Figures are means over three fits and 200 new rows. Volumes are measured by counting pixels, and the table has their
change. The pixel error is the root mean square distance from the true counterfactual, on a scale of 0 to 1, and "if
unchanged" is the error of the factual image.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.tables import Table
from causal_tasks import dscm
from causal_tasks.data.simulation.brain_images import measure_volumes
from causal_tasks.data.simulation.builtin_scms import SCMS

TITLE = "Counterfactual images"

_SCM = "synthetic_brains"
_IMAGE = "synthetic_image"
_INTERVENTIONS = (("brain_volume", 0.9), ("brain_volume", 1.1), ("ventricle_volume", 0.7), ("ventricle_volume", 1.4))
_FITS = 3
_NEW_ROWS = 200
_NEW_SEED = 99


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--rows", type=int, default=2000, help="the rows of each fit")


def run(rows: int) -> Iterator[Table]:
    """Score the counterfactuals, and the image's likelihood under fewer and fewer parents."""
    frames = [SCMS[_SCM].sample(rows, seed).to_frame() for seed in range(_FITS)]
    new_rows = SCMS[_SCM].sample(_NEW_ROWS, _NEW_SEED).to_frame()
    yield _measure_counterfactuals(frames, new_rows)
    yield _measure_bounds(frames[0], new_rows)


def _measure_counterfactuals(frames: list[pd.DataFrame], new_rows: pd.DataFrame) -> Table:
    table = Table(
        ["intervention", "brain (ml): true", "ours", "ventricles (ml): true", "ours", "pixel error", "if unchanged"]
    )
    models = [dscm.fit(frame, _SCM, seed) for seed, frame in enumerate(frames)]
    factual = np.stack(new_rows[_IMAGE])
    for node, factor in _INTERVENTIONS:
        do = {node: new_rows[node].to_numpy() * factor}
        true = SCMS[_SCM].sample(_NEW_ROWS, _NEW_SEED, do).images[_IMAGE]
        predicted = np.concatenate([np.stack(model.counterfactual(new_rows, do)[_IMAGE]) for model in models])
        true_brain, true_ventricles = _compute_mean_volumes(true) - _compute_mean_volumes(factual)
        our_brain, our_ventricles = _compute_mean_volumes(predicted) - _compute_mean_volumes(factual)
        table.add_row(
            f"{node} x {factor}",
            *(f"{change:+.1f}" for change in (true_brain, our_brain, true_ventricles, our_ventricles)),
            f"{_compute_pixel_error(predicted, true):.3f}",
            f"{_compute_pixel_error(factual, true):.3f}",
        )
    return table


def _compute_mean_volumes(images: np.ndarray) -> np.ndarray:
    """Return the mean volume of the brains, and that of their ventricles."""
    return np.mean(measure_volumes(images), axis=1)


def _compute_pixel_error(images: np.ndarray, true: np.ndarray) -> float:
    """Return the root mean square error of the images, which may hold those of several fits in turn."""
    return float(np.sqrt(np.mean((images.reshape(-1, *true.shape) - true) ** 2)))


def _measure_bounds(frame: pd.DataFrame, new_rows: pd.DataFrame) -> Table:
    table = Table(
        ["the image's parents", *(f"seed {seed}" for seed in range(_FITS))],
        caption="This is the lower bound on a new image's log-likelihood, after training on one table with each seed.",
    )
    for parents in (["age", "brain_volume", "ventricle_volume"], ["age", "brain_volume"], []):
        edges = [(parent, _IMAGE) for parent in parents]
        models = [dscm.fit(frame[[*parents, _IMAGE]], edges, seed) for seed in range(_FITS)]
        bounds = [model.log_likelihood(new_rows)[_IMAGE].mean() for model in models]
        table.add_row(", ".join(parents) or "none", *(f"{bound:.0f}" for bound in bounds))
    return table
