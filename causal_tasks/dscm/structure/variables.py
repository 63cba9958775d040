"""This module gives each node its type, from its description and its data, and holds its values as numbers."""

import hashlib
import json
import math
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.levels import format_level
from causal_tasks.dscm.images.components import IMAGE_COMPONENTS, compute_principal_axes
from causal_tasks.dscm.structure.description import CATEGORICAL_TYPES, NUMERIC_TYPES, ORIENT_HINT, Description, Node
from causal_tasks.dscm.structure.support import (
    Support,
    find_step,
    infer_plain_support,
    infer_stepped_support,
    infer_support,
    list_values,
    set_bounds,
)
from causal_tasks.errors import InputError, quote_names
from causal_tasks.names import NameMatcher

# Whole numbers with up to this many values may be codes, so they count as categories.
_MAX_INFERRED_LEVELS = 10
_MAX_LEVELS = 100


@dataclass(frozen=True)
class Variable:
    """A `Variable` is categorical if it has `levels`, an image if it has a `shape`, and otherwise a number.

    Attributes:
        name: The node's name.
        levels: The names of a category's levels.
        shape: The height and the width of an image.
        support: The values that a number can take.
        ordered: Whether the levels are in order. It is None for whole numbers that may be codes, and then each fit
            decides.
        stated_type: The type that the description gives a number, if any.
    """

    name: str
    levels: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    support: Support = field(default_factory=Support)
    ordered: bool | None = False
    stated_type: str | None = None

    @property
    def width(self) -> int:
        """The width is the number of inputs that the variable gives a child's network."""
        if self.shape:
            return IMAGE_COMPONENTS
        return len(self.levels) if self.levels else 1

    @property
    def type(self) -> str:
        """The type is `binary`, `discrete`, `ordinal`, `image`, or the type of a number's support."""
        if self.ordered:
            return "ordinal"
        if self.levels:
            return "binary" if len(self.levels) == 2 else "discrete"
        return "image" if self.shape else self.stated_type or self.support.type

    @property
    def is_number(self) -> bool:
        """This is true unless the variable is a category or an image."""
        return not self.levels and not self.shape

    @property
    def positive(self) -> bool:
        """This is true if every possible value is above 0."""
        return self.is_number and self.support.lower >= 0 and not self.contains(np.zeros(1))[0]

    @property
    def is_whole(self) -> bool:
        """This is true if every possible value is a whole number."""
        marks = self.support.values or (self.support.step,)
        return self.is_number and any(marks) and all(mark.is_integer() for mark in marks)

    @property
    def value_support(self) -> Support:
        """This is a number's support, or for a category the positions of its levels."""
        return list_values(np.arange(float(len(self.levels)))) if self.levels else self.support

    def contains(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the values that a number or a category can take."""
        return self.value_support.contains(values)

    def find_intervals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of each value's interval, as `Support.find_intervals` does."""
        return self.value_support.find_intervals(values)


@dataclass(frozen=True, eq=False)
class Column:
    """A `Column` holds a variable's value in every row. A category is its level's position, and a gap is NaN."""

    variable: Variable
    values: np.ndarray

    @cached_property
    def axes(self) -> np.ndarray:
        """A child reads an image by its scores on these principal axes."""
        return compute_principal_axes(self.values)

    @cached_property
    def digest(self) -> str:
        """The digest is a hash of the variable and its values."""
        return hashlib.sha256(json.dumps(astuple(self.variable)).encode() + self.values.tobytes()).hexdigest()


def build_column(dataset: Dataset, node: Node) -> Column:
    """Return a node's column. Whatever the node does not state about its type is read off the data.

    Raises:
        InputError: If the data contradict the node, or have too many categories.
    """
    name = node.name
    if name in dataset.images:
        if node.type not in (None, "image"):
            raise InputError(f"{name!r} is described as {node.type} but holds images.")
        return Column(Variable(name, shape=dataset.images[name].shape[1:]), dataset.images[name])
    if node.type == "image":
        raise InputError(f"{name!r} is described as an image. Say where its pictures are, in `images`.")
    values = dataset.values[:, dataset.names.index(name)]
    if levels := dataset.levels.get(name, ()):
        return _make_categorical_column(node, values, levels, ordered=False)
    observed = values[~np.isnan(values)]
    distinct = np.unique(observed)
    is_undeclared = node.type is None and node.bounds is None
    if node.levels or node.type in CATEGORICAL_TYPES or (is_undeclared and _looks_categorical(distinct)):
        positions = np.where(np.isnan(values), np.nan, np.searchsorted(distinct, values))
        may_be_ordered = is_undeclared and len(distinct) > 2
        levels = tuple(map(format_level, distinct.tolist()))
        return _make_categorical_column(node, positions, levels, ordered=None if may_be_ordered else False)
    return Column(Variable(name, support=_choose_support(node, observed), stated_type=node.type), values)


def can_join_chain(variable: Variable) -> bool:
    """Return whether the variable's noise is one normal number, which a chain can couple to another."""
    return variable.is_number or bool(variable.ordered)


def check_chain_types(description: Description, variables: dict[str, Variable]) -> None:
    """Raise `InputError` if a member of a chain is an image, or a category without an order."""
    for node in description.nodes:
        variable = variables[node.name]
        if node.chain and not can_join_chain(variable):
            raise InputError(
                f"{node.name!r} is {variable.type}, but a chain joins continuous nodes only, or other numbers, or "
                f"nodes that are described as ordinal. {ORIENT_HINT}"
            )


def check_can_be_set(variable: Variable) -> None:
    """Raise `InputError` for an image, which an intervention cannot set."""
    if variable.shape:
        raise InputError(f"The image {variable.name!r} cannot be set. Intervene on its causes.")


def _looks_categorical(distinct: np.ndarray) -> bool:
    are_whole = not (distinct % 1).any()
    return len(distinct) <= 2 or (len(distinct) <= _MAX_INFERRED_LEVELS and are_whole)


def _make_categorical_column(
    node: Node, positions: np.ndarray, levels: tuple[str, ...], ordered: bool | None
) -> Column:
    name = node.name
    if node.type in NUMERIC_TYPES or node.bounds:
        kind = node.type or "bounded"
        raise InputError(f"{name!r} is described as {kind} but holds categories, such as {levels[0]!r}.")
    max_levels = 2 if node.type == "binary" else _MAX_LEVELS
    if len(levels) > max_levels:
        raise InputError(f"{name!r} has {len(levels)} values; a {node.type or 'discrete'} node may have {max_levels}.")
    if node.positive:
        raise InputError(f"{name!r} is described as positive but holds {levels[0]}.")
    if node.levels:
        return _put_in_order(node, positions, levels)
    if node.type == "ordinal":
        raise InputError(f"{name!r} is described as ordinal. List its `levels`, {quote_names(levels)}, in their order.")
    return Column(Variable(name, levels, ordered=ordered), positions)


def _put_in_order(node: Node, positions: np.ndarray, levels: tuple[str, ...]) -> Column:
    """Return the ordinal column with the levels that the node lists, spelled as in the table where they occur."""
    matcher = NameMatcher(levels)
    ordered_levels = tuple(matcher.find(level) or level for level in node.levels)
    if unlisted := [level for level in levels if level not in ordered_levels]:
        raise InputError(f"{node.name!r} holds {quote_names(unlisted)}, which its `levels` do not list.")
    new_positions = np.array([*map(ordered_levels.index, levels), np.nan])
    gapless_positions = np.nan_to_num(positions, nan=len(levels)).astype(int)
    return Column(Variable(node.name, ordered_levels, ordered=True), new_positions[gapless_positions])


def _choose_support(node: Node, values: np.ndarray) -> Support:
    """Return the support that a numeric node states, completed from its observed values."""
    support = _infer_support_of_type(node, values)
    if node.positive and values.min() <= 0:
        raise InputError(f"{node.name!r} is described as positive but holds {values.min()}.")
    if node.positive is False and not node.bounds and support.lower >= 0:
        lower = 0.0 if support.type == "count" else -math.inf
        support = set_bounds(support, lower, support.upper if support.step else math.inf, values)
    if not node.bounds:
        return support
    lower, upper = node.bounds
    if values.min() < lower or values.max() > upper:
        outlier = values.min() if values.min() < lower else values.max()
        raise InputError(f"{node.name!r} has the `bounds` {lower:g} and {upper:g}, but holds {outlier:g}.")
    if support.step and any(math.isfinite(bound) and not _is_multiple(bound, support.step) for bound in node.bounds):
        support = replace(support, step=find_step(np.union1d(values, [*filter(math.isfinite, node.bounds)])))
    return set_bounds(support, lower, upper, values)


def _is_multiple(value: float, step: float) -> bool:
    return bool(Support(step=step).contains(np.array(value)))


def _infer_support_of_type(node: Node, values: np.ndarray) -> Support:
    name = node.name
    distinct = np.unique(values)
    if node.type == "continuous":
        return Support() if node.positive is False else infer_plain_support(values)
    if node.type == "ordinal":
        if len(distinct) > _MAX_LEVELS:
            raise InputError(f"{name!r} has {len(distinct)} values; an ordinal node may have {_MAX_LEVELS}.")
        return list_values(distinct)
    if node.type == "count":
        if distinct[0] < 0 or find_step(distinct) % 1 or not find_step(distinct):
            raise InputError(f"{name!r} is described as a count, but does not hold only whole numbers of 0 or more.")
        return infer_stepped_support(values, 1.0)
    if node.type == "rounded":
        if not find_step(distinct):
            raise InputError(f"{name!r} is described as rounded, but its values have more than six decimals.")
        return infer_stepped_support(values, find_step(distinct))
    support = infer_support(values)
    if node.type == "bounded" and not node.bounds and not math.isfinite(support.upper - support.lower):
        raise InputError(f"{name!r} is described as bounded. Give it `bounds`, such as [0, 100].")
    if node.type != "zero_inflated" or 0 in support.atoms:
        return support
    if 0 not in distinct:
        raise InputError(f"{name!r} is described as zero-inflated, but holds no 0.")
    if support.values or (support.step and distinct[0] < 0):
        # The 0 has a probability of its own already.
        return support
    return replace(support, atoms=tuple(sorted((0.0, *support.atoms))))
