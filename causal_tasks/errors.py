"""This module defines the one exception for bad input, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_NAMES_SHOWN = 12


class InputError(ValueError):
    """An `InputError` reports bad input.

    Its message names the cause and the fix, and is meant to be shown without a traceback.

    Example:
        >>> causal_tasks.discover(frame, method="pcc")
        Traceback (most recent call last):
        causal_tasks.errors.InputError: Unknown method 'pcc'. Did you mean 'pc'?
    """


def count_shown(total: int, limit: int) -> int:
    """Return how many of a list's `total` items to show, if a long list is cut to `limit`.

    One item over the limit is shown too, since "and 1 more" would take its place and say less.
    """
    return total if total <= limit + 1 else limit


def quote_names(names: Iterable[object]) -> str:
    """Return the names in quotes and separated by commas, for a message. A long list is cut short."""
    quoted_names = [repr(str(name)) for name in names]
    shown = count_shown(len(quoted_names), _MAX_NAMES_SHOWN)
    listing = ", ".join(quoted_names[:shown])
    if len(quoted_names) > shown:
        return f"{listing} and {len(quoted_names) - shown} more"
    return listing


def suggest_name(wrong: str, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the valid name nearest to `wrong`, or lists the valid names if none is near."""
    names_by_folded = {name.casefold(): name for name in valid}
    if not names_by_folded:
        return "There are none to choose from."
    if nearest := get_close_matches(wrong.casefold(), names_by_folded, n=1):
        return f"Did you mean {names_by_folded[nearest[0]]!r}?"
    return f"Choose from {quote_names(names_by_folded.values())}."


def shorten_text(text: str, max_length: int) -> str:
    """Cut the middle out of a text that is over the given length, and replace what UTF-8 cannot encode."""
    if len(text) > max_length:
        start = text[: max_length // 2]
        end = text[-max_length // 2 :]
        text = f"{start} [{len(text) - max_length:,} characters cut] {end}"
    return text.encode(errors="replace").decode()
