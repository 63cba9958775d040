"""Running tasks on one core, without Ray.

Those that wait run on threads of this process. Those that compute run in one child of it, so that a crash or a time
limit ends only that, and so that the copying to MLflow does not count towards their seconds.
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
from queue import SimpleQueue
from typing import Any

import psutil

from causal_tasks.dscm.family import Family
from causal_tasks.llm.chat import Chat
from causal_tasks.llm.gateway.local import local_chat, replay
from causal_tasks.runtime.workers import WORKER_VARIABLES
from cluster.execution.executor import Executor, ExecutorSettings, Queue
from cluster.execution.worker import Batch, Notice, Results, run_batch
from cluster.processes import watchdog
from cluster.resources import Node, Resources
from cluster.task import CRASHED, CRASHES_TO_FAIL, Failure, Services, TaskError
from cluster.training.trainer import Trained, Trainer, train_within

_NODE = "this machine"


class LocalExecutor(Executor):
    """Its one node is this machine, with one CPU."""

    def __init__(self, settings: ExecutorSettings) -> None:
        super().__init__(settings)
        self._inbox: deque[tuple[float, str, int, Any]] = deque()
        self._chats: dict[str, Chat] = {}
        self._threads, self._child = ThreadPoolExecutor(self._most_waiting + 1), _Child(settings, self._post)
        self._nodes = [{_NODE: 1, "CPU": 1, "memory": psutil.virtual_memory().total}]
        self._services = Services(settings.tables.__getitem__)
        self._stack.callback(self._threads.shutdown, wait=False)
        self._stack.callback(self._child.close)
        if settings.training:
            trainer = _LocalTrainer(settings.folder, settings.training, self._post)
            trainer.child, self._services = self._child, replace(self._services, train=trainer.train)
            self._stack.callback(trainer.close)

    @property
    def nodes(self) -> Sequence[Node]:
        return self._nodes

    def _most_in_flight(self, resources: Resources, others: Mapping[Resources, int]) -> int:
        return 0 if any(others.values()) else 1

    def _start(self, batch: Batch, queue: Queue, references: Mapping[str, Any]) -> Future[tuple[Results, bytes]]:
        if not queue.resources.waits:
            return self._threads.submit(self._child.call, batch)
        services = replace(self._services, chats=list(map(self._chat, batch.tasks[0].llms)), values={})
        return self._threads.submit(run_batch, replace(batch, grace=None), services, self._post)

    def _chat(self, name: str) -> Chat:
        (llm, account), folder = self.settings.llms[name], self.settings.folder
        if self.settings.offline:
            return partial(replay, llm, folder)
        if name not in self._chats:
            self._chats[name] = self._stack.enter_context(local_chat(llm, folder, account))
        return self._chats[name]

    def _post(self, number: int, content: Any, sent: float = 0) -> None:
        self._inbox.append((sent or time.time(), _NODE, number, content))

    def _messages(self) -> Iterator[tuple[float, str, int, Any]]:
        while self._inbox:
            yield self._inbox.popleft()

    def _cause(self, error: BaseException) -> Failure:
        return CRASHED if isinstance(error, EOFError) else Failure.of(error)


class _Child:
    """A process that serves one call at a time, and is started again after its death."""

    def __init__(self, settings: ExecutorSettings, post: Callable[[int, Any, float], None]) -> None:
        self._setup, self._post, self._lock = (settings.startup, settings.tables), post, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._mark = ""

    def call(self, work: Batch | Callable[[], Any]) -> Any:
        """Raises `EOFError` if the process died."""
        with self._lock:
            try:
                if self._process is None and not self._is_closed:
                    self._launch()
                self._pipe.send(work)
                while (message := self._pipe.recv())[0] is not None:
                    self._post(*message)
            except (EOFError, OSError):
                self._kill()
                raise EOFError from None
        if isinstance(message[1], TaskError):
            raise message[1]
        return message[1]

    def _launch(self) -> None:
        # Not by `multiprocessing`, which would run the user's script again.
        self._pipe, theirs = Pipe()
        self._mark = uuid.uuid4().hex
        variables = {**WORKER_VARIABLES, watchdog.MARK: self._mark, "PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env={**os.environ, **variables},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        watchdog.start_watchdog(self._process.pid, self._mark)
        self._pipe.send(self._setup)

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process:
            watchdog.end_worker(process.pid, self._mark)
            process.wait()

    def close(self) -> None:
        self._is_closed = True
        self._kill()


class _LocalTrainer(Trainer):
    child: _Child

    def _workers(self) -> int:
        return 1

    def _run(self, stack: Sequence[Family]) -> Trained:
        for _ in range(CRASHES_TO_FAIL):
            with suppress(EOFError):
                found: Trained = self.child.call(partial(train_within, stack, "cpu", self._options.seconds))
                return found
        return CRASHED


def _serve(pipe: Connection) -> None:
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        """Also while a task runs, so that the driver's death ends it."""
        try:
            while True:
                requests.put(pipe.recv())
        finally:
            os._exit(1)

    def send(number: int, content: Any) -> None:
        pipe.send((number, content, time.time()))

    # While another process holds the pipe, the driver cannot tell that this one has died.
    os.set_inheritable(pipe.fileno(), False)
    os.register_at_fork(after_in_child=pipe.close)
    startup, tables = pipe.recv()
    threading.Thread(target=listen, daemon=True).start()
    while True:
        work = requests.get()
        value: Any
        try:
            if isinstance(work, Batch):
                startup.run(computes=True, announce=partial(send, work.number, Notice.STARTING))
                value = run_batch(work, Services(tables.__getitem__), send)
            else:
                value = work()
        except TaskError as error:
            value = error
        pipe.send((None, value))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
