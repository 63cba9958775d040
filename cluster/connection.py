"""Connecting to Ray: the caller's own, a cluster that is joined, or a private one."""

import logging
import signal
import socket
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from causal_tasks.errors import InputError
from causal_tasks.runtime.environment import set_environment
from causal_tasks.runtime.workers import FIXED_HASHES
from cluster import software
from cluster.private_ray import disconnect, start_private_ray
from cluster.resources import Node

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


@dataclass(frozen=True)
class Connection:
    """Workers should set `environment`. On a cluster that `can_grow`, each must have the driver's `software`."""

    environment: Mapping[str, str] = field(default_factory=dict)
    can_grow: bool = False
    software: Mapping[str, str] = field(default_factory=dict)


@contextmanager
def connect(
    address: str | None = None, cpus: int | None = None, modules: Sequence[Path] = (), libraries: Sequence[str] = ()
) -> Iterator[Connection]:
    """Be connected to Ray. A cluster that is joined gets the Python files and packages at `modules`.

    Its nodes must have this one's versions of the `libraries`. A connection that the caller already made is
    used and left open.
    """
    if ray.is_initialized():
        node = ray._private.worker._global_node
        yield Connection() if node and node.is_head() else _checked_cluster(libraries)
        return
    with ExitStack() as stack:
        stack.enter_context(set_environment(_QUIET))
        stack.enter_context(_ray_kept_quiet())
        on_terminate = signal.getsignal(signal.SIGTERM)
        if address in (None, "local"):
            stack.enter_context(start_private_ray(cpus))
            # Its processes start with another home, and workers need the user's caches and credentials.
            connection = Connection({"HOME": str(Path.home())})
        else:
            _join(stack, str(address), modules)
            connection = _checked_cluster(libraries)
        # Ray takes this signal over, and would answer a plain `kill` with a C++ stack trace.
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
        yield connection


def _join(stack: ExitStack, address: str, modules: Sequence[Path]) -> None:
    _check_answers(address)
    stack.callback(disconnect)
    sent = {"py_modules": list(map(str, modules)), "env_vars": FIXED_HASHES} if modules else None
    try:
        ray.init(address=address, runtime_env=sent, log_to_driver=False, configure_logging=False)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join Ray at {address!r}: {' '.join(str(error).split())[:400]}") from None


def _checked_cluster(libraries: Sequence[str]) -> Connection:
    own = software.installed(libraries)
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


def live_nodes() -> list[Node]:
    """The resources of each, among which is its id."""
    return [{**node["Resources"], node["NodeID"]: 1} for node in ray.nodes() if node["Alive"]]


def on_this_node() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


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
