"""This module shows the library's messages, with the keywords that they mention turned into command-line options."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from causal_tasks.errors import InputError
from sweeps.cli.printing.output import say

_KEYWORDS_WITH_FLAGS = (
    "exclude|missing|decimal|sheet|encoding|time|group|intervened|of|on|graph|method|reference|scale|where|by|cluster"
)
_METHOD_PARAMETERS = "test|detrend|feedback|robust"


def replace_keywords_with_flags(message: str) -> str:
    """Return the message with `exclude` written as `--exclude`, `test: kci` as `--set test=kci`, and so on."""
    message = re.sub(rf"`({_METHOD_PARAMETERS}): (\w+)`", r"`--set \1=\2`", message)
    message = message.replace("`time: rows`", "`--time rows`")
    return re.sub(f"`({_KEYWORDS_WITH_FLAGS})`", r"`--\1`", message)


class _MessageHandler(logging.Handler):
    """This handler prints log records. A table may be loaded several times, so it prints each warning only once."""

    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__(logging.INFO)
        self._reword = reword
        self._shown_warnings: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record's reworded message to standard error."""
        message = self._reword(record.getMessage())
        if record.levelno < logging.WARNING:
            say(message)
        elif message not in self._shown_warnings:
            self._shown_warnings.add(message)
            say(f"warning: {message}")


@contextmanager
def show_library_messages(reword: Callable[[str], str] = replace_keywords_with_flags) -> Iterator[None]:
    """Print the library's warnings within this block, and pass them and its errors through `reword`."""
    logger = logging.getLogger("causal_tasks")
    handler = _MessageHandler(reword)
    logger.addHandler(handler)
    try:
        yield
    except InputError as error:
        raise InputError(reword(str(error))) from None
    finally:
        logger.removeHandler(handler)
