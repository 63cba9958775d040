"""This module names the kinds of final test that a search can have, and the columns that record them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

STUDY_COLUMN = "tune.study"
SETTINGS_COLUMN = "tune.settings"
# This column says which of the kinds below a tuned method's test is.
TEST_COLUMN = "tune.test"
# If data sets are left out in turn, this column names those that were left out together.
FOLD_COLUMN = "fold"

LEFT_OUT = "left-out data sets"
TEST_DATASETS = "test data sets"
NEW_SEEDS = "new seeds"
NOT_INDEPENDENT = "not independent"

_DESCRIPTIONS = {
    LEFT_OUT: "Each data set was left out in turn, and scored with the settings that were chosen on the others.",
    TEST_DATASETS: "The test ran on other data sets than the search.",
    NEW_SEEDS: "The test ran on new samples for the data sets of the search, so it says nothing about other data sets.",
    NOT_INDEPENDENT: (
        "The scores are optimistic and are no test, because they rest on a prior or on data that the search used."
    ),
}


def describe_test(kind: str) -> str:
    """Return a sentence on what a kind of final test shows, or "" if the kind was not recorded."""
    return _DESCRIPTIONS.get(kind, "")


def hide_fold_settings(rows: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return the columns of configurations, without the parameters whose tuned values differ from fold to fold.

    A tuned method then has one name on all the data sets, and can be ranked over them. Other rows are unchanged.
    """
    values: dict[tuple[Any, ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in rows:
        if FOLD_COLUMN in row:
            for column in row:
                values[_identify_parameter(row, column)][row[FOLD_COLUMN]].add(repr(row[column]))

    def differs(row: Mapping[str, Any], column: str) -> bool:
        if FOLD_COLUMN not in row or not column.startswith("method."):
            return False
        by_fold = values[_identify_parameter(row, column)]
        # A parameter that is null has no column, so some folds may lack it.
        is_in_every_fold = len(by_fold) == len(values[_identify_parameter(row, FOLD_COLUMN)])
        return not is_in_every_fold or len({frozenset(found) for found in by_fold.values()}) > 1

    return [{column: value for column, value in row.items() if not differs(row, column)} for row in rows]


def _identify_parameter(row: Mapping[str, Any], column: str) -> tuple[Any, ...]:
    return row.get(STUDY_COLUMN), row.get(SETTINGS_COLUMN), column
