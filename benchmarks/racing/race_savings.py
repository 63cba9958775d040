"""Each grid has 40 configurations, and is run in full under 150 seeds. A repeat draws 50 of those seeds, in a random
order, and replays the race on their stored results, with the default settings. It succeeds if a configuration that
survives is within 0.01 of the best mean F1 on all those 50 seeds. Repeats share seeds, so they are not independent.

For comparison, the last column spends the same number of trials evenly, and keeps as many of the best as the race did.
In the last grid all the configurations are nearly equal, so a race should drop few of them early.
"""

import argparse
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tables import Table
from causal_tasks.records import Outcome
from sweeps.execution.options import RunOptions
from sweeps.execution.racing.race import Race
from sweeps.execution.runner import run_plan
from sweeps.spec.document import load_spec
from sweeps.spec.race import RaceSettings
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from sweeps.tasks.trial import Trial

TITLE = "Racing"

_POOL_SEEDS = 150
_SEEDS = 50
_TOLERANCE = 0.01
_ALPHAS = [0.0001, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5]
_PENALTIES = [0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]
_GRIDS: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {
    "`pc`, `ges` and `flop`, on `alzheimers`": (
        {"graph": "alzheimers", "simulate": {"rows": 300}},
        [
            {"method": "pc", "alpha": _ALPHAS, "max_depth": [1, None]},
            {"method": "ges", "penalty": _PENALTIES},
            {"method": "flop", "penalty": _PENALTIES, "restarts": 2},
        ],
    ),
    "`pc` by `alpha` and `prune_fraction`, on random graphs": (
        {"graph": {"random": {"nodes": 10, "edges": 12}}, "simulate": {"rows": 300}},
        [{"method": "pc", "alpha": _ALPHAS, "prune_fraction": [0, 0.1, 0.25, 0.5]}],
    ),
    "`pc` with `alpha` from 0.01 to 0.1, on `asia`": (
        {"graph": "asia", "simulate": {"rows": 300}},
        [{"method": "pc", "alpha": np.geomspace(0.01, 0.1, 40).round(5).tolist()}],
    ),
}


class _Repeat(NamedTuple):
    share_run: float
    survivors: int
    is_kept_by_race: bool
    is_kept_by_even_spread: bool


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--repeats", type=int, default=200)


def run(repeats: int) -> Iterator[Table]:
    """Run each grid once, and race on it many times."""
    columns = ["grid", "trials run", "survivors", "keeps one within 0.01", "an even spread does"]
    table = Table(columns, caption=f"Figures are means over {repeats} repeats.")
    rng = np.random.default_rng(0)
    for name, (dataset, methods) in _GRIDS.items():
        trials_by_seed, outcomes = _run_in_full(dataset, methods)
        draws = (rng.permutation(_POOL_SEEDS)[:_SEEDS] for _ in range(repeats))
        results = [_replay([trials_by_seed[seed] for seed in seeds], outcomes) for seeds in draws]
        share_run, survivors, by_race, by_even_spread = map(fmean, zip(*results, strict=True))
        table.add_row(name, f"{share_run:.0%}", f"{survivors:.1f}", f"{by_race:.1%}", f"{by_even_spread:.1%}")
    yield table


def _run_in_full(
    dataset: Mapping[str, Any], methods: Sequence[Mapping[str, Any]]
) -> tuple[list[list[Trial]], dict[str, Outcome]]:
    """Return the trials under each seed, and the outcome of each trial by its key."""
    spec = {"name": "full", "seeds": _POOL_SEEDS, "datasets": [dataset], "methods": methods, "tracking": "summaries"}
    plan = make_plan(load_spec(spec))
    with tempfile.TemporaryDirectory() as folder:
        records = run_plan(plan, Workspace.from_folder(folder), RunOptions(progress=False)).records
    trials_by_seed = [[trial for trial in plan.trials if trial.seed == seed] for seed in range(_POOL_SEEDS)]
    return trials_by_seed, {record.key: record.outcome for record in records}


def _replay(trials_by_seed: Sequence[Sequence[Trial]], outcomes: Mapping[str, Outcome]) -> _Repeat:
    seeds = [trials[0].seed for trials in trials_by_seed]
    race = Race(list(chain.from_iterable(trials_by_seed)), seeds, RaceSettings(), outcomes.__getitem__)
    run_keys: set[str] = set()
    decisions = race.start()
    while decisions.released:
        keys = [trial.key for trial in decisions.released]
        run_keys.update(keys)
        decisions = race.advance(keys)
    # Rows are seeds, and columns are configurations.
    scores = np.array([[outcomes[trial.key].metrics["f1"] for trial in trials] for trials in trials_by_seed])
    is_near_best = scores.mean(axis=0) >= scores.mean(axis=0).max() - _TOLERANCE
    is_survivor = np.array([trial.key in run_keys for trial in trials_by_seed[-1]])
    share_run = len(run_keys) / scores.size
    early_means = scores[: round(share_run * len(scores))].mean(axis=0)
    best_early = np.argsort(-early_means, kind="stable")[: is_survivor.sum()]
    return _Repeat(share_run, is_survivor.sum(), is_near_best[is_survivor].any(), is_near_best[best_early].any())
