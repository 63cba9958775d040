"""Recognising variables in the names that a model writes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

from causal_tasks.names import folded

_WORD = re.compile(r"[^\W_]+")
_GLOSS = re.compile(r"\s*(\(.*\)|: .*| - .*)$")
# What tells CD4+ from CD4-, and 1.2 from 12.
_SIGN, _NUMBER = re.compile(r"[+<>≤≥%]|(?<=\w)[-−](?!\w)"), re.compile(r"\d+")
# With one of these, the order of the words is part of the meaning.
_RELATION = re.compile(r"[/÷]|\b(to|per|of|on|in|by|from|over|vs|versus|minus|before|after|ratio|not|non|no)\b")
_SHORTEST_MISSPELT_WORD = 6
_VOWEL_BETWEEN_CONSONANTS = re.compile(r"(?<=[^\Waeiou\d_])[aeiou](?=[^\Waeiou\d_])")
# British and American spellings, doubled letters, and plurals.
_VARIANTS = (
    (r"[ao]e(?=\w\w)", "e"),
    (r"(?<=\w{3})our", "or"),
    (r"(?<=\w{3}[iy])z", "s"),
    (r"(?<=\w{3})s$", ""),
    (r"(\D)\1", r"\1"),
)


def squashed(name: str) -> str:
    """A name without letter case, spaces or punctuation."""
    return "".join(_words(name)) or folded(name)


class Speller:
    """Finds the one known name that a text means. Where two could be meant it finds neither."""

    def __init__(self, names: Iterable[str], descriptions: Mapping[str, str] | None = None) -> None:
        self._names, self._descriptions = list(names), descriptions or {}
        self._known = set(self._names)

    def same(self, text: str) -> str | None:
        """A name that differs at most in letter case, spaces and punctuation."""
        if text in self._known:
            return text
        return self._only(lambda name: folded(name) == folded(text)) or self._only(
            lambda name: squashed(name) == squashed(text) and _agree_in_signs_and_numbers(name, text)
        )

    def near(self, text: str) -> str | None:
        """Also one with a gloss added, its words in another order or one word respelt, or its description."""
        words = _words(text)
        return (
            self.same(text)
            or self.same(_GLOSS.sub("", text))
            or self._only(lambda name: bool(words) and _words(self._descriptions.get(name, "")) == words)
            or self._only(lambda name: _agree_in_signs_and_numbers(name, text) and _is_reordered(name, text))
            or self._only(lambda name: _agree_in_signs_and_numbers(name, text) and _is_misspelt(_words(name), words))
        )

    def _only(self, fits: Callable[[str], bool]) -> str | None:
        found = list(filter(fits, self._names))
        return found[0] if len(found) == 1 else None


def _words(name: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", name).casefold())


def _agree_in_signs_and_numbers(name: str, text: str) -> bool:
    """A text may leave out all of a name's signs."""
    return _SIGN.findall(text) in ([], _SIGN.findall(name)) and _NUMBER.findall(name) == _NUMBER.findall(text)


def _is_reordered(name: str, text: str) -> bool:
    words = _words(text)
    return (
        bool(words) and sorted(_words(name)) == sorted(words) and not _RELATION.search(" ".join((*words, name, text)))
    )


def _is_misspelt(known: list[str], written: list[str]) -> bool:
    """Only slips that hardly ever make another word. One letter tells micro- from macro-, and cysteine from cystine."""
    differing = [(a, b) for a, b in zip(known, written, strict=False) if a != b]
    if len(known) != len(written) or len(differing) != 1:
        return False
    ((word, slip),) = differing
    if len(word) < _SHORTEST_MISSPELT_WORD:
        return min(len(word), len(slip)) > 2 and (slip == f"{word}s" or word == f"{slip}s")
    without_a_vowel = (word[: at.start()] + word[at.end() :] for at in _VOWEL_BETWEEN_CONSONANTS.finditer(word))
    return _plainly_spelt(word) == _plainly_spelt(slip) or slip in without_a_vowel


def _plainly_spelt(word: str) -> str:
    for pattern, replacement in _VARIANTS:
        word = re.sub(pattern, replacement, word)
    return word
