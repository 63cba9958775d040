"""Training one image mechanism on several workers at once, with Ray Train."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import ray

from causal_tasks.dscm.family import Family, Fitted
from cluster.connection import live_nodes, on_this_node
from cluster.task import Failure
from cluster.training.trainer import Trained, TrainingOptions

_CHECKPOINT = "checkpoint.npz"
_RECOVERIES, _START_SECONDS = 3, 120
_RAY_TRAIN = {
    # Workers wait for the controller to take each checkpoint, which by default it does every 2 s.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


def train_data_parallel(family: Family, options: TrainingOptions, on_gpus: bool) -> Trained:
    """Train it on `image_workers`. A run that was cut short goes on from its last epoch in `storage`."""
    # An actor, since Ray Train cannot be stopped but by ending its caller.
    launcher = ray.remote(num_cpus=0, scheduling_strategy=on_this_node())(_Launcher).remote()
    try:
        answer = launcher.run.remote(family, options.image_workers, on_gpus, options.storage)
        found: Trained = ray.get(answer, timeout=options.seconds and options.seconds + _START_SECONDS)
    except ray.exceptions.GetTimeoutError:
        found = Failure.timeout(options.seconds or 0)
    except ray.exceptions.RayError as error:
        found = Failure("The process that leads the image's training died. Run again.", "blocked", str(error))
    ray.kill(launcher)
    return found


class _Launcher:
    def run(self, family: Family, workers: int, on_gpus: bool, storage: str) -> Trained:
        os.environ.update(_RAY_TRAIN)
        try:
            return [_fit(family, workers, on_gpus, storage)]
        except Exception as error:
            last_line = (str(error).strip().splitlines() or [type(error).__name__])[-1]
            return replace(Failure.of(error), cause=f"Ray Train failed: {last_line}")


def _fit(family: Family, workers: int, on_gpus: bool, storage: str) -> Fitted:
    import torch
    from ray import train
    from ray.train.torch import TorchConfig, TorchTrainer
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    from cluster.training.single_node import SingleNodeConfig

    backend = "nccl" if on_gpus and torch.distributed.is_nccl_available() else "gloo"
    # Ray's own set-up for torch listens on every interface and asks DNS. On one machine, workers can meet in a file.
    across_machines = partial(TorchTrainer, torch_config=TorchConfig(backend=backend))
    on_one_machine = partial(DataParallelTrainer, backend_config=SingleNodeConfig())
    trainer = on_one_machine if len(live_nodes()) == 1 else across_machines
    result = trainer(
        _work,
        train_loop_config={"family": ray.put(family), "on_gpus": on_gpus, "backend": backend},
        scaling_config=train.ScalingConfig(
            num_workers=workers, use_gpu=on_gpus, resources_per_worker={"CPU": 0, "GPU": 1} if on_gpus else {"CPU": 1}
        ),
        run_config=train.RunConfig(
            name=f"family-{family.key}",
            storage_path=storage,
            failure_config=train.FailureConfig(max_failures=_RECOVERIES),
            checkpoint_config=train.CheckpointConfig(num_to_keep=1),
        ),
    ).fit()
    with suppress(OSError):
        result.filesystem.delete_dir(result.path)
    fitted: Fitted = result.return_value
    return fitted


@contextmanager
def _process_group(backend: str, rank: int, size: int, device: str) -> Iterator[None]:
    import torch
    from ray.train.collective import barrier, broadcast_from_rank_zero

    if device != "cpu":
        torch.cuda.set_device(device)
    if torch.distributed.is_initialized():
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        meeting = broadcast_from_rank_zero(Path(folder, "meeting").as_uri() if rank == 0 else None)
        torch.distributed.init_process_group(backend, meeting, rank=rank, world_size=size)
        yield
        torch.distributed.destroy_process_group()
        barrier()


def _work(config: dict[str, object]) -> Fitted:
    import torch
    from ray import train
    from ray.train.torch import get_device

    from causal_tasks.dscm.images.training import Team, train_image
    from causal_tasks.runtime.torch_runs import compute_repeatably, one_thread

    context, checkpoint, start = train.get_context(), None, time.perf_counter()
    if last := train.get_checkpoint():
        with last.as_directory() as folder:
            checkpoint = Path(folder, _CHECKPOINT).read_bytes()

    def keep(content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if is_first := context.get_world_rank() == 0:
                Path(folder, _CHECKPOINT).write_bytes(content)
            train.report({}, train.Checkpoint.from_directory(folder) if is_first else None)

    device = str(get_device()) if config["on_gpus"] and torch.cuda.is_available() else "cpu"
    team = Team(context.get_world_rank(), context.get_world_size(), checkpoint, keep)
    with _process_group(str(config["backend"]), team.rank, team.size, device), one_thread(), compute_repeatably(device):
        fitted = train_image(ray.get(config["family"]), device, team)
    return replace(fitted, seconds=time.perf_counter() - start, device=device)
