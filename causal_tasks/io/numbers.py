"""Numbers as people write them: decimal commas, thousands separators, percentages."""

import math
import re
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]

DASHES = ("-", "--", "–", "—")
_MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "<na>", "?", ".", *DASHES}
_SPACING = str.maketrans({"−": "-", " ": None, "\xa0": None, "\u202f": None, "\u2009": None, "'": None, "’": None})
_FULL_WIDTH = {0xFEE0 + ord(character): character for character in "0123456789+-.,%"}
_GROUPED_BY_SPACES = re.compile(r"[-+−]?\d{1,3}([\s'’]\d{3})*([.,]\d*)?\s?%?|'?\S+")
_PATTERNS = {
    mark: re.compile(rf"[-+]?(([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?%?")
    for mark, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def parse_number(cell: str, mark: DecimalMark) -> float | None:
    """The cell's value under one decimal mark, or None if it is not a number written that way."""
    text = cell.translate(_FULL_WIDTH)
    text = text.translate(_SPACING) if _GROUPED_BY_SPACES.fullmatch(text) else text
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return -math.inf if text.startswith("-") else math.inf
    if not _PATTERNS[mark].fullmatch(text):
        return None
    text = text.replace("," if mark == "." else ".", "").replace(",", ".")
    if text.endswith("%"):
        return float(text[:-1]) / 100 if "e" in text.lower() else float(f"{text[:-1]}e-2")
    return float(text)


def evident_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The decimal mark shown by the first cell that is a number under only one; `1,234` shows none."""
    for cell in cells:
        if "." in cell or "," in cell:
            with_point, with_comma = parse_number(cell, "."), parse_number(cell, ",")
            if (with_point is None) != (with_comma is None):
                return "." if with_comma is None else ","
    return None
