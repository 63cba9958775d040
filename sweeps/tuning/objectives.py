"""This module reads what a study optimises, and compares settings by it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.controls.columns import ControlCounts
from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from causal_tasks.evaluation.metric_ranges import ERRORS, HIGHER_IS_BETTER, SIGNS, TRUTH_FREE
from sweeps.spec.data.source import DataSource

# Objectives map each metric's name to its sign, which is 1 if higher is better and -1 if lower is.
Objectives = Mapping[str, int]

# A table gets these if an objective needs controls, and the spec gives none.
_DEFAULT_CONTROLS = ControlCounts(decoys=3, planted=3)


def read_objectives(value: Any) -> dict[str, int]:
    """Return the sign of each objective.

    Args:
        value: A metric's name, a list of names, or a mapping of any metrics to `maximise` or `minimise`.

    Raises:
        InputError: If a direction is misspelt, or is neither given nor known.
    """
    if isinstance(value, Mapping) and value:
        return {name: _parse_direction(name, direction) for name, direction in value.items()}
    items = value if isinstance(value, list | tuple) and value else [value]
    names = [str(item) for item in items]
    for name in names:
        if name not in SIGNS:
            raise InputError(
                f"Unknown objective {name!r}. {suggest_name(name, SIGNS)} "
                "For any other metric, say which way is better: `objective: {NAME: maximise}`."
            )
    return {name: SIGNS[name] for name in names}


def _parse_direction(name: str, direction: Any) -> int:
    if not re.fullmatch("(max|min)(imi[sz]e)?", str(direction)):
        raise InputError(f"The objective {name!r} takes `maximise` or `minimise`, got {direction!r}.")
    return 1 if direction.startswith("max") else -1


def needs_truth(name: str) -> bool:
    """Return whether a metric is one of the built-in ones that are undefined without a true graph."""
    return name in (*HIGHER_IS_BETTER, *ERRORS) and name not in (*TRUTH_FREE, *CONTROL_SIGNS, "check_score")


def ensure_controls(source: DataSource, objective: str) -> DataSource:
    """Give a table the default controls if it has none, and refuse data on which that objective is undefined."""
    if source.table is None:
        raise InputError(f"{objective!r} needs a table with `controls`, but {source.name!r} is simulated. Use 'f1'.")
    counts = source.recipe.controls
    if counts is None:
        return source.add_controls(_DEFAULT_CONTROLS)
    kind = "decoys" if objective == "decoys_kept" else "planted"
    if not getattr(counts, kind):
        raise InputError(f"{objective!r} needs `{kind}` above 0 in the `controls` of {source.name!r}.")
    return source


def dominates(first: Sequence[float], second: Sequence[float], objectives: Objectives) -> bool:
    """Return whether the first values are at least as good as the second on every objective, and better on one."""
    gains = [sign * (value - rival) for value, rival, sign in zip(first, second, objectives.values(), strict=True)]
    return min(gains) >= 0 and max(gains) > 0
