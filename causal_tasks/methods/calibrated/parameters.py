"""This module holds the parameters of `calibrated`, and the checks of the data that it is given."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.ranks import find_discrete_columns
from causal_tasks.discovery.expert_settings import AskSettings
from causal_tasks.discovery.shared_parameters import TimeSeriesParameters
from causal_tasks.errors import InputError

_MAX_COLUMNS = 1200
_MAX_LEVELS = 50
# With `robust: false` the threshold is not chosen from the data, and defaults to this.
_SINGLE_SCORE_THRESHOLD = 0.5


class CalibratedParameters(TimeSeriesParameters):
    """`CalibratedParameters` holds the settings of `calibrated`."""

    robust: bool = Field(
        default=True, description="whether to check the model's assumptions; false trusts the model and every row"
    )
    score: Literal["auto", "linear"] = Field(
        default="auto", description="the model of each column; linear allows only linear effects with normal noise"
    )
    penalty: float = Field(default=1.0, gt=0, description="a multiple of BIC's penalty; larger gives fewer edges")
    edge_threshold: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="the probability from which a pair is joined; by default it is chosen for the best expected F1",
    )
    feedback: bool = Field(
        default=True, description="whether a series or autocorrelated rows may give cycles; it needs `robust`"
    )
    samples: int = Field(default=100, ge=1, le=100_000, description="the number of steps of the sampler to average")
    restarts: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="the number of independent runs to average; by default there is one",
        exclude_if=lambda restarts: restarts == 1,
    )
    ask: AskSettings | None = Field(
        default=None, description="the expert to ask about undecided pairs, as {expert: KEY, questions: N}"
    )

    @model_validator(mode="after")
    def _check_and_resolve(self) -> Self:
        if self.ask and self.bootstrap:
            raise ValueError("`ask` takes no `bootstrap`, which would put the questions again for each resample")
        if self.is_restarted and self.ask:
            raise ValueError("`ask` revises one run, so it takes no `restarts`")
        if not self.robust and self.edge_threshold is None:
            object.__setattr__(self, "edge_threshold", _SINGLE_SCORE_THRESHOLD)
        return self

    @property
    def is_restarted(self) -> bool:
        """This says whether several independent runs are averaged."""
        return self.restarts is not None and self.restarts > 1

    @property
    def is_flexible(self) -> bool:
        """This says whether the score may fit curves and non-normal noise."""
        return self.score == "auto"

    @property
    def steps_per_view(self) -> int:
        """The two views of the data share the samples, so each view's sampler takes this many steps."""
        return (self.samples + 1) // 2

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` if the data have too many columns, categories or groups, or are an unsuitable series."""
        if len(dataset.names) > _MAX_COLUMNS:
            raise InputError(
                f"This method takes up to {_MAX_COLUMNS:,} columns, got {len(dataset.names):,}. Exclude some columns."
            )
        for name, levels in dataset.levels.items():
            if len(levels) > _MAX_LEVELS:
                raise InputError(
                    f"{name!r} has {len(levels)} categories; the limit is {_MAX_LEVELS}. Merge some of its categories."
                )
        if dataset.design.steps is not None:
            self._check_suits_series(dataset)
        elif dataset.design.groups is not None:
            _check_group_count(dataset, dataset.design.groups)

    def _check_suits_series(self, dataset: Dataset) -> None:
        self.check_series(dataset)
        if self.is_restarted:
            raise InputError("On a series this method takes no `restarts`. Raise `samples` instead.")
        if not self.robust:
            raise InputError(
                "`robust: false` takes the rows as independent, so it cannot use `time`. Remove one of the two."
            )
        for name, levels in dataset.levels.items():
            if len(levels) > 2:
                raise InputError(
                    f"In a series this method takes only numbers and two-valued columns, but {name!r} has "
                    f"{len(levels)} categories. Use 'pc' or 'pc_prior' with `test: mixed`."
                )


def _check_group_count(dataset: Dataset, groups: np.ndarray) -> None:
    """Raise `InputError` for too many groups beside discrete columns, where the group becomes one more category."""
    discrete = find_discrete_columns(dataset)
    if discrete and len(np.unique(groups)) > _MAX_LEVELS:
        raise InputError(
            f"With categories such as {dataset.names[discrete[0]]!r}, this method takes up to {_MAX_LEVELS} groups. "
            "Merge some groups, or use 'pc' or 'pc_prior' with `test: mixed`."
        )


def label_shared_work(parameters: CalibratedParameters) -> str:
    """Name the work on the data alone, which runs with these parameters share whatever their priors."""
    settings = f"{parameters.score} {parameters.penalty}"
    if parameters.robust:
        return f"evidence {settings} {parameters.samples}"
    return f"family scores {settings}"
