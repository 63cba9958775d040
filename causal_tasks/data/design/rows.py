"""This module defines `Design`, which holds what is known of each row beside its values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Design:
    """A `Design` holds the rows' times, groups, experiments and gaps.

    All parts are None for rows that are independent, identically distributed, observational and complete.

    Args:
        steps: Each row's step in time. Rows are sorted by group and then by step, and a jump is a gap in time.
        uneven: Whether each row came at an irregular interval after the one before.
        groups: The number of each row's series, site or batch.
        intervened: A mask of rows by columns that marks the values that an experiment set.
        gaps: A mask of rows by columns that marks missing values. The data hold placeholders there, which nothing
            may use.
        imputed: The same mask as `gaps`, if the placeholders are random draws that a method may take as values.
    """

    steps: np.ndarray | None = None
    uneven: np.ndarray | None = None
    groups: np.ndarray | None = None
    intervened: np.ndarray | None = None
    gaps: np.ndarray | None = None
    imputed: np.ndarray | None = None

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return the parts that are not None, by name."""
        return {name: values for name, values in vars(self).items() if values is not None}

    @property
    def keys(self) -> list[str]:
        """`keys` lists the table's keys, such as `time`, that a method must be able to handle."""
        gaps = self.gaps if self.imputed is None else None
        parts = {"time": self.steps, "group": self.groups, "intervened": self.intervened, "missing": gaps}
        return [key for key, values in parts.items() if values is not None]

    @property
    def versions(self) -> dict[str, int]:
        """These versions join the key of every trial on such rows.

        Raise one when all methods come to treat those rows differently.
        """
        versions = {}
        if self.steps is not None:
            versions["time"] = 2
        if self.gaps is not None:
            versions["gaps"] = 2
        return versions

    def take(self, rows: np.ndarray) -> "Design":
        """Return the design of some rows, given as positions or as a boolean mask."""
        return Design(**{name: values[rows] for name, values in self.get_arrays().items()})

    def select(self, columns: Sequence[int]) -> "Design":
        """Return the design of the columns at the given positions."""
        masks = {name: mask[:, list(columns)] for name, mask in self._get_cell_masks().items()}
        return replace(self, **masks)

    def add_column(self) -> "Design":
        """Return the design of the same data with one more column, which has no gaps and no experiments."""
        masks = {name: np.pad(mask, ((0, 0), (0, 1))) for name, mask in self._get_cell_masks().items()}
        return replace(self, **masks)

    def _get_cell_masks(self) -> dict[str, np.ndarray]:
        return {name: part for name, part in self.get_arrays().items() if part.ndim == 2}

    def number_batches(self) -> np.ndarray | None:
        """Return a number for each row's combination of group and experiment, or None if there are neither."""
        labels = [part for part in (self.groups, self.intervened) if part is not None]
        if not labels:
            return None
        return np.unique(np.column_stack(labels), axis=0, return_inverse=True)[1].ravel()

    def find_usable_rows(self, rows: int, complete: Sequence[int], unset: Sequence[int]) -> np.ndarray:
        """Return a mask of the rows that have no gap and no experiment in certain columns.

        Args:
            rows: The number of rows in the data set.
            complete: The positions of the columns that must have a value.
            unset: The positions of the columns that no experiment may have set.
        """
        usable = np.ones(rows, bool)
        for mask, columns in ((self.gaps, complete), (self.intervened, unset)):
            if mask is not None:
                usable &= ~mask[:, list(columns)].any(axis=1)
        return usable
