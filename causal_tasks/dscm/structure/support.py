"""This module says which values a numeric node can take, and reads that off its column.

The support depends on the column alone, and it decides which values have a probability and which a density. So the
likelihoods of one node under different parents can always be compared.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

# A column with at most this many values, each of them repeated, takes no others.
_MAX_FEW_VALUES = 12
# This holds for up to this many values, if they are unevenly spaced.
_MAX_UNEVEN_VALUES = 100
_MIN_ROWS_PER_VALUE = 5
# The share of rows whose value occurs once estimates the chance that a new row has an unseen value.
_MAX_UNSEEN_SHARE = 0.02
_MAX_DECIMALS = 6
# Beyond this many steps, float64 cannot tell the probability of one value from that of the next.
_MAX_STEPS = 1e10
# A density can spike on rounded values if two rows are this likely to tie, as with a step of a seventh of their spread.
_MIN_TIE_CHANCE = 0.04
# A pile is a value with at least this many rows, and this many times the rows of the values beside it.
_MIN_PILE_ROWS = 5
_PILE_RATIO = 5
_NEIGHBOURS = 2
_MIN_END_PILE_SHARE = 0.005
_MIN_INNER_PILE_SHARE = 0.03
_MAX_PILES = 7
# These are the ends of common scales: a correlation, marks out of ten, and a percentage.
_COMMON_SCALES = ((-1.0, 1.0), (0.0, 10.0), (0.0, 100.0))
# Values crowd a bound if the nearest hundredth of them lies within this share of their range from it.
_CROWDED_SHARE = 0.05


@dataclass(frozen=True)
class Support:
    """A `Support` is the set of values that a numeric node can take.

    Attributes:
        lower: The lower bound, or minus infinity.
        upper: The upper bound, or infinity.
        step: If this is not 0, every value is a multiple of it.
        values: If this is not empty, it lists every value that is not an atom, in order.
        atoms: The values that have a probability of their own, such as the 0 of a zero-inflated node.
    """

    lower: float = -math.inf
    upper: float = math.inf
    step: float = 0.0
    values: tuple[float, ...] = ()
    atoms: tuple[float, ...] = ()

    @property
    def type(self) -> str:
        """The type is `zero_inflated`, `ordinal`, `count`, `rounded`, `bounded` or `continuous`."""
        is_count = self.step >= 1 and self.step.is_integer() and self.lower >= 0
        if self.step:
            return "count" if is_count else "rounded"
        has_two_bounds = math.isfinite(self.upper - self.lower)
        if 0 in self.atoms and (self.values or not has_two_bounds):
            return "zero_inflated"
        if self.values:
            return "ordinal"
        is_only_signed = self.lower in (-math.inf, 0) and self.upper == math.inf
        return "continuous" if is_only_signed else "bounded"

    @property
    def every_value(self) -> np.ndarray:
        """These are the listed values and the atoms, in order."""
        return np.union1d(self.values, self.atoms)

    def remove_atoms(self) -> "Support":
        """Return the support of the values that are not atoms."""
        lower = self.lower + self.step if self.lower in self.atoms else self.lower
        upper = self.upper - self.step if self.upper in self.atoms else self.upper
        return replace(self, lower=lower, upper=upper, atoms=())

    def contains(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the values that the node can take."""
        is_possible = (values >= self.lower) & (values <= self.upper)
        if self.values:
            is_possible &= np.isin(values, self.values)
        elif self.step:
            is_possible &= np.isclose(values / self.step, np.round(values / self.step), rtol=0, atol=1e-6)
        else:
            is_possible &= (values != self.lower) & (values != self.upper)
        return np.asarray(is_possible | np.isin(values, self.atoms))

    def find_intervals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the interval whose probability is each value's likelihood.

        The ends are equal where the likelihood is a density, and at an atom between the bounds of a density.
        """
        if self.values:
            every_value = self.every_value
            cuts = np.concatenate([[-np.inf], (every_value[:-1] + every_value[1:]) / 2, [np.inf]])
            positions = np.searchsorted(cuts[1:-1], values)
            return cuts[positions], cuts[positions + 1]
        low = np.where(values <= self.lower, -np.inf, values - self.step / 2)
        high = np.where(values >= self.upper, np.inf, values + self.step / 2)
        return low, high


def infer_support(values: np.ndarray) -> Support:
    """Return the support that a column's values suggest. None of them may be missing."""
    distinct, counts = np.unique(values, return_counts=True)
    step = find_step(distinct)
    is_whole = step >= 1 and step.is_integer()
    if not is_whole and len(distinct) <= _MAX_FEW_VALUES and _is_every_value_repeated(counts):
        return list_values(distinct)
    is_even = bool(step) and np.median(np.diff(distinct)) < 1.5 * step
    is_pile = _find_piles(counts)
    is_coarse = (
        is_even and counts.mean() >= _MIN_ROWS_PER_VALUE and _estimate_tie_chance(counts[~is_pile]) >= _MIN_TIE_CHANCE
    )
    if is_coarse or (is_whole and (is_even or not _has_few_values(counts))):
        return infer_stepped_support(values, step)
    is_pile[0] |= _ends_abruptly(counts)
    is_pile[-1] |= _ends_abruptly(counts[::-1])
    atoms = distinct[is_pile]
    if not is_even and _has_few_values(counts):
        return _separate_zero(list_values(distinct), atoms)
    lower, upper = _infer_bounds(values)
    if distinct[0] in atoms:
        lower = float(distinct[0])
    if distinct[-1] in atoms:
        upper = float(distinct[-1])
    if len(distinct) - len(atoms) < _MIN_PILE_ROWS:
        return list_values(distinct)
    return set_bounds(Support(atoms=tuple(atoms.tolist())), lower, upper, values)


