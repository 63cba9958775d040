"""A `Study` turns a table and the keywords of `effect` into questions."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import describe_autocorrelation
from causal_tasks.data.design.columns import describe_first_row
from causal_tasks.data.design.series import Series
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.data.levels import format_level
from causal_tasks.data.preprocessing.patterns.search import is_shared
from causal_tasks.discovery.running import sort_columns_canonically
from causal_tasks.discovery.shared_parameters import TimeSeriesParameters
from causal_tasks.effects.questions.levels import order_levels
from causal_tasks.effects.questions.series_question import SeriesQuestion
from causal_tasks.effects.questions.subgroups import Subgroup
from causal_tasks.effects.questions.table_question import Question, Target
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.errors import InputError, quote_names
from causal_tasks.parameters import validate

_MAX_LEVELS = 20


class Study:
    """A `Study` holds a table with its cause and outcome, and makes a question for any level and subgroup.

    Args:
        frame: The table as the user gave it.
        loaded: The table's variables.
        cause: The name of the cause.
        outcome: The name of the outcome.
        settings: The settings of `effect`, with `cluster` in the table's spelling.
        max_lag: The `max_lag` of a series, as the user gave it.

    Attributes:
        notes: A sentence on how the outcome was coded, if it is categorical.

    Raises:
        InputError: If the outcome has more than two categories, or does not suit the scale.
    """

    def __init__(
        self, frame: pd.DataFrame, loaded: LoadedTable, cause: str, outcome: str, settings: EffectSettings, max_lag: Any
    ) -> None:
        self._frame = frame
        self._frame_positions = loaded.positions
        self.cause = cause
        self._outcome = outcome
        self._settings = settings
        self._max_lag = max_lag
        self.notes: list[str] = []
        self._dataset = self._encode_outcome(sort_columns_canonically(loaded))
        self._check_scale()
        self._level_codes = self._find_level_codes()

    def list_levels(self, subgroup: Subgroup) -> list[str]:
        """Return the levels of a categorical cause in a subgroup, the baseline first. A numeric cause has none.

        Raises:
            InputError: If the levels are too few or too many, or if `reference` is not among them.
        """
        if not self._level_codes:
            return []
        rows = subgroup.rows[self._frame_positions]
        present_codes = set(self._get_column(self.cause)[rows].tolist())
        names = [name for name, code in self._level_codes.items() if code in present_codes]
        if not 2 <= len(names) <= _MAX_LEVELS:
            raise InputError(
                f"A cause needs from 2 to {_MAX_LEVELS} categories, and {self.cause!r} has {len(names):,}."
            )
        return order_levels(self._frame[self.cause], names, self._settings.reference)

    def is_within_groups(self) -> bool:
        """Return whether the table has groups in which the cause varies. The group is then adjusted for."""
        groups = self._dataset.design.groups
        return groups is not None and not is_shared(self._get_column(self.cause), groups)

    def make_question(
        self, subgroup: Subgroup, comparison: tuple[str, str] | None, selected: Collection[str]
    ) -> Question:
        """Return the question about one subgroup and one comparison.

        Args:
            subgroup: The rows to use.
            comparison: The names of the reference level and of the level to compare with it, or None for a number.
            selected: The nodes on which the whole table's rows were chosen.
        """
        dataset = self._dataset
        rows = subgroup.rows[self._frame_positions]
        compared_levels = None
        if comparison is not None:
            reference, level = comparison
            compared_levels = (self._level_codes[reference], self._level_codes[level])
        target = Target(
            cause=self.cause,
            outcome=self._outcome,
            compared_levels=compared_levels,
            rows=None if rows.all() else rows,
            selected={*selected, *subgroup.columns} - {self.cause},
            clusters=self._clusters,
        )
        if dataset.design.steps is not None:
            return SeriesQuestion(self._series, dataset, target, self._settings)
        question = Question(dataset, target, self._settings)
        if self._clusters is None:
            warning = describe_autocorrelation(dataset)
            if warning:
                question.add_note(f"The interval is too narrow. {warning}")
        return question

    @cached_property
    def _series(self) -> Series:
        parameters = validate(TimeSeriesParameters, {"max_lag": self._max_lag}, "`effect`")
        return Series(self._dataset, parameters.max_lag)

    @cached_property
    def _clusters(self) -> np.ndarray | None:
        """These are the codes of the rows' clusters, if the user named a column for them."""
        name = self._settings.cluster
        if name is None:
            return None
        column = self._frame[name].iloc[self._frame_positions]
        if column.isna().any():
            place = describe_first_row(column.to_frame(), column.isna())
            raise InputError(f"Column {name!r} is empty in {place}, but `cluster` needs a value in every row.")
        codes, _ = pd.factorize(column.astype(object).map(format_level), sort=True)
        return np.asarray(codes)

    def _get_column(self, name: str) -> np.ndarray:
        return self._dataset.values[:, self._dataset.names.index(name)]

    def _find_level_codes(self) -> dict[str, float]:
        """Return the value that stands for each level of the cause. A `reference` makes a number categorical."""
        if self.cause in self._dataset.levels:
            return {name: float(code) for code, name in enumerate(self._dataset.levels[self.cause])}
        if self._settings.reference is None:
            return {}
        return {format_level(value): value for value in np.unique(self._get_column(self.cause)).tolist()}

    def _encode_outcome(self, dataset: Dataset) -> Dataset:
        """Code a categorical outcome as 0 at its baseline and as 1 at its other level."""
        outcome = self._outcome
        if outcome not in dataset.levels:
            return dataset
        levels = order_levels(self._frame[outcome], dataset.levels[outcome])
        if len(levels) > 2:
            raise InputError(
                f"The outcome {outcome!r} has {len(levels)} categories ({quote_names(levels)}), and so has no mean. "
                "Recode it as two categories, or as numbers."
            )
        self.notes.append(describe_coding(outcome, levels))
        values = np.array(dataset.values)
        column = dataset.names.index(outcome)
        values[:, column] = values[:, column] == dataset.levels[outcome].index(levels[1])
        return replace(dataset, values=values, levels={**dataset.levels, outcome: tuple(levels)})

    def _check_scale(self) -> None:
        outcome = self._get_column(self._outcome)
        scale = self._settings.scale
        if scale == "ratio" and outcome.min() < 0:
            raise InputError(
                f"A ratio needs an outcome that is never negative, and {self._outcome!r} has {outcome.min():g}."
            )
        if scale == "odds_ratio" and (outcome.min() < 0 or outcome.max() > 1):
            raise InputError(
                f"An odds ratio needs an outcome of two categories, or from 0 to 1, which {self._outcome!r} is not."
            )


def describe_coding(name: str, levels: list[str]) -> str:
    """Return a sentence that says which of two levels counts as 1."""
    return f"{name!r} counts as 1 where it is {levels[1]!r}, and as 0 where it is {levels[0]!r}."
