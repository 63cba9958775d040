"""This module finds the files that a spec names."""

from pathlib import Path


def find_file(written_path: str, folder: Path, data_folder: Path | None) -> Path:
    """Look beside the spec, and then in the data folder. A file that is in neither is left for its reader to report."""
    path = Path(written_path).expanduser()
    if data_folder is None or (folder / path).exists():
        return folder / path
    return data_folder / path


def has_module(folder: Path, module: str) -> bool:
    """Return whether a folder holds the top-level module or package of that name."""
    return (folder / f"{module}.py").is_file() or any((folder / module).rglob("*.py"))


def list_files(folder: Path) -> list[Path]:
    """Return the files in a folder at any depth, leaving out hidden files and Python's caches."""
    paths = sorted(folder.rglob("*"))
    return [path for path in paths if path.is_file() and not _is_ignored(path.relative_to(folder))]


def _is_ignored(path: Path) -> bool:
    return any(part.startswith(".") or part == "__pycache__" for part in path.parts)
