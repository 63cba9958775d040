"""This module defines the family, a node with its parents, which is the unit of training and of caching."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.variables import Column, Variable
from causal_tasks.errors import InputError, quote_names
from causal_tasks.randomness import derive_rng

# This number is part of every family's key. Raise it whenever the same family would be fitted differently.
DSCM_VERSION = 2
_VALIDATION_SHARE = 0.15
_MIN_FITTED_ROWS = 16
_MIN_HELD_OUT_ROWS = 2
# One group is trained on and one chooses the epoch. A standard error takes two more.
_MIN_FITTED_GROUPS = 2
_MIN_HELD_OUT_GROUPS = 2
_MIN_PADDED_SIZE = 8
# A larger stack no longer fits in the processor's cache.
_MAX_STACK_SIZE = 64
# A smaller stack spends nearly all its time on torch's cost per call, so it is not worth a worker.
_MIN_FAMILIES_PER_WORKER = 8
_MAX_STACKED_ROWS = 4_000_000


class Split(NamedTuple):
    """A `Split` holds row numbers. `validation` chooses the epoch, so only `held_out` gives an unbiased likelihood."""

    training: np.ndarray
    validation: np.ndarray
    held_out: np.ndarray

    def select(self, is_kept: np.ndarray) -> "Split":
        """Return the split of the rows that a mask over the whole table marks. They keep their order."""
        return Split(*(rows[is_kept[rows]] for rows in self))


def split_rows(rows: int, share: float, seed: int, fold: int = 0, groups: np.ndarray | None = None) -> Split:
    """Split the rows at random, holding out `share` of them. Each `fold` holds out the next share.

    With `groups`, which numbers each row's group from 0, the shares are of the groups, and no group is divided.

    Raises:
        InputError: If too few rows or groups would be fitted or held out.
    """
    held_out_rows = _count_held_out(rows, share)
    if held_out_rows < _MIN_HELD_OUT_ROWS or rows - held_out_rows < _MIN_FITTED_ROWS:
        raise InputError(
            f"{rows} rows are too few with `held_out` at {share:g}: a fit needs {_MIN_FITTED_ROWS}, "
            f"and {_MIN_HELD_OUT_ROWS} held out."
        )
    order = derive_rng(seed, "rows of a fit").permutation(rows)
    if groups is None:
        return _divide(order, share, fold)
    group_count = int(groups.max()) + 1
    held_out_groups = _count_held_out(group_count, share)
    if held_out_groups < _MIN_HELD_OUT_GROUPS or group_count - held_out_groups < _MIN_FITTED_GROUPS:
        raise InputError(
            f"{group_count} groups are too few with `held_out` at {share:g}: a fit needs {_MIN_FITTED_GROUPS}, and "
            f"{_MIN_HELD_OUT_GROUPS} held out. Change `held_out`, or make a few sites a node and not the `group`."
        )
    group_split = _divide(derive_rng(seed, "groups of a fit").permutation(group_count), share, fold)
    return Split(*(order[np.isin(groups[order], chosen)] for chosen in group_split))


def find_complete_rows(columns: Iterable[Column]) -> np.ndarray:
    """Return a mask of the rows in which none of these columns has a gap. A gap is NaN, and an image has none."""
    masks = [np.full(len(each.values), True) if each.variable.shape else ~np.isnan(each.values) for each in columns]
    return np.asarray(np.all(masks, axis=0))


def _count_held_out(count: int, share: float) -> int:
    # The small term keeps a product such as 0.29 * 100 from being rounded down to 28.
    return math.floor(share * count + 1e-9)


def _divide(order: np.ndarray, share: float, fold: int) -> Split:
    """Divide shuffled rows or groups into the three parts of a split."""
    held_out = _count_held_out(len(order), share)
    fitted = len(order) - held_out
    training = fitted - max(1, round(_VALIDATION_SHARE * fitted))
    return Split(*np.split(np.roll(order, fold * held_out), [training, fitted]))


@dataclass(frozen=True, eq=False)
class Family:
    """A `Family` holds all that determines one mechanism: the data of a child and its parents, and how to train it.

    The columns have all the table's rows, with NaN in a gap. `groups` numbers each row's group from 0.
    """

    child: Column
    parents: tuple[Column, ...]
    training: Training
    seed: int
    fold: int = 0
    groups: np.ndarray | None = None

    @property
    def is_image(self) -> bool:
        """This is true if the child's values are images."""
        return bool(self.child.variable.shape)

    @cached_property
    def key(self) -> str:
        """The content key covers only the family's own columns, so that other graphs and tables can share it."""
        digests = [column.digest for column in (self.child, *self.parents)]
        parts = [DSCM_VERSION, digests, self.training.select_relevant(self.is_image), self.seed, self.fold]
        if self.groups is not None:
            parts.append(hashlib.sha256(self.groups.astype("<i8").tobytes()).hexdigest())
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def stack_label(self) -> tuple[object, ...]:
        """Families that have the same label are trained together, with their networks of each shape as a stack."""
        if self.is_image:
            return (self.key,)
        child = self.child.variable
        inputs = pad_size(sum(parent.variable.width for parent in self.parents))
        classes = pad_size(len(child.levels)) if child.levels else 0
        settings = tuple(self.training.select_relevant(to_image=False).values())
        has_intervals = bool(child.support.step or child.support.values or child.ordered)
        return inputs, classes, has_intervals, len(self.child.values), settings

    def split(self) -> Split:
        """Return the table's split, without the rows in which the child or a parent has a gap.

        Raises:
            InputError: If too few rows are left.
        """
        columns = (self.child, *self.parents)
        is_complete = find_complete_rows(columns)
        table_split = split_rows(len(is_complete), self.training.held_out, self.seed, self.fold, self.groups)
        split = table_split.select(is_complete)
        has_enough_fitted = len(split.training) + len(split.validation) >= _MIN_FITTED_ROWS
        if has_enough_fitted and min(map(len, split)) > 0 and len(split.held_out) >= _MIN_HELD_OUT_ROWS:
            return split
        names = quote_names(column.variable.name for column in columns)
        raise InputError(
            f"{is_complete.sum()} of {len(is_complete)} rows are complete in {names}, which is too few to fit "
            f"{self.child.variable.name!r}: {len(split.training)} would be trained on, {len(split.validation)} choose "
            f"the epoch and {len(split.held_out)} be held out. Add rows, or leave out a column that has many gaps."
        )


