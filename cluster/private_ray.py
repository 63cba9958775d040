"""This module starts a private Ray, which talks to nothing off this machine and leaves nothing behind.

One temporary folder serves as both its home and its working space. A separate process removes that folder, and ends
Ray's processes, even if the driver is killed.
"""

import gc
import os
import secrets
import site
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import check_space
from causal_tasks.runtime.environment import set_default_environment, set_environment
from causal_tasks.runtime.workers import WORKER_VARIABLES
from cluster import ray_internals
from cluster.health import find_own_ray_processes
from cluster.processes import cleanup

# Without this file in its home, a Ray head asks cloud metadata addresses which cloud it is on.
_BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
# The path of a socket may have 107 characters, and Ray adds about 70 to that of its folder.
_MAX_TEMP_PATH_LENGTH = 16
_START_ATTEMPTS = 3
# Ray allows each step of its start about 30 s, which a busy machine can exceed.
_START_SECONDS = 120
_START_TIMEOUT_VARIABLES = {
    "RAY_gcs_server_port_wait_time_s": str(_START_SECONDS),
    "RAY_raylet_start_wait_time_s": str(_START_SECONDS),
    "RAY_agent_register_timeout_ms": str(1000 * _START_SECONDS),
    "RAY_worker_register_timeout_seconds": str(_START_SECONDS),
}


@contextmanager
def start_private_ray(cpus: int | None) -> Iterator[None]:
    """Run a new Ray for the length of a `with` block, with that many CPUs or else with all of this machine's.

    Raises:
        InputError: If Ray does not start in several attempts.
    """
    for attempt in range(1, _START_ATTEMPTS + 1):
        with ExitStack() as stack:
            folder = _make_folder()
            try:
                _start(stack, folder, cpus)
            except Exception as error:
                check_space(folder, "Ray's temporary folder")
                if attempt < _START_ATTEMPTS:
                    continue
                reason = " ".join(str(error).split())[:200].rstrip(".")
                raise InputError(
                    f"Ray did not start in {attempt} attempts: {reason}. "
                    "If the machine is busy, wait or lower --cpus. With --cpus 1, most sweeps need no Ray."
                ) from None
            yield
            return


def disconnect() -> None:
    """Shut Ray down, with garbage collection paused.

    Ray ends the process if another thread frees one of its references during the shutdown.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if was_collecting:
            gc.enable()


def _start(stack: ExitStack, folder: Path, cpus: int | None) -> None:
    """Make one attempt to start Ray, and have `stack` undo each step, whether or not the attempt succeeds."""
    stack.enter_context(cleanup.clean_up_after(folder))
    (folder / _BOOTSTRAP_FILE).write_text("{}\n")
    stack.enter_context(ray_internals.disable_cluster_mode())
    # This token is for this Ray only. Otherwise Ray would write one to the user's home.
    stack.enter_context(set_environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    ray_internals.forget_auth_token()
    stack.callback(ray_internals.forget_auth_token)
    stack.callback(disconnect)
    with (
        set_environment(_make_private_environment(folder)),
        set_default_environment(_START_TIMEOUT_VARIABLES),
        ray_internals.wrap_node_lookup(_wait_for_node),
    ):
        ray_internals.start_local_ray(cpus, folder)


def _make_private_environment(folder: Path) -> dict[str, str]:
    """Return the environment variables that Ray's processes are to inherit."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return {
        "HOME": str(folder),
        cleanup.MARK_VARIABLE: str(folder),
        # Without this, Ray's process titles overwrite the environment that `cleanup` reads.
        "SPT_NOENV": "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Data-parallel workers would otherwise look up the host's name, and listen on its outside address.
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        # Packages installed with `pip install --user` lie under the real home.
        "PYTHONUSERBASE": site.getuserbase(),
        **WORKER_VARIABLES,
    }


def _wait_for_node(look_up_node: Callable[[], Any]) -> Any:
    """Repeat the look-up until the node has registered. Ray allows only 30 s for that, and has no setting for it."""
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(RuntimeError):
            return look_up_node()
        if "raylet" not in find_own_ray_processes():
            raise ChildProcessError("its raylet process ended")
        time.sleep(0.05)
    raise TimeoutError(f"its node was not ready after {_START_SECONDS} s")


def _make_folder() -> Path:
    """Create a temporary folder whose path is short enough for Ray's sockets."""
    root = tempfile.gettempdir()
    if len(root) > _MAX_TEMP_PATH_LENGTH and os.access("/tmp", os.W_OK):
        root = "/tmp"
    check_space(Path(root), "Ray's temporary folder")
    return Path(tempfile.mkdtemp(prefix="sweeps-ray-", dir=root))
