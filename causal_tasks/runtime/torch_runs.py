"""Running torch repeatably, and without touching its global state for longer than a call."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def compute_repeatably(device: str) -> Iterator[None]:
    """On a GPU, use algorithms that give the same digits each time, and full float32 in place of TF32."""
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
        # An operation that has no such algorithm on some GPU warns, and does not fail the fit.
        torch.use_deterministic_algorithms(True, warn_only=True)
        yield


def trainable(values: np.ndarray) -> torch.Tensor:
    """Starting values come from our NumPy streams, never from torch's global generator."""
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)
