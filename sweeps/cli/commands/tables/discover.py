"""The command `discover` finds one graph in one table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.advice import show_library_messages
from sweeps.cli.printing.output import say, write

if TYPE_CHECKING:
    from causal_tasks.discovery.results.result import Result


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_table(parser)
    parser.add_argument(
        "--method",
        help="Use this method from `list methods`. The default is calibrated, "
        "or PC where only PC takes your settings or data.",
    )
    options.add_settings(parser, "Set a parameter of the method, such as penalty=2, or test=kci for pc.")
    options.add_tiers(parser)
    parser.add_argument(
        "--prior",
        action="append",
        default=[],
        metavar="FILE",
        type=Path,
        help="Read prior knowledge from a CSV file with the columns cause, effect and optionally probability and "
        "constraint, or from a Tetrad knowledge file. Give `bundled` for a catalogue table's own prior. Several "
        "priors are combined.",
    )
    parser.add_argument(
        "--format",
        choices=options.GRAPH_FORMATS,
        default="csv",
        metavar="FORMAT",
        help="Print the graph in one of these formats: %(choices)s. The default is csv, an edge list.",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="Also write the edges, a picture and the method's own files, such as cma's model, to this folder.",
    )
    parser.add_argument("--suggest", action="store_true", help="Say which variable to set in the next experiment.")
    options.add_columns(parser, "the domain and the columns' descriptions, types and tiers")
    options.add_missing(parser)
    options.add_design(parser)
    options.add_images(parser)
    options.add_file_format(parser)
    options.add_llm(parser, "Ask this LLM for a prior, or hand it to a method that asks questions, such as cma.")
    parser.add_argument(
        "--ask",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="Say how to ask the LLM, as in strategy=pairwise or prompt=FILE. With expert=me and questions=10, "
        "calibrated asks you instead.",
    )
    options.add_offline(parser)
    options.add_workspace(parser)
    parser.add_argument(
        "--cpus",
        type=int,
        default=1,
        metavar="N",
        help="Share the method's tests, resamples or restarts among N processes, which does not change the result. "
        "The default is 1.",
    )
    options.add_seed(parser)


@show_library_messages()
def _run(arguments: Namespace) -> int:
    from causal_tasks.graphs.files import format_graph_file
    from causal_tasks.graphs.formats.spreadsheet import format_edge_list_csv
    from causal_tasks.graphs.reference import ReferenceGraph
    from causal_tasks.methods.discover import discover_from_dataset
    from sweeps.cli.commands.tables.discover_inputs import prepare_inputs
    from sweeps.cli.commands.tables.discover_notes import report_result

    inputs = prepare_inputs(arguments)
    dataset = inputs.dataset
    if inputs.table.options.missing == "drop":
        say(f"Using the {dataset.rows} complete rows.")
    result = discover_from_dataset(
        dataset, inputs.method_name, inputs.priors, arguments.seed, inputs.parameters, inputs.tiers, arguments.cpus
    )
    edge_list = format_edge_list_csv(result.graph, result.probabilities, result.lags, result.evidence)
    if arguments.format == "csv":
        write(edge_list)
    else:
        write(format_graph_file(ReferenceGraph(result.graph), arguments.format))
    report_result(result, dataset, suggest_experiments=bool(arguments.suggest or inputs.table.options.intervened))
    if arguments.out:
        _write_files(arguments.out, result, edge_list)
    return ExitStatus.OK


def _write_files(folder: Path, result: "Result", edge_list: str) -> None:
    from causal_tasks.graphs.formats.spreadsheet import EVIDENCE_FILE, format_evidence_csv
    from causal_tasks.io.text import write_bytes
    from dashboards.mlflow.files.transcripts import format_transcript

    texts = {
        "edges.csv": edge_list,
        "graph.svg": result._repr_svg_(),
        "transcript.txt": format_transcript(result.transcript),
    }
    if result.evidence:
        texts[EVIDENCE_FILE] = format_evidence_csv(result.graph, result.evidence)
    files = {name: text.encode(errors="replace") for name, text in texts.items() if text}
    files.update(result.files)
    for name, content in files.items():
        write_bytes(folder / name, content)


COMMAND = Command(
    name="discover",
    summary="Find a causal graph in a table.",
    details="Each column is a variable. The graph goes to standard output as a CSV list of edges, and notes on it go "
    "to standard error.",
    examples=[
        "discover table.csv > graph.csv",
        "discover diabetes --tier age,sex --tier '*'",
        "discover table.csv --method pc --set alpha=0.01",
    ],
    add_arguments=_add_arguments,
    run=_run,
    resolves_catalogue_table=True,
)
