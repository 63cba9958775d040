"""The source files that a user's own method rests on. They are read, and not run, so lazy imports count too."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

OWN_PACKAGES = ("causal_tasks", "cluster", "dashboards", "sweeps")
_IMPORTERS = ("import_module", "__import__")


def own_modules(name: str) -> dict[str, Path]:
    """That module and all that it imports at any depth, by name. Other installed libraries are left out."""
    found: dict[str, Path] = {}
    waiting, seen, home = [name], set[str](), name.partition(".")[0]
    while waiting:
        if (module := waiting.pop()) in seen or not module:
            continue
        seen.add(module)
        top = module.partition(".")[0]
        if top != home and top in (*OWN_PACKAGES, *sys.stdlib_module_names):
            continue
        waiting.append(parent := module.rpartition(".")[0])
        if (path := _source(module)) and (top == home or not is_installed(path)):
            found[module] = path
            waiting += imported_names(path, module if path.stem == "__init__" else parent)
    return found


def is_installed(path: Path) -> bool:
    return any(part.endswith("-packages") for part in path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))


def imported_names(file: Path, package: str = "") -> Iterator[str]:
    """Each dotted name that may be a module which it imports. Relative ones need its `package`."""
    with suppress(SyntaxError, ValueError, OSError):
        for node in ast.walk(ast.parse(file.read_bytes())):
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


def _source(module: str) -> Path | None:
    top, *within = module.split(".")
    with suppress(ImportError, ValueError):
        # Asked for a dotted name, `find_spec` would import the packages above it.
        spec = find_spec(top)
        for part in within:
            places = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(part, list(places)) if places else None
        if spec and spec.origin and (path := Path(spec.origin)).is_file():
            return path
    return None
