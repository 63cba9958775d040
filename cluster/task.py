"""All work takes the form of a `Task`, which ends in a value or a `Failure`. This module does not load Ray."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.services import train_in_this_process
from causal_tasks.dscm.family import Trainer
from causal_tasks.errors import shorten_text
from causal_tasks.io.disk_space import is_write_failure
from causal_tasks.llm.chat import Blocked, Chat
from causal_tasks.runtime.workers import Workers
from cluster.resources import Resources

# A task fails once it has crashed its process this many times.
MAX_CRASHES = 3
# A task is blocked once it has been lost with a node this many times.
MAX_LOSSES = 8
_MAX_CAUSE_LENGTH = 2000
_MAX_TRACEBACK_LENGTH = 20_000


class Task(ABC):
    """A `Task` is a piece of work that an executor can run anywhere.

    Attributes:
        is_llm_only: Whether the task only asks its LLMs. It can then be answered from their cache, without a
            worker.
        key: A name for everything that determines the task's value.
        resources: The resources that it reserves, and its limits.
        llms: The names of the LLMs that it asks.
        shared_work: A label for work that it shares. Tasks with the same label run in order in one process, and are
            given the same `Services.shared`.
    """

    __slots__ = ()
    is_llm_only: ClassVar[bool] = False
    key: str
    resources: Resources = Resources()
    llms: tuple[str, ...] = ()
    shared_work: str = ""

    @property
    def needs(self) -> Sequence["Task"]:
        """This task reads the values of these other tasks."""
        return ()

    @property
    def duration_class(self) -> Hashable:
        """Tasks of the same class are expected to take about equally long, so that short ones can be batched."""
        return self.key

    @abstractmethod
    def run(self, services: "Services") -> Any:
        """Compute the task's value. An exception fails this task alone."""


@dataclass(frozen=True)
class Services:
    """`Services` hold what a running task may use.

    Attributes:
        table: A function that returns a table of real data, given its content hash.
        chats: One chat for each of the task's `llms`, in the same order.
        train: A function that trains the families of a deep SCM.
        report: A function that shows a step to the driver while the task runs.
        shared: The work that tasks with the same `shared_work` label have in common.
        values: The values of needed tasks that are already known, by key.
        workers: The processes over which the task may spread its parts.
        untimed: A context manager for work that is not the task's own, such as loading code. An I/O-bound task's time
            within it counts towards neither its seconds nor its limit.
    """

    table: Callable[[str], Dataset]
    chats: Sequence[Chat] = ()
    train: Trainer = train_in_this_process
    report: Callable[[Any], None] = lambda step: None
    shared: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    workers: Workers = field(default_factory=Workers)
    untimed: Callable[[], AbstractContextManager[object]] = nullcontext

    def get_value(self, needed: Task) -> Any:
        """Return the value of a task in `needs`, and compute it here if it was not computed elsewhere."""
        if needed.key not in self.values:
            self.values[needed.key] = needed.run(self)
        return self.values[needed.key]


@dataclass(frozen=True)
class Failure:
    """A `Failure` says why a task has no value. It holds text, because exceptions do not always survive pickling.

    Attributes:
        cause: The message for the user.
        status: The kind of failure. "blocked" is not the task's fault, and "fatal" ends the whole run, as a wrong API
            key does.
        traceback: The traceback or other details, if there are any.
        seconds: The time that the task ran before it failed, or 0 if that is unknown.
    """

    cause: str
    status: Literal["failed", "timeout", "blocked", "fatal"] = "failed"
    traceback: str = ""
    seconds: float = field(default=0, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "cause", shorten_text(self.cause, _MAX_CAUSE_LENGTH))
        object.__setattr__(self, "traceback", shorten_text(self.traceback, _MAX_TRACEBACK_LENGTH))

    @classmethod
    def from_error(cls, error: BaseException) -> "Failure":
        """Return the failure that an exception stands for. An error in writing to disk only blocks the task."""
        if isinstance(error, TaskError):
            return error.failure
        status: Literal["blocked", "failed"] = "blocked" if is_write_failure(error) else "failed"
        if isinstance(error, Blocked):
            return cls(str(error), "blocked")
        return cls(f"{type(error).__name__}: {error}", status, "".join(traceback.format_exception(error)))

    @classmethod
    def timeout(cls, limit: float) -> "Failure":
        """Return the failure of a task that ran for more than `limit` seconds."""
        return cls(f"ran past the limit of {limit:g} s", "timeout")


CRASHED = Failure("the worker process died each time it ran this trial: it crashed or ran out of memory")
LOST = Failure("Its node or its data were lost each time it ran. Check the cluster, and run again.", "blocked")


class TaskError(Exception):
    """A `TaskError` ends a task with the failure that it carries."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure
