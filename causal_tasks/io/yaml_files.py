"""This module reads YAML as people mean it: `1e-3` is a number, `no` is a word, and each key remembers its line."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from causal_tasks.errors import InputError
from causal_tasks.io.text import read_text

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 200_000
MAX_NESTING = 20

_INTEGER = re.compile(r"[-+]?\d{1,3}(_\d{3})+|[-+]?\d{1,100}")
_FLOAT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_KEYWORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class _LocatedDict(dict[str, Any]):
    """This mapping knows where it starts and where each key is, as the words with which an error starts."""

    def __init__(self, items: Mapping[str, Any], place: str, places: Mapping[str, str]) -> None:
        super().__init__(items)
        self.place = place
        self.places = places


class _WrittenInt(int):
    """This integer remembers how it was written."""

    text: str


class _WrittenFloat(float):
    """This float remembers how it was written."""

    text: str


def restore_written_text(value: Any) -> Any:
    """Turn a number back into the text that it was written as (`007`, `1.10`), for places that expect a name."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return getattr(value, "text", str(value))
    return value


def replace_items(original: Mapping[str, Any], items: Mapping[str, Any]) -> dict[str, Any]:
    """Return a mapping of `items` that keeps the file and the lines of `original`."""
    if isinstance(original, _LocatedDict):
        return _LocatedDict(items, original.place, original.places)
    return dict(items)


def set_item(original: Mapping[str, Any], key: str, value: Any, place: str) -> dict[str, Any]:
    """Return a copy of a mapping with one key set. `locate` gives `place` for it, so it may come from another file."""
    places = original.places if isinstance(original, _LocatedDict) else {}
    return _LocatedDict({**original, key: value}, locate(original), {**places, key: place})


def locate(value: Any, *path: str) -> str:
    """Return "FILE, line N: " for the deepest known key of `path`, or "" if the value is not from a file."""
    place = value.place if isinstance(value, _LocatedDict) else ""
    for key in path:
        if isinstance(value, _LocatedDict) and key in value.places:
            place = value.places[key]
        value = value.get(key) if isinstance(value, Mapping) else None
    return place


def read_yaml(path: Path) -> Any:
    """Read a YAML file by the rules of `parse_yaml`."""
    return parse_yaml(read_text(path), str(path))


def format_yaml(value: Any) -> str:
    """Return YAML that `parse_yaml` reads back as this value, with numbers as they were written."""
    return str(yaml.serialize(_make_node(value), allow_unicode=True, width=120))


def _make_node(value: Any) -> yaml.Node:
    """Return PyYAML's node for a value. A collection that holds only scalars is written in flow style."""
    if isinstance(value, Mapping):
        pairs = [(_make_node(str(key)), _make_node(item)) for key, item in value.items()]
        is_flat = all(isinstance(node, yaml.ScalarNode) for _, node in pairs)
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=is_flat)
    if isinstance(value, list | tuple | range):
        nodes = [_make_node(item) for item in value]
        is_flat = all(isinstance(node, yaml.ScalarNode) for node in nodes)
        return yaml.SequenceNode("tag:yaml.org,2002:seq", nodes, flow_style=is_flat)
    if value is None:
        return _make_unquoted_node("null")
    if isinstance(value, bool):
        return _make_unquoted_node(str(value).lower())
    if isinstance(value, int | float):
        return _make_unquoted_node(restore_written_text(value))
    text = str(value)
    needs_quotes = _parse_plain_scalar(text) != text
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style='"' if needs_quotes else None)


def _make_unquoted_node(text: str) -> yaml.ScalarNode:
    """Return a scalar with the tag that PyYAML would infer, so that it writes neither a tag nor quotes."""
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
    return yaml.ScalarNode(tag, text)


def parse_yaml(text: str, file: str) -> Any:
    """Parse YAML into lists, scalars, and mappings whose lines `locate` can report.

    Args:
        text: The document.
        file: The name of its file, for messages.

    Raises:
        InputError: If the text is not valid YAML, sets a key twice, or passes a limit on size or nesting.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{file} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    # Text pasted from a web page has these in place of spaces.
    text = text.replace("\xa0", " ")
    try:
        _check_nesting(text, file)
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else "Check indentation and brackets."
        raise InputError(f"{file}{line}: not valid YAML ({error.problem}). {fix}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {str(error).splitlines()[0]}.") from None
    if root is None:
        return None
    return _ValueBuilder(file).build(root, depth=0)


def _check_nesting(text: str, file: str) -> None:
    """Check the depth on the stream of events, because building a deep tree would overflow the stack."""
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_NESTING:
            raise InputError(f"{file} is nested deeper than the limit of {MAX_NESTING} levels.")


class _ValueBuilder:
    """A `_ValueBuilder` turns PyYAML's nodes into values, and counts them, since aliases can expand without bound."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._value_count = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        """Return the value of a node that lies `depth` levels below the root."""
        self._value_count += 1
        if self._value_count > MAX_VALUES or depth > MAX_NESTING:
            raise InputError(f"{self._file} expands past the limit of {MAX_VALUES:,} values or {MAX_NESTING} levels.")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, depth)
        is_quoted_or_block = bool(getattr(node, "style", None))
        return node.value if is_quoted_or_block else _parse_plain_scalar(node.value)

    def _build_mapping(self, node: yaml.MappingNode, depth: int) -> _LocatedDict:
        items: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            line = key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise InputError(f"{self._file}, line {line}: a key must be a word, not a list or mapping.")
            # YAML reads `{alpha: 0,05}` as the two keys `alpha` and `05`.
            if key.isdigit() and value_node.value == "" and node.flow_style:
                raise InputError(f"{self._file}, line {line}: {key!r} follows a comma. Write a decimal point instead.")
            if key in lines:
                raise InputError(f"{self._file}, line {line}: {key!r} is already set on line {lines[key]}. Keep one.")
            items[key] = self.build(value_node, depth + 1)
            lines[key] = line
        places = {key: f"{self._file}, line {line}: " for key, line in lines.items()}
        merged = items.pop("<<", [])
        if not isinstance(merged, list):
            merged = [merged]
        for inherited in merged:
            if not isinstance(inherited, _LocatedDict):
                raise InputError(f"{self._file}, line {lines['<<']}: '<<' merges mappings only.")
            items = {**inherited, **items}
            places = {**inherited.places, **places}
        return _LocatedDict(items, f"{self._file}, line {node.start_mark.line + 1}: ", places)


def _parse_plain_scalar(text: str) -> Any:
    """Return the boolean, null or number that unquoted text stands for, or else the text itself."""
    if text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    number: _WrittenInt | _WrittenFloat
    if _INTEGER.fullmatch(text):
        number = _WrittenInt(text)
    elif _FLOAT.fullmatch(text):
        number = _WrittenFloat(text)
    else:
        return text
    number.text = text
    return number
