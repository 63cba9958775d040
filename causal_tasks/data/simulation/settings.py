"""This module defines the settings of a simulation."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from causal_tasks.data.simulation.violations import Violations
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.yaml_files import replace_items
from causal_tasks.names import NameMatcher
from causal_tasks.parameters import Parameters, Text, Texts, validate
from causal_tasks.randomness import shuffle_by_seed

_DISTRIBUTION_DEFAULTS: dict[str, dict[str, float]] = {
    "normal": {"sd": 1.0},
    "laplace": {"sd": 1.0},
    "uniform": {"low": 0.0, "high": 1.0},
    "xavier": {},
}


class Distribution(Parameters):
    """A `Distribution` describes random noise or weights.

    `normal` and `laplace` have mean 0 and the standard deviation `sd`. `uniform` runs from `low` to `high`. `xavier`
    is normal with variance 2 / (inputs + outputs).
    """

    kind: Literal["normal", "uniform", "laplace", "xavier"] = "normal"
    sd: float | None = Field(default=None, gt=0)
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        defaults = _DISTRIBUTION_DEFAULTS[self.kind]
        for name in ("sd", "low", "high"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, defaults.get(name))
            elif name not in defaults:
                raise ValueError(f"kind {self.kind!r} takes no {name!r}")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(f"low must be below high, got {self.low} and {self.high}")
        return self

    def draw(self, rng: np.random.Generator, size: int | tuple[int, int], fans: int = 2) -> np.ndarray:
        """Draw an array of that size. `fans` is a layer's inputs plus its outputs, which only `xavier` uses."""
        if self.low is not None and self.high is not None:
            return rng.uniform(self.low, self.high, size)
        sd = self.sd or np.sqrt(2 / fans)
        if self.kind == "laplace":
            return rng.laplace(0, sd / np.sqrt(2), size)
        return rng.normal(0, sd, size)


class ScmSimulation(Parameters):
    """These settings simulate a built-in SCM, which has its own equations and so needs only a number of rows."""

    rows: int = Field(default=1000, ge=1)


