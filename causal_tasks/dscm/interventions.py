"""This module reads interventions as people write them: `age=80`, `sex=F`, or `age+=5` to change each row's value."""

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.cells import encode_column
from causal_tasks.dscm.gaps.columns import read_column
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.variables import check_can_be_set
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.names import NameMatcher, tidy

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def parse_interventions(written: Iterable[str], frame: pd.DataFrame, nodes: Iterable[str]) -> dict[str, Any]:
    """Turn written interventions into the mapping that a model takes as `do`.

    A relative change becomes a function, so that it also applies to a value that the model has to infer.

    Args:
        written: The assignments, such as `age=80` or `age+=5`.
        frame: The rows. A relative change needs a column of numbers in them.
        nodes: The names of the model's nodes.

    Raises:
        InputError: If an assignment cannot be read, or a node is set twice.
    """
    nodes = list(nodes)
    do: dict[str, Any] = {}
    for text in written:
        node, sign, value = split_assignment(text, nodes)
        if node in do:
            raise InputError(f"{node!r} is set twice. Keep one.")
        if not sign:
            do[node] = value
            continue
        column = frame[NameMatcher(frame.columns).require(node, "The model", "the table")]
        amount = pd.to_numeric(value, errors="coerce")
        if not np.isfinite(amount) or column.dtype.kind not in "iuf":
            raise InputError(f"{text!r} needs a number, and a column of numbers.")
        do[node] = partial(_change_values, sign, float(amount))
    return do


def _change_values(sign: str, amount: float, values: pd.Series) -> pd.Series:
    return _OPERATORS[sign](values, amount)


def split_assignment(text: str, names: Iterable[str]) -> tuple[str, str, str]:
    """Split an assignment into the name, the sign before the `=` (or an empty string), and the value.

    A name may itself hold `=` or end in a sign, so each `=` is tried until what precedes it is one of `names`.

    Raises:
        InputError: If the text has no `=`, or names none of `names`.
    """
    if "=" not in text:
        raise InputError(f"Expected NAME=VALUE, or a change such as NAME+=5 or NAME*=1.1, got {text!r}.")
    names = list(names)
    matcher = NameMatcher(names)
    for position, character in enumerate(text):
        if character != "=":
            continue
        left = tidy(text[:position])
        value = tidy(text[position + 1 :])
        if name := matcher.find(left):
            return name, "", value
        sign = left[-1:]
        if sign in _OPERATORS:
            name = matcher.find(tidy(left[:-1]))
            if name:
                return name, sign, value
    unknown_name = tidy(text.partition("=")[0].rstrip("+-*/ "))
    raise InputError(f"{text!r} names {unknown_name!r}, which is unknown. {suggest_name(unknown_name, names)}")


def encode_interventions(do: dict[str, Any], dataset: Dataset, description: Description) -> dict[str, np.ndarray]:
    """Return a number for each row of `dataset` and each node that is set. A category becomes its level's position.

    A relative change of a missing value is NaN.
    """
    frame = dataset.to_frame()
    numbers = {}
    for node in description.nodes:
        if node.name not in do:
            continue
        variable = read_column(dataset, node).variable
        check_can_be_set(variable)
        value = do[node.name]
        cells = pd.Series(value(frame[node.name]) if callable(value) else value, index=frame.index, dtype=object)
        numbers[node.name] = encode_column(variable, cells, "`do`", allow_gaps=True)
    return numbers


def check_interventions(written: Iterable[str], dataset: Dataset, description: Description) -> None:
    """Raise `InputError` unless the written interventions can be applied to a model of these data."""
    do = parse_interventions(written, dataset.to_frame(), description.names)
    encode_interventions(do, dataset, description)
