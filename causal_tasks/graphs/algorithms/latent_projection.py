"""What a graph says of its measured nodes, once its latent ones are left out."""

from collections.abc import Collection, Sequence
from itertools import combinations

from causal_tasks.graphs.graph import BIDIRECTED, Graph


def latent_projection(graph: Graph, latent: Collection[str]) -> Graph:
    """A directed path through latent nodes becomes an edge. Nodes with a latent common cause and no edge get `<->`."""
    children = {name: [effect for cause, effect in graph.arrows if cause == name] for name in latent}

    def reached_from(start: str) -> list[str]:
        seen, waiting = {start}, [start]
        while waiting:
            waiting += (new := set(children.get(waiting.pop(), ())) - seen)
            seen |= new
        return sorted(seen.difference(latent))

    kept = [edge for edge in graph.edges if edge.source not in latent and edge.target not in latent]
    through = {
        (a, end) for a, b in graph.arrows if a not in latent and b in latent for end in reached_from(b) if end != a
    }
    marked = {frozenset(edge[:2]) for edge in kept if edge[:2] not in graph.arrows}
    edges: list[Sequence[str]] = [*kept, *(pair for pair in through if frozenset(pair) not in marked)]
    joined = {frozenset(edge[:2]) for edge in edges}
    confounded = (pair for name in latent for pair in combinations(reached_from(name), 2))
    edges += [(*pair, BIDIRECTED) for pair in confounded if frozenset(pair) not in joined]
    return Graph(set(graph.nodes).difference(latent), edges, kind=graph.ancestral_kind)
