"""Joining a Ray cluster, or starting a private one that talks to nothing off this machine."""

import gc
import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import ray
from ray._private import ray_constants
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from causal_tasks.errors import InputError
from causal_tasks.files.space import check_space
from causal_tasks.workers import ONE_THREAD
from cluster import cleanup, software
from cluster.resources import Node

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Without this file in its home, a Ray head asks cloud metadata addresses which cloud it is on.
_BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
# Ray adds about 70 characters for its sockets, whose paths may have 107.
_LONGEST_TEMP_PATH = 16


@dataclass(frozen=True)
class Connection:
    """Workers should set `environment`. On a cluster that `can_grow`, each must have the driver's `software`."""

    environment: Mapping[str, str] = field(default_factory=dict)
    can_grow: bool = False
    software: Mapping[str, str] = field(default_factory=dict)


@contextmanager
def connect(address: str | None = None, cpus: int | None = None, modules: Sequence[Path] = ()) -> Iterator[Connection]:
    """Be connected to Ray. A cluster that is joined gets the Python files and packages at `modules`.

    A connection that the caller already made is used and left open.
    """
    if ray.is_initialized():
        node = ray._private.worker._global_node
        yield Connection() if node and node.is_head() else _checked_cluster()
        return
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET))
        stack.enter_context(_ray_kept_quiet())
        on_terminate = signal.getsignal(signal.SIGTERM)
        connection = _start_private(stack, cpus) if address in (None, "local") else _join(stack, str(address), modules)
        # Ray takes this signal over, and would answer a plain `kill` with a C++ stack trace.
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
        yield connection


def _join(stack: ExitStack, address: str, modules: Sequence[Path]) -> Connection:
    _check_answers(address)
    stack.callback(_disconnect)
    sent = {"py_modules": list(map(str, modules))} if modules else None
    try:
        ray.init(address=address, runtime_env=sent, log_to_driver=False, configure_logging=False)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join Ray at {address!r}: {' '.join(str(error).split())[:400]}") from None
    return _checked_cluster()


def _checked_cluster() -> Connection:
    own = software.installed()
    if found := software.first_mismatch(own):
        raise InputError(found)
    return Connection(can_grow=True, software=own)


def _check_answers(address: str) -> None:
    """Ray itself retries a dead address for many minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address:
        raise InputError(
            f"{address!r} is not a Ray head's address. On one of its nodes give HOST:PORT, usually with port 6379, or "
            "`auto`. From elsewhere, use `submit` with the dashboard's URL."
        )
    if port.isdecimal():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise InputError(f"No Ray cluster answers at {address} ({error}). Start it, or check --address.") from None


def _start_private(stack: ExitStack, cpus: int | None) -> Connection:
    folder = _private_folder()
    stack.enter_context(cleanup.cleaning_up(folder))
    (folder / _BOOTSTRAP_FILE).write_text("{}\n")
    # With clusters disabled Ray binds loopback, and looks up no outside route. It reads the variable on import.
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False
    # A token of its own, for this cluster only, in place of one written to the user's home.
    stack.enter_context(_environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    _forget_token()
    stack.callback(_forget_token)
    stack.callback(_disconnect)
    home = str(Path.home())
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
        **ONE_THREAD,
    }
    with _environment(private):
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            log_to_driver=False,
            configure_logging=False,
            _temp_dir=str(folder),
        )
    return Connection({"HOME": home})


def _disconnect() -> None:
    """Ray ends the process if another thread frees one of its references while it shuts down."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if was_collecting:
            gc.enable()


def live_nodes() -> list[Node]:
    """The resources of each, among which is its id."""
    return [{**node["Resources"], node["NodeID"]: 1} for node in ray.nodes() if node["Alive"]]


def on_this_node() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def _forget_token() -> None:
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def _private_folder() -> Path:
    root = tempfile.gettempdir()
    if len(root) > _LONGEST_TEMP_PATH and os.access("/tmp", os.W_OK):
        root = "/tmp"
    check_space(Path(root), "Ray's temporary folder")
    return Path(tempfile.mkdtemp(prefix="sweeps-ray-", dir=root))


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _ray_kept_quiet() -> Iterator[None]:
    """Silence Ray's own messages, since failures are recorded with their trials."""
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"ray\b")
    # Whatever `log_to_driver` says, it would tell of each dead actor on stdout, among the data.
    prints, ray._private.worker._worker_logs_enabled = ray._private.worker._worker_logs_enabled, False
    try:
        yield
    finally:
        logger.setLevel(level)
        ray._private.worker._worker_logs_enabled = prints
