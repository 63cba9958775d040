"""Showing how far one long run has come."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

# Takes what the run is doing, and the share of that which is done.
Progress = Callable[[str, float], None]

_logger = logging.getLogger(__name__)
_QUIET_SECONDS, _SECONDS_A_LINE = 2, 10


def no_progress(work: str, share: float) -> None:
    pass


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A bar in a terminal or a notebook, and elsewhere a line in the log now and then. A short run shows nothing."""
    due = time.monotonic() + _QUIET_SECONDS

    @cache
    def bar() -> Progress | None:
        from rich import console, progress

        screen = console.Console(stderr=True)
        if not (screen.is_terminal or screen.is_jupyter):
            return None
        shown = stack.enter_context(progress.Progress(console=screen, transient=True, redirect_stdout=False))
        task = shown.add_task("", total=1)
        return lambda work, share: shown.update(task, description=work, completed=share)

    def report(work: str, share: float) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        if update := bar():
            update(work, share)
        else:
            _logger.info("%s: %.0f%%", work, 100 * share)
            due = time.monotonic() + _SECONDS_A_LINE

    with ExitStack() as stack:
        yield report
