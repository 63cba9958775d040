"""Each model is given the true graph and the same 2,500 rows. On 1,000 new rows, each node that has a child is set to
its 10%, 50% and 90% quantiles. The **error** is the root mean square distance of that node's descendants from their
true counterfactuals, divided by the root mean square of their true change. Each descendant counts in units of its
standard deviation. Leaving the rows unchanged therefore scores 1.

The worlds are the 16 that the package `causalflows` ships, four with non-additive noise in the manner of Chao and
others (arXiv 2302.00860), four whose noise changes its skew with a parent, and one whose noise is only shifted and
scaled. Every equation is monotone in its noise, so that the table determines the counterfactuals.

- **Ours** is `dscm.fit` at its defaults, which hold out a fifth of the rows.
- **The flows** are `CausalMAF` (affine) and `CausalNSF` (spline) of `causalflows`, on standardised columns. They follow
  their authors' settings: one layer that is masked by the graph, three hidden layers of 32 ELU units, Adam at 0.001
  with decay on a plateau, five steps in each of at most 1,000 epochs, and a tenth of the rows for validation. They stop
  after 100 epochs without gain, and keep their best weights. Their authors used ten times as many rows.
- **gcm** is DoWhy's invertible model, with its automatic assignment at the default quality. Its noise is additive.

Each world gives one table, unless `--seeds` asks for more, so a single world's figure is noisy. Times are the CPU
seconds of a fit on one core. A ratio is the geometric mean of ours over the peer's, so below 1 we are better. Its 95%
interval is paired by world.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import torch

from benchmarks.deep_scms.counterfactual_models import MODELS, OURS, UNCHANGED, Unchanged
from benchmarks.deep_scms.counterfactual_worlds import GROUPS, LOCATION_SCALE, SKEWED, World, build_worlds
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks.randomness import derive_rng
from dashboards.statistics.summary import estimate_mean

TITLE = "Counterfactuals beside causal flows and DoWhy"
PEERS = ("causalflows", "zuko", "dowhy")

_NEW_ROWS = 1000
_QUANTILES = (0.1, 0.5, 0.9)
_WARM_UP_ROWS = 100
_WORLD_KEYS = ["group", "world"]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--rows", type=int, default=2500, help="the rows that each model is given")
    parser.add_argument("--seeds", type=int, default=1, help="the tables that are drawn from each world")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS), help="the groups of worlds")
    parser.add_argument("--only-ours", action="store_true", help="fit none of the peers")


def run(rows: int, seeds: int, groups: Sequence[str], only_ours: bool) -> Iterator[Table]:
    """Fit every model to every table, and compare the models."""
    worlds = [world for group in groups for world in build_worlds(group)]
    models = [OURS, UNCHANGED] if only_ours else list(MODELS)
    yield from build_tables(measure_models(models, worlds, rows, seeds))


def measure_models(models: Sequence[str], worlds: Sequence[World], rows: int, seeds: int) -> pd.DataFrame:
    """Return the figures of each model on each table."""
    torch.set_num_threads(1)
    records = []
    with warnings.catch_warnings(action="ignore"):
        # A first small fit keeps the cost of imports out of the times.
        for model in models:
            measure_model(model, worlds[0], _WARM_UP_ROWS, seed=0)
        for seed, world in product(range(seeds), worlds):
            print(f"Seed {seed}: {world.group}, {world.name}", file=sys.stderr, flush=True)
            for model in models:
                labels = {"group": world.group, "world": world.name, "seed": seed, "model": model}
                records.append(labels | measure_model(model, world, rows, seed))
    return pd.DataFrame(records)


def measure_model(name: str, world: World, rows: int, seed: int) -> dict[str, float]:
    """Fit one model to one table, and return its figures."""
    frame = world.solve(world.draw_noise(rows, derive_rng(seed, "table", world.name)))
    new_noise = world.draw_noise(_NEW_ROWS, derive_rng(seed, "new rows", world.name))
    model, seconds = time_call(MODELS[name], frame, world.edges, seed)
    figures = {"error": compute_error(model, world, frame, new_noise), "seconds": seconds}
    figures["refusals"] = model.refusals
    if world.group in (SKEWED, LOCATION_SCALE):
        figures["effect_bias"] = _compute_effect_bias(model, world, frame, new_noise)
    return figures


def compute_error(model: Unchanged, world: World, frame: pd.DataFrame, new_noise: pd.DataFrame) -> float:
    """Return the normalised error of a model that was fitted to `frame`, on the rows that `new_noise` gives."""
    graph = nx.DiGraph(world.edges)
    new_rows = world.solve(new_noise)
    squared_error = 0.0
    squared_change = 0.0
    for node in world.equations:
        descendants = sorted(nx.descendants(graph, node))
        if not descendants:
            continue
        spreads = frame[descendants].std().to_numpy()
        for value in frame[node].quantile(_QUANTILES):
            truth = world.solve(new_noise, {node: value})[descendants].to_numpy()
            answers = model.answer(new_rows, node, value)[descendants].to_numpy()
            squared_error += np.square((answers - truth) / spreads).sum()
            squared_change += np.square((new_rows[descendants].to_numpy() - truth) / spreads).sum()
    return float(np.sqrt(squared_error / squared_change))


def _compute_effect_bias(model: Unchanged, world: World, frame: pd.DataFrame, new_noise: pd.DataFrame) -> float:
    """Return the relative error of the mean effect on x's child of raising x from its low quantile to its high."""
    child = next(child for parent, child in world.edges if parent == "x")
    low, *_, high = frame.x.quantile(_QUANTILES)
    new_rows = world.solve(new_noise)
    true_effects = world.solve(new_noise, {"x": high})[child] - world.solve(new_noise, {"x": low})[child]
    effects = model.answer(new_rows, "x", high)[child] - model.answer(new_rows, "x", low)[child]
    return float(effects.mean() / true_effects.mean() - 1)


