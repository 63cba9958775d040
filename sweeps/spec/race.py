"""This module defines the spec's `race`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from causal_tasks.errors import suggest_name
from causal_tasks.evaluation.metric_ranges import SIGNS, TIMES
from causal_tasks.parameters import Parameters, Text


class RaceSettings(Parameters):
    """`RaceSettings` say when a configuration is so clearly worse than the best that it gets no more seeds."""

    metric: Text = "f1"
    min_seeds: int = Field(default=5, ge=2)
    error_rate: float = Field(default=0.05, gt=0, lt=1)
    direction: Literal["maximise", "minimise"] | None = None

    @model_validator(mode="after")
    def _check_metric(self) -> Self:
        if self.metric in (*TIMES, "peak_memory_gb"):
            raise ValueError(f"a race on {self.metric!r} could not be repeated, since that depends on the machine")
        if self.metric not in SIGNS and self.direction is None:
            raise ValueError(
                f"unknown metric {self.metric!r}. {suggest_name(self.metric, SIGNS)} "
                "For any other metric, say which way is better, with `direction: maximise` or `minimise`"
            )
        return self

    @property
    def sign(self) -> int:
        """The sign is 1 if higher values of the metric are better, and -1 if lower ones are."""
        if self.direction is None:
            return SIGNS[self.metric]
        return 1 if self.direction == "maximise" else -1
