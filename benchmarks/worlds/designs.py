"""Sites, experiments, series and panels, each with a true effect of `x` on `y`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

Generator = np.random.Generator
# Gives what is added to one column of one series, from the generator and the steps.
Pattern = Callable[[Generator, np.ndarray], np.ndarray | float]
_BURN_IN = 30
_MEMORY = 0.5


@dataclass
class Design:
    """A way to draw a table, and the keywords that describe it."""

    draw: Callable[[Generator], pd.DataFrame]
    truth: float
    keywords: Mapping[str, Any]
    graph = (("x", "y"),)
    is_clean = False


def draw_sites(rng: Generator, sites: int, kind: str) -> pd.DataFrame:
    site = np.repeat(np.arange(sites), 1000 // sites)
    level = rng.normal(size=sites)[site]
    share = rng.uniform(0.1, 0.5, sites)[site]
    x = {
        "randomised": rng.permutation(np.arange(sites) % 2)[site],
        "slopes": rng.normal(level),
        "shares": rng.random(len(site)) < share,
    }[kind] * 1.0
    slope = {"randomised": 0.5, "slopes": rng.normal(0.5, 0.5, sites)[site], "shares": 0.5 + 8 * (share - 0.3)}[kind]
    return pd.DataFrame({"site": site, "x": x, "y": rng.normal(slope * x + level)})


def draw_experiment(rng: Generator, spread: float) -> pd.DataFrame:
    hidden = rng.normal(size=1000)
    is_set = rng.random(1000) < 0.3
    x = np.where(is_set, rng.normal(2, spread, 1000), rng.normal(hidden))
    return pd.DataFrame({"x": x, "y": rng.normal(0.5 * x + hidden), "target": np.where(is_set, "x", "")})


def draw_panel(
    rng: Generator, units: int, steps: int, pattern: Pattern, effect: float = 0, columns: str = "xy", shocks: float = 0
) -> pd.DataFrame:
    """Each column keeps half of its last value. The first drives the second within a step, and all have the pattern."""
    time = np.arange(steps)
    shared = shocks * rng.normal(size=steps)
    parts = []
    for unit in range(units):
        noise = rng.normal(size=(len(columns), _BURN_IN + steps))
        noise[1] += effect * lfilter([1], [1, -_MEMORY], noise[0])
        values = lfilter([1], [1, -_MEMORY], noise)[:, _BURN_IN:] + shared + pattern(rng, time)
        parts.append(pd.DataFrame({"unit": unit, "t": time, **dict(zip(columns, values, strict=True))}))
    return pd.concat(parts, ignore_index=True)


def draw_growth(rng: Generator, effect: float = 0, columns: str = "xy") -> pd.DataFrame:
    frame = draw_panel(rng, 1, 400, lambda rng, time: 0, 0, columns)
    frame[list(columns)] = np.exp(
        0.05 * frame[list(columns)] + np.outer(frame.t, rng.uniform(0.006, 0.01, len(columns)))
    )
    return frame.assign(**{columns[1]: frame[columns[1]] + effect * frame[columns[0]]})


def draw_walks(rng: Generator, effect: float = 0, columns: str = "xy") -> pd.DataFrame:
    values = rng.normal(0.1, 1, (400, len(columns))).cumsum(axis=0)
    values[:, 1] += effect * values[:, 0]
    return pd.DataFrame(values, columns=list(columns)).assign(t=range(400), unit=0)


def draw_switch(rng: Generator, kind: str) -> pd.DataFrame:
    """The outcome is 2 higher while the cause is on."""
    units = 30 if kind == "staggered" else 1
    frame = draw_panel(rng, units, 20 if units > 1 else 400, lambda rng, time: rng.normal(), shocks=units > 1)
    weekend = frame.t % 7 > 4
    if kind == "weekends":
        frame["y"] += 3 * weekend
        is_on = rng.random(len(frame)) < np.where(weekend, 0.8, 0.1)
    else:
        is_on = frame.t >= (rng.integers(5, 25, units)[frame.unit] if units > 1 else 200)
    return frame.assign(x=is_on * 1, y=frame.y + 2 * is_on)


def _panel(units: int, steps: int, pattern: Pattern, shocks: float = 0) -> Callable[..., pd.DataFrame]:
    return partial(draw_panel, units=units, steps=steps, pattern=pattern, shocks=shocks)


PATTERNS = {
    "stationary": _panel(1, 400, lambda rng, time: 0),
    "a line, in 40 steps": _panel(1, 40, lambda rng, time: 0.3 * time),
    "growth by ratios": draw_growth,
    "an S-shaped trend": _panel(1, 400, lambda rng, time: 10 * np.tanh((time - 150) / 50)),
    "a level shift": _panel(1, 400, lambda rng, time: 5.0 * (time > 250)),
    "three small shifts": _panel(1, 400, lambda rng, time: 2.0 * (time > 90) - 3 * (time > 200) + 2 * (time > 330)),
    "two cycles only": _panel(1, 400, lambda rng, time: 4 * np.sin(time / 30)),
    "a trend and a season": _panel(1, 400, lambda rng, time: time / 50 + 3.0 * (time % 12 == 11)),
    "random walks with drift": draw_walks,
    "panel with shared shocks": _panel(20, 30, lambda rng, time: rng.normal(), shocks=2),
    "... of three series": _panel(3, 200, lambda rng, time: rng.normal(), shocks=2),
    "panel with a trend for each unit": _panel(10, 60, lambda rng, time: 0.15 * rng.normal() * time),
    "panel with a shift for each unit": _panel(8, 100, lambda rng, time: 5.0 * (time > rng.integers(20, 80))),
    "panel of ten steps": _panel(60, 10, lambda rng, time: 2 * rng.normal()),
    "panel of six steps": _panel(200, 6, lambda rng, time: 2 * rng.normal()),
    "panel of 200 units": _panel(200, 25, lambda rng, time: 2 * rng.normal()),
}
IN_TIME = {"time": "t", "group": "unit"}
_BY_SITE = {"group": "site"}
# With both columns keeping half of their last value, a pulse in x moves y by 0.5, 0.5, 0.375 and 0.25.
_SUMMED = {"growth by ratios": None, "random walks with drift": 2.0, "panel of six steps": None}

DESIGNS = {
    "40 sites randomised": Design(partial(draw_sites, sites=40, kind="randomised"), 0.5, _BY_SITE),
    "8 sites randomised": Design(partial(draw_sites, sites=8, kind="randomised"), 0.5, {"cluster": "site"}),
    "slopes differ by site": Design(partial(draw_sites, sites=20, kind="slopes"), 0.5, _BY_SITE),
    "effects rise with a site's treated share": Design(partial(draw_sites, sites=20, kind="shares"), 0.5, _BY_SITE),
    "partly randomised": Design(partial(draw_experiment, spread=1), 0.5, {"intervened": "target"}),
    "partly set to one value": Design(partial(draw_experiment, spread=0), 0.5, {"intervened": "target"}),
    **{
        f"a switch: {kind}": Design(partial(draw_switch, kind=kind), 2, IN_TIME | {"lag": 0})
        for kind in ("weekends", "once", "staggered")
    },
    **{name: Design(partial(draw, effect=0.5), 0.5, IN_TIME | {"lag": 0}) for name, draw in PATTERNS.items()},
    **{
        f"{name}, summed": Design(partial(draw, effect=0.5), truth, IN_TIME | {"max_lag": 3})
        for name, draw in PATTERNS.items()
        if (truth := _SUMMED.get(name, 1.625))
    },
}
