"""The trainer as an actor. Stacks go to Ray's tasks on CPUs, or to actors that each hold a share of a GPU."""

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

from causal_tasks.dscm.family import Family, Fitted
from causal_tasks.errors import InputError
from cluster.connection import Connection, live_nodes
from cluster.execution.ray_errors import cause_of
from cluster.execution.ray_worker import prepared
from cluster.resources import Resources
from cluster.task import CRASHES_TO_FAIL, LOSSES_TO_BLOCK, LOST, Failure, TaskError
from cluster.training.autoscaling import can_add_gpus, demanding
from cluster.training.image_training import train_data_parallel
from cluster.training.trainer import Trained, Trainer, TrainingOptions, train_within

# These may be the fault of the process or its GPU, and not of the family, so another process tries it.
_GPU_ERROR = re.compile(r"cuda|cudnn|cublas|AcceleratorError", re.IGNORECASE)


def checked_options(
    wanted: TrainingOptions, folder: Path, connection: Connection, cpus: int, waits_for_nodes: bool
) -> TrainingOptions:
    """Resolve what a spec leaves open. `gpus` stays `auto` only if there are some, or the cluster may grow.

    Raises:
        InputError: If the cluster cannot give it.
    """
    available = int(ray.cluster_resources().get("GPU", 0))
    is_short = isinstance(wanted.gpus, int) and wanted.gpus > available
    if is_short and not (connection.can_grow and (waits_for_nodes or can_add_gpus(available + 1))):
        raise InputError(
            f"`trainers` asks for {wanted.gpus} GPUs, but Ray has {available}. Lower `gpus`, or set it to `auto`."
            + " To wait for nodes that will join, set `wait_for_nodes` in `limits`." * connection.can_grow
        )
    if wanted.image_workers and not wanted.storage and connection.can_grow:
        raise InputError(
            "On a cluster, `image_workers` needs `storage` in `trainers`: a folder that all nodes share, or a URI."
        )
    gpus = wanted.gpus if isinstance(wanted.gpus, int) else available
    if (wanted.image_workers or 0) > (gpus or cpus) and not connection.can_grow:
        raise InputError(
            f"`image_workers` is {wanted.image_workers}, but the run has {gpus or cpus} {'GPUs' if gpus else 'CPUs'}."
        )
    return replace(
        wanted,
        gpus=wanted.gpus if gpus or connection.can_grow else 0,
        storage=wanted.storage or str(folder.resolve() / "checkpoints"),
    )


def train_on(setup: list[Any], stack: Sequence[Family], device: str, seconds: float | None) -> Trained:
    prepared(*setup)
    return train_within(stack, device, seconds)


class GpuWorker:
    """An actor, since a process keeps the first GPU that it used, and starting CUDA takes seconds."""

    def train(self, *arguments: Any) -> Trained:
        return train_on(*arguments)


