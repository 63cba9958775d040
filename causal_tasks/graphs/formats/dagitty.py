"""This module reads and writes dagitty's text format."""

import re
from collections import deque
from itertools import product

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import (
    BIDIRECTED,
    DIRECTED,
    OPEN,
    PARTLY_DIRECTED,
    UNDIRECTED,
    Edge,
    Graph,
    parse_drawn_edge,
    read_kind,
)
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import tidy

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_NAME = rf"{_QUOTED}|-?[\w.]+"
HEADING = re.compile(rf"(?is)\A\s*(?:strict\s+)?(dag|pdag|mag|pag|digraph|graph)\b\s*(?:{_NAME})?\s*\{{")
_TOKEN = re.compile(rf"(?s)<->|<-@|@->|@-@|@--|--@|->|<-|--|{_NAME}|[^\s;]")
_LATENT_ATTRIBUTES = ("latent", "unobserved", "l", "u")
_SELECTED_ATTRIBUTES = ("selected", "s")
_SYMBOLS_BY_MARK = {DIRECTED: "->", BIDIRECTED: "<->", UNDIRECTED: "--", PARTLY_DIRECTED: "@->", OPEN: "@-@"}
_MARKS_BY_SYMBOL = {symbol: mark for mark, symbol in _SYMBOLS_BY_MARK.items()}
_MARKS_BY_SYMBOL |= {"<-": "<--", "<-@": "<-o", "@--": OPEN, "--@": OPEN}


class _Parser:
    """A `_Parser` reads statements by recursive descent.

    A statement is a setting, or nodes and groups joined by edges. A group holds statements within braces.
    """

    def __init__(self, text: str) -> None:
        self._tokens = deque(_TOKEN.findall(text))
        self.edges: list[Edge] = []
        # These dictionaries serve as ordered sets.
        self.latent: dict[str, None] = {}
        self.selected: dict[str, None] = {}

    def read_graph(self) -> list[str]:
        """Read all that follows the opening brace, and return the nodes."""
        nodes = self._read_group()
        if self._tokens:
            raise InputError(f"expected nothing after the closing brace, got {self._tokens[0][:40]!r}.")
        return nodes

    def _read_group(self) -> list[str]:
        nodes: list[str] = []
        while not self._accept("}"):
            nodes += self._read_statement()
        return list(dict.fromkeys(nodes))

    def _read_statement(self) -> list[str]:
        causes = self._read_node_or_group()
        if self._accept("="):
            self._read_name()
            return []
        nodes = list(causes)
        has_edges = False
        while self._tokens and self._tokens[0] in _MARKS_BY_SYMBOL:
            mark = _MARKS_BY_SYMBOL[self._tokens.popleft()]
            effects = self._read_node_or_group()
            self.edges += [parse_drawn_edge(a, b, mark) for a, b in product(causes, effects)]
            nodes += effects
            causes = effects
            has_edges = True
        attributes = self._read_attribute_names()
        # After an edge, attributes are the edge's.
        if not has_edges and not attributes.isdisjoint(_LATENT_ATTRIBUTES):
            self.latent |= dict.fromkeys(nodes)
        if not has_edges and not attributes.isdisjoint(_SELECTED_ATTRIBUTES):
            self.selected |= dict.fromkeys(nodes)
        return nodes

    def _read_node_or_group(self) -> list[str]:
        return self._read_group() if self._accept("{") else [self._read_name()]

    def _read_attribute_names(self) -> set[str]:
        names: set[str] = set()
        if self._accept("["):
            while not self._accept("]"):
                names.add(self._read_name())
                if self._accept("="):
                    self._read_name()
                self._accept(",")
        return names

    def _read_name(self) -> str:
        if not self._tokens or self._tokens[0] == "}":
            raise InputError("the last edge or group is not finished.")
        token = self._tokens.popleft()
        if not re.fullmatch(_NAME, token, re.DOTALL):
            raise InputError(f"expected a name or an edge, got {token[:40]!r}.")
        return _unquote(token)

    def _accept(self, token: str) -> bool:
        """Consume the next token if it is this one, and return whether it was."""
        is_next = bool(self._tokens) and self._tokens[0] == token
        if is_next:
            self._tokens.popleft()
        return is_next


def parse(text: str) -> ReferenceGraph:
    """Parse dagitty text.

    A pair that has both an arrow and `<->` gets a latent common cause, since a `Graph` has one edge for each pair.
    """
    heading = HEADING.match(text)
    if not heading:
        raise InputError("not dagitty text: expected `dag { ... }`.")
    parser = _Parser(text[heading.end() :])
    nodes = parser.read_graph()
    latent = parser.latent
    directed_pairs = {frozenset(edge[:2]) for edge in parser.edges if edge.mark == DIRECTED}
    edges = []
    for edge in parser.edges:
        if edge.mark == BIDIRECTED and frozenset(edge[:2]) in directed_pairs:
            cause = f"cause of {' and '.join(sorted(edge[:2]))}"
            latent[cause] = None
            edges += [Edge(cause, edge.source), Edge(cause, edge.target)]
        else:
            edges.append(edge)
    graph = Graph({*nodes, *latent}, edges, kind=read_kind(heading[1]))
    return ReferenceGraph(graph, latent=tuple(latent), selected=tuple(parser.selected))


def write(reference: ReferenceGraph) -> str:
    """Return the graph as dagitty text, with its latent and selected nodes marked."""
    graph = reference.graph
    kind = graph.ancestral_kind
    if kind is None:
        kind = "pdag" if any(edge.mark == UNDIRECTED for edge in graph.edges) else "dag"
    attributes = dict.fromkeys(reference.latent, " [latent]") | dict.fromkeys(reference.selected, " [selected]")
    node_lines = [_quote(name) + attributes.get(name, "") for name in graph.nodes]
    edge_lines = [f"{_quote(a)} {_SYMBOLS_BY_MARK[mark]} {_quote(b)}" for a, b, mark in graph.edges]
    return "\n".join([f"{kind} {{", *node_lines, *edge_lines, "}", ""])


def _unquote(token: str) -> str:
    if token.startswith('"'):
        token = re.sub(r"\\(.)", r"\1", token[1:-1])
    return tidy(token)


def _quote(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_.]+", name):
        return name
    escaped = re.sub(r'(["\\])', r"\\\1", name)
    return f'"{escaped}"'
