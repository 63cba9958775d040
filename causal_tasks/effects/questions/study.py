"""From a table and the keywords of `effect` to the questions that they ask."""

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
from causal_tasks.discovery.running import in_canonical_order
from causal_tasks.discovery.shared_parameters import OnSeries
from causal_tasks.effects.questions.levels import order_levels
from causal_tasks.effects.questions.series_question import SeriesQuestion
from causal_tasks.effects.questions.subgroups import Subgroup
from causal_tasks.effects.questions.table_question import Question, Target
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.errors import InputError, quote_names
from causal_tasks.parameters import validate

_MAX_LEVELS = 20


class Study:
    """A loaded table with its cause and outcome, which can be asked about any level and subgroup.

    Its `notes` say how a categorical outcome was coded.

    Args:
        frame: The table as it was given.
        loaded: Its variables.
        x: The cause.
        y: The outcome.
        settings: Those of `effect`, with `cluster` in the table's spelling.
        max_lag: Of a series.

    Raises:
        InputError: For a cause, an outcome or clusters that do not suit the settings.
    """

    def __init__(
        self, frame: pd.DataFrame, loaded: LoadedTable, x: str, y: str, settings: EffectSettings, max_lag: Any
    ) -> None:
        self._frame = frame
        self._positions = loaded.positions
        self.cause = x
        self._outcome = y
        self._settings = settings
        self._max_lag = max_lag
        self.notes: list[str] = []
        self._dataset = self._code_outcome(in_canonical_order(loaded))
        self._check_scale()
        self._codes = self._find_codes()

    def list_levels(self, subgroup: Subgroup) -> list[str]:
        """Return the levels of a categorical cause in those rows, the baseline first. A number has none."""
        if not self._codes:
            return []
        present = set(self._read(self.cause)[subgroup.rows[self._positions]].tolist())
        names = [name for name, code in self._codes.items() if code in present]
        if not 2 <= len(names) <= _MAX_LEVELS:
            raise InputError(
                f"A cause needs from 2 to {_MAX_LEVELS} categories, and {self.cause!r} has {len(names):,}."
            )
        return order_levels(self._frame[self.cause], names, self._settings.reference)

    def compares_within_groups(self) -> bool:
        """Return whether the table has groups in which the cause varies. The group is then adjusted for."""
        groups = self._dataset.design.groups
        return groups is not None and not is_shared(self._read(self.cause), groups)

    def ask(self, subgroup: Subgroup, compared: tuple[str, str] | None, selected: Collection[str]) -> Question:
        """Return the question about those rows and levels. `selected` are the nodes on which the table was chosen."""
        dataset = self._dataset
        rows = subgroup.rows[self._positions]
        selected = {*selected, *subgroup.columns} - {self.cause}
        codes = None if compared is None else (self._codes[compared[0]], self._codes[compared[1]])
        target = Target(self.cause, self._outcome, codes, None if rows.all() else rows, selected, self._clusters)
        if dataset.design.steps is not None:
            return SeriesQuestion(self._series, dataset, target, self._settings)
        question = Question(dataset, target, self._settings)
        if self._clusters is None and (warning := describe_autocorrelation(dataset)):
            question.notes[f"The interval is too narrow. {warning}"] = None
        return question

    @cached_property
    def _series(self) -> Series:
        return Series(self._dataset, validate(OnSeries, {"max_lag": self._max_lag}, "`effect`").max_lag)

    @cached_property
    def _clusters(self) -> np.ndarray | None:
        if (name := self._settings.cluster) is None:
            return None
        column = self._frame[name].iloc[self._positions]
        if column.isna().any():
            place = describe_first_row(column.to_frame(), column.isna())
            raise InputError(f"Column {name!r} is empty in {place}, but `cluster` needs every row's.")
        return np.asarray(pd.factorize(column.astype(object).map(format_level), sort=True)[0])

    def _read(self, name: str) -> np.ndarray:
        return self._dataset.values[:, self._dataset.names.index(name)]

    def _find_codes(self) -> dict[str, float]:
        """A `reference` makes a column of numbers categorical."""
        if self.cause in self._dataset.levels:
            return {name: float(code) for code, name in enumerate(self._dataset.levels[self.cause])}
        if self._settings.reference is None:
            return {}
        return {format_level(value): value for value in np.unique(self._read(self.cause)).tolist()}

    def _code_outcome(self, dataset: Dataset) -> Dataset:
        y = self._outcome
        if y not in dataset.levels:
            return dataset
        levels = order_levels(self._frame[y], dataset.levels[y])
        if len(levels) > 2:
            raise InputError(
                f"The outcome {y!r} has {len(levels)} categories ({quote_names(levels)}), and so no mean. "
                "Give it two, or numbers."
            )
        self.notes.append(describe_coding(y, levels))
        values = np.array(dataset.values)
        at = dataset.names.index(y)
        values[:, at] = values[:, at] == dataset.levels[y].index(levels[1])
        return replace(dataset, values=values, levels={**dataset.levels, y: tuple(levels)})

    def _check_scale(self) -> None:
        outcome = self._read(self._outcome)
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
