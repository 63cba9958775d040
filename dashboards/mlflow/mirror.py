"""Copying a sweep to MLflow in the background. The ledger is the truth, so MLflow failing stops nothing."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from causal_tasks.io.workspace_folder import FolderWatch, WorkspaceMoved
from dashboards.addresses import without_credentials
from dashboards.mlflow.ownership import Owner
from dashboards.mlflow.runs import RUNNING, Run
from dashboards.mlflow.store import Tracking, use_mlflow_settings
from dashboards.mlflow.ui.pages import Place

# A run is made only when its turn comes, so that a long backlog is small.
# In its place may come what gives the experiment's own tags.
ExperimentTags = Callable[[Place], Mapping[str, str]]
LazyRun = Callable[[], Run | ExperimentTags]
_LONGEST_PAUSE_SECONDS, _REFUSED_PAUSE_SECONDS = 15, 30
_LAST_ATTEMPTS = 3
_logger = logging.getLogger(__name__)


class Mirror:
    """Trials go to the experiment `name`, and the rest, ahead of them, to `name/PART`.

    It keeps trying through an outage, and gives up only after `close`. `error` is set during one. A run that fails
    while MLflow answers is set aside, with its cause in `refusal`, and tried again when the others are done.
    `predates_marks` is as for `Owner`.
    """

    def __init__(self, tracking: Tracking, name: str, predates_marks: bool = False) -> None:
        self._tracking, self._name = tracking, name
        self._owner = Owner(tracking, predates_marks)
        self._watch = FolderWatch(tracking.folder)
        self._parts: deque[tuple[str, LazyRun]] = deque()
        self._trials: deque[tuple[str, LazyRun]] = deque()
        self._refused: list[tuple[str, LazyRun]] = []
        self._last_refusal = 0.0
        self._closed, self._abandoned, self._held_until = threading.Event(), False, 0.0
        self._thread = threading.Thread(target=self._copy, name="mlflow-mirror", daemon=True)
        self._experiments: dict[str, Any] = {}
        self._client: Any = None
        self.experiment_ids: dict[str, str] = {}
        self.error: str | None = None
        self.refusal: str | None = None
        self.written = 0

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def add_trials(self, runs: Iterable[LazyRun]) -> None:
        self._trials.extend([(self._name, run) for run in runs])

    def add(self, part: str, runs: Iterable[LazyRun]) -> None:
        self._parts.extend([(self._named(part), run) for run in runs])

    def describe(self, part: str, tags: ExperimentTags) -> None:
        """The trials' own experiment is the empty part."""
        self._parts.append((self._named(part), lambda: tags))

    def make_way(self, seconds: float) -> None:
        """Write nothing for that long, unless closed: the caller needs the interpreter."""
        self._held_until = time.monotonic() + seconds

    @property
    def backlog(self) -> int:
        return len(self._parts) + len(self._trials) + len(self._refused)

    def close(self) -> None:
        """Say that no more runs will come."""
        self._closed.set()

    def wait(self, seconds: float | None) -> bool:
        """Whether it has finished, or given up, within that time."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def abandon(self) -> None:
        """Stop after the run being written. Whatever is left is caught up with the next time."""
        self._abandoned = True
        self.close()
        if self._thread.is_alive():
            self.wait(2)

    def describe_damage(self) -> str | None:
        """Return what to do if the workspace's own store is damaged."""
        return self._tracking.describe_damage()

    def _copy(self) -> None:
        with use_mlflow_settings():
            self._copy_until_closed()

    def _copy_until_closed(self) -> None:
        failures, attempts_left, rounds_left = 0, _LAST_ATTEMPTS, _LAST_ATTEMPTS
        while not self._abandoned and attempts_left:
            is_closed, queue = self._closed.is_set(), self._parts or self._trials
            if is_closed and not queue and not (self._refused and rounds_left):
                return
            if not is_closed and time.monotonic() < self._held_until:
                self._closed.wait(0.2)
                continue
            try:
                self._watch.check()
                self._client = self._client or self._tracking.client()
                if queue:
                    self._write_next(queue)
                    failures, attempts_left, self.error = 0, _LAST_ATTEMPTS, None
                elif self._refused and (is_closed or time.monotonic() - self._last_refusal > _REFUSED_PAUSE_SECONDS):
                    rounds_left -= is_closed
                    time.sleep(0.3)
                    self._trials.extend(self._refused)
                    self._refused = []
                else:
                    self._closed.wait(0.05)
            except WorkspaceMoved:
                self.error = "the workspace was moved"
                return
            except Exception as error:
                self.error = _told(error)
                # A request that failed may still have been carried out, so what MLflow holds is read again.
                self._experiments.clear()
                failures += 1
                if self._closed.wait(min(failures, _LONGEST_PAUSE_SECONDS)):
                    attempts_left -= 1
                    time.sleep(0.3)

    def _named(self, part: str) -> str:
        return f"{self._name}/{part}" if part else self._name

    def _experiment(self, name: str) -> Any:
        from dashboards.mlflow.experiment import Experiment

        if name not in self._experiments:
            found = Experiment(
                self._client,
                name,
                self._owner,
                has_local_files=not self._tracking.is_server,
                sibling=lambda part: self._experiment(self._named(part)).id,
                check_place=self._watch.check,
            )
            self._experiments[name], self.experiment_ids[name] = found, found.id
        return self._experiments[name]

    def _write_next(self, queue: deque[tuple[str, LazyRun]]) -> None:
        """Raises only if MLflow does not answer."""
        name, make = queue[0]
        run, experiment = None, self._experiment(name)
        try:
            if isinstance(made := make(), Run):
                experiment.write(run := made)
            else:
                experiment.describe(made)
            self.written += 1
        except Exception as error:
            # A trial's last run repeats its steps.
            again = [] if run and run.status == RUNNING else [queue[0]]
            try:
                if run:
                    experiment.read_again(run.identity)
            except Exception:
                queue.extend(again)
                raise
            self._refused += again
            self.refusal, self._last_refusal = f"{run.name[:80] if run else name}: {_told(error)}", time.monotonic()
        finally:
            queue.popleft()


def _told(error: Exception) -> str:
    text = without_credentials(f"{type(error).__name__}: {error}"[:2000]).splitlines()[0][:300]
    _logger.info("Copying to MLflow failed: %s", text)
    return text
