import os
import shutil
import sys
import time
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID
from ray.autoscaler._private.util import prepare_config

from sweeps import load_results
from tests.compiled_code import list_pids, write_kernel
from tests.processes import ROOT, Started, wait_until
from tests.real_cluster.network import HEAD, Cluster
from tests.real_cluster.sweeping import GRID, Sweep
from tests.specs import assert_mirrored_once, assert_same_results, spec, write_spec

TEMPLATES = ROOT / "cluster" / "templates"
FAKE_PROVIDER = {
    # Under its own type, the second autoscaler would look for a file that Ray's wheel lacks.
    "type": "external",
    "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
    **dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True),
}


def finished(started, status=0):
    with started:
        assert started.process.wait(400) == status, started.stdout + started.stderr
    assert "Traceback" not in started.stderr
    return started


def test_a_job_is_submitted_followed_stopped_resumed_and_fetched(project, cluster, mlflow, undisturbed):
    sweep = Sweep(project, cluster)

    def job(action, *options, status=0):
        return finished(sweep.command("job", action, sweep.name, "--address", cluster.url, *options), status)

    def fetched():
        job("fetch", "--out", "copy")
        return load_results(sweep.name, project / "copy")

    submit = "submit", sweep.path, "--address", cluster.url, "--mlflow", mlflow.url
    assert "wants its token" in finished(sweep.command(*submit, RAY_AUTH_TOKEN="wrong"), 2).stderr
    finished(sweep.command(*submit, "--cpus", 1))
    assert "still running" in finished(sweep.command(*submit), 2).stderr
    for path in list(project.iterdir()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    wait_until(lambda: (cluster.home / "causal-sweeps-jobs" / sweep.name / "ledger.db").exists())
    wait_until(lambda: len(fetched()))
    job("stop")
    assert "stopped" in finished(sweep.command("job", "list", RAY_API_SERVER_ADDRESS=cluster.url)).stdout
    assert 0 < len(fetched()) < len(undisturbed)
    job("resume", "--cpus", 2)
    assert "mean F1" in job("follow").stdout
    assert_same_results(fetched(), undisturbed)
    assert_mirrored_once(project, undisturbed, sweep.name)
    assert (
        "No sweep 'other' was submitted"
        in finished(sweep.command("job", "fetch", "other", "--address", cluster.url), 2).stderr
    )


def test_a_search_is_submitted_too(project, cluster):
    search = {"search": {"alpha": {"low": 0.01, "high": 0.2}}, "trials": 4, "test_seeds": 2}
    sweep = Sweep(
        project, cluster, GRID | {"seeds": 2, "methods": [{"method": ["own_method:SLOW", "pc"]}], "tune": search}
    )
    for arguments in (
        ("submit", sweep.path, "--workspace", "elsewhere"),
        ("job", "follow", sweep.name),
        ("job", "fetch", sweep.name),
    ):
        finished(sweep.command(*arguments, "--address", cluster.url))
    copy = project / "fetched" / sweep.name
    assert set(load_results(f"{sweep.name}/held-out", copy)["tune.settings"]) == {"baseline", "default", "tuned"}
    assert (copy / f"{sweep.name}-tuned.yaml").exists()
    assert_mirrored_once(copy, load_results(sweep.name, copy), sweep.name)


def test_a_node_with_other_versions_is_named_before_any_trial(project, cluster, tmp_path):
    (tmp_path / "scipy-0.1.dist-info").mkdir()
    (tmp_path / "scipy-0.1.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: scipy\nVersion: 0.1\n")
    sweep, node = Sweep(project, cluster), cluster.add_node(PYTHONPATH=str(tmp_path))
    try:
        assert f"({node.address}) has scipy 0.1 (the driver: " in finished(sweep.run(), 2).stderr
    finally:
        cluster.kill(node)
    assert sweep.done() == 0


def test_each_node_compiles_once_for_all_its_workers(project, cluster, tmp_path):
    while cluster.nodes:
        cluster.kill(cluster.nodes[0])
    folder = write_kernel(tmp_path / "package", is_held=True)
    document = spec({"method": "tests.compiled_code:COMPILING", "folder": str(folder)}, seeds=8)
    try:
        for name in ("first", "second"):
            cluster.add_node("--num-cpus=2", NUMBA_CACHE_DIR=str(tmp_path / name))
        run = Sweep(project, cluster, document).run()
        with run:
            wait_until(lambda: len(list_pids(folder, "arrived")) == 4 and len(list_pids(folder, "compiled")) >= 2)
            wait_until(lambda: "compiling code for its first use" in run.stderr)
            # A worker that did not wait for its turn would begin to compile within this time.
            time.sleep(5)
            (folder / "hold").unlink()
            assert run.process.wait(400) == 0, run.stdout + run.stderr
        compilers = set(list_pids(folder, "compiled"))
        assert len(compilers) == 2
        assert all(list((tmp_path / name).rglob("kernel.*.nbi")) for name in ("first", "second"))
    finally:
        while cluster.nodes:
            cluster.kill(cluster.nodes[0])


def autoscaled(project, folder, monkeypatch, **kinds):
    """With the template's settings and Ray's provider for tests, whose machines are processes on the head's host."""
    config = prepare_config(yaml.safe_load((TEMPLATES / "launcher.yaml").read_text()))
    config |= {"head_node_type": "ray.head.default", "max_workers": 3, "docker": {}, "provider": FAKE_PROVIDER}
    config |= {name: [] for name in config if name.endswith("_commands")}
    config["available_node_types"] = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
    } | {
        name: {"resources": resources | {"object_store_memory": 200_000_000}, "node_config": {}, "max_workers": 2}
        for name, resources in kinds.items()
    }
    (project / "autoscaler.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    options = f"--autoscaling-config={project / 'autoscaler.yaml'}", "--include-dashboard=false"
    fake = dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), FAKE_HEAD_NODE_ID)
    return Cluster(folder, 6379, *options, host="127.0.0.1", RAY_FAKE_CLUSTER="1", **fake)


