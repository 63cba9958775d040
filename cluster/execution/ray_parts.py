"""The parts of one trial, as Ray tasks of their own."""

import math
import pickle
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import cloudpickle
import ray

from causal_tasks.runtime.workers import Item, Job, Submit, Value, WorkerPool
from cluster.execution.limits import allocating_at_most
from cluster.execution.ray_errors import cause_of
from cluster.task import TaskError

# A core idles for about 10 ms between two of Ray's tasks.
_TASK_SECONDS, _MOST_ITEMS = 0.3, 16


class RayWorkers(WorkerPool):
    """Ray places the parts, runs a lost one again, and ends them all if the trial's own process ends.

    Args:
        count: The most parts at once.
        memory: The bytes that each may take; 0 for any.
        prepare: Makes a process ready for this run.
    """

    def __init__(self, count: int, memory: int, prepare: Callable[[], object]) -> None:
        super().__init__(count, count)
        self._memory, self._prepare = memory, prepare
        self._remote = ray.remote(num_cpus=1, max_retries=2, enable_task_events=False)(_run_part)

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Quick items go several to a task."""
        items, size = iter(items), 1
        chunks = iter(lambda: list(islice(items, size)), [])
        for values, seconds in super().map(partial(_timed_values, function), chunks):
            size = min(math.ceil(len(values) * _TASK_SECONDS / max(seconds, 1e-6)), 2 * len(values), _MOST_ITEMS)
            yield from values

    @contextmanager
    def _submitting(self, function: Callable[[Any], Any]) -> Iterator[Submit]:
        # In a list, so that a process fetches each once. Ray's own pickling would make the arrays read-only.
        references, running = [ray.put(self._prepare), ray.put(cloudpickle.dumps(function))], set[Future[Any]]()

        def submit(item: Any) -> Future[Any]:
            running.add(future := self._remote.remote(references, self._memory, item).future())
            future.add_done_callback(running.discard)
            return future

        try:
            yield submit
        finally:
            for future in running.copy():
                ray.cancel(future.object_ref, force=True)  # type: ignore[attr-defined]

    def _wait(self, futures: Collection[Future[Any]]) -> None:
        """Ray's own waiting lends this trial's CPU to the parts."""
        by_reference = {future.object_ref: future for future in futures}  # type: ignore[attr-defined]
        wait([by_reference[ray.wait(list(by_reference))[0][0]]])

    def _result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise TaskError(cause_of(error)) from None


def _timed_values(function: Callable[[Item], Value], items: list[Item]) -> tuple[list[Value], float]:
    start = time.process_time()
    return list(map(function, items)), time.process_time() - start


def _run_part(references: list[Any], memory: int, item: Any) -> tuple[Any, float]:
    job = _job(*references)
    with allocating_at_most(memory):
        return job(item)


@lru_cache(2)
def _job(prepare: Any, function: Any) -> Job:
    prepare.future().result()()
    return Job(pickle.loads(function.future().result()))
