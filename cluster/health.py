"""This module notices when Ray itself has died.

Left alone, a dead Ray fills the terminal with C++ logs, and ends the driver after a minute.
"""

import socket
import time
from contextlib import suppress

import psutil
import ray

from causal_tasks.errors import InputError

_PROCESS_DESCRIPTIONS = {"raylet": "node manager (raylet)", "gcs_server": "control store (gcs_server)"}
# This must stay below the minute after which Ray ends the driver.
_HEAD_WAIT_SECONDS = 40
_RESUME_ADVICE = "Finished trials are kept: run the same command to resume."


class RayLost(InputError):
    """Ray's head, or its part on the driver's node, has gone, and the run cannot go on."""


class HealthCheck:
    """A `HealthCheck` watches the Ray that this process is connected to. Create it after connecting."""

    def __init__(self) -> None:
        self._own_processes = find_own_ray_processes()
        self._head_address = str(ray.get_runtime_context().gcs_address)

    def check_processes(self) -> None:
        """Raise `RayLost` if this process started Ray and one of Ray's main processes has ended."""
        for name, process in self._own_processes.items():
            if not _is_alive(process):
                raise RayLost(
                    f"Ray's {_PROCESS_DESCRIPTIONS[name]} has died. The system may have killed it for lack of memory: "
                    f"lower --cpus, or set `memory_gb` in `limits`. {_RESUME_ADVICE}"
                )

    def check_head(self) -> None:
        """Raise `RayLost` if the head of a joined cluster refuses connections. Call this before asking the head."""
        if self._own_processes:
            return
        host, _, port = self._head_address.rpartition(":")
        # Keep trying for a while, because a head with a store of its own may be restarting.
        deadline = time.monotonic() + _HEAD_WAIT_SECONDS
        while time.monotonic() < deadline:
            with suppress(OSError):
                socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
                return
            time.sleep(0.5)
        raise RayLost(f"Ray's head at {self._head_address} no longer answers. Start it again. {_RESUME_ADVICE}")

    def explain(self, error: Exception) -> RayLost:
        """Return the exception to raise for an error from one of the driver's own calls to Ray."""
        self.check_processes()
        reason = " ".join(str(error).split())[-120:]
        return RayLost(f"Ray has stopped on the driver's node ({reason}). Check the cluster. {_RESUME_ADVICE}")


def find_own_ray_processes() -> dict[str, psutil.Process]:
    """Return the raylet and the control store that this process started, by the names of their programs."""
    processes = {}
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.name() in _PROCESS_DESCRIPTIONS and _is_alive(child):
                processes[child.name()] = child
    return processes


def _is_alive(process: psutil.Process) -> bool:
    """Return whether the process still runs. A zombie, which its parent has yet to collect, counts as ended."""
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
