"""The command `results` prints a row for each trial of a sweep."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write, write_json
from sweeps.cli.printing.streams import is_data_stream_a_terminal, write_data

if TYPE_CHECKING:
    import pandas as pd

# These are numpy's kinds for booleans, signed and unsigned integers, and floats.
_NUMERIC_KINDS = "biuf"


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_sweep_name(parser)
    parser.add_argument(
        "--format",
        choices=["csv", "json", "parquet"],
        default="csv",
        help="Print the rows in this format. The default is csv.",
    )
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.io.cells import format_frame_csv
    from sweeps.cli.printing.answers import list_json_rows
    from sweeps.storage.ledger import Ledger
    from sweeps.storage.results import build_results_frame
    from sweeps.storage.workspace import Workspace

    if arguments.format == "parquet" and is_data_stream_a_terminal():
        raise InputError("Parquet is binary. Redirect it to a file: `> results.parquet`.")
    with Ledger(Workspace.from_folder(arguments.workspace)) as ledger:
        records = ledger.read_records(arguments.name)
    frame = build_results_frame(records)
    if arguments.format == "json":
        write_json(list_json_rows(frame))
    elif arguments.format == "parquet":
        _write_parquet(frame)
    else:
        write(format_frame_csv(frame))
    if pending := len(records) - len(frame):
        say(f"{pending} of the sweep's {len(records)} trials have not run yet, and are left out.")
    return ExitStatus.OK


def _write_parquet(frame: "pd.DataFrame") -> None:
    """Write the frame as Parquet. A Parquet column has one type, so a column of mixed types is written as text."""
    non_numeric = [name for name in frame if frame[name].dtype.kind not in _NUMERIC_KINDS]
    mixed = [name for name in non_numeric if frame[name].dropna().map(type).nunique() > 1]
    write_data(frame.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False))


COMMAND = Command(
    name="results",
    summary="Print a sweep's results, with a row for each trial.",
    details="Each row holds a trial's key, parameters and metrics. Trials that have not run yet are left out.",
    examples=["results demo > results.csv"],
    add_arguments=_add_arguments,
    run=_run,
)
