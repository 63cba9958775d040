"""This module runs a batch of tasks in a worker, whichever executor sent it."""

import math
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Blocked
from causal_tasks.plug_ins.loading import find_edited_file, has_installed_sources
from causal_tasks.runtime.loading import read_working_seconds, watch_compiling
from causal_tasks.runtime.progress import hide_progress
from cluster.execution.limits import count_leaked_bytes, exit_after, limit_memory
from cluster.execution.startup import Startup
from cluster.processes.subprocesses import count_subprocess_seconds
from cluster.task import Failure, Services, Task, TaskError

# Results map each task's position in its batch to its value or `Failure`, and its seconds.
Results = dict[int, tuple[Any, float]]
# A batch ends with the results that it has not sent yet, and the pickle of the shared work to keep.
BatchOutput = tuple[Results, bytes]

# A task in a process of its own may run this long past its time limit before the process is ended.
GRACE_SECONDS = 1
# Compiling does not count towards a task's time limit. It has this limit instead, with any wait for another worker.
MAX_COMPILING_SECONDS = 600
# The results of short tasks are collected for this long before they are sent.
_REPORT_EVERY_SECONDS = 2
# A process that has leaked this share of a task's memory does not even try the task.
_MAX_LEAKED_SHARE = 0.9
_MAX_RECENT_WORK = 3
# This process holds on to the shared work that it kept last, because pickling leaves out the work's caches.
_recent_work: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Batch:
    """A `Batch` holds tasks with equal resources, which one worker runs in order.

    Attributes:
        number: The number by which the worker's messages refer to the batch.
        tasks: The tasks, by position.
        reports_each: Whether each result is sent at once. If the process dies, the driver then knows which task was
            running.
        grace_seconds: The time past a task's limit after which the process is ended, or None never to end it.
        kept_label: The label of shared work that outlives the batch, or "" if there is none.
        kept_work: The pickle of that work from an earlier batch.
    """

    number: int
    tasks: Mapping[int, Task]
    reports_each: bool
    grace_seconds: float | None
    kept_label: str = ""
    kept_work: bytes = b""


class Notice(Enum):
    """A `Notice` tells the driver about the worker itself."""

    # The worker is loading code. Its first results will show that it has finished.
    STARTING = auto()
    # The worker is about to end, to give back the memory that earlier tasks leaked. No task is to blame.
    RETIRING = auto()
    # The worker has begun to compile code, or to wait for another worker that does, and then has finished.
    COMPILING = auto()
    COMPILED = auto()


def start_up(startup: Startup, send: Callable[[Any], None], warms_up: bool) -> None:
    """Take the steps of `startup` that this worker has not taken yet, and tell the driver of them through `send`."""
    with hide_progress(), watch_compiling(partial(_announce_compiling, send, None)):
        startup.run(warms_up, announce=partial(send, Notice.STARTING))


def run_batch(batch: Batch, services: Services, send: Callable[[int, Any], None]) -> BatchOutput:
    """Run each task of a batch within its limits.

    Results are sent just before a task starts, even if there are none, so the driver also learns when it started.

    Args:
        batch: The tasks to run.
        services: The services for all of the tasks, with the needed values that are already known.
        send: A function that takes the batch's number and the content of a message to the driver.

    Returns:
        The results that were not sent, and the pickle of the shared work to keep.
    """
    results: Results = {}
    sent_at = -math.inf
    shared_label = ""
    shared = _restore_kept_work(batch) if batch.kept_label else {}
    for position, task in batch.tasks.items():
        start = time.monotonic()
        if batch.reports_each or start - sent_at > _REPORT_EVERY_SECONDS:
            send(batch.number, results)
            results = {}
            sent_at = start
        label = task.shared_work or task.key
        if not batch.kept_label and label != shared_label:
            shared_label = label
            shared = {}
        subprocess_seconds = count_subprocess_seconds() if has_installed_sources() else None
        value = _run_task(task, replace(services, shared=shared), batch, partial(send, batch.number))
        if value is Notice.RETIRING:
            send(batch.number, results)
            send(batch.number, Notice.RETIRING)
            os._exit(1)
        if failure := _check_subprocess_code(subprocess_seconds):
            value = failure
        seconds = time.monotonic() - start
        if isinstance(value, Failure):
            value = replace(value, seconds=seconds)
        results[position] = (value, seconds)
    if batch.kept_label:
        # A user's own method may share something that cannot be pickled. The work then stays in this process.
        with suppress(Exception):
            return results, pickle.dumps(shared)
    return results, b""


def _check_subprocess_code(seconds_before: float | None) -> Failure | None:
    """Return a fatal failure if a task ran subprocesses and the file of a plug-in has been edited.

    A worker runs the code that was hashed, but a process that it starts may import the file from the disk.

    Args:
        seconds_before: The CPU time of subprocesses before the task, or None if there are no plug-ins to check.
    """
    if seconds_before is None or count_subprocess_seconds() <= seconds_before:
        return None
    path = find_edited_file()
    if path is None:
        return None
    return Failure(
        f"{path} was edited during the run, and the processes that a trial started may have read the new code. "
        "Nothing of that trial was stored. Run again.",
        "fatal",
    )


def _restore_kept_work(batch: Batch) -> dict[str, Any]:
    """Return the batch's shared work, from this process if it still has it, and otherwise from the pickle."""
    shared = _recent_work.pop(batch.kept_label, {})
    if not shared:
        shared = pickle.loads(batch.kept_work) if batch.kept_work else {}
    _recent_work[batch.kept_label] = shared
    for stale_label in list(_recent_work)[:-_MAX_RECENT_WORK]:
        del _recent_work[stale_label]
    return shared


def _run_task(task: Task, services: Services, batch: Batch, send: Callable[[Any], None]) -> Any:
    """Return the task's value or failure, or `Notice.RETIRING` if it needs a fresh process."""
    resources = task.resources
    limit = resources.seconds
    hard_limit = limit + batch.grace_seconds if limit and batch.grace_seconds else None
    if resources.io_bound:
        services = _make_io_bound_services(task, services, batch, send, hard_limit)
    leaked_bytes = 0
    try:
        for needed in task.needs:
            services.get_value(needed)
        leaked_bytes = count_leaked_bytes(resources.memory_bytes)
        if leaked_bytes > _MAX_LEAKED_SHARE * resources.memory_bytes:
            return Notice.RETIRING
        start = read_working_seconds()
        exit_after(hard_limit)
        with (
            hide_progress(),
            watch_compiling(partial(_announce_compiling, send, hard_limit)),
            limit_memory(resources.memory_bytes - leaked_bytes),
        ):
            value = task.run(services)
    except (Exception, SystemExit) as error:
        # Libraries report a lack of memory in many ways, so only a task that had its whole allowance can fail.
        if leaked_bytes:
            return Notice.RETIRING
        if isinstance(error, MemoryError) and resources.memory_bytes:
            return replace(Failure.from_error(error), cause=f"ran out of its {resources.memory_gb:g} GB of memory")
        return Failure.from_error(error)
    finally:
        exit_after(None)
    if limit and not resources.io_bound and read_working_seconds() - start > limit:
        return Failure.timeout(limit)
    return value


@contextmanager
def _announce_compiling(send: Callable[[Any], None], hard_limit: float | None) -> Iterator[None]:
    """Tell the driver that the block compiles code, and start the task's hard time limit afresh once it has."""
    if hard_limit:
        exit_after(MAX_COMPILING_SECONDS)
    send(Notice.COMPILING)
    try:
        yield
    finally:
        send(Notice.COMPILED)
        if hard_limit:
            exit_after(hard_limit)


def _make_io_bound_services(
    task: Task, services: Services, batch: Batch, send: Callable[[Any], None], hard_limit: float | None
) -> Services:
    """Return services that report steps, and that lift the hard time limit during calls to an LLM or a trainer.

    The hard limit of an I/O-bound task therefore applies to each stretch of computing between two such calls.
    """

    def call_without_limit(subject: str, service: Callable[[Any], Any], request: Any) -> Any:
        exit_after(None)
        try:
            return service(request)
        except Blocked as error:
            raise TaskError(Failure.from_error(error)) from None
        except InputError as error:
            raise TaskError(Failure(f"{subject}: {error}", "fatal")) from None
        finally:
            if hard_limit and batch.reports_each:
                # Empty results restart the driver's clock for this task too.
                send({})
            exit_after(hard_limit)

    llm_names = " or ".join(map(repr, task.llms))
    chats = [partial(call_without_limit, f"The LLM {llm_names}", chat) for chat in services.chats]
    train = partial(call_without_limit, "Training", services.train)
    return replace(services, chats=chats, train=train, report=send)
