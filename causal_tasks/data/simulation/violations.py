"""Ways for simulated data to break the assumptions of discovery methods, each with a strength."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Annotated

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import standardised
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import shuffled, stream

_Share = Annotated[float | None, Field(ge=0, le=1)]
_ShareBelowOne = Annotated[float | None, Field(ge=0, le=0.99)]
_Size = Annotated[float | None, Field(ge=0, le=5)]

_NODES_PER_HIDDEN_CAUSE, _CHILDREN_OF_A_HIDDEN_CAUSE = 5, 3
_BATCHES = 5
_ORDINAL_CUTS = (-1.2, -0.4, 0.4, 1.2)
_OUTLIER_DISTANCES = (4, 10)
_SELECTING_NODES, _SELECTION_NOISE = 3, 0.5


class Violations(Parameters):
    """Strengths, at which 0 or None leaves the data as they were. Each has random streams of its own."""

    hidden_causes: _ShareBelowOne = Field(default=None, description="their share of their children's noise variance")
    measurement_error: _ShareBelowOne = Field(default=None, description="its share of each column's variance")
    skew: _Size = Field(default=None, description="a standardised column z is recorded as exp(skew * z)")
    ordinal: _Share = Field(default=None, description="the share of columns that are cut into five levels")
    varying_noise: _Size = Field(default=None, description="how far the parents move the log of the noise's spread")
    autocorrelation: _ShareBelowOne = Field(default=None, description="of each node's noise, from row to row")
    batch_effects: _Size = Field(default=None, description="the spread of five batches' shifts, in standard deviations")
    outliers: _Share = Field(default=None, description="the share of cells that are 4 to 10 standard deviations off")
    selection: _ShareBelowOne = Field(default=None, description="the share of rows lost, by the sum of three nodes")

    def violated(self) -> list[str]:
        """The names of the strengths above 0."""
        return [name for name in Violations.model_fields if getattr(self, name)]

    def rows_before_selection(self, rows: int) -> int:
        """How many rows to draw, for `rows` to be left."""
        return math.ceil(rows / (1 - (self.selection or 0)))


class DisturbedNoise:
    """The violations that act inside the mechanisms, and so reach a node's descendants."""

    def __init__(self, strengths: Violations, nodes: Sequence[str], seed: int) -> None:
        self._strengths, self._seed = strengths, seed
        causes = math.ceil(len(nodes) / _NODES_PER_HIDDEN_CAUSE) if strengths.hidden_causes else 0
        children = shuffled(nodes, seed, "children of hidden causes")[: causes * _CHILDREN_OF_A_HIDDEN_CAUSE]
        self._hidden_cause = {node: at // _CHILDREN_OF_A_HIDDEN_CAUSE for at, node in enumerate(children)}

    def of(self, node: str, noise: np.ndarray, signal: np.ndarray | None) -> np.ndarray:
        """`noise` disturbed, with about the same mean and variance. `signal` is f(parents), or None for a root."""
        strengths, mean, spread = self._strengths, noise.mean(), noise.std()
        disturbed = centred = noise - mean
        if node in self._hidden_cause and (share := strengths.hidden_causes):
            hidden = stream(self._seed, "hidden cause", str(self._hidden_cause[node])).normal(0, spread, len(noise))
            disturbed = math.sqrt(1 - share) * disturbed + math.sqrt(share) * hidden
        if carried := strengths.autocorrelation:
            fresh = math.sqrt(1 - carried**2)
            disturbed = np.fromiter(accumulate(disturbed, lambda last, new: carried * last + fresh * new), float)
        if strengths.varying_noise and signal is not None:
            factors = np.exp(strengths.varying_noise * np.tanh(standardised(signal)))
            disturbed = disturbed * factors / math.sqrt(np.mean(factors**2))
        # Taking the mean away and adding it again would change the last digits.
        return noise if disturbed is centred else disturbed + mean


def recorded(columns: Mapping[str, np.ndarray], strengths: Violations, rows: int, seed: int) -> dict[str, np.ndarray]:
    """The violations that act on finished columns: which `rows` are kept, and how their values are written down."""
    kept = _selected_rows(columns, rows, seed) if strengths.selection else slice(None)
    ordinal = shuffled(columns, seed, "ordinal columns")[: math.ceil(round((strengths.ordinal or 0) * len(columns), 9))]
    return {name: _recorded(name, values[kept], strengths, name in ordinal, seed) for name, values in columns.items()}


def _selected_rows(columns: Mapping[str, np.ndarray], rows: int, seed: int) -> np.ndarray:
    causes = shuffled(columns, seed, "causes of selection")[:_SELECTING_NODES]
    total = standardised(np.sum([standardised(columns[name]) for name in causes], axis=0))
    total += stream(seed, "selection").normal(0, _SELECTION_NOISE, len(total))
    return np.sort(np.argsort(total, kind="stable")[-rows:])


def _recorded(name: str, values: np.ndarray, strengths: Violations, is_ordinal: bool, seed: int) -> np.ndarray:
    rows, spread = len(values), values.std()
    if share := strengths.measurement_error:
        values = values + stream(seed, "measurement", name).normal(0, spread * math.sqrt(share / (1 - share)), rows)
    if strengths.batch_effects:
        shifts = stream(seed, "batches", name).normal(0, spread * strengths.batch_effects, _BATCHES)
        values = values + shifts[np.arange(rows) * _BATCHES // rows]
    if strengths.skew:
        values = np.exp(strengths.skew * standardised(values))
    if strengths.outliers:
        rng = stream(seed, "outliers", name)
        errors = rng.choice([-1, 1], rows) * rng.uniform(*_OUTLIER_DISTANCES, rows) * values.std()
        values = values + errors * (rng.random(rows) < strengths.outliers)
    return np.digitize(standardised(values), _ORDINAL_CUTS) + 1.0 if is_ordinal else values
