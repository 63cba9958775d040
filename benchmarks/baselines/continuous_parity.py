"""Our DAGMA and GOLEM run beside the `dagma` package and gCastle's GOLEM, at the authors' settings. The data have
1,000 rows, linear effects and as many edges as nodes. Each fit of GOLEM gets 10,000 steps on both sides, since gCastle
takes minutes for the default. Times are mean CPU seconds. An edge differs if only one program's weight reaches 0.3.

CAM's authors build on R's `mgcv` and `mboost`. If `Rscript` is on the path and has both, our regressions, our pruning
at 0.001 and our neighbourhoods are compared with theirs, on additive models of 10 nodes and 500 rows. Each column is
regressed on all that precede it in the true order. SCORE's authors publish no package, so it has no peer here.
"""

import argparse
import io
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cases import simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks.data.dataset import standardise
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.third_party import silence_output
from causal_tasks.methods.continuous.dagma import DagmaParameters, fit_dagma
from causal_tasks.methods.continuous.golem import GolemParameters, fit_golem
from causal_tasks.methods.functional.additive.neighbourhoods import select_neighbourhoods
from causal_tasks.methods.functional.additive.regression import AdditiveRegressions
from causal_tasks.methods.registry import load_methods
from causal_tasks.priors.constraints import Constraints

TITLE = "DAGMA, GOLEM and CAM"
PEERS = ("dagma", "gcastle", "torch")

_THRESHOLD = 0.3
_ALPHA = 0.001
_NODES = 10
_GOLEM_STEPS = 10_000
# For each column, this prints a line with its unexplained share, its p-values, and a flag for each neighbour.
_R_PROGRAM = """
suppressMessages({library(mgcv); library(mboost)})
table <- read.table(commandArgs(TRUE)[1])
columns <- seq_along(table)
for (effect in columns) {
  response <- names(table)[effect]
  unexplained <- 1
  p_values <- rep(1, ncol(table))
  if (effect > 1) {
    causes <- seq_len(effect - 1)
    fit <- gam(reformulate(sprintf("s(%s, k = 10)", names(table)[causes]), response), data = table)
    unexplained <- var(residuals(fit)) / var(table[[effect]])
    p_values[causes] <- summary(fit)$s.pv
  }
  picks <- columns[-effect][selected(gamboost(reformulate(".", response), data = table))]
  cat(unexplained, p_values, as.integer(tabulate(picks, ncol(table)) > 2), "\\n")
}
"""
_Fit = Callable[[np.ndarray], np.ndarray]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--golem-seeds", type=int, default=1, help="gCastle takes half a minute for each")


def run(seeds: int, golem_seeds: int) -> Iterator[Table]:
    """Compare each of our methods with its peer."""
    logging.disable(logging.INFO)
    load_methods(["dagma", "golem"], "")
    columns = ["method", "data sets", "peer's edges", "that differ", "largest gap in a weight", "ours (s)", "peer (s)"]
    table = Table(columns)
    for label, is_standardised in (("raw", False), ("standardised", True)):
        tables = [_draw_linear_table(seed, 2 * _NODES, is_standardised) for seed in range(seeds)]
        table.add_row(f"dagma, 20 nodes, {label}", *_compare_weights(tables, _run_our_dagma, _run_authors_dagma))
    for label, equal_variances in (("equal variances, raw", True), ("standardised", False)):
        tables = [_draw_linear_table(seed, _NODES, not equal_variances) for seed in range(golem_seeds)]
        ours = partial(_run_our_golem, equal_variances=equal_variances)
        peer = partial(_run_gcastle_golem, equal_variances=equal_variances)
        table.add_row(f"golem, 10 nodes, {label}", *_compare_weights(tables, ours, peer))
    yield table
    if shutil.which("Rscript"):
        yield _compare_with_r([_draw_additive_table(seed) for seed in range(seeds)])


def _draw_linear_table(seed: int, nodes: int, is_standardised: bool) -> np.ndarray:
    values = simulate_dataset(RandomDag(nodes=nodes, edges=nodes).draw(seed), seed, rows=1000).values
    return standardise(values) if is_standardised else values - values.mean(axis=0)


