"""This module defines the settings of a simulation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from causal_tasks.data.simulation.mechanisms.distributions import STANDARD_NORMAL, Distribution
from causal_tasks.data.simulation.violations import Violations
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.names import NameMatcher
from causal_tasks.parameters import Parameters, Text, Texts, validate
from causal_tasks.randomness import shuffle_by_seed


class ScmSimulation(Parameters):
    """These settings simulate a built-in SCM, which has its own equations and so needs only a number of rows."""

    rows: int = Field(default=1000, ge=1)


class Simulation(Violations):
    """These settings simulate data from a graph. A child is f(parents) + noise, and a root is N(0, 1) or noise.

    The MLP has `layers` weight matrices with ReLU between them and no bias. Settings that a mechanism ignores are
    resolved to None, so that they do not multiply a grid.
    """

    mechanism: Text = Field(
        default="linear", description="linear, mlp, gp, gp_additive, network, or `module:name` for your own"
    )
    options: dict[str, Any] | None = Field(default=None, description="keywords for your own mechanism")
    hidden: Annotated[int, Field(ge=0, strict=True)] | Texts | None = Field(
        default=None, description="the nodes to leave out of the table, or how many"
    )
    rows: int = Field(default=1000, ge=2)
    noise: Distribution | None = None
    roots: Literal["normal", "noise"] | None = Field(
        default=None, description="N(0, 1), or drawn as the noise is; default: noise for gumbel and exponential noise"
    )
    weights: Distribution | None = None
    layers: int | None = Field(default=None, ge=2, le=20)
    units: int | None = Field(default=None, ge=1, le=1000)
    scale: Literal["raw", "per_node", "standardised"] = "raw"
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
            raise ValueError("expected 'linear', 'mlp', 'gp', 'gp_additive' or 'network', or `module:name`")
        return name

    @property
    def has_custom_mechanism(self) -> bool:
        """This is true if the mechanism is a user's function."""
        return ":" in self.mechanism

    @property
    def root_distribution(self) -> Distribution:
        """This is the distribution of a node without parents, in a table of independent rows."""
        return self.noise if self.noise and self.roots == "noise" else STANDARD_NORMAL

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
        for name in _MECHANISM_SETTINGS:
            value = None
            if name in defaults:
                value = getattr(self, name) or defaults[name]
            object.__setattr__(self, name, value)
        object.__setattr__(self, "roots", self._resolve_roots())
        return self

    def _resolve_roots(self) -> str | None:
        """Return the value of `roots`, or None where it adds nothing, so that the same data have the same key."""
        if self.max_lag or self.noise is None or self.noise == STANDARD_NORMAL:
            return None
        if self.noise.kind in _NOISE_KINDS_FOR_ROOTS:
            return self.roots or "noise"
        return "noise" if self.roots == "noise" else None

    def _check_combination(self) -> None:
        """Raise `ValueError` for settings that do not go together."""
        if self.options and not self.has_custom_mechanism:
            raise ValueError("`options` are for a mechanism of your own")
        builtin_settings = [name for name in _BUILTIN_MECHANISM_SETTINGS if getattr(self, name)]
        if self.has_custom_mechanism and builtin_settings:
            raise ValueError(f"{builtin_settings[0]!r} acts inside a built-in mechanism. Give your own its `options`")
        if self.hidden and self.max_lag:
            raise ValueError("`hidden` is for independent rows; a series takes `hidden_causes`")
        if self.noise and self.noise.kind in ("xavier", "signed"):
            raise ValueError(f"{self.noise.kind!r} is for weights, not noise")
        if self.targets and self.intervened is None:
            raise ValueError("`targets` needs `intervened`, the share of rows that are experiments")
        if self.selection and (self.max_lag or self.intervened):
            raise ValueError("`selection` is for independent, observational rows")
        if self.max_lag and self.roots == "normal":
            raise ValueError("every node of a series has the same noise, so leave out `roots`")
        if self.max_lag and (self.mechanism not in ("linear", "mlp") or self.varying_noise):
            raise ValueError("a series has the mechanism 'linear' or 'mlp', and no `varying_noise`")
        if self.mechanism != "network":
            return
        if self.scale != "raw":
            raise ValueError("a network is sampled on its own scale")
        if active := self.list_violations():
            raise ValueError(f"a network is sampled as it is, so {active[0]!r} needs a mechanism such as 'linear'")


_MECHANISM_SETTINGS = ("noise", "weights", "layers", "units")
_BUILTIN_MECHANISM_SETTINGS = (
    "noise",
    "roots",
    "weights",
    "max_lag",
    "intervened",
    "hidden_causes",
    "varying_noise",
    "autocorrelation",
)
# The benchmarks that use these kinds of noise give them to the roots too.
_NOISE_KINDS_FOR_ROOTS = ("gumbel", "exponential")
_MECHANISM_DEFAULTS: dict[str, dict[str, Any]] = {
    "linear": {"noise": STANDARD_NORMAL, "weights": Distribution(kind="uniform", high=2.0)},
    "mlp": {"noise": STANDARD_NORMAL, "weights": Distribution(kind="uniform"), "layers": 3, "units": 4},
    "gp": {"noise": STANDARD_NORMAL},
    "gp_additive": {"noise": STANDARD_NORMAL},
    "network": {},
}
BUILTIN_MECHANISMS = tuple(_MECHANISM_DEFAULTS)
_SERIES_DEFAULTS = {"weights": Distribution(kind="uniform", low=0.2, high=0.6)}


def resolve_simulation(reference: ReferenceGraph, settings: Mapping[str, Any]) -> Simulation:
    """Return the checked settings. By default, a graph that comes with parameters is sampled from them.

    Raises:
        InputError: If a setting is unknown or out of range, or the settings do not go together.
    """
    default = {} if reference.network is None else {"mechanism": "network"}
    simulation = validate(Simulation, replace_items(settings, {**default, **settings}), "the simulation")
    # `Simulation` itself allows this, because stored trials have it.
    if simulation.has_custom_mechanism and simulation.scale == "per_node":
        raise InputError(
            f"{locate(settings, 'scale')}`scale: per_node` standardises a node before its children are drawn, which "
            "only your own mechanism can do. To standardise its finished columns, use `scale: standardised`."
        )
    return simulation


def check_settings_apply(settings: Mapping[str, Any], simulations: Sequence[Simulation]) -> None:
    """Raise `InputError` for a setting that would be ignored.

    Args:
        settings: The settings as the user gave them.
        simulations: What they were resolved to, with the other cells of the same grid. One cell that takes a setting
            is enough, so that `mechanism: [linear, mlp]` can have `layers`.
    """
    for name in (*_MECHANISM_SETTINGS, "roots"):
        # The roots can be chosen wherever the noise can.
        needed = "noise" if name == "roots" else name
        if settings.get(name) is None or any(getattr(simulation, needed) for simulation in simulations):
            continue
        mechanisms = sorted({simulation.mechanism for simulation in simulations})
        takers = [mechanism for mechanism, defaults in _MECHANISM_DEFAULTS.items() if needed in defaults]
        raise InputError(
            f"{locate(settings, name)}`{name}` has no effect with the mechanism {' or '.join(map(repr, mechanisms))}. "
            f"Leave it out, or set `mechanism` to {' or '.join(map(repr, takers))}."
        )
