"""This module finds and hashes the files that a user's own methods are made of, for machines that lack them."""

import hashlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from causal_tasks.plug_ins.folders import list_files
from causal_tasks.plug_ins.sources import OWN_PACKAGES, find_imports, is_installed


def list_plug_in_paths(names: Iterable[str]) -> list[Path]:
    """Return each plug-in's top-level module or package, and those beside it that it imports.

    Code that is compiled for this machine is left out, as are the installed libraries that plug-ins import.

    Args:
        names: The names of methods, mechanisms and metrics. Only those of the form `module:name` are plug-ins, and
            their modules must be loaded already.
    """
    module_names = {name.partition(":")[0] for name in names if ":" in name}
    top_level_names = {name.partition(".")[0] for name in module_names}
    paths: list[Path] = []
    for name in sorted(top_level_names.difference(OWN_PACKAGES)):
        module = sys.modules[name]
        locations = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
        for location in locations:
            if location:
                _add_with_imports(Path(location).absolute(), paths)
    return paths


def _add_with_imports(path: Path, paths: list[Path]) -> None:
    """Add a module or package to `paths`, and then those beside it that it imports."""
    if path in paths or not _is_pure_python(path):
        return
    paths.append(path)
    if is_installed(path):
        return
    files = path.rglob("*.py") if path.is_dir() else [path]
    imported = {name.partition(".")[0] for file in files for name in find_imports(file.read_bytes())}
    for name in sorted(imported - {"", *OWN_PACKAGES, *sys.stdlib_module_names}):
        _add_with_imports(path.with_name(f"{name}.py"), paths)
        package = path.with_name(name)
        if any(package.glob("*.py")):
            _add_with_imports(package, paths)


def _is_pure_python(path: Path) -> bool:
    if path.is_dir():
        return not any(path.rglob("*.so"))
    return path.suffix == ".py" and path.is_file()


def hash_path(path: Path) -> str:
    """Return the SHA-256 hash of a file, or of a folder's files and their names."""
    if path.is_dir():
        listing = [(file.relative_to(path).as_posix(), hash_path(file)) for file in list_files(path)]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
