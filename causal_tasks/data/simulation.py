"""Data from a graph: additive noise on linear or MLP mechanisms, a time series, or a network's own parameters."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise, permutations
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.data.design.rows import Design
from causal_tasks.data.experiments import set_rows, set_values
from causal_tasks.data.lagged_simulation import series_columns
from causal_tasks.data.network_sampling import sample_columns
from causal_tasks.data.own_mechanism import own_columns
from causal_tasks.data.violations import DisturbedNoise, Violations, recorded
from causal_tasks.errors import InputError
from causal_tasks.files.yaml_files import with_items
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.network import Network
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher
from causal_tasks.parameters import Parameters, Text, Texts, validate
from causal_tasks.randomness import shuffled, stream

# Part of every simulated data set's key: raise it whenever the same settings give other numbers.
SIMULATOR_VERSION = 1
MAX_VALUES = 200_000_000

_DEFAULTS: dict[str, dict[str, float]] = {
    "normal": {"sd": 1.0},
    "laplace": {"sd": 1.0},
    "uniform": {"low": 0.0, "high": 1.0},
    "xavier": {},
}


class Distribution(Parameters):
    """`normal` and `laplace` have mean 0; `xavier` is normal with variance 2 / (inputs + outputs)."""

    kind: Literal["normal", "uniform", "laplace", "xavier"] = "normal"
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
        return self

    def draw(self, rng: np.random.Generator, size: int | tuple[int, int], fans: int = 2) -> np.ndarray:
        if self.low is not None and self.high is not None:
            return rng.uniform(self.low, self.high, size)
        sd = self.sd or np.sqrt(2 / fans)
        return rng.laplace(0, sd / np.sqrt(2), size) if self.kind == "laplace" else rng.normal(0, sd, size)


class ScmSimulation(Parameters):
    """A built-in SCM has equations of its own."""

    rows: int = Field(default=1000, ge=1)


class Simulation(Violations):
    """Roots are N(0, 1); a child is f(parents) + noise.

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
    def _is_known(cls, name: str) -> str:
        if name not in _MECHANISM_DEFAULTS and ":" not in name:
            raise ValueError("expected 'linear', 'mlp' or 'network', or `module:name`")
        return name

    @property
    def is_own(self) -> bool:
        """Whether its mechanism is a user's function."""
        return ":" in self.mechanism

    def hidden_in(self, graph: Graph, seed: int) -> tuple[str, ...]:
        """A number of hidden nodes is drawn by seed, from those with two children or more as far as there are such."""
        if isinstance(self.hidden, int):
            children = Counter(cause for cause, _ in graph.arrows)
            found = sorted(shuffled(graph.nodes, seed, "hidden nodes"), key=lambda node: children[node] < 2)[
                : self.hidden
            ]
        else:
            found = [NameMatcher(graph.nodes).require(name, "`hidden`", "the graph") for name in self.hidden or ()]
        if found and len(graph.nodes) - len(set(found)) < 2:
            raise InputError(f"`hidden` must leave two of the graph's {len(graph.nodes)} nodes.")
        return tuple(sorted(set(found)))

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        if self.options and not self.is_own:
            raise ValueError("`options` are for a mechanism of your own")
        if self.is_own and (inner := [name for name in _INSIDE_MECHANISMS if getattr(self, name)]):
            raise ValueError(f"{inner[0]!r} acts inside a built-in mechanism. Give your own its `options`")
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
        defaults = _MECHANISM_DEFAULTS.get(self.mechanism, {}) | (_SERIES_DEFAULTS if self.max_lag else {})
        for name in ("noise", "weights", "layers", "units"):
            object.__setattr__(self, name, (getattr(self, name) or defaults[name]) if name in defaults else None)
        if self.mechanism == "network" and self.scale != "raw":
            raise ValueError("a network is sampled on its own scale")
        if self.mechanism == "network" and (violated := self.violated()):
            raise ValueError(f"a network is sampled as it is, so {violated[0]!r} needs the mechanism 'linear' or 'mlp'")
        return self


