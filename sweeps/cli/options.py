"""Advice that names a spec's keys, put in terms of a command's options."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from causal_tasks.errors import InputError
from sweeps.cli.output import say

_OPTIONS = (
    "exclude|missing|decimal|sheet|encoding|time|group|intervened|of|on|graph|method|reference|scale|where|by|cluster"
)


def with_options(message: str) -> str:
    message = re.sub(r"`(test|detrend|feedback|robust): (\w+)`", r"`--set \1=\2`", message)
    return re.sub(f"`({_OPTIONS})`", r"`--\1`", message.replace("`time: rows`", "`--time rows`"))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("warning: " * (record.levelno >= logging.WARNING) + with_options(record.getMessage()))


@contextmanager
def advising_options() -> Iterator[None]:
    """Reword the errors and warnings raised within, and show their progress."""
    library, handler = logging.getLogger("causal_tasks"), _Messages(logging.INFO)
    logging.getLogger("causal_tasks.progress").setLevel(logging.INFO)
    library.addHandler(handler)
    try:
        yield
    except InputError as error:
        raise InputError(with_options(str(error))) from None
    finally:
        library.removeHandler(handler)
