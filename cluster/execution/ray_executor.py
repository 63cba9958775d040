"""This module runs tasks on Ray, which places them, queues them, and asks its autoscaler for missing nodes.

A batch of tasks that compute is one Ray task. I/O-bound tasks run on the threads of one actor. That actor, the inbox,
the LLM pools and the trainer all live on the driver's node, which has the stores, and whose loss ends the run anyway.
"""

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

from cluster import ray_internals
from cluster.connection import connect, list_live_nodes, pin_to_this_node
from cluster.execution.batching import Message, QueueKey
from cluster.execution.executor import Executor, ExecutorSettings
from cluster.execution.inbox import Inbox
from cluster.execution.ray_errors import diagnose_ray_error
from cluster.execution.ray_worker import IoBoundWorker, Setup, compute_value, run_io_bound_tasks, run_tasks
from cluster.execution.worker import Batch, BatchOutput
from cluster.health import HealthCheck, RayLost
from cluster.llm_pool import LlmPool
from cluster.resources import Node, Resources
from cluster.task import Failure, Task
from cluster.training.ray_trainer import RayTrainer, resolve_training_options
from cluster.training.trainer import TrainingOptions

# This is long enough for an autoscaler to start a machine.
_DEFAULT_NODE_WAIT_SECONDS = 600
_NODE_LIST_SECONDS = 1
# A cluster that can grow is sent at least this many batches beyond what its nodes hold.
_MIN_EXTRA_BATCHES = 16
_MAX_TRAINER_RETRIES = 5
_MAX_VALUE_RETRIES = 2
_CANCEL_SECONDS = 3


