"""A simulated expert who knows the true graph to a chosen precision and recall."""

from collections.abc import Iterable, Iterator
from itertools import combinations, permutations
from typing import Literal, Self

import networkx as nx
from pydantic import Field, model_validator

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.parameters import Parameters, Share
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.randomness import shuffled, stream

# Of an LLM-like expert's false edges.
_SHORTCUTS, _REVERSALS = 0.5, 0.1


class SimulatedExpert(Parameters):
    """States round(recall x true edges) true edges, then false ones until it meets its precision.

    With `errors: uniform` false edges are drawn from all pairs, reversals of true edges among them. With `llm_like`
    half are shortcuts from an ancestor that is no parent and a tenth are reversals, as far as the graph has those.
    No pair is stated both ways unless the truth has it so. Against a partial truth, only forbidden edges are known
    to be false.

    With `accuracy` in their place, it is right about each pair with that probability, and else gives one of the other
    two answers. Most pairs have no edge, so on a large graph most of its edges are then false.
    """

    precision: float | None = Field(default=None, gt=0, le=1)
    recall: Share | None = None
    accuracy: Share | None = None
    # The default stays out of dumps, and so out of the keys of stored trials.
    errors: Literal["uniform", "llm_like"] = Field(default="uniform", exclude_if=lambda errors: errors == "uniform")

    @model_validator(mode="after")
    def _errs_in_one_way(self) -> Self:
        rates = {name for name in ("precision", "recall", "accuracy") if getattr(self, name) is not None}
        if rates not in ({"precision", "recall"}, {"accuracy"}) or (
            self.accuracy is not None and self.errors != "uniform"
        ):
            raise ValueError("it needs 'precision' and 'recall', or else 'accuracy' alone")
        return self

    def _counts(self, truth: Graph) -> tuple[int, int]:
        right = round((self.recall or 0) * len(truth.arrows))
        return right, round(right / (self.precision or 1)) - right

    def check_fits(self, truth: Graph) -> None:
        """Refuse a precision that this truth has too few false edges for, under some seed."""
        right, wrong = self._counts(truth)
        if truth.forbidden is None:
            linked_both_ways = len(truth.edges) - len({frozenset(edge[:2]) for edge in truth.edges})
            available = len(truth.nodes) * (len(truth.nodes) - 1) // 2 - linked_both_ways - right
        else:
            reversals = len({pair[::-1] for pair in truth.forbidden}.intersection(truth.arrows))
            available = len({frozenset(pair) for pair in truth.forbidden}) - min(reversals, right)
        if len(truth.arrows) < len(truth.edges):
            raise InputError("A simulated expert needs a true graph whose edges are all directed.")
        if wrong > available:
            raise InputError(
                f"Precision {self.precision} at recall {self.recall} takes {wrong} false edges, but the graph leaves "
                f"room for {max(available, 0)}. Raise the precision or lower the recall."
            )

    def draw(self, truth: Graph, seed: int) -> Prior:
        self.check_fits(truth)
        if self.accuracy is not None:
            return Prior(tuple(Belief(*pair) for pair in _answers(truth, self.accuracy, seed)), "simulated expert")
        right, wrong = self._counts(truth)
        stated = shuffled(truth.arrows, seed, "expert's true edges")[:right]
        taken = {frozenset(pair) for pair in stated}
        every = set(permutations(truth.nodes, 2)).difference(truth.arrows)
        false = shuffled(every if truth.forbidden is None else truth.forbidden, seed, "expert's false edges")
        kinds = _llm_like_errors(truth, false, wrong, seed) if self.errors == "llm_like" else ()
        for candidates, count in (*kinds, (false, wrong)):
            enough = min(len(stated) + count, right + wrong)
            for pair in candidates:
                if len(stated) == enough:
                    break
                if frozenset(pair) not in taken:
                    taken.add(frozenset(pair))
                    stated.append(pair)
        return Prior(tuple(Belief(*pair) for pair in stated), "simulated expert")


def _answers(truth: Graph, accuracy: float, seed: int) -> Iterator[Pair]:
    arrows, rng = set(truth.arrows), stream(seed, "expert's answers")
    for a, b in combinations(sorted(truth.nodes), 2):
        right = [pair for pair in ((a, b), (b, a)) if pair in arrows]
        wrong = [answer for answer in ([(a, b)], [(b, a)], []) if answer != right]
        chance, other = rng.random(), wrong[rng.integers(len(wrong))]
        yield from right if chance < accuracy else other


def _llm_like_errors(truth: Graph, false: Iterable[Pair], wrong: int, seed: int) -> Iterator[tuple[list[Pair], int]]:
    """Shortcuts and then reversals, each with how many to state. Counts are rounded at random, to keep their means."""
    graph, offset = nx.DiGraph(truth.arrows), stream(seed, "expert's kinds of error").random()
    reached = {node: nx.descendants(graph, node) for node in graph}
    shortcuts, reversals = int(_SHORTCUTS * wrong + offset), int((_SHORTCUTS + _REVERSALS) * wrong + offset)
    # In an order of their own, or the errors drawn from all pairs would find the first shortcuts already taken.
    false = shuffled(false, seed, "expert's shortcuts and reversals")
    yield [(a, b) for a, b in false if b in reached.get(a, ()) and not graph.has_edge(b, a)], shortcuts
    yield [(a, b) for a, b in false if graph.has_edge(b, a)], reversals - shortcuts
