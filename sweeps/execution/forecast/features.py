"""This module describes the configurations of one method by the features from which their costs are learnt.

It knows no method. Whatever varies between the configurations is a feature, so a plug-in's own parameters count too.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

ROWS = "rows"
NODES = "nodes"
DEGREE = "degree"
DATASET = "dataset"
BOOTSTRAP = "method.bootstrap"
_DATA_COLUMNS = (ROWS, NODES, DEGREE, DATASET)

# Before any trial has run, a trial of the usual size is guessed to take this long.
_USUAL_SECONDS = 0.05
_USUAL_SIZE = {ROWS: 1000, NODES: 10, DEGREE: 3, BOOTSTRAP: 1}
# Time is guessed to grow with these powers. The evidence soon overrules them.
_POWERS = {ROWS: 0.6, NODES: 1.5, DEGREE: 0.7, BOOTSTRAP: 0.9}
# A larger count, such as that of epochs or restarts, usually means more work. Of other numbers, less can be said.
_POWER_OF_COUNT = 0.4
_POWER_OF_OTHER_NUMBER = 0.02
# These are the prior standard deviations of a power, and of the effect of a category on the logarithm of a cost.
_POWER_SD = 0.8
_SIZE_POWER_SDS = {ROWS: 0.6, NODES: 0.8, DEGREE: 0.6, BOOTSTRAP: 0.4}
_CATEGORY_SD = 0.8
# A data set's size is a feature already, so its name says less than another category.
_DATASET_SD = 0.25
# Nobody sweeps a setting over more than this many factors of e if the cost grows exponentially with it.
_MAX_EXPONENTIAL_SPAN = 2.6
_EXPONENTIAL_WEIGHT = 12
_MAX_KNOTS = 6
# More categories than this are given random directions in a space of this size, in place of an axis each.
_MAX_AXES = 24
# Of a number with more values than this, a pilot tries to see only the smallest and the largest.
_MAX_LEVELS_TO_SEE = 5


@dataclass(frozen=True)
class Features:
    """`Features` hold one row for each configuration of a method.

    Attributes:
        guess: The logarithm of the seconds that each is guessed to take, before any evidence.
        trends: Terms in which the logarithm of a cost is linear, each scaled by its prior standard deviation.
        bends: Terms that let the effect of each number depart from a power law.
        places: Coordinates in which configurations that lie close have similar costs. They allow for interactions.
        levels: For each setting, a code of its value that is unique among all settings, or -1 for a value that a
            pilot need not see. Further codes stand for each category at the largest value of each number.
        is_own_level: Whether each code is the value of one setting, other than the size or the name of the data.
    """

    guess: np.ndarray
    trends: np.ndarray
    bends: np.ndarray
    places: np.ndarray
    levels: np.ndarray
    is_own_level: np.ndarray


def build_features(settings: Sequence[Mapping[str, Any]]) -> Features:
    """Return the features of configurations, given the settings of each, which include the size of its data."""
    builder = _FeatureBuilder(len(settings))
    for name in sorted(set().union(*settings)):
        builder.add_setting(name, [each.get(name) for each in settings])
    return builder.build()


class _FeatureBuilder:
    """A `_FeatureBuilder` collects the columns of `Features`, setting by setting."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._guess = np.full(count, math.log(_USUAL_SECONDS))
        self._trends: list[np.ndarray] = []
        self._bends: list[np.ndarray] = []
        self._places: list[np.ndarray] = []
        self._levels: list[np.ndarray] = []
        self._categories: list[np.ndarray] = []
        self._largest_values: list[np.ndarray] = []
        self._is_own_level: list[bool] = []

    def add_setting(self, name: str, values: list[Any]) -> None:
        """Add a setting, given its value in each configuration, which is None where it is unset."""
        if name in _USUAL_SIZE:
            values = [value if _is_number(value) and value > 0 else 1 for value in values]
            self._guess += _POWERS[name] * np.log(np.array(values) / _USUAL_SIZE[name])
        if values.count(values[0]) == len(values):
            return
        codes, distinct = pd.factorize(pd.Series(values, dtype=object), use_na_sentinel=False)
        numbers = np.array([value if _is_number(value) else np.nan for value in distinct], dtype=float)
        is_number = np.isfinite(numbers)
        must_see = np.ones(len(distinct), dtype=bool)
        if is_number.sum() > 1:
            self._add_number(name, numbers, codes)
            if is_number.sum() > _MAX_LEVELS_TO_SEE:
                must_see = ~is_number | (numbers == np.nanmin(numbers)) | (numbers == np.nanmax(numbers))
        if not is_number.all():
            # All the numbers form one category, beside values such as null or "auto".
            _, categories = np.unique(np.where(is_number, -1, np.arange(len(distinct))), return_inverse=True)
            self._add_category(name, categories[codes])
        self._add_levels(codes, must_see[codes], is_own=name not in _DATA_COLUMNS)

    def build(self) -> Features:
        """Return the features of all the settings that were added."""
        # A cost may grow with a number in only one category.
        for categories, is_largest in product(self._categories, self._largest_values):
            self._add_levels(categories, is_largest, is_own=False)
        return Features(
            guess=self._guess,
            trends=self._stack(self._trends, np.float32),
            bends=self._stack(self._bends, np.float32),
            places=self._stack(self._places, np.float32),
            levels=self._stack(self._levels, np.int32),
            is_own_level=np.array(self._is_own_level, dtype=bool),
        )

    def _add_levels(self, codes: np.ndarray, must_see: np.ndarray, is_own: bool) -> None:
        self._levels.append(np.where(must_see, codes + len(self._is_own_level), -1))
        self._is_own_level += [is_own] * (codes.max() + 1)

    def _add_number(self, name: str, numbers: np.ndarray, codes: np.ndarray) -> None:
        known = np.unique(numbers[np.isfinite(numbers)])
        self._largest_values.append(numbers[codes] == known[-1])
        # A setting that reaches zero has no logarithm, so it is shifted by its smallest step.
        shift = 0 if known[0] > 0 else known[1] - 2 * known[0]
        known_logs = np.log(known + shift)
        centre = (known_logs[0] + known_logs[-1]) / 2
        logs = np.nan_to_num(np.log(numbers + shift) - centre)
        span = max(known_logs[-1] - known_logs[0], np.finfo(float).eps)
        if name not in _POWERS and name.startswith(("method.", "fit.")):
            is_count = bool(np.all(known % 1 == 0))
            self._guess += (_POWER_OF_COUNT if is_count else _POWER_OF_OTHER_NUMBER) * logs[codes]
        # Even a setting whose values lie close together may matter.
        sd = _SIZE_POWER_SDS.get(name, _POWER_SD)
        self._trends.append(sd * max(1, 1 / span) * logs[codes])
        if len(known) > 3 and span < _MAX_EXPONENTIAL_SPAN and name not in _POWERS:
            # A cost may also grow exponentially, as with the depth of a search. This is that law less the power law.
            positions = np.nan_to_num((numbers - known[0]) / (known[-1] - known[0]) - 0.5 - logs / span)
            self._bends.append(_EXPONENTIAL_WEIGHT * positions[codes])
        self._places.append(logs[codes] / span * np.clip(span / 3, 0.7, 1.5))
        if len(known) > 2:
            knots = np.linspace(-span / 2, span / 2, min(len(known), _MAX_KNOTS))
            hats = np.maximum(1 - np.abs(logs[:, None] - knots) / (knots[1] - knots[0]), 0)
            self._bends.append(hats.astype(np.float32)[codes])

    def _add_category(self, name: str, categories: np.ndarray) -> None:
        count = categories.max() + 1
        if name != DATASET and count <= _MAX_LEVELS_TO_SEE:
            self._categories.append(categories)
        if count <= _MAX_AXES:
            directions = np.eye(count)
        else:
            directions = np.random.default_rng(0).choice([-1, 1], (count, _MAX_AXES)) / math.sqrt(_MAX_AXES)
        sd = _DATASET_SD if name == DATASET else _CATEGORY_SD
        columns = (sd * directions).astype(np.float32)[categories]
        self._trends.append(columns)
        self._places.append(columns)

    def _stack(self, columns: list[np.ndarray], dtype: type) -> np.ndarray:
        return np.column_stack([np.empty((self._count, 0), dtype), *(column.astype(dtype) for column in columns)])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
