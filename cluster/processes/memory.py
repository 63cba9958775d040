"""This module measures the peak memory of one task, in a process that runs many, one after another."""

import os
import re
import resource
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import psutil

BYTES_PER_GB = 2**30
_STATUS_FILE = "/proc/self/status"
_PAGES_FILE = "/proc/self/statm"
# Writing "5" to this file lowers the process's high-water mark to its present size.
_RESET_FILE = "/proc/self/clear_refs"
_MAX_FILE_BYTES = 16_384
_HIGH_WATER_MARK = re.compile(rb"VmHWM:\s*(\d+) kB")
_SAMPLE_EVERY_SECONDS = 0.01
# This is the size of the process before its first task, without that task's inputs.
_idle_bytes = 0
# This is the size of the code that tasks have loaded since.
_code_bytes = 0


class MemoryMeter(AbstractContextManager["MemoryMeter"]):
    """A `MemoryMeter` measures the resident memory that a worker needs for the task in its `with` block.

    That is the size of the idle worker, plus the task's inputs, plus the most that the process grew during the block.
    Neither an earlier task's peak nor what that task left behind counts. Other processes are not measured.

    Args:
        input_bytes: The size of the task's inputs, which the process already holds.

    Attributes:
        start_bytes: The size of the process before the task. Lower it to count memory that was taken for the task
            at an earlier time.
    """

    def __init__(self, input_bytes: int = 0) -> None:
        global _idle_bytes
        self._input_bytes = input_bytes
        self._gauge = _open_gauge()
        self._peak_bytes = 0
        self._needs_code = False
        self.start_bytes = self._gauge.read_size()
        if not _idle_bytes:
            _idle_bytes = max(self.start_bytes - input_bytes, 1)

    def __exit__(self, *_: object) -> None:
        self._peak_bytes = self._gauge.read_peak()
        self._gauge.close()

    @property
    def peak_gb(self) -> float:
        """The task needed this much memory. The figure is ready once the block has ended."""
        growth = max(self._peak_bytes - self.start_bytes, 0)
        code_bytes = _code_bytes if self._needs_code else 0
        return (_idle_bytes + code_bytes + self._input_bytes + growth) / BYTES_PER_GB

    @contextmanager
    def load_code(self) -> Iterator[None]:
        """Count the code that the block loads for this task, and for later ones that find it loaded already."""
        global _code_bytes
        self._needs_code = True
        size_before = self._gauge.read_size()
        yield
        loaded_bytes = max(self._gauge.read_size() - size_before, 0)
        self.start_bytes += loaded_bytes
        _code_bytes += loaded_bytes


class _KernelGauge:
    """A `_KernelGauge` resets Linux's own record of the process's peak size, and reads it. That takes microseconds.

    Raises:
        OSError: If this system has no such record, or does not let it be reset.
    """

    def __init__(self) -> None:
        descriptor = os.open(_RESET_FILE, os.O_WRONLY)
        try:
            os.write(descriptor, b"5")
        finally:
            os.close(descriptor)

    def read_size(self) -> int:
        """Return the present size."""
        return int(_read_file(_PAGES_FILE).split()[1]) * resource.getpagesize()

    def read_peak(self) -> int:
        """Return the largest size since the gauge was made."""
        match = _HIGH_WATER_MARK.search(_read_file(_STATUS_FILE))
        return int(match[1]) * 1024 if match else self.read_size()

    def close(self) -> None:
        """Do nothing, since the kernel keeps the record."""


class _SamplingGauge:
    """A `_SamplingGauge` follows the size of the process on a thread. It can miss a brief peak."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._earlier_peak = _read_lifetime_peak()
        self._peak = 0
        self._closed = threading.Event()
        threading.Thread(target=self._sample, daemon=True).start()

    def read_size(self) -> int:
        """Return the present size."""
        return int(self._process.memory_info().rss)

    def read_peak(self) -> int:
        """Return the largest size since the gauge was made. It is exact if the process had never been larger."""
        lifetime_peak = _read_lifetime_peak()
        return lifetime_peak if lifetime_peak > self._earlier_peak else max(self._peak, self.read_size())

    def close(self) -> None:
        """End the thread."""
        self._closed.set()

    def _sample(self) -> None:
        while not self._closed.wait(_SAMPLE_EVERY_SECONDS):
            self._peak = max(self._peak, self.read_size())


def measure_largest_process() -> float:
    """Return the resident gigabytes of the largest among this process and all that it has started."""
    this_process = psutil.Process()
    sizes = []
    for process in (this_process, *this_process.children(recursive=True)):
        try:
            sizes.append(int(process.memory_info().rss))
        except psutil.Error:
            continue
    return max(sizes) / BYTES_PER_GB


def _open_gauge() -> _KernelGauge | _SamplingGauge:
    try:
        return _KernelGauge()
    except OSError:
        return _SamplingGauge()


def _read_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, _MAX_FILE_BYTES)
    finally:
        os.close(descriptor)


def _read_lifetime_peak() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # macOS counts in bytes, and Linux in kibibytes.
    return peak if sys.platform == "darwin" else peak * 1024
