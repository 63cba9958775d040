"""This module decides which level of a category is the baseline."""

import re
from collections.abc import Sequence

import pandas as pd

from causal_tasks.data.levels import format_level
from causal_tasks.errors import InputError, quote_names
from causal_tasks.names import NameMatcher, fold_name

_BASELINE_NAME = re.compile(
    r"control|ctrl|placebo|sham|baseline|reference|standard|usual( care)?|no|n|none|never|false|off|absent|negative|neg"
    r"|low|lower|small|before|pre|old|healthy|alive|survived|fail(ure|ed)?"
)
_NEGATING_PREFIX = r"(un|non|not|no|in|without)[\W_]?"


def order_levels(column: pd.Series, levels: Sequence[str], reference: object = None) -> list[str]:
    """Return a category's levels with the baseline first.

    The baseline is the `reference`. Without one it is the first level of an ordered Categorical, or else a level such
    as `control` or `untreated`, or else the first in the Categorical's, numeric or alphabetical order.

    Args:
        column: The column as the user gave it.
        levels: The names of the levels that occur.
        reference: The baseline, if the user chose one.

    Raises:
        InputError: If the reference is not one of the levels.
    """
    ordered = _sort_levels(column, levels)
    if reference is not None:
        name = format_level(reference)
        baseline = name if name in levels else NameMatcher(levels).find(name)
        if baseline is None:
            raise InputError(
                f"`reference` is {reference!r}, but the levels of {column.name!r} are {quote_names(ordered)}."
            )
    elif isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        baseline = ordered[0]
    else:
        baseline = next((level for level in ordered if _is_baseline_name(level, levels)), ordered[0])
    return [baseline, *(level for level in ordered if level != baseline)]


def _sort_levels(column: pd.Series, levels: Sequence[str]) -> list[str]:
    """Return the levels in a Categorical's own order, or else in numeric or alphabetical order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = dict.fromkeys(map(format_level, column.cat.categories))
        return [name for name in categories if name in levels]
    if pd.to_numeric(pd.Series(levels), errors="coerce").notna().all():
        return sorted(levels, key=float)
    return sorted(levels, key=fold_name)


def _is_baseline_name(level: str, levels: Sequence[str]) -> bool:
    """Return whether a level has a usual name for a baseline, or negates another level, as `untreated` does."""
    is_negation = any(re.fullmatch(_NEGATING_PREFIX + re.escape(other.lower()), level.lower()) for other in levels)
    return is_negation or bool(_BASELINE_NAME.fullmatch(level.lower()))
