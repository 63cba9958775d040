"""This module copies a sweep to MLflow in the background. The ledger is the truth, so MLflow failing stops nothing."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from causal_tasks.io.workspace_folder import FolderWatch, WorkspaceMoved
from dashboards.addresses import remove_credentials
from dashboards.mlflow.ownership import Owner
from dashboards.mlflow.runs import RUNNING, Run
from dashboards.mlflow.store import Tracking, use_mlflow_settings
from dashboards.mlflow.ui.pages import TRIALS_PART, PageLocation

if TYPE_CHECKING:
    from dashboards.mlflow.experiment import Destination, Experiment

ExperimentTags = Callable[[PageLocation], Mapping[str, str]]
# A run is built only when its turn comes, so that a long backlog takes little memory. It may be built more than once.
LazyRun = Callable[[], Run]

# A transaction takes no further run after this long, so that summaries and Ctrl-C wait little.
_BATCH_SECONDS = 1
# During an outage, each pause is a second longer than the last, up to this.
_MAX_OUTAGE_PAUSE_SECONDS = 15
_REFUSAL_PAUSE_SECONDS = 30
_RETRY_PAUSE_SECONDS = 0.3
_IDLE_POLL_SECONDS = 0.2
_ABANDON_WAIT_SECONDS = 2
_ATTEMPTS_AFTER_CLOSE = 3
# A message is cut to the first length before credentials are removed from it, and to the second afterwards.
_MAX_SCANNED_ERROR_LENGTH = 2000
_MAX_ERROR_LENGTH = 300
_MAX_RUN_NAME_IN_ERROR = 80
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MirrorStatus:
    """A `MirrorStatus` says how far a mirror has come.

    Attributes:
        backlog: The number of writes that still wait, including those that were refused.
        written: The number of writes that have succeeded.
        error: The cause of the present outage, or None if there is none.
        refusal: The cause of the latest failure of a single write, or None if none has failed.
        experiment_ids: The id of each experiment that has been opened, by name.
    """

    backlog: int = 0
    written: int = 0
    error: str | None = None
    refusal: str | None = None
    experiment_ids: Mapping[str, str] = field(default_factory=dict)


class _PendingRun(NamedTuple):
    part: str
    build: LazyRun


class _PendingAction(NamedTuple):
    """A `_PendingAction` changes an experiment as a whole. One that only tidies it does not create it."""

    part: str
    act: Callable[["Experiment"], None]
    only_tidies: bool


_PendingWrite = _PendingRun | _PendingAction


class Mirror:
    """A `Mirror` writes a sweep's runs to MLflow from a thread of its own.

    Trials go to the experiment `name`. Other runs go ahead of them, to `name/PART`. The mirror keeps trying through an
    outage, and gives up only after `close`. A run that fails while MLflow answers is set aside, and is tried again when
    the others are done.

    Args:
        tracking: The store to write to.
        name: The sweep's name.
        predates_marks: Whether the sweep was already run by a release that set no marks. See `Owner`.
        refill: A function that may queue more. The mirror's thread calls it between any two transactions.
    """

    def __init__(
        self, tracking: Tracking, name: str, predates_marks: bool = False, refill: Callable[[], None] = lambda: None
    ) -> None:
        self._tracking = tracking
        self._name = name
        self._refill = refill
        self._owner = Owner(tracking, predates_marks)
        self._folder_watch = FolderWatch(tracking.folder)
        self._priority_queue: deque[_PendingWrite] = deque()
        self._trial_queue: deque[_PendingWrite] = deque()
        self._refused_writes: list[_PendingWrite] = []
        self._last_refusal_time = 0.0
        # Batches grow while they succeed. After a failure they start again from one run, which finds a faulty one.
        self._batch_size = 1
        self._closed = threading.Event()
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._run_thread, name="mlflow-mirror", daemon=True)
        self._destination: Destination | None = None
        self._experiments: dict[str, Experiment] = {}
        self._experiment_ids: dict[str, str] = {}
        self._error: str | None = None
        self._refusal: str | None = None
        self._written = 0

    @property
    def status(self) -> MirrorStatus:
        """The status says how far the mirror has come."""
        backlog = len(self._priority_queue) + len(self._trial_queue) + len(self._refused_writes)
        return MirrorStatus(backlog, self._written, self._error, self._refusal, self._experiment_ids.copy())

    @property
    def has_priority_work(self) -> bool:
        """This is true while anything waits that goes ahead of the trials."""
        return bool(self._priority_queue)

    def start(self) -> None:
        """Start the thread, unless it has been started already."""
        if self._thread.ident is None:
            self._thread.start()

    def add_trials(self, runs: Iterable[LazyRun]) -> None:
        """Queue the runs of trials."""
        self._trial_queue.extend([_PendingRun(TRIALS_PART, run) for run in runs])

    def add(self, part: str, runs: Iterable[LazyRun]) -> None:
        """Queue runs for a part of the sweep, such as `summary`, ahead of the trials."""
        self._priority_queue.extend([_PendingRun(part, run) for run in runs])

    def add_experiment_tags(self, part: str, tags: ExperimentTags) -> None:
        """Queue the tags of a part's experiment, ahead of the trials."""
        self._priority_queue.append(_PendingAction(part, lambda experiment: experiment.write_tags(tags), False))

    def keep_only(self, part: str, list_identities: Callable[[], Collection[str]]) -> None:
        """Queue the deletion of a part's runs, except those whose identities the function then returns."""
        action = _PendingAction(part, lambda experiment: experiment.delete_other_runs(list_identities()), True)
        self._priority_queue.append(action)

    def close(self) -> None:
        """Say that no more runs will come, except from one more call of `refill`."""
        self._closed.set()

    def wait(self, seconds: float | None) -> bool:
        """Wait for at most that long, and return whether the mirror has finished or given up."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def abandon(self) -> None:
        """Stop after the runs that are being written. The next mirror catches up with whatever is left."""
        self._is_abandoned = True
        self.close()
        if self._thread.is_alive():
            self.wait(_ABANDON_WAIT_SECONDS)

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
            try:
                self._folder_watch.check()
                self._refill()
                if queue := self._priority_queue or self._trial_queue:
                    self._write_next(queue)
                    consecutive_failures = 0
                    outage_attempts_left = _ATTEMPTS_AFTER_CLOSE
                    self._error = None
                elif is_closed and not (self._refused_writes and refusal_rounds_left):
                    self._error = None
                    return
                elif self._refused_writes and (is_closed or self._is_retry_due()):
                    if is_closed:
                        refusal_rounds_left -= 1
                    self._requeue_refused_writes()
                else:
                    self._closed.wait(_IDLE_POLL_SECONDS)
            except WorkspaceMoved:
                self._error = "the workspace was moved"
                return
            except Exception as error:
                self._error = _report_error(error)
                # A request that failed may still have been carried out, and another server may answer the next one.
                self._destination = None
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

    def _connect(self) -> "Destination":
        from dashboards.mlflow.experiment import Destination
        from dashboards.mlflow.writers.selection import open_bulk_writer

        if self._destination is None:
            client = self._tracking.open_client()
            self._destination = Destination(
                client,
                open_bulk_writer(client),
                self._owner,
                has_local_files=not self._tracking.is_server,
                find_experiment_id=self._find_experiment_id,
                check_workspace=self._folder_watch.check,
            )
        return self._destination

    def _find_experiment_id(self, part: str) -> str:
        return self._open_experiment(part).id

    def _open_experiment(self, part: str) -> "Experiment":
        from dashboards.mlflow.experiment import Experiment

        if part not in self._experiments:
            destination = self._connect()
            name = self._name_experiment(part)
            self._experiment_ids[name] = self._owner.open_experiment(destination.client, name)
            self._experiments[part] = Experiment(destination, self._experiment_ids[name])
        return self._experiments[part]

    def _write_next(self, queue: deque[_PendingWrite]) -> None:
        """Carry out the first writes of a queue, or set one aside. Raise only if MLflow does not answer.

        A write stays in the queue until it is over, so that the backlog counts it.
        """
        pending = queue[0]
        if isinstance(pending, _PendingAction):
            self._carry_out(pending)
            queue.popleft()
            return
        experiment = self._open_experiment(pending.part)
        runs = self._build_batch(queue, min(self._batch_size, experiment.batch_limit))
        if not runs:
            return
        try:
            count = experiment.write_runs(runs, deadline=time.monotonic() + _BATCH_SECONDS)
        except Exception as error:
            self._batch_size = 1
            if len(runs) == 1:
                self._recover(queue, experiment, runs[0], error)
            return
        self._batch_size = 2 * count
        self._written += count
        for _ in range(count):
            queue.popleft()

    def _carry_out(self, action: _PendingAction) -> None:
        name = self._name_experiment(action.part)
        is_open = action.part in self._experiments
        if action.only_tidies and not is_open and not self._owner.has_experiment(self._connect().client, name):
            return
        experiment = self._open_experiment(action.part)
        try:
            action.act(experiment)
        except Exception as error:
            experiment.check_connection()
            self._refuse(action, name, error)
        else:
            self._written += 1

    def _build_batch(self, queue: deque[_PendingWrite], size: int) -> list[Run]:
        """Build the first runs of a queue that go to one experiment. If the very first fails, set it aside."""
        runs: list[Run] = []
        part = queue[0].part
        for pending in list(islice(queue, size)):
            if isinstance(pending, _PendingAction) or pending.part != part:
                break
            try:
                runs.append(pending.build())
            except Exception as error:
                if not runs:
                    self._refuse(queue.popleft(), self._name_experiment(part), error)
                break
        return runs

    def _recover(self, queue: deque[_PendingWrite], experiment: "Experiment", run: Run, error: Exception) -> None:
        """Write the first run of a queue, which has failed alone, in another way. Failing that, set it aside."""
        # A run that follows something in progress needs no retry, because the final run repeats all that it holds.
        needs_retry = run.status != RUNNING
        try:
            last_error = _try_client(experiment, run, error)
        except Exception:
            # The run goes to the back, in case it is what brought MLflow down.
            if needs_retry:
                queue.append(queue[0])
            queue.popleft()
            raise
        if last_error is None:
            self._written += 1
        else:
            self._refuse(queue[0] if needs_retry else None, run.name[:_MAX_RUN_NAME_IN_ERROR], last_error)
        queue.popleft()

    def _refuse(self, retry: _PendingWrite | None, subject: str, error: Exception) -> None:
        if retry is not None:
            self._refused_writes.append(retry)
        self._refusal = f"{subject}: {_report_error(error)}"
        self._last_refusal_time = time.monotonic()


def _try_client(experiment: "Experiment", run: Run, error: Exception) -> Exception | None:
    """Give the client a run that a bulk writer has failed on, and return the last error, or None if it succeeds.

    This raises only if MLflow does not answer.
    """
    experiment.reload_run(run.identity)
    if experiment.needs_client(run):
        return error
    _report_error(error)
    try:
        experiment.write_run(run)
    except Exception as client_error:
        experiment.reload_run(run.identity)
        return client_error
    return None


def _report_error(error: Exception) -> str:
    """Log an error as one short line without credentials, and return that line."""
    message = f"{type(error).__name__}: {error}"[:_MAX_SCANNED_ERROR_LENGTH]
    line = remove_credentials(message).splitlines()[0][:_MAX_ERROR_LENGTH]
    _logger.info("Copying to MLflow failed: %s", line)
    return line
