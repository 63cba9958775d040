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
