"""What a study optimises, and how settings are compared by it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.controls.metric_names import CONTROL_SIGNS
from causal_tasks.evaluation.metric_ranges import ERRORS, HIGHER_IS_BETTER, SIGNS, TRUTH_FREE

# Each metric's name, with 1 if higher is better and -1 if lower is.
Objectives = Mapping[str, int]


def read_objectives(given: Any) -> dict[str, int]:
    """From a metric's name, a list of names, or a mapping of any metrics to `maximise` or `minimise`."""
    if isinstance(given, Mapping) and given:
        for name, direction in given.items():
            if not re.fullmatch("(max|min)(imi[sz]e)?", str(direction)):
                raise InputError(f"The objective {name!r} takes `maximise` or `minimise`, got {direction!r}.")
        return {name: 1 if direction.startswith("max") else -1 for name, direction in given.items()}
    names = [str(name) for name in (given if isinstance(given, list | tuple) and given else [given])]
    for name in names:
        if name not in SIGNS:
            raise InputError(
                f"Unknown objective {name!r}. {suggest_name(name, SIGNS)} "
                "For any other metric, say which way is better: `objective: {NAME: maximise}`."
            )
    return {name: SIGNS[name] for name in names}


def needs_truth(name: str) -> bool:
    return name in (*HIGHER_IS_BETTER, *ERRORS) and name not in (*TRUTH_FREE, *CONTROL_SIGNS, "check_score")


def dominates(first: Sequence[float], second: Sequence[float], objectives: Objectives) -> bool:
    gains = [sign * (a - b) for a, b, sign in zip(first, second, objectives.values(), strict=True)]
    return min(gains) >= 0 and max(gains) > 0
