"""The source files that a plug-in rests on. They are read, and not run, so lazy imports count too."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path

OWN_PACKAGES = ("causal_tasks", "cluster", "dashboards", "sweeps")
_IMPORTERS = ("import_module", "__import__")


@dataclass(frozen=True)
class Source:
    """A module's file, with the content that it had when it was read."""

    path: Path
    content: bytes = field(repr=False)


# By the module's dotted name.
Sources = Mapping[str, Source]


def read_sources(module: str, folder: str | None, already_read: Sources) -> dict[str, Source]:
    """Read a module and all that it imports at any depth, leaving out other installed libraries.

    Args:
        module: Its dotted name.
        folder: Where to look first for a module that is not installed.
        already_read: These are not read again, so that two plug-ins agree on a module that they share.

    Returns:
        The sources by name. A module that has no file is not among them.
    """
    found: dict[str, Source] = {}
    home = module.partition(".")[0]
    waiting = [module]
    seen: set[str] = set()
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        if top != home and top in (*OWN_PACKAGES, *sys.stdlib_module_names):
            continue
        parent = name.rpartition(".")[0]
        waiting.append(parent)
        path = find_file(name, folder)
        if path is None or (top != home and is_installed(path)):
            continue
        earlier = already_read.get(name)
        found[name] = earlier if earlier and earlier.path == path else Source(path, path.read_bytes())
        waiting += find_imports(found[name].content, name if path.stem == "__init__" else parent)
    return found


def find_file(module: str, folder: str | None = None) -> Path | None:
    """Return a module's file without importing it. An installed module comes first, and then one in `folder`."""
    top, *within = module.split(".")
    usual = _find_usual_spec(top)
    is_library = top in (*OWN_PACKAGES, *sys.stdlib_module_names) or bool(
        usual and usual.origin and is_installed(Path(usual.origin))
    )
    beside = PathFinder.find_spec(top, [folder]) if folder and not is_library else None
    if beside and beside.origin:
        return _descend(beside, within)
    # A folder without `__init__.py` may be one part of a package, or no package at all.
    return _descend(beside, within) or _descend(usual, within)


def _find_usual_spec(top: str) -> ModuleSpec | None:
    """Ask Python's own finders. A module that is loaded already may be another plug-in of the same name."""
    for finder in sys.meta_path:
        if getattr(finder, "__module__", "").partition(".")[0] not in OWN_PACKAGES:
            with suppress(ImportError, ValueError, AttributeError):
                if spec := finder.find_spec(top, None):
                    return spec
    return getattr(sys.modules.get(top), "__spec__", None)


def _descend(spec: ModuleSpec | None, parts: list[str]) -> Path | None:
    for part in parts:
        places = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(places)) if places else None
    if spec and spec.origin and Path(spec.origin).is_file():
        return Path(spec.origin)
    return None


def is_installed(path: Path) -> bool:
    """Return whether the path belongs to Python itself or to an installed library."""
    return any(part.endswith("-packages") for part in path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))


def find_imports(code: bytes, package: str = "") -> Iterator[str]:
    """Yield each dotted name that may be a module which the code imports. Relative names need its `package`."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(code)):
            with suppress(ImportError):
                yield from (resolve_name(name, package) for name in _names(node))


def _names(node: ast.AST) -> list[str]:
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom():
            start = "." * node.level + (f"{node.module}." if node.module else "")
            return [start + alias.name for alias in node.names]
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(value=str(name)), *_]):
            return [name] if called in _IMPORTERS else []
    return []
