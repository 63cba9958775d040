"""What a user knows about a table's columns."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from causal_tasks.io.yaml_files import read_yaml
from causal_tasks.parameters import Parameters, Text, Texts, validate


class Variables(Parameters):
    """`types` overrides what a column looks like: numeric codes that are categories, or a counter that is data.

    Nothing causes a variable in an earlier one of the `tiers`.
    """

    domain: Text | None = None
    descriptions: dict[str, Text] = Field(default_factory=dict)
    types: dict[str, Literal["continuous", "categorical"]] = Field(default_factory=dict)
    tiers: tuple[Texts, ...] = ()


def read_variables(path: Path) -> Variables:
    return validate(Variables, read_yaml(path), "the variables file")