_INSIDE_MECHANISMS = ("noise", "weights", "max_lag", "intervened", "hidden_causes", "varying_noise", "autocorrelation")
_STANDARD_NORMAL = Distribution()
_MECHANISM_DEFAULTS: dict[str, dict[str, Any]] = {
    "linear": {"noise": _STANDARD_NORMAL, "weights": Distribution(kind="uniform", high=2.0)},
    "mlp": {"noise": _STANDARD_NORMAL, "weights": Distribution(kind="uniform"), "layers": 3, "units": 4},
    "network": {},
}
_SERIES_DEFAULTS = {"weights": Distribution(kind="uniform", low=0.2, high=0.6)}


def simulation_for(reference: ReferenceGraph, settings: Mapping[str, Any]) -> Simulation:
    """Check the settings. A graph that comes with parameters is sampled from them, unless told otherwise."""
    default = {} if reference.network is None else {"mechanism": "network"}
    return validate(Simulation, with_items(settings, {**default, **settings}), "the simulation")


def _check_can_simulate(graph: Graph, simulation: Simulation, network: Network | None) -> None:
    if not graph.nodes:
        raise InputError("The graph has no nodes.")
    if simulation.mechanism == "network" and network is None:
        raise InputError("The mechanism 'network' needs a BIF file, or a conditional Gaussian network, as the graph.")
    for edge in graph.edges:
        if edge.mark != "-->":
            raise InputError(
                f"Simulation needs a DAG, but {edge.source!r} {edge.mark} {edge.target!r} is not directed."
            )
    try:
        if not simulation.max_lag:
            graph.causal_order()
    except InputError as error:
        remedy = "Give `max_lag` for a time series, or use it as the truth of a table."
        raise InputError(f"Simulation needs a DAG. {error} {remedy}") from None
    if (drawn := simulation.rows_before_selection(simulation.rows)) * len(graph.nodes) > MAX_VALUES:
        raise InputError(f"{drawn:,} rows of {len(graph.nodes)} nodes pass the limit of {MAX_VALUES:,} values.")


def simulate(
    graph: Graph, simulation: Simulation, seed: int, network: Network | None = None, most_rows: int | None = None
) -> Dataset:
    """Draw a data set, or only `most_rows` rows of it, with its columns in a seeded order.

    Weights and noise have a stream per edge or node, so changing one setting leaves the other draws as they were.
    """
    _check_can_simulate(graph, simulation, network)
    rows, levels = min(simulation.rows, most_rows or simulation.rows), {}
    hidden = simulation.hidden_in(graph, seed)
    is_set = set_rows(
        [node for node in graph.nodes if node not in hidden], simulation.intervened, simulation.targets, rows, seed
    )
    if simulation.mechanism == "network" and network is not None:
        columns = sample_columns(network, rows, seed, is_set)
        levels = {name: node.levels for name, node in network.nodes.items() if node.levels}
    elif simulation.is_own:
        drawn = simulation.rows_before_selection(rows)
        columns, levels = own_columns(simulation.mechanism, simulation.options or {}, graph, drawn, seed)
        if levels and simulation.violated():
            raise InputError(f"{simulation.violated()[0]!r} needs numbers, but the mechanism gives categories.")
        columns = recorded(columns, simulation, rows, seed)
        columns |= {
            name: standardised(columns[name])
            for name in columns
            if simulation.scale == "per_node" and name not in levels
        }
    elif simulation.max_lag:
        columns = recorded(series_columns(graph, simulation, rows, seed, is_set), simulation, rows, seed)
    else:
        columns = _additive_noise_columns(graph, simulation, simulation.rows_before_selection(rows), seed, is_set)
        columns = recorded(columns, simulation, rows, seed)
    names = tuple(name for name in shuffled(graph.nodes, seed, "columns") if name not in hidden)
    levels = {name: found for name, found in levels.items() if name not in hidden}
    values, gaps = np.column_stack([columns[name] for name in names]), None
    if simulation.missing:
        gaps = np.column_stack([stream(seed, "missing", name).random(rows) < simulation.missing for name in names])
        values = np.where(gaps, np.quantile(values, 0.5, axis=0, method="lower"), values)
    intervened = np.column_stack([is_set.get(name, np.zeros(rows, bool)) for name in names]) if is_set else None
    steps = np.arange(rows) if simulation.max_lag else None
    return Dataset(names, values, levels, design=Design(steps, intervened=intervened, gaps=gaps))