def infer_stepped_support(values: np.ndarray, step: float) -> Support:
    """Return the support of multiples of `step`. It ends where the values end abruptly."""
    distinct, counts = np.unique(values, return_counts=True)
    lower, upper = _infer_bounds(values)
    if distinct[0] > 0:
        lower = step
    if _ends_abruptly(counts):
        lower = float(distinct[0])
    if _ends_abruptly(counts[::-1]):
        upper = float(distinct[-1])
    if math.isfinite(upper):
        upper = round(math.floor(upper / step + 1e-9) * step, _MAX_DECIMALS)
    if math.isfinite(lower):
        lower = round(math.ceil(lower / step - 1e-9) * step, _MAX_DECIMALS)
    support = Support(lower, upper, step)
    has_excess_zeros = distinct[0] == 0 and _find_piles(counts)[0] and len(distinct) > _MIN_PILE_ROWS
    return replace(support, atoms=(0.0,)) if has_excess_zeros else support


def infer_plain_support(values: np.ndarray) -> Support:
    """Return the support of a column that is declared continuous: it keeps its sign and its scale."""
    return set_bounds(Support(), *_infer_bounds(values), values)


def list_values(distinct: np.ndarray) -> Support:
    """Return the support that has just these sorted values."""
    return Support(float(distinct[0]), float(distinct[-1]), values=tuple(distinct.tolist()))


def set_bounds(support: Support, lower: float, upper: float, values: np.ndarray) -> Support:
    """Return the support with these bounds. A bound of a density becomes an atom if any of the values lies on it."""
    if support.values:
        return support
    atoms = set(support.atoms)
    if not support.step:
        atoms.update(bound for bound in (lower, upper) if bound in values)
    return replace(support, lower=lower, upper=upper, atoms=tuple(sorted(atoms)))


def find_step(distinct: np.ndarray) -> float:
    """Return the largest number of a few decimals that all values are multiples of, or 0 if there is none."""
    for decimals in range(_MAX_DECIMALS + 1):
        if np.abs(distinct).max() * 10**decimals > _MAX_STEPS:
            break
        if (distinct.round(decimals) == distinct).all():
            divisor = np.gcd.reduce((distinct * 10**decimals).round().astype(np.int64))
            return float(divisor / 10**decimals)
    return 0.0


def _is_every_value_repeated(counts: np.ndarray) -> bool:
    """Return whether a new row would hardly ever bring a new value."""
    allowed_singles = max(1, _MAX_UNSEEN_SHARE * counts.sum())
    # The commonest value is left out, or a column of nearly all zeros would seem to repeat its other values.
    other_counts = np.sort(counts)[:-1]
    return bool((counts == 1).sum() <= allowed_singles and other_counts.mean() >= _MIN_ROWS_PER_VALUE)


def _estimate_tie_chance(counts: np.ndarray) -> float:
    """Return the chance that two different rows have the same value."""
    rows = int(counts.sum())
    return float((counts * (counts - 1)).sum() / max(rows * (rows - 1), 1))


def _has_few_values(counts: np.ndarray) -> bool:
    return len(counts) <= _MAX_UNEVEN_VALUES and _is_every_value_repeated(counts)


def _separate_zero(support: Support, piles: np.ndarray) -> Support:
    """Make a listed 0 an atom, if it is the lowest of many values and a pile."""
    if support.lower != 0 or 0 not in piles or len(support.values) <= _MAX_FEW_VALUES:
        return support
    return replace(support, values=support.values[1:], atoms=(0.0,))


def _find_piles(counts: np.ndarray) -> np.ndarray:
    """Return a mask of the distinct values that are far more common than those beside them."""
    min_shares = np.full(len(counts), _MIN_INNER_PILE_SHARE)
    min_shares[[0, -1]] = _MIN_END_PILE_SHARE
    is_pile = counts >= np.maximum(_MIN_PILE_ROWS, min_shares * counts.sum())
    for position in np.flatnonzero(is_pile):
        before = counts[max(position - _NEIGHBOURS, 0) : position]
        after = counts[position + 1 : position + 1 + _NEIGHBOURS]
        is_pile[position] = counts[position] >= _PILE_RATIO * np.median(np.concatenate([before, after]))
    is_pile[np.argsort(-counts * is_pile, kind="stable")[_MAX_PILES:]] = False
    return np.asarray(is_pile)


def _ends_abruptly(counts: np.ndarray) -> bool:
    """Return whether the first value is so common that a tail beyond it would have been seen."""
    expected_beyond = counts[0] * min(counts[0] / counts[1], 1)
    return bool(expected_beyond >= max(_MIN_PILE_ROWS, _MIN_END_PILE_SHARE * counts.sum()))


def _infer_bounds(values: np.ndarray) -> tuple[float, float]:
    """Return the bounds that the values' sign implies, or those of a common scale that they fill."""
    lowest = values.min()
    highest = values.max()
    if lowest >= 0 and highest <= 1:
        return 0.0, 1.0
    nearest = min(max(_MIN_PILE_ROWS, len(values) // 100), len(values))
    ordered = np.sort(values)
    for lower, upper in _COMMON_SCALES:
        gap = upper - ordered[-nearest]
        if lower:
            gap = min(gap, ordered[nearest - 1] - lower)
        if lower <= lowest and highest <= upper and gap <= _CROWDED_SHARE * (highest - lowest):
            return (0.0 if lowest >= 0 else lower), upper
    return (0.0 if lowest >= 0 else -math.inf), (0.0 if highest <= 0 else math.inf)