def build_tables(figures: pd.DataFrame) -> Iterator[Table]:
    """Summarise what `measure_models` returned."""
    fitted = figures[figures.model != UNCHANGED]
    errors = _average_over_seeds(figures, "error")
    seconds = _average_over_seeds(fitted, "seconds")

    error_table = Table.from_frame(_append_means(errors), "The error in each world:", digits=3)
    refusals = figures.refusals[figures.model == OURS].sum()
    error_table.note = f"Our model refused {refusals:.0f} of the questions until it was given `extrapolate=True`."
    yield error_table
    yield Table.from_frame(_append_means(seconds).xs("geometric mean", level="world"), "The seconds of a fit:")
    if peers := list(seconds.columns.drop(OURS)):
        yield _compare_with_peers(errors, seconds, peers)
    if "effect_bias" in figures:
        biases = fitted.dropna(subset="effect_bias").pivot_table("effect_bias", "world", "model", sort=False)
        caption = "The error, in per cent, of the mean effect on its child of raising x from its 10% to 90% quantile:"
        yield Table.from_frame(100 * biases, caption, digits=1)


def _average_over_seeds(figures: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return the geometric mean of a figure, with a row for each world and a column for each model."""
    return figures.pivot_table(figure, _WORLD_KEYS, "model", aggfunc=_compute_geometric_mean, sort=False)


def _compute_geometric_mean(values: pd.Series) -> float:
    # An answer that is not a number must show, and must not be skipped.
    return float(np.exp(np.log(values).mean(skipna=False)))


def _split_by_group(by_world: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows of each group of worlds, and then all rows."""
    groups = dict(iter(by_world.groupby("group", sort=False)))
    return groups | {"all": by_world}


def _append_means(by_world: pd.DataFrame) -> pd.DataFrame:
    means = {
        (group, "geometric mean"): rows.apply(_compute_geometric_mean)
        for group, rows in _split_by_group(by_world).items()
    }
    return pd.concat([by_world, pd.DataFrame(means).T.rename_axis(_WORLD_KEYS)])


def _compare_with_peers(errors: pd.DataFrame, seconds: pd.DataFrame, peers: Sequence[str]) -> Table:
    table = Table(["worlds", "peer", "ratio of errors", "worlds where ours is lower", "ratio of times"])
    seconds_by_group = _split_by_group(seconds)
    for (group, group_errors), peer in product(_split_by_group(errors).items(), peers):
        error_ratios = group_errors[OURS] / group_errors[peer]
        time_ratios = seconds_by_group[group][OURS] / seconds_by_group[group][peer]
        wins = f"{(error_ratios < 1).sum()} of {len(error_ratios)}"
        table.add_row(group, peer, _format_mean_ratio(error_ratios), wins, _format_mean_ratio(time_ratios))
    return table


def _format_mean_ratio(ratios: pd.Series) -> str:
    """Return the geometric mean of the ratios, with its interval if there are several."""
    estimate = estimate_mean(np.log(ratios).tolist())
    mean = f"{np.exp(estimate.mean):.2f}"
    if estimate.half_width is None:
        return mean
    low = np.exp(estimate.mean - estimate.half_width)
    high = np.exp(estimate.mean + estimate.half_width)
    return f"{mean} ({low:.2f} to {high:.2f})"
