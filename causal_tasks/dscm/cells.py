"""This module converts between the cells of a user's DataFrame and the numbers that mechanisms take."""

from typing import Any

import numpy as np
import pandas as pd

from causal_tasks.data.images import is_image_column, make_image_column, stack_images
from causal_tasks.data.levels import format_level
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.errors import InputError, quote_names
from causal_tasks.names import NameMatcher

# Below this, float64 holds every whole number exactly.
_MAX_EXACT_INTEGER = 2**53
_BOOLEAN_SYNONYMS = {"0": "False", "1": "True", "False": "0", "True": "1"}


def encode_column(variable: Variable, column: pd.Series, what: str, allow_gaps: bool = False) -> np.ndarray:
    """Return a column's cells as numbers. A category becomes the position of its level, and an image its pixels.

    Args:
        variable: The node whose values the column holds.
        column: The cells to convert.
        what: The words that name the column in error messages.
        allow_gaps: Whether a missing cell becomes NaN. An image can never be missing.

    Raises:
        InputError: If a cell is missing, or is not a value of the variable.
    """
    is_missing = column.isna()
    if is_missing.any() and allow_gaps and not variable.shape:
        numbers = np.full(len(column), np.nan)
        numbers[~is_missing.to_numpy()] = encode_column(variable, column.dropna(), what)
        return numbers
    if is_missing.any():
        raise InputError(f"{what} has no value in {column.index.name or 'row'} {is_missing.idxmax()}. Fill or drop it.")
    if variable.shape:
        return _encode_images(variable, column, what)
    if variable.levels:
        codes, distinct_cells = pd.factorize(column.astype(object))
        positions = [_find_level(variable, cell, what) for cell in distinct_cells]
        return np.array(positions, dtype=np.float64)[codes]
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(np.float64)
    bad_cells = list(column[~np.isfinite(numbers)])
    if bad_cells:
        raise InputError(f"{what} holds {bad_cells[0]!r}, but {variable.name!r} takes finite numbers.")
    return numbers


def decode_column(variable: Variable, numbers: np.ndarray, index: pd.Index, like: pd.Series | None = None) -> pd.Series:
    """Return a variable's numbers as cells. Categories take the spelling and the type that they have in `like`."""
    if variable.shape:
        return make_image_column(numbers, index)
    if variable.levels:
        return _decode_categories(variable, numbers, index, like)
    if variable.is_whole and (np.abs(numbers) < _MAX_EXACT_INTEGER).all() and not (numbers % 1).any():
        return pd.Series(numbers.astype(np.int64), index=index)
    return pd.Series(numbers, index=index)


def _encode_images(variable: Variable, column: pd.Series, what: str) -> np.ndarray:
    if not is_image_column(column):
        raise InputError(f"{what} holds no images. Say where its pictures are, in `images`.")
    pixels = stack_images(column)
    if pixels.shape[1:] != variable.shape:
        raise InputError(f"{what} has images of {pixels.shape[1:]}, but the model's are {variable.shape}.")
    return pixels


def _find_level(variable: Variable, cell: Any, what: str) -> int:
    """Return the position of the level that a cell names. A number may be in any notation, and 1 may mean True."""
    literal_name = format_level(cell)
    normalised_name = format_level(_parse_level(literal_name, exact=False))
    spellings = [literal_name, normalised_name]
    if normalised_name in _BOOLEAN_SYNONYMS:
        spellings.append(_BOOLEAN_SYNONYMS[normalised_name])
    matcher = NameMatcher(variable.levels)
    for spelling in spellings:
        if level := matcher.find(spelling):
            return variable.levels.index(level)
    message = f"{what} holds {cell!r}, but {variable.name!r} has the values {quote_names(variable.levels)}."
    if isinstance(_parse_level(variable.levels[0]), int | float):
        message += " If it is not a category, fit it as continuous."
    raise InputError(message)


def _decode_categories(variable: Variable, positions: np.ndarray, index: pd.Index, like: pd.Series | None) -> pd.Series:
    level_values = [_parse_level(level) for level in variable.levels]
    if any(isinstance(value, str) for value in level_values):
        level_values = list(variable.levels)
    if like is not None:
        for cell in like.dropna().unique():
            level_values[_find_level(variable, cell, "")] = cell
    cells = pd.Series(np.array(level_values, dtype=object)[positions.astype(int)], index=index).infer_objects()
    if like is None:
        return cells
    if isinstance(like.dtype, pd.CategoricalDtype):
        new_categories = [value for value in level_values if value not in like.cat.categories]
        return cells.astype(like.cat.add_categories(new_categories).dtype)
    return cells.astype(like.dtype) if like.dtype.kind == cells.dtype.kind else cells


def _parse_level(level: str, exact: bool = True) -> Any:
    """Return the boolean or number that a level's name was made from, or else the name itself.

    With `exact`, a name counts as a number only if that number would be written the same way, so "01" stays text.
    """
    if level in ("False", "True"):
        return level == "True"
    try:
        number = float(level)
    except ValueError:
        return level
    if not np.isfinite(number) or (exact and format_level(number) != level):
        return level
    return int(number) if number.is_integer() else number
