"""These simulated worlds have known counterfactuals.

Every equation is strictly monotone in its own noise. That is what lets a table determine its counterfactuals.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

SHIPPED = "causalflows"
NON_ADDITIVE = "non-additive"
SKEWED = "changing skew"
LOCATION_SCALE = "location and scale"
GROUPS = (SHIPPED, NON_ADDITIVE, SKEWED, LOCATION_SCALE)

# These are the classes in `causalflows.scms`, each with all its kinds of equations.
_SHIPPED_KINDS = {
    "Chain3": ("linear", "non-linear", "non-linear-2", "non-linear-3"),
    "Chain4": ("linear",),
    "Chain5": ("linear",),
    "Collider": ("linear",),
    "Diamond": ("non-linear",),
    "Fork": ("linear", "non-linear"),
    "LargeBackdoor": ("non-linear",),
    "Simpson": ("non-linear", "sym-prod"),
    "Triangle": ("linear", "non-linear", "non-linear-2"),
}
# The last equation of this family reads its noise as a probability.
_FAMILY_WITH_UNIFORM_NOISE = "LargeBackdoor"


class Equation(NamedTuple):
    """An `Equation` gives a node by a function of its parents, in order, and then of a standard normal noise."""

    parents: tuple[str, ...]
    function: Callable[..., np.ndarray]


@dataclass(frozen=True)
class World:
    """A `World` is a structural causal model, with its equations in causal order."""

    group: str
    name: str
    equations: Mapping[str, Equation]

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The edges lead from each parent to its child."""
        return [(parent, child) for child, equation in self.equations.items() for parent in equation.parents]

    def draw_noise(self, rows: int, generator: np.random.Generator) -> pd.DataFrame:
        """Draw each node's noise in that many rows."""
        return pd.DataFrame({node: generator.normal(size=rows) for node in self.equations})

    def solve(self, noise: pd.DataFrame, do: Mapping[str, float] | None = None) -> pd.DataFrame:
        """Return the rows that this noise gives. With `do`, these are the true counterfactuals of those rows."""
        values = {}
        for node, (parents, function) in self.equations.items():
            if do and node in do:
                values[node] = np.full(len(noise), do[node])
            else:
                values[node] = function(*(values[parent] for parent in parents), noise[node].to_numpy())
        return pd.DataFrame(values)


def build_worlds(group: str) -> list[World]:
    """Return the worlds of one of the `GROUPS`. Only the first group needs the package `causalflows`."""
    if group == SHIPPED:
        return [_wrap_shipped_family(family, kind) for family, kinds in _SHIPPED_KINDS.items() for kind in kinds]
    return [World(group, name, equations) for name, equations in _OWN_EQUATIONS[group].items()]


def _wrap_shipped_family(family: str, kind: str) -> World:
    from causalflows import scms

    shipped = getattr(scms, family)(kind)
    equations = {}
    for position, function in enumerate(shipped.functions):
        parent_positions = shipped.adjacency[position, :position].nonzero().flatten().tolist()
        is_uniform = family == _FAMILY_WITH_UNIFORM_NOISE
        wrapped = partial(_call_shipped_function, function, position, parent_positions, is_uniform)
        equations[f"x{position + 1}"] = Equation(tuple(f"x{parent + 1}" for parent in parent_positions), wrapped)
    return World(SHIPPED, f"{family}, {kind}", equations)


def _call_shipped_function(
    function: Callable[..., Any], position: int, parent_positions: list[int], is_uniform: bool, *columns: np.ndarray
) -> np.ndarray:
    """Call a function of `causalflows`, which takes every earlier node and then the noise."""
    import torch

    *parents, noise = columns
    # Nodes that are not parents are NaN, so that it would show if the function read one.
    earlier_nodes = [np.full(len(noise), np.nan)] * position
    for parent_position, parent in zip(parent_positions, parents, strict=True):
        earlier_nodes[parent_position] = parent
    if is_uniform:
        noise = special.ndtr(noise)
    return function(*map(torch.tensor, [*earlier_nodes, noise])).numpy()


