"""Running a batch of tasks in a worker, whichever executor sent it."""

import math
import pickle
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.llm.chat import Blocked
from cluster.execution.limits import allocating_at_most, exit_after
from cluster.task import Failure, Services, Task, TaskError

# By position in the batch: each task's value or `Failure`, and its seconds.
Results = dict[int, tuple[Any, float]]
_HOLDING_SECONDS = 2
_RECENT_KEPT = 3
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


@lru_cache(1)
def warm_up(prepare: Callable[[], object]) -> None:
    """Call it once in this process. Raises a fatal `TaskError` if it fails."""
    try:
        prepare()
    except Exception as error:
        remedy = "Every node needs causal-sweeps installed, and the libraries that a method of your own imports."
        raise TaskError(Failure(f"Workers cannot start: {Failure.of(error).cause} {remedy}", "fatal")) from None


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
        value = _attempt(task, replace(services, shared=shared), batch, partial(send, batch.number))
        results[position] = value, time.monotonic() - start
    # A method of the user's own may share what cannot be pickled. It then stays in this process.
    with suppress(Exception):
        return results, pickle.dumps(shared) if batch.kept_as else b""
    return results, b""


def _kept_work(batch: Batch) -> dict[str, Any]:
    shared = _recent.pop(batch.kept_as, {}) or (pickle.loads(batch.kept) if batch.kept else {})
    _recent[batch.kept_as] = shared
    for stale in list(_recent)[:-_RECENT_KEPT]:
        del _recent[stale]
    return shared


def _attempt(task: Task, services: Services, batch: Batch, send: Callable[[Any], None]) -> Any:
    resources, limit = task.resources, task.resources.seconds
    hard_limit = limit and batch.grace and limit + batch.grace

    def waiting_for(call: Callable[[Any], Any], request: Any) -> Any:
        """The hard limit of a task that waits is on each stretch between two waits."""
        exit_after(None)
        try:
            return call(request)
        except Blocked as error:
            raise TaskError(Failure.of(error)) from None
        except InputError as error:
            raise TaskError(Failure(f"The LLM {' or '.join(map(repr, task.llms))}: {error}", "fatal")) from None
        finally:
            if hard_limit and batch.reports_each:
                send({})
            exit_after(hard_limit)

    if resources.waits:
        chats = [partial(waiting_for, chat) for chat in services.chats]
        services = replace(services, chats=chats, train=partial(waiting_for, services.train), report=send)
    try:
        for needed in task.needs:
            services.value(needed)
        start = time.monotonic()
        exit_after(hard_limit)
        with allocating_at_most(resources.memory):
            value = task.run(services)
    except (Exception, SystemExit) as error:
        if isinstance(error, MemoryError) and resources.memory:
            return replace(Failure.of(error), cause=f"ran out of its {resources.memory_gb:g} GB of memory")
        return Failure.of(error)
    finally:
        exit_after(None)
    return Failure.timeout(limit) if limit and not resources.waits and time.monotonic() - start > limit else value
