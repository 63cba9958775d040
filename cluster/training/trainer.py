"""This module gets families trained for all the tasks of a sweep, each family once, and in stacks.

A family is one variable of a deep SCM with its parents, and a stack is a set of similar families that are trained
together. Tasks call `Trainer.train` from many threads, and wait. A background thread gathers their families into
stacks, and starts one thread for each stack, which waits for a worker to train it. One condition variable guards all
the state that these threads share.
"""

import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from causal_tasks.dscm.family import Family, FittedMechanism, group_into_stacks
from causal_tasks.dscm.storage.family_store import FamilyStore
from cluster.resources import Resources
from cluster.task import Failure, TaskError

TrainingResult = list[FittedMechanism] | Failure

# Families wait for others to share a stack with, until no request has come for this long.
_QUIET_SECONDS = 0.05
# Under a steady stream of requests, they wait this long in all.
_MAX_GATHERING_SECONDS = 0.5
# Workers are released when no request has come for this long.
_IDLE_SECONDS = 60
# A data-parallel image counts as this many busy workers, so that nothing starts beside it.
_ALL_WORKERS = 2**30
_MAX_TIMER_SECONDS = 1e8
# A status is sent like a worker's message, but belongs to no batch.
_NO_BATCH = -1


@dataclass(frozen=True)
class TrainingOptions:
    """`TrainingOptions` hold the `trainers` section of a spec, and the time limit.

    Attributes:
        gpus: The number of GPUs to train on, or "auto".
        gpu_fraction: The share of a GPU that each worker reserves.
        image_workers: The number of workers that train each image together, if images are trained that way.
        storage: The folder or URI for the checkpoints of those workers.
        seconds: The time limit for each family's share of a stack.
    """

    gpus: int | str = "auto"
    gpu_fraction: float = 1
    image_workers: int | None = None
    storage: str | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class TrainingStatus:
    """A `TrainingStatus` tells the driver how training is going.

    Attributes:
        trained: The number of families that have been trained.
        missed_gpus: Whether a worker that had a GPU reserved has trained on its CPU.
        unplaced: The resources of the work that is waiting for a node.
    """

    trained: int = 0
    missed_gpus: bool = False
    unplaced: list[Resources] = field(default_factory=list)


