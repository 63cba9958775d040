"""This module is the agent's local phase, which decides the edge of each pair from the prior's tables."""

from collections.abc import Iterable, Iterator

from causal_tasks.graphs.graph import Pair
from causal_tasks.methods.cma.action_tables import ActionTables, PairProbabilities
from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.parameters import CmaParameters
from causal_tasks.randomness import derive_rng, shuffle_by_seed

# A sum that rounding has put this far below the threshold still reaches it.
_THRESHOLD_TOLERANCE = 1e-9


class LocalPhase:
    """A `LocalPhase` draws each pair's edge from the tables with `decide: sample`, and else takes the likeliest."""

    def __init__(self, tables: ActionTables, parameters: CmaParameters, seed: int) -> None:
        self._tables = tables
        self._parameters = parameters
        self._seed = seed

    def amend(self, draft: Draft, iteration: int, pairs: Iterable[Pair] | None = None) -> Iterator[Change]:
        """Decide these pairs, or else all, in a random order. One whose probabilities are unknown stays as it is."""
        if pairs is None:
            pairs = draft.iterate_pairs()
        for pair in shuffle_by_seed(pairs, self._seed, f"pairs of pass {iteration}"):
            (a, b), probabilities = self._look_up(draft, *pair)
            if probabilities is None:
                continue
            uniform_draw = derive_rng(self._seed, f"decisions of pass {iteration}", *pair).random()
            if self._parameters.decide == "sample":
                wanted = _sample_edge(a, b, probabilities, uniform_draw)
            else:
                wanted = self._find_likeliest_edge(a, b, probabilities)
                if wanted and probabilities.is_bidirectional:
                    # The tables prefer neither direction, so an existing edge stays, and a new one is a coin toss.
                    random_edge = (a, b) if uniform_draw < 0.5 else (b, a)
                    wanted = draft.find_edge(a, b) or random_edge
            if move := draft.find_move_to(a, b, wanted):
                yield draft.attempt("local", move, self.format_reason(draft, move))

    def is_favoured(self, draft: Draft, move: Move) -> bool:
        """Return whether the move gives its pair the state that the tables make likeliest."""
        (a, b), probabilities = self._look_up(draft, move.cause, move.effect)
        if probabilities is None:
            return False
        likeliest = self._find_likeliest_edge(a, b, probabilities)
        if likeliest and probabilities.is_bidirectional:
            return move.action == "add"
        return likeliest == move.new_edge

    def format_reason(self, draft: Draft, move: Move) -> str:
        """Return the tables' probability of a move that has not been made yet, with the LLM's reason for it."""
        (a, b), probabilities = self._look_up(draft, move.cause, move.effect)
        if probabilities is None:
            return ""
        if move.new_edge is None:
            probability = probabilities.none
        elif move.new_edge == (a, b):
            probability = probabilities.forwards
        else:
            probability = probabilities.backwards
        llm_reason = self._tables.get_reason(move.cause, move.effect, has_edge=move.action != "add")
        return f"The tables give this {probability:.0%}. {llm_reason}".rstrip()

    def _look_up(self, draft: Draft, a: str, b: str) -> tuple[Pair, PairProbabilities | None]:
        """Return the pair, turned the way of its edge if it has one, and the probabilities that apply to it now."""
        edge = draft.find_edge(a, b)
        if draft.allows_feedback:
            return (a, b), self._tables.get_one_direction(a, b, has_edge=edge is not None)
        if edge:
            return edge, self._tables.get_adjustment(*edge)
        return (a, b), self._tables.get_assessment(a, b)

    def _find_likeliest_edge(self, a: str, b: str, probabilities: PairProbabilities) -> Pair | None:
        """Return the likelier direction, or None if the two together fall short of `prior_threshold`."""
        joined = probabilities.forwards + probabilities.backwards
        if not joined or joined < self._parameters.prior_threshold - _THRESHOLD_TOLERANCE:
            return None
        return (a, b) if probabilities.forwards >= probabilities.backwards else (b, a)


def _sample_edge(a: str, b: str, probabilities: PairProbabilities, uniform_draw: float) -> Pair | None:
    """Return the edge that a draw from [0, 1) selects, or None for no edge."""
    if uniform_draw < probabilities.forwards:
        return a, b
    if uniform_draw < probabilities.forwards + probabilities.backwards:
        return b, a
    return None
