"""This module names the levels of categorical columns, in the same way wherever the cells come from."""

import pandas as pd

from causal_tasks.names import tidy


def format_level(value: object) -> str:
    """Return a cell as tidy text. A whole float loses its decimals, so that 1.0 and 1 are the same level."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return tidy(value)


def make_categorical(cells: pd.Series) -> pd.Categorical:
    """Return a column as categories with sorted names. Empty cells stay empty."""
    return pd.Categorical(cells.astype(object).map(format_level, na_action="ignore"))
