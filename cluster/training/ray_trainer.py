"""This module runs the trainer as a Ray actor.

A stack goes to a Ray task on a CPU, or to an actor that holds a share of a GPU. An image that is trained on several
workers goes to Ray Train.
"""

import math
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import ray

from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.errors import InputError
from cluster import ray_internals
from cluster.connection import Connection, list_live_nodes
from cluster.execution.ray_errors import diagnose_ray_error
from cluster.execution.ray_worker import prepare_process
from cluster.resources import Resources
from cluster.task import LOST, MAX_CRASHES, MAX_LOSSES, Failure, TaskError
from cluster.training.autoscaling import ONE_GPU, can_add_gpus, request_workers
from cluster.training.image_training import train_data_parallel
from cluster.training.trainer import Trainer, TrainingOptions, TrainingResult, TrainingStatus, train_with_time_limit

# These errors may be the fault of the process or its GPU, and not of the family, so another process tries again.
_GPU_ERROR = re.compile(r"cuda|cudnn|cublas|AcceleratorError", re.IGNORECASE)
_ONE_CPU = Resources()


def resolve_training_options(
    requested: TrainingOptions, folder: Path, connection: Connection, cpus: int, waits_for_nodes: bool
) -> TrainingOptions:
    """Check a spec's options against the cluster, and fill in what they leave open.

    `gpus` stays "auto" only if the cluster has GPUs or may grow. Checkpoints go to the workspace by default.

    Args:
        requested: The options as the spec gives them.
        folder: The workspace.
        connection: The connection to Ray.
        cpus: The number of CPUs that the run has.
        waits_for_nodes: Whether the spec asks to wait for nodes that will join.

    Raises:
        InputError: If the cluster cannot give what the options ask for.
    """
    available_gpus = int(ray.cluster_resources().get("GPU", 0))
    if isinstance(requested.gpus, int) and requested.gpus > available_gpus:
        expects_more_gpus = connection.can_grow and (waits_for_nodes or can_add_gpus(available_gpus + 1))
        if not expects_more_gpus:
            message = (
                f"`trainers` asks for {requested.gpus} GPUs, but Ray has {available_gpus}. "
                "Lower `gpus`, or set it to `auto`."
            )
            if connection.can_grow:
                message += " To wait for nodes that will join, set `wait_for_nodes` in `limits`."
            raise InputError(message)
    if requested.image_workers and not requested.storage and connection.can_grow:
        raise InputError(
            "On a cluster, `image_workers` needs `storage` in `trainers`: a folder that all nodes share, or a URI."
        )
    gpus = requested.gpus if isinstance(requested.gpus, int) else available_gpus
    devices = gpus or cpus
    if (requested.image_workers or 0) > devices and not connection.can_grow:
        unit = "GPUs" if gpus else "CPUs"
        raise InputError(f"`image_workers` is {requested.image_workers}, but the run has {devices} {unit}.")
    return replace(
        requested,
        gpus=requested.gpus if gpus or connection.can_grow else 0,
        storage=requested.storage or str(folder.resolve() / "checkpoints"),
    )


def train_on_device(setup: list[Any], stack: Sequence[Family], device: str, seconds: float | None) -> TrainingResult:
    """Prepare this Ray worker for the run, and train one stack in it."""
    prepare_process(setup)
    return train_with_time_limit(stack, device, seconds)


class GpuWorker:
    """A `GpuWorker` is an actor, since a process keeps the first GPU that it used, and starting CUDA takes seconds."""

    def train(self, setup: list[Any], stack: Sequence[Family], device: str, seconds: float | None) -> TrainingResult:
        """Train one stack."""
        return train_on_device(setup, stack, device, seconds)


