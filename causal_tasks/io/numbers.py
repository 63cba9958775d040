"""This module parses numbers as people write them, with decimal commas, thousands separators and percentages."""

import math
import re
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]

DASHES = ("-", "--", "–", "—")
_MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "<na>", "?", ".", *DASHES}
# This table drops the spaces and apostrophes that group digits, and turns a typographic minus into a hyphen.
_SPACING = str.maketrans({"−": "-", " ": None, "\xa0": None, "\u202f": None, "\u2009": None, "'": None, "’": None})
# The full-width digits and signs of East Asian text lie at a fixed distance from their ASCII forms.
_FULL_WIDTH = {0xFEE0 + ord(character): character for character in "0123456789+-.,%"}
# Spaces are dropped only from a cell that has them between groups of three digits, or before a percent sign.
_GROUPED_BY_SPACES = re.compile(r"[-+−]?\d{1,3}([\s'’]\d{3})*([.,]\d*)?\s?%?|'?\S+")
# Under each decimal mark, the other mark may separate thousands.
_PATTERNS = {
    mark: re.compile(rf"[-+]?(([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?%?")
    for mark, group in ((".", ","), (",", "."))
}


def is_missing(cell: str) -> bool:
    """Return whether the cell is empty, or is a usual sign of a missing value such as `NA`."""
    return cell.casefold() in _MISSING


def parse_number(cell: str, mark: DecimalMark) -> float | None:
    """Return the cell's value under the given decimal mark, or None if it is not a number written that way."""
    text = cell.translate(_FULL_WIDTH)
    if _GROUPED_BY_SPACES.fullmatch(text):
        text = text.translate(_SPACING)
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return -math.inf if text.startswith("-") else math.inf
    if not _PATTERNS[mark].fullmatch(text):
        return None
    thousands_separator = "," if mark == "." else "."
    text = text.replace(thousands_separator, "").replace(",", ".")
    if not text.endswith("%"):
        return float(text)
    percentage = text.removesuffix("%")
    if "e" in percentage.lower():
        return float(percentage) / 100
    # An exponent avoids the second rounding that a division would bring.
    return float(f"{percentage}e-2")


def detect_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """Return the decimal mark of the first cell that is a number under only one mark, or None if no cell is.

    A cell such as `1,234` is a number under both marks, and so decides nothing.
    """
    for cell in cells:
        if "." in cell or "," in cell:
            fits_point = parse_number(cell, ".") is not None
            fits_comma = parse_number(cell, ",") is not None
            if fits_point != fits_comma:
                return "." if fits_point else ","
    return None
