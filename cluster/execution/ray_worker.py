"""This module holds the code that runs in Ray's worker processes.

Each entry point takes `setup`, a list that holds one reference to the run's `Setup`. Ray passes a reference in a list
as it is, so each process fetches the setup and prepares itself only once.
"""

import os
import pickle
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import ray

from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.llm.chat import Chat
from causal_tasks.runtime.workers import Workers
from cluster import software
from cluster.connection import Connection
from cluster.execution.ray_parts import RayWorkers
from cluster.execution.startup import Startup
from cluster.execution.worker import Batch, BatchOutput, run_batch, start_up
from cluster.processes.watchdog import watch_this_process
from cluster.task import Failure, Services, Task, TaskError

_prepare_lock = threading.Lock()
_SERVICE_DIED = Failure("The process of an LLM pool or of the trainer kept dying. Run again.", "blocked")


@dataclass(frozen=True)
class Setup:
    """A `Setup` holds what all the workers of a run have in common.

    Attributes:
        connection: The description of the driver's connection to Ray.
        startup: The steps that a worker takes before its first task.
        tables: References to the tables of real data, by content hash.
        inbox: The handle of the `Inbox` actor.
        max_cpus: The most CPUs that the run may use.
    """

    connection: Connection
    startup: Startup
    tables: Mapping[str, Any]
    inbox: Any
    max_cpus: int | None = None

    def fetch_table(self, content_hash: str) -> Any:
        """Return the table with that content hash from Ray's object store."""
        return fetch(self.tables[content_hash])

    def send(self, batch_number: int, content: Any) -> None:
        """Send a message to the driver, and wait until the inbox has it."""
        node = ray.get_runtime_context().get_node_id()
        fetch(self.inbox.put.remote(node, batch_number, pickle.dumps(content)))


def fetch(reference: Any) -> Any:
    """Wait for the value of a reference, and keep this task's CPU meanwhile.

    `ray.get` would lend the CPU to another task, and the node would then run more tasks than it has room for.

    Raises:
        TaskError: If the value was to come from an actor that has died.
    """
    try:
        return reference.future().result()
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayActorError:
        raise TaskError(_SERVICE_DIED) from None


def prepare_process(setup: list[Any]) -> Setup:
    """Make this process ready for a run, if it is not yet, and return the run's `Setup`.

    Raises:
        TaskError: If this node's software is not the driver's.
    """
    # Without the lock, each of an actor's threads would get its own copy of the setup, and each would start up.
    with _prepare_lock:
        return _prepare_once(*setup)


@lru_cache(1)
def _prepare_once(reference: Any) -> Setup:
    run_setup: Setup = fetch(reference)
    os.environ.update(run_setup.connection.environment)
    watch_this_process()
    if run_setup.connection.software:
        mismatch = software.describe_mismatch(run_setup.connection.software)
        if mismatch:
            raise TaskError(Failure(mismatch, "fatal"))
    return run_setup


def run_tasks(setup: list[Any], batch: Batch, keys: Sequence[str], *values: Any) -> BatchOutput:
    """Run a batch of tasks that compute.

    Args:
        setup: A list that holds the reference to the run's `Setup`.
        batch: The tasks to run.
        keys: The keys of the needed tasks that were computed elsewhere.
        *values: The value or `Failure` of each of those. Ray fetches them, since each is an argument of its own.
    """
    run_setup = prepare_process(setup)
    start_up(run_setup.startup, partial(run_setup.send, batch.number), warms_up=True)
    known_values = {key: value for key, value in zip(keys, values, strict=True) if not isinstance(value, Failure)}
    resources = batch.tasks[0].resources
    worker_count = min(resources.cpus, run_setup.max_cpus or resources.cpus)
    workers = Workers()
    if resources.is_parallel and worker_count > 1:
        workers = RayWorkers(worker_count, resources.memory_bytes, partial(_warm_up, setup))
    services = Services(run_setup.fetch_table, values=known_values, workers=workers)
    return run_batch(batch, services, run_setup.send)


def _warm_up(setup: list[Any]) -> None:
    prepare_process(setup).startup.run(warms_up=True)


def compute_value(setup: list[Any], needed: Task) -> Any:
    """Return a value that several batches need, or a `Failure`, after which each task tries to compute it itself."""
    try:
        run_setup = prepare_process(setup)
        run_setup.startup.run(warms_up=False)
        return needed.run(Services(run_setup.fetch_table))
    except Exception as error:
        return Failure.from_error(error)


def run_io_bound_tasks(setup: list[Any], batch: Batch, chats: Sequence[Chat], trainer: Any) -> BatchOutput:
    """Run a batch of I/O-bound tasks. `chats` are their LLM pools, and `trainer` is the handle of the `RayTrainer`."""

    def train(families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
        return list(fetch(trainer.train_with_setup.remote(setup, list(families))))

    run_setup = prepare_process(setup)
    start_up(run_setup.startup, partial(run_setup.send, batch.number), warms_up=False)
    return run_batch(batch, Services(run_setup.fetch_table, chats, train), run_setup.send)


class IoBoundWorker:
    """This actor runs I/O-bound tasks on its threads, so that a hundred of them cost one process."""

    def run(self, setup: list[Any], batch: Batch, chats: Sequence[Chat], trainer: Any) -> BatchOutput:
        """Run one batch on the calling thread."""
        return run_io_bound_tasks(setup, batch, chats, trainer)
