"""The one shape of work, and what comes back when it has no value. Importing this does not load Ray."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.services import train_in_this_process
from causal_tasks.dscm.family import Trainer
from causal_tasks.errors import shortened
from causal_tasks.io.disk_space import is_write_failure
from causal_tasks.llm.chat import Blocked, Chat
from causal_tasks.runtime.workers import Workers
from cluster.resources import Resources

_LONGEST_CAUSE, _LONGEST_TRACEBACK = 2000, 20_000


class Task(ABC):
    """Work whose `key` names all that determines its value.

    `llms` name the chats that it asks. Tasks with one `shared_work` label run in order in one process, and are given
    one `Services.shared`. One that `only_asks` its LLMs can be answered from their cache, without a worker.
    """

    __slots__ = ()
    only_asks: ClassVar[bool] = False
    key: str
    resources: Resources = Resources()
    llms: tuple[str, ...] = ()
    shared_work: str = ""

    @property
    def needs(self) -> Sequence["Task"]:
        """The tasks whose values it reads."""
        return ()

    @property
    def duration_class(self) -> Hashable:
        """Tasks with the same one are expected to take about equally long, so that short ones can be batched."""
        return self.key

    @abstractmethod
    def run(self, services: "Services") -> Any:
        """Compute its value. An exception fails this task alone."""


@dataclass(frozen=True)
class Services:
    """What a task may draw on. `table` gives real data by content hash, and `chats` follow the task's `llms`.

    `report` shows a step while the task runs. `values` has those of needed tasks that are known already, by key.
    What a task that waits does within `untimed()` counts towards neither its seconds nor its limit.
    """

    table: Callable[[str], Dataset]
    chats: Sequence[Chat] = ()
    train: Trainer = train_in_this_process
    report: Callable[[Any], None] = lambda step: None
    shared: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    workers: Workers = field(default_factory=Workers)
    untimed: Callable[[], AbstractContextManager[object]] = nullcontext

    def value(self, needed: Task) -> Any:
        """The value of a task in `needs`, which is computed here if it was not elsewhere."""
        if needed.key not in self.values:
            self.values[needed.key] = needed.run(self)
        return self.values[needed.key]


@dataclass(frozen=True)
class Failure:
    """Why a task has no value. It is text because exceptions do not always survive pickling.

    One that is `blocked` is not the task's fault, and one that is `fatal` ends the run, as a wrong API key does.
    """

    cause: str
    status: Literal["failed", "timeout", "blocked", "fatal"] = "failed"
    traceback: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cause", shortened(self.cause, _LONGEST_CAUSE))
        object.__setattr__(self, "traceback", shortened(self.traceback, _LONGEST_TRACEBACK))

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, TaskError):
            return error.failure
        status: Any = "blocked" if is_write_failure(error) else "failed"
        if isinstance(error, Blocked):
            return cls(str(error), "blocked")
        return cls(f"{type(error).__name__}: {error}", status, "".join(traceback.format_exception(error)))

    @classmethod
    def timeout(cls, limit: float) -> "Failure":
        return cls(f"ran past the limit of {limit:g} s", "timeout")


CRASHED = Failure("the worker process died each time it ran this trial: it crashed or ran out of memory")
LOST = Failure("Its node or its data were lost each time it ran. Check the cluster, and run again.", "blocked")
CRASHES_TO_FAIL, LOSSES_TO_BLOCK = 3, 8


class TaskError(Exception):
    """Ends a task with that failure."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure
