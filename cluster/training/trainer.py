"""Getting families trained for all of a sweep's tasks: each once, and in stacks."""

import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from causal_tasks.dscm.family import Family, Fitted, stacks
from causal_tasks.dscm.storage.family_store import FamilyStore
from cluster.resources import Resources
from cluster.task import Failure, TaskError

# Families wait for others to share a stack with until none has come for the first, or for the second in all.
_QUIET_SECONDS, _GATHERING_SECONDS = 0.05, 0.5
_IDLE_SECONDS = 60
Trained = list[Fitted] | Failure


@dataclass(frozen=True)
class TrainingOptions:
    """As in a spec's `trainers`. `seconds` is the time limit for each family's share of a stack."""

    gpus: int | str = "auto"
    gpu_fraction: float = 1
    image_workers: int | None = None
    storage: str | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class TrainingStatus:
    """`missed_gpus` is true once a worker that had a GPU reserved has trained on its CPU."""

    trained: int = 0
    missed_gpus: bool = False
    unplaced: list[Resources] = field(default_factory=list)


def train_within(families: Sequence[Family], device: str, seconds: float | None) -> Trained:
    """Train one stack, in a worker's main thread. It is stopped once each family's share has taken `seconds`."""
    from causal_tasks.dscm.training.devices import choose_device
    from causal_tasks.dscm.training.families import train_stack

    def stop(*_: object) -> None:
        raise TaskError(Failure.timeout(seconds or 0))

    # Training is a loop of short steps, so a signal stops it, and the worker is spared.
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, (seconds and min(seconds * len(families) + 1, 1e8)) or 0)
    try:
        return train_stack(families, choose_device(device))
    except Exception as error:
        return Failure.of(error)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Trainer(ABC):
    """The one owner of the workspace's store of families. Many threads may call `train`."""

    def __init__(self, folder: Path, options: TrainingOptions, send: Callable[[int, TrainingStatus], None]) -> None:
        self._store, self._options, self._send = FamilyStore(folder, write=True), options, send
        self._status, self._changed, self._is_closed = TrainingStatus(), threading.Condition(), False
        self._unsent: dict[str, Family] = {}
        self._training: dict[str, Future[Failure | None]] = {}
        self._busy, self._oldest, self._latest = 0, 0.0, 0.0
        threading.Thread(target=self._gather, daemon=True).start()

    @abstractmethod
    def _workers(self) -> int:
        """How many stacks may be under way."""

    @abstractmethod
    def _run(self, stack: Sequence[Family]) -> Trained:
        """Have a worker train it, and wait."""

    def _release(self) -> None:  # noqa: B027
        """Give up the workers that it holds. None is busy."""

    def train(self, families: Sequence[Family]) -> list[tuple[Fitted, bool]]:
        """Return each family's fit, and whether this call was the first to need it.

        Raises:
            TaskError: If one of them cannot be trained.
        """
        with self._changed:
            new = {f.key: f for f in families if f.key not in self._training and f.key not in self._store}
            self._latest = time.monotonic()
            self._oldest = self._oldest if self._unsent else self._latest
            self._unsent |= new
            self._training |= {key: Future() for key in new}
            awaited = [self._training[family.key] for family in families if family.key in self._training]
        for failure in filter(None, (future.result() for future in awaited)):
            raise TaskError(failure)
        with self._changed:
            return [(self._store[family.key], family.key in new) for family in families]

    def close(self) -> None:
        """Callers that still wait get an error."""
        with self._changed:
            self._is_closed = True
            self._store.__exit__()
            for future in self._training.values():
                future.cancel()

    def _gather(self) -> None:
        while not self._is_closed:
            with self._changed:
                self._changed.wait(_QUIET_SECONDS)
                now = time.monotonic()
                if self._unsent and (now - self._latest > _QUIET_SECONDS or now - self._oldest > _GATHERING_SECONDS):
                    self._start_stacks()
                elif not self._busy and now - self._latest > _IDLE_SECONDS:
                    self._release()

    def _is_data_parallel(self, family: Family) -> bool:
        return bool(self._options.image_workers) and family.is_image

    def _start_stacks(self) -> None:
        workers = self._workers()
        chosen, weight = stacks(self._unsent.values(), workers - self._busy)[: max(workers - self._busy, 0)], 1
        # An image on several workers has them all to itself.
        if image := next(filter(self._is_data_parallel, self._unsent.values()), None):
            chosen, weight = [] if self._busy else [[image]], 2**30
        for stack in chosen:
            self._busy += weight
            threading.Thread(
                target=self._work, args=([self._unsent.pop(f.key) for f in stack], weight), daemon=True
            ).start()

    def _work(self, stack: Sequence[Family], weight: int) -> None:
        try:
            self._train(stack)
        finally:
            with self._changed:
                self._busy -= weight
                self._changed.notify()

    def _train(self, stack: Sequence[Family]) -> None:
        try:
            found = self._run(stack)
            if not isinstance(found, Failure):
                with self._changed:
                    self._store.add({family.key: fitted for family, fitted in zip(stack, found, strict=True)})
                    self._update(trained=self._status.trained + len(stack))
        except Exception as error:
            found = Failure.of(error)
        if isinstance(found, Failure) and found.status != "blocked" and len(stack) > 1 and not self._is_closed:
            # Each alone, so that only the tasks that need the family at fault fail.
            for family in stack:
                self._train([family])
            return
        with self._changed:
            for family in () if self._is_closed else stack:
                self._training.pop(family.key).set_result(found if isinstance(found, Failure) else None)

    def _update(self, **changes: object) -> None:
        with self._changed:
            if (status := replace(self._status, **changes)) != self._status:  # type: ignore[arg-type]
                self._status = status
                self._send(-1, status)
