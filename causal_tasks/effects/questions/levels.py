"""Which level of a category is the baseline."""

import re
from collections.abc import Sequence

import pandas as pd

from causal_tasks.data.levels import format_level
from causal_tasks.errors import InputError, quote_names
from causal_tasks.names import NameMatcher, fold_name

_BASELINE = re.compile(
    r"control|ctrl|placebo|sham|baseline|reference|standard|usual( care)?|no|n|none|never|false|off|absent|negative|neg"
    r"|low|lower|small|before|pre|old|healthy|alive|survived|fail(ure|ed)?"
)
_NEGATION = r"(un|non|not|no|in|without)[\W_]?"


def order_levels(column: pd.Series, levels: Sequence[str], reference: object = None) -> list[str]:
    """Return a category's levels with the baseline first.

    The baseline is the `reference`. Without one it is the first level of an ordered Categorical, or else a level such
    as `control` or `untreated`, or else the first in the Categorical's, numeric or alphabetical order.

    Args:
        column: As the user gave it.
        levels: The names of the levels that it has.
        reference: The baseline, if the user chose one.

    Raises:
        InputError: For a reference that is no level.
    """
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical:
        ordered = [name for name in dict.fromkeys(map(format_level, column.cat.categories)) if name in levels]
    elif pd.to_numeric(pd.Series(levels), errors="coerce").notna().all():
        ordered = sorted(levels, key=float)
    else:
        ordered = sorted(levels, key=fold_name)
    if reference is not None:
        first = (
            format_level(reference)
            if format_level(reference) in levels
            else NameMatcher(levels).find(format_level(reference))
        )
        if first is None:
            raise InputError(
                f"`reference` is {reference!r}, but the levels of {column.name!r} are {quote_names(ordered)}."
            )
    elif is_categorical and column.cat.ordered:
        first = ordered[0]
    else:
        first = next((level for level in ordered if _is_baseline(level, levels)), ordered[0])
    return [first, *(level for level in ordered if level != first)]


def _is_baseline(level: str, levels: Sequence[str]) -> bool:
    is_negation = any(re.fullmatch(_NEGATION + re.escape(other.lower()), level.lower()) for other in levels)
    return is_negation or bool(_BASELINE.fullmatch(level.lower()))
