"""This module lists the files that count as part of a folder."""

from pathlib import Path


def list_files(folder: Path) -> list[Path]:
    """Return the files in a folder at any depth, leaving out hidden files and Python's caches."""
    paths = sorted(folder.rglob("*"))
    return [path for path in paths if path.is_file() and not _is_ignored(path.relative_to(folder))]


def _is_ignored(path: Path) -> bool:
    return any(part.startswith(".") or part == "__pycache__" for part in path.parts)
