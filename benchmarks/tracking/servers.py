"""These tools start a PostgreSQL server and `causal-sweeps ui` on this machine, for as long as a block lasts."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# PostgreSQL refuses to run as root, so root runs it as another user of a user namespace.
_AS_ORDINARY_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


def find_postgresql() -> Path | None:
    """Return the folder of PostgreSQL's server programs, or None if they are missing or cannot be run."""
    initdb = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None) or shutil.which("initdb")
    if initdb is None or subprocess.run([*_AS_ORDINARY_USER, initdb, "--version"], capture_output=True).returncode:
        return None
    return Path(initdb).parent


@contextmanager
def start_postgresql() -> Iterator[str]:
    """Give the address of an empty database, with PostgreSQL's default settings."""
    programs = find_postgresql()
    if programs is None:
        raise RuntimeError("PostgreSQL's server programs are not installed.")
    port = _find_free_port()
    with tempfile.TemporaryDirectory() as folder:
        initdb = [programs / "initdb", "--pgdata", folder, "--username", "mlflow", "--encoding", "UTF8", "--no-sync"]
        subprocess.run([*_AS_ORDINARY_USER, *initdb], check=True, capture_output=True)
        command = [*_AS_ORDINARY_USER, str(programs / "postgres"), "-D", folder, "-p", str(port), "-k", ""]
        with _run_server(command, ready_text="ready to accept connections", environment={}):
            yield f"postgresql+psycopg://mlflow@127.0.0.1:{port}/postgres"


@contextmanager
def start_ui(workspace: Path, tracking_uri: str | None = None) -> Iterator[str]:
    """Give the address of `causal-sweeps ui` on a workspace's embedded store, or on the database that is named."""
    port = _find_free_port()
    command = [sys.executable, "-m", "sweeps", "ui", "--workspace", str(workspace), "--port", str(port)]
    with _run_server(command, ready_text="Ctrl-C", environment={"MLFLOW_TRACKING_URI": tracking_uri or ""}):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _run_server(command: list[str], ready_text: str, environment: dict[str, str]) -> Iterator[None]:
    """Run a server from when it has printed `ready_text` until the block ends."""
    with tempfile.NamedTemporaryFile("w") as log:
        server = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            # A background job ignores Ctrl-C, and the server would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            while ready_text not in (output := Path(log.name).read_text(errors="replace")):
                if server.poll() is not None:
                    raise RuntimeError(f"The server did not start:\n{output}")
                time.sleep(0.1)
            yield
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
