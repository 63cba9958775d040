"""`check` and `effect` run on 200 random graphs of 8 nodes and 11 edges, with 1,000 rows.

The first table says how often `check` rejects the true graph, which should be about 5%, and whether it names the pair
when the strongest edge is removed. With measurement error the recorded columns really do break the graph's
independences.

The second has the share of the linear estimator's 95% intervals that hold the true effect, and in brackets their median
width in standard deviations. The graph is given or discovered. The simulated expert is LLM-like, at precision and
recall 0.8. **No interval allows for a hidden cause that the graph lacks**, and the narrow ones then fail.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from multiprocessing.pool import Pool
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.cases import GOOD_EXPERT
from benchmarks.measuring import open_pool
from benchmarks.tables import Table
from causal_tasks import Graph, check, effect, simulate
from causal_tasks.data.simulation.from_graph import compute_total_effects
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.randomness import shuffle_by_seed

TITLE = "Checks, and effects under discovered graphs"
PEERS = ("dowhy",)

_Settings = dict[str, Any]
_CHECKED_WORLDS: dict[str, _Settings] = {
    "linear": {},
    "linear, 150 rows": {"rows": 150},
    "MLP": {"mechanism": "mlp"},
    "MLP, normal weights": {"mechanism": "mlp", "weights": {"kind": "normal"}, "scale": "per_node"},
    "uneven noise": {"varying_noise": 1, "scale": "per_node"},
    "measurement error": {"measurement_error": 0.2},
}
_ESTIMATED_WORLDS: dict[str, _Settings] = {
    "linear": {},
    "uneven noise": {"varying_noise": 1, "scale": "per_node"},
    "hidden causes": {"hidden_causes": 0.5},
}
_GRAPH_SOURCES = ("true graph", "its CPDAG", "pc", "pc_prior, expert", "calibrated", "calibrated, expert")
_DOWHY_SEEDS = 20
_ALPHA = 0.05


class _CheckOutcome(NamedTuple):
    rejects_true_graph: bool
    beats_chance: bool
    names_removed_edge: bool
    names_it_first: bool


class _Question(NamedTuple):
    """A `_Question` asks for the effect of one column on another that it truly affects."""

    truth: Graph
    frame: pd.DataFrame
    cause: str
    outcome: str
    true_effect: float


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=200)


def run(seeds: int) -> Iterator[Table]:
    """Measure the checks and then the intervals."""
    with open_pool() as pool:
        yield _measure_checks(pool, range(seeds))
        intervals = _measure_intervals(pool, range(seeds))
        distance = max(pool.map(_compute_distance_from_dowhy, range(min(seeds, _DOWHY_SEEDS))))
    intervals.note = f"For the same adjustment set, linear estimates differ from DoWhy's by at most {distance:.1e}."
    yield intervals


def _measure_checks(pool: Pool, seeds: range) -> Table:
    table = Table(["rows", "true graph rejected", "beats chance", "removed edge named", "named first"])
    for name, settings in _CHECKED_WORLDS.items():
        shares = np.mean(pool.map(partial(_run_checks, settings), seeds), axis=0)
        table.add_row(name, *(f"{share:.1%}" for share in shares))
    return table


def _measure_intervals(pool: Pool, seeds: range) -> Table:
    table = Table(["the graph", *_ESTIMATED_WORLDS])
    for source in _GRAPH_SOURCES:
        cells = []
        for settings in _ESTIMATED_WORLDS.values():
            is_covered, widths = np.array(pool.map(partial(_estimate_interval, settings, source), seeds)).T
            cells.append(f"{is_covered.mean():.1%} ({np.median(widths):.2f})")
        table.add_row(source, *cells)
    return table


def _draw_case(settings: _Settings, seed: int) -> tuple[Graph, pd.DataFrame]:
    truth = RandomDag(nodes=8, edges=11).draw(seed)
    return truth, simulate(truth, seed, **settings)


def _run_checks(settings: _Settings, seed: int) -> _CheckOutcome:
    """Check the true graph, and that graph without the edge that has the largest partial correlation."""
    truth, frame = _draw_case(settings, seed)

    def compute_partial_correlation(edge: tuple[str, str]) -> float:
        cause, child = edge
        other_parents = [parent for parent in truth.parents()[child] if parent != cause]
        precision = np.linalg.inv(frame[[cause, child, *other_parents]].corr())
        return abs(precision[0, 1]) / np.sqrt(precision[0, 0] * precision[1, 1])

    strongest = max(truth.arrows, key=compute_partial_correlation)
    true_check = check(frame, truth)
    violations = check(frame, Graph(truth.nodes, set(truth.arrows) - {strongest}), permutations=0).violations
    named_pairs = [{x, y} for x, y in zip(violations.x, violations.y, strict=True)]
    return _CheckOutcome(
        rejects_true_graph=not true_check.consistent,
        beats_chance=true_check.permutation_p_value <= _ALPHA,
        names_removed_edge=set(strongest) in named_pairs,
        names_it_first=set(strongest) in named_pairs[:1],
    )


def _draw_question(settings: _Settings, seed: int) -> _Question:
    truth, frame = _draw_case(settings, seed)
    true_effects = compute_total_effects(truth, Simulation(**settings), seed)
    assert true_effects is not None, "The effects are known only in linear worlds."
    affected_pairs = [pair for pair, size in true_effects.items() if size]
    cause, outcome = shuffle_by_seed(affected_pairs, seed, "question")[0]
    return _Question(truth, frame, cause, outcome, true_effects[cause, outcome])


def _estimate_interval(settings: _Settings, source: str, seed: int) -> tuple[bool, float]:
    """Return whether the interval holds the true effect, and its width in standard deviations."""
    truth, frame, cause, outcome, true_effect = _draw_question(settings, seed)
    keywords: _Settings
    if source == "true graph":
        keywords = {"graph": truth}
    elif source == "its CPDAG":
        keywords = {"graph": compute_cpdag(truth)}
    elif source.endswith(", expert"):
        keywords = {"method": source.removesuffix(", expert"), "prior": GOOD_EXPERT.draw(truth, seed)}
    else:
        keywords = {"method": source}
    result = effect(frame, cause, outcome, seed=seed, estimator="linear", **keywords)
    width = (result.high - result.low) * frame[cause].std() / frame[outcome].std()
    return result.low <= true_effect <= result.high, width


def _compute_distance_from_dowhy(seed: int) -> float:
    from dowhy import CausalModel

    truth, frame, cause, outcome, _ = _draw_question({}, seed)
    ours = effect(frame, cause, outcome, truth, estimator="linear")
    adjustment = list(ours.adjustment)
    with warnings.catch_warnings(action="ignore"):
        columns = frame[[cause, outcome, *adjustment]]
        model = CausalModel(columns, cause, outcome, common_causes=adjustment, effect_modifiers=[])
        estimand = model.identify_effect(proceed_when_unidentifiable=True)
        return abs(model.estimate_effect(estimand, "backdoor.linear_regression").value - ours.estimate)
