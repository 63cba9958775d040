"""The fitting time of ten iterations on 11 nodes, beside retraining a plain Pyro model in each.

A scripted LLM starts from the true graph and changes three edges at random in each later iteration. Our time is the
whole agent's. The peer trains every node of every iteration's graph, for as many steps as we gave that family.
"""

import argparse
import json
from collections.abc import Sequence

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.cases import data_for, print_header, print_row, timed
from benchmarks.dscm_speed import families_of
from benchmarks.plain_pyro import held_out_likelihood
from causal_tasks import Graph
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.discovery.services import Iteration, Services
from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.dscm.training.families import train_families
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.llm.chat import Reply
from causal_tasks.llm.prompts.topic import Topic
from causal_tasks.methods.cma.draft import Draft, Move
from causal_tasks.methods.cma.method import CMA
from causal_tasks.methods.cma.parameters import CmaParameters

ITERATIONS = 10


def script(truth: Graph) -> list[list[Move]]:
    rng, draft = np.random.default_rng(0), Draft(truth.nodes, [], [], ())
    revisions = [[Move("add", *edge) for edge in truth.arrows]]
    for move in revisions[0]:
        draft.attempt("", move, "")
    for _ in range(ITERATIONS - 1):
        revisions.append([])
        for action in ("remove", "reverse", "add"):
            moves = [m for m in draft.moves() if m.action == action and m.pair not in {n.pair for n in revisions[-1]}]
            revisions[-1].append(draft.attempt("", moves[rng.integers(len(moves))], "").move)
    return revisions


def compare(name: str, mechanism: str, patience: int, sampled: int) -> None:
    truth, data = load_graph(name).graph, data_for(name, 0, mechanism=mechanism)
    replies = (Reply(json.dumps({"changes": [move._asdict() for move in moves]})) for moves in script(truth))
    epochs: dict[str, int] = {}
    graphs: list[Graph] = []

    def trainer(families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
        fitted = train_families(families)
        epochs.update({family.key: len(each.losses) - 1 for family, each in zip(families, fitted, strict=True)})
        return [(each, True) for each in fitted]

    def note(iteration: Iteration) -> Iteration:
        graphs.append(iteration.graph)
        return iteration

    settings = CmaParameters(
        decide="sample", local_phase=False, memory=False, patience=ITERATIONS, training={"patience": patience}
    )
    services = Services(lambda _: [next(replies)], Topic(variables=dict.fromkeys(truth.nodes, "")), trainer, note)
    result, own = timed(run_method, CMA, None, settings, Context(data, 0, services=services))
    assert [step["changes"] for step in result.steps[1:]] == [3] * (ITERATIONS - 1)
    models = [families_of(data, graph, settings.dscm_settings(), 0) for graph in graphs]
    steps = [sum(epochs[family.key] for family in families) for families in models]
    _, taken = timed(lambda: [held_out_likelihood(f, epochs[f.key]) for families in models[:sampled] for f in families])
    peer = taken * sum(steps) / sum(steps[:sampled])
    times = f"{own:.1f}", f"{peer:.0f}{' (est.)' if sampled < ITERATIONS else ''}", f"{peer / own:.0f}x"
    print_row(f"{name}, {mechanism}", "early" if patience else "never", f"{len(epochs)} of 110", *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampled", type=int, default=2, help="iterations that the peer runs, of 10")
    sampled = parser.parse_args().sampled
    torch.set_num_threads(1)
    threadpool_limits(1)
    # Untimed, so that neither side pays for what torch loads on first use.
    family = families_of(data_for("cancer", 0), load_graph("cancer").graph, CmaParameters().dscm_settings(), 0)[0]
    held_out_likelihood(family, 2)
    train_families([family])
    print_header("graph", "stops", "families trained", "ours (s)", "Pyro (s)", "speed-up")
    for name, mechanism in (("alzheimers", "linear"), ("alzheimers", "mlp"), ("covid_respiratory", "mlp")):
        compare(name, mechanism, family.training.patience, sampled)
    compare("alzheimers", "mlp", 0, sampled)
    print("\nTarget: 20x.")


if __name__ == "__main__":
    main()
