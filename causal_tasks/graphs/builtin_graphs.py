"""The built-in graphs."""

from pathlib import Path

from causal_tasks.errors import InputError, suggestion
from causal_tasks.graphs.files import read_graph
from causal_tasks.graphs.reference import ReferenceGraph

_FOLDER = Path(__file__).with_name("builtin")


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.json"))


def load_graph(name_or_path: str, folder: Path = Path()) -> ReferenceGraph:
    """A built-in graph by name, or else the graph file at that path, relative to `folder`."""
    if name_or_path in builtin_names():
        return read_graph(_FOLDER / f"{name_or_path}.json")
    path = folder / Path(name_or_path).expanduser()
    if not path.suffix and not path.exists():
        raise InputError(
            f"{name_or_path!r} is neither a built-in graph nor a file. {suggestion(name_or_path, builtin_names())}"
        )
    return read_graph(path)
