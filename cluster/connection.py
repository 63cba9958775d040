"""This module connects to Ray: to the caller's own instance, to an existing cluster, or to a new private instance."""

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
from cluster import ray_internals, software
from cluster.private_ray import disconnect, start_private_ray
from cluster.resources import Node

_DRIVER_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Connection:
    """A `Connection` describes the Ray that this process is connected to.

    Attributes:
        environment: The environment variables that each worker should set.
        can_grow: Whether nodes may join later, which is assumed of every cluster that was not started here.
        software: The driver's software versions, which every worker on such a cluster must have too.
    """

    environment: Mapping[str, str] = field(default_factory=dict)
    can_grow: bool = False
    software: Mapping[str, str] = field(default_factory=dict)


@contextmanager
def connect(
    address: str | None = None, cpus: int | None = None, modules: Sequence[Path] = (), libraries: Sequence[str] = ()
) -> Iterator[Connection]:
    """Connect to Ray for the length of a `with` block. A connection that already exists is used and left open.

    Args:
        address: The address of a cluster's head. None or "local" starts a private Ray.
        cpus: The number of CPUs for a private Ray. By default it has all of this machine's.
        modules: The Python files and packages to send to a cluster that is joined.
        libraries: The libraries whose versions must be the same on a cluster's nodes as here.

    Raises:
        InputError: If Ray cannot be started or joined, or if a node has different software.
    """
    if ray.is_initialized():
        yield Connection() if ray_internals.has_started_head() else _check_cluster(libraries)
        return
    with ExitStack() as stack:
        stack.enter_context(set_environment(_DRIVER_VARIABLES))
        stack.enter_context(_silence_ray())
        sigterm_handler = signal.getsignal(signal.SIGTERM)
        if address in (None, "local"):
            stack.enter_context(start_private_ray(cpus))
            # A private Ray's processes start with another home, but workers need the user's caches and credentials.
            connection = Connection(environment={"HOME": str(Path.home())})
        else:
            _join_cluster(stack, str(address), modules)
            connection = _check_cluster(libraries)
        # Ray takes this signal over, and would answer a plain `kill` with a C++ stack trace.
        if sigterm_handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)
        yield connection


def list_live_nodes() -> list[Node]:
    """Return the resources of each live node. A node's id is listed as one of its resources."""
    return [{**node["Resources"], node["NodeID"]: 1} for node in ray.nodes() if node["Alive"]]


def pin_to_this_node() -> NodeAffinitySchedulingStrategy:
    """Return the scheduling strategy that places a task or an actor on the caller's node."""
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def _join_cluster(stack: ExitStack, address: str, modules: Sequence[Path]) -> None:
    """Connect to the cluster at `address`, and have `stack` disconnect."""
    _check_address(address)
    stack.callback(disconnect)
    runtime_env = None
    if modules:
        runtime_env = {"py_modules": [str(module) for module in modules], "env_vars": FIXED_HASHES}
    try:
        ray.init(address=address, runtime_env=runtime_env, log_to_driver=False, configure_logging=False)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        reason = " ".join(str(error).split())[:400]
        raise InputError(f"Cannot join Ray at {address!r}: {reason}") from None


def _check_cluster(libraries: Sequence[str]) -> Connection:
    """Check that the nodes of a joined cluster have the driver's software, and return the connection."""
    versions = software.read_versions(libraries)
    if mismatch := software.find_mismatched_node(versions):
        raise InputError(mismatch)
    return Connection(can_grow=True, software=versions)


def _check_address(address: str) -> None:
    """Refuse a URL, or an address at which nothing listens. Ray itself would retry it for many minutes."""
    if "://" in address:
        raise InputError(
            f"{address!r} is not a Ray head's address. On one of its nodes give HOST:PORT, usually with port 6379, or "
            "`auto`. From elsewhere, use `submit` with the dashboard's URL."
        )
    host, _, port = address.rpartition(":")
    if port.isdecimal():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=_CONNECT_SECONDS).close()
        except (OSError, OverflowError) as error:
            raise InputError(f"No Ray cluster answers at {address} ({error}). Start it, or check --address.") from None


@contextmanager
def _silence_ray() -> Iterator[None]:
    """Silence Ray's own messages, since failures are recorded with their trials and stdout is for data."""
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"ray\b")
    with ray_internals.hide_worker_logs():
        try:
            yield
        finally:
            logger.setLevel(level)
