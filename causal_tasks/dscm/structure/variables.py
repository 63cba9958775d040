"""A node's type and support, and its values as numbers."""

import hashlib
import json
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.loading.frames import level_name
from causal_tasks.dscm.images.components import COMPONENTS, principal_axes
from causal_tasks.dscm.structure.description import NUMBERS, ORIENT_THEM, Description, Node
from causal_tasks.errors import InputError

# Whole numbers with up to this many values count as categories, since a density would spike at each of them.
_FEW_VALUES = 10
_MOST_LEVELS = 100
# Beyond this, float64 cannot tell the likelihood of one whole number from that of the next.
_LARGEST_COUNT = 1e10

# Raise this when nodes that hold counts are fitted differently.
_COUNTS_VERSION = 2


@dataclass(frozen=True)
class Variable:
    """Categorical if it has `levels`, an image if it has a `shape`, and otherwise a `count` or continuous."""

    name: str
    levels: tuple[str, ...] = ()
    positive: bool = False
    shape: tuple[int, ...] = ()
    count: bool = False

    @property
    def width(self) -> int:
        """The inputs that it gives a child."""
        return COMPONENTS if self.shape else len(self.levels) or 1

    @property
    def type(self) -> str:
        if self.levels:
            return "binary" if len(self.levels) == 2 else "discrete"
        return "image" if self.shape else "count" if self.count else "continuous"


@dataclass(frozen=True, eq=False)
class Column:
    """A categorical variable's values are positions in its levels."""

    variable: Variable
    values: np.ndarray

    @cached_property
    def axes(self) -> np.ndarray:
        """Of an image: what a child reads of it."""
        return principal_axes(self.values)

    @cached_property
    def digest(self) -> str:
        # Stored keys were made without `count`.
        described = astuple(self.variable)[: None if self.variable.count else -1]
        return hashlib.sha256(json.dumps(described).encode() + self.values.tobytes()).hexdigest()


def column_of(dataset: Dataset, node: Node) -> Column:
    name = node.name
    if name in dataset.images:
        if node.type not in (None, "image"):
            raise InputError(f"{name!r} is described as {node.type} but holds images.")
        return Column(Variable(name, shape=dataset.images[name].shape[1:]), dataset.images[name])
    if node.type == "image":
        raise InputError(f"{name!r} is described as an image. Say where its pictures are, in `images`.")
    values, levels = dataset.values[:, dataset.names.index(name)], dataset.levels.get(name, ())
    if levels and node.type in NUMBERS:
        raise InputError(f"{name!r} is described as {node.type} but holds categories, such as {levels[0]!r}.")
    if not levels and node.type not in NUMBERS:
        distinct, positions = np.unique(values, return_inverse=True)
        are_few = len(distinct) <= 2 or (len(distinct) <= _FEW_VALUES and not (distinct % 1).any())
        if node.type or are_few:
            values, levels = positions.astype(np.float64), tuple(map(level_name, distinct.tolist()))
    most = 2 if node.type == "binary" else _MOST_LEVELS
    if len(levels) > most:
        raise InputError(f"{name!r} has {len(levels)} values; a {node.type or 'discrete'} node may have {most}.")
    can_be_positive = not levels and bool(values.min() > 0)
    if node.positive and not can_be_positive:
        raise InputError(f"{name!r} is described as positive but holds {levels[0] if levels else values.min()}.")
    is_count = not levels and node.type != "continuous" and bool(0 <= values.min() <= values.max() < _LARGEST_COUNT)
    is_count = is_count and not (values % 1).any()
    if node.type == "count" and not is_count:
        raise InputError(f"{name!r} is described as a count, but does not hold only whole numbers of 0 or more.")
    return Column(Variable(name, levels, can_be_positive and node.positive is not False, count=is_count), values)


def list_node_versions(dataset: Dataset) -> dict[str, int]:
    """Return the version of each special kind of node in these data, for the keys of the trials that fit them."""
    numbers = (name for name in dataset.names if name not in dataset.levels)
    has_counts = any(column_of(dataset, Node(name)).variable.count for name in numbers)
    return {"counts": _COUNTS_VERSION} if has_counts else {}


def check_types(description: Description, variables: dict[str, Variable]) -> None:
    for node in description.nodes:
        if node.chain and (kind := variables[node.name].type) not in NUMBERS:
            raise InputError(
                f"{node.name!r} is {kind}, but a chain joins continuous nodes only, or counts. {ORIENT_THEM}"
            )
