"""This module finds what a graph says of its measured nodes, once its latent ones are left out."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, Graph


def project_out_latents(graph: Graph, latent: Collection[str]) -> Graph:
    """Return the latent projection of a graph onto its other nodes.

    A directed path through latent nodes becomes an arrow, unless its ends are joined by another kind of edge. Two nodes
    with a latent common cause and no edge get `<->`.
    """
    arrows = graph.arrows
    children = {name: [effect for cause, effect in arrows if cause == name] for name in latent}
    measured_effects = {name: _find_measured_effects(name, children) for name in latent}

    measured_edges = [edge for edge in graph.edges if edge.source not in latent and edge.target not in latent]
    non_arrow_pairs = {frozenset(edge[:2]) for edge in measured_edges if edge.mark != DIRECTED}
    edges: list[Sequence[str]] = list(measured_edges)
    for cause, mediator in arrows:
        if cause not in latent and mediator in latent:
            for effect in measured_effects[mediator]:
                if effect != cause and frozenset((cause, effect)) not in non_arrow_pairs:
                    edges.append((cause, effect))

    adjacent_pairs = {frozenset(edge[:2]) for edge in edges}
    for effects in measured_effects.values():
        for a, b in combinations(effects, 2):
            if frozenset((a, b)) not in adjacent_pairs:
                edges.append((a, b, BIDIRECTED))
    return Graph(set(graph.nodes).difference(latent), edges, kind=graph.ancestral_kind)


def _find_measured_effects(start: str, children_of_latents: Mapping[str, list[str]]) -> list[str]:
    """Return the measured nodes that a latent node reaches by directed paths through latent nodes only."""
    seen = {start}
    pending = [start]
    while pending:
        new_nodes = set(children_of_latents.get(pending.pop(), ())) - seen
        pending += new_nodes
        seen |= new_nodes
    return sorted(seen.difference(children_of_latents))
