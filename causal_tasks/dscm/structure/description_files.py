"""This module reads a description from whatever a user has: a JSON or YAML document, a graph, or a list of edges."""

import json
import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from causal_tasks.data.levels import format_level
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.structure.description import TYPES, Description, Node
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, UNDIRECTED, Edge, Graph, parse_drawn_edge
from causal_tasks.io.text import read_text
from causal_tasks.names import NameMatcher, fold_name, tidy

Structure = Graph | Mapping[str, Any] | str | os.PathLike[str] | Iterable[Sequence[str] | str]
_CHAIN_WARNING = (
    "`---` is taken for a chain, in which neither end causes the other; `<->` says so plainly. "
    "If its direction is only unknown, effects through it will be wrong."
)
_NODE_KEYS = ("parents", "type", "chain", "positive", "bounds", "levels")
_WORDS_FOR_NO_CHAIN = ("", "0", "none", "false")
_EDGE_TEXT = re.compile(r"(.+?)\s*(<->|-->|---|<--|\so->|\so-o|->|<-)\s*(.+)")
_SHORT_MARKS = {"->": DIRECTED, "<-": "<--"}


def read_description(
    structure: Structure, undirected: str | None = None, folder: Path = Path()
) -> tuple[Description, bool]:
    """Read a model's description.

    Args:
        structure: A graph, a mapping of nodes, a list of edges, a file, or the name of a built-in graph.
        undirected: The rule for edges of unknown direction, which is `chain` or `orient`.
        folder: The folder that a relative path starts from.

    Returns:
        The description, and whether it lists all its nodes. A bare list of edges cannot name the isolated ones.

    Raises:
        InputError: If the structure cannot be read, or cannot be a model.
    """
    if isinstance(structure, str | os.PathLike):
        return _read_file_or_builtin(structure, undirected, folder)
    if _needs_conversion(structure):
        # The converters import more than fitting does, so they are loaded only here.
        from causal_tasks.graphs.conversion import read_reference_graph

        reference = read_reference_graph(structure)
        return Description.from_graph(reference.graph, undirected), reference.lists_nodes
    if isinstance(structure, Mapping):
        return _parse_document(structure), True
    if isinstance(structure, Graph):
        return Description.from_graph(structure, undirected), True
    if not isinstance(structure, Iterable):
        raise InputError(f"Expected edges, a graph, a description or a file, got {type(structure).__name__}.")
    entries = list(structure)
    edges = [_parse_edge(entry) for entry in entries]
    if undirected is None and _has_handwritten_chain(entries, edges):
        warnings.warn(_CHAIN_WARNING, stacklevel=3)
        undirected = "chain"
    nodes = {end for edge in edges for end in edge[:2]}
    return Description.from_graph(Graph(nodes, edges), undirected), False


def _needs_conversion(structure: Any) -> bool:
    """Return whether this is a method's result, a networkx graph, a DataFrame or a mapping from pairs."""
    if isinstance(structure, Mapping) and structure and all(isinstance(key, tuple) for key in structure):
        return True
    return hasattr(structure, "graph") or hasattr(structure, "columns")


def _has_handwritten_chain(entries: Sequence[Any], edges: Sequence[tuple[str, ...]]) -> bool:
    """Return whether a person typed `---`, and no other mark that leaves a direction open.

    A method's edges are `Edge` objects, and there `---` means that the direction is unknown.
    """
    if any(isinstance(entry, Edge) for entry in entries):
        return False
    marks = {edge[2] for edge in edges if len(edge) > 2}
    return marks - {DIRECTED, BIDIRECTED} == {UNDIRECTED}


def _parse_edge(edge: Any) -> tuple[str, ...]:
    match = _EDGE_TEXT.fullmatch(edge) if isinstance(edge, str) else None
    if match:
        left, mark, right = match.groups()
        return parse_drawn_edge(tidy(left), tidy(right), _SHORT_MARKS.get(mark, mark.strip()))
    if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
        raise InputError(f"An edge must be (cause, effect), (a, b, mark) or text such as 'a --> b', got {edge!r}.")
    return tuple(map(tidy, edge))


def _read_file_or_builtin(
    source: str | os.PathLike[str], undirected: str | None, folder: Path
) -> tuple[Description, bool]:
    if source in SCMS:
        name = str(source)
        return Description.from_graph(SCMS[name].build_reference_graph(name).graph), True
    path = folder / Path(source).expanduser()
    document = _read_document(path) if path.suffix.lower() in (".json", ".yaml", ".yml") else None
    lists_edges = isinstance(document, Mapping) and ("edges" in document or "links" in document)
    if document is None or lists_edges:
        from causal_tasks.graphs.builtin_graphs import load_graph

        reference = load_graph(os.fspath(source), folder)
        return Description.from_graph(reference.graph, undirected), reference.lists_nodes
    try:
        return _parse_document(document), True
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_document(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=_reject_repeated_keys)
    except (ValueError, RecursionError):
        # The YAML parser also takes JSON as people type it, and names the line of a fault.
        from causal_tasks.io.yaml_files import parse_yaml

        return parse_yaml(text, str(path)) or {}


