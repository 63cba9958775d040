"""This module prints the answers of `check` and `effect`, and prepares frames for JSON."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import pandas as pd

from sweeps.cli.printing.advice import replace_keywords_with_flags
from sweeps.cli.printing.output import write, write_json

if TYPE_CHECKING:
    from causal_tasks.effects.checks.checking import Check
    from causal_tasks.effects.result import Effect


def write_answer(answer: "Check | Effect", output_format: str) -> None:
    """Write the answer in the format `text` or `json`."""
    if output_format == "text":
        write(f"{replace_keywords_with_flags(str(answer))}\n")
        return
    fields = {}
    for name, value in vars(answer).items():
        fields[name] = list_json_rows(value) if isinstance(value, pd.DataFrame) else value
    write_json(fields)


def list_json_rows(frame: pd.DataFrame) -> list[dict[Hashable, Any]]:
    """Return a dictionary for each row, with None for a missing value, since JSON has no NaN."""
    rows: list[dict[Hashable, Any]] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return rows
