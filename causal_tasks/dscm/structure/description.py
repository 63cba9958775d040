"""This module describes a model's structure: each node's parents, type and chain.

A chain is a set of nodes whose noise is dependent, as it is under a hidden common cause. No member causes another.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import permutations

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.algorithms.equivalence import extend_to_dag
from causal_tasks.graphs.graph import (
    BIDIRECTED,
    DIRECTED,
    OPEN,
    PARTLY_DIRECTED,
    SYMMETRIC_MARKS,
    UNDIRECTED,
    Edge,
    Graph,
    Pair,
)
from causal_tasks.names import NameMatcher

NUMERIC_TYPES = ("continuous", "bounded", "zero_inflated", "count", "rounded")
CATEGORICAL_TYPES = ("binary", "discrete")
# An ordinal node may hold numbers or words.
TYPES = (*NUMERIC_TYPES, "ordinal", *CATEGORICAL_TYPES, "image")
UNDIRECTED_RULES = ("chain", "orient")
ORIENT_HINT = "To give undirected edges a direction instead, set `undirected` to `orient`."


@dataclass(frozen=True)
class Node:
    """A `Node` describes one variable of a model. Nodes that have the same `chain` share their noise.

    Where `type`, `positive` or `bounds` is None, it is read off the data. `levels` lists an ordinal node's values in
    their order.
    """

    name: str
    parents: tuple[str, ...] = ()
    type: str | None = None
    chain: str | None = None
    positive: bool | None = None
    bounds: tuple[float, float] | None = None
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Description:
    """A `Description` holds the nodes of a model, which must form a chain graph.

    Nodes and parents are kept sorted, and a chain is named after its first member, so equal models compare equal.

    Attributes:
        nodes: The nodes, in the order of their names.
        guessed: The edges that were given a direction which their graph left open.
    """

    nodes: tuple[Node, ...]
    guessed: tuple[Pair, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", _normalise_nodes(self.nodes))
        # These calls raise `InputError` for a cycle, be it of arrows alone or through a chain.
        self.to_graph().causal_order()
        self.list_components()

    @classmethod
    def from_graph(cls, graph: Graph, undirected: str | None = None) -> "Description":
        """Describe the model that a graph implies. The ends of `<->` always form a chain.

        Args:
            graph: The graph.
            undirected: The rule for `---` and `o-o`, which `chain` turns into chains and `orient` directs. Under
                either rule, `o->` is directed.

        Raises:
            InputError: If the graph has such marks and `undirected` is None, or if it cannot be a model.
        """
        open_edges = [edge for edge in graph.edges if edge.mark in (UNDIRECTED, OPEN, PARTLY_DIRECTED)]
        _check_undirected_rule(undirected, open_edges)
        arrows, chain_links = _split_edges(graph, undirected)
        chains = _label_chains(graph.nodes, chain_links)
        parents = Graph(graph.nodes, arrows).parents()
        nodes = tuple(Node(name, tuple(parents[name]), chain=chains[name]) for name in graph.nodes)
        guessed = tuple(pair for a, b, _ in open_edges for pair in ((a, b), (b, a)) if pair in arrows)
        try:
            return cls(nodes, guessed)
        except InputError as error:
            message = str(error)
            if undirected == "chain" and any(edge.mark in (UNDIRECTED, OPEN) for edge in graph.edges):
                message += f" {ORIENT_HINT}"
            raise InputError(message) from None

    @property
    def names(self) -> list[str]:
        """These are the names of the nodes, in sorted order."""
        return [node.name for node in self.nodes]

    def to_graph(self) -> Graph:
        """Return the model's graph, in which every two members of a chain are joined by `---`."""
        edges = [(parent, node.name, DIRECTED) for node in self.nodes for parent in node.parents]
        chained_nodes = [node for node in self.nodes if node.chain]
        for a, b in permutations(chained_nodes, 2):
            if a.chain != b.chain or a.name == b.name:
                continue
            if a.name in b.parents:
                raise InputError(f"{a.name!r} causes {b.name!r}, yet they are in one chain. Keep one of the two links.")
            edges.append((a.name, b.name, UNDIRECTED))
        return Graph(self.names, edges)

    def list_components(self) -> list[list[Node]]:
        """Return the chain components in causal order. A node that is in no chain is a component of its own."""
        labels = {node.name: node.chain or node.name for node in self.nodes}
        members: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            members[labels[node.name]].append(node)
        causes = {}
        for label, nodes in members.items():
            causes[label] = sorted({labels[parent] for node in nodes for parent in node.parents})
        try:
            return [members[label] for label in TopologicalSorter(causes).static_order()]
        except CycleError as error:
            cycle = error.args[1]
            steps = [" --- ".join(node.name for node in members[label]) for label in cycle]
            raise InputError(f"A path leads out of a chain and back into it: {' --> '.join(steps)}.") from None

    def for_columns(self, columns: Sequence[str]) -> "Description":
        """Return the same model in the spelling of `columns`, and raise `InputError` for a node that they lack."""
        matcher = NameMatcher(columns)
        spellings = {name: matcher.require(name, "The model", "the table") for name in self.names}
        nodes = []
        for node in self.nodes:
            parents = tuple(spellings[parent] for parent in node.parents)
            nodes.append(replace(node, name=spellings[node.name], parents=parents))
        guessed = tuple((spellings[cause], spellings[effect]) for cause, effect in self.guessed)
        return Description(tuple(nodes), guessed)

    def add_missing_nodes(self, columns: Iterable[str]) -> "Description":
        """Return the description with an isolated node for each column that it leaves out."""
        new_nodes = [Node(name) for name in columns if name not in self.names]
        return replace(self, nodes=(*self.nodes, *new_nodes))

    def get_table_types(self) -> dict[str, str]:
        """Return the stated types as a table's reader takes them: `continuous` or `categorical`."""
        stated = {node.name: node.type for node in self.nodes if node.type not in (None, "image", "ordinal")}
        stated |= {node.name: "discrete" for node in self.nodes if node.levels}
        return {name: "continuous" if kind in NUMERIC_TYPES else "categorical" for name, kind in stated.items()}

    def apply_table_types(self, types: Mapping[str, str]) -> "Description":
        """Return the description in which a node without a type is continuous if the table's `types` say so."""
        matcher = NameMatcher(self.names)
        continuous = {matcher.find(name) for name, kind in types.items() if kind == "continuous"}
        nodes = tuple(
            replace(node, type="continuous") if node.name in continuous and not node.type else node
            for node in self.nodes
        )
        return replace(self, nodes=nodes)

    def apply_level_orders(self, orders: Mapping[str, Sequence[str]]) -> "Description":
        """Return the description in which a node is ordinal with these levels, unless it states another type."""
        nodes = []
        for node in self.nodes:
            is_open = node.name in orders and node.type in (None, "ordinal") and not node.levels
            nodes.append(replace(node, levels=tuple(orders[node.name])) if is_open else node)
        return replace(self, nodes=tuple(nodes))

    def find_descendants(self, set_nodes: Collection[str]) -> set[str]:
        """Return the other nodes that an intervention on `set_nodes` can reach."""
        reached = set(set_nodes)
        for chain in self.list_components():
            for node in chain:
                if reached.intersection(node.parents):
                    reached.add(node.name)
        return reached.difference(set_nodes)

    def describe_guessed_directions(self, set_nodes: Collection[str]) -> str:
        """Return a warning on the guessed directions that an intervention's effects rest on, or an empty string."""
        affected = self.find_descendants(set_nodes).union(set_nodes)
        edges = [f"{cause} --> {effect}" for cause, effect in self.guessed if affected.intersection((cause, effect))]
        if not edges:
            return ""
        return f"These effects rest on guessed directions ({quote_names(edges)}), and may be quite wrong."


