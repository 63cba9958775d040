"""What both executors do: batch short tasks, bound the work in flight, and find the task that killed a process."""

import logging
import math
import time
import uuid
from abc import abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from causal_tasks.data.dataset import Dataset
from causal_tasks.llm.settings import Llm
from cluster.execution.startup import Startup
from cluster.execution.worker import Batch, Notice, Results
from cluster.resources import WAITING, Node, Resources
from cluster.task import CRASHES_TO_FAIL, LOSSES_TO_BLOCK, LOST, Failure, Task
from cluster.training.trainer import TrainingOptions, TrainingStatus

_logger = logging.getLogger(__name__)
_POLL_SECONDS, _FEW_BATCHES = 0.1, 8
_MOST_BATCHED, _SHORT_SECONDS, _BATCHES_A_SECOND = 500, 0.5, 25
_LONGEST_BATCH_SECONDS = 10
# Of tasks that wait: enough to fill the trainers' stacks, and how many may each have a process.
_WAITING_WITHOUT_LLM, _WAITING_ALONE = 96, 4
# How long a task may compute past its limit: in a process of its own, and where threads take turns.
GRACE_SECONDS, GRACE_ON_THREADS = 1, 30
# A worker ends itself at the time limit. One that is silent this much longer is frozen or out of reach.
_SILENCE_SECONDS = 120
# Longer than the list of nodes may be stale.
_NEW_NODE_SECONDS = 5


@dataclass(frozen=True)
class ExecutorSettings:
    """`folder` is the workspace, and `llms` have the account that each one's caps apply to.

    No more than `cpus` are used. With `keeps_work`, shared work and needed values are kept for tasks that are
    submitted later. Every node must have the driver's versions of the `libraries`.
    """

    folder: Path
    tables: Mapping[str, Dataset] = field(default_factory=dict)
    llms: Mapping[str, tuple[Llm, str]] = field(default_factory=dict)
    offline: bool = False
    startup: Startup = field(default_factory=Startup)
    training: TrainingOptions | None = None
    cpus: int | None = None
    keeps_work: bool = False
    libraries: Sequence[str] = ()


class Queue(NamedTuple):
    """Tasks that wait share a process, unless they run `alone` because it died."""

    resources: Resources
    llm: str = ""
    alone: bool = False


@dataclass(eq=False, slots=True)
class Group:
    """Tasks that go to one worker. `crashes` and `losses` count how often the first was lost."""

    tasks: list[Task]
    is_retry: bool = False
    crashes: int = 0
    losses: int = 0


@dataclass(eq=False)
class _Sent:
    queue: Queue
    first: Group
    batch: Batch
    future: Future[tuple[Results, bytes]]
    pending: dict[int, Task]
    heard: float = math.inf
    node: str = ""
    # The last that its worker has said of itself, and when.
    notice: Notice | None = None
    noticed: float = 0
    # When its future was done. The callback holds only this, so that the two form no cycle.
    ended: list[float] = field(default_factory=list)


