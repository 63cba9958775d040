"""Advice that names a spec's keys, put in terms of a command's options."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from causal_tasks.errors import InputError
from sweeps.cli.printing.output import say

_OPTIONS = (
    "exclude|missing|decimal|sheet|encoding|time|group|intervened|of|on|graph|method|reference|scale|where|by|cluster"
)


def with_options(message: str) -> str:
    message = re.sub(r"`(test|detrend|feedback|robust): (\w+)`", r"`--set \1=\2`", message)
    return re.sub(f"`({_OPTIONS})`", r"`--\1`", message.replace("`time: rows`", "`--time rows`"))


class _Messages(logging.Handler):
    """A table may be loaded several times, so a warning is shown only once."""

    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__(logging.INFO)
        self._reword = reword
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = self._reword(record.getMessage())
        if record.levelno < logging.WARNING:
            say(message)
        elif message not in self._warned:
            self._warned.add(message)
            say(f"warning: {message}")


@contextmanager
def advising_options(reword: Callable[[str], str] = with_options) -> Iterator[None]:
    """Reword the errors and warnings raised within, and show their progress."""
    library = logging.getLogger("causal_tasks")
    handler = _Messages(reword)
    logging.getLogger("causal_tasks.runtime.progress").setLevel(logging.INFO)
    library.addHandler(handler)
    try:
        yield
    except InputError as error:
        raise InputError(reword(str(error))) from None
    finally:
        library.removeHandler(handler)
