"""Amending a graph only where held-out rows bear the change out."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.local_phase import LocalPhase
from causal_tasks.methods.cma.scorers.table import Judge

# A gain below this is rounding.
_NOTHING = 1e-9
# Moves are made together with the best one, so that their next candidates train as one stack, if they gain at least
# this share of what it does. A smaller gain is often only an echo of an edge that is yet to come.
_NEARLY_BEST = 0.5


class Gain(NamedTuple):
    """In held-out nats a row, with its standard error."""

    mean: float
    error: float
    move: Move


def verified_pass(
    draft: Draft, judge: Judge, local: LocalPhase, wished: Mapping[Move, str], margin: float
) -> Iterator[Change]:
    """Every move among the table's columns is a candidate, and each pair changes at most once.

    A move that the tables favour, or the global phase `wished`, needs any gain. The others wait until none of those
    is left, and need `margin` standard errors, or one for a removal. Among equals the largest gain goes first.
    """
    settled: set[Hashable] = set()
    while True:
        moves = [
            move for move in draft.moves() if draft.subject(move) not in settled and move.pair.isdisjoint(draft.sinks)
        ]
        if draft.allows_feedback:
            # There a reversal is a candidate only if it is wished.
            turns = (move for move in wished if move.action == "reverse" and draft.edge(move.cause, move.effect))
            moves += [move for move in turns if draft.subject(move) not in settled and not draft.obstacle(move)]
        found = sorted((gain for gain in gains(draft, judge, moves) if gain.mean > _NOTHING), reverse=True)
        passed = [gain for gain in found if gain.move in wished or local.favours(draft, gain.move)]
        passed = passed or [g for g in found if g.mean > g.error * (1 if g.move.action == "remove" else margin)]
        if not passed:
            break
        touched: set[str] = set()
        for mean, error, move in passed:
            if mean >= _NEARLY_BEST * passed[0].mean and touched.isdisjoint(move.pair) and not draft.obstacle(move):
                words = wished.get(move) or local.reason(draft, move)
                reason = f"Held-out gain {mean:.4f} ± {error:.4f} nats a row. {words}"
                yield draft.attempt("verify", move, reason.rstrip())
                touched |= move.pair
                settled.add(draft.subject(move))
    for move, reason in wished.items():
        if draft.subject(move) not in settled:
            yield Change("global", move, reason, draft.obstacle(move) or "the held-out rows do not bear it out")


def gains(draft: Draft, judge: Judge, moves: list[Move]) -> Iterator[Gain]:
    """Of the moves whose fits do not diverge."""
    after = {move: list(draft.after(move).items()) for move in moves}
    before = {move: [(node, draft.parents[node]) for node, _ in families] for move, families in after.items()}
    scores = judge.row_scores(family for side in (before, after) for families in side.values() for family in families)
    for move in moves:
        old, new = ([scores[family] for family in side[move]] for side in (before, after))
        if not any(each is None for each in (*old, *new)):
            by_row = np.sum(np.array(new) - np.array(old), axis=0)
            yield Gain(float(by_row.mean()), float(by_row.std(ddof=1) / np.sqrt(len(by_row))), move)
