"""This module finds the source files that a plug-in needs. It parses and never runs them, so lazy imports count."""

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
_IMPORT_FUNCTIONS = ("import_module", "__import__")


@dataclass(frozen=True)
class Source:
    """A `Source` holds the path of a module's file, and the content that it had when it was read."""

    path: Path
    content: bytes = field(repr=False)


# The keys are the modules' dotted names.
Sources = Mapping[str, Source]


def read_sources(module: str, folder: str | None, already_read: Sources) -> dict[str, Source]:
    """Read a module and all that it imports at any depth, leaving out other installed libraries.

    Args:
        module: The module's dotted name.
        folder: The folder to search first for a module that is not installed.
        already_read: Sources that are not read again, so that two plug-ins agree on a module that they share.

    Returns:
        The sources by name. A module that has no file is not among them.
    """
    sources: dict[str, Source] = {}
    plug_in_package = module.partition(".")[0]
    pending = [module]
    seen: set[str] = set()
    while pending:
        name = pending.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        top_level = name.partition(".")[0]
        is_other_package = top_level != plug_in_package
        if is_other_package and _is_own_or_standard(top_level):
            continue
        parent = name.rpartition(".")[0]
        pending.append(parent)
        path = find_file(name, folder)
        if path is None or (is_other_package and is_installed(path)):
            continue
        source = already_read.get(name)
        if source is None or source.path != path:
            source = Source(path, path.read_bytes())
        sources[name] = source
        package = name if path.stem == "__init__" else parent
        pending += find_imports(source.content, package)
    return sources


def find_file(module: str, folder: str | None = None) -> Path | None:
    """Return a module's file without importing it. An installed module comes first, and then one in `folder`."""
    top_level, *submodules = module.split(".")
    usual_spec = _find_usual_spec(top_level)
    is_library = _is_own_or_standard(top_level)
    if usual_spec and usual_spec.origin and is_installed(Path(usual_spec.origin)):
        is_library = True
    folder_spec = None
    if folder and not is_library:
        folder_spec = PathFinder.find_spec(top_level, [folder])
    if folder_spec and folder_spec.origin:
        return _find_submodule_file(folder_spec, submodules)
    # A folder without `__init__.py` may be one part of a package, or no package at all.
    return _find_submodule_file(folder_spec, submodules) or _find_submodule_file(usual_spec, submodules)


def _is_own_or_standard(top_level: str) -> bool:
    return top_level in OWN_PACKAGES or top_level in sys.stdlib_module_names


def _find_usual_spec(top_level: str) -> ModuleSpec | None:
    """Ask Python's own finders first, since a module that is loaded already may be another plug-in of the same name."""
    for finder in sys.meta_path:
        finder_package = getattr(finder, "__module__", "").partition(".")[0]
        if finder_package not in OWN_PACKAGES:
            with suppress(ImportError, ValueError, AttributeError):
                if spec := finder.find_spec(top_level, None):
                    return spec
    return getattr(sys.modules.get(top_level), "__spec__", None)


def _find_submodule_file(spec: ModuleSpec | None, submodules: list[str]) -> Path | None:
    """Follow the names of nested submodules down from a top-level module, and return the file of the last."""
    for name in submodules:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(name, list(spec.submodule_search_locations))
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
                yield from (resolve_name(name, package) for name in _list_imported_names(node))


def _list_imported_names(node: ast.AST) -> list[str]:
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom():
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            return [prefix + alias.name for alias in node.names]
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(value=str(name)), *_]):
            return [name] if called in _IMPORT_FUNCTIONS else []
    return []
