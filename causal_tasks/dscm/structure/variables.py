"""This module reads a node's type and support off the data, and holds its values as numbers."""

import hashlib
import json
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.levels import format_level
from causal_tasks.dscm.images.components import IMAGE_COMPONENTS, compute_principal_axes
from causal_tasks.dscm.structure.description import NUMERIC_TYPES, ORIENT_HINT, Description, Node
from causal_tasks.errors import InputError

# Whole numbers with up to this many values count as categories, since a density would spike at each of them.
_MAX_INFERRED_LEVELS = 10
_MAX_LEVELS = 100
# Beyond this, float64 cannot tell the likelihood of one whole number from that of the next.
_MAX_COUNT = 1e10

# Raise this when nodes that hold counts are fitted differently.
_COUNTS_VERSION = 2


@dataclass(frozen=True)
class Variable:
    """A `Variable` is categorical if it has `levels`, an image if it has a `shape`, and else a count or continuous."""

    name: str
    levels: tuple[str, ...] = ()
    positive: bool = False
    shape: tuple[int, ...] = ()
    count: bool = False

    @property
    def width(self) -> int:
        """The width is the number of inputs that the variable gives a child's network."""
        if self.shape:
            return IMAGE_COMPONENTS
        return len(self.levels) if self.levels else 1

    @property
    def type(self) -> str:
        """The type is `binary`, `discrete`, `image`, `count` or `continuous`."""
        if self.levels:
            return "binary" if len(self.levels) == 2 else "discrete"
        if self.shape:
            return "image"
        return "count" if self.count else "continuous"


@dataclass(frozen=True, eq=False)
class Column:
    """A `Column` holds a variable's value in every row. A category is stored as the position of its level."""

    variable: Variable
    values: np.ndarray

    @cached_property
    def axes(self) -> np.ndarray:
        """A child reads an image by its scores on these principal axes."""
        return compute_principal_axes(self.values)

    @cached_property
    def digest(self) -> str:
        """The digest is a hash of the variable and its values."""
        fields = astuple(self.variable)
        if not self.variable.count:
            # Stored keys were made without the last field, `count`.
            fields = fields[:-1]
        return hashlib.sha256(json.dumps(fields).encode() + self.values.tobytes()).hexdigest()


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
        return _make_categorical_column(node, values, levels)
    if node.type not in NUMERIC_TYPES:
        distinct, positions = np.unique(values, return_inverse=True)
        if node.type or _looks_categorical(distinct):
            levels = tuple(map(format_level, distinct.tolist()))
            return _make_categorical_column(node, positions.astype(np.float64), levels)
    return _make_numeric_column(node, values)


def list_node_versions(dataset: Dataset) -> dict[str, int]:
    """Return the version of each special kind of node in these data, for the keys of the trials that fit them."""
    numeric_names = (name for name in dataset.names if name not in dataset.levels)
    has_counts = any(build_column(dataset, Node(name)).variable.count for name in numeric_names)
    return {"counts": _COUNTS_VERSION} if has_counts else {}


def check_chain_types(description: Description, variables: dict[str, Variable]) -> None:
    """Raise `InputError` if a member of a chain is neither continuous nor a count."""
    for node in description.nodes:
        kind = variables[node.name].type
        if node.chain and kind not in NUMERIC_TYPES:
            raise InputError(
                f"{node.name!r} is {kind}, but a chain joins continuous nodes only, or counts. {ORIENT_HINT}"
            )


def check_can_be_set(variable: Variable) -> None:
    """Raise `InputError` for an image, which an intervention cannot set."""
    if variable.shape:
        raise InputError(f"The image {variable.name!r} cannot be set. Intervene on its causes.")


def _looks_categorical(distinct: np.ndarray) -> bool:
    are_whole = not (distinct % 1).any()
    return len(distinct) <= 2 or (len(distinct) <= _MAX_INFERRED_LEVELS and are_whole)


def _make_categorical_column(node: Node, positions: np.ndarray, levels: tuple[str, ...]) -> Column:
    name = node.name
    if node.type in NUMERIC_TYPES:
        raise InputError(f"{name!r} is described as {node.type} but holds categories, such as {levels[0]!r}.")
    max_levels = 2 if node.type == "binary" else _MAX_LEVELS
    if len(levels) > max_levels:
        raise InputError(f"{name!r} has {len(levels)} values; a {node.type or 'discrete'} node may have {max_levels}.")
    if node.positive:
        raise InputError(f"{name!r} is described as positive but holds {levels[0]}.")
    return Column(Variable(name, levels), positions)


def _make_numeric_column(node: Node, values: np.ndarray) -> Column:
    name = node.name
    are_positive = bool(values.min() > 0)
    if node.positive and not are_positive:
        raise InputError(f"{name!r} is described as positive but holds {values.min()}.")
    are_in_count_range = bool(values.min() >= 0 and values.max() < _MAX_COUNT)
    is_count = node.type != "continuous" and are_in_count_range and not (values % 1).any()
    if node.type == "count" and not is_count:
        raise InputError(f"{name!r} is described as a count, but does not hold only whole numbers of 0 or more.")
    is_positive = are_positive and node.positive is not False
    return Column(Variable(name, positive=is_positive, count=is_count), values)
