"""This module reads Tetrad's knowledge files, which hold tiers and required and forbidden edges."""

import re
from collections import defaultdict
from itertools import permutations, product
from typing import Literal, NamedTuple

from causal_tasks.errors import InputError
from causal_tasks.names import WILDCARD
from causal_tasks.priors.combination import forbid_edges_into_earlier_tiers
from causal_tasks.priors.prior import Belief

_OPENING = re.compile(r"(?i)(\s|//.*)*(/knowledge|addtemporal|tierstructure|forbiddirect|requiredirect)\s")
_SECTIONS = ("addtemporal", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup")
_TIER_LABEL = re.compile(r"(\d+)([*-]*)")
_LABEL_AND_NAMES = re.compile(r"([^\s,]+)(.*)")
_NAME = re.compile(r'"([^"]*)"|([^\s,]+)')
# Under the heading "/knowledge comma", names may hold spaces.
_NAME_BEFORE_COMMA = re.compile(r'"([^"]*)"|([^\s,][^,]*)')


class _Line(NamedTuple):
    number: int
    words: list[str]


def is_knowledge(text: str) -> bool:
    """Return whether a text begins as a knowledge file does."""
    return bool(_OPENING.match(text))


def parse_knowledge(text: str) -> list[Belief]:
    """Return a knowledge file's tiers and its required and forbidden edges as constraints. Names may hold wildcards.

    Raises:
        InputError: If the text is not valid. The message names the line at fault.
    """
    sections, orderings = _split_sections(text)
    constraints = []
    for ordering in orderings:
        constraints += _parse_tiers(ordering)
    constraints += _parse_edges(sections["forbiddirect"], sections["forbiddengroup"], "forbidden")
    constraints += _parse_edges(sections["requiredirect"], sections["requiredgroup"], "required")
    return constraints


def _split_sections(text: str) -> tuple[dict[str, list[_Line]], list[list[_Line]]]:
    """Return the lines of each section by its heading, and the lines of each ordering into tiers.

    The first ordering is that of `addtemporal`. Each `tierstructure` starts another, independent of the others.
    """
    sections: dict[str, list[_Line]] = {name: [] for name in _SECTIONS}
    orderings = [sections["addtemporal"]]
    current_section = None
    name_pattern = _NAME
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        words = line.lower().replace(",", " ").split()
        if not words or words[0].startswith("//"):
            continue
        keyword, *arguments = words
        if keyword == "/knowledge":
            name_pattern = _NAME_BEFORE_COMMA if "comma" in arguments else _NAME
        elif keyword in sections and not arguments:
            current_section = sections[keyword]
        elif keyword == "tierstructure":
            current_section = []
            orderings.append(current_section)
        elif current_section is None:
            raise InputError(f"line {number}: expected a section such as `addtemporal`, got {line!r}.")
        else:
            is_tier = any(current_section is ordering for ordering in orderings)
            current_section.append(_Line(number, _split_line(line, name_pattern, is_tier)))
    return sections, orderings


def _split_line(line: str, name_pattern: re.Pattern[str], is_tier: bool) -> list[str]:
    """Return the names on a line, after the tier's label if the line is a tier."""
    words = []
    # A space follows a tier's label, even where commas separate the names.
    tier_match = _LABEL_AND_NAMES.match(line) if is_tier else None
    if tier_match:
        label, line = tier_match.groups()
        words.append(label)
    words += [quoted_name or plain_name.strip() for quoted_name, plain_name in name_pattern.findall(line)]
    return words


def _parse_tiers(lines: list[_Line]) -> list[Belief]:
    """Return the edges that one ordering forbids.

    After a tier's number, `*` forbids edges within the tier, and `-` lets the tier cause only the next one.
    """
    members: dict[int, list[str]] = defaultdict(list)
    flags: dict[int, str] = defaultdict(str)
    tier_numbers: dict[str, int] = {}
    for line_number, (label, *names) in lines:
        label_match = _TIER_LABEL.fullmatch(label)
        if not label_match:
            raise InputError(f"line {line_number}: a tier starts with its number, got {label!r}.")
        tier = int(label_match[1])
        for name in names:
            first_tier = tier_numbers.setdefault(name, tier)
            if first_tier != tier:
                raise InputError(f"line {line_number}: {name!r} is in tiers {first_tier} and {tier}. Keep it in one.")
        members[tier] = list(dict.fromkeys([*members[tier], *names]))
        flags[tier] += label_match[2]

    flagged_pairs: list[tuple[str, ...]] = []
    for tier, names in members.items():
        if "*" in flags[tier]:
            flagged_pairs += permutations(names, 2)
            # A pattern stands for several columns, which may not cause each other either.
            flagged_pairs += [(name, name) for name in names if WILDCARD in name]
        if "-" in flags[tier]:
            beyond_next_tier = [name for name, other_tier in tier_numbers.items() if other_tier > tier + 1]
            flagged_pairs += product(names, beyond_next_tier)
    constraints = forbid_edges_into_earlier_tiers(members[tier] for tier in sorted(members))
    constraints += [Belief(cause, effect, 0, "forbidden") for cause, effect in flagged_pairs]
    return constraints


def _parse_edges(
    edge_lines: list[_Line], group_lines: list[_Line], constraint: Literal["required", "forbidden"]
) -> list[Belief]:
    """Return the constraints on single edges, and on groups, each a line of causes and then a line of effects."""
    pairs = []
    for number, words in edge_lines:
        if len(words) != 2:
            raise InputError(f"line {number}: expected a cause and an effect, got {len(words)} names.")
        pairs.append((words[0], words[1]))
    if len(group_lines) % 2:
        raise InputError(f"line {group_lines[-1].number}: a group's causes need a line of effects after them.")
    for causes, effects in zip(group_lines[::2], group_lines[1::2], strict=True):
        pairs += product(causes.words, effects.words)
    return [Belief(cause, effect, None, constraint) for cause, effect in pairs if cause != effect or WILDCARD in cause]
