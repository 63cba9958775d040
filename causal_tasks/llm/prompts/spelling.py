"""This module recognises variables in the names that a model writes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

from causal_tasks.names import fold_name

_WORD = re.compile(r"[^\W_]+")
_TRAILING_EXPLANATION = re.compile(r"\s*(\(.*\)|: .*| - .*)$")
# Signs tell CD4+ from CD4-, and numbers tell 1.2 from 12.
_SIGN = re.compile(r"[+<>≤≥%]|(?<=\w)[-−](?!\w)")
_NUMBER = re.compile(r"\d+")
# In a name with one of these, the order of the words is part of the meaning.
_RELATION = re.compile(r"[/÷]|\b(to|per|of|on|in|by|from|over|vs|versus|minus|before|after|ratio|not|non|no)\b")
# A shorter word may differ only by a plural, since any other slip too easily makes another word.
_MIN_MISSPELT_LENGTH = 6
_MIN_SINGULAR_LENGTH = 3
_VOWEL_BETWEEN_CONSONANTS = re.compile(r"(?<=[^\Waeiou\d_])[aeiou](?=[^\Waeiou\d_])")
# These substitutions remove the differences of British and American spellings, plurals, and doubled letters.
_SPELLING_VARIANTS = (
    (r"[ao]e(?=\w\w)", "e"),
    (r"(?<=\w{3})our", "or"),
    (r"(?<=\w{3}[iy])z", "s"),
    (r"(?<=\w{3})s$", ""),
    (r"(\D)\1", r"\1"),
)


def squash_name(name: str) -> str:
    """Return a name without letter case, spaces or punctuation. A name of punctuation alone keeps it."""
    return "".join(_split_words(name)) or fold_name(name)


class FuzzyNameMatcher:
    """This matcher finds the one known name that a text means. Where two could be meant, it finds neither.

    Args:
        names: The known names.
        descriptions: The description of each name, which a model may write in its place.
    """

    def __init__(self, names: Iterable[str], descriptions: Mapping[str, str] | None = None) -> None:
        self._names = list(names)
        self._name_set = set(self._names)
        self._descriptions = descriptions or {}

    def find_exact(self, text: str) -> str | None:
        """Return the name that differs from a text at most in letter case, spaces and punctuation."""
        if text in self._name_set:
            return text
        return self._find_unique(text, _differs_only_in_case) or self._find_unique(text, _differs_only_in_punctuation)

    def find_approximate(self, text: str) -> str | None:
        """Return the name that a text means, allowing for the ways in which models alter names.

        Apart from letter case, spaces and punctuation, the text may add an explanation, be the name's description,
        have its words in another order, or have one word spelt differently.
        """
        return (
            self.find_exact(text)
            or self.find_exact(_TRAILING_EXPLANATION.sub("", text))
            or self._find_unique(text, self._is_description)
            or self._find_unique(text, _is_reordered)
            or self._find_unique(text, _is_misspelt)
        )

    def _find_unique(self, text: str, matches: Callable[[str, str], bool]) -> str | None:
        """Return the name for which `matches(name, text)` holds, if there is exactly one."""
        candidates = [name for name in self._names if matches(name, text)]
        return candidates[0] if len(candidates) == 1 else None

    def _is_description(self, name: str, text: str) -> bool:
        words = _split_words(text)
        return bool(words) and _split_words(self._descriptions.get(name, "")) == words


def _split_words(name: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", name).casefold())


def _has_same_signs_and_numbers(name: str, text: str) -> bool:
    """Return whether a text has a name's numbers, and either all of its signs or none."""
    signs = _SIGN.findall(text)
    if signs and signs != _SIGN.findall(name):
        return False
    return _NUMBER.findall(name) == _NUMBER.findall(text)


def _differs_only_in_case(name: str, text: str) -> bool:
    return fold_name(name) == fold_name(text)


def _differs_only_in_punctuation(name: str, text: str) -> bool:
    return squash_name(name) == squash_name(text) and _has_same_signs_and_numbers(name, text)


def _is_reordered(name: str, text: str) -> bool:
    """Return whether a text has a name's words in another order, where the order does not carry meaning."""
    words = _split_words(text)
    if not words or sorted(_split_words(name)) != sorted(words):
        return False
    return _has_same_signs_and_numbers(name, text) and not _RELATION.search(" ".join((*words, name, text)))


def _is_misspelt(name: str, text: str) -> bool:
    """Return whether a text differs from a name by a slip in exactly one word."""
    name_words = _split_words(name)
    text_words = _split_words(text)
    if len(name_words) != len(text_words) or not _has_same_signs_and_numbers(name, text):
        return False
    differing = [(word, variant) for word, variant in zip(name_words, text_words, strict=True) if word != variant]
    return len(differing) == 1 and _is_harmless_slip(*differing[0])


def _is_harmless_slip(word: str, variant: str) -> bool:
    """Return whether a variant differs from a word in a way that hardly ever makes another word.

    An edit distance would not do, since one letter tells micro- from macro-, and cysteine from cystine.
    """
    if len(word) < _MIN_MISSPELT_LENGTH:
        differs_by_plural = variant == f"{word}s" or word == f"{variant}s"
        return differs_by_plural and min(len(word), len(variant)) >= _MIN_SINGULAR_LENGTH
    if _normalise_spelling(word) == _normalise_spelling(variant):
        return True
    vowels = _VOWEL_BETWEEN_CONSONANTS.finditer(word)
    return any(variant == word[: vowel.start()] + word[vowel.end() :] for vowel in vowels)


def _normalise_spelling(word: str) -> str:
    for pattern, replacement in _SPELLING_VARIANTS:
        word = re.sub(pattern, replacement, word)
    return word
