"""This module prints data to standard output, and messages to standard error."""

import json
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sweeps.cli.command import PROGRAM
from sweeps.cli.printing.streams import write_data


def write(text: str) -> None:
    """Write data to standard output. The encoding is UTF-8 whatever the locale, since files are read back as that."""
    write_data(text.encode(errors="replace"))


def write_json(value: Any) -> None:
    """Write a value to standard output as indented JSON."""
    write(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table to standard output, with its columns aligned. A cell that is None is left blank."""
    from rich.cells import cell_len

    lines = [[_format_cell(cell) for cell in row] for row in (header, *rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        write("  ".join(padded).rstrip() + "\n")


def _format_cell(cell: object) -> str:
    if cell is None:
        return ""
    return "".join(character if character.isprintable() else " " for character in str(cell))


def say(message: str) -> None:
    """Write one line to standard error."""
    sys.stderr.write(f"{message}\n")


def format_command(*words: str, workspace: str | None = None) -> str:
    """Return a command line that the user can paste. It names this program in the way that it was called."""
    program = sys.argv[0]
    if not program.endswith(PROGRAM) or shutil.which(PROGRAM) == program:
        program = PROGRAM
    command = [program, *words]
    if workspace:
        command += ["--workspace", workspace]
    return shlex.join(command)
