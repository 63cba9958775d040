"""This module recognises credentials among an LLM's settings.

Settings are stored and shared, so they may only name the environment variable that holds a credential.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from causal_tasks.errors import InputError

# This is LiteLLM's way to write "the value of this environment variable".
_VARIABLE_REFERENCE = re.compile(r"os\.environ/([A-Za-z_][A-Za-z0-9_]*)")
# These are matched against the last part of a name, in lower case and without punctuation.
_SECRET_NAME = re.compile(
    r"(key|token|auth)"
    r"|.*(authorization|secret|password|passwd|credentials?|cookie|connectionstring|bearer|jwt|heliconeauth)"
    r"|.*(api|access|secret|private|subscription|functions|virtual|master|license|account|auth|admin)key(id)?"
    r"|.*(api|access|auth|bearer|session|security|refresh|identity|ad|hf|sas|private)token(?<!padtoken)"
)
# These are bearer tokens, the keys of well-known providers, and URLs that hold a password.
_SECRET_VALUE = re.compile(
    r"(?i:bearer) [\w.~+/=-]{12,}$|(sk|xai|pplx)-[\w-]{16,}$|(hf|gsk)_\w{20,}$|AIza[\w-]{30,}$|\w+://[^/\s]*:[^/\s]*@"
)
# A shorter text could also be an ordinary word elsewhere.
MIN_SECRET_LENGTH = 12


def _is_credential(name: Any, value: Any) -> bool:
    """Return whether a setting looks like a credential, by its name or by its value."""
    if not isinstance(value, str) or not value:
        return False
    last_part = re.sub(r"[^a-z0-9]", "", str(name).rpartition(".")[2].lower())
    return bool(_SECRET_NAME.fullmatch(last_part) or _SECRET_VALUE.match(value))


def _walk_values(settings: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield each plain value at any depth, with the keys that lead to it."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from _walk_values(value, (*path, name))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from _walk_values(value, path)
    else:
        yield path, settings


def find_written_credentials(settings: Any) -> Iterator[tuple[tuple[Any, ...], str]]:
    """Yield each credential that is written out, with the keys that lead to it."""
    for path, value in _walk_values(settings):
        if path and _is_credential(path[-1], value) and not _VARIABLE_REFERENCE.fullmatch(value):
            yield path, value


def describe_written_credential(path: tuple[Any, ...]) -> str:
    """Return the advice for a credential that is written out at `path`, without repeating its value."""
    setting = ".".join(map(str, path))
    return (
        f"`{setting}` looks like a credential, and settings are stored with the results. Put it in an "
        "environment variable. Then name that in `api_key_env`, or write `os.environ/NAME` as its value in `extra_body`"
    )


def remove_credentials(extra_body: Any) -> Any:
    """Return the settings without their credentials, written or named, and without mappings that held nothing else.

    A credential does not shape a reply, so changing it, or the way that it is given, must not ask again.
    """
    if isinstance(extra_body, list):
        return list(map(remove_credentials, extra_body))
    if not isinstance(extra_body, Mapping):
        return extra_body
    kept = {}
    for name, value in extra_body.items():
        names_variable = isinstance(value, str) and _VARIABLE_REFERENCE.fullmatch(value)
        if names_variable or _is_credential(name, value):
            continue
        cleaned = remove_credentials(value)
        held_only_credentials = cleaned == {} and value != {}
        if not held_only_credentials:
            kept[name] = cleaned
    return kept


def read_credentials(extra_body: Any, secrets: set[str]) -> Any:
    """Return the settings with the value of each variable that they name, and add those values to `secrets`.

    Raises:
        InputError: If a variable is not set.
    """
    if isinstance(extra_body, Mapping):
        return {name: read_credentials(value, secrets) for name, value in extra_body.items()}
    if isinstance(extra_body, list):
        return [read_credentials(value, secrets) for value in extra_body]
    reference = _VARIABLE_REFERENCE.fullmatch(extra_body) if isinstance(extra_body, str) else None
    if reference is None:
        return extra_body
    variable = reference[1]
    value = os.environ.get(variable, "").strip()
    if not value:
        raise InputError(f"`extra_body` needs the environment variable {variable}. Set it.")
    # In a value such as "Bearer KEY", the last word is a secret by itself.
    secrets.update((value, value.split()[-1]))
    return value