def _draw_additive_table(seed: int) -> np.ndarray:
    """Draw columns in causal order. Each earlier column adds a sine of itself with probability 0.3."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(500, _NODES))
    for effect in range(_NODES):
        for cause in np.flatnonzero(rng.random(effect) < 0.3):
            values[:, effect] += rng.uniform(0.2, 2) * np.sin(rng.uniform(0.5, 2) * values[:, cause] + rng.normal())
    return values


def _make_no_constraints(values: np.ndarray) -> Constraints:
    return Constraints(None, [str(column) for column in range(values.shape[1])])


def _run_our_dagma(values: np.ndarray) -> np.ndarray:
    return fit_dagma(values, _make_no_constraints(values), DagmaParameters().l1)


def _run_our_golem(values: np.ndarray, equal_variances: bool) -> np.ndarray:
    parameters = GolemParameters(equal_variances=equal_variances, steps=_GOLEM_STEPS)
    return fit_golem(values, _make_no_constraints(values), parameters)


def _run_authors_dagma(values: np.ndarray) -> np.ndarray:
    from dagma.linear import DagmaLinear

    # The package changes its default list of radii when a stage fails, so each fit gets a new one.
    return DagmaLinear("l2").fit(values.copy(), w_threshold=0, s=[1.0, 0.9, 0.8, 0.7, 0.6])


def _run_gcastle_golem(values: np.ndarray, equal_variances: bool) -> np.ndarray:
    from castle.algorithms import GOLEM

    learner = GOLEM(num_iter=_GOLEM_STEPS)
    learner.learn(values)
    if not equal_variances:
        start = np.array(learner.weight_causal_matrix)
        learner = GOLEM(B_init=start, lambda_1=0.002, equal_variances=False, num_iter=_GOLEM_STEPS)
        learner.learn(values)
    return np.asarray(learner.weight_causal_matrix)


def _compare_weights(tables: list[np.ndarray], run_ours: _Fit, run_peer: _Fit) -> list[object]:
    """Return the cells of one row, after its label."""
    ours, our_seconds = time_call(lambda: np.array([run_ours(values) for values in tables]))
    with silence_output(), redirect_stderr(io.StringIO()):
        peers, peer_seconds = time_call(lambda: np.array([run_peer(values) for values in tables]))
    peer_edges = np.abs(peers) >= _THRESHOLD
    differences = (np.abs(ours) >= _THRESHOLD) != peer_edges
    seconds = [f"{total / len(tables):.2f}" for total in (our_seconds, peer_seconds)]
    return [len(tables), peer_edges.sum(), differences.sum(), f"{np.abs(ours - peers).max():.3f}", *seconds]


def _compare_with_r(tables: list[np.ndarray]) -> Table:
    ours = np.vstack([_measure_cam_parts(values) for values in tables])
    peers = np.vstack([_run_r(values) for values in tables])
    gaps = np.abs(ours[:, 0] / peers[:, 0] - 1)
    note = f"Residual variances differ from mgcv's by {gaps.mean():.2%} on average, and by at most {gaps.max():.1%}."
    table = Table(["part of CAM", "decisions", "kept by R", "that differ"], note=note)

    p_values = slice(1, _NODES + 1)
    is_kept = peers[:, p_values] <= _ALPHA
    pairs = len(tables) * _NODES * (_NODES - 1)
    table.add_row("pruning", pairs // 2, is_kept.sum(), ((ours[:, p_values] <= _ALPHA) != is_kept).sum())
    flags = slice(_NODES + 1, None)
    table.add_row("neighbourhoods", pairs, int(peers[:, flags].sum()), (ours[:, flags] != peers[:, flags]).sum())
    return table


def _measure_cam_parts(values: np.ndarray) -> np.ndarray:
    """Return our figures, laid out as the R program prints its own."""
    regressions = AdditiveRegressions(values)
    fits = [regressions.fit(effect, range(effect)) for effect in range(_NODES)]
    p_values = np.ones((_NODES, _NODES))
    for effect, fit in enumerate(fits):
        p_values[effect, :effect] = fit.compute_p_values()
    neighbourhoods = select_neighbourhoods(values, ~np.eye(_NODES, dtype=bool), _NODES)
    return np.column_stack([[fit.unexplained for fit in fits], p_values, neighbourhoods.T])


def _run_r(values: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "parts.R")
        program.write_text(_R_PROGRAM, encoding="utf-8")
        data = Path(folder, "table.txt")
        np.savetxt(data, values)
        output = subprocess.check_output(["Rscript", program, data], text=True)
    return np.loadtxt(output.splitlines())
