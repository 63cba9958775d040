"""`calibrated` on clean data from the three 11-node graphs, beside PC and `robust: false`, under several priors."""

from collections.abc import Iterator
from itertools import permutations, product

import pandas as pd

from benchmarks.calibrated_tables import NOT_ROBUST, print_table
from benchmarks.cases import CASES, data_for, timed
from causal_tasks import Graph, Prior, score
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.methods.calibrated.method import compile_kernels
from causal_tasks.methods.registry import find_method
from causal_tasks.priors.files.prior_files import read_bundled_prior
from causal_tasks.priors.simulated_expert import SimulatedExpert
from causal_tasks.randomness import shuffle_by_seed

SEEDS = 10
EXPERTS = [(0.9, 0.45), (0.69, 0.47), (0.25, 0.4)]


def priors_for(name: str, dag: Graph, seed: int) -> dict[str, Prior | None]:
    experts = {f"expert {p}, {r}": SimulatedExpert(precision=p, recall=r).draw(dag, seed) for p, r in EXPERTS}
    anywhere = shuffle_by_seed(permutations(dag.nodes, 2), seed, "random prior")[: len(dag.edges)]
    backwards = [pair[::-1] for pair in dag.arrows]
    others = {
        "random": Prior(tuple(anywhere)),
        "reversed": Prior(tuple(backwards)),
        "bundled": read_bundled_prior(name),
    }
    return {"none": None, **experts, **others}


def runs() -> Iterator[dict[str, object]]:
    """Each data set's first run has no prior, and so does the work that the others share."""
    for (name, mechanism), seed in product(CASES, range(SEEDS)):
        dag, work = load_graph(name).graph.as_complete(), {}
        data = data_for(dag, seed, mechanism=mechanism)
        for label, prior in priors_for(name, dag, seed).items():
            methods = {"PC": ("pc_prior" if prior else "pc", {}), NOT_ROBUST: ("calibrated", {"robust": False})}
            for title, (method_name, settings) in (methods | {"calibrated": ("calibrated", {})}).items():
                method, context = find_method(method_name), Context(data, seed, work)
                result, seconds = timed(run_method, method, prior, method.parameters(**settings), context)
                row = {"prior": label, "method": title, "mechanism": mechanism, "seconds": seconds}
                if (estimate := result.metrics.get("estimated_prior_precision")) is not None:
                    stated = prior.stated(0.5)
                    row["error"] = abs(estimate - len(stated.keys() & set(dag.arrows)) / len(stated))
                yield row | {"f1": score(result.graph, dag).values["f1"]}


def main() -> None:
    compile_kernels()
    results = pd.DataFrame(runs())
    results["column"] = results.mechanism + ": " + results.method
    print_table(results.pivot_table("f1", "prior", "column", sort=False), 3)
    print("The mean error of the prior's estimated precision")
    print_table(results.pivot_table("error", "prior", "method", sort=False))
    print("CPU seconds")
    results["run"] = results.prior.eq("none").map({True: "first", False: "each further prior"})
    print_table(results.pivot_table("seconds", "run", "method", sort=False))


if __name__ == "__main__":
    main()
