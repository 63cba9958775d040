"""This module holds the settings of `effect`."""

from typing import Any, Literal

from pydantic import Field

from causal_tasks.effects.estimators.sample import Scale
from causal_tasks.parameters import Parameters, Text


class EffectSettings(Parameters):
    """`EffectSettings` validates the keywords of `effect`, whose docstring describes them."""

    estimator: Literal["doubly_robust", "linear"] = "doubly_robust"
    level: float = Field(default=0.95, ge=0.5, lt=1)
    resamples: int = Field(default=100, ge=10, le=100_000)
    lag: int | None = Field(default=None, ge=0, le=1000)
    reference: Any = None
    scale: Scale = "difference"
    where: Any = None
    by: Text | None = None
    cluster: Text | None = None