def _skew_by_lognormal(skew: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return shifted lognormal noise of mean 0 and variance 1. It leans to the left where `skew` is negative."""
    # Written with `exprel`, the formula also holds at a skew of 0, where it gives the normal noise itself.
    centred = noise - skew / 2
    return centred * special.exprel(skew * centred) / np.sqrt(special.exprel(skew**2))


def _skew_by_sinh(skew: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the sinh-arcsinh noise of Jones and Pewsey."""
    return np.sinh(np.arcsinh(noise) + skew)


def _skew_by_halves(skew: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return normal noise with one half stretched and the other shrunk."""
    return noise * np.exp(skew * np.sign(noise))


def _compute_gamma(shape: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return gamma noise, which is positive, and is the more skewed the smaller its shape."""
    return stats.gamma.ppf(special.ndtr(noise), shape)


_ROOT = Equation((), lambda u: u)
_CONFOUNDED_CAUSE = {"z": _ROOT, "x": Equation(("z",), lambda z, u: 0.6 * z + 0.8 * u)}
_OWN_EQUATIONS: dict[str, dict[str, dict[str, Equation]]] = {
    NON_ADDITIVE: {
        "chain": {
            "a": _ROOT,
            "b": Equation(("a",), lambda a, u: np.logaddexp(0, 1.5 * a + u)),
            "c": Equation(("b",), lambda b, u: np.sqrt(b + np.exp(u)) / (0.5 + b)),
        },
        "triangle": {
            "a": _ROOT,
            "b": Equation(("a",), lambda a, u: a + u * (0.4 + a**2 / (1 + a**2))),
            "c": Equation(("a", "b"), lambda a, b, u: np.tanh((a + u) / 2) * (1 + np.abs(b))),
        },
        "diamond": {
            "a": _ROOT,
            "b": Equation(("a",), lambda a, u: np.sqrt(0.5 + np.abs(a)) * np.exp(u / 3)),
            "c": Equation(("a",), lambda a, u: np.arcsinh(2 * a + u)),
            "d": Equation(("b", "c"), lambda b, c, u: (b + c + u) ** 3 / 20 + b * u / 2),
        },
        "Y": {
            "a": _ROOT,
            "b": _ROOT,
            "c": Equation(("a", "b"), lambda a, b, u: 4 * special.expit(a + a * b / 2 + u)),
            "d": Equation(("c",), lambda c, u: np.sin(c) + c * u / 4 + np.exp(u / 2)),
        },
    },
    # In these two groups, the mean effect that is reported is that of x on its child.
    SKEWED: {
        "lognormal": {
            "x": _ROOT,
            "y": Equation(("x",), lambda x, u: x + _skew_by_lognormal(0.8 * np.tanh(x), u)),
        },
        "gamma": {
            "x": _ROOT,
            "y": Equation(("x",), lambda x, u: x / 2 + _compute_gamma(np.exp(1 + np.tanh(x)), u)),
        },
        "two halves, confounded": {
            **_CONFOUNDED_CAUSE,
            "y": Equation(("z", "x"), lambda z, x, u: (x + z) / 2 + _skew_by_halves(np.tanh(x), u)),
        },
        "sinh-arcsinh, mediated": {
            "x": _ROOT,
            "m": Equation(("x",), lambda x, u: x / 2 + _skew_by_sinh(np.tanh(x), u)),
            "y": Equation(("m",), lambda m, u: m / 2 + _skew_by_sinh(-np.tanh(m / 2), u)),
        },
    },
    LOCATION_SCALE: {
        "fixed skew, confounded": {
            **_CONFOUNDED_CAUSE,
            "y": Equation(("z", "x"), lambda z, x, u: (x + z) / 2 + np.exp(x / 3) * _skew_by_sinh(np.array(0.5), u)),
        },
    },
}
