"""How Numba compiles our inner loops. Importing this loads Numba, which takes about a second."""

from numba import njit

# Sums may be reordered, so that they use vector instructions; infinities keep their meaning.
# Numba notices an edit only in a function's own file: after one, delete the __pycache__ folders.
compiled = njit(cache=True, fastmath={"reassoc", "contract"})
# Such a function makes no arrays, and so need not count references to those it is given, which costs more than a
# small function's own work.
compiled_in_place = njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=False)
# Only a function that is written out in its callers can give them a part of an array.
inlined = njit(inline="always")
