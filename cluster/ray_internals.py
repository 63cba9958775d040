"""This module holds every use of Ray's private and internal parts.

Ray may change these parts in any release, and that is why the range of Ray versions in pyproject.toml is narrow. Check
each function here before widening it. One more dependency cannot live here: `sweeps/jobs/start.py` reads the raylet's
command line before it can import this package.

Parts that `import ray` does not load are imported inside the functions that use them. They are slow to load, and some
read environment variables as they load, which the caller must be able to set first.
"""

import json
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import ray
from ray._private import ray_constants, services


def start_local_ray(cpus: int | None, folder: Path) -> None:
    """Start a new Ray on this machine and connect to it. Ray keeps its sockets and logs in `folder`."""
    with _omit_unused_services():
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            log_to_driver=False,
            configure_logging=False,
            _temp_dir=str(folder),
        )


@contextmanager
def _omit_unused_services() -> Iterator[None]:
    """Have Ray start its head without three processes that one machine does not need, and that cost seconds.

    They are the autoscaler, the log monitor and the API server, which without a dashboard only gathers usage
    statistics. `ray.init` has no option for any of them.
    """
    from ray._private import node

    full_node = node.Node

    class LeanNode(full_node):  # type: ignore[valid-type,misc]
        def start_monitor(self) -> None:
            pass

        def start_log_monitor(self) -> None:
            pass

        def start_api_server(self, **options: Any) -> None:
            pass

    node.Node = LeanNode
    try:
        yield
    finally:
        node.Node = full_node


def has_started_head() -> bool:
    """Return whether this process started the head of the Ray that it is connected to."""
    node = ray._private.worker._global_node
    return bool(node and node.is_head())


def get_logs_folder() -> str:
    """Return the folder that holds Ray's logs on this node."""
    return str(ray._private.worker._global_node.get_logs_dir_path())


def forget_auth_token() -> None:
    """Make Ray read its authentication token again when it next needs it."""
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def hide_worker_logs() -> Iterator[None]:
    """Stop Ray from reporting each dead actor on stdout, which it does whatever `log_to_driver` says."""
    was_enabled = ray._private.worker._worker_logs_enabled
    ray._private.worker._worker_logs_enabled = False
    try:
        yield
    finally:
        ray._private.worker._worker_logs_enabled = was_enabled


@contextmanager
def disable_cluster_mode() -> Iterator[None]:
    """Make Ray bind the loopback address and look up no outside route.

    Ray has an environment variable for this, but it reads the variable only on import.
    """
    was_enabled = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled


@contextmanager
def wrap_node_lookup(wrapper: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    """Pass the look-up with which a starting Ray finds its own node through `wrapper`.

    Args:
        wrapper: A function that takes the look-up and returns its result. The look-up raises `RuntimeError` until the
            node has registered.
    """
    get_node = services.get_node
    services.get_node = lambda *arguments: wrapper(lambda: get_node(*arguments))
    try:
        yield
    finally:
        services.get_node = get_node


def get_object_ref(future: Future[Any]) -> Any:
    """Return the Ray reference whose `future()` method made this future."""
    return future.object_ref  # type: ignore[attr-defined]


def watch_actor_start(actor: Any) -> Future[Any]:
    """Return a future that is done once the actor has started, or has failed to."""
    future: Future[Any] = actor.__ray_ready__.remote().future()
    return future


def pickle_by_value(module: ModuleType) -> None:
    """Make Ray send the code of this module's functions, and not their names, to other processes."""
    ray.cloudpickle.register_pickle_by_value(module)


def is_autoscaler_v2() -> bool:
    """Return whether the cluster runs the second version of Ray's autoscaler."""
    from ray.autoscaler.v2 import utils

    return bool(utils.is_autoscaler_v2())


def read_autoscaler_v2_state() -> tuple[int, set[str]]:
    """Return a number that identifies the v2 autoscaler's last round, and the names of the resources it refused.

    A resource counts as refused if it is part of a placement group that no type of node can hold.
    """
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    client = ray._private.worker.global_worker.gcs_client
    state = GetClusterStatusReply.FromString(client.get_cluster_status()).autoscaling_state
    refused_resources: set[str] = set()
    for gang in state.infeasible_gang_resource_requests:
        for request in gang.requests:
            refused_resources.update(request.resources_bundle)
    return state.last_seen_cluster_resource_state_version, refused_resources


def read_autoscaler_v1_state() -> tuple[float, dict[str, float]] | None:
    """Return the time of the v1 autoscaler's last round, and the resources of the nodes that it is starting.

    The result is None if the autoscaler has published no status.
    """
    client = ray._private.worker.global_worker.gcs_client
    status = json.loads(client.internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS.encode(), None) or "{}")
    if not status:
        return None
    return status.get("time", 0), status.get("autoscaler_report", {}).get("pending_resources", {})


def open_jobs_client(url: str, timeout: tuple[float, float]) -> Any:
    """Return a quiet `JobSubmissionClient` with a time limit. Ray's own waits for ever on a silent host.

    Args:
        url: The address of Ray's dashboard.
        timeout: The seconds allowed for connecting and for reading.
    """
    from ray.job_submission import JobSubmissionClient

    class ClientWithTimeout(JobSubmissionClient):
        def _do_request(self, *arguments: Any, **options: Any) -> Any:
            options.setdefault("timeout", timeout)
            return super()._do_request(*arguments, **options)

    # The import sets this logger's level, so it must come first.
    logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
    return ClientWithTimeout(url)


def request_log_file(jobs_client: Any, node_id: str, file_name: str, seconds: int) -> Any:
    """Ask the dashboard for a whole file from a node's folder of logs, and return the streamed HTTP response."""
    query = {"node_id": node_id, "filename": file_name, "lines": -1, "timeout": seconds}
    return jobs_client._do_request("GET", "/api/v0/logs/file", params=query, stream=True)


def import_data_parallel_trainer() -> Any:
    """Return Ray Train's `DataParallelTrainer` class which, unlike `TorchTrainer`, accepts any backend."""
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    return DataParallelTrainer


def get_checkpoint_snapshot_name() -> str:
    """Return the name of the file in which Ray Train lists a run's checkpoints."""
    from ray.train.v2._internal.constants import CHECKPOINT_MANAGER_SNAPSHOT_FILENAME

    return str(CHECKPOINT_MANAGER_SNAPSHOT_FILENAME)
