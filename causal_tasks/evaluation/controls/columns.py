"""This module adds control columns, whose truth is known exactly, to a table whose true graph may be unknown.

A decoy is a shuffled copy of a real column. It causes nothing, but the prior is made to state an edge from it. A
planted column is half a function of a real column and half noise, and the prior does not mention it. A method that
listens to the data drops the first edge and finds the second.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtri

from causal_tasks.data.checks import check_shape
from causal_tasks.data.dataset import Dataset, compute_mean_ranks, standardise
from causal_tasks.data.design.series import Series
from causal_tasks.data.preprocessing.groups import centre_within_groups
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.names import fold_name
from causal_tasks.parameters import Parameters, validate
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.randomness import check_seed, derive_rng, shuffle_by_seed

# This number is part of a trial's key. Raise it when the columns that a seed gives change.
CONTROLS_VERSION = 1
DECOY_PROBABILITY = 0.9
MAX_CONTROLS = 100

Shape = Literal["linear", "curved", "categorical"]
_SHAPES: tuple[Shape, ...] = ("linear", "curved", "categorical")
_CLASSES = ("a", "b", "c")
# A column is a good end for a control edge if it passes these three limits.
_MIN_USABLE_ROWS = 0.5
_MAX_COMMONEST_VALUE = 0.9
_MIN_OWN_VARIANCE = 0.25
# A curve needs this many distinct values to show its bend.
_MIN_VALUES_FOR_CURVE = 5
# A column that correlates less than this with its own ranks is so skewed that a few rows would carry a line.
_MIN_RANK_CORRELATION = 0.8
_SHIFTS_TRIED = 20
# A decoy in a series is shifted by a share of the rows that starts here and spans this much, so no shift is short.
_MIN_SHIFT_SHARE = 0.2
_SHIFT_SHARE_SPAN = 0.6


class ControlCounts(Parameters):
    """These counts say how many columns of each kind to add."""

    decoys: int = Field(default=0, ge=0, le=MAX_CONTROLS, description="shuffled columns that the prior calls causes")
    planted: int = Field(default=0, ge=0, le=MAX_CONTROLS, description="true effects that the prior leaves out")

    @model_validator(mode="after")
    def _check_adds_something(self) -> Self:
        if not self.decoys and not self.planted:
            raise ValueError("it needs `decoys` or `planted` above 0")
        return self


class Decoy(NamedTuple):
    """The added column `name` is a shuffled `copy_of` a real one. The prior says that it causes `target`."""

    name: str
    copy_of: str
    target: str


class Planted(NamedTuple):
    """The added column `name` is an effect of the real column `source`, through a function of that `shape`."""

    name: str
    source: str
    shape: Shape


@dataclass(frozen=True)
class Controls:
    """`Controls` holds a table with its control columns.

    Args:
        dataset: The real columns, unchanged, and then the added ones.
        decoys: The decoy columns.
        planted: The planted columns.
    """

    dataset: Dataset
    decoys: tuple[Decoy, ...]
    planted: tuple[Planted, ...]

    @property
    def added(self) -> frozenset[str]:
        """These are the names of the added columns."""
        return frozenset([decoy.name for decoy in self.decoys] + [planted.name for planted in self.planted])

    @property
    def decoy_edges(self) -> list[Pair]:
        """These are the false edges that the prior states."""
        return [(decoy.name, decoy.target) for decoy in self.decoys]

    @property
    def planted_edges(self) -> list[Pair]:
        """These are the true edges that the prior leaves out."""
        return [(planted.source, planted.name) for planted in self.planted]

    def state_decoys(self, prior: Prior) -> Prior:
        """Return a prior over the real columns with each decoy's edge added to it, at probability 0.9."""
        stated = [Belief(*edge, DECOY_PROBABILITY) for edge in self.decoy_edges]
        return replace(prior, beliefs=(*prior.beliefs, *stated))

    def mark_unknown(self, expert: Prior) -> Prior:
        """Return the beliefs of an expert who answers questions, with no answer about any added column."""
        names = self.dataset.variables
        pairs = [(a, b) for a in names for b in names if a != b and not self.added.isdisjoint((a, b))]
        unanswered = [Belief(*pair, None) for pair in pairs]
        return replace(expert, beliefs=(*expert.beliefs, *unanswered))

    def add_to_truth(self, truth: Graph) -> Graph:
        """Return the true graph of the real columns with the added columns and the planted edges."""
        return Graph(self.dataset.variables, [*truth.edges, *self.planted_edges], truth.forbidden)

    def remove_from(self, graph: Graph) -> Graph:
        """Return a graph without the added columns and their edges."""
        real = [node for node in graph.nodes if node not in self.added]
        return graph.on_nodes(real, {node: node for node in real})


