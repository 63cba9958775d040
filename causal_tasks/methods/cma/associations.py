"""Testing whether a pair is associated through a hidden cause, and keeping it as a chain if so."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from causal_tasks.graphs.graph import BIDIRECTED, UNDIRECTED, Pair
from causal_tasks.methods.cma.action_tables import Tables
from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.global_phase import Wish
from causal_tasks.methods.cma.scorers.table import Judge, NodeAndParents

SUPPORTED, OPEN, UNTESTED = "supported", "cannot tell", "not tested"
INDEPENDENT, DIRECT = "no dependence is left", "a direct edge fits better"
# In standard errors. There is a test for each suggestion, so dependence needs more than a comparison does.
_DEPENDENT, _CLEAR = 3, 2


class Verdict(NamedTuple):
    """What a chain gains on held-out rows, in standard errors: over no link, and over the better direct edge."""

    verdict: str
    over_none: float | None = None
    over_edge: float | None = None


class Associations:
    """The pairs in question are those with a suggested confounder, flagged both ways, or called associative.

    Args:
        tables: They have the first two kinds.
        judge: Fits the chains.
        is_stated: Whether the tables or the global phase state an edge.
    """

    def __init__(self, tables: Tables, judge: Judge, is_stated: Callable[[Pair], bool]) -> None:
        self._tables, self._judge, self._is_stated = tables, judge, is_stated
        self._called: dict[Pair, str] = {}
        self._confounded = {(a, b) for a, b, _, _ in tables.confounders()}
        self.verdicts: dict[Pair, Verdict] = {}

    def hear(self, wishes: Iterable[Wish]) -> None:
        """Any other wish for a pair takes back that it is associative."""
        for wish in wishes:
            self._called.pop(pair := (min(wish.pair), max(wish.pair)), None)
            self._called |= {pair: wish.reason} if wish.is_association else {}

    def in_doubt(self, draft: Draft) -> list[Pair]:
        """The linked pairs for which the rows leave both readings open, or that the tables flag."""
        pairs = {pair for pair, found in self.verdicts.items() if found.verdict == OPEN}
        pairs |= set(self._tables.bidirectional(draft.parents))
        return sorted(pair for pair in pairs if draft.edge(*pair) or pair in draft.chains)

    def amend(self, draft: Draft) -> Iterator[Change]:
        """Test them all against this draft. Where the rows cannot tell, a chain needs the LLM's word."""
        every = sorted({*self._confounded, *self._called, *self._tables.bidirectional(draft.parents), *draft.chains})
        apart = {pair: self._apart(draft, *pair) for pair in every if self._judge.can_chain(*pair)}
        self.verdicts = dict.fromkeys(every, Verdict(UNTESTED)) | self._tested(draft, apart)
        touched: set[str] = set()
        for pair in sorted(apart, key=lambda pair: -(self.verdicts[pair].over_none or 0)):
            verdict, over_none, over_edge = self.verdicts[pair]
            is_wanted = verdict == SUPPORTED or (verdict == OPEN and pair in self._called)
            reason = f"As a chain: {verdict}. {self._called.get(pair, '')}".rstrip()
            if over_edge is not None:
                reason += f" It gains {over_none:.1f} standard errors over no link, and {over_edge:.1f} over an edge."
            if pair in draft.chains and not is_wanted:
                yield draft.dissociate(pair, reason)
            elif is_wanted and pair not in draft.chains and touched.isdisjoint(pair):
                mark = BIDIRECTED if pair in self._confounded or pair in self._called else UNDIRECTED
                yield (change := draft.associate(pair, mark, dict(apart[pair]), reason))
                touched.update(() if change.obstacle else pair)
            elif pair in self._called and not is_wanted:
                yield Change("chain", Move("associate", *pair), self._called[pair], verdict)

    def _apart(self, draft: Draft, a: str, b: str) -> tuple[NodeAndParents, NodeAndParents]:
        """Their families without the link, and without the unstated parents that a false link would bring along."""

        def family(node: str, other: str) -> NodeAndParents:
            shared = draft.parents[other] if other in draft.parents[node] else ()
            dropped = [cause for cause in shared if not self._is_stated((cause, node))]
            return node, draft.parents[node].difference([other], dropped)

        return family(a, b), family(b, a)

    def _tested(self, draft: Draft, apart: dict[Pair, tuple[NodeAndParents, NodeAndParents]]) -> dict[Pair, Verdict]:
        couplings = dict(zip(apart, self._judge.coupling_scores(list(apart.values())), strict=True))
        dependence = {pair: _in_errors(gain) for pair, gain in couplings.items() if gain is not None}
        verdicts = {pair: Verdict(INDEPENDENT, errors) for pair, errors in dependence.items()}
        rivals = {}
        for a, b in (pair for pair, errors in dependence.items() if errors > _DEPENDENT):
            first, second = apart[a, b]
            directed = [(first, (b, second[1] | {a})), ((a, first[1] | {b}), second)]
            rivals[a, b] = [*directed, ((a, draft.parents[a]), (b, draft.parents[b])), (first, second)]
        scores = self._judge.row_scores(family for found in rivals.values() for rival in found for family in rival)
        for pair, found in rivals.items():
            if any(scores[family] is None for rival in found for family in rival):
                verdicts[pair] = Verdict(UNTESTED)
                continue
            *others, alone = (np.sum([scores[family] for family in rival], axis=0) for rival in found)  # type: ignore[arg-type]
            *over_edges, over_draft = (_in_errors(alone + couplings[pair] - other) for other in others)
            over_edge = min(over_edges)
            verdict = DIRECT if min(over_edge, over_draft) < -_CLEAR else SUPPORTED if over_edge > _CLEAR else OPEN
            verdicts[pair] = Verdict(verdict, dependence[pair], over_edge)
        return verdicts


def _in_errors(gains: np.ndarray) -> float:
    """Models that are the same but for rounding differ by a sure nothing, so the error has a floor of two nats."""
    return float(gains.sum() / max(gains.std(ddof=1) * np.sqrt(len(gains)), 2))