def _reject_repeated_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(items)
    if len(mapping) < len(items):
        raise ValueError("A key is repeated.")
    return mapping


def _parse_document(document: Any) -> Description:
    entries = _list_node_entries(document)
    if not entries:
        raise InputError("A description needs `nodes`, such as {nodes: {age: {}, tau: {parents: [age]}}}.")
    matcher = NameMatcher(_parse_name(name) for name, _ in entries)
    nodes = tuple(_parse_node(_parse_name(name), entry or {}, matcher) for name, entry in entries)
    chain_sizes = Counter(node.chain for node in nodes)
    for node in nodes:
        if node.chain and chain_sizes[node.chain] == 1:
            raise InputError(
                f"{node.name!r} is alone in the chain {node.chain!r}. Give another node that `chain`, or none."
            )
    return Description(nodes)


def _list_node_entries(document: Any) -> list[tuple[Any, Any]]:
    """Return each node's name and settings. Nodes are a mapping or a list, at the top level or under `nodes`."""
    nodes = document
    if isinstance(document, Mapping) and list(document) == ["nodes"]:
        nodes = document["nodes"]
    if isinstance(nodes, Mapping):
        return list(nodes.items())
    if not isinstance(nodes, list) or not all(isinstance(entry, Mapping) and "name" in entry for entry in nodes):
        return []
    entries = []
    for entry in nodes:
        settings = {key: value for key, value in entry.items() if key != "name"}
        entries.append((entry["name"], settings))
    return entries


def _parse_name(value: Any) -> str:
    # A scalar from a YAML file may carry the `text` that was typed, which is the name even if it looks like a number.
    return tidy(getattr(value, "text", value))


def _parse_node(name: str, entry: Any, matcher: NameMatcher) -> Node:
    if not isinstance(entry, Mapping):
        raise InputError(f"The node {name!r} must be like {{parents: [a, b], type: continuous}}, got {entry!r}.")
    for key in entry:
        if key not in _NODE_KEYS:
            raise InputError(f"unknown key {key!r} in the node {name!r}. {suggest_name(str(key), _NODE_KEYS)}")
    kind = _parse_type(name, entry.get("type"))
    positive = entry.get("positive")
    if positive not in (None, True, False):
        raise InputError(f"`positive` of the node {name!r} must be true or false, got {positive!r}.")
    chain = _parse_chain(name, entry.get("chain"))
    parents = _parse_parents(name, entry.get("parents"), matcher)
    bounds = _parse_bounds(name, entry.get("bounds"))
    levels = _parse_levels(name, entry.get("levels"))
    if levels and (kind not in (None, "ordinal") or bounds):
        raise InputError(f"The node {name!r} lists `levels`, so it is ordinal. Remove its `type` and `bounds`.")
    return Node(name, parents, type=kind, chain=chain, positive=positive, bounds=bounds, levels=levels)


def _parse_bounds(name: str, value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    if is_pair and all(bound is None or (isinstance(bound, Real) and not isinstance(bound, bool)) for bound in value):
        lower = -math.inf if value[0] is None else float(value[0])
        upper = math.inf if value[1] is None else float(value[1])
        if lower < upper:
            return lower, upper
    raise InputError(
        f"`bounds` of the node {name!r} must be a lower and a higher number, such as [0, 100], or [0, null] to leave "
        f"one end open, got {value!r}."
    )


def _parse_levels(name: str, value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, list | tuple):
        levels = tuple(format_level(getattr(level, "text", level)) for level in value)
        if len(levels) > 1 and len(set(map(fold_name, levels))) == len(levels):
            return levels
    raise InputError(
        f"`levels` of the node {name!r} must list different values in order, such as [low, high], got {value!r}."
    )


def _parse_type(name: str, value: Any) -> str | None:
    if value is None:
        return None
    kind = _parse_name(value).lower().replace("categorical", "discrete")
    kind = re.sub("[- ]", "_", kind)
    if kind not in TYPES:
        raise InputError(f"The node {name!r} has the unknown type {kind!r}. {suggest_name(kind, TYPES)}")
    return kind


def _parse_chain(name: str, value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is True or not isinstance(value, str | int | None):
        raise InputError(
            f"`chain` of the node {name!r} must be a name or number that its members share, got {value!r}."
        )
    label = fold_name(str(value))
    return None if label in _WORDS_FOR_NO_CHAIN else label


def _parse_parents(name: str, value: Any, matcher: NameMatcher) -> tuple[str, ...]:
    if value is None:
        return ()
    parents = value if isinstance(value, list | tuple) else [value]
    return tuple(matcher.require(_parse_name(parent), f"The node {name!r}", "the description") for parent in parents)
