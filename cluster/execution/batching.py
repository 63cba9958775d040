"""This module holds an executor's bookkeeping: its queues, its batches in flight, and the values that tasks share."""

import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cluster.execution.worker import Batch, BatchOutput, Notice
from cluster.resources import Resources
from cluster.task import Task

_MAX_BATCHED_TASKS = 500
# Batches grow with the number of workers, so that the driver handles about this many in a second.
_BATCHES_PER_SECOND = 25
_MIN_BATCH_SECONDS = 1
_MAX_BATCH_SECONDS = 10
# A task that is expected to take longer than this reports its result at once.
_SHORT_TASK_SECONDS = 0.5


class QueueKey(NamedTuple):
    """A `QueueKey` names a queue of tasks that are sent to workers in the same way.

    Attributes:
        resources: The resources that each task reserves.
        llm: The name of the first LLM that the tasks ask, if they ask any.
        is_isolated: Whether each task gets a process of its own. I/O-bound tasks share one process, and are isolated
            only after that process has died.
    """

    resources: Resources
    llm: str = ""
    is_isolated: bool = False


class Message(NamedTuple):
    """A `Message` carries news from a worker to the driver before the worker's batch has ended.

    Attributes:
        time: The time of the message, by the clock of the driver's node.
        node: The id of the sender's node.
        batch_number: The number of the batch that it is about.
        content: The `Results` so far, a `Notice`, a `TrainingStatus`, or a step that a task reported.
    """

    time: float
    node: str
    batch_number: int
    content: Any


@dataclass(eq=False, slots=True)
class Group:
    """A `Group` holds tasks that must go to the same worker.

    Attributes:
        tasks: The tasks, in the order in which they run.
        rank: The group's place in the order of all queues. A retry comes before the rest.
        is_retry: Whether the tasks are left over from a batch that ended early.
        crashes: The number of times that the first task has crashed its process.
        losses: The number of times that the first task was lost through no fault of its own.
    """

    tasks: list[Task]
    rank: int = -1
    is_retry: bool = False
    crashes: int = 0
    losses: int = 0


@dataclass(eq=False)
class SentBatch:
    """A `SentBatch` holds what the driver knows about a batch in flight.

    Attributes:
        queue: The queue that the batch came from.
        first_group: The group that the batch starts with.
        batch: The batch as it was sent.
        future: The future of the batch's output.
        pending: The tasks that have no result yet, by position in the batch.
        reported_at: The time at which the worker last reported results, or infinity if it has not begun.
        node: The id of the worker's node, once the worker has reported results.
        notice: The last thing that the worker said about itself since it last reported results.
        notice_at: The time of that notice.
        is_compiling: Whether the worker is compiling code, or waits for another worker that is.
        ended_at: A list that receives the time at which the future was done. The future's callback holds only this
            list, so that the future and this object form no reference cycle.
    """

    queue: QueueKey
    first_group: Group
    batch: Batch
    future: Future[BatchOutput]
    pending: dict[int, Task]
    reported_at: float = math.inf
    node: str = ""
    notice: Notice | None = None
    notice_at: float = 0
    is_compiling: bool = False
    ended_at: list[float] = field(default_factory=list)

    def take_notice(self, notice: Notice, time: float) -> None:
        """Record what the worker said about itself at that time."""
        if notice not in (Notice.COMPILING, Notice.COMPILED):
            self.notice = notice
            self.notice_at = time
            return
        self.is_compiling = notice is Notice.COMPILING
        # The worker starts a running task's time limit afresh, so the driver does too.
        if math.isfinite(self.reported_at):
            self.reported_at = time


class BatchSizer:
    """A `BatchSizer` learns how long each class of task takes, and fills batches with tasks that are short."""

    def __init__(self) -> None:
        self._seconds_by_class: dict[Hashable, float] = {}

    def record(self, task: Task, seconds: float) -> None:
        """Learn from a finished task. A slow task raises the estimate at once, and is forgotten only gradually."""
        duration_class = task.duration_class
        estimate = self._seconds_by_class.get(duration_class, 0)
        self._seconds_by_class[duration_class] = max(seconds, 0.7 * estimate + 0.3 * seconds)

    def has_long_tasks(self, group: Group) -> bool:
        """Return whether the group's tasks are expected to be long. Retries and unknown classes count as long."""
        return self._estimate_seconds(group) > _SHORT_TASK_SECONDS * len(group.tasks)

    def take_extra_tasks(
        self, first_group: Group, queued: deque[Group], workers: int, must_go_alone: Callable[[Group], object]
    ) -> list[Task]:
        """Remove short groups from the front of `queued`, and return their tasks to be sent with `first_group`.

        A batch takes at most half of one worker's share of the queue, so that all workers finish at about the same
        time. It stops at a group for which `must_go_alone` is true.
        """
        if must_go_alone(first_group):
            return []
        max_seconds = min(max(workers / _BATCHES_PER_SECOND, _MIN_BATCH_SECONDS), _MAX_BATCH_SECONDS)
        max_groups = len(queued) // (2 * workers)
        seconds = self._estimate_seconds(first_group)
        tasks: list[Task] = []
        for _ in range(max_groups):
            seconds += self._estimate_seconds(queued[0])
            if seconds > max_seconds or len(tasks) > _MAX_BATCHED_TASKS or must_go_alone(queued[0]):
                break
            tasks += queued.popleft().tasks
        return tasks

    def _estimate_seconds(self, group: Group) -> float:
        if group.is_retry:
            return math.inf
        return self._seconds_by_class.get(group.tasks[0].duration_class, math.inf) * len(group.tasks)


class SharedValues:
    """`SharedValues` hold references to values, such as data sets, that tasks in several batches need.

    A reference is dropped when the last task that needs it finishes. With `keeps_work` it stays for later tasks.
    """

    def __init__(self, keeps_work: bool) -> None:
        self._keeps_work = keeps_work
        self._user_counts: Counter[str] = Counter()
        self._references: dict[str, Any] = {}

    def add_user(self, task: Task) -> None:
        """Count a submitted task as a user of the values that it needs."""
        self._user_counts.update(needed.key for needed in task.needs)

    def remove_user(self, task: Task) -> None:
        """Stop counting a finished task, and drop the references that no other task needs."""
        for needed in task.needs:
            self._user_counts[needed.key] -= 1
            if not self._user_counts[needed.key] and not self._keeps_work:
                del self._user_counts[needed.key]
                self._references.pop(needed.key, None)

    def share(self, tasks: Iterable[Task], compute: Callable[[Task], Any]) -> dict[str, Any]:
        """Return references, by key, to the values that both this batch and other batches need.

        Args:
            tasks: The tasks of one batch. The batch computes for itself the values that are not returned.
            compute: A function that starts computing a needed task, and returns a reference to its value or None.
        """
        needs = [needed for task in tasks for needed in task.needs]
        users_in_batch = Counter(needed.key for needed in needs)
        needs_by_key = {needed.key: needed for needed in needs}
        for key, needed in needs_by_key.items():
            has_other_users = self._user_counts[key] > users_in_batch[key]
            if key not in self._references and (has_other_users or self._keeps_work):
                self._references[key] = compute(needed)
        return {key: self._references[key] for key in needs_by_key if self._references.get(key)}

    def forget(self, tasks: Iterable[Task]) -> None:
        """Drop the references that these tasks need, since the values may have been lost."""
        for task in tasks:
            for needed in task.needs:
                self._references.pop(needed.key, None)

    def forget_all(self) -> None:
        """Drop every reference."""
        self._references.clear()
