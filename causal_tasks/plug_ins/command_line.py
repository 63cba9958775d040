"""This module reads a program's command line, and fills in its placeholders. No shell is ever involved."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from causal_tasks.io.yaml_files import replace_items, restore_written_text

RUN_KEY = "run"
FILES_KEY = "files"
# In a spec, a list under one of these keys is one value, and not an axis of the grid.
LIST_KEYS = (RUN_KEY, FILES_KEY, "handles")
# These keys of a spec's entry are neither paths nor parameters of the program.
_OTHER_KEYS = ("method", "label", "prior", "only", "resources", "bootstrap", "handles")
_NAME = r"[A-Za-z_]\w*(?:\.\w+)?"
_PLACEHOLDER = re.compile(rf"\{{(?P<escaped>\{{{_NAME}\}})\}}|\{{(?P<name>{_NAME})\}}")
_OPTION = re.compile(r"(?:-[\w.-]+=)?")
_NEEDS_QUOTES = re.compile(r"""[\s'"\\]|^$""")


def split_command(command: Any) -> list[str]:
    """Return the words of a command, which is a text with a shell's quotes, or a list of words.

    Raises:
        ValueError: If the command is neither, or a quote is not closed.
    """
    if isinstance(command, str):
        try:
            return shlex.split(command)
        except ValueError:
            raise ValueError("expected each quote to be closed") from None
    if not isinstance(command, list | tuple):
        raise ValueError("expected a command line, such as `Rscript search.R {table} {graph}`")
    return [_read_word(word) for word in command]


def _read_word(word: Any) -> str:
    if isinstance(word, Mapping) and list(word.values()) == [None]:
        # YAML reads a placeholder without quotes as a mapping.
        return f"{{{next(iter(word))}}}"
    if word is None or isinstance(word, Mapping | list | tuple):
        raise ValueError("expected a word at each place of the list. To sweep a value, write a placeholder there")
    return format_argument(restore_written_text(word))


def join_command(words: Iterable[str]) -> str:
    """Return the text that `split_command` reads as these words."""
    return " ".join(shlex.quote(word) if _NEEDS_QUOTES.search(word) else word for word in words)


def format_argument(value: object) -> str:
    """Return a parameter's value as a program gets it. A whole number has no decimal point."""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def list_placeholders(words: Iterable[str]) -> list[str]:
    """Return the distinct names of the placeholders in these words."""
    names = (match["name"] for word in words for match in _PLACEHOLDER.finditer(word))
    return list(dict.fromkeys(filter(None, names)))


def fill_placeholders(word: str, values: Mapping[str, str]) -> str:
    """Return the word with each placeholder replaced by its value. `{{name}}` stands for the text `{name}`."""
    return _PLACEHOLDER.sub(lambda match: match["escaped"] or values[match["name"]], word)


def split_option(word: str) -> tuple[str, str]:
    """Return the two parts of a word such as `--config=a.json`. Any other word has an empty first part."""
    match = _OPTION.match(word)
    option = match[0] if match else ""
    return option, word.removeprefix(option)


def is_program_entry(entry: Any) -> bool:
    """Return whether an entry of `methods` runs a program. A plug-in may mean something else by `run`."""
    return isinstance(entry, Mapping) and RUN_KEY in entry and ":" not in str(entry.get("method", ":"))


def map_program_paths(entry: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Return a program's entry in which each text that may be a path has been passed through `change`."""

    def change_word(word: str) -> str:
        option, text = split_option(word)
        return option + change(text) if text else word

    def change_value(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return replace_items(value, {name: change_value(key, item) for name, item in value.items()})
        if key == RUN_KEY:
            return _change_words(value, change_word)
        if isinstance(value, list | tuple):
            return [change_value(key, item) for item in value]
        return change(value) if isinstance(value, str) and value else value

    items = {key: value if key in _OTHER_KEYS else change_value(key, value) for key, value in entry.items()}
    return replace_items(entry, items)


def _change_words(command: Any, change: Callable[[str], str]) -> Any:
    """Return the command with its words changed. If none changes, or it is not valid, it stays as it was written."""
    try:
        words = split_command(command)
    except ValueError:
        return command
    changed_words = [change(word) for word in words]
    return command if changed_words == words else join_command(changed_words)
