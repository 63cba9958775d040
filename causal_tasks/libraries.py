"""The installed libraries that can change a result. They are found from the code's own import statements."""

import platform
import re
import sys
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from causal_tasks.plug_ins.sources import OWN_PACKAGES, Sources, find_imports

# Parsing every module would take a second, and ours write each import on a line of its own.
_IMPORT = re.compile(r"^\s*(?:import (\w+)|from (\w+)[\w.]* import )", re.MULTILINE)
# Inputs count by their parsed content, so the libraries that only fetch or read them change no result.
_FETCHERS = ("litellm", "pooch", "requests", "sentence_transformers")
_READERS = ("chardet", "openpyxl", "PIL", "pyarrow", "pydot", "pyparsing", "pypdf", "rdata", "yaml")
_PLUMBING = ("cloudpickle", "filelock", "loky", "matplotlib", "pydantic", "rich", "threadpoolctl")


class Library(NamedTuple):
    """An installed distribution, such as scikit-learn, and the module that it is imported as."""

    name: str
    version: str
    module: str


# Those of the sweep that this process works for, once `use_libraries` was called.
_in_use: list[Library] = []


def find_libraries(plug_ins: Sources) -> list[Library]:
    """Return the installed libraries that our own methods, or those plug-ins, import."""
    theirs = {name for source in plug_ins.values() for name in find_imports(source.content)} | plug_ins.keys()
    modules = _find_own_imports() | {name.partition(".")[0] for name in theirs}
    modules -= {*OWN_PACKAGES, *_FETCHERS, *_READERS, *_PLUMBING, *sys.stdlib_module_names}
    pairs = {(name, module) for module in modules for name in _map_modules_to_distributions().get(module, ())}
    return [Library(name, find_version(name), module) for name, module in sorted(pairs)]


def use_libraries(libraries: list[Library]) -> None:
    """Take the driver's list, so that a worker need not search its installation."""
    _in_use[:] = libraries


def list_loaded_versions() -> dict[str, str]:
    """Return the versions of Python, of causal-sweeps and of the libraries that this process has imported."""
    if not _in_use:
        use_libraries(find_libraries({}))
    loaded = {library.name: library.version for library in _in_use if library.module in sys.modules}
    return {"python": platform.python_version(), "causal-sweeps": find_version("causal-sweeps"), **loaded}


@cache
def find_version(name: str) -> str:
    """Return a distribution's version without its build, since a head may have torch's CPU build and workers CUDA's."""
    return metadata.version(name).partition("+")[0]


@cache
def _find_own_imports() -> frozenset[str]:
    texts = (path.read_text(encoding="utf-8") for path in Path(__file__).parent.rglob("*.py"))
    return frozenset(plain or within for text in texts for plain, within in _IMPORT.findall(text))


@cache
def _map_modules_to_distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()
