"""The unit of training and of caching: one node with its parents."""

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
from causal_tasks.randomness import stream

# Part of every family's key: raise it whenever the same family would be fitted differently.
DSCM_VERSION = 1
_VALIDATION_SHARE = 0.15
_LEAST_ROWS = 16
# Beyond this a stack leaves the processor's cache; below the other, its time is nearly all torch's cost per call.
_LARGEST_STACK = 64
_SMALLEST_SHARE = 8
_MOST_ROWS_STACKED = 4_000_000


class Split(NamedTuple):
    """Row numbers. `validation` chooses the epoch, so only `held_out` gives an unbiased likelihood."""

    training: np.ndarray
    validation: np.ndarray
    held_out: np.ndarray


def split_rows(rows: int, share: float, seed: int, fold: int = 0) -> Split:
    """Each `fold` holds out the next share of the rows."""
    held_out = math.floor(share * rows + 1e-9)
    if held_out < 2 or rows - held_out < _LEAST_ROWS:
        raise InputError(
            f"{rows} rows are too few with `held_out` at {share:g}: a fit needs {_LEAST_ROWS}, and 2 held out."
        )
    order = np.roll(stream(seed, "rows of a fit").permutation(rows), fold * held_out)
    fitted = rows - held_out
    return Split(*np.split(order, [fitted - round(_VALIDATION_SHARE * fitted), fitted]))


@dataclass(frozen=True, eq=False)
class Family:
    child: Column
    parents: tuple[Column, ...]
    training: Training
    seed: int
    fold: int = 0

    @property
    def is_image(self) -> bool:
        return bool(self.child.variable.shape)

    @cached_property
    def key(self) -> str:
        """Of its own columns only, so that other graphs, and other tables, can share it."""
        columns = [column.digest for column in (self.child, *self.parents)]
        parts = [DSCM_VERSION, columns, self.training.relevant(self.is_image), self.seed, self.fold]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    def split(self) -> Split:
        return split_rows(len(self.child.values), self.training.held_out, self.seed, self.fold)

    def stack_label(self) -> tuple[object, ...]:
        """Families with the same label can be trained as one stack."""
        if self.is_image:
            return (self.key,)
        inputs = sum(parent.variable.width for parent in self.parents)
        classes = len(self.child.variable.levels)
        settings = tuple(self.training.relevant(to_image=False).values())
        return padded(inputs), classes and padded(classes), self.child.variable.count, len(self.child.values), settings


def padded(size: int) -> int:
    """A size that depends on the family alone, and that many families share."""
    return max(8, 1 << (size - 1).bit_length())


@dataclass(frozen=True, eq=False)
class Fitted:
    """A trained mechanism as plain arrays.

    `losses` has the training and validation loss of each epoch, and `held_out` the log-likelihood of each held-out
    row; `in_sample` is the training rows' mean. `seconds` is its share of its stack's time. If `diverged` gives a
    reason, only the losses mean anything.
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


# Gives each family's mechanism, in their order, and whether it had to be trained for this call.
Trainer = Callable[[Sequence[Family]], Sequence[tuple[Fitted, bool]]]


def stacks(families: Iterable[Family], at_least: int = 1) -> list[list[Family]]:
    """Each distinct family once, in stacks that can be trained together: `at_least` of them, if that pays."""
    alike: dict[tuple[object, ...], dict[str, Family]] = defaultdict(dict)
    for family in families:
        alike[family.stack_label()][family.key] = family
    found = []
    for members in (list(by_key.values()) for by_key in alike.values()):
        most = max(1, min(_LARGEST_STACK, _MOST_ROWS_STACKED // len(members[0].child.values)))
        count = max(math.ceil(len(members) / most), min(at_least // len(alike), len(members) // _SMALLEST_SHARE))
        found += [members[start::count] for start in range(count)]
    return found
