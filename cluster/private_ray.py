"""Starting a Ray of our own, which talks to nothing off this machine and leaves nothing behind."""

import gc
import os
import secrets
import site
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, services

from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import check_space
from causal_tasks.runtime.environment import set_default_environment, set_environment
from causal_tasks.runtime.workers import WORKER_VARIABLES
from cluster.health import find_own_ray_processes
from cluster.processes import cleanup

# Without this file in its home, a Ray head asks cloud metadata addresses which cloud it is on.
_BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
# Ray adds about 70 characters for its sockets, whose paths may have 107.
_LONGEST_TEMP_PATH = 16
_START_ATTEMPTS = 3
# Ray allows each part of its start about 30 s, which a busy machine can pass.
_START_SECONDS = 120
_PATIENCE = {
    "RAY_gcs_server_port_wait_time_s": str(_START_SECONDS),
    "RAY_raylet_start_wait_time_s": str(_START_SECONDS),
    "RAY_agent_register_timeout_ms": str(1000 * _START_SECONDS),
    "RAY_worker_register_timeout_seconds": str(_START_SECONDS),
}


@contextmanager
def start_private_ray(cpus: int | None) -> Iterator[None]:
    """Be connected to a new Ray with that many CPUs, or with all of this machine's.

    Raises:
        InputError: If it does not start in several attempts.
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
                raise InputError(
                    f"Ray did not start in {attempt} attempts: {' '.join(str(error).split())[:200].rstrip('.')}. "
                    "If the machine is busy, wait or lower --cpus. With --cpus 1, most sweeps need no Ray."
                ) from None
            yield
            return


def disconnect() -> None:
    """Shut Ray down. It ends the process if another thread frees one of its references meanwhile."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if was_collecting:
            gc.enable()


def _start(stack: ExitStack, folder: Path, cpus: int | None) -> None:
    stack.enter_context(cleanup.cleaning_up(folder))
    (folder / _BOOTSTRAP_FILE).write_text("{}\n")
    # With clusters disabled Ray binds loopback, and looks up no outside route. It reads the variable on import.
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False
    # A token of its own, for this cluster only, in place of one written to the user's home.
    stack.enter_context(set_environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    _forget_token()
    stack.callback(_forget_token)
    stack.callback(disconnect)
    private = {
        "HOME": str(folder),
        cleanup.MARK: str(folder),
        # Otherwise Ray's process titles overwrite the environment that `cleanup` reads.
        "SPT_NOENV": "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Data-parallel workers would otherwise look up the host's name, and listen on its outside address.
        **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo0" if sys.platform == "darwin" else "lo"),
        # Packages installed with `pip install --user` lie under the real home.
        "PYTHONUSERBASE": site.getuserbase(),
        **WORKER_VARIABLES,
    }
    with set_environment(private), set_default_environment(_PATIENCE), _wait_longer_for_the_node():
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            log_to_driver=False,
            configure_logging=False,
            _temp_dir=str(folder),
        )


@contextmanager
def _wait_longer_for_the_node() -> Iterator[None]:
    """Ray's 30 s for its node to register have no setting, so the look-up that it repeats does the waiting."""
    get_node = services.get_node

    def wait_for_node(*arguments: Any) -> Any:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with suppress(RuntimeError):
                return get_node(*arguments)
            if "raylet" not in find_own_ray_processes():
                raise ChildProcessError("its raylet process ended")
            time.sleep(0.05)
        raise TimeoutError(f"its node was not ready after {_START_SECONDS} s")

    services.get_node = wait_for_node
    try:
        yield
    finally:
        services.get_node = get_node


def _forget_token() -> None:
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def _make_folder() -> Path:
    root = tempfile.gettempdir()
    if len(root) > _LONGEST_TEMP_PATH and os.access("/tmp", os.W_OK):
        root = "/tmp"
    check_space(Path(root), "Ray's temporary folder")
    return Path(tempfile.mkdtemp(prefix="sweeps-ray-", dir=root))
