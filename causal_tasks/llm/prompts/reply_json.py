"""This module finds the JSON in a reply, whatever a model has wrapped it in."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from causal_tasks.llm.chat import CUT_OFF, Reply

_FINISHED_REASONING = re.compile(r"\A.*</(?:think|thinking|reasoning)>", re.DOTALL | re.IGNORECASE)
_UNFINISHED_REASONING = re.compile(r"<(?:think|thinking|reasoning)>.*", re.DOTALL | re.IGNORECASE)
_CODE_FENCE = re.compile(r"```\w*")
_BRACKET = re.compile(r"[][{}]")
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")
# These two limits bound the time spent on a degenerate reply.
_MAX_OBJECTS_TRIED = 500
_MAX_NESTING = 9
# Numbers stay as they are written, because in an answer they may be names.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


class UnusableReply(Exception):
    """The reply holds no answer.

    The message says why, in words that the model can act on. It is sent in the next prompt, and so is part of that
    request's key: rewording it makes users pay again.
    """


def remove_reasoning(text: str) -> str:
    """Return a reply's text without the reasoning that some models write between tags."""
    return _UNFINISHED_REASONING.sub("", _FINISHED_REASONING.sub("", text))


def remove_wrapping(text: str) -> str:
    """Return a reply's text without reasoning, code fences and the space around it."""
    return _CODE_FENCE.sub("", remove_reasoning(text)).strip()


def extract_answer(reply: Reply, keys: Sequence[str]) -> dict[str, Any]:
    """Return the last JSON object in a reply that has all of `keys`, with its own keys in lower case.

    Where there is only one key, its value alone will do: a list that ends the reply, or else the reply's last line.

    Raises:
        Unusable: If the reply holds no such answer.
    """
    text = remove_wrapping(reply.text)
    is_cut_off = reply.finish_reason == CUT_OFF

    # In a reply that was cut off, an object amid the text may be a draft.
    starts = [0] if is_cut_off else [match.start() for match in re.finditer(r"\{", text)]
    for start in reversed(starts[-_MAX_OBJECTS_TRIED:]):
        value, _ = _parse_value(text, start)
        if isinstance(value, dict):
            answer = {str(name).strip().lower(): item for name, item in value.items()}
            if all(key in answer for key in keys):
                return answer

    if is_cut_off:
        raise UnusableReply("it was cut off")
    if not text:
        raise UnusableReply("it was empty")
    if len(keys) == 1:
        bare_value = _find_bare_value(text)
        if bare_value is not None:
            return {keys[0]: bare_value}
    wanted_keys = " and ".join(map(json.dumps, keys))
    raise UnusableReply(f"it had no JSON object with {wanted_keys}")


def _find_bare_value(text: str) -> list[Any] | str | None:
    """Return the list that ends a text, or else its last line if the text has no object."""
    for start in (0, text.rfind("\n[") + 1, text.find("[")):
        value, end = _parse_value(text, start)
        if isinstance(value, list) and not text[end:].strip(" .\n"):
            return value
    if "{" not in text:
        return text.splitlines()[-1]
    return None


def _parse_value(text: str, start: int) -> tuple[Any, int]:
    """Return the object or list that begins at `start` and the position after it. The value is None if none does."""
    if text[start : start + 1] not in ("{", "["):
        return None, start
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return _parse_loose_value(text, start)


def _parse_loose_value(text: str, start: int) -> tuple[Any, int]:
    """Parse a value as YAML, which forgives single quotes, bare words and trailing commas."""
    end = _find_end_of_brackets(text, start)
    if end is None:
        return None, start
    try:
        # This loader builds only text, lists and mappings, so a reply cannot run code.
        return yaml.load(text[start:end].translate(_STRAIGHT_QUOTES), yaml.BaseLoader), end
    except (yaml.YAMLError, RecursionError):
        return None, start


def _find_end_of_brackets(text: str, start: int) -> int | None:
    """Return the position after the bracket that closes the one at `start`, or None if it is missing or too deep."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket.group() in "[{" else -1
        if depth == 0:
            return bracket.end()
        if depth > _MAX_NESTING:
            return None
    return None
