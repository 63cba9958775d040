"""Between the cells of a user's DataFrame and the numbers that mechanisms take."""

from typing import Any

import numpy as np
import pandas as pd

from causal_tasks.data.images import holds_images, image_column, stacked_images
from causal_tasks.data.loading.frames import level_name
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.errors import InputError, quoted
from causal_tasks.names import NameMatcher


def numbers_in(variable: Variable, column: pd.Series, what: str) -> np.ndarray:
    """`what` names the column in messages."""
    if (gaps := column.isna()).any():
        raise InputError(f"{what} has no value in {column.index.name or 'row'} {gaps.idxmax()}. Fill or drop it.")
    if variable.shape:
        if not holds_images(column):
            raise InputError(f"{what} holds no images. Say where its pictures are, in `images`.")
        if (pixels := stacked_images(column)).shape[1:] != variable.shape:
            raise InputError(f"{what} has images of {pixels.shape[1:]}, but the model's are {variable.shape}.")
        return pixels
    if variable.levels:
        positions, distinct = pd.factorize(column.astype(object))
        return np.array([_position(variable, value, what) for value in distinct], dtype=np.float64)[positions]
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(np.float64)
    for cell in column[~np.isfinite(numbers)]:
        raise InputError(f"{what} holds {cell!r}, but {variable.name!r} takes finite numbers.")
    return numbers


def _position(variable: Variable, value: Any, what: str) -> int:
    matcher = NameMatcher(variable.levels)
    spellings = [level_name(value), level_name(_typed(level_name(value), exactly=False))]
    spellings += {"0": ["False"], "1": ["True"], "False": ["0"], "True": ["1"]}.get(spellings[-1], [])
    for level in filter(None, map(matcher.find, spellings)):
        return variable.levels.index(level)
    hint = " If it is no category, fit it as continuous." if isinstance(_typed(variable.levels[0]), int | float) else ""
    raise InputError(f"{what} holds {value!r}, but {variable.name!r} has the values {quoted(variable.levels)}.{hint}")


def cells_of(variable: Variable, numbers: np.ndarray, index: pd.Index, like: pd.Series | None = None) -> pd.Series:
    """Categories take the spelling and type that they have in `like`."""
    if variable.shape:
        return image_column(numbers, index)
    if not variable.levels:
        are_whole = variable.count and bool((np.abs(numbers) < 2**53).all()) and not (numbers % 1).any()
        return pd.Series(numbers.astype(np.int64) if are_whole else numbers, index=index)
    typed = [_typed(level) for level in variable.levels]
    values = list(variable.levels) if any(isinstance(value, str) for value in typed) else typed
    for value in () if like is None else like.unique():
        values[_position(variable, value, "")] = value
    cells = pd.Series(np.array(values, dtype=object)[numbers.astype(int)], index=index).infer_objects()
    if like is not None and isinstance(like.dtype, pd.CategoricalDtype):
        return cells.astype(like.cat.add_categories([v for v in values if v not in like.cat.categories]).dtype)
    return cells.astype(like.dtype) if like is not None and like.dtype.kind == cells.dtype.kind else cells


def _typed(level: str, exactly: bool = True) -> Any:
    """The flag or number that a level's name was made from, or else the name."""
    if level in ("False", "True"):
        return level == "True"
    try:
        number = float(level)
    except ValueError:
        return level
    is_its_name = np.isfinite(number) and (level_name(number) == level or not exactly)
    return level if not is_its_name else int(number) if number.is_integer() else number
