"""dagitty's text."""

import re
from itertools import product

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Edge, Graph, edge_between
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import tidy

HEADING = re.compile(r"(?i)\A\s*(dag|pdag|mag|pag)\s*\{")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(
    rf'\w+\s*=\s*{_QUOTED}|{_QUOTED}|\[(?:{_QUOTED}|[^]"])*]|<->|<-@|@->|@-@|@--|--@|->|<-|--|[\w.]+|[^\s;]'
)
_WRITTEN = {DIRECTED: "->", BIDIRECTED: "<->", UNDIRECTED: "--", PARTLY_DIRECTED: "@->", OPEN: "@-@"}
_DRAWN = {text: mark for mark, text in _WRITTEN.items()} | {"<-": "<--", "<-@": "<-o", "@--": OPEN, "--@": OPEN}


def parse(text: str) -> ReferenceGraph:
    """A pair that has both an arrow and `<->` gets a latent common cause, since a graph has one edge for each pair."""
    if not (heading := HEADING.match(text)) or not text.rstrip().endswith("}"):
        raise InputError("not dagitty text: expected `dag { ... }`.")
    body = text[heading.end() :].rstrip()[:-1]
    tokens = [token for token in _TOKEN.findall(body) if not re.match(r"\w+\s*=", token)]
    nodes, latent, edges = dict[str, None](), dict[str, None](), list[Edge]()
    last, mark, group = list[str](), "", None
    for token in tokens:
        if token in _DRAWN and last and not mark and group is None:
            mark = _DRAWN[token]
        elif token[0] == "[" and token[-1] == "]":
            latent |= dict.fromkeys(last if re.search(r"\b(latent|unobserved|l|u)\b", token) else ())
        elif token == "{" and group is None:
            group = list[str]()
        elif (is_name := bool(re.fullmatch(rf"{_QUOTED}|[\w.]+", token))) and group is not None:
            group.append(_name(token))
        elif is_name or (token == "}" and group is not None):
            found, group = [_name(token)] if is_name else group or [], None
            edges += [edge_between(a, b, mark) for a, b in product(last, found)] if mark else []
            nodes, last, mark = nodes | dict.fromkeys(found), found, ""
        else:
            raise InputError(f"expected a name or an edge, got {token[:40]!r}.")
    if mark or group is not None:
        raise InputError("the last edge or group is not finished.")
    arrows = {frozenset(edge[:2]) for edge in edges if edge.mark == DIRECTED}
    for edge in [edge for edge in edges if edge.mark == BIDIRECTED and frozenset(edge[:2]) in arrows]:
        latent[cause := f"cause of {' and '.join(sorted(edge[:2]))}"] = None
        edges = [*(each for each in edges if each != edge), Edge(cause, edge.source), Edge(cause, edge.target)]
    return ReferenceGraph(Graph({*nodes, *latent}, edges), latent=tuple(latent))


def write(reference: ReferenceGraph) -> str:
    graph, marks = reference.graph, {edge.mark for edge in reference.graph.edges}
    kind = "pag" if marks & {OPEN, PARTLY_DIRECTED} else "pdag" if UNDIRECTED in marks else "dag"
    nodes = [_quoted(name) + " [latent]" * (name in reference.latent) for name in graph.nodes]
    edges = [f"{_quoted(a)} {_WRITTEN[mark]} {_quoted(b)}" for a, b, mark in graph.edges]
    return "\n".join([f"{kind} {{", *nodes, *edges, "}", ""])


def _name(token: str) -> str:
    return tidy(re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] == '"' else token)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_.]+", name) else '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