class Simulation(Violations):
    """These settings simulate data from a graph. A root is N(0, 1), and a child is f(parents) + noise.

    The MLP has `layers` weight matrices with ReLU between them and no bias. Settings that a mechanism ignores are
    resolved to None, so that they do not multiply a grid.
    """

    mechanism: Text = Field(default="linear", description="linear, mlp, network, or `module:name` for your own")
    options: dict[str, Any] | None = Field(default=None, description="keywords for your own mechanism")
    hidden: Annotated[int, Field(ge=0, strict=True)] | Texts | None = Field(
        default=None, description="the nodes to leave out of the table, or how many"
    )
    rows: int = Field(default=1000, ge=2)
    noise: Distribution | None = None
    weights: Distribution | None = None
    layers: int | None = Field(default=None, ge=2, le=20)
    units: int | None = Field(default=None, ge=1, le=1000)
    scale: Literal["raw", "per_node"] = "raw"
    max_lag: int | None = Field(default=None, ge=1, le=100, description="makes a time series, with lags up to this")
    intervened: float | None = Field(default=None, ge=0, le=1, description="the share of rows in which a node is set")
    targets: int | None = Field(default=None, ge=1, description="how many of the nodes are ever set; default: all")
    missing: float | None = Field(
        default=None, ge=0, le=0.9, description="the share of cells lost, completely at random"
    )

    @field_validator("mechanism")
    @classmethod
    def _check_mechanism(cls, name: str) -> str:
        if name not in _MECHANISM_DEFAULTS and ":" not in name:
            raise ValueError("expected 'linear', 'mlp' or 'network', or `module:name`")
        return name

    @property
    def has_custom_mechanism(self) -> bool:
        """This is true if the mechanism is a user's function."""
        return ":" in self.mechanism

    def find_hidden_nodes(self, graph: Graph, seed: int) -> tuple[str, ...]:
        """Return the nodes to leave out of the table, sorted.

        If `hidden` is a number, the seed draws them. Nodes with two children or more are taken first.

        Raises:
            InputError: If a named node is not in the graph, or fewer than two nodes would be left.
        """
        if isinstance(self.hidden, int):
            child_counts = Counter(cause for cause, _ in graph.arrows)
            nodes = shuffle_by_seed(graph.nodes, seed, "hidden nodes")
            confounders_first = sorted(nodes, key=lambda node: child_counts[node] < 2)
            hidden = set(confounders_first[: self.hidden])
        else:
            hidden = {NameMatcher(graph.nodes).require(name, "`hidden`", "the graph") for name in self.hidden or ()}
        if hidden and len(graph.nodes) - len(hidden) < 2:
            raise InputError(f"`hidden` must leave two of the graph's {len(graph.nodes)} nodes.")
        return tuple(sorted(hidden))

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        """Check the settings, fill in the mechanism's defaults, and clear the settings that it ignores."""
        self._check_combination()
        defaults = dict(_MECHANISM_DEFAULTS.get(self.mechanism, {}))
        if self.max_lag:
            defaults.update(_SERIES_DEFAULTS)
        for name in ("noise", "weights", "layers", "units"):
            value = None
            if name in defaults:
                value = getattr(self, name) or defaults[name]
            object.__setattr__(self, name, value)
        return self

    def _check_combination(self) -> None:
        """Raise `ValueError` for settings that do not go together."""
        if self.options and not self.has_custom_mechanism:
            raise ValueError("`options` are for a mechanism of your own")
        builtin_settings = [name for name in _BUILTIN_MECHANISM_SETTINGS if getattr(self, name)]
        if self.has_custom_mechanism and builtin_settings:
            raise ValueError(f"{builtin_settings[0]!r} acts inside a built-in mechanism. Give your own its `options`")
        if self.hidden and self.max_lag:
            raise ValueError("`hidden` is for independent rows; a series takes `hidden_causes`")
        if self.noise and self.noise.kind == "xavier":
            raise ValueError("'xavier' is for weights, not noise")
        if self.targets and self.intervened is None:
            raise ValueError("`targets` needs `intervened`, the share of rows that are experiments")
        if self.selection and (self.max_lag or self.intervened):
            raise ValueError("`selection` is for independent, observational rows")
        if self.max_lag and (self.mechanism == "network" or self.varying_noise):
            raise ValueError("a series has the mechanism 'linear' or 'mlp', and no `varying_noise`")
        if self.mechanism != "network":
            return
        if self.scale != "raw":
            raise ValueError("a network is sampled on its own scale")
        if active := self.list_violations():
            raise ValueError(f"a network is sampled as it is, so {active[0]!r} needs the mechanism 'linear' or 'mlp'")


_BUILTIN_MECHANISM_SETTINGS = (
    "noise",
    "weights",
    "max_lag",
    "intervened",
    "hidden_causes",
    "varying_noise",
    "autocorrelation",
)
STANDARD_NORMAL = Distribution()
_MECHANISM_DEFAULTS: dict[str, dict[str, Any]] = {
    "linear": {"noise": STANDARD_NORMAL, "weights": Distribution(kind="uniform", high=2.0)},
    "mlp": {"noise": STANDARD_NORMAL, "weights": Distribution(kind="uniform"), "layers": 3, "units": 4},
    "network": {},
}
_SERIES_DEFAULTS = {"weights": Distribution(kind="uniform", low=0.2, high=0.6)}


def resolve_simulation(reference: ReferenceGraph, settings: Mapping[str, Any]) -> Simulation:
    """Return the checked settings. By default, a graph that comes with parameters is sampled from them."""
    default = {} if reference.network is None else {"mechanism": "network"}
    return validate(Simulation, replace_items(settings, {**default, **settings}), "the simulation")
