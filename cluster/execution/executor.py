"""This module holds the scheduling that the local executor and the Ray executor have in common.

Submitted tasks wait in one queue for each kind of reservation. Each call to `poll` sends batches from the queues, up to
a bound on the work in flight, reads the workers' messages, and queues again what a dead worker left unfinished. All of
this happens on the caller's thread, so it needs no locks.
"""

import logging
import math
import time
import uuid
from abc import abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import Any

from causal_tasks.data.dataset import Dataset
from causal_tasks.llm.settings import Llm
from cluster.execution.batching import BatchSizer, Group, Message, QueueKey, SentBatch, SharedValues
from cluster.execution.blame import assign_blame, is_out_of_reach
from cluster.execution.startup import Startup
from cluster.execution.worker import GRACE_SECONDS, Batch, BatchOutput, Notice, Results
from cluster.resources import IO_BOUND, Node, Resources
from cluster.task import LOST, Failure, Task
from cluster.training.trainer import TrainingOptions, TrainingStatus

_logger = logging.getLogger(__name__)
_POLL_SECONDS = 0.1
# With at most this many batches in flight, `poll` wakes as soon as one of them ends.
_FEW_BATCHES = 8
# This many I/O-bound tasks that ask no LLM are enough to fill the trainers' stacks.
_MAX_IO_BOUND_WITHOUT_LLM = 96
_MAX_ISOLATED_TASKS = 4
# Tasks on the threads of one process take turns, so they may run this long past their limit before it is ended.
_GRACE_SECONDS_ON_THREADS = 30


