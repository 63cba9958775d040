"""How Numba compiles our inner loops. Importing this loads Numba, which takes about a second."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

# Sums may be reordered, so that they use vector instructions; infinities keep their meaning.
# Numba notices an edit only in a function's own file: after one, delete the __pycache__ folders.
compiled = njit(cache=True, fastmath={"reassoc", "contract"})
# Such a function makes no arrays, and so need not count references to those it is given, which costs more than a
# small function's own work.
_IN_PLACE: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
compiled_in_place = njit(cache=True, fastmath={"reassoc", "contract"}, **_IN_PLACE)
# Only a function that is written out in its callers can give them a part of an array.
inlined = njit(inline="always")
# Gives a number the one integer type, since a function is compiled again for each type and constant that it is given.
index: Callable[[Any], int] = np.int64  # type: ignore[assignment]
