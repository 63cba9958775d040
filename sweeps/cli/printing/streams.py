"""Keeping standard output for a command's data. All else that is printed, as by a plug-in, goes to standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

_STDOUT = 1
_STDERR = 2
# The last is where data go.
_reserved: list[TextIO] = []


@contextmanager
def reserve_stdout(owns_process: bool) -> Iterator[None]:
    """Let only `write_data` reach standard output within this block.

    Args:
        owns_process: Whether the process ends with the block. Its descriptor is then moved for good, which also
            diverts compiled code, subprocesses and whatever is printed on exit.
    """
    stream: TextIO = sys.stdout
    if owns_process and sys.stdout is sys.__stdout__:
        stream.flush()
        stream = os.fdopen(os.dup(_STDOUT), "w")
        os.dup2(_STDERR, _STDOUT)
    _reserved.append(stream)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved.pop()


def write_data(content: bytes) -> None:
    """Write to the real standard output, at once."""
    stream = _find_data_stream()
    try:
        stream.flush()
        stream.buffer.write(content)
        stream.buffer.flush()
    except OSError:
        # Python flushes the stream once more on exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def is_data_shown() -> bool:
    """Return whether data go to a terminal."""
    return _find_data_stream().isatty()


def _find_data_stream() -> TextIO:
    return _reserved[-1] if _reserved else sys.stdout