def list_shared_parents(chain: Sequence[Node]) -> list[str]:
    """Return the sorted names of the parents that all members of a chain have."""
    return sorted(set.intersection(*(set(node.parents) for node in chain)))


def _normalise_nodes(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Sort the nodes and their parents, name each chain after its first member, and dissolve chains of one."""
    members = defaultdict(list)
    for node in nodes:
        if node.chain is not None:
            members[node.chain].append(node.name)
    labels = {chain: min(names) for chain, names in members.items() if len(names) > 1}
    # A node that was stored as JSON comes back with lists, which cannot be hashed.
    normalised = [
        replace(
            node,
            parents=tuple(sorted(set(node.parents))),
            chain=labels.get(node.chain or ""),
            bounds=(node.bounds[0], node.bounds[1]) if node.bounds else None,
            levels=tuple(node.levels),
        )
        for node in nodes
    ]
    return tuple(sorted(normalised, key=lambda node: node.name))


def _check_undirected_rule(undirected: str | None, open_edges: Sequence[Edge]) -> None:
    if open_edges and undirected is None:
        listed = quote_names(f"{a} {mark} {b}" for a, b, mark in open_edges)
        raise InputError(
            f"The graph leaves open what causes what in {listed}, and "
            "effects depend on it. Write each as `-->`, or as `<->` for a hidden common cause. Or set `undirected` "
            "to `orient`, which guesses directions, or to `chain`, under which neither end causes the other."
        )
    if undirected not in (None, *UNDIRECTED_RULES):
        raise InputError(f"`undirected` must be one of {quote_names(UNDIRECTED_RULES)}, got {undirected!r}.")


def _split_edges(graph: Graph, undirected: str | None) -> tuple[list[Pair], list[Pair]]:
    """Return the pairs that become arrows, and those that are linked in a chain."""
    arrows = [edge[:2] for edge in graph.edges if edge.mark not in SYMMETRIC_MARKS]
    # This call raises `InputError` if the arrows that the graph states already form a cycle.
    Graph(graph.nodes, arrows).causal_order()
    if undirected != "orient":
        return arrows, [edge[:2] for edge in graph.edges if edge.mark in SYMMETRIC_MARKS]
    orientable = Graph(graph.nodes, [edge for edge in graph.edges if edge.mark != BIDIRECTED])
    dag = extend_to_dag(orientable, graph.nodes)
    arrows = [(parent, child) for child, parents in dag.items() for parent in parents]
    return arrows, [edge[:2] for edge in graph.edges if edge.mark == BIDIRECTED]


def _label_chains(names: Iterable[str], links: Iterable[Pair]) -> dict[str, str]:
    """Give each node a label that it shares with all the nodes that the links connect it to."""
    labels = {name: name for name in names}
    for a, b in links:
        labels = {name: labels[a] if label == labels[b] else label for name, label in labels.items()}
    return labels
