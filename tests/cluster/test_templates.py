"""What can be checked of the templates without Docker, Kubernetes, a cloud or Slurm."""

import os
import re
import subprocess
from importlib.metadata import version

import kubernetes_validate
import pytest
import yaml
from mlflow.cli import server
from mlflow.server import security_utils
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.processes import ROOT

TEMPLATES = ROOT / "cluster" / "templates"


def documents(name):
    return list(yaml.safe_load_all((TEMPLATES / name).read_text()))


def test_kuberays_pods_and_volume_fit_the_schemas_of_kubernetes():
    claim, cluster = documents("kuberay.yaml")
    spec = cluster["spec"]
    groups = spec["headGroupSpec"], *spec["workerGroupSpecs"]
    for resource in (claim, *({"apiVersion": "v1", "kind": "Pod", **group["template"]} for group in groups)):
        kubernetes_validate.validate(resource, "1.32", strict=True)
    assert (spec["rayVersion"], spec["authOptions"]) == (version("ray"), {"mode": "token"})


def test_the_launchers_file_fits_rays_schema():
    (config,) = documents("launcher.yaml")
    validate_config(prepare_config(config))
    assert config["available_node_types"][config["head_node_type"]]["resources"] == {"CPU": 0}


def test_mlflow_takes_the_servers_arguments():
    (compose,) = documents("mlflow.compose.yaml")
    arguments = compose["services"]["mlflow"]["command"][2:]
    assert server.make_context("server", arguments).params["backend_store_uri"].startswith("postgresql+psycopg://")


def test_the_image_gets_every_package_and_its_tag_is_this_release():
    copied = " ".join(re.findall(r"(?m)^COPY (.*) \S+$", (TEMPLATES / "Dockerfile").read_text())).split()
    assert all((ROOT / name).exists() for name in copied)
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} - set(copied) == {"tests", "benchmarks"}
    tags = {
        tag for path in TEMPLATES.iterdir() for tag in re.findall(r"REGISTRY/causal-sweeps:(\S+)", path.read_text())
    }
    assert tags == {version("causal-sweeps")}


def test_the_shared_server_takes_searches_from_the_host_that_is_named_and_no_other():
    command = documents("mlflow.compose.yaml")[0]["services"]["mlflow"]["command"][2:]
    given = server.make_context("server", [each.replace("${MLFLOW_HOST:-localhost}", "lab") for each in command]).params
    hosts, origins = (given[name].split(",") for name in ("allowed_hosts", "cors_allowed_origins"))
    for host, is_allowed in (("lab:5000", True), ("other:5000", False)):
        assert security_utils.is_allowed_host_header(hosts, host) == is_allowed
        assert security_utils.should_block_cors_request(f"http://{host}", "POST", origins) != is_allowed


def test_the_launcher_has_its_programs_and_leaves_no_disks():
    assert re.search(r"apt-get install.* openssh-client rsync", (TEMPLATES / "Dockerfile").read_text())
    assert documents("launcher.yaml")[0]["provider"]["cache_stopped_nodes"] is False


@pytest.mark.parametrize(
    ("own", "chosen"), [("127.0.1.1", "10.0.0.5"), ("::1 fe80::1 127.0.1.1 10.9.9.9", "10.9.9.9"), ("", "10.0.0.5")]
)
def test_slurms_head_is_at_an_address_that_other_nodes_reach(own, chosen):
    hostname = f'hostname() {{ [ "$1" = --ip-address ] && echo {own} || echo 169.254.0.2 10.0.0.5 172.17.0.1; }}'
    start = (TEMPLATES / "slurm.sbatch").read_text().partition("# Other users")[0]
    script = f'{hostname}\n{start}\necho "$head_address"'
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == chosen


def test_kuberay_starts_gpu_nodes_only_for_gpu_work():
    groups = {group["groupName"]: group for group in documents("kuberay.yaml")[1]["spec"]["workerGroupSpecs"]}
    assert groups["gpu"]["rayStartParams"]["num-cpus"] == "0"


@pytest.mark.parametrize(
    ("slurm", "gpus", "gigabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "10240", "SLURM_GPUS_ON_NODE": "2"}, 2, 9),
        ({"SLURM_MEM_PER_CPU": "2560", "SLURM_CPUS_PER_TASK": "4"}, 0, 9),
        ({}, 0, 0),
    ],
)
def test_slurms_ray_keeps_within_the_jobs_memory_and_gpus(slurm, gpus, gigabytes):
    text = (TEMPLATES / "slurm.sbatch").read_text()
    script = f'{text.partition("# Other users")[0]}\necho "${{worker_bounds[@]}}"'
    environment = {"HEAD_ADDRESS": "10.0.0.5", "PATH": os.environ["PATH"], **slurm}
    words = subprocess.check_output(
        ["bash", "-c", f"hostname() {{ :; }}\n{script}"], text=True, env=environment
    ).split()
    given = {name: int(value) for name, value in (word.split("=") for word in words)}
    assert given["--num-gpus"] == gpus
    assert given.get("--memory", 0) + given.get("--object-store-memory", 0) == gigabytes * 2**30
    assert text.count("ray start") == text.count('_bounds[@]}" ')
