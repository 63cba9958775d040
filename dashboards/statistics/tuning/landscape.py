"""This module holds the scores of a finished search, and finds the settings that are within noise of the best."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dashboards.statistics.summary import ROUNDING_ERROR

# A study's own run holds its landscape in a file of this name.
LANDSCAPE_FILE = "scores.json"
# Student's 95% interval is so wide for a few data sets that it would call any optimum a plateau.
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Landscape:
    """A `Landscape` holds the first objective's value under each complete setting of one study.

    Attributes:
        study: The name of the study.
        objective: The name of the objective.
        sign: 1 if higher values are better, and -1 if lower ones are.
        unit: What a column of `scores` stands for, in the singular.
        scales: `linear` or `log` for each searched parameter that is a number, with the most important first.
        settings: The distinct settings that have a score on every unit.
        scores: The values, with a row for each of those settings and a column for each unit.
        pruned: The settings that were pruned. Their means cover fewer seeds, and cannot be compared with the others.
        default_row: The row of the defaults, or None if they failed.
        winner_row: The row of the chosen setting, or None if several were chosen.
    """

    study: str
    objective: str
    sign: int
    unit: str
    scales: Mapping[str, str]
    settings: Sequence[Mapping[str, Any]]
    scores: Sequence[Sequence[float]]
    pruned: Sequence[Mapping[str, Any]]
    default_row: int | None
    winner_row: int | None

    @classmethod
    def from_json(cls, text: str | bytes) -> "Landscape":
        """Return the landscape that `to_json` wrote."""
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """Return the landscape as JSON."""
        return json.dumps(asdict(self), default=str)

    @property
    def unit_count(self) -> int:
        """Each setting has this many scores."""
        return len(self.scores[0])

    @cached_property
    def means(self) -> np.ndarray:
        """These are the settings' means over the units."""
        return np.asarray(np.mean(self.scores, axis=1))

    @cached_property
    def best_row(self) -> int:
        """This is the row with the best mean."""
        return self.find_best(range(len(self.settings)))

    @cached_property
    def margins(self) -> np.ndarray:
        """These are two standard errors of each setting's gap to the best, paired by unit."""
        if self.unit_count == 1:
            return np.zeros(len(self.settings))
        gaps = np.array(self.scores) - self.scores[self.best_row]
        return np.asarray(_STANDARD_ERRORS * gaps.std(axis=1, ddof=1) / math.sqrt(self.unit_count))

    @cached_property
    def noise(self) -> float:
        """This is the median of the other settings' margins.

        By its own margin, a poor setting would count as close to the best merely because it is erratic.
        """
        others = np.delete(self.margins, self.best_row)
        return float(np.median(others)) if others.size else 0.0

    @cached_property
    def plateau_rows(self) -> list[int]:
        """These are the rows whose mean is within noise of the best."""
        gaps = np.abs(self.means - self.means[self.best_row])
        return [int(row) for row in np.flatnonzero(gaps <= self.noise + ROUNDING_ERROR)]

    def find_best(self, rows: Sequence[int]) -> int:
        """Return the row with the best mean among these rows."""
        return max(rows, key=lambda row: self.sign * self.means[row])
