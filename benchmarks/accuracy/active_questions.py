"""`calibrated` asks a simulated expert as many questions as there are nodes. Its F1 with the questions that it chose is
compared with no expert, with as many random questions, with a question about every pair, and with the expert's whole
answer as a prior.

"Share of the better gain" is the gain of the chosen questions over no expert, as a share of the better gain of the last
two. The lead over random questions has its 95% interval. The broken data have hidden causes, measurement error,
selection or outliers.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.cases import GOOD_EXPERT, GRAPHS, simulate_dataset
from benchmarks.measuring import open_pool
from benchmarks.tables import Table
from causal_tasks import Dataset, Graph, Prior, score
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.discovery.services import Services
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.method import CALIBRATED
from causal_tasks.priors.simulated_expert import SimulatedExpert
from dashboards.statistics.summary import estimate_mean

TITLE = "Chosen questions"


class _Effort(NamedTuple):
    """An `_Effort` says how many seeds a world gets, and how many of the first experts it meets."""

    seeds: int
    experts: int


_EXPERTS = {
    "right on 9 pairs in 10": SimulatedExpert(accuracy=0.9),
    "precision and recall 0.9": SimulatedExpert(precision=0.9, recall=0.9),
    "LLM-like, 0.8": GOOD_EXPERT,
    "right on 1 pair in 3": SimulatedExpert(accuracy=1 / 3),
}
_WORLDS = {
    "11 nodes": _Effort(seeds=60, experts=4),
    "63 nodes": _Effort(seeds=10, experts=2),
    "11 nodes, broken": _Effort(seeds=20, experts=3),
}
_VIOLATIONS = ({"hidden_causes": 0.5}, {"measurement_error": 0.3}, {"selection": 0.6}, {"outliers": 0.05})
_STRATEGIES = ["none", "random", "chosen", "every pair", "as a prior"]
# A share of a smaller gain in F1 would be noise.
_MIN_GAIN = 0.01


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--worlds", nargs="+", choices=list(_WORLDS), default=list(_WORLDS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, help="by default each world has its own number")


def run(worlds: list[str], first_seed: int, seeds: int | None) -> Iterator[Table]:
    """Compare the strategies in each world, under each of its experts."""
    table = Table(["data", "simulated expert", *_STRATEGIES, "share of the better gain", "lead over random"])
    with open_pool() as pool:
        for world in worlds:
            world_seeds = range(first_seed, first_seed + (seeds or _WORLDS[world].seeds))
            rows_by_seed = pool.map(partial(_score_strategies, world), world_seeds, chunksize=1)
            scores = pd.DataFrame(chain.from_iterable(rows_by_seed))
            for expert, expert_scores in scores.groupby("expert", sort=False):
                table.add_row(world, expert, *_summarise(expert_scores))
    yield table


def _draw_case(world: str, seed: int) -> tuple[Dataset, Graph]:
    if world == "11 nodes":
        truth = load_graph(GRAPHS[seed % len(GRAPHS)]).graph.as_complete()
        return simulate_dataset(truth, seed), truth
    if world == "63 nodes":
        truth = RandomDag(nodes=63, edges=138).draw(seed)
        return simulate_dataset(truth, seed, scale="per_node"), truth
    truth = RandomDag(nodes=11, edges=19).draw(seed)
    return simulate_dataset(truth, seed, scale="per_node", **_VIOLATIONS[seed % len(_VIOLATIONS)]), truth


def _score_strategies(world: str, seed: int) -> list[dict[str, object]]:
    """Return a row for each expert, with the F1 of each strategy on one data set."""
    dataset, truth = _draw_case(world, seed)
    shared_work: dict[Any, Any] = {}

    def compute_f1(prior: Prior | None = None, expert: Prior | None = None, **ask: object) -> float:
        settings = {"ask": {"expert": "simulated", **ask}} if expert else {}
        context = Context(dataset, seed, shared_work, services=Services(expert=expert))
        result = run_method(CALIBRATED, prior, CALIBRATED.parameters(**settings), context)
        return score(result.graph, truth).values["f1"]

    without_expert = compute_f1()
    nodes = len(truth.nodes)
    rows = []
    for name in list(_EXPERTS)[: _WORLDS[world].experts]:
        answers = _EXPERTS[name].draw(truth, seed)
        rows.append(
            {
                "expert": name,
                "none": without_expert,
                "as a prior": compute_f1(prior=answers),
                "chosen": compute_f1(expert=answers),
                "random": compute_f1(expert=answers, choose="random", questions=nodes, batch=nodes),
                "every pair": compute_f1(expert=answers, choose="random", questions=nodes**2, batch=nodes**2),
            }
        )
    return rows


def _summarise(scores: pd.DataFrame) -> list[str]:
    means = scores[_STRATEGIES].mean()
    better_gain = max(means["every pair"], means["as a prior"]) - means["none"]
    share = f"{(means['chosen'] - means['none']) / better_gain:.0%}" if better_gain > _MIN_GAIN else ""
    lead = estimate_mean(list(scores["chosen"] - scores["random"]))
    interval = "" if lead.half_width is None else f" ± {lead.half_width:.3f}"
    return [*(f"{mean:.3f}" for mean in means), share, f"{lead.mean:+.3f}{interval}"]