def test_rays_autoscaler_starts_nodes_for_a_sweep(project, sealed_network, drivers_folder, undisturbed, monkeypatch):
    with autoscaled(project, drivers_folder, monkeypatch, worker={"CPU": 1}) as cluster:
        sweep = Sweep(project, cluster)
        assert "waits up to 600 s for one to join" in finished(sweep.run()).stderr
    assert_same_results(sweep.results(), undisturbed)


@pytest.mark.parametrize(("gpus", "autoscaler_v2"), [(0, "1"), (1, "1"), (1, "0")])
def test_training_starts_the_nodes_that_it_can_use(
    project, sealed_network, drivers_folder, monkeypatch, gpus, autoscaler_v2
):
    """The GPUs are logical, so a trainer that got one tells that torch saw none."""
    data = {"scm": "neuropathic" if gpus else "synthetic_brains", "simulate": {"rows": 40}}
    document = {
        "datasets": [data],
        "fits": [{"graph": "truth", "epochs": 1, "image_epochs": 1}],
        "tracking": "summaries",
    }
    document["trainers"] = {} if gpus else {"image_workers": 2, "storage": str(project / "shared")}
    monkeypatch.setenv("RAY_enable_autoscaler_v2", autoscaler_v2)
    kinds = {"cpu": {"CPU": 2}} | ({"gpu": {"CPU": 1, "GPU": 1}} if gpus else {})
    with autoscaled(project, drivers_folder, monkeypatch, **kinds) as cluster:
        assert ("torch saw none" in finished(Sweep(project, cluster, document).run()).stderr) == bool(gpus)


def test_the_slurm_template_runs_with_stand_ins_for_slurms_commands(project, sealed_network, undisturbed, tmp_path):
    stand_ins = {
        "scontrol": "echo localhost; echo other",
        "srun": 'while [ "${1#-}" != "$1" ]; do shift; done; exec "$@"',
        "hostname": f"echo {HEAD}",
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "", "SLURM_JOB_NUM_NODES": "2", "SLURM_CPUS_PER_TASK": "1"}
    path = f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    script = "bash", TEMPLATES / "slurm.sbatch", write_spec(project, GRID | {"tracking": "summaries"})
    finished(Started(*script, cwd=project, PATH=path, TMPDIR="/tmp", **slurm))
    assert_same_results(load_results("test", project / ".causal-sweeps"), undisturbed)