class RayTrainer(Trainer):
    """A `RayTrainer` trains stacks on Ray's workers, and tries again when one of them dies.

    Args:
        folder: The workspace.
        options: The options from `resolve_training_options`.
        cpus: The most CPUs to use.
        node_wait_seconds: The time that a stack which fits no node waits for one to join.
    """

    def __init__(self, folder: Path, options: TrainingOptions, cpus: int | None, node_wait_seconds: float) -> None:
        self._setup: list[Any] = []
        self._max_cpus = cpus
        self._node_wait_seconds = node_wait_seconds
        self._gpu_share = Resources(cpus=0, gpus=options.gpu_fraction)
        # With `gpus: auto`, this is None until the first stack has asked the autoscaler whether GPUs will come.
        self._expects_gpus = None if options.gpus == "auto" else bool(options.gpus)
        self._autoscaler_lock = threading.Lock()
        self._cpu_task = ray.remote(num_cpus=1, max_retries=0)(train_on_device)
        self._gpu_worker_class = ray.remote(num_cpus=0, num_gpus=options.gpu_fraction)(GpuWorker)
        self._gpu_workers: list[Any] = []
        self._idle_gpu_workers: SimpleQueue[Any] = SimpleQueue()
        # This comes last, because it starts a thread that uses the fields above.
        super().__init__(folder, options, self._send_status)

    def train_with_setup(self, setup: list[Any], families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
        """Train as `train` does.

        The setup comes with each call, because Ray cannot restart an actor that was created with a reference.
        """
        self._setup = setup
        return self.train(families)

    def _send_status(self, batch_number: int, status: TrainingStatus) -> None:
        prepare_process(self._setup).send(batch_number, status)

    def _choose_resources(self) -> Resources:
        """Return what a stack reserves. With `gpus: auto`, that changes as GPUs come and go."""
        has_gpus = self._options.gpus == "auto" and self._gpu_share.count_slots(list_live_nodes()) > 0
        return self._gpu_share if self._expects_gpus or has_gpus else _ONE_CPU

    def _count_workers(self) -> int:
        resources = self._choose_resources()
        workers = resources.count_slots(list_live_nodes())
        if self._node_wait_seconds:
            # Ask for one more than there is room for, so that the autoscaler sees demand.
            workers += 1
        gpus = self._options.gpus
        allowance = {"GPU": gpus} if isinstance(gpus, int) and gpus else {"CPU": self._max_cpus or 0}
        max_workers = resources.count_slots([allowance]) or math.inf
        return int(min(max_workers, max(workers, 1)))

    def _release_workers(self) -> None:
        while self._gpu_workers:
            ray.kill(self._gpu_workers.pop())
        self._idle_gpu_workers = SimpleQueue()

    def _train_on_worker(self, stack: Sequence[Family]) -> TrainingResult:
        """Train the stack. With `gpus: auto`, fall back to CPUs if the expected GPUs never arrive."""
        with self._autoscaler_lock:
            if self._expects_gpus is None:
                has_gpus = self._choose_resources().gpus > 0
                self._expects_gpus = has_gpus or (self._node_wait_seconds > 0 and can_add_gpus(1))
        try:
            return self._train_with(self._choose_resources(), stack)
        except TaskError:
            is_auto = self._options.gpus == "auto"
            if not is_auto or self._choose_resources().count_slots(list_live_nodes()) or not self._expects_gpus:
                raise
        # The cloud had no GPU to give.
        self._expects_gpus = False
        return self._train_with(self._choose_resources(), stack)

    def _train_with(self, resources: Resources, stack: Sequence[Family]) -> TrainingResult:
        """Train the stack with those resources, until it has a result or has crashed or been lost too often."""
        if self._is_data_parallel(stack[0]):
            self._release_workers()
            self._wait_for_room(ONE_GPU if resources.gpus else resources, self._options.image_workers or 1)
            return train_data_parallel(stack[0], self._options, on_gpus=bool(resources.gpus))
        # Retries are made here, because Ray's own would be spent before it has declared a lost node dead.
        losses = 0
        crashes = 0
        while True:
            try:
                result = self._train_on_gpu(stack) if resources.gpus else self._train_on_cpu(stack)
            except ray.exceptions.RayError as error:
                result = diagnose_ray_error(error)
            else:
                if not isinstance(result, Failure) or not _GPU_ERROR.search(result.cause):
                    return result
            if result == LOST:
                losses += 1
            else:
                crashes += 1
            if losses >= MAX_LOSSES or crashes >= MAX_CRASHES:
                return result

    def _wait_for_room(self, resources: Resources, count: int) -> None:
        """Wait until the nodes can hold that many workers.

        Ray Train would wait for ever, and its wait would count towards the time limit.
        """
        start = time.monotonic()
        if resources.count_slots(list_live_nodes()) < count:
            with request_workers(resources, count):
                while not self._check_room(start, resources, count):
                    time.sleep(1)

    def _train_on_cpu(self, stack: Sequence[Family]) -> TrainingResult:
        answer = self._cpu_task.remote(self._setup, stack, "cpu", self._options.seconds)
        had_room_at = time.monotonic()
        try:
            while True:
                ready, _ = ray.wait([answer], timeout=1)
                if ready:
                    break
                if self._check_room(had_room_at, _ONE_CPU):
                    had_room_at = time.monotonic()
        except TaskError:
            ray.cancel(answer, force=True)
            raise
        result: TrainingResult = ray.get(answer)
        return result

    def _train_on_gpu(self, stack: Sequence[Family]) -> TrainingResult:
        worker = self._take_idle_gpu_worker()
        try:
            result: TrainingResult = ray.get(worker.train.remote(self._setup, stack, "auto", self._options.seconds))
        except ray.exceptions.RayError:
            self._retire_gpu_worker(worker)
            raise
        if isinstance(result, Failure) and result.status == "failed":
            # After a CUDA error, every later call in that process fails too.
            self._retire_gpu_worker(worker)
            return result
        self._idle_gpu_workers.put(worker)
        if not isinstance(result, Failure) and result[0].device == "cpu":
            self._update_status(missed_gpus=True)
        return result

    def _retire_gpu_worker(self, worker: Any) -> None:
        ray.kill(worker)
        self._gpu_workers.remove(worker)

    def _take_idle_gpu_worker(self) -> Any:
        """Return the first GPU worker to be free, and start another if there are fewer workers than stacks.

        The caller does not wait for the new worker in particular, because that one may never get a GPU.
        """
        had_room_at = time.monotonic()
        while True:
            with self._condition:
                idle_workers = self._idle_gpu_workers
                if idle_workers.empty() and len(self._gpu_workers) < self._busy_workers:
                    self._start_gpu_worker(idle_workers)
            with suppress(Empty):
                return idle_workers.get(timeout=1)
            if self._check_room(had_room_at, self._gpu_share):
                had_room_at = time.monotonic()

    def _start_gpu_worker(self, idle_workers: SimpleQueue[Any]) -> None:
        """Start a GPU worker, which joins `idle_workers` once Ray has placed it."""
        worker = self._gpu_worker_class.remote()
        self._gpu_workers.append(worker)
        ray_internals.watch_actor_start(worker).add_done_callback(lambda _: idle_workers.put(worker))

    def _check_room(self, had_room_at: float, resources: Resources, count: int = 1) -> bool:
        """Return whether the nodes have room for that many workers, and tell the driver if they do not.

        Raises:
            TaskError: If they have had no room since `had_room_at`, and the time to wait for a node is over.
        """
        nodes = list_live_nodes()
        slots = resources.count_slots(nodes)
        has_room = slots >= count
        self._update_status(unplaced=[] if has_room else [resources])
        if not has_room and time.monotonic() - had_room_at >= self._node_wait_seconds:
            if slots:
                shortage = f"`image_workers` is {count}, but the nodes have room for {slots}."
            else:
                shortage = resources.describe_shortage(nodes)
            raise TaskError(Failure(f"{shortage} Add one and run again.", "blocked"))
        return has_room
