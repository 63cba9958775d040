"""This module checks the entries of a spec, with errors that point to the line at fault."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import locate

# A key that is at least this similar to a required one is taken for a misspelling of it.
_MIN_SIMILARITY = 0.7


@contextmanager
def locate_errors(entry: Any, *path: str, about: str = "") -> Iterator[None]:
    """Start the message of any `InputError` in the block with the spec's line that led to it.

    Args:
        entry: A mapping of the spec.
        path: The keys that lead from that mapping to the value in question.
        about: Text to put between the line and the message.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{locate(entry, *path)}{about}{error}") from None


def require_mapping(entry: Any, section: str, example: str, document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return an entry of a section if it is a mapping, and otherwise raise an `InputError` that shows `example`."""
    if not isinstance(entry, Mapping):
        raise InputError(f"{locate(document, section)}each of `{section}` must be like {example}, got {entry!r}.")
    return entry


def require_key(entry: Mapping[str, Any], keys: Sequence[str], message: str) -> None:
    """Refuse an entry that has none of `keys`. The error names a likely misspelling, or else gives `message`."""
    if any(entry.get(key) is not None for key in keys):
        return
    for key in entry:
        if key in keys:
            continue
        if matches := get_close_matches(str(key).lower(), keys, n=1, cutoff=_MIN_SIMILARITY):
            raise InputError(f"{locate(entry, key)}unknown key {key!r}. Did you mean {matches[0]!r}?")
    raise InputError(f"{locate(entry)}{message}")
