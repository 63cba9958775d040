"""How Numba compiles our inner loops. Importing this loads Numba, which takes about a second."""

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
    """Fall back on the temporary folder, as in a read-only container. Return whether there is a cache."""
    if _can_cache():
        return True
    try:
        folder = Path(tempfile.gettempdir(), f"causal-sweeps-numba-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return False
    # Numba runs what it finds there, so nobody else may be able to write it.
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o022:
        return False
    config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    return _can_cache()


_HAS_CACHE = _set_up_cache()
# Sums may be reordered, so that they use vector instructions; infinities keep their meaning.
# Numba notices an edit only in a function's own file: after one, delete the __pycache__ folders.
compiled = njit(cache=_HAS_CACHE, fastmath={"reassoc", "contract"})
# Such a function makes no arrays, and so need not count references to those it is given, which costs more than a
# small function's own work.
_IN_PLACE: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
compiled_in_place = njit(cache=_HAS_CACHE, fastmath={"reassoc", "contract"}, **_IN_PLACE)
# Only a function that is written out in its callers can give them a part of an array.
inlined = njit(inline="always")
# Gives a number the one integer type, since a function is compiled again for each type and constant that it is given.
index: Callable[[Any], int] = np.int64  # type: ignore[assignment]
