"""This module simulates an expert who knows the true graph to a chosen precision and recall."""

from collections.abc import Iterable, Iterator
from itertools import combinations, permutations
from typing import Literal, NamedTuple, Self

import networkx as nx
from pydantic import Field, model_validator

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.parameters import Parameters, Share
from causal_tasks.priors.prior import Belief, Prior
from causal_tasks.randomness import derive_rng, shuffle_by_seed

# These are the shares of an LLM-like expert's false edges that are shortcuts and reversals.
_SHORTCUT_SHARE = 0.5
_REVERSAL_SHARE = 0.1


class _ErrorPool(NamedTuple):
    """An `_ErrorPool` holds false edges of one kind, in the order in which to try them, and how many to state."""

    candidates: list[Pair]
    quota: int


class SimulatedExpert(Parameters):
    """A `SimulatedExpert` draws a prior from the true graph, with errors at a chosen rate.

    Given `precision` and `recall`, it states round(recall x true edges) true edges, and then false edges until it meets
    its precision. No pair is stated both ways unless the truth has it so. Against a partial truth, only forbidden edges
    are known to be false.

    Attributes:
        precision: The share of the stated edges that are true.
        recall: The share of the true edges that are stated.
        accuracy: The probability of being right about each pair, in place of `precision` and `recall`. A wrong answer
            is one of the other two. Most pairs have no edge, so on a large graph most stated edges are then false.
        errors: The way in which false edges are drawn. With `uniform` they come from all pairs, reversals of true
            edges among them. With `llm_like`, half are shortcuts from an ancestor that is no parent and a tenth are
            reversals, as far as the graph has those.
    """

    precision: float | None = Field(default=None, gt=0, le=1)
    recall: Share | None = None
    accuracy: Share | None = None
    # The default stays out of dumps, and so out of the keys of stored trials.
    errors: Literal["uniform", "llm_like"] = Field(default="uniform", exclude_if=lambda errors: errors == "uniform")

    @model_validator(mode="after")
    def _check_error_rates(self) -> Self:
        if self.accuracy is None:
            is_valid = self.precision is not None and self.recall is not None
        else:
            is_valid = self.precision is None and self.recall is None and self.errors == "uniform"
        if not is_valid:
            raise ValueError("it needs 'precision' and 'recall', or else 'accuracy' alone")
        return self

    def check_fits(self, truth: Graph) -> None:
        """Check that this expert can be drawn from a true graph under every seed.

        Raises:
            InputError: If the graph has an edge that is not directed, or too few false edges for the precision.
        """
        if len(truth.arrows) < len(truth.edges):
            raise InputError("A simulated expert needs a true graph whose edges are all directed.")
        true_count, false_count = self._count_stated_edges(truth)
        available = _count_available_false_edges(truth, true_count)
        if false_count > available:
            raise InputError(
                f"Precision {self.precision} at recall {self.recall} takes {false_count} false edges, but the graph "
                f"leaves room for {max(available, 0)}. Raise the precision or lower the recall."
            )

    def draw(self, truth: Graph, seed: int) -> Prior:
        """Return a prior in which each edge that the expert states has probability 1.

        Raises:
            InputError: If the graph does not pass `check_fits`.
        """
        self.check_fits(truth)
        edges: Iterable[Pair]
        if self.accuracy is None:
            edges = self._draw_by_precision_and_recall(truth, seed)
        else:
            edges = _draw_by_accuracy(truth, self.accuracy, seed)
        return Prior(tuple(Belief(cause, effect) for cause, effect in edges), origin="simulated expert")

    def _count_stated_edges(self, truth: Graph) -> tuple[int, int]:
        """Return the numbers of true edges and of false edges to state."""
        true_count = round((self.recall or 0) * len(truth.arrows))
        total_count = round(true_count / (self.precision or 1))
        return true_count, total_count - true_count

    def _draw_by_precision_and_recall(self, truth: Graph, seed: int) -> list[Pair]:
        true_count, false_count = self._count_stated_edges(truth)
        stated = shuffle_by_seed(truth.arrows, seed, "expert's true edges")[:true_count]
        stated_adjacencies = {frozenset(pair) for pair in stated}

        known_false: Iterable[Pair]
        if truth.forbidden is None:
            known_false = set(permutations(truth.nodes, 2)).difference(truth.arrows)
        else:
            known_false = truth.forbidden
        false_edges = shuffle_by_seed(known_false, seed, "expert's false edges")
        pools = []
        if self.errors == "llm_like":
            pools += _find_llm_like_errors(truth, false_edges, false_count, seed)
        # The last pool makes up whatever number the others leave.
        pools.append(_ErrorPool(false_edges, false_count))

        for candidates, quota in pools:
            target_count = min(len(stated) + quota, true_count + false_count)
            for pair in candidates:
                if len(stated) == target_count:
                    break
                if frozenset(pair) not in stated_adjacencies:
                    stated_adjacencies.add(frozenset(pair))
                    stated.append(pair)
        return stated


def _count_available_false_edges(truth: Graph, true_count: int) -> int:
    """Return the fewest pairs that can still take a false edge after `true_count` true edges have been stated."""
    if truth.forbidden is None:
        pair_count = len(truth.nodes) * (len(truth.nodes) - 1) // 2
        adjacencies = {frozenset((a, b)) for a, b, _ in truth.edges}
        two_way_count = len(truth.edges) - len(adjacencies)
        return pair_count - two_way_count - true_count
    forbidden_adjacencies = {frozenset(pair) for pair in truth.forbidden}
    forbidden_reversals = {(b, a) for a, b in truth.forbidden}.intersection(truth.arrows)
    return len(forbidden_adjacencies) - min(len(forbidden_reversals), true_count)


def _draw_by_accuracy(truth: Graph, accuracy: float, seed: int) -> Iterator[Pair]:
    """Yield the edges of an expert who answers correctly about each pair with probability `accuracy`."""
    arrows = set(truth.arrows)
    rng = derive_rng(seed, "expert's answers")
    for a, b in combinations(sorted(truth.nodes), 2):
        right_answer = [pair for pair in ((a, b), (b, a)) if pair in arrows]
        wrong_answers = [answer for answer in ([(a, b)], [(b, a)], []) if answer != right_answer]
        # Both draws are made for every pair, so that experts of different accuracy stay paired.
        is_right = rng.random() < accuracy
        wrong_answer = wrong_answers[rng.integers(len(wrong_answers))]
        yield from right_answer if is_right else wrong_answer


def _find_llm_like_errors(truth: Graph, false_edges: Iterable[Pair], false_count: int, seed: int) -> list[_ErrorPool]:
    """Return the pool of shortcuts and then that of reversals. Quotas are rounded at random, to keep their means."""
    rounding_offset = derive_rng(seed, "expert's kinds of error").random()
    shortcut_quota = int(_SHORTCUT_SHARE * false_count + rounding_offset)
    joint_quota = int((_SHORTCUT_SHARE + _REVERSAL_SHARE) * false_count + rounding_offset)

    graph = nx.DiGraph(truth.arrows)
    descendants = {node: nx.descendants(graph, node) for node in graph}
    # These need an order of their own, or the errors drawn from all pairs would find the first shortcuts taken.
    candidates = shuffle_by_seed(false_edges, seed, "expert's shortcuts and reversals")
    shortcuts = [(a, b) for a, b in candidates if b in descendants.get(a, ()) and not graph.has_edge(b, a)]
    reversals = [(a, b) for a, b in candidates if graph.has_edge(b, a)]
    return [_ErrorPool(shortcuts, shortcut_quota), _ErrorPool(reversals, joint_quota - shortcut_quota)]
