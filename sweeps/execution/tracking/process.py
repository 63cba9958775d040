"""This module runs a copier in a process of its own, so that a large sweep's driver keeps its interpreter.

The driver writes a line of JSON for each message, and the process answers with lines that hold its status. The process
ends as soon as its input closes, which happens even if the driver is killed.
"""

import gc
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from queue import SimpleQueue

from dashboards.mlflow.mirror import MirrorStatus
from sweeps.execution.tracking.copier import Copier, Message
from sweeps.storage.workspace import Workspace

_CLOSE = ["close"]
_REPORT_SECONDS = 0.2
_ALLOCATIONS_PER_COLLECTION = 200_000


class CopierProcess:
    """A `CopierProcess` has the arguments and the methods of a `Copier`. None of them waits for the process."""

    def __init__(self, name: str, workspace: Workspace, has_trial_runs: bool) -> None:
        self._outbox: SimpleQueue[Message | None] = SimpleQueue()
        self._outbox.put([name, str(workspace.folder), has_trial_runs])
        self._process: subprocess.Popen[str] | None = None
        self._has_ended = threading.Event()
        self.status = MirrorStatus()

    def start(self) -> None:
        """Start the process, unless it has been started already."""
        if self._process is not None:
            return
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            # Ctrl-C is for the driver, which then ends the process.
            start_new_session=True,
        )
        for relay in (self._write_messages, self._read_statuses):
            threading.Thread(target=relay, args=(self._process,), name="mlflow-relay", daemon=True).start()

    def send(self, message: Message) -> None:
        """Pass a message on to the copier."""
        self._outbox.put(message)

    def close(self) -> None:
        """Say that the sweep has ended."""
        self.send(_CLOSE)

    def wait(self, seconds: float) -> bool:
        """Wait for at most that long, and return whether the process has ended."""
        return self._has_ended.wait(seconds)

    def abandon(self) -> None:
        """End the process. Each of its transactions is kept whole or not at all."""
        self._outbox.put(None)
        if self._process is not None:
            self._process.kill()
            self._has_ended.wait()

    def _write_messages(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:
            while (message := self._outbox.get()) is not None:
                process.stdin.write(f"{json.dumps(message)}\n")
                process.stdin.flush()

    def _read_statuses(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout is not None
        with process.stdout:
            for line in process.stdout:
                # The last line is cut short if the process was killed while it wrote.
                with suppress(ValueError):
                    self.status = MirrorStatus(**json.loads(line))
        if exit_status := process.wait():
            self.status = replace(self.status, error=f"the process that copies to it ended with status {exit_status}")
        self._has_ended.set()


def _relay_messages(copier: Copier) -> None:
    for line in sys.stdin:
        message = json.loads(line)
        if message == _CLOSE:
            copier.close()
        else:
            copier.send(message)
    os._exit(1)


def _copy_and_report() -> None:
    """Run a copier for the driver at the other end of this process's input and output."""
    name, folder, has_trial_runs = json.loads(sys.stdin.readline())
    # Whatever a library prints must not get among the statuses.
    statuses = sys.stdout
    sys.stdout = sys.stderr
    # A copier keeps every record and makes next to no cycles, so frequent searches for them would only waste time.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    copier = Copier(name, Workspace(Path(folder)), has_trial_runs)
    threading.Thread(target=_relay_messages, args=(copier,), daemon=True).start()
    copier.start()
    has_finished = False
    while not has_finished:
        has_finished = copier.wait(_REPORT_SECONDS)
        statuses.write(f"{json.dumps(asdict(copier.status))}\n")
        statuses.flush()
    # Freeing the records of a large sweep one by one would take seconds.
    os._exit(0)


if __name__ == "__main__":
    _copy_and_report()
