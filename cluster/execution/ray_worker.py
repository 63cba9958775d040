"""What runs in Ray's worker processes."""

import os
import pickle
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import ray

from causal_tasks.dscm.family import Family, Fitted
from causal_tasks.llm.chat import Chat
from causal_tasks.runtime.workers import Workers
from cluster import software
from cluster.connection import Connection
from cluster.execution.ray_parts import RayWorkers
from cluster.execution.startup import Startup
from cluster.execution.worker import Batch, Notice, Results, run_batch
from cluster.processes.watchdog import watch_this_process
from cluster.task import Failure, Services, Task, TaskError

_preparing = threading.Lock()
_SERVICE_DIED = Failure("The process of an LLM pool or of the trainer kept dying. Run again.", "blocked")


@dataclass(frozen=True)
class Setup:
    """What all of a run's workers have. `tables` are references, by content hash."""

    connection: Connection
    startup: Startup
    tables: Mapping[str, Any]
    inbox: Any
    most_cpus: int | None = None

    def table(self, content_hash: str) -> Any:
        return get(self.tables[content_hash])

    def send(self, number: int, content: Any) -> None:
        get(self.inbox.put.remote(ray.get_runtime_context().get_node_id(), number, pickle.dumps(content)))


def get(reference: Any) -> Any:
    """`ray.get` would lend the task's CPU to another task meanwhile, and a node would run more than it has room for."""
    try:
        return reference.future().result()
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayActorError:
        raise TaskError(_SERVICE_DIED) from None


def prepared(reference: Any) -> Setup:
    """The `Setup` at that reference, once this process is ready for its run.

    Raises:
        TaskError: If this node's software is not the driver's.
    """
    # An actor's threads would otherwise each get a copy, and each start up.
    with _preparing:
        return _prepare(reference)


@lru_cache(1)
def _prepare(reference: Any) -> Setup:
    setup: Setup = get(reference)
    os.environ.update(setup.connection.environment)
    watch_this_process()
    if setup.connection.software and (found := software.mismatch(setup.connection.software)):
        raise TaskError(Failure(found, "fatal"))
    return setup


def run_tasks(setup: list[Any], batch: Batch, keys: Sequence[str], *values: Any) -> tuple[Results, bytes]:
    """`setup` is in a list, so that Ray passes the reference. `values` are those of needed tasks, or their failures."""
    ready = prepared(*setup)
    ready.startup.run(computes=True, announce=partial(ready.send, batch.number, Notice.STARTING))
    resources = next(iter(batch.tasks.values())).resources
    known = {key: value for key, value in zip(keys, values, strict=True) if not isinstance(value, Failure)}
    count = min(resources.cpus, ready.most_cpus or resources.cpus) if resources.spreads else 1
    workers = RayWorkers(count, resources.memory, partial(_warm, setup)) if count > 1 else Workers()
    return run_batch(batch, Services(ready.table, values=known, workers=workers), ready.send)


def _warm(setup: list[Any]) -> None:
    prepared(*setup).startup.run(computes=True)


def compute(setup: list[Any], needed: Task) -> Any:
    """A value that several batches need. If it fails, so will each task that tries again."""
    try:
        ready = prepared(*setup)
        ready.startup.run(computes=False)
        return needed.run(Services(ready.table))
    except Exception as error:
        return Failure.of(error)


def run_waiting(setup: list[Any], batch: Batch, chats: Sequence[Chat], trainer: Any) -> tuple[Results, bytes]:
    """`chats` are the handles of LLM pools, and `trainer` is the trainer's."""

    def train(families: Sequence[Family]) -> list[tuple[Fitted, bool]]:
        return list(get(trainer.train_for.remote(setup, list(families))))

    ready = prepared(*setup)
    ready.startup.run(computes=False, announce=partial(ready.send, batch.number, Notice.STARTING))
    return run_batch(batch, Services(ready.table, chats, train), ready.send)


class WaitingTasks:
    """An actor whose threads run the tasks that mostly wait, so that a hundred of them cost one process."""

    def run(self, *arguments: Any) -> tuple[Results, bytes]:
        return run_waiting(*arguments)
