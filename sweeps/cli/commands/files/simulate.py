"""The command `simulate` draws a table from a DAG or a built-in SCM."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write

# The table is written in pieces, so that its whole text is never in memory.
_ROWS_PER_WRITE = 10_000


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "graph", metavar="GRAPH", help="Give a graph file, or a name from `list graphs` or `list scms`."
    )
    options.add_settings(parser, "Change a setting, such as rows=500, mechanism=mlp or noise.sd=0.5.")
    parser.add_argument("--images", metavar="DIR", type=Path, help="Write the SCM's synthetic images to this folder.")
    options.add_encoding(parser)
    options.add_seed(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.data.images import write_pictures
    from causal_tasks.data.simulation.description import list_simulation_notes
    from causal_tasks.data.simulation.standalone import simulate_dataset
    from causal_tasks.io.cells import format_frame_csv
    from causal_tasks.plug_ins.loading import import_function
    from causal_tasks.records import Labels
    from sweeps.cli.arguments.assignments import parse_settings
    from sweeps.spec.labels import flatten_columns

    settings = parse_settings(arguments.set)
    if ":" in str(settings.get("mechanism")):
        # A mechanism of the user's own is imported from the current folder.
        import_function(settings["mechanism"], "mechanism", str(Path.cwd()))
    dataset, simulation = simulate_dataset(arguments.graph, arguments.seed, settings, "--set")
    if dataset.images and not arguments.images:
        raise InputError(f"{arguments.graph} has images: name a folder in --images.")
    if arguments.images and not dataset.images:
        raise InputError(f"{arguments.graph} has no images to write. Leave out --images.")
    columns = flatten_columns("simulate", simulation.model_dump(mode="json"))
    for note in list_simulation_notes([Labels(arguments.graph, arguments.seed, "", "", columns)]):
        say(note)
    frame = dataset.to_frame()
    for name, pixels in dataset.images.items():
        frame[name] = write_pictures(pixels, arguments.images, "synthetic")
    for start in range(0, dataset.rows, _ROWS_PER_WRITE):
        write(format_frame_csv(frame[start : start + _ROWS_PER_WRITE], header=start == 0))
    return ExitStatus.OK


COMMAND = Command(
    name="simulate",
    summary="Simulate a table from a DAG or a built-in SCM.",
    details="The table goes to standard output as CSV, and a line on what was simulated to standard error.",
    examples=["simulate asia --set rows=500 > table.csv"],
    add_arguments=_add_arguments,
    run=_run,
)
