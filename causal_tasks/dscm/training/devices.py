"""This module chooses the device that torch computes on."""

import re

import torch

from causal_tasks.errors import InputError


def choose_device(wanted: str = "auto") -> str:
    """Return the device to use. `auto` is the first GPU that torch sees, or else the CPU.

    Raises:
        InputError: If `wanted` is not `auto`, `cpu`, `cuda` or `cuda:N`, or names a GPU that is not there.
    """
    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if wanted == "cpu":
        return wanted
    match = re.fullmatch(r"cuda(?::(\d+))?", str(wanted))
    if not match:
        raise InputError(f"The device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {wanted!r}.")
    gpu_number = int(match[1] or 0)
    gpu_count = torch.cuda.device_count()
    if gpu_number >= gpu_count:
        reason = f"sees {gpu_count} GPUs" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise InputError(f"The device {wanted!r} is not there: torch {torch.__version__} {reason}. Use 'auto'.")
    return wanted
