"""Variable names: matching them across files, and ordering them without regard to position."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from causal_tasks.errors import InputError, suggestion

WILDCARD = "*"


def tidy(name: object) -> str:
    """A name without stray spaces, in one Unicode form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def folded(name: str) -> str:
    return tidy(name).casefold()


def name_of_file(path: Path) -> str:
    """What to call a file's data or graph. Collections often give each a folder, and its files the same names."""
    if path.suffix.lower() == ".gz":
        path = path.with_suffix("")
    is_generic = path.stem in ("data", "graph", "network", "parameters")
    return (path.resolve().parent.name if is_generic else "") or path.stem


def canonical_order(names: Sequence[str]) -> list[int]:
    """Positions of `names` in an order that reveals neither their position nor any causal order.

    Ties in a search, and the asymmetry of KCI, are settled in this order. It ignores letter case, so retyping
    a header does not change a graph.
    """
    return sorted(range(len(names)), key=lambda i: (hashlib.sha256(folded(names[i]).encode()).digest(), names[i]))


class NameMatcher:
    """Finds a known name from another spelling: exact first, then ignoring letter case and stray spaces."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = dict.fromkeys(known)
        self._by_folded: dict[str, list[str]] = {}
        for name in self._known:
            self._by_folded.setdefault(folded(name), []).append(name)

    def find(self, name: str) -> str | None:
        if name in self._known:
            return name
        matches = self._by_folded.get(folded(name), [])
        if len(matches) > 1:
            raise InputError(f"{name!r} could mean {matches[0]!r} or {matches[1]!r}. Write it as one of them.")
        return matches[0] if matches else None

    def matching(self, pattern: str) -> list[str]:
        """The name that it is, or else those that it fits if `*` stands for any text."""
        if found := self.find(pattern):
            return [found]
        if WILDCARD not in pattern:
            return []
        fits = re.compile(".*".join(map(re.escape, re.split(r"\*+", folded(pattern))))).fullmatch
        return [name for name in self._known if fits(folded(name))]

    def require(self, name: str, named_by: str, missing_from: str) -> str:
        match = self.find(name)
        if match is None:
            raise InputError(f"{named_by} names {name!r}, which {missing_from} lacks. {suggestion(name, self._known)}")
        return match