class RayTrainer(Trainer):
    """It takes up to `cpus`, and gives a stack that fits no node `node_seconds` for one to join."""

    def __init__(self, folder: Path, options: TrainingOptions, cpus: int | None, node_seconds: float) -> None:
        self._setup, self._node_seconds = list[Any](), node_seconds
        self._cpus, self._gpu, self._asking = cpus, Resources(0, options.gpu_fraction), threading.Lock()
        # With `gpus: auto`, whether an autoscaler adds them; None until that is known.
        self._expects_gpus = None if options.gpus == "auto" else bool(options.gpus)
        self._on_cpu = ray.remote(num_cpus=1, max_retries=0)(train_on)
        self._gpu_worker = ray.remote(num_cpus=0, num_gpus=options.gpu_fraction)(GpuWorker)
        self._actors: list[Any] = []
        self._idle: SimpleQueue[Any] = SimpleQueue()
        super().__init__(folder, options, lambda *message: prepared(*self._setup).send(*message))

    def train_for(self, setup: list[Any], families: Sequence[Family]) -> list[tuple[Fitted, bool]]:
        """`setup` comes with each call, since Ray cannot restart an actor that was made with a reference."""
        self._setup = setup
        return self.train(families)

    @property
    def _resources(self) -> Resources:
        """What a stack takes. With `auto` that changes as GPUs come and go."""
        has_gpus = self._options.gpus == "auto" and self._gpu.room_on(live_nodes())
        return self._gpu if self._expects_gpus or has_gpus else Resources()

    def _workers(self) -> int:
        resources, gpus = self._resources, self._options.gpus
        bound = {"GPU": gpus} if isinstance(gpus, int) and gpus else {"CPU": self._cpus or 0}
        # One more than there is room for, so that the autoscaler sees demand.
        wanted = max(resources.room_on(live_nodes()) + bool(self._node_seconds), 1)
        return int(min(resources.room_on([bound]) or math.inf, wanted))

    def _release(self) -> None:
        while self._actors:
            ray.kill(self._actors.pop())
        self._idle = SimpleQueue()

    def _run(self, stack: Sequence[Family]) -> Trained:
        with self._asking:
            if self._expects_gpus is None:
                self._expects_gpus = bool(self._resources.gpus or (self._node_seconds and can_add_gpus(1)))
        try:
            return self._run_on(self._resources, stack)
        except TaskError:
            if self._options.gpus != "auto" or self._resources.room_on(live_nodes()) or not self._expects_gpus:
                raise
        # The cloud had no GPU to give.
        self._expects_gpus = False
        return self._run_on(self._resources, stack)

    def _run_on(self, resources: Resources, stack: Sequence[Family]) -> Trained:
        options, causes = self._options, list[Failure]()
        if self._is_data_parallel(stack[0]):
            self._release()
            self._await_room(Resources(0, 1) if resources.gpus else resources, options.image_workers or 1)
            return train_data_parallel(stack[0], options, bool(resources.gpus))
        # Ray's own retries would be spent before it has declared a lost node dead.
        while causes.count(LOST) < LOSSES_TO_BLOCK and len(causes) - causes.count(LOST) < CRASHES_TO_FAIL:
            try:
                found = self._on_a_gpu(stack) if resources.gpus else self._on_a_cpu(stack)
            except ray.exceptions.RayError as error:
                causes.append(cause_of(error))
                continue
            if not isinstance(found, Failure) or not _GPU_ERROR.search(found.cause):
                return found
            causes.append(found)
        return causes[-1]

    def _await_room(self, resources: Resources, count: int) -> None:
        """Ray Train would wait for ever, and the wait would count towards the time limit."""
        since = time.monotonic()
        if resources.room_on(live_nodes()) < count:
            with demanding(resources, count):
                while self._check_room(since, resources, count) == since:
                    time.sleep(1)

    def _on_a_cpu(self, stack: Sequence[Family]) -> Trained:
        answer, since = self._on_cpu.remote(self._setup, stack, "cpu", self._options.seconds), time.monotonic()
        try:
            while not ray.wait([answer], timeout=1)[0]:
                since = self._check_room(since, Resources())
        except TaskError:
            ray.cancel(answer, force=True)
            raise
        found: Trained = ray.get(answer)
        return found

    def _on_a_gpu(self, stack: Sequence[Family]) -> Trained:
        actor = self._idle_actor()
        try:
            found: Trained = ray.get(actor.train.remote(self._setup, stack, "auto", self._options.seconds))
        except ray.exceptions.RayError:
            self._retire(actor)
            raise
        if isinstance(found, Failure) and found.status == "failed":
            # After a CUDA error, every later call in that process fails too.
            self._retire(actor)
            return found
        self._idle.put(actor)
        if not isinstance(found, Failure) and found[0].device == "cpu":
            self._update(missed_gpus=True)
        return found

    def _retire(self, actor: Any) -> None:
        ray.kill(actor)
        self._actors.remove(actor)

    def _idle_actor(self) -> Any:
        """The first to be free: one that is asked for now may never get a GPU."""
        since = time.monotonic()
        while True:
            with self._changed:
                if (idle := self._idle).empty() and len(self._actors) < self._busy:
                    self._actors.append(new := self._gpu_worker.remote())
                    new.__ray_ready__.remote().future().add_done_callback(lambda _, to=idle, new=new: to.put(new))
            with suppress(Empty):
                return idle.get(timeout=1)
            since = self._check_room(since, self._gpu)

    def _check_room(self, since: float, resources: Resources, count: int = 1) -> float:
        """Returns when the nodes last had room for that many workers, given when they had before."""
        room = resources.room_on(nodes := live_nodes())
        self._update(unplaced=[] if room >= count else [resources])
        if room < count and time.monotonic() - since >= self._node_seconds:
            few = f"`image_workers` is {count}, but the nodes have room for {room}."
            raise TaskError(
                Failure(f"{few if room else resources.shortage_on(nodes)} Add one and run again.", "blocked")
            )
        return time.monotonic() if room >= count else since
