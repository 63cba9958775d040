"""A model's structure: each node's parents, type and chain."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.algorithms.equivalence import some_dag
from causal_tasks.graphs.graph import (
    BIDIRECTED,
    DIRECTED,
    OPEN,
    PARTLY_DIRECTED,
    SYMMETRIC_MARKS,
    UNDIRECTED,
    Graph,
    Pair,
)
from causal_tasks.names import NameMatcher

NUMBERS = ("continuous", "count")
TYPES = (*NUMBERS, "binary", "discrete", "image")
UNDIRECTED_RULES = ("chain", "orient")
ORIENT_THEM = "To give undirected edges a direction instead, set `undirected` to `orient`."


@dataclass(frozen=True)
class Node:
    """`type` and `positive` are read off the data where they are None. Nodes with one `chain` share their noise."""

    name: str
    parents: tuple[str, ...] = ()
    type: str | None = None
    chain: str | None = None
    positive: bool | None = None


@dataclass(frozen=True)
class Description:
    """Nodes and parents are kept sorted, and a chain is named after its first member, so equal models are equal.

    `guessed` are the edges that were given a direction which their graph left open.
    """

    nodes: tuple[Node, ...]
    guessed: tuple[Pair, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        members = defaultdict(list)
        for node in self.nodes:
            members[node.chain].append(node.name)
        labels = {chain: min(names) for chain, names in members.items() if chain is not None and len(names) > 1}
        nodes = [replace(n, parents=tuple(sorted(set(n.parents))), chain=labels.get(n.chain or "")) for n in self.nodes]
        object.__setattr__(self, "nodes", tuple(sorted(nodes, key=lambda node: node.name)))
        self.graph().causal_order()
        self.components()

    @classmethod
    def of_graph(cls, graph: Graph, undirected: str | None = None) -> "Description":
        """`<->` is a chain. `undirected` makes `---` and `o-o` chains too, or directs them; `o->` is then directed.

        Raises:
            InputError: If it has such marks and `undirected` is None, or it cannot be a model.
        """
        unknown = [edge for edge in graph.edges if edge.mark in (UNDIRECTED, OPEN, PARTLY_DIRECTED)]
        if unknown and undirected is None:
            raise InputError(
                f"The graph leaves open what causes what in {quoted(f'{a} {mark} {b}' for a, b, mark in unknown)}, and "
                "effects depend on it. Write each as `-->`, or as `<->` for a hidden common cause. Or set `undirected` "
                "to `orient`, which guesses directions, or to `chain`, under which neither end causes the other."
            )
        if undirected not in (None, *UNDIRECTED_RULES):
            raise InputError(f"`undirected` must be one of {quoted(UNDIRECTED_RULES)}, got {undirected!r}.")
        arrows = [edge[:2] for edge in graph.edges if edge.mark not in SYMMETRIC_MARKS]
        Graph(graph.nodes, arrows).causal_order()
        linked = [edge[:2] for edge in graph.edges if edge.mark in SYMMETRIC_MARKS]
        if undirected == "orient":
            linked = [edge[:2] for edge in graph.edges if edge.mark == BIDIRECTED]
            oriented = some_dag(Graph(graph.nodes, [e for e in graph.edges if e.mark != BIDIRECTED]), graph.nodes)
            arrows = [(parent, child) for child, found in oriented.items() for parent in found]
        chain = {name: name for name in graph.nodes}
        for a, b in linked:
            chain = {name: chain[a] if label == chain[b] else label for name, label in chain.items()}
        parents = Graph(graph.nodes, arrows).parents()
        guessed = tuple(pair for a, b, _ in unknown for pair in ((a, b), (b, a)) if pair in arrows)
        try:
            return cls(tuple(Node(name, tuple(parents[name]), chain=chain[name]) for name in graph.nodes), guessed)
        except InputError as error:
            can_orient = undirected == "chain" and any(edge.mark in (UNDIRECTED, OPEN) for edge in graph.edges)
            raise InputError(f"{error} {ORIENT_THEM if can_orient else ''}".rstrip()) from None

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    def graph(self) -> Graph:
        """Each two members of a chain are joined by `---`."""
        arrows = [(parent, node.name, DIRECTED) for node in self.nodes for parent in node.parents]
        pairs = [(a, b) for a in self.nodes for b in self.nodes if a.chain and a.chain == b.chain and a.name != b.name]
        for a, b in pairs:
            if a.name in b.parents:
                raise InputError(f"{a.name!r} causes {b.name!r}, yet they are in one chain. Keep one of the two links.")
        return Graph(self.names, [*arrows, *((a.name, b.name, UNDIRECTED) for a, b in pairs)])

    def components(self) -> list[list[Node]]:
        """Each chain, and each other node alone, with causes first."""
        label = {node.name: node.chain or node.name for node in self.nodes}
        members: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            members[label[node.name]].append(node)
        causes = {name: sorted({label[p] for node in nodes for p in node.parents}) for name, nodes in members.items()}
        try:
            return [members[name] for name in TopologicalSorter(causes).static_order()]
        except CycleError as error:
            steps = (" --- ".join(node.name for node in members[name]) for name in error.args[1])
            raise InputError(f"A path leads out of a chain and back into it: {' --> '.join(steps)}.") from None

    def for_columns(self, columns: Sequence[str]) -> "Description":
        """The same model in the spelling of `columns`."""
        matcher = NameMatcher(columns)
        spelt = {name: matcher.require(name, "The model", "the table") for name in self.names}
        nodes = (replace(n, name=spelt[n.name], parents=tuple(spelt[p] for p in n.parents)) for n in self.nodes)
        return Description(tuple(nodes), tuple((spelt[a], spelt[b]) for a, b in self.guessed))

    def including(self, columns: Iterable[str]) -> "Description":
        """With a node for each column that it leaves out."""
        return replace(self, nodes=(*self.nodes, *(Node(name) for name in columns if name not in self.names)))

    def table_types(self) -> dict[str, str]:
        """The stated types, in a table's words."""
        stated = {node.name: node.type for node in self.nodes if node.type not in (None, "image")}
        return {name: "continuous" if kind in NUMBERS else "categorical" for name, kind in stated.items()}

    def typed(self, types: Mapping[str, str]) -> "Description":
        """`types` are a table's, and hold for the nodes that state none."""
        matcher = NameMatcher(self.names)
        continuous = {matcher.find(name) for name, kind in types.items() if kind == "continuous"}
        nodes = (replace(n, type=n.type or "continuous") if n.name in continuous else n for n in self.nodes)
        return replace(self, nodes=tuple(nodes))

    def moved_by(self, set_nodes: Collection[str]) -> set[str]:
        """The nodes that an intervention on those can reach, without them."""
        reached = set(set_nodes)
        for node in (node for chain in self.components() for node in chain):
            reached |= {node.name} if reached.intersection(node.parents) else set()
        return reached.difference(set_nodes)

    def guesses_behind(self, set_nodes: Collection[str]) -> str:
        """A sentence on the guessed directions that an intervention's effects rest on; empty if there are none."""
        touched = self.moved_by(set_nodes).union(set_nodes)
        edges = [f"{a} --> {b}" for a, b in self.guessed if touched.intersection((a, b))]
        return f"These effects rest on guessed directions ({quoted(edges)}), and may be quite wrong." if edges else ""


def shared_parents(chain: Sequence[Node]) -> list[str]:
    return sorted(set.intersection(*(set(node.parents) for node in chain)))
