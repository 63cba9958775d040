"""Tables of independent or clustered rows, each with a true effect of `x` on `y`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

Generator = np.random.Generator
_POPULATION = 2_000_000


@dataclass
class World:
    """Confounders `z0`, `z1` and so on cause `x`, and both cause `y`.

    Args:
        cause: Draws x from the confounders.
        mean: The mean of y, given x and the confounders.
        confounders: How many there are.
        draw_confounders: By default they are standard normal.
        draw_outcome: From its mean. By default the noise is standard normal.
        rows: Of a table.
        lose: Gives the probability of a gap, by column.
        keywords: For `effect`.
        is_clean: Whether least squares is the best estimator, so that widths can be compared with it.
    """

    cause: Callable[[Generator, np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray, np.ndarray], np.ndarray]
    confounders: int = 1
    draw_confounders: Callable[[Generator, tuple[int, int]], np.ndarray] = lambda rng, shape: rng.normal(size=shape)
    draw_outcome: Callable[[Generator, np.ndarray], np.ndarray] = lambda rng, mean: rng.normal(mean)
    rows: int = 1000
    lose: Callable[[pd.DataFrame], Mapping[str, Any]] | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)
    is_clean: bool = False

    @property
    def graph(self) -> list[tuple[str, str]]:
        return [("x", "y"), *((f"z{number}", end) for number in range(self.confounders) for end in "xy")]

    def draw(self, rng: Generator) -> pd.DataFrame:
        z = self.draw_confounders(rng, (self.confounders, self.rows))
        x = self.cause(rng, z) * 1.0
        frame = pd.DataFrame({"x": x, "y": self.draw_outcome(rng, self.mean(x, z)) * 1.0})
        frame = frame.assign(**{f"z{number}": column for number, column in enumerate(z)})
        for name, chance in (self.lose(frame) if self.lose else {}).items():
            frame[name] = frame[name].mask(rng.random(self.rows) < chance)
        return frame

    @cached_property
    def truth(self) -> float:
        rng = np.random.default_rng(0)
        z = self.draw_confounders(rng, (self.confounders, _POPULATION // max(self.confounders, 1)))
        x = self.cause(rng, z)
        before = np.zeros(len(x)) if x.dtype == bool else x
        low, high = (self.mean(before + step, z).mean() for step in (0, 1))
        scale = self.keywords.get("scale", "difference")
        if scale == "odds_ratio":
            return float(high / (1 - high) / (low / (1 - low)))
        return float(high / low if scale == "ratio" else high - low)


def toss(rng: Generator, chance: np.ndarray) -> np.ndarray:
    return rng.random(len(chance)) < chance


def add_noise(signal: Callable[[np.ndarray], np.ndarray], size: float = 1) -> Callable[..., np.ndarray]:
    return lambda rng, z: rng.normal(signal(z), size)


def assign(log_odds: Callable[[np.ndarray], np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda rng, z: toss(rng, expit(log_odds(z)))


def confound(shape: Callable[[np.ndarray], np.ndarray], confounders: int = 1, **settings: Any) -> World:
    """The same shape drives x and y, and the effect is 0.5."""
    return World(add_noise(shape), lambda x, z: 0.5 * x + shape(z), confounders, **settings)


def first(z: np.ndarray) -> np.ndarray:
    return z[0]


def total(z: np.ndarray) -> np.ndarray:
    return z.sum(axis=0) / np.sqrt(len(z))


def skewed(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.lognormal(size=shape)


def coins(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.integers(2, size=shape) * 1.0


def straight(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    return 0.5 * x + total(z)


CLEAN = {
    "linear": World(add_noise(first), straight, is_clean=True),
    "linear, 100 rows": World(add_noise(total), straight, 2, rows=100, is_clean=True),
    "linear, 10 confounders": World(add_noise(total), straight, 10, is_clean=True),
    "linear, a cause that varies little": World(add_noise(lambda z: z[0] / 10, 0.05), straight, is_clean=True),
    "linear, a cause in the thousands": World(add_noise(lambda z: 1e3 * z[0], 1e3), straight, is_clean=True),
    "linear, two levels": World(assign(total), straight, 3, is_clean=True),
    "linear, two levels, strong confounding": World(assign(lambda z: 2 * z[0]), straight, is_clean=True),
}
CONFOUNDING = {
    "confounded by a square": confound(lambda z: z[0] ** 2),
    "... in 200 rows": confound(lambda z: z[0] ** 2, rows=200),
    "... by a sine": confound(lambda z: 2 * np.sin(3 * z[0])),
    "... by a step": confound(lambda z: 3.0 * (z[0] > 0.3)),
    "... by a product": confound(lambda z: 1.5 * z[0] * z[1], 4),
    "... by two signs": confound(lambda z: 1.5 * np.sign(z[0] * z[1]), 3),
    "... by a triple product": confound(lambda z: z[0] * z[1] * z[2], 4),
    "... by a curve of a sum": confound(lambda z: np.abs(2 * total(z)) + np.tanh(3 * total(z)), 5),
    "... by Friedman's function": confound(lambda z: 2 * np.sin(z[0] * z[1]) + (z[2] - 0.5) ** 2 + z[3], 8),
    "... by the log of a skewed column": confound(lambda z: np.log(z[0]) + np.sqrt(z[1]), 2, draw_confounders=skewed),
    "... by a square, with two levels": World(assign(lambda z: z[0] ** 2 - 1), lambda x, z: x + z[0] ** 2),
    "... by a product, with two levels": World(assign(lambda z: z[0] * z[1]), lambda x, z: x + 2 * z[0] * z[1], 3),
}
VARYING = {
    "effect +3 or -1, by a rarely treated half": World(
        lambda rng, z: toss(rng, 0.05 + 0.45 * z[0]), lambda x, z: (3 - 4 * z[0]) * x + z[0], draw_confounders=coins
    ),
    "effect grows with the confounder": World(assign(lambda z: z[0] - 1), lambda x, z: (1 + z[0]) * x + z[0]),
    "... faintly": World(assign(lambda z: z[0] - 1.5), lambda x, z: (1 + 0.2 * z[0]) * x + z[0]),
    "... with its square": World(assign(lambda z: 1.5 * z[0]), lambda x, z: z[0] ** 2 * x + z[0]),
    "slope is steep where the cause varies most": World(
        lambda rng, z: rng.normal(z[1], np.exp(z[0] / 2)), lambda x, z: (1 + z[0]) * x + z[1], 2
    ),
    "slope depends on the confounder": World(add_noise(first), lambda x, z: (1 + z[0]) * x + z[0]),
}
CURVED = {
    "U-shaped": World(add_noise(lambda z: z[0] / 2), lambda x, z: x**2 + z[0]),
    "faintly curved": World(add_noise(first), lambda x, z: 0.5 * x + 0.04 * x**2 + z[0]),
    "U-shaped, on a bounded cause": World(lambda rng, z: rng.uniform(-2, 2, z.shape[1]), lambda x, z: x**2 + z[0]),
    "logarithm of a dose": World(lambda rng, z: rng.lognormal(1 + z[0] / 3), lambda x, z: np.log(x) + z[0]),
    "saturating": World(add_noise(first), lambda x, z: 2 * np.tanh(x) + z[0]),
    "a threshold": World(add_noise(first), lambda x, z: 2.0 * (x > 0.5) + z[0]),
    "a sine": World(add_noise(first), lambda x, z: 2 * np.sin(x) + z[0]),
    "a count as cause": World(lambda rng, z: rng.poisson(2 * expit(z[0]) + 1), lambda x, z: 2 * np.sqrt(x) + z[0]),
}
OUTCOMES = {
    "an event, and no effect": World(
        assign(lambda z: 2 * z[0] - 2), lambda x, z: expit(2.5 * z[0] - 3), draw_outcome=toss
    ),
    "an event": World(assign(total), lambda x, z: expit(x + 2 * total(z) - 1), 3, draw_outcome=toss),
    "an event, with a numeric cause": World(add_noise(first), lambda x, z: expit(x + z[0] ** 2 - 3), draw_outcome=toss),
    "a rare event, and few treated": World(
        assign(lambda z: 0 * z[0] - 3), lambda x, z: 0.02 + 0 * x, draw_outcome=toss
    ),
    "... with confounding": World(
        assign(lambda z: z[0] - 2.5), lambda x, z: expit(z[0] + x / 2 - 4), draw_outcome=toss
    ),
    "rare costs": World(
        assign(lambda z: z[0] / 2 - 2.5),
        lambda x, z: 0.05 + 0 * x,
        draw_outcome=lambda rng, mean: toss(rng, mean) * rng.exponential(size=len(mean)),
    ),
    "a count": World(
        add_noise(lambda z: z[0] / 2), lambda x, z: np.exp(0.3 * x + z[0] / 2), draw_outcome=Generator.poisson
    ),
    "a risk ratio": World(
        assign(first), lambda x, z: expit(x + z[0] - 2), draw_outcome=toss, keywords={"scale": "ratio"}
    ),
    "... of a rare event": World(
        assign(lambda z: z[0] - 1),
        lambda x, z: expit(x / 2 + z[0] / 2 - 4),
        draw_outcome=toss,
        keywords={"scale": "ratio"},
    ),
    "an odds ratio": World(
        assign(first), lambda x, z: expit(x + 2 * z[0]), draw_outcome=toss, keywords={"scale": "odds_ratio"}
    ),
}
_TESTWISE = {"missing": "testwise"}
_IMPUTE = {"missing": "impute"}
GAPS = {
    "gaps by chance, imputed": World(
        add_noise(total), straight, 3, lose=lambda frame: dict.fromkeys(["z0", "z1", "y"], 0.2), keywords=_IMPUTE
    ),
    "... in a curved confounder": confound(lambda z: z[0] ** 2, lose=lambda frame: {"z0": 0.2}, keywords=_IMPUTE),
    "the outcome decides the gaps": confound(
        first, lose=lambda frame: {"z0": expit(2 * frame.y - 1)}, keywords=_TESTWISE
    ),
    "... of a cause of two levels": World(
        assign(first), straight, lose=lambda frame: {"x": expit(frame.y - 1.5)}, keywords=_TESTWISE
    ),
    "a modifier decides the gaps": World(
        assign(first),
        lambda x, z: (1 + z[0]) * x + z[0] ** 2,
        lose=lambda frame: {"y": expit(frame.z0 - 1)},
        keywords=_TESTWISE,
    ),
}
TABLES = CLEAN | CONFOUNDING | VARYING | CURVED | OUTCOMES | GAPS
