"""This module matches variable names across files, and orders them without regard to their position."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from causal_tasks.errors import InputError, suggest_name

WILDCARD = "*"
_GENERIC_FILE_STEMS = ("data", "graph", "network", "parameters")


def tidy(name: object) -> str:
    """Return a name without stray spaces, in Unicode's composed form (NFC)."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def fold_name(name: str) -> str:
    """Return the form in which names are compared, which ignores letter case and stray spaces."""
    return tidy(name).casefold()


def derive_name_from_path(path: Path) -> str:
    """Return the name for the data set or graph in a file.

    This is the file's stem, or its folder's name if the stem is generic, as in `asia/graph.json`. Collections often
    give each entry a folder, and use the same file names in all of them.
    """
    if path.suffix.lower() == ".gz":
        path = path.with_suffix("")
    if path.stem in _GENERIC_FILE_STEMS:
        return path.resolve().parent.name or path.stem
    return path.stem


def compute_canonical_order(names: Sequence[str]) -> list[int]:
    """Return the positions of `names`, sorted by a hash that reveals neither their position nor any causal order.

    Ties in a search, and the asymmetry of KCI, are settled in this order. The hash ignores letter case, so retyping
    a header does not change a graph.
    """

    def make_sort_key(position: int) -> tuple[bytes, str]:
        name = names[position]
        return hashlib.sha256(fold_name(name).encode()).digest(), name

    return sorted(range(len(names)), key=make_sort_key)


class NameMatcher:
    """A `NameMatcher` finds a known name from another spelling of it.

    An exact match comes first. Failing that, letter case and stray spaces are ignored.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._names_by_folded: dict[str, list[str]] = {}
        for name in self._names:
            self._names_by_folded.setdefault(fold_name(name), []).append(name)

    def find(self, name: str) -> str | None:
        """Return the known spelling of a name, or None if there is none.

        Raises:
            InputError: If the name matches several known names, and none of them exactly.
        """
        if name in self._names:
            return name
        matches = self._names_by_folded.get(fold_name(name), [])
        if len(matches) > 1:
            raise InputError(f"{name!r} could mean {matches[0]!r} or {matches[1]!r}. Write it as one of them.")
        return matches[0] if matches else None

    def find_all(self, pattern: str) -> list[str]:
        """Return the known name that the pattern spells, or else all that fit it when `*` stands for any text."""
        if match := self.find(pattern):
            return [match]
        if WILDCARD not in pattern:
            return []
        literal_parts = re.split(r"\*+", fold_name(pattern))
        expression = re.compile(".*".join(map(re.escape, literal_parts)))
        return [name for name in self._names if expression.fullmatch(fold_name(name))]

    def require(self, name: str, named_by: str, missing_from: str) -> str:
        """Return the known spelling of a name that must be present.

        Args:
            name: The name to look up.
            named_by: The subject of the error message, such as "The prior".
            missing_from: The message's words for where the known names come from, such as "the data".

        Raises:
            InputError: If no known name matches, or several do.
        """
        match = self.find(name)
        if match is None:
            raise InputError(
                f"{named_by} names {name!r}, which {missing_from} lacks. {suggest_name(name, self._names)}"
            )
        return match
