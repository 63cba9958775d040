"""This module runs the parts of one parallel trial as Ray tasks of their own."""

import math
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import cloudpickle
import ray

from causal_tasks.runtime.loading import read_process_cpu_seconds
from causal_tasks.runtime.workers import Item, Part, PartFunction, Submit, Value, WorkerPool, compute_part
from cluster.execution.limits import limit_memory
from cluster.execution.ray_errors import diagnose_ray_error
from cluster.ray_internals import get_object_ref
from cluster.task import TaskError

# A core idles for about 10 ms between two of Ray's tasks, so each task should last much longer than that.
_TARGET_TASK_SECONDS = 0.3
_MAX_CHUNK_SIZE = 16


class RayWorkers(WorkerPool):
    """`RayWorkers` let Ray place a trial's parts, run a lost part again, and end them all if the trial's process ends.

    Args:
        count: The most parts that run at once.
        memory_bytes: The memory that each part may take, or 0 for no limit.
        prepare: A function that makes a process ready for this run.
    """

    def __init__(self, count: int, memory_bytes: int, prepare: Callable[[], object]) -> None:
        super().__init__(count, count)
        self._memory_bytes = memory_bytes
        self._prepare = prepare
        self._remote_part = ray.remote(num_cpus=1, max_retries=2, enable_task_events=False)(_run_part)

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Yield the function's value for each item, in order.

        Quick items are sent in chunks. The size of a chunk follows the time that earlier chunks took, and at most
        doubles at each step.
        """
        remaining = iter(items)
        chunk_size = 1
        # The lambda reads `chunk_size` anew for each chunk.
        chunks = iter(lambda: list(islice(remaining, chunk_size)), [])
        for values, seconds in super().map(partial(_compute_chunk, function), chunks):
            ideal_size = math.ceil(len(values) * _TARGET_TASK_SECONDS / max(seconds, 1e-6))
            chunk_size = min(ideal_size, 2 * len(values), _MAX_CHUNK_SIZE)
            yield from values

    @contextmanager
    def _start_submitting(self, function: Callable[[Any], Any]) -> Iterator[Submit]:
        # Ray passes references in a list as they are, so that a process can fetch each only once.
        # The function is pickled here, because Ray's own pickling would make its arrays read-only.
        references = [ray.put(self._prepare), ray.put(cloudpickle.dumps(function))]
        running: set[Future[Any]] = set()

        def submit(item: Any) -> Future[Any]:
            future = self._remote_part.remote(references, self._memory_bytes, item).future()
            running.add(future)
            future.add_done_callback(running.discard)
            return future

        try:
            yield submit
        finally:
            for future in running.copy():
                ray.cancel(get_object_ref(future), force=True)

    def _wait(self, futures: Collection[Future[Any]]) -> None:
        """Wait for the first future with `ray.wait`, which lends this trial's CPU to its parts."""
        futures_by_reference = {get_object_ref(future): future for future in futures}
        ready, _ = ray.wait(list(futures_by_reference))
        wait([futures_by_reference[ready[0]]])

    def _get_result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise TaskError(diagnose_ray_error(error)) from None


def _compute_chunk(function: Callable[[Item], Value], items: list[Item]) -> tuple[list[Value], float]:
    """Return the function's value for each item, and the CPU seconds that they took together."""
    start = read_process_cpu_seconds()
    values = list(map(function, items))
    return values, read_process_cpu_seconds() - start


def _run_part(references: list[Any], memory_bytes: int, item: Any) -> Part:
    def load() -> Callable[[Any], Any]:
        return partial(_run_within_memory, _load_job(*references), memory_bytes)

    return compute_part(load, item)


def _run_within_memory(job: PartFunction, memory_bytes: int, item: Any) -> Any:
    with limit_memory(memory_bytes):
        return job(item)


@lru_cache(2)
def _load_job(prepare_reference: Any, function_reference: Any) -> PartFunction:
    """Prepare this process and unpickle the function, once for all the parts that the process runs."""
    prepare = prepare_reference.future().result()
    prepare()
    return PartFunction(pickle.loads(function_reference.future().result()))