def add_controls(dataset: Dataset, decoys: int = 2, planted: int = 2, seed: int = 0) -> Controls:
    """Append decoy columns and planted effects to a table.

    The added columns keep to the types that the table has, so that a method which can read the table can read them.

    Args:
        dataset: The table, with its times, groups, experiments and gaps.
        decoys: The number of decoy columns.
        planted: The number of planted columns. Their shapes cycle through linear, curved and categorical, and the
            seed sets where the cycle starts.
        seed: The seed that chooses the real columns, the shuffles and the noise, whatever the order of the columns.

    Returns:
        The wider table, and the truth about its added columns.

    Raises:
        InputError: If the counts are negative or both 0, or the table is too small for them.
    """
    validate(ControlCounts, {"decoys": decoys, "planted": planted}, "`controls`")
    seed = check_seed(seed)
    if sum(np.ptp(dataset.values, axis=0) > 0) < 2:
        raise InputError("Controls need a table with at least two columns of numbers or categories that vary.")
    check_shape(dataset.rows, len(dataset.variables) + decoys + planted)
    columns = _describe_columns(dataset)
    decoy_columns = _choose_decoys(dataset, columns, decoys, seed)
    planted_columns = _choose_planted(dataset, columns, planted, seed)
    widened = dataset
    for position, decoy in enumerate(decoy_columns):
        source = columns[decoy.copy_of]
        rng = derive_rng(seed, "decoy", str(position))
        if dataset.design.steps is None:
            pattern = rng.permutation(dataset.rows)
        else:
            pattern = np.roll(source.fluctuations, _draw_shift(dataset.design.steps, position, decoys, rng))
        widened = _append_column(
            widened, decoy.name, _arrange_like(source.known_values, pattern), source.levels, gaps=None
        )
    for position, effect in enumerate(planted_columns):
        source = columns[effect.source]
        rng = derive_rng(seed, "planted", str(position))
        drawn, levels = _draw_effect(source, effect.shape, bool(dataset.levels), rng)
        # The effect is missing wherever its cause is, and one of its own values stands in.
        values = np.full(dataset.rows, np.sort(drawn)[len(drawn) // 2])
        values[source.is_known] = drawn
        widened = _append_column(widened, effect.name, values, levels, gaps=~source.is_known)
    return Controls(widened, decoy_columns, planted_columns)


@dataclass(frozen=True)
class _Column:
    """A `_Column` holds a real column.

    Attributes:
        values: The value in every row, with stand-ins where it is missing.
        levels: The names of the categories, if the column has any.
        is_known: A mask of the rows in which the value is not missing.
        is_observed: A mask of the known rows in which no experiment set the value.
        fluctuations: The values without the trend, seasons and group means that methods remove.
    """

    values: np.ndarray
    levels: tuple[str, ...]
    is_known: np.ndarray
    is_observed: np.ndarray
    fluctuations: np.ndarray

    @property
    def known_values(self) -> np.ndarray:
        """These are the values that are not missing."""
        return np.asarray(self.values[self.is_known])

    @property
    def distinct_values(self) -> int:
        """This is the number of distinct known values."""
        return len(np.unique(self.known_values))

    @property
    def is_numeric(self) -> bool:
        """A column is numeric if it holds numbers with more than two values."""
        return not self.levels and self.distinct_values > 2

    @property
    def can_curve(self) -> bool:
        """A column can carry a curve if it holds numbers with enough values to show a bend."""
        return not self.levels and self.distinct_values >= _MIN_VALUES_FOR_CURVE

    @property
    def is_informative(self) -> bool:
        """A column is informative if enough of it is left for a method to see its edges."""
        _, value_counts = np.unique(self.known_values, return_counts=True)
        commonest_share = value_counts.max() / len(self.known_values)
        own_variance = self.fluctuations[self.is_known].var() / self.known_values.var()
        has_rows = self.is_observed.mean() >= _MIN_USABLE_ROWS
        return bool(has_rows and commonest_share <= _MAX_COMMONEST_VALUE and own_variance >= _MIN_OWN_VARIANCE)


def _describe_columns(dataset: Dataset) -> dict[str, _Column]:
    """Describe the columns that vary. In a sample of a table's rows, some may not."""
    design = dataset.design
    if design.steps is not None:
        fluctuations = Series(dataset, max_lag=1).detrended
    elif design.groups is not None:
        fluctuations = centre_within_groups(dataset, ())
    else:
        fluctuations = dataset.values
    columns = {}
    for position, name in enumerate(dataset.names):
        is_known = design.find_usable_rows(dataset.rows, [position], ())
        known_rows = np.flatnonzero(is_known)
        columns[name] = _Column(
            values=dataset.values[:, position],
            levels=dataset.levels.get(name, ()),
            is_known=is_known,
            is_observed=design.find_usable_rows(dataset.rows, [position], [position]),
            # A stand-in has no season, so taking the season out of it would leave the season's mirror image.
            fluctuations=np.interp(np.arange(dataset.rows), known_rows, fluctuations[known_rows, position]),
        )
    return {name: column for name, column in columns.items() if column.distinct_values > 1}


def _choose_decoys(dataset: Dataset, columns: dict[str, _Column], number: int, seed: int) -> tuple[Decoy, ...]:
    sources = _keep_preferred(
        shuffle_by_seed(columns, seed, "decoy sources"), lambda name: columns[name].is_informative
    )
    if dataset.design.steps is not None:
        # Seasons cannot be taken out of categories, and a shifted season still follows the real one.
        sources = _keep_preferred(sources, lambda name: columns[name].is_numeric)
    targets = shuffle_by_seed(columns, seed, "decoy targets")
    decoys: list[Decoy] = []
    for name in islice(_make_names("decoy", dataset.variables), number):
        source = _pick_least_used(sources, [decoy.copy_of for decoy in decoys])
        others = [target for target in targets if target != source]
        others = _keep_preferred(others, lambda name: columns[name].is_informative)
        decoys.append(Decoy(name, source, _pick_least_used(others, [decoy.target for decoy in decoys])))
    return tuple(decoys)


def _choose_planted(dataset: Dataset, columns: dict[str, _Column], number: int, seed: int) -> tuple[Planted, ...]:
    sources = _keep_preferred(
        shuffle_by_seed(columns, seed, "planted sources"), lambda name: columns[name].is_informative
    )
    has_numbers = any(column.is_numeric for column in columns.values())
    candidates = {
        "linear": _keep_preferred(sources, lambda name: not columns[name].levels),
        "curved": _keep_preferred(sources, lambda name: columns[name].can_curve),
        "categorical": sources,
    }
    planted: list[Planted] = []
    for position, name in enumerate(islice(_make_names("planted", dataset.variables), number)):
        shape = _SHAPES[(seed + position) % len(_SHAPES)] if has_numbers else "categorical"
        source = _pick_least_used(candidates[shape], [effect.source for effect in planted])
        if shape == "curved" and columns[source].distinct_values == 2:
            shape = "linear"
        planted.append(Planted(name, source, shape))
    return tuple(planted)


def _keep_preferred(names: Sequence[str], is_preferred: Callable[[str], bool]) -> list[str]:
    """Keep the preferred names, or all of them if none is."""
    return [name for name in names if is_preferred(name)] or list(names)


def _pick_least_used(names: Sequence[str], used: Sequence[str]) -> str:
    return min(names, key=used.count)


def _make_names(kind: str, taken: Collection[str]) -> Iterator[str]:
    """Yield `decoy_1`, `decoy_2` and so on, skipping the names of real columns in any letter case."""
    real = {fold_name(name) for name in taken}
    for number in count(1):
        name = f"{kind}_{number}"
        if name not in real:
            yield name


def _draw_shift(steps: np.ndarray, position: int, decoys: int, rng: np.random.Generator) -> int:
    """Draw a long circular shift for the decoy at that position.

    Each decoy has its own stretch of the middle three fifths of the rows, so that two decoys do not follow each other.
    Among several series, a shift that would pair each row with the same time in another series is passed over.
    """
    within = (position + rng.uniform(0.25, 0.75, _SHIFTS_TRIED)) / decoys
    shifts = np.ceil(len(steps) * (_MIN_SHIFT_SHARE + _SHIFT_SHARE_SPAN * within)).astype(int)
    distances = np.array([np.median(np.abs(np.roll(steps, shift) - steps)) for shift in shifts])
    is_far_enough = distances >= distances.max() / 2
    return int(shifts[np.argmax(is_far_enough)])


def _arrange_like(values: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Put the values in the rank order of the pattern, repeating them evenly if they are fewer."""
    ranks = np.argsort(np.argsort(pattern, kind="stable"))
    return np.asarray(np.sort(values)[ranks * len(values) // len(pattern)])


def _draw_effect(
    source: _Column, shape: Shape, allows_categories: bool, rng: np.random.Generator
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the effect's value for each known value of its source, and its levels if it is categorical."""
    values = source.known_values
    if source.levels:
        # Categories have no order, so they are given one at random.
        values = rng.permutation(len(source.levels))[values.astype(int)].astype(float)
    quantiles = (compute_mean_ranks(values) - 0.5) / len(values)
    if shape == "categorical" and allows_categories:
        classes = _draw_classes(np.floor(len(_CLASSES) * quantiles), rng)
        return classes, _CLASSES[: int(classes.max()) + 1]
    if shape == "categorical":
        return _draw_classes(quantiles > np.mean(quantiles), rng), ()
    signal = _make_line(values, quantiles) if shape == "linear" else _make_curve(quantiles)
    noise = rng.normal(size=len(values))
    return rng.choice([-1, 1]) * standardise(signal) + standardise(noise), ()


def _make_line(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return the values, or their normal scores if a few extreme rows hold most of their variance."""
    is_skewed = np.corrcoef(values, quantiles)[0, 1] < _MIN_RANK_CORRELATION
    return np.asarray(ndtri(quantiles)) if is_skewed else values


def _make_curve(quantiles: np.ndarray) -> np.ndarray:
    """Return a parabola in the ranks that is uncorrelated with them, and so not monotone however many are tied."""
    line = np.polynomial.Polynomial.fit(quantiles, quantiles**2, deg=1)
    return np.asarray(quantiles**2 - line(quantiles))


def _draw_classes(bands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep each row's band with probability sqrt(1/2), and else take a random row's.

    The band then explains half of the variance of each class's indicator. Classes are numbered in a random order.
    """
    is_kept = rng.random(len(bands)) < np.sqrt(0.5)
    noisy_bands = np.where(is_kept, bands, rng.permutation(bands))
    distinct_bands, classes = np.unique(noisy_bands, return_inverse=True)
    return np.asarray(rng.permutation(len(distinct_bands))[classes], dtype=float)


def _append_column(
    dataset: Dataset, name: str, values: np.ndarray, levels: tuple[str, ...], gaps: np.ndarray | None
) -> Dataset:
    design = dataset.design.add_column()
    if design.gaps is not None and gaps is not None:
        design.gaps[:, -1] = gaps
    if design.imputed is not None:
        design = replace(design, imputed=design.gaps)
    return replace(
        dataset,
        names=(*dataset.names, name),
        values=np.column_stack([dataset.values, values]),
        levels={**dataset.levels, name: levels} if levels else dataset.levels,
        design=design,
    )
