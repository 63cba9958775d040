"""This module sets how Numba compiles our inner loops. Importing it loads Numba, which takes about a second."""

import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import config, njit


def _can_cache() -> bool:
    """Return whether Numba finds a folder that it can write, beside our code or in the user's home."""
    try:
        njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


def _set_up_cache() -> bool:
    """Return whether Numba has a cache, falling back on the temporary folder, as a read-only container requires."""
    if _can_cache():
        return True
    try:
        folder = Path(tempfile.gettempdir(), f"causal-sweeps-numba-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return False
    # Numba runs the code that it finds in the folder, so nobody else may be able to write there.
    is_writable_by_others = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or is_writable_by_others:
        return False
    config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    return _can_cache()


_HAS_CACHE = _set_up_cache()

# This decorator lets Numba reorder sums, so that they use vector instructions. Infinities keep their meaning.
# Numba notices an edit only in a function's own file: after an edit, delete the __pycache__ folders.
compile_kernel = njit(cache=_HAS_CACHE, fastmath={"reassoc", "contract"})

# This decorator is for a function that allocates no arrays. Such a function need not count references to the arrays
# that it is given, which would cost more than a small function's own work.
_IN_PLACE: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
compile_in_place_kernel = njit(cache=_HAS_CACHE, fastmath={"reassoc", "contract"}, **_IN_PLACE)

# This decorator writes a function out in its callers. Only such a function can return a part of an array to them.
inline_kernel = njit(inline="always")

# This casts a number to one integer type, since Numba compiles a function again for each type and constant it is given.
to_index: Callable[[Any], int] = np.int64  # type: ignore[assignment]
