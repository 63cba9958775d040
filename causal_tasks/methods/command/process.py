"""This module runs a program within its limits, measures it, and ends every process that it started."""

import os
import resource
import selectors
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from causal_tasks.runtime.process_marks import kill_marked_processes

# Every process that the program starts inherits this variable, so it is found even if it leaves its process group.
_MARK_VARIABLE = "CAUSAL_SWEEPS_PROGRAM"
_KEPT_BYTES = 32_768
_CHUNK_BYTES = 65_536
# A pipe holds at most this many chunks, so a stray process that writes on cannot keep the last reading going.
_MAX_CHUNKS_IN_PIPE = 16
# The program is looked at often at first, so that a short one is timed well, and then ever less often.
_MIN_POLL_SECONDS = 0.001
_MAX_POLL_SECONDS = 0.1
_POLL_SHARE = 0.05
# Finding a process's descendants reads every process on the machine.
_SEARCH_EVERY_SECONDS = 0.2

Limit = Literal["time", "memory"]


@dataclass(frozen=True)
class FinishedProcess:
    """A `FinishedProcess` says how a program ended, and what it and its descendants took.

    Attributes:
        exit_status: The exit status, or minus the number of the signal that ended the program.
        exceeded: The limit that the program exceeded, if any.
        stdout: The start and the end of what it printed.
        stderr: The start and the end of its messages.
        seconds: The wall time.
        cpu_seconds: The CPU time of the program, and of the processes that it waited for.
        peak_bytes: The most memory that its processes held together, or 0 if it ended before it could be measured.
    """

    exit_status: int
    exceeded: Limit | None
    stdout: str
    stderr: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int


class _Output:
    """An `_Output` keeps the start and the end of a stream, however long that is."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._cut_bytes = 0

    def add(self, chunk: bytes) -> None:
        """Add the next part of the stream."""
        self._kept += chunk
        if (surplus := len(self._kept) - 2 * _KEPT_BYTES) > 0:
            del self._kept[_KEPT_BYTES : _KEPT_BYTES + surplus]
            self._cut_bytes += surplus

    def format(self) -> str:
        """Return the text. It is cut between words, since half of a credential would no longer be recognised."""
        if not self._cut_bytes:
            return self._kept.decode(errors="replace")
        start = b"".join(self._kept[:_KEPT_BYTES].rsplit(maxsplit=1)[:-1])
        end = b"".join(self._kept[_KEPT_BYTES:].split(maxsplit=1)[1:])
        cut_bytes = self._cut_bytes + len(self._kept) - len(start) - len(end)
        return f"{start.decode(errors='replace')}\n[{cut_bytes:,} bytes cut]\n{end.decode(errors='replace')}"


class _ProcessTree:
    """A `_ProcessTree` follows the memory of a process and its descendants."""

    def __init__(self, pid: int) -> None:
        self.peak_bytes = 0
        self._root = psutil.Process(pid)
        self._descendants: set[psutil.Process] = set()
        self._searched_at = time.monotonic()

    def measure(self) -> None:
        """Take the present size of the tree into account."""
        if time.monotonic() - self._searched_at > _SEARCH_EVERY_SECONDS:
            self._descendants = {process for process in self._descendants if process.is_running()}
            with suppress(psutil.Error):
                self._descendants.update(self._root.children(recursive=True))
            self._searched_at = time.monotonic()
        size = 0
        for process in (self._root, *self._descendants):
            with suppress(psutil.Error):
                if self._descendants and sys.platform == "linux":
                    # Forked processes share pages, which the proportional size counts only once.
                    size += process.memory_full_info().pss
                else:
                    size += process.memory_info().rss
        self.peak_bytes = max(self.peak_bytes, size)

    def kill(self) -> None:
        """Kill the process group, and each descendant that was seen."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._root.pid, signal.SIGKILL)
        for process in self._descendants:
            with suppress(psutil.Error):
                process.kill()


def run_process(
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    deadline: float | None,
    max_bytes: float | None,
) -> FinishedProcess:
    """Run a program without a shell or any input. None of its processes outlives this call.

    Args:
        arguments: The program and its arguments.
        folder: The folder that it starts in.
        environment: Its environment variables.
        deadline: The time, as `time.time` gives it, at which it is ended.
        max_bytes: The memory above which it is ended.

    Raises:
        OSError: If the program cannot be started.
    """
    mark = uuid.uuid4().hex
    start = time.monotonic()
    with _lift_data_limit() if max_bytes else nullcontext():
        process = subprocess.Popen(
            arguments,
            cwd=folder,
            env={**environment, _MARK_VARIABLE: mark},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    outputs = (_Output(), _Output())
    exceeded: Limit | None = None
    with process, selectors.DefaultSelector() as pipes:
        tree = _ProcessTree(process.pid)
        pid = 0
        try:
            for pipe, output in zip((process.stdout, process.stderr), outputs, strict=True):
                pipes.register(pipe, selectors.EVENT_READ, output)  # type: ignore[arg-type]
            next_poll = start
            while not pid and not exceeded:
                _read_pipes(pipes, max(next_poll - time.monotonic(), 0))
                if time.monotonic() >= next_poll:
                    tree.measure()
                    exceeded = _find_exceeded_limit(deadline, tree.peak_bytes, max_bytes)
                    pause = _POLL_SHARE * (time.monotonic() - start)
                    next_poll = time.monotonic() + min(max(pause, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS)
                # Unlike `Popen.wait`, this call gives the time and the memory of this one process.
                pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        finally:
            seconds = time.monotonic() - start
            tree.kill()
            if not pid:
                _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            kill_marked_processes(_MARK_VARIABLE, mark)
        for _ in range(_MAX_CHUNKS_IN_PIPE):
            _read_pipes(pipes, 0)

    # The kernel's figure catches a brief peak, but it starts from that of the process that started the program.
    own_peak_bytes = _count_peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
    peak_bytes = max(tree.peak_bytes, _count_peak_bytes(usage) if _count_peak_bytes(usage) > own_peak_bytes else 0)
    return FinishedProcess(
        exit_status=process.returncode,
        exceeded=exceeded or _find_exceeded_limit(None, peak_bytes, max_bytes),
        stdout=outputs[0].format(),
        stderr=outputs[1].format(),
        seconds=seconds,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_bytes=peak_bytes,
    )


@contextmanager
def _lift_data_limit() -> Iterator[None]:
    """Keep a program from inheriting the worker's limit, which also counts the memory that Java only reserves."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (hard_limit, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))


def _read_pipes(pipes: selectors.BaseSelector, max_seconds: float) -> None:
    """Wait at most that long for output, and take one chunk from each pipe that has any."""
    for key, _ in pipes.select(max_seconds):
        if chunk := os.read(key.fd, _CHUNK_BYTES):
            key.data.add(chunk)
        else:
            pipes.unregister(key.fileobj)


def _find_exceeded_limit(deadline: float | None, size: int, max_bytes: float | None) -> Limit | None:
    if max_bytes and size > max_bytes:
        return "memory"
    return "time" if deadline and time.time() > deadline else None


def _count_peak_bytes(usage: resource.struct_rusage) -> int:
    # macOS counts in bytes, and Linux in kibibytes.
    return usage.ru_maxrss if sys.platform == "darwin" else usage.ru_maxrss * 1024
