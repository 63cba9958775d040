"""This module builds the program's argument parser, and its help, from what the commands declare."""

import shutil
import textwrap
from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from sweeps.cli.command import PROGRAM, Command, ExitStatus, ParentCommand
from sweeps.cli.commands.groups import COMMAND_GROUPS

_PURPOSE = "Find causal graphs in your data, and compare causal discovery methods in repeatable experiments."
_WHERE_TO_START = f"Start with `{PROGRAM} discover TABLE` for a table of your own, or try `{PROGRAM} run demo`."
# argparse leaves this many columns free at the right of the terminal.
_RIGHT_MARGIN = 2
_MIN_TEXT_WIDTH = 40


class _HelpFormatter(RawDescriptionHelpFormatter):
    """This formatter never breaks an option's help at a hyphen, which would split the flags that it mentions."""

    def _split_lines(self, text: str, width: int) -> list[str]:
        return textwrap.wrap(text, width, break_on_hyphens=False)


class _Parser(ArgumentParser):
    """This parser takes no abbreviated flags, and reports a mistake in two lines."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, add_help=False, formatter_class=_HelpFormatter, **options)
        self.add_argument("-h", "--help", action="help", help="Show this help and exit.")

    def error(self, message: str) -> NoReturn:
        """Print the mistake with a pointer to the help, and exit."""
        self.exit(ExitStatus.BAD_INPUT, f"error: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> ArgumentParser:
    """Return the program's parser. The arguments that it parses hold the chosen `Command` as `handler`."""
    parser = _Parser(prog=PROGRAM, description=f"{_wrap(_PURPOSE)}\n\n{_wrap(_WHERE_TO_START)}")
    _add_commands(parser, COMMAND_GROUPS)
    parser.epilog = _wrap(f"Run `{PROGRAM} COMMAND --help` to see a command's options.")
    return parser


def _add_commands(parser: ArgumentParser, groups: Mapping[str, Sequence[Command | ParentCommand]]) -> None:
    """Give `parser` a subparser for each command, and list the commands in its help under their headings."""
    # argparse can only list commands under one heading, so its own list is hidden.
    subparsers = parser.add_subparsers(prog=parser.prog, metavar="COMMAND", required=True, help=SUPPRESS)
    parser.usage = "%(prog)s COMMAND ..."
    parser.description = f"{parser.description}\n\n{_format_groups(groups)}"
    for commands in groups.values():
        for command in commands:
            subparser = subparsers.add_parser(
                command.name,
                description=_wrap(f"{command.summary} {command.details}"),
                epilog=_format_examples(command.examples),
            )
            if isinstance(command, ParentCommand):
                _add_commands(subparser, {"commands": command.subcommands})
                continue
            subparser.set_defaults(handler=command)
            if command.add_arguments:
                command.add_arguments(subparser)


def _format_groups(groups: Mapping[str, Sequence[Command | ParentCommand]]) -> str:
    name_width = max(len(command.name) for commands in groups.values() for command in commands)
    sections = []
    for heading, commands in groups.items():
        lines = [_wrap(command.summary, prefix=f"  {command.name:{name_width}}  ") for command in commands]
        sections.append("\n".join([f"{heading}:", *lines]))
    return "\n\n".join(sections)


def _format_examples(examples: Iterable[str]) -> str | None:
    """Return the help's section of examples, if any. They are not wrapped, so that they can be pasted."""
    lines = [f"  {PROGRAM} {example}" for example in examples]
    if not lines:
        return None
    heading = "example:" if len(lines) == 1 else "examples:"
    return "\n".join([heading, *lines])


def _wrap(text: str, prefix: str = "") -> str:
    """Wrap `text` to the terminal's width. The first line starts with `prefix`, and the rest are indented as far."""
    width = max(shutil.get_terminal_size().columns - _RIGHT_MARGIN, _MIN_TEXT_WIDTH)
    indent = " " * len(prefix)
    return textwrap.fill(text, width, initial_indent=prefix, subsequent_indent=indent, break_on_hyphens=False)
