"""The command `convert` prints a graph in another format."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH", help=options.GRAPH_HELP)
    parser.add_argument(
        "--to",
        choices=options.GRAPH_FORMATS,
        required=True,
        metavar="FORMAT",
        help="Print the graph in one of these formats: %(choices)s.",
    )
    options.add_encoding(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.graphs.builtin_graphs import load_graph
    from causal_tasks.graphs.files import format_graph_file

    reference = load_graph(arguments.graph)
    graph = reference.graph
    write(format_graph_file(reference, arguments.to))
    if graph.is_partial and arguments.to != "json":
        say("warning: only JSON keeps a partial truth's forbidden edges.")
    connected_nodes = {node for edge in graph.edges for node in edge[:2]}
    if arguments.to == "csv" and not connected_nodes.issuperset(graph.nodes):
        say("warning: an edge list leaves out the nodes that have no edges.")
    return ExitStatus.OK


COMMAND = Command(
    name="convert",
    summary="Print a graph in another file format.",
    details="The format csv is a list of edges, and matrix is an adjacency matrix whose rows are the causes.",
    examples=["convert graph.csv --to dot > graph.dot"],
    add_arguments=_add_arguments,
    run=_run,
)
