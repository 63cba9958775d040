"""This module derives random streams from a seed and a purpose, so that no result depends on what else ran."""

import hashlib
import json
from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from causal_tasks.errors import InputError

T = TypeVar("T")


def _hash_labels(*labels: object) -> bytes:
    return hashlib.sha256(json.dumps(labels).encode()).digest()


def derive_rng(seed: int, purpose: str, *names: str) -> np.random.Generator:
    """Return the random generator for a seed and a purpose, and optionally for the node or edge with these names."""
    digest = _hash_labels(int(seed), purpose, *names)
    return np.random.default_rng(int.from_bytes(digest))


def shuffle_by_seed(items: Iterable[T], seed: int, purpose: str) -> list[T]:
    """Return names, or tuples of names, in a seeded order that does not depend on the order they came in."""
    return sorted(items, key=lambda item: _hash_labels(int(seed), purpose, item))


def check_seed(seed: object) -> int:
    """Return the seed as an `int`, or raise `InputError` unless it is a whole number from 0 to 2^63 - 1."""
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= int(seed) < 2**63:
        raise InputError(f"A seed must be a whole number from 0 to 2^63 - 1, got {seed!r}.")
    return int(seed)