@dataclass(frozen=True)
class ExecutorSettings:
    """`ExecutorSettings` hold what any executor needs to know about a run.

    Attributes:
        folder: The workspace.
        tables: The tables of real data, by content hash.
        llms: Each LLM by name, with the account that its caps apply to.
        offline: Whether to use cached LLM replies only.
        startup: The steps that a worker takes before its first task.
        training: The options for training deep SCMs, or None if no task needs a trainer.
        cpus: The most CPUs to use.
        keeps_work: Whether shared work and needed values are kept for tasks that are submitted later.
        libraries: The libraries whose versions must be the same on every node as on the driver.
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


class Executor(AbstractContextManager["Executor"]):
    """An `Executor` runs tasks so that none can take another down. Subclasses say how a batch reaches a worker.

    Attributes:
        node_wait_seconds: The time that a task which fits no node waits for one to join.
        training: The latest status of the trainer.
        unfinished: The number of submitted tasks that have no result yet.
    """

    node_wait_seconds: float = 0

    def __init__(self, settings: ExecutorSettings) -> None:
        self.settings = settings
        self.training = TrainingStatus()
        self.unfinished = 0
        self._stack = ExitStack()
        self._id = uuid.uuid4().hex
        self._batch_numbers = count()
        self._submitted = 0
        self._queues: dict[QueueKey, deque[Group]] = defaultdict(deque)
        self._sent: dict[int, SentBatch] = {}
        self._finished: list[tuple[Task, Any]] = []
        self._sizer = BatchSizer()
        self._shared_values = SharedValues(settings.keeps_work)
        # Each label maps to the pickle of its shared work, or to None while the first batch is doing that work.
        self._kept_work: dict[str, bytes | None] = {}
        self._live_nodes: set[str] = set()
        self._unplaced_since: dict[QueueKey, float] = {}
        self._max_io_bound = sum(self._get_queue_limit(QueueKey(IO_BOUND, llm), {}) for llm in ("", *settings.llms))

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for sent in self._sent.values():
                self._cancel(sent.future)

    @property
    @abstractmethod
    def nodes(self) -> Sequence[Node]:
        """The live nodes have these resources."""

    @abstractmethod
    def _compute_max_in_flight(self, resources: Resources, others: Mapping[Resources, int]) -> int:
        """Return how many batches with these resources may be in flight, given the counts of other such batches."""

    @abstractmethod
    def _start(self, batch: Batch, queue: QueueKey, references: Mapping[str, Any]) -> Future[BatchOutput]:
        """Have a worker call `run_batch`. `references` are results of `_compute_shared_value`, by key."""

    @abstractmethod
    def _take_messages(self) -> Iterable[Message]:
        """Return the messages that workers have sent since the last call."""

    @abstractmethod
    def _diagnose(self, error: BaseException) -> Failure:
        """Return why a batch ended with this error, which is `LOST` if no task is to blame."""

    def _compute_shared_value(self, needed: Task) -> Any:
        """Return a reference to a needed task's value, or None to leave the work to each batch that needs it."""

    def _cancel(self, future: Future[Any]) -> None:
        future.cancel()

    def to_reservation(self, resources: Resources) -> Resources:
        """Return what a task that wants those resources reserves here."""
        return resources

    @property
    def workers(self) -> int:
        """This many tasks of one CPU can run at once."""
        return int(min(Resources().count_slots(self.nodes), self.settings.cpus or math.inf))

    @property
    def unplaced(self) -> list[Resources]:
        """Work with these resources is waiting for a node that can hold it."""
        return [queue.resources for queue in self._unplaced_since] + self.training.unplaced

    @property
    def starting_seconds(self) -> float:
        """The slowest of the workers that are still loading their code has been doing so for this long."""
        start_times = [sent.notice_at for sent in self._sent.values() if sent.notice is Notice.STARTING]
        return time.time() - min(start_times) if start_times else 0

    @property
    def is_compiling(self) -> bool:
        """This says whether any worker is compiling code."""
        return any(sent.is_compiling for sent in self._sent.values())

    @property
    def running_seconds(self) -> float:
        """The workers' CPUs have been held this long, in all, by tasks whose results have not arrived yet."""
        now = time.time()
        return sum(max(now - sent.reported_at, 0) * sent.queue.resources.cpus for sent in self._sent.values())

    def submit(self, tasks: Iterable[Task]) -> None:
        """Queue tasks in this order. Each appears exactly once among the finished tasks that `poll` returns."""
        groups: dict[tuple[QueueKey, str], list[Task]] = defaultdict(list)
        for task in tasks:
            label = task.key if task.resources.io_bound else (task.shared_work or task.key)
            llm = task.llms[0] if task.llms else ""
            queue = QueueKey(self.to_reservation(task.resources), llm)
            groups[queue, label].append(task)
            self._shared_values.add_user(task)
            self.unfinished += 1
        for (queue, _), members in groups.items():
            self._queues[queue].append(Group(members, rank=self._submitted))
            self._submitted += len(members)

    def reorder(self, keys: Sequence[str]) -> None:
        """Put the queued tasks in the order of these keys, after retries and after any tasks that are not listed.

        Tasks that share work stay together and in their order, at the place of the first.
        """
        ranks = {key: rank for rank, key in enumerate(keys)}
        for queue, groups in self._queues.items():
            for group in groups:
                if not group.is_retry:
                    group.rank = ranks.get(group.tasks[0].key, -1)
            self._queues[queue] = deque(sorted(groups, key=attrgetter("rank")))

    def poll(self) -> tuple[list[tuple[Task, Any]], list[tuple[Task, Any]]]:
        """Move the work on, wait briefly, and return what has happened.

        Returns:
            The tasks that finished, each with its value or `Failure`, and the steps that running tasks reported, each
            after its task.
        """
        self._dispatch()
        if 0 < len(self._sent) <= _FEW_BATCHES:
            wait([sent.future for sent in self._sent.values()], _POLL_SECONDS, FIRST_COMPLETED)
        elif self.unfinished:
            time.sleep(_POLL_SECONDS)
        # List the ended batches before reading the messages, so that all of their messages have arrived.
        ended_numbers = [number for number, sent in self._sent.items() if sent.ended_at]
        steps = self._read_messages()
        for number in ended_numbers:
            self._end_batch(self._sent.pop(number))
        self._abandon_slow_starts()
        self._abandon_silent_batches()
        self._block_unplaced_tasks()
        # Send more work at once, so that the workers go on while the caller stores their results.
        self._dispatch()
        finished = self._finished
        self._finished = []
        return finished, steps

    def _dispatch(self) -> None:
        """Send batches from each queue until the queue is empty or has reached its limit."""
        in_flight = Counter(sent.queue for sent in self._sent.values())
        # Where the queues compete for the same CPUs, the one whose turn it is gets them.
        waiting = sorted((queue for queue, groups in self._queues.items() if groups), key=self._get_next_rank)
        for queue in waiting:
            groups = self._queues[queue]
            limit = self._get_queue_limit(queue, in_flight)
            workers = max(self.workers, 1)
            held_back: list[Group] = []
            while groups and in_flight[queue] < limit:
                group = groups.popleft()
                if self._kept_work.get(self._get_kept_label(group), b"") is None:
                    # Another batch is still doing the work that this group shares.
                    held_back.append(group)
                    continue
                extra_tasks: list[Task] = []
                if not queue.resources.io_bound:
                    extra_tasks = self._sizer.take_extra_tasks(group, groups, workers, self._get_kept_label)
                self._send(queue, group, extra_tasks)
                in_flight[queue] += 1
            groups.extendleft(reversed(held_back))

    def _get_next_rank(self, queue: QueueKey) -> int:
        return self._queues[queue][0].rank

    def _get_queue_limit(self, queue: QueueKey, in_flight: Mapping[QueueKey, int]) -> int:
        """Return how many batches of this queue may be in flight."""
        if not queue.resources.io_bound:
            others = {
                other.resources: batches
                for other, batches in in_flight.items()
                if other != queue and not other.resources.io_bound
            }
            return self._compute_max_in_flight(queue.resources, others)
        limit = _MAX_IO_BOUND_WITHOUT_LLM
        if queue.llm:
            # This is enough to keep the LLM busy. More tasks would all be left half done when a cap is reached.
            llm, _ = self.settings.llms[queue.llm]
            limit = llm.max_concurrency + 2
        return min(limit, _MAX_ISOLATED_TASKS) if queue.is_isolated else limit

    def _get_kept_label(self, group: Group) -> str:
        """Return the label under which the group's shared work outlives its batch, or "" if it does not."""
        label = group.tasks[0].shared_work
        return f"{self._id} {label}" if self.settings.keeps_work and label else ""

    def _send(self, queue: QueueKey, first_group: Group, extra_tasks: Sequence[Task]) -> None:
        """Make one batch of a group and further tasks, and start it."""
        tasks = dict(enumerate([*first_group.tasks, *extra_tasks]))
        shares_process = queue.resources.io_bound and not queue.is_isolated
        reports_each = not shares_process and self._sizer.has_long_tasks(first_group)
        references = {}
        # A batch of short tasks computes what it needs itself, which costs less than another call.
        if reports_each and not first_group.is_retry and not queue.resources.io_bound:
            references = self._shared_values.share(tasks.values(), self._compute_shared_value)
        kept_label = self._get_kept_label(first_group)
        kept_work = self._kept_work.setdefault(kept_label, None) if kept_label else None
        batch = Batch(
            number=next(self._batch_numbers),
            tasks=tasks,
            reports_each=reports_each,
            grace_seconds=_GRACE_SECONDS_ON_THREADS if shares_process else GRACE_SECONDS,
            kept_label=kept_label,
            kept_work=kept_work or b"",
        )
        future = self._start(batch, queue, references)
        sent = SentBatch(queue, first_group, batch, future, pending=dict(tasks))
        self._sent[batch.number] = sent
        ended_at = sent.ended_at
        future.add_done_callback(lambda _: ended_at.append(time.time()))

    def _read_messages(self) -> list[tuple[Task, Any]]:
        """Act on the workers' messages, and return the steps among them. Those of abandoned batches are ignored."""
        steps = []
        for message in self._take_messages():
            if isinstance(message.content, TrainingStatus):
                self.training = message.content
                continue
            sent = self._sent.get(message.batch_number)
            if sent is None:
                continue
            if isinstance(message.content, dict):
                sent.reported_at = message.time
                sent.node = message.node
                sent.notice = None
                self._receive_results(sent, message.content)
            elif isinstance(message.content, Notice):
                sent.take_notice(message.content, message.time)
            else:
                steps.append((sent.first_group.tasks[0], message.content))
        return steps

    def _receive_results(self, sent: SentBatch, results: Results) -> None:
        for position, (value, seconds) in results.items():
            task = sent.pending.pop(position)
            self._sizer.record(task, seconds)
            self._finish(task, value)

    def _finish(self, task: Task, value: Any) -> None:
        self._finished.append((task, value))
        self.unfinished -= 1
        self._shared_values.remove_user(task)

    def _end_batch(self, sent: SentBatch) -> None:
        """Take the output of a batch whose future is done, and retry whatever it left unfinished."""
        error = sent.future.exception()
        if error is None:
            results, kept_work = sent.future.result()
            self._kept_work[sent.batch.kept_label] = kept_work
            self._receive_results(sent, results)
        if sent.notice is Notice.RETIRING:
            self._retry(sent, LOST, is_counted=False)
        elif error is None:
            # If any task is still pending, its result went with a message that was lost.
            self._retry(sent, LOST)
        else:
            self._retry(sent, self._diagnose(error))

    def _retry(self, sent: SentBatch, cause: Failure, is_counted: bool = True) -> None:
        """Put a batch's unfinished tasks at the front of their queue, except for one that has run out of tries."""
        if not sent.pending:
            return
        _logger.info("A worker or its node was lost with %d tasks. %s", len(sent.pending), cause.traceback)
        # Release the groups that are held back for this batch's shared work.
        kept_label = sent.batch.kept_label
        self._kept_work[kept_label] = self._kept_work.get(kept_label) or b""
        self._shared_values.forget(sent.pending.values())
        group, failure = assign_blame(sent, cause, is_counted, self.settings.startup)
        if failure is not None:
            self._finish(group.tasks[0], failure)
            group = Group(group.tasks[1:], is_retry=True)
        if group.tasks:
            queue = sent.queue._replace(is_isolated=sent.queue.resources.io_bound)
            self._queues[queue].appendleft(group)

    def _abandon(self, sent: SentBatch, cause: Failure, is_counted: bool = True) -> None:
        """Cancel a batch in flight, and retry its unfinished tasks."""
        del self._sent[sent.batch.number]
        self._cancel(sent.future)
        self._retry(sent, cause, is_counted)

    def _abandon_slow_starts(self) -> None:
        """Give up on the workers that have taken too long to load their code."""
        startup = self.settings.startup
        for sent in list(self._sent.values()):
            if sent.notice is Notice.STARTING and time.time() - sent.notice_at > startup.seconds:
                self._abandon(sent, startup.describe_hang())

    def _abandon_silent_batches(self) -> None:
        """Give up on batches that are out of reach. Ray waits for minutes even after declaring their node dead."""
        now = time.time()
        # A node's id is one of the names of its resources.
        live_nodes = {name for node in self.nodes for name in node}
        has_lost_node = not self._live_nodes <= live_nodes
        self._live_nodes = live_nodes
        if has_lost_node:
            self._shared_values.forget_all()
        for sent in list(self._sent.values()):
            if not sent.queue.resources.io_bound and is_out_of_reach(sent, now, live_nodes, has_lost_node):
                self._abandon(sent, LOST, is_counted=bool(sent.node))

    def _block_unplaced_tasks(self) -> None:
        """Note which queues fit no node, and block the tasks of those that have waited long enough for one."""
        now = time.monotonic()
        nodes = self.nodes
        busy_queues = {sent.queue for sent in self._sent.values()}
        busy_queues |= {queue for queue, groups in self._queues.items() if groups}
        self._unplaced_since = {
            queue: self._unplaced_since.get(queue, now)
            for queue in busy_queues
            if not queue.resources.io_bound and not queue.resources.count_slots(nodes)
        }
        for queue, since in self._unplaced_since.items():
            if now - since >= self.node_wait_seconds:
                self._block_queue(queue, nodes)

    def _block_queue(self, queue: QueueKey, nodes: Sequence[Node]) -> None:
        for sent in list(self._sent.values()):
            if sent.queue == queue:
                self._abandon(sent, LOST, is_counted=False)
        failure = Failure(f"{queue.resources.describe_shortage(nodes)} Add one and run again.", "blocked")
        for group in self._queues.pop(queue, ()):
            for task in group.tasks:
                self._finish(task, failure)
