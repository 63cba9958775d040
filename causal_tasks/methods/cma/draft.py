"""The graph that an agent is working on, which is a chain graph after every move, or a series' summary graph."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from itertools import combinations, permutations
from typing import Literal, NamedTuple

from causal_tasks.graphs.graph import Graph, Pair

Action = Literal["add", "remove", "reverse", "associate", "dissociate"]


class Move(NamedTuple):
    """For a reversal, `cause` and `effect` are those of the edge as it was."""

    action: Action
    cause: str
    effect: str

    @property
    def pair(self) -> frozenset[str]:
        return frozenset((self.cause, self.effect))

    @property
    def new_edge(self) -> Pair | None:
        return {"add": (self.cause, self.effect), "reverse": (self.effect, self.cause)}.get(self.action)


class Change(NamedTuple):
    """A move that was proposed. It was made unless there is an `obstacle`."""

    phase: str
    move: Move
    reason: str
    obstacle: str = ""


class Draft:
    """It starts with the `required` edges. `sinks` can cause nothing. `chains` has the mark of each associated pair."""

    allows_feedback = False

    def __init__(
        self, nodes: Iterable[str], required: Iterable[Pair], forbidden: Iterable[Pair], sinks: Collection[str]
    ) -> None:
        self.parents: dict[str, frozenset[str]] = {node: frozenset() for node in sorted(nodes)}
        self.sinks, self._forbidden, self._required = sinks, set(forbidden), set[Pair]()
        self.chains: dict[Pair, str] = {}
        for edge in required:
            self.attempt("prior", Move("add", *edge), "")
            self._required.add(edge)

    def graph(self) -> Graph:
        arrows = [(cause, effect) for effect, found in self.parents.items() for cause in found]
        return Graph(self.parents, [*arrows, *((*pair, mark) for pair, mark in self.chains.items())])

    def mates(self, node: str) -> set[str]:
        return {other for pair in self.chains if node in pair for other in pair} - {node}

    def edge(self, a: str, b: str) -> Pair | None:
        return (a, b) if a in self.parents[b] else (b, a) if b in self.parents[a] else None

    def pairs(self) -> Iterator[Pair]:
        """Those that are decided one at a time."""
        return (pair for pair in combinations(self.parents, 2) if pair not in self.chains)

    def subject(self, move: Move) -> Hashable:
        """The same for all moves that decide the same one of the `pairs`."""
        return move.pair

    def move_to(self, a: str, b: str, wanted: Pair | None) -> Move | None:
        """The move after which the pair has the edge `wanted`; None if it has."""
        if (now := self.edge(a, b)) and now != wanted:
            return Move("reverse" if wanted else "remove", *now)
        return Move("add", *wanted) if wanted and not now else None

    def moves(self) -> Iterator[Move]:
        for a, b in permutations(self.parents, 2):
            for move in (self.move_to(a, b, (a, b)), self.move_to(a, b, None) if a < b else None):
                if move and not self.obstacle(move):
                    yield move

    def after(self, move: Move) -> dict[str, frozenset[str]]:
        """The new parents of each node whose parents it changes."""
        changed = {} if move.action == "add" else {move.effect: self.parents[move.effect] - {move.cause}}
        if edge := move.new_edge:
            changed[edge[1]] = self.parents[edge[1]] | {edge[0]}
        return changed

    def obstacle(self, move: Move) -> str:
        if move.action != "add" and (move.cause, move.effect) in self._required:
            return "the prior requires this edge"
        if (edge := move.new_edge) is None:
            return ""
        if edge in self._forbidden:
            return "the prior forbids this edge"
        if edge[0] in self.sinks:
            return "an image can cause nothing"
        if self.allows_feedback:
            return ""
        if edge[1] in self.mates(edge[0]):
            return "the two are in one chain"
        return "it would close a cycle" * (edge[1] in self._ancestors([edge[0]], self.parents | self.after(move)))

    def associate(self, pair: Pair, mark: str, parents: Mapping[str, frozenset[str]], reason: str) -> Change:
        """Make the pair a chain, whose members have those `parents`."""
        after, obstacle = {**self.parents, **parents}, ""
        roots = dict.fromkeys(after, frozenset[str]())
        members = self._ancestors(pair, roots)
        if any(cause not in after[effect] for cause, effect in self._required):
            obstacle = "the prior requires this edge"
        elif members & self._ancestors([cause for node in members for cause in after[node]], after):
            obstacle = "a path would lead out of the chain and back"
        else:
            self.parents, self.chains[pair] = after, mark
        return Change("chain", Move("associate", *pair), reason, obstacle)

    def dissociate(self, pair: Pair, reason: str) -> Change:
        del self.chains[pair]
        return Change("chain", Move("dissociate", *pair), reason)

    def _ancestors(self, nodes: Iterable[str], parents: Mapping[str, frozenset[str]]) -> set[str]:
        """With the nodes themselves, and through chains."""
        seen, left = set[str](), list(nodes)
        while left:
            if (node := left.pop()) not in seen:
                seen.add(node)
                left += parents[node] | self.mates(node)
        return seen

    def attempt(self, phase: str, move: Move, reason: str) -> Change:
        if not (obstacle := self.obstacle(move)):
            self.parents = self.parents | self.after(move)
        return Change(phase, move, reason, obstacle)


class SummaryDraft(Draft):
    """The summary graph of a series, in which each direction of a pair is decided by itself."""

    allows_feedback = True

    def edge(self, a: str, b: str) -> Pair | None:
        return (a, b) if a in self.parents[b] else None

    def pairs(self) -> Iterator[Pair]:
        return permutations(self.parents, 2)

    def subject(self, move: Move) -> Hashable:
        return move.new_edge or (move.cause, move.effect)

    def moves(self) -> Iterator[Move]:
        for a, b in self.pairs():
            if not self.obstacle(move := Move("remove" if self.edge(a, b) else "add", a, b)):
                yield move
