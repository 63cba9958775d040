"""This module recognises numbers, such as -999, that stand for a missing value."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

# This matches runs of one digit as surveys use them (77, 88, 98, 99, 997), and the fill values of instruments.
_LONG_CODE = re.compile(r"-?(9+[5-9](\.9+|\.25)?|99+0|77+|88+|666+|9\.99+|32767|32768|65535|2147483647|2147483648)")
_FILL_VALUE = 1e20
_SHORT_NEGATIVE_CODES = range(-9, 0)
_SHORT_POSITIVE_CODES = (7, 8, 9)
_MAX_SCALE_POINT = 5
_MAX_CODES = 6
# A value that occurs this often is unlikely to be a stray measurement.
_MIN_REPEATS = 3


def mask_missing_codes(frame: pd.DataFrame, declared: Collection[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """Turn codes for missing values into gaps.

    Args:
        frame: The table.
        declared: Columns whose type the user has declared. They are taken as they stand.

    Returns:
        The table, and for each changed column a sentence that names its codes.
    """
    masked = {}
    sentences = {}
    is_checked = [name not in declared and dtype.kind in "iuf" for name, dtype in frame.dtypes.items()]
    numbers = frame if all(is_checked) else frame.loc[:, is_checked]
    columns = np.ascontiguousarray(numbers.to_numpy(np.float64, na_value=np.nan).T)
    for name, values in zip(numbers.columns, columns, strict=True):
        if codes := find_missing_codes(values):
            is_code = np.isin(values, codes)
            masked[name] = np.where(is_code, np.nan, values)
            listed_codes = " and ".join(f"{code:g}" for code in codes)
            sentences[name] = (
                f"{listed_codes} in {is_code.sum():,} rows of {name!r} lies apart from "
                "its other values, and is taken as a code for a missing value. If it is a measurement, declare the "
                "column continuous in `types`."
            )
    if masked:
        frame = frame.assign(**masked)
    return frame, sentences


def find_missing_codes(column: np.ndarray) -> list[float]:
    """Return the values at either end of a column that look like codes, and lie apart from all its other values."""
    finite = column[np.isfinite(column)]
    # Most columns have no code at either end, which shows without sorting them.
    if not finite.size or not (_has_form_of_code(float(finite.min())) or _has_form_of_code(float(finite.max()))):
        return []
    values, counts = np.unique(finite, return_counts=True)
    max_low = 0 if _is_two_sided_scale(values, counts) else _count_leading_codes(values)
    max_high = _count_leading_codes(values[::-1])
    # A choice says how many of the lowest and of the highest values are codes. The largest choices are tried first.
    choices = [(low, high) for low in range(max_low + 1) for high in range(max_high + 1) if low or high]
    for low, high in sorted(choices, key=sum, reverse=True):
        end = len(values) - high
        if end - low < 2:
            continue
        rest = values[low:end]
        rest_counts = counts[low:end]
        is_low_apart = not low or _is_apart(values[low - 1], counts[:low], rest, rest_counts)
        is_high_apart = not high or _is_apart(values[end], counts[end:], rest, rest_counts)
        if is_low_apart and is_high_apart:
            return [*values[:low].tolist(), *values[end:].tolist()]
    return []


def _is_two_sided_scale(values: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the values run about as far below 0 as above it, as answers from -3 to 3 without a 0 do."""
    negatives = values[values < 0]
    if len(negatives) < 2 or not np.array_equal(negatives, np.arange(-len(negatives), 0)):
        return False
    return bool(values[-1] <= len(negatives) + 1 and counts[values < 0].sum() >= counts.sum() / 5)


def _is_long_code(value: float) -> bool:
    written = f"{value:.0f}" if value % 1 == 0 else f"{value:.7g}"
    return abs(value) >= _FILL_VALUE or bool(_LONG_CODE.fullmatch(written))


def _has_form_of_code(value: float) -> bool:
    return _is_long_code(value) or value in _SHORT_NEGATIVE_CODES or value in _SHORT_POSITIVE_CODES


def _count_leading_codes(values: np.ndarray) -> int:
    """Return how many of the first values have the form of a code."""
    for position, value in enumerate(values[:_MAX_CODES].tolist()):
        if not _has_form_of_code(value):
            return position
    return min(len(values), _MAX_CODES)


def _is_apart(code: float, code_counts: np.ndarray, rest: np.ndarray, rest_counts: np.ndarray) -> bool:
    """Return whether the codes at one end of a column lie apart from its other values.

    Args:
        code: The code that is nearest to the other values.
        code_counts: The number of rows that hold each code at that end.
        rest: The other distinct values, sorted.
        rest_counts: The number of rows that hold each of `rest`.
    """
    count = code_counts.sum()
    gap = max(rest[0] - code, code - rest[-1])
    spread = rest[-1] - rest[0]
    if abs(code) >= _FILL_VALUE:
        return bool(gap > 1e6 * np.abs(rest).max())
    if code in _SHORT_POSITIVE_CODES:
        return _is_beyond_scale(code, count, rest, rest_counts)
    if code < 0 <= rest[0]:
        # A scale that merely runs down to -1 has it about as often as its neighbour. One that runs on below -1, as
        # a rounded difference does, may have many negative rows in all, but no single heap of them.
        has_heap = code_counts.max() > 2 * rest_counts[0]
        is_heaped = count >= _MIN_REPEATS and len(rest) > 2 and (rest[0] > 0 or gap > 2 or has_heap)
        return _is_long_code(code) or bool(is_heaped and (len(rest) > _MAX_SCALE_POINT or gap >= 2))
    if code in _SHORT_NEGATIVE_CODES:
        return bool(count >= _MIN_REPEATS and gap > spread / 2 and len(rest) > 2 * _MAX_SCALE_POINT)
    # A long tail can reach one such value by chance, but seldom twice.
    return bool(gap > (spread / 2 if count >= _MIN_REPEATS else 3 * spread))


def _is_beyond_scale(code: float, count: int, rest: np.ndarray, rest_counts: np.ndarray) -> bool:
    """Return whether a code lies beyond answers on a scale up to 5, which do not tail off as counts do."""
    is_scale = rest[0] in (0, 1) and rest[-1] <= _MAX_SCALE_POINT and (np.diff(rest) == 1).all()
    total = rest_counts.sum()
    return bool(is_scale and code - rest[-1] >= 2 and count < total / 5 and rest_counts[-1] >= total / 20)
