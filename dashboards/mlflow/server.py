"""Serving the MLflow UI, for as long as this process lives and no longer."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from http.client import HTTPConnection, HTTPException

import psutil

from causal_tasks.errors import InputError
from dashboards.addresses import without_credentials
from dashboards.mlflow.store import Tracking

_USUAL_PORT, _EVERY_ADDRESS = 5000, "0.0.0.0"
_HOST = re.compile(r"[\w.-]+(:\d+)?")
# Leads the server's process group, and ends it when its input closes, which even kill -9 of this process causes.
_GUARD = """
import os, signal, subprocess, sys, threading
server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (server.wait(), os.killpg(0, signal.SIGKILL)), daemon=True).start()
sys.stdin.read()
os.killpg(0, signal.SIGKILL)
"""


def choose_port(host: str, wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        try:
            with socket.create_server((host, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            problem = f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host."
    raise InputError(problem)


def host_names(host: str, named: Sequence[str]) -> list[str]:
    """What a browser may call a server that listens on `host`, the likeliest first.

    Raises:
        InputError: If one of `named` is not a host's name.
    """
    for name in (name for name in named if not _HOST.fullmatch(name)):
        raise InputError(f"--allowed-host takes one name or address, with a port if a proxy changes it; got {name!r}.")
    own = [host]
    if host == _EVERY_ADDRESS:
        addresses = (each for found in psutil.net_if_addrs().values() for each in found)
        own = [
            socket.gethostname(),
            socket.getfqdn(),
            *(a.address for a in addresses if a.family == socket.AF_INET),
            host,
        ]
    return list(dict.fromkeys(name.lower() for name in (*named, *own, "localhost", "127.0.0.1")))


def _allowing(names: Sequence[str], port: int) -> dict[str, str]:
    """MLflow refuses other hosts, and searches from other origins. Its own variables, if set, add to these."""
    hosts = [each for name in names for each in ((name,) if ":" in name else (name, f"{name}:{port}"))]
    origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
    # A tunnel may have any port.
    allowed = {
        "MLFLOW_SERVER_ALLOWED_HOSTS": [*hosts, "localhost:*", "127.0.0.1:*"],
        "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": origins,
    }
    return {name: ",".join(filter(None, (*values, os.environ.get(name)))) for name, values in allowed.items()}


def serve(tracking: Tracking, host: str, port: int, names: Sequence[str], on_ready: Callable[[], None]) -> None:
    """Answer to those `names`, and block until interrupted."""
    command, environment = tracking.server_command(host, port)
    environment |= _allowing(names, port)
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, "-c", _GUARD, *command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as guard,
    ):
        try:
            while guard.poll() is None and not _answers(host, port):
                time.sleep(0.2)
            if guard.poll() is None:
                on_ready()
                guard.wait()
        except KeyboardInterrupt:
            return
        log.seek(0)
        last_words = (log.read().strip().splitlines() or ["it gave no reason"])[-1]
        raise InputError(f"The MLflow server stopped: {without_credentials(last_words)}")


def _answers(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()
