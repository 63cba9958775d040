"""Parameters that several methods share."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from causal_tasks.data.checks import check_is_continuous, check_is_discrete, check_is_not_determined
from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.data.design.rows import Design
from causal_tasks.data.design.series import Series, resolve_max_lag
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import MethodParameters
from causal_tasks.discovery.tags import Handled, Tags
from causal_tasks.errors import InputError
from causal_tasks.independence import TestName
from causal_tasks.independence.base import Candidates
from causal_tasks.independence.contingency import MAX_LEVELS
from causal_tasks.independence.fisher_z import MIN_COLUMNS_COMPILED, FisherZ
from causal_tasks.independence.kernels.low_rank import factorise_gaussian_kernel

Alpha = Annotated[float, Field(gt=0, lt=1, description="an edge goes when a test gives a larger p-value")]
MaxDepth = Annotated[int | None, Field(ge=0, description="the largest conditioning set")]
ANY_DESIGN: tuple[Handled, ...] = ("time", "group", "intervened", "missing")
# Raise a number when that test's results change. A test that is not listed has version 1.
_TEST_VERSIONS = {"chisq": 2, "gsq": 2, "rcot": 2}


class Deterministic(MethodParameters):
    def is_random(self) -> bool:
        return False


class AnyData(MethodParameters):
    def check_data(self, dataset: Dataset) -> None:
        pass


class Blind(AnyData, Deterministic):
    """For a method that never looks at the values."""


class WithReference(MethodParameters):
    """For a method that a paper ran from causal-learn or lingam."""

    reference: bool = Field(default=False, description="run causal-learn's or lingam's own code, which is slower")


class OnSeries(MethodParameters):
    """For a method that takes a time series. On any other table these settings do nothing."""

    max_lag: int | None = Field(default=None, ge=1, le=100, description="of a series; null: 3, or less if it is short")
    detrend: bool = Field(
        default=True, description="false leaves a series' trends and seasons in", exclude_if=lambda detrend: detrend
    )

    def check_series(self, dataset: Dataset) -> None:
        """Raise `InputError` for a series that is too short for these lags."""
        if dataset.design.steps is not None:
            resolve_max_lag(dataset, self.max_lag)

    @property
    def series_label(self) -> str:
        """Names the work that runs with these settings can share."""
        return f"series {self.max_lag} {self.detrend}"

    def series(self, context: Context) -> Series:
        """The context's data as a series."""
        return context.shared(self.series_label, lambda: Series(context.dataset, self.max_lag, self.detrend))


class TestBased(MethodParameters):
    test: TestName = Field(default="fisherz", description="on a table with categories the default is mixed")
    alpha: Alpha = 0.05
    max_depth: MaxDepth = None

    def adapt_to(self, dataset: Dataset) -> Self:
        if dataset.levels and "test" not in self.model_fields_set and self.test == "fisherz":
            return self.model_copy(update={"test": "mixed"})
        return self

    def is_random(self) -> bool:
        return self.test == "rcot"

    def check_data(self, dataset: Dataset) -> None:
        if self.test in ("chisq", "gsq"):
            check_is_discrete(dataset, MAX_LEVELS, f"the test {self.test!r}", "Use `test: mixed`.")
        elif self.test != "mixed":
            check_is_continuous(
                dataset, f"the test {self.test!r}", "Or use `test: mixed`, or `chisq` if all are categories."
            )
            check_is_not_determined(dataset, f"the test {self.test!r}", "Or use 'calibrated'.")


def tag_test_based(parameters: TestBased, dataset: Dataset) -> Tags:
    """Return the tags of a method whose work is its conditional independence tests."""
    test = parameters.test
    is_compiled = dataset.design.steps is not None or len(dataset.names) >= MIN_COLUMNS_COMPILED
    warm_up = None
    if test == "kci":
        warm_up = load_kernel_code
    elif test == "fisherz" and is_compiled:
        warm_up = _load_fisher_z_code
    return Tags(
        shared_work=test,
        is_parallel=test != "fisherz",
        resampling="half" if test in ("kci", "rcot") else "rows",
        versions={"test": _TEST_VERSIONS[test]} if test in _TEST_VERSIONS else {},
        warm_up=warm_up,
    )


def load_kernel_code() -> None:
    """Load the compiled code that kernel tests and kernel scores use."""
    factorise_gaussian_kernel(np.eye(2), 0)


def _load_fisher_z_code() -> None:
    FisherZ(np.eye(2 * MIN_COLUMNS_COMPILED)).search([Candidates([2], [(0, 1)])], 1, -1, False)


class ScaleSensitive(MethodParameters):
    standardise: bool = Field(default=True, description="false lets the method exploit the columns' variances")

    def values(self, dataset: Dataset) -> np.ndarray:
        """A centred copy that the method may change."""
        return standardise(dataset.values) if self.standardise else dataset.values - dataset.values.mean(axis=0)


class Lagged(ScaleSensitive):
    lags: int = Field(default=0, ge=0, le=100, description="earlier rows to use; the result is then a summary graph")
    threshold: float = Field(default=0.3, gt=0, description="the smallest weight that makes an edge")

    def check_data(self, dataset: Dataset) -> None:
        super().check_data(dataset)
        if dataset.design.steps is not None:
            if not self.lags:
                raise InputError("On a table with `time`, this method needs `lags` of 1 or more.")
            resolve_max_lag(dataset, self.lags)
        if dataset.rows < 2 * self.lags + 2:
            raise InputError(f"{dataset.rows} rows are too few for {self.lags} lags. Use fewer.")

    def lagged(self, dataset: Dataset) -> Dataset:
        """The windows in the data's units. Without `time` the rows are taken as they stand."""
        if not self.lags:
            return dataset
        design = dataset.design if dataset.design.steps is not None else Design(np.arange(dataset.rows))
        return Series(replace(dataset, design=design), 1, detrend=False).windows(self.lags)

    def windows(self, dataset: Dataset) -> np.ndarray:
        """Each row followed by the `lags` rows before it, the nearest first."""
        if dataset.design.steps is not None:
            return self.values(self.lagged(dataset))
        values = self.values(dataset)
        return np.hstack([values[self.lags - lag : len(values) - lag] for lag in range(self.lags + 1)])


def tag_lagged(parameters: Lagged, dataset: Dataset) -> Tags:
    """Return the tags of a method that reads earlier rows if it is given `lags`."""
    return Tags(resampling="blocks" if parameters.lags else "rows")
