"""A description from whatever a user has: a JSON or YAML document, a graph, or a list of edges."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.structure.description import TYPES, Description, Node
from causal_tasks.errors import InputError, suggestion
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, UNDIRECTED, Edge, Graph, edge_between
from causal_tasks.io.text import read_text
from causal_tasks.names import NameMatcher, folded, tidy

Structure = Graph | Mapping[str, Any] | str | os.PathLike[str] | Iterable[Sequence[str] | str]
_TYPED_CHAIN = (
    "`---` is taken for a chain, in which neither end causes the other; `<->` says so plainly. "
    "If its direction is only unknown, effects through it will be wrong."
)
_KEYS = ("parents", "type", "chain", "positive")
_NO_CHAIN = ("", "0", "none", "false")
_DRAWN_EDGE = re.compile(r"(.+?)\s*(<->|-->|---|<--|\so->|\so-o|->|<-)\s*(.+)")


def description_of(
    structure: Structure, undirected: str | None = None, folder: Path = Path()
) -> tuple[Description, bool]:
    """The description, and whether it lists all its nodes. A bare list of edges cannot name the isolated ones."""
    if isinstance(structure, str | os.PathLike):
        return _read(structure, undirected, folder)
    is_of_pairs = isinstance(structure, Mapping) and structure and all(isinstance(key, tuple) for key in structure)
    if is_of_pairs or hasattr(structure, "graph") or hasattr(structure, "columns"):
        # A result, a networkx graph or a DataFrame. Their readers need more than fitting does.
        from causal_tasks.graphs.conversion import reference_of

        return Description.of_graph((reference := reference_of(structure)).graph, undirected), reference.lists_nodes
    if isinstance(structure, Mapping):
        return _parse(structure), True
    if isinstance(structure, Graph):
        return Description.of_graph(structure, undirected), True
    if not isinstance(structure, Iterable):
        raise InputError(f"Expected edges, a graph, a description or a file, got {type(structure).__name__}.")
    edges = list(map(_edge, written := list(structure)))
    marks, is_typed = {edge[2] for edge in edges if edge[2:]}, not any(isinstance(given, Edge) for given in written)
    # A method's edges are `Edge`s. One that was typed by hand as `---` means a chain.
    if undirected is None and is_typed and marks - {DIRECTED, BIDIRECTED} == {UNDIRECTED}:
        warnings.warn(_TYPED_CHAIN, stacklevel=3)
        undirected = "chain"
    return Description.of_graph(Graph({end for edge in edges for end in edge[:2]}, edges), undirected), False


def _edge(edge: Any) -> tuple[str, ...]:
    if isinstance(edge, str) and (drawn := _DRAWN_EDGE.fullmatch(edge)):
        mark = {"->": DIRECTED, "<-": "<--"}.get(drawn[2], drawn[2].strip())
        return edge_between(tidy(drawn[1]), tidy(drawn[3]), mark)
    if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
        raise InputError(f"An edge must be (cause, effect), (a, b, mark) or text such as 'a --> b', got {edge!r}.")
    return tuple(map(tidy, edge))


def _read(given: str | os.PathLike[str], undirected: str | None, folder: Path) -> tuple[Description, bool]:
    if given in SCMS:
        return Description.of_graph(SCMS[str(given)].reference(str(given)).graph), True
    path = folder / Path(given).expanduser()
    document = _document(path) if path.suffix.lower() in (".json", ".yaml", ".yml") else None
    if document is None or (isinstance(document, Mapping) and not {"edges", "links"}.isdisjoint(document)):
        from causal_tasks.graphs.builtin_graphs import load_graph

        reference = load_graph(os.fspath(given), folder)
        return Description.of_graph(reference.graph, undirected), reference.lists_nodes
    try:
        return _parse(document), True
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _document(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        # Which also takes JSON as people type it, and names the line of a fault.
        from causal_tasks.io.yaml_files import parse_yaml

        return parse_yaml(text, str(path)) or {}


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(items)) < len(items):
        raise ValueError
    return dict(items)


def _parse(document: Any) -> Description:
    listed = document["nodes"] if isinstance(document, Mapping) and list(document) == ["nodes"] else document
    if isinstance(listed, list) and all(isinstance(entry, Mapping) and "name" in entry for entry in listed):
        entries = [(entry["name"], {key: entry[key] for key in entry if key != "name"}) for entry in listed]
    else:
        entries = list(listed.items()) if isinstance(listed, Mapping) else []
    if not entries:
        raise InputError("A description needs `nodes`, such as {nodes: {age: {}, tau: {parents: [age]}}}.")
    matcher = NameMatcher(_name(name) for name, _ in entries)
    nodes = tuple(_node(_name(name), entry or {}, matcher) for name, entry in entries)
    for node in (node for node in nodes if node.chain and [each.chain for each in nodes].count(node.chain) == 1):
        raise InputError(
            f"{node.name!r} is alone in the chain {node.chain!r}. Give another node that `chain`, or none."
        )
    return Description(nodes)


def _name(given: Any) -> str:
    return tidy(getattr(given, "text", given))


def _node(name: str, entry: Any, matcher: NameMatcher) -> Node:
    if not isinstance(entry, Mapping):
        raise InputError(f"The node {name!r} must be like {{parents: [a, b], type: continuous}}, got {entry!r}.")
    for key in entry:
        if key not in _KEYS:
            raise InputError(f"unknown key {key!r} in the node {name!r}. {suggestion(str(key), _KEYS)}")
    parents, kind, chain, positive = (entry.get(key) for key in _KEYS)
    kind = kind if kind is None else _name(kind).lower().replace("categorical", "discrete")
    if kind is not None and kind not in TYPES:
        raise InputError(f"The node {name!r} has the unknown type {kind!r}. {suggestion(kind, TYPES)}")
    if positive not in (None, True, False):
        raise InputError(f"`positive` of the node {name!r} must be true or false, got {positive!r}.")
    chain = int(chain) if isinstance(chain, float) and chain.is_integer() else chain
    if chain is True or not isinstance(chain, str | int | None):
        raise InputError(
            f"`chain` of the node {name!r} must be a name or number that its members share, got {chain!r}."
        )
    parents = [] if parents is None else parents if isinstance(parents, list | tuple) else [parents]
    known = tuple(matcher.require(_name(parent), f"The node {name!r}", "the description") for parent in parents)
    return Node(name, known, kind, None if folded(str(chain)) in _NO_CHAIN else folded(str(chain)), positive)
