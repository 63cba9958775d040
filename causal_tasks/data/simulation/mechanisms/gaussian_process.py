"""This module draws functions from a Gaussian process with mean 0 and the kernel exp(-|x - x'|^2 / 2).

A function is a sum of random waves (Rahimi and Recht, 2007). Drawing its values from the rows' kernel matrix would take
cubic time, and would give another function whenever the rows changed.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from causal_tasks.randomness import derive_rng

# Over seeds the covariance is exact. Under one seed's frequencies it is off by about 1 / sqrt(2 * waves), or 0.02.
_WAVES = 1024
# A table of cosines is faster than computing them, and can be made the same on every processor.
_TABLE_STEPS = 2**16
# The arrays for this many rows fit in the processor's cache.
_ROWS_AT_ONCE = 32


def apply_joint_process(node: str, inputs: Mapping[str, np.ndarray], seed: int) -> np.ndarray:
    """Return one random function of all the parents' values, which `inputs` holds by name.

    The function depends on nothing but the seed and the names of the node and its parents.
    """
    parents = sorted(inputs)
    rng = derive_rng(seed, "waves", node, *parents)
    # A wave with a Rayleigh amplitude and a uniform phase is exactly normal at every point.
    amplitudes = rng.rayleigh(size=_WAVES) / np.sqrt(_WAVES)
    # Phases and frequencies are in whole turns.
    phases = rng.random(_WAVES)
    frequencies = rng.normal(size=(len(parents), _WAVES)) / (2 * np.pi)

    cosines = _tabulate_cosine()
    values = np.empty(len(inputs[parents[0]]))
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        # The sums avoid BLAS, whose rounding differs between processors.
        turns = phases
        for parent, parent_frequencies in zip(parents, frequencies, strict=True):
            turns = turns + np.outer(inputs[parent][rows], parent_frequencies)
        steps = ((turns - np.floor(turns)) * _TABLE_STEPS).astype(np.intp)
        values[rows] = (cosines.take(steps) * amplitudes).sum(axis=1)
    return values


def apply_additive_process(node: str, inputs: Mapping[str, np.ndarray], seed: int) -> np.ndarray:
    """Return a sum of independent random functions, one of each parent, as in a causal additive model."""
    terms = [apply_joint_process(node, {parent: inputs[parent]}, seed) for parent in sorted(inputs)]
    return np.asarray(np.sum(terms, axis=0))


@cache
def _tabulate_cosine() -> np.ndarray:
    """Return the cosine in the middle of each step of a turn, and of one more step, which rounding can reach."""
    turns = (np.arange(_TABLE_STEPS + 1) + 0.5) / _TABLE_STEPS
    # The table is rounded, since a cosine's last digit differs between processors.
    return np.cos(2 * np.pi * turns).round(6)
