"""The files that a user's own methods are made of, for machines that lack them."""

import hashlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from causal_tasks.plug_ins.sources import OWN_PACKAGES, find_imports, is_installed
from sweeps.spec.files import files_under


def plug_in_paths(methods: Iterable[str]) -> list[Path]:
    """Each method's top-level module or package, and those beside it that it imports. They must be loaded already.

    What is compiled for this machine is left out, as are installed libraries that they import.
    """
    found: dict[Path, None] = {}
    for name in sorted({method.partition(":")[0].partition(".")[0] for method in methods if ":" in method}):
        module = sys.modules[name]
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
        for place in filter(None, places) if name not in OWN_PACKAGES else ():
            _add(Path(place).absolute(), found)
    return list(found)


def _add(path: Path, found: dict[Path, None]) -> None:
    is_python = not any(path.rglob("*.so")) if path.is_dir() else path.suffix == ".py" and path.is_file()
    if path in found or not is_python:
        return
    found[path] = None
    if is_installed(path):
        return
    files = path.rglob("*.py") if path.is_dir() else [path]
    imported = {name.partition(".")[0] for file in files for name in find_imports(file.read_bytes())}
    for name in sorted(imported - {"", *OWN_PACKAGES, *sys.stdlib_module_names}):
        _add(path.with_name(f"{name}.py"), found)
        if any(path.with_name(name).glob("*.py")):
            _add(path.with_name(name), found)


def content_hash(path: Path) -> str:
    """SHA-256 of a file, or of a folder's files and their names."""
    if path.is_dir():
        listing = [(file.relative_to(path).as_posix(), content_hash(file)) for file in files_under(path)]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
