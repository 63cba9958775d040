import os
import shutil

import pytest

from causal_tasks.graphs.builtin_graphs import load_graph
from tests.examples import frame_of
from tests.mlflow_stores import MlflowServer
from tests.real_cluster import network
from tests.real_cluster.sweeping import GRID, run_alone

PLUG_IN = """
import time
from causal_tasks import Graph, Method, MethodParameters, Result

class Settings(MethodParameters):
    seconds: float = 0.5

def run(dataset, prior, settings, context):
    from own_helper import first_pair

    time.sleep(settings.seconds)
    return Result(Graph(dataset.names, [first_pair(context.stream("order").permutation(dataset.names))]))

SLOW = Method(run, Settings)
"""


@pytest.fixture(scope="session")
def sealed_network(tmp_path_factory):
    if not network.is_sealed():
        pytest.fail("These tests need a network namespace of their own: run `make test-cluster`.")
    network.make_switch()
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(
        HOME=str(home),
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=os.urandom(32).hex(),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        # Ray would take a minute to give up on a silent node.
        RAY_health_check_period_ms="1000",
        RAY_health_check_timeout_ms="3000",
        RAY_health_check_failure_threshold="4",
    )


@pytest.fixture(scope="session")
def drivers_folder(tmp_path_factory):
    """The user's files, which no worker node can see."""
    folder = tmp_path_factory.mktemp("driver")
    inputs = folder / "inputs"
    inputs.mkdir()
    (inputs / "own_method.py").write_text(PLUG_IN)
    (inputs / "own_helper.py").write_text("def first_pair(names):\n    return str(names[0]), str(names[1])\n")
    # Large enough to travel through the object store.
    frame_of(load_graph("cancer").graph, rows=5000).to_csv(inputs / "table.csv", index=False)
    return folder


@pytest.fixture
def project(drivers_folder, request):
    return shutil.copytree(drivers_folder / "inputs", drivers_folder / request.node.name)


@pytest.fixture(scope="session")
def mlflow_server(sealed_network, tmp_path_factory):
    with MlflowServer(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture
def mlflow(mlflow_server, monkeypatch):
    mlflow_server.start()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.url)
    return mlflow_server


@pytest.fixture(scope="session")
def shared_cluster(sealed_network, drivers_folder):
    with network.Cluster(drivers_folder, 6380) as started:
        yield started


@pytest.fixture
def cluster(shared_cluster):
    """With two worker nodes, each of one CPU."""
    while len(shared_cluster.nodes) > 2:
        shared_cluster.kill(shared_cluster.nodes[-1])
    while len(shared_cluster.nodes) < 2:
        shared_cluster.add_node()
    return shared_cluster


@pytest.fixture(scope="session")
def undisturbed(sealed_network, drivers_folder):
    return run_alone(shutil.copytree(drivers_folder / "inputs", drivers_folder / "undisturbed"), GRID)
