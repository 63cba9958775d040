"""The command `schema` prints the JSON Schema of specs."""

from argparse import Namespace

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import write


def _run(arguments: Namespace) -> int:
    from sweeps.cli.spec_schema import format_spec_schema

    write(format_spec_schema())
    return ExitStatus.OK


COMMAND = Command(
    name="schema",
    summary="Print the JSON Schema of specs.",
    details="An editor can use it to complete and check a spec as you type.",
    examples=["schema > spec.schema.json"],
    run=_run,
)
