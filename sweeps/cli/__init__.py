"""This package is the `causal-sweeps` program.

Each command has a file of its name under `commands/`. All those files are imported to build the parser, so they import
heavy libraries only inside their functions. That keeps `--help` quick.
"""

import atexit
import gc
import sqlite3
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import is_write_failure
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.parser import build_parser
from sweeps.cli.printing.output import say
from sweeps.cli.printing.streams import reserve_stdout

# Python searches all its objects for cycles after as few as ten searches of the younger ones. While the large libraries
# are imported, that takes over a second and finds next to nothing.
_COLLECTIONS_PER_FULL_ONE = 200


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status. By default, `argv` is the process's own."""
    if argv is None:
        _collect_garbage_rarely()
    arguments = build_parser().parse_args(argv)
    command: Command = arguments.handler
    return run_guarded(partial(_run_command, command, arguments), resumes=command.resumes, owns_process=argv is None)


def _collect_garbage_rarely() -> None:
    """Search old objects for cycles less often, and not at all as the process ends. Young ones go as soon as ever."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _COLLECTIONS_PER_FULL_ONE)
    atexit.register(gc.freeze)


def _run_command(command: Command, arguments: Namespace) -> int:
    from causal_tasks.io.text import use_encoding

    if command.resolves_catalogue_table:
        from sweeps.cli.arguments.catalogue import fill_in_catalogue_table

        fill_in_catalogue_table(arguments)
    with use_encoding(getattr(arguments, "encoding", None)):
        return int(command.run(arguments))


def run_guarded(command: Callable[[], int], resumes: bool = False, owns_process: bool = False) -> int:
    """Call `command` and return its exit status. Report bad input, a full disk or Ctrl-C without a traceback.

    Args:
        command: The function to call, which returns an exit status.
        resumes: Whether to say, after Ctrl-C, that the same command resumes the work.
        owns_process: Whether the process ends with the command. See `reserve_stdout`.
    """
    try:
        with reserve_stdout(owns_process):
            return command()
    except InputError as error:
        say(f"error: {error}")
        return ExitStatus.BAD_INPUT
    except KeyboardInterrupt:
        say("Stopped. Finished trials are kept; run the same command to resume." if resumes else "Stopped.")
        return ExitStatus.INTERRUPTED
    except BrokenPipeError:
        return ExitStatus.BROKEN_PIPE
    except (OSError, sqlite3.Error) as error:
        if not is_write_failure(error):
            raise
        reason = getattr(error, "strerror", error)
        say(f"error: Cannot write: {reason}. If the disk or your quota is full, free some space.")
        return ExitStatus.BAD_INPUT
