"""This module keeps standard output for a command's data.

Anything else that is printed, for example by a plug-in, goes to standard error.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

_STDOUT = 1
_STDERR = 2
# Each open `reserve_stdout` block adds a stream to this stack, and data go to the last one.
_data_streams: list[TextIO] = []


@contextmanager
def reserve_stdout(owns_process: bool) -> Iterator[None]:
    """Let only `write_data` reach standard output within this block.

    Args:
        owns_process: Whether the process ends with the block. If so, the file descriptor is moved for good, which
            also diverts compiled code, subprocesses and whatever is printed on exit.
    """
    stream: TextIO = sys.stdout
    if owns_process and sys.stdout is sys.__stdout__:
        stream.flush()
        stream = os.fdopen(os.dup(_STDOUT), "w")
        os.dup2(_STDERR, _STDOUT)
    _data_streams.append(stream)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _data_streams.pop()


def write_data(content: bytes) -> None:
    """Write to the real standard output, at once."""
    stream = _get_data_stream()
    try:
        stream.flush()
        stream.buffer.write(content)
        stream.buffer.flush()
    except OSError:
        # Python flushes the stream once more on exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def is_data_stream_a_terminal() -> bool:
    """Return whether data go to a terminal."""
    return _get_data_stream().isatty()


def _get_data_stream() -> TextIO:
    return _data_streams[-1] if _data_streams else sys.stdout
