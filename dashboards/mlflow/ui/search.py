"""This module turns a search for plain words, which MLflow would refuse, into a filter on the names of runs."""

import re

from dashboards.mlflow.names import NAME_SEPARATOR

# A search that has one of these operators is a filter in MLflow's own language.
_FILTER_OPERATOR = re.compile(r"""[=<>]|\b(I?LIKE\s*['"]|IN\s*\(|IS\s+(NOT\s+)?NULL\b)""", re.IGNORECASE)
# The page's menus of times and data sets add their own conditions to what was typed.
_MENU_CONDITIONS = re.compile(r" and (?=attributes\.start_time |dataset\.(?:name|digest) )")


def rewrite_search(search: str) -> str:
    """Return the filter that finds the runs whose names have all the words of a search, in any order.

    A filter is returned as it is. A run's whole name is looked for in one piece, since its words can also be those of
    another configuration's longer name.
    """
    typed, *menu_conditions = _MENU_CONDITIONS.split(search.strip())
    if not typed or _FILTER_OPERATOR.search(typed):
        return search
    # MLflow's filters have no escapes, so a quote is matched by the wildcard for any one character.
    pattern = re.sub(r"['\"`\\]", "_", typed)
    parts = [pattern] if NAME_SEPARATOR in pattern else dict.fromkeys(pattern.split())
    return " and ".join([*(f"attributes.run_name ILIKE '%{part}%'" for part in parts), *menu_conditions])
