"""This module trains one image mechanism on several workers at once, with Ray Train.

The workers store a checkpoint after each epoch. If a worker dies, Ray Train restarts them all from the last checkpoint.
If the whole run is killed, the next run goes on from the checkpoint that `recover_checkpoint` finds.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray

from causal_tasks.dscm.family import Family, FittedMechanism
from cluster import ray_internals
from cluster.connection import list_live_nodes, pin_to_this_node
from cluster.task import Failure
from cluster.training.checkpoints import CHECKPOINT_FILE, recover_checkpoint
from cluster.training.trainer import TrainingOptions, TrainingResult

_MAX_RECOVERIES = 3
# The time limit is extended by this much, for the workers to start.
_START_SECONDS = 120
_RAY_TRAIN_VARIABLES = {
    # Workers wait for the controller to take each checkpoint, which by default it does every 2 s.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


def train_data_parallel(family: Family, options: TrainingOptions, on_gpus: bool) -> TrainingResult:
    """Train an image's family on `options.image_workers` workers, and resume from `options.storage` if possible."""
    launcher = ray.remote(num_cpus=0, scheduling_strategy=pin_to_this_node())(_Launcher).remote()
    timeout = options.seconds + _START_SECONDS if options.seconds else None
    try:
        answer = launcher.run.remote(family, options.image_workers, on_gpus, options.storage)
        result: TrainingResult = ray.get(answer, timeout=timeout)
    except ray.exceptions.GetTimeoutError:
        result = Failure.timeout(options.seconds or 0)
    except ray.exceptions.RayError as error:
        result = Failure("The process that leads the image's training died. Run again.", "blocked", str(error))
    ray.kill(launcher)
    return result


class _Launcher:
    """This actor calls Ray Train, which can be stopped only by ending its caller."""

    def run(self, family: Family, workers: int, on_gpus: bool, storage: str) -> TrainingResult:
        """Train the family, and return any error as a `Failure`."""
        os.environ.update(_RAY_TRAIN_VARIABLES)
        try:
            return [_fit(family, workers, on_gpus, storage)]
        except Exception as error:
            lines = str(error).strip().splitlines()
            last_line = lines[-1] if lines else type(error).__name__
            return replace(Failure.from_error(error), cause=f"Ray Train failed: {last_line}")


def _fit(family: Family, workers: int, on_gpus: bool, storage: str) -> FittedMechanism:
    """Run Ray Train to the end, and then remove the run's checkpoints."""
    import torch
    from ray import train
    from ray.train.torch import TorchConfig, TorchTrainer

    from cluster.training.single_node import SingleNodeConfig

    backend = "nccl" if on_gpus and torch.distributed.is_nccl_available() else "gloo"
    if len(list_live_nodes()) == 1:
        # Ray's set-up for torch listens on every interface and asks DNS. On one machine, workers can meet in a file.
        make_trainer = partial(ray_internals.import_data_parallel_trainer(), backend_config=SingleNodeConfig())
    else:
        make_trainer = partial(TorchTrainer, torch_config=TorchConfig(backend=backend))
    run_name = f"family-{family.key}"
    worker_config = {
        "family": ray.put(family),
        "recovered_checkpoint": ray.put(recover_checkpoint(storage, run_name)),
        "on_gpus": on_gpus,
        "backend": backend,
    }
    worker_resources = {"CPU": 0, "GPU": 1} if on_gpus else {"CPU": 1}
    trainer = make_trainer(
        _train_on_worker,
        train_loop_config=worker_config,
        scaling_config=train.ScalingConfig(num_workers=workers, use_gpu=on_gpus, resources_per_worker=worker_resources),
        run_config=train.RunConfig(
            name=run_name,
            storage_path=storage,
            failure_config=train.FailureConfig(max_failures=_MAX_RECOVERIES),
            checkpoint_config=train.CheckpointConfig(num_to_keep=1),
        ),
    )
    result = trainer.fit()
    with suppress(OSError):
        result.filesystem.delete_dir(result.path)
    fitted: FittedMechanism = result.return_value
    return fitted


def _train_on_worker(config: dict[str, Any]) -> FittedMechanism:
    """Train as one worker of the team. Ray Train calls this in each worker, and again after a recovery."""
    import torch
    from ray import train
    from ray.train.torch import get_device

    from causal_tasks.dscm.images.training import WorkerGroup, train_image
    from causal_tasks.runtime.torch_runs import compute_repeatably, use_one_thread

    context = train.get_context()
    start = time.perf_counter()
    checkpoint = _load_checkpoint(config["recovered_checkpoint"])
    device = str(get_device()) if config["on_gpus"] and torch.cuda.is_available() else "cpu"
    team = WorkerGroup(context.get_world_rank(), context.get_world_size(), checkpoint, _report_checkpoint)
    with (
        _join_process_group(config["backend"], team.rank, team.size, device),
        use_one_thread(),
        compute_repeatably(device),
    ):
        fitted = train_image(ray.get(config["family"]), device, team)
    return replace(fitted, seconds=time.perf_counter() - start, device=device)


def _load_checkpoint(recovered_reference: Any) -> bytes | None:
    """Return this run's last checkpoint, or else the one that was recovered from an earlier run, if there is one."""
    from ray import train

    if latest := train.get_checkpoint():
        with latest.as_directory() as folder:
            return Path(folder, CHECKPOINT_FILE).read_bytes()
    recovered: bytes | None = ray.get(recovered_reference)
    return recovered


def _report_checkpoint(content: bytes) -> None:
    """Hand a checkpoint to Ray Train. Every worker must report, but only the first one's copy is stored."""
    from ray import train

    with tempfile.TemporaryDirectory() as folder:
        checkpoint = None
        if train.get_context().get_world_rank() == 0:
            Path(folder, CHECKPOINT_FILE).write_bytes(content)
            checkpoint = train.Checkpoint.from_directory(folder)
        train.report({}, checkpoint)


@contextmanager
def _join_process_group(backend: str, rank: int, size: int, device: str) -> Iterator[None]:
    """Form torch's process group through a temporary file, unless Ray Train has already formed it."""
    import torch
    from ray.train.collective import barrier, broadcast_from_rank_zero

    if device != "cpu":
        torch.cuda.set_device(device)
    if torch.distributed.is_initialized():
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        rendezvous_uri = broadcast_from_rank_zero(Path(folder, "meeting").as_uri() if rank == 0 else None)
        torch.distributed.init_process_group(backend, rendezvous_uri, rank=rank, world_size=size)
        yield
        torch.distributed.destroy_process_group()
        # The first worker must keep the file until all have left the group.
        barrier()
