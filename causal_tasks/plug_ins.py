"""A user's own methods, simulators and metrics, by `package.module:name`."""

import hashlib
import importlib
import sys
from pathlib import Path
from typing import Any

from causal_tasks.discovery.own_modules import own_modules
from causal_tasks.errors import InputError


def imported(name: str, kind: str, folder: str | None = None) -> Any:
    """What the name stands for. Its module may also lie in `folder`. `kind` is for the `InputError`."""
    module, _, attribute = name.partition(":")
    if folder and folder not in sys.path:
        sys.path.append(folder)
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise InputError(f"Cannot import the {kind} {name!r}: {type(error).__name__}: {error}") from None


def imported_function(name: str, kind: str, folder: str | None = None) -> Any:
    """As `imported`, for what must be callable."""
    if not callable(found := imported(name, kind, folder)):
        raise InputError(f"The {kind} {name!r} must be a function, got {type(found).__name__}.")
    return found


def source_hash(name: str) -> str:
    """Of its loaded module and of the user's modules that it imports; empty if it has no file."""
    sources = own_modules(module := name.partition(":")[0])
    # A notebook's `__main__` has no file, and a script's cannot be found by name.
    if not (own := sources.pop(module, None) or getattr(sys.modules[module], "__file__", None)):
        return ""
    digest = hashlib.sha256(Path(own).read_bytes())
    for other, path in sorted(sources.items()):
        if source := path.read_bytes():
            digest.update(f"\0{other}\0".encode() + source)
    return digest.hexdigest()
