"""This module reads what describes a data set: its reference graph and its variables file."""

from collections.abc import Callable
from dataclasses import replace

from causal_tasks.data.loading.variables import Variables, read_variables
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs, load_graph
from causal_tasks.graphs.conversion import read_reference_graph
from causal_tasks.graphs.reference import ReferenceGraph
from sweeps.spec.document import Spec

# A graph reader is `read_named_graph` for one spec, with a cache so that each graph is read once.
GraphReader = Callable[[str], ReferenceGraph]


def read_named_graph(spec: Spec, name: str) -> ReferenceGraph:
    """Return the graph that a spec names. The name stands for an object, a built-in graph or a file, in that order."""
    if name in spec.objects:
        return replace(read_reference_graph(spec.objects[name]), name=name.strip("<>"))
    if name in list_builtin_graphs() or not spec.resolve_path(name).exists():
        return load_graph(name, spec.folder)
    return load_graph(str(spec.resolve_path(name)), spec.folder)


def read_named_variables(spec: Spec, written_path: str | None) -> Variables:
    """Return the content of the variables file that a spec names. It is empty if the spec names none."""
    if written_path is None:
        return Variables()
    return read_variables(spec.resolve_path(written_path))
