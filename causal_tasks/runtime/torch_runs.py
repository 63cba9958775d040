"""This module runs torch repeatably, and without changing its global state for longer than a call."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


@contextmanager
def use_one_thread() -> Iterator[None]:
    """Run torch on one thread, and with gradients enabled, within this block."""
    earlier_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(earlier_threads)


@contextmanager
def compute_repeatably(device: str) -> Iterator[None]:
    """Make a GPU use deterministic algorithms, and full float32 in place of TF32, within this block."""
    if not device.startswith("cuda"):
        yield
        return
    # cuBLAS reads this when it starts, and keeps to it for the life of the process.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    flags = (
        (torch.backends.cudnn, "deterministic", True),
        (torch.backends.cudnn, "benchmark", False),
        (torch.backends.cudnn.conv, "fp32_precision", "ieee"),
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    )
    with ExitStack() as stack:
        for owner, name, value in flags:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        stack.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        # An operation that has no deterministic algorithm on some GPU warns, and does not fail the fit.
        torch.use_deterministic_algorithms(True, warn_only=True)
        yield


def make_trainable(values: np.ndarray) -> torch.Tensor:
    """Return the values as a float32 tensor that requires gradients.

    Starting values come from our NumPy streams, never from torch's global generator.
    """
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)
