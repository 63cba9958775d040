"""These worlds have sites, experiments, series or panels, each with a true effect of `x` on `y`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

# A pattern gives what is added to the columns of one series, from the generator and the steps.
Pattern = Callable[[Generator, np.ndarray], np.ndarray | float]
_ROWS = 1000
_STEPS = 400
_EFFECT = 0.5
_BURN_IN = 30
# Each column of a series keeps this share of its last value.
_MEMORY = 0.5


@dataclass
class Design:
    """A `Design` is a way to draw a table, with the true effect and the keywords that describe it to `effect`."""

    draw: Callable[[Generator], pd.DataFrame]
    truth: float
    keywords: Mapping[str, Any]
    graph = (("x", "y"),)
    is_clean = False


def draw_sites(rng: Generator, sites: int, kind: str) -> pd.DataFrame:
    """Draw rows from sites of equal size, each with its own level of the outcome.

    Args:
        rng: The source of randomness.
        sites: The number of sites.
        kind: With "randomised", half of the sites are treated whole. With "slopes", the cause follows the site's level
            and each site has its own slope. With "shares", the effect rises with the share that a site treats.
    """
    site = np.repeat(np.arange(sites), _ROWS // sites)
    level = rng.normal(size=sites)[site]
    share = rng.uniform(0.1, 0.5, sites)[site]
    # Every kind is drawn, so that all kinds use the generator alike.
    causes = {
        "randomised": rng.permutation(np.arange(sites) % 2)[site],
        "slopes": rng.normal(level),
        "shares": rng.random(len(site)) < share,
    }
    slopes = {
        "randomised": _EFFECT,
        "slopes": rng.normal(_EFFECT, 0.5, sites)[site],
        "shares": _EFFECT + 8 * (share - 0.3),
    }
    x = causes[kind].astype(float)
    return pd.DataFrame({"site": site, "x": x, "y": rng.normal(slopes[kind] * x + level)})


def draw_experiment(rng: Generator, spread: float) -> pd.DataFrame:
    """Draw rows with a hidden confounder. In 30% of them an experiment sets the cause to 2, with that spread."""
    hidden = rng.normal(size=_ROWS)
    is_set = rng.random(_ROWS) < 0.3
    x = np.where(is_set, rng.normal(2, spread, _ROWS), rng.normal(hidden))
    return pd.DataFrame({"x": x, "y": rng.normal(_EFFECT * x + hidden), "target": np.where(is_set, "x", "")})


def draw_panel(
    rng: Generator,
    units: int,
    steps: int,
    pattern: Pattern,
    effect: float = 0,
    columns: Sequence[str] = "xy",
    shocks: float = 0,
) -> pd.DataFrame:
    """Draw a series for each unit, in which the first column drives the second within a step.

    Args:
        rng: The source of randomness.
        units: The number of series.
        steps: The length of each series.
        pattern: What is added to all the columns of a unit.
        effect: The effect of the first column on the second.
        columns: The names of the columns.
        shocks: The standard deviation of the shocks that all units and columns share.
    """
    time = np.arange(steps)
    shared_shocks = shocks * rng.normal(size=steps)
    frames = []
    for unit in range(units):
        inputs = rng.normal(size=(len(columns), _BURN_IN + steps))
        inputs[1] += effect * _add_memory(inputs[0])
        values = _add_memory(inputs)[:, _BURN_IN:] + shared_shocks + pattern(rng, time)
        frames.append(pd.DataFrame({"unit": unit, "t": time, **dict(zip(columns, values, strict=True))}))
    return pd.concat(frames, ignore_index=True)


def _add_memory(inputs: np.ndarray) -> np.ndarray:
    """Return the autoregressive series that these inputs drive, along the last axis."""
    return lfilter([1], [1, -_MEMORY], inputs)


def draw_growth(rng: Generator, effect: float = 0, columns: Sequence[str] = "xy") -> pd.DataFrame:
    """Draw one series whose columns grow exponentially, each at its own rate."""
    frame = draw_panel(rng, units=1, steps=_STEPS, pattern=lambda rng, time: 0, columns=columns)
    rates = rng.uniform(0.006, 0.01, len(columns))
    frame[list(columns)] = np.exp(0.05 * frame[list(columns)] + np.outer(frame.t, rates))
    frame[columns[1]] += effect * frame[columns[0]]
    return frame


def draw_walks(rng: Generator, effect: float = 0, columns: Sequence[str] = "xy") -> pd.DataFrame:
    """Draw one series whose columns are random walks with drift."""
    values = rng.normal(0.1, 1, (_STEPS, len(columns))).cumsum(axis=0)
    values[:, 1] += effect * values[:, 0]
    return pd.DataFrame(values, columns=list(columns)).assign(t=range(_STEPS), unit=0)


def draw_switch(rng: Generator, kind: str) -> pd.DataFrame:
    """Draw series whose outcome is 2 higher while the cause is on.

    Args:
        rng: The source of randomness.
        kind: With "weekends", the cause is mostly on at weekends, which raise the outcome too. With "once", it comes on
            halfway. With "staggered", it comes on at another step in each of 30 units.
    """

    def draw_level(rng: Generator, time: np.ndarray) -> float:
        return rng.normal()

    if kind == "staggered":
        units = 30
        frame = draw_panel(rng, units, steps=20, pattern=draw_level, shocks=1)
        is_on = frame.t >= rng.integers(5, 25, units)[frame.unit]
    elif kind == "weekends":
        frame = draw_panel(rng, units=1, steps=_STEPS, pattern=draw_level)
        is_weekend = frame.t % 7 > 4
        frame["y"] += np.where(is_weekend, 3, 0)
        is_on = rng.random(len(frame)) < np.where(is_weekend, 0.8, 0.1)
    else:
        frame = draw_panel(rng, units=1, steps=_STEPS, pattern=draw_level)
        is_on = frame.t >= _STEPS // 2
    x = is_on.astype(int)
    return frame.assign(x=x, y=frame.y + 2 * x)


def _make_series(pattern: Pattern, steps: int = _STEPS) -> Callable[..., pd.DataFrame]:
    return partial(draw_panel, units=1, steps=steps, pattern=pattern)


def _make_panel(pattern: Pattern, units: int, steps: int, shocks: float = 0) -> Callable[..., pd.DataFrame]:
    return partial(draw_panel, units=units, steps=steps, pattern=pattern, shocks=shocks)


def _shift(time: np.ndarray, after: int, size: float) -> np.ndarray:
    return np.where(time > after, size, 0.0)


PATTERNS: dict[str, Callable[..., pd.DataFrame]] = {
    "stationary": _make_series(lambda rng, time: 0),
    "a line, in 40 steps": _make_series(lambda rng, time: 0.3 * time, steps=40),
    "growth by ratios": draw_growth,
    "an S-shaped trend": _make_series(lambda rng, time: 10 * np.tanh((time - 150) / 50)),
    "a level shift": _make_series(lambda rng, time: _shift(time, after=250, size=5)),
    "three small shifts": _make_series(
        lambda rng, time: _shift(time, 90, size=2) + _shift(time, 200, size=-3) + _shift(time, 330, size=2)
    ),
    "two cycles only": _make_series(lambda rng, time: 4 * np.sin(time / 30)),
    "a trend and a season": _make_series(lambda rng, time: time / 50 + np.where(time % 12 == 11, 3.0, 0.0)),
    "random walks with drift": draw_walks,
    "panel with shared shocks": _make_panel(lambda rng, time: rng.normal(), units=20, steps=30, shocks=2),
    "... of three series": _make_panel(lambda rng, time: rng.normal(), units=3, steps=200, shocks=2),
    "panel with a trend for each unit": _make_panel(lambda rng, time: 0.15 * rng.normal() * time, units=10, steps=60),
    "panel with a shift for each unit": _make_panel(
        lambda rng, time: _shift(time, after=int(rng.integers(20, 80)), size=5), units=8, steps=100
    ),
    "panel of ten steps": _make_panel(lambda rng, time: 2 * rng.normal(), units=60, steps=10),
    "panel of six steps": _make_panel(lambda rng, time: 2 * rng.normal(), units=200, steps=6),
    "panel of 200 units": _make_panel(lambda rng, time: 2 * rng.normal(), units=200, steps=25),
}
IN_TIME: dict[str, Any] = {"time": "t", "group": "unit"}
_SAME_STEP = IN_TIME | {"lag": 0}
_BY_SITE = {"group": "site"}
_BY_TARGET = {"intervened": "target"}
# With both columns keeping half of their last value, a pulse in x moves y by 0.5, 0.5, 0.375 and 0.25.
_SUMMED_EFFECT = 1.625
_OTHER_SUMMED_EFFECTS = {"random walks with drift": 2.0}
_NOT_SUMMED = ("growth by ratios", "panel of six steps")

DESIGNS = {
    "40 sites randomised": Design(partial(draw_sites, sites=40, kind="randomised"), _EFFECT, _BY_SITE),
    "8 sites randomised": Design(partial(draw_sites, sites=8, kind="randomised"), _EFFECT, {"cluster": "site"}),
    "slopes differ by site": Design(partial(draw_sites, sites=20, kind="slopes"), _EFFECT, _BY_SITE),
    "effects rise with a site's treated share": Design(partial(draw_sites, sites=20, kind="shares"), _EFFECT, _BY_SITE),
    "partly randomised": Design(partial(draw_experiment, spread=1), _EFFECT, _BY_TARGET),
    "partly set to one value": Design(partial(draw_experiment, spread=0), _EFFECT, _BY_TARGET),
    **{
        f"a switch: {kind}": Design(partial(draw_switch, kind=kind), 2, _SAME_STEP)
        for kind in ("weekends", "once", "staggered")
    },
    **{name: Design(partial(draw, effect=_EFFECT), _EFFECT, _SAME_STEP) for name, draw in PATTERNS.items()},
    **{
        f"{name}, summed": Design(
            partial(draw, effect=_EFFECT), _OTHER_SUMMED_EFFECTS.get(name, _SUMMED_EFFECT), IN_TIME | {"max_lag": 3}
        )
        for name, draw in PATTERNS.items()
        if name not in _NOT_SUMMED
    },
}
