"""`score`, `simulate` and `convert`: the commands that need neither Ray nor a ledger."""

from argparse import Namespace
from pathlib import Path

from causal_tasks.data.images import write_pictures
from causal_tasks.data.simulation.standalone import simulate_dataset
from causal_tasks.errors import InputError
from causal_tasks.evaluation import metrics
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.files import format_graph_file
from causal_tasks.graphs.reference import align_graphs
from causal_tasks.io.cells import format_frame_csv
from causal_tasks.plug_ins.loading import import_function
from sweeps.cli.printing.output import say, write, write_json
from sweeps.cli.settings import settings_of

_ROWS_PER_WRITE = 10_000


def score(arguments: Namespace) -> int:
    predicted, truth = align_graphs(load_graph(arguments.graph), load_graph(arguments.truth))
    if truth.is_partial and not arguments.complete:
        say("The truth is partial, so only its required and forbidden edges count. For simulated data add --complete.")
    scores = metrics.score(predicted, truth.as_complete() if arguments.complete else truth)
    write_json({**scores.values, "undefined": scores.undefined})
    return 0


def simulate(arguments: Namespace) -> int:
    given = settings_of(arguments.set)
    if ":" in str(given.get("mechanism")):
        import_function(given["mechanism"], "mechanism", str(Path.cwd()))
    dataset = simulate_dataset(arguments.graph, arguments.seed, given, "--set")
    if bool(dataset.images) != bool(arguments.images):
        raise InputError(
            "It has images: name a folder in --images." if dataset.images else "It has no images to write."
        )
    frame = dataset.to_frame()
    for name, pixels in dataset.images.items():
        frame[name] = write_pictures(pixels, arguments.images, "synthetic")
    for start in range(0, dataset.rows, _ROWS_PER_WRITE):
        write(format_frame_csv(frame[start : start + _ROWS_PER_WRITE], header=not start))
    return 0


def convert(arguments: Namespace) -> int:
    reference = load_graph(arguments.graph)
    write(format_graph_file(reference, arguments.to))
    if reference.graph.is_partial and arguments.to != "json":
        say("warning: only JSON keeps a partial truth's forbidden edges.")
    if arguments.to == "csv" and set(reference.graph.nodes) - {
        end for edge in reference.graph.edges for end in edge[:2]
    }:
        say("warning: an edge list leaves out the nodes that have no edges.")
    return 0
