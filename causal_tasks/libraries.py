"""This module lists the installed libraries that can change a result, by reading the code's import statements."""

import platform
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from causal_tasks.plug_ins.sources import OWN_PACKAGES, Sources, find_imports

# Parsing every module would take a second, and ours write each import on a line of its own.
_IMPORT = re.compile(r"^\s*(?:import (\w+)|from (\w+)[\w.]* import )", re.MULTILINE)
# A distribution lists its files one to a line, each followed by a comma.
_MODULE_OF_FILE = re.compile(r"^(\w+)(?:[./][^,\n]*)?\.(?:py|so|pyd),", re.MULTILINE)
# Inputs count by their parsed content, so the libraries that only fetch or read them change no result.
_FETCHERS = ("litellm", "pooch", "requests", "sentence_transformers")
_READERS = ("chardet", "openpyxl", "PIL", "pyarrow", "pydot", "pyparsing", "pypdf", "rdata", "yaml")
_INFRASTRUCTURE = ("cloudpickle", "filelock", "loky", "matplotlib", "pydantic", "rich", "threadpoolctl")


class Library(NamedTuple):
    """A `Library` names an installed distribution, such as scikit-learn, and the module that it is imported as."""

    name: str
    version: str
    module: str


# `use_libraries` fills this with the libraries of the sweep that this process works for.
_libraries_in_use: list[Library] = []


def find_libraries(plug_ins: Sources) -> list[Library]:
    """Return the installed libraries that our own methods, or the given plug-ins, import."""
    plug_in_imports = set(plug_ins)
    for source in plug_ins.values():
        plug_in_imports.update(find_imports(source.content))
    modules = _find_own_imports() | {name.partition(".")[0] for name in plug_in_imports}
    modules -= {*OWN_PACKAGES, *_FETCHERS, *_READERS, *_INFRASTRUCTURE, *sys.stdlib_module_names}
    distributions = _map_modules_to_distributions()
    pairs = {(each.name, module) for module in modules for each in distributions.get(module, ())}
    return [Library(name, find_version(name), module) for name, module in sorted(pairs)]


def use_libraries(libraries: list[Library]) -> None:
    """Adopt the driver's list of libraries, so that a worker need not search its installation."""
    _libraries_in_use[:] = libraries


def list_loaded_versions() -> dict[str, str]:
    """Return the versions of Python, of causal-sweeps and of the libraries that this process has imported."""
    if not _libraries_in_use:
        use_libraries(find_libraries({}))
    loaded = {library.name: library.version for library in _libraries_in_use if library.module in sys.modules}
    return {"python": platform.python_version(), "causal-sweeps": find_version("causal-sweeps"), **loaded}


@cache
def find_version(name: str) -> str:
    """Return a distribution's version without its build, since a head may have torch's CPU build and workers CUDA's."""
    return metadata.version(name).partition("+")[0]


@cache
def _find_own_imports() -> frozenset[str]:
    """Return the top-level modules that any file of `causal_tasks` imports."""
    modules = set()
    for path in Path(__file__).parent.rglob("*.py"):
        for imported, imported_from in _IMPORT.findall(path.read_text(encoding="utf-8")):
            modules.add(imported or imported_from)
    return frozenset(modules)


@cache
def _map_modules_to_distributions() -> Mapping[str, list[metadata.Distribution]]:
    """Return the distributions that hold each top-level module.

    `metadata.packages_distributions` does the same, but takes a second to make a path of every installed file.
    """
    distributions = defaultdict(list)
    for distribution in metadata.distributions():
        for module in _list_top_level_modules(distribution):
            distributions[module].append(distribution)
    return distributions


def _list_top_level_modules(distribution: metadata.Distribution) -> set[str]:
    if declared := (distribution.read_text("top_level.txt") or "").split():
        return set(declared)
    files = distribution.read_text("RECORD") or "".join(f"{path},\n" for path in distribution.files or ())
    return set(_MODULE_OF_FILE.findall(files))
