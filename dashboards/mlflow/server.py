"""This module serves MLflow's UI for as long as this process lives, and no longer."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

import psutil

from causal_tasks.errors import InputError
from dashboards.addresses import remove_credentials
from dashboards.mlflow.store import Tracking

_DEFAULT_PORT = 5000
_ANY_FREE_PORT = 0
_EVERY_ADDRESS = "0.0.0.0"
_HOST_PATTERN = re.compile(r"[\w.-]+(:\d+)?")
_POLL_SECONDS = 0.2
# This script leads the server's process group, and ends the group when its own input closes. Even `kill -9` of this
# process closes that input.
_GUARD_SCRIPT = """
import os, signal, subprocess, sys, threading

def end_group_after(wait):
    wait()
    os.killpg(0, signal.SIGKILL)

server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=end_group_after, args=(server.wait,), daemon=True).start()
end_group_after(sys.stdin.read)
"""


def choose_port(host: str, wanted: int | None) -> int:
    """Return the port `wanted`. If that is None, return MLflow's usual port if it is free, or else any free port.

    Raises:
        InputError: If no such port can be opened on `host`.
    """
    candidates = [_DEFAULT_PORT, _ANY_FREE_PORT] if wanted is None else [wanted]
    for port in candidates:
        try:
            with socket.create_server((host, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            problem = f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host."
    raise InputError(problem)


def list_host_names(host: str, named: Sequence[str]) -> list[str]:
    """Return the names by which a browser may reach a server, with the likeliest first.

    Args:
        host: The address on which the server listens.
        named: Further names, which the user gave with `--allowed-host`.

    Raises:
        InputError: If one of `named` is not a host's name.
    """
    if invalid := [name for name in named if not _HOST_PATTERN.fullmatch(name)]:
        raise InputError(
            f"--allowed-host takes one name or address, with a port if a proxy changes it; got {invalid[0]!r}."
        )
    names = list(named)
    if host == _EVERY_ADDRESS:
        names += [socket.gethostname(), socket.getfqdn()]
        for addresses in psutil.net_if_addrs().values():
            names += [address.address for address in addresses if address.family == socket.AF_INET]
    names += [host, "localhost", "127.0.0.1"]
    return list(dict.fromkeys(name.lower() for name in names))


def serve(tracking: Tracking, host: str, port: int, names: Sequence[str], on_ready: Callable[[], None]) -> None:
    """Run an MLflow server, and block until the user interrupts it.

    Args:
        tracking: The store to serve.
        host: The address on which to listen.
        port: The port on which to listen.
        names: The host names to which the server answers.
        on_ready: A function to call once the server answers.

    Raises:
        InputError: If the server stops by itself.
    """
    command, environment = tracking.build_server_command(host, port)
    environment |= _build_access_settings(names, port)
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, "-c", _GUARD_SCRIPT, *command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as guard,
    ):
        try:
            while guard.poll() is None and not _is_answering(host, port):
                time.sleep(_POLL_SECONDS)
            if guard.poll() is None:
                on_ready()
                guard.wait()
        except KeyboardInterrupt:
            return
        log.seek(0)
        log_lines = log.read().strip().splitlines()
        reason = log_lines[-1] if log_lines else "it gave no reason"
        raise InputError(f"The MLflow server stopped: {remove_credentials(reason)}")


def _build_access_settings(names: Sequence[str], port: int) -> dict[str, str]:
    """Return the environment variables without which MLflow refuses those hosts, and searches from their pages.

    Any values that the user has set for these variables are kept as well.
    """
    hosts = []
    for name in names:
        hosts.append(name)
        if ":" not in name:
            hosts.append(f"{name}:{port}")
    origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
    allowed = {
        # A tunnel may have any port.
        "MLFLOW_SERVER_ALLOWED_HOSTS": [*hosts, "localhost:*", "127.0.0.1:*"],
        "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": origins,
    }
    settings = {}
    for variable, values in allowed.items():
        settings[variable] = ",".join(filter(None, [*values, os.environ.get(variable)]))
    return settings


def _is_answering(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == HTTPStatus.OK
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()
