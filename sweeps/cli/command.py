"""This module defines what a command declares about itself, and the statuses with which it may end."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

PROGRAM = "causal-sweeps"


class ExitStatus:
    """`ExitStatus` names the program's exit statuses.

    Attributes:
        OK: The command did all that it was asked to do.
        FAILED: The command ran, but some of its work failed, as when a trial is not `ok`.
        BAD_INPUT: The command refused its arguments or files.
        INTERRUPTED: The user pressed Ctrl-C. Shells report a signal as 128 plus its number.
        BROKEN_PIPE: The reader of standard output closed it early, as `head` does.
    """

    OK: Final = 0
    FAILED: Final = 1
    BAD_INPUT: Final = 2
    INTERRUPTED: Final = 130
    BROKEN_PIPE: Final = 141


@dataclass(frozen=True, kw_only=True)
class Command:
    """A `Command` holds the help, the arguments and the action of one command.

    Attributes:
        name: The word that the user types.
        summary: One short sentence for the list of commands. It also opens the command's own help.
        details: The sentences that follow the summary in the command's own help.
        examples: Command lines for the help, without the program's name.
        add_arguments: A function that adds the command's arguments to its parser, if it has any.
        run: A function that carries the command out and returns its exit status.
        resumes: Whether running the command again continues its work after an interruption.
        resolves_catalogue_table: Whether a catalogue table's name in TABLE is replaced by that table's file and
            options before the command runs.
    """

    name: str
    summary: str
    details: str
    examples: Sequence[str] = ()
    add_arguments: Callable[[ArgumentParser], None] | None = None
    run: Callable[[Namespace], int]
    resumes: bool = False
    resolves_catalogue_table: bool = False


@dataclass(frozen=True, kw_only=True)
class ParentCommand:
    """A `ParentCommand`, such as `job`, only leads to its subcommands. Its help is declared like a `Command`'s."""

    name: str
    summary: str
    details: str
    examples: Sequence[str] = ()
    subcommands: Sequence[Command]