class Executor(AbstractContextManager["Executor"]):
    """Runs tasks so that none can take another down. Subclasses say how a batch reaches a worker."""

    # How long tasks that fit no node wait for one.
    node_seconds: float = 0

    def __init__(self, settings: ExecutorSettings) -> None:
        self.settings, self.training, self.unfinished = settings, TrainingStatus(), 0
        self._stack, self._numbers, self._identity = ExitStack(), count(), uuid.uuid4().hex
        self._queues: dict[Queue, deque[Group]] = defaultdict(deque)
        self._sent: dict[int, _Sent] = {}
        self._durations: dict[Hashable, float] = {}
        self._users: Counter[str] = Counter()
        self._references: dict[str, Any] = {}
        # By label: the pickle of shared work, or None while the first batch is doing it.
        self._kept: dict[str, bytes | None] = {}
        self._live: set[str] = set()
        self._unplaced: dict[Queue, float] = {}
        self._finished: list[tuple[Task, Any]] = []
        self._most_waiting = sum(self._width(Queue(WAITING, llm), {}) for llm in ("", *settings.llms))

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for sent in self._sent.values():
                self._cancel(sent.future)

    @property
    @abstractmethod
    def nodes(self) -> Sequence[Node]:
        """The resources of each live node."""

    @abstractmethod
    def _most_in_flight(self, resources: Resources, others: Mapping[Resources, int]) -> int:
        """How many batches of that shape may be sent and unanswered, beside that many of other shapes."""

    @abstractmethod
    def _start(self, batch: Batch, queue: Queue, references: Mapping[str, Any]) -> Future[tuple[Results, bytes]]:
        """Have `run_batch` called somewhere. `references` are those of `_compute`, by key."""

    @abstractmethod
    def _messages(self) -> Iterable[tuple[float, str, int, Any]]:
        """What workers have sent since the last call, each with its time, its node and its batch's number."""

    @abstractmethod
    def _cause(self, error: BaseException) -> Failure:
        """Why a batch ended early: `LOST` if no task is to blame."""

    def _compute(self, needed: Task) -> Any:
        """A reference to its value, or None to leave it to each batch that needs it."""

    def to_reservation(self, resources: Resources) -> Resources:
        """Return what a task that wants those resources reserves here."""
        return resources

    def _cancel(self, future: Future[Any]) -> None:
        future.cancel()

    @property
    def workers(self) -> int:
        """How many tasks of one CPU can run at once."""
        return int(min(Resources().room_on(self.nodes), self.settings.cpus or math.inf))

    @property
    def unplaced(self) -> list[Resources]:
        """The shapes of work that wait for a node."""
        return [queue.resources for queue in self._unplaced] + self.training.unplaced

    @property
    def starting_seconds(self) -> float:
        """How long the slowest of the workers that are loading their code has been at it."""
        starts = [sent.noticed for sent in self._sent.values() if sent.notice is Notice.STARTING]
        return time.time() - min(starts) if starts else 0

    def submit(self, tasks: Iterable[Task]) -> None:
        """Queue tasks. Each appears once in what `poll` returns."""
        groups: dict[tuple[Queue, str], list[Task]] = defaultdict(list)
        for task in tasks:
            label = task.key if task.resources.waits else task.shared_work or task.key
            groups[Queue(self.to_reservation(task.resources), task.llms[0] if task.llms else ""), label].append(task)
            self._users.update(needed.key for needed in task.needs)
            self.unfinished += 1
        for (queue, _), members in groups.items():
            self._queues[queue].append(Group(members))

    def poll(self) -> tuple[list[tuple[Task, Any]], list[tuple[Task, Any]]]:
        """Wait briefly.

        Returns:
            The tasks that finished, each with its value or `Failure`; and running tasks with the steps they reported.
        """
        self._dispatch()
        if 0 < len(self._sent) <= _FEW_BATCHES:
            wait([sent.future for sent in self._sent.values()], _POLL_SECONDS, FIRST_COMPLETED)
        elif self.unfinished:
            time.sleep(_POLL_SECONDS)
        # Before the messages are read, so that all of theirs have come.
        ended, steps = [number for number, sent in self._sent.items() if sent.ended], []
        for heard, node, number, content in self._messages():
            if isinstance(content, TrainingStatus):
                self.training = content
            elif (sent := self._sent.get(number)) and isinstance(content, dict):
                sent.heard, sent.node = heard, node
                sent.notice = None
                self._receive(sent, content)
            elif sent and isinstance(content, Notice):
                sent.notice = content
                sent.noticed = heard
            elif sent:
                steps.append((sent.first.tasks[0], content))
        for number in ended:
            self._end(self._sent.pop(number))
        self._abandon_slow_starts()
        self._abandon_silent()
        self._block_unplaced()
        # At once, so that workers go on while the caller stores what they found.
        self._dispatch()
        finished, self._finished = self._finished, []
        return finished, steps

    def _dispatch(self) -> None:
        in_flight = Counter(sent.queue for sent in self._sent.values())
        for queue, groups in self._queues.items():
            held: list[Group] = []
            most, workers = (self._width(queue, in_flight), max(self.workers, 1)) if groups else (0, 0)
            while groups and in_flight[queue] < most:
                if self._kept.get(self._kept_as(group := groups.popleft()), b"") is None:
                    held.append(group)
                else:
                    self._send(queue, group, [] if queue.resources.waits else self._companions(group, groups, workers))
                    in_flight[queue] += 1
            groups.extendleft(reversed(held))

    def _width(self, queue: Queue, in_flight: Mapping[Queue, int]) -> int:
        if not queue.resources.waits:
            others = {each.resources: n for each, n in in_flight.items() if each != queue and not each.resources.waits}
            return self._most_in_flight(queue.resources, others)
        # Enough to keep an LLM busy. More would all be left half done at a cap.
        usual = self.settings.llms[queue.llm][0].max_concurrency + 2 if queue.llm else _WAITING_WITHOUT_LLM
        return min(usual, _WAITING_ALONE) if queue.alone else usual

    def _kept_as(self, group: Group) -> str:
        label = group.tasks[0].shared_work
        return f"{self._identity} {label}" if self.settings.keeps_work and label else ""

    def _expected_seconds(self, group: Group) -> float:
        each = math.inf if group.is_retry else self._durations.get(group.tasks[0].duration_class, math.inf)
        return each * len(group.tasks)

    def _companions(self, first: Group, groups: deque[Group], workers: int) -> list[Task]:
        """Take further groups while they are short, and few enough that the workers end together."""
        tasks: list[Task] = []
        seconds, most = self._expected_seconds(first), min(max(workers / _BATCHES_A_SECOND, 1), _LONGEST_BATCH_SECONDS)
        for _ in range(0 if self._kept_as(first) else len(groups) // (2 * workers)):
            seconds += self._expected_seconds(groups[0])
            if seconds > most or len(tasks) > _MOST_BATCHED or self._kept_as(groups[0]):
                break
            tasks += groups.popleft().tasks
        return tasks

    def _send(self, queue: Queue, first: Group, companions: Sequence[Task]) -> None:
        tasks, label = dict(enumerate([*first.tasks, *companions])), self._kept_as(first)
        shares_a_process = queue.resources.waits and not queue.alone
        reports_each = not shares_a_process and self._expected_seconds(first) > _SHORT_SECONDS * len(first.tasks)
        # A batch of short tasks computes what it needs itself, which costs less than another call.
        shares_needs = reports_each and not first.is_retry and not queue.resources.waits
        references = self._shared_needs(tasks.values()) if shares_needs else {}
        kept = self._kept.setdefault(label, None) if label else None
        grace = GRACE_ON_THREADS if shares_a_process else GRACE_SECONDS
        batch = Batch(next(self._numbers), tasks, reports_each, grace, label, kept or b"")
        self._sent[batch.number] = sent = _Sent(queue, first, batch, self._start(batch, queue, references), dict(tasks))
        ended = sent.ended
        sent.future.add_done_callback(lambda _: ended.append(time.time()))

    def _shared_needs(self, tasks: Iterable[Task]) -> dict[str, Any]:
        """References to the values that other batches need too. The rest are computed within this one."""
        needs = [needed for task in tasks for needed in task.needs]
        users = Counter(needed.key for needed in needs)
        for key, needed in {needed.key: needed for needed in needs}.items():
            if key not in self._references and (self._users[key] > users[key] or self.settings.keeps_work):
                self._references[key] = self._compute(needed)
        return {key: self._references[key] for key in users if self._references.get(key)}

    def _receive(self, sent: _Sent, results: Results) -> None:
        for position, (value, seconds) in results.items():
            task = sent.pending.pop(position)
            # A slow task counts at once, and is forgotten slowly.
            known = self._durations.get(kind := task.duration_class, 0)
            self._durations[kind] = max(seconds, 0.7 * known + 0.3 * seconds)
            self._finish(task, value)

    def _finish(self, task: Task, value: Any) -> None:
        self._finished.append((task, value))
        self.unfinished -= 1
        for needed in task.needs:
            self._users[needed.key] -= 1
            if not self._users[needed.key] and not self.settings.keeps_work:
                del self._users[needed.key]
                self._references.pop(needed.key, None)

    def _end(self, sent: _Sent) -> None:
        error = sent.future.exception()
        if error is None:
            results, self._kept[sent.batch.kept_as] = sent.future.result()
            self._receive(sent, results)
        if sent.notice is Notice.RETIRING:
            self._retry(sent, LOST, is_counted=False)
            return
        # Without an error, what is still pending went with a message that was lost.
        self._retry(sent, LOST if error is None else self._cause(error))

    def _retry(self, sent: _Sent, cause: Failure, is_counted: bool = True) -> None:
        """Ray would retry the whole batch, and cannot tell whose fault it was."""
        if not sent.pending:
            return
        _logger.info("A worker or its node was lost with %d tasks. %s", len(sent.pending), cause.traceback)
        self._kept[sent.batch.kept_as] = self._kept.get(sent.batch.kept_as) or b""
        limit, is_same = sent.queue.resources.seconds, 0 in sent.pending
        again = Group(list(sent.pending.values()), True, sent.first.crashes * is_same, sent.first.losses * is_same)
        for needed in (needed for task in again.tasks for needed in task.needs):
            self._references.pop(needed.key, None)
        if cause is LOST:
            again.losses += is_counted
        elif sent.batch.reports_each and limit and sent.ended[0] - sent.heard > limit + GRACE_SECONDS:
            cause = Failure.timeout(limit)
        elif sent.batch.reports_each:
            again.crashes += 1
        if again.crashes >= CRASHES_TO_FAIL and sent.notice is Notice.STARTING and cause.status != "fatal":
            cause = self.settings.startup.describe_crash()
        if cause.status in ("timeout", "fatal") or again.crashes >= CRASHES_TO_FAIL or again.losses >= LOSSES_TO_BLOCK:
            self._finish(again.tasks[0], cause)
            again = Group(again.tasks[1:], is_retry=True)
        if again.tasks:
            self._queues[sent.queue._replace(alone=sent.queue.resources.waits)].appendleft(again)

    def _abandon_slow_starts(self) -> None:
        startup = self.settings.startup
        for number, sent in list(self._sent.items()):
            if sent.notice is Notice.STARTING and time.time() - sent.noticed > startup.seconds:
                self._cancel(self._sent.pop(number).future)
                self._retry(sent, startup.describe_hang())

    def _abandon_silent(self) -> None:
        """Ray goes on waiting for a task for minutes after it has declared its node dead."""
        now, live = time.time(), {name for node in self.nodes for name in node}
        has_shrunk, self._live = not self._live <= live, live
        if has_shrunk:
            self._references.clear()
        for number, sent in list(self._sent.items()):
            limit, silence = sent.queue.resources.seconds or math.inf, now - sent.heard
            # One that has not begun may be on its way to the node that went, or wait for a value from there.
            is_gone = sent.node not in live and (silence > _NEW_NODE_SECONDS if sent.node else has_shrunk)
            if not sent.queue.resources.waits and (is_gone or silence > limit + _SILENCE_SECONDS):
                self._cancel(self._sent.pop(number).future)
                self._retry(sent, LOST, is_counted=bool(sent.node))

    def _block_unplaced(self) -> None:
        now, nodes = time.monotonic(), self.nodes
        queues = {sent.queue for sent in self._sent.values()} | {queue for queue, left in self._queues.items() if left}
        homeless = [queue for queue in queues if not queue.resources.waits and not queue.resources.room_on(nodes)]
        self._unplaced = {queue: self._unplaced.get(queue, now) for queue in homeless}
        for queue in (queue for queue, since in self._unplaced.items() if now - since >= self.node_seconds):
            for number in [number for number, sent in self._sent.items() if sent.queue == queue]:
                self._cancel((sent := self._sent.pop(number)).future)
                self._retry(sent, LOST, is_counted=False)
            failure = Failure(f"{queue.resources.shortage_on(nodes)} Add one and run again.", "blocked")
            for task in (task for group in self._queues.pop(queue, ()) for task in group.tasks):
                self._finish(task, failure)
