"""Running a batch of tasks in a worker, whichever executor sent it."""

import math
import os
import pickle
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Blocked
from causal_tasks.plug_ins.loading import find_edited_file, has_installed_sources
from cluster.execution.limits import allocating_at_most, count_leaked_bytes, exit_after
from cluster.processes.subprocesses import count_subprocess_seconds
from cluster.task import Failure, Services, Task, TaskError

# By position in the batch: each task's value or `Failure`, and its seconds.
Results = dict[int, tuple[Any, float]]
_HOLDING_SECONDS = 2
_RECENT_KEPT = 3
# A process that has leaked this share of a task's memory does not even try it.
_MOST_LEAKED_SHARE = 0.9
# The shared work that this process kept last, with the caches that pickling leaves out.
_recent: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Batch:
    """Tasks of equal resources, by position.

    One that `reports_each` result at once shows the driver which task was running if its process dies. That process
    ends `grace` seconds after a time limit, or never if it is None. `kept_as` names shared work that outlives the
    batch, and `kept` is its pickle from an earlier one.
    """

    number: int
    tasks: Mapping[int, Task]
    reports_each: bool
    grace: float | None
    kept_as: str = ""
    kept: bytes = b""


class Notice(Enum):
    """What a worker tells the driver about itself."""

    # It is loading code, and its first results will say that it has finished.
    STARTING = auto()
    # It is about to end, to give back the memory that earlier tasks leaked. No task is to blame.
    RETIRING = auto()


def run_batch(batch: Batch, services: Services, send: Callable[[int, Any], None]) -> tuple[Results, bytes]:
    """Run each task within its limits.

    Args:
        batch: What to run.
        services: For all its tasks, with the values that they need and that are known.
        send: Takes the batch's number, with `Results` so far or a task's step, to the driver.

    Returns:
        The results that were not sent, and the pickle of the work to keep.
    """
    results: Results = {}
    label, shared, sent = "", _kept_work(batch) if batch.kept_as else {}, -math.inf
    for position, task in batch.tasks.items():
        start = time.monotonic()
        if batch.reports_each or start - sent > _HOLDING_SECONDS:
            send(batch.number, results)
            results, sent = {}, start
        if not batch.kept_as and (task.shared_work or task.key) != label:
            label, shared = task.shared_work or task.key, {}
        subprocess_seconds = count_subprocess_seconds() if has_installed_sources() else math.inf
        value = _attempt(task, replace(services, shared=shared), batch, partial(send, batch.number))
        if value is Notice.RETIRING:
            send(batch.number, results)
            send(batch.number, Notice.RETIRING)
            os._exit(1)
        value = _check_subprocesses(subprocess_seconds) or value
        results[position] = value, time.monotonic() - start
    # A method of the user's own may share what cannot be pickled. It then stays in this process.
    with suppress(Exception):
        return results, pickle.dumps(shared) if batch.kept_as else b""
    return results, b""


def _check_subprocesses(seconds_before: float) -> Failure | None:
    """A worker runs the code that was hashed, but a process that it starts may import the file from the disk."""
    if math.isinf(seconds_before) or count_subprocess_seconds() <= seconds_before:
        return None
    if (path := find_edited_file()) is None:
        return None
    return Failure(
        f"{path} was edited during the run, and the processes that a trial started may have read the new code. "
        "Nothing of that trial was stored. Run again.",
        "fatal",
    )


def _kept_work(batch: Batch) -> dict[str, Any]:
    shared = _recent.pop(batch.kept_as, {}) or (pickle.loads(batch.kept) if batch.kept else {})
    _recent[batch.kept_as] = shared
    for stale in list(_recent)[:-_RECENT_KEPT]:
        del _recent[stale]
    return shared


def _attempt(task: Task, services: Services, batch: Batch, send: Callable[[Any], None]) -> Any:
    """Return the task's value or failure, or `Notice.RETIRING` if it needs a fresh process."""
    resources, limit = task.resources, task.resources.seconds
    hard_limit = limit and batch.grace and limit + batch.grace

    def waiting_for(subject: str, call: Callable[[Any], Any], request: Any) -> Any:
        """The hard limit of a task that waits is on each stretch between two waits."""
        exit_after(None)
        try:
            return call(request)
        except Blocked as error:
            raise TaskError(Failure.of(error)) from None
        except InputError as error:
            raise TaskError(Failure(f"{subject}: {error}", "fatal")) from None
        finally:
            if hard_limit and batch.reports_each:
                send({})
            exit_after(hard_limit)

    if resources.waits:
        llm = f"The LLM {' or '.join(map(repr, task.llms))}"
        chats = [partial(waiting_for, llm, chat) for chat in services.chats]
        services = replace(services, chats=chats, train=partial(waiting_for, "Training", services.train), report=send)
    leaked = 0
    try:
        for needed in task.needs:
            services.value(needed)
        leaked = count_leaked_bytes(resources.memory)
        if leaked > _MOST_LEAKED_SHARE * resources.memory:
            return Notice.RETIRING
        start = time.monotonic()
        exit_after(hard_limit)
        with allocating_at_most(resources.memory - leaked):
            value = task.run(services)
    except (Exception, SystemExit) as error:
        # Libraries report a lack of memory in many ways, so only a task that had its whole allowance is judged.
        if leaked:
            return Notice.RETIRING
        if isinstance(error, MemoryError) and resources.memory:
            return replace(Failure.of(error), cause=f"ran out of its {resources.memory_gb:g} GB of memory")
        return Failure.of(error)
    finally:
        exit_after(None)
    return Failure.timeout(limit) if limit and not resources.waits and time.monotonic() - start > limit else value
