"""This module shows how far long work has come, on standard error.

An entry point opens a display with `display_progress`. Code at any depth below it then reports through `track`, or
through the callback that the entry point hands down. Without an open display, as in a sweep's workers, a report does
nothing. A thread keeps the display alive while code that cannot report is running, such as another library's.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    import rich.progress

# A progress callback takes a description of the current work, and the share of that work which is done.
Progress = Callable[[str, float], None]
Item = TypeVar("Item")

_logger = logging.getLogger(__name__)
# Work that ends sooner than this shows nothing.
_QUIET_SECONDS = 2
# A line stays in a log for good, so the first comes this many times later than a bar would.
_LOG_DELAY_FACTOR = 2.5
_SECONDS_BETWEEN_LOG_LINES = 10
# Lines also lie at least this share of the time so far apart, so that an hour's work logs about thirty.
_LOG_INTERVAL_SHARE = 0.2
_TICK_SECONDS = 2


class _Status(NamedTuple):
    """A `_Status` names the current work, with the share that is done if that is known."""

    work: str
    share: float | None = None


class _Display:
    """A `_Display` draws a bar in a terminal or a notebook, and elsewhere writes a line now and then.

    Attributes:
        status: What is to be shown. Nothing is shown while its work has no name.
        is_tracking: Whether a loop is being tracked, in which case the work within that loop is not shown.
        is_hidden: Whether nothing may be shown at present.
    """

    def __init__(self, is_hidden: bool = False) -> None:
        self.status = _Status("")
        self.is_tracking = False
        self.is_hidden = is_hidden
        self._opened_at = time.monotonic()
        self._next_line_at = self._opened_at + _LOG_DELAY_FACTOR * _QUIET_SECONDS
        self._bar: rich.progress.Progress | None = None
        self._has_screen = True
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        # A callback that travels to another process shows nothing there.
        return _Display, (True,)

    def report(self, work: str, share: float) -> None:
        """Show this work and its share, unless it is part of a tracked loop."""
        if not self.is_tracking:
            self.status = _Status(work, share)
            self.refresh()

    def refresh(self) -> None:
        """Show the status, if the work has lasted long enough."""
        if self.is_hidden or time.monotonic() < self._opened_at + _QUIET_SECONDS:
            return
        with self._lock:
            status = self.status
            if self.is_hidden or not status.work or _is_turned_off():
                return
            if self._has_screen and self._bar is None:
                self._bar = _open_bar()
                self._has_screen = self._bar is not None
            if self._bar is None:
                self._log_if_due(status)
            else:
                _update_bar(self._bar, status, self._opened_at)
                # This does nothing to a bar that has started already.
                self._bar.start()

    def hide(self) -> None:
        """Take the bar off the screen, and show nothing until `is_hidden` is cleared."""
        with self._lock:
            self.is_hidden = True
            if self._bar is not None:
                self._bar.stop()
                self._bar = None

    def _log_if_due(self, status: _Status) -> None:
        now = time.monotonic()
        if now < self._next_line_at:
            return
        elapsed = now - self._opened_at
        self._next_line_at = now + max(_SECONDS_BETWEEN_LOG_LINES, _LOG_INTERVAL_SHARE * elapsed)
        amount = f"{timedelta(seconds=round(elapsed))} so far" if status.share is None else f"{status.share:.0%}"
        # A program that logs at this level gets the line with its other records.
        if _logger.isEnabledFor(logging.INFO) and _logger.hasHandlers():
            _logger.info("%s: %s", status.work, amount)
        elif sys.stderr is not None:
            sys.stderr.write(f"{status.work}: {amount}\n")


_current_display: ContextVar[_Display | None] = ContextVar("current_display", default=None)


def ignore_progress(work: str, share: float) -> None:
    """Ignore a report of progress."""


@contextmanager
def display_progress(work: str = "") -> Iterator[Progress]:
    """Show the progress of a block, and yield a callback for reporting it. A short block shows nothing.

    Within another such block, the outer display is used.

    Args:
        work: The words to show, with the time so far, while nothing more exact has been reported.
    """
    with _find_display() as display, _show_status(display, "" if display.is_tracking else work):
        yield display.report


@contextmanager
def display_interruption(work: str) -> Iterator[None]:
    """Show that this work, such as compiling, holds up whatever else is in progress, even a tracked loop."""
    with _find_display() as display, _show_status(display, work):
        yield


def track(work: str, items: Iterable[Item], total: int | None = None) -> Iterable[Item]:
    """Return the same items, and report the share that a loop has finished to the open display, if there is one.

    Where tracked loops are nested, the outermost one with several items is shown.

    Args:
        work: The words to show.
        items: The items of the loop.
        total: The number of items, or the most that there can be. It is needed if `items` has no length.
    """
    display = _current_display.get()
    if total is None and isinstance(items, Collection):
        total = len(items)
    if display is None or display.is_hidden or display.is_tracking or not total or total == 1:
        return items
    return _report_items(display, work, items, total)


def hide_progress() -> AbstractContextManager[None]:
    """Show no progress within a block, whatever it calls. This is for workers, whose driver has its own line."""
    return _replace_display(_Display(is_hidden=True))


def pause_progress() -> AbstractContextManager[None]:
    """Leave the screen to a block that asks the user questions or draws its own line. It may open a new display."""
    return _replace_display(None)


def _report_items(display: _Display, work: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    earlier_status = display.status
    was_tracking = display.is_tracking
    display.is_tracking = True
    display.status = _Status(work, 0)
    try:
        for done, item in enumerate(items, 1):
            yield item
            display.status = _Status(work, min(done / total, 1))
            display.refresh()
    finally:
        display.is_tracking = was_tracking
        display.status = earlier_status


@contextmanager
def _find_display() -> Iterator[_Display]:
    """Yield the open display, or else open one for the length of the block."""
    if display := _current_display.get():
        yield display
        return
    display = _Display()
    is_over = threading.Event()

    def keep_alive() -> None:
        while not is_over.wait(_TICK_SECONDS):
            display.refresh()

    threading.Thread(target=keep_alive, name="progress", daemon=True).start()
    token = _current_display.set(display)
    try:
        yield display
    finally:
        _current_display.reset(token)
        is_over.set()
        display.hide()


@contextmanager
def _show_status(display: _Display, work: str) -> Iterator[None]:
    """Show the work, if it has a name, and afterwards what was shown before."""
    earlier_status = display.status
    if work:
        display.status = _Status(work)
    try:
        yield
    finally:
        display.status = earlier_status


@contextmanager
def _replace_display(replacement: _Display | None) -> Iterator[None]:
    display = _current_display.get()
    was_shown = display is not None and not display.is_hidden
    if display and was_shown:
        display.hide()
    # What is hidden stays hidden, since a worker must not open a display of its own.
    token = _current_display.set(replacement if was_shown or display is None else display)
    try:
        yield
    finally:
        _current_display.reset(token)
        if display and was_shown:
            display.is_hidden = False


def _is_turned_off() -> bool:
    """Return whether the program has raised the level of this module's logger, or has disabled logging."""
    return _logger.level > logging.INFO or logging.root.manager.disable >= logging.INFO


def _open_bar() -> "rich.progress.Progress | None":
    """Return a bar for standard error, or None if that is neither a terminal nor a notebook with widgets."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    can_draw = find_spec("ipywidgets") is not None if screen.is_jupyter else screen.is_interactive
    if not can_draw:
        return None
    bar = progress.Progress(
        # The work may quote a user's names, which are not markup.
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=16),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=screen,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        get_time=time.monotonic,
    )
    bar.add_task("")
    return bar


def _update_bar(bar: "rich.progress.Progress", status: _Status, started_at: float) -> None:
    # `Progress.update` could not take a total away again, and would stop the clock at the end of the first stage.
    (task,) = bar.tasks
    task.description = status.work
    task.start_time = started_at
    task.total = None if status.share is None else 1
    task.completed = status.share or 0
