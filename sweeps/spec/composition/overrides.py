"""This module applies the values of `--set KEY=VALUE` to a spec. It never changes the spec that it is given."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.yaml_files import locate, parse_yaml, replace_items, restore_written_text, set_item
from sweeps.spec.composition.inheritance import EXTENDS_KEY

_EVERY_ENTRY = "*"
# These sections are lists of entries. An entry can be picked by the value of any of the keys here.
_NAMING_KEYS = {
    "methods": ("label", "method"),
    "datasets": ("name", "table", "tables", "scm", "graph"),
    "test_datasets": ("name", "table", "tables", "scm", "graph"),
    "fits": ("name", "graph"),
    "memorisation": ("graph",),
    "exclude": (),
}
# In these sections the user chooses the keys, so no later check could tell a misspelt one from a new one.
NAMED_SECTIONS = ("priors", "llms", "plug_ins")


class _Override(NamedTuple):
    """An `_Override` holds the value of one `--set`, and the words with which an error about it starts."""

    value: Any
    place: str


def apply_override(document: Mapping[str, Any], assignment: str) -> Mapping[str, Any]:
    """Return a spec with one value set. Later errors about that value name the option in place of a line.

    Args:
        document: The keys of the spec.
        assignment: A text such as `methods.pc.alpha=[0.01, 0.1]`. Its key has dots, and its value is YAML.

    Raises:
        InputError: If the assignment is malformed, or its key leads to no part of the spec.
    """
    key, equals, text = assignment.partition("=")
    key = key.strip()
    steps = key.split(".")
    if not equals or not all(steps):
        raise InputError(f"--set takes KEY=VALUE, such as seeds=3 or methods.pc.alpha=0.01, got {key!r}.")
    place = f"--set {key}: "
    if not text.strip():
        raise InputError(f"{place}the value is missing. To remove the key, write `null`.")
    if steps[0] == EXTENDS_KEY:
        raise InputError(f"{place}only a spec's file can say what it extends.")
    override = _Override(parse_yaml(text, f"--set {key}"), place)
    if steps[0] in NAMED_SECTIONS and len(steps) > 1:
        _check_entry_exists(document, steps[0], steps[1:], override)
    return _set_in_mapping(document, steps, override)


def _check_entry_exists(document: Mapping[str, Any], section: str, steps: Sequence[str], override: _Override) -> None:
    """Refuse to change or remove a prior or an LLM that the spec lacks. Adding a whole one is fine."""
    entries = document.get(section) or {}
    if not isinstance(entries, Mapping):
        return
    name, _ = _split_first_key(entries, steps)
    is_added_whole = len(steps) == 1 and override.value is not None
    if name not in entries and not is_added_whole:
        raise InputError(
            f"{override.place}`{section}` has no {name!r}. {suggest_name(name, entries)} "
            f"To add one, give it whole: {section}.NAME={{...}}."
        )


def _split_first_key(mapping: Mapping[str, Any], steps: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Return the key that the steps start with, and the other steps. A key that is there already may contain dots."""
    for count in range(len(steps), 1, -1):
        key = ".".join(steps[:count])
        if key in mapping:
            return key, steps[count:]
    return steps[0], steps[1:]


def _set_in_mapping(mapping: Mapping[str, Any], steps: Sequence[str], override: _Override) -> dict[str, Any]:
    key, rest = _split_first_key(mapping, steps)
    if not rest:
        return set_item(mapping, key, override.value, override.place)
    if mapping.get(key) is not None:
        return set_item(mapping, key, _set_within(mapping[key], key, rest, override), locate(mapping, key))
    if key in _NAMING_KEYS and rest[0].isdecimal():
        raise InputError(f"{override.place}the spec has no `{key}`. Give the whole list: {key}=[...].")
    return set_item(mapping, key, _set_in_mapping({}, rest, override), override.place)


def _set_within(value: Any, key: str, steps: Sequence[str], override: _Override) -> Any:
    """Return the value of `key` with the override applied at the end of the steps."""
    if not steps:
        return override.value
    if isinstance(value, Mapping):
        return _set_in_mapping(value, steps, override)
    if isinstance(value, list | tuple | range):
        return _set_in_list(list(value), key, steps, override)
    raise InputError(f"{override.place}{key!r} is a single value, so it has no {steps[0]!r} within it.")


def _set_in_list(items: list[Any], key: str, steps: Sequence[str], override: _Override) -> list[Any]:
    step, *rest = steps
    if step == _EVERY_ENTRY:
        return [_set_within(item, step, rest, override) for item in items]
    if step.isdecimal():
        position = int(step)
        if position >= len(items):
            raise InputError(f"{override.place}`{key}` has {len(items)} entries, which are numbered from 0.")
        items[position] = _set_within(items[position], step, rest, override)
        return items
    if key in _NAMING_KEYS:
        return _set_by_name(items, key, steps, override)
    # This list is an axis of the grid, so the key is set for each of its values. A null turns the setting off.
    return [None if item is None else _set_within(item, key, steps, override) for item in items]


def _set_by_name(entries: list[Any], section: str, steps: Sequence[str], override: _Override) -> list[Any]:
    """Apply the override to every entry of a section that has the name with which the steps start."""
    naming_keys = _NAMING_KEYS[section]
    names = dict.fromkeys(_list_names(entries, naming_keys))
    name, rest = _split_first_key(names, steps)
    if name not in names:
        hint = f"{suggest_name(name, names)} " if names else ""
        raise InputError(
            f"{override.place}no entry of `{section}` is called {name!r}. {hint}"
            f"An entry's number, from 0, picks it too, and {_EVERY_ENTRY} picks all."
        )

    def set_if_named(entry: Any) -> Any:
        if isinstance(entry, list | tuple):
            return [set_if_named(member) for member in entry]
        key = next((key for key in naming_keys if name in _list_names(entry, [key])), None)
        if key is None:
            return entry
        if not isinstance(entry[key], list | tuple):
            return _set_within(entry, name, rest, override)
        # An entry for several names becomes a list of entries, so that the others keep their values and their number.
        return [set_if_named(replace_items(entry, {**entry, key: choice})) for choice in entry[key]]

    return [set_if_named(entry) for entry in entries]


def _list_names(entry: Any, naming_keys: Sequence[str]) -> list[str]:
    """Return the names that an entry, or a list of entries, has under these keys."""
    if isinstance(entry, list | tuple):
        return [name for member in entry for name in _list_names(member, naming_keys)]
    if not isinstance(entry, Mapping):
        return []
    names = []
    for key in naming_keys:
        choices = entry[key] if isinstance(entry.get(key), list | tuple) else [entry.get(key)]
        names += [name for name in map(restore_written_text, choices) if isinstance(name, str)]
    return names
