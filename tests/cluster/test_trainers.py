"""Placement on logical GPUs, and data-parallel training on CPU workers with gloo."""

import os
import re
from collections import Counter
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import psutil
import pytest
import ray
import torch

from causal_tasks import dscm
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.runtime.torch_runs import compute_repeatably
from cluster.connection import connect
from cluster.ray_internals import get_checkpoint_snapshot_name, import_data_parallel_trainer
from cluster.task import Failure
from cluster.training import ray_trainer
from cluster.training.trainer import TrainingOptions
from sweeps import load_results, run_sweep
from sweeps.execution.tracking.tracker import Tracker
from tests.cluster.test_connection import LOOPBACK, without_a_route_out
from tests.processes import PROGRAM, Started, wait_until
from tests.specs import write_spec


@pytest.mark.slow
def test_trainers_share_logical_gpus(monkeypatch, tmp_path):
    start = ray.init
    monkeypatch.setattr(ray, "init", lambda **options: start(**options, num_gpus=2))
    update, gpus_held = Tracker.add_trials, set()

    def committed(tracker, records):
        gpus_held.add(2 - ray.available_resources().get("GPU", 0))
        update(tracker, records)

    monkeypatch.setattr(Tracker, "add_trials", committed)
    data = {"scm": "neuropathic", "simulate": {"rows": 100}}
    fits = [{"graph": "truth", "epochs": [2, 3, 4]}]
    spec = {"name": "t", "datasets": [data], "fits": fits, "tracking": "summaries"}
    warns = nullcontext() if torch.cuda.is_available() else pytest.warns(UserWarning, match="torch saw none")
    with connect(cpus=1), warns:
        results = run_sweep(spec | {"trainers": {"gpus": 1, "gpu_fraction": 0.4}}, tmp_path, progress=False)
        assert list(results.status) == ["ok"] * 3
        assert max(gpus_held) == pytest.approx(0.8)
        wait_until(lambda: ray.available_resources().get("GPU") == 2)


@pytest.mark.slow
def test_two_workers_train_an_image_as_one_does_and_resume_after_a_kill(tmp_path):
    settings = {"epochs": 1, "image_epochs": 12, "image_batch_size": 4, "image_learning_rate": 3e-4}
    data = {"scm": "synthetic_brains", "simulate": {"rows": 60}}
    document = {"datasets": [data], "fits": [{"graph": "truth", **settings}], "tracking": "summaries"}
    command = *PROGRAM, "run", write_spec(tmp_path, document | {"trainers": {"image_workers": 2}}), "--cpus", 2
    workspace, trace = tmp_path / ".causal-sweeps", tmp_path / "trace"

    def checkpoints():
        with suppress(OSError):
            return {path.parent.name for path in workspace.glob("checkpoints/*/checkpoint_*/checkpoint.npz")}
        return set()

    seen = set()
    with Started(*command, cwd=tmp_path) as run:
        wait_until(lambda: seen.update(checkpoints()) or len(seen) >= 6 or run.process.poll() is not None, 600)
        assert run.process.poll() is None, run.stderr
        for process in run.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
    # Leave the worst that a kill can: an empty snapshot, and a newest checkpoint that is half written.
    (run_folder,) = workspace.glob("checkpoints/*")
    (run_folder / get_checkpoint_snapshot_name()).write_text("")
    content = max((path.read_bytes() for path in run_folder.glob("checkpoint_*/checkpoint.npz")), key=len)
    (run_folder / "checkpoint_9999").mkdir()
    (run_folder / "checkpoint_9999" / "checkpoint.npz").write_bytes(content[: len(content) // 2])
    seen |= checkpoints()
    before = len(seen)
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind", "-o", trace]
    try:
        watched = [*without_a_route_out(), *strace]
    except pytest.skip.Exception:
        watched = []
    with Started(*watched, *command, cwd=tmp_path) as run:
        wait_until(lambda: seen.update(checkpoints()) or run.process.poll() is not None, 600)
        assert run.process.returncode == 0, run.stderr
    # Starting over would have written twelve more.
    assert len(seen) - before <= 9
    assert not checkpoints()
    if watched:
        assert (
            set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text("latin-1"))) <= LOOPBACK
        )
    alone = dscm.fit(SCMS["synthetic_brains"].sample(60, 0).to_frame(), "synthetic_brains", **settings)
    found = load_results("spec", workspace)["log_likelihood.synthetic_image"][0]
    assert found == pytest.approx(alone.summary().log_likelihood["synthetic_image"], abs=2)


@pytest.mark.slow
def test_a_gpu_worker_is_not_used_again_after_a_cuda_error(monkeypatch, tmp_path):
    log = tmp_path / "log"

    class Worker:
        """The first process to train fails from then on, as one does whose CUDA context is broken."""

        def train(self, *_):
            with log.open("a") as file:
                file.write(f"{os.getpid()}\n")
            is_first = log.read_text().split()[0] == str(os.getpid())
            return Failure("AcceleratorError: CUDA error") if is_first else [SimpleNamespace(device="cuda")]

    start = ray.init
    monkeypatch.setattr(ray, "init", lambda **options: start(**options, num_gpus=1))
    monkeypatch.setattr(ray_trainer, "GpuWorker", Worker)
    monkeypatch.setattr(ray_trainer.RayTrainer, "_update_status", lambda *_, **__: None)
    with connect(cpus=1):
        trainer = ray_trainer.RayTrainer(tmp_path, TrainingOptions(gpus=1), None, 0)
        trainer._busy_workers = 1
        found = [trainer._train_on_worker([SimpleNamespace(is_image=False)]) for _ in range(2)]
        trainer.close()
    assert [each[0].device for each in found] == ["cuda", "cuda"]
    assert sorted(Counter(log.read_text().split()).values()) == [1, 2]


@pytest.mark.slow
def test_workers_on_one_machine_see_each_others_gpus(monkeypatch, tmp_path):
    from ray import train

    from cluster.training.single_node import SingleNodeConfig

    start = ray.init
    monkeypatch.setattr(ray, "init", lambda **options: start(**options, num_gpus=2))
    with connect(cpus=1):
        result = import_data_parallel_trainer()(
            lambda: os.environ["CUDA_VISIBLE_DEVICES"],
            backend_config=SingleNodeConfig(),
            scaling_config=train.ScalingConfig(num_workers=2, use_gpu=True, resources_per_worker={"CPU": 0, "GPU": 1}),
            run_config=train.RunConfig(storage_path=str(tmp_path)),
        ).fit()
    assert len(result.return_value.split(",")) == 2


def test_a_gpu_computes_deterministically_in_full_precision_and_the_flags_are_given_back(monkeypatch):
    def read_flags():
        cudnn = torch.backends.cudnn
        precisions = cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision
        return torch.are_deterministic_algorithms_enabled(), cudnn.deterministic, cudnn.benchmark, *precisions

    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    before = read_flags()
    with compute_repeatably("cuda:1"):
        assert read_flags() == (True, True, False, "ieee", "ieee") != before
    assert read_flags() == before
