"""Interventions as people write them: `age=80`, `sex=F`, or relative to each row's own value, `age+=5`."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.cells import numbers_in
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.variables import column_of
from causal_tasks.errors import InputError, suggestion
from causal_tasks.names import NameMatcher, tidy

_RELATIVE = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def interventions(written: Iterable[str], frame: pd.DataFrame, nodes: Iterable[str]) -> dict[str, Any]:
    """What to pass as `do`, for the rows of `frame`."""
    nodes, found = list(nodes), {}
    for text in written:
        node, sign, value = split_assignment(text, nodes)
        if node in found:
            raise InputError(f"{node!r} is set twice. Keep one.")
        found[node] = value
        if sign:
            column = frame[NameMatcher(frame.columns).require(node, "The model", "the table")]
            amount = pd.to_numeric(value, errors="coerce")
            if not np.isfinite(amount) or column.dtype.kind not in "iuf":
                raise InputError(f"{text!r} needs a number, and a column of numbers.")
            found[node] = _RELATIVE[sign](column, float(amount))
    return found


def split_assignment(text: str, names: Iterable[str]) -> tuple[str, str, str]:
    """The name, any sign before the `=`, and the value. A name may itself hold `=`, or end in a sign."""
    names = list(names)
    matcher = NameMatcher(names)
    for at in (at for at, character in enumerate(text) if character == "="):
        left, value = tidy(text[:at]), tidy(text[at + 1 :])
        if name := matcher.find(left):
            return name, "", value
        if left[-1:] in _RELATIVE and (name := matcher.find(tidy(left[:-1]))):
            return name, left[-1], value
    if "=" not in text:
        raise InputError(f"Expected NAME=VALUE, or a change such as NAME+=5 or NAME*=1.1, got {text!r}.")
    wrong = tidy(text.partition("=")[0].rstrip("+-*/ "))
    raise InputError(f"{text!r} names {wrong!r}, which is unknown. {suggestion(wrong, names)}")


def as_numbers(do: dict[str, Any], dataset: Dataset, description: Description) -> dict[str, np.ndarray]:
    """One for each row of `dataset`, with a category as its level's position."""
    numbers = {}
    for node in (node for node in description.nodes if node.name in do):
        if (variable := column_of(dataset, node).variable).shape:
            raise InputError(f"The image {node.name!r} cannot be set. Intervene on its causes.")
        numbers[node.name] = numbers_in(variable, pd.Series(do[node.name], range(dataset.rows), object), "`do`")
    return numbers


def check_interventions(written: Iterable[str], dataset: Dataset, description: Description) -> None:
    as_numbers(interventions(written, dataset.to_frame(), description.names), dataset, description)
