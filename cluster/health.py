"""Noticing that Ray itself has died. Left alone, it answers with C++ logs, and after a minute ends the driver."""

import socket
import time
from contextlib import suppress

import psutil
import ray

from causal_tasks.errors import InputError

_PARTS = {"raylet": "node manager (raylet)", "gcs_server": "control store (gcs_server)"}
# Below the minute after which Ray ends the driver.
_HEAD_SECONDS = 40
_RESUME = "Finished trials are kept: run the same command to resume."


class RayLost(InputError):
    """Ray's head, or its part on the driver's node, has gone, and the run cannot go on."""


class HealthCheck:
    """Make it once Ray is connected."""

    def __init__(self) -> None:
        self._processes = find_own_ray_processes()
        self._address = str(ray.get_runtime_context().gcs_address)

    def check(self) -> None:
        """Raise `RayLost` if one of the processes of a Ray that this process started has ended."""
        for name, process in self._processes.items():
            if not is_alive(process):
                raise RayLost(
                    f"Ray's {_PARTS[name]} has died. The system may have killed it for lack of memory: "
                    f"lower --cpus, or set `memory_gb` in `limits`. {_RESUME}"
                )

    def check_head(self) -> None:
        """Raise `RayLost` if the head of a joined cluster refuses connections. Call it before asking the head."""
        if self._processes:
            return
        host, _, port = self._address.rpartition(":")
        # A head with a store of its own may be restarting.
        deadline = time.monotonic() + _HEAD_SECONDS
        while time.monotonic() < deadline:
            with suppress(OSError):
                socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
                return
            time.sleep(0.5)
        raise RayLost(f"Ray's head at {self._address} no longer answers. Start it again. {_RESUME}")

    def explain(self, error: Exception) -> RayLost:
        """Return what to raise for an error from one of the driver's own calls to Ray."""
        self.check()
        said = " ".join(str(error).split())[-120:]
        return RayLost(f"Ray has stopped on the driver's node ({said}). Check the cluster. {_RESUME}")


def find_own_ray_processes() -> dict[str, psutil.Process]:
    """Return the raylet and the control store that this process started, by their programs' names."""
    found = {}
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.name() in _PARTS and is_alive(child):
                found[child.name()] = child
    return found


def is_alive(process: psutil.Process) -> bool:
    """Return whether it has not ended. One that its parent has not collected yet has."""
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
