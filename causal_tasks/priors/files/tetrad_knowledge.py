"""Tetrad's knowledge files."""

import re
from itertools import permutations, product
from typing import Literal

from causal_tasks.errors import InputError
from causal_tasks.priors.combination import against_tiers
from causal_tasks.priors.prior import Belief

_OPENING = re.compile(r"(?i)(\s|//.*)*(/knowledge|addtemporal|tierstructure|forbiddirect|requiredirect)\s")
_SECTIONS = ("addtemporal", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup")
_TIER = re.compile(r"(\d+)([*-]*)")
_NAME = re.compile(r'"([^"]*)"|([^\s,]+)')
# Under the heading "/knowledge comma", names may hold spaces.
_NAME_BEFORE_COMMA = re.compile(r'"([^"]*)"|([^\s,][^,]*)')
_TIER_AND_NAMES = re.compile(r"([^\s,]+)(.*)")

_Line = tuple[int, list[str]]


def is_knowledge(text: str) -> bool:
    """Whether a file's text begins as one of these does."""
    return bool(_OPENING.match(text))


def parse_knowledge(text: str) -> list[Belief]:
    """Its tiers and its required and forbidden edges, as constraints. Names may hold wildcards.

    Raises:
        InputError: Naming the line at fault.
    """
    sections: dict[str, list[_Line]] = {name: [] for name in _SECTIONS}
    # Each ordering is independent of the others. The first is that of `addtemporal`.
    orderings = [sections["addtemporal"]]
    current = None
    name_pattern = _NAME
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        first, *rest = line.lower().replace(",", " ").split() or [""]
        if not first or first.startswith("//"):
            continue
        if first == "/knowledge":
            name_pattern = _NAME_BEFORE_COMMA if "comma" in rest else _NAME
        elif first in sections and not rest:
            current = sections[first]
        elif first == "tierstructure":
            current = []
            orderings.append(current)
        elif current is None:
            raise InputError(f"line {number}: expected a section such as `addtemporal`, got {line!r}.")
        else:
            is_tier = any(current is ordering for ordering in orderings)
            current.append((number, _split(line, name_pattern, is_tier)))
    return [
        *(belief for ordering in orderings for belief in _of_tiers(ordering)),
        *_of_edges(sections["forbiddirect"], sections["forbiddengroup"], "forbidden"),
        *_of_edges(sections["requiredirect"], sections["requiredgroup"], "required"),
    ]


def _split(line: str, name_pattern: re.Pattern[str], is_tier: bool) -> list[str]:
    """A space follows a tier's number, even where commas separate the names."""
    tier = _TIER_AND_NAMES.match(line) if is_tier else None
    names = [quoted or plain.strip() for quoted, plain in name_pattern.findall(tier[2] if tier else line)]
    return [tier[1], *names] if tier else names


def _of_tiers(lines: list[_Line]) -> list[Belief]:
    """After a tier's number, `*` forbids edges within it, and `-` lets it cause only the next tier."""
    tiers: dict[int, list[str]] = {}
    marks: dict[int, str] = {}
    seen: dict[str, int] = {}
    for number, (label, *names) in lines:
        if not (found := _TIER.fullmatch(label)):
            raise InputError(f"line {number}: a tier starts with its number, got {label!r}.")
        tier = int(found[1])
        for name in (name for name in names if seen.setdefault(name, tier) != tier):
            raise InputError(f"line {number}: {name!r} is in tiers {seen[name]} and {tier}. Keep it in one.")
        tiers[tier], marks[tier] = [*dict.fromkeys([*tiers.get(tier, ()), *names])], marks.get(tier, "") + found[2]
    pairs: list[tuple[str, ...]] = []
    for tier, names in tiers.items():
        if "*" in marks[tier]:
            pairs += [*permutations(names, 2), *((name, name) for name in names if "*" in name)]
        if "-" in marks[tier]:
            pairs += product(names, [name for name, other in seen.items() if other > tier + 1])
    return [*against_tiers(tiers[tier] for tier in sorted(tiers)), *(Belief(a, b, 0, "forbidden") for a, b in pairs)]


def _of_edges(edges: list[_Line], groups: list[_Line], constraint: Literal["required", "forbidden"]) -> list[Belief]:
    for number, words in edges:
        if len(words) != 2:
            raise InputError(f"line {number}: expected a cause and an effect, got {len(words)} names.")
    if len(groups) % 2:
        raise InputError(f"line {groups[-1][0]}: a group's causes need a line of effects after them.")
    pairs = [pair for (_, a), (_, b) in zip(groups[::2], groups[1::2], strict=True) for pair in product(a, b)]
    return [Belief(a, b, None, constraint) for a, b in (*(words for _, words in edges), *pairs) if a != b or "*" in a]
