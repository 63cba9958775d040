"""This module lists the mechanisms that are tried for a table column, of which the validation rows choose one."""

import math
from dataclasses import replace

import numpy as np

from causal_tasks.dscm.family import Family
from causal_tasks.dscm.mechanisms.columns import split_variable
from causal_tasks.dscm.training.parts import Part
from causal_tasks.errors import InputError

_MIN_HURDLE_ROWS = 10


def list_candidates(family: Family) -> list[list[Part]]:
    """Return the parts of each mechanism that could model a table column, the simpler mechanism first.

    Whole numbers that may be codes are ordered or unordered. Atoms at the bounds come from cutting a flow off there, or
    from a hurdle model, whose parts are a classifier and a flow.
    """
    variable = family.child.variable
    values = family.child.values
    every_row = np.ones(len(values), dtype=bool)
    may_compare = bool(family.parents) and family.training.form == "flow"
    if variable.ordered is None:
        orders = (True, False) if may_compare else (False,)
        return [[Part(family, replace(variable, ordered=ordered), values, every_row)] for ordered in orders]
    support = variable.support
    bounds = {bound for bound in (support.lower, support.upper) if math.isfinite(bound)}
    is_discrete = bool(support.step or support.values)
    candidates = []
    if not support.atoms or is_discrete or set(support.atoms) == bounds:
        candidates.append([Part(family, variable, values, every_row)])
    if support.atoms and (family.training.form == "flow" or not candidates):
        candidates += _list_hurdle(family, is_optional=bool(candidates))
    return candidates


def _list_hurdle(family: Family, is_optional: bool) -> list[list[Part]]:
    """Return the hurdle model as a list of one, or none if it is optional and has too few rows."""
    variable = family.child.variable
    values = family.child.values
    chooser, rest = split_variable(variable)
    classes = (values[:, None] == np.array(variable.support.atoms)) @ np.arange(1.0, len(chooser.levels))
    training, validation, _ = family.split().select(classes == 0)
    if is_optional and (len(training) < _MIN_HURDLE_ROWS or not len(validation)):
        return []
    if len(training) + len(validation) < 2:
        raise InputError(
            f"{variable.name!r} nearly always takes one of the values {variable.support.atoms}, so too few rows are "
            "left to fit its other values. Make it a category."
        )
    return [
        [Part(family, chooser, classes, np.ones(len(values), dtype=bool)), Part(family, rest, values, classes == 0)]
    ]
