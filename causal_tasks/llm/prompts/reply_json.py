"""Finding the JSON in a reply, whatever a model wrapped it in."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from causal_tasks.llm.chat import CUT_OFF, Reply

_THOUGHTS = re.compile(r"\A.*</(?:think|thinking|reasoning)>", re.DOTALL | re.IGNORECASE)
_OPEN_THOUGHT = re.compile(r"<(?:think|thinking|reasoning)>.*", re.DOTALL | re.IGNORECASE)
_FENCE = re.compile(r"```\w*")
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")
_MOST_OBJECTS_TRIED = 500
# Numbers stay as written: in an answer they are names.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


class Unusable(Exception):
    """The reply holds no answer. The message says why, in words that the model can act on."""


def answer_in(reply: Reply, keys: Sequence[str]) -> dict[str, Any]:
    """The last object with all of `keys`. Where there is one key, its value alone will do."""
    text = _FENCE.sub("", _OPEN_THOUGHT.sub("", _THOUGHTS.sub("", reply.text))).strip()
    is_cut = reply.finish_reason == CUT_OFF
    # In a reply that was cut off, an object amid the text may be a draft.
    starts = [0] if is_cut else [found.start() for found in re.finditer(r"\{", text)][::-1][:_MOST_OBJECTS_TRIED]
    for value in (value for start in starts for value in _values_at(text, start)):
        if isinstance(value, dict):
            named = {str(name).strip().lower(): item for name, item in value.items()}
            if all(key in named for key in keys):
                return named
    if is_cut or not text:
        raise Unusable("it was cut off" if is_cut else "it was empty")
    if len(keys) == 1:
        for start in (0, text.rfind("\n[") + 1, text.find("[")):
            for value in _values_at(text, start, to_the_end=True):
                if isinstance(value, list):
                    return {keys[0]: value}
        if "{" not in text:
            return {keys[0]: text.splitlines()[-1]}
    raise Unusable(f"it had no JSON object with {' and '.join(map(json.dumps, keys))}")


def _values_at(text: str, start: int, to_the_end: bool = False) -> Iterator[Any]:
    if text[start : start + 1] not in ("{", "["):
        return
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        end = _matching_bracket(text, start)
        try:
            # YAML forgives single quotes, bare words and trailing commas. This loader builds only text and lists.
            value = yaml.load(text[start:end].translate(_STRAIGHT_QUOTES), yaml.BaseLoader) if end else None
        except (yaml.YAMLError, RecursionError):
            return
    if not to_the_end or not text[end:].strip(" .\n"):
        yield value


def _matching_bracket(text: str, start: int) -> int:
    """The position after it, or 0 if there is none or the nesting is absurd."""
    depth = 0
    for found in re.compile(r"[][{}]").finditer(text, start):
        depth += 1 if found.group() in "[{" else -1
        if not 0 < depth < 10:
            return 0 if depth else found.end()
    return 0
