"""Parameters that several methods share."""

from typing import Annotated

import numpy as np
from pydantic import Field

from causal_tasks.data.checks import check_is_continuous, check_is_discrete
from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.method import MethodParameters, Resampling
from causal_tasks.errors import InputError
from causal_tasks.independence import TestName
from causal_tasks.independence.contingency import MAX_LEVELS

Alpha = Annotated[float, Field(gt=0, lt=1, description="an edge goes when a test gives a larger p-value")]
MaxDepth = Annotated[int | None, Field(ge=0, description="the largest conditioning set")]


class Deterministic(MethodParameters):
    def is_random(self) -> bool:
        return False


class AnyData(MethodParameters):
    def check_data(self, dataset: Dataset) -> None:
        pass


class Blind(AnyData, Deterministic):
    """For a method that never looks at the values."""


class TestBased(MethodParameters):
    test: TestName = "fisherz"
    alpha: Alpha = 0.05
    max_depth: MaxDepth = None

    def is_random(self) -> bool:
        return self.test == "rcot"

    def check_data(self, dataset: Dataset) -> None:
        if self.test in ("chisq", "gsq"):
            check_is_discrete(dataset, MAX_LEVELS, f"the test {self.test!r}", "Use `test: mixed`.")
        elif self.test != "mixed":
            check_is_continuous(
                dataset, f"the test {self.test!r}", "Or use `test: mixed`, or `chisq` if all are categories."
            )

    def revision(self, dataset: Dataset) -> str:
        return " with a null for sparse tables" if self.test in ("chisq", "gsq") else ""

    def shared_work(self) -> str:
        return self.test

    def resampling(self) -> Resampling:
        return "half" if self.test in ("kci", "rcot") else "rows"


class ScaleSensitive(MethodParameters):
    standardise: bool = Field(default=True, description="false lets the method exploit the columns' variances")

    def values(self, dataset: Dataset) -> np.ndarray:
        """A centred copy that the method may change."""
        return standardised(dataset.values) if self.standardise else dataset.values - dataset.values.mean(axis=0)


class Lagged(ScaleSensitive):
    lags: int = Field(default=0, ge=0, le=100, description="earlier rows to use; the result is then a summary graph")
    threshold: float = Field(default=0.3, gt=0, description="the smallest weight that makes an edge")

    def check_data(self, dataset: Dataset) -> None:
        super().check_data(dataset)
        if dataset.rows < 2 * self.lags + 2:
            raise InputError(f"{dataset.rows} rows are too few for {self.lags} lags. Use fewer.")

    def resampling(self) -> Resampling:
        return "blocks" if self.lags else "rows"

    def windows(self, dataset: Dataset) -> np.ndarray:
        """Each row followed by the `lags` rows before it, the nearest first."""
        values = self.values(dataset)
        return np.hstack([values[self.lags - lag : len(values) - lag] for lag in range(self.lags + 1)])
