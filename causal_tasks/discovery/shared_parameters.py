"""This module defines the parameter classes that several methods inherit from, and the tags that go with them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field

from causal_tasks.data.checks import check_is_continuous, check_is_discrete, check_is_not_determined
from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.data.design.rows import Design
from causal_tasks.data.design.series import Series, resolve_max_lag
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import MethodParameters
from causal_tasks.discovery.shared_fits import SharedFitParameters
from causal_tasks.discovery.tags import InputFeature, Tags
from causal_tasks.errors import InputError
from causal_tasks.independence import TestName
from causal_tasks.independence.base import Candidates
from causal_tasks.independence.contingency import MAX_LEVELS
from causal_tasks.independence.fisher_z import MIN_COLUMNS_COMPILED, FisherZ
from causal_tasks.independence.kernels.kci import load_kci_code
from causal_tasks.independence.kernels.low_rank import factorise_gaussian_kernel

Alpha = Annotated[float, Field(gt=0, lt=1, description="an edge goes when a test gives a larger p-value")]
MaxDepth = Annotated[int | None, Field(ge=0, description="the largest conditioning set")]
# A method that handles all of these takes a table with any keys.
ANY_DESIGN: tuple[InputFeature, ...] = ("time", "group", "intervened", "missing")
# Raise a number when that test's results change. A test that is not listed has version 1.
_TEST_VERSIONS = {"chisq": 2, "gsq": 2, "rcot": 2}


class DeterministicParameters(MethodParameters):
    """These are the parameters of a method whose result does not depend on the seed."""

    def is_random(self) -> bool:
        """Return False, since the method draws nothing at random."""
        return False


class AnyDataParameters(MethodParameters):
    """These are the parameters of a method that takes columns of every type."""

    def check_data(self, dataset: Dataset) -> None:
        """Accept any data."""


class DataFreeParameters(AnyDataParameters, DeterministicParameters):
    """These are the parameters of a method that never looks at the values."""


class ReferenceCodeParameters(MethodParameters):
    """These are the parameters of a method that a paper ran from causal-learn or lingam."""

    reference: bool = Field(default=False, description="run causal-learn's or lingam's own code, which is slower")


class TimeSeriesParameters(MethodParameters):
    """These are the parameters of a method that takes a time series. On any other table they do nothing."""

    max_lag: int | None = Field(
        default=None, ge=1, le=100, description="the largest lag in a series; null: 3, or less if the series is short"
    )
    detrend: bool = Field(
        default=True, description="false leaves a series' trends and seasons in", exclude_if=lambda detrend: detrend
    )

    def check_series(self, dataset: Dataset) -> None:
        """Raise `InputError` for a series that is too short for these lags."""
        if dataset.design.steps is not None:
            resolve_max_lag(dataset, self.max_lag)

    @property
    def series_label(self) -> str:
        """This label names the work on a series that runs with these settings can share."""
        return f"series {self.max_lag} {self.detrend}"

    def share_series(self, context: Context) -> Series:
        """Return the context's data as a `Series`, which all runs with these settings share."""
        return context.shared(self.series_label, lambda: Series(context.dataset, self.max_lag, self.detrend))


class IndependenceTestParameters(MethodParameters):
    """These are the parameters of a method that removes edges by conditional independence tests."""

    test: TestName = Field(default="fisherz", description="on a table with categories the default is mixed")
    alpha: Alpha = 0.05
    max_depth: MaxDepth = None

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the parameters with the test `mixed`, if the data have categories and no test was chosen."""
        if dataset.levels and "test" not in self.model_fields_set and self.test == "fisherz":
            return self.model_copy(update={"test": "mixed"})
        return self

    def is_random(self) -> bool:
        """Return whether the test draws random features, which only RCoT does."""
        return self.test == "rcot"

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for columns that the test cannot handle."""
        if self.test in ("chisq", "gsq"):
            check_is_discrete(dataset, MAX_LEVELS, f"the test {self.test!r}", "Use `test: mixed`.")
        elif self.test != "mixed":
            check_is_continuous(
                dataset, f"the test {self.test!r}", "Or use `test: mixed`, or `chisq` if all are categories."
            )
            check_is_not_determined(dataset, f"the test {self.test!r}", "Or use 'calibrated'.")


def tag_test_based(parameters: IndependenceTestParameters, dataset: Dataset) -> Tags:
    """Return the tags of a method whose work is its conditional independence tests."""
    test = parameters.test
    is_compiled = dataset.design.steps is not None or len(dataset.names) >= MIN_COLUMNS_COMPILED
    warm_up: Callable[[], None] | None = None
    if test == "kci":
        warm_up = load_kci_code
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


@cache
def _load_fisher_z_code() -> None:
    """Load the compiled code of the Fisher z test, by running one search on a tiny table."""
    FisherZ(np.eye(2 * MIN_COLUMNS_COMPILED)).search([Candidates([2], [(0, 1)])], 1, -1, False)


class ScalingParameters(MethodParameters):
    """These are the parameters of a method whose result depends on the scales of the columns."""

    standardise: bool = Field(default=True, description="false lets the method exploit the columns' variances")

    def scale_values(self, dataset: Dataset) -> np.ndarray:
        """Return a centred copy of the values, which the method may change. `standardise` also scales it."""
        if self.standardise:
            return standardise(dataset.values)
        return dataset.values - dataset.values.mean(axis=0)


class WeightParameters(ScalingParameters, SharedFitParameters):
    """These are the parameters of a method that fits a matrix of edge weights, and keeps the large ones."""

    cut_parameter: ClassVar[str] = "threshold"

    threshold: float = Field(default=0.3, gt=0, description="the smallest weight that makes an edge")


class LaggedWeightParameters(WeightParameters):
    """These are the parameters of a method that fits a matrix of edge weights, with a block for each lag."""

    lags: int = Field(default=0, ge=0, le=100, description="earlier rows to use; the result is then a summary graph")

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for categories, for a series without `lags`, or for too few rows."""
        super().check_data(dataset)
        if dataset.design.steps is not None:
            if not self.lags:
                raise InputError("On a table with `time`, this method needs `lags` of 1 or more.")
            resolve_max_lag(dataset, self.lags)
        if dataset.rows < 2 * self.lags + 2:
            raise InputError(f"{dataset.rows} rows are too few for {self.lags} lags. Use fewer lags.")

    def build_window_table(self, dataset: Dataset) -> Dataset:
        """Return the windows of `lags` steps in the data's units. Without `time`, each row counts as one step."""
        if not self.lags:
            return dataset
        design = dataset.design if dataset.design.steps is not None else Design(np.arange(dataset.rows))
        series = Series(replace(dataset, design=design), max_lag=1, detrend=False)
        return series.build_windows(self.lags)

    def build_window_matrix(self, dataset: Dataset) -> np.ndarray:
        """Return a matrix in which each centred row is followed by the `lags` rows before it, the nearest first."""
        if dataset.design.steps is not None:
            return self.scale_values(self.build_window_table(dataset))
        values = self.scale_values(dataset)
        return np.hstack([values[self.lags - lag : len(values) - lag] for lag in range(self.lags + 1)])


def tag_lagged(parameters: LaggedWeightParameters, dataset: Dataset) -> Tags:
    """Return the tags of a method that reads earlier rows if it is given `lags`."""
    return parameters.make_tags(resampling="blocks" if parameters.lags else "rows")
