"""The settings of `calibrated`, and the data that they take."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.ranks import find_discrete_columns
from causal_tasks.discovery.expert_settings import Ask
from causal_tasks.discovery.shared_parameters import OnSeries
from causal_tasks.errors import InputError

MOST_COLUMNS, _MOST_LEVELS = 1200, 50
_USUAL_THRESHOLD = 0.5


class CalibratedParameters(OnSeries):
    robust: bool = Field(default=True, description="false takes the data's model to be right, and the rows independent")
    score: Literal["auto", "linear"] = "auto"
    penalty: float = Field(default=1.0, gt=0, description="a multiple of BIC's penalty; larger gives fewer edges")
    edge_threshold: float | None = Field(
        default=None, gt=0, le=1, description="the probability from which a pair is joined; default: the best for F1"
    )
    feedback: bool = Field(default=True, description="false allows no cycle, even in a series; it needs `robust`")
    samples: int = Field(default=100, ge=1, le=100_000, description="draws of the prior's reliability to average")
    restarts: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="independent runs to average; null: one",
        exclude_if=lambda restarts: restarts == 1,
    )
    ask: Ask | None = Field(default=None, description="questions to an expert: {expert: KEY, questions: N}")

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        if self.ask and self.bootstrap:
            raise ValueError("`ask` takes no `bootstrap`, which would put the questions again for each resample")
        if self.is_restarted and self.ask:
            raise ValueError("`ask` revises one run, so it takes no `restarts`")
        if not self.robust and self.edge_threshold is None:
            object.__setattr__(self, "edge_threshold", _USUAL_THRESHOLD)
        return self

    @property
    def is_restarted(self) -> bool:
        """This says whether several independent runs are averaged."""
        return self.restarts is not None and self.restarts > 1

    def check_data(self, dataset: Dataset) -> None:
        if len(dataset.names) > MOST_COLUMNS:
            raise InputError(
                f"This method takes up to {MOST_COLUMNS:,} columns, got {len(dataset.names):,}. Exclude some."
            )
        for name, levels in dataset.levels.items():
            if len(levels) > _MOST_LEVELS:
                raise InputError(f"{name!r} has {len(levels)} categories; the limit is {_MOST_LEVELS}. Merge some.")
        design = dataset.design
        if design.steps is not None:
            self.check_series(dataset)
            if self.is_restarted:
                raise InputError("On a series this method takes no `restarts`. Raise `samples` instead.")
            if not self.robust:
                raise InputError("`robust: false` takes the rows as independent, so it cannot use `time`.")
            for name in (name for name, levels in dataset.levels.items() if len(levels) > 2):
                raise InputError(
                    f"In a series this method takes numbers and two-valued columns, which {name!r} is not. "
                    "Use 'pc' or 'pc_prior' with `test: mixed`."
                )
        elif (
            design.groups is not None
            and find_discrete_columns(dataset)
            and len(np.unique(design.groups)) > _MOST_LEVELS
        ):
            name = dataset.names[find_discrete_columns(dataset)[0]]
            raise InputError(
                f"With categories such as {name!r}, this method takes up to {_MOST_LEVELS} groups. Merge some, or use "
                "'pc' or 'pc_prior' with `test: mixed`."
            )

    @property
    def steps(self) -> int:
        """Of each sampler: the two scores share the samples."""
        return (self.samples + 1) // 2


def label_shared_work(parameters: CalibratedParameters) -> str:
    """Name the work on the data alone, which runs with these parameters share whatever their priors."""
    settings = f"{parameters.score} {parameters.penalty}"
    return f"evidence {settings} {parameters.samples}" if parameters.robust else f"family scores {settings}"
