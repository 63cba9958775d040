"""This module shows how far one long run has come."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

# A progress callback takes a description of the current work, and the share of that work which is done.
Progress = Callable[[str, float], None]

_logger = logging.getLogger(__name__)
# A run that ends sooner than this shows nothing.
_QUIET_SECONDS = 2
_SECONDS_BETWEEN_LOG_LINES = 10


def ignore_progress(work: str, share: float) -> None:
    """Ignore a report of progress."""


@contextmanager
def display_progress() -> Iterator[Progress]:
    """Yield a callback that draws a bar in a terminal or a notebook, and elsewhere logs a line now and then.

    A short run shows nothing.
    """
    next_report_time = time.monotonic() + _QUIET_SECONDS

    @cache
    def open_bar() -> Progress | None:
        from rich import console, progress

        screen = console.Console(stderr=True)
        if not (screen.is_terminal or screen.is_jupyter):
            return None
        bar = stack.enter_context(progress.Progress(console=screen, transient=True, redirect_stdout=False))
        task = bar.add_task("", total=1)
        return lambda work, share: bar.update(task, description=work, completed=share)

    def report(work: str, share: float) -> None:
        nonlocal next_report_time
        if time.monotonic() < next_report_time:
            return
        if update_bar := open_bar():
            update_bar(work, share)
        else:
            _logger.info("%s: %.0f%%", work, 100 * share)
            next_report_time = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES

    with ExitStack() as stack:
        yield report
