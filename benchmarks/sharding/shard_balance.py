"""One sweep runs whole, and then as 16 shards, one after another on one core each. The shards are merged, and every
trial is compared with the whole run's: its graph, its probabilities and every digit of every metric, apart from those
that tell how the work was done. The targets are no difference, and a slowest shard that takes at most 1.5 times as long
as the quickest.

The shares know nothing of the measured times. The second table replays the whole run's times on smaller grids, beside
dealing the same groups of trials in turn. Each figure there is the slowest shard's time over the quickest's. The
dearest method takes several times as long on one seed as on another, so grids with few of its trials are uneven.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from benchmarks.scale.whole_runs import open_project
from benchmarks.tables import Table
from sweeps import load_results
from sweeps.execution.shards.shares import assign_shards
from sweeps.spec.document import load_spec
from sweeps.storage.differences import list_differences
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from sweeps.tasks.trial import Trial

TITLE = "Shards"

_SHARDS = 16
_DEAR_METHOD = {"method": "notears", "l1": [0.05, 0.1, 0.2]}
_SPEC: dict[str, Any] = {
    "name": "grid",
    "datasets": [{"graph": ["cancer", "asia"], "simulate": {"rows": [200, 1000]}}],
    "methods": [
        {"method": "pc", "alpha": [0.001, 0.01, 0.05, 0.1]},
        {"method": ["ges", "boss"], "penalty": [1, 2, 4]},
        {"method": "pc", "bootstrap": 10},
        {"method": ["direct_lingam", "var_sort", "empty"]},
        _DEAR_METHOD,
    ],
    "tracking": "summaries",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=30)


def run(seeds: int) -> Iterator[Table]:
    """Run the sweep whole and in shards, and compare the two."""
    spec = _SPEC | {"seeds": seeds}
    with open_project(spec) as project:
        whole = Workspace(project.folder / "whole")
        project.time_command("run", "spec.yaml", "--cpus", "1", "--workspace", str(whole.folder))
        wall_seconds = [
            project.time_command("run", "spec.yaml", "--cpus", "1", "--shard", f"{number}/{_SHARDS}")
            for number in range(1, _SHARDS + 1)
        ]
        merge_seconds = project.time_command("merge")
        merged = Workspace(project.workspace)
        trial_seconds = [load_results("grid", shard.folder).cpu_seconds.sum() for shard in merged.list_shards()]
        results = load_results("grid", whole.folder)
        different_count = _count_differences(whole, merged)

    means = results.groupby("method").cpu_seconds.mean()
    caption = (
        f"{len(results):,} trials, of which {different_count} differ after a merge that took {merge_seconds:.1f} s. "
        f"A trial takes from {means.min():.2g} s (`{means.idxmin()}`) to {means.max():.2g} s (`{means.idxmax()}`). "
        f"They took {results.cpu_seconds.sum():.0f} CPU seconds in one run, and {sum(trial_seconds):.0f} in shards."
    )
    table = Table(["seconds of a shard", "quickest", "slowest", "ratio"], caption)
    for label, times in (("its trials' CPU time", trial_seconds), ("the command's wall time", wall_seconds)):
        table.add_row(label, f"{min(times):.1f}", f"{max(times):.1f}", _format_ratio(times))
    yield table
    yield _replay(spec, results)


def _count_differences(whole: Workspace, merged: Workspace) -> int:
    """Return the number of places in the sweep's order at which the two workspaces have other trials or results."""
    with Ledger(whole) as first, Ledger(merged) as second:
        pairs = list(zip(first.read_records("grid"), second.read_records("grid"), strict=True))
    return sum(
        (one.key, one.labels) != (other.key, other.labels) or bool(list_differences(one.outcome, other.outcome))
        for one, other in pairs
    )


def _replay(spec: Mapping[str, Any], results: pd.DataFrame) -> Table:
    """Share out parts of the grid, and add up the times that their trials took in the whole run."""
    seconds = dict(zip(results.trial, results.cpu_seconds, strict=True))
    seeds = spec["seeds"]
    one_data_set = [{"graph": "asia", "simulate": {"rows": 1000}}]
    changes_by_shape: dict[str, dict[str, Any]] = {
        "the whole grid": {},
        "16 seeds": {"seeds": min(seeds, 16)},
        "10 seeds": {"seeds": min(seeds, 10)},
        "4 seeds": {"seeds": min(seeds, 4)},
        "2 seeds": {"seeds": min(seeds, 2)},
        "one data set": {"datasets": one_data_set},
        "one dear method alone": {"methods": [_DEAR_METHOD]},
    }
    table = Table(["grid", "trials", "`--shard`", "in turn"])
    for shape, changes in changes_by_shape.items():
        plan = make_plan(load_spec({**spec, **changes}))
        ratios = []
        for numbers in (assign_shards(plan, _SHARDS), _deal_in_turn(plan.trials)):
            totals: Counter[int] = Counter()
            for trial, number in zip(plan.trials, numbers, strict=True):
                totals[number] += seconds[trial.key]
            ratios.append(_format_ratio([totals[number] for number in range(1, _SHARDS + 1)]))
        table.add_row(shape, f"{len(plan.trials):,}", *ratios)
    return table


def _deal_in_turn(trials: Sequence[Trial]) -> list[int]:
    """Return each trial's shard under a round robin over the groups that share work."""
    labels = [trial.shared_work or trial.key for trial in trials]
    numbers = {label: position % _SHARDS + 1 for position, label in enumerate(dict.fromkeys(labels))}
    return [numbers[label] for label in labels]


def _format_ratio(times: Sequence[float]) -> str:
    return f"{max(times) / min(times):.2f}" if min(times) else "a shard is idle"
