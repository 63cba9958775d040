"""This package holds the conditional independence tests. `make_test` builds one by name."""

from collections.abc import Collection
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.independence.contingency import Contingency
from causal_tasks.independence.fisher_z import FisherZ
from causal_tasks.independence.kernels.kci import Kci
from causal_tasks.independence.kernels.rcot import RandomFeatures
from causal_tasks.independence.mixed import DegenerateGaussian

__all__ = ["make_test"]

TestName = Literal["fisherz", "kci", "rcot", "chisq", "gsq", "mixed"]

# With fewer rows, even an unconditional Fisher's z has no degrees of freedom.
_MIN_ROWS = 4


def make_test(name: str, array: ArrayLike, *, categorical: Collection[int] = (), seed: int = 0) -> IndependenceTest:
    """Build a conditional independence test on the columns of an array.

    Args:
        name: The kind of test: `fisherz`, `kci`, `rcot`, `chisq`, `gsq` or `mixed`.
        array: The data, with a row for each observation and a column for each variable.
        categorical: The numbers of the columns that hold codes of levels. Only `mixed` uses them.
        seed: The seed from which `rcot` draws its random features.

    Returns:
        A test whose `p_value(x, y, given)` and `log_p_value(x, y, given)` take column numbers.

    Raises:
        InputError: If the name is unknown, or the array is not a table of finite numbers with at least 4 rows.

    Example:
        >>> test = causal_tasks.independence.make_test("fisherz", frame.to_numpy())
        >>> test.p_value(0, 2) < 0.01 < test.p_value(0, 2, [1])
        True
    """
    if name not in get_args(TestName):
        raise InputError(f"Unknown independence test {name!r}. {suggest_name(name, get_args(TestName))}")
    values = _read_values(array)
    if name == "fisherz":
        return FisherZ(values)
    if name == "kci":
        return Kci(values)
    if name == "rcot":
        return RandomFeatures(values, seed)
    if name == "mixed":
        return DegenerateGaussian(values, categorical)
    return Contingency(values, likelihood_ratio=name == "gsq")


def _read_values(array: ArrayLike) -> np.ndarray:
    """Return the array as floats in column-major order, or raise `InputError` if no test can take it."""
    try:
        values = np.asfortranarray(array, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"An independence test needs an array of numbers: {error}.") from None
    if values.ndim != 2 or len(values) < _MIN_ROWS:
        raise InputError(
            f"An independence test needs at least {_MIN_ROWS} rows in a two-dimensional array, "
            f"got shape {values.shape}."
        )
    incomplete = np.flatnonzero(~np.isfinite(values).all(axis=0))
    if incomplete.size:
        raise InputError(f"Column {incomplete[0]} holds missing or infinite values. Drop or fill them first.")
    return values
