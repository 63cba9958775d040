"""The command `check` tests a graph against a table."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.advice import show_library_messages


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_table(parser)
    parser.add_argument("--graph", required=True, help=f"Test this graph. {options.GRAPH_HELP}")
    options.add_settings(parser, "Change a setting of the test, such as alpha=0.01.")
    options.add_answer_format(parser)
    options.add_columns(parser, "the columns' types")
    options.add_missing(parser)
    options.add_design(parser)
    options.add_file_format(parser)
    options.add_seed(parser)


@show_library_messages()
def _run(arguments: Namespace) -> int:
    from causal_tasks.effects.checks.checking import CheckSettings, check_table
    from causal_tasks.parameters import validate
    from sweeps.cli.arguments.assignments import parse_settings
    from sweeps.cli.arguments.tables import read_table_argument
    from sweeps.cli.printing.answers import write_answer

    settings = validate(CheckSettings, parse_settings(arguments.set), "--set")
    answer = check_table(read_table_argument(arguments), arguments.graph, settings, arguments.seed)
    write_answer(answer, arguments.format)
    return ExitStatus.OK


COMMAND = Command(
    name="check",
    summary="Test whether a graph fits a table.",
    details="The command tests the conditional independences that the graph implies. Graphs that imply the same "
    "independences get the same verdict, so a pass does not prove that the directions are right.",
    examples=["check table.csv --graph graph.csv"],
    add_arguments=_add_arguments,
    run=_run,
    resolves_catalogue_table=True,
)