def _additive_noise_columns(
    graph: Graph,
    simulation: Simulation,
    rows: int,
    seed: int,
    is_set: Mapping[str, np.ndarray],
    spreads: dict[str, float] | None = None,
) -> dict[str, np.ndarray]:
    """`spreads` receives what each node was divided by."""
    parents, disturbed = graph.parents(), DisturbedNoise(simulation, graph.nodes, seed)
    columns: dict[str, np.ndarray] = {}
    for node in graph.causal_order():
        noise = simulation.noise if parents[node] else None
        column = (noise or _STANDARD_NORMAL).draw(stream(seed, "noise", node), rows)
        if parents[node]:
            signal = _mechanism(node, {parent: columns[parent] for parent in parents[node]}, simulation, seed)
            column = disturbed.of(node, column, signal) + signal
        else:
            column = disturbed.of(node, column, None)
        if node in is_set:
            column = np.where(is_set[node], set_values(column, seed, node), column)
        if not np.abs(column).max() < 1e150:
            raise InputError(f"The values of {node!r} overflow. Use smaller weights or `scale: per_node`.")
        if spreads is not None and simulation.scale == "per_node":
            spreads[node] = column.std(ddof=1)
        columns[node] = standardised(column) if simulation.scale == "per_node" else column
    return columns


def total_effects(graph: Graph, simulation: Simulation, seed: int) -> dict[Pair, float] | None:
    """The true effect of each node on each other, per unit; None unless the table is linear as it is recorded."""
    if simulation.mechanism != "linear" or simulation.max_lag or simulation.skew or simulation.ordinal:
        return None
    visible = [node for node in graph.nodes if node not in simulation.hidden_in(graph, seed)]
    is_set = set_rows(visible, simulation.intervened, simulation.targets, simulation.rows, seed)
    spreads: dict[str, float] = {}
    _additive_noise_columns(graph, simulation, simulation.rows_before_selection(simulation.rows), seed, is_set, spreads)
    direct, at = np.zeros((len(graph.nodes),) * 2), graph.nodes.index
    for cause, effect in graph.arrows:
        weight = (simulation.weights or _STANDARD_NORMAL).draw(
            stream(seed, "weights", cause, effect), 1, len(graph.parents()[effect]) + 1
        )[0]
        direct[at(cause), at(effect)] = weight / spreads.get(effect, 1)
    total = np.eye(len(direct))
    for node in graph.causal_order():
        total[:, at(node)] += total @ direct[:, at(node)]
    return {(a, b): float(total[at(a), at(b)]) for a, b in permutations(visible, 2)}


def _mechanism(node: str, inputs: Mapping[str, np.ndarray], simulation: Simulation, seed: int) -> np.ndarray:
    widths = [simulation.units or 1] * ((simulation.layers or 1) - 1) + [1]
    weights, fans = simulation.weights or _STANDARD_NORMAL, len(inputs) + widths[0]
    first = [weights.draw(stream(seed, "weights", parent, node), widths[0], fans) for parent in inputs]
    hidden = _weighted_sums(np.array(list(inputs.values())), np.array(first))
    rng = stream(seed, "hidden weights", node)
    for shape in pairwise(widths):
        hidden = _weighted_sums(np.maximum(hidden, 0), weights.draw(rng, shape, sum(shape)))
    return hidden[0]


def _weighted_sums(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights.T @ inputs` without BLAS, whose rounding differs between processors."""
    total = np.zeros((weights.shape[1], inputs.shape[1]))
    for row, row_weights in zip(inputs, weights, strict=True):
        total += np.outer(row_weights, row)
    return total
