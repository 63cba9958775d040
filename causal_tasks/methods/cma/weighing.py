"""Amending a graph where beliefs and held-out rows together favour the change."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from causal_tasks.methods.cma.beliefs import Beliefs
from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.local_phase import LocalPhase
from causal_tasks.methods.cma.scorers.table import Judge
from causal_tasks.methods.cma.verification import Gain, gains

# Standard errors at which a gain counts neither for nor against an edge.
_EVEN = 1.5
_NEARLY_BEST = 0.5


class _Bounds(NamedTuple):
    """The most that a fit adds to the log odds of an edge, takes from them, and says of its direction."""

    edge: float
    no_edge: float
    direction: float

    def most(self, move: Move) -> float:
        return {"add": self.edge, "remove": self.no_edge}.get(move.action, self.direction)


# A weak edge looks like none, so a fit says little against an edge. Beside a belief that the rows have checked already
# it says little at all: on real rows a wrong model gains from false edges, and from wrong directions.
_IF_CHECKED, _OTHERWISE = _Bounds(0.3, 0.5, 0.5), _Bounds(6, 2, 6)


class _Weighed(NamedTuple):
    log_odds: float
    size: float
    move: Move
    words: str


def weighed_pass(
    draft: Draft, beliefs: Beliefs, judge: Judge | None, local: LocalPhase, wished: Mapping[Move, str]
) -> Iterator[Change]:
    """Make the best move, or several that share no node, until none is favoured. Each pair changes at most once."""
    beliefs.check()
    settled: set[Hashable] = set()
    while passed := sorted(_favoured(draft, beliefs, judge, settled), reverse=True):
        touched: set[str] = set()
        for log_odds, size, move, words in passed:
            is_near = log_odds >= _NEARLY_BEST * passed[0].log_odds and size >= _NEARLY_BEST * passed[0].size
            if is_near and touched.isdisjoint(move.pair) and not draft.obstacle(move):
                reason = f"{words} {wished.get(move) or local.reason(draft, move)}"
                yield draft.attempt("global" if move in wished else "local", move, reason.strip())
                touched |= move.pair
                settled.add(draft.subject(move))
    for move, reason in wished.items():
        if draft.subject(move) not in settled:
            yield Change("global", move, reason, draft.obstacle(move) or "the tables and the rows outweigh it")


def _favoured(draft: Draft, beliefs: Beliefs, judge: Judge | None, settled: set[Hashable]) -> Iterator[_Weighed]:
    believed, bounds = {}, {}
    for move in (move for move in draft.moves() if draft.subject(move) not in settled):
        edge = move.new_edge
        # What comes of a chain's shared noise would otherwise come back as edges into it.
        if edge and draft.mates(edge[1]) and (beliefs.stated(edge) or 0) < 0.5:
            continue
        bound = _IF_CHECKED if beliefs.is_checked(move.pair, draft) else _OTHERWISE
        if (log_odds := beliefs.log_odds(move, draft)) + bound.most(move) * bool(judge) > 0:
            believed[move], bounds[move] = log_odds, bound
    found = {gain.move: gain for gain in gains(draft, judge, list(believed))} if judge else {}
    for move, log_odds in believed.items():
        gain, words = found.get(move), f"Log odds {log_odds:+.1f} before the fit."
        if gain:
            log_odds += _evidence(gain, bounds[move])
            words += f" Held-out gain {gain.mean:.4f} ± {gain.error:.4f} nats a row."
        if log_odds > 0:
            yield _Weighed(log_odds, max(gain.mean, 0) if gain else 0, move, words)


def _evidence(gain: Gain, bounds: _Bounds) -> float:
    """It goes by standard errors and is bounded, since a wrong model's likelihood ratio grows with the rows."""
    errors = gain.mean / max(gain.error, 1e-6)
    if gain.move.action == "reverse":
        return float(np.clip(errors - np.clip(errors, -_EVEN, _EVEN), -bounds.direction, bounds.direction))
    sign = 1 if gain.move.action == "add" else -1
    return sign * float(np.clip(sign * errors - _EVEN, -bounds.no_edge, bounds.edge))
