"""The command `score` compares a graph with the true one."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write_json


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH", help=f"Score this graph. {options.GRAPH_HELP}")
    parser.add_argument(
        "--truth", metavar="GRAPH", required=True, help=f"Take this graph as true. {options.GRAPH_HELP}"
    )
    parser.add_argument(
        "--complete",
        action="store_true",
        help="Treat a partial truth as complete, which is right for data that were simulated from it.",
    )
    options.add_encoding(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.evaluation import metrics
    from causal_tasks.graphs.builtin_graphs import load_graph
    from causal_tasks.graphs.reference import align_graphs

    predicted, truth = align_graphs(load_graph(arguments.graph), load_graph(arguments.truth))
    if arguments.complete:
        truth = truth.as_complete()
    elif truth.is_partial:
        say("The truth is partial, so only its required and forbidden edges count. For simulated data add --complete.")
    scores = metrics.score(predicted, truth)
    write_json({**scores.values, "undefined": scores.undefined})
    return ExitStatus.OK


COMMAND = Command(
    name="score",
    summary="Score a graph against the true graph.",
    details="The metrics, such as F1 and the structural Hamming distance, are printed as JSON.",
    examples=["score graph.csv --truth asia"],
    add_arguments=_add_arguments,
    run=_run,
)
