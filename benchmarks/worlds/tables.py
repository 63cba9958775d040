"""These worlds have independent rows, each with a true effect of `x` on `y`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

# Both functions take the confounders as `z`, an array with a row for each confounder.
_Signal = Callable[[np.ndarray], np.ndarray]
_Cause = Callable[[Generator, np.ndarray], np.ndarray]
# The true effect is a mean over this many drawn values of the confounders.
_POPULATION = 2_000_000


@dataclass
class World:
    """A `World` has confounders `z0`, `z1` and so on, which cause `x`. They and `x` cause `y`.

    Args:
        cause: The function that draws x from the confounders.
        mean: The mean of y, given x and the confounders.
        confounders: The number of confounders.
        draw_confounders: The function that draws the confounders, which by default are standard normal.
        draw_outcome: The function that draws y from its mean. By default it adds standard normal noise.
        rows: The number of rows in a table.
        gap_probabilities: The function that gives, for some columns of a table, the probability that a cell is missing.
        keywords: The keywords that `effect` needs for this world.
        is_clean: Whether least squares is the best estimator, so that widths can be compared with it.
    """

    cause: _Cause
    mean: Callable[[np.ndarray, np.ndarray], np.ndarray]
    confounders: int = 1
    draw_confounders: Callable[[Generator, tuple[int, int]], np.ndarray] = lambda rng, shape: rng.normal(size=shape)
    draw_outcome: Callable[[Generator, np.ndarray], np.ndarray] = lambda rng, mean: rng.normal(mean)
    rows: int = 1000
    gap_probabilities: Callable[[pd.DataFrame], Mapping[str, Any]] = lambda frame: {}
    keywords: Mapping[str, Any] = field(default_factory=dict)
    is_clean: bool = False

    @property
    def graph(self) -> list[tuple[str, str]]:
        """The graph is a list of the true edges."""
        edges = [("x", "y")]
        for number in range(self.confounders):
            edges += [(f"z{number}", "x"), (f"z{number}", "y")]
        return edges

    def draw(self, rng: Generator) -> pd.DataFrame:
        """Draw one table."""
        z = self.draw_confounders(rng, (self.confounders, self.rows))
        x = self.cause(rng, z).astype(float)
        y = self.draw_outcome(rng, self.mean(x, z)).astype(float)
        frame = pd.DataFrame({"x": x, "y": y, **{f"z{number}": column for number, column in enumerate(z)}})
        for name, probability in self.gap_probabilities(frame).items():
            frame[name] = frame[name].mask(rng.random(self.rows) < probability)
        return frame

    @cached_property
    def truth(self) -> float:
        """The truth is the mean effect of one unit more of x, or of 1 against 0 where x is binary."""
        rng = np.random.default_rng(0)
        z = self.draw_confounders(rng, (self.confounders, _POPULATION // max(self.confounders, 1)))
        x = self.cause(rng, z)
        baseline = np.zeros(len(x)) if x.dtype == bool else x
        before = self.mean(baseline, z).mean()
        after = self.mean(baseline + 1, z).mean()
        scale = self.keywords.get("scale", "difference")
        if scale == "odds_ratio":
            return float(after / (1 - after) / (before / (1 - before)))
        if scale == "ratio":
            return float(after / before)
        return float(after - before)


def draw_events(rng: Generator, probabilities: np.ndarray) -> np.ndarray:
    """Draw whether an event happens in each row."""
    return rng.random(len(probabilities)) < probabilities


def draw_costs(rng: Generator, probabilities: np.ndarray) -> np.ndarray:
    """Draw an exponential cost with a mean of 1 in the rows where an event happens, and 0 in the others."""
    has_event = draw_events(rng, probabilities)
    return np.where(has_event, rng.exponential(size=len(probabilities)), 0.0)


def draw_skewed(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw log-normal confounders."""
    return rng.lognormal(size=shape)


