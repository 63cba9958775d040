"""`check` and `effect` on random graphs of 8 nodes and 11 edges, with 1,000 rows, and `effect` beside DoWhy."""

import argparse
import logging
import multiprocessing
import warnings
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.cases import print_header, print_row
from causal_tasks import Graph, check, effect, simulate
from causal_tasks.data.simulation.from_graph import compute_total_effects
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.priors.simulated_expert import SimulatedExpert
from causal_tasks.randomness import shuffle_by_seed

EXPERT = SimulatedExpert(precision=0.8, recall=0.8, errors="llm_like")
CHECKED = {
    "linear": {},
    "linear, 150 rows": {"rows": 150},
    "MLP": {"mechanism": "mlp"},
    "MLP, normal weights": {"mechanism": "mlp", "weights": {"kind": "normal"}, "scale": "per_node"},
    "uneven noise": {"varying_noise": 1, "scale": "per_node"},
    "measurement error": {"measurement_error": 0.2},
}
ESTIMATED = {
    "linear": {},
    "uneven noise": {"varying_noise": 1, "scale": "per_node"},
    "hidden causes": {"hidden_causes": 0.5},
}
WAYS = (
    "true graph",
    "its CPDAG",
    "pc",
    "pc_prior, expert",
    "calibrated",
    "calibrated, expert",
)


def case(seed: int, settings: dict) -> tuple[Graph, pd.DataFrame]:
    truth = RandomDag(nodes=8, edges=11).draw(seed)
    return truth, simulate(truth, seed, **settings)


def checked(settings: dict, seed: int) -> list[bool]:
    """The edge removed is the one with the largest partial correlation."""
    truth, frame = case(seed, settings)

    def strength(edge: tuple[str, str]) -> float:
        precision = np.linalg.inv(frame[list(dict.fromkeys([*edge, *truth.parents()[edge[1]]]))].corr())
        return abs(precision[0, 1]) / np.sqrt(precision[0, 0] * precision[1, 1])

    removed, whole = max(truth.arrows, key=strength), check(frame, truth)
    found = check(frame, Graph(truth.nodes, set(truth.arrows) - {removed}), permutations=0).violations
    named = [{x, y} for x, y in zip(found.x, found.y, strict=True)]
    return [not whole.consistent, whole.permutation_p_value <= 0.05, set(removed) in named, named[:1] == [set(removed)]]


def question(seed: int, settings: dict) -> tuple[Graph, pd.DataFrame, str, str, float]:
    truth, frame = case(seed, settings)
    true = compute_total_effects(truth, Simulation(**settings), seed)
    x, y = shuffle_by_seed([pair for pair in true if true[pair]], seed, "question")[0]
    return truth, frame, x, y, true[x, y]


def estimated(settings: dict, way: str, seed: int) -> tuple[bool, float]:
    truth, frame, x, y, true = question(seed, settings)
    if "graph" in way or "CPDAG" in way:
        given = {"graph": compute_cpdag(truth) if "CPDAG" in way else truth}
    else:
        given = {"method": way.partition(",")[0], "prior": EXPERT.draw(truth, seed) if "expert" in way else None}
    found = effect(frame, x, y, seed=seed, estimator="linear", **given)
    return found.low <= true <= found.high, (found.high - found.low) * frame[x].std() / frame[y].std()


def distance_from_dowhy(seed: int) -> float:
    from dowhy import CausalModel

    truth, frame, x, y, _ = question(seed, {})
    ours = effect(frame, x, y, truth, estimator="linear")
    with warnings.catch_warnings(action="ignore"):
        model = CausalModel(
            frame[[x, y, *ours.adjustment]], x, y, common_causes=list(ours.adjustment), effect_modifiers=[]
        )
        estimand = model.identify_effect(proceed_when_unidentifiable=True)
        return abs(model.estimate_effect(estimand, "backdoor.linear_regression").value - ours.estimate)


def quieten() -> None:
    threadpool_limits(1)
    logging.disable(logging.WARNING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = range(parser.parse_args().seeds)
    with multiprocessing.get_context("spawn").Pool(initializer=quieten) as pool:
        print_header("rows", "true graph rejected", "beats chance", "removed edge named", "named first")
        for name, settings in CHECKED.items():
            print_row(name, *(f"{each:.1%}" for each in np.mean(pool.map(partial(checked, settings), seeds), axis=0)))
        print(f"\nLargest distance from DoWhy: {max(pool.map(distance_from_dowhy, seeds[:20])):.1e}\n")
        print_header("covered (median width in standard deviations)", *ESTIMATED)
        for way in WAYS:
            found = (np.array(pool.map(partial(estimated, settings, way), seeds)) for settings in ESTIMATED.values())
            print_row(way, *(f"{each[:, 0].mean():.1%} ({np.median(each[:, 1]):.2f})" for each in found))


if __name__ == "__main__":
    main()
