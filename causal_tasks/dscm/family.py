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
from causal_tasks.errors import InputError
from causal_tasks.randomness import derive_rng

# This number is part of every family's key. Raise it whenever the same family would be fitted differently.
DSCM_VERSION = 1
_VALIDATION_SHARE = 0.15
_MIN_FITTED_ROWS = 16
_MIN_HELD_OUT_ROWS = 2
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


def split_rows(rows: int, share: float, seed: int, fold: int = 0) -> Split:
    """Split the rows at random, holding out `share` of them. Each `fold` holds out the next share.

    Raises:
        InputError: If too few rows would be fitted or held out.
    """
    # The small term keeps a product such as 0.29 * 100 from being rounded down to 28.
    held_out_rows = math.floor(share * rows + 1e-9)
    fitted_rows = rows - held_out_rows
    if held_out_rows < _MIN_HELD_OUT_ROWS or fitted_rows < _MIN_FITTED_ROWS:
        raise InputError(
            f"{rows} rows are too few with `held_out` at {share:g}: a fit needs {_MIN_FITTED_ROWS}, "
            f"and {_MIN_HELD_OUT_ROWS} held out."
        )
    order = np.roll(derive_rng(seed, "rows of a fit").permutation(rows), fold * held_out_rows)
    training_rows = fitted_rows - round(_VALIDATION_SHARE * fitted_rows)
    return Split(*np.split(order, [training_rows, fitted_rows]))


@dataclass(frozen=True, eq=False)
class Family:
    """A `Family` holds all that determines one mechanism: the data of a child and its parents, and how to train it."""

    child: Column
    parents: tuple[Column, ...]
    training: Training
    seed: int
    fold: int = 0

    @property
    def is_image(self) -> bool:
        """This is true if the child's values are images."""
        return bool(self.child.variable.shape)

    @cached_property
    def key(self) -> str:
        """The content key covers only the family's own columns, so that other graphs and tables can share it."""
        digests = [column.digest for column in (self.child, *self.parents)]
        parts = [DSCM_VERSION, digests, self.training.select_relevant(self.is_image), self.seed, self.fold]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def stack_label(self) -> tuple[object, ...]:
        """Families that have the same label can be trained as one stack."""
        if self.is_image:
            return (self.key,)
        child = self.child.variable
        inputs = pad_size(sum(parent.variable.width for parent in self.parents))
        classes = pad_size(len(child.levels)) if child.levels else 0
        settings = tuple(self.training.select_relevant(to_image=False).values())
        return inputs, classes, child.count, len(self.child.values), settings

    def split(self) -> Split:
        """Split the rows into those for training, those for validation and those that are held out."""
        return split_rows(len(self.child.values), self.training.held_out, self.seed, self.fold)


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
