"""This module loads a plug-in by its name, `package.module:name`.

A plug-in's files are read once. That reading is hashed into trials' keys, and it is also what workers run.
"""

import importlib
import logging
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from causal_tasks.errors import InputError
from causal_tasks.plug_ins.finder import SourceFinder
from causal_tasks.plug_ins.hashing import hash_modules, normalise_code
from causal_tasks.plug_ins.sources import OWN_PACKAGES, Source, Sources, find_file, read_sources
from causal_tasks.runtime.global_generators import seed_global_generators

SLOW_IMPORT_SECONDS = 10


class _Reading(NamedTuple):
    """A `_Reading` holds the folder in which a plug-in was looked for, and the sources that were read."""

    folder: str | None
    sources: Sources


_logger = logging.getLogger(__name__)
_lock = threading.RLock()
# The keys are the names of the plug-ins' modules.
_readings: dict[str, _Reading] = {}
# In a worker, this holds the finder of the code that its driver read.
_worker_finders: list[SourceFinder] = []


def import_plug_in(name: str, kind: str, folder: str | None = None) -> Any:
    """Return what a name of the form `module:attribute` stands for.

    Args:
        name: The plug-in's name.
        kind: The word for the plug-in in an error, such as `method`.
        folder: A folder to search for the module, ahead of the current one.

    Raises:
        InputError: If the plug-in cannot be imported.
    """
    module, _, attribute = name.partition(":")
    try:
        return getattr(_import_module(module, folder), attribute)
    except SystemExit as error:
        raise InputError(
            f"Cannot import the {kind} {name!r}: it called sys.exit({error.code!r}). "
            'Put the code that is meant for a script under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        raise InputError(f"Cannot import the {kind} {name!r}: {type(error).__name__}: {error}") from None


def import_function(name: str, kind: str, folder: str | None = None) -> Any:
    """Import a plug-in as `import_plug_in` does, and raise `InputError` unless it can be called."""
    function = import_plug_in(name, kind, folder)
    if not callable(function):
        raise InputError(f"The {kind} {name!r} must be a function, got {type(function).__name__}.")
    return function


def _import_module(module: str, folder: str | None) -> ModuleType:
    if module.partition(".")[0] in (*OWN_PACKAGES, "__main__"):
        return importlib.import_module(module)
    with _lock:
        if folder and folder not in sys.path:
            sys.path.append(folder)
        is_read = module in _readings and folder in (None, _readings[module].folder)
        if module in sys.modules and (is_read or _worker_finders):
            return importlib.import_module(module)
        if _worker_finders:
            return _run_import(module)
        return _read_and_import(module, folder)


def _read_and_import(module: str, folder: str | None) -> ModuleType:
    """Read a plug-in's files afresh, and import it from what was read. The caller holds the lock."""
    _readings.pop(module, None)
    importlib.invalidate_caches()
    sources = read_sources(module, folder, collect_sources())
    finder = SourceFinder(sources)
    finder.unload_outdated_modules()
    finder.order_search_path()
    # The finder serves only this import, so that the user's own `importlib.reload` still reads the disk.
    sys.meta_path.insert(0, finder)
    try:
        loaded = _run_import(module)
    finally:
        sys.meta_path.remove(finder)
    _readings[module] = _Reading(folder, sources)
    return loaded


def _run_import(module: str) -> ModuleType:
    """Import a module with the global generators seeded, and warn if that takes long."""
    message = "Still importing %r after %d s. If that does not end, check the code at its top level."
    timer = threading.Timer(SLOW_IMPORT_SECONDS, _logger.warning, (message, module, SLOW_IMPORT_SECONDS))
    timer.daemon = True
    timer.start()
    try:
        # Random numbers that the module draws as it loads must be the same in every worker.
        with seed_global_generators(0, "import"):
            return importlib.import_module(module)
    finally:
        timer.cancel()


def hash_source(name: str) -> str:
    """Return the hash of an imported plug-in's module and of the user's modules that it imports.

    Comments and formatting do not count. The hash is empty if the module has no file, as in a notebook.
    """
    module = name.partition(":")[0]
    reading = _readings.get(module)
    sources = dict(reading.sources) if reading else read_sources(module, folder=None, already_read={})
    if module in sources:
        return hash_modules(sources.pop(module).content, sources)
    script = getattr(sys.modules[module], "__file__", None)
    return hash_modules(Path(script).read_bytes(), sources) if script else ""


def forget_sources() -> None:
    """Forget the sources, so that each plug-in is read again on its next use, and imported again if it was edited."""
    with _lock:
        _readings.clear()


def collect_sources() -> dict[str, Source]:
    """Return the sources of all plug-ins that were imported since `forget_sources`."""
    with _lock:
        return {name: source for reading in _readings.values() for name, source in reading.sources.items()}


def install_sources(sources: Sources) -> None:
    """Make this worker import plug-ins from the given sources from now on.

    Raises:
        InputError: If an installed or compiled module, which must be imported from the disk, differs on this node.
    """
    with _lock:
        finder = SourceFinder(sources)
        importlib.invalidate_caches()
        for name in sources.keys() - finder.sources.keys():
            path = sources[name].path if sources[name].path.exists() else find_file(name)
            if path and path.read_bytes() != sources[name].content:
                raise InputError(f"{path} differs from the {name!r} that the sweep was planned with.")
        while _worker_finders:
            sys.meta_path.remove(_worker_finders.pop())
        finder.unload_outdated_modules()
        finder.order_search_path()
        sys.meta_path.insert(0, finder)
        _worker_finders.append(finder)


def has_installed_sources() -> bool:
    """Return whether this is a worker that runs plug-ins."""
    return any(finder.sources for finder in _worker_finders)


def find_edited_file() -> Path | None:
    """Return a file of this worker's plug-ins that now differs from the code that it runs, if there is one."""
    for finder in _worker_finders:
        for source in finder.sources.values():
            if source.path.exists() and normalise_code(source.path.read_bytes()) != normalise_code(source.content):
                return source.path
    return None