def train_with_time_limit(families: Sequence[Family], device: str, seconds: float | None) -> TrainingResult:
    """Train one stack, and stop once it has taken `seconds` for each family. Call this in a worker's main thread."""
    from causal_tasks.dscm.training.devices import choose_device
    from causal_tasks.dscm.training.families import train_stack

    def stop(*_: object) -> None:
        raise TaskError(Failure.timeout(seconds or 0))

    # Training is a loop of short steps, so a signal can stop it, and the worker survives.
    signal.signal(signal.SIGALRM, stop)
    stack_seconds = min(seconds * len(families) + 1, _MAX_TIMER_SECONDS) if seconds else 0
    signal.setitimer(signal.ITIMER_REAL, stack_seconds)
    try:
        return train_stack(families, choose_device(device))
    except Exception as error:
        return Failure.from_error(error)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Trainer(ABC):
    """A `Trainer` is the only writer of the workspace's store of families. Subclasses supply the workers.

    Args:
        folder: The workspace.
        options: The options for training.
        send: A function that takes a batch number and each new status to the driver.
    """

    def __init__(self, folder: Path, options: TrainingOptions, send: Callable[[int, TrainingStatus], None]) -> None:
        self._store = FamilyStore(folder, write=True)
        self._options = options
        self._send = send
        self._status = TrainingStatus()
        self._condition = threading.Condition()
        self._is_closed = False
        # These families are in no stack yet.
        self._queued: dict[str, Family] = {}
        # Each family that is queued or in training has a future, which gives its failure or None.
        self._futures: dict[str, Future[Failure | None]] = {}
        self._busy_workers = 0
        self._first_queued_at = 0.0
        self._last_request_at = 0.0
        threading.Thread(target=self._gather_stacks, daemon=True).start()

    @abstractmethod
    def _count_workers(self) -> int:
        """Return how many stacks may be in training at once."""

    @abstractmethod
    def _train_on_worker(self, stack: Sequence[Family]) -> TrainingResult:
        """Have a worker train the stack, and wait for the result."""

    def _release_workers(self) -> None:  # noqa: B027
        """Give up any workers that the trainer holds. None of them is busy when this is called."""

    def train(self, families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
        """Return each family's fit, and whether this call was the first to need it. Any thread may call this.

        Raises:
            TaskError: If one of the families cannot be trained.
        """
        with self._condition:
            new_families = {
                family.key: family
                for family in families
                if family.key not in self._futures and family.key not in self._store
            }
            self._last_request_at = time.monotonic()
            if not self._queued:
                self._first_queued_at = self._last_request_at
            self._queued |= new_families
            self._futures |= {key: Future() for key in new_families}
            futures = [self._futures[family.key] for family in families if family.key in self._futures]
        for future in futures:
            if failure := future.result():
                raise TaskError(failure)
        with self._condition:
            return [(self._store[family.key], family.key in new_families) for family in families]

    def close(self) -> None:
        """Close the store. Callers that are still waiting get an error."""
        with self._condition:
            self._is_closed = True
            self._store.__exit__()
            for future in self._futures.values():
                future.cancel()

    def _gather_stacks(self) -> None:
        """Start stacks whenever the queued families have waited long enough, until the trainer is closed."""
        while not self._is_closed:
            with self._condition:
                self._condition.wait(_QUIET_SECONDS)
                now = time.monotonic()
                quiet_seconds = now - self._last_request_at
                is_due = quiet_seconds > _QUIET_SECONDS or now - self._first_queued_at > _MAX_GATHERING_SECONDS
                if self._queued and is_due:
                    self._start_stacks()
                elif not self._busy_workers and quiet_seconds > _IDLE_SECONDS:
                    self._release_workers()

    def _is_data_parallel(self, family: Family) -> bool:
        return bool(self._options.image_workers) and family.is_image

    def _start_stacks(self) -> None:
        """Start a stack for each free worker. The caller must hold the lock."""
        free_workers = self._count_workers() - self._busy_workers
        image = next(filter(self._is_data_parallel, self._queued.values()), None)
        if image is None:
            for stack in group_into_stacks(self._queued.values(), free_workers)[: max(free_workers, 0)]:
                self._start_stack(stack, workers=1)
        elif not self._busy_workers:
            # An image on several workers has them all to itself.
            self._start_stack([image], workers=_ALL_WORKERS)

    def _start_stack(self, stack: Sequence[Family], workers: int) -> None:
        self._busy_workers += workers
        families = [self._queued.pop(family.key) for family in stack]
        threading.Thread(target=self._train_then_free_workers, args=(families, workers), daemon=True).start()

    def _train_then_free_workers(self, stack: Sequence[Family], workers: int) -> None:
        try:
            self._train_and_store(stack)
        finally:
            with self._condition:
                self._busy_workers -= workers
                self._condition.notify()

    def _train_and_store(self, stack: Sequence[Family]) -> None:
        """Train a stack, store its fits, and only then wake the callers that wait for them."""
        try:
            result = self._train_on_worker(stack)
            if not isinstance(result, Failure):
                with self._condition:
                    self._store.add({family.key: fitted for family, fitted in zip(stack, result, strict=True)})
                    self._update_status(trained=self._status.trained + len(stack))
        except Exception as error:
            result = Failure.from_error(error)
        failure = result if isinstance(result, Failure) else None
        if failure and failure.status != "blocked" and len(stack) > 1 and not self._is_closed:
            # Train each family alone, so that only the tasks that need the faulty one fail.
            for family in stack:
                self._train_and_store([family])
            return
        with self._condition:
            if not self._is_closed:
                for family in stack:
                    self._futures.pop(family.key).set_result(failure)

    def _update_status(self, **changes: Any) -> None:
        """Change fields of the status, and tell the driver if that made a difference."""
        with self._condition:
            status = replace(self._status, **changes)
            if status != self._status:
                self._status = status
                self._send(_NO_BATCH, status)
