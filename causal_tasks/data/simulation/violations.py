"""This module makes simulated data break the assumptions of discovery methods, each to a chosen degree."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Annotated

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import standardise
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import derive_rng, shuffle_by_seed

_Share = Annotated[float | None, Field(ge=0, le=1)]
_ShareBelowOne = Annotated[float | None, Field(ge=0, le=0.99)]
_Size = Annotated[float | None, Field(ge=0, le=5)]

_NODES_PER_HIDDEN_CAUSE = 5
_CHILDREN_PER_HIDDEN_CAUSE = 3
_BATCHES = 5
# The cuts and the distances are in standard deviations.
_ORDINAL_CUTS = (-1.2, -0.4, 0.4, 1.2)
_OUTLIER_DISTANCES = (4, 10)
_SELECTING_NODES = 3
_SELECTION_NOISE = 0.5


class Violations(Parameters):
    """`Violations` holds the strength of each violated assumption. 0 or None leaves the data as they were.

    Each violation has random streams of its own.
    """

    hidden_causes: _ShareBelowOne = Field(default=None, description="their share of their children's noise variance")
    measurement_error: _ShareBelowOne = Field(default=None, description="its share of each column's variance")
    skew: _Size = Field(default=None, description="a standardised column z is recorded as exp(skew * z)")
    ordinal: _Share = Field(default=None, description="the share of columns that are cut into five levels")
    varying_noise: _Size = Field(default=None, description="how far the parents move the log of the noise's spread")
    autocorrelation: _ShareBelowOne = Field(default=None, description="of each node's noise, from row to row")
    batch_effects: _Size = Field(default=None, description="the spread of five batches' shifts, in standard deviations")
    outliers: _Share = Field(default=None, description="the share of cells that are 4 to 10 standard deviations off")
    selection: _ShareBelowOne = Field(default=None, description="the share of rows lost, by the sum of three nodes")

    def list_violations(self) -> list[str]:
        """Return the names of the violations whose strength is above 0."""
        return [name for name in Violations.model_fields if getattr(self, name)]

    def count_rows_to_draw(self, rows: int) -> int:
        """Return how many rows to draw, so that `rows` are left after selection."""
        return math.ceil(rows / (1 - (self.selection or 0)))


class NoiseDisturber:
    """A `NoiseDisturber` applies the violations that act inside the mechanisms, and so reach a node's descendants."""

    def __init__(self, strengths: Violations, nodes: Sequence[str], seed: int) -> None:
        self._strengths = strengths
        self._seed = seed
        cause_count = math.ceil(len(nodes) / _NODES_PER_HIDDEN_CAUSE) if strengths.hidden_causes else 0
        children = shuffle_by_seed(nodes, seed, "children of hidden causes")[: cause_count * _CHILDREN_PER_HIDDEN_CAUSE]
        self._hidden_cause = {node: position // _CHILDREN_PER_HIDDEN_CAUSE for position, node in enumerate(children)}

    def disturb(self, node: str, noise: np.ndarray, signal: np.ndarray | None = None) -> np.ndarray:
        """Return a node's noise made confounded, autocorrelated or uneven, with about the same mean and variance.

        Args:
            node: The node's name.
            noise: Its independent noise.
            signal: The values of f(parents), which `varying_noise` needs. A root has none.
        """
        strengths = self._strengths
        mean = noise.mean()
        centred = noise - mean
        disturbed = centred
        share = strengths.hidden_causes
        if share and node in self._hidden_cause:
            rng = derive_rng(self._seed, "hidden cause", str(self._hidden_cause[node]))
            hidden = rng.normal(0, noise.std(), len(noise))
            disturbed = math.sqrt(1 - share) * disturbed + math.sqrt(share) * hidden
        if autocorrelation := strengths.autocorrelation:
            innovation_weight = math.sqrt(1 - autocorrelation**2)
            process = accumulate(disturbed, lambda last, new: autocorrelation * last + innovation_weight * new)
            disturbed = np.fromiter(process, float)
        if strengths.varying_noise and signal is not None:
            factors = np.exp(strengths.varying_noise * np.tanh(standardise(signal)))
            disturbed = disturbed * factors / math.sqrt(np.mean(factors**2))
        # Taking the mean away and adding it again would change the last digits.
        return noise if disturbed is centred else disturbed + mean


def apply_recording_violations(
    columns: Mapping[str, np.ndarray], strengths: Violations, rows: int, seed: int
) -> dict[str, np.ndarray]:
    """Apply the violations that act on finished columns: which `rows` are kept, and how their values are recorded."""
    kept = _select_rows(columns, rows, seed) if strengths.selection else slice(None)
    # Rounding keeps an error in the product's last digit from adding a column.
    ordinal_count = math.ceil(round((strengths.ordinal or 0) * len(columns), 9))
    ordinal_names = shuffle_by_seed(columns, seed, "ordinal columns")[:ordinal_count]
    return {
        name: _record_column(name, values[kept], strengths, is_ordinal=name in ordinal_names, seed=seed)
        for name, values in columns.items()
    }


def _select_rows(columns: Mapping[str, np.ndarray], rows: int, seed: int) -> np.ndarray:
    """Return the positions of the `rows` rows that have the largest noisy sum of a few nodes."""
    causes = shuffle_by_seed(columns, seed, "causes of selection")[:_SELECTING_NODES]
    total = standardise(np.sum([standardise(columns[name]) for name in causes], axis=0))
    total += derive_rng(seed, "selection").normal(0, _SELECTION_NOISE, len(total))
    return np.sort(np.argsort(total, kind="stable")[-rows:])


def _record_column(name: str, values: np.ndarray, strengths: Violations, is_ordinal: bool, seed: int) -> np.ndarray:
    """Return a column with measurement error, batch effects, skew, outliers and ordinal levels, in that order."""
    rows = len(values)
    spread = values.std()
    if share := strengths.measurement_error:
        error_sd = spread * math.sqrt(share / (1 - share))
        values = values + derive_rng(seed, "measurement", name).normal(0, error_sd, rows)
    if strengths.batch_effects:
        shifts = derive_rng(seed, "batches", name).normal(0, spread * strengths.batch_effects, _BATCHES)
        values = values + shifts[np.arange(rows) * _BATCHES // rows]
    if strengths.skew:
        values = np.exp(strengths.skew * standardise(values))
    if strengths.outliers:
        rng = derive_rng(seed, "outliers", name)
        errors = rng.choice([-1, 1], rows) * rng.uniform(*_OUTLIER_DISTANCES, rows) * values.std()
        is_outlier = rng.random(rows) < strengths.outliers
        values = np.where(is_outlier, values + errors, values)
    if is_ordinal:
        values = np.digitize(standardise(values), _ORDINAL_CUTS) + 1.0
    return values
