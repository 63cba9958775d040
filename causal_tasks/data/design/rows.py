"""What is known of each row beside its values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Design:
    """Each part is None where the rows are independent, alike, observational and complete.

    Args:
        steps: Each row's step in time. Rows are sorted by group and then by step, and a jump is a gap.
        uneven: Whether the row came at an odd interval after the one before.
        groups: The number of each row's series, site or batch.
        intervened: Rows by columns: whether the value was set by an experiment.
        gaps: Rows by columns: whether the value is missing. The data then hold a stand-in, which nothing may use.
        imputed: The same as `gaps`, if the stand-ins are random draws that a method may take as values.
    """

    steps: np.ndarray | None = None
    uneven: np.ndarray | None = None
    groups: np.ndarray | None = None
    intervened: np.ndarray | None = None
    gaps: np.ndarray | None = None
    imputed: np.ndarray | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        """The parts that it has, by name."""
        return {name: values for name, values in vars(self).items() if values is not None}

    @property
    def keys(self) -> list[str]:
        """The table's keys that a method must be able to handle."""
        gaps = self.gaps if self.imputed is None else None
        parts = {"time": self.steps, "group": self.groups, "intervened": self.intervened, "missing": gaps}
        return [key for key, values in parts.items() if values is not None]

    @property
    def versions(self) -> dict[str, int]:
        """These join the key of every trial on such rows. Raise one when all methods treat those rows differently."""
        versions = {}
        if self.steps is not None:
            versions["time"] = 2
        if self.gaps is not None:
            versions["gaps"] = 2
        return versions

    def take(self, rows: np.ndarray) -> "Design":
        """That of the rows at those positions."""
        return Design(**{name: values[rows] for name, values in self.arrays().items()})

    def select(self, columns: Sequence[int]) -> "Design":
        """That of the columns at those positions."""
        return replace(self, **{name: each[:, list(columns)] for name, each in self.arrays().items() if each.ndim == 2})

    def with_column(self) -> "Design":
        """That of the same data with one more column, which is complete and never set."""
        masks = {name: np.pad(each, ((0, 0), (0, 1))) for name, each in self.arrays().items() if each.ndim == 2}
        return replace(self, **masks)

    def usable(self, rows: int, complete: Sequence[int], unset: Sequence[int]) -> np.ndarray:
        """Which rows have a value in all `complete` columns, and no experiment on the `unset` ones."""
        usable = np.ones(rows, bool)
        for mask, columns in ((self.gaps, complete), (self.intervened, unset)):
            if mask is not None:
                usable &= ~mask[:, list(columns)].any(axis=1)
        return usable
