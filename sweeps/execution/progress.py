"""This module draws the one line of progress that a running sweep shows."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweeps.execution.forecast.schedule import Schedule
from sweeps.tasks.trial import Trial

_LOG_EVERY_SECONDS = 15
_BAR_WIDTH = 16


def format_time_left(started_at: float, done: int, left: int) -> str:
    """Format the time that `left` items will take, given that `done` items were finished since `started_at`."""
    return _format_seconds_left((time.monotonic() - started_at) * left / done)


def _format_seconds_left(seconds: float) -> str:
    return f"{timedelta(seconds=round(seconds))} left"


class Progress(AbstractContextManager["Progress"]):
    """A `Progress` line is redrawn in place on a terminal. Elsewhere it is printed as a plain line now and then.

    Args:
        total: The number of trials in the sweep.
        reused: The number that succeeded in an earlier run.
        failed: The number that failed in an earlier run, and are not run again.
        shown: Whether to show anything.
        unit: The word for what is counted.
        schedule: The model of how long the trials take, which gives the time left. Without one, the items that are
            left are taken to be as long as those that are done.
    """

    def __init__(
        self,
        total: int,
        reused: int,
        failed: int,
        shown: bool = True,
        unit: str = "trials",
        schedule: Schedule | None = None,
    ) -> None:
        self.schedule = schedule
        self.total = total
        self.reused = reused
        self.failed = failed
        self.done = 0
        self.blocked = 0
        self._unit = unit
        self._to_run = total - reused - failed
        self._ran = 0
        self._note = ""
        self._console = Console(stderr=True, quiet=not shown)
        self._is_live = self._console.is_interactive
        self._live = Live(console=self._console, get_renderable=self._render, redirect_stdout=False)
        self._started_at = time.monotonic()
        self._logged_at = self._started_at

    def __enter__(self) -> "Progress":
        if self._is_live:
            self._live.start(refresh=True)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._note = ""
        if self._is_live:
            self._live.stop()
        elif error_type is None or self._ran:
            self._log()

    def note(self, activity: str) -> None:
        """Show what else is happening, at the end of the line."""
        self._note = activity
        self._log_if_due()

    def start_clock(self) -> None:
        """Clear the note, and base the estimate of the time left on the time from now on."""
        self._note = ""
        self._started_at = time.monotonic()

    def advance(self, statuses: Counter[str]) -> None:
        """Count trials that have just ended, given their numbers by status."""
        self.done += statuses["ok"]
        self.blocked += statuses["blocked"]
        self.failed += statuses.total() - statuses["ok"] - statuses["blocked"]
        self._ran += statuses.total()
        self._log_if_due()

    def skip(self, trials: Sequence[Trial]) -> None:
        """Take trials out of the total and the time left. They must be among those to run, and never be dispatched."""
        self.total -= len(trials)
        self._to_run -= len(trials)
        if self.schedule:
            self.schedule.skip(trials)

    def _format_line(self) -> str:
        left = self._to_run - self._ran
        counts = f"{self.done} done, {self.reused} reused, {self.failed} failed"
        parts = [f"{self.total - left}/{self.total} {self._unit}: {counts}"]
        if self.blocked:
            parts.append(f"{self.blocked} blocked")
        if left and self.schedule:
            if self.schedule.seconds_left is not None:
                parts.append(_format_seconds_left(self.schedule.seconds_left))
        elif left and self._ran:
            parts.append(format_time_left(self._started_at, self._ran, left))
        if note := self._note:
            parts.append(note)
        return ", ".join(parts)

    def _render(self) -> Table:
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=self.total, completed=self.total - self._to_run + self._ran, width=_BAR_WIDTH)
        row.add_row(bar, Text(self._format_line()))
        return row

    def _log_if_due(self) -> None:
        if not self._is_live and time.monotonic() - self._logged_at > _LOG_EVERY_SECONDS:
            self._log()

    def _log(self) -> None:
        self._logged_at = time.monotonic()
        self._console.print(Text(self._format_line()), soft_wrap=True)
