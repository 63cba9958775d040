"""This module amends a graph where beliefs and held-out rows together favour the change, for `decide: weigh`.

A move's log odds are those of the beliefs, plus a bounded term for its gain in held-out likelihood. The move is
favoured if the sum is positive.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from causal_tasks.methods.cma.beliefs import EdgeBeliefs
from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.feedback.findings import UNSUPPORTED_EDGE, VIOLATION
from causal_tasks.methods.cma.local_phase import LocalPhase
from causal_tasks.methods.cma.scorers.table import GraphScorer
from causal_tasks.methods.cma.verification import MIN_SHARE_OF_BEST, Gain, compute_gains, refuse_remaining

# A gain of this many standard errors counts neither for nor against an edge.
_NEUTRAL_Z_SCORE = 1.5
_MIN_STANDARD_ERROR = 1e-6


class _EvidenceBounds(NamedTuple):
    """These are the most that a fit can count, in log odds, for an edge, against an edge, and for a direction."""

    edge: float
    no_edge: float
    direction: float

    def get_bound(self, move: Move) -> float:
        """Return the most that a fit can count in favour of this move."""
        return {"add": self.edge, "remove": self.no_edge}.get(move.action, self.direction)


# A weak edge looks like none, so a fit says little against an edge.
_UNCALIBRATED_BOUNDS = _EvidenceBounds(edge=6, no_edge=2, direction=6)
# Beside a belief that has already been checked against the rows, a fit says little at all. On real rows a wrong model
# gains from false edges, and from wrong directions.
_CALIBRATED_BOUNDS = _EvidenceBounds(edge=0.3, no_edge=0.5, direction=0.5)
# On a pair with a confirmed finding, a fit that agrees with the finding counts up to this much.
_CONFIRMED_BOUND = 2


class _FavouredMove(NamedTuple):
    """This is a move with positive log odds, and its mean gain, or 0 for a loss. Moves rank by these fields."""

    log_odds: float
    gain: float
    move: Move
    explanation: str


def amend_by_weighing(
    draft: Draft,
    beliefs: EdgeBeliefs,
    scorer: GraphScorer | None,
    local_phase: LocalPhase,
    proposed_moves: Mapping[Move, str],
) -> Iterator[Change]:
    """Make the best move, or several that share no node, until none is favoured. Each pair changes at most once.

    Args:
        draft: The graph to amend.
        beliefs: The beliefs about the edges, which are first checked against the rows.
        scorer: The scorer that gives each move's gain, or None to go by the beliefs alone.
        local_phase: The source of the tables' reasons.
        proposed_moves: The global phase's moves, with its reason for each.

    Yields:
        Each change as it is made, and then each proposed move that was refused.
    """
    beliefs.calibrate()
    decided_pairs: set[Hashable] = set()
    while favoured := sorted(_find_favoured_moves(draft, beliefs, scorer, decided_pairs), reverse=True):
        best = favoured[0]
        changed_nodes: set[str] = set()
        for log_odds, gain, move, explanation in favoured:
            is_near_best = log_odds >= MIN_SHARE_OF_BEST * best.log_odds and gain >= MIN_SHARE_OF_BEST * best.gain
            if is_near_best and changed_nodes.isdisjoint(move.pair) and not draft.find_obstacle(move):
                phase = "global" if move in proposed_moves else "local"
                llm_reason = proposed_moves.get(move) or local_phase.format_reason(draft, move)
                yield draft.attempt(phase, move, f"{explanation} {llm_reason}".strip())
                changed_nodes |= move.pair
                decided_pairs.add(draft.get_pair_key(move))
    yield from refuse_remaining(draft, proposed_moves, decided_pairs, "the tables and the rows outweigh it")


def _find_favoured_moves(
    draft: Draft, beliefs: EdgeBeliefs, scorer: GraphScorer | None, decided_pairs: set[Hashable]
) -> Iterator[_FavouredMove]:
    """Yield the moves on undecided pairs whose log odds are positive.

    A move is fitted only if the fit could decide it. While some moves win whatever the fit, only those are yielded, so
    that the close ones are fitted later, beside the parents that they will really have.
    """
    prior_log_odds: dict[Move, float] = {}
    bounds: dict[Move, _EvidenceBounds] = {}
    for move in draft.iterate_moves():
        if draft.get_pair_key(move) in decided_pairs:
            continue
        # The dependence that comes from a chain's shared noise would otherwise come back as edges into the chain.
        edge = move.new_edge
        if edge and draft.find_chain_neighbours(edge[1]) and not beliefs.is_stated(edge):
            continue
        bounds[move] = _choose_bounds(move, draft, beliefs)
        log_odds = beliefs.compute_log_odds(move, draft)
        max_evidence = bounds[move].get_bound(move) if scorer else 0
        if log_odds + max_evidence > 0:
            prior_log_odds[move] = log_odds

    if clear_moves := _find_clear_moves(draft, prior_log_odds, bounds):
        for move in clear_moves:
            log_odds = prior_log_odds[move]
            yield _FavouredMove(log_odds, 0, move, f"Log odds {log_odds:+.1f}, which no fit could outweigh.")
        return

    gains = {gain.move: gain for gain in compute_gains(draft, scorer, list(prior_log_odds))} if scorer else {}
    for move, log_odds in prior_log_odds.items():
        explanation = f"Log odds {log_odds:+.1f} before the fit."
        mean_gain = 0.0
        if gain := gains.get(move):
            log_odds += _compute_evidence(gain, bounds[move])
            explanation += f" {gain.describe()}"
            mean_gain = max(gain.mean, 0)
        if log_odds > 0:
            yield _FavouredMove(log_odds, mean_gain, move, explanation)


def _find_clear_moves(
    draft: Draft, log_odds: Mapping[Move, float], bounds: Mapping[Move, _EvidenceBounds]
) -> list[Move]:
    """Return the moves that lead every other state of their pair by more than a fit can count."""
    moves_by_pair: dict[Hashable, list[Move]] = defaultdict(list)
    for move in log_odds:
        moves_by_pair[draft.get_pair_key(move)].append(move)
    clear_moves = []
    for moves in moves_by_pair.values():
        best = max(moves, key=log_odds.__getitem__)
        # Leaving the pair as it is has log odds of 0.
        best_rival = max([0, *(log_odds[move] for move in moves if move != best)])
        if bounds[best] != _UNCALIBRATED_BOUNDS and log_odds[best] - best_rival > sum(bounds[best]):
            clear_moves.append(best)
    return clear_moves


def _choose_bounds(move: Move, draft: Draft, beliefs: EdgeBeliefs) -> _EvidenceBounds:
    """Return the most that a fit can count for each state of the move's pair."""
    if not beliefs.is_calibrated(move.pair, draft):
        return _UNCALIBRATED_BOUNDS
    finding = beliefs.get_confirmed_finding((move.cause, move.effect))
    if finding == VIOLATION:
        return _CALIBRATED_BOUNDS._replace(edge=_CONFIRMED_BOUND)
    if finding == UNSUPPORTED_EDGE:
        return _CALIBRATED_BOUNDS._replace(no_edge=_CONFIRMED_BOUND)
    return _CALIBRATED_BOUNDS


def _compute_evidence(gain: Gain, bounds: _EvidenceBounds) -> float:
    """Return what a gain adds to the log odds of its move.

    The gain counts in standard errors and is bounded, because a wrong model's likelihood ratio grows with the rows.
    """
    z_score = gain.mean / max(gain.standard_error, _MIN_STANDARD_ERROR)
    if gain.move.action == "reverse":
        excess = z_score - np.clip(z_score, -_NEUTRAL_Z_SCORE, _NEUTRAL_Z_SCORE)
        return float(np.clip(excess, -bounds.direction, bounds.direction))
    # The evidence for a removal is the opposite of the evidence for its edge.
    sign = 1 if gain.move.action == "add" else -1
    evidence_for_edge = float(np.clip(sign * z_score - _NEUTRAL_Z_SCORE, -bounds.no_edge, bounds.edge))
    return sign * evidence_for_edge
