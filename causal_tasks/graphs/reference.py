"""A graph with what is known about it, as it comes from a file or the built-in collection."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.algorithms.latent_projection import latent_projection
from causal_tasks.graphs.graph import Graph
from causal_tasks.names import NameMatcher, folded, tidy

if TYPE_CHECKING:
    from causal_tasks.graphs.network import Network


@dataclass(frozen=True)
class ReferenceGraph:
    """`lists_nodes` is false for a bare edge list, which cannot name isolated nodes. `network` has its parameters.

    An LLM asked for a prior is told the `domain`; one tested for memorisation is told the `title`.
    """

    graph: Graph
    name: str = ""
    lists_nodes: bool = True
    descriptions: Mapping[str, str] = field(default_factory=dict)
    citation: str = ""
    published: str = ""
    network: "Network | None" = None
    domain: str = ""
    title: str = ""
    latent: tuple[str, ...] = ()
    # The nodes on which the rows were selected.
    selected: tuple[str, ...] = ()
    # The columns of the table beside it that hold `time`, `group` and `intervened`.
    design_columns: Mapping[str, str] = field(default_factory=dict)
    # Of a consensus: its sources, their votes and their agreement.
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def measured_in(self, names: Sequence[str]) -> "ReferenceGraph":
        """Without the `latent` nodes that are not among `names`."""
        if not (hidden := [node for node in self.latent if not NameMatcher(names).find(node)]):
            return self
        return replace(self, graph=latent_projection(self.graph, hidden), latent=())

    def truth_for(self, names: Sequence[str], holder: str, excluded: Collection[str] = ()) -> Graph:
        """The graph over `names`, in their spelling. `holder` says in messages where they come from."""
        matcher, left_out = NameMatcher(names), {folded(name) for name in excluded}
        graph = self.measured_in(names).graph
        kept = [node for node in graph.nodes if folded(node) not in left_out]
        spelling = {node: matcher.require(node, f"The graph {self.name!r}", holder) for node in kept}
        if len(set(spelling.values())) < len(spelling):
            twins = [node for node in kept if list(spelling.values()).count(spelling[node]) > 1]
            raise InputError(f"The graph {self.name!r} spells one name in several ways: {quoted(twins)}. Use one.")
        unknown = sorted(set(names) - set(spelling.values()))
        if unknown and self.lists_nodes and not self.graph.is_partial:
            raise InputError(
                f"The graph {self.name!r} lacks {quoted(unknown)} of {holder}. Add to its nodes, or leave those out."
            )
        return graph.on_nodes(names, spelling)


def labels_if_distinct(labels: Mapping[str, str | None]) -> dict[str, str]:
    """Names for a file's node ids: their labels, unless some are missing or alike."""
    names = {node: tidy(label or "") for node, label in labels.items()}
    return names if len(set(names.values()) - {""}) == len(names) else {node: tidy(node) for node in labels}


def on_common_nodes(predicted: ReferenceGraph, truth: ReferenceGraph) -> tuple[Graph, Graph]:
    """Both graphs over the same nodes, in the truth's spelling. A node that the prediction omits has no edges."""
    predicted, truth = predicted.measured_in(truth.graph.nodes), truth.measured_in(predicted.graph.nodes)
    matcher = NameMatcher(truth.graph.nodes)
    if truth.lists_nodes and not truth.graph.is_partial:
        spelling = {node: matcher.require(node, "The graph", "the truth") for node in predicted.graph.nodes}
    else:
        spelling = {node: matcher.find(node) or node for node in predicted.graph.nodes}
    nodes = {*truth.graph.nodes, *spelling.values()}
    return predicted.graph.on_nodes(nodes, spelling), truth.graph.on_nodes(nodes, {node: node for node in nodes})
