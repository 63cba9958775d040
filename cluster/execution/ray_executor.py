"""Running tasks on Ray. It places them, queues them, and asks its autoscaler for the nodes that they lack."""

import math
import pickle
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import ray

from cluster.connection import connect, live_nodes, on_this_node
from cluster.execution.executor import Executor, ExecutorSettings, Queue
from cluster.execution.inbox import Inbox
from cluster.execution.ray_errors import cause_of
from cluster.execution.ray_worker import Setup, WaitingTasks, compute, run_tasks, run_waiting
from cluster.execution.worker import Batch, Results
from cluster.health import HealthCheck, RayLost
from cluster.llm_pool import LlmPool
from cluster.resources import Node, Resources
from cluster.task import Failure, Task
from cluster.training.ray_trainer import RayTrainer, checked_options

# Long enough for an autoscaler to start a machine.
_NODE_SECONDS = 600
# Sent beyond what the nodes hold: as many again, or this many. So an autoscaled cluster can double at each step.
_LEAST_DEMAND = 16
_CALL_RETRIES, _CANCELLING_SECONDS = 5, 3


class RayExecutor(Executor):
    """Uses the caller's Ray if it is connected, else the cluster at `address`, else a private one.

    Args:
        settings: As for any executor.
        address: Of a cluster's head.
        modules: The files of the user's own methods, for nodes that lack them.
        code_version: Names their content. Ray reuses a process only for the same one.
        wait_for_nodes: How long work that fits no node waits on a cluster that may grow.

    Raises:
        InputError: If the cluster cannot be joined, or cannot give what training asks for.
    """

    def __init__(
        self,
        settings: ExecutorSettings,
        address: str | None = None,
        modules: Sequence[Path] = (),
        code_version: str = "",
        wait_for_nodes: float | None = None,
    ) -> None:
        super().__init__(settings)
        # Only the caller's Ray has processes that other runs have used.
        variables = {"CAUSAL_SWEEPS_CODE": code_version} if code_version and ray.is_initialized() else {}
        self._code = {"runtime_env": {"env_vars": variables}} if variables else {}
        with self._stack:
            connection = self._stack.enter_context(connect(address, settings.cpus, modules, settings.libraries))
            self._connection = connection
            self._health = HealthCheck()
            self._is_lost = False
            # Ray must not answer a future while it shuts down.
            self._stack.callback(lambda: wait([sent.future for sent in self._sent.values()], _CANCELLING_SECONDS))
            self._nodes, self._nodes_seen = live_nodes(), time.monotonic()
            if connection.can_grow:
                self.node_seconds = _NODE_SECONDS if wait_for_nodes is None else wait_for_nodes
            self._inbox = self._actor(Inbox, max_restarts=-1, max_task_retries=-1, enable_task_events=False)
            tables = {content_hash: ray.put(table) for content_hash, table in settings.tables.items()}
            self._setup = [ray.put(Setup(connection, settings.startup, tables, self._inbox, settings.cpus))]
            self._pool, self._function = cache(self._new_pool), cache(self._new_function)
            self._waiting_tasks, self._trainer = None, None
            if settings.training:
                options = checked_options(
                    settings.training, settings.folder, connection, self.workers, bool(wait_for_nodes)
                )
                arguments = settings.folder, options, settings.cpus, self.node_seconds
                retries = {"max_restarts": -1, "max_task_retries": _CALL_RETRIES}
                self._trainer = self._actor(RayTrainer, *arguments, max_concurrency=self._most_waiting, **retries)
            self._stack = self._stack.pop_all()

    def poll(self) -> tuple[list[tuple[Task, Any]], list[tuple[Task, Any]]]:
        """Do what any executor does, and raise `RayLost` if Ray itself has died."""
        try:
            self._health.check()
            return super().poll()
        except RayLost:
            self._is_lost = True
            raise
        except ray.exceptions.RayError as error:
            self._is_lost = True
            raise self._health.explain(error) from None

    @property
    def nodes(self) -> Sequence[Node]:
        if time.monotonic() - self._nodes_seen > 1:
            self._health.check()
            self._health.check_head()
            self._nodes, self._nodes_seen = live_nodes(), time.monotonic()
        return self._nodes

    def _actor(self, kind: type, *arguments: Any, **options: Any) -> Any:
        """On the driver's node, which has the stores, and whose loss ends the run anyway."""
        actor = ray.remote(num_cpus=0, scheduling_strategy=on_this_node(), **options)(kind).remote(*arguments)
        self._stack.callback(self._kill, actor)
        return actor

    def _kill(self, actor: Any) -> None:
        # A head that has gone would never answer.
        if not self._is_lost:
            ray.kill(actor)

    def _new_pool(self, name: str) -> LlmPool:
        llm, account = self.settings.llms[name]
        pool = LlmPool(llm, self.settings.folder, account, self.settings.offline)
        self._stack.callback(self._kill, pool.actor)
        return pool

    def _new_function(self, function: Any, resources: Resources, max_retries: int = 0) -> Any:
        reserved = {"num_cpus": resources.each.cpus, "num_gpus": resources.gpus, "memory": resources.memory or None}
        # A process keeps the first GPU that it used, so it serves one batch only.
        once = {"max_calls": 1} if resources.gpus else {}
        return partial(
            ray.remote(**reserved, **once, **self._code, max_retries=max_retries)(function).remote, self._setup
        )

    def to_reservation(self, resources: Resources) -> Resources:
        """A cluster's GPU nodes may offer no CPUs, so that it never starts them for other work."""
        is_usual_gpu_task = resources.gpus and resources.cpus == 1
        return resources._replace(cpus=0) if is_usual_gpu_task and self._connection.can_grow else resources

    def _most_in_flight(self, resources: Resources, others: Mapping[Resources, int]) -> int:
        room, can_grow = resources.room_on(self.nodes), self._connection.can_grow
        most, cpus = room + max(room, _LEAST_DEMAND * can_grow), self.settings.cpus
        # Its own parts fill the nodes, and show the autoscaler what is wanted.
        most = max(room, 1) if resources.spreads else most
        if cpus and (can_grow or cpus < Resources().room_on(self.nodes)):
            taken = sum(each.cpus * count for each, count in others.items() if room and each.room_on(self.nodes))
            wanted = min(resources.cpus, cpus) if resources.spreads else resources.cpus
            return math.floor(min(most, (cpus - taken) / (wanted or 1)))
        return most

    def _start(self, batch: Batch, queue: Queue, references: Mapping[str, Any]) -> Future[tuple[Results, bytes]]:
        if not queue.resources.waits:
            return self._function(run_tasks, queue.resources)(batch, list(references), *references.values()).future()
        arguments = batch, list(map(self._pool, batch.tasks[0].llms)), self._trainer
        if queue.alone:
            return self._function(run_waiting, queue.resources)(*arguments).future()
        if self._waiting_tasks is None:
            self._waiting_tasks = self._actor(WaitingTasks, max_concurrency=self._most_waiting, **self._code)
        future = (actor := self._waiting_tasks).run.remote(self._setup, *arguments).future()
        future.add_done_callback(lambda done: self._forget(actor) if done.exception() else None)
        return future

    def _forget(self, dead: Any) -> None:
        """Were Ray to restart it, calls made meanwhile would fail too."""
        if self._waiting_tasks is dead:
            self._waiting_tasks = None

    def _compute(self, needed: Task) -> Any:
        return self._function(compute, needed.resources, max_retries=2)(needed)

    def _messages(self) -> Iterator[tuple[float, str, int, Any]]:
        answer = self._inbox.take.remote()
        while not ray.wait([answer], timeout=0.5)[0]:
            self._health.check()
            self._health.check_head()
        for heard, node, number, content in ray.get(answer):
            yield heard, node, number, pickle.loads(content)

    def _cause(self, error: BaseException) -> Failure:
        return cause_of(error)

    def _cancel(self, future: Any) -> None:
        # An actor's task cannot be forced, and ends with its actor.
        with suppress(ValueError):
            ray.cancel(future.object_ref, force=True)
