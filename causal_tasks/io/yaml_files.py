"""YAML read as people mean it: `1e-3` is a number, `no` is a word, and every key remembers its line."""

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
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class Located(dict[str, Any]):
    """A mapping that knows where it, and each of its keys, stands in a file."""

    def __init__(self, items: Mapping[str, Any], file: str, line: int, lines: Mapping[str, int]) -> None:
        super().__init__(items)
        self.file, self.line, self.lines = file, line, lines


class _WrittenInt(int):
    text: str


class _WrittenFloat(float):
    text: str


def as_written(value: Any) -> Any:
    """Where a name is expected, turn a number back into the text it was written as (`007`, `1.10`)."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return getattr(value, "text", str(value))
    return value


def with_items(original: Mapping[str, Any], items: Mapping[str, Any]) -> dict[str, Any]:
    """A mapping of `items` that stands where `original` does."""
    if isinstance(original, Located):
        return Located(items, original.file, original.line, original.lines)
    return dict(items)


def locate(value: Any, *path: str) -> str:
    """The start of a message, "FILE, line N: ", for the deepest known key of `path`; empty if not from a file."""
    place = f"{value.file}, line {value.line}: " if isinstance(value, Located) else ""
    for key in path:
        if isinstance(value, Located) and key in value.lines:
            place = f"{value.file}, line {value.lines[key]}: "
        value = value.get(key) if isinstance(value, Mapping) else None
    return place


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path), str(path))


def yaml_text(value: Any) -> str:
    """YAML that `parse_yaml` reads back as this value, with numbers as they were written."""
    return str(yaml.serialize(_node(value), allow_unicode=True, width=120))


def _node(value: Any) -> yaml.Node:
    if isinstance(value, Mapping):
        items = [(_node(str(key)), _node(item)) for key, item in value.items()]
        is_flat = all(isinstance(item, yaml.ScalarNode) for _, item in items)
        return yaml.MappingNode("tag:yaml.org,2002:map", items, flow_style=is_flat)
    if isinstance(value, list | tuple | range):
        nodes = [_node(item) for item in value]
        is_flat = all(isinstance(item, yaml.ScalarNode) for item in nodes)
        return yaml.SequenceNode("tag:yaml.org,2002:seq", nodes, flow_style=is_flat)
    if value is None or isinstance(value, int | float):
        text = "null" if value is None else str(value).lower() if isinstance(value, bool) else as_written(value)
        # The tag that PyYAML would infer, so that it writes neither a tag nor quotes.
        return yaml.ScalarNode(yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False)), text)
    text = str(value)
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style=None if _plain_scalar(text) == text else '"')


def parse_yaml(text: str, file: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{file} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    # Text pasted from a web page has these in place of spaces.
    text = text.replace("\xa0", " ")
    try:
        depth = 0
        # Counted on the event stream, because building a deep tree overflows the stack.
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise InputError(f"{file} is nested deeper than the limit of {MAX_NESTING} levels.")
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else "Check indentation and brackets."
        raise InputError(f"{file}{line}: not valid YAML ({error.problem}). {fix}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {str(error).splitlines()[0]}.") from None
    return None if root is None else _Builder(file).build(root, 0)


class _Builder:
    def __init__(self, file: str) -> None:
        self._file = file
        self._values = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_NESTING:
            raise InputError(f"{self._file} expands past the limit of {MAX_VALUES:,} values or {MAX_NESTING} levels.")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        return node.value if getattr(node, "style", None) else _plain_scalar(node.value)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> Located:
        items: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise InputError(f"{self._file}, line {line}: a key must be a word, not a list or mapping.")
            if key.isdigit() and value_node.value == "" and node.flow_style:
                raise InputError(f"{self._file}, line {line}: {key!r} follows a comma. Write a decimal point instead.")
            if key in lines:
                raise InputError(f"{self._file}, line {line}: {key!r} is already set on line {lines[key]}. Keep one.")
            items[key], lines[key] = self.build(value_node, depth + 1), line
        merged = items.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, Located):
                raise InputError(f"{self._file}, line {lines['<<']}: '<<' merges mappings only.")
            items, lines = {**inherited, **items}, {**inherited.lines, **lines}
        return Located(items, self._file, node.start_mark.line + 1, lines)


def _plain_scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number: _WrittenInt | _WrittenFloat
    if _INTEGER.fullmatch(text):
        number = _WrittenInt(text)
    elif _FLOAT.fullmatch(text):
        number = _WrittenFloat(text)
    else:
        return text
    number.text = text
    return number
