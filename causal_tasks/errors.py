"""The one exception that means "the input is wrong", and the wording its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

_NAMES_SHOWN = 12


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and is meant to be shown without a traceback.

    Example:
        >>> causal_tasks.discover(frame, method="pcc")
        Traceback (most recent call last):
        causal_tasks.errors.InputError: Unknown method 'pcc'. Did you mean 'pc'?
    """


def quoted(names: Iterable[object]) -> str:
    """List names for a message, cutting a long list short."""
    shown = [repr(str(name)) for name in names]
    if len(shown) > _NAMES_SHOWN:
        return f"{', '.join(shown[:_NAMES_SHOWN])} and {len(shown) - _NAMES_SHOWN} more"
    return ", ".join(shown)


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """A sentence with the nearest valid name, or all of them when none is near."""
    by_folded = {name.casefold(): name for name in valid}
    nearest = get_close_matches(wrong.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {quoted(by_folded.values())}." if by_folded else "There are none to choose from."


def shortened(text: str, most: int) -> str:
    """Its start and its end, if it is longer than that, and without what UTF-8 cannot hold."""
    if len(text) > most:
        text = f"{text[: most // 2]} [{len(text) - most:,} characters cut] {text[-most // 2 :]}"
    return text.encode(errors="replace").decode()
