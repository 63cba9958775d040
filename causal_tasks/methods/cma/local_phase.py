"""Amending each pair from the tables."""

from collections.abc import Iterable, Iterator

from causal_tasks.graphs.graph import Pair
from causal_tasks.methods.cma.action_tables import Shares, Tables
from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.parameters import CmaParameters
from causal_tasks.randomness import derive_rng, shuffle_by_seed


class LocalPhase:
    def __init__(self, tables: Tables, parameters: CmaParameters, seed: int) -> None:
        self._tables, self._parameters, self._seed = tables, parameters, seed

    def amend(self, draft: Draft, iteration: int, pairs: Iterable[Pair] | None = None) -> Iterator[Change]:
        """Visit each pair once. One whose probabilities are unknown stays as it is."""
        pairs = draft.pairs() if pairs is None else pairs
        for pair in shuffle_by_seed(pairs, self._seed, f"pairs of pass {iteration}"):
            (a, b), shares = self._lookup(draft, *pair)
            if shares is None:
                continue
            chance = derive_rng(self._seed, f"decisions of pass {iteration}", *pair).random()
            if self._parameters.decide == "sample":
                wanted = (a, b) if chance < shares.forwards else (b, a) if chance < sum(shares[:2]) else None
            else:
                wanted = self._likeliest(a, b, shares)
                if wanted and shares.is_bidirectional:
                    wanted = draft.edge(a, b) or ((a, b) if chance < 0.5 else (b, a))
            if move := draft.move_to(a, b, wanted):
                yield draft.attempt("local", move, self.reason(draft, move))

    def favours(self, draft: Draft, move: Move) -> bool:
        """Whether the tables like the pair better after the move than before."""
        (a, b), shares = self._lookup(draft, move.cause, move.effect)
        if shares is None:
            return False
        likeliest = self._likeliest(a, b, shares)
        if likeliest and shares.is_bidirectional:
            return move.action == "add"
        return likeliest == move.new_edge

    def reason(self, draft: Draft, move: Move) -> str:
        (a, b), shares = self._lookup(draft, move.cause, move.effect)
        if shares is None:
            return ""
        share = (
            shares.none if move.new_edge is None else shares.forwards if move.new_edge == (a, b) else shares.backwards
        )
        words = self._tables.reason(move.cause, move.effect, has_edge=move.action != "add")
        return f"The tables give this {share:.0%}. {words}".rstrip()

    def _lookup(self, draft: Draft, a: str, b: str) -> tuple[Pair, Shares | None]:
        if draft.allows_feedback:
            return (a, b), self._tables.one_way(a, b, has_edge=bool(draft.edge(a, b)))
        if edge := draft.edge(a, b):
            return edge, self._tables.adjustment(*edge)
        return (a, b), self._tables.assessment(a, b)

    def _likeliest(self, a: str, b: str, shares: Shares) -> Pair | None:
        linked = shares.forwards + shares.backwards
        if not linked or linked < self._parameters.prior_threshold - 1e-9:
            return None
        return (a, b) if shares.forwards >= shares.backwards else (b, a)
