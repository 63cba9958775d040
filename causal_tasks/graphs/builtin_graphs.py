"""This module loads the graphs that ship with the package."""

from pathlib import Path

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.graphs.files import read_graph_file
from causal_tasks.graphs.reference import ReferenceGraph

_FOLDER = Path(__file__).with_name("builtin")


def list_builtin_graphs() -> list[str]:
    """Return the sorted names of the built-in graphs."""
    return sorted(path.stem for path in _FOLDER.glob("*.json"))


def load_graph(name_or_path: str, folder: Path = Path()) -> ReferenceGraph:
    """Load the built-in graph of that name, or else the graph file at that path, relative to `folder`.

    Raises:
        InputError: If there is no such graph, or its file cannot be read.
    """
    if name_or_path in list_builtin_graphs():
        return read_graph_file(_FOLDER / f"{name_or_path}.json")
    path = folder / Path(name_or_path).expanduser()
    if not path.suffix and not path.exists():
        hint = suggest_name(name_or_path, list_builtin_graphs())
        raise InputError(f"{name_or_path!r} is neither a built-in graph nor a file. {hint}")
    return read_graph_file(path)
