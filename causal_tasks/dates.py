"""This module checks and compares dates that may be known only to the year or the month."""

import re
from typing import Annotated

from pydantic import AfterValidator

from causal_tasks.parameters import Text

_DATE = re.compile(r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?")


def is_date(text: str) -> bool:
    """Return whether the text has the form YYYY, YYYY-MM or YYYY-MM-DD."""
    return bool(_DATE.fullmatch(text))


def _check_date(text: str) -> str:
    if not is_date(text):
        raise ValueError("expected a date like 2024, 2024-06 or 2024-06-30")
    return text


Date = Annotated[Text, AfterValidator(_check_date)]


def is_later(first: str, second: str) -> bool | None:
    """Return whether the first date is after the second, or None if they are too coarse to tell (2023-10 and 2023)."""
    shared_length = min(len(first), len(second))
    if first[:shared_length] == second[:shared_length]:
        return None
    return first > second
