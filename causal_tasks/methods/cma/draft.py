"""This module defines the graph that the agent is working on, and the moves that change it."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from itertools import combinations, permutations
from typing import Literal, NamedTuple

from causal_tasks.graphs.graph import Graph, Pair

Action = Literal["add", "remove", "reverse", "associate", "dissociate"]


class Move(NamedTuple):
    """A `Move` is one action on one pair. In a reversal, `cause` and `effect` are those of the edge as it was."""

    action: Action
    cause: str
    effect: str

    @property
    def pair(self) -> frozenset[str]:
        """These are the move's two nodes, in no order."""
        return frozenset((self.cause, self.effect))

    @property
    def new_edge(self) -> Pair | None:
        """This is the edge that the move makes, or None if it makes none."""
        if self.action == "add":
            return self.cause, self.effect
        if self.action == "reverse":
            return self.effect, self.cause
        return None


class Change(NamedTuple):
    """A `Change` records a move that a phase proposed, and why. The move was made unless there is an `obstacle`."""

    phase: str
    move: Move
    reason: str
    obstacle: str = ""


class Draft:
    """A `Draft` is a graph that refuses every move after which it would not be a chain graph.

    Args:
        nodes: The names of the variables.
        required: The edges that the draft starts with, and never loses.
        forbidden: The edges that it never gains.
        sinks: The images that may cause nothing.

    Attributes:
        parents: The parents of each node, with the nodes in sorted order.
        chains: The mark of each pair that is joined as a chain.
    """

    allows_feedback = False

    def __init__(
        self, nodes: Iterable[str], required: Iterable[Pair], forbidden: Iterable[Pair], sinks: Collection[str]
    ) -> None:
        self.parents: dict[str, frozenset[str]] = {node: frozenset() for node in sorted(nodes)}
        self.chains: dict[Pair, str] = {}
        self.sinks = sinks
        self._forbidden = set(forbidden)
        self._required: set[Pair] = set()
        for edge in required:
            self.attempt("prior", Move("add", *edge), reason="")
            self._required.add(edge)

    def to_graph(self) -> Graph:
        """Return the draft as it stands, as an immutable graph."""
        arrows = [(cause, effect) for effect, causes in self.parents.items() for cause in causes]
        links = [(a, b, mark) for (a, b), mark in self.chains.items()]
        return Graph(self.parents, [*arrows, *links])

    def find_chain_neighbours(self, node: str) -> set[str]:
        """Return the nodes that a chain joins directly to this one."""
        return {member for pair in self.chains if node in pair for member in pair} - {node}

    def find_edge(self, a: str, b: str) -> Pair | None:
        """Return the directed edge between the two nodes, whichever way it runs, or None if there is none."""
        if a in self.parents[b]:
            return a, b
        if b in self.parents[a]:
            return b, a
        return None

    def iterate_pairs(self) -> Iterator[Pair]:
        """Yield the pairs whose edges are decided one at a time, which are all but the chains."""
        return (pair for pair in combinations(self.parents, 2) if pair not in self.chains)

    def get_pair_key(self, move: Move) -> Hashable:
        """Return a key that is the same for all moves that decide the same one of `iterate_pairs`."""
        return move.pair

    def find_move_to(self, a: str, b: str, wanted: Pair | None) -> Move | None:
        """Return the move that gives the pair the edge `wanted`, or no edge for None. Return None if none is needed."""
        current = self.find_edge(a, b)
        if current == wanted:
            return None
        if current:
            return Move("reverse" if wanted else "remove", *current)
        return Move("add", *wanted) if wanted else None

    def iterate_moves(self) -> Iterator[Move]:
        """Yield every addition, removal and reversal that has no obstacle."""
        for a, b in permutations(self.parents, 2):
            candidates = [self.find_move_to(a, b, wanted=(a, b))]
            if a < b:
                candidates.append(self.find_move_to(a, b, wanted=None))
            for move in candidates:
                if move and not self.find_obstacle(move):
                    yield move

    def compute_new_parents(self, move: Move) -> dict[str, frozenset[str]]:
        """Return the parents after the move, for each node whose parents it changes."""
        new_parents = {}
        if move.action != "add":
            new_parents[move.effect] = self.parents[move.effect] - {move.cause}
        if move.new_edge:
            cause, effect = move.new_edge
            new_parents[effect] = self.parents[effect] | {cause}
        return new_parents

    def find_obstacle(self, move: Move) -> str:
        """Return the reason why the move cannot be made, or an empty string if it can."""
        if move.action != "add" and (move.cause, move.effect) in self._required:
            return "the prior requires this edge"
        if move.new_edge is None:
            return ""
        cause, effect = move.new_edge
        if (cause, effect) in self._forbidden:
            return "the prior forbids this edge"
        if cause in self.sinks:
            return "an image can cause nothing"
        if self.allows_feedback:
            return ""
        if effect in self.find_chain_neighbours(cause):
            return "the two are in one chain"
        if effect in self._find_ancestors([cause], self.parents | self.compute_new_parents(move)):
            return "it would close a cycle"
        return ""

    def attempt(self, phase: str, move: Move, reason: str) -> Change:
        """Add, remove or reverse an edge unless there is an obstacle, and return the record of the attempt."""
        obstacle = self.find_obstacle(move)
        if not obstacle:
            self.parents = self.parents | self.compute_new_parents(move)
        return Change(phase, move, reason, obstacle)

    def associate(self, pair: Pair, mark: str, parents: Mapping[str, frozenset[str]], reason: str) -> Change:
        """Join the pair as a chain whose members have these `parents`, unless there is an obstacle."""
        move = Move("associate", *pair)
        new_parents = {**self.parents, **parents}
        if any(cause not in new_parents[effect] for cause, effect in self._required):
            return Change("chain", move, reason, obstacle="the prior requires this edge")
        # Without any parents, the search follows chains only, and so finds the component that the pair would form.
        component = self._find_ancestors(pair, dict.fromkeys(new_parents, frozenset[str]()))
        component_parents = [cause for member in component for cause in new_parents[member]]
        if component & self._find_ancestors(component_parents, new_parents):
            return Change("chain", move, reason, obstacle="a path would lead out of the chain and back")
        self.parents = new_parents
        self.chains[pair] = mark
        return Change("chain", move, reason)

    def dissociate(self, pair: Pair, reason: str) -> Change:
        """Dissolve the pair's chain, and return the record of that."""
        del self.chains[pair]
        return Change("chain", Move("dissociate", *pair), reason)

    def _find_ancestors(self, nodes: Iterable[str], parents: Mapping[str, frozenset[str]]) -> set[str]:
        """Return the nodes themselves, and all from which a path of edges and chains leads to one of them."""
        ancestors: set[str] = set()
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if node not in ancestors:
                ancestors.add(node)
                pending += parents[node] | self.find_chain_neighbours(node)
        return ancestors


class SummaryDraft(Draft):
    """A `SummaryDraft` is the summary graph of a series. It may have cycles, and each direction is decided alone."""

    allows_feedback = True

    def find_edge(self, a: str, b: str) -> Pair | None:
        """Return the edge a --> b if it is there, ignoring the reverse edge."""
        return (a, b) if a in self.parents[b] else None

    def iterate_pairs(self) -> Iterator[Pair]:
        """Yield every ordered pair."""
        return permutations(self.parents, 2)

    def get_pair_key(self, move: Move) -> Hashable:
        """Return the edge that the move makes, or else the one that it removes."""
        return move.new_edge or (move.cause, move.effect)

    def iterate_moves(self) -> Iterator[Move]:
        """Yield every addition and removal that has no obstacle."""
        for cause, effect in self.iterate_pairs():
            move = Move("remove" if self.find_edge(cause, effect) else "add", cause, effect)
            if not self.find_obstacle(move):
                yield move
