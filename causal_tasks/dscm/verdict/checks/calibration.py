"""This module checks whether what a model predicts with some probability happens that often in the held-out rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from causal_tasks.dscm.verdict.checks.outcome import Mean, Outcome, estimate_mean
from causal_tasks.dscm.verdict.node_rows import NodeRows

# A gap is measured in standard deviations of one row's outcome. For a probability of 50%, these limits are 5 and 15
# percentage points, and for one of 90% they are 3 and 9.
_NEGLIGIBLE_GAP = 0.1
_SERIOUS_GAP = 0.3
# An outcome's standard deviation counts as at least this, or a single row would be a large gap for a rare level.
_MIN_SPREAD = 0.2
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_COVERAGES = (0.5, 0.9)
_MAX_TESTED_LEVELS = 10
_CURVE_QUANTILES = np.linspace(0, 1, 21)
_RELIABILITY_BINS = 10


class _Event(NamedTuple):
    """An `_Event` is something that the model gives a probability in each held-out row.

    Attributes:
        wording: The sentence that reports it, up to the share of rows in which it happened.
        probabilities: Its probability in each row.
        happened: Whether it happened in each row.
        is_counted: A mask of the rows that count.
    """

    wording: str
    probabilities: np.ndarray
    happened: np.ndarray
    is_counted: np.ndarray


def check_calibration(rows: NodeRows) -> Outcome:
    """Compare probabilities with frequencies: of quantiles and intervals if the node is ordered, else of its levels."""
    events = list(_list_level_events(rows) if rows.noise is None else _list_quantile_events(ndtr(rows.noise)))
    units = rows.held_out_units
    gaps = [_measure_gap(event, units) for event in events]
    p_values = [gap.test_above(_NEGLIGIBLE_GAP) for gap in gaps]
    clearest = events[int(np.argmin(p_values))]
    observed = clearest.happened[clearest.is_counted].mean()
    expected = clearest.probabilities[clearest.is_counted].mean()
    return Outcome(
        # Each gap could have had either sign.
        p_value=min(2 * len(events) * min(p_values), 1.0),
        excludes_serious=all(gap.compute_upper_bound() < _SERIOUS_GAP for gap in gaps),
        size=max(gap.value for gap in gaps),
        finding=f"{clearest.wording} {observed:.0%} of the held-out rows, where the model expects {expected:.0%}.",
    )


def compute_coverage(noise: np.ndarray, coverage: float) -> float:
    """Return the share of the rows that lie in the model's central interval of that probability."""
    return float(np.mean(np.abs(ndtr(noise) - 0.5) <= coverage / 2))


def compute_calibration_curve(rows: NodeRows) -> np.ndarray:
    """Return a matrix of points x 3, with a predicted probability, its observed frequency, and that one's error.

    The points of an ordered node are quantiles. Those of another are bins of the probabilities of all its levels.
    """
    units = rows.held_out_units
    if rows.noise is not None:
        positions = ndtr(rows.noise)
        shares = [estimate_mean(positions <= quantile, units) for quantile in _CURVE_QUANTILES]
        errors = [share.standard_error for share in shares]
        return np.column_stack([_CURVE_QUANTILES, [share.value for share in shares], errors])
    assert rows.probabilities is not None
    happened = rows.mark_levels()
    bins = np.minimum(rows.probabilities * _RELIABILITY_BINS, _RELIABILITY_BINS - 1).astype(int)
    points = []
    for number in np.unique(bins):
        is_inside = bins == number
        probabilities = rows.probabilities[is_inside]
        surplus = estimate_mean(((happened - rows.probabilities) * is_inside).sum(axis=1), units)
        binomial_error = np.sqrt(probabilities @ (1 - probabilities))
        error = max(surplus.standard_error * len(units), binomial_error) / len(probabilities)
        points.append([probabilities.mean(), happened[is_inside].mean(), error])
    return np.array(points)


def _list_quantile_events(positions: np.ndarray) -> Iterator[_Event]:
    """Yield events about each row's position in its predicted distribution, which is uniform if the model is right."""
    every_row = np.ones(len(positions), bool)
    for coverage in _COVERAGES:
        is_covered = np.abs(positions - 0.5) <= coverage / 2
        yield _Event(f"Its {coverage:.0%} intervals hold", coverage * every_row, is_covered, every_row)
    for quantile in _QUANTILES:
        wording = f"Its predicted {quantile:.0%} quantile lies above"
        yield _Event(wording, quantile * every_row, positions <= quantile, every_row)


def _list_level_events(rows: NodeRows) -> Iterator[_Event]:
    """Yield the commonest levels, in all rows and in the halves where the model finds each more and less likely."""
    assert rows.probabilities is not None
    levels = rows.child.variable.levels
    happened = rows.mark_levels()
    # The second of two levels says nothing new.
    level_count = 1 if len(levels) == 2 else _MAX_TESTED_LEVELS
    for position in np.argsort(-rows.probabilities.mean(axis=0), kind="stable")[:level_count]:
        probabilities = rows.probabilities[:, position]
        level = levels[position]
        is_likely = probabilities > np.median(probabilities)
        parts = {f"The level {level!r} occurs in": np.ones(len(probabilities), bool)}
        if rows.inputs and is_likely.any():
            parts[f"Where the model finds the level {level!r} more likely, it occurs in"] = is_likely
            parts[f"Where the model finds the level {level!r} less likely, it occurs in"] = ~is_likely
        for wording, is_counted in parts.items():
            yield _Event(wording, probabilities, happened[:, position], is_counted)


def _measure_gap(event: _Event, units: np.ndarray) -> Mean:
    """Return the distance between the event's frequency and its probability, in standard deviations of one row."""
    surplus = estimate_mean((event.happened - event.probabilities) * event.is_counted, units)
    spread = np.sqrt(np.mean(event.probabilities * (1 - event.probabilities) * event.is_counted))
    # The rows' own scatter is too small where a rare event happened never to occur.
    standard_error = max(surplus.standard_error, spread / np.sqrt(len(units)))
    scale = max(spread, _MIN_SPREAD)
    return Mean(abs(surplus.value) / scale, standard_error / scale, surplus.freedom)
