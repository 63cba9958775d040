"""dagitty's text."""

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
    edge_between,
    read_kind,
)
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import tidy

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_NAME = rf"{_QUOTED}|-?[\w.]+"
HEADING = re.compile(rf"(?is)\A\s*(?:strict\s+)?(dag|pdag|mag|pag|digraph|graph)\b\s*(?:{_NAME})?\s*\{{")
_TOKEN = re.compile(rf"(?s)<->|<-@|@->|@-@|@--|--@|->|<-|--|{_NAME}|[^\s;]")
_LATENT = ("latent", "unobserved", "l", "u")
_SELECTED = ("selected", "s")
_WRITTEN = {DIRECTED: "->", BIDIRECTED: "<->", UNDIRECTED: "--", PARTLY_DIRECTED: "@->", OPEN: "@-@"}
_DRAWN = {text: mark for mark, text in _WRITTEN.items()} | {"<-": "<--", "<-@": "<-o", "@--": OPEN, "--@": OPEN}


class _Parser:
    """Reads statements. Each is a setting, or nodes and groups joined by edges, and a group holds statements."""

    def __init__(self, text: str) -> None:
        self._tokens = deque(_TOKEN.findall(text))
        self.edges: list[Edge] = []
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
        causes = self._read_end()
        if self._accept("="):
            self._read_name()
            return []
        nodes = list(causes)
        has_edges = False
        while self._tokens and self._tokens[0] in _DRAWN:
            mark = _DRAWN[self._tokens.popleft()]
            effects = self._read_end()
            self.edges += [edge_between(a, b, mark) for a, b in product(causes, effects)]
            nodes += effects
            causes = effects
            has_edges = True
        attributes = self._read_attribute_names()
        # After an edge, attributes are the edge's.
        if not has_edges and not attributes.isdisjoint(_LATENT):
            self.latent |= dict.fromkeys(nodes)
        if not has_edges and not attributes.isdisjoint(_SELECTED):
            self.selected |= dict.fromkeys(nodes)
        return nodes

    def _read_end(self) -> list[str]:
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
        return _name(token)

    def _accept(self, token: str) -> bool:
        is_next = bool(self._tokens) and self._tokens[0] == token
        if is_next:
            self._tokens.popleft()
        return is_next


def parse(text: str) -> ReferenceGraph:
    """A pair that has both an arrow and `<->` gets a latent common cause, since a graph has one edge for each pair."""
    if not (heading := HEADING.match(text)):
        raise InputError("not dagitty text: expected `dag { ... }`.")
    parser = _Parser(text[heading.end() :])
    nodes = parser.read_graph()
    edges = parser.edges
    latent = parser.latent
    arrows = {frozenset(edge[:2]) for edge in edges if edge.mark == DIRECTED}
    for edge in [edge for edge in edges if edge.mark == BIDIRECTED and frozenset(edge[:2]) in arrows]:
        latent[cause := f"cause of {' and '.join(sorted(edge[:2]))}"] = None
        edges = [*(each for each in edges if each != edge), Edge(cause, edge.source), Edge(cause, edge.target)]
    graph = Graph({*nodes, *latent}, edges, kind=read_kind(heading[1]))
    return ReferenceGraph(graph, latent=tuple(latent), selected=tuple(parser.selected))


def write(reference: ReferenceGraph) -> str:
    graph = reference.graph
    kind = graph.ancestral_kind or ("pdag" if any(edge.mark == UNDIRECTED for edge in graph.edges) else "dag")
    attributes = dict.fromkeys(reference.latent, " [latent]") | dict.fromkeys(reference.selected, " [selected]")
    nodes = [_quoted(name) + attributes.get(name, "") for name in graph.nodes]
    edges = [f"{_quoted(a)} {_WRITTEN[mark]} {_quoted(b)}" for a, b, mark in graph.edges]
    return "\n".join([f"{kind} {{", *nodes, *edges, "}", ""])


def _name(token: str) -> str:
    return tidy(re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] == '"' else token)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_.]+", name) else '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