def pad_size(size: int) -> int:
    """Round a size up to a power of two, which depends on the family alone and which many families share."""
    return max(_MIN_PADDED_SIZE, 1 << (size - 1).bit_length())


@dataclass(frozen=True, eq=False)
class FittedMechanism:
    """This class holds a trained mechanism as plain arrays.

    Attributes:
        child: The variable that the mechanism gives.
        parents: The variables that it takes.
        losses: The training and validation loss in two columns, before training and after each epoch.
        arrays: The weights and the fixed parameters, by name.
        held_out: The log-likelihood of each held-out row.
        in_sample: The mean log-likelihood of the training rows.
        seconds: The family's share of the time that its stack took.
        diverged: The reason why training failed, or an empty string. After a failure only `losses` means anything.
        device: The device that it was trained on.
    """

    child: Variable
    parents: tuple[Variable, ...]
    losses: np.ndarray
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    held_out: np.ndarray = field(default_factory=lambda: np.empty(0))
    in_sample: float = 0.0
    seconds: float = 0.0
    diverged: str = ""
    device: str = "cpu"


# A trainer returns each family's mechanism, in order, and whether it had to be trained for this call.
Trainer = Callable[[Sequence[Family]], Sequence[tuple[FittedMechanism, bool]]]


def group_into_stacks(families: Iterable[Family], at_least: int = 1) -> list[list[Family]]:
    """Group the distinct families into stacks, each of which can be trained as one network.

    Args:
        families: The families to train. One that is repeated is placed once.
        at_least: The number of stacks to aim for, so that each worker has one. Small stacks are not split for it.
    """
    groups: dict[tuple[object, ...], dict[str, Family]] = defaultdict(dict)
    for family in families:
        groups[family.stack_label][family.key] = family
    all_stacks = []
    for group in groups.values():
        members = list(group.values())
        rows = len(members[0].child.values)
        max_size = max(1, min(_MAX_STACK_SIZE, _MAX_STACKED_ROWS // rows))
        needed_count = math.ceil(len(members) / max_size)
        worthwhile_count = min(at_least // len(groups), len(members) // _MIN_FAMILIES_PER_WORKER)
        count = max(needed_count, worthwhile_count)
        all_stacks += [members[start::count] for start in range(count)]
    return all_stacks