def draw_binary(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw confounders that are 0 or 1 with equal probability."""
    return rng.integers(2, size=shape).astype(float)


def make_numeric_cause(signal: _Signal, noise: float = 1) -> _Cause:
    """Return a cause that is a signal of the confounders, plus normal noise of that standard deviation."""
    return lambda rng, z: rng.normal(signal(z), noise)


def make_binary_cause(log_odds: _Signal) -> _Cause:
    """Return a treatment whose log-odds depend on the confounders."""
    return lambda rng, z: draw_events(rng, expit(log_odds(z)))


def make_confounded_world(signal: _Signal, confounders: int = 1, **settings: Any) -> World:
    """Return a world in which one signal of the confounders drives both x and y, and the effect is 0.5."""
    return World(make_numeric_cause(signal), lambda x, z: 0.5 * x + signal(z), confounders, **settings)


def take_first(z: np.ndarray) -> np.ndarray:
    """Return the first confounder."""
    return z[0]


def sum_confounders(z: np.ndarray) -> np.ndarray:
    """Return the sum of the confounders, scaled to the variance of one."""
    return z.sum(axis=0) / np.sqrt(len(z))


def compute_linear_mean(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the mean of an outcome that is linear in everything, with an effect of 0.5."""
    return 0.5 * x + sum_confounders(z)


CLEAN = {
    "linear": World(make_numeric_cause(take_first), compute_linear_mean, is_clean=True),
    "linear, 100 rows": World(
        make_numeric_cause(sum_confounders), compute_linear_mean, confounders=2, rows=100, is_clean=True
    ),
    "linear, 10 confounders": World(
        make_numeric_cause(sum_confounders), compute_linear_mean, confounders=10, is_clean=True
    ),
    "linear, a cause that varies little": World(
        make_numeric_cause(lambda z: z[0] / 10, noise=0.05), compute_linear_mean, is_clean=True
    ),
    "linear, a cause in the thousands": World(
        make_numeric_cause(lambda z: 1e3 * z[0], noise=1e3), compute_linear_mean, is_clean=True
    ),
    "linear, two levels": World(make_binary_cause(sum_confounders), compute_linear_mean, confounders=3, is_clean=True),
    "linear, two levels, strong confounding": World(
        make_binary_cause(lambda z: 2 * z[0]), compute_linear_mean, is_clean=True
    ),
}
CONFOUNDING = {
    "confounded by a square": make_confounded_world(lambda z: z[0] ** 2),
    "... in 200 rows": make_confounded_world(lambda z: z[0] ** 2, rows=200),
    "... by a sine": make_confounded_world(lambda z: 2 * np.sin(3 * z[0])),
    "... by a step": make_confounded_world(lambda z: np.where(z[0] > 0.3, 3.0, 0.0)),
    "... by a product": make_confounded_world(lambda z: 1.5 * z[0] * z[1], confounders=4),
    "... by two signs": make_confounded_world(lambda z: 1.5 * np.sign(z[0] * z[1]), confounders=3),
    "... by a triple product": make_confounded_world(lambda z: z[0] * z[1] * z[2], confounders=4),
    "... by a curve of a sum": make_confounded_world(
        lambda z: np.abs(2 * sum_confounders(z)) + np.tanh(3 * sum_confounders(z)), confounders=5
    ),
    "... by Friedman's function": make_confounded_world(
        lambda z: 2 * np.sin(z[0] * z[1]) + (z[2] - 0.5) ** 2 + z[3], confounders=8
    ),
    "... by the log of a skewed column": make_confounded_world(
        lambda z: np.log(z[0]) + np.sqrt(z[1]), confounders=2, draw_confounders=draw_skewed
    ),
    "... by a square, with two levels": World(make_binary_cause(lambda z: z[0] ** 2 - 1), lambda x, z: x + z[0] ** 2),
    "... by a product, with two levels": World(
        make_binary_cause(lambda z: z[0] * z[1]), lambda x, z: x + 2 * z[0] * z[1], confounders=3
    ),
}
VARYING = {
    "effect +3 or -1, by a rarely treated half": World(
        lambda rng, z: draw_events(rng, 0.05 + 0.45 * z[0]),
        lambda x, z: (3 - 4 * z[0]) * x + z[0],
        draw_confounders=draw_binary,
    ),
    "effect grows with the confounder": World(
        make_binary_cause(lambda z: z[0] - 1), lambda x, z: (1 + z[0]) * x + z[0]
    ),
    "... faintly": World(make_binary_cause(lambda z: z[0] - 1.5), lambda x, z: (1 + 0.2 * z[0]) * x + z[0]),
    "... with its square": World(make_binary_cause(lambda z: 1.5 * z[0]), lambda x, z: z[0] ** 2 * x + z[0]),
    "slope is steep where the cause varies most": World(
        lambda rng, z: rng.normal(z[1], np.exp(z[0] / 2)), lambda x, z: (1 + z[0]) * x + z[1], confounders=2
    ),
    "slope depends on the confounder": World(make_numeric_cause(take_first), lambda x, z: (1 + z[0]) * x + z[0]),
}
CURVED = {
    "U-shaped": World(make_numeric_cause(lambda z: z[0] / 2), lambda x, z: x**2 + z[0]),
    "faintly curved": World(make_numeric_cause(take_first), lambda x, z: 0.5 * x + 0.04 * x**2 + z[0]),
    "U-shaped, on a bounded cause": World(lambda rng, z: rng.uniform(-2, 2, z.shape[1]), lambda x, z: x**2 + z[0]),
    "logarithm of a dose": World(lambda rng, z: rng.lognormal(1 + z[0] / 3), lambda x, z: np.log(x) + z[0]),
    "saturating": World(make_numeric_cause(take_first), lambda x, z: 2 * np.tanh(x) + z[0]),
    "a threshold": World(make_numeric_cause(take_first), lambda x, z: np.where(x > 0.5, 2.0, 0.0) + z[0]),
    "a sine": World(make_numeric_cause(take_first), lambda x, z: 2 * np.sin(x) + z[0]),
    "a count as cause": World(lambda rng, z: rng.poisson(2 * expit(z[0]) + 1), lambda x, z: 2 * np.sqrt(x) + z[0]),
}
OUTCOMES = {
    "an event, and no effect": World(
        make_binary_cause(lambda z: 2 * z[0] - 2), lambda x, z: expit(2.5 * z[0] - 3), draw_outcome=draw_events
    ),
    "an event": World(
        make_binary_cause(sum_confounders),
        lambda x, z: expit(x + 2 * sum_confounders(z) - 1),
        confounders=3,
        draw_outcome=draw_events,
    ),
    "an event, with a numeric cause": World(
        make_numeric_cause(take_first), lambda x, z: expit(x + z[0] ** 2 - 3), draw_outcome=draw_events
    ),
    "a rare event, and few treated": World(
        make_binary_cause(lambda z: 0 * z[0] - 3), lambda x, z: 0.02 + 0 * x, draw_outcome=draw_events
    ),
    "... with confounding": World(
        make_binary_cause(lambda z: z[0] - 2.5), lambda x, z: expit(z[0] + x / 2 - 4), draw_outcome=draw_events
    ),
    "rare costs": World(
        make_binary_cause(lambda z: z[0] / 2 - 2.5),
        lambda x, z: 0.05 + 0 * x,
        draw_outcome=draw_costs,
    ),
    "a count": World(
        make_numeric_cause(lambda z: z[0] / 2), lambda x, z: np.exp(0.3 * x + z[0] / 2), draw_outcome=Generator.poisson
    ),
    "a risk ratio": World(
        make_binary_cause(take_first),
        lambda x, z: expit(x + z[0] - 2),
        draw_outcome=draw_events,
        keywords={"scale": "ratio"},
    ),
    "... of a rare event": World(
        make_binary_cause(lambda z: z[0] - 1),
        lambda x, z: expit(x / 2 + z[0] / 2 - 4),
        draw_outcome=draw_events,
        keywords={"scale": "ratio"},
    ),
    "an odds ratio": World(
        make_binary_cause(take_first),
        lambda x, z: expit(x + 2 * z[0]),
        draw_outcome=draw_events,
        keywords={"scale": "odds_ratio"},
    ),
}
_TESTWISE = {"missing": "testwise"}
_IMPUTE = {"missing": "impute"}
GAPS = {
    "gaps by chance, imputed": World(
        make_numeric_cause(sum_confounders),
        compute_linear_mean,
        confounders=3,
        gap_probabilities=lambda frame: dict.fromkeys(["z0", "z1", "y"], 0.2),
        keywords=_IMPUTE,
    ),
    "... in a curved confounder": make_confounded_world(
        lambda z: z[0] ** 2, gap_probabilities=lambda frame: {"z0": 0.2}, keywords=_IMPUTE
    ),
    "the outcome decides the gaps": make_confounded_world(
        take_first, gap_probabilities=lambda frame: {"z0": expit(2 * frame.y - 1)}, keywords=_TESTWISE
    ),
    "... of a cause of two levels": World(
        make_binary_cause(take_first),
        compute_linear_mean,
        gap_probabilities=lambda frame: {"x": expit(frame.y - 1.5)},
        keywords=_TESTWISE,
    ),
    "a modifier decides the gaps": World(
        make_binary_cause(take_first),
        lambda x, z: (1 + z[0]) * x + z[0] ** 2,
        gap_probabilities=lambda frame: {"y": expit(frame.z0 - 1)},
        keywords=_TESTWISE,
    ),
}
TABLES = CLEAN | CONFOUNDING | VARYING | CURVED | OUTCOMES | GAPS
