"""This module defines the distributions of a simulation's noise and weights."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from causal_tasks.parameters import Parameters

_DEFAULTS: dict[str, dict[str, float]] = {
    "normal": {"sd": 1.0},
    "laplace": {"sd": 1.0},
    "gumbel": {"sd": 1.0},
    "exponential": {"sd": 1.0},
    "uniform": {"low": 0.0, "high": 1.0},
    "signed": {"low": 0.5, "high": 2.0},
    "xavier": {},
}


class Distribution(Parameters):
    """A `Distribution` describes random noise or weights.

    `normal`, `laplace`, `gumbel` and `exponential` have mean 0 and the standard deviation `sd`. `uniform` runs from
    `low` to `high`, and `signed` gives such a value a random sign. `xavier` is normal with variance
    2 / (inputs + outputs).
    """

    kind: Literal["normal", "uniform", "laplace", "gumbel", "exponential", "signed", "xavier"] = "normal"
    sd: float | None = Field(default=None, gt=0)
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        defaults = _DEFAULTS[self.kind]
        for name in ("sd", "low", "high"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, defaults.get(name))
            elif name not in defaults:
                raise ValueError(f"kind {self.kind!r} takes no {name!r}")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(f"low must be below high, got {self.low} and {self.high}")
        if self.kind == "signed" and self.low is not None and self.low < 0:
            raise ValueError(f"kind 'signed' draws the sign itself, so low must be 0 or more, got {self.low}")
        return self

    def draw(self, rng: np.random.Generator, size: int | tuple[int, int], fans: int = 2) -> np.ndarray:
        """Draw an array of that size. `fans` is a layer's inputs plus its outputs, which only `xavier` uses."""
        if self.low is not None and self.high is not None:
            values = rng.uniform(self.low, self.high, size)
            return values * rng.choice([-1, 1], size) if self.kind == "signed" else values
        sd = self.sd or np.sqrt(2 / fans)
        if self.kind == "laplace":
            return rng.laplace(0, sd / np.sqrt(2), size)
        if self.kind == "gumbel":
            scale = sd * np.sqrt(6) / np.pi
            return rng.gumbel(-np.euler_gamma * scale, scale, size)
        if self.kind == "exponential":
            return rng.exponential(sd, size) - sd
        return rng.normal(0, sd, size)


STANDARD_NORMAL = Distribution()
