"""`calibrated` with as many questions as nodes, beside random questions, no expert, and the expert's whole prior."""

import argparse
import multiprocessing
from functools import partial

import pandas as pd

from benchmarks.cases import print_header, print_row
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import in_canonical_order, run_method
from causal_tasks.discovery.services import Services
from causal_tasks.evaluation.metrics import score
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.method import CALIBRATED
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.simulated_expert import SimulatedExpert
from dashboards.statistics.summary import estimate

EXPERTS = {
    "right on 9 pairs in 10": SimulatedExpert(accuracy=0.9),
    "precision and recall 0.9": SimulatedExpert(precision=0.9, recall=0.9),
    "LLM-like, 0.8": SimulatedExpert(precision=0.8, recall=0.8, errors="llm_like"),
    "right on 1 pair in 3": SimulatedExpert(accuracy=1 / 3),
}
GRAPHS = ("alzheimers", "covid_respiratory", "sweden_transport")
BROKEN = ({"hidden_causes": 0.5}, {"measurement_error": 0.3}, {"selection": 0.6}, {"outliers": 0.05})
# Each with its seeds, and how many of the experts it meets.
WORLDS = {"11 nodes": (60, 4), "63 nodes": (10, 2), "11 nodes, broken": (20, 3)}


def trial(world: str, seed: int) -> list[dict]:
    if world == "11 nodes":
        truth, settings = load_graph(GRAPHS[seed % len(GRAPHS)]).graph.as_complete(), {}
    else:
        truth = (RandomDag(nodes=63, edges=138) if "63" in world else RandomDag(nodes=11, edges=19)).draw(seed)
        settings = {"scale": "per_node", **(BROKEN[seed % len(BROKEN)] if "broken" in world else {})}
    dataset, work = in_canonical_order(simulate(truth, Simulation(**settings), seed)), {}

    def f1(prior: Prior | None = None, expert: Prior | None = None, **ask: object) -> float:
        parameters = CALIBRATED.parameters(ask={"expert": "simulated", **ask} if expert else None)
        context = Context(dataset, seed, work, services=Services(expert=expert))
        return score(run_method(CALIBRATED, prior, parameters, context).graph, truth).values["f1"]

    alone, rows, size = f1(), [], len(truth.nodes)
    for name in list(EXPERTS)[: WORLDS[world][1]]:
        answers = EXPERTS[name].draw(truth, seed)
        row = {"expert": name, "none": alone, "as a prior": f1(answers), "chosen": f1(expert=answers)}
        for column, count in (("random", size), ("every pair", size**2)):
            row[column] = f1(expert=answers, choose="random", questions=count, batch=count)
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", default=list(WORLDS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int)
    arguments, columns = parser.parse_args(), ["none", "random", "chosen", "every pair", "as a prior"]
    print_header("data", "simulated expert", *columns, "share of the better gain", "lead over random")
    with multiprocessing.get_context("spawn").Pool() as pool:
        for world in arguments.worlds:
            seeds = range(arguments.first_seed, arguments.first_seed + (arguments.seeds or WORLDS[world][0]))
            found = pd.DataFrame([row for rows in pool.map(partial(trial, world), seeds, 1) for row in rows])
            for expert, rows in found.groupby("expert", sort=False):
                means, lead = rows[columns].mean(), estimate(list(rows.chosen - rows.random))
                gain = max(means["every pair"], means["as a prior"]) - means.none
                share = f"{(means.chosen - means.none) / gain:.0%}" if gain > 0.01 else ""
                figures = (f"{mean:.3f}" for mean in means)
                print_row(world, expert, *figures, share, f"{lead.mean:+.3f} ± {lead.half_width:.3f}")


if __name__ == "__main__":
    main()
