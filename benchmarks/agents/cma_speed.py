"""The agent `cma` makes ten iterations of `decide: sample` on 11 nodes. A scripted LLM starts from the true graph, and
changes three edges at random in each later iteration. Our time is the whole agent's, which trains a family (a node with
its parents) only when it is new.

The peer, in plain Pyro, retrains every node in each iteration, for as many steps as we gave that family. Both sides
run all ten iterations, and both stop a family's training early.
"""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.cases import simulate_dataset
from benchmarks.deep_scms.families import build_families, count_epochs, prepare_timing, time_pyro
from benchmarks.measuring import time_call
from benchmarks.tables import Table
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

TITLE = "The agent's fitting time"
PEERS = ("pyro-ppl", "torch")

_CASES = (("alzheimers", "linear"), ("alzheimers", "mlp"), ("covid_respiratory", "mlp"))
_ITERATIONS = 10
_ACTIONS = ("remove", "reverse", "add")


class _Recorder:
    """A `_Recorder` trains the agent's families, and notes their epochs and the graph of each iteration."""

    def __init__(self) -> None:
        self.epochs_by_key: dict[str, int] = {}
        self.graphs: list[Graph] = []

    def train(self, families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
        """Train the families, and report each as newly trained."""
        mechanisms = train_families(families)
        for family, mechanism in zip(families, mechanisms, strict=True):
            self.epochs_by_key[family.key] = count_epochs(mechanism)
        return [(mechanism, True) for mechanism in mechanisms]

    def record_iteration(self, iteration: Iteration) -> Iteration:
        """Note the iteration's graph."""
        self.graphs.append(iteration.graph)
        return iteration


def run() -> Iterator[Table]:
    """Time both sides on each case."""
    prepare_timing()
    table = Table(["graph", "families trained", "ours (s)", "Pyro (s)", "speed-up"])
    for graph, mechanism in _CASES:
        table.add_row(f"{graph}, {mechanism}", *_compare(graph, mechanism))
    yield table


def _script_revisions(truth: Graph) -> list[list[Move]]:
    """Return the moves of each iteration. The first builds the truth, and each later one tries every action once."""
    rng = np.random.default_rng(0)
    draft = Draft(truth.nodes, [], [], ())
    first_moves = [Move("add", *edge) for edge in truth.arrows]
    for move in first_moves:
        draft.attempt("", move, "")
    revisions = [first_moves]
    for _ in range(_ITERATIONS - 1):
        moves: list[Move] = []
        for action in _ACTIONS:
            changed_pairs = {move.pair for move in moves}
            candidates = [
                move for move in draft.iterate_moves() if move.action == action and move.pair not in changed_pairs
            ]
            moves.append(draft.attempt("", candidates[rng.integers(len(candidates))], "").move)
        revisions.append(moves)
    return revisions


def _compare(graph: str, mechanism: str) -> list[str]:
    truth = load_graph(graph).graph
    dataset = simulate_dataset(graph, 0, mechanism=mechanism)
    replies = (Reply(json.dumps({"changes": [move._asdict() for move in moves]})) for moves in _script_revisions(truth))
    recorder = _Recorder()
    services = Services(
        chat=lambda requests: [next(replies)],
        topic=Topic(variables=dict.fromkeys(truth.nodes, "")),
        trainer=recorder.train,
        on_iteration=recorder.record_iteration,
    )
    parameters = CmaParameters(decide="sample", local_phase=False, memory=False, patience=_ITERATIONS)
    result, our_seconds = time_call(run_method, CMA, None, parameters, Context(dataset, 0, services=services))
    if [step["changes"] for step in result.steps[1:]] != [len(_ACTIONS)] * (_ITERATIONS - 1):
        raise RuntimeError("The agent did not make the scripted changes, so the times are not comparable.")

    families = []
    for iteration_graph in recorder.graphs:
        families += build_families(dataset, iteration_graph, parameters.build_training_settings(), 0)
    epochs = [recorder.epochs_by_key[family.key] for family in families]
    _, peer_seconds = time_pyro(families, epochs)
    return [
        f"{len(recorder.epochs_by_key)} of {len(families)}",
        f"{our_seconds:.1f}",
        f"{peer_seconds:.0f}",
        f"{peer_seconds / our_seconds:.0f}x",
    ]