class RayExecutor(Executor):
    """A `RayExecutor` uses the caller's Ray if it is connected, else the cluster at `address`, else a private Ray.

    Args:
        settings: The settings of the run.
        address: The address of a cluster's head.
        modules: The files of the user's own methods, for nodes that lack them.
        code_version: A name for the content of those files. Ray reuses a process only for the same version.
        wait_for_nodes: The seconds that work which fits no node waits on a cluster that may grow.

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
        self._code_options: dict[str, Any] = {}
        # Only the caller's Ray has processes that other runs have used.
        if code_version and ray.is_initialized():
            self._code_options = {"runtime_env": {"env_vars": {"CAUSAL_SWEEPS_CODE": code_version}}}
        self._get_pool = cache(self._start_pool)
        self._get_remote_function = cache(self._make_remote_function)
        self._is_ray_lost = False
        self._io_bound_worker: Any = None
        self._trainer: Any = None
        # If a step fails, this block undoes the earlier ones. Otherwise `pop_all` leaves that to `__exit__`.
        with self._stack:
            self._connection = self._stack.enter_context(connect(address, settings.cpus, modules, settings.libraries))
            self._health = HealthCheck()
            self._stack.callback(self._wait_for_cancelled_batches)
            self._refresh_nodes()
            if self._connection.can_grow:
                self.node_wait_seconds = _DEFAULT_NODE_WAIT_SECONDS if wait_for_nodes is None else wait_for_nodes
            self._inbox = self._start_actor(Inbox, max_restarts=-1, max_task_retries=-1, enable_task_events=False)
            tables = {content_hash: ray.put(table) for content_hash, table in settings.tables.items()}
            self._setup = [ray.put(Setup(self._connection, settings.startup, tables, self._inbox, settings.cpus))]
            if settings.training:
                self._trainer = self._start_trainer(settings.training, waits_for_nodes=bool(wait_for_nodes))
            self._stack = self._stack.pop_all()

    @property
    def nodes(self) -> Sequence[Node]:
        """The live nodes have these resources. Ray's head is asked at most once a second."""
        if time.monotonic() - self._nodes_read_at > _NODE_LIST_SECONDS:
            self._health.check_processes()
            self._health.check_head()
            self._refresh_nodes()
        return self._nodes

    def poll(self) -> tuple[list[tuple[Task, Any]], list[tuple[Task, Any]]]:
        """Poll as any executor does, and raise `RayLost` if Ray itself has died."""
        try:
            self._health.check_processes()
            return super().poll()
        except RayLost:
            self._is_ray_lost = True
            raise
        except ray.exceptions.RayError as error:
            self._is_ray_lost = True
            raise self._health.explain(error) from None

    def to_reservation(self, resources: Resources) -> Resources:
        """Return what a task reserves, which on a cluster leaves out the single CPU of a GPU task.

        A cluster's GPU nodes may offer no CPUs, so that the autoscaler never starts them for other work.
        """
        if resources.gpus and resources.cpus == 1 and self._connection.can_grow:
            return resources._replace(cpus=0)
        return resources

    def _refresh_nodes(self) -> None:
        self._nodes = list_live_nodes()
        self._nodes_read_at = time.monotonic()

    def _wait_for_cancelled_batches(self) -> None:
        """Let the futures finish, because Ray must not answer one while it shuts down."""
        wait([sent.future for sent in self._sent.values()], _CANCEL_SECONDS)

    def _start_actor(self, actor_class: type, *arguments: Any, **options: Any) -> Any:
        """Start an actor on the driver's node, to be killed when the executor closes."""
        remote_class = ray.remote(num_cpus=0, scheduling_strategy=pin_to_this_node(), **options)(actor_class)
        actor = remote_class.remote(*arguments)
        self._stack.callback(self._kill_actor, actor)
        return actor

    def _kill_actor(self, actor: Any) -> None:
        # A head that has gone would never answer.
        if not self._is_ray_lost:
            ray.kill(actor)

    def _start_trainer(self, requested: TrainingOptions, waits_for_nodes: bool) -> Any:
        folder = self.settings.folder
        options = resolve_training_options(requested, folder, self._connection, self.workers, waits_for_nodes)
        return self._start_actor(
            RayTrainer,
            folder,
            options,
            self.settings.cpus,
            self.node_wait_seconds,
            max_concurrency=self._max_io_bound,
            max_restarts=-1,
            max_task_retries=_MAX_TRAINER_RETRIES,
        )

    def _start_pool(self, name: str) -> LlmPool:
        llm, account = self.settings.llms[name]
        pool = LlmPool(llm, self.settings.folder, account, self.settings.offline)
        self._stack.callback(self._kill_actor, pool.actor)
        return pool

    def _make_remote_function(self, function: Any, resources: Resources, max_retries: int = 0) -> Any:
        """Return a callable that starts `function` as a Ray task, with the run's setup as its first argument."""
        options = {
            "num_cpus": resources.per_process.cpus,
            "num_gpus": resources.gpus,
            "memory": resources.memory_bytes or None,
            "max_retries": max_retries,
            **self._code_options,
        }
        if resources.gpus:
            # A process keeps the first GPU that it used, so it serves one batch only.
            options["max_calls"] = 1
        return partial(ray.remote(**options)(function).remote, self._setup)

    def _compute_max_in_flight(self, resources: Resources, others: Mapping[Resources, int]) -> int:
        slots = resources.count_slots(self.nodes)
        can_grow = self._connection.can_grow
        # Sending twice what the nodes hold lets an autoscaled cluster double at each step.
        if resources.is_parallel:
            # A parallel task's own parts fill the nodes, and show the autoscaler what is wanted.
            max_batches = max(slots, 1)
        elif can_grow:
            max_batches = slots + max(slots, _MIN_EXTRA_BATCHES)
        else:
            max_batches = 2 * slots

        max_cpus = self.settings.cpus
        if not max_cpus or (not can_grow and max_cpus >= Resources().count_slots(self.nodes)):
            return max_batches
        # Ray has more CPUs than this run may use, or may get more, so the bound must be kept here.
        cpus_in_use = 0
        if slots:
            cpus_in_use = sum(other.cpus * count for other, count in others.items() if other.count_slots(self.nodes))
        cpus_per_batch = min(resources.cpus, max_cpus) if resources.is_parallel else resources.cpus
        return math.floor(min(max_batches, (max_cpus - cpus_in_use) / (cpus_per_batch or 1)))

    def _start(self, batch: Batch, queue: QueueKey, references: Mapping[str, Any]) -> Future[BatchOutput]:
        if not queue.resources.io_bound:
            start = self._get_remote_function(run_tasks, queue.resources)
            return start(batch, list(references), *references.values()).future()
        pools = [self._get_pool(name) for name in batch.tasks[0].llms]
        if queue.is_isolated:
            start = self._get_remote_function(run_io_bound_tasks, queue.resources)
            return start(batch, pools, self._trainer).future()
        if self._io_bound_worker is None:
            self._io_bound_worker = self._start_actor(
                IoBoundWorker, max_concurrency=self._max_io_bound, **self._code_options
            )
        actor = self._io_bound_worker
        future = actor.run.remote(self._setup, batch, pools, self._trainer).future()
        future.add_done_callback(partial(self._forget_failed_worker, actor))
        return future

    def _forget_failed_worker(self, actor: Any, future: Future[Any]) -> None:
        """Have the next batch start a new actor. If Ray restarted this one, calls made meanwhile would fail too."""
        if future.exception() and self._io_bound_worker is actor:
            self._io_bound_worker = None

    def _compute_shared_value(self, needed: Task) -> Any:
        start = self._get_remote_function(compute_value, needed.resources, max_retries=_MAX_VALUE_RETRIES)
        return start(needed)

    def _take_messages(self) -> Iterator[Message]:
        answer = self._inbox.take.remote()
        while True:
            ready, _ = ray.wait([answer], timeout=0.5)
            if ready:
                break
            self._health.check_processes()
            self._health.check_head()
        for received_at, node, batch_number, content in ray.get(answer):
            yield Message(received_at, node, batch_number, pickle.loads(content))

    def _diagnose(self, error: BaseException) -> Failure:
        return diagnose_ray_error(error)

    def _cancel(self, future: Future[Any]) -> None:
        # Ray refuses to force an actor's task, which ends with its actor instead.
        with suppress(ValueError):
            ray.cancel(ray_internals.get_object_ref(future), force=True)
