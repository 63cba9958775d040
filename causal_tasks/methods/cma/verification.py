"""This module amends a graph only where held-out rows bear the change out. It is the agent's way with `verify`."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.local_phase import LocalPhase
from causal_tasks.methods.cma.scorers.table import GraphScorer

# A gain below this is rounding.
_MIN_GAIN = 1e-9
# Moves are made together with the best one, so that their next candidates train as one stack, if they gain at least
# this share of what it does. A smaller gain is often only an echo of an edge that is yet to come.
MIN_SHARE_OF_BEST = 0.5


class Gain(NamedTuple):
    """A `Gain` is the mean rise in held-out log-likelihood that a move brings, in nats per row, with its error."""

    mean: float
    standard_error: float
    move: Move

    def describe(self) -> str:
        """Return the sentence that reports this gain among a change's reasons."""
        return f"Held-out gain {self.mean:.4f} ± {self.standard_error:.4f} nats a row."


def amend_by_verification(
    draft: Draft, scorer: GraphScorer, local_phase: LocalPhase, proposed_moves: Mapping[Move, str], margin: float
) -> Iterator[Change]:
    """Make moves among the table's columns until none gains enough. Each pair changes at most once.

    A move that the tables favour, or that the global phase proposed, needs any gain at all. The others wait until none
    of those is left, and need `margin` standard errors, or one for a removal. The largest gain goes first.

    Args:
        draft: The graph to amend.
        scorer: The scorer that gives each move's gain.
        local_phase: The source of the tables' preferences and reasons.
        proposed_moves: The global phase's moves, with its reason for each.
        margin: The number of standard errors that an addition or a reversal must gain if nothing else favours it.

    Yields:
        Each change as it is made, and then each proposed move that was refused.
    """
    decided_pairs: set[Hashable] = set()
    while True:
        moves = _list_candidates(draft, proposed_moves, decided_pairs)
        gains = sorted((gain for gain in compute_gains(draft, scorer, moves) if gain.mean > _MIN_GAIN), reverse=True)
        accepted = [gain for gain in gains if gain.move in proposed_moves or local_phase.is_favoured(draft, gain.move)]
        if not accepted:
            accepted = [gain for gain in gains if _is_significant(gain, margin)]
        if not accepted:
            break
        changed_nodes: set[str] = set()
        for gain in accepted:
            move = gain.move
            is_near_best = gain.mean >= MIN_SHARE_OF_BEST * accepted[0].mean
            if is_near_best and changed_nodes.isdisjoint(move.pair) and not draft.find_obstacle(move):
                llm_reason = proposed_moves.get(move) or local_phase.format_reason(draft, move)
                yield draft.attempt("verify", move, f"{gain.describe()} {llm_reason}".rstrip())
                changed_nodes |= move.pair
                decided_pairs.add(draft.get_pair_key(move))
    yield from refuse_remaining(draft, proposed_moves, decided_pairs, "the held-out rows do not bear it out")


def _list_candidates(draft: Draft, proposed_moves: Mapping[Move, str], decided_pairs: set[Hashable]) -> list[Move]:
    """Return the possible moves on undecided pairs. In a summary graph, a reversal counts only if it was proposed."""
    moves = [move for move in draft.iterate_moves() if move.pair.isdisjoint(draft.sinks)]
    if draft.allows_feedback:
        for move in proposed_moves:
            if move.action == "reverse" and draft.find_edge(move.cause, move.effect) and not draft.find_obstacle(move):
                moves.append(move)
    return [move for move in moves if draft.get_pair_key(move) not in decided_pairs]


def _is_significant(gain: Gain, margin: float) -> bool:
    required_errors = 1 if gain.move.action == "remove" else margin
    return gain.mean > gain.standard_error * required_errors


def refuse_remaining(
    draft: Draft, proposed_moves: Mapping[Move, str], decided_pairs: set[Hashable], default_obstacle: str
) -> Iterator[Change]:
    """Yield a refusal of each proposed move whose pair has not changed, with the draft's obstacle if there is one."""
    for move, reason in proposed_moves.items():
        if draft.get_pair_key(move) not in decided_pairs:
            yield Change("global", move, reason, obstacle=draft.find_obstacle(move) or default_obstacle)


def compute_gains(draft: Draft, scorer: GraphScorer, moves: list[Move]) -> Iterator[Gain]:
    """Yield the gain of each move whose fits do not diverge. Only the families that a move changes are compared."""
    new_families = {move: list(draft.compute_new_parents(move).items()) for move in moves}
    old_families = {move: [(node, draft.parents[node]) for node, _ in new_families[move]] for move in moves}
    # One request for all families lets them train together.
    all_families = [family for families in (*old_families.values(), *new_families.values()) for family in families]
    row_scores = scorer.compute_row_scores(all_families)
    for move in moves:
        old_scores = [row_scores[family] for family in old_families[move]]
        new_scores = [row_scores[family] for family in new_families[move]]
        if any(scores is None for scores in (*old_scores, *new_scores)):
            continue
        row_gains = np.sum(np.array(new_scores) - np.array(old_scores), axis=0)
        standard_error = row_gains.std(ddof=1) / np.sqrt(len(row_gains))
        yield Gain(float(row_gains.mean()), float(standard_error), move)
