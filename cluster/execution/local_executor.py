"""This module runs tasks on one core, without Ray.

I/O-bound tasks run on threads of this process. All other tasks run in one child process, so that a crash or a time
limit ends only the child, and so that the copying to MLflow does not count towards their seconds.

The child is this module, run as a program. It receives work over a pipe. For each piece of work it sends any number of
tuples `(batch number, content, time)`, which are messages, and then `(None, result)`.
"""

import os
import subprocess
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import psutil

from causal_tasks.dscm.family import Family
from causal_tasks.llm.chat import Chat
from causal_tasks.llm.gateway.local import open_local_chat, replay
from causal_tasks.runtime.workers import WORKER_VARIABLES
from cluster.execution.batching import Message, QueueKey
from cluster.execution.executor import Executor, ExecutorSettings
from cluster.execution.worker import Batch, BatchOutput, run_batch, start_up
from cluster.processes import watchdog
from cluster.resources import Node, Resources
from cluster.task import CRASHED, MAX_CRASHES, Failure, Services, TaskError
from cluster.training.trainer import Trainer, TrainingOptions, TrainingResult, TrainingStatus, train_with_time_limit

_NODE_ID = "this machine"


class LocalExecutor(Executor):
    """A `LocalExecutor` treats this machine as a cluster of one node with one CPU."""

    def __init__(self, settings: ExecutorSettings) -> None:
        super().__init__(settings)
        self._inbox: deque[Message] = deque()
        self._chats: dict[str, Chat] = {}
        # The extra thread waits for the child process.
        self._threads = ThreadPoolExecutor(self._max_io_bound + 1)
        self._child = _ChildProcess(settings, self._post_message)
        self._nodes = [{_NODE_ID: 1, "CPU": 1, "memory": psutil.virtual_memory().total}]
        self._services = Services(settings.tables.__getitem__)
        self._stack.callback(self._threads.shutdown, wait=False)
        self._stack.callback(self._child.close)
        if settings.training:
            trainer = _LocalTrainer(settings.folder, settings.training, self._post_message, self._child)
            self._services = replace(self._services, train=trainer.train)
            self._stack.callback(trainer.close)

    @property
    def nodes(self) -> Sequence[Node]:
        """The only node has one CPU and all of this machine's memory."""
        return self._nodes

    def _compute_max_in_flight(self, resources: Resources, others: Mapping[Resources, int]) -> int:
        return 0 if any(others.values()) else 1

    def _start(self, batch: Batch, queue: QueueKey, references: Mapping[str, Any]) -> Future[BatchOutput]:
        if not queue.resources.io_bound:
            return self._threads.submit(self._child.call, batch)
        chats = [self._open_chat(name) for name in batch.tasks[0].llms]
        services = replace(self._services, chats=chats, values={})
        # This batch runs in the driver, which a hard time limit must never end.
        return self._threads.submit(run_batch, replace(batch, grace_seconds=None), services, self._post_message)

    def _open_chat(self, name: str) -> Chat:
        """Return the chat with the named LLM, and open it on first use."""
        llm, account = self.settings.llms[name]
        folder = self.settings.folder
        if self.settings.offline:
            return partial(replay, llm, folder)
        if name not in self._chats:
            self._chats[name] = self._stack.enter_context(open_local_chat(llm, folder, account))
        return self._chats[name]

    def _post_message(self, batch_number: int, content: Any, sent_at: float = 0) -> None:
        self._inbox.append(Message(sent_at or time.time(), _NODE_ID, batch_number, content))

    def _take_messages(self) -> Iterator[Message]:
        while self._inbox:
            yield self._inbox.popleft()

    def _diagnose(self, error: BaseException) -> Failure:
        return CRASHED if isinstance(error, EOFError) else Failure.from_error(error)


class _ChildProcess:
    """A `_ChildProcess` serves one call at a time, and is started again after its death."""

    def __init__(self, settings: ExecutorSettings, post_message: Callable[[int, Any, float], None]) -> None:
        self._setup = (settings.startup, settings.tables)
        self._post_message = post_message
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._mark = ""

    def call(self, work: Batch | Callable[[], Any]) -> Any:
        """Run a batch or a function in the child, pass its messages on, and return its result.

        Raises:
            EOFError: If the process died.
            TaskError: If the work raised it.
        """
        with self._lock:
            try:
                if self._process is None and not self._is_closed:
                    self._launch()
                self._pipe.send(work)
                result = self._receive_result()
            except (EOFError, OSError):
                self._kill()
                raise EOFError from None
        if isinstance(result, TaskError):
            raise result
        return result

    def close(self) -> None:
        """Kill the process for good. This takes no lock, so that it can interrupt a call."""
        self._is_closed = True
        self._kill()

    def _receive_result(self) -> Any:
        while True:
            message = self._pipe.recv()
            batch_number, content = message[:2]
            if batch_number is None:
                return content
            self._post_message(*message)

    def _launch(self) -> None:
        self._pipe, child_end = Pipe()
        self._mark = uuid.uuid4().hex
        variables = {**WORKER_VARIABLES, watchdog.MARK_VARIABLE: self._mark, "PYTHONPATH": os.pathsep.join(sys.path)}
        with child_end:
            # `multiprocessing` is avoided here, because it would run the user's script again.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(child_end.fileno())],
                env={**os.environ, **variables},
                pass_fds=[child_end.fileno()],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        watchdog.start_watchdog(self._process.pid, self._mark)
        self._pipe.send(self._setup)

    def _kill(self) -> None:
        process = self._process
        self._process = None
        if process:
            watchdog.kill_worker(process.pid, self._mark)
            process.wait()


class _LocalTrainer(Trainer):
    """A `_LocalTrainer` trains one stack at a time, on the CPU, in the executor's child process."""

    def __init__(
        self, folder: Path, options: TrainingOptions, send: Callable[[int, TrainingStatus], None], child: _ChildProcess
    ) -> None:
        self._child = child
        super().__init__(folder, options, send)

    def _count_workers(self) -> int:
        return 1

    def _train_on_worker(self, stack: Sequence[Family]) -> TrainingResult:
        work = partial(train_with_time_limit, stack, "cpu", self._options.seconds)
        for _ in range(MAX_CRASHES):
            with suppress(EOFError):
                result: TrainingResult = self._child.call(work)
                return result
        return CRASHED


def _serve(pipe: Connection) -> None:
    """Do the work that arrives on the pipe, until the driver closes the pipe or dies. This runs in the child."""
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        """Read the pipe even while a task runs, so that the driver's death ends the task."""
        try:
            while True:
                requests.put(pipe.recv())
        finally:
            os._exit(1)

    def send(batch_number: int, content: Any) -> None:
        pipe.send((batch_number, content, time.time()))

    # While another process holds the pipe, the driver cannot tell that this one has died.
    os.set_inheritable(pipe.fileno(), False)
    os.register_at_fork(after_in_child=pipe.close)
    startup, tables = pipe.recv()
    threading.Thread(target=listen, daemon=True).start()
    while True:
        work = requests.get()
        result: Any
        try:
            if isinstance(work, Batch):
                start_up(startup, partial(send, work.number), warms_up=True)
                result = run_batch(work, Services(tables.__getitem__), send)
            else:
                result = work()
        except TaskError as error:
            result = error
        pipe.send((None, result))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
