"""This module copies a sweep to MLflow in the background. The ledger is the truth, so MLflow failing stops nothing."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from causal_tasks.io.workspace_folder import FolderWatch, WorkspaceMoved
from dashboards.addresses import remove_credentials
from dashboards.mlflow.ownership import Owner
from dashboards.mlflow.runs import RUNNING, Run
from dashboards.mlflow.store import Tracking, use_mlflow_settings
from dashboards.mlflow.ui.pages import PageLocation

if TYPE_CHECKING:
    from dashboards.mlflow.experiment import Experiment

ExperimentTags = Callable[[PageLocation], Mapping[str, str]]
# A run is built only when its turn comes, so that a long backlog takes little memory. A function that gives the
# experiment's own tags may come in the place of a run.
LazyRun = Callable[[], Run | ExperimentTags]

# During an outage, each pause is a second longer than the last, up to this.
_MAX_OUTAGE_PAUSE_SECONDS = 15
_REFUSAL_PAUSE_SECONDS = 30
_RETRY_PAUSE_SECONDS = 0.3
_PAUSED_POLL_SECONDS = 0.2
_IDLE_POLL_SECONDS = 0.05
_ABANDON_WAIT_SECONDS = 2
_ATTEMPTS_AFTER_CLOSE = 3
# A message is cut to the first length before credentials are removed from it, and to the second afterwards.
_MAX_SCANNED_ERROR_LENGTH = 2000
_MAX_ERROR_LENGTH = 300
_MAX_RUN_NAME_IN_ERROR = 80
_logger = logging.getLogger(__name__)


class _PendingWrite(NamedTuple):
    experiment_name: str
    build: LazyRun


class Mirror:
    """A `Mirror` writes a sweep's runs to MLflow from a thread of its own.

    Trials go to the experiment `name`. Other runs go ahead of them, to `name/PART`. The mirror keeps trying through an
    outage, and gives up only after `close`. A run that fails while MLflow answers is set aside, and is tried again when
    the others are done.

    Args:
        tracking: The store to write to.
        name: The sweep's name.
        predates_marks: Whether the sweep was already run by a release that set no marks. See `Owner`.

    Attributes:
        experiment_ids: The id of each experiment that has been opened, by name.
        error: The cause of the present outage, or None if there is none.
        refusal: The cause of the latest failure of a single run, or None if none has failed.
        written: The number of writes that have succeeded.
    """

    def __init__(self, tracking: Tracking, name: str, predates_marks: bool = False) -> None:
        self._tracking = tracking
        self._name = name
        self._owner = Owner(tracking, predates_marks)
        self._folder_watch = FolderWatch(tracking.folder)
        self._priority_queue: deque[_PendingWrite] = deque()
        self._trial_queue: deque[_PendingWrite] = deque()
        self._refused_writes: list[_PendingWrite] = []
        self._last_refusal_time = 0.0
        self._closed = threading.Event()
        self._is_abandoned = False
        self._paused_until = 0.0
        self._thread = threading.Thread(target=self._run_thread, name="mlflow-mirror", daemon=True)
        self._experiments: dict[str, Experiment] = {}
        self._client: Any = None
        self.experiment_ids: dict[str, str] = {}
        self.error: str | None = None
        self.refusal: str | None = None
        self.written = 0

    def start(self) -> None:
        """Start the thread, unless it has been started already."""
        if self._thread.ident is None:
            self._thread.start()

    def add_trials(self, runs: Iterable[LazyRun]) -> None:
        """Queue the runs of trials."""
        self._trial_queue.extend([_PendingWrite(self._name, run) for run in runs])

    def add(self, part: str, runs: Iterable[LazyRun]) -> None:
        """Queue runs for a part of the sweep, such as `summary`, ahead of the trials."""
        self._priority_queue.extend([_PendingWrite(self._name_experiment(part), run) for run in runs])

    def add_experiment_tags(self, part: str, tags: ExperimentTags) -> None:
        """Queue the tags of a part's experiment. The trials' own experiment is the part ""."""
        self._priority_queue.append(_PendingWrite(self._name_experiment(part), lambda: tags))

    def pause(self, seconds: float) -> None:
        """Write nothing for that long, unless the mirror is closed, so that the caller has the interpreter."""
        self._paused_until = time.monotonic() + seconds

    @property
    def backlog(self) -> int:
        """The backlog counts the writes that still wait, including those that were refused."""
        return len(self._priority_queue) + len(self._trial_queue) + len(self._refused_writes)

    def close(self) -> None:
        """Say that no more runs will come."""
        self._closed.set()

    def wait(self, seconds: float | None) -> bool:
        """Wait for at most that long, and return whether the mirror has finished or given up."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def abandon(self) -> None:
        """Stop after the run that is being written. The next mirror catches up with whatever is left."""
        self._is_abandoned = True
        self.close()
        if self._thread.is_alive():
            self.wait(_ABANDON_WAIT_SECONDS)

    def describe_damage(self) -> str | None:
        """Return what to do if the workspace's own store is damaged, or None if it is sound."""
        return self._tracking.describe_damage()

    def _run_thread(self) -> None:
        with use_mlflow_settings():
            self._copy_until_closed()

    def _copy_until_closed(self) -> None:
        consecutive_failures = 0
        # Both of these count down only once the mirror is closed.
        outage_attempts_left = _ATTEMPTS_AFTER_CLOSE
        refusal_rounds_left = _ATTEMPTS_AFTER_CLOSE
        while not self._is_abandoned and outage_attempts_left:
            # This is read before the queues, so that a run added just before `close` is not missed.
            is_closed = self._closed.is_set()
            queue = self._priority_queue or self._trial_queue
            if is_closed and not queue and not (self._refused_writes and refusal_rounds_left):
                return
            if not is_closed and time.monotonic() < self._paused_until:
                self._closed.wait(_PAUSED_POLL_SECONDS)
                continue
            try:
                self._folder_watch.check()
                if self._client is None:
                    self._client = self._tracking.open_client()
                if queue:
                    self._write_next(queue)
                    consecutive_failures = 0
                    outage_attempts_left = _ATTEMPTS_AFTER_CLOSE
                    self.error = None
                elif self._refused_writes and (is_closed or self._is_retry_due()):
                    if is_closed:
                        refusal_rounds_left -= 1
                    self._requeue_refused_writes()
                else:
                    self._closed.wait(_IDLE_POLL_SECONDS)
            except WorkspaceMoved:
                self.error = "the workspace was moved"
                return
            except Exception as error:
                self.error = _report_error(error)
                # A request that failed may still have been carried out, so what MLflow holds is read again.
                self._experiments.clear()
                consecutive_failures += 1
                if self._closed.wait(min(consecutive_failures, _MAX_OUTAGE_PAUSE_SECONDS)):
                    outage_attempts_left -= 1
                    time.sleep(_RETRY_PAUSE_SECONDS)

    def _is_retry_due(self) -> bool:
        return time.monotonic() - self._last_refusal_time > _REFUSAL_PAUSE_SECONDS

    def _requeue_refused_writes(self) -> None:
        time.sleep(_RETRY_PAUSE_SECONDS)
        self._trial_queue.extend(self._refused_writes)
        self._refused_writes = []

    def _name_experiment(self, part: str) -> str:
        return f"{self._name}/{part}" if part else self._name

    def _open_experiment(self, name: str) -> "Experiment":
        from dashboards.mlflow.experiment import Experiment

        if name not in self._experiments:
            experiment = Experiment(
                self._client,
                name,
                self._owner,
                has_local_files=not self._tracking.is_server,
                find_experiment_id=lambda part: self._open_experiment(self._name_experiment(part)).id,
                check_workspace=self._folder_watch.check,
            )
            self._experiments[name] = experiment
            self.experiment_ids[name] = experiment.id
        return self._experiments[name]

    def _write_next(self, queue: deque[_PendingWrite]) -> None:
        """Carry out the first write of a queue, or set it aside. Raise only if MLflow does not answer."""
        # The write stays in the queue until it is over, so that the backlog counts it.
        pending = queue[0]
        experiment = self._open_experiment(pending.experiment_name)
        run = None
        try:
            content = pending.build()
            if isinstance(content, Run):
                run = content
                experiment.write_run(run)
            else:
                experiment.write_tags(content)
            self.written += 1
        except Exception as error:
            # A step of a running trial needs no retry, because the trial's last run repeats its steps.
            is_step = run is not None and run.status == RUNNING
            try:
                if run is not None:
                    experiment.reload_run(run.identity)
            except Exception:
                if not is_step:
                    queue.append(pending)
                raise
            if not is_step:
                self._refused_writes.append(pending)
            subject = pending.experiment_name if run is None else run.name[:_MAX_RUN_NAME_IN_ERROR]
            self.refusal = f"{subject}: {_report_error(error)}"
            self._last_refusal_time = time.monotonic()
        finally:
            queue.popleft()


def _report_error(error: Exception) -> str:
    """Log an error as one short line without credentials, and return that line."""
    message = f"{type(error).__name__}: {error}"[:_MAX_SCANNED_ERROR_LENGTH]
    line = remove_credentials(message).splitlines()[0][:_MAX_ERROR_LENGTH]
    _logger.info("Copying to MLflow failed: %s", line)
    return line
