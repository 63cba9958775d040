"""Choosing where torch computes."""

import re

import torch

from causal_tasks.errors import InputError


def choose_device(wanted: str = "auto") -> str:
    """`auto` is the first GPU that torch sees, or else the CPU."""
    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if wanted == "cpu":
        return wanted
    if not (gpu := re.fullmatch(r"cuda(?::(\d+))?", str(wanted))):
        raise InputError(f"The device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {wanted!r}.")
    if int(gpu[1] or 0) >= (count := torch.cuda.device_count()):
        reason = f"sees {count} GPUs" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise InputError(f"The device {wanted!r} is not there: torch {torch.__version__} {reason}. Use 'auto'.")
    return wanted
