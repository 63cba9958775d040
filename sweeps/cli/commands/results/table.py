"""The command `table` prints a table of mean scores, with the user's choice of rows and columns."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write

_NO_COLUMNS = "none"


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME|FILE", help="Give the sweep's name, or an archive that `export` wrote.")
    parser.add_argument(
        "--rows",
        action="append",
        metavar="KEY",
        help="Give a row to each value of this setting, which is a column of `results`. Repeat it for several. The "
        "default is method.",
    )
    parser.add_argument(
        "--columns",
        action="append",
        metavar="KEY",
        help="Give a column to each value of this setting. Repeat it for several. The default is dataset, and `none` "
        "pools the data sets.",
    )
    parser.add_argument("--metric", action="append", help="Show this metric. Repeat it for several. The default is f1.")
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="Use only the trials that have this value, or one of [A,B], in this column of `results`. Repeat it to "
        "require several.",
    )
    parser.add_argument(
        "--spread",
        choices=["interval", "sd", "none"],
        default="interval",
        help="Follow each mean by its 95%% interval, its standard deviation or nothing. The default is interval.",
    )
    parser.add_argument("--digits", type=int, metavar="N", help="Show this many decimals. A CSV file has them all.")
    parser.add_argument(
        "--format",
        choices=["markdown", "latex", "csv"],
        default="markdown",
        help="Print the table in this format. The default is markdown.",
    )
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.tabulation import tabulate

    columns = None
    if arguments.columns:
        columns = [name for name in _split_names(arguments.columns) if name != _NO_COLUMNS]
    table = tabulate(
        arguments.name,
        arguments.workspace,
        rows=_split_names(arguments.rows or ["method"]),
        columns=columns,
        metrics=_split_names(arguments.metric or []),
        where=arguments.where,
        spread=arguments.spread,
        digits=arguments.digits,
    )
    if arguments.format == "csv":
        write(table.to_csv())
        say(table.caption)
    else:
        write(table.to_latex() if arguments.format == "latex" else table.to_markdown())
    return ExitStatus.OK


def _split_names(values: Sequence[str]) -> list[str]:
    """Return the names in the values of a repeated option, each of which may list several with commas."""
    return [name.strip() for value in values for name in value.split(",")]


COMMAND = Command(
    name="table",
    summary="Print a table of mean scores, with the rows and columns that you choose.",
    details="The best mean is in bold, and the caption says what is pooled and what the marks mean. With CSV, the "
    "caption goes to standard error.",
    examples=[
        "table demo --metric f1 --metric shd --format latex",
        "table demo --columns prior --where dataset=alzheimers",
    ],
    add_arguments=_add_arguments,
    run=_run,
)
