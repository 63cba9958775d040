"""The `causal-sweeps` command. A command's module is imported only when it runs, so that `--help` is quick."""

import sqlite3
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import is_write_failure
from sweeps.cli.parser.commands import build_parser
from sweeps.cli.printing.streams import reserve_stdout

_BAD_INPUT = 2
_INTERRUPTED = 130
_READER_LEFT = 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    module, function = arguments.handler
    resumes = function in ("run", "tune", "audit", "sync")

    def run_command() -> int:
        # `init` writes a catalogue table's name into its spec, so it looks the name up by itself.
        if hasattr(arguments, "table") and function != "init":
            from sweeps.cli.catalogue_arguments import fill_in_catalogue_table

            fill_in_catalogue_table(arguments)
        from causal_tasks.io.text import use_encoding

        with use_encoding(getattr(arguments, "encoding", None)):
            status: int = getattr(import_module(f"{__name__}.commands.{module}"), function)(arguments)
        return status

    return guarded(run_command, resumes, owns_process=argv is None)


def guarded(command: Callable[[], int], resumes: bool = False, owns_process: bool = False) -> int:
    """Its exit status, with bad input and Ctrl-C told in a line."""
    try:
        with reserve_stdout(owns_process):
            status = command()
    except InputError as error:
        sys.stderr.write(f"error: {error}\n")
        return _BAD_INPUT
    except KeyboardInterrupt:
        resume = " Finished trials are kept; run the same command to resume." if resumes else ""
        sys.stderr.write(f"Stopped.{resume}\n")
        return _INTERRUPTED
    except BrokenPipeError:
        return _READER_LEFT
    except (OSError, sqlite3.Error) as error:
        if not is_write_failure(error):
            raise
        reason = getattr(error, "strerror", error)
        sys.stderr.write(f"error: Cannot write: {reason}. If the disk or your quota is full, free some space.\n")
        return _BAD_INPUT
    return status
