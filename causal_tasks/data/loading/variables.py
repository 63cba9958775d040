"""This module reads what a user knows about a table's columns."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from causal_tasks.io.yaml_files import read_yaml
from causal_tasks.parameters import Parameters, Text, Texts, validate


class Variables(Parameters):
    """`Variables` holds what a user knows about a table's columns.

    Args:
        domain: The subject that the table is about.
        descriptions: The meaning of each column.
        types: Types that override what a column looks like, as for numeric codes that are categories, or a counter
            that is data.
        tiers: Groups of variables in causal order. No variable causes one in an earlier tier.
    """

    domain: Text | None = None
    descriptions: dict[str, Text] = Field(default_factory=dict)
    types: dict[str, Literal["continuous", "categorical"]] = Field(default_factory=dict)
    tiers: tuple[Texts, ...] = ()


def read_variables(path: Path) -> Variables:
    """Read and check a YAML file that describes a table's variables."""
    return validate(Variables, read_yaml(path), "the variables file")
