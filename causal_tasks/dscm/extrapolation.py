"""This module judges whether the data can answer an intervention, by where it takes each mechanism's parents."""

from collections.abc import Collection, Mapping

import numpy as np
from torch import Tensor

from causal_tasks.dscm.coverage import Coverage, Distances
from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.mechanisms.columns import ATOMS_PREFIX
from causal_tasks.dscm.mechanisms.inputs import Inputs
from causal_tasks.dscm.mechanisms.links import Link
from causal_tasks.errors import InputError, quote_names

# A mechanism is followed this far beyond a parent's range, in multiples of that range. Only a straight one gets far.
_STRAIGHT_LIMIT = 3.0
_CURVED_LIMIT = 0.5
# Up to here a row is at the edge of the data, where new rows fall too.
_EDGE = 0.05
# A row breaks the pattern among the parents if it is this many times as far from their centre as any fitted row.
_MAX_OFF_PATTERN = 1.25
# A prediction says nothing if its standard error passes this many of the child's standard deviations.
_MAX_UNCERTAINTY = 0.5
# Where the range of a parent is not known, it is taken to end this many standard deviations from the mean.
_MAX_DEVIATIONS = 4.0
# A finding about fewer rows than this share is one step less serious: a warning for a refusal, and else nothing.
_MIN_SHARE = 0.05
_REMEDY = "Set a value closer to the data, or set `extrapolate` to take the model's guess."


class BeyondData(InputError):
    """`BeyondData` is raised for an intervention so far from the data that its answer would rest on nothing.

    Example:
        >>> issubclass(causal_tasks.dscm.BeyondData, causal_tasks.InputError)
        True
    """


def check_interventions_are_possible(fit: Fit, do: Mapping[str, Tensor]) -> None:
    """Raise `InputError` if an intervention sets a node beyond the `bounds` that its description states."""
    for node in fit.description.nodes:
        if node.name not in do or not node.bounds:
            continue
        lower, upper = node.bounds
        values = do[node.name]
        if len(impossible := values[(values < lower) | (values > upper)]):
            raise InputError(
                f"`do` sets {node.name!r} to {impossible[0]:g}, but its `bounds` are {lower:g} and {upper:g}."
            )


def judge_extrapolation(fit: Fit, values: Mapping[str, Tensor], set_nodes: Collection[str], allow: bool) -> list[str]:
    """Return a warning for each mechanism that an intervention takes beyond its data.

    Args:
        fit: The model.
        values: Every node's values under the intervention.
        set_nodes: The nodes that the intervention sets.
        allow: Whether to warn, and not to refuse, where the answer rests on nothing.

    Raises:
        BeyondData: If the answer rests on nothing in more than a few rows, unless `allow` is true.
    """
    reached = fit.description.find_descendants(set_nodes)
    warnings = []
    for node in (node for chain in fit.description.list_components() for node in chain if node.name in reached):
        fitted = fit.mechanisms[node.name]
        parents = [values[parent] for parent in node.parents]
        if (coverage := Coverage.read(fitted)) is None:
            warnings += _describe_outlying_parents(fitted, parents)
            continue
        distances = coverage.measure(fitted, parents)
        # A parent that the intervention does not reach is as the user's rows have it.
        distances.beyond_range[[parent not in reached and parent not in set_nodes for parent in node.parents]] = 0
        finding, is_groundless = _describe_distances(fitted, coverage, distances)
        if is_groundless and not allow:
            raise BeyondData(f"{finding} {_REMEDY}")
        if finding:
            warnings.append(finding)
    return warnings


def _describe_outlying_parents(fitted: FittedMechanism, parents: list[Tensor]) -> list[str]:
    """Return a warning, if one is due, for a mechanism of format 1 or 2, which kept only its parents' spread."""
    features = Inputs.from_arrays(fitted.parents, fitted.arrays)(parents, len(parents[0]))
    if (features.abs() > _MAX_DEVIATIONS).any(0).double().mean() <= _MIN_SHARE:
        return []
    return [f"The intervention takes the parents of {fitted.child.name!r} far beyond their data, so it is a guess."]


def _describe_distances(fitted: FittedMechanism, coverage: Coverage, distances: Distances) -> tuple[str, bool]:
    """Return the most serious finding about one mechanism, if any, and whether its answer rests on nothing."""
    child = fitted.child.name
    is_straight = _is_straight(fitted)
    furthest = distances.beyond_range.max(axis=0)
    position = int(distances.beyond_range.sum(axis=1).argmax())
    lowest, highest = coverage.limits[position]
    parent = f"{fitted.parents[position].name!r} beyond its data, which run from {lowest:.3g} to {highest:.3g}"
    parents = quote_names(parent.name for parent in fitted.parents)
    combination = f"{parents} to a combination unlike any in the data"

    is_too_far = furthest > (_STRAIGHT_LIMIT if is_straight else _CURVED_LIMIT)
    is_off_pattern = distances.off_pattern > _MAX_OFF_PATTERN
    is_undetermined = is_off_pattern & (distances.uncertainty > _MAX_UNCERTAINTY) & (len(fitted.parents) > 1)
    too_far = f"So far out, nothing shows how {child!r} responds."
    undetermined = f"These move together too closely to tell their effects on {child!r} apart."
    assumed = f"There, {child!r} is assumed to go on as it does {'within' if is_straight else 'at the edge of'} them."
    findings = (
        (is_too_far, _MIN_SHARE, parent, too_far, True),
        (is_undetermined, _MIN_SHARE, combination, undetermined, True),
        (is_too_far, 0, parent, too_far, False),
        (furthest > _EDGE, _MIN_SHARE, parent, assumed, False),
        (is_off_pattern & (len(fitted.parents) > 1), _MIN_SHARE, combination, f"There, {child!r} is a guess.", False),
    )
    for mask, min_share, where, consequence, is_groundless in findings:
        if mask.mean() > min_share:
            return (
                f"In {mask.sum():,} of {len(mask):,} rows, the intervention takes {where}. {consequence}",
                is_groundless,
            )
    return "", False


def _is_straight(fitted: FittedMechanism) -> bool:
    """Return whether a mechanism is a line in the data's own units, in which no curve was found."""
    if not fitted.arrays.get("is_straight") or ATOMS_PREFIX + "centres" in fitted.arrays:
        return False
    return bool(np.isfinite(Link(*fitted.arrays["link"]).softness))
