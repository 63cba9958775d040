"""Conditional independence tests."""

from collections.abc import Collection
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from causal_tasks.errors import InputError, suggestion
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.independence.contingency import Contingency
from causal_tasks.independence.fisher_z import FisherZ
from causal_tasks.independence.kernels.kci import Kci
from causal_tasks.independence.kernels.rcot import RandomFeatures
from causal_tasks.independence.mixed import DegenerateGaussian

__all__ = ["make_test"]

TestName = Literal["fisherz", "kci", "rcot", "chisq", "gsq", "mixed"]


def make_test(name: str, array: ArrayLike, *, categorical: Collection[int] = (), seed: int = 0) -> IndependenceTest:
    """A test on an array of rows by columns, to be asked `.p_value(x, y, given)` with column numbers.

    Args:
        name: `fisherz`, `kci`, `rcot`, `chisq`, `gsq` or `mixed`.
        array: Rows by columns.
        categorical: For `mixed`, the columns that hold codes of levels.
        seed: Draws the features of `rcot`.

    Returns:
        A test with `p_value` and `log_p_value`.

    Raises:
        InputError: For an unknown name, or an array that is not of finite numbers.

    Example:
        >>> test = causal_tasks.independence.make_test("fisherz", frame.to_numpy())
        >>> test.p_value(0, 2) < 0.01 < test.p_value(0, 2, [1])
        True
    """
    if name not in get_args(TestName):
        raise InputError(f"Unknown independence test {name!r}. {suggestion(name, get_args(TestName))}")
    try:
        values = np.asfortranarray(array, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"An independence test needs an array of numbers: {error}.") from None
    if values.ndim != 2 or len(values) < 4:
        raise InputError(f"An independence test needs at least 4 rows by some columns, got shape {values.shape}.")
    for column in np.flatnonzero(~np.isfinite(values).all(axis=0)):
        raise InputError(f"Column {column} holds missing or infinite values. Drop or fill them first.")
    if name == "fisherz":
        return FisherZ(values)
    if name == "kci":
        return Kci(values)
    if name == "rcot":
        return RandomFeatures(values, seed)
    if name == "mixed":
        return DegenerateGaussian(values, categorical)
    return Contingency(values, likelihood_ratio=name == "gsq")
