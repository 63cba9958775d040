"""This module holds a graph together with what its file, or the built-in collection, says about it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.algorithms.latent_projection import project_out_latents
from causal_tasks.graphs.graph import Graph
from causal_tasks.names import NameMatcher, fold_name

if TYPE_CHECKING:
    from causal_tasks.graphs.network import Network


@dataclass(frozen=True)
class ReferenceGraph:
    """A `ReferenceGraph` holds a graph and what else is known about it.

    Attributes:
        lists_nodes: False for a bare edge list, which cannot name isolated nodes.
        descriptions: The meaning of each node.
        published: The date of publication, which may be known only to the year or the month.
        network: The parameters of the Bayesian network, if the file has them.
        domain: The subject that is told to an LLM which is asked for a prior.
        title: The name that is told to an LLM which is tested for memorisation.
        latent: The nodes that are marked as unmeasured.
        selected: The nodes on which the rows were selected.
        design_columns: The columns that hold `time`, `group` and `intervened` in the table that goes with the graph.
        provenance: The sources of a consensus, with their votes and their agreement.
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
    selected: tuple[str, ...] = ()
    design_columns: Mapping[str, str] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def drop_unmeasured(self, names: Sequence[str]) -> "ReferenceGraph":
        """Return the latent projection that leaves out the `latent` nodes which are not among `names`."""
        if not self.latent:
            return self
        matcher = NameMatcher(names)
        hidden = [node for node in self.latent if not matcher.find(node)]
        if not hidden:
            return self
        return replace(self, graph=project_out_latents(self.graph, hidden), latent=())

    def align_to_variables(self, names: Sequence[str], holder: str, excluded: Collection[str] = ()) -> Graph:
        """Return the graph over a table's variables, in the table's spelling.

        Args:
            names: The table's variables.
            holder: The words for the table in messages, such as "the table".
            excluded: The nodes to drop with their edges.

        Raises:
            InputError: If a node is not among the variables, two nodes match one variable, or a graph that should
                list all its nodes lacks a variable.
        """
        matcher = NameMatcher(names)
        folded_excluded = {fold_name(name) for name in excluded}
        graph = self.drop_unmeasured(names).graph
        nodes = [node for node in graph.nodes if fold_name(node) not in folded_excluded]
        spelling = {node: matcher.require(node, f"The graph {self.name!r}", holder) for node in nodes}
        matches = Counter(spelling.values())
        if duplicates := [node for node in nodes if matches[spelling[node]] > 1]:
            raise InputError(
                f"The graph {self.name!r} spells one name in several ways: {quote_names(duplicates)}. Use one."
            )
        missing = sorted(set(names) - set(spelling.values()))
        if missing and self.lists_nodes and not self.graph.is_partial:
            raise InputError(
                f"The graph {self.name!r} lacks {quote_names(missing)} of {holder}. "
                "Add to its nodes, or leave those out."
            )
        return graph.on_nodes(names, spelling)


def align_graphs(predicted: ReferenceGraph, truth: ReferenceGraph) -> tuple[Graph, Graph]:
    """Return the predicted and the true graph over the same nodes, in the truth's spelling.

    A node that the prediction omits has no edges in it.

    Raises:
        InputError: If the prediction has a node that the truth lacks, although the truth should list all its nodes.
    """
    predicted_graph = predicted.drop_unmeasured(truth.graph.nodes).graph
    true_graph = truth.drop_unmeasured(predicted.graph.nodes).graph
    matcher = NameMatcher(true_graph.nodes)
    if truth.lists_nodes and not true_graph.is_partial:
        spelling = {node: matcher.require(node, "The graph", "the truth") for node in predicted_graph.nodes}
    else:
        spelling = {node: matcher.find(node) or node for node in predicted_graph.nodes}
    nodes = {*true_graph.nodes, *spelling.values()}
    return predicted_graph.on_nodes(nodes, spelling), true_graph.on_nodes(nodes, {node: node for node in nodes})
